#include "kit/names.h"

#include "base/alloc.h"
#include "kit/formats.h"

enum {
    BELOW = 1,
    EQUAL = 2,
    ABOVE = 4,
};

struct constraint {
    int admits;
    struct slice version;
};

static bool is_number(struct slice text)
{
    return spelled_with(text, DIGITS, DIGITS, DIGITS);
}

static bool is_version(struct slice text)
{
    static const char any[] = LETTERS DIGITS "-";
    struct slice segment;
    if (text.len == 0 || text.data[text.len - 1] == '.' || !slice_take_field(&text, '.', &segment) ||
        !is_number(segment))
        return false;
    while (slice_take_field(&text, '.', &segment))
        if (!spelled_with(segment, any, any, any))
            return false;
    return true;
}

static const char *version_problem(struct slice text)
{
    if (is_version(text))
        return NULL;
    return slice_take_prefix(&text, "v") && is_version(text)
               ? "has a version that starts with v; drop the v"
               : "needs a version of dotted segments that starts with a number, such as 1.2.0";
}

const char *rule_version(const char *text)
{
    return version_problem(slice_of(text));
}

static int compare_segments(struct slice a, struct slice b)
{
    if (is_number(a) && is_number(b)) {
        while (slice_take_prefix(&a, "0") || slice_take_prefix(&b, "0"))
            continue;
        if (a.len != b.len)
            return a.len < b.len ? -1 : 1;
    }
    return memcmp(a.data, b.data, MIN(a.len, b.len)) ?: (a.len > b.len) - (a.len < b.len);
}

static int version_compare(struct slice a, struct slice b)
{
    int order = 0;
    while (order == 0 && (a.len > 0 || b.len > 0)) {
        struct slice left = slice_of(""), right = slice_of("");
        slice_take_field(&a, '.', &left);
        slice_take_field(&b, '.', &right);
        order = compare_segments(left, right);
    }
    return order;
}

static struct slice name_of(const char *entry)
{
    return slice_trim((struct slice){ entry, strcspn(entry, "@<>=") });
}

bool name_is_derived(const char *entry)
{
    struct slice name = name_of(entry);
    return slice_take_prefix(&name, "deb/") || slice_take_prefix(&name, "apk/");
}

static const char *name_problem(struct slice name, enum problem_code *code)
{
    struct slice space;
    if (memchr(name.data, '/', name.len) && slice_take_field(&name, '/', &space) && !slice_is(space, "deb") &&
        !slice_is(space, "apk") && (!is_dns_name(space) || !memchr(space.data, '.', space.len))) {
        *code = PROBLEM_BAD_NAMESPACE;
        return "needs a reverse-DNS namespace of two labels or more, as in com.example/tool";
    }
    if (name.len > 64 || !spelled_with(name, LOWER DIGITS, LOWER DIGITS "+.-", LOWER DIGITS "+"))
        return "needs a name of up to 64 lowercase letters, digits, hyphens, dots and pluses";
    return NULL;
}

const char *rule_name(const char *text, enum problem_code *code)
{
    return strpbrk(text, "@<>=") ? "must be a name without a version" : name_problem(slice_of(text), code);
}

bool name_is_valid(const char *name)
{
    enum problem_code ignored;
    return !rule_name(name, &ignored);
}

char *name_normalized(const char *entry)
{
    struct slice name = name_of(entry);
    return xasprintf("%s%.*s", memchr(name.data, '/', name.len) ? "" : "com.docker.kit/", SLICE_ARGS(name));
}

char *provide_version(const char *entry)
{
    const char *at = strchr(entry, '@');
    return at ? slice_dup(slice_trim(slice_of(at + 1))) : NULL;
}

const char *rule_provide(const char *text, enum problem_code *code)
{
    if (strpbrk(text, "<>="))
        return "must be NAME or NAME@VERSION";
    const char *problem = name_problem(name_of(text), code);
    if (problem)
        return problem;
    AUTO_FREE char *version = provide_version(text);
    return version ? rule_version(version) : NULL;
}

bool provide_is_valid(const char *entry)
{
    enum problem_code ignored;
    return !rule_provide(entry, &ignored);
}

const char *tag_version(const char *tag)
{
    const char *version = tag ? tag + (tag[0] == 'v') : "";
    return is_version(slice_of(version)) ? version : NULL;
}

/* Leaves `admits` at 0 when the constraint has no operator. */
static bool take_constraint(struct slice *rest, struct constraint *ret)
{
    struct slice text;
    if (!slice_take_field(rest, ',', &text))
        return false;
    text = slice_trim(text);
    ret->admits = slice_take_prefix(&text, "<") ? BELOW : slice_take_prefix(&text, ">") ? ABOVE : 0;
    ret->admits |= slice_take_prefix(&text, "=") ? EQUAL : 0;
    ret->version = slice_trim(text);
    return true;
}

static struct slice constraints_of(const char *requirement)
{
    return slice_trim(slice_of(requirement + strcspn(requirement, "<>=")));
}

bool requirement_met(const char *requirement, const char *version)
{
    struct slice rest = constraints_of(requirement);
    for (struct constraint constraint; take_constraint(&rest, &constraint);) {
        if (!version)
            return false;
        int order = version_compare(slice_of(version), constraint.version);
        if (!(constraint.admits & (order < 0 ? BELOW : order > 0 ? ABOVE : EQUAL)))
            return false;
    }
    return true;
}

const char *rule_requirement(const char *text, enum problem_code *code)
{
    static const char form[] = "must be NAME, or NAME with constraints as in \"node >= 20, < 21\"";
    struct slice rest = constraints_of(text);
    if (strlen(text) > 1024)
        return "is longer than the limit of 1024 bytes";
    if (strchr(text, '@') || (rest.len > 0 && rest.data[rest.len - 1] == ','))
        return form;
    const char *problem = name_problem(name_of(text), code);

    /* If any version fits, the lowest that the lower bounds admit does. "X.-" is the very next after X. */
    AUTO_FREE char *lowest = xstrdup("0");
    for (struct constraint constraint; !problem && take_constraint(&rest, &constraint);) {
        problem = constraint.admits ? version_problem(constraint.version) : form;
        AUTO_FREE char *bound =
            xasprintf("%.*s%s", SLICE_ARGS(constraint.version), constraint.admits == ABOVE ? ".-" : "");
        if (!(constraint.admits & BELOW) && version_compare(slice_of(bound), slice_of(lowest)) > 0) {
            free(lowest);
            lowest = take_ptr(&bound);
        }
    }
    return problem ?: requirement_met(text, lowest) ? NULL : "is unsatisfiable: no version meets it";
}
