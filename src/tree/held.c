#include "tree/held.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/scan.h"

/* Each matches at any depth, and covers all below it. docs/checkpoints.md lists the tools. */
/* clang-format off */
static const struct pattern {
    const char *folder, *name; /* without a name, the first is the whole pattern */
} patterns[] = {
    /* Shells. */
    { ".envrc" }, { ".envrc.*" }, { ".autoenv*" }, { "mise.toml" }, { "mise.*.toml" }, { ".mise*" },
    { ".config", "mise*" },
    /* Editors and debuggers. */
    { ".vscode" }, { "*.code-workspace" }, { ".devcontainer" }, { ".devcontainer.json" }, { ".idea" }, { ".zed" },
    { ".helix" }, { ".dir-locals*.el" }, { ".exrc" }, { ".nvimrc" }, { ".nvim.lua" }, { ".lazy.lua" }, { ".lvimrc" },
    { ".gdbinit" }, { ".lldbinit" },
    /* Agents. */
    { ".mcp.json" }, { ".claude", "settings*.json" }, { ".claude", "hooks" }, { ".codex" }, { ".cursor", "*.json" },
    { ".cursor", "hooks" }, { ".gemini", "settings.json" }, { ".gemini", "hooks" }, { ".github", "hooks" },
    { "opencode.json*" }, { ".opencode" }, { ".aider.conf.yml" },
    /* Git's hook managers, and where git-lfs sends its content. */
    { ".husky" }, { ".githooks" }, { ".pre-commit-config.y*ml" }, { "lefthook*.y*ml" }, { "lefthook*.toml" },
    { "lefthook*.json" }, { ".lefthook*" }, { ".lfsconfig" },
    /* Package managers that editors and shell prompts start unasked. */
    { ".cargo", "config*" }, { ".yarnrc*" }, { ".pnpmfile.cjs" },
};
/* clang-format on */

enum {
    MAX_LINKS = 8
};

static bool name_matches(const char *pattern, const char *name)
{
    /* Most names differ in their first letter. The bit that is set here only joins more of them. */
    return (*pattern == '*' || (*pattern | 0x20) == (*name | 0x20)) && fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

static bool has_pattern(const char *name, const char *next)
{
    TABLE_EACH(pattern, patterns)
        if (name_matches(pattern->folder, name) && (!pattern->name || !next || name_matches(pattern->name, next)))
            return true;
    return false;
}

static bool any_has(const struct node *const folders[3], const char *name)
{
    return node_child(folders[0], name) || node_child(folders[1], name) || node_child(folders[2], name);
}

/* Git takes any folder with these names for a repository when it is run there, and obeys the settings in it. */
static bool is_control_of_bare_repository(const struct node *const folders[3], const char *name)
{
    if (!streq(name, "config") && !streq(name, "config.worktree") && !streq(name, "hooks") &&
        !streq(name, "commondir") && !streq(name, "HEAD"))
        return false;
    return any_has(folders, "HEAD") &&
           (any_has(folders, "commondir") || (any_has(folders, "objects") && any_has(folders, "refs")));
}

bool held_matches(const struct held_rules *rules, const char *path)
{
    if (rules->paths.len > 0 && paths_select(&rules->paths, path) != SELECTED_NOT)
        return true;
    const struct node *folders[3] = { rules->trees[0], rules->trees[1], rules->trees[2] };
    AUTO_FREE char *copy = xstrdup(path);
    char *rest = copy;
    for (const char *name = strsep(&rest, "/"), *next; name; name = next) {
        next = strsep(&rest, "/");
        if (has_pattern(name, next) || is_control_of_bare_repository(folders, name))
            return true;
        TABLE_EACH(folder, folders)
            *folder = node_child(*folder, name);
    }
    return false;
}

struct link_search {
    struct held_rules *rules;
    int folder;
    const char *folder_path;
    struct buf path;
    struct strv targets;
};

/* Goes by the text alone. Null if the link leads out of the folder, or to its top. */
static char *target_of(const struct link_search *search, const char *name)
{
    AUTO_CLOSE int dir = open_below(search->folder, buf_str(&search->path), O_PATH | O_DIRECTORY);
    char target[PATH_MAX] = "";
    if (readlinkat(dir, name, target, sizeof target - 1) <= 0)
        return NULL;
    AUTO_FREE char *from = path_follow_text(search->folder_path, buf_str(&search->path));
    AUTO_FREE char *whole = path_follow_text(from, target);
    const char *below = after_prefix(whole, search->folder_path);
    return below && *below == '/' ? xstrdup(below + 1) : NULL;
}

static void find_targets(struct link_search *search, const struct node *node)
{
    NODE_EACH(child, node)
    {
        if (child->kind == NODE_FILE || name_is_dot_git(child->name))
            continue;
        size_t above = path_enter(&search->path, child->name);
        find_targets(search, child);
        bool is_held = child->kind == NODE_LINK && held_matches(search->rules, search->path.data);
        path_leave(&search->path, above);
        char *target = is_held ? target_of(search, child->name) : NULL;
        if (target)
            strv_add_owned(&search->targets, target);
    }
}

/* A target may be a link in turn. */
void held_add_link_targets(struct held_rules *rules, const struct node *top, int folder, const char *folder_path)
{
    for (int round = 0; round < MAX_LINKS; round++) {
        struct link_search search = { rules, folder, folder_path };
        size_t known = rules->paths.len;
        find_targets(&search, top);
        STRV_EACH(target, &search.targets)
            strv_add(&rules->paths, target);
        strv_sort_unique(&rules->paths);
        strv_free(&search.targets);
        buf_free(&search.path);
        if (rules->paths.len == known)
            return;
    }
}
