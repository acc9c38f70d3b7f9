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
    MAX_LINK_TARGETS = 256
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

/* Goes by the text alone. Null if the link leads out of the folder, or to its top. */
static char *target_of(int folder, const char *path, const char *name)
{
    AUTO_CLOSE int dir = open_below(folder, path, O_PATH | O_DIRECTORY);
    char target[PATH_MAX] = "";
    if (readlinkat(dir, name, target, sizeof target - 1) <= 0 || target[0] == '/')
        return NULL;
    AUTO_BUF struct buf result = { 0 };
    buf_add_str(&result, path);
    for (char *rest = target, *part; (part = strsep(&rest, "/"));) {
        if (streq(part, "..") && result.len == 0)
            return NULL;
        if (streq(part, ".."))
            path_leave(&result, (size_t)((strrchr(result.data, '/') ?: result.data) - result.data));
        else if (*part && !streq(part, "."))
            path_enter(&result, part);
    }
    return result.len > 0 ? buf_take(&result) : NULL;
}

static void add_targets_below(struct held_rules *rules, const struct node *node, int folder, struct buf *path)
{
    NODE_EACH(child, node)
    {
        if (child->kind == NODE_FILE || name_is_dot_git(child->name))
            continue;
        size_t above = path_enter(path, child->name);
        add_targets_below(rules, child, folder, path);
        bool is_held = child->kind == NODE_LINK && held_matches(rules, path->data);
        path_leave(path, above);
        char *target =
            is_held && rules->paths.len < MAX_LINK_TARGETS ? target_of(folder, buf_str(path), child->name) : NULL;
        if (target)
            strv_add_owned(&rules->paths, target);
    }
}

void held_add_link_targets(struct held_rules *rules, const struct node *top, int folder)
{
    AUTO_BUF struct buf path = { 0 };
    add_targets_below(rules, top, folder, &path);
}
