#include "isolate/handover.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "isolate/owners.h"

/* {started, uid, gid, folders: [{path, uid, gid}]}. It does not rest on the record, which may be damaged or replaced. */
#define NOTE "handover-v1.json"

enum {
    NOTE_LIMIT = 4 << 20
};

int handover_note(int dir, const struct isolate_spec *spec, time_t started, struct error *err)
{
    json_t *folders = json_array();
    for (const struct share *share = spec->shares; share < spec->shares + spec->share_count; share++)
        if (share->kind == SHARE_FOLDER && !share->read_only)
            json_array_append_new(folders, json_pack("{s:s, s:I, s:I}", "path", share->view.changes ?: share->source,
                                                     "uid", (json_int_t)share->uid, "gid", (json_int_t)share->gid));
    AUTO_JSON json_t *note =
        json_pack("{s:I, s:I, s:I, s:o}", "started", (json_int_t)started, "uid", (json_int_t)spec->map.uid.user, "gid",
                  (json_int_t)spec->map.gid.user, "folders", folders);
    AUTO_FREE char *text = json_canonical(note);
    int r = replace_file_at(dir, NOTE, slice_of(text), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot note that files are to be handed over");
    /* This starts the write without waiting for it, so a power cut finds the note as far along as the files. */
    AUTO_CLOSE int file = openat(dir, NOTE, O_WRONLY | O_CLOEXEC);
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int hand_over(const json_t *note, struct error *err)
{
    const json_t *folders = json_object_get(note, "folders");
    AUTO_FREE struct share *shares = xcalloc(json_array_size(folders) + 1, sizeof *shares);
    JSON_EACH(folder, folders)
        shares[folder_index] = (struct share){ .kind = SHARE_FOLDER,
                                               .source = (char *)json_get_text(folder, "path"),
                                               .uid = (uid_t)json_get_int(folder, "uid"),
                                               .gid = (gid_t)json_get_int(folder, "gid") };
    struct isolate_spec spec = { .shares = shares, .share_count = json_array_size(folders) };
    idmap_for_host((uint32_t)json_get_int(note, "uid"), (uint32_t)json_get_int(note, "gid"), &spec.map);
    return owners_settle(&spec, (time_t)json_get_int(note, "started"), err);
}

void handover_finish(int dir)
{
    AUTO_BUF struct buf text = { 0 };
    if (read_file_at(dir, NOTE, NOTE_LIMIT, &text) == -ENOENT)
        return;
    AUTO_JSON json_t *note = json_loads(buf_str(&text), 0, NULL);
    AUTO_ERROR struct error err = { 0 };
    int r = hand_over(note, &err);
    if (r < 0) {
        error_prepend(&err, "files that were made with sudo may still be another user's");
        error_print(&err);
        return;
    }
    unlinkat(dir, NOTE, 0);
}
