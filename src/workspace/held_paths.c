#include "workspace/held_paths.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/records.h"
#include "workspace/repository.h"
#include "workspace/repository_search.h"
#include "workspace/workspace.h"

/* The path as it is written counts too, since a link on the way may be replaced. */
static void add_those_within(const char *folder, const struct strv *named, struct strv *paths)
{
    STRV_EACH(path, named) {
        AUTO_FREE char *real = path_resolve(path);
        const char *const forms[] = { path, real };
        TABLE_EACH(form, forms) {
            const char *below = after_prefix(*form, folder);
            if (below && *below == '/' && !strstr(below, "/.git/"))
                strv_add(paths, below + 1);
        }
    }
}

void held_paths_find(const char *folder, int store, struct strv *paths)
{
    AUTO_STRV struct strv states = { 0 };
    AUTO_JSON json_t *skipped = json_object();
    workspaces_state_folders(&states);
    STRV_EACH(state, &states)
        json_object_set_new_nocheck(skipped, state, json_true());
    AUTO_FREE char *cache = path_join(FD_PATH(store), STORE_FOLDERS);
    AUTO_FOUND struct found_repositories found = { 0 };
    repository_search(folder, skipped, cache, SEARCH_MAX_FOLDERS, &found);

    STRV_EACH(dot_git, &found.dot_gits) {
        AUTO_FREE char *git_folder = repository_behind(dot_git);
        AUTO_FREE char *work_tree = xstrndup(dot_git, (size_t)(strrchr(dot_git, '/') - dot_git));
        AUTO_REPOSITORY struct repository repository = { 0 };
        if (!git_folder)
            continue;
        repository_read(git_folder, work_tree, &repository);
        add_those_within(folder, &repository.hook_folders, paths);
        add_those_within(folder, &repository.configs, paths);
        add_those_within(folder, &repository.programs, paths);
    }
    strv_sort_unique(paths);
}
