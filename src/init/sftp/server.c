#include "init/sftp/server.h"

#include "init/sftp/calls.h"

enum status {
    STATUS_OK,
    STATUS_END,
    STATUS_NO_SUCH_FILE,
    STATUS_DENIED,
    STATUS_FAILURE,
    STATUS_BAD_MESSAGE,
    STATUS_UNSUPPORTED = 8,
};

/* `arguments` has a letter for each: p a path or name, h a handle, b bytes, a attributes, 4 and 8 a number of that size. */
static const struct request {
    enum packet_type type;
    const char *arguments;
    int (*run)(const struct call *call);
    const char *extension, *version;
} requests[] = {
    { PACKET_OPEN, "p4a", call_open },
    { PACKET_CLOSE, "h", call_close },
    { PACKET_READ, "h84", call_read },
    { PACKET_WRITE, "h8b", call_write },
    { PACKET_LSTAT, "p", call_lstat },
    { PACKET_FSTAT, "h", call_fstat },
    { PACKET_SETSTAT, "pa", call_setstat },
    { PACKET_FSETSTAT, "ha", call_fsetstat },
    { PACKET_OPENDIR, "p", call_opendir },
    { PACKET_READDIR, "h", call_readdir },
    { PACKET_REMOVE, "p", call_remove },
    { PACKET_MKDIR, "pa", call_mkdir },
    { PACKET_RMDIR, "p", call_rmdir },
    { PACKET_REALPATH, "p", call_realpath },
    { PACKET_STAT, "p", call_stat },
    { PACKET_RENAME, "pp", call_rename },
    { PACKET_READLINK, "p", call_readlink },
    { PACKET_SYMLINK, "pp", call_symlink },
    { PACKET_EXTENDED, "pp", call_posix_rename, "posix-rename@openssh.com", "1" },
    { PACKET_EXTENDED, "p", call_statvfs, "statvfs@openssh.com", "2" },
    { PACKET_EXTENDED, "h", call_fstatvfs, "fstatvfs@openssh.com", "2" },
    { PACKET_EXTENDED, "pp", call_hardlink, "hardlink@openssh.com", "1" },
    { PACKET_EXTENDED, "h", call_fsync, "fsync@openssh.com", "1" },
    { PACKET_EXTENDED, "pa", call_lsetstat, "lsetstat@openssh.com", "1" },
    { PACKET_EXTENDED, "", call_limits, "limits@openssh.com", "1" },
    { PACKET_EXTENDED, "p", call_expand_path, "expand-path@openssh.com", "1" },
    { PACKET_EXTENDED, "h88h8", call_copy_data, "copy-data", "1" },
    { PACKET_EXTENDED, "p", call_home_directory, "home-directory", "1" },
    { PACKET_EXTENDED, "bb", call_names_by_id, "users-groups-by-id@openssh.com", "1" },
};

void sftp_free(struct sftp *sftp)
{
    TABLE_EACH(handle, sftp->handles)
        if (handle->is_open)
            handle_release(handle);
}

static void call_free(struct call *call)
{
    TABLE_EACH(path, call->path)
        free(*path);
}

static int take_handle(struct sftp *sftp, struct slice *in, struct handle **ret)
{
    struct slice name;
    if (!packet_take_string(in, &name))
        return -EBADMSG;
    uint32_t index;
    if (!packet_take_u32(&name, &index) || name.len > 0 || index >= SFTP_MAX_HANDLES || !sftp->handles[index].is_open)
        return -EBADF;
    *ret = &sftp->handles[index];
    return 0;
}

static int take_arguments(const char *letters, struct slice in, struct call *call)
{
    size_t paths = 0, handles = 0, numbers = 0, strings = 0;
    for (const char *letter = letters; *letter; letter++) {
        bool is_whole = true;
        uint32_t small = 0;
        int r = 0;
        switch (*letter) {
        case 'p':
            is_whole = packet_take_text(&in, &call->path[paths++]);
            break;
        case 'h':
            r = take_handle(call->sftp, &in, &call->handle[handles++]);
            break;
        case 'b':
            is_whole = packet_take_string(&in, &call->bytes[strings++]);
            break;
        case 'a':
            is_whole = packet_take_attributes(&in, &call->attributes);
            break;
        case '4':
            is_whole = packet_take_u32(&in, &small);
            call->number[numbers++] = small;
            break;
        default:
            is_whole = packet_take_u64(&in, &call->number[numbers++]);
        }
        if (r < 0 || !is_whole)
            return is_whole ? r : -EBADMSG;
    }
    return 0;
}

static int run_request(struct sftp *sftp, uint32_t type, struct slice in, struct buf *reply)
{
    struct slice extension = slice_of("");
    if (type == PACKET_EXTENDED && !packet_take_string(&in, &extension))
        return -EBADMSG;
    TABLE_EACH(request, requests) {
        if (request->type != type || !slice_is(extension, request->extension ?: ""))
            continue;
        CLEANUP(call_free) struct call call = { .sftp = sftp, .reply = reply };
        int r = take_arguments(request->arguments, in, &call);
        return r < 0 ? r : request->run(&call);
    }
    return -ENOSYS;
}

static enum status status_of(int result)
{
    switch (result) {
    case 0:
        return STATUS_OK;
    case CALL_AT_END:
        return STATUS_END;
    case -ENOENT:
    case -ENOTDIR:
    case -ELOOP:
        return STATUS_NO_SUCH_FILE;
    case -EPERM:
    case -EACCES:
    case -EROFS:
        return STATUS_DENIED;
    case -EBADMSG:
        return STATUS_BAD_MESSAGE;
    case -ENOSYS:
    case -EOPNOTSUPP:
        return STATUS_UNSUPPORTED;
    default:
        return STATUS_FAILURE;
    }
}

static void add_status(struct buf *out, int result)
{
    packet_add_u32(out, status_of(result));
    packet_add_string(out, slice_of(result == CALL_AT_END ? "End of file" : strerror(-result)));
    packet_add_string(out, slice_of("en"));
}

static void add_version(struct buf *out)
{
    buf_add_char(out, PACKET_VERSION);
    packet_add_u32(out, SFTP_VERSION);
    TABLE_EACH(request, requests) {
        if (!request->extension)
            continue;
        packet_add_string(out, slice_of(request->extension));
        packet_add_string(out, slice_of(request->version));
    }
}

static void add_reply(struct sftp *sftp, uint32_t type, uint32_t id, struct slice arguments, struct buf *out)
{
    size_t type_place = out->len;
    buf_add_char(out, PACKET_STATUS);
    packet_add_u32(out, id);
    size_t body_place = out->len;
    int result = run_request(sftp, type, arguments, out);
    if (result > 0) {
        out->data[type_place] = (char)result;
        return;
    }
    out->len = body_place;
    add_status(out, result);
}

int sftp_answer(struct sftp *sftp, struct slice *in, struct buf *out)
{
    struct slice rest = *in, packet;
    uint32_t len, type, id;
    if (!packet_take_u32(&rest, &len))
        return 0;
    if (len > SFTP_MAX_PACKET)
        return -EBADMSG;
    if (!slice_take(&rest, len, &packet))
        return 0;
    /* The first packet has the client's version in place of an id. */
    if (!slice_take_uint(&packet, 1, &type) || !packet_take_u32(&packet, &id))
        return -EBADMSG;
    *in = rest;

    size_t length_place = packet_leave_u32(out);
    if (type == PACKET_INIT)
        add_version(out);
    else
        add_reply(sftp, type, id, packet, out);
    packet_set_length(out, length_place);
    return 1;
}
