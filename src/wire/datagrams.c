#include "wire/datagrams.h"

#include <arpa/inet.h>
#include <poll.h>

#include "wire/init.h"

enum {
    ADDRESS_BYTES = 4,
    PORT_BYTES = 2,
};

void datagram_stream_clear(struct datagram_stream *stream)
{
    buf_free(&stream->in);
    buf_free(&stream->out);
}

short datagram_stream_events(const struct datagram_stream *stream)
{
    return stream->out.len > 0 ? POLLIN | POLLOUT : POLLIN;
}

static bool write_some(struct datagram_stream *stream)
{
    if (stream->out.len == 0)
        return true;
    ssize_t n = send(stream->fd, stream->out.data, stream->out.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n < 0)
        return errno == EAGAIN;
    buf_consume(&stream->out, (size_t)n);
    return true;
}

static bool read_some(struct datagram_stream *stream)
{
    buf_consume(&stream->in, stream->taken);
    stream->taken = 0;
    ssize_t n = recv(stream->fd, buf_reserve(&stream->in, FRAME_CHUNK), FRAME_CHUNK, MSG_DONTWAIT);
    if (n <= 0)
        return n < 0 && errno == EAGAIN;
    buf_commit(&stream->in, (size_t)n);
    return true;
}

bool datagram_stream_move(struct datagram_stream *stream)
{
    return write_some(stream) && read_some(stream);
}

int datagram_stream_take(struct datagram_stream *stream, struct datagram *ret)
{
    struct slice rest = { buf_str(&stream->in) + stream->taken, stream->in.len - stream->taken }, payload;
    int r = frame_take_datagram(&rest, &payload);
    if (r <= 0)
        return r;
    uint32_t address, port;
    if (!slice_take_uint(&payload, ADDRESS_BYTES, &address) || !slice_take_uint(&payload, PORT_BYTES, &port))
        return -EBADMSG;
    if (payload.len > DATAGRAM_LIMIT)
        return -EBADMSG;
    stream->taken = stream->in.len - rest.len;
    *ret = (struct datagram){ { address, (uint16_t)port }, payload };
    return 1;
}

bool datagram_stream_is_full(const struct datagram_stream *stream)
{
    return stream->out.len >= DATAGRAM_BACKLOG_LIMIT;
}

void datagram_stream_add(struct datagram_stream *stream, struct datagram datagram)
{
    if (datagram.contents.len > DATAGRAM_LIMIT || datagram_stream_is_full(stream))
        return;
    uint32_t size = ADDRESS_BYTES + PORT_BYTES + (uint32_t)datagram.contents.len;
    uint32_t header = htonl((uint32_t)FRAME_DATAGRAM << 24 | size);
    uint32_t address = htonl(datagram.peer.address);
    uint16_t port = htons(datagram.peer.port);
    buf_add(&stream->out, &header, sizeof header);
    buf_add(&stream->out, &address, ADDRESS_BYTES);
    buf_add(&stream->out, &port, PORT_BYTES);
    buf_add(&stream->out, datagram.contents.data, datagram.contents.len);
}
