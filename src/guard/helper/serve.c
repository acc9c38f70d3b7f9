#include "guard/helper/serve.h"

#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "guard/helper/changes.h"
#include "guard/helper/files.h"
#include "guard/helper/herald.h"
#include "guard/helper/listing.h"

/*
 * The kernel looks a name up before each use of it, unless its folder is watched, and gets fresh attributes with the
 * answer. This is how long it may use those for what follows.
 */
#define BRIEFLY_S 0.1

static struct fuse_session *session;
static double watched_s;

static struct handle *handle_of(const struct fuse_file_info *file)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives back the address that it got */
    return (struct handle *)(uintptr_t)file->fh;
}

static bool is_from_herald(fuse_req_t request)
{
    return herald_is(fuse_req_ctx(request)->pid);
}

static void reply_status(fuse_req_t request, int r)
{
    fuse_reply_err(request, r < 0 ? -r : 0);
}

/* Git relies on seeing at once what the other side has done under a lock, and events come a moment late. */
static bool may_be_cached(const struct verdict *verdict)
{
    return verdict->served && verdict->zone == ZONE_PLAIN && !verdict->in_git;
}

/* A change through another hard link raises no event in this folder. */
static double attributes_last_s(const struct node *node, const struct verdict *verdict)
{
    bool is_watched = S_ISDIR(node->seen.st_mode) ? node->watch > 0
                                                  : node->parent && node->parent->watch > 0 && node->seen.st_nlink == 1;
    return is_watched && may_be_cached(verdict) ? watched_s : BRIEFLY_S;
}

/* Each use of an object passes through these two names. The sandbox cannot change them, and the host seldom does. */
static double name_lasts_s(const struct node *parent, const struct verdict *verdict)
{
    if (streq(verdict->in_git, "") || streq(verdict->in_git, "objects"))
        return BRIEFLY_S;
    return parent->watch > 0 && may_be_cached(verdict) ? watched_s : 0;
}

/*
 * The kernel keeps the names of every folder that it has read, so without a watch it is made to forget them at each use. A
 * change between the first look and the watch would be missed, so a new watch takes a second look.
 */
static void watch_folder(struct node *node, const char *path, struct sight *sight)
{
    if (node->watch == 0)
        changes_forget_listing(node);
    if (sight->origin != FROM_HOST || !S_ISDIR(sight->st.st_mode) || !may_be_cached(&sight->verdict))
        return;
    struct sight again;
    if (changes_watch(node, path) && files_look(path, &again) == 0 && node_is(node, &again.st)) {
        *sight = again;
        node_update(node, &again.st);
    }
}

/* Gives the kernel one more reference. */
static void make_entry(struct node *parent, const char *name, const char *path, struct sight *sight,
                       struct fuse_entry_param *ret)
{
    struct node *node = node_look_up(parent, name, &sight->st);
    watch_folder(node, path, sight);
    *ret = (struct fuse_entry_param){
        .ino = node_id(node),
        .attr = node_as_shown(node),
        .attr_timeout = attributes_last_s(node, &sight->verdict),
        .entry_timeout = name_lasts_s(parent, &sight->verdict),
    };
}

static void reply_entry(fuse_req_t request, struct node *parent, const char *name, bool may_be_absent)
{
    AUTO_FREE char *path = node_path(parent, name);
    struct sight sight = { 0 };
    struct fuse_entry_param entry = { 0 };
    int r = path ? files_look(path, &sight) : -ESTALE;
    if (r == -ENOENT)
        node_detach(node_find(parent, name));
    if (r == -ENOENT && may_be_absent && may_be_cached(&sight.verdict) && changes_note_absent(parent, name)) {
        entry.entry_timeout = watched_s;
        fuse_reply_entry(request, &entry);
        return;
    }
    if (r < 0) {
        reply_status(request, r);
        return;
    }
    make_entry(parent, name, path, &sight, &entry);
    if (fuse_reply_entry(request, &entry) < 0)
        node_forget(node_of(entry.ino), 1);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    if (is_from_herald(request) && herald_makes(node_of(parent), name))
        reply_status(request, -ENOENT);
    else
        reply_entry(request, node_of(parent), name, true);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    node_forget(node_of(id), lookups);
    fuse_reply_none(request);
}

/* A file that is open stays the same file, whatever happens to its name. */
static int look_at_node(struct node *node, struct sight *ret)
{
    AUTO_FREE char *path = node_path(node, NULL);
    if (node->handles && node->handles->fd >= 0) {
        *ret = (struct sight){ .verdict = path ? policy_judge(path, false) : (struct verdict){ ZONE_KEPT } };
        return fstat(node->handles->fd, &ret->st) < 0 ? negative_errno() : 0;
    }
    int r = path ? files_look(path, ret) : -ESTALE;
    if (r < 0)
        return r;
    if (!node->parent)
        node->seen = ret->st;
    /* The kernel then looks the name up again. */
    if (!node_is(node, &ret->st) && !(S_ISREG(node->seen.st_mode) && S_ISREG(ret->st.st_mode)))
        return -ESTALE;
    watch_folder(node, path, ret);
    return 0;
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, UNUSED struct fuse_file_info *file)
{
    struct node *node = node_of(id);
    struct sight sight;
    int r = look_at_node(node, &sight);
    if (r < 0) {
        reply_status(request, r);
        return;
    }
    node_update(node, &sight.st);
    struct stat shown = node_as_shown(node);
    fuse_reply_attr(request, &shown, attributes_last_s(node, &sight.verdict));
}

static int truncate_node(const char *path, struct handle *handle, off_t size)
{
    if (handle) {
        handle->has_news = true;
        return ftruncate(handle->fd, size) < 0 ? negative_errno() : 0;
    }
    AUTO_CLOSE int fd = path ? files_open(path, O_WRONLY, 0) : -ESTALE;
    if (fd < 0)
        return fd;
    int r = ftruncate(fd, size) < 0 ? negative_errno() : files_publish(path, fd);
    files_end_draft(path, fd);
    return r;
}

static struct timespec time_to_set(int changes, int given, int now, struct timespec time)
{
    if (changes & now)
        return (struct timespec){ .tv_nsec = UTIME_NOW };
    return changes & given ? time : (struct timespec){ .tv_nsec = UTIME_OMIT };
}

/* A set-id file would work on the host. In a git folder, the user must be left able to read and write. */
static int change_mode(int fd, mode_t mode, enum zone zone)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return negative_errno();
    if (S_ISLNK(st.st_mode))
        return -EOPNOTSUPP;
    if (!S_ISDIR(st.st_mode) && (mode & (S_ISUID | S_ISGID)))
        return -EPERM;
    if (zone != ZONE_PLAIN)
        mode &= ~(mode_t)S_ISVTX;
    if (zone != ZONE_PLAIN && zone != ZONE_KEPT)
        mode |= S_ISDIR(st.st_mode) ? S_IRWXU : zone == ZONE_DATA ? S_IRUSR : S_IRUSR | S_IWUSR;
    return chmod(OWN_FD_PATH(fd), mode & 07777) < 0 ? negative_errno() : 0;
}

/* Of a file that has lost its name, only one that is open for writing is known to be the sandbox's to change. */
static int open_attributes(const struct node *node, const char *path, bool changes_mode)
{
    if (path)
        return files_open_attributes(path, changes_mode);
    for (const struct handle *handle = node->handles; handle; handle = handle->next)
        if (handle->fd >= 0 && (fcntl(handle->fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
    return -ESTALE;
}

/* Every file that the sandbox makes is the user's, so a change of owner does nothing. */
static int change_attributes(struct node *node, const struct stat *st, int changes, struct handle *handle)
{
    enum {
        TIMES = FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_ATIME_NOW | FUSE_SET_ATTR_MTIME_NOW
    };
    AUTO_FREE char *path = node_path(node, NULL);
    int r = changes & FUSE_SET_ATTR_SIZE ? truncate_node(path, handle, st->st_size) : 0;
    if (r < 0 || !(changes & (FUSE_SET_ATTR_MODE | TIMES)))
        return r;
    AUTO_CLOSE int fd = open_attributes(node, path, changes & FUSE_SET_ATTR_MODE);
    if (fd < 0)
        return fd == -ENODATA ? 0 : fd;
    enum zone zone = path ? policy_judge(path, S_ISDIR(node->seen.st_mode)).zone : ZONE_DATA;
    r = changes & FUSE_SET_ATTR_MODE ? change_mode(fd, st->st_mode, zone) : 0;
    if (r < 0 || !(changes & TIMES))
        return r;
    struct timespec times[] = { time_to_set(changes, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, st->st_atim),
                                time_to_set(changes, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, st->st_mtim) };
    return utimensat(fd, "", times, AT_EMPTY_PATH) < 0 ? negative_errno() : 0;
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *st, int changes, struct fuse_file_info *file)
{
    struct node *node = node_of(id);
    struct handle *handle = file && S_ISREG(node->seen.st_mode) ? handle_of(file) : NULL;
    int r = is_from_herald(request) ? 0 : change_attributes(node, st, changes, handle);
    if (r < 0)
        reply_status(request, r);
    else
        on_getattr(request, id, NULL);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    AUTO_FREE char *path = node_path(node_of(id), NULL);
    char target[PATH_MAX];
    int r = path ? files_read_link(path, target, sizeof target) : -ESTALE;
    if (r < 0)
        reply_status(request, r);
    else
        fuse_reply_readlink(request, target);
}

static void make(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, const char *target)
{
    AUTO_FREE char *path = node_path(node_of(parent), name);
    int r = path ? 0 : -ESTALE;
    if (r == 0 && !is_from_herald(request))
        r = files_make(path, mode, target);
    if (r < 0)
        reply_status(request, r);
    else
        reply_entry(request, node_of(parent), name, false);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, UNUSED dev_t device)
{
    make(request, parent, name, mode, NULL);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    make(request, parent, name, S_IFDIR | mode, NULL);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    make(request, parent, name, S_IFLNK, target);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    AUTO_FREE char *from = node_path(node_of(id), NULL), *to = node_path(node_of(parent), name);
    int r = from && to ? files_link(from, to) : -ESTALE;
    if (r < 0) {
        reply_status(request, r);
        return;
    }
    fuse_lowlevel_notify_inval_inode(session, id, -1, 0);
    reply_entry(request, node_of(parent), name, false);
}

/* The herald repeats a removal only while the name is still gone. */
static int check_gone(const char *path)
{
    struct sight sight;
    return files_look(path, &sight) == -ENOENT ? 0 : -EBUSY;
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    AUTO_FREE char *path = node_path(node_of(parent), name);
    int r = -ESTALE;
    if (path)
        r = is_from_herald(request) ? check_gone(path) : files_remove(path);
    if (r == 0)
        node_detach(node_find(node_of(parent), name));
    reply_status(request, r);
}

/* A rename changes the file's ctime, which must not later be taken for a change by the host. */
static void move_node(struct node *node, struct node *parent, const char *name, const char *path)
{
    node_attach(node, parent, name);
    struct stat st;
    if (node && layer_stat(LAYER_HOST, path, &st) == 0 && node_is(node, &st))
        node_update(node, &st);
}

static void on_rename(fuse_req_t request, fuse_ino_t old_parent, const char *old_name, fuse_ino_t new_parent,
                      const char *new_name, unsigned flags)
{
    struct node *old_folder = node_of(old_parent), *new_folder = node_of(new_parent);
    AUTO_FREE char *from = node_path(old_folder, old_name), *to = node_path(new_folder, new_name);
    int r = from && to ? files_rename(from, to, flags) : -ESTALE;
    if (r == 0) {
        struct node *moved = node_find(old_folder, old_name), *replaced = node_find(new_folder, new_name);
        node_detach(moved);
        node_detach(replaced);
        move_node(moved, new_folder, new_name, to);
        if (flags & RENAME_EXCHANGE)
            move_node(replaced, old_folder, old_name, from);
    }
    reply_status(request, r);
}

static bool is_for_writing(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
}

/* Takes `fd`. */
static void add_handle(struct node *node, const char *path, int fd, struct fuse_file_info *file)
{
    struct handle *handle = xmalloc(sizeof *handle);
    bool is_draft = is_for_writing(file->flags) && policy_judge(path, false).zone == ZONE_FILTERED;
    *handle = (struct handle){ node->handles, fd, is_draft, .has_news = file->flags & (O_CREAT | O_TRUNC) };
    node->handles = handle;
    file->fh = (uintptr_t)handle;
    file->keep_cache = node->has_good_cache;
    node->has_good_cache = true;
}

static int publish_news(const struct node *node, struct handle *handle)
{
    AUTO_FREE char *path = handle->is_draft && handle->has_news ? node_path(node, NULL) : NULL;
    handle->has_news = false;
    return path ? files_publish(path, handle->fd) : 0;
}

static void close_handle(struct node *node, struct handle *handle)
{
    publish_news(node, handle);
    bool is_last_writer = handle->is_draft;
    for (struct handle **link = &node->handles; *link;) {
        if (*link == handle) {
            *link = handle->next;
            continue;
        }
        is_last_writer = is_last_writer && !(*link)->is_draft;
        link = &(*link)->next;
    }
    AUTO_FREE char *path = is_last_writer ? node_path(node, NULL) : NULL;
    if (path)
        files_end_draft(path, handle->fd);
    close_fd(&handle->fd);
    free(handle);
}

/*
 * The name may have gone to another file since the kernel looked it up. The node follows it, unless the old one is still
 * open, since the two would then share one cache. A `.git` file is a mount, which is never looked up again.
 */
static int follow_name(struct node *node, const char *path, int fd, int flags)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return negative_errno();
    if (is_unchanged(&node->seen, &st))
        return 0;
    struct verdict verdict = policy_judge(path, false);
    bool is_own_copy = verdict.pointer || (verdict.zone != ZONE_PLAIN && is_for_writing(flags));
    if (!node_is(node, &st) && node->handles && !is_own_copy) {
        node_detach(node);
        return -ESTALE;
    }
    node_update(node, &st);
    fuse_lowlevel_notify_inval_inode(session, node_id(node), -1, 0);
    return 0;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct node *node = node_of(id);
    AUTO_FREE char *path = node_path(node, NULL);
    AUTO_CLOSE int fd = path ? files_open(path, file->flags & ~O_CREAT, 0) : -ESTALE;
    int r = fd >= 0 ? follow_name(node, path, fd, file->flags) : fd;
    if (r < 0 && r != -ENODATA) {
        reply_status(request, r == -ENOENT ? -ESTALE : r);
        return;
    }
    add_handle(node, path, fd < 0 ? -1 : take_fd(&fd), file);
    if (fuse_reply_open(request, file) < 0)
        close_handle(node, handle_of(file));
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, struct fuse_file_info *file)
{
    AUTO_FREE char *path = node_path(node_of(parent), name);
    file->flags |= O_CREAT;
    AUTO_CLOSE int fd = path ? files_open(path, file->flags, mode) : -ESTALE;
    struct sight sight = { 0 };
    if (fd < 0 || fstat(fd, &sight.st) < 0) {
        reply_status(request, fd < 0 ? fd : negative_errno());
        return;
    }
    sight.verdict = policy_judge(path, false);
    struct fuse_entry_param entry;
    make_entry(node_of(parent), name, path, &sight, &entry);
    struct node *node = node_of(entry.ino);
    add_handle(node, path, take_fd(&fd), file);
    if (fuse_reply_create(request, &entry, file) < 0) {
        close_handle(node, handle_of(file));
        node_forget(node, 1);
    }
}

static void on_read(fuse_req_t request, UNUSED fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *file)
{
    static struct buf data;
    int fd = handle_of(file)->fd;
    char *room = buf_reserve(&data, size);
    ssize_t n = fd < 0 ? 0 : pread(fd, room, size, offset);
    if (n < 0)
        reply_status(request, negative_errno());
    else
        fuse_reply_buf(request, room, (size_t)n);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    ssize_t n = pwrite(handle->fd, data, size, offset);
    struct stat st;
    if (n < 0 || fstat(handle->fd, &st) < 0) {
        reply_status(request, negative_errno());
        return;
    }
    handle->has_news = true;
    node_update(node_of(id), &st);
    fuse_reply_write(request, (size_t)n);
}

/* Each close() comes here. A shell closes a file once before it writes to it, so an empty one waits for the last. */
static void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    struct stat st;
    bool is_ready = handle->is_draft && fstat(handle->fd, &st) == 0 && st.st_size > 0;
    reply_status(request, is_ready ? publish_news(node_of(id), handle) : 0);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    close_handle(node_of(id), handle_of(file));
    reply_status(request, 0);
}

static void on_fsync(fuse_req_t request, UNUSED fuse_ino_t id, int data_only, struct fuse_file_info *file)
{
    int fd = handle_of(file)->fd;
    bool failed = fd >= 0 && (data_only ? fdatasync(fd) : fsync(fd)) < 0;
    reply_status(request, failed ? negative_errno() : 0);
}

/* The kernel then opens folders without asking, and keeps their names. That halves the time of a `git status`. */
static void on_opendir(fuse_req_t request, UNUSED fuse_ino_t id, UNUSED struct fuse_file_info *file)
{
    reply_status(request, -ENOSYS);
}

/* Returns false if there is no room for it. */
static bool add_name(fuse_req_t request, const struct listed *entry, size_t room, struct buf *reply)
{
    struct stat st = { .st_ino = entry->inode, .st_mode = entry->type };
    size_t left = room - reply->len;
    size_t needed = fuse_add_direntry(request, buf_reserve(reply, left), left, entry->name, &st, entry->offset);
    if (needed <= left)
        buf_commit(reply, needed);
    return needed <= left;
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, UNUSED struct fuse_file_info *file)
{
    struct node *node = node_of(id);
    struct listing *listing = &node->listing;
    if (offset == 0 || !listing->entries) {
        AUTO_FREE char *path = node_path(node, NULL);
        listing_free(listing);
        int r = path ? listing_read(path, listing) : -ENOENT;
        if (r < 0) {
            listing_free(listing);
            reply_status(request, r);
            return;
        }
    }
    node->was_listed = true;
    const struct listed dots[] = { { (char *)".", node->seen.st_ino, S_IFDIR, 1 },
                                   { (char *)"..", (node->parent ?: node)->seen.st_ino, S_IFDIR, 2 } };
    AUTO_BUF struct buf reply = { 0 };
    TABLE_EACH(dot, dots)
        if (dot->offset > offset)
            add_name(request, dot, size, &reply);
    size_t at = listing_seek(listing, offset);
    while (at < listing->count && add_name(request, &listing->entries[at], size, &reply))
        at++;
    if (reply.len == 0)
        listing_free(listing);
    fuse_reply_buf(request, reply.data, reply.len);
}

static void on_fsyncdir(fuse_req_t request, fuse_ino_t id, UNUSED int data_only, UNUSED struct fuse_file_info *file)
{
    AUTO_FREE char *path = node_path(node_of(id), NULL);
    AUTO_CLOSE int fd = path ? layer_open(LAYER_HOST, path, O_RDONLY | O_DIRECTORY, 0) : -1;
    reply_status(request, fd >= 0 && fsync(fd) < 0 ? negative_errno() : 0);
}

static void on_statfs(fuse_req_t request, UNUSED fuse_ino_t id)
{
    AUTO_FREE char *path = node_path(node_of(FUSE_ROOT_ID), NULL);
    AUTO_CLOSE int fd = layer_open(LAYER_HOST, path, O_PATH, 0);
    struct statvfs disk;
    if (fd < 0 || fstatvfs(fd, &disk) < 0)
        reply_status(request, fd < 0 ? fd : negative_errno());
    else
        fuse_reply_statfs(request, &disk);
}

static void on_init(UNUSED void *data, struct fuse_conn_info *connection)
{
    connection->want &= ~(unsigned)(FUSE_CAP_SPLICE_READ | FUSE_CAP_SPLICE_WRITE | FUSE_CAP_SPLICE_MOVE);
}

/* There is no fallocate(), which could take a whole disk in one call, and there are no extended attributes. */
static const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_remove,
    .rmdir = on_remove,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .fsyncdir = on_fsyncdir,
    .statfs = on_statfs,
};

struct fuse_session *serve_begin(int device, double cache_s)
{
    watched_s = cache_s;
    struct fuse_args arguments = FUSE_ARGS_INIT(1, ((char *[]){ (char *)"kitbox-guard", NULL }));
    session = fuse_session_new(&arguments, &operations, sizeof operations, NULL);
    fuse_opt_free_args(&arguments);
    /* This form of path tells libfuse that the connection is mounted already. */
    AUTO_FREE char *mounted = xasprintf("/dev/fd/%d", device);
    return session && fuse_session_mount(session, mounted) == 0 ? session : NULL;
}
