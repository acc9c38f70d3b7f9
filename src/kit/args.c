#include "kit/args.h"

#include "kit/formats.h"
#include "kit/pattern.h"

enum {
    ARG_LIMIT = 128,
};

/* Messages leave the value out, since it may be a secret. */
static int check_value(const json_t *arg, const char *value, struct error *err)
{
    if (has_reference(value))
        return error_set(err, -EINVAL, "the value holds a Kit placeholder, and values are not templates");
    const json_t *choices = json_object_get(arg, "enum");
    if (json_array_size(choices) > 0 && !json_has_str(choices, value)) {
        AUTO_STRV struct strv names = { 0 };
        json_to_strv(choices, &names);
        AUTO_FREE char *all = strv_join(&names, ", ");
        return error_set(err, -EINVAL, "the value must be one of its enum: %s", all);
    }
    const char *pattern = json_get_str(arg, "pattern");
    int r = pattern ? pattern_matches(pattern, value, err) : 1;
    return r != 0 ? MIN(r, 0) : error_set(err, -EINVAL, "the value must match its pattern %s", pattern);
}

static void check_arg(struct check *c, json_t *arg)
{
    if (json_object_get(arg, "default") && json_get_bool(arg, "required"))
        check_fail(c, "required", "an arg has a default or is required, not both");
    if (json_array_size(json_object_get(arg, "enum")) > 0 && json_object_get(arg, "pattern"))
        check_fail(c, "pattern", "an arg has an enum or a pattern, not both");
    if (json_object_get(arg, "env") && json_object_get(arg, "buildArg"))
        check_fail(c, "buildArg", "an arg has env or buildArg, not both: it resolves in one phase");

    AUTO_ERROR struct error err = { 0 };
    const char *pattern = json_get_str(arg, "pattern"), *fallback = json_get_text(arg, "default");
    /* Patterns are slow to compile, and hold no reference: once is enough. */
    if (c->args || json_object_size(c->declared) > ARG_LIMIT)
        return;
    int r = pattern ? pattern_matches(pattern, fallback, &err) : 0;
    if (r < 0)
        check_fail_as(c, r == -E2BIG ? PROBLEM_TOO_LARGE : PROBLEM_OTHER, "pattern", "%s", err.message);
    else if (*fallback && check_value(arg, fallback, &err) < 0)
        check_warn(c, "default", "the default cannot be used: %s", err.message);
}

static void check_count(struct check *c, json_t *args)
{
    if (json_object_size(args) > ARG_LIMIT)
        check_fail(c, NULL, "has more args than the limit of %d", ARG_LIMIT);
}

static const struct shape verbatim = { SHAPE_TEXT, .references = REFERENCES_IGNORED };
static const struct shape variable = { SHAPE_TEXT, .rule = rule_variable, .references = REFERENCES_IGNORED };

static const struct shape arg = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "default", &verbatim }, { "required", &shape_bool }, { "description", &verbatim },
                     { "enum", LIST_OF(&verbatim) }, { "pattern", &verbatim, .blank_is_absent = true },
                     { "env", &variable, .blank_is_absent = true }, { "buildArg", &variable, .blank_is_absent = true }),
    .check = check_arg,
    .check_always = true,
};

const struct shape shape_args = {
    SHAPE_MAP, .item = &arg, .rule = rule_variable, .references = REFERENCES_IGNORED, .check = check_count,
};

enum arg_phase arg_phase_of(const json_t *declaration)
{
    return json_object_get(declaration, "buildArg") ? ARGS_BUILD : ARGS_CREATE;
}

static int check_given(const json_t *declared, enum arg_phase phase, const json_t *given, struct error *err)
{
    JSON_EACH_KEY(name, value, given) {
        const json_t *declaration = json_object_get(declared, name);
        if (!json_is_string(value))
            return error_set(err, -EINVAL, "the value of the arg \"%s\" must be a string", name);
        if (!declaration) {
            AUTO_FREE char *hint = suggestion_from_keys(name, declared);
            return error_set(err, -EINVAL, "no arg \"%s\" is declared%s", name, hint);
        }
        if (arg_phase_of(declaration) != phase)
            return error_set(err, -EINVAL, "the arg \"%s\" is set when the %s, not now", name,
                             phase == ARGS_CREATE ? "Kit is built" : "sandbox is created");
    }
    return 0;
}

int args_resolve(const json_t *declared, enum arg_phase phase, const json_t *given, json_t *exports,
                 json_t **ret_values, struct error *err)
{
    int r = check_given(declared, phase, given, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *values = json_object();
    JSON_EACH_KEY(name, declaration, declared) {
        if (arg_phase_of(declaration) != phase)
            continue;
        const char *supplied = json_get_str(given, name);
        const char *value = supplied ?: json_get_str(declaration, "default");
        if (!value && json_get_bool(declaration, "required"))
            return error_set(err, -EINVAL, "the arg \"%s\" is required; give it with --%s-arg %s=VALUE", name,
                             phase == ARGS_CREATE ? "kit" : "build", name);
        r = supplied || (value && *value) ? check_value(declaration, value, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "arg \"%s\"", name);
        json_object_set_new(values, name, json_string(value ?: ""));
        if (exports && value && json_object_get(declaration, "env"))
            json_object_set_new(exports, json_get_str(declaration, "env"), json_string(value));
    }
    *ret_values = take_ptr(&values);
    return 0;
}
