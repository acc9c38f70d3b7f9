/* Making, removing and resolving names. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "base/account.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "init/sftp/calls.h"

int call_remove(const struct call *call)
{
    return call_result(unlink(call->path[0]));
}

int call_mkdir(const struct call *call)
{
    mode_t mode = call->attributes.present & HAS_MODE ? call->attributes.mode & ALLPERMS : ACCESSPERMS;
    return call_result(mkdir(call->path[0], mode));
}

int call_rmdir(const struct call *call)
{
    return call_result(rmdir(call->path[0]));
}

int call_posix_rename(const struct call *call)
{
    return call_result(rename(call->path[0], call->path[1]));
}

/* SFTP's own rename never replaces a file. Some filesystems do not know the flag for that. */
int call_rename(const struct call *call)
{
    int r = call_result(renameat2(AT_FDCWD, call->path[0], AT_FDCWD, call->path[1], RENAME_NOREPLACE));
    if (r != -EINVAL)
        return r;
    struct stat st;
    return lstat(call->path[1], &st) == 0 ? -EEXIST : call_posix_rename(call);
}

/* The draft has the link's name first. OpenSSH has always sent it last, and the other clients follow OpenSSH. */
int call_symlink(const struct call *call)
{
    return call_result(symlink(call->path[0], call->path[1]));
}

int call_hardlink(const struct call *call)
{
    return call_result(link(call->path[0], call->path[1]));
}

static int reply_with_name(const struct call *call, struct slice name)
{
    if (name.len >= PATH_MAX)
        return -ENAMETOOLONG;
    packet_add_u32(call->reply, 1);
    packet_add_string(call->reply, name);
    packet_add_string(call->reply, name);
    packet_add_attributes(call->reply, NULL);
    return PACKET_NAME;
}

int call_readlink(const struct call *call)
{
    char target[PATH_MAX];
    ssize_t len = readlink(call->path[0], target, sizeof target);
    return len < 0 ? negative_errno() : reply_with_name(call, (struct slice){ target, (size_t)len });
}

/* The last name may be missing: clients ask for the real path of what they are about to make. */
static int reply_with_real_path(const struct call *call, const char *path)
{
    char real[PATH_MAX];
    if (realpath(*path ? path : ".", real))
        return reply_with_name(call, slice_of(real));
    if (errno != ENOENT)
        return negative_errno();
    AUTO_FREE char *for_folder = xstrdup(path), *for_name = xstrdup(path);
    char folder[PATH_MAX];
    if (!realpath(dirname(for_folder), folder))
        return negative_errno();
    AUTO_FREE char *joined = xasprintf("%s/%s", streq(folder, "/") ? "" : folder, basename(for_name));
    return reply_with_name(call, slice_of(joined));
}

int call_realpath(const struct call *call)
{
    return reply_with_real_path(call, call->path[0]);
}

/* An empty name stands for our own user. Null if there is no such user. */
static char *find_home(const struct sftp *sftp, const char *user)
{
    if (!*user)
        return xstrdup(sftp->home);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_ACCOUNT struct account account = { 0 };
    return account_resolve(sftp->passwd, sftp->group, user, &account, &ignored) < 0 ? NULL : take_ptr(&account.home);
}

int call_expand_path(const struct call *call)
{
    const char *after_tilde = after_prefix(call->path[0], "~");
    if (!after_tilde)
        return call_realpath(call);
    AUTO_FREE char *user = xstrndup(after_tilde, strcspn(after_tilde, "/"));
    AUTO_FREE char *home = find_home(call->sftp, user);
    if (!home)
        return -ENOENT;
    AUTO_FREE char *path = xasprintf("%s%s", home, after_tilde + strlen(user));
    return reply_with_real_path(call, path);
}

int call_home_directory(const struct call *call)
{
    AUTO_FREE char *home = find_home(call->sftp, call->path[0]);
    return home ? reply_with_name(call, slice_of(home)) : -ENOENT;
}
