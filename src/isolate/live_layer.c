#include "isolate/live_layer.h"

#include <mntent.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"

enum {
    LIVE_FILE_LIMIT = 256 << 20
};

static char *below(const char *folder, const char *name)
{
    return *folder ? path_join(folder, name) : xstrdup(name);
}

static int open_child(int dir, const char *name)
{
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static bool is_opaque(int dir)
{
    char value = 0;
    return fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* No copy has the host's sockets, pipes and devices, and no view shows them. */
static bool holds_data(int dir, const char *name)
{
    struct stat st;
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode) || S_ISLNK(st.st_mode));
}

static int find_in(int copy, int host, const char *path, struct strv *paths)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(host, ".", &names);
    if (r < 0)
        return r;
    STRV_EACH(name, &names) {
        AUTO_FREE char *inner = below(path, name);
        AUTO_CLOSE int copied = open_child(copy, name);
        if (copied == -ENOENT && holds_data(host, name))
            strv_add(paths, inner);
        if (copied < 0 || is_opaque(copied))
            continue;
        AUTO_CLOSE int original = open_child(host, name);
        r = original < 0 ? 0 : find_in(copied, original, inner, paths);
        if (r < 0)
            return r;
    }
    return 0;
}

int live_find(int copy, int host, struct strv *paths)
{
    return find_in(copy, host, "", paths);
}

int live_write(int layer, const struct strv *paths)
{
    AUTO_BUF struct buf text = { 0 };
    STRV_EACH(path, paths) {
        buf_add_str(&text, path);
        buf_add_char(&text, '\0');
    }
    return replace_file_at(layer, LIVE_FILE, buf_slice(&text), 0600, true);
}

int live_read(int layer, struct strv *paths)
{
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(layer, LIVE_FILE, LIVE_FILE_LIMIT, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    for (struct slice rest = buf_slice(&text), path; slice_take_field(&rest, '\0', &path);)
        if (path.len > 0)
            strv_add_owned(paths, slice_dup(path));
    return 0;
}

/* `shown` maps a path to true if all of it shows, and to false if it only leads to one that does. */
static int mask_folder(int mask, int host, const char *path, const json_t *shown)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(host, ".", &names);
    if (r < 0)
        return r;
    STRV_EACH(name, &names) {
        AUTO_FREE char *inner = below(path, name);
        const json_t *whole = json_object_get(shown, inner);
        if (!whole && mknodat(mask, name, S_IFCHR, 0) < 0 && errno != EEXIST)
            return negative_errno();
        AUTO_CLOSE int original = json_is_false(whole) ? open_child(host, name) : -1;
        if (original < 0)
            continue;
        if (mkdirat(mask, name, 0700) < 0 && errno != EEXIST)
            return negative_errno();
        AUTO_CLOSE int masked = open_child(mask, name);
        r = masked < 0 ? masked : mask_folder(masked, original, inner, shown);
        if (r < 0)
            return r;
    }
    return 0;
}

int live_mask(int mask, int host, const struct strv *paths)
{
    AUTO_JSON json_t *shown = json_object();
    STRV_EACH(path, paths) {
        json_object_set_new_nocheck(shown, path, json_true());
        AUTO_FREE char *parent = xstrdup(path);
        for (char *slash; (slash = strrchr(parent, '/'));) {
            *slash = '\0';
            if (!json_object_get(shown, parent))
                json_object_set_new_nocheck(shown, parent, json_false());
        }
    }
    return mask_folder(mask, host, "", shown);
}

char *live_find_mount(const char *folder)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    char *found = NULL;
    for (const struct mntent *row; table && !found && (row = getmntent(table));)
        if (path_is_within(row->mnt_dir, folder) && !streq(row->mnt_dir, folder))
            found = xstrdup(row->mnt_dir);
    if (table)
        endmntent(table);
    return found;
}
