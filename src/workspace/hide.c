#include "workspace/hide.h"

#include <dirent.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"

enum {
    MAX_DEPTH = 256,
    MAX_GLOB_BYTES = 1024,
};

/* One part of a glob between slashes. All globs' steps lie in one array, and a walk has a flag for each. */
struct step {
    const char *pattern;
    size_t glob;
    bool last;
};

struct search {
    struct strv patterns;
    struct step *steps;
    size_t count;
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

static void add_step(struct search *search, struct slice pattern, size_t glob)
{
    strv_add_owned(&search->patterns, slice_dup(pattern));
    search->steps = xreallocarray(search->steps, search->count + 1, sizeof *search->steps);
    search->steps[search->count] = (struct step){ search->patterns.items[search->count], glob, false };
    search->count++;
}

/*
 * As in .gitignore, a glob without an inner slash matches at any depth, and any other starts at the folder. One that
 * begins with the folder's own absolute path is taken as that path.
 */
static void add_glob(struct search *search, const char *folder, const char *glob, size_t number)
{
    const char *slash = strchr(glob, '/');
    if (!slash || !slash[1])
        add_step(search, slice_of("**"), number);
    const char *below = after_prefix(glob, folder);
    if (below && *below == '/')
        glob = below;
    for (struct slice rest = slice_of(glob), part; slice_take_field(&rest, '/', &part);)
        if (part.len > 0 && !slice_is(part, "."))
            add_step(search, part, number);
    if (search->count > 0)
        search->steps[search->count - 1].last = true;
}

/* Fills `next` with the steps that apply below `name`, and returns whether a glob ends at it. */
static bool advance(struct search *search, const bool *active, const char *name, bool *next)
{
    bool hit = false, after_any_depth = false;
    memset(next, 0, search->count);
    for (size_t i = 0; i < search->count; i++) {
        const struct step *step = &search->steps[i];
        bool applies = active[i] || after_any_depth;
        after_any_depth = applies && !step->last && streq(step->pattern, "**");
        if (after_any_depth) {
            /* "**" may stand for no folder, so the next step applies here too. It also stays active below. */
            if (!streq(name, ".git"))
                next[i] = true;
            continue;
        }
        if (!applies || fnmatch(step->pattern, name, 0) != 0)
            continue;
        if (step->last) {
            search->matched[step->glob] = true;
            hit = true;
        } else {
            next[i + 1] = true;
        }
    }
    return hit;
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

    AUTO_FREE bool *next = xcalloc(search->count + 1, sizeof *next);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry && errno != 0)
            return error_errno(err, "cannot search %s for --hide", path);
        if (!entry)
            return 0;
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        bool hit = advance(search, active, entry->d_name, next);
        if (!hit && (entry->d_type == DT_REG || !memchr(next, true, search->count)))
            continue;
        AUTO_FREE char *child = path_join(path, entry->d_name);
        if (hit) {
            strv_add(search->found, child);
            continue;
        }
        if (!is_folder(entry, child))
            continue;
        int r = walk(search, child, next, depth + 1, err);
        if (r < 0)
            return r;
    }
}

static int search_folder(const struct strv *globs, const char *folder, struct search search, struct error *err)
{
    for (size_t i = 0; i < globs->len; i++)
        add_glob(&search, folder, globs->items[i], i);
    AUTO_FREE bool *active = xcalloc(search.count + 1, sizeof *active);
    for (size_t i = 0; i < search.count; i++)
        active[i] = i == 0 || search.steps[i - 1].last;
    int r = search.count > 0 ? walk(&search, folder, active, 0, err) : 0;
    strv_free(&search.patterns);
    free(search.steps);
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
