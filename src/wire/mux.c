#include "wire/mux.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "base/alloc.h"

enum {
    HEADER_BYTES = 8,
    BACKLOG_FOR_DATA = 256 << 10, /* with more than this waiting for the channel, no stream is read */
    BACKLOG_FOR_PEER = 1 << 20,   /* and with this, nor is the channel: its peer may provoke answers and read none */
};

struct mux_stream {
    uint32_t id;
    int fd;
    struct buf pending; /* from the peer, for `fd` */
    size_t credit;      /* what we may send */
    size_t owed;        /* delivered, and not yet credited to the peer */
    bool sent_end;      /* MUX_END has gone to the peer */
    bool got_end;       /* and has come from it */
    bool discards;      /* `fd` takes no more, so the peer's data is dropped */
    bool shut;          /* the peer's end has been passed on to `fd` */
};

void mux_send(struct mux *mux, enum mux_type type, uint32_t id, struct slice payload)
{
    const uint32_t header[] = { htonl((uint32_t)type << 24 | (uint32_t)payload.len), htonl(id) };
    buf_add(&mux->out, header, sizeof header);
    buf_add(&mux->out, payload.data, payload.len);
}

bool mux_add(struct mux *mux, uint32_t id, int fd)
{
    if (mux->count == MUX_MAX_STREAMS) {
        close(fd);
        return false;
    }
    mux->streams = xreallocarray(mux->streams, mux->count + 1, sizeof *mux->streams);
    mux->streams[mux->count++] = (struct mux_stream){ .id = id, .fd = fd, .credit = MUX_WINDOW };
    return true;
}

static void end_output(struct mux *mux, struct mux_stream *stream)
{
    if (!stream->sent_end)
        mux_send(mux, MUX_END, stream->id, slice_of(""));
    stream->sent_end = true;
}

static void start_discarding(struct mux *mux, struct mux_stream *stream)
{
    if (!stream->discards && !stream->got_end)
        mux_send(mux, MUX_UNWANTED, stream->id, slice_of(""));
    stream->discards = true;
    buf_free(&stream->pending);
}

static void deliver(struct mux *mux, struct mux_stream *stream)
{
    if (stream->pending.len > 0) {
        ssize_t n = send(stream->fd, stream->pending.data, stream->pending.len, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n < 0 && errno != EAGAIN)
            start_discarding(mux, stream);
        if (n > 0) {
            buf_consume(&stream->pending, (size_t)n);
            stream->owed += (size_t)n;
        }
    }
    if (stream->owed >= MUX_WINDOW / 4) {
        uint32_t credit = htonl((uint32_t)stream->owed);
        mux_send(mux, MUX_CREDIT, stream->id, (struct slice){ (const char *)&credit, sizeof credit });
        stream->owed = 0;
    }
    if (stream->got_end && stream->pending.len == 0 && !stream->shut) {
        shutdown(stream->fd, SHUT_WR);
        stream->shut = true;
    }
}

static bool wants_input(const struct mux *mux, const struct mux_stream *stream)
{
    return !stream->sent_end && stream->credit > 0 && mux->out.len < BACKLOG_FOR_DATA;
}

static void collect(struct mux *mux, struct mux_stream *stream)
{
    static char chunk[MUX_MAX_PAYLOAD];
    ssize_t n = recv(stream->fd, chunk, MIN(sizeof chunk, stream->credit), MSG_DONTWAIT);
    if (n > 0) {
        mux_send(mux, MUX_DATA, stream->id, (struct slice){ chunk, (size_t)n });
        stream->credit -= (size_t)n;
    } else if (n == 0 || errno != EAGAIN) {
        end_output(mux, stream);
    }
}

static int apply(struct mux *mux, struct mux_stream *stream, enum mux_type type, struct slice payload)
{
    uint32_t credit;
    if (type == MUX_DATA) {
        if (stream->got_end || stream->pending.len + stream->owed + payload.len > MUX_WINDOW)
            return -EPROTO;
        if (!stream->discards)
            buf_add(&stream->pending, payload.data, payload.len);
    } else if (type == MUX_CREDIT) {
        if (!slice_take_uint(&payload, sizeof credit, &credit) || credit > MUX_WINDOW - stream->credit)
            return -EPROTO;
        stream->credit += credit;
    } else if (type == MUX_END) {
        stream->got_end = true;
    } else {
        shutdown(stream->fd, SHUT_RD);
        end_output(mux, stream);
    }
    return 0;
}

static int dispatch(struct mux *mux, uint32_t type, uint32_t id, struct slice payload)
{
    if (type < MUX_DATA || type > MUX_STOPPED)
        return -EPROTO;
    if (type >= MUX_OPEN) {
        mux->on_packet(mux, (enum mux_type)type, id, payload);
        return 0;
    }
    for (size_t i = 0; i < mux->count; i++)
        if (mux->streams[i].id == id)
            return apply(mux, &mux->streams[i], (enum mux_type)type, payload);
    /* No error: the peer may have sent a credit before it heard that the stream had ended. */
    return 0;
}

static int receive(struct mux *mux)
{
    ssize_t n = read(mux->channel, buf_reserve(&mux->in, MUX_WINDOW), MUX_WINDOW);
    if (n < 0 && errno == EAGAIN)
        return 0;
    if (n <= 0)
        return -EPIPE;
    buf_commit(&mux->in, (size_t)n);

    struct slice rest = buf_slice(&mux->in);
    while (rest.len >= HEADER_BYTES) {
        struct slice packet = rest, payload;
        uint32_t type = 0, len = 0, id = 0;
        if (!slice_take_uint(&packet, 1, &type) || !slice_take_uint(&packet, 3, &len) ||
            !slice_take_uint(&packet, 4, &id) || len > MUX_MAX_PAYLOAD)
            return -EPROTO;
        if (!slice_take(&packet, len, &payload))
            break;
        int r = dispatch(mux, type, id, payload);
        if (r < 0)
            return r;
        rest = packet;
    }
    buf_consume(&mux->in, mux->in.len - rest.len);
    return 0;
}

static int flush(struct mux *mux)
{
    size_t sent = 0;
    int r = 0;
    while (sent < mux->out.len) {
        ssize_t n = write(mux->channel, mux->out.data + sent, mux->out.len - sent);
        if (n < 0 && errno != EAGAIN)
            r = -EPIPE;
        if (n <= 0)
            break;
        sent += (size_t)n;
    }
    buf_consume(&mux->out, sent);
    return r;
}

static void drop(struct mux *mux, size_t index)
{
    close(mux->streams[index].fd);
    buf_free(&mux->streams[index].pending);
    mux->streams[index] = mux->streams[--mux->count];
}

int mux_turn(struct mux *mux, struct pollfd *others, size_t other_count, int timeout_ms)
{
    size_t count = mux->count;
    AUTO_FREE struct pollfd *watch = xcalloc(count + 1 + other_count, sizeof *watch);
    for (size_t i = 0; i < count; i++) {
        const struct mux_stream *stream = &mux->streams[i];
        int events = (wants_input(mux, stream) ? POLLIN : 0) | (stream->pending.len > 0 ? POLLOUT : 0);
        /*
         * poll() reports a hang-up even when no event is asked for. Once we know of it, an idle stream is left out, or
         * this would never sleep.
         */
        watch[i] = (struct pollfd){ .fd = events || !stream->discards ? stream->fd : -1, .events = (short)events };
    }
    int events = (mux->out.len < BACKLOG_FOR_PEER ? POLLIN : 0) | (mux->out.len > 0 ? POLLOUT : 0);
    watch[count] = (struct pollfd){ .fd = mux->channel, .events = (short)events };
    for (size_t i = 0; i < other_count; i++)
        watch[count + 1 + i] = others[i];
    if (poll(watch, count + 1 + other_count, timeout_ms) < 0 && errno != EINTR)
        return negative_errno();
    for (size_t i = 0; i < other_count; i++)
        others[i].revents = watch[count + 1 + i].revents;

    /* A full channel has room only for the first streams that are read. So each turn starts with another one. */
    static size_t first;
    first++;
    for (size_t k = 0; k < count; k++) {
        size_t i = (first + k) % count;
        if ((watch[i].revents & ~POLLOUT) && wants_input(mux, &mux->streams[i]))
            collect(mux, &mux->streams[i]);
        if (watch[i].revents & (POLLHUP | POLLERR))
            start_discarding(mux, &mux->streams[i]);
    }
    int r = watch[count].revents & ~POLLOUT ? receive(mux) : 0;
    for (size_t i = mux->count; i-- > 0;) {
        deliver(mux, &mux->streams[i]);
        if (mux->streams[i].sent_end && mux->streams[i].shut)
            drop(mux, i);
    }
    if (r < 0)
        return r;
    return flush(mux);
}

void mux_free(struct mux *mux)
{
    while (mux->count > 0)
        drop(mux, mux->count - 1);
    free(take_ptr(&mux->streams));
    buf_free(&mux->in);
    buf_free(&mux->out);
}
