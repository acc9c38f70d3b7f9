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

static void describe_changes(const struct place *place, const json_t *result, struct buf *lines)
{
    AUTO_FREE char *folder = text_printable(place->folder), *counts = words_for_counts(result);
    if (place_is_repository(place)) {
        buf_printf(lines, "This takes back what was done to the repository %s, but not in its other work trees.\n",
                   folder);
        return;
    }
    buf_printf(lines, "This takes back these changes in %s%s (%s):\n", place->view >= 0 ? "the private copy of " : "",
               folder, *counts ? counts : "only git's own files");
    const json_t *changes = json_object_get(result, "changes");
    JSON_EACH(change, changes)
        buf_printf(lines, "  %-9s%s\n", json_get_text(change, "change"), json_get_text(change, "path"));
    if (json_array_size(changes) == SHOWN_CHANGES)
        buf_add_str(lines, "  ... 'kitbox diff --stat' lists them all\n");
}

/* Returns 0 if there is nothing to take back. */
static int ask(const struct places *places, struct error *err)
{
    AUTO_BUF struct buf lines = { 0 };
    LIST_EACH(place, &places->list) {
        AUTO_JSON json_t *result = NULL;
        AUTO_FREE char *folder = text_printable(place->folder);
        if (is_gone(place)) {
            buf_printf(&lines, "This brings back %s, which is gone.\n", folder);
            continue;
        }
        int r = call_undo(places, place, NULL, &result, err);
        if (r < 0)
            return r;
        if (json_get_bool(result, "differs"))
            describe_changes(place, result, &lines);
    }
    if (lines.len == 0)
        return 0;
    ui_show(lines.data);
    int r = ui_approve("this undo needs", err);
    return r < 0 ? r : 1;
}

static void tell_what_stays(const struct place *place, const json_t *result)
{
    AUTO_FREE char *omitted = words_for_uncovered(result);
    if (*omitted)
        notice("not covered in %s, and left as it is: %s", place->folder, omitted);
    JSON_EACH(path, json_object_get(result, "disarmed"))
        notice("%s dates from a time when a sandbox ran, so it comes back only as %s.disarmed", json_string_value(path),
               json_string_value(path));
}

static int undo_in_place(const struct places *places, const struct place *place, int64_t time_ms, json_t **ret,
                         struct error *err)
{
    int r = is_gone(place) ? make_dirs(place->folder, 0755) : 0;
    if (r < 0)
        return error_code(err, r, "cannot make %s", place->folder);
    json_t *record = place_new_record(places, place, CHECKPOINT_UNDO, time_ms);
    checkpoint_note_settled(record, place->folder, NULL);
    r = call_undo(places, place, record, ret, err);
    if (r < 0)
        return r;
    tell_what_stays(place, *ret);
    AUTO_FREE char *counts = words_for_counts(*ret);
    if (json_get_bool(*ret, "differs"))
        notice("taken back in %s%s: %s", place->view >= 0 ? "the private copy of " : "", place->folder,
               *counts && !place_is_repository(place) ? counts : "git's own files");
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
        notice("nothing has changed since then. 'kitbox checkpoints' lists earlier times, for --to");
    return MIN(r, 0);
}
