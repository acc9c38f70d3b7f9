/*
 * Input: the size of a read, then a connection's first bytes. The verdict on a ClientHello must not depend on how
 * it is cut into reads or records, and the name must be the one that an OpenSSL server finds.
 */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "fuzz.h"
#include "http/bounds.h"
#include "http/http1.h"
#include "proxy/sniff.h"

enum {
    NAME_AT = 5, /* in the server_name extension, after two lengths and a type */
};

static bool same_hello(const struct hello *a, const struct hello *b)
{
    return a->has_name == b->has_name && host_equal(&a->name, &b->name) && a->other_protocol == b->other_protocol &&
           a->offers_http == b->offers_http && a->is_greased == b->is_greased && a->has_ech == b->has_ech;
}

static int compare_name(SSL *ssl, UNUSED int *alert, void *context)
{
    const struct hello *hello = context;
    const unsigned char *data;
    size_t len;
    struct host name;
    CHECK(SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &data, &len) == hello->has_name);
    if (hello->has_name) {
        CHECK(len > NAME_AT && host_parse((struct slice){ (const char *)data + NAME_AT, len - NAME_AT }, &name));
        CHECK(host_equal(&name, &hello->name));
    }
    return SSL_CLIENT_HELLO_ERROR;
}

static void check_with_openssl(struct slice records, struct hello *hello)
{
    static SSL_CTX *server;
    if (!server)
        server = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_client_hello_cb(server, compare_name, hello);
    SSL *ssl = SSL_new(server);
    SSL_set_bio(ssl, BIO_new_mem_buf(records.data, (int)records.len), BIO_new(BIO_s_null()));
    CHECK(SSL_accept(ssl) <= 0);
    SSL_free(ssl);
    ERR_clear_error();
}

static void check_other_records(struct slice records, size_t step, const struct hello *hello)
{
    AUTO_BUF struct buf recut = { 0 };
    struct slice content;
    for (uint32_t type; sniff_take_record(&records, &type, &content);) {
        while (content.len > 0) {
            struct slice piece = take_piece(&content, step);
            buf_add(&recut, (char[]){ TLS_HANDSHAKE, 3, 1, 0, (char)piece.len }, 5);
            buf_add(&recut, piece.data, piece.len);
        }
    }
    struct hello again;
    int r = sniff_client_hello(buf_slice(&recut), &again);
    CHECK(records.len == 0 && (recut.len > LIMIT_HELLO_BYTES ? r == -E2BIG : r == 0 && same_hello(hello, &again)));
}

static void check_hello(struct slice bytes, size_t step)
{
    struct hello hello, early;
    int r = sniff_client_hello(bytes, &hello), retry = sniff_hello_retry(bytes);
    for (size_t len = step; len < bytes.len; len += MAX(step, len / 2)) {
        struct slice start = { bytes.data, len };
        int early_r = sniff_client_hello(start, &early), early_retry = sniff_hello_retry(start);
        CHECK(early_r == -EAGAIN || (early_r == r && (r < 0 || same_hello(&early, &hello))));
        CHECK(early_retry == -EAGAIN || early_retry == retry);
    }
    if (r < 0)
        return;
    CHECK(hello.wire_len <= bytes.len && sniff_protocol(bytes, PORT_HTTPS) == PROTOCOL_TLS);
    struct slice records = { bytes.data, hello.wire_len };
    check_other_records(records, step, &hello);
    check_with_openssl(records, &hello);
}

/* What is plainly HTTP must never pass for another protocol, however little of it has come. */
static void check_sniffing(struct slice bytes)
{
    CLEANUP(queue_clear) struct queue in = { 0 };
    CLEANUP(http_head_free) struct http_head head = { 0 };
    struct http1_reader reader = { 0 };
    queue_add(&in, bytes);
    sniff_protocol(bytes, PORT_HTTP);
    sniff_is_late_hello(bytes);
    sniff_is_http_greeting(bytes);
    CHECK(sniff_ssh_line(bytes) <= (int)bytes.len);
    if (http1_read_request(&reader, &in, &head) < 0 || !http_is_idempotent(head.method))
        return;
    CHECK(sniff_protocol(bytes, PORT_HTTP) == PROTOCOL_HTTP1);
    for (size_t len = 0; len < MIN(bytes.len, 64); len++)
        CHECK(sniff_protocol((struct slice){ bytes.data, len }, PORT_HTTP) != PROTOCOL_OTHER);
}

void fuzz(struct slice input)
{
    size_t step = 1 + take_choice(&input, 255);
    check_sniffing(input);
    check_hello(input, step);
}
