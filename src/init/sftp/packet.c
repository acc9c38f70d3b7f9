#include "init/sftp/packet.h"

#include <endian.h>

#define HAS_EXTENSIONS 0x80000000U

bool packet_take_u32(struct slice *in, uint32_t *ret)
{
    return slice_take_uint(in, sizeof *ret, ret);
}

bool packet_take_u64(struct slice *in, uint64_t *ret)
{
    uint32_t high, low;
    if (!packet_take_u32(in, &high) || !packet_take_u32(in, &low))
        return false;
    *ret = (uint64_t)high << 32 | low;
    return true;
}

bool packet_take_string(struct slice *in, struct slice *ret)
{
    uint32_t len;
    return packet_take_u32(in, &len) && slice_take(in, len, ret);
}

bool packet_take_text(struct slice *in, char **ret)
{
    struct slice text;
    if (!packet_take_string(in, &text) || memchr(text.data, '\0', text.len))
        return false;
    *ret = slice_dup(text);
    return true;
}

static bool skip_extensions(struct slice *in)
{
    uint32_t count;
    if (!packet_take_u32(in, &count))
        return false;
    for (struct slice name, value; count > 0; count--)
        if (!packet_take_string(in, &name) || !packet_take_string(in, &value))
            return false;
    return true;
}

bool packet_take_attributes(struct slice *in, struct attributes *ret)
{
    *ret = (struct attributes){ 0 };
    if (!packet_take_u32(in, &ret->present))
        return false;
    if ((ret->present & HAS_SIZE) && !packet_take_u64(in, &ret->size))
        return false;
    if ((ret->present & HAS_OWNER) && (!packet_take_u32(in, &ret->uid) || !packet_take_u32(in, &ret->gid)))
        return false;
    if ((ret->present & HAS_MODE) && !packet_take_u32(in, &ret->mode))
        return false;
    if ((ret->present & HAS_TIMES) && (!packet_take_u32(in, &ret->accessed) || !packet_take_u32(in, &ret->modified)))
        return false;
    return !(ret->present & HAS_EXTENSIONS) || skip_extensions(in);
}

void packet_add_u32(struct buf *out, uint32_t number)
{
    packet_set_u32(out, packet_leave_u32(out), number);
}

void packet_add_u64(struct buf *out, uint64_t number)
{
    packet_add_u32(out, (uint32_t)(number >> 32));
    packet_add_u32(out, (uint32_t)number);
}

void packet_add_string(struct buf *out, struct slice bytes)
{
    packet_add_u32(out, (uint32_t)bytes.len);
    buf_add(out, bytes.data, bytes.len);
}

static uint32_t seconds_of(time_t time)
{
    return (uint32_t)MIN(MAX(time, 0), (time_t)UINT32_MAX);
}

void packet_add_attributes(struct buf *out, const struct stat *st)
{
    packet_add_u32(out, st ? HAS_SIZE | HAS_OWNER | HAS_MODE | HAS_TIMES : 0);
    if (!st)
        return;
    packet_add_u64(out, (uint64_t)st->st_size);
    packet_add_u32(out, st->st_uid);
    packet_add_u32(out, st->st_gid);
    packet_add_u32(out, st->st_mode);
    packet_add_u32(out, seconds_of(st->st_atime));
    packet_add_u32(out, seconds_of(st->st_mtime));
}

size_t packet_leave_u32(struct buf *out)
{
    size_t place = out->len;
    buf_add(out, &(uint32_t){ 0 }, sizeof(uint32_t));
    return place;
}

void packet_set_u32(struct buf *out, size_t place, uint32_t number)
{
    uint32_t big_endian = htobe32(number);
    memcpy(out->data + place, &big_endian, sizeof big_endian);
}

void packet_set_length(struct buf *out, size_t place)
{
    packet_set_u32(out, place, (uint32_t)(out->len - place - sizeof(uint32_t)));
}
