/* The annotations, which must agree with the descriptor, with the index and between platforms (SPEC-v3 §9.3). */
#include <time.h>

#include "base/alloc.h"
#include "image/manifest.h"
#include "judge/subject.h"
#include "kit/formats.h"
#include "kit/names.h"

#define ANNOTATIONS "SPEC-v3 §9.3"
#define KIT_KEY(name) "vnd.docker.sandbox.kit." name
#define OCI_KEY(name) "org.opencontainers.image." name

static bool take_number(struct slice *text, size_t digits, uint64_t max, int *ret)
{
    struct slice part;
    uint64_t value;
    if (!slice_take(text, digits, &part) || !slice_to_uint(part, max, &value))
        return false;
    *ret = (int)value;
    return true;
}

static bool take_date(struct slice *text)
{
    int year, month, day;
    if (!take_number(text, 4, 9999, &year) || !slice_take_prefix(text, "-") || !take_number(text, 2, 12, &month) ||
        !slice_take_prefix(text, "-") || !take_number(text, 2, 31, &day))
        return false;
    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    timegm(&date); /* which moves a day that does not exist into another month */
    return date.tm_mon == month - 1 && date.tm_mday == day;
}

static bool take_hour_and_minute(struct slice *text)
{
    int value;
    return take_number(text, 2, 23, &value) && slice_take_prefix(text, ":") && take_number(text, 2, 59, &value);
}

static bool take_either(struct slice *text, const char *one, const char *other)
{
    return slice_take_prefix(text, one) || slice_take_prefix(text, other);
}

/* RFC 3339 §5.6. strptime() takes much that it does not. */
static bool is_timestamp(const char *value)
{
    struct slice text = slice_of(value), fraction;
    int second;
    if (!take_date(&text) || !take_either(&text, "T", "t") || !take_hour_and_minute(&text) ||
        !slice_take_prefix(&text, ":") || !take_number(&text, 2, 60, &second))
        return false;
    if (slice_take_prefix(&text, ".") && (!slice_take(&text, strspn(text.data, DIGITS), &fraction) || !fraction.len))
        return false;
    return (take_either(&text, "Z", "z") || (take_either(&text, "+", "-") && take_hour_and_minute(&text))) &&
           text.len == 0;
}

static void check_created(const struct subject *subject, const json_t *annotations)
{
    const char *created = json_get_str(annotations, OCI_KEY("created"));
    if (created && !is_timestamp(created))
        found_error(subject, "SPEC-v3 §9.3/created-rfc3339",
                    OCI_KEY("created") " is \"%s\", not a time such as 2026-01-31T12:00:00Z", created);
}

static bool is_compact_json(const char *text)
{
    AUTO_JSON json_t *value = json_loads(text, 0, NULL);
    bool quoted = false;
    for (const char *at = text; value && *at; at++) {
        if (*at == '\\')
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && strchr(" \t\r\n", *at))
            return false;
    }
    return json_is_object(value);
}

/* An `expected` of "" stands for no annotation. */
static void check_exact(const struct subject *subject, const char *key, const char *expected)
{
    const char *stated = json_get_str(subject->image.annotations, key);
    if (!stated && *expected)
        found_error(subject, ANNOTATIONS, "%s is missing; it must be \"%s\"", key, expected);
    else if (stated && !*expected)
        found_error(subject, ANNOTATIONS, "%s is there, but the descriptor gives it no value", key);
    else if (stated && !streq(stated, expected))
        found_error(subject, ANNOTATIONS, "%s is \"%s\", but the descriptor gives \"%s\"", key, stated, expected);
}

/* These are only for display, so one that contradicts the descriptor is an error, and one too few or many is not. */
static void check_display(const struct subject *subject, const char *key, const char *expected)
{
    const char *stated = json_get_str(subject->image.annotations, key);
    if (stated && *expected)
        check_exact(subject, key, expected);
    else if (stated)
        found_warning(subject, ANNOTATIONS, "%s is there, but the descriptor gives it no value", key);
    else if (*expected)
        found_warning(subject, ANNOTATIONS, "%s is missing; it should be \"%s\"", key, expected);
}

static char *display_version(const json_t *declared)
{
    AUTO_STRV struct strv versions = { 0 };
    JSON_EACH(item, json_object_get(declared, "provides")) {
        const char *entry = json_string_value(item) ?: "";
        if (strchr(entry, '@') && !name_is_derived(entry))
            strv_add_owned(&versions, provide_version(entry));
    }
    strv_sort_unique(&versions);
    return xstrdup(json_get_str(declared, "version") ?: versions.len == 1 ? versions.items[0] : "");
}

static void check_derived(const struct subject *subject)
{
    static const struct {
        const char *key, *field;
    } copies[] = {
        { OCI_KEY("title"), "displayName" },
        { OCI_KEY("description"), "description" },
        { OCI_KEY("authors"), "author" },
        { OCI_KEY("source"), "sourceUrl" },
    };
    AUTO_STRV struct strv types = { 0 }, licenses = { 0 };
    JSON_EACH(request, subject->requests)
        strv_add(&types, json_get_text(request, "type"));
    strv_sort_unique(&types);
    json_to_strv(json_object_get(subject->declared, "licenses"), &licenses);
    AUTO_FREE char *type_list = strv_join(&types, ","), *license_list = strv_join(&licenses, ",");
    AUTO_FREE char *version = display_version(subject->declared);

    check_exact(subject, KIT_KEY("schema-version"), json_get_text(subject->declared, "schemaVersion"));
    check_exact(subject, KIT_KEY("capabilities"), type_list);
    TABLE_EACH(copy, copies)
        check_display(subject, copy->key, json_get_text(subject->declared, copy->field));
    check_display(subject, OCI_KEY("licenses"), license_list);
    check_display(subject, OCI_KEY("version"), version);

    static const char *const withheld[] = { OCI_KEY("revision"), OCI_KEY("base.name"), OCI_KEY("base.digest") };
    TABLE_EACH(key, withheld)
        check_display(subject, *key, "");
}

static void check_built_by(const struct subject *subject)
{
    const char *text = json_get_str(subject->image.annotations, KIT_KEY("built-by"));
    AUTO_JSON json_t *builder = text && is_compact_json(text) ? json_loads(text, 0, NULL) : NULL;
    if (text && !(*json_get_text(builder, "name") && *json_get_text(builder, "version")))
        found_error(subject, ANNOTATIONS, KIT_KEY("built-by") " is not compact JSON with a name and a version");
}

/* An index may have lost its annotations. One that has them speaks for the manifest, and a consumer believes it. */
static void check_index(const struct subject *subject, const json_t *annotations)
{
    static const char *const keys[] = { DESCRIPTOR_ANNOTATION, KIT_KEY("schema-version"), KIT_KEY("capabilities"),
                                        KIT_KEY("built-by") };
    check_created(subject, annotations);
    TABLE_EACH(key, keys) {
        const json_t *theirs = json_object_get(annotations, *key);
        const json_t *ours = json_object_get(subject->image.annotations, *key);
        if (theirs && !json_equal(theirs, ours))
            found_error(subject, ANNOTATIONS, "the index and the manifest differ in %s", *key);
        else if (ours && !theirs && json_object_get(annotations, DESCRIPTOR_ANNOTATION))
            found_error(subject, ANNOTATIONS, "the index has the descriptor, but not the manifest's %s", *key);
    }
}

void judge_annotations(const struct subject *subject)
{
    if (!is_compact_json(json_get_text(subject->image.annotations, DESCRIPTOR_ANNOTATION)))
        found_warning(subject, ANNOTATIONS, "the descriptor annotation is not compact JSON");
    if (subject->kit.descriptor)
        check_derived(subject);
    check_built_by(subject);
    check_created(subject, subject->image.annotations);
    JSON_EACH(index, json_object_get(subject->documents, "indexes"))
        check_index(subject, json_object_get(index, "annotations"));
}

static json_t *without_packages(const json_t *declared)
{
    json_t *copy = json_copy((json_t *)declared), *provides = json_array();
    JSON_EACH(entry, json_object_get(declared, "provides"))
        if (!name_is_derived(json_string_value(entry) ?: ""))
            json_array_append(provides, entry);
    json_object_set_new(copy, "provides", provides);
    return copy;
}

/* §9.6 lets Kits that were published apart, each with its own packages, be joined in an index. */
void judge_agreement(const struct subject *subjects, size_t count)
{
    const struct subject *first = NULL;
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        if (!subject->declared)
            continue;
        first = first ?: subject;
        if (means_the_same(first->declared, subject->declared))
            continue;
        AUTO_JSON json_t *theirs = without_packages(first->declared), *ours = without_packages(subject->declared);
        if (subject_is_set(subject) || !means_the_same(theirs, ours))
            found_error(subject, "SPEC-v3 §9.5/declarations-platform-independent",
                        "its descriptor differs from the one for %s", first->platform);
        else
            found_warning(subject, "SPEC-v3 §9.6/agreed-across-platforms",
                          "its descriptor states other packages than the one for %s", first->platform);
    }
}
