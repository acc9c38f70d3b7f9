/* The encoding of SFTP version 3 (draft-ietf-secsh-filexfer-02), which is the one that OpenSSH speaks. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

enum {
    SFTP_VERSION = 3,
    /* OpenSSH's clients take no longer packet. The rest of one is room for what surrounds the data. */
    SFTP_MAX_PACKET = 256 << 10,
    SFTP_MAX_DATA = SFTP_MAX_PACKET - 1024,
};

enum packet_type {
    PACKET_INIT = 1,
    PACKET_VERSION,
    PACKET_OPEN,
    PACKET_CLOSE,
    PACKET_READ,
    PACKET_WRITE,
    PACKET_LSTAT,
    PACKET_FSTAT,
    PACKET_SETSTAT,
    PACKET_FSETSTAT,
    PACKET_OPENDIR,
    PACKET_READDIR,
    PACKET_REMOVE,
    PACKET_MKDIR,
    PACKET_RMDIR,
    PACKET_REALPATH,
    PACKET_STAT,
    PACKET_RENAME,
    PACKET_READLINK,
    PACKET_SYMLINK,

    PACKET_STATUS = 101,
    PACKET_HANDLE,
    PACKET_DATA,
    PACKET_NAME,
    PACKET_ATTRIBUTES,

    PACKET_EXTENDED = 200,
    PACKET_EXTENDED_REPLY,
};

enum {
    HAS_SIZE = 1,
    HAS_OWNER = 2,
    HAS_MODE = 4,
    HAS_TIMES = 8,
};

struct attributes {
    uint32_t present; /* HAS_* */
    uint64_t size;
    uint32_t uid, gid, mode, accessed, modified;
};

/* As the take functions of base/slice.h, but what is left of `in` after a failure is of no use. */
bool packet_take_u32(struct slice *in, uint32_t *ret);
bool packet_take_u64(struct slice *in, uint64_t *ret);
bool packet_take_string(struct slice *in, struct slice *ret);
/* A string without a NUL, which is the caller's to free. */
bool packet_take_text(struct slice *in, char **ret);
bool packet_take_attributes(struct slice *in, struct attributes *ret);

void packet_add_u32(struct buf *out, uint32_t number);
void packet_add_u64(struct buf *out, uint64_t number);
void packet_add_string(struct buf *out, struct slice bytes);
/* A null `st` stands for a file of which nothing is known. */
void packet_add_attributes(struct buf *out, const struct stat *st);

/* For a number that is known only later: leaves room for it, and returns the place at which to set it. */
size_t packet_leave_u32(struct buf *out);
void packet_set_u32(struct buf *out, size_t place, uint32_t number);
/* Sets it to the count of the bytes that follow it. */
void packet_set_length(struct buf *out, size_t place);
