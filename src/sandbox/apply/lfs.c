#include "sandbox/apply/lfs.h"

#include <sha2.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/apply/owned.h"
#include "sandbox/apply/stage.h"
#include "sandbox/sweep.h"

enum {
    ID_DIGITS = 64,
    CHUNK_BYTES = 64 << 10,
};

/* An object ABCD... lies at AB/CD/ABCD... `below` is the part of that path that has been entered. */
static void list_objects(const struct private_views *views, const char *store, const char *below, struct strv *ids)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", store, below);
    AUTO_STRV struct strv names = { 0 };
    stage_list_source(views, folder, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *deeper = xasprintf("%s%s/", below, name);
        if (strspn(name, "0123456789abcdef") != strlen(name))
            continue;
        if (strlen(name) == 2 && strlen(below) < strlen("AB/CD/")) {
            list_objects(views, store, deeper, ids);
        } else if (strlen(name) == ID_DIGITS) {
            AUTO_FREE char *place = xasprintf("%.2s/%.2s/", name, name + 2);
            if (streq(place, below))
                strv_add(ids, name);
        }
    }
}

/* Returns whether the bytes have the hash `id`. */
static int copy_bytes(int in, uint64_t size, int out, const char *id)
{
    SHA2_CTX hash;
    SHA256Init(&hash);
    AUTO_FREE uint8_t *chunk = xmalloc(CHUNK_BYTES);
    while (size > 0) {
        size_t n = MIN(size, CHUNK_BYTES);
        int r = read_exact(in, chunk, n);
        if (r >= 0)
            r = write_all(out, chunk, n);
        if (r < 0)
            return r;
        SHA256Update(&hash, chunk, n);
        size -= n;
    }
    char hex[SHA256_DIGEST_STRING_LENGTH];
    return streq(SHA256End(&hash, hex), id);
}

/* It must reach the disk now, since the user's next command may be `rm`, which deletes the only other copy. */
static int store_object(int in, uint64_t size, const char *folder, const char *id)
{
    AUTO_CLOSE int dir = owned_make_folders(folder);
    if (dir < 0)
        return dir;
    AUTO_FREE char *path = path_join(folder, id), *temporary = temporary_name(path);
    AUTO_CLOSE int out = temporary_open_at(AT_FDCWD, temporary, 0644);
    if (out < 0)
        return out;
    UNUSED AUTO_CLOSE int note = sweep_note_temporary(temporary);
    int r = copy_bytes(in, size, out, id);
    if (r == 0)
        r = -EBADMSG;
    if (r > 0)
        r = owned_like_folder(dir, out);
    if (r >= 0 && (fsync(out) < 0 || rename(temporary, path) < 0))
        r = negative_errno();
    if (r < 0)
        unlink(temporary);
    return r;
}

static int deliver_object(const struct private_views *views, const char *their_store, const char *store, const char *id,
                          struct error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/%.2s/%.2s", store, id, id + 2), *path = path_join(folder, id);
    if (access(path, F_OK) == 0)
        return 0;
    AUTO_FREE char *from = xasprintf("%s/%.2s/%.2s/%s", their_store, id, id + 2, id);
    uint64_t size;
    AUTO_CLOSE int in = stage_open_source(views, from, store, &size, err);
    if (in < 0)
        return in;
    int r = store_object(in, size, folder, id);
    if (r == -EBADMSG)
        return error_set(err, r,
                         "the LFS object %s does not match its hash; delete it in the sandbox, and add the file again",
                         from);
    return r < 0 ? error_code(err, r, "cannot store %s", path) : 0;
}

/* The user's lfs.storage holds on both sides, unless it is absolute: the sandbox then has no such folder of the host's. */
int lfs_deliver(const struct private_views *views, const struct news *news, const char *common, struct error *err)
{
    AUTO_FREE char *chosen = NULL;
    int r =
        git_run_for_line(news_host(news), ARGV("config", "--default=lfs", "lfs.storage"), slice_of(""), &chosen, err);
    if (r < 0)
        return r;
    bool is_absolute = chosen[0] == '/';
    AUTO_FREE char *their_store = xasprintf("%s/%s/objects", news->git_dir, is_absolute ? "lfs" : chosen);
    AUTO_STRV struct strv ids = { 0 };
    list_objects(views, their_store, "", &ids);
    if (ids.len == 0)
        return 0;
    AUTO_FREE char *given = xasprintf("%s/%s/objects", is_absolute ? "" : common, chosen), *store = path_resolve(given);
    AUTO_CLOSE int made = owned_make_folders(store);
    if (made < 0)
        return error_code(err, made, "cannot make %s", store);
    STRV_EACH(id, &ids) {
        r = deliver_object(views, their_store, store, id, err);
        if (r < 0)
            return r;
    }
    return 0;
}
