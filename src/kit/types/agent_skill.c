/* agent-skill@1: one skill that a Kit ships. */
#include "kit/types/types.h"

static const char *rule_skill_name(const char *text)
{
    static const char any[] = LETTERS DIGITS "._-";
    return strlen(text) <= 255 && spelled_with(slice_of(text), LETTERS DIGITS, any, any)
               ? NULL
               : "must be up to 255 letters, digits, dots, underscores and hyphens, and start with a letter "
                 "or digit";
}

static void default_name(struct check *c, json_t *config)
{
    const char *path = json_get_text(config, "path");
    if (json_object_get(config, "name"))
        return;
    const char *name = has_reference(path) ? path : basename(path);
    const char *problem = has_reference(path) ? NULL : rule_skill_name(name);
    if (problem)
        check_fail_as(c, PROBLEM_BAD_SKILL_NAME, "path", "its last part is the skill's name, which %s", problem);
    json_object_set_new(config, "name", json_string(name));
}

static const struct field fields[] = {
    { "path", SHAPE(SHAPE_TEXT, .rule = rule_canonical_path, .references = REFERENCES_BUILD_ONLY), .required = true },
    { "name", SHAPE(SHAPE_TEXT, .rule = rule_skill_name) },
    { NULL },
};

static void keys(const json_t *config, struct strv *list)
{
    strv_add_owned(list, xasprintf("the skill %s", json_get_text(config, "name")));
}

const struct capability_type type_agent_skill = {
    .type = SANDBOX_TYPE("agent-skill@1"),
    .config = SHAPE(SHAPE_OBJECT, .fields = fields, .no_nulls = true, .check = default_name),
    .keys = keys,
    .needs = SANDBOX_TYPE("agent-skills@1"),
};
