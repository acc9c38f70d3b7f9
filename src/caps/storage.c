#include "caps/storage.h"

#include <inttypes.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/rows.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "kit/capability.h"
#include "kit/formats.h"
#include "store/names.h"
#include "store/paths.h"
#include "store/state.h"
#include "store/volumes.h"

#define REMOVED "removed-"

enum {
    ID_DIGITS = 32
};

/* One request of a plan. A tmpfs has a row but no folder, so that it can be compared at a recreate. */
struct item {
    const char *kind; /* "volume", "tmpfs" or "host-mount" */
    const char *owner, *path;
    json_t *config;
    char id[ID_DIGITS + 1];
};

static bool item_of(const struct sandbox *sandbox, const json_t *request, struct item *ret)
{
    bool shared = streq(json_get_str(request, "type"), SANDBOX_TYPE("host-mount@1"));
    if (!shared && !streq(json_get_str(request, "type"), SANDBOX_TYPE("volume@1")))
        return false;
    json_t *config = json_object_get(request, "config");
    *ret = (struct item){ .kind = json_get_bool(config, "tmpfs") ? "tmpfs" : "volume",
                          .owner = sandbox->name,
                          .path = json_get_text(config, "path"),
                          .config = config };
    if (shared) {
        ret->kind = "host-mount";
        ret->owner = json_get_text(request, "origin");
    }
    AUTO_JSON json_t *identity = json_pack("[b, s, s]", shared, ret->owner, ret->path);
    AUTO_FREE char *text = json_canonical(identity);
    AUTO_FREE char *digest = digest_of(slice_of(text));
    memcpy(ret->id, digest_hex(digest), sizeof ret->id - 1);
    return true;
}

static mode_t mode_of(const json_t *config)
{
    return (mode_t)strtoul(json_get_str(config, "mode") ?: "755", NULL, 8) & 07777;
}

static char *creator_of(const struct sandbox *sandbox)
{
    return xasprintf("%s/%" PRId64, sandbox->id, sandbox->settings.generation);
}

char *storage_refuse_path(const struct cap_request *request)
{
    static const char *const kernel_folders[] = { "/dev", "/proc", "/sys" };
    const char *path = json_get_text(request->config, "path");
    TABLE_EACH(folder, kernel_folders)
        if (path_is_within(path, *folder) || streq(path, "/"))
            return xasprintf("nothing can be mounted at %s; choose another path", path);
    return NULL;
}

/* Returns 1 when the item is retained, and may be attached. */
static int find_retained(const struct item *item, struct error *err)
{
    AUTO_FREE char *text = NULL;
    int r = volumes_find(item->id, &text, err);
    if (r <= 0)
        return r;
    AUTO_JSON json_t *retained = json_loads(text, 0, NULL);
    const char *difference = streq(item->kind, "host-mount")
                                 ? NULL
                                 : capability_find(SANDBOX_TYPE("volume@1"))->merge(retained, item->config);
    if (!difference)
        return 1;
    AUTO_FREE char *asked = json_canonical(item->config);
    return error_refuse(err,
                        "the volume at %s was made as %s and is now asked for as %s: %s. Ask as before, or run "
                        "'kitbox volume rm %s:%s'",
                        item->path, text, asked, difference, item->owner, item->path);
}

static bool has_mount(const json_t *plan, const char *type, const char *path)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (streq(json_get_str(request, "type"), type) &&
            streq(json_get_str(json_object_get(request, "config"), "path"), path))
            return true;
    return false;
}

/* Refuses requests that differ from the retained ones, and names the paths that bring in old data that `previous` lacked. */
static int review(const struct sandbox *sandbox, const json_t *previous, struct error *err)
{
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        struct item item;
        int r = item_of(sandbox, request, &item) ? find_retained(&item, err) : 0;
        if (r < 0)
            return r;
        if (r == 0 || has_mount(previous, json_get_text(request, "type"), item.path))
            continue;
        if (streq(item.kind, "volume"))
            notice("%s holds existing data, kept under the name '%s'", item.path, item.owner);
        if (streq(item.kind, "host-mount"))
            notice("%s is shared with every other sandbox of the Kit %s, whatever its project", item.path,
                   json_get_text(request, "kit"));
    }
    return 0;
}

/* A folder that is there already was left by an interrupted command, or has outlived the state; it is kept. */
static int make_folder(const struct item *item, struct error *err)
{
    AUTO_FREE char *path = path_of_volume(item->id);
    AUTO_CLOSE int dir = dir_open(DIR_DATA, path, err);
    if (dir < 0)
        return dir;
    /* If it is empty, it may not have its mode yet. */
    unlinkat(dir, VOLUME_DATA_FOLDER, AT_REMOVEDIR);
    if (mkdirat(dir, VOLUME_DATA_FOLDER, 0700) < 0 ? errno != EEXIST
                                                   : fchmodat(dir, VOLUME_DATA_FOLDER, mode_of(item->config), 0) < 0)
        return error_errno(err, "cannot make the storage for %s", item->path);
    return 0;
}

static int allocate_item(const struct item *item, const char *creator, struct error *err)
{
    int retained = find_retained(item, err);
    if (retained != 0)
        return MIN(retained, 0);
    int r = streq(item->kind, "tmpfs") ? 0 : make_folder(item, err);
    if (r < 0)
        return r;
    AUTO_FREE char *config = json_canonical(item->config);
    return volumes_insert(&(struct volume_row){ item->id, item->kind, item->owner, item->path, config, creator }, err);
}

/* Makes what the plan asks for and is not there yet. */
static int allocate(void *context, struct error *err)
{
    const struct sandbox *sandbox = context;
    AUTO_FREE char *creator = creator_of(sandbox);
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        struct item item;
        int r = item_of(sandbox, request, &item) ? allocate_item(&item, creator, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static char *real_data_folder(void)
{
    AUTO_FREE char *given = dir_path(DIR_DATA);
    return realpath(given, NULL) ?: take_ptr(&given);
}

static char *data_path_in(const char *data_folder, const char *id)
{
    return xasprintf("%s/" VOLUMES_FOLDER "/%s/" VOLUME_DATA_FOLDER, data_folder, id);
}

static char *data_path(const char *id)
{
    AUTO_FREE char *data_folder = real_data_folder();
    return data_path_in(data_folder, id);
}

/* Users hold a shared lock on the folder, and whoever removes it the exclusive one. */
static int lock_folder(const char *id, int how, struct error *err)
{
    AUTO_CLOSE int all = dir_open(DIR_DATA, VOLUMES_FOLDER, err);
    AUTO_CLOSE int dir = all < 0 ? all : open_dir_at(all, id);
    if (dir < 0)
        return error_code(err, dir, "cannot open the volume %s", id);
    return flock(dir, how) < 0 ? error_errno(err, "cannot lock the volume %s", id) : take_fd(&dir);
}

/* The lock is never released, so the folder counts as in use until the supervisor ends. */
static int hold_folder(const struct item *item, struct error *err)
{
    int held = lock_folder(item->id, LOCK_SH, err);
    AUTO_FREE char *source = data_path(item->id);
    if (held == -ENOENT || (held >= 0 && access(source, F_OK) < 0))
        return error_set(
            err, -ENOENT,
            "the data of %s is lost: %s is gone. Put it back, or start empty after 'kitbox volume rm %.12s'",
            item->path, source, item->id);
    return MIN(held, 0);
}

static int prepare(const struct sandbox *sandbox, struct error *err)
{
    int r = state_transaction(allocate, (void *)sandbox, err);
    if (r < 0)
        return r;
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        struct item item;
        r = item_of(sandbox, request, &item) && !streq(item.kind, "tmpfs") ? hold_folder(&item, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

/* The volume's own path will not do to find it, since it may hold the sandbox's name. */
static bool find_counterpart(const struct sandbox *fork, const json_t *original, struct item *ret)
{
    JSON_EACH(request, json_object_get(plan_in_full(fork->plan), "capabilities"))
        if (streq(json_get_str(request, "kit"), json_get_str(original, "kit")) &&
            streq(json_get_str(request, "path"), json_get_str(original, "path")) && item_of(fork, request, ret))
            return true;
    return false;
}

struct new_volume {
    const struct item *item;
    const char *creator;
};

/* Files that have outlived the state are never taken over, since a fork that fails removes its volumes. */
static int allocate_empty(void *context, struct error *err)
{
    const struct new_volume *volume = context;
    AUTO_FREE char *path = data_path(volume->item->id);
    if (rmdir(path) < 0 && errno != ENOENT)
        return error_errno(err, "%s is in the way of the volume at %s", path, volume->item->path);
    return allocate_item(volume->item, volume->creator, err);
}

static int fork_item(const struct item *original, const struct item *copy, const struct sandbox *fork,
                     struct strv *from, struct strv *to, struct error *err)
{
    int r = volumes_find(original->id, NULL, err);
    if (r <= 0)
        return r;
    AUTO_FREE char *creator = creator_of(fork);
    r = state_transaction(allocate_empty, &(struct new_volume){ copy, creator }, err);
    if (r < 0)
        return r;
    strv_add_owned(from, path_of_volume(original->id));
    strv_add_owned(to, path_of_volume(copy->id));
    return 0;
}

int storage_fork(const struct sandbox *source, const struct sandbox *fork, struct strv *from, struct strv *to,
                 struct error *err)
{
    JSON_EACH(request, json_object_get(plan_in_full(source->plan), "capabilities")) {
        struct item original, copy;
        if (!item_of(source, request, &original) || !streq(original.kind, "volume"))
            continue;
        if (!find_counterpart(fork, request, &copy))
            return error_set(err, -EINVAL, "a fork would have no place for the volume at %s", original.path);
        int r = fork_item(&original, &copy, fork, from, to, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The one fact is the real path of the data folder, as a `char *`. */
static int observe(UNUSED const struct sandbox *sandbox, UNUSED const struct setup *setup, void *facts,
                   UNUSED struct error *err)
{
    *(char **)facts = real_data_folder();
    return 0;
}

static struct share share_of(const struct item *item, const char *data_folder)
{
    if (!streq(item->kind, "tmpfs"))
        return (struct share){ .kind = streq(item->kind, "volume") ? SHARE_VOLUME : SHARE_FOLDER,
                               .source = data_path_in(data_folder, item->id),
                               .target = xstrdup(item->path) };
    struct share memory = { .kind = SHARE_MEMORY, .target = xstrdup(item->path), .mode = mode_of(item->config) };
    /* To the kernel, a size of 0 would mean no limit. */
    if (size_in_bytes(json_get_text(item->config, "size"), &memory.size))
        memory.size = MAX(memory.size, 1);
    return memory;
}

static int contribute(const struct sandbox *sandbox, const void *facts, struct setup *setup, UNUSED struct error *err)
{
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        struct item item;
        if (item_of(sandbox, request, &item))
            LIST_ADD(&setup->mounts, { share_of(&item, *(char *const *)facts) });
    }
    return 0;
}

/* The folder is set aside as its row goes, and deleted afterwards, so that no new volume can find old files. */
static int set_aside(void *context, struct error *err)
{
    const char *id = json_get_text(context, "id");
    AUTO_CLOSE int dir = lock_folder(id, LOCK_EX | LOCK_NB, err);
    if (dir == -EWOULDBLOCK)
        return error_refuse(err, "%s of %s is mounted in a running sandbox; stop that first",
                            json_get_text(context, "path"), json_get_text(context, "owner"));
    if (dir < 0 && dir != -ENOENT)
        return dir;
    int r = volumes_delete(id, err);
    if (r < 0 || dir < 0)
        return r;
    AUTO_FREE char *suffix = text_random_hex(8);
    AUTO_FREE char *aside = xasprintf(REMOVED "%s-%s", id, suffix);
    AUTO_CLOSE int all = open_dir_at(dir, "..");
    return renameat(all, id, all, aside) < 0 ? error_errno(err, "cannot remove the volume %s", id) : 0;
}

struct stray {
    int all;
    const char *name;
};

/* In a transaction, so that nobody is halfway through. Returns 1 for a folder whose removal was committed. */
static int settle_stray(void *context, struct error *err)
{
    const struct stray *stray = context;
    const char *aside = after_prefix(stray->name, REMOVED);
    AUTO_FREE char *id = xstrndup(aside ?: stray->name, ID_DIGITS);
    int recorded = volumes_find(id, NULL, err);
    if (recorded < 0)
        return recorded;
    if (aside && recorded && faccessat(stray->all, id, F_OK, 0) < 0)
        return renameat(stray->all, stray->name, stray->all, id) < 0 ? error_errno(err, "cannot put back %s", id) : 0;
    if (aside || recorded)
        return aside != NULL;
    /* Only if it is empty: files that have outlived the state are kept. */
    AUTO_FREE char *data = path_join(id, VOLUME_DATA_FOLDER);
    unlinkat(stray->all, data, AT_REMOVEDIR);
    unlinkat(stray->all, id, AT_REMOVEDIR);
    return 0;
}

static int remove_strays(struct error *err)
{
    AUTO_FREE char *path = path_in_data(VOLUMES_FOLDER);
    AUTO_CLOSE int all = open_dir_at(AT_FDCWD, path);
    AUTO_STRV struct strv names = { 0 }, strays = { 0 };
    if (all >= 0)
        list_dir_at(all, ".", &names);
    int r = volumes_unrecorded(&names, &strays, err);
    STRV_EACH(name, &strays) {
        AUTO_CLOSE int dir = r < 0 ? -1 : open_dir_at(all, name);
        if (dir >= 0 && (!after_prefix(name, REMOVED) || flock(dir, LOCK_EX | LOCK_NB) == 0))
            r = state_transaction(settle_stray, &(struct stray){ all, name }, err);
        if (r > 0)
            r = idmap_remove_tree(all, name, err);
    }
    return r;
}

void storage_sweep(void)
{
    AUTO_ERROR struct error ignored = { 0 };
    remove_strays(&ignored);
}

int storage_remove(const json_t *entry, struct error *err)
{
    state_make_room();
    int r = state_transaction(set_aside, (void *)entry, err);
    if (r < 0)
        storage_sweep();
    return r < 0 ? r : remove_strays(err);
}

static int remove_all(const json_t *rows, struct error *err)
{
    JSON_EACH(row, rows) {
        int r = storage_remove(row, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Removes the volumes that were first made for this generation of the sandbox. */
static int undo(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *creator = creator_of(sandbox);
    AUTO_JSON json_t *rows = NULL;
    int r = volumes_list_created_by(creator, &rows, err);
    if (r < 0)
        return r;
    return remove_all(rows, err);
}

/* Drops what ends with the sandbox: its tmpfs requests and, if nobody can use its name again, its volumes. */
static int forget(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->settings.anonymous)
        return undo(sandbox, err);
    AUTO_JSON json_t *rows = NULL;
    int r = volumes_list_tmpfs_of(sandbox->name, &rows, err);
    if (r < 0)
        return r;
    return remove_all(rows, err);
}

int storage_list(json_t **ret, struct error *err)
{
    int r = volumes_list(ret, err);
    if (r < 0)
        return r;
    JSON_EACH(row, *ret) {
        AUTO_ERROR struct error ignored = { 0 };
        AUTO_CLOSE int dir = lock_folder(json_get_text(row, "id"), LOCK_EX | LOCK_NB, &ignored);
        AUTO_FREE char *folder = streq(json_get_str(row, "kind"), "tmpfs") ? NULL : data_path(json_get_text(row, "id"));
        json_object_update_new(row, json_pack("{s:o?, s:s?, s:b}", "config",
                                              json_loads(json_get_text(row, "config"), 0, NULL), "folder", folder,
                                              "inUse", dir == -EWOULDBLOCK));
        AUTO_FREE char *workspace =
            streq(json_get_str(row, "kind"), "host-mount") ? NULL : name_folder_find(json_get_text(row, "owner"));
        json_object_set_new(row, "workspace", workspace && *workspace ? json_string(workspace) : json_null());
    }
    return 0;
}

const struct cap_type cap_storage = {
    .types = { SANDBOX_TYPE("volume@1"), SANDBOX_TYPE("host-mount@1") },
    .mounts_at_path = true,
    .refuse = storage_refuse_path,
    .review = review,
    .parts = SETUP_MOUNTS,
    .observe = observe,
    .facts_size = sizeof(char *),
    .free_facts = free_pointer,
    .contribute = contribute,
    .prepare = prepare,
    .undo = undo,
    .forget = forget,
};
