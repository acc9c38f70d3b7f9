#include "sandbox/private/left_out.h"

#include <fts.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "isolate/live_layer.h"
#include "linux/tree_copy.h"
#include "workspace/workspace.h"

enum {
    COPY_LIMIT_GIB = 4,
    COPY_LIMIT_FILES = 1000000,
};

struct left_out {
    const char *folder;
    struct strv state; /* kitbox's own folders, as real paths */
    struct strv paths; /* relative to `folder` */
    char *obstacle;    /* a path below `folder` that keeps it from being a layer, or null */
};

static void left_out_free(struct left_out *left_out)
{
    strv_free(&left_out->state);
    strv_free(&left_out->paths);
    free(left_out->obstacle);
}

static int find_paths(struct left_out *left_out, int copy, int host)
{
    AUTO_STRV struct strv folders = { 0 }, found = { 0 };
    workspaces_state_folders(&folders);
    STRV_EACH(state, &folders)
        strv_add_owned(&left_out->state, path_resolve(state));
    int r = live_find(copy, host, &found);
    STRV_EACH(relative, &found) {
        AUTO_FREE char *path = path_join(left_out->folder, relative);
        if (!strv_contains(&left_out->state, path))
            strv_add(&left_out->paths, relative);
    }
    return r;
}

/* An overlay's layers may not lie in each other. It does not look into mounts, and refuses an ordinary user to hide one. */
static char *find_obstacle(const char *folder)
{
    AUTO_FREE char *given = dir_path(DIR_DATA);
    AUTO_FREE char *data = path_resolve(given);
    return path_is_within(data, folder) ? take_ptr(&data) : live_find_mount(folder);
}

static bool is_too_large(const struct strv *paths)
{
    FTS *walk = paths->len > 0 ? fts_open(paths->items, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    uint64_t bytes = 0, files = 0;
    bool is_past = false;
    for (const FTSENT *at; walk && !is_past && (at = fts_read(walk));) {
        files += at->fts_info != FTS_DP;
        bytes += at->fts_info == FTS_F ? (uint64_t)at->fts_statp->st_blocks * 512 : 0;
        is_past = bytes > (uint64_t)COPY_LIMIT_GIB << 30 || files > COPY_LIMIT_FILES;
    }
    if (walk)
        fts_close(walk);
    return is_past;
}

static bool is_workspace(const struct settings *settings, const char *path)
{
    LIST_EACH(workspace, &settings->workspaces)
        if (streq(workspace->path, path))
            return true;
    return false;
}

static int check_copy(const struct settings *settings, const struct left_out *left_out, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    STRV_EACH(relative, &left_out->paths) {
        AUTO_FREE char *source = path_join(left_out->folder, relative);
        STRV_EACH(own, &left_out->state)
            if (path_is_within(own, source))
                return error_refuse(err, "a private copy of %s would hold kitbox's state; choose a project folder",
                                    source);
        if (!is_workspace(settings, source))
            strv_add(&paths, source);
    }
    if (is_too_large(&paths))
        return error_refuse(err,
                            "because of %s, the large ignored folders in %s must be copied, and they pass the limit of "
                            "%d GiB or %d files; name the largest as workspaces of their own",
                            left_out->obstacle, left_out->folder, COPY_LIMIT_GIB, COPY_LIMIT_FILES);
    return 0;
}

/* Another workspace is mounted over its place, and needs only that. */
static int copy_path(int host, int copy, const char *path, bool only_place, struct error *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO_FREE char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
    AUTO_CLOSE int from = open_in_root(host, parent, O_PATH | O_DIRECTORY, 0);
    AUTO_CLOSE int to = from < 0 ? from : open_in_root(copy, parent, O_PATH | O_DIRECTORY, 0);
    if (to < 0)
        return error_code(err, to, "cannot copy %s", path);
    if (only_place)
        return mkdirat(to, name, 0755) < 0 ? error_errno(err, "cannot make %s", path) : 0;
    return tree_copy(TREE_COPY_PLAIN, from, to, name, err);
}

int left_out_provide(const struct settings *settings, const char *folder, int host, int layer, int copy,
                     struct error *err)
{
    CLEANUP(left_out_free) struct left_out left_out = { .folder = folder, .obstacle = find_obstacle(folder) };
    int r = find_paths(&left_out, copy, host);
    if (r >= 0 && !left_out.obstacle)
        r = live_write(layer, &left_out.paths);
    if (r < 0)
        return error_code(err, r, "cannot note what the copy leaves out");
    if (!left_out.obstacle)
        return 0;

    r = check_copy(settings, &left_out, err);
    if (r < 0)
        return r;
    STRV_EACH(relative, &left_out.paths) {
        AUTO_FREE char *path = path_join(folder, relative);
        r = copy_path(host, copy, relative, is_workspace(settings, path), err);
        if (r < 0)
            return r;
    }
    return 0;
}
