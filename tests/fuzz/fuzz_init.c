/* Input: a form, then what a subverted init sends to the host. */
#include "fuzz_init.h"

#include <sys/socket.h>

#include "base/fs.h"
#include "base/message.h"
#include "fuzz.h"
#include "wire/init.h"

/* What was understood must survive being passed on, as the supervisor does for the CLI. */
static void fuzz_messages(struct slice input)
{
    AUTO_CLOSE int theirs = -1, ours = open_pair(&theirs);
    AUTO_ERROR struct error err = { 0 };
    CHECK(write_all(theirs, input.data, input.len) >= 0 && shutdown(theirs, SHUT_WR) == 0);
    for (int r = 0; r != -EPIPE && r != -EMSGSIZE;) {
        AUTO_JSON json_t *reply = NULL, *again = NULL;
        AUTO_FDS struct message_fds fds = { 0 };
        r = message_receive_reply(ours, "init", &reply, &fds, &err);
        CHECK(r < 0 ? !reply && err.message : json_is_object(reply) && fds.count == 0);
        CHECK((r < 0 ? message_send_result(ours, r, &err) : message_send(ours, reply, NULL)) >= 0);
        error_clear(&err);
        CHECK(message_receive_reply(theirs, "the host", &again, NULL, &err) == r);
        CHECK(r < 0 || json_equal(reply, again));
        error_clear(&err);
    }
}

/* The supervisor takes datagrams out of a buffer, and must find those that a blocking reader does. */
static void check_datagrams(struct slice input)
{
    AUTO_CLOSE int stream = file_of(input);
    AUTO_BUF struct buf payload = { 0 };
    for (struct slice datagram; frame_take_datagram(&input, &datagram) > 0;)
        CHECK(frame_receive(stream, &payload) == FRAME_DATAGRAM && slice_equal(buf_slice(&payload), datagram));
    CHECK(frame_receive(stream, &payload) != FRAME_DATAGRAM);
}

static void check_buffered_frames(struct slice input)
{
    AUTO_CLOSE int stream = file_of(input);
    AUTO_BUF struct buf payload = { 0 };
    struct slice taken;
    for (int type; (type = frame_take(&input, &taken)) > 0;)
        CHECK(frame_receive(stream, &payload) == type && slice_equal(buf_slice(&payload), taken));
    CHECK(frame_receive(stream, &payload) <= 0);
}

static void fuzz_frames(struct slice input)
{
    check_buffered_frames(input);
    check_datagrams(input);
    AUTO_CLOSE int stream = file_of(input), to = -1, from = open_pair(&to);
    AUTO_BUF struct buf payload = { 0 }, again = { 0 };
    int type;
    while ((type = frame_receive(stream, &payload)) >= 0) {
        CHECK(frame_number(buf_slice(&payload)) == UINT32_MAX || payload.len == sizeof(uint32_t));
        CHECK(frame_send(from, (enum frame_type)type, buf_slice(&payload)) >= 0);
        size_t len = sizeof(uint32_t) + payload.len;
        CHECK(read_exact(to, buf_reserve(&again, len), len) >= 0);
        buf_commit(&again, len);
    }
    CHECK(type == -EPIPE || type == -EMSGSIZE);
    CHECK(slice_equal(buf_slice(&again), (struct slice){ input.data, MIN(again.len, input.len) }));
}

void fuzz(struct slice input)
{
    static void (*const forms[])(struct slice) = { fuzz_messages,     fuzz_frames, fuzz_tree,
                                                   fuzz_spelled_tree, fuzz_mux,    fuzz_watch };
    void (*run)(struct slice) = forms[take_choice(&input, ARRAY_LEN(forms))];
    run(input);
}
