#include "sandbox/sweep.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "caps/storage.h"
#include "image/store.h"
#include "image/template.h"
#include "sandbox/packages.h"
#include "secret/secrets.h"
#include "store/paths.h"
#include "store/state.h"

/* Each file in it holds the absolute path of a temporary file. */
#define NOTES "temporaries-v1"

static int open_and_list(enum dir_kind kind, const char *name, struct strv *names)
{
    AUTO_FREE char *base = dir_path(kind), *path = path_join(base, name);
    int dir = open_dir_at(AT_FDCWD, path);
    if (dir >= 0)
        list_dir_at(dir, ".", names);
    return dir;
}

static void sweep_temporaries(enum dir_kind kind, const char *folder)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_CLOSE int dir = open_and_list(kind, folder, &names);
    STRV_EACH(name, &names)
        temporary_remove_abandoned(dir, name);
}

int sweep_note_temporary(const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *name = temporary_name("note"), *cwd = getcwd(NULL, 0);
    AUTO_FREE char *absolute = path[0] == '/' || !cwd ? xstrdup(path) : path_join(cwd, path);
    AUTO_CLOSE int notes = dir_open(DIR_DATA, NOTES, &ignored);
    int note = notes < 0 ? notes : temporary_open_at(notes, name, 0600);
    if (note >= 0)
        write_all(note, absolute, strlen(absolute));
    return note;
}

static void sweep_noted(void)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_CLOSE int notes = open_and_list(DIR_DATA, NOTES, &names);
    STRV_EACH(name, &names) {
        AUTO_BUF struct buf path = { 0 };
        read_file_at(notes, name, PATH_MAX, &path);
        /* A helper may go on writing for a moment after its command has died. */
        if (temporary_remove_abandoned(AT_FDCWD, buf_str(&path)) || access(buf_str(&path), F_OK) < 0)
            temporary_remove_abandoned(notes, name);
    }
}

/* Whether the sandbox is in the state, or may be. `ret` gets its id, and its settings unless they are lost. */
static bool find_record(const char *id, struct sandbox *ret)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT settings FROM sandboxes WHERE id = ?", SQL_PARAMS(id), &rows, &ignored);
    AUTO_JSON json_t *settings = json_loads(json_get_text(json_array_get(rows, 0), "settings"), 0, NULL);
    ret->id = xstrdup(id);
    ret->settings_are_lost = settings_decode(settings, &ret->settings, &ignored) < 0;
    return r < 0 || json_array_size(rows) > 0;
}

/* Adds the paths below the data folder that no record accounts for. */
static void find_strays(const char *id, const struct strv *entries, struct strv *strays)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (!find_record(id, &sandbox))
        strv_add_owned(strays, xasprintf("sandboxes/%s", id));
    AUTO_FREE char *root = sandbox.settings_are_lost ? NULL : path_of_root(&sandbox);
    STRV_EACH(entry, entries)
        if (root && after_prefix(entry, "root-") && !streq(entry, strrchr(root, '/') + 1))
            strv_add_owned(strays, xasprintf("sandboxes/%s/%s", id, entry));
}

void sweep_sandbox(const char *id)
{
    AUTO_FREE char *folder = xasprintf("sandboxes/%s", id);
    AUTO_STRV struct strv entries = { 0 }, suspects = { 0 }, strays = { 0 };
    AUTO_CLOSE int dir = open_and_list(DIR_DATA, folder, &entries);
    STRV_EACH(entry, &entries)
        temporary_remove_abandoned(dir, entry);
    find_strays(id, &entries, &suspects);
    if (dir < 0 || suspects.len == 0 || flock(dir, LOCK_EX | LOCK_NB) < 0)
        return;

    find_strays(id, &entries, &strays);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", &ignored);
    STRV_EACH(path, &strays)
        idmap_remove_tree(data, path, &ignored);
}

static void sweep(bool every_sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv ids = { 0 }, unrecorded = { 0 };
    AUTO_CLOSE int sandboxes = open_and_list(DIR_DATA, "sandboxes", &ids);
    state_unrecorded("sandboxes", &ids, &unrecorded, &ignored);
    STRV_EACH(id, every_sandbox ? &ids : &unrecorded)
        sweep_sandbox(id);
    storage_sweep();
    store_sweep();
    sweep_noted();
    sweep_temporaries(DIR_DATA, TEMPLATE_FOLDER);
    sweep_temporaries(DIR_DATA, PACKAGES_FOLDER);
    sweep_temporaries(DIR_CONFIG, SECRET_FOLDER);
    if (sandboxes >= 0)
        state_keep_reserve();
}

void sweep_now(void)
{
    sweep(true);
}

void sweep_once(void)
{
    static bool done;
    if (!done)
        sweep(false);
    done = true;
}
