/* The server's requests, one function for each. OpenSSH's file PROTOCOL defines the extensions among them. */
#pragma once

#include "init/sftp/packet.h"
#include "init/sftp/server.h"

/* The arguments of a request. server.c has a table of which each one takes, and has read them. */
struct call {
    struct sftp *sftp;
    char *path[2];
    struct handle *handle[2];
    uint64_t number[3];
    struct slice bytes[2];
    struct attributes attributes;
    struct buf *reply; /* gets what follows the reply's type and id */
};

/* A function returns the type of its reply, 0 for plain success, or a negative errno. This one is the end of a file. */
#define CALL_AT_END (-ENODATA)

static inline int call_result(int returned)
{
    return returned < 0 ? negative_errno() : 0;
}

/* handles.c */
int handle_release(struct handle *handle);
int call_open(const struct call *call);
int call_opendir(const struct call *call);
int call_close(const struct call *call);
int call_read(const struct call *call);
int call_write(const struct call *call);
int call_fsync(const struct call *call);
int call_copy_data(const struct call *call);
int call_limits(const struct call *call);

/* attributes.c */
int call_stat(const struct call *call);
int call_lstat(const struct call *call);
int call_fstat(const struct call *call);
int call_setstat(const struct call *call);
int call_lsetstat(const struct call *call);
int call_fsetstat(const struct call *call);
int call_statvfs(const struct call *call);
int call_fstatvfs(const struct call *call);

/* paths.c */
int call_remove(const struct call *call);
int call_mkdir(const struct call *call);
int call_rmdir(const struct call *call);
int call_rename(const struct call *call);
int call_posix_rename(const struct call *call);
int call_symlink(const struct call *call);
int call_hardlink(const struct call *call);
int call_readlink(const struct call *call);
int call_realpath(const struct call *call);
int call_expand_path(const struct call *call);
int call_home_directory(const struct call *call);

/* listing.c */
int call_readdir(const struct call *call);
int call_names_by_id(const struct call *call);
