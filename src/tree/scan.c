#include "tree/scan.h"

#include <dirent.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/idmap.h"
#include "tree/ignore.h"
#include "tree/tracked.h"
#include "tree/work.h"

#define NS_PER_S INT64_C(1000000000)

struct progress {
    const struct scan *scan;
    struct stat top;
    int64_t began_ns;
    atomic_size_t entries;
    atomic_bool changed;
};

struct folder_task {
    struct task task;
    struct node *node;
    const char *path;
    int depth;
    const struct node *cover;
    const struct ignore_rules *rules;
    struct tracked *tracked;
    bool obeys_rules; /* not within an ignored folder, which is judged whole, nor within git's */
};

int open_below(int folder, const char *path, int flags)
{
    return open_beneath(folder, *path ? path : ".", flags);
}

int read_file_below(int folder, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int file = open_below(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat st;
    if (file < 0)
        return file;
    return fstat(file, &st) == 0 && S_ISREG(st.st_mode) ? read_all(file, limit, out) : -ESTALE;
}

/* A file may claim a time that does not fit. It then wraps around, which still tells one time from another. */
static int64_t in_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

static enum node_kind kind_of(mode_t mode)
{
    if (S_ISDIR(mode))
        return NODE_FOLDER;
    if (S_ISLNK(mode))
        return NODE_LINK;
    return S_ISREG(mode) ? NODE_FILE : 0;
}

/* The sign of `ctime_ns` is not compared: see distrust_if_fresh(). */
bool node_matches_stat(const struct node *node, const struct stat *st)
{
    return node->kind == kind_of(st->st_mode) && node->inode == st->st_ino &&
           llabs(node->ctime_ns) == in_ns(st->st_ctim) && node->mtime_ns == in_ns(st->st_mtim) &&
           node->mode == (st->st_mode & 07777) && (node->kind == NODE_FOLDER || node->size == (uint64_t)st->st_size);
}

void node_note_stat(struct node *node, const struct stat *st)
{
    node->mode = st->st_mode & 07777;
    node->size = S_ISDIR(st->st_mode) ? 0 : (uint64_t)st->st_size;
    node->inode = st->st_ino;
    node->mtime_ns = in_ns(st->st_mtim);
    node->ctime_ns = in_ns(st->st_ctim);
}

/*
 * File times advance in ticks, so a file that was changed in this tick may change again and keep its time. A negative
 * time has the next scan read it again. Where times have no fraction, a tick may be two seconds.
 */
static void distrust_if_fresh(const struct progress *progress, struct node *node)
{
    int64_t tick = node->ctime_ns % NS_PER_S == 0 ? 2 * NS_PER_S : 0;
    if (node->ctime_ns >= progress->began_ns - tick)
        node->ctime_ns = -node->ctime_ns;
}

/* What a sandbox's root has made is handed to the folder's owner when its command ends. */
static uint32_t owner_of(const struct progress *progress, uint32_t id, uint32_t top_id)
{
    return !progress->scan->keeps_owners || id == top_id || id - IDMAP_ROOT_BASE < IDMAP_SIZE ? 0 : id + 1;
}

/* Returns whether the node has changed. */
static bool update(struct progress *progress, struct node *node, const struct stat *st)
{
    if (node->ctime_ns > 0 && node_matches_stat(node, st))
        return false;
    if (node->kind != kind_of(st->st_mode))
        *node = (struct node){ .name = node->name, .kind = (uint8_t)kind_of(st->st_mode) };
    node_note_stat(node, st);
    distrust_if_fresh(progress, node);
    node->uid = owner_of(progress, st->st_uid, progress->top.st_uid);
    node->gid = owner_of(progress, st->st_gid, progress->top.st_gid);
    node->has_hash = false;
    progress->changed = true;
    return true;
}

static void omit(struct node *node, enum omission why)
{
    node->omitted = (uint8_t)why;
    node->child_count = 0;
    node->has_hash = false;
}

static int read_names(int dir, size_t most, struct strv *names)
{
    AUTO_FREE char *room = xmalloc(32 << 10);
    for (ssize_t n; (n = getdents64(dir, room, 32 << 10)) != 0;) {
        if (n < 0)
            return negative_errno();
        for (const char *at = room; at < room + n; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent64, d_name);
            if (!streq(name, ".") && !streq(name, ".."))
                strv_add(names, name);
        }
        if (names->len > most)
            return -E2BIG;
    }
    return 0;
}

static int list_children(int dir, struct node *folder)
{
    AUTO_STRV struct strv names = { 0 };
    int r = read_names(dir, SCAN_MAX_ENTRIES, &names);
    if (r < 0)
        return r;
    strv_sort_unique(&names);
    struct node *children = tree_alloc(names.len, sizeof *children);
    for (size_t i = 0; i < names.len; i++) {
        const struct node *known = node_child(folder, names.items[i]);
        children[i] = known ? *known : (struct node){ .name = tree_keep_text(slice_of(names.items[i])) };
    }
    if (names.len != folder->child_count)
        folder->has_hash = false;
    folder->children = children;
    folder->child_count = (uint32_t)names.len;
    return 0;
}

struct amount {
    uint64_t entries, bytes;
};

static bool is_large(struct amount amount)
{
    return amount.entries > IGNORED_MAX_ENTRIES || amount.bytes > IGNORED_MAX_BYTES;
}

/* Stops once the folder has proved large. */
static void measure(int dir, const char *name, int depth, struct amount *amount)
{
    AUTO_CLOSE int folder = depth < TREE_MAX_DEPTH ? open_below(dir, name, O_RDONLY | O_DIRECTORY) : -1;
    AUTO_STRV struct strv names = { 0 };
    if (folder >= 0)
        read_names(folder, IGNORED_MAX_ENTRIES, &names);
    amount->entries += names.len;
    for (size_t i = 0; i < names.len && !is_large(*amount); i++) {
        struct stat st;
        if (fstatat(folder, names.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(st.st_mode))
            measure(folder, names.items[i], depth + 1, amount);
        else
            amount->bytes += (uint64_t)st.st_size;
    }
}

bool scan_must_cover(const struct scan *scan, const struct node *cover, const char *path)
{
    if (cover && !cover->omitted)
        return true;
    if (!scan->cover_paths)
        return false;
    return paths_name(scan->cover_paths, path) || paths_select(scan->cover_paths, path) == SELECTED_BELOW;
}

const struct node *scan_cover_below(const struct node *cover, const char *name)
{
    return node_as_leaf(cover) ?: node_child(cover, name);
}

/* A small one that is known is scanned, and judged afterwards. So it is not read twice. */
static bool is_large_now(int dir, const struct node *node, bool has_changed)
{
    if (node->child_count > 0)
        return false;
    if (node->omitted == OMITTED_IGNORED && !has_changed)
        return true;
    struct amount amount = { 0 };
    measure(dir, node->name, 0, &amount);
    return is_large(amount);
}

static void queue_folder(struct work *work, const struct folder_task *parent, int dir, struct node *node,
                         bool has_changed)
{
    const struct scan *scan = ((struct progress *)work->context)->scan;
    size_t room = strlen(parent->path) + strlen(node->name) + 2;
    struct folder_task *task = tree_alloc(1, sizeof *task + room);
    char *path = (char *)(task + 1);
    snprintf(path, room, "%s%s%s", parent->path, *parent->path ? "/" : "", node->name);
    *task = (struct folder_task){ .node = node,
                                  .path = path,
                                  .depth = parent->depth + 1,
                                  .cover = scan_cover_below(parent->cover, node->name),
                                  .rules = parent->rules,
                                  .tracked = parent->tracked,
                                  .obeys_rules = parent->obeys_rules && !name_is_dot_git(node->name) };

    bool is_named = task->obeys_rules && ignore_matches(task->rules, path);
    if (task->obeys_rules && (!is_named || (has_changed && tracked_holds_file_in(task->tracked, path))))
        node->was_not_ignored = true;
    bool is_ignored = is_named && !node->was_not_ignored;
    node->is_ignored = is_ignored && !scan_must_cover(scan, task->cover, path);
    task->obeys_rules = task->obeys_rules && !is_ignored;

    if (strv_contains(scan->own_state, path))
        omit(node, OMITTED_OWN_STATE);
    else if (task->depth >= TREE_MAX_DEPTH || room + NAME_MAX >= PATH_MAX)
        omit(node, OMITTED_TOO_DEEP);
    else if (node->is_ignored && is_large_now(dir, node, has_changed))
        omit(node, OMITTED_IGNORED);
    else {
        /* The task lists a folder that is marked so. */
        if (has_changed || node->omitted)
            node->omitted = OMITTED_UNREADABLE;
        work_add(work, &task->task);
    }
}

static void add_rules(struct folder_task *task, int dir, const char *file)
{
    AUTO_BUF struct buf text = { 0 };
    if (read_file_below(dir, file, IGNORE_MAX_BYTES, &text) == 0)
        task->rules = ignore_parse(task->rules, task->path, buf_slice(&text));
}

static void read_rules(const struct scan *scan, struct folder_task *task, int dir)
{
    if (node_child(task->node, ".git")) {
        task->rules = NULL;
        task->tracked = tracked_new(scan->folder, task->path);
        add_rules(task, dir, ".git/info/exclude");
    }
    if (node_child(task->node, ".gitignore"))
        add_rules(task, dir, ".gitignore");
}

/* Only a merge asks, about a sandbox's own changes. */
static bool file_is_ignored(const struct folder_task *task, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s%s%s", task->path, *task->path ? "/" : "", name);
    return !task->obeys_rules || ignore_matches(task->rules, path);
}

static void scan_children(struct work *work, const struct folder_task *task, int dir)
{
    struct progress *progress = work->context;
    struct node *folder = task->node;
    uint32_t kept = 0;
    NODE_EACH(child, folder)
    {
        struct stat st;
        int r = fstatat(dir, child->name, &st, AT_SYMLINK_NOFOLLOW);
        if (r < 0 ? errno == ENOENT : !kind_of(st.st_mode))
            continue;
        /* A folder is queued only once it has its final place. */
        struct node *node = &folder->children[kept++];
        if (node != child)
            *node = *child;
        if (r < 0) {
            *node = (struct node){ .name = node->name, .kind = NODE_FOLDER, .omitted = OMITTED_UNREADABLE };
            continue;
        }
        bool has_changed = update(progress, node, &st);
        if (node->kind == NODE_FOLDER)
            queue_folder(work, task, dir, node, has_changed);
        else if (has_changed && progress->scan->is_overlay)
            node->is_ignored = file_is_ignored(task, node->name);
    }
    if (kept != folder->child_count)
        folder->has_hash = false;
    folder->child_count = kept;
}

static int scan_one_folder(struct work *work, struct task *queued)
{
    struct folder_task *task = (struct folder_task *)queued;
    struct progress *progress = work->context;
    struct node *folder = task->node;
    bool needs_listing = folder->omitted || progress->scan->is_overlay;
    AUTO_CLOSE int dir = progress->entries > SCAN_MAX_ENTRIES
                             ? -E2BIG
                             : open_below(progress->scan->folder, task->path, O_RDONLY | O_DIRECTORY);
    int r = dir >= 0 && needs_listing ? list_children(dir, folder) : dir;
    if (r < 0) {
        omit(folder, r == -E2BIG ? OMITTED_TOO_MANY : OMITTED_UNREADABLE);
        return task->depth == 0 ? r : 0;
    }
    folder->omitted = OMITTED_NOT;
    progress->entries += folder->child_count;
    if (task->obeys_rules)
        read_rules(progress->scan, task, dir);
    scan_children(work, task, dir);
    return 0;
}

/* Leaves out the ignored folders that have grown, and takes the hash from each folder above a change. */
static struct amount settle(struct node *folder)
{
    struct amount amount = { .entries = folder->child_count };
    NODE_EACH(child, folder)
    {
        struct amount below = child->kind == NODE_FOLDER ? settle(child) : (struct amount){ 0, child->size };
        if (child->kind == NODE_FOLDER && child->is_ignored && is_large(below))
            omit(child, OMITTED_IGNORED);
        /* What is left out has none either, so the few folders above such things are hashed each time. */
        if (!child->has_hash)
            folder->has_hash = false;
        amount.entries += below.entries;
        amount.bytes += below.bytes;
    }
    return amount;
}

int scan_folder(const struct scan *scan, struct node *top, bool *ret_changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct progress progress = { .scan = scan, .began_ns = in_ns(now) };
    if (fstat(scan->folder, &progress.top) < 0)
        return negative_errno();
    if (update(&progress, top, &progress.top))
        top->omitted = OMITTED_UNREADABLE;

    struct work work = WORK_INIT(scan_one_folder, &progress);
    struct folder_task first = {
        .node = top, .path = "", .cover = scan->cover, .rules = ignore_usual(), .obeys_rules = true
    };
    work_add(&work, &first.task);
    int r = work_finish(&work);
    if (r < 0)
        return r;
    settle(top);
    *ret_changed = progress.changed;
    return 0;
}
