/* Opening files and folders, and moving their bytes. */
#include <fcntl.h>

#include "init/sftp/calls.h"

enum {
    OPEN_READ = 1,
    OPEN_WRITE = 2,
    OPEN_APPEND = 4,
    OPEN_CREATE = 8,
    OPEN_TRUNCATE = 16,
    OPEN_EXCLUSIVE = 32,

    COPY_CHUNK = 64 << 10,
};

int handle_release(struct handle *handle)
{
    int r = call_result(handle->folder ? closedir(handle->folder) : close(handle->fd));
    *handle = (struct handle){ 0 };
    return r;
}

static struct handle *find_unused(struct sftp *sftp)
{
    TABLE_EACH(handle, sftp->handles)
        if (!handle->is_open)
            return handle;
    return NULL;
}

static int reply_with_handle(const struct call *call, const struct handle *handle)
{
    packet_add_u32(call->reply, sizeof(uint32_t));
    packet_add_u32(call->reply, (uint32_t)(handle - call->sftp->handles));
    return PACKET_HANDLE;
}

static int open_flags(uint64_t asked)
{
    static const struct {
        unsigned asked;
        int flag;
    } others[] = {
        { OPEN_APPEND, O_APPEND },
        { OPEN_CREATE, O_CREAT },
        { OPEN_TRUNCATE, O_TRUNC },
        { OPEN_EXCLUSIVE, O_EXCL },
    };
    int flags = O_RDONLY;
    if (asked & OPEN_WRITE)
        flags = asked & OPEN_READ ? O_RDWR : O_WRONLY;
    TABLE_EACH(row, others)
        if (asked & row->asked)
            flags |= row->flag;
    return flags;
}

int call_open(const struct call *call)
{
    struct handle *handle = find_unused(call->sftp);
    if (!handle)
        return -EMFILE;
    mode_t mode = call->attributes.present & HAS_MODE ? call->attributes.mode & ALLPERMS : DEFFILEMODE;
    /* Opening a named pipe would otherwise hold up every later request. */
    int fd = open(call->path[0], open_flags(call->number[0]) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode);
    if (fd < 0)
        return negative_errno();
    *handle = (struct handle){ .is_open = true, .fd = fd };
    return reply_with_handle(call, handle);
}

int call_opendir(const struct call *call)
{
    struct handle *handle = find_unused(call->sftp);
    if (!handle)
        return -EMFILE;
    DIR *folder = opendir(*call->path[0] ? call->path[0] : ".");
    if (!folder)
        return negative_errno();
    *handle = (struct handle){ .is_open = true, .fd = dirfd(folder), .folder = folder };
    return reply_with_handle(call, handle);
}

int call_close(const struct call *call)
{
    return handle_release(call->handle[0]);
}

int call_read(const struct call *call)
{
    size_t wanted = MIN(call->number[1], SFTP_MAX_DATA);
    size_t length_place = packet_leave_u32(call->reply);
    ssize_t n = pread(call->handle[0]->fd, buf_reserve(call->reply, wanted), wanted, (off_t)call->number[0]);
    if (n < 0)
        return negative_errno();
    if (n == 0 && wanted > 0)
        return CALL_AT_END;
    buf_commit(call->reply, (size_t)n);
    packet_set_length(call->reply, length_place);
    return PACKET_DATA;
}

/* On Linux a file that is open for appending takes no notice of the offset, and SFTP asks for just that. */
static int write_at(int fd, struct slice bytes, uint64_t offset)
{
    while (bytes.len > 0) {
        ssize_t n = pwrite(fd, bytes.data, bytes.len, (off_t)offset);
        if (n <= 0)
            return n < 0 ? negative_errno() : -EIO;
        struct slice written;
        slice_take(&bytes, (size_t)n, &written);
        offset += (size_t)n;
    }
    return 0;
}

int call_write(const struct call *call)
{
    return write_at(call->handle[0]->fd, call->bytes[0], call->number[0]);
}

int call_fsync(const struct call *call)
{
    return call_result(fsync(call->handle[0]->fd));
}

/* A length of 0 asks for all that there is. A device, or a file that is copied onto its own end, would have no end. */
int call_copy_data(const struct call *call)
{
    int source = call->handle[0]->fd, target = call->handle[1]->fd;
    struct stat from, to;
    if (fstat(source, &from) < 0 || fstat(target, &to) < 0)
        return negative_errno();
    if (!S_ISREG(from.st_mode) || (from.st_dev == to.st_dev && from.st_ino == to.st_ino))
        return -EINVAL;

    bool is_to_end = call->number[1] == 0;
    uint64_t len = is_to_end ? UINT64_MAX : call->number[1];
    for (uint64_t done = 0; done < len;) {
        static char chunk[COPY_CHUNK];
        ssize_t n = pread(source, chunk, MIN(sizeof chunk, len - done), (off_t)(call->number[0] + done));
        if (n < 0)
            return negative_errno();
        if (n == 0)
            return is_to_end ? 0 : CALL_AT_END;
        int r = write_at(target, (struct slice){ chunk, (size_t)n }, call->number[2] + done);
        if (r < 0)
            return r;
        done += (size_t)n;
    }
    return 0;
}

int call_limits(const struct call *call)
{
    static const uint64_t packet_read_write_handles[] = { SFTP_MAX_PACKET, SFTP_MAX_DATA, SFTP_MAX_DATA,
                                                          SFTP_MAX_HANDLES };
    TABLE_EACH(limit, packet_read_write_handles)
        packet_add_u64(call->reply, *limit);
    return PACKET_EXTENDED_REPLY;
}
