#include "kit/expand.h"

#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "kit/formats.h"

#define SPACES " \t\r\n\f"

bool placeholder_find(const char *text, struct placeholder *ret)
{
    for (const char *open = text; (open = strstr(open, "${{")); open++) {
        const char *body = open + 3 + strspn(open + 3, SPACES);
        const char *env = after_prefix(body, "kit.env.");
        const char *name = env ?: after_prefix(body, "kit.args.");
        if (!name || strspn(name, LETTERS "_") == 0)
            continue;
        size_t len = strspn(name, LETTERS DIGITS "_");
        const char *end = after_prefix(name + len + strspn(name + len, SPACES), "}}");
        if (end) {
            *ret = (struct placeholder){ { open, (size_t)(end - open) }, { name, len }, env != NULL };
            return true;
        }
    }
    return false;
}

bool has_reference(const char *text)
{
    struct placeholder found;
    return text && placeholder_find(text, &found);
}

bool is_one_arg_reference(const char *text)
{
    struct placeholder found;
    return text && placeholder_find(text, &found) && !found.is_env && found.whole.len == strlen(text);
}

static size_t count_references(const char *text)
{
    size_t count = 0;
    for (struct placeholder found; placeholder_find(text, &found); count++)
        text = found.whole.data + found.whole.len;
    return count;
}

/* Whether more of the text opens like a reference than is one. */
static bool has_near_miss(const char *text)
{
    size_t openings = 0;
    for (const char *open = text; (open = strstr(open, "${{")); open++)
        openings += after_prefix(open + 3 + strspn(open + 3, SPACES), "kit.") != NULL;
    return openings > 0 && openings > count_references(text);
}

static const json_t *arg_value(struct check *c, const char *name, enum references allowed)
{
    const json_t *arg = json_object_get(c->declared, name);
    bool at_build = *json_get_text(arg, "buildArg");
    if (allowed == REFERENCES_REFUSED) {
        check_fail_as(c, PROBLEM_NOT_LITERAL, NULL, "must be literal, but refers to the arg \"%s\"", name);
    } else if (!arg) {
        AUTO_FREE char *hint = c->errors < KIT_PROBLEM_LIMIT ? suggestion_from_keys(name, c->declared) : NULL;
        check_fail_as(c, PROBLEM_UNDECLARED_ARG, NULL, "refers to the arg \"%s\", which `args` does not declare%s",
                      name, hint ?: "");
    } else if (at_build && c->form == KIT_PUBLISHED) {
        check_fail_as(c, PROBLEM_UNEXPANDED_BUILD_ARG, NULL,
                      "a published descriptor still refers to the build arg \"%s\"; build it again", name);
    } else if (!at_build && allowed == REFERENCES_BUILD_ONLY) {
        check_fail_as(c, PROBLEM_NOT_LITERAL, NULL,
                      "must be literal once published, but the arg \"%s\" has no buildArg", name);
    }
    return json_object_get(c->args, name);
}

static const json_t *env_value(struct check *c, const char *name, enum references allowed, bool is_key)
{
    const json_t *value = json_object_get(c->env, name);
    if (is_key)
        check_fail(c, NULL, "a key cannot refer to kit.env");
    else if (allowed != REFERENCES_ALLOWED)
        check_fail_as(c, PROBLEM_NOT_LITERAL, NULL, "must be literal once published, so it cannot refer to kit.env.%s",
                      name);
    else if (c->env && !value)
        check_fail(c, NULL, "the sandbox's environment has no %s; set it with -e %s=VALUE", name, name);
    else if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
        check_fail(c, NULL, "the value of %s holds a NUL character", name);
    return value;
}

static void substitute(struct check *c, const struct placeholder *found, enum references allowed, bool is_key,
                       struct buf *out, size_t *kept)
{
    if (found->is_env && !c->in_config && allowed == REFERENCES_ALLOWED) {
        buf_add(out, found->whole.data, found->whole.len);
        ++*kept;
        return;
    }
    AUTO_FREE char *name = slice_dup(found->name);
    const char *value =
        json_string_value(found->is_env ? env_value(c, name, allowed, is_key) : arg_value(c, name, allowed));
    if (has_reference(value)) {
        check_fail(c, NULL, "the value of %s holds a Kit placeholder, and values are not templates", name);
    } else if (value) {
        buf_add_str(out, value);
    } else {
        buf_printf(out, "${{kit.%s.%s}}", found->is_env ? "env" : "args", name);
        ++*kept;
    }
}

char *expand_text(struct check *c, const char *text, enum references allowed, bool is_key)
{
    if (c->bytes > KIT_SIZE_LIMIT)
        return NULL;
    if (allowed != REFERENCES_IGNORED && !c->args && has_near_miss(text))
        check_warn(c, NULL, "this stays as text: a reference is ${{ kit.args.NAME }} or ${{ kit.env.NAME }}");
    AUTO_BUF struct buf out = { 0 };
    size_t errors = c->errors, kept = 0;
    struct placeholder found;
    while (allowed != REFERENCES_IGNORED && c->bytes + out.len <= KIT_SIZE_LIMIT && placeholder_find(text, &found)) {
        buf_add(&out, text, (size_t)(found.whole.data - text));
        substitute(c, &found, allowed, is_key, &out, &kept);
        text = found.whole.data + found.whole.len;
    }
    buf_add_str(&out, text);
    c->bytes += out.len;
    c->kept += kept;

    if (c->bytes > KIT_SIZE_LIMIT)
        check_fail_as(c, PROBLEM_TOO_LARGE, NULL, "expansion takes the descriptor past the size limit of 512 KiB");
    else if (allowed != REFERENCES_IGNORED && c->errors == errors && count_references(buf_str(&out)) != kept)
        check_fail(c, NULL, "substitution would form a new Kit placeholder, and values are not templates");
    return c->errors == errors ? buf_take(&out) : NULL;
}

json_t *adopt_type(const char *text)
{
    if (streq(text, "true") || streq(text, "false"))
        return json_boolean(streq(text, "true"));

    char again[32];
    long long whole = strtoll(text, NULL, 10);
    (void)snprintf(again, sizeof again, "%lld", whole);
    if (streq(again, text))
        return json_integer(whole);

    double real = strtod(text, NULL);
    for (int digits = 1; isfinite(real) && digits <= 17; digits++) {
        (void)snprintf(again, sizeof again, "%.*g", digits, real);
        if (strtod(again, NULL) == real)
            return streq(again, text) && !strchr(text, 'e') ? json_real(real) : json_string(text);
    }
    return json_string(text);
}
