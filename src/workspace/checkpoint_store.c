#include "workspace/checkpoint_store.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "store/paths.h"
#include "tree/records.h"
#include "workspace/workspace.h"

#define REMOVED_PREFIX "removed-"

static char *name_for(const char *folder)
{
    AUTO_FREE char *digest = digest_of(slice_of(folder));
    return xasprintf(CHECKPOINTS_FOLDER "/%.32s", digest_hex(digest));
}

char *checkpoint_view_name(const char *sandbox_id, const char *folder)
{
    AUTO_FREE char *digest = digest_of(slice_of(folder));
    return xasprintf("%s-%.16s", sandbox_id, digest_hex(digest));
}

static int open_by_name(const char *name)
{
    AUTO_FREE char *path = path_in_data(name);
    return open_dir_at(AT_FDCWD, path);
}

static json_t *read_label(int store)
{
    AUTO_BUF struct buf text = { 0 };
    read_file_at(store, STORE_FOLDER_FILE, 64 << 10, &text);
    return json_loads(buf_str(&text), 0, NULL);
}

json_t *checkpoint_stores_list(void)
{
    AUTO_CLOSE int all = open_by_name(CHECKPOINTS_FOLDER);
    AUTO_STRV struct strv entries = { 0 };
    if (all >= 0)
        list_dir_at(all, ".", &entries);
    json_t *stores = json_array();
    STRV_EACH(entry, &entries) {
        AUTO_CLOSE int store = open_dir_at(all, entry);
        AUTO_JSON json_t *label = read_label(store);
        if (store >= 0)
            json_array_append_new(stores,
                                  json_pack("{s:s+, s:s, s:s*}", "name", CHECKPOINTS_FOLDER "/", entry, "path",
                                            json_get_text(label, "path"), "identity", json_get_str(label, "identity")));
    }
    return stores;
}

/* Gives the name to the store of a folder that has been moved here. */
static void follow_move(const char *name, const char *identity)
{
    AUTO_JSON json_t *stores = checkpoint_stores_list();
    JSON_EACH(store, stores) {
        if (!streq(json_get_str(store, "identity"), identity))
            continue;
        AUTO_FREE char *at_old_path = workspace_identity(json_get_text(store, "path"));
        AUTO_FREE char *from = path_in_data(json_get_text(store, "name")), *to = path_in_data(name);
        if (!streq(at_old_path, identity) && rename(from, to) == 0)
            return;
    }
}

static int check_label(int store, const char *folder, const char *identity, bool may_change_owner, struct error *err)
{
    AUTO_JSON json_t *old = read_label(store);
    if (json_get_int(old, "format") > CHECKPOINT_FORMAT)
        return error_set(err, -EPROTO, "a newer kitbox has made checkpoints of %s; use that one", folder);
    AUTO_JSON json_t *label =
        json_pack("{s:i, s:s, s:s*}", "format", CHECKPOINT_FORMAT, "path", folder, "identity", identity);
    if (!label)
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", folder);
    /* It serves only to list the store and to follow a move, so a full disk need not stop an undo here. */
    AUTO_FREE char *text = json_canonical(label);
    /* Another folder at the path may read the store. Until that has a checkpoint, one that was moved can claim it. */
    bool is_its_own = may_change_owner || streq(json_get_str(old, "identity"), identity);
    if (identity && is_its_own && !json_equal(old, label))
        replace_file_at(store, STORE_FOLDER_FILE, slice_of(text), 0600, false);
    return 0;
}

/* If the store's folder has another name in the folder above by now, the store goes there. Tells whether it did. */
static bool send_after_renamed(int store, const char *folder, const char *identity)
{
    AUTO_JSON json_t *label = read_label(store);
    const char *own = json_get_str(label, "identity");
    if (!own || streq(own, identity))
        return false;
    AUTO_FREE char *above = xstrndup(folder, (size_t)MAX(strrchr(folder, '/') - folder, 1));
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, above, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(above, name), *found = workspace_identity(path);
        struct stat st;
        if (!streq(found, own) || lstat(path, &st) < 0 || S_ISLNK(st.st_mode))
            continue;
        AUTO_FREE char *old_name = name_for(folder), *new_name = name_for(path);
        AUTO_FREE char *from = path_in_data(old_name), *to = path_in_data(new_name);
        AUTO_ERROR struct error ignored = { 0 };
        if (rename(from, to) < 0)
            return false;
        check_label(store, path, own, false, &ignored);
        notice("%s was moved to %s, and its checkpoints have followed it", folder, path);
        return true;
    }
    return false;
}

int checkpoint_store_open(const char *folder, bool make, struct error *err)
{
    AUTO_FREE char *name = name_for(folder), *identity = workspace_identity(folder);
    AUTO_CLOSE int store = open_by_name(name);
    if (store >= 0 && send_after_renamed(store, folder, identity)) {
        close_fd(&store);
        store = -ENOENT;
    }
    if (store == -ENOENT && identity) {
        follow_move(name, identity);
        store = open_by_name(name);
    }
    if (store == -ENOENT && make) {
        /* Only a new store adds to their number, so this is when old ones go. */
        checkpoint_stores_sweep();
        store = dir_open(DIR_DATA, name, err);
    }
    if (store == -ENOENT && !make)
        return error_set(err, store, "%s has no checkpoints", folder);
    if (store < 0)
        return error_code(err, store, "cannot open the checkpoints of %s", folder);
    int r = check_label(store, folder, identity, make, err);
    return r < 0 ? r : take_fd(&store);
}

int checkpoint_store_open_for_view(const char *folder, const char *view, struct error *err)
{
    AUTO_FREE char *name = name_for(folder), *base = view_file(view, VIEW_BASE);
    AUTO_CLOSE int usual = open_by_name(name);
    if (usual >= 0 && faccessat(usual, base, F_OK, 0) == 0)
        return take_fd(&usual);
    AUTO_JSON json_t *stores = checkpoint_stores_list();
    JSON_EACH(each, stores) {
        AUTO_CLOSE int store = open_by_name(json_get_text(each, "name"));
        if (store >= 0 && faccessat(store, base, F_OK, 0) == 0)
            return take_fd(&store);
    }
    return error_set(err, -ENODATA, "what the private copy of %s began with is lost; 'kitbox cp' can get files out",
                     folder);
}

static int lock_by_name(const char *name, int how)
{
    AUTO_CLOSE int store = open_by_name(name);
    if (store < 0)
        return store;
    return TEMP_FAILURE_RETRY(flock(store, LOCK_EX | how)) < 0 ? negative_errno() : take_fd(&store);
}

/* It is set aside first, so that a kill leaves no store with a part of its objects. */
static int remove_locked(const char *name)
{
    AUTO_FREE char *suffix = text_random_hex(8),
                   *aside_name = xasprintf(CHECKPOINTS_FOLDER "/" REMOVED_PREFIX "%s", suffix);
    AUTO_FREE char *path = path_in_data(name), *aside = path_in_data(aside_name),
                   *label = path_join(aside, STORE_FOLDER_FILE);
    if (rename(path, aside) < 0)
        return negative_errno();
    unlink(label);
    return remove_tree_at(AT_FDCWD, aside);
}

static bool has_views(int store)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(store, STORE_VIEWS, &names);
    return names.len > 0 || (r < 0 && r != -ENOENT);
}

int checkpoint_store_remove(const char *folder, struct error *err)
{
    checkpoint_stores_sweep();
    AUTO_FREE char *name = name_for(folder);
    AUTO_CLOSE int store = lock_by_name(name, 0);
    if (store < 0)
        return error_code(err, store, "cannot lock the checkpoints");
    if (has_views(store))
        return error_refuse(err, "a private sandbox of %s needs what is stored for it; remove that first", folder);
    int r = remove_locked(name);
    return r < 0 ? error_code(err, r, "cannot remove the checkpoints of %s", folder) : 0;
}

static bool is_recent(int store, const char *name)
{
    struct stat st;
    return fstatat(store, name, &st, 0) == 0 &&
           realtime_ms() / 1000 - st.st_mtime < (int64_t)CHECKPOINT_MAX_DAYS * 24 * 3600;
}

bool checkpoint_store_is_abandoned(const char *name)
{
    if (after_prefix(name, CHECKPOINTS_FOLDER "/" REMOVED_PREFIX))
        return true;
    AUTO_CLOSE int store = open_by_name(name);
    AUTO_JSON json_t *records = NULL;
    AUTO_ERROR struct error ignored = { 0 };
    if (store < 0 || is_recent(store, STORE_RECORDS) || is_recent(store, STORE_FOLDER_FILE) || has_views(store))
        return false;
    if (records_load(store, &records, &ignored) < 0)
        return false;
    JSON_EACH(record, records)
        if (json_get_str(record, "name"))
            return false;
    return json_array_size(records) > 0 || !is_recent(store, ".");
}

/* A sandbox has its folder before it has a view, and until it is removed. */
static bool sandbox_is_gone(const char *view)
{
    AUTO_FREE char *id = xstrndup(view, strcspn(view, "-")), *name = path_of_sandbox(id), *path = path_in_data(name);
    return access(path, F_OK) < 0 && errno == ENOENT;
}

static void forget_gone_views(int store)
{
    AUTO_STRV struct strv names = { 0 }, gone = { 0 };
    list_dir_at(store, STORE_VIEWS, &names);
    STRV_EACH(name, &names)
        if (sandbox_is_gone(name))
            strv_add_owned(&gone, view_file(name, ""));
    AUTO_JSON json_t *records = NULL;
    AUTO_ERROR struct error ignored = { 0 };
    if (gone.len == 0 || records_load(store, &records, &ignored) < 0)
        return;
    JSON_EACH(record, records)
        if (json_get_str(record, "view") && sandbox_is_gone(json_get_text(record, "view")))
            records_remove(store, record, &ignored);
    STRV_EACH(path, &gone)
        unlinkat(store, path, 0);
}

void checkpoint_stores_sweep(void)
{
    AUTO_JSON json_t *stores = checkpoint_stores_list();
    JSON_EACH(each, stores) {
        const char *name = json_get_text(each, "name");
        AUTO_CLOSE int store = lock_by_name(name, LOCK_NB);
        if (store < 0)
            continue;
        forget_gone_views(store);
        if (checkpoint_store_is_abandoned(name))
            remove_locked(name);
    }
}
