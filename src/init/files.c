#include "init/files.h"

#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <sys/fsuid.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "init/edit.h"
#include "init/user.h"

enum {
    EDITED_FILE_LIMIT = 16 << 20,
};

struct place {
    int dir;
    const char *name;
    int no_follow; /* O_NOFOLLOW when root is at work */
};

static int put_link(const struct place *place, const char *target)
{
    char present[PATH_MAX] = "";
    if (symlinkat(target, place->dir, place->name) == 0)
        return 1;
    int r = negative_errno();
    return readlinkat(place->dir, place->name, present, sizeof present - 1) > 0 && streq(present, target) ? 0 : r;
}

static int read_present(const struct place *place, struct buf *text, mode_t *mode)
{
    AUTO_CLOSE int fd = openat(place->dir, place->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC | place->no_follow);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    /* Root hands the result to the user, so it must not be made from a file that they could not read. */
    if (!S_ISREG(st.st_mode) || (place->no_follow && st.st_uid == 0 && !(st.st_mode & S_IROTH)))
        return S_ISREG(st.st_mode) ? -EACCES : -EINVAL;
    *mode = st.st_mode & 0777;
    return read_all(fd, EDITED_FILE_LIMIT, text);
}

/* Returns 1 when it has made a file. */
static int put(const struct place *place, const json_t *file)
{
    if (json_get_bool(file, "remove"))
        return unlinkat(place->dir, place->name, 0) < 0 && errno != ENOENT ? negative_errno() : 0;
    if (json_get_str(file, "link"))
        return put_link(place, json_get_str(file, "link"));
    if (json_get_bool(file, "keep") && faccessat(place->dir, place->name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0)
        return 0;

    mode_t mode = json_object_get(file, "mode") ? (mode_t)json_get_int(file, "mode") : 0600;
    const json_t *git_user = json_object_get(file, "gitUser");
    const char *begin = json_get_str(file, "begin"), *content = json_get_text(file, "content");
    AUTO_BUF struct buf old = { 0 }, text = { 0 };
    int r = begin || git_user ? read_present(place, &old, &mode) : 0;
    if (r < 0)
        return r;
    if (git_user)
        edit_git_user(buf_slice(&old), json_get_text(git_user, "name"), json_get_text(git_user, "email"), &text);
    else if (begin)
        edit_section(buf_slice(&old), begin, json_get_text(file, "end"), content, &text);
    else
        buf_add_str(&text, content);
    if (old.len > 0 && old.len == text.len && memcmp(old.data, text.data, old.len) == 0)
        return 0;
    r = replace_file_at(place->dir, place->name, buf_slice(&text), mode, false);
    return r < 0 ? r : 1;
}

static int put_as_user(const char *path, const json_t *file)
{
    /* Users link one agent's instructions to another's, and an edit keeps that. */
    bool edits = json_object_get(file, "begin") || json_object_get(file, "gitUser");
    AUTO_FREE char *real = edits ? realpath(path, NULL) : NULL, *parent = xstrdup(path);
    int r = json_get_bool(file, "remove") ? 0 : make_dirs(dirname(parent), 0755);
    return r < 0 ? r : put(&(struct place){ AT_FDCWD, real ?: path }, file);
}

/* Only root's own links are followed: the user could point one at a folder that is not theirs to write. */
static int descend(int dir, const char *name, const struct account *user)
{
    if (mkdirat(dir, name, 0755) == 0 && fchownat(dir, name, user->uid, user->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    struct stat st;
    bool roots = fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_uid == 0;
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (roots ? 0 : O_NOFOLLOW));
    return fd < 0 ? -EACCES : fd;
}

static int put_as_root(const char *path, const json_t *file, const struct account *user)
{
    const char *name = strrchr(path, '/');
    AUTO_CLOSE int dir = name ? open_dir_at(AT_FDCWD, "/") : -EINVAL;
    for (struct slice rest = { path, (size_t)(name - path) }, part; dir >= 0 && slice_take_field(&rest, '/', &part);) {
        AUTO_FREE char *folder = slice_dup(part);
        AUTO_CLOSE int above = take_fd(&dir);
        dir = descend(above, *folder ? folder : ".", user);
    }
    int r = dir < 0 ? dir : put(&(struct place){ dir, name + 1, O_NOFOLLOW }, file);
    if (r <= 0)
        return r;
    return fchownat(dir, name + 1, user->uid, user->gid, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno() : 0;
}

static void act_as(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
}

static int write_one(const struct account *user, const json_t *file, struct error *err)
{
    const char *given = json_get_text(file, "path"), *below_home = after_prefix(given, "~/");
    AUTO_FREE char *path = below_home ? xasprintf("%s/%s", user->home, below_home) : xstrdup(given);
    act_as(user->uid, user->gid);
    int r = put_as_user(path, file);
    act_as(geteuid(), getegid());
    if (r == -EACCES && geteuid() == 0)
        r = put_as_root(path, file, user);
    if (r >= 0)
        return 0;
    if (!json_get_str(file, "kit"))
        return error_code(err, r, "cannot write %s in the sandbox", path);
    return error_code(err, r, "cannot write %s for the Kit %s", path, json_get_str(file, "kit"));
}

int files_write(const json_t *request, struct error *err)
{
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, err);
    /* Where only one id is mapped, groups cannot be set, and there are none to set. */
    if (r == 0)
        (void)!setgroups(user.group_count, user.groups);
    JSON_EACH(file, json_object_get(request, "files"))
        if (r == 0)
            r = write_one(&user, file, err);
    return r;
}

int files_sync(UNUSED const json_t *request, struct error *err)
{
    AUTO_CLOSE int root = open_dir_at(AT_FDCWD, "/");
    return root < 0 || syncfs(root) < 0 ? error_errno(err, "cannot write the sandbox's root to disk") : 0;
}
