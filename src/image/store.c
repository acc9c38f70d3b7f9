#include "image/store.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "image/manifest.h"

#define WORK_FOLDER STORE_FOLDER "/tmp"
#define NEW_LAYER "layer"

enum {
    /* Mount options must name every layer within one page, so folder names are kept to 160 bits. */
    FOLDER_NAME_DIGITS = 40,
    REFERENCE_MAX_BYTES = 4096,
};

static int open_stored(const char *path, int flags)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    AUTO_FREE char *full = xasprintf("%s/%s", data, path);
    int fd = open(full, flags | O_CLOEXEC | O_NOFOLLOW);
    return fd < 0 ? negative_errno() : fd;
}

static int hold = -1;

int store_hold(struct error *err)
{
    if (hold >= 0)
        return 0;
    hold = dir_open(DIR_DATA, STORE_FOLDER, err);
    if (hold >= 0 && TEMP_FAILURE_RETRY(flock(hold, LOCK_SH)) < 0)
        return error_errno(err, "cannot lock the image store");
    return MIN(hold, 0);
}

void store_release(void)
{
    close_fd(&hold);
}

int store_take_hold(void)
{
    return take_fd(&hold);
}

void store_put_back_hold(int taken)
{
    store_release();
    hold = taken;
}

int store_hold_alone(struct error *err)
{
    int r = store_hold(err);
    if (r < 0 || flock(hold, LOCK_EX | LOCK_NB) == 0)
        return r;
    notice("waiting for another command that is pulling an image or making a sandbox");
    return TEMP_FAILURE_RETRY(flock(hold, LOCK_EX)) < 0 ? error_errno(err, "cannot lock the image store") : 0;
}

/* Returns -ESTALE when the folder's last holder removed it before we had the lock. */
static int lock_folder(int parent, const char *name, int operation)
{
    AUTO_CLOSE int dir = open_dir_at(parent, name);
    if (dir < 0)
        return dir == -ENOENT ? -ESTALE : dir;
    struct stat held, named;
    if (TEMP_FAILURE_RETRY(flock(dir, operation)) < 0 || fstat(dir, &held) < 0)
        return negative_errno();
    if (fstatat(parent, name, &named, 0) < 0 || named.st_ino != held.st_ino)
        return -ESTALE;
    return take_fd(&dir);
}

static int empty_folder(int dir, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(dir, ".", &names);
    if (r < 0)
        return error_code(err, r, "cannot read a work folder of the image store");
    for (size_t i = 0; r == 0 && i < names.len; i++)
        r = idmap_remove_tree(dir, names.items[i], err);
    return r;
}

int store_work_begin(const char *name, struct store_work *work, struct error *err)
{
    work->parent = dir_open(DIR_DATA, WORK_FOLDER, err);
    if (work->parent < 0)
        return work->parent;
    work->name = name ? xstrdup(name) : text_random_hex(8);
    do {
        bool made = mkdirat(work->parent, work->name, 0700) == 0 || errno == EEXIST;
        work->dir = made ? lock_folder(work->parent, work->name, LOCK_EX) : negative_errno();
    } while (work->dir == -ESTALE);
    if (work->dir < 0)
        return error_code(err, work->dir, "cannot write to the image store");
    return empty_folder(work->dir, err);
}

/* What cannot be removed now is left to the next sweep. */
static void remove_locked(int parent, int dir, const char *name)
{
    AUTO_ERROR struct error ignored = { 0 };
    if (empty_folder(dir, &ignored) == 0)
        unlinkat(parent, name, AT_REMOVEDIR);
}

void store_work_end(struct store_work *work)
{
    if (work->dir >= 0)
        remove_locked(work->parent, work->dir, work->name);
    close_fd(&work->dir);
    close_fd(&work->parent);
    free(take_ptr(&work->name));
}

void store_sweep(void)
{
    AUTO_CLOSE int parent = open_stored(WORK_FOLDER, O_RDONLY | O_DIRECTORY);
    AUTO_STRV struct strv names = { 0 };
    if (parent < 0 || list_dir_at(parent, ".", &names) < 0)
        return;
    STRV_EACH(name, &names) {
        AUTO_CLOSE int dir = lock_folder(parent, name, LOCK_EX | LOCK_NB);
        if (dir >= 0)
            remove_locked(parent, dir, name);
    }
}

static int move_into_place(const struct store_work *work, const char *from, const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int parent = dir_open(DIR_DATA, dirname(copy), err);
    if (parent < 0)
        return parent;
    if (renameat(work->dir, from, parent, strrchr(path, '/') + 1) < 0)
        return error_errno(err, "cannot add %s to the image store", path);
    return 0;
}

static int put_file(const char *path, struct slice bytes, struct error *err)
{
    AUTO_WORK struct store_work work = STORE_WORK_INIT;
    int r = store_work_begin(NULL, &work, err);
    if (r < 0)
        return r;
    r = replace_file_at(work.dir, "file", bytes, 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot write to the image store");
    return move_into_place(&work, "file", path, err);
}

static void drop_file(const char *path)
{
    AUTO_CLOSE int data = open_stored(".", O_PATH | O_DIRECTORY);
    if (data >= 0)
        unlinkat(data, path, 0);
}

char *store_blob_path(const char *digest)
{
    return xasprintf(STORE_FOLDER "/blobs/sha256/%s", digest_hex(digest) ?: "invalid");
}

int store_open_blob(const char *digest)
{
    AUTO_FREE char *path = store_blob_path(digest);
    return open_stored(path, O_RDONLY);
}

bool store_has_blobs(const json_t *layers)
{
    JSON_EACH(layer, layers) {
        AUTO_CLOSE int fd = store_open_blob(json_get_text(layer, "digest"));
        if (fd < 0)
            return false;
    }
    return true;
}

void store_drop_blob(const char *digest)
{
    AUTO_FREE char *path = store_blob_path(digest);
    drop_file(path);
}

bool store_read_document(const char *digest, struct buf *out)
{
    AUTO_CLOSE int fd = store_open_blob(digest);
    AUTO_BUF struct buf bytes = { 0 };
    if (fd < 0 || read_all(fd, DOCUMENT_MAX_BYTES, &bytes) < 0)
        return false;
    AUTO_FREE char *actual = digest_of(buf_slice(&bytes));
    if (!streq(actual, digest))
        return false;
    buf_add(out, bytes.data, bytes.len);
    return true;
}

int store_put_document(const char *digest, struct slice bytes, struct error *err)
{
    AUTO_BUF struct buf stored = { 0 };
    AUTO_FREE char *path = store_blob_path(digest);
    return store_read_document(digest, &stored) ? 0 : put_file(path, bytes, err);
}

int store_commit_blob(const struct store_work *work, const char *file, const char *digest, struct error *err)
{
    AUTO_FREE char *path = store_blob_path(digest);
    return move_into_place(work, file, path, err);
}

static char *reference_path(const char *origin, const char *version)
{
    AUTO_FREE char *name = xasprintf("%s %s", origin, version);
    AUTO_FREE char *key = digest_of(slice_of(name));
    return xasprintf(STORE_FOLDER "/refs/%s", digest_hex(key));
}

json_t *store_read_reference(const char *path)
{
    AUTO_CLOSE int fd = open_stored(path, O_RDONLY);
    AUTO_BUF struct buf text = { 0 };
    return fd < 0 || read_all(fd, REFERENCE_MAX_BYTES, &text) < 0 ? NULL
                                                                  : json_loadb(buf_str(&text), text.len, 0, NULL);
}

char *store_get_reference(const char *origin, const char *version)
{
    AUTO_FREE char *path = reference_path(origin, version);
    AUTO_JSON json_t *record = store_read_reference(path);
    const char *digest = json_get_str(record, "digest");
    return digest_hex(digest) ? xstrdup(digest) : NULL;
}

int store_put_reference(const char *origin, const char *version, const char *digest, struct error *err)
{
    AUTO_JSON json_t *record = json_pack("{s:s, s:s, s:s}", "origin", origin, "version", version, "digest", digest);
    AUTO_FREE char *text = json_canonical(record);
    AUTO_FREE char *path = reference_path(origin, version);
    return put_file(path, slice_of(text), err);
}

void store_drop_reference(const char *origin, const char *version)
{
    AUTO_FREE char *path = reference_path(origin, version);
    drop_file(path);
}

json_t *store_list_references(const char *origin)
{
    json_t *found = json_object();
    AUTO_CLOSE int dir = open_stored(STORE_FOLDER "/refs", O_RDONLY | O_DIRECTORY);
    AUTO_STRV struct strv names = { 0 };
    if (dir >= 0)
        list_dir_at(dir, ".", &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(STORE_FOLDER "/refs", name);
        AUTO_JSON json_t *record = store_read_reference(path);
        if (streq(json_get_str(record, "origin"), origin))
            json_object_set(found, json_get_text(record, "version"), json_object_get(record, "digest"));
    }
    return found;
}

char *store_folder(const char *identity, const struct idmap *map)
{
    AUTO_FREE char *tag = idmap_tag(map);
    AUTO_FREE char *key = digest_of(slice_of(identity));
    return xasprintf(STORE_FOLDER "/layers/%s/%.*s", tag, FOLDER_NAME_DIGITS, digest_hex(key));
}

/* All three claims are in the name, so a layer is found again only by the claims that were verified. */
char *store_layer_folder(const json_t *layer, const struct idmap *map)
{
    AUTO_FREE char *identity = xasprintf("layer %s %s %" JSON_INTEGER_FORMAT, json_get_text(layer, "digest"),
                                         json_get_text(layer, "diffId"), json_get_int(layer, "size"));
    return store_folder(identity, map);
}

int store_open_in_folder(const char *folder, const char *name, int flags)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    return open_stored(path, flags);
}

bool store_has_folder(const char *folder)
{
    AUTO_CLOSE int files = store_open_in_folder(folder, LAYER_FILES, O_PATH | O_DIRECTORY);
    return files >= 0;
}

int store_layer_begin(const char *folder, const struct idmap *map, struct store_work *work, int *ret_files,
                      struct error *err)
{
    AUTO_FREE char *key = digest_of(slice_of(folder));
    int r = store_work_begin(digest_hex(key), work, err);
    if (r < 0)
        return r;
    if (store_has_folder(folder))
        return -EEXIST;

    /* The private folder around the files keeps their setuid programs from other users of the host. */
    if (mkdirat(work->dir, NEW_LAYER, 0700) < 0 || mkdirat(work->dir, NEW_LAYER "/" LAYER_FILES, 0700) < 0)
        return error_errno(err, "cannot write to the image store");
    AUTO_CLOSE int files = open_dir_at(work->dir, NEW_LAYER "/" LAYER_FILES);
    if (files < 0)
        return error_code(err, files, "cannot write to the image store");

    /* Nothing may be inherited from the host's folders: no ACL, no group. */
    fremovexattr(files, "system.posix_acl_default");
    fremovexattr(files, "system.posix_acl_access");
    bool shifted = map->kind == IDMAP_SHIFTED;
    if (fchown(files, shifted ? map->uid.base : map->uid.own, shifted ? map->gid.base : map->gid.own) < 0 ||
        fchmod(files, 0755) < 0)
        return error_errno(err, "cannot set owners in the image store");
    *ret_files = take_fd(&files);
    return 0;
}

int store_layer_create_inventory(const struct store_work *work, struct error *err)
{
    int fd = openat(work->dir, NEW_LAYER "/" LAYER_INVENTORY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(err, "cannot write to the image store") : fd;
}

int store_layer_commit(const struct store_work *work, const char *folder, struct error *err)
{
    if (syncfs(work->dir) < 0)
        return error_errno(err, "cannot write a layer to the disk");
    int r = move_into_place(work, NEW_LAYER, folder, err);
    /* A sandbox that is recorded next must still find the layer after a power cut. */
    if (r == 0 && fsync(work->dir) < 0)
        return error_errno(err, "cannot write a layer to the disk");
    return r;
}
