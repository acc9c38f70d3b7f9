#include "kit/grammar.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "kit/args.h"
#include "kit/formats.h"
#include "kit/names.h"
#include "kit/requests.h"

static const char *rule_icon(const char *text)
{
    bool https = strncasecmp(text, "https://", 8) == 0 && strcspn(text + 8, "/?# ") > 0;
    return https ? NULL : "must be an absolute https URL";
}

static const char *rule_inside_folder(const char *text)
{
    AUTO_FREE char *clean = path_cleaned(text);
    return clean[0] == '/' || streq(clean, "..") || after_prefix(clean, "../")
               ? "must be a relative path inside the descriptor's folder"
               : NULL;
}

static const char *rule_digest(const char *text)
{
    return digest_hex(text) ? NULL : "must be sha256: and 64 hex digits";
}

/* [HOST[:PORT]/]PATH[:TAG][@DIGEST] */
static bool is_registry_reference(const char *text)
{
    const char *at = strchr(text, '@');
    struct slice rest = { text, strcspn(text, "@") }, part;
    size_t first = strcspn(text, "/@");
    if (text[first] == '/' && strcspn(text, ".:") < first && slice_take_field(&rest, '/', &part) &&
        !spelled_with(part, LETTERS DIGITS "[", LETTERS DIGITS ".-:[]", LETTERS DIGITS "]"))
        return false;

    bool tagged = memchr(rest.data, ':', rest.len);
    struct slice path;
    if (!slice_take_field(&rest, ':', &path) || path.len == 0 || path.data[path.len - 1] == '/')
        return false;
    while (slice_take_field(&path, '/', &part))
        if (!spelled_with(part, LOWER DIGITS, LOWER DIGITS "._-", LOWER DIGITS))
            return false;
    static const char tag[] = LETTERS DIGITS "_.-";
    return (!tagged || (rest.len <= 128 && spelled_with(rest, LETTERS DIGITS "_", tag, tag))) &&
           (!at || digest_hex(at + 1));
}

static const char *rule_listed_reference(const char *text)
{
    if (after_prefix(text, "git+") || strstr(text, "://"))
        return "is a URL, but a set lists published Kits by registry reference";
    if (text[0] == '.' || text[0] == '/')
        return "is a local path, but a set lists published Kits by registry reference";
    return is_registry_reference(text) ? NULL : "is not a registry reference, such as docker.io/org/kit:1.0.0";
}

static void check_listed_kit(struct check *c, json_t *kit)
{
    const char *pin = strchr(json_get_text(kit, "ref"), '@'), *digest = json_get_str(kit, "digest");
    if (pin && digest && digest_hex(pin + 1) && !streq(pin + 1, digest))
        check_fail(c, "digest", "differs from the digest in ref");
    if (!digest && c->form == KIT_PUBLISHED)
        check_fail(c, "digest", "a published descriptor pins each Kit that it lists by digest");
}

static void check_listed_once(struct check *c, json_t *kits)
{
    AUTO_JSON json_t *seen = json_object();
    JSON_EACH(kit, kits) {
        const char *ref = json_get_str(kit, "ref");
        AUTO_FREE char *field = xasprintf("[%zu].ref", kit_index);
        if (ref && json_object_get(seen, ref))
            check_fail(c, field, "\"%s\" is listed twice", ref);
        else if (ref)
            json_object_set_new(seen, ref, json_true());
    }
}

static const struct shape listed_kits = {
    SHAPE_LIST,
    .item = SHAPE(
        SHAPE_OBJECT, .check = check_listed_kit,
        .fields = FIELDS({ "ref", SHAPE(SHAPE_TEXT, .rule = rule_listed_reference, .references = REFERENCES_BUILD_ONLY),
                           .required = true },
                         { "digest", SHAPE(SHAPE_TEXT, .rule = rule_digest, .references = REFERENCES_REFUSED),
                           .blank_is_absent = true },
                         { "args", SHAPE(SHAPE_MAP, .item = &shape_text, .rule = rule_variable,
                                         .references = REFERENCES_IGNORED) })),
    .if_empty = "must list at least one Kit",
    .check = check_listed_once,
    .check_always = true,
};

static void check_provides(struct check *c, const json_t *descriptor)
{
    JSON_EACH(item, json_object_get(descriptor, "provides")) {
        const char *entry = json_string_value(item);
        AUTO_FREE char *field = xasprintf("provides[%zu]", item_index);
        if (entry && c->form == KIT_AUTHORED && name_is_derived(entry))
            check_fail(c, field, "deb/ and apk/ are reserved: publishing fills them from the image's packages");
        if (!entry || strchr(entry, '@') || has_reference(entry) || json_object_get(descriptor, "version"))
            continue;
        if (c->form == KIT_PUBLISHED)
            check_fail_as(c, PROBLEM_UNVERSIONED, field, "\"%s\" has no version; add @VERSION, or a top-level version",
                          entry);
        else
            check_warn(c, field, "\"%s\" needs @VERSION, or a top-level version, to be published", entry);
    }
}

static void check_kind(struct check *c, json_t *descriptor)
{
    const char *kind = json_get_str(descriptor, "kind");
    if (streq(kind, "sandbox") && c->form == KIT_PUBLISHED)
        json_object_set_new(descriptor, "kind", json_string("workload"));
    else if (streq(kind, "sandbox"))
        check_fail(c, "kind", "\"sandbox\" is the old name; write workload");
    else if (streq(kind, "set") && c->form == KIT_PUBLISHED)
        check_fail_as(c, PROBLEM_PUBLISHED_SET, "kind",
                      "a published Kit is a workload or a mixin, never a set; build it again");
    else if (streq(kind, "set") && !json_object_get(descriptor, "kits"))
        check_fail(c, "kind", "a set must list at least one Kit under kits");
}

static void check_descriptor(struct check *c, json_t *descriptor)
{
    static const char *const recipes[] = { "kits", "build", "dockerfile" };
    enum problem_code code = json_object_get(descriptor, "kits") ? PROBLEM_SET_WITH_RECIPE : PROBLEM_OTHER;
    const char *first = NULL;
    TABLE_EACH(field, recipes) {
        if (!json_object_get(descriptor, *field))
            continue;
        if (first)
            check_fail_as(c, code, *field, "%s and %s exclude each other: a Kit has one recipe", first, *field);
        else
            first = *field;
    }
    check_kind(c, descriptor);
    check_provides(c, descriptor);
}

/* Only the spelling is judged: the list of ids grows. */
static void check_license(struct check *c, json_t *license)
{
    const char *text = json_string_value(license);
    bool expression = strstr(text, " OR ") || strstr(text, " AND ") || strstr(text, " WITH ");
    if (!expression && !has_reference(text) &&
        !spelled_with(slice_of(text), LETTERS DIGITS, LETTERS DIGITS ".-+:", LETTERS DIGITS "+"))
        check_warn_as(c, PROBLEM_NOT_SPDX, NULL, "\"%s\" is not spelled like an SPDX id, such as Apache-2.0", text);
}

static const char *rule_kind(const char *text)
{
    bool known = streq(text, "workload") || streq(text, "mixin") || streq(text, "set") || streq(text, "sandbox");
    return known ? NULL : "must be workload, mixin or set";
}

static const char *rule_schema(const char *text)
{
    return streq(text, "3") ? NULL : "is not a version that kitbox reads; it must be \"3\"";
}

#define LITERAL(text_rule) SHAPE(SHAPE_TEXT, .rule = (text_rule), .references = REFERENCES_REFUSED)
#define AT_BUILD(text_rule) SHAPE(SHAPE_TEXT, .rule = (text_rule), .references = REFERENCES_BUILD_ONLY)

static const struct shape requirement = { SHAPE_TEXT, .coded_rule = rule_requirement,
                                          .references = REFERENCES_REFUSED };

static const struct field descriptor_fields[] = {
    { "schemaVersion", LITERAL(rule_schema), .required = true },
    { "kind", LITERAL(rule_kind), .required = true },
    { "displayName", &shape_text },
    { "author", &shape_text },
    { "description", &shape_text },
    { "sourceUrl", &shape_text },
    { "iconUrl", SHAPE(SHAPE_TEXT, .rule = rule_icon), .blank_is_absent = true },
    { "version", AT_BUILD(rule_version), .blank_is_absent = true },
    { "licenses", LIST_OF(SHAPE(SHAPE_TEXT, .check = check_license)) },
    { "provides", LIST_OF(SHAPE(SHAPE_TEXT, .coded_rule = rule_provide, .references = REFERENCES_BUILD_ONLY)) },
    { "requires", LIST_OF(&requirement) },
    { "integrates", LIST_OF(&requirement) },
    { "conflicts", LIST_OF(SHAPE(SHAPE_TEXT, .coded_rule = rule_name, .references = REFERENCES_REFUSED)) },
    { "capabilities", &shape_capabilities },
    { "args", &shape_args },
    { "build", &shape_text, .blank_is_absent = true },
    { "dockerfile", AT_BUILD(rule_inside_folder), .blank_is_absent = true },
    { "kits", &listed_kits },
    { NULL },
};

const struct shape shape_descriptor = {
    SHAPE_OBJECT,
    .fields = descriptor_fields,
    .check = check_descriptor,
    .check_always = true,
};
