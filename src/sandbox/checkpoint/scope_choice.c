/* The second half of scope.h: which checkpoint and which paths are meant. */
#include "base/fs.h"
#include "sandbox/checkpoint/scope.h"
#include "tree/records.h"

int scope_find_record(const json_t *records, const char *wanted, const char *folder, const json_t **ret,
                      struct error *err)
{
    uint64_t id = 0;
    *ret = slice_to_uint(slice_of(wanted), INT64_MAX, &id) ? records_find_id(records, (json_int_t)id) : NULL;
    JSON_EACH(record, records)
        if (streq(json_get_str(record, "name"), wanted))
            *ret = record;
    if (!*ret)
        return error_set(err, -ENOENT, "%s has no checkpoint '%s'; 'kitbox checkpoints' lists them", folder, wanted);
    return 0;
}

/* For a folder, an apply is a beginning like a run's. One that has had neither goes back to what the user took. */
static const json_t *find_beginning(const struct scope *scope, const json_t *records)
{
    const json_t *beginning = NULL, *manual = NULL;
    JSON_EACH(record, records) {
        const char *kind = json_get_str(record, "kind");
        if (scope->sandbox_id && !streq(json_get_str(record, "sandboxId"), scope->sandbox_id))
            continue;
        if (record_is_beginning(record) || streq(kind, CHECKPOINT_APPLY))
            beginning = record;
        if (streq(kind, CHECKPOINT_MANUAL))
            manual = record;
    }
    return beginning ?: manual;
}

/* A checkpoint that would equal the one before is not always recorded, so the newest up to that time stands for it. */
static const json_t *find_by_time(const json_t *records, json_int_t time_ms)
{
    const json_t *found = NULL;
    JSON_EACH(record, records)
        if (json_get_int(record, "time") <= time_ms && json_get_int(record, "time") >= json_get_int(found, "time"))
            found = record;
    return found;
}

static int find_first(const struct scope *scope, const json_t *records, const char *wanted, const json_t **ret,
                      struct error *err)
{
    const char *folder = scope->places.list.items[0].folder;
    if (wanted)
        return scope_find_record(records, wanted, folder, ret, err);
    *ret = find_beginning(scope, records);
    if (*ret)
        return 0;
    if (scope->sandbox.settings.no_checkpoint)
        return error_set(err, -ENOENT, "sandbox '%s' was made with --no-checkpoint", scope->sandbox.name);
    return error_set(err, -ENOENT, "%s has no checkpoint from such a start; 'kitbox checkpoints' lists others", folder);
}

/* An undo or an apply of several workspaces is undone in all of them, whichever is named. Tells whether it is one. */
static bool add_those_written_with(struct places *places, const json_t *record)
{
    const char *kind = json_get_str(record, "kind");
    if ((!streq(kind, CHECKPOINT_UNDO) && !streq(kind, CHECKPOINT_APPLY)) || json_get_str(record, "view"))
        return false;
    JSON_EACH(folder, json_object_get(record, "workspaces"))
        if (folder_index > 0 && json_is_string(folder))
            places_add_workspace(places, json_string_value(folder), NULL);
    return true;
}

int scope_choose_checkpoint(struct scope *scope, const char *wanted, struct error *err)
{
    struct places *places = &scope->places;
    if (!wanted && places->list.items[0].view >= 0)
        return 0;
    json_int_t time_ms = 0;
    bool is_of_a_write = false;
    for (size_t i = 0; i < places->list.len; i++) {
        AUTO_JSON json_t *records = NULL;
        int r = place_load_records(places, &places->list.items[i], &records, err);
        if (r < 0)
            return r;
        const json_t *record = find_by_time(records, time_ms);
        /* An undo or an apply takes a checkpoint wherever it writes. */
        if (is_of_a_write && json_get_int(record, "time") != time_ms)
            continue;
        r = i == 0 ? find_first(scope, records, wanted, &record, err) : 0;
        if (r < 0)
            return r;
        if (!record) {
            notice("warning: %s has no checkpoint from that time, and is passed over", places->list.items[i].folder);
            continue;
        }
        if (i == 0) {
            time_ms = json_get_int(record, "time");
            is_of_a_write = add_those_written_with(places, record);
        }
        places->list.items[i].checkpoint = json_get_int(record, "id");
        places->list.items[i].record = json_incref((json_t *)record);
        places_add_workspace(places, places->list.items[i].folder, json_get_str(record, "repository"));
    }
    for (size_t i = places->list.len; i-- > 0;)
        if (places->list.items[i].checkpoint == 0)
            places_remove(places, i);
    return 0;
}

static struct place *innermost_place(const struct places *places, const char *path)
{
    struct place *found = NULL;
    LIST_EACH(place, &places->list)
        if (!place_is_repository(place) && path_is_within(path, place->folder))
            if (!found || path_is_within(place->folder, found->folder))
                found = place;
    return found;
}

/*
 * As with git, a path starts at the current folder if that lies in the workspace. Otherwise it starts at its top. It
 * is taken by its text alone, since it may be gone or be a link by now.
 */
static int add_path(struct scope *scope, const char *path, struct error *err)
{
    const char *top = scope->places.list.items[0].folder;
    AUTO_FREE char *current = getcwd(NULL, 0), *named = scope->below ? path_join(top, scope->below) : xstrdup(top);
    AUTO_FREE char *absolute =
        path_follow_text(current && innermost_place(&scope->places, current) ? current : named, path);
    if (!innermost_place(&scope->places, absolute) && current)
        text_replace(&absolute, path_follow_text(current, path));
    struct place *place = innermost_place(&scope->places, absolute);
    if (!place || !*path)
        return error_set(err, -EINVAL, "'%s' does not lie in %s", path, top);
    const char *below = absolute + strlen(place->folder);
    strv_add(&place->paths, below + (*below == '/'));
    return 0;
}

int scope_choose_paths(struct scope *scope, const struct strv *paths, struct error *err)
{
    struct places *places = &scope->places;
    if (paths->len == 0 && !scope->below)
        return 0;
    if (paths->len == 0) {
        notice("this is only about %s, a part of %s", scope->below, places->list.items[0].folder);
        strv_add(&places->list.items[0].paths, scope->below);
    }
    STRV_EACH(path, paths) {
        int r = add_path(scope, path, err);
        if (r < 0)
            return r;
    }
    for (size_t i = places->list.len; i-- > 0;) {
        struct strv *own = &places->list.items[i].paths;
        if (own->len == 0)
            places_remove(places, i);
        else if (strv_contains(own, ""))
            strv_free(own);
    }
    return 0;
}
