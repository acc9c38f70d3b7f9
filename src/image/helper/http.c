#include "image/helper/http.h"

#include <curl/curl.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/ca_bundle.h"
#include "base/env.h"
#include "image/reference.h"

enum {
    MAX_REDIRECTS = 10,
    MAX_TRIES = 4,    /* in a row without progress */
    MAX_RESUMES = 32, /* tries in all */
    FIRST_PAUSE_MS = 200,
    MAX_RETRY_AFTER_S = 30,
    CONNECT_TIMEOUT_S = 20,
    STALL_TIMEOUT_S = 60,
    DOCUMENT_TIMEOUT_S = 300,
    MAX_HEADER_BYTES = 256 << 10,
    MAX_ERROR_BODY = 64 << 10,
    RECEIVE_BUFFER = 256 << 10,
};

struct place {
    char *authority; /* host:port */
    bool secure, loopback;
};

/* One request and its answer, with no redirect followed. */
struct exchange {
    CURL *curl;
    const struct http_request *request;
    struct http_response *response;
    struct error *err;
    int result;     /* of the callbacks */
    bool cut_short; /* we had enough of an error's body */
    size_t header_bytes;
    uint64_t sent;
    uint64_t position; /* in the resource, of the next byte of the body */
};

static void place_free(struct place *place)
{
    free(place->authority);
}

void http_close(struct http *http)
{
    curl_easy_cleanup(take_ptr(&http->handle));
}

void http_response_free(struct http_response *response)
{
    strv_free(&response->challenges);
    free(take_ptr(&response->digest));
    free(take_ptr(&response->location));
    buf_free(&response->body);
}

void http_add_field(struct buf *fields, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buf_printf(fields, "%s%s=%s", fields->len > 0 ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

/* Messages name only the host of a URL: the rest of a redirect is often a signed token. */
static int locate(const struct http *http, const char *url, struct place *ret, struct error *err)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool valid = curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                 (streq(scheme, "https") || streq(scheme, "http"));
    if (valid) {
        ret->authority = xasprintf("%s:%s", host, port);
        ret->secure = streq(scheme, "https");
        ret->loopback = registry_is_loopback(ret->authority);
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);

    if (!valid)
        return error_set(err, -EPROTO, "the registry points to something that is not an HTTPS URL");
    if (!ret->secure && !(http->allow_plaintext && ret->loopback))
        return error_set(err, -EPROTO,
                         "the registry points to %s without HTTPS, which is allowed only from loopback to loopback",
                         ret->authority);
    return 0;
}

bool http_same_origin(const struct http *http, const char *a, const char *b)
{
    AUTO_ERROR struct error ignored = { 0 };
    CLEANUP(place_free) struct place first = { 0 }, second = { 0 };
    return locate(http, a, &first, &ignored) == 0 && locate(http, b, &second, &ignored) == 0 &&
           first.secure == second.secure && streq(first.authority, second.authority);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the type */
static size_t on_header(char *data, UNUSED size_t one, size_t len, void *context)
{
    struct exchange *exchange = context;
    exchange->header_bytes += len;
    if (exchange->header_bytes > MAX_HEADER_BYTES) {
        exchange->result =
            error_set(exchange->err, -EFBIG, "the answer's headers pass the limit of %d KiB", MAX_HEADER_BYTES >> 10);
        return 0;
    }
    struct slice value = { data, len }, name, start;
    if (!slice_take_field(&value, ':', &name))
        return len;
    value = slice_trim(value);
    if (slice_is_nocase(name, "www-authenticate")) {
        strv_add_owned(&exchange->response->challenges, slice_dup(value));
    } else if (slice_is_nocase(name, "docker-content-digest")) {
        free(exchange->response->digest);
        exchange->response->digest = slice_dup(value);
    } else if (slice_is_nocase(name, "location")) {
        free(exchange->response->location);
        exchange->response->location = slice_dup(value);
    } else if (slice_is_nocase(name, "content-range") && slice_take_prefix(&value, "bytes ") &&
               slice_take_field(&value, '-', &start)) {
        slice_to_uint(start, INT64_MAX, &exchange->position);
    }
    return len;
}

/* A server may answer a range with more than was asked for, so what the sink already has is dropped. */
static int deliver(struct exchange *exchange, struct slice bytes)
{
    struct http_response *response = exchange->response;
    if (exchange->position > response->delivered)
        return error_set(exchange->err, -EPROTO, "the server resumed a download at the wrong place");
    struct slice repeated;
    size_t count = MIN(response->delivered - exchange->position, bytes.len);
    exchange->position += bytes.len;
    slice_take(&bytes, count, &repeated);
    response->delivered += bytes.len;
    const struct http_sink *sink = exchange->request->sink;
    return sink->write(sink->context, bytes, exchange->err);
}

static size_t on_body(char *data, UNUSED size_t one, size_t len, void *context)
{
    struct exchange *exchange = context;
    struct http_response *response = exchange->response;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (!http_is_ok(response))
        exchange->cut_short = response->body.len + len > MAX_ERROR_BODY;
    else if (exchange->request->sink)
        return (exchange->result = deliver(exchange, (struct slice){ data, len })) < 0 ? 0 : len;
    else if (response->body.len + len > exchange->request->limit)
        exchange->result =
            error_set(exchange->err, -EFBIG, "the answer passes the limit of %zu KiB", exchange->request->limit >> 10);

    if (exchange->cut_short || exchange->result < 0)
        return 0;
    buf_add(&response->body, data, len);
    return len;
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    if (!value)
        return;
    AUTO_SECRET char *line = JOIN_SECRET(name, ": ", value);
    *headers = curl_slist_append(*headers, line);
}

static size_t on_upload(char *data, UNUSED size_t one, size_t len, void *context)
{
    struct exchange *exchange = context;
    ssize_t n = pread(exchange->request->upload->fd, data, len, (off_t)exchange->sent);
    if (n < 0) {
        exchange->result = error_errno(exchange->err, "cannot read from the image store");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent += (uint64_t)n;
    return (size_t)n;
}

static void configure_method(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    if (streq(request->method, "HEAD"))
        curl_easy_setopt(exchange->curl, CURLOPT_NOBODY, 1L);
    if (request->form || streq(request->method, "POST"))
        curl_easy_setopt(exchange->curl, CURLOPT_POSTFIELDS, request->form ?: "");
    if (!request->upload)
        return;
    curl_easy_setopt(exchange->curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(exchange->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload->size);
    curl_easy_setopt(exchange->curl, CURLOPT_READFUNCTION, on_upload);
    curl_easy_setopt(exchange->curl, CURLOPT_READDATA, exchange);
}

/* A Location may be relative to the URL that gave it. */
static void complete_location(struct http_response *response, const char *url)
{
    AUTO_FREE char *given = take_ptr(&response->location);
    CURLU *parsed = curl_url();
    char *whole = NULL;
    if (given && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_set(parsed, CURLUPART_URL, given, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_URL, &whole, 0) == CURLUE_OK)
        response->location = xstrdup(whole);
    curl_free(whole);
    curl_url_cleanup(parsed);
}

static void configure(struct exchange *exchange, const char *url, const struct place *place)
{
    CURL *curl = exchange->curl;
    const char *bundle = ca_bundle_in_use(), *folder = env_get(ENV_SSL_CERT_DIR);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "kitbox/" KITBOX_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    if (!exchange->request->sink && !exchange->request->upload)
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)DOCUMENT_TIMEOUT_S);
    configure_method(exchange);
    if (place->loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (folder && *folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static int transport_error(CURLcode code, const char *detail, const struct place *place, struct error *err)
{
    static const CURLcode passing[] = {
        CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,   CURLE_SSL_CONNECT_ERROR, CURLE_GOT_NOTHING,
        CURLE_SEND_ERROR,   CURLE_RECV_ERROR,           CURLE_SEND_FAIL_REWIND,  CURLE_HTTP2,
        CURLE_HTTP2_STREAM, CURLE_UNSUPPORTED_PROTOCOL,
    };
    int r = -EHOSTUNREACH;
    TABLE_EACH(candidate, passing)
        if (code == *candidate)
            r = -EAGAIN;
    return error_set(
        err, r, "cannot fetch from %s: %s%s", place->authority, *detail ? detail : curl_easy_strerror(code),
        code == CURLE_PEER_FAILED_VERIFICATION ? " (to trust a private CA, name its bundle in SSL_CERT_FILE)" : "");
}

static int send_once(struct exchange *exchange, const char *url, const struct place *place)
{
    struct http_response *response = exchange->response;
    http_response_free(response);
    configure(exchange, url, place);

    AUTO_FREE char *range = response->delivered > 0 ? xasprintf("bytes=%" PRIu64 "-", response->delivered) : NULL;
    struct curl_slist *headers = NULL;
    add_header(&headers, "Accept", exchange->request->accept);
    add_header(&headers, "Content-Type", exchange->request->upload ? exchange->request->upload->type : NULL);
    add_header(&headers, "Range", range);
    add_header(&headers, "Authorization", response->elsewhere ? NULL : exchange->request->authorization);
    char detail[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(exchange->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(exchange->curl, CURLOPT_ERRORBUFFER, detail);
    CURLcode code = curl_easy_perform(exchange->curl);
    curl_easy_setopt(exchange->curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    complete_location(response, url);

    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (exchange->result < 0 || code == CURLE_OK || exchange->cut_short)
        return exchange->result;
    return transport_error(code, detail, place, exchange->err);
}

static int follow_redirects(struct http *http, const struct http_request *request, struct http_response *response,
                            struct error *err)
{
    CLEANUP(place_free) struct place home = { 0 };
    int r = locate(http, request->url, &home, err);
    AUTO_FREE char *url = xstrdup(request->url);
    response->elsewhere = false;
    for (int hop = 0; r == 0 && hop <= MAX_REDIRECTS; hop++) {
        CLEANUP(place_free) struct place place = { 0 };
        r = locate(http, url, &place, err);
        if (r < 0)
            return r;
        /* Once away, always away: another host must not steer our credentials to a path of its choice. */
        response->elsewhere |= place.secure != home.secure || !streq(place.authority, home.authority);
        if (response->elsewhere && request->form)
            return error_set(err, -EPROTO, "%s redirects a login to %s", home.authority, place.authority);

        struct exchange exchange = { .curl = http->handle, .request = request, .response = response, .err = err };
        r = send_once(&exchange, url, &place);
        const char *next = NULL;
        curl_easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &next);
        if (r < 0 || !next)
            return r;
        free(url);
        url = xstrdup(next);
    }
    return r < 0 ? r : error_set(err, -ELOOP, "%s passes the limit of %d redirects", home.authority, MAX_REDIRECTS);
}

static bool is_passing_status(long status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

int http_fetch(struct http *http, const struct http_request *request, struct http_response *response, struct error *err)
{
    if (!http->handle && !(http->handle = curl_easy_init()))
        return error_set(err, -ENOMEM, "cannot start libcurl");
    for (int tries = 1, failures = 0;; tries++) {
        uint64_t before = response->delivered;
        int r = follow_redirects(http, request, response, err);
        if (r != -EAGAIN && (r < 0 || !is_passing_status(response->status)))
            return r;

        curl_off_t asked_s = 0;
        curl_easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &asked_s);
        failures = response->delivered > before ? 1 : failures + 1;
        if (request->once || failures == MAX_TRIES || tries == MAX_RESUMES || asked_s > MAX_RETRY_AFTER_S)
            return r;
        usleep((useconds_t)MAX(asked_s * 1000, FIRST_PAUSE_MS << (failures - 1)) * 1000);
    }
}
