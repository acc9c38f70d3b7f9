#include "caps/ssh_agent/helper/filter.h"

#include <arpa/inet.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "caps/ssh_agent/fingerprint.h"
#include "caps/ssh_agent/helper/backing.h"
#include "caps/ssh_agent/helper/journal.h"
#include "caps/ssh_agent/helper/known_hosts.h"
#include "caps/ssh_agent/helper/verify.h"
#include "caps/ssh_agent/request.h"
#include "store/paths.h"
#include "wire/service_helper.h"

enum {
    SHOWN_LIMIT = 64, /* bytes of a name that are shown or recorded */
};

void ssh_client_reset(struct ssh_client *client)
{
    close_fd(&client->agent);
    buf_free(&client->host_key);
    buf_free(&client->session);
    *client = (struct ssh_client){ .line = client->line, .agent = -1 };
}

/* Whether the backing agent answered with a message of `type`. */
static bool relay(struct ssh_client *client, struct slice message, enum ssh_message_type type, struct buf *answer)
{
    if (client->agent < 0)
        client->agent = backing_connect(client->line);
    if (client->agent >= 0 && backing_ask(client->agent, message, answer) >= 0)
        return buf_str(answer)[0] == (char)type;
    /* A new connection there would lack the binding. */
    ssh_client_reset(client);
    return false;
}

static bool is_expired(const json_t *grant)
{
    return json_object_get(grant, "until") && time(NULL) >= json_get_int(grant, "until");
}

static bool is_selected(const json_t *grant, struct slice key)
{
    AUTO_FREE char *fingerprint = ssh_fingerprint(key);
    return !json_object_get(grant, "keys") || json_has_str(json_object_get(grant, "keys"), fingerprint);
}

static bool list_keys(const json_t *grant, struct ssh_client *client, struct slice message, struct buf *answer)
{
    AUTO_BUF struct buf all = { 0 }, shown = { 0 };
    if (!relay(client, message, SSH_AGENT_IDENTITIES_ANSWER, &all))
        return false;
    struct slice in = buf_slice(&all), key, comment;
    uint32_t type, count, kept = 0;
    if (!slice_take_uint(&in, 1, &type) || !slice_take_uint(&in, 4, &count))
        return false;
    for (; count > 0; count--) {
        struct slice entry = in;
        if (!ssh_take_string(&in, &key) || !ssh_take_string(&in, &comment))
            return false;
        if (is_selected(grant, key)) {
            buf_add(&shown, entry.data, entry.len - in.len);
            kept++;
        }
    }
    kept = htonl(kept);
    buf_add_char(answer, SSH_AGENT_IDENTITIES_ANSWER);
    buf_add(answer, &kept, sizeof kept);
    buf_add(answer, buf_str(&shown), shown.len);
    return true;
}

static bool bind_session(struct ssh_client *client, const struct ssh_request *request, struct slice message,
                         struct buf *answer)
{
    /* As in OpenSSH's agent, a connection that is bound for a login is never bound again. */
    if (client->session.len > 0 || !ssh_verify(request->host_key, request->signature, request->session))
        return false;
    /* The backing agent needs it for keys that are tied to destinations, but need not know the extension. */
    AUTO_BUF struct buf ignored = { 0 };
    relay(client, message, SSH_AGENT_SUCCESS, &ignored);
    if (!request->forwarding) {
        buf_add(&client->host_key, request->host_key.data, request->host_key.len);
        buf_add(&client->session, request->session.data, request->session.len);
    }
    buf_add_char(answer, SSH_AGENT_SUCCESS);
    return true;
}

static json_t *shown_name(struct slice name)
{
    AUTO_FREE char *cut = xstrndup(name.data, MIN(name.len, SHOWN_LIMIT)), *printable = text_printable(cut);
    return json_sprintf("%s%s", printable, name.len > SHOWN_LIMIT ? "..." : "");
}

static bool is_bound_to(const struct ssh_client *client, const struct ssh_request *login)
{
    return client->session.len > 0 && slice_equal(login->session, buf_slice(&client->session)) &&
           (!login->host_bound || slice_equal(login->host_key, buf_slice(&client->host_key)));
}

static json_t *describe(const json_t *grant, const struct ssh_client *client, const struct ssh_request *request)
{
    bool login = request->kind == SSH_SIGN_LOGIN, namespaced = request->kind == SSH_SIGN_NAMESPACED;
    AUTO_FREE char *key = ssh_fingerprint(request->key);
    AUTO_FREE char *server =
        login && is_bound_to(client, request) ? ssh_fingerprint(buf_slice(&client->host_key)) : NULL;
    const char *purpose = login ? "login" : namespaced ? "signature" : "other";
    return json_pack("{s:O, s:s, s:s, s:o*, s:o*, s:s*}", "phase", json_array_get(json_object_get(grant, "phase"), 0),
                     "key", key, "purpose", purpose, "namespace", namespaced ? shown_name(request->space) : NULL,
                     "user", login ? shown_name(request->user) : NULL, "server", server);
}

/* The refusals return why, or null. This one names the server in `entry`. */
static const char *refuse_login(const json_t *grant, const struct ssh_client *client, const struct ssh_request *login,
                                json_t *entry)
{
    if (!is_bound_to(client, login))
        return "the login is not bound to a verified server";
    const char *refusal = "no Kit may log in as this user";
    JSON_EACH(item, json_object_get(grant, "authenticate")) {
        const char *destination = json_string_value(item) ?: "", *at = strchr(destination, '@');
        if (at && !slice_equal(login->user, (struct slice){ destination, (size_t)(at - destination) }))
            continue;
        const char *host = at ? at + 1 : destination;
        if (known_hosts_vouch(client->line, host, buf_slice(&client->host_key))) {
            json_object_set_new(entry, "server", json_string(host));
            return NULL;
        }
        refusal = "your known_hosts does not give this key to a granted server";
    }
    return refusal;
}

static const char *refuse_purpose(const json_t *grant, const struct ssh_client *client,
                                  const struct ssh_request *request, json_t *entry)
{
    if (json_get_bool(grant, "unrestricted"))
        return NULL;
    if (request->kind == SSH_SIGN_LOGIN)
        return refuse_login(grant, client, request, entry);
    if (request->kind != SSH_SIGN_NAMESPACED)
        return "it is neither a namespaced signature nor a login";
    AUTO_FREE char *space = slice_dup(request->space);
    return json_has_str(json_object_get(grant, "sign"), space) ? NULL : "no Kit may sign in this namespace";
}

static const char *refuse_unconfirmed(const struct ssh_client *client, const json_t *entry)
{
    AUTO_BUF struct buf details = { 0 };
    static const char *const facts[] = { "key", "purpose", "server", "namespace", "user" };
    TABLE_EACH(fact, facts)
        if (json_get_str(entry, *fact))
            buf_printf(&details, "%s%s: %s", details.len > 0 ? "\n" : "", *fact, json_get_text(entry, *fact));
    int r = service_confirm(client->line, buf_str(&details));
    if (r == -EPERM)
        return "you did not confirm it";
    return r < 0 ? "no answer came from ssh-askpass; install it, or set SSH_ASKPASS" : NULL;
}

static bool sign(const json_t *grant, struct ssh_client *client, const struct ssh_request *request,
                 struct slice message, struct buf *answer)
{
    AUTO_JSON json_t *entry = describe(grant, client, request);
    const char *refusal =
        is_selected(grant, request->key) ? refuse_purpose(grant, client, request, entry) : "the key is not selected";
    if (!refusal && json_get_bool(grant, "confirm") && !is_expired(grant))
        refusal = refuse_unconfirmed(client, entry);
    if (is_expired(grant))
        refusal = "the grant has expired";
    bool made = !refusal && relay(client, message, SSH_AGENT_SIGN_RESPONSE, answer);
    const char *outcome = made ? "signed" : refusal ? "refused" : "failed";
    json_object_update_new(entry, json_pack("{s:s, s:s*}", "outcome", outcome, "reason",
                                            made ? NULL : refusal ?: "your agent is gone, or did not sign"));
    /* No signature leaves without its record. */
    int r = journal_add(client->line, entry);
    if (r < 0)
        notice("cannot write " SSH_AGENT_LOG_FILE ", so nothing is signed: %s", strerror(-r));
    return made && r >= 0;
}

void filter_answer(const json_t *grant, struct ssh_client *client, struct slice message, struct buf *answer)
{
    struct ssh_request request = ssh_request_parse(message);
    bool served = false;
    switch (request.kind) {
    case SSH_LIST:
        served = !is_expired(grant) && list_keys(grant, client, message, answer);
        break;
    case SSH_BIND:
        served = !is_expired(grant) && bind_session(client, &request, message, answer);
        break;
    case SSH_SIGN_NAMESPACED:
    case SSH_SIGN_LOGIN:
    case SSH_SIGN_OTHER:
        served = sign(grant, client, &request, message, answer);
        break;
    case SSH_OTHER:
        break;
    }
    if (!served) {
        buf_consume(answer, answer->len);
        buf_add_char(answer, SSH_AGENT_FAILURE);
    }
}
