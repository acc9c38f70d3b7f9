/*
 * The token endpoint, as a sandbox sees it. A login goes to the provider as the client sent it; its tokens go
 * to the host and the client gets sentinels. A refresh never goes out from here: the host makes it, so that
 * sandboxes can share a refresh token that works only once, and the client gets the same sentinels again.
 * Every answer is written anew from what was understood of the provider's, so nothing unread gets through.
 */
#include "base/clock.h"
#include "credential/oauth_message.h"
#include "credential/set.h"

enum {
    UNSTATED_LIFETIME_SECONDS = 3600,
    STORE_WAIT_MS = 5000, /* a keyring may be waiting for its password */
};

bool oauth_is_token_request(const struct credential *credential, const struct credential_request *request)
{
    if (!credential->has_endpoint || !credential_host_matches(&credential->endpoint, request->host, request->port))
        return false;
    const char *path = json_get_text(json_object_get(credential->oauth, "tokenEndpoint"), "path");
    return *path ? oauth_path_matches(path, request->path) : slice_is_nocase(request->method, "POST");
}

static json_t *header_value(const struct credential_request *request, const char *name)
{
    struct slice value = request->get(request->headers, name);
    return value.len ? json_stringn(value.data, value.len) : NULL;
}

void oauth_begin_token_request(const struct credential *credential, struct credential_exchange *exchange,
                               const struct credential_request *request)
{
    request->set(request->headers, "accept-encoding", "identity");
    struct slice target = request->path, path = { "", 0 };
    slice_take_field(&target, '?', &path);
    struct credential_progress *progress = credential_progress(exchange);
    json_decref(progress->token);
    json_t *login = json_pack("{s:o*, s:o*}", "authorization", header_value(request, "authorization"), "agent",
                              header_value(request, "user-agent"));
    progress->token =
        json_pack("{s:s, s:O, s:s, s:i, s:o*, s:o}", "service", credential->service, "oauth", credential->oauth, "host",
                  request->host, "port", request->port, "path", json_stringn(path.data, path.len), "login", login);
}

static enum credential_verdict answer(struct credential_exchange *exchange, unsigned status, const json_t *message,
                                      bool as_json)
{
    exchange->answer.status = status;
    exchange->answer.content_type = oauth_content_type(as_json);
    oauth_encode(message, as_json, &exchange->answer.body);
    return CREDENTIAL_ANSWER;
}

static bool is_refresh_by_sentinel(const json_t *parameters, const json_t *oauth)
{
    const char *grant = json_get_str(parameters, "grant_type");
    if (grant && !streq(grant, "refresh_token"))
        return false;
    JSON_EACH_KEY(name, value, parameters)
        JSON_EACH_KEY(token, sentinel, json_object_get(oauth, "sentinels"))
            if (json_equal(value, sentinel))
                return true;
    return false;
}

static enum credential_verdict answer_refresh(struct credential_set *set, struct credential_exchange *exchange,
                                              const char *service)
{
    const struct credential *credential = credential_find(set, service);
    if (!credential || !credential->login.state)
        return credential_fail(exchange, 400, "invalid_grant", "the host has no login for %s; log in again", service);
    enum credential_verdict verdict = credential_await(set, exchange, credential, &credential->login, true);
    if (verdict != CREDENTIAL_FORWARD)
        return verdict;

    const json_t *state = credential->login.state, *fields = json_object_get(credential->oauth, "responseFields");
    const json_t *sentinels = json_object_get(credential->oauth, "sentinels");
    json_int_t expires = json_get_int(state, "expires");
    json_int_t seconds = expires ? MAX((expires - realtime_ms()) / 1000, 1) : UNSTATED_LIFETIME_SECONDS;
    AUTO_JSON json_t *message = json_pack("{s:s, s:s*}", "token_type", "Bearer", "scope", json_get_str(state, "scope"));
    oauth_set_field(message, json_get_text(fields, "expiresIn"), json_integer(seconds));
    oauth_set_field(message, json_get_text(fields, "refreshToken"),
                    json_string(json_get_text(sentinels, "refreshToken")));
    oauth_set_field(message, json_get_text(fields, "accessToken"), json_string(credential->access_sentinel));
    return answer(exchange, 200, message, true);
}

enum credential_verdict credential_on_token_request(struct credential_set *set, struct credential_exchange *exchange,
                                                    struct slice body)
{
    const json_t *token = credential_progress(exchange)->token;
    bool is_json = false;
    AUTO_JSON json_t *parameters = oauth_decode(body, &is_json);
    if (is_refresh_by_sentinel(parameters, json_object_get(token, "oauth")))
        return answer_refresh(set, exchange, json_get_text(token, "service"));

    json_t *client =
        json_pack("{s:s*, s:s*, s:s*}", "client_id", json_get_str(parameters, "client_id"), "client_secret",
                  json_get_str(parameters, "client_secret"), "resource", json_get_str(parameters, "resource"));
    json_object_update_new(json_object_get(token, "login"), json_pack("{s:o, s:b}", "client", client, "json", is_json));
    return CREDENTIAL_FORWARD;
}

/* The client's next request may come before the supervisor has heard of the login, so the proxy uses it at once. */
static void adopt_login(struct credential *credential, const json_t *login)
{
    json_t *state = oauth_login_for_proxy(login);
    json_object_set_new(state, "serial", json_integer(json_get_int(credential->login.state, "serial")));
    json_decref(credential->login.state);
    credential->login.state = state;
    credential->login.rejected = false;
    credential->prefers_login = true;
}

void credential_on_token_response(struct credential_set *set, struct credential_exchange *exchange, unsigned status,
                                  struct slice body)
{
    json_t *token = credential_progress(exchange)->token, *login = json_object_get(token, "login");
    AUTO_JSON json_t *oauth = json_incref(json_object_get(token, "oauth"));
    struct credential *credential = credential_find(set, json_get_str(token, "service"));
    bool is_json = false;
    AUTO_JSON json_t *response = oauth_decode(body, &is_json);

    bool succeeded = status / 100 == 2;
    /* Some providers report an error, such as a device login that is still pending, with status 200. */
    bool is_error = status >= 400 || (succeeded && json_get_str(response, "error"));
    if (succeeded && credential && oauth_take_tokens(response, json_object_get(oauth, "responseFields"), login)) {
        adopt_login(credential, login);
        credential_remember(set, credential->service, "access", json_get_str(login, "access"));
        credential_remember(set, credential->service, "refresh", json_get_str(credential->login.state, "refreshTail"));
        json_object_del(token, "oauth");
        json_object_set_new(token, "time", json_integer(monotonic_ms()));
        set->emit(set->context, token);
    } else if (!response || !is_error) {
        credential_fail(exchange, status < 400 ? 502 : status, "server_error",
                        "the token endpoint's answer (status %u) is withheld: it is not plain JSON or a form that "
                        "holds a token or an error, so a token in it could not be kept on the host",
                        status);
        return;
    }
    oauth_conceal(response, oauth, login);
    answer(exchange, status, response, is_json);
}

bool credential_is_storing(const struct credential_set *set, const struct credential_exchange *exchange)
{
    const json_t *token = exchange->progress->token;
    const struct credential *credential = credential_find(set, json_get_str(token, "service"));
    json_int_t time = json_get_int(token, "time");
    return credential && credential->stored_login && json_integer_value(credential->stored_login) < time &&
           monotonic_ms() < time + STORE_WAIT_MS;
}
