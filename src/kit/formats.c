#include "kit/formats.h"

#include <ctype.h>

#include "base/alloc.h"
#include "policy/policy.h"

bool spelled_with(struct slice text, const char *first, const char *inner, const char *last)
{
    for (size_t i = 0; i < text.len; i++)
        if (!strchr(inner, text.data[i]))
            return false;
    return text.len > 0 && strchr(first, text.data[0]) && strchr(last, text.data[text.len - 1]);
}

bool is_dns_name(struct slice text)
{
    if (text.len == 0 || text.len > 253 || text.data[text.len - 1] == '.')
        return false;
    for (struct slice label; slice_take_field(&text, '.', &label);)
        if (label.len > 63 || !spelled_with(label, LOWER DIGITS, LOWER DIGITS "-", LOWER DIGITS))
            return false;
    return true;
}

const char *rule_not_blank(const char *text)
{
    return slice_trim(slice_of(text)).len > 0 ? NULL : "must not be empty";
}

const char *rule_variable(const char *text)
{
    return spelled_with(slice_of(text), LETTERS "_", LETTERS DIGITS "_", LETTERS DIGITS "_")
               ? NULL
               : "must be letters, digits and underscores, and not start with a digit";
}

const char *rule_one_word(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return "must be printable ASCII without spaces";
    return rule_not_blank(text);
}

static const char *rule_absolute_path(const char *text)
{
    return text[0] == '/' ? NULL : "must be an absolute path";
}

const char *rule_canonical_path(const char *text)
{
    AUTO_FREE char *clean = path_cleaned(text);
    return text[0] == '/' && text[1] && streq(clean, text)
               ? NULL
               : "must be an absolute, canonical path: not /, and without ., .. or a doubled or final slash";
}

char *path_cleaned(const char *path)
{
    bool absolute = path[0] == '/';
    AUTO_BUF struct buf out = { 0 };
    size_t floor = 0; /* the ".." parts at the front of a relative path stay */
    struct slice rest = slice_of(path);
    for (struct slice part; slice_take_field(&rest, '/', &part);) {
        bool up = slice_is(part, "..");
        if (up && out.len > floor) {
            while (out.data[--out.len] != '/')
                continue;
            out.data[out.len] = '\0';
        } else if (part.len > 0 && !slice_is(part, ".") && !(up && absolute)) {
            buf_printf(&out, "/%.*s", SLICE_ARGS(part));
            floor = up ? out.len : floor;
        }
    }
    if (out.len == 0)
        return xstrdup(absolute ? "/" : ".");
    return xstrdup(out.data + !absolute);
}

void clean_path_field(UNUSED struct check *c, json_t *config)
{
    const char *path = json_get_text(config, "path");
    AUTO_FREE char *clean = has_reference(path) ? xstrdup(path) : path_cleaned(path);
    json_object_set_new(config, "path", json_string(clean));
}

bool size_in_bytes(const char *text, uint64_t *ret)
{
    static const char units[] = "kmgt";
    size_t len = strspn(text, DIGITS);
    if (len == 0)
        return false;
    if (text[len] == '.' && isdigit((unsigned char)text[len + 1]))
        len += 1 + strspn(text + len + 1, DIGITS);
    AUTO_FREE char *number = xstrndup(text, len);
    long double bytes = strtold(number, NULL);

    const char *suffix = text + len + strspn(text + len, " \t");
    const char *unit = *suffix ? strchr(units, tolower((unsigned char)*suffix)) : NULL;
    if (unit) {
        bytes *= (long double)(1ULL << (10 * (unit - units + 1)));
        suffix++;
        suffix += *suffix == 'i';
        suffix += *suffix == 'b' || *suffix == 'B';
    }
    if (*suffix || bytes > (long double)INT64_MAX)
        return false;
    *ret = (uint64_t)bytes;
    return true;
}

static const char *rule_size(const char *text)
{
    uint64_t bytes;
    return size_in_bytes(text, &bytes) ? NULL : "must be a size in bytes, such as 512m or 2gib";
}

static const char *rule_mode(const char *text)
{
    size_t len = strspn(text, "01234567");
    return !text[len] && (len == 3 || len == 4) ? NULL : "must be an octal mode, such as \"0755\"";
}

/* Which patterns there are is the runtime's to say, so one that ours cannot match is still a valid descriptor. */
static void check_host(struct check *c, json_t *host)
{
    const char *text = json_string_value(host);
    const char *problem = has_reference(text) ? NULL : policy_host_pattern_problem(text);
    if (problem)
        check_warn_as(c, PROBLEM_UNSUPPORTED, NULL, "kitbox cannot enforce this host pattern: %s", problem);
}

const struct shape shape_variable = { SHAPE_TEXT, .rule = rule_variable };
const struct shape shape_host = { SHAPE_TEXT, .rule = rule_one_word, .check = check_host };
const struct shape shape_size = { SHAPE_TEXT, .rule = rule_size };
const struct shape shape_mode = { SHAPE_TEXT, .rule = rule_mode };
const struct shape shape_absolute_path = { SHAPE_TEXT, .rule = rule_absolute_path };
const struct shape shape_canonical_path = { SHAPE_TEXT, .rule = rule_canonical_path };

static json_t *list_of_one(json_t *text)
{
    return json_pack("[O]", text);
}

static const struct shape phase = { SHAPE_TEXT, .choices = CHOICES("install", "runtime") };
const struct shape shape_phases = {
    SHAPE_LIST,          .item = &phase,       .distinct = true, .if_empty = "needs install, runtime or both",
    .shorthand = &phase, .widen = list_of_one,
};

json_t *command_in_shell(json_t *script)
{
    return json_pack("[ssO]", "sh", "-c", script);
}

static void check_program(struct check *c, json_t *argv)
{
    if (rule_not_blank(json_string_value(json_array_get(argv, 0))))
        check_fail(c, "[0]", "the program to run must not be empty");
}

const struct shape shape_command = {
    SHAPE_LIST,
    .item = &shape_text,
    .if_empty = "must name a command",
    .shorthand = SHAPE(SHAPE_TEXT, .rule = rule_not_blank),
    .widen = command_in_shell,
    .check = check_program,
};
