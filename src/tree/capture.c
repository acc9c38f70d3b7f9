#include "tree/capture.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/objects.h"
#include "tree/work.h"

enum {
    TASK_FILES = 64,
    TASK_BYTES = 1 << 20,
};

/* In the order in which they get room. */
enum rank {
    RANK_DEMANDED, /* covered in any case, and takes no room from the others */
    RANK_GIT,
    RANK_OTHER,
};

struct unread {
    struct node *node;
    const char *folder;
    enum rank rank;
};

struct capture_state {
    const struct scan *scan;
    int objects;
    struct buf path;
    struct buf unread; /* of struct unread, with those of one folder together */
    uint64_t covered_bytes;
};

struct file_task {
    struct task task;
    const struct unread *files;
    size_t count;
};

static void find_unread(struct capture_state *state, struct node *folder, const struct node *cover, bool is_in_git)
{
    const char *folder_path = NULL;
    NODE_EACH(child, folder)
    {
        if (child->kind != NODE_FOLDER && child->has_hash) {
            state->covered_bytes += child->size;
            continue;
        }
        if (child->kind != NODE_FOLDER && !folder_path)
            folder_path = tree_keep_text(buf_slice(&state->path));
        size_t above = path_enter(&state->path, child->name);
        const struct node *below = scan_cover_below(cover, child->name);
        if (child->kind == NODE_FOLDER) {
            find_unread(state, child, below, is_in_git || name_is_dot_git(child->name));
        } else {
            struct unread file = { child, folder_path, is_in_git ? RANK_GIT : RANK_OTHER };
            if (scan_must_cover(state->scan, below, state->path.data))
                file.rank = RANK_DEMANDED;
            child->omitted = OMITTED_NOT;
            buf_add(&state->unread, &file, sizeof file);
        }
        path_leave(&state->path, above);
    }
}

/* A small file comes before git's large ones: it costs little, and may be the only copy of the user's work. */
static int by_claim(const void *first, const void *second)
{
    const struct unread *a = first, *b = second;
    int a_rank = a->rank == RANK_OTHER && a->node->size <= TASK_BYTES ? RANK_GIT : (int)a->rank;
    int b_rank = b->rank == RANK_OTHER && b->node->size <= TASK_BYTES ? RANK_GIT : (int)b->rank;
    if (a_rank != b_rank)
        return a_rank - b_rank;
    return (a->node->size > b->node->size) - (a->node->size < b->node->size);
}

static void apply_limits(const struct capture_state *state, struct capture_limits limits)
{
    const struct unread *files = (const struct unread *)(const void *)state->unread.data;
    size_t count = state->unread.len / sizeof *files;
    /* However much is covered already, there is room for the day's edits. */
    uint64_t room = MAX(limits.total_bytes - MIN(state->covered_bytes, limits.total_bytes), limits.file_bytes);
    enum omission why = limits.new_bytes < room ? OMITTED_NO_ROOM : OMITTED_TOO_LARGE;
    room = MIN(room, limits.new_bytes);

    uint64_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        if (files[i].rank == RANK_OTHER && files[i].node->size > limits.file_bytes)
            files[i].node->omitted = OMITTED_TOO_LARGE;
        else
            wanted += MIN(files[i].node->size, room + 1);
    }
    if (wanted <= room)
        return;

    AUTO_FREE struct unread *sorted = memcpy(xcalloc(count, sizeof *sorted), files, state->unread.len);
    qsort(sorted, count, sizeof *sorted, by_claim);
    for (size_t i = 0; i < count; i++) {
        struct node *node = sorted[i].node;
        if (node->omitted || sorted[i].rank == RANK_DEMANDED || node->kind == NODE_LINK)
            continue;
        if (node->size > room)
            node->omitted = (uint8_t)why;
        else
            room -= node->size;
    }
}

static int capture_link(int objects, int dir, struct node *node)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir, node->name, target, sizeof target);
    if (len <= 0) {
        node->omitted = OMITTED_UNREADABLE;
        return 0;
    }
    node->size = (uint64_t)len;
    int r = object_put(objects, (struct slice){ target, node->size }, &node->hash);
    node->has_hash = r == 0;
    return r;
}

/* Little more is read than the scan saw, which the limits have allowed. If the file has changed, the next scan sees it. */
static int capture_file(int objects, int dir, struct node *node)
{
    AUTO_CLOSE int file = openat(dir, node->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    bool is_unreadable = file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode);
    int r = 0;
    if (!is_unreadable) {
        st.st_size = (off_t)MIN((uint64_t)st.st_size, node->size + TASK_BYTES);
        r = object_put_file(objects, file, &st, node, &is_unreadable);
    }
    if (is_unreadable)
        node->omitted = OMITTED_UNREADABLE;
    return is_unreadable ? 0 : r;
}

static int capture_files(struct work *work, struct task *queued)
{
    const struct file_task *task = (const struct file_task *)queued;
    const struct capture_state *state = work->context;
    AUTO_CLOSE int dir = open_below(state->scan->folder, task->files->folder, O_PATH | O_DIRECTORY);
    int r = 0;
    for (size_t i = 0; r == 0 && i < task->count; i++) {
        struct node *node = task->files[i].node;
        if (!node->omitted)
            r = (node->kind == NODE_LINK ? capture_link : capture_file)(state->objects, dir, node);
    }
    return r;
}

static int read_contents(struct capture_state *state)
{
    struct work work = WORK_INIT(capture_files, state);
    const struct unread *files = (const struct unread *)(const void *)state->unread.data;
    struct file_task *task = NULL;
    uint64_t bytes = 0;
    for (size_t i = 0; i < state->unread.len / sizeof *files; i++) {
        if (!task || task->files->folder != files[i].folder || task->count == TASK_FILES || bytes > TASK_BYTES) {
            task = tree_alloc(1, sizeof *task);
            task->files = &files[i];
            bytes = 0;
            work_add(&work, &task->task);
        }
        task->count++;
        bytes += files[i].node->size;
    }
    return work_finish(&work);
}

int capture_contents(const struct scan *scan, struct node *top, int objects, struct capture_limits limits)
{
    struct capture_state state = { .scan = scan, .objects = objects };
    find_unread(&state, top, scan->cover, node_is_git_folder(top));
    apply_limits(&state, limits);
    int r = read_contents(&state);
    buf_free(&state.path);
    buf_free(&state.unread);
    return r;
}
