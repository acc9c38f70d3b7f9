#include "isolate/stack.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"

enum {
    NAME_BYTES = 16,
    STACK_FILE_LIMIT = 64 << 10,
};

static bool is_layer_name(const char *name)
{
    return *name && strspn(name, "0123456789abcdef") == strlen(name);
}

int stack_read(const char *owner, struct strv *names, struct error *err)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    AUTO_FREE char *path = xasprintf("%s/%s/" STACK_FILE, data, owner);
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(AT_FDCWD, path, STACK_FILE_LIMIT, &text);
    if (r == -ENOENT || r == -ENOTDIR)
        return 0;
    if (r < 0)
        return error_code(err, r, "cannot read %s", path);
    size_t before = names->len;
    for (struct slice rest = slice_trim(buf_slice(&text)), line; slice_take_field(&rest, '\n', &line);) {
        strv_add_owned(names, slice_dup(line));
        if (!is_layer_name(names->items[names->len - 1]))
            return error_set(err, -EBADMSG, "%s is damaged", path);
    }
    return names->len > before ? 0 : error_set(err, -EBADMSG, "%s is damaged", path);
}

/* What an earlier writer left when it was killed. */
static void remove_abandoned(int dir)
{
    AUTO_STRV struct strv entries = { 0 };
    list_dir_at(dir, ".", &entries);
    STRV_EACH(entry, &entries)
        temporary_remove_abandoned(dir, entry);
}

int stack_write(const char *owner, const struct strv *names, struct error *err)
{
    AUTO_CLOSE int dir = dir_open(DIR_DATA, owner, err);
    if (dir < 0)
        return dir;
    if (names->len == 0)
        return 0;
    remove_abandoned(dir);
    AUTO_BUF struct buf text = { 0 };
    STRV_EACH(name, names)
        buf_printf(&text, "%s\n", name);
    int r = replace_file_at(dir, STACK_FILE, buf_slice(&text), 0600, true);
    return r < 0 ? error_code(err, r, "cannot write %s/" STACK_FILE, owner) : 0;
}

int stack_list_folders(const char *owner, struct strv *folders, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = stack_read(owner, &names, err);
    if (r < 0)
        return r;
    AUTO_FREE char *data = dir_path(DIR_DATA);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = xasprintf("%s/" FROZEN_FOLDER "/%s", data, name);
        AUTO_CLOSE int layer = open_dir_at(AT_FDCWD, path);
        if (layer < 0)
            return error_code(err, layer, "cannot open %s, which holds files of this sandbox", path);
        /* A fork that was killed before it had moved the files leaves an empty layer. */
        if (faccessat(layer, UPPER_FOLDER, F_OK, 0) == 0 || errno != ENOENT)
            strv_add_owned(folders, xasprintf(FROZEN_FOLDER "/%s/" UPPER_FOLDER, name));
    }
    return 0;
}

int stack_lock(int how, struct error *err)
{
    AUTO_CLOSE int frozen = dir_open(DIR_DATA, FROZEN_FOLDER, err);
    if (frozen < 0)
        return frozen;
    if (TEMP_FAILURE_RETRY(flock(frozen, how)) < 0)
        return error_errno(err, "cannot lock the frozen layers");
    return take_fd(&frozen);
}

int stack_make_layer(int frozen, char **ret_name, struct error *err)
{
    AUTO_FREE char *name = text_random_hex(NAME_BYTES);
    if (mkdirat(frozen, name, 0700) < 0 || fsync(frozen) < 0)
        return error_errno(err, "cannot make a frozen layer");
    *ret_name = take_ptr(&name);
    return 0;
}

/* Returns the locked FROZEN_FOLDER. */
static int push_empty(const char *owner, char **ret_name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = stack_read(owner, &names, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int frozen = stack_lock(LOCK_SH, err);
    if (frozen < 0)
        return frozen;
    r = stack_make_layer(frozen, ret_name, err);
    if (r < 0)
        return r;
    strv_add(&names, *ret_name);
    r = stack_write(owner, &names, err);
    return r < 0 ? r : take_fd(&frozen);
}

int stack_push(const char *owner, struct error *err)
{
    AUTO_FREE char *name = NULL;
    AUTO_CLOSE int frozen = push_empty(owner, &name, err);
    if (frozen < 0)
        return frozen;
    int layer = open_dir_at(frozen, name);
    return layer < 0 ? error_code(err, layer, "cannot open a frozen layer") : layer;
}

int stack_freeze(const char *owner, struct error *err)
{
    AUTO_CLOSE int dir = dir_open(DIR_DATA, owner, err);
    if (dir < 0)
        return dir;
    AUTO_FREE char *name = NULL;
    AUTO_CLOSE int frozen = push_empty(owner, &name, err);
    if (frozen < 0)
        return frozen;
    /* A folder can take the place of an empty one in one step. */
    if (renameat(dir, OVERLAY_FOLDER, frozen, name) < 0 || fsync(frozen) < 0)
        return error_errno(err, "cannot freeze %s", owner);
    return 0;
}
