/* A folder's entries, and the names of their owners. */
#include <fcntl.h>
#include <time.h>

#include "base/account.h"
#include "init/sftp/calls.h"

enum {
    ENTRIES_IN_A_REPLY = 100, /* at well under 1 KiB each */
    MAX_OWNER_NAME = 64,
    MAX_IDS = 1024, /* of users, and of groups: their names then fit in a packet */
    HALF_YEAR_S = 182 * 24 * 60 * 60,
};

static struct slice name_of(struct slice file, uint32_t id)
{
    struct slice name = account_name_of(file, id);
    return name.len <= MAX_OWNER_NAME ? name : slice_of("");
}

static void add_mode(struct buf *line, mode_t mode)
{
    static const struct {
        mode_t bit;
        size_t column;
        char if_executable, if_not;
    } special[] = { { S_ISUID, 2, 's', 'S' }, { S_ISGID, 5, 's', 'S' }, { S_ISVTX, 8, 't', 'T' } };
    char rights[] = "rwxrwxrwx";
    for (size_t i = 0; rights[i]; i++)
        if (!(mode & ((mode_t)S_IRUSR >> i)))
            rights[i] = '-';
    TABLE_EACH(row, special) {
        if (!(mode & row->bit))
            continue;
        if (rights[row->column] == 'x')
            rights[row->column] = row->if_executable;
        else
            rights[row->column] = row->if_not;
    }
    buf_printf(line, "%c%s", "?pc?d?b?-?l?s???"[IFTODT(mode)], rights);
}

static void add_owner(struct buf *line, struct slice file, uint32_t id)
{
    struct slice name = name_of(file, id);
    if (name.len > 0)
        buf_printf(line, " %-8.*s", SLICE_ARGS(name));
    else
        buf_printf(line, " %-8u", id);
}

static void add_date(struct buf *line, time_t when)
{
    time_t now = time(NULL);
    struct tm parts;
    char date[64] = "";
    if (localtime_r(&when, &parts))
        strftime(date, sizeof date, when <= now && when > now - HALF_YEAR_S ? "%b %e %H:%M" : "%b %e  %Y", &parts);
    buf_printf(line, " %s", date);
}

/* Beside its attributes, an entry has a line as `ls -l` prints it. Some clients show that, and some parse it. */
static void add_entry(const struct call *call, const char *name, const struct stat *st)
{
    AUTO_BUF struct buf line = { 0 };
    if (st) {
        add_mode(&line, st->st_mode);
        buf_printf(&line, " %4ju", (uintmax_t)st->st_nlink);
        add_owner(&line, call->sftp->passwd, st->st_uid);
        add_owner(&line, call->sftp->group, st->st_gid);
        buf_printf(&line, " %8jd", (intmax_t)st->st_size);
        add_date(&line, st->st_mtime);
        buf_add_char(&line, ' ');
    }
    buf_add_str(&line, name);
    packet_add_string(call->reply, slice_of(name));
    packet_add_string(call->reply, buf_slice(&line));
    packet_add_attributes(call->reply, st);
}

int call_readdir(const struct call *call)
{
    const struct handle *handle = call->handle[0];
    if (!handle->folder)
        return -EBADF;
    size_t count_place = packet_leave_u32(call->reply);
    uint32_t count = 0;
    while (count < ENTRIES_IN_A_REPLY) {
        errno = 0;
        const struct dirent *entry = readdir(handle->folder);
        if (!entry && errno != 0)
            return negative_errno();
        if (!entry)
            break;
        struct stat st;
        bool is_known = fstatat(handle->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0;
        if (!is_known && errno == ENOENT)
            continue;
        add_entry(call, entry->d_name, is_known ? &st : NULL);
        count++;
    }
    packet_set_u32(call->reply, count_place, count);
    return count > 0 ? PACKET_NAME : CALL_AT_END;
}

static void add_names(struct buf *reply, struct slice file, struct slice ids)
{
    size_t length_place = packet_leave_u32(reply);
    for (uint32_t id; packet_take_u32(&ids, &id);)
        packet_add_string(reply, name_of(file, id));
    packet_set_length(reply, length_place);
}

int call_names_by_id(const struct call *call)
{
    if (MAX(call->bytes[0].len, call->bytes[1].len) > MAX_IDS * sizeof(uint32_t))
        return -E2BIG;
    add_names(call->reply, call->sftp->passwd, call->bytes[0]);
    add_names(call->reply, call->sftp->group, call->bytes[1]);
    return PACKET_EXTENDED_REPLY;
}
