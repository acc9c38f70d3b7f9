/* Follows what git would follow from the top of a workspace. The work tree itself is never walked. */
#include "workspace/survey.h"

#include <fnmatch.h>
#include <libgen.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "workspace/git.h"

enum {
    MAX_STEPS = 100000,
    MAX_NESTING = 32,
    MAX_CONFIG_BYTES = 1 << 20,
    MAX_INDEX_BYTES = 1 << 28,
};

struct survey {
    const char *workspace;
    json_t *found;
    json_t *seen;
    size_t steps;
    int depth;
    bool cut_short;
    bool has_gaps;
};

struct repository {
    const char *top; /* where its commands run */
    const char *git_dir;
    size_t hash_bytes;
};

/* Any setting that is in neither list is reported: git and its add-ons keep gaining some that name a program. */
/* clang-format off */
static const char *const harmless[] = {
    "advice.*", "author.*", "branch.*.description", "branch.*.gh-merge-base", "branch.*.merge", "branch.*.rebase",
    "branch.*.vscode-merge-base", "branch.autosetup*", "color.*", "commit.gpgsign", "committer.*", "core.autocrlf",
    "core.bare", "core.checkstat", "core.eol", "core.filemode", "core.ignorecase", "core.logallrefupdates",
    "core.precomposeunicode", "core.quotepath", "core.repositoryformatversion", "core.safecrlf",
    "core.sparsecheckout*", "core.symlinks", "core.untrackedcache", "extensions.objectformat",
    "extensions.refstorage", "extensions.worktreeconfig", "fetch.prune", "gc.auto", "index.*", "init.defaultbranch",
    "lfs.repositoryformatversion", "maintenance.auto", "merge.conflictstyle", "merge.ff", "pull.ff", "pull.rebase",
    "push.autosetupremote", "push.default", "rebase.auto*", "remote.*.fetch", "remote.*.gh-resolved",
    "remote.*.partialclonefilter", "remote.*.promisor", "remote.*.prune", "remote.*.push", "remote.*.tagopt",
    "rerere.*", "submodule.*.active", "submodule.*.branch", "submodule.active", "tag.gpgsign", "user.email",
    "user.name", NULL,
};
static const char *const names_remote[] = {
    "branch.*.pushremote", "branch.*.remote", "remote.*.pushurl", "remote.*.url", "remote.pushdefault",
    "submodule.*.url", NULL,
};
/* clang-format on */
static const char *const includes[] = { "include.path", "includeif.*.path", NULL };
static const char *const network_urls[] = { "https://*", "http://*", "ssh://*", "git://*", NULL };

static void survey_top(struct survey *survey, const char *top);
static void survey_config(struct survey *survey, struct repository *repository, const char *path);

static bool is_one_of(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool may_go_on(struct survey *survey)
{
    survey->cut_short = survey->cut_short || ++survey->steps > MAX_STEPS || survey->depth > MAX_NESTING;
    return !survey->cut_short;
}

static bool is_first_visit(struct survey *survey, const char *top, const char *path)
{
    AUTO_FREE char *key = xasprintf("%zu %s%s", strlen(top), top, path);
    return !json_object_get(survey->seen, key) && json_object_set_new_nocheck(survey->seen, key, json_true()) == 0 &&
           may_go_on(survey);
}

/* The time of the last change tells a rewritten file, and no sandbox can set it. */
static void record_file(struct survey *survey, const char *what, const char *path)
{
    struct stat st;
    if (stat(path, &st) < 0 && lstat(path, &st) < 0)
        st = (struct stat){ 0 };
    AUTO_FREE char *text = xasprintf("%s %s", what, path), *printable = text_printable(text);
    json_object_set_new(survey->found, printable,
                        json_sprintf("%ju %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctime, st.st_ctim.tv_nsec));
}

static void note_failure(struct survey *survey, int code, const char *path)
{
    if (code >= 0 || code == -ENOENT || code == -ENOTDIR)
        return;
    record_file(survey, "cannot check", path);
    survey->has_gaps = true;
}

static void record_folder(struct survey *survey, const char *what, const char *folder)
{
    AUTO_STRV struct strv names = { 0 };
    note_failure(survey, list_dir_at(AT_FDCWD, folder, &names), folder);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(folder, name);
        if (fnmatch("*.sample", name, 0) != 0 && may_go_on(survey))
            record_file(survey, what, path);
    }
}

static char *expand(const char *base, const char *path)
{
    const char *below_home = after_prefix(path, "~/");
    return path[0] == '/' ? xstrdup(path) : path_join(below_home ? dir_home() : base, below_home ?: path);
}

/* A push to a folder runs the hooks there. Returns false for a remote that we cannot judge. */
static bool survey_remote(struct survey *survey, const struct repository *repository, const char *url)
{
    if (is_one_of(network_urls, url))
        return true;
    const char *local = after_prefix(url, "file://") ?: url;
    if (strstr(local, "::") || strstr(local, "://") || strpbrk(local, "%~") || (local != url && *local != '/'))
        return false;
    AUTO_FREE char *path = expand(repository->top, local), *suffixed = xasprintf("%s.git", path);
    survey_top(survey, path);
    survey_top(survey, suffixed);
    return true;
}

/* Returns whether the setting itself is harmless. */
static bool survey_setting(struct survey *survey, struct repository *repository, const char *file, const char *name,
                           const char *value)
{
    if (is_one_of(names_remote, name))
        return survey_remote(survey, repository, value);
    if (streq(name, "extensions.objectformat"))
        repository->hash_bytes = streq(value, "sha256") ? 32 : 20;
    if (streq(name, "core.hookspath")) {
        AUTO_FREE char *hooks = expand(repository->top, value);
        record_folder(survey, "hook", hooks);
    }
    if (is_one_of(includes, name)) {
        AUTO_FREE char *folder = xstrdup(file), *included = expand(dirname(folder), value);
        survey_config(survey, repository, included);
    }
    if (streq(name, "core.worktree")) {
        AUTO_FREE char *given = expand(repository->git_dir, value), *real = realpath(given, NULL);
        return streq(real, repository->top);
    }
    return is_one_of(harmless, name);
}

static void survey_config(struct survey *survey, struct repository *repository, const char *path)
{
    AUTO_BUF struct buf text = { 0 };
    AUTO_STRV struct strv pairs = { 0 };
    int r = is_first_visit(survey, repository->top, path) ? git_read_file(path, MAX_CONFIG_BYTES, &text) : 0;
    note_failure(survey, r < 0 || git_parse_config(buf_slice(&text), &pairs) ? r : -EBADMSG, path);
    survey->depth++;
    for (size_t i = 0; i + 1 < pairs.len && may_go_on(survey); i += 2) {
        if (survey_setting(survey, repository, path, pairs.items[i], pairs.items[i + 1]))
            continue;
        AUTO_FREE char *line = xasprintf("%s = %s in %s", pairs.items[i], pairs.items[i + 1], path);
        AUTO_FREE char *printable = text_printable(line);
        json_object_set_new(survey->found, printable, json_string(""));
    }
    survey->depth--;
}

/* `git status` runs git in every submodule that the index names, whether .gitmodules has it or not. */
static void survey_index(struct survey *survey, const struct repository *repository, const char *name)
{
    AUTO_FREE char *path = path_join(repository->git_dir, name);
    AUTO_BUF struct buf index = { 0 };
    AUTO_STRV struct strv submodules = { 0 };
    int r = git_read_file(path, MAX_INDEX_BYTES, &index);
    if (r >= 0 && !git_parse_submodules(buf_slice(&index), repository->hash_bytes, &submodules))
        r = -EBADMSG;
    note_failure(survey, r, path);
    buf_free(&index);
    STRV_EACH(submodule, &submodules) {
        AUTO_FREE char *top = path_join(repository->top, submodule);
        survey_top(survey, top);
    }
}

static void survey_worktrees(struct survey *survey, const char *common)
{
    AUTO_FREE char *records = path_join(common, "worktrees");
    AUTO_STRV struct strv names = { 0 };
    note_failure(survey, list_dir_at(AT_FDCWD, records, &names), records);
    STRV_EACH(name, &names) {
        AUTO_FREE char *record = path_join(records, name), *pointer = git_read_pointer(record, "gitdir", "");
        /* The records of those outside are read-only. */
        if (pointer && path_is_within(pointer, survey->workspace))
            survey_top(survey, dirname(pointer));
    }
}

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A submodule that is not checked out has its repository here, ready for the next `git submodule update`. */
static void survey_modules(struct survey *survey, const char *folder)
{
    AUTO_STRV struct strv names = { 0 };
    note_failure(survey, list_dir_at(AT_FDCWD, folder, &names), folder);
    survey->depth++;
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(folder, name), *real = realpath(path, NULL);
        if (!real || !is_first_visit(survey, "", real))
            continue;
        if (has_entry(real, "HEAD"))
            survey_top(survey, real);
        if (!has_entry(real, "HEAD") || !has_entry(real, "objects"))
            survey_modules(survey, real);
    }
    survey->depth--;
}

static void survey_repository(struct survey *survey, const char *top, const char *git_dir)
{
    if (!is_first_visit(survey, top, git_dir))
        return;
    struct repository repository = { .top = top, .git_dir = git_dir, .hash_bytes = 20 };
    AUTO_FREE char *common = git_read_pointer(git_dir, "commondir", "") ?: xstrdup(git_dir);
    AUTO_FREE char *config = path_join(common, "config"), *own_config = path_join(git_dir, "config.worktree");
    AUTO_FREE char *hooks = path_join(common, "hooks");
    AUTO_FREE char *remotes = path_join(common, "remotes"), *branches = path_join(common, "branches");
    survey_config(survey, &repository, config);
    survey_config(survey, &repository, own_config);
    record_folder(survey, "hook", hooks);
    record_folder(survey, "remote", remotes);
    record_folder(survey, "remote", branches);

    AUTO_STRV struct strv names = { 0 };
    note_failure(survey, list_dir_at(AT_FDCWD, git_dir, &names), git_dir);
    STRV_EACH(name, &names)
        if ((streq(name, "index") || after_prefix(name, "sharedindex.")) && may_go_on(survey))
            survey_index(survey, &repository, name);
    AUTO_FREE char *modules = path_join(git_dir, "modules");
    survey_modules(survey, modules);
    /* Noted, so that survey_modules() passes over a submodule that was found checked out. */
    if (is_first_visit(survey, "", common))
        survey_worktrees(survey, common);
    if (!streq(common, git_dir) && streq(strrchr(common, '/'), "/.git"))
        survey_top(survey, dirname(common));
}

/* Git takes the folder itself for a repository when its .git is missing or broken. */
static void survey_top(struct survey *survey, const char *top)
{
    AUTO_FREE char *real = may_go_on(survey) ? realpath(top, NULL) : NULL;
    if (!real)
        return;
    AUTO_FREE char *dot_git = path_join(real, ".git");
    AUTO_FREE char *git_dir = git_read_pointer(real, ".git", "gitdir: ") ?: realpath(dot_git, NULL);
    survey->depth++;
    if (git_dir)
        survey_repository(survey, real, git_dir);
    if (has_entry(real, "HEAD"))
        survey_repository(survey, real, real);
    survey->depth--;
}

bool survey_workspace(const char *workspace, json_t *found)
{
    AUTO_JSON json_t *seen = json_object();
    struct survey survey = { .workspace = workspace, .found = found, .seen = seen };
    survey_top(&survey, workspace);

    AUTO_STRV struct strv names = { 0 };
    note_failure(&survey, list_dir_at(AT_FDCWD, workspace, &names), workspace);
    STRV_EACH(name, &names) {
        AUTO_FREE char *child = path_join(workspace, name), *dot_git = path_join(child, ".git");
        if (access(dot_git, F_OK) == 0)
            survey_top(&survey, child);
    }
    AUTO_FREE char *text = xasprintf("cannot check all of %s: past the limit of repositories and settings", workspace);
    if (survey.cut_short)
        json_object_set_new(found, text, json_integer(monotonic_ms()));
    return !survey.cut_short && !survey.has_gaps && access(workspace, X_OK) == 0;
}
