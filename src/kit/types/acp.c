/* acp@1 */
#include "kit/names.h"
#include "kit/types/types.h"

static void normalize_agent(UNUSED struct check *c, json_t *config)
{
    const char *agent = json_get_text(config, "agent");
    AUTO_FREE char *name = has_reference(agent) ? xstrdup(agent) : name_normalized(agent);
    json_object_set_new(config, "agent", json_string(name));
}

static const struct field fields[] = {
    { "agent", SHAPE(SHAPE_TEXT, .coded_rule = rule_name), .required = true },
    { "command", &shape_command, .required = true },
    { "env", SHAPE(SHAPE_MAP, .item = &shape_text, .rule = rule_variable), .fallback = "{}" },
    { "protocolVersion", SHAPE(SHAPE_INTEGER, .min = 1, .max = INT32_MAX), .fallback = "1" },
    { NULL },
};

static void keys(const json_t *config, struct strv *list)
{
    strv_add_owned(list, xasprintf("the agent %s", json_get_text(config, "agent")));
}

const struct capability_type type_acp = {
    .type = SANDBOX_TYPE("acp@1"),
    .config = SHAPE(SHAPE_OBJECT, .fields = fields, .no_nulls = true, .check = normalize_agent),
    .keys = keys,
};
