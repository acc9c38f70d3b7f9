#include "proxy/sniff.h"

#include <ctype.h>
#include <limits.h>

#include "base/buf.h"
#include "http/bounds.h"
#include "http/http.h"

/* RFC 8446 sections 4 and 5.1. */
enum {
    TLS_MAJOR = 3,
    RECORD_HEADER_BYTES = 5,
    MESSAGE_HEADER_BYTES = 4,
    VERSION_BYTES = 2,
    RANDOM_BYTES = 32,
    CLIENT_HELLO = 1,
    SERVER_HELLO = 2,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    EXTENSION_ECH = 0xfe0d,
    GREASE_MASK = 0x0f0f,
    GREASE_BITS = 0x0a0a,
};

enum {
    SSH_LINE_BYTES = 255,
};

bool port_is_web(uint16_t port)
{
    /* Cloudflare serves its sites on those from 2052 on as well. */
    static const uint16_t ports[] = { PORT_HTTPS, PORT_HTTP, 8443, 8080, 2052, 2053, 2082,
                                      2083,       2086,      2087, 2095, 2096, 8880 };
    TABLE_EACH(known, ports)
        if (*known == port)
            return true;
    return false;
}

bool port_is_service(uint16_t port)
{
    static const uint16_t ports[] = {
        465,  993,   995,        /* mail */
        636,  3269,              /* LDAP */
        853,  990,   5061, 6697, /* DNS, FTP, SIP, IRC */
        1433, 2484,  3306, 5432, /* SQL Server, Oracle, MySQL, Postgres */
        6379, 6380,              /* Redis */
        9142, 27017,             /* Cassandra, MongoDB */
        5671, 8883,  9093,       /* AMQP, MQTT, Kafka */
    };
    TABLE_EACH(known, ports)
        if (*known == port)
            return true;
    return false;
}

static enum protocol sniff_http1(struct slice start)
{
    size_t at = 0;
    while (at < start.len && isspace((unsigned char)start.data[at]))
        at++;
    if (at == start.len)
        return start.len < LIMIT_HEAD_BYTES ? PROTOCOL_UNDECIDED : PROTOCOL_HTTP1;
    if (!isalpha((unsigned char)start.data[at]))
        return sniff_completes_request_line(&(struct first_line){ 0 }, start) ? PROTOCOL_HTTP1 : PROTOCOL_OTHER;

    struct slice rest = { start.data + at, start.len - at }, line = rest;
    slice_take_field(&rest, '\n', &line);
    bool whole = at + line.len < start.len;
    if (memmem(line.data, line.len, " HTTP/", 6) || memmem(line.data, line.len, "\tHTTP/", 6))
        return PROTOCOL_HTTP1;
    if (whole || memchr(line.data, '\0', line.len))
        return PROTOCOL_OTHER;

    for (size_t i = 0; i < line.len && line.data[i] != ' '; i++)
        if (!isupper((unsigned char)line.data[i]))
            return PROTOCOL_OTHER;
    return start.len < LIMIT_HEAD_BYTES ? PROTOCOL_UNDECIDED : PROTOCOL_HTTP1;
}

enum protocol sniff_protocol(struct slice start, uint16_t port)
{
    static const char preface[] = "PRI * HTTP/2.0\r\n";
    if (start.len == 0)
        return PROTOCOL_UNDECIDED;
    /* Some servers skip other records before the hello, and ignore a record's version. */
    if (start.data[0] >= TLS_CHANGE_CIPHER && start.data[0] <= TLS_DATA &&
        (start.len == 1 || start.data[1] == TLS_MAJOR || port_is_web(port)))
        return PROTOCOL_TLS;
    if (memcmp(start.data, preface, MIN(start.len, strlen(preface))) == 0)
        return start.len < strlen(preface) ? PROTOCOL_UNDECIDED : PROTOCOL_HTTP2;
    return sniff_http1(start);
}

bool sniff_is_late_hello(struct slice bytes)
{
    return bytes.len > RECORD_HEADER_BYTES && bytes.data[0] == TLS_HANDSHAKE && bytes.data[1] == TLS_MAJOR &&
           bytes.data[RECORD_HEADER_BYTES] == CLIENT_HELLO;
}

static bool ends_with(const struct first_line *line, const char *text)
{
    uint64_t recent = line->recent;
    for (size_t i = strlen(text); i-- > 0; recent >>= CHAR_BIT)
        if ((char)(recent & UINT8_MAX) != text[i])
            return false;
    return true;
}

static bool add_to_line(struct first_line *line, char c)
{
    bool is_space = isspace((unsigned char)c);
    if (line->len == 0 && is_space)
        return false;
    if (line->in_version && (c == '\r' || c == '\n'))
        return true;
    line->is_over = c == '\n' || c == '\0' || (line->len == 0 && !http_is_token((struct slice){ &c, 1 }));
    line->recent = line->recent << CHAR_BIT | (unsigned char)ascii_lower(c);
    line->len++;
    line->in_version =
        ends_with(line, "http/") || (line->in_version && (is_space || c == '.' || (c >= '0' && c <= '9')));
    /* HTTP/0.9 has no version and no headers, but a whole URL still names a site. */
    line->is_get |= line->len == strlen("GET") && c == 'T' && ends_with(line, "get");
    return line->is_get && ends_with(line, "://");
}

bool sniff_completes_request_line(struct first_line *line, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len && !line->is_over; i++)
        if (add_to_line(line, bytes.data[i]))
            return true;
    return false;
}

bool sniff_may_be_ssh(struct slice start)
{
    return start.len == 0 || memcmp(start.data, "SSH-", MIN(start.len, strlen("SSH-"))) == 0;
}

int sniff_ssh_line(struct slice start)
{
    const char *end = start.len > 0 ? memchr(start.data, '\n', MIN(start.len, SSH_LINE_BYTES)) : NULL;
    if (!sniff_may_be_ssh(start) || (!end && start.len >= SSH_LINE_BYTES))
        return -EBADMSG;
    return end ? (int)(end - start.data) + 1 : -EAGAIN;
}

bool sniff_is_http_greeting(struct slice start)
{
    static const struct slice settings = { "\4\0\0\0\0\0", 6 }; /* the type, no flags, and stream 0 */
    struct slice length, rest;
    return slice_take_prefix(&start, "HTTP/1.") ||
           (slice_take(&start, 3, &length) && slice_take(&start, settings.len, &rest) && slice_equal(rest, settings));
}

static bool take_vector(struct slice *in, size_t length_bytes, struct slice *ret)
{
    uint32_t len;
    return slice_take_uint(in, length_bytes, &len) && slice_take(in, len, ret);
}

bool sniff_take_record(struct slice *in, uint32_t *ret_type, struct slice *ret_content)
{
    struct slice rest = *in, version;
    if (!slice_take_uint(&rest, 1, ret_type) || !slice_take(&rest, VERSION_BYTES, &version) ||
        !take_vector(&rest, 2, ret_content))
        return false;
    *in = rest;
    return true;
}

/* Joins handshake records until they hold a whole message, which must be of `type`. */
static int take_message(struct slice *in, uint32_t type, struct buf *joined, struct slice *ret_body)
{
    size_t available = in->len;
    for (;;) {
        struct slice content, message;
        uint32_t found;
        if (in->len > 0 && in->data[0] != TLS_HANDSHAKE)
            return -EBADMSG;
        if (!sniff_take_record(in, &found, &content))
            return available > LIMIT_HELLO_BYTES ? -E2BIG : -EAGAIN;
        if (available - in->len > LIMIT_HELLO_BYTES)
            return -E2BIG;
        buf_add(joined, content.data, content.len);
        message = buf_slice(joined);
        if (content.len == 0 || !slice_take_uint(&message, 1, &found) || found != type)
            return -EBADMSG;
        if (take_vector(&message, 3, ret_body))
            return 0;
    }
}

/* RFC 6066 section 3. A second name could be the one that the server reads. */
static bool parse_server_name(struct slice data, struct hello *hello)
{
    struct slice list, name;
    uint32_t type;
    if (hello->has_name || !take_vector(&data, 2, &list) || data.len > 0 || !slice_take_uint(&list, 1, &type) ||
        type != 0 || !take_vector(&list, 2, &name) || list.len > 0)
        return false;
    hello->has_name = true;
    return host_parse(name, &hello->name);
}

static bool parse_protocols(struct slice data, struct hello *hello)
{
    struct slice list, name;
    if (!take_vector(&data, 2, &list))
        return false;
    while (take_vector(&list, 1, &name))
        if (slice_take_prefix(&name, "h2") || slice_take_prefix(&name, "http/"))
            hello->offers_http = true;
    hello->other_protocol = true;
    return true;
}

static bool parse_client_hello(struct slice body, struct hello *hello)
{
    struct slice skipped, extensions, data;
    if (!slice_take(&body, VERSION_BYTES + RANDOM_BYTES, &skipped) || !take_vector(&body, 1, &skipped) ||
        !take_vector(&body, 2, &skipped) || !take_vector(&body, 1, &skipped))
        return false;
    if (body.len == 0)
        return true;
    if (!take_vector(&body, 2, &extensions) || body.len > 0)
        return false;
    while (extensions.len > 0) {
        uint32_t type;
        if (!slice_take_uint(&extensions, 2, &type) || !take_vector(&extensions, 2, &data) ||
            (type == EXTENSION_SERVER_NAME && !parse_server_name(data, hello)) ||
            (type == EXTENSION_ALPN && !parse_protocols(data, hello)))
            return false;
        hello->is_greased |= (type & GREASE_MASK) == GREASE_BITS;
        hello->has_ech |= type == EXTENSION_ECH;
    }
    hello->offers_http |= hello->has_ech;
    hello->other_protocol &= !hello->offers_http;
    return true;
}

int sniff_client_hello(struct slice in, struct hello *ret)
{
    AUTO_BUF struct buf joined = { 0 };
    struct slice rest = in, body;
    int r = take_message(&rest, CLIENT_HELLO, &joined, &body);
    if (r < 0)
        return r;
    struct hello hello = { .wire_len = in.len - rest.len };
    /* Bytes after the message in its last record would start another that nobody has checked. */
    if (joined.len != MESSAGE_HEADER_BYTES + body.len || !parse_client_hello(body, &hello))
        return -EBADMSG;
    *ret = hello;
    return 0;
}

int sniff_hello_retry(struct slice in)
{
    /* RFC 8446 section 4.1.3: the SHA-256 of "HelloRetryRequest". */
    static const char retry_random[] = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
                                       "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";
    AUTO_BUF struct buf joined = { 0 };
    struct slice body, version;
    int r = take_message(&in, SERVER_HELLO, &joined, &body);
    if (r == -EAGAIN)
        return r;
    return r == 0 && slice_take(&body, VERSION_BYTES, &version) && slice_take_prefix(&body, retry_random);
}
