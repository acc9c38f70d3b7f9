#include "tree/helper/trees.h"

#include <libgen.h>
#include <limits.h>
#include <sys/statfs.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/disk_reserve.h"
#include "tree/cache.h"
#include "tree/capture.h"
#include "tree/listing.h"
#include "tree/objects.h"
#include "tree/records.h"

enum {
    FILE_SHARE = 16, /* of the limit, which one file may have */
    NOTED_OMISSIONS = 10,
    LEAST_ROOM = 1 << 20, /* with less, a checkpoint fails and does not leave out even small files */
};

/* A sandbox decides how much the checkpoints during its run take, so those keep to the disk's reserve as it must. */
static uint64_t room_on_disk(const struct session *session)
{
    struct statfs disk;
    if (fstatfs(session->objects, &disk) < 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    uint64_t room = disk.f_bavail * (uint64_t)disk.f_bsize / 2;
    struct disk_room bytes = disk_room_bytes(&disk);
    if (streq(json_get_str(json_object_get(session->request, "record"), "kind"), CHECKPOINT_DURING) &&
        bytes.reserve > 0)
        return MIN(room, bytes.free - MIN(bytes.reserve, bytes.free));
    return MAX(room, LEAST_ROOM);
}

static struct capture_limits limits_for(const struct session *session)
{
    uint64_t limit = (uint64_t)json_get_int(session->request, "limit");
    return (struct capture_limits){ limit / FILE_SHARE, limit, room_on_disk(session) };
}

static int cannot_store(int code, struct error *err)
{
    return error_code(err, code, "cannot store the files");
}

int trees_read(const struct session *session, struct reading *reading, struct error *err)
{
    AUTO_FREE char *cache = reading->of_view ? view_file(session->view_name, VIEW_CACHE) : xstrdup(STORE_CACHE);
    const char *boot = json_get_text(session->request, "boot");
    struct scan scan = { .folder = reading->of_view ? session->view : session->folder,
                         .is_overlay = reading->of_view,
                         .keeps_owners = json_get_bool(session->request, "asRoot") && !reading->of_view,
                         .own_state = &session->own_state,
                         .cover = reading->cover,
                         .cover_paths = reading->covers_paths ? &session->paths : NULL };
    reading->top = cache_load(session->store, cache, session->objects, boot);
    bool has_changed = false;
    int r = scan_folder(&scan, reading->top, &has_changed);
    if (r < 0)
        return error_code(err, r, "cannot read the folder");

    int objects = reading->stores ? session->objects : -1;
    r = capture_contents(&scan, reading->top, objects, limits_for(session));
    if (r == 0)
        r = tree_seal(objects, reading->top, &reading->name);
    if (r < 0)
        return cannot_store(r, err);

    struct hash cached;
    if (!reading->stores ||
        (!has_changed && cache_read_name(session->store, cache, &cached) && hash_equal(&cached, &reading->name)))
        return 0;
    /* Without it the next scan only takes longer. */
    cache_save(session->store, cache, reading->top, &reading->name, boot);
    return 0;
}

int trees_load(const struct session *session, const char *hex, const struct node *like, const struct node **ret,
               struct error *err)
{
    struct hash name;
    int r = hash_parse(hex, &name) ? tree_load(session->objects, &name, like, ret) : -EBADMSG;
    if (r == -EBADMSG)
        return error_set(err, r, "the checkpoint is damaged; 'kitbox checkpoints' lists others");
    return r < 0 ? error_code(err, r, "cannot read the checkpoint") : 0;
}

int trees_find_record(const struct session *session, const char *key, const json_t **ret, struct error *err)
{
    *ret = records_find_id(session->records, json_get_int(session->request, key));
    return *ret ? 0 : error_set(err, -ENOENT, "the checkpoint has just expired");
}

int trees_read_base_name(const struct session *session, const char *view, char **ret, struct error *err)
{
    AUTO_FREE char *path = view_file(view, VIEW_BASE);
    AUTO_BUF struct buf hex = { 0 };
    int r = read_file_at(session->store, path, 1024, &hex);
    if (r < 0)
        return error_code(err, r, "cannot read what the private copy began with; 'kitbox cp' can still get files out");
    *ret = buf_take(&hex);
    return 0;
}

int trees_load_base(const struct session *session, const char *view, const struct node **ret, struct error *err)
{
    AUTO_FREE char *hex = NULL;
    int r = trees_read_base_name(session, view, &hex, err);
    return r < 0 ? r : trees_load(session, hex, NULL, ret, err);
}

int trees_store_base(const struct session *session, const char *view, const struct node *base, struct error *err)
{
    struct hash hash;
    int r = tree_seal(session->objects, base, &hash);
    if (r < 0)
        return cannot_store(r, err);
    /* The base is the only record of what has been applied, so what it names reaches the disk before it does. */
    if (syncfs(session->objects) < 0)
        return cannot_store(negative_errno(), err);
    AUTO_FREE char *path = view_file(view, VIEW_BASE);
    struct object_name name = object_name_of(&hash);
    r = replace_file_at(session->store, path, slice_of(object_hex(&name)), 0600, true);
    return r < 0 ? error_code(err, r, "cannot note what the private copy has in common with the host") : 0;
}

static void note_omissions(json_t *record, const struct node *top)
{
    AUTO_CHANGES struct changes changes = { 0 };
    changes_add_omissions(&changes, top, &(struct strv){ 0 });
    AUTO_JSON json_t *described = changes_describe(&changes, NOTED_OMISSIONS, true);
    json_object_set(record, "uncovered", json_object_get(described, "uncovered"));
    json_object_set(record, "reasons", json_object_get(described, "reasons"));
    json_object_set_new(record, "uncoveredCount", json_integer((json_int_t)changes.uncovered.len));
}

int trees_record(struct session *session, const struct reading *reading, struct error *err)
{
    AUTO_JSON json_t *record = json_copy(json_object_get(session->request, "record"));
    struct object_name name = object_name_of(&reading->name);
    json_object_update_new(record, json_pack("{s:s, s:I, s:s*}", "tree", object_hex(&name), "added",
                                             (json_int_t)objects_bytes_added(), "view",
                                             reading->of_view ? session->view_name : NULL));
    if (reading->of_view || json_get_str(record, "applied")) {
        AUTO_FREE char *base = NULL;
        int r = trees_read_base_name(session, session->view_name, &base, err);
        if (r < 0)
            return r;
        json_object_set_new(record, "base", json_string(base));
    }
    struct stat st;
    if (json_get_bool(session->request, "asRoot") && !reading->of_view && fstat(session->folder, &st) == 0)
        json_object_set_new(record, "owner", json_pack("[I, I]", (json_int_t)st.st_uid, (json_int_t)st.st_gid));
    note_omissions(record, reading->top);
    int r = records_add(session->store, session->records, record, err);
    if (r == 0)
        json_object_set(session->result, "checkpoint", json_object_get(record, "id"));
    return r;
}

int trees_record_durably(struct session *session, const struct reading *reading, struct error *err)
{
    int r = trees_record(session, reading, err);
    if (r < 0)
        return r;
    return syncfs(session->objects) < 0 ? cannot_store(negative_errno(), err) : 0;
}

int trees_read_leaf(int folder, const char *path, const struct node *leaf, size_t limit, struct buf *out)
{
    if (leaf->kind != NODE_LINK)
        return read_file_below(folder, path, limit, out);
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int dir = open_below(folder, dirname(copy), O_PATH | O_DIRECTORY);
    ssize_t len = readlinkat(dir, leaf->name, buf_reserve(out, PATH_MAX), PATH_MAX);
    if (len < 0)
        return negative_errno();
    buf_commit(out, (size_t)len);
    return 0;
}

void trees_find_held(const struct session *session, const struct node *host, struct held_rules *rules)
{
    STRV_EACH(path, &session->held)
        strv_add(&rules->paths, path);
    held_add_link_targets(rules, host, session->folder, json_get_text(session->request, "path"));
}

static bool may_have(const struct node *top, const char *path)
{
    return node_at(top, path) || tree_find_omission(top, path) > 0;
}

int trees_check_paths(const struct session *session, const struct node *a, const struct node *b, struct error *err)
{
    STRV_EACH(path, &session->paths)
        if (!may_have(a, path) && !may_have(b, path))
            return error_set(err, -ENOENT, "there is no %s in it, and there was none", path);
    return 0;
}

void trees_report(struct session *session, const struct changes *changes)
{
    size_t most = (size_t)json_get_int(session->request, "most") ?: SIZE_MAX;
    bool printable = json_get_bool(session->request, "printable");
    json_object_update_new(session->result, changes_describe(changes, most, printable));
}
