#include "sandbox/fork/layers.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/idmap.h"
#include "isolate/stack.h"
#include "store/paths.h"

enum {
    LOCK_PATIENCE_MS = 500
};

/* Appends the folders in `folder` that can have a stack. */
static int list_owners(int data, const char *folder, struct strv *owners)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(data, folder, &names);
    STRV_EACH(name, &names)
        if (after_prefix(name, ROOT_FOLDER_PREFIX) || after_prefix(name, VIEW_FOLDER_PREFIX))
            strv_add_owned(owners, path_join(folder, name));
    return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

static int add_user(int data, const char *id, json_t *users, struct error *err)
{
    AUTO_FREE char *folder = path_of_sandbox(id);
    AUTO_STRV struct strv owners = { 0 }, names = { 0 };
    int r = list_owners(data, folder, &owners);
    if (r < 0)
        return error_code(err, r, "cannot read %s", folder);
    STRV_EACH(owner, &owners) {
        r = stack_read(owner, &names, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(FROZEN_FOLDER, name);
        json_object_set_new(users, path, json_string_nocheck(json_object_get(users, path) ? "" : id));
    }
    return 0;
}

/*
 * {path of a layer: id of its user, or "" if it has several}. The folders are read and not the records, since a sandbox
 * that is being made has no record yet.
 */
static int list_users(json_t **ret, struct error *err)
{
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    AUTO_STRV struct strv ids = { 0 };
    int r = list_dir_at(data, SANDBOXES_FOLDER, &ids);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot list the sandboxes' folders");
    AUTO_JSON json_t *users = json_object();
    STRV_EACH(id, &ids) {
        r = add_user(data, id, users, err);
        if (r < 0)
            return r;
    }
    *ret = take_ptr(&users);
    return 0;
}

int layers_list_by_user(json_t **ret, struct error *err)
{
    AUTO_JSON json_t *users = NULL;
    int r = list_users(&users, err);
    if (r < 0)
        return r;
    *ret = json_object();
    JSON_EACH_KEY(path, user, users) {
        const char *id = json_string_value(user);
        if (!json_object_get(*ret, id))
            json_object_set_new(*ret, id, json_array());
        json_array_append_new(json_object_get(*ret, id), json_string(path));
    }
    return 0;
}

/* A fork that is stuck must not hold up a removal. It sweeps when it is done. */
static int lock_patiently(struct error *err)
{
    for (int64_t deadline = monotonic_ms() + LOCK_PATIENCE_MS;; usleep(2000)) {
        int lock = stack_lock(LOCK_EX | LOCK_NB, err);
        if (lock != -EWOULDBLOCK || deadline_has_passed(deadline))
            return lock;
    }
}

static void find_unused(const struct strv *names, struct strv *unused)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int lock = lock_patiently(&ignored);
    AUTO_JSON json_t *users = NULL;
    if (lock < 0 || list_users(&users, &ignored) < 0)
        return;
    STRV_EACH(name, names) {
        AUTO_FREE char *path = path_join(FROZEN_FOLDER, name);
        if (!json_object_get(users, path))
            strv_add(unused, name);
    }
}

void layers_sweep(void)
{
    AUTO_FREE char *path = path_in_data(FROZEN_FOLDER);
    AUTO_CLOSE int frozen = open_dir_at(AT_FDCWD, path);
    AUTO_STRV struct strv names = { 0 }, unused = { 0 };
    if (frozen < 0 || list_dir_at(frozen, ".", &names) < 0 || names.len == 0)
        return;
    /* A layer gains users only from one that it has, so one that is unused stays so, and needs no lock. */
    find_unused(&names, &unused);
    AUTO_ERROR struct error ignored = { 0 };
    STRV_EACH(name, &unused)
        idmap_remove_tree(frozen, name, &ignored);
}

/* The folder goes last. If we are killed, the next sweep finds that no record accounts for it, and comes here again. */
int layers_remove_owner(const char *path, struct error *err)
{
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    AUTO_STRV struct strv owners = { 0 };
    strv_add(&owners, path);
    list_owners(data, path, &owners);
    STRV_EACH(owner, &owners) {
        AUTO_FREE char *stack = path_join(owner, STACK_FILE);
        unlinkat(data, stack, 0);
    }
    layers_sweep();
    return idmap_remove_tree(data, path, err);
}
