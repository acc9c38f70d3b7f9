#include "sandbox/sweep.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "caps/storage.h"
#include "image/store.h"
#include "image/template.h"
#include "sandbox/fork/layers.h"
#include "store/paths.h"
#include "store/record.h"
#include "store/state.h"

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

/* A note is a file that holds the absolute path of the temporary one. */
int sweep_note_temporary(const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int notes = dir_open(DIR_DATA, TEMPORARIES_FOLDER, &ignored);
    if (notes < 0)
        return notes;
    AUTO_FREE char *name = temporary_name("note");
    int note = temporary_open_at(notes, name, 0600);
    if (note < 0)
        return note;
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FREE char *absolute = path[0] == '/' || !cwd ? xstrdup(path) : path_join(cwd, path);
    write_all(note, absolute, strlen(absolute));
    return note;
}

static void sweep_noted(void)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_CLOSE int notes = open_and_list(DIR_DATA, TEMPORARIES_FOLDER, &names);
    STRV_EACH(name, &names) {
        AUTO_BUF struct buf path = { 0 };
        read_file_at(notes, name, PATH_MAX, &path);
        /*
         * A helper may go on writing for a moment after its command has died, and its file is then still locked. The
         * note must stay until the file is gone, or no later sweep would find that.
         */
        if (temporary_remove_abandoned(AT_FDCWD, buf_str(&path)) || access(buf_str(&path), F_OK) < 0)
            temporary_remove_abandoned(notes, name);
    }
}

/* Adds the paths below the data folder that no record accounts for. What cannot be told for sure is kept. */
static void find_strays(const char *id, const struct strv *entries, struct strv *strays)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int found = sandbox_load_settings(id, &sandbox, &ignored);
    if (found == 0) {
        strv_add_owned(strays, path_of_sandbox(id));
        return;
    }
    if (found < 0 || sandbox.settings_are_lost)
        return;

    AUTO_FREE char *present_root = path_of_root(&sandbox);
    STRV_EACH(entry, entries) {
        AUTO_FREE char *path = path_of_sandbox_file(id, entry);
        if (after_prefix(entry, ROOT_FOLDER_PREFIX) && !streq(path, present_root))
            strv_add(strays, path);
    }
}

void sweep_sandbox(const char *id)
{
    AUTO_FREE char *folder = path_of_sandbox(id);
    AUTO_STRV struct strv entries = { 0 }, suspects = { 0 }, strays = { 0 };
    AUTO_CLOSE int dir = open_and_list(DIR_DATA, folder, &entries);
    STRV_EACH(entry, &entries)
        temporary_remove_abandoned(dir, entry);
    find_strays(id, &entries, &suspects);
    if (dir < 0 || suspects.len == 0 || flock(dir, LOCK_EX | LOCK_NB) < 0)
        return;

    /* A create or recreate holds that lock while its folders have no record yet, and may just have finished. */
    find_strays(id, &entries, &strays);
    AUTO_ERROR struct error ignored = { 0 };
    STRV_EACH(path, &strays)
        layers_remove_owner(path, &ignored);
}

static void sweep(bool every_sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv ids = { 0 }, unrecorded = { 0 };
    AUTO_CLOSE int sandboxes = open_and_list(DIR_DATA, SANDBOXES_FOLDER, &ids);
    sandbox_unrecorded(&ids, &unrecorded, &ignored);
    const struct strv *to_sweep = every_sandbox ? &ids : &unrecorded;
    STRV_EACH(id, to_sweep)
        sweep_sandbox(id);
    if (every_sandbox)
        layers_sweep();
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
