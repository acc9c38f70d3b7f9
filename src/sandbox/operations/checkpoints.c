/* Taking, listing and removing checkpoints by hand. */
#include "base/clock.h"
#include "base/text.h"
#include "sandbox/checkpoint/scope.h"
#include "sandbox/checkpoint/words.h"
#include "sandbox/kitbox.h"
#include "tree/records.h"
#include "workspace/checkpoint_store.h"

enum {
    MAX_NAME_BYTES = 100
};

static int check_name(const char *name, struct error *err)
{
    AUTO_FREE char *printable = text_printable(name);
    if (!name[strspn(name, "0123456789")] || name[0] == '-' || strlen(name) > MAX_NAME_BYTES || !streq(printable, name))
        return error_set(err, -EINVAL,
                         "a checkpoint's name is printable text of up to %d bytes, and neither a number nor an option",
                         MAX_NAME_BYTES);
    return 0;
}

static int take_in_place(const struct places *places, const struct place *place, const char *name, int64_t time_ms,
                         json_t **ret, struct error *err)
{
    json_t *record = place_new_record(places, place, CHECKPOINT_MANUAL, time_ms);
    if (name)
        json_object_set_new(record, "name", json_string(name));
    checkpoint_note_settled(record, place->folder, NULL);
    struct checkpoint_call call = place_call(places, place, json_pack("{s:s, s:o}", "op", "take", "record", record));
    int r = checkpoint_call(&call, ret, err);
    if (r < 0)
        return error_wrap(err, r, "cannot take a checkpoint of %s", place->folder);
    AUTO_FREE char *omitted = words_for_uncovered(*ret);
    if (*omitted)
        notice("the checkpoint of %s leaves out %s", place->folder, omitted);
    return 0;
}

int kitbox_take_checkpoint(const char *operand, const char *name, int64_t *ret_id, struct error *err)
{
    int r = name ? check_name(name, err) : 0;
    if (r < 0)
        return r;
    AUTO_SCOPE struct scope scope = SCOPE_INIT;
    r = scope_find(operand, SCOPE_TO_TAKE, &scope, err);
    if (r < 0)
        return r;
    int64_t now = realtime_ms();
    LIST_EACH(place, &scope.places.list) {
        /* Several work trees share a git folder, and each may use a name. There it only keeps the checkpoint from expiring. */
        AUTO_FREE char *own_name = name && place_index > 0 ? xasprintf("%s@%jd", name, (intmax_t)now) : NULL;
        AUTO_JSON json_t *result = NULL;
        r = take_in_place(&scope.places, place, own_name ?: name, now, &result, err);
        if (r < 0)
            return r;
        if (place_index == 0)
            *ret_id = json_get_int(result, "checkpoint");
    }
    return 0;
}

static json_t *describe(const json_t *record, const char *folder)
{
    AUTO_FREE char *created = text_utc((time_t)(json_get_int(record, "time") / 1000));
    return json_pack("{s:I, s:s?, s:s, s:s, s:s?, s:s, s:b, s:I, s:O?}", "id", json_get_int(record, "id"), "name",
                     json_get_str(record, "name"), "kind", json_get_text(record, "kind"), "created", created, "sandbox",
                     json_get_str(record, "sandbox"), "folder", folder, "private", json_get_str(record, "view") != NULL,
                     "bytes", json_get_int(record, "added"), "uncovered", json_object_get(record, "uncovered"));
}

int kitbox_list_checkpoints(const char *operand, json_t **ret, struct error *err)
{
    AUTO_SCOPE struct scope scope = SCOPE_INIT;
    AUTO_JSON json_t *records = NULL;
    int r = scope_find(operand, SCOPE_TO_LIST, &scope, err);
    if (r == 0)
        r = place_load_records(&scope.places, scope.places.list.items, &records, err);
    if (r < 0 && r != -ENOMSG)
        return r;
    error_clear(err);
    *ret = json_array();
    JSON_EACH(record, records)
        json_array_append_new(*ret, describe(record, scope.places.list.items[0].folder));
    return 0;
}

static int remove_record(const struct places *places, const struct place *place, const json_t *record,
                         struct error *err)
{
    AUTO_FREE char *view = place->view >= 0 ? checkpoint_view_name(places->sandbox->id, place->folder) : NULL;
    AUTO_CLOSE int store = view ? checkpoint_store_open_for_view(place->folder, view, err)
                                : checkpoint_store_open(place->folder, false, err);
    if (store < 0)
        return store;
    int r = records_remove(store, record, err);
    if (r < 0)
        return r;
    return checkpoint_call(
        &(struct checkpoint_call){ json_pack("{s:s}", "op", "expire"), place->folder, .store = store }, NULL, err);
}

/* Those of the other places go only if they were taken with it, and were not just standing in for one. */
static int remove_one(struct scope *scope, const char *wanted, struct error *err)
{
    int r = scope_choose_checkpoint(scope, wanted, err);
    if (r < 0)
        return r;
    json_int_t time_ms = 0;
    LIST_EACH(place, &scope->places.list) {
        AUTO_JSON json_t *records = NULL;
        r = place_load_records(&scope->places, place, &records, err);
        const json_t *record = records_find_id(records, place->checkpoint);
        if (place_index == 0)
            time_ms = json_get_int(record, "time");
        if (record && json_get_int(record, "time") == time_ms)
            r = remove_record(&scope->places, place, record, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int kitbox_remove_checkpoints(const char *operand, const char *wanted, struct error *err)
{
    AUTO_SCOPE struct scope scope = SCOPE_INIT;
    int r = scope_find(operand, SCOPE_TO_LIST, &scope, err);
    if (r < 0)
        return r;
    if (scope.below)
        return error_set(err, -EINVAL, "the checkpoints are those of %s; name that folder",
                         scope.places.list.items[0].folder);
    return wanted ? remove_one(&scope, wanted, err) : checkpoint_store_remove(scope.places.list.items[0].folder, err);
}
