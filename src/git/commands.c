#include "git/commands.h"

#include <fnmatch.h>

#include "base/alloc.h"

#define WORD_ENDS " \t\n'\";|&()<>`"

/* clang-format off */
static const char *const command_settings[] = {
    "core.askpass", "core.editor", "core.fsmonitor", "core.gitproxy", "core.pager", "core.sshcommand",
    "credential.*helper", "diff.*.command", "diff.*.textconv", "diff.external", "difftool.*.cmd", "filter.*.clean",
    "filter.*.process", "filter.*.smudge", "gpg.*program", "hook.*.command", "interactive.difffilter",
    "lfs.customtransfer.*.args", "lfs.customtransfer.*.path", "merge.*.driver", "mergetool.*.cmd", "pager.*",
    "remote.*.receivepack", "remote.*.uploadpack", "sequence.editor", "trailer.*.cmd", "trailer.*.command", NULL,
};
static const char *const script_names[] = { "*.bash", "*.cjs", "*.js", "*.mjs", "*.pl", "*.py", "*.rb", "*.sh", NULL };
/* clang-format on */

static bool is_one_of(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static void sort_word(const char *word, bool is_command, struct strv *programs, struct strv *arguments)
{
    const char *path = after_prefix(word, "$PWD/") ?: word;
    if (path[0] == '-' || strpbrk(path, "$%*="))
        return;
    bool has_folder = path != word || strchr(path, '/');
    if (is_command ? has_folder : is_one_of(script_names, path))
        strv_add(programs, path);
    else if (!is_command && (has_folder || strchr(path, '.')))
        strv_add(arguments, path);
}

void git_command_list_paths(const char *name, const char *value, struct strv *programs, struct strv *arguments)
{
    if (!value || !is_one_of(command_settings, name))
        return;
    const char *first = value + strspn(value, "!" WORD_ENDS);
    for (const char *at = first; *at; at += strspn(at, WORD_ENDS)) {
        AUTO_FREE char *word = xstrndup(at, strcspn(at, WORD_ENDS));
        /* As in "$(git rev-parse --show-toplevel)/tools/check". */
        bool follows_top = at > value && at[-1] == ')' && word[0] == '/';
        sort_word(word + follows_top, at == first, programs, arguments);
        at += strlen(word);
    }
}

bool git_is_lfs_setting(const char *name, const char *value)
{
    static const struct {
        const char *name, *value;
    } settings[] = {
        { "filter.lfs.clean", "git-lfs clean -- %f" },
        { "filter.lfs.process", "git-lfs filter-process" },
        { "filter.lfs.process", "git-lfs filter-process --skip" },
        { "filter.lfs.required", "true" },
        { "filter.lfs.smudge", "git-lfs smudge -- %f" },
        { "filter.lfs.smudge", "git-lfs smudge --skip -- %f" },
    };
    TABLE_EACH(setting, settings)
        if (streq(name, setting->name) && streq(value, setting->value))
            return true;
    return false;
}

/* Takes what a shell reads as plain text between double quotes. */
static void take_message(struct slice *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ '(),-./";
    for (struct slice letter; text->len > 0;) {
        if (slice_take_prefix(text, "\\n"))
            continue;
        if (!text->data[0] || !strchr(plain, text->data[0]))
            return;
        slice_take(text, 1, &letter);
    }
}

/* The message for a missing git-lfs differs between its versions. */
bool git_is_lfs_hook(const char *name, struct slice text)
{
    static const char *const hooks[] = { "post-checkout", "post-commit", "post-merge", "pre-push", NULL };
    if (!is_one_of(hooks, name) || !slice_take_prefix(&text, "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { "))
        return false;
    if (!slice_take_prefix(&text, "echo >&2 \"") && !slice_take_prefix(&text, "printf >&2 \"\\n%s\\n\\n\" \""))
        return false;
    take_message(&text);
    AUTO_FREE char *end = xasprintf("\"; exit 2; }\ngit lfs %s \"$@\"\n", name);
    return slice_is(text, end);
}
