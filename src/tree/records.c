#include "tree/records.h"

#include "base/alloc.h"
#include "base/fs.h"

enum {
    RECORD_LIMIT = 1 << 20
};

static char *path_of_record(const json_t *record)
{
    return xasprintf(STORE_RECORDS "/%08" JSON_INTEGER_FORMAT ".json", json_get_int(record, "id"));
}

int records_load(int store, json_t **ret, struct error *err)
{
    return records_load_newest(store, SIZE_MAX, ret, err);
}

int records_load_newest(int store, size_t most, json_t **ret, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(store, STORE_RECORDS, &names);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot list the checkpoints");
    AUTO_JSON json_t *records = json_array();
    for (size_t i = names.len - MIN(names.len, most); i < names.len; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *path = xasprintf(STORE_RECORDS "/%s", name);
        AUTO_BUF struct buf text = { 0 };
        r = read_file_at(store, path, RECORD_LIMIT, &text);
        if (r < 0 && r != -ENOENT)
            return error_code(err, r, "cannot read the checkpoint %s", name);
        AUTO_JSON json_t *record = json_loads(buf_str(&text), 0, NULL);
        if (json_get_int(record, "format") > CHECKPOINT_FORMAT)
            return error_set(err, -EPROTO, "a newer kitbox has made checkpoints of this folder; use that one");
        AUTO_FREE char *own_path = path_of_record(record);
        if (json_get_str(record, "tree") && streq(path, own_path))
            json_array_append(records, record);
    }
    *ret = take_ptr(&records);
    return 0;
}

int records_add(int store, json_t *records, json_t *record, struct error *err)
{
    json_int_t id = json_get_int(json_array_get(records, json_array_size(records) - 1), "id") + 1;
    json_object_set_new(record, "format", json_integer(CHECKPOINT_FORMAT));
    json_object_set_new(record, "id", json_integer(id));
    AUTO_FREE char *path = path_of_record(record), *text = json_canonical(record);
    int r = replace_file_at(store, path, slice_of(text), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot record the checkpoint");
    json_array_append(records, record);
    return 0;
}

int records_remove(int store, const json_t *record, struct error *err)
{
    AUTO_FREE char *path = path_of_record(record);
    return unlinkat(store, path, 0) < 0 && errno != ENOENT ? error_errno(err, "cannot remove a checkpoint") : 0;
}

bool record_is_of(const json_t *record, const char *view)
{
    return streq(json_get_text(record, "view"), view ?: "");
}

bool record_is_beginning(const json_t *record)
{
    const char *kind = json_get_str(record, "kind");
    return streq(kind, CHECKPOINT_START) || streq(kind, CHECKPOINT_RUN);
}

const json_t *records_find_id(const json_t *records, json_int_t id)
{
    JSON_EACH(record, records)
        if (json_get_int(record, "id") == id)
            return record;
    return NULL;
}

const json_t *records_newest(const json_t *records, const char *view)
{
    const json_t *newest = NULL;
    JSON_EACH(record, records)
        if (record_is_of(record, view))
            newest = record;
    return newest;
}

char *view_file(const char *view, const char *suffix)
{
    return xasprintf(STORE_VIEWS "/%s%s", view, suffix);
}
