/*
 * The deb/ and apk/ provides, against the databases in the image (SPEC-v3 §9.6). The builder's reader keeps only what
 * may be published; this one keeps every record, to say which rule an entry breaks.
 */
#include "base/alloc.h"
#include "judge/subject.h"
#include "kit/formats.h"
#include "kit/names.h"

enum {
    DATABASE_LIMIT = 256 << 20,
    VERSION_PARTS = 3,
};

/* How near a record comes to backing an entry. */
enum backing {
    NO_RECORD,
    NOT_INSTALLED,
    OTHER_VERSION,
    PRERELEASE,
    BACKED,
};

static const struct database {
    const char *space, *path, *name, *version;
    const char *status; /* null where every record is of an installed package */
} databases[] = {
    { "deb", "/var/lib/dpkg/status", "Package:", "Version:", "Status:" },
    { "apk", "/lib/apk/db/installed", "P:", "V:" },
};

/* `records` is {"deb/NAME": {core of the version: backing}}. */
static void add_record(json_t *records, const char *space, struct slice name, struct slice version, bool installed)
{
    AUTO_FREE char *key = xasprintf("%s/%.*s", space, SLICE_ARGS(name)), *text = slice_dup(version);
    if (!name_is_valid(key))
        return;
    char *upstream = strchr(text, ':') ? strchr(text, ':') + 1 : text, *revision = strrchr(upstream, '-');
    if (revision)
        *revision = '\0';
    enum backing backing = !installed ? NOT_INSTALLED : strchr(upstream, '~') ? PRERELEASE : BACKED;
    size_t len = strspn(upstream, DIGITS);
    for (int parts = 1; len > 0 && parts < VERSION_PARTS && upstream[len] == '.' && strspn(upstream + len + 1, DIGITS);
         parts++)
        len += 1 + strspn(upstream + len + 1, DIGITS);
    upstream[len] = '\0';
    json_object_update_missing_new(records, json_pack("{s{}}", key));
    json_t *versions = json_object_get(records, key);
    json_object_set_new(versions, upstream, json_integer(MAX(json_get_int(versions, upstream), (json_int_t)backing)));
}

static void read_database(const struct database *database, struct slice text, json_t *records)
{
    while (text.len > 0) {
        struct slice name = slice_of(""), version = slice_of(""), line;
        bool installed = !database->status;
        while (slice_take_field(&text, '\n', &line) && slice_trim(line).len > 0) {
            if (slice_take_prefix(&line, database->name))
                name = slice_trim(line);
            else if (slice_take_prefix(&line, database->version))
                version = slice_trim(line);
            else if (database->status && slice_take_prefix(&line, database->status))
                for (struct slice words = slice_trim(line), word; slice_take_field(&words, ' ', &word);)
                    installed = slice_is(word, "installed");
        }
        add_record(records, database->space, name, version, installed);
    }
}

static enum backing backing_of(const json_t *records, const char *entry)
{
    AUTO_FREE char *name = name_normalized(entry), *stated = provide_version(entry);
    enum backing best = NO_RECORD;
    JSON_EACH_KEY(core, value, json_object_get(records, name)) {
        enum backing backing = (enum backing)json_integer_value(value);
        best = MAX(best, backing == BACKED && !streq(core, stated) ? OTHER_VERSION : backing);
    }
    return best;
}

static void check_entry(const struct subject *subject, const json_t *records, const json_t *all, const char *entry)
{
    enum backing backing = backing_of(records, entry);
    bool backed_elsewhere = false;
    JSON_EACH(other, backing == BACKED ? NULL : all)
        backed_elsewhere |= backing_of(other, entry) == BACKED;
    if (subject_is_mixin(subject))
        found_error(subject, "SPEC-v3 §9.6/workload-only", "it provides %s, but only a workload states packages",
                    entry);
    else if (backed_elsewhere)
        found_error(subject, "SPEC-v3 §9.6/agreed-across-platforms", "it provides %s, which only other platforms have",
                    entry);
    else if (backing == NO_RECORD)
        found_error(subject, "SPEC-v3 §5.1/derived-namespaces-reserved",
                    "it provides %s, of which its package database has no record", entry);
    else if (backing == NOT_INSTALLED)
        found_error(subject, "SPEC-v3 §9.6/installed-only", "it provides %s, which is not installed", entry);
    else if (backing == PRERELEASE)
        found_error(subject, "SPEC-v3 §9.6/prerelease-dropped",
                    "it provides %s, but the installed version has a tilde, so it is a prerelease", entry);
    else if (backing == OTHER_VERSION)
        found_error(subject, "SPEC-v3 §9.6/version-is-upstream-core",
                    "it provides %s, which is not the leading three numbers of the installed upstream version", entry);
}

static void check_omissions(const struct subject *subject, const json_t *records, const json_t *all,
                            const json_t *stated)
{
    AUTO_STRV struct strv omitted = { 0 };
    JSON_EACH_KEY(name, versions, records)
        JSON_EACH_KEY(core, backing, versions) {
            AUTO_FREE char *entry = xasprintf("%s@%s", name, core);
            bool due = *core && !json_object_get(stated, name);
            JSON_EACH(other, all)
                due = due && backing_of(other, entry) == BACKED;
            if (due)
                strv_add(&omitted, entry);
        }
    if (omitted.len > 0)
        found_warning(subject, "SPEC-v3 §9.6", "provides leaves out %zu of the installed packages, such as %s",
                      omitted.len, omitted.items[0]);
}

static void check_platform(const struct subject *subject, const json_t *records, const json_t *all)
{
    AUTO_JSON json_t *stated = json_object();
    JSON_EACH(item, json_object_get(subject->kit.descriptor, "provides")) {
        const char *entry = json_string_value(item) ?: "";
        AUTO_FREE char *name = name_normalized(entry);
        json_object_set_new(stated, name, json_true());
        if (name_is_derived(entry))
            check_entry(subject, records, all, entry);
    }
    /* A set derives nothing: it has what its workload stated. */
    if (subject->kit.descriptor && !subject_is_set(subject))
        check_omissions(subject, records, all, stated);
}

int judge_packages(const struct subject *subjects, size_t count, struct error *err)
{
    AUTO_JSON json_t *all = json_array();
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        json_array_append_new(all, json_object());
        TABLE_EACH(database, databases) {
            AUTO_BUF struct buf text = { 0 };
            int r = subject_is_mixin(subject) ? 0 : subject_read(subject, database->path, DATABASE_LIMIT, &text, err);
            if (r < 0)
                return r;
            read_database(database, buf_slice(&text), json_array_get(all, json_array_size(all) - 1));
        }
    }
    for (size_t i = 0; i < count; i++)
        if (subjects[i].view.count > 0)
            check_platform(&subjects[i], json_array_get(all, i), all);
    return 0;
}
