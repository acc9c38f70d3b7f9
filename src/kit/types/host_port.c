/* host-port@1 */
#include "kit/types/types.h"

/* A `container` that is absent or 0 means the host's port. A reference is left for the walk that knows its value. */
static void default_container(UNUSED struct check *c, json_t *config)
{
    const json_t *container = json_object_get(config, "container");
    if (!json_is_string(container) && json_integer_value(container) == 0)
        json_object_set(config, "container", json_object_get(config, "host"));
}

static const struct field fields[] = {
    { "host", SHAPE(SHAPE_INTEGER, .min = 1, .max = UINT16_MAX), .required = true },
    { "container", SHAPE(SHAPE_INTEGER, .min = 0, .max = UINT16_MAX) },
    { "transport", SHAPE(SHAPE_TEXT, .choices = CHOICES("tcp", "udp")), .blank_is_absent = true,
      .fallback = "\"tcp\"" },
    { "family", SHAPE(SHAPE_TEXT, .choices = CHOICES("ipv4", "ipv6", "dual")), .blank_is_absent = true,
      .fallback = "\"ipv4\"" },
    { NULL },
};

static char *number_text(const json_t *config, const char *name)
{
    const char *reference = json_get_str(config, name);
    return reference ? xstrdup(reference) : xasprintf("%lld", json_get_int(config, name));
}

/* The same key as port@1 has, in the same key space: the relay occupies the port that a published service would need. */
static void keys(const json_t *config, struct strv *list)
{
    AUTO_FREE char *container = number_text(config, "container");
    strv_add_owned(list, xasprintf("port %s/%s", container, json_get_text(config, "transport")));
}

static const char *merge(json_t *into, const json_t *config)
{
    if (!json_equal(json_object_get(into, "host"), json_object_get(config, "host")))
        return "they lead to different ports of the host";
    if (!json_equal(json_object_get(into, "family"), json_object_get(config, "family")))
        return "they state different address families";
    return NULL;
}

static void grants(const json_t *config, json_t *surface)
{
    AUTO_FREE char *host = number_text(config, "host"), *container = number_text(config, "container");
    surface_add(surface, "host-port %s->%s/%s/%s", host, container, json_get_text(config, "transport"),
                json_get_text(config, "family"));
}

static char *describe(const struct grant *grant, UNUSED const char **ret_detail)
{
    const char *mapping = grant->word[1] ?: "", *arrow = strstr(mapping, "->"), *family = strrchr(mapping, '/');
    if (!arrow || !family || family < arrow)
        return xasprintf("reach the host's port %s, unfiltered", mapping);
    const char *inside = arrow + strlen("->");
    return xasprintf("reach the host's port %.*s (%s), unfiltered, at its own port %.*s", (int)(arrow - mapping),
                     mapping, family + 1, (int)(family - inside), inside);
}

const struct capability_type type_host_port = {
    .type = SANDBOX_TYPE("host-port@1"),
    .live = true,
    .config = SHAPE(SHAPE_OBJECT, .fields = fields, .check = default_container),
    .keys = keys,
    .key_space = SANDBOX_TYPE("port@1"),
    .merge = merge,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "host-port", 2, .describe = describe },
};
