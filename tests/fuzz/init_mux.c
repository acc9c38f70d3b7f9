/* The host's end of a VM's channel. What arrives on a stream is what was sent on it, and within its window. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "fuzz_init.h"
#include "wire/mux.h"

enum {
    STREAMS = 3,
    MAX_STEPS = 48,
    UNIT = MUX_MAX_PAYLOAD / 255, /* of a size that the input gives in one byte */
    HEADER_BYTES = 8,
};

enum action {
    GUEST_SENDS_DATA,
    GUEST_SENDS_PACKET,
    GUEST_SENDS_BYTES,
    GUEST_READS,
    USER_WRITES,
    USER_READS,
    USER_SHUTS,
    ACTIONS,
};

/* Each stream carries its own number in every byte. */
struct stream {
    int user; /* the other end of what the multiplexer holds */
    size_t from_guest, to_user, from_user, to_guest, credited;
};

struct link {
    struct mux mux;
    int guest;
    struct buf unsent, unparsed;
    bool is_spelled; /* no raw bytes so far, so the counts are right */
    struct stream streams[STREAMS];
};

static char chunk[MUX_MAX_PAYLOAD];

static void on_packet(UNUSED struct mux *mux, enum mux_type type, UNUSED uint32_t id, struct slice payload)
{
    CHECK(type >= MUX_OPEN && type <= MUX_STOPPED && payload.len <= MUX_MAX_PAYLOAD);
}

static struct slice bytes_of(uint32_t id, size_t len)
{
    return (struct slice){ memset(chunk, (int)id, len), len };
}

static bool belongs_to(uint32_t id, struct slice bytes)
{
    return bytes.len == 0 || (bytes.data[0] == (char)id && memcmp(bytes.data, bytes.data + 1, bytes.len - 1) == 0);
}

static void guest_send(struct link *link, uint32_t type, uint32_t id, struct slice payload)
{
    const uint32_t header[] = { htonl(type << 24 | (uint32_t)payload.len), htonl(id) };
    uint32_t credit;
    if (type == MUX_DATA) {
        payload = bytes_of(id, payload.len);
        link->streams[id].from_guest += payload.len;
    }
    buf_add(&link->unsent, header, sizeof header);
    buf_add(&link->unsent, payload.data, payload.len);
    if (type == MUX_CREDIT && slice_take_uint(&payload, sizeof credit, &credit))
        link->streams[id].credited += credit;
}

static void guest_read(struct link *link)
{
    ssize_t n = read(link->guest, buf_reserve(&link->unparsed, MUX_WINDOW), MUX_WINDOW);
    buf_commit(&link->unparsed, (size_t)MAX(n, 0));
    for (;;) {
        struct slice in = buf_slice(&link->unparsed), payload;
        uint32_t type, len, id;
        if (!slice_take_uint(&in, 1, &type) || !slice_take_uint(&in, 3, &len) || !slice_take_uint(&in, 4, &id) ||
            !slice_take(&in, len, &payload))
            return;
        CHECK(type >= MUX_DATA && type <= MUX_UNWANTED && id < STREAMS && len <= MUX_MAX_PAYLOAD);
        struct stream *stream = &link->streams[id];
        stream->to_guest += type == MUX_DATA ? len : 0;
        CHECK(type != MUX_DATA || (belongs_to(id, payload) && stream->to_guest <= stream->from_user));
        CHECK(!link->is_spelled || stream->to_guest <= MUX_WINDOW + stream->credited);
        buf_consume(&link->unparsed, HEADER_BYTES + len);
    }
}

static void user_read(struct link *link, uint32_t id)
{
    struct stream *stream = &link->streams[id];
    ssize_t n = read(stream->user, chunk, sizeof chunk);
    struct slice bytes = { chunk, (size_t)MAX(n, 0) };
    stream->to_user += bytes.len;
    CHECK(!link->is_spelled || (belongs_to(id, bytes) && stream->to_user <= stream->from_guest));
}

static void act(struct link *link, struct slice step)
{
    enum action action = take_choice(&step, ACTIONS);
    uint32_t id = take_choice(&step, STREAMS), number = take_choice(&step, 256);
    struct stream *stream = &link->streams[id];
    if (action == GUEST_SENDS_DATA) {
        guest_send(link, MUX_DATA, id, bytes_of(id, (size_t)number * UNIT));
    } else if (action == GUEST_SENDS_PACKET) {
        guest_send(link, number % 16, id, step);
    } else if (action == GUEST_SENDS_BYTES) {
        buf_add(&link->unsent, step.data, step.len);
        link->is_spelled = false;
    } else if (action == GUEST_READS) {
        guest_read(link);
    } else if (action == USER_WRITES) {
        struct slice bytes = bytes_of(id, (size_t)number * UNIT);
        ssize_t n = send(stream->user, bytes.data, bytes.len, MSG_NOSIGNAL);
        stream->from_user += (size_t)MAX(n, 0);
    } else if (action == USER_READS) {
        user_read(link, id);
    } else {
        shutdown(stream->user, (int)(number % 3));
    }
}

void fuzz_mux(struct slice input)
{
    struct link link = { .mux.on_packet = on_packet, .is_spelled = true };
    link.mux.channel = open_pair(&link.guest);
    for (uint32_t id = 0; id < STREAMS; id++)
        CHECK(mux_add(&link.mux, id, open_pair(&link.streams[id].user)));

    int r = 0;
    struct slice step;
    for (size_t steps = 0; r == 0 && steps < MAX_STEPS && slice_take_field(&input, '|', &step); steps++) {
        act(&link, step);
        ssize_t n = write(link.guest, buf_str(&link.unsent), link.unsent.len);
        buf_consume(&link.unsent, (size_t)MAX(n, 0));
        r = mux_turn(&link.mux, NULL, 0, 0);
        CHECK(r == -EPROTO || (r == 0 && link.mux.in.len < HEADER_BYTES + MUX_MAX_PAYLOAD));
    }
    guest_read(&link);
    for (uint32_t id = 0; id < STREAMS; id++) {
        user_read(&link, id);
        close(link.streams[id].user);
    }
    mux_free(&link.mux);
    close(link.mux.channel);
    close(link.guest);
    buf_free(&link.unsent);
    buf_free(&link.unparsed);
}
