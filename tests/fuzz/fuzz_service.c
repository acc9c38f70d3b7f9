/* Input: a form, then what a subverted helper asks of the supervisor, or what a sandbox sends to a helper. */
#include "base/fs.h"
#include "caps/ssh_agent/helper/framing.h"
#include "caps/ssh_agent/helper/host_lines.h"
#include "fuzz.h"
#include "wire/datagrams.h"
#include "wire/service.h"

static void fuzz_request(struct slice input)
{
    struct service_request request;
    if (!service_request_parse(input, &request))
        return;
    AUTO_FREE char *text = slice_dup(request.text);
    CHECK(strlen(text) + 2 == input.len && input.len <= SERVICE_REQUEST_LIMIT);
    CHECK(request.kind >= SERVICE_CONNECT && request.kind <= SERVICE_CONFIRM);
    CHECK(request.kind != SERVICE_RECORD || !strchr(text, '\n'));
}

static bool begins_with(struct slice whole, const struct buf *start)
{
    struct slice part;
    return slice_take(&whole, start->len, &part) && slice_equal(part, buf_slice(start));
}

/* However the stream is cut, the datagrams that are read give the same bytes when they are written again. */
static void fuzz_datagrams(struct slice input)
{
    size_t step = take_choice(&input, 16);
    AUTO_CLOSE int theirs = -1, ours = open_pair(&theirs);
    CLEANUP(datagram_stream_clear) struct datagram_stream stream = { .fd = ours }, again = { .fd = -1 };
    int r = 0;
    for (struct slice rest = input; rest.len > 0 && r == 0;) {
        struct slice piece = take_piece(&rest, step);
        CHECK(write_all(theirs, piece.data, piece.len) >= 0 && datagram_stream_move(&stream));
        for (struct datagram datagram; (r = datagram_stream_take(&stream, &datagram)) > 0;)
            datagram_stream_add(&again, datagram);
    }
    CHECK(begins_with(input, &again.out));
    CHECK(r < 0 || again.out.len + stream.in.len - stream.taken == input.len);
}

static void fuzz_ssh_framing(struct slice input)
{
    AUTO_CLOSE int from = file_of(input), to = file_of(slice_of(""));
    AUTO_BUF struct buf message = { 0 }, again = { 0 };
    while (ssh_message_read(from, &message) == 0) {
        CHECK(message.len <= SSH_MESSAGE_LIMIT && ssh_message_write(to, buf_slice(&message)) == 0);
        buf_consume(&message, message.len);
    }
    read_back(to, &again);
    CHECK(begins_with(input, &again));
}

/* The file is the user's, but the key that is looked for is the sandbox's. */
static void fuzz_known_hosts(struct slice input)
{
    AUTO_FREE char *host = take_text(&input, '\n');
    struct slice key = { "", 0 };
    slice_take_field(&input, '\n', &key);
    enum host_key_status status = host_lines_search(input, host, key);
    CHECK(status != HOST_KEY_REVOKED || holds_text(input, "@revoked"));
    CHECK(status != HOST_KEY_KNOWN || key.len >= sizeof(uint32_t));
}

void fuzz(struct slice input)
{
    static void (*const forms[])(struct slice) = { fuzz_request, fuzz_datagrams, fuzz_ssh_framing, fuzz_known_hosts };
    void (*run)(struct slice) = forms[take_choice(&input, ARRAY_LEN(forms))];
    run(input);
}
