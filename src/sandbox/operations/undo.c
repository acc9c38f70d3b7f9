/* Taking a workspace back to a checkpoint, or a private one to what the host has. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "sandbox/apply/state.h"
#include "sandbox/checkpoint/scope.h"
#include "sandbox/checkpoint/words.h"
#include "sandbox/kitbox.h"
#include "tree/records.h"

enum {
    SHOWN_CHANGES = 20
};

static int call_undo(const struct places *places, const struct place *place, json_t *record, json_t **ret,
                     struct error *err)
{
    json_t *request = json_pack("{s:s, s:b, s:i, s:b, s:o*}", "op", "undo", "dryRun", !record, "most", SHOWN_CHANGES,
                                "printable", true, "record", record);
    json_object_set_new(request, "othersFollow", json_boolean(place == places->list.items && places->list.len > 1));
    if (place->checkpoint > 0)
        json_object_set_new(request, "to", json_integer(place->checkpoint));
    struct checkpoint_call call = place_call(places, place, request);
    int r = checkpoint_call(&call, ret, err);
    return r < 0 ? error_wrap(err, r, "cannot undo in %s", place->folder) : 0;
}

static bool is_gone(const struct place *place)
{
    struct stat st;
    return place->view < 0 && lstat(place->folder, &st) < 0 && errno == ENOENT;
}

/* The user must be able to see that it is not the time that they meant. */
static char *describe_time(const struct place *place)
{
    if (!place->record)
        return xstrdup("what the host has");
    AUTO_FREE char *time = text_utc((time_t)(json_get_int(place->record, "time") / 1000));
    const char *sandbox = json_get_str(place->record, "sandbox");
    return xasprintf("checkpoint %" JSON_INTEGER_FORMAT " (%s%s%s, %s)", place->checkpoint,
                     json_get_text(place->record, "kind"), sandbox ? " of " : "", sandbox ?: "", time);
}

static void describe_changes(const struct place *place, const json_t *result, struct buf *lines)
{
    AUTO_FREE char *folder = text_printable(place->folder), *counts = words_for_counts(result),
                   *time = describe_time(place);
    if (place_is_repository(place)) {
        buf_printf(lines, "The repository %s goes back too. Its new refs and other work trees stay.\n", folder);
        return;
    }
    buf_printf(lines, "%s%s goes back to %s.\nThat takes back these changes (%s):\n",
               place->view >= 0 ? "The private copy of " : "", folder, time,
               *counts ? counts : "only to git's own files");
    const json_t *changes = json_object_get(result, "changes");
    JSON_EACH(change, changes)
        buf_printf(lines, "  %-9s%s\n", json_get_text(change, "change"), json_get_text(change, "path"));
    if (json_array_size(changes) == SHOWN_CHANGES)
        buf_add_str(lines, "  ... 'kitbox diff --stat' lists them all\n");
    JSON_EACH(path, json_object_get(result, "lost"))
        buf_printf(lines, "%s was left out of the checkpoint, and cannot be brought back.\n", json_string_value(path));
}

static void tell_what_stays(const struct place *place, const json_t *result)
{
    AUTO_FREE char *omitted = words_for_uncovered(result);
    if (*omitted)
        notice("not covered in %s, and not touched: %s", place->folder, omitted);
    JSON_EACH(path, json_object_get(result, "lost"))
        notice("warning: %s has been changed or deleted, and cannot be brought back", json_string_value(path));
    JSON_EACH(move, json_object_get(result, "moved"))
        notice("%s stays, since it seems to be %s under another name; move it back yourself",
               json_get_text(move, "path"), json_get_text(move, "from"));
    JSON_EACH(path, json_object_get(result, "disarmed"))
        notice("%s dates from a time when a sandbox ran, so it comes back only as %s.disarmed", json_string_value(path),
               json_string_value(path));
}

/* Returns 0 if there is nothing to take back. */
static int ask(const struct places *places, struct error *err)
{
    AUTO_BUF struct buf lines = { 0 };
    LIST_EACH(place, &places->list) {
        AUTO_JSON json_t *result = NULL;
        AUTO_FREE char *folder = text_printable(place->folder);
        if (is_gone(place)) {
            buf_printf(&lines, "This brings back %s, which is gone. If you have moved it, run the undo there.\n",
                       folder);
            continue;
        }
        int r = call_undo(places, place, NULL, &result, err);
        if (r < 0)
            return r;
        if (json_get_bool(result, "differs"))
            describe_changes(place, result, &lines);
        else
            tell_what_stays(place, result);
    }
    if (lines.len == 0)
        return 0;
    ui_show(lines.data);
    int r = ui_approve("this undo needs", err);
    return r < 0 ? r : 1;
}

/* Root gives it back to its owner. */
static int make_again(const struct place *place)
{
    const json_t *owner = json_object_get(place->record, "owner");
    int r = make_dirs(place->folder, 0755);
    if (r < 0 || !owner)
        return r;
    uid_t uid = (uid_t)json_integer_value(json_array_get(owner, 0));
    gid_t gid = (gid_t)json_integer_value(json_array_get(owner, 1));
    return lchown(place->folder, uid, gid) < 0 ? negative_errno() : 0;
}

static int undo_in_place(const struct places *places, const struct place *place, int64_t time_ms, json_t **ret,
                         struct error *err)
{
    int r = is_gone(place) ? make_again(place) : 0;
    if (r < 0)
        return error_code(err, r, "cannot make %s", place->folder);
    json_t *record = place_new_record(places, place, CHECKPOINT_UNDO, time_ms);
    checkpoint_note_settled(record, place->folder, NULL);
    r = call_undo(places, place, record, ret, err);
    if (r < 0)
        return r;
    tell_what_stays(place, *ret);
    AUTO_FREE char *counts = words_for_counts(*ret), *time = describe_time(place);
    if (json_get_bool(*ret, "differs"))
        notice("%s%s is back at %s, without these changes: %s", place->view >= 0 ? "the private copy of " : "",
               place->folder, time, *counts && !place_is_repository(place) ? counts : "those to git's own files");
    return 0;
}

/* Returns whether it changed anything. */
static int undo_in_places(const struct places *places, struct error *err)
{
    int64_t now = realtime_ms();
    json_int_t way_back = 0;
    bool has_changed = false;
    LIST_EACH(place, &places->list) {
        AUTO_JSON json_t *result = NULL;
        int r = undo_in_place(places, place, now, &result, err);
        if (r < 0)
            return r;
        way_back = way_back ?: json_get_int(result, "checkpoint");
        has_changed = has_changed || json_get_bool(result, "differs");
    }
    const struct place *first = places->list.items;
    AUTO_FREE char *operand = text_for_shell(first->view >= 0 ? places->sandbox->name : first->folder);
    if (has_changed)
        notice("to undo this: kitbox undo %s --to %" JSON_INTEGER_FORMAT, operand, way_back);
    return has_changed;
}

int kitbox_undo(const struct undo_request *request, struct error *err)
{
    AUTO_SCOPE struct scope scope = SCOPE_INIT;
    int r = scope_find(request->operand, request->to ? SCOPE_TO_LIST : SCOPE_TO_COMPARE, &scope, err);
    if (r < 0)
        return r;
    r = scope_choose_checkpoint(&scope, request->to, err);
    if (r < 0)
        return r;
    r = scope_choose_paths(&scope, request->paths, err);
    if (r < 0)
        return r;
    r = request->yes ? 1 : ask(&scope.places, err);
    if (r > 0)
        r = undo_in_places(&scope.places, err);
    /* The host's refs, which a private copy now has, are not the sandbox's work. */
    if (r > 0 && !request->to && request->paths->len == 0 && !scope.below)
        return git_states_mark_present(&scope.sandbox, &scope.views, err);
    if (r == 0)
        notice("there is nothing to take back. 'kitbox checkpoints' lists earlier times, for --to");
    return MIN(r, 0);
}
