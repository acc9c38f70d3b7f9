#include "workspace/share_covers.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/isolate.h"
#include "workspace/rules.h"

static bool lies_below(const char *path, const char *source)
{
    return path_is_within(path, source) && !streq(path, source);
}

static void list_parents(const char *source, const char *path, struct strv *parents)
{
    for (const char *slash = path + strlen(source); (slash = strchr(slash + 1, '/'));)
        strv_add_owned(parents, xstrndup(path, (size_t)(slash - path)));
}

static json_int_t strictest_of(const json_t *rules, const struct strv *paths)
{
    json_int_t strictest = 0;
    STRV_EACH(path, paths)
        strictest = MAX(strictest, json_get_int(rules, path));
    return strictest;
}

/* A rule holds by its path, so each folder on the way is pinned. Below a hidden folder, none is needed. */
static void add_rules(const json_t *rules, const struct share *share, json_t *covers)
{
    JSON_EACH_KEY(path, kind, rules) {
        if (!lies_below(path, share->source) || (share->read_only && json_integer_value(kind) != COVER_HIDDEN))
            continue;
        AUTO_STRV struct strv parents = { 0 };
        list_parents(share->source, path, &parents);
        if (strictest_of(rules, &parents) == COVER_HIDDEN)
            continue;
        for (size_t i = 0; i < parents.len && !share->read_only; i++)
            rules_add(covers, parents.items[i], COVER_PINNED);
        rules_add(covers, path, (enum cover_kind)json_integer_value(kind));
    }
}

static void add_git_mounts(const struct git_guard *git, struct share *share, json_t *covers)
{
    if (!strv_contains(git->folders, share->source))
        return;
    JSON_EACH_KEY(path, kind, git->mounts) {
        bool is_served = json_integer_value(kind) == COVER_GUARDED;
        if (is_served && path_is_within(share->source, path))
            share->guard.serves_all = true;
        if (!lies_below(path, share->source))
            continue;
        AUTO_STRV struct strv way = { 0 };
        list_parents(share->source, path, &way);
        strv_add(&way, path);
        if (strictest_of(git->rules, &way) > COVER_PINNED)
            continue;
        json_object_set_nocheck(covers, path, kind);
        share->guard.is_needed = share->guard.is_needed || is_served;
    }
    STRV_EACH(tree, &git->plan->served_trees)
        if (path_is_within(tree, share->source))
            share->guard.serves_work_tree = true;
}

/* Whether the guard serves the folder that holds `path`, and so needs no mount there to enforce anything. */
static bool is_in_served_folder(const struct share *share, const json_t *covers, const char *path)
{
    AUTO_STRV struct strv parents = { 0 };
    list_parents(share->source, path, &parents);
    bool is_served = share->guard.serves_all;
    STRV_EACH(parent, &parents)
        if (json_get_int(covers, parent) >= COVER_GUARDED)
            is_served = json_get_int(covers, parent) == COVER_GUARDED;
    return is_served;
}

/* Returns how many of them are mounts. */
static size_t fill_covers(struct share *share, const json_t *covers)
{
    AUTO_STRV struct strv paths = { 0 };
    JSON_EACH_KEY(path, kind, covers)
        strv_add(&paths, path);
    strv_sort_unique(&paths);
    share->covers = xcalloc(paths.len + 1, sizeof *share->covers);
    size_t skipped = streq(share->source, "/") ? 1 : strlen(share->source) + 1, mounts = 0;
    STRV_EACH(path, &paths) {
        struct cover cover = { xstrdup(path + skipped), (enum cover_kind)json_get_int(covers, path) };
        cover.is_by_name = cover.kind != COVER_UNGUARDED && is_in_served_folder(share, covers, path);
        mounts += !cover.is_by_name;
        share->covers[share->cover_count++] = cover;
    }
    return mounts;
}

/* With too many repositories to mount each, the guard serves the whole share. */
static void do_without_mounts(struct share *share)
{
    share->guard.serves_all = true;
    share->guard.serves_work_tree = true;
    for (size_t i = 0; i < share->cover_count; i++)
        share->covers[i].is_by_name = true;
}

int share_covers_add(struct share *share, const struct git_guard *git, struct error *err)
{
    AUTO_JSON json_t *covers = json_object();
    add_rules(git->rules, share, covers);
    add_git_mounts(git, share, covers);
    size_t mounts = fill_covers(share, covers);
    if (mounts > ISOLATE_MAX_COVERS && !git->has_fuse)
        return error_set(err, -E2BIG, "%s has %zu paths to hide or protect, past the limit of %d; hide whole folders",
                         share->source, mounts, ISOLATE_MAX_COVERS);
    if (mounts > ISOLATE_MAX_COVERS)
        do_without_mounts(share);
    share->guard.is_needed = share->guard.is_needed || share->guard.serves_all;
    return 0;
}
