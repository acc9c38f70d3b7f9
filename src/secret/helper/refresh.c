#include "secret/helper/refresh.h"

#include <curl/curl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/ca_bundle.h"
#include "base/clock.h"
#include "base/env.h"
#include "credential/credential.h"
#include "credential/oauth_message.h"
#include "policy/host.h"

enum {
    REFRESH_TIMEOUT_SECONDS = 20,
    UNACKNOWLEDGED_MS = 6000,
};

/*
 * When the host changes its network, an open connection falls silent, as does one to a provider that is only slow.
 * Keep-alive probes tell the two apart, since a slow provider's kernel still acknowledges them.
 */
static int watch_socket(UNUSED void *context, curl_socket_t fd, UNUSED curlsocktype purpose)
{
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ UNACKNOWLEDGED_MS }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ true }, sizeof(int));
    return CURL_SOCKOPT_OK;
}

/*
 * The sandbox's requests are waiting for the token, so a connection that was cut in that way is tried once more. That
 * risks nothing: if the provider has used up the refresh token, its answer is lost anyway, and the next refresh would
 * send the same token again.
 */
static CURLcode perform(CURL *curl, struct buf *answer)
{
    int64_t start = monotonic_ms();
    CURLcode code = curl_easy_perform(curl);
    int64_t spent_ms = monotonic_ms() - start;
    if (code == CURLE_OK || spent_ms < UNACKNOWLEDGED_MS - 1000 || spent_ms >= (REFRESH_TIMEOUT_SECONDS - 1) * 1000L)
        return code;
    buf_consume(answer, answer->len);
    return curl_easy_perform(curl);
}

static size_t collect(char *data, UNUSED size_t one, size_t len, void *context)
{
    struct buf *body = context;
    if (body->len + len > CREDENTIAL_BODY_LIMIT)
        return 0;
    buf_add(body, data, len);
    return len;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value)
{
    if (!oauth_is_token(value))
        return headers;
    AUTO_SECRET char *line = JOIN_SECRET(name, ": ", value);
    return curl_slist_append(headers, line);
}

/* Returns the status. Redirects are not followed. */
static int post(const char *url, const json_t *login, struct buf *answer, struct error *err)
{
    bool as_json = json_get_bool(login, "json");
    AUTO_JSON json_t *parameters =
        json_pack("{s:s, s:s}", "grant_type", "refresh_token", "refresh_token", json_get_text(login, "refresh"));
    json_object_update_missing(parameters, json_object_get(login, "client"));
    AUTO_BUF struct buf body = { .secret = true };
    oauth_encode(parameters, as_json, &body);

    struct curl_slist *headers = add_header(NULL, "Content-Type", oauth_content_type(as_json));
    headers = add_header(headers, "Accept", "application/json");
    headers = add_header(headers, "Authorization", json_get_text(login, "authorization"));
    headers = add_header(headers, "User-Agent", json_get_str(login, "agent") ?: "kitbox/" KITBOX_VERSION);

    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_str(&body));
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REFRESH_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, watch_socket);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    const char *file = ca_bundle_in_use(), *folder = env_nonempty(ENV_SSL_CERT_DIR);
    if (file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    if (folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);

    long status = 0;
    CURLcode code = perform(curl, answer);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, -EFBIG, "the answer passes the limit of %d bytes", CREDENTIAL_BODY_LIMIT);
    if (code != CURLE_OK)
        return error_set(err, -EIO, "%s", curl_easy_strerror(code));
    return (int)status;
}

int refresh_login(const json_t *endpoint, const json_t *fields, json_t *login, struct error *err)
{
    uint16_t port = (uint16_t)json_get_int(endpoint, "port");
    AUTO_FREE char *authority = host_with_port(json_get_text(endpoint, "host"), port == 443 ? 0 : port);
    AUTO_FREE char *url = xasprintf("https://%s%s", authority, json_get_text(endpoint, "path"));
    AUTO_BUF struct buf body = { .secret = true };
    int status = post(url, login, &body, err);
    if (status < 0)
        return error_wrap(err, status, "cannot refresh the login at %s", authority);

    AUTO_JSON json_t *answer = oauth_decode(buf_slice(&body), NULL);
    if (status / 100 == 2 && oauth_take_tokens(answer, fields, login))
        return 0;
    if (oauth_says_revoked(answer))
        return error_set(err, -EKEYREVOKED, "%s has ended the login; log in again", authority);
    return error_set(err, -EPROTO, "%s answered the refresh with status %d and no token", authority, status);
}
