#include "tree/tracked.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "git/index.h"
#include "tree/scan.h"

struct tracked {
    int folder;
    const char *work_tree;
    pthread_mutex_t lock;
    const char **paths; /* in the order of the index, which is that of strcmp(); null until it is read */
    size_t count;
};

struct tracked *tracked_new(int folder, const char *path)
{
    struct tracked *tracked = tree_alloc(1, sizeof *tracked);
    *tracked = (struct tracked){ folder, path, PTHREAD_MUTEX_INITIALIZER };
    return tracked;
}

static bool parse_with(struct slice bytes, size_t hash_bytes, struct tracked *tracked)
{
    AUTO_GIT_INDEX struct git_index index = { 0 };
    if (!git_index_parse(bytes, hash_bytes, &index))
        return false;
    const char *paths = tree_keep_text(buf_slice(&index.paths));
    tracked->paths = tree_alloc(index.count, sizeof *tracked->paths);
    for (; tracked->count < index.count; tracked->count++)
        tracked->paths[tracked->count] = paths + index.entries[tracked->count].path;
    return true;
}

static void read_index(struct tracked *tracked)
{
    AUTO_FREE char *path = xasprintf("./%s/.git/index", tracked->work_tree);
    AUTO_BUF struct buf bytes = { 0 };
    read_file_below(tracked->folder, path, GIT_MAX_INDEX_BYTES, &bytes);
    if (!parse_with(buf_slice(&bytes), GIT_SHA1_BYTES, tracked) &&
        !parse_with(buf_slice(&bytes), GIT_SHA256_BYTES, tracked))
        tracked->paths = tree_alloc(0, sizeof *tracked->paths);
}

static int compare_to_prefix(const void *prefix, const void *path)
{
    return strncmp(prefix, *(const char *const *)path, strlen(prefix));
}

bool tracked_holds_file_in(struct tracked *tracked, const char *path)
{
    if (!tracked)
        return false;
    pthread_mutex_lock(&tracked->lock);
    if (!tracked->paths)
        read_index(tracked);
    pthread_mutex_unlock(&tracked->lock);
    AUTO_FREE char *prefix = xasprintf("%s/", path + strlen(tracked->work_tree) + (*tracked->work_tree != '\0'));
    return bsearch(prefix, tracked->paths, tracked->count, sizeof *tracked->paths, compare_to_prefix) != NULL;
}
