#include "workspace/watch.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/warnings.h"
#include "control/control.h"
#include "store/paths.h"
#include "workspace/survey.h"
#include "workspace/workspace.h"

/* What the last look found. It exists for as long as the watch lasts. */
enum {
    LINE_END_BYTES = 200
};

/* Only in the process that began the watch. A sandbox stays in a folder that is moved, and a descriptor follows it. */
static struct {
    json_t *descriptors; /* {path: descriptor} */
    json_t *found;
} at_start;

static char *baseline_path(const char *id)
{
    AUTO_FREE char *relative = path_of_sandbox_file(id, GIT_SURVEY_FILE);
    return path_in_data(relative);
}

static bool is_watched(const char *id)
{
    AUTO_FREE char *path = baseline_path(id);
    return access(path, F_OK) == 0;
}

static void list_watched(struct strv *ids)
{
    AUTO_FREE char *folder = path_in_data(SANDBOXES_FOLDER);
    AUTO_STRV struct strv all = { 0 };
    list_dir_at(AT_FDCWD, folder, &all);
    STRV_EACH(id, &all)
        if (is_watched(id))
            strv_add(ids, id);
}

/* The host's git never runs in a clone, and the sandbox cannot write to its original. */
static json_t *watched_folders(const struct sandbox *sandbox)
{
    json_t *folders = json_array();
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        if (!workspace->read_only && !settings_clone_workspace(&sandbox->settings, workspace_index))
            json_array_append_new(folders, json_string(workspace->path));
    return folders;
}

/* Tells each of `folders` from one that takes its path later. */
static json_t *identities_of(const json_t *folders)
{
    json_t *identities = json_array();
    JSON_EACH(folder, folders) {
        AUTO_FREE char *identity = workspace_identity(json_string_value(folder));
        json_array_append_new(identities, identity ? json_string(identity) : json_null());
    }
    return identities;
}

/* Returns whether it could look everywhere. */
static bool survey(const json_t *folders, json_t *found)
{
    bool whole = true;
    JSON_EACH(folder, folders)
        whole = survey_workspace(json_string_value(folder) ?: "", found) && whole;
    return whole;
}

static int store(const char *path, const json_t *found)
{
    AUTO_FREE char *text = json_canonical(found);
    return replace_file_at(AT_FDCWD, path, slice_of(text), 0600, false);
}

static bool continues_character(char c)
{
    return (c & 0xc0) == 0x80;
}

/* A long value must not scroll the warning away. The setting's name is at one end, and its file at the other. */
static char *shortened(const char *line)
{
    size_t len = strlen(line);
    if (len <= (size_t)2 * LINE_END_BYTES)
        return xstrdup(line);
    int head = LINE_END_BYTES;
    while (head > 0 && continues_character(line[head]))
        head--;
    const char *tail = line + len - LINE_END_BYTES;
    while (continues_character(*tail))
        tail++;
    return xasprintf("%.*s[...]%s", head, line, tail);
}

static void set_facts(json_t *warning, json_t *folders)
{
    json_object_set_new(warning, "facts",
                        json_pack("{s:O, s:o}", "folders", folders, "identities", identities_of(folders)));
}

json_t *watch_new_warning(const struct sandbox *sandbox, const struct strv *findings, size_t unlisted)
{
    json_t *details = json_array();
    for (size_t i = 0; i < MIN(findings->len, WARNING_MAX_DETAILS); i++) {
        AUTO_FREE char *line = shortened(findings->items[i]);
        json_array_append_new(details, json_string(line));
    }
    AUTO_FREE char *message =
        xasprintf("these were added or changed while sandbox '%s' ran, and can make git run programs on this host. "
                  "Look at them before you use git there:",
                  sandbox->name);
    json_t *warning = warnings_new(sandbox->id ?: "", sandbox->name, WATCH_WARNING, message);
    json_int_t omitted = (json_int_t)(findings->len + unlisted - json_array_size(details));
    json_object_update_new(warning, json_pack("{s:o, s:I}", "details", details, "omitted", omitted));
    AUTO_JSON json_t *folders = watched_folders(sandbox);
    if (sandbox->settings.workload)
        set_facts(warning, folders);
    return warning;
}

/* Returns whether there was any, or a negative errno if the warning could not be stored. */
static int warn_of_news(const struct sandbox *sandbox, const json_t *before, const json_t *now)
{
    AUTO_STRV struct strv news = { 0 };
    JSON_EACH_KEY(what, state, now)
        if (!json_equal(state, json_object_get(before, what)))
            strv_add(&news, what);
    if (news.len == 0)
        return 0;
    AUTO_JSON json_t *warning = watch_new_warning(sandbox, &news, 0);
    int r = warnings_add(warning);
    return r < 0 ? r : 1;
}

/* Against a damaged baseline everything is new. The baseline moves on only once the warning is safe. */
static int check(const struct sandbox *sandbox, bool last)
{
    AUTO_FREE char *path = baseline_path(sandbox->id);
    AUTO_BUF struct buf text = { 0 };
    if (read_file_at(AT_FDCWD, path, SIZE_MAX / 2, &text) == -ENOENT)
        return 0;
    AUTO_JSON json_t *before = json_loads(buf_str(&text), 0, NULL);
    AUTO_JSON json_t *folders = watched_folders(sandbox), *now = json_object();
    survey(folders, now);
    int news = warn_of_news(sandbox, before, now);
    if (news < 0)
        return news;
    if (last)
        unlink(path);
    else if (news > 0 || json_object_size(before) != json_object_size(now))
        store(path, now);
    return 0;
}

int watch_begin(const struct sandbox *sandbox, struct error *err)
{
    /* The last run may have been killed. If its warning cannot be stored, this run goes on from the same baseline. */
    if (check(sandbox, true) < 0)
        return 0;
    AUTO_FREE char *path = baseline_path(sandbox->id);
    AUTO_JSON json_t *folders = watched_folders(sandbox), *found = json_object();
    survey(folders, found);
    at_start.found = json_incref(found);
    at_start.descriptors = json_object();
    JSON_EACH(folder, folders) {
        const char *name = json_string_value(folder) ?: "";
        json_object_set_new(at_start.descriptors, name, json_integer(open(name, O_PATH | O_DIRECTORY | O_CLOEXEC)));
    }
    int r = store(path, found);
    return r < 0 ? error_code(err, r, "cannot write %s", path) : 0;
}

void watch_check(const struct sandbox *sandbox)
{
    check(sandbox, false);
}

/* `line` of a survey, as it read while the folder `place` was at `path`. */
static char *before_the_move(const char *line, const char *path, const char *place)
{
    AUTO_FREE char *old = text_printable(path), *new = text_printable(place);
    AUTO_FREE char *word = xasprintf(" %s/", new);
    const char *at = strstr(line, word);
    return at ? xasprintf("%.*s %s/%s", (int)(at - line), line, old, at + strlen(word)) : xstrdup(line);
}

static void check_if_moved(const struct sandbox *sandbox, const char *path, int folder)
{
    AUTO_FREE char *place = folder < 0 ? NULL : realpath(FD_PATH(folder), NULL);
    if (!place || streq(place, path))
        return;
    AUTO_JSON json_t *now = json_object(), *folders = json_pack("[s]", place);
    survey_workspace(place, now);
    AUTO_STRV struct strv news = { 0 };
    JSON_EACH_KEY(what, state, now) {
        AUTO_FREE char *was = before_the_move(what, path, place);
        if (!json_equal(state, json_object_get(at_start.found, was)))
            strv_add(&news, what);
    }
    if (news.len == 0)
        return;
    AUTO_JSON json_t *warning = watch_new_warning(sandbox, &news, 0);
    json_object_del(warning, "facts");
    if (folders)
        set_facts(warning, folders);
    warnings_add(warning);
}

void watch_end(const struct sandbox *sandbox)
{
    JSON_EACH_KEY(path, descriptor, at_start.descriptors)
        check_if_moved(sandbox, path, (int)json_integer_value(descriptor));
    check(sandbox, true);
}

void watch_catch_up(const struct sandbox *sandbox)
{
    if (!is_watched(sandbox->id))
        return;
    if (control_is_running(sandbox)) {
        check(sandbox, false);
        return;
    }
    /* No start can begin a new watch while we hold the folder's lock. Whoever else holds it does the check. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, &ignored);
    if (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0)
        check(sandbox, !control_is_running(sandbox));
}

void watch_catch_up_all(void)
{
    AUTO_STRV struct strv ids = { 0 };
    list_watched(&ids);
    STRV_EACH(id, &ids) {
        AUTO_ERROR struct error ignored = { 0 };
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        if (sandbox_load(id, &sandbox, &ignored) == 0)
            watch_catch_up(&sandbox);
    }
}

/* An object with a key for each line that the folders would give now, or null where not all of them can be read. */
static const json_t *current_lines(const json_t *folders, json_t *surveys)
{
    AUTO_FREE char *key = json_canonical(folders);
    if (!json_object_get(surveys, key)) {
        AUTO_JSON json_t *found = json_object(), *lines = json_object();
        bool whole = survey(folders, found);
        JSON_EACH_KEY(what, state, found) {
            AUTO_FREE char *line = shortened(what);
            json_object_set_new(lines, line, json_true());
        }
        json_object_set(surveys, key, whole ? lines : json_null());
    }
    const json_t *lines = json_object_get(surveys, key);
    return json_is_object(lines) ? lines : NULL;
}

enum cause watch_recheck(json_t *warning, json_t *surveys)
{
    const json_t *facts = json_object_get(warning, "facts"), *folders = json_object_get(facts, "folders");
    /* What was planted has moved with its folder, so a clean one at the same path proves nothing. */
    AUTO_JSON json_t *identities = identities_of(folders);
    if (!json_equal(identities, json_object_get(facts, "identities")) || json_get_int(warning, "omitted") > 0)
        return CAUSE_PRESENT;
    /* Before the survey: a sandbox may put a setting back and then stop. */
    AUTO_STRV struct strv watched = { 0 };
    list_watched(&watched);
    const json_t *lines = current_lines(folders, surveys);
    if (!lines)
        return CAUSE_PRESENT;
    json_t *details = json_object_get(warning, "details");
    for (size_t i = json_array_size(details); i-- > 0;)
        if (!json_object_get(lines, json_string_value(json_array_get(details, i)) ?: ""))
            json_array_remove(details, i);
    if (json_array_size(details) > 0)
        return CAUSE_PRESENT;
    return watched.len > 0 ? CAUSE_ABSENT : CAUSE_GONE;
}
