/* port@1 */
#include "kit/types/types.h"

static const struct field fields[] = {
    { "name", &shape_text, .blank_is_absent = true },
    { "container", SHAPE(SHAPE_INTEGER, .min = 1, .max = UINT16_MAX), .required = true },
    { "transport", SHAPE(SHAPE_TEXT, .choices = CHOICES("tcp", "udp")), .blank_is_absent = true,
      .fallback = "\"tcp\"" },
    { "family", SHAPE(SHAPE_TEXT, .choices = CHOICES("ipv4", "ipv6", "dual")), .blank_is_absent = true },
    { NULL },
};

static char *port_text(const json_t *config)
{
    const char *reference = json_get_str(config, "container"), *transport = json_get_text(config, "transport");
    return reference ? xasprintf("port %s/%s", reference, transport)
                     : xasprintf("port %lld/%s", json_get_int(config, "container"), transport);
}

static void keys(const json_t *config, struct strv *list)
{
    strv_add_owned(list, port_text(config));
}

static const char *merge(json_t *into, const json_t *config)
{
    const char *ours = json_get_str(into, "family"), *theirs = json_get_str(config, "family");
    if (ours && theirs && !streq(ours, theirs))
        return "they state different address families";
    json_object_update_missing(into, (json_t *)config);
    return NULL;
}

static void grants(const json_t *config, json_t *surface)
{
    AUTO_FREE char *line = port_text(config);
    surface_add(surface, "%s", line);
}

static char *describe(const struct grant *grant, UNUSED const char **ret_detail)
{
    return xasprintf("publish its port %s on the host", grant->word[1] ?: "");
}

const struct capability_type type_port = {
    .type = SANDBOX_TYPE("port@1"),
    .live = true,
    .config = SHAPE(SHAPE_OBJECT, .fields = fields),
    .keys = keys,
    .merge = merge,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "port", 2, .describe = describe },
};
