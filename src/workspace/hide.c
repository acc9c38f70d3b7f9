#include "workspace/hide.h"

#include <dirent.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "guard/globs.h"

enum {
    MAX_DEPTH = 256,
    MAX_GLOB_BYTES = 1024,
};

struct search {
    struct globs globs;
    bool *matched; /* by glob */
    struct strv *found;
};

int hide_check_glob(const char *glob, struct error *err)
{
    if (strlen(glob) > MAX_GLOB_BYTES || !text_is_utf8(slice_of(glob)))
        return error_set(err, -EINVAL, "a glob of --hide is UTF-8, within a limit of %d bytes", MAX_GLOB_BYTES);
    AUTO_FREE char *framed = xasprintf("/%s/", glob);
    if (!glob[strspn(glob, "./")] || strstr(framed, "/../") || glob[0] == '!')
        return error_set(err, -EINVAL, "--hide takes a glob for paths within a workspace, such as .env, not '%s'",
                         glob);
    return 0;
}

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

static bool is_folder(const struct dirent *entry, const char *path)
{
    struct stat st;
    return entry->d_type == DT_DIR || (lstat(path, &st) == 0 && S_ISDIR(st.st_mode));
}

static int walk(struct search *search, const char *path, const bool *active, int depth, struct error *err);

static int visit(struct search *search, const char *folder, const struct dirent *entry, const bool *active, int depth,
                 struct error *err)
{
    AUTO_FREE bool *next = xcalloc(search->globs.steps.len + 1, sizeof *next);
    AUTO_FREE char *path = NULL;
    if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
        return 0;
    bool hit = globs_advance(&search->globs, active, entry->d_name, next, search->matched);
    if (!hit && (entry->d_type == DT_REG || !memchr(next, true, search->globs.steps.len)))
        return 0;
    path = path_join(folder, entry->d_name);
    if (hit)
        strv_add(search->found, path);
    return !hit && is_folder(entry, path) ? walk(search, path, next, depth + 1, err) : 0;
}

static int walk(struct search *search, const char *path, const bool *active, int depth, struct error *err)
{
    if (depth > MAX_DEPTH)
        return error_set(err, -ELOOP, "--hide has a limit of %d folders in depth, which %s passes", MAX_DEPTH, path);
    CLEANUP(close_listing) DIR *listing = opendir(path);
    if (!listing && (errno == ENOTDIR || errno == ENOENT))
        return 0;
    /*
     * A folder that cannot be read is hidden whole. Otherwise a sandbox could take away its permissions, wait for a restart
     * at which nothing in it is found, and give them back.
     */
    if (depth > 0 && (!listing || access(path, X_OK) < 0) && errno == EACCES) {
        strv_add(search->found, path);
        return 0;
    }
    if (!listing)
        return error_errno(err, "cannot search %s for --hide", path);

    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry && errno != 0)
            return error_errno(err, "cannot search %s for --hide", path);
        if (!entry)
            return 0;
        int r = visit(search, path, entry, active, depth, err);
        if (r < 0)
            return r;
    }
}

static int search_folder(const struct strv *globs, const char *folder, struct search search, struct error *err)
{
    for (size_t i = 0; i < globs->len; i++)
        globs_add(&search.globs, folder, globs->items[i], i);
    bool ignored;
    AUTO_FREE bool *active = globs_state_at(&search.globs, folder, &ignored);
    int r = globs->len > 0 ? walk(&search, folder, active, 0, err) : 0;
    globs_free(&search.globs);
    return r;
}

int hide_find(const struct strv *globs, const struct strv *folders, struct strv *found, struct strv *unmatched,
              struct error *err)
{
    AUTO_FREE bool *matched = xcalloc(globs->len + 1, sizeof *matched);
    STRV_EACH(folder, folders) {
        int r = search_folder(globs, folder, (struct search){ .matched = matched, .found = found }, err);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < globs->len; i++)
        if (!matched[i])
            strv_add(unmatched, globs->items[i]);
    return 0;
}
