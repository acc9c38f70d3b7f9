#include "workspace/repository.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "git/commands.h"
#include "git/config.h"
#include "git/settings.h"
#include "workspace/git.h"

enum {
    MAX_CONFIGS = 256 /* for one repository, with all that they include */
};

/* clang-format off */
const char *const repository_hook_names[] = {
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist", "p4-pre-submit",
    "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit", "post-index-change", "post-merge",
    "post-receive", "post-rewrite", "post-update", "pre-applypatch", "pre-auto-gc", "pre-commit", "pre-merge-commit",
    "pre-push", "pre-rebase", "pre-receive", "prepare-commit-msg", "proc-receive", "push-to-checkout",
    "reference-transaction", "sendemail-validate", "update", NULL,
};
/* clang-format on */

void repository_free(struct repository *repository)
{
    free(repository->git_folder);
    free(repository->common);
    free(repository->work_tree);
    strv_free(&repository->hook_folders);
    strv_free(&repository->configs);
    strv_free(&repository->programs);
    strv_free(&repository->identity);
}

static void add_path(struct strv *paths, const char *base, const char *path)
{
    if (!path || !*path || paths->len >= MAX_CONFIGS)
        return;
    const char *below_home = after_prefix(path, "~/");
    AUTO_FREE char *full =
        path[0] == '/' ? xstrdup(path) : path_join(below_home ? dir_home() : base, below_home ?: path);
    if (!strv_contains(paths, full))
        strv_add(paths, full);
}

static void note_programs(struct repository *repository, const char *top, const char *name, const char *value)
{
    AUTO_STRV struct strv programs = { 0 }, arguments = { 0 }, paths = { 0 };
    git_command_list_paths(name, value, &programs, &arguments);
    STRV_EACH(program, &programs)
        add_path(&repository->programs, top, program);
    STRV_EACH(argument, &arguments)
        add_path(&paths, top, argument);
    STRV_EACH(path, &paths) {
        struct stat st;
        if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
            add_path(&repository->programs, top, path);
    }
}

/* Every value counts, and every include whatever its condition, since the sandbox can change the branch. */
static void note_setting(struct repository *repository, const char *folder, const char *name, const char *value)
{
    const char *top = repository->work_tree ?: repository->git_folder;
    if (streq(name, "core.hookspath"))
        add_path(&repository->hook_folders, top, value);
    else if (streq(name, "include.path") || fnmatch("includeif.*.path", name, 0) == 0)
        add_path(&repository->configs, folder, value);
    else
        note_programs(repository, top, name, value);
}

static void read_config(struct repository *repository, size_t number)
{
    AUTO_FREE char *folder = xstrdup(repository->configs.items[number]);
    AUTO_BUF struct buf text = { 0 };
    if (git_read_file(folder, GIT_MAX_CONFIG_BYTES, &text) < 0)
        return;
    *strrchr(folder, '/') = '\0';
    AUTO_JSON json_t *settings = git_config_parse(buf_slice(&text));
    if (number == 0)
        repository->hash_bytes = git_hash_bytes(settings);
    JSON_EACH_KEY(name, values, settings) {
        if (number > 0 && git_setting_is_identity(name))
            strv_add(&repository->identity, name);
        JSON_EACH(value, values)
            note_setting(repository, folder, name, json_string_value(value));
    }
}

void repository_read(const char *git_folder, const char *work_tree, struct repository *ret)
{
    *ret = (struct repository){
        .git_folder = xstrdup(git_folder),
        .common = git_read_pointer(git_folder, "commondir", "") ?: xstrdup(git_folder),
        .work_tree = work_tree ? xstrdup(work_tree) : NULL,
        .hash_bytes = GIT_SHA1_BYTES,
    };
    add_path(&ret->hook_folders, ret->common, "hooks");
    add_path(&ret->configs, ret->common, "config");
    add_path(&ret->configs, git_folder, "config.worktree");
    add_path(&ret->configs, "/", "/etc/gitconfig");
    add_path(&ret->configs, "/", "~/.gitconfig");
    add_path(&ret->configs, "/", "~/.config/git/config");
    if (env_nonempty(ENV_XDG_CONFIG_HOME))
        add_path(&ret->configs, env_get(ENV_XDG_CONFIG_HOME), "git/config");
    add_path(&ret->configs, "/", env_get(ENV_GIT_CONFIG_GLOBAL));
    /* The list grows as it is read. */
    for (size_t i = 0; i < ret->configs.len; i++)
        read_config(ret, i);
}

char *repository_behind(const char *dot_git)
{
    struct stat st;
    if (stat(dot_git, &st) < 0)
        return NULL;
    if (S_ISDIR(st.st_mode))
        return realpath(dot_git, NULL);
    AUTO_FREE char *folder = xstrndup(dot_git, (size_t)(strrchr(dot_git, '/') - dot_git));
    return git_read_pointer(folder, ".git", "gitdir: ");
}

void repository_index_free(struct repository_index *index)
{
    git_index_free(&index->index);
    buf_free(&index->bytes);
    buf_free(&index->shared);
}

int repository_read_index(const struct repository *repository, bool (*wanted)(struct slice bytes),
                          struct repository_index *ret)
{
    AUTO_FREE char *path = path_join(repository->git_folder, "index");
    int r = git_read_file(path, GIT_MAX_INDEX_BYTES, &ret->bytes);
    if (r < 0)
        return r;
    if (wanted && !wanted(buf_slice(&ret->bytes)))
        return -ENODATA;
    if (!git_index_parse(buf_slice(&ret->bytes), repository->hash_bytes, &ret->index))
        return -EBADMSG;
    AUTO_FREE char *name = git_index_shared_name(&ret->index);
    if (!name)
        return 0;
    text_replace(&path, path_join(repository->git_folder, name));
    r = git_read_file(path, GIT_MAX_INDEX_BYTES, &ret->shared);
    if (r < 0)
        return r;
    return git_index_join(&ret->index, buf_slice(&ret->shared)) ? 0 : -EBADMSG;
}
