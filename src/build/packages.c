/* The deb/ and apk/ provides of a workload (SPEC-v3 §9.6). */
#include "base/alloc.h"
#include "build/steps.h"
#include "kit/formats.h"
#include "kit/names.h"

enum {
    DATABASE_LIMIT = 256 << 20,
    VERSION_PARTS = 3,
};

struct package {
    struct slice name, version;
    bool installed;
};

/* Up to three leading numbers, or "". */
static struct slice version_core(const char *upstream)
{
    size_t len = strspn(upstream, DIGITS);
    for (int parts = 1; len > 0 && parts < VERSION_PARTS && upstream[len] == '.'; parts++) {
        size_t more = strspn(upstream + len + 1, DIGITS);
        if (more == 0)
            break;
        len += 1 + more;
    }
    return (struct slice){ upstream, len };
}

static void add_package(const char *space, const struct package *package, json_t *entries)
{
    if (!package->installed || package->name.len == 0 || package->version.len == 0)
        return;
    AUTO_FREE char *version = slice_dup(package->version);
    char *upstream = strchr(version, ':') ? strchr(version, ':') + 1 : version, *revision = strrchr(upstream, '-');
    if (revision)
        *revision = '\0';
    struct slice core = version_core(upstream);
    AUTO_FREE char *name = xasprintf("%s/%.*s", space, SLICE_ARGS(package->name));
    AUTO_FREE char *entry = xasprintf("%s@%.*s", name, SLICE_ARGS(core));
    if (core.len > 0 && !strchr(upstream, '~') && name_is_valid(name) && name_is_derived(name) &&
        provide_is_valid(entry))
        json_object_set_new(entries, entry, json_true());
}

/* Both databases are stanzas of FIELD:VALUE lines. `status` is null where every stanza is an installed package. */
static void read_stanzas(struct slice text, const char *space, const char *name, const char *version,
                         const char *status, json_t *entries)
{
    struct package package = { .installed = !status };
    for (struct slice line; slice_take_field(&text, '\n', &line);) {
        if (slice_trim(line).len == 0) {
            add_package(space, &package, entries);
            package = (struct package){ .installed = !status };
        } else if (slice_take_prefix(&line, name)) {
            package.name = slice_trim(line);
        } else if (slice_take_prefix(&line, version)) {
            package.version = slice_trim(line);
        } else if (status && slice_take_prefix(&line, status)) {
            for (struct slice rest = slice_trim(line), word; slice_take_field(&rest, ' ', &word);)
                package.installed = slice_is(word, "installed");
        }
    }
    add_package(space, &package, entries);
}

void packages_from_dpkg(struct slice database, json_t *entries)
{
    read_stanzas(database, "deb", "Package:", "Version:", "Status:", entries);
}

void packages_from_apk(struct slice database, json_t *entries)
{
    read_stanzas(database, "apk", "P:", "V:", NULL, entries);
}

static int read_packages(const json_t *layers, const struct idmap *map, json_t *entries, struct error *err)
{
    static const struct {
        const char *path;
        void (*read)(struct slice database, json_t *entries);
    } databases[] = { { "/var/lib/dpkg/status", packages_from_dpkg }, { "/lib/apk/db/installed", packages_from_apk } };
    TABLE_EACH(database, databases) {
        AUTO_BUF struct buf text = { 0 };
        int r = image_read_file(layers, map, database->path, DATABASE_LIMIT, &text, err);
        if (r < 0 && r != -ENOENT)
            return r;
        database->read(buf_slice(&text), entries);
    }
    return 0;
}

int packages_derive(struct build *build, const struct idmap *map, struct error *err)
{
    AUTO_JSON json_t *votes = json_object();
    AUTO_STRV struct strv agreed = { 0 };
    JSON_EACH(image, build->images) {
        AUTO_JSON json_t *entries = json_object();
        int r = read_packages(json_object_get(image, "layers"), map, entries, err);
        if (r < 0)
            return r;
        JSON_EACH_KEY(entry, present, entries) {
            json_object_set_new(votes, entry, json_integer(json_get_int(votes, entry) + 1));
            if ((size_t)json_get_int(votes, entry) == json_array_size(build->images))
                strv_add(&agreed, entry);
        }
    }
    strv_sort_unique(&agreed);
    if (agreed.len > 0)
        json_object_update_missing_new(build->descriptor, json_pack("{s[]}", "provides"));
    STRV_EACH(entry, &agreed)
        json_array_append_new(json_object_get(build->descriptor, "provides"), json_string(entry));
    return 0;
}
