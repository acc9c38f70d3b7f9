#include "sandbox/clone/lfs.h"

#include <sha2.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/clone/command.h"
#include "sandbox/clone/git.h"
#include "sandbox/sweep.h"
#include "workspace/workspace.h"

enum {
    ID_DIGITS = 64,
    SIZE_DIGITS = 20,
    IDS_AT_ONCE = 1000,
    CHUNK_BYTES = 64 << 10,
    SILENCE_MS = 300000,
    SPARED_BYTES = 64 << 20,
};

/* For each id, the size in a field of SIZE_DIGITS and then the bytes. What cannot be read is sent as empty. */
static const char sender[] = "store=$1; shift; for id; do rest=${id#??}; "
                             "file=$store/${id%\"$rest\"}/${rest%\"${rest#??}\"}/$id; "
                             "test -r \"$file\" || file=/dev/null; "
                             "printf %20d $(wc -c <\"$file\"); cat \"$file\"; done 2>/dev/null";

static char *store_of(const char *repository)
{
    if (access(repository, F_OK) < 0)
        return NULL;
    AUTO_FREE char *common = clone_common_dir(repository);
    if (!common)
        return NULL;
    AUTO_FREE char *chosen = clone_read_line(GIT(repository, "config", "lfs.storage"));
    if (chosen && chosen[0] == '/')
        return path_join(chosen, "objects");
    return xasprintf("%s/%s/objects", common, chosen && *chosen ? chosen : "lfs");
}

static char *object_path(const char *store, const char *id)
{
    return xasprintf("%s/%.2s/%.2s/%s", store, id, id + 2, id);
}

static int make_object_folder(const char *store, const char *id)
{
    AUTO_FREE char *folder = xasprintf("%s/%.2s/%.2s", store, id, id + 2);
    return make_dirs(folder, 0777);
}

/* A copy, because through a hard link the sandbox could change the original. One that is missing is no error. */
static int copy_object(const char *from_store, const char *to_store, const char *id)
{
    AUTO_FREE char *from = object_path(from_store, id), *to = object_path(to_store, id);
    AUTO_CLOSE int in = open(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (in < 0)
        return errno == ENOENT ? 0 : negative_errno();
    int r = make_object_folder(to_store, id);
    if (r < 0)
        return r;
    AUTO_CLOSE int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (out < 0)
        return errno == EEXIST ? 0 : negative_errno();
    /* copy_file_range() shares blocks where it can, but fails between two filesystems. sendfile() then does the rest. */
    while (copy_file_range(in, NULL, out, NULL, INT_MAX, 0) > 0) {
    }
    ssize_t n;
    while ((n = sendfile(out, in, NULL, INT_MAX)) > 0) {
    }
    return n < 0 ? negative_errno() : 0;
}

int clone_lfs_provide(const char *original, const char *clone, struct error *err)
{
    AUTO_FREE char *from = store_of(original), *to = path_join(clone, ".git/lfs/objects");
    AUTO_STRV struct strv folders = { 0 };
    if (!from || list_dir_at(AT_FDCWD, from, &folders) < 0 || folders.len == 0)
        return 0;
    /* Only what the history names is copied. The store may also hold private files that were staged and never committed. */
    AUTO_ERROR struct error problem = { 0 };
    AUTO_BUF struct buf listing = { 0 };
    int r =
        clone_run(GIT(clone, "lfs", "ls-files", "--all", "--long"), (struct capture){ .output = &listing }, &problem);
    if (r < 0) {
        notice("the clone starts without the LFS content of %s, which git-lfs cannot list: %s", original,
               problem.message);
        return 0;
    }
    for (struct slice rest = buf_slice(&listing), line; slice_take_field(&rest, '\n', &line);) {
        AUTO_FREE char *id = xstrndup(line.data, MIN(line.len, ID_DIGITS));
        if (strspn(id, "0123456789abcdef") != ID_DIGITS)
            continue;
        r = copy_object(from, to, id);
        if (r < 0)
            return error_code(err, r, "cannot copy the LFS object %s", id);
    }
    return listing.len > 0;
}

void clone_lfs_list_missing(const json_t *repository, const char *target, struct strv *ids)
{
    const json_t *objects = json_object_get(repository, "lfs");
    AUTO_FREE char *store = json_array_size(objects) > 0 ? store_of(target) : NULL;
    JSON_EACH(object, objects) {
        AUTO_FREE char *path = store ? object_path(store, json_string_value(object)) : NULL;
        if (!path || access(path, F_OK) < 0)
            strv_add(ids, json_string_value(object));
    }
}

/* Takes the next `len` bytes of the sender's output. False if it ends first, or sends nothing for too long. */
static bool take_output(struct clone_command *sending, void *data, size_t len)
{
    AUTO_ERROR struct error ignored = { 0 };
    int64_t deadline_ms = monotonic_ms() + SILENCE_MS;
    while (sending->output.len < len) {
        size_t before = sending->output.len;
        if (sending->has_ended || clone_command_receive(sending, deadline_ms, &ignored) < 0)
            return false;
        if (sending->output.len > before)
            deadline_ms = monotonic_ms() + SILENCE_MS;
    }
    memcpy(data, sending->output.data, len);
    buf_consume(&sending->output, len);
    return true;
}

static int receive_size(struct clone_command *sending, const char *store, uint64_t *ret, struct error *err)
{
    char field[SIZE_DIGITS];
    if (!take_output(sending, field, sizeof field) ||
        !slice_to_uint(slice_trim((struct slice){ field, sizeof field }), INT64_MAX, ret))
        return error_set(err, -EPIPE, "the sandbox has stopped sending");
    struct statvfs disk;
    if (statvfs(store, &disk) == 0 && *ret + SPARED_BYTES > (uint64_t)disk.f_bavail * disk.f_frsize)
        return error_set(err, -ENOSPC, "%s has no room for an object of %ju bytes", store, (uintmax_t)*ret);
    return 0;
}

/* Returns whether the bytes have the hash `id`. */
static int receive_bytes(struct clone_command *sending, uint64_t size, int file, const char *id, struct error *err)
{
    SHA2_CTX hash;
    SHA256Init(&hash);
    AUTO_FREE uint8_t *chunk = xmalloc(CHUNK_BYTES);
    while (size > 0) {
        size_t n = MIN(size, CHUNK_BYTES);
        if (!take_output(sending, chunk, n))
            return error_set(err, -EPIPE, "the sandbox has stopped sending");
        int r = write_all(file, chunk, n);
        if (r < 0)
            return error_code(err, r, "cannot store %s", id);
        SHA256Update(&hash, chunk, n);
        size -= n;
    }
    char hex[SHA256_DIGEST_STRING_LENGTH];
    return streq(SHA256End(&hash, hex), id);
}

/* Returns 1 if it is stored, and 0 if it is not what its name says. */
static int receive_object(struct clone_command *sending, const char *store, const char *id, struct error *err)
{
    uint64_t size;
    int r = receive_size(sending, store, &size, err);
    if (r < 0)
        return r;
    AUTO_FREE char *beside = path_join(store, "incoming"), *temporary = temporary_name(beside);
    AUTO_CLOSE int file = temporary_open_at(AT_FDCWD, temporary, 0644);
    if (file < 0)
        return error_code(err, file, "cannot write in %s", store);
    UNUSED AUTO_CLOSE int note = sweep_note_temporary(temporary);
    int matches = receive_bytes(sending, size, file, id, err);
    if (matches <= 0) {
        unlink(temporary);
        return matches;
    }
    /* It must reach the disk now, since the user's next command may be `rm`, which deletes the only other copy. */
    AUTO_FREE char *path = object_path(store, id);
    if (fsync(file) < 0 || make_object_folder(store, id) < 0 || rename(temporary, path) < 0) {
        r = error_errno(err, "cannot store %s", path);
        unlink(temporary);
        return r;
    }
    return 1;
}

static int receive_objects(const struct sandbox *sandbox, const char *their_store, char *const *ids, size_t count,
                           const char *store, struct strv *damaged, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 };
    clone_script_words(sender, &argv);
    strv_add(&argv, their_store);
    for (size_t i = 0; i < count; i++)
        strv_add(&argv, ids[i]);
    struct clone_request request = {
        .argv = &argv,
        .folder = workspaces_first(&sandbox->settings),
        .deadline_ms = monotonic_ms() + SILENCE_MS,
    };
    AUTO_CLONE_COMMAND struct clone_command sending = CLONE_COMMAND_INIT;
    int r = clone_command_start(sandbox, &request, &sending, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++) {
        int stored = receive_object(&sending, store, ids[i], err);
        if (stored < 0)
            return stored;
        if (!stored)
            strv_add(damaged, ids[i]);
    }
    return 0;
}

int clone_lfs_fetch(const struct sandbox *sandbox, const json_t *repository, const char *target, struct error *err)
{
    AUTO_STRV struct strv ids = { 0 }, damaged = { 0 };
    clone_lfs_list_missing(repository, target, &ids);
    if (ids.len == 0)
        return 0;
    AUTO_FREE char *store = store_of(target);
    int r = store ? make_dirs(store, 0777) : -ENOENT;
    if (r < 0)
        return error_code(err, r, "cannot make the LFS store of %s", target);
    const char *their_store = json_get_text(repository, "lfsStore");
    for (size_t done = 0; done < ids.len; done += IDS_AT_ONCE) {
        size_t count = MIN(ids.len - done, IDS_AT_ONCE);
        r = receive_objects(sandbox, their_store, ids.items + done, count, store, &damaged, err);
        if (r < 0)
            return error_wrap(err, r, "cannot bring the LFS content");
    }
    if (damaged.len > 0)
        return error_set(err, -EBADMSG,
                         "left %zu LFS object%s whose content does not match its hash, first %s; add the file again, "
                         "or delete the object from %s in the sandbox",
                         damaged.len, damaged.len == 1 ? "" : "s", damaged.items[0], their_store);
    return (int)ids.len;
}
