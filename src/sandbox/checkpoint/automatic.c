#include "sandbox/checkpoint/automatic.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/ui.h"
#include "sandbox/checkpoint/words.h"
#include "sandbox/report/notes.h"
#include "tree/records.h"
#include "workspace/checkpoint_store.h"

enum {
    SUMMARY_PATHS = 8,
    RECENT_RECORDS = 8,
};

static int cannot_take(const struct place *place, int code, struct error *err)
{
    return error_wrap(err, code, "no checkpoint of %s could be taken (--no-checkpoint does without)", place->folder);
}

int checkpoints_at_start(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->settings.no_checkpoint || sandbox->settings.is_private)
        return 0;
    AUTO_PLACES struct places places = { 0 };
    places_of_sandbox(sandbox, NULL, &places);
    int64_t now = realtime_ms();
    LIST_EACH(place, &places.list) {
        json_t *record = place_new_record(&places, place, CHECKPOINT_START, now);
        checkpoint_note_settled(record, place->folder, sandbox->id);
        struct checkpoint_call call =
            place_call(&places, place, json_pack("{s:s, s:o}", "op", "take", "record", record));
        int r = checkpoint_call(&call, NULL, err);
        /* A sandbox must start for its user to make room in it. A run tries again, and does not go on without. */
        if (r == -ENOSPC || r == -EDQUOT)
            notice("warning: the disk has no room for a checkpoint of %s, so nothing done now can be undone",
                   place->folder);
        else if (r < 0)
            return cannot_take(place, r, err);
        error_clear(err);
    }
    return 0;
}

/* The last few of a shared folder's checkpoints, among which is the one that a start has just taken. May be null. */
static json_t *load_recent(const struct place *place)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int store = place->view < 0 ? checkpoint_store_open(place->folder, false, &ignored) : -1;
    json_t *records = NULL;
    if (store >= 0)
        records_load_newest(store, RECENT_RECORDS, &records, &ignored);
    return records;
}

static void name_omissions(const char *folder, const json_t *record)
{
    AUTO_FREE char *subject = xasprintf("checkpoints of %s", folder), *omitted = words_for_uncovered(record);
    if (*omitted)
        note_once(subject, "checkpoints of %s leave out %s", folder, omitted);
    else
        note_withdraw(subject);
}

void checkpoints_name_omissions(const struct sandbox *sandbox)
{
    if (sandbox->settings.no_checkpoint || sandbox->settings.is_private)
        return;
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        if (streq(workspace->path, "/") && !workspace->read_only)
            note_once("checkpoints of /", "the workspace / gets no checkpoints, so nothing in it can be undone");
    AUTO_PLACES struct places places = { 0 };
    places_of_sandbox(sandbox, NULL, &places);
    LIST_EACH(place, &places.list) {
        AUTO_JSON json_t *records = load_recent(place);
        name_omissions(place->folder, records_newest(records, NULL));
    }
}

/* Returns the id of the checkpoint that this sandbox's start took since `began_ms`, or 0. */
static json_int_t find_fresh_start(const struct places *places, const struct place *place, int64_t began_ms)
{
    AUTO_JSON json_t *records = load_recent(place);
    JSON_EACH(record, records)
        if (streq(json_get_str(record, "kind"), CHECKPOINT_START) && json_get_int(record, "time") >= began_ms &&
            json_get_int(record, "time") <= realtime_ms() &&
            streq(json_get_str(record, "sandboxId"), places->sandbox->id))
            return json_get_int(record, "id");
    return 0;
}

static int begin_in_place(const struct places *places, const struct place *place, int64_t began_ms, int64_t now_ms,
                          json_t *begun, struct error *err)
{
    json_int_t id = find_fresh_start(places, place, began_ms);
    if (id == 0) {
        json_t *record = place_new_record(places, place, CHECKPOINT_RUN, now_ms);
        struct checkpoint_call call =
            place_call(places, place, json_pack("{s:s, s:o}", "op", "take", "record", record));
        AUTO_JSON json_t *result = NULL;
        int r = checkpoint_call(&call, &result, err);
        if (r < 0)
            return cannot_take(place, r, err);
        id = json_get_int(result, "checkpoint");
    }
    json_object_set_new(begun, place->folder, json_integer(id));
    return 0;
}

int checkpoints_begin_run(const struct sandbox *sandbox, int64_t began_ms, json_t **ret, struct error *err)
{
    if (sandbox->settings.no_checkpoint)
        return 0;
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    int r = private_views_open(sandbox, &views, err);
    if (r < 0)
        return r;
    AUTO_PLACES struct places places = { 0 };
    places_of_sandbox(sandbox, &views, &places);
    *ret = json_object();
    int64_t now = realtime_ms();
    LIST_EACH(place, &places.list) {
        r = begin_in_place(&places, place, began_ms, now, *ret, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void add_remedy(struct buf *line, const struct places *places)
{
    const char *name = places->sandbox->name;
    if (places->sandbox->settings.is_private)
        buf_printf(line, ". 'kitbox diff %s' shows it, and 'kitbox apply %s' brings it over", name, name);
    else
        buf_printf(line, ". 'kitbox diff %s' shows it, and 'kitbox undo %s' takes it back", name, name);
}

/* One line for all the places, in which what the host would run comes first. */
static char *tell_of_changes(const struct places *places, const json_t *results, bool quiet)
{
    AUTO_BUF struct buf held = { 0 }, changed = { 0 }, omitted = { 0 };
    LIST_EACH(place, &places->list) {
        const json_t *result = json_array_get(results, place_index);
        AUTO_FREE char *names = words_for_held(result), *counts = words_for_counts(result);
        AUTO_FREE char *left_out = words_for_uncovered(result);
        AUTO_FREE char *where = place_index > 0 ? xasprintf(" in %s", place->folder) : xstrdup("");
        if (place_is_repository(place))
            continue;
        if (*names)
            buf_printf(&held, "%s%s%s", held.len > 0 ? "; " : "", names, where);
        if (*counts)
            buf_printf(&changed, "%s%s%s", changed.len > 0 ? "; " : "", counts, where);
        if (*left_out)
            buf_printf(&omitted, "%s%s%s", omitted.len > 0 ? "; " : "", left_out, where);
    }
    if (changed.len == 0 || (quiet && held.len == 0))
        return NULL;
    AUTO_BUF struct buf line = { 0 };
    if (held.len > 0)
        buf_printf(&line, "look at %s, which tools on this host run by themselves; ", held.data);
    buf_printf(&line, "changed %sduring this run: %s",
               places->sandbox->settings.is_private ? "in the private copy " : "", changed.data);
    if (omitted.len > 0)
        buf_printf(&line, "; not covered: %s", omitted.data);
    add_remedy(&line, places);
    ui_make_legible();
    notice("%s", line.data);
    return held.len > 0 ? xstrdup(line.data) : NULL;
}

static int end_in_places(const struct sandbox *sandbox, const json_t *begun, bool quiet, char **ret_alert,
                         struct error *err)
{
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    int r = private_views_open(sandbox, &views, err);
    if (r < 0)
        return r;
    AUTO_PLACES struct places places = { 0 };
    places_of_sandbox(sandbox, &views, &places);
    AUTO_JSON json_t *results = json_array();
    int64_t now = realtime_ms();
    LIST_EACH(place, &places.list) {
        json_t *request = json_pack("{s:s, s:b, s:I, s:i, s:o}", "op", "take", "onlyIfChanged", true, "since",
                                    json_get_int(begun, place->folder), "most", SUMMARY_PATHS, "record",
                                    place_new_record(&places, place, CHECKPOINT_END, now));
        struct checkpoint_call call = place_call(&places, place, request);
        json_t *result = NULL;
        r = checkpoint_call(&call, &result, err);
        if (r < 0)
            return error_wrap(err, r, "%s", place->folder);
        json_array_append_new(results, result);
    }
    *ret_alert = tell_of_changes(&places, results, quiet);
    return 0;
}

char *checkpoints_end_run(const struct sandbox *sandbox, const json_t *begun, bool quiet)
{
    AUTO_ERROR struct error err = { 0 };
    char *alert = NULL;
    if (json_object_size(begun) > 0 && end_in_places(sandbox, begun, quiet, &alert, &err) < 0)
        notice("warning: cannot tell what this run has changed; try 'kitbox diff %s' (%s)", sandbox->name, err.message);
    return alert;
}
