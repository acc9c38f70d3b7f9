#include "unit.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "http/bounds.h"
#include "http/http1.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"

/* Reads one message that arrives `step` bytes at a time, and writes it again into `out`. */
static int relay(struct slice wire, size_t step, bool is_response, struct buf *out)
{
    struct http1_reader reader = { 0 };
    struct http_head head = { 0 };
    struct http_fields trailers = { 0 };
    struct queue in = { 0 }, body = { 0 }, written = { 0 };
    bool has_head = false;
    int r = -EAGAIN;
    for (struct slice piece; r == -EAGAIN && wire.len > 0 && slice_take(&wire, MIN(step, wire.len), &piece);) {
        queue_add(&in, piece);
        if (!has_head)
            r = is_response ? http1_read_response(&reader, &in, slice_of("GET"), &head)
                            : http1_read_request(&reader, &in, &head);
        has_head |= r == 0;
        if (has_head)
            r = http1_read_body(&reader, &in, wire.len == 0, &body, &trailers);
    }
    if (r == 0) {
        bool chunked = http1_needs_chunks(&head);
        if (is_response)
            http1_write_response(&written, &head, chunked, false);
        else
            http1_write_request(&written, &head, NULL, "");
        http1_write_body(&written, &body, body.len, chunked);
        if (chunked)
            http1_write_last_chunk(&written, &trailers);
        buf_add(out, queue_slice(&written).data, written.len);
    } else {
        buf_add_str(out, reader.problem ?: "");
    }
    http_head_free(&head);
    http_fields_free(&trailers);
    queue_clear(&in);
    queue_clear(&body);
    queue_clear(&written);
    return r;
}

static void expect(const char *wire, bool is_response, int result, const char *text)
{
    static const size_t steps[] = { 1, 3, SIZE_MAX };
    TABLE_EACH(step, steps) {
        AUTO_BUF struct buf out = { 0 };
        int r = relay(slice_of(wire), *step, is_response, &out);
        if (r != result || (r == 0 ? !streq(buf_str(&out), text) : !strstr(buf_str(&out), text)))
            fail_msg("%.200s\ngave %d: %.200s", wire, r, buf_str(&out));
    }
}

static void requests_are_written_afresh(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "\r\nGET /a%2f/../b?c HTTP/1.1\r\nx-A:  1 \t\r\nhost:a\r\nEmpty:\r\n\r\n",
          "GET /a%2f/../b?c HTTP/1.1\r\nHost: a\r\nx-A: 1\r\nEmpty: \r\n\r\n" },
        { "GET http://a?q HTTP/1.1\r\nHost: A:80\r\n\r\n", "GET /?q HTTP/1.1\r\nHost: A:80\r\n\r\n" },
        { GET "Connection: x, Host\r\nX: 1\r\nKeep-Alive: 1\r\nProxy-Authorization: p\r\nUpgrade: u\r\n\r\n",
          GET "\r\n" },
        { GET "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
          GET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" },
        { GET "Connection: content-length\r\nContent-Length: 002\r\n\r\nhi", GET "Content-Length: 2\r\n\r\nhi" },
        { CHUNKED "01 ;e=\"x\"\r\na\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\nHost: b\r\nAuthorization: c\r\n\r\n",
          CHUNKED "b\r\na0123456789\r\n0\r\nSum: 1\r\n\r\n" },
        { CHUNKED "0\r\nX-Rewrite-URL: /b\r\nSum: 1\r\nx_http_method: DELETE\r\n\r\n", CHUNKED "0\r\nSum: 1\r\n\r\n" },
    };
    TABLE_EACH(row, cases)
        expect((*row)[0], false, 0, (*row)[1]);
}

static void ambiguous_requests_are_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "GET  / HTTP/1.1\r\n\r\n", "first line" },
        { "GET /a b HTTP/1.1\r\n\r\n", "first line" },
        { "GET /\t HTTP/1.1\r\n\r\n", "first line" },
        { "GET / HTTP/1.10\r\n\r\n", "first line" },
        { "GET /\r\n\r\n", "first line" },
        { "GET a HTTP/1.1\r\n\r\n", "neither a path" },
        { "GET / HTTP/1.1\r\n\r\n", "no Host" },
        { "GET http://ab/ HTTP/1.1\r\nHost: a\r\n\r\n", "differ" },
        { GET "Host: a\r\n\r\n", "two Host" },
        { GET "\n", "CR LF" },
        { GET "A: b\rC: d\r\n\r\n", "control character" },
        { GET "A : b\r\n\r\n", "malformed name" },
        { GET "A: b\r\n c: d\r\n\r\n", "folded" },
        { GET ": b\r\n\r\n", "malformed name" },
        { GET "Content-Length: 1, 1\r\n\r\na", "not a number" },
        { GET "Content-Length: -1\r\n\r\n", "not a number" },
        { GET "Content-Length:\r\n\r\n", "not a number" },
        { GET "Content-Length: 18446744073709551617\r\n\r\na", "not a number" },
        { GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\na", "two Content-Length" },
        { GET "Content-Length: 2\r\n\r\na", "ends before" },
        { GET "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", "both" },
        { GET "Transfer-Encoding: gzip, chunked\r\n\r\n", "single" },
        { GET "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", "single" },
        { "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "single" },
        { CHUNKED "0x1\r\na\r\n", "size is malformed" },
        { CHUNKED " 1\r\na\r\n", "size is malformed" },
        { CHUNKED "1;\rx\r\na\r\n", "size is malformed" },
        { CHUNKED "10000000000000001\r\na\r\n", "too large" },
        { CHUNKED "1\na\r\n", "CR LF" },
        { CHUNKED "1\r\na\n0\r\n\r\n", "longer than" },
        { CHUNKED "0\r\nGET / HTTP/1.1\r\n\r\n", "malformed name" },
    };
    TABLE_EACH(row, cases)
        expect((*row)[0], false, -EBADMSG, (*row)[1]);
}

static void responses(UNUSED void **state)
{
    expect("HTTP/1.0 200\nA: b\n\nxy", true, 0,
           "HTTP/1.1 200 \r\nA: b\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nxy\r\n0\r\n\r\n");
    expect("HTTP/1.1 304 No\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\n", true, 0,
           "HTTP/1.1 304 No\r\nContent-Length: 5\r\n\r\n");
    expect("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", true, -EBADMSG, "two");
    expect("HTTP/1.1 2000 OK\r\n\r\n", true, -EBADMSG, "status line");
    expect("HTTP/1.1 099 OK\r\n\r\n", true, -EBADMSG, "status line");
}

static void limits(UNUSED void **state)
{
    int room = LIMIT_HEAD_BYTES - (int)strlen(GET "A: \r\n\r\n");
    AUTO_FREE char *largest = xasprintf(GET "A: %0*d\r\n\r\n", room, 0);
    AUTO_FREE char *too_large = xasprintf(GET "A: %0*d\r\n\r\n", room + 1, 0);
    AUTO_FREE char *long_chunk = xasprintf(CHUNKED "%0*d\r\n\r\n", LIMIT_CHUNK_LINE_BYTES, 0);
    expect(largest, false, 0, largest);
    expect(too_large, false, -E2BIG, "limit");
    expect(long_chunk, false, -E2BIG, "limit");
    expect(GET "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x\r\n\r\n", false, 0, GET "\r\n");
    expect(GET "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y\r\n\r\n", false, -EBADMSG, "limit of 24");
}

/* Whatever is accepted must be read the same way by the next hop, for which this parser stands in. */
static void damaged_requests_are_refused_or_stable(UNUSED void **state)
{
    static const char hostile[] = "\0\r\n\t :;,0f-/\x7f\xff";
    char wire[] = "PUT http://a/p HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n"
                  "2;e\r\nab\r\n0\r\nT: v\r\n\r\n";
    size_t accepted = 0;
    for (size_t at = 0; at < sizeof wire - 1; at++) {
        char original = wire[at];
        TABLE_EACH(byte, hostile) {
            AUTO_BUF struct buf first = { 0 }, second = { 0 };
            wire[at] = *byte;
            if (relay((struct slice){ wire, sizeof wire - 1 }, SIZE_MAX, false, &first) < 0)
                continue;
            accepted++;
            assert_int_equal(relay(buf_slice(&first), 1, false, &second), 0);
            assert_string_equal(buf_str(&first), buf_str(&second));
        }
        wire[at] = original;
    }
    assert_true(accepted > 0);
}

static void test_a_control_character_is_found_anywhere_in_a_value(UNUSED void **state)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        for (size_t at = 0; at < 20; at++) {
            char value[] = " ~ ~ ~ ~ ~ ~ ~ ~ ~ ~";
            value[at] = (char)byte;
            bool is_allowed = byte == '\t' || (byte >= ' ' && byte != 0x7f);
            assert_int_equal(http_is_field_value((struct slice){ value, sizeof value - 1 }), is_allowed);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_control_character_is_found_anywhere_in_a_value),
        cmocka_unit_test(requests_are_written_afresh),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(responses),
        cmocka_unit_test(limits),
        cmocka_unit_test(damaged_requests_are_refused_or_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
