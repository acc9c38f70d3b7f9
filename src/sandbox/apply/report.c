#include "sandbox/apply/report.h"

#include "base/alloc.h"
#include "base/text.h"
#include "sandbox/apply/left_out.h"

enum {
    LINES_SHOWN = 100,
};

char *report_names(const struct strv *names)
{
    AUTO_BUF struct buf text = { 0 };
    for (size_t i = 0; i < MIN(names->len, REPORT_NAMES_SHOWN); i++)
        buf_printf(&text, "%s%.200s", i > 0 ? ", " : "", names->items[i]);
    if (names->len > REPORT_NAMES_SHOWN)
        buf_printf(&text, " and %zu more", names->len - REPORT_NAMES_SHOWN);
    return buf_take(&text);
}

static void add_section(const char *title, const char *place, const struct strv *lines, struct buf *out)
{
    if (lines->len == 0)
        return;
    AUTO_FREE char *printable_place = text_printable(place);
    buf_printf(out, "%s %s:\n", title, printable_place);
    for (size_t i = 0; i < MIN(lines->len, LINES_SHOWN); i++) {
        AUTO_FREE char *line = text_printable(lines->items[i]);
        buf_printf(out, "  %s\n", line);
    }
    if (lines->len > LINES_SHOWN)
        buf_printf(out, "  and %zu more\n", lines->len - LINES_SHOWN);
}

int report_conflicts(const struct job *job, struct error *err)
{
    AUTO_BUF struct buf files = { 0 }, commits = { 0 };
    LIST_EACH(folder, &job->folders) {
        AUTO_STRV struct strv lines = { 0 };
        JSON_EACH(conflict, json_object_get(folder->files, "conflicts"))
            strv_add_owned(&lines,
                           xasprintf("%s: %s", json_get_text(conflict, "path"), json_get_text(conflict, "why")));
        add_section("Files in", folder->view->folder, &lines, &files);
    }
    LIST_EACH(plan, &job->plans)
        add_section("Commits in", plan->news->label, &plan->conflicts, &commits);
    if (files.len == 0 && commits.len == 0)
        return 0;
    const char *name = job->sandbox->name;
    AUTO_FREE char *for_commits =
        xasprintf(", or take its commits with 'kitbox fetch %s' and merge them with git", name);
    AUTO_FREE char *for_files = xasprintf(", drop the sandbox's side with 'kitbox undo %s -- PATH'", name);
    return error_refuse(err,
                        "the work of sandbox '%s' is in conflict with yours, so nothing was applied\n%s%s"
                        "Change one side and apply again%s, or apply other files with 'kitbox apply %s -- PATH...'%s",
                        name, buf_str(&files), buf_str(&commits), files.len > 0 ? for_files : "", name,
                        commits.len > 0 ? for_commits : "");
}

static void add_changes(const struct job_folder *folder, bool held, struct strv *lines)
{
    JSON_EACH(change, json_object_get(folder->files, "changes")) {
        const char *from = json_get_str(change, "from");
        if (json_get_bool(change, "held") == held)
            strv_add_owned(lines, xasprintf("%-9s%s%s%s%s", json_get_text(change, "change"), from ?: "",
                                            from ? " -> " : "", json_get_text(change, "path"),
                                            held ? " (your tools run this by themselves)" : ""));
    }
}

char *report_plan(const struct job *job)
{
    AUTO_BUF struct buf text = { 0 };
    LIST_EACH(folder, &job->folders) {
        AUTO_STRV struct strv lines = { 0 };
        if (job->request && job->request->include_held)
            add_changes(folder, true, &lines);
        add_changes(folder, false, &lines);
        add_section("Files in", folder->view->folder, &lines, &text);
    }
    LIST_EACH(plan, &job->plans) {
        add_section("Commits in", plan->news->label, &plan->lines, &text);
        add_section("Your tools run these by themselves, which are committed in", plan->news->label, &plan->held,
                    &text);
    }
    return buf_take(&text);
}

static void report_held(const struct job *job, const struct job_folder *folder)
{
    AUTO_STRV struct strv paths = { 0 };
    JSON_EACH(change, json_object_get(folder->files, "changes"))
        if (json_get_bool(change, "held") && !job->request->include_held)
            strv_add(&paths, json_get_text(change, "path"));
    AUTO_FREE char *names = report_names(&paths);
    if (paths.len > 0)
        notice(
            "held back, because your tools would run them by themselves: %s. Read them with 'kitbox diff %s', and take "
            "them with 'kitbox apply %s --include-held'",
            names, job->sandbox->name, job->sandbox->name);
}

static void report_held_commits(const struct job *job, const struct git_plan *plan)
{
    AUTO_FREE char *names = report_names(&plan->held), *printable = text_printable(names);
    if (plan->held.len > 0 && !plan->includes_held)
        notice("commits in %s wait, because they change what your tools would run by themselves: %s. Read them with "
               "git, and take them with 'kitbox apply %s --include-held'",
               plan->news->label, printable, job->sandbox->name);
}

static void report_skipped(const struct job_folder *folder)
{
    AUTO_STRV struct strv paths = { 0 };
    JSON_EACH(path, json_object_get(folder->files, "skipped"))
        strv_add(&paths, json_string_value(path) ?: "");
    AUTO_FREE char *names = report_names(&paths);
    if (paths.len > 0)
        notice("binary, ignored by git and changed on both sides, so they stay as you have them: %s", names);
}

static bool came_with_commits(const struct job *job, const struct job_folder *folder, const char *left_out)
{
    LIST_EACH(other, &job->folders) {
        STRV_EACH(path, &other->paths) {
            AUTO_FREE char *printable = text_printable(path);
            if (other->is_for_commits && other->view == folder->view && streq(after_prefix(left_out, printable), "/"))
                return true;
        }
    }
    return false;
}

static void report_left_out(const struct job *job, const struct job_folder *folder)
{
    AUTO_STRV struct strv changed = { 0 }, paths = { 0 };
    left_out_list_changed(job->sandbox, folder->view->folder, folder->files, &changed, &changed);
    STRV_EACH(path, &changed)
        if (!came_with_commits(job, folder, path))
            strv_add(&paths, path);
    AUTO_FREE char *names = report_names(&paths);
    if (paths.len > 0)
        notice("left out, as from a checkpoint: %s. To bring one, name it: 'kitbox apply %s -- PATH'", names,
               job->sandbox->name);
}

static bool is_at_or_below(const char *path, const char *folder)
{
    const char *rest = path ? after_prefix(path, folder) : NULL;
    return rest && (!*rest || *rest == '/');
}

static bool has_change_at(const struct job_folder *folder, const char *path)
{
    AUTO_FREE char *printable = text_printable(path);
    JSON_EACH(change, json_object_get(folder->files, "changes"))
        if (is_at_or_below(json_get_str(change, "path"), printable) ||
            is_at_or_below(json_get_str(change, "from"), printable))
            return true;
    return false;
}

void report_remains(const struct job *job)
{
    LIST_EACH(folder, &job->folders) {
        report_held(job, folder);
        report_skipped(folder);
        if (folder->is_for_commits)
            continue;
        STRV_EACH(path, &folder->paths)
            if (*path && !has_change_at(folder, path))
                notice("sandbox '%s' has no change to %s", job->sandbox->name, path);
        report_left_out(job, folder);
    }
    LIST_EACH(plan, &job->plans)
        report_held_commits(job, plan);
}

/* The folder is named, since the sandbox's name would mean its copy. A folder may have two, of which the later goes first. */
void report_checkpoints(const struct job *job)
{
    for (size_t i = job->folders.len; i-- > 0;) {
        const struct job_folder *folder = &job->folders.items[i];
        AUTO_FREE char *word = text_for_shell(folder->view->folder);
        if (folder->checkpoint > 0 && !folder->view->is_repository)
            notice("to take this back: kitbox undo %s --to %jd", word, (intmax_t)folder->checkpoint);
    }
}
