#include "git/values.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/slice.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_./"

/* A setting without "=" has a null value. */
typedef bool check_fn(const char *value);

static bool is_among(const char *value, const char *words)
{
    for (struct slice rest = slice_of(words ?: ""), word; value && slice_take_field(&rest, ' ', &word);)
        if (slice_is(word, value))
            return true;
    return false;
}

static bool is_boolean(const char *value)
{
    return !value || !*value || is_among(value, "true false yes no on off 1 0");
}

static bool is_text(const char *value)
{
    return value != NULL;
}

static bool is_number(const char *value)
{
    return value && *value && strlen(value) < 10 && !value[strspn(value, DIGITS)] && (value[0] != '0' || !value[1]);
}

static bool is_inner_path(const char *value)
{
    return value && *value && *value != '/' && !value[strspn(value, NAME_CHARACTERS "*")] && !strstr(value, "..");
}

static bool is_ref_pattern(const char *ref)
{
    AUTO_FREE char *framed = xasprintf("%s/", ref);
    return after_prefix(ref, "refs/") && is_inner_path(ref) && strchr(ref, '*') == strrchr(ref, '*') &&
           !strstr(framed, "//") && !strstr(framed, "/.") && !strstr(framed, "./") && !strstr(framed, ".lock/");
}

static bool is_refspec(const char *value)
{
    const char *colon = value ? strchr(value, ':') : NULL;
    if (!colon)
        return false;
    const char *start = value + (*value == '+');
    AUTO_FREE char *source = xstrndup(start, (size_t)(colon - start));
    return is_ref_pattern(source) && is_ref_pattern(colon + 1) && !strchr(source, '*') == !strchr(colon, '*');
}

static const struct preference {
    const char *pattern;
    check_fn *check;
    const char *words; /* other values */
} preferences[] = {
    { "advice.*", is_boolean },
    { "author.email", is_text },
    { "author.name", is_text },
    { "branch.*.description", is_text },
    { "branch.*.gh-merge-base", is_text },
    { "branch.*.merge", is_text },
    { "branch.*.rebase", is_boolean, "interactive merges" },
    { "branch.*.vscode-merge-base", is_text },
    { "branch.autosetupmerge", is_boolean, "always" },
    { "branch.autosetuprebase", NULL, "always local never remote" },
    { "color.branch", is_boolean, "always auto never" },
    { "color.diff", is_boolean, "always auto never" },
    { "color.status", is_boolean, "always auto never" },
    { "color.ui", is_boolean, "always auto never" },
    { "committer.email", is_text },
    { "committer.name", is_text },
    { "core.autocrlf", is_boolean, "input" },
    { "core.checkstat", NULL, "default minimal" },
    { "core.eol", NULL, "crlf lf native" },
    { "core.filemode", is_boolean },
    { "core.logallrefupdates", is_boolean, "always" },
    { "core.quotepath", is_boolean },
    { "core.safecrlf", is_boolean, "warn" },
    { "core.sparsecheckout", is_boolean },
    { "core.sparsecheckoutcone", is_boolean },
    { "core.untrackedcache", is_boolean, "keep" },
    { "extensions.worktreeconfig", is_boolean },
    { "fetch.prune", is_boolean },
    { "fetch.recursesubmodules", NULL, "false" },
    { "gc.auto", is_number },
    { "index.version", NULL, "2 3 4" },
    { "init.defaultbranch", is_inner_path },
    { "lfs.repositoryformatversion", NULL, "0" },
    { "maintenance.auto", is_boolean },
    { "merge.conflictstyle", NULL, "diff3 merge zdiff3" },
    { "merge.ff", is_boolean, "only" },
    { "pull.ff", is_boolean, "only" },
    { "pull.rebase", is_boolean, "interactive merges" },
    { "push.autosetupremote", is_boolean },
    { "rebase.autosquash", is_boolean },
    { "rebase.autostash", is_boolean },
    { "remote.*.fetch", is_refspec },
    { "remote.*.gh-resolved", is_text },
    { "remote.*.partialclonefilter", is_text },
    { "remote.*.promisor", is_boolean },
    { "remote.*.prune", is_boolean },
    { "remote.*.tagopt", NULL, "--no-tags --tags" },
    { "submodule.*.active", is_boolean },
    { "submodule.*.branch", is_text },
    { "submodule.active", is_inner_path },
    { "user.email", is_text },
    { "user.name", is_text },
};

static bool accepts(const struct preference *preference, const json_t *values)
{
    JSON_EACH(value, values) {
        const char *text = json_string_value(value);
        if (!is_among(text, preference->words) && !(preference->check && preference->check(text)))
            return false;
    }
    return true;
}

bool git_preference_is_valid(const char *name, const json_t *values)
{
    TABLE_EACH(preference, preferences)
        if (fnmatch(preference->pattern, name, 0) == 0)
            return accepts(preference, values);
    return false;
}
