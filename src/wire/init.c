#include "wire/init.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/message.h"

enum {
    MAX_KEY_BYTES = 4096,
};

static uint32_t header_of(enum frame_type type, size_t len)
{
    return htonl((uint32_t)type << 24 | (uint32_t)len);
}

void frame_add(struct buf *frames, enum frame_type type, struct slice payload)
{
    uint32_t header = header_of(type, payload.len);
    buf_add(frames, &header, sizeof header);
    buf_add(frames, payload.data, payload.len);
}

ssize_t frame_add_read(struct buf *frames, enum frame_type type, int fd)
{
    char *room = buf_reserve(frames, sizeof(uint32_t) + FRAME_CHUNK);
    ssize_t n = read(fd, room + sizeof(uint32_t), FRAME_CHUNK);
    if (n <= 0)
        return n;
    uint32_t header = header_of(type, (size_t)n);
    memcpy(room, &header, sizeof header);
    buf_commit(frames, sizeof header + (size_t)n);
    return n;
}

void frame_add_number(struct buf *frames, enum frame_type type, uint32_t number)
{
    uint32_t bytes = htonl(number);
    frame_add(frames, type, (struct slice){ (const char *)&bytes, sizeof bytes });
}

void input_flow_send(struct input_flow *flow, struct buf *frames)
{
    if (flow->awaits_done || (flow->unsent.len == 0 && !flow->owes_end))
        return;
    size_t len = MIN(flow->unsent.len, FRAME_CHUNK);
    bool are_keys = flow->may_send_keys && len > 0 && flow->key_bytes + len <= MAX_KEY_BYTES && !flow->owes_end;
    frame_add(frames, are_keys ? FRAME_KEYS : FRAME_STDIN, (struct slice){ buf_str(&flow->unsent), len });
    buf_consume(&flow->unsent, len);
    flow->key_bytes = are_keys ? flow->key_bytes + len : 0;
    flow->awaits_done = !are_keys;
    flow->owes_end &= len > 0;
}

ssize_t frames_send_some(int stream, struct buf *frames)
{
    ssize_t n = frames->len > 0 ? send(stream, frames->data, frames->len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -EPIPE;
    buf_consume(frames, (size_t)n);
    return n;
}

ssize_t frames_receive_some(int stream, struct buf *frames)
{
    ssize_t n = recv(stream, buf_reserve(frames, FRAME_MAX_PAYLOAD), FRAME_MAX_PAYLOAD, MSG_DONTWAIT);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n <= 0)
        return -EPIPE;
    buf_commit(frames, (size_t)n);
    return n;
}

int frame_send(int stream, enum frame_type type, struct slice payload)
{
    if (payload.len > FRAME_MAX_PAYLOAD)
        return -EMSGSIZE;
    AUTO_BUF struct buf frame = { 0 };
    frame_add(&frame, type, payload);
    return send_with_fds(stream, frame.data, frame.len, NULL);
}

int frame_send_number(int stream, enum frame_type type, uint32_t number)
{
    uint32_t bytes = htonl(number);
    return frame_send(stream, type, (struct slice){ (const char *)&bytes, sizeof bytes });
}

/* A peer that closes with our bytes unread causes a reset. To the caller that is the same as any other hang-up. */
static int read_part(int stream, void *data, size_t len)
{
    int r = read_exact(stream, data, len);
    return r == -ECONNRESET ? -EPIPE : r;
}

int frame_receive(int stream, struct buf *payload)
{
    buf_consume(payload, payload->len);
    uint32_t header = 0;
    int r = read_part(stream, &header, sizeof header);
    if (r < 0)
        return r;
    size_t len = ntohl(header) & 0xffffff;
    if (len > FRAME_MAX_PAYLOAD)
        return -EMSGSIZE;
    r = read_part(stream, buf_reserve(payload, len), len);
    if (r < 0)
        return r;
    buf_commit(payload, len);
    return (int)(ntohl(header) >> 24);
}

int frame_take(struct slice *bytes, struct slice *ret)
{
    struct slice rest = *bytes;
    uint32_t type, len;
    if (!slice_take_uint(&rest, 1, &type) || !slice_take_uint(&rest, 3, &len))
        return 0;
    if (type == 0 || len > FRAME_MAX_PAYLOAD)
        return -EBADMSG;
    if (!slice_take(&rest, len, ret))
        return 0;
    *bytes = rest;
    return (int)type;
}

int frame_take_datagram(struct slice *bytes, struct slice *ret)
{
    if (bytes->len > 0 && bytes->data[0] != FRAME_DATAGRAM)
        return -EBADMSG;
    int type = frame_take(bytes, ret);
    return type > 0 ? 1 : type;
}

uint32_t frame_number(struct slice payload)
{
    uint32_t number;
    return slice_take_uint(&payload, sizeof number, &number) && payload.len == 0 ? number : UINT32_MAX;
}
