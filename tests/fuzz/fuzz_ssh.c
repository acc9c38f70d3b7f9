/*
 * Input: a grant, then a client's messages, each after a two-byte length. The backing agent, the record and
 * known_hosts are the ones below. Whatever reaches the agent is compared with what the grant allows, written afresh.
 */
#include <arpa/inet.h>

#include "caps/ssh_agent/fingerprint.h"
#include "caps/ssh_agent/helper/backing.h"
#include "caps/ssh_agent/helper/filter.h"
#include "caps/ssh_agent/helper/journal.h"
#include "caps/ssh_agent/helper/known_hosts.h"
#include "caps/ssh_agent/helper/verify.h"
#include "caps/ssh_agent/request.h"
#include "fuzz.h"

#define KEY "the-key"

static struct {
    bool unrestricted;
    struct slice listing;           /* the agent's answer to a request for its keys */
    struct slice host_key, session; /* of the binding that the agent has seen */
    size_t connections, signatures, records;
} seen;

static void add_string(struct buf *out, struct slice text)
{
    buf_add(out, &(uint32_t){ htonl((uint32_t)text.len) }, sizeof(uint32_t));
    buf_add(out, text.data, text.len);
}

static bool starts_with(struct slice data, const struct buf *start)
{
    return data.len >= start->len && memcmp(data.data, start->data, start->len) == 0;
}

static bool is_granted(struct slice data)
{
    AUTO_BUF struct buf signature = { 0 }, login = { 0 };
    buf_add_str(&signature, "SSHSIG");
    add_string(&signature, slice_of("git"));
    add_string(&login, seen.session);
    buf_add_char(&login, 50);
    add_string(&login, slice_of("git"));
    add_string(&login, slice_of("ssh-connection"));
    return starts_with(data, &signature) ||
           (seen.session.len > 0 && known_hosts_vouch(-1, "git.test", seen.host_key) && starts_with(data, &login));
}

static void see_binding(struct slice in)
{
    struct slice name, host_key, session, signature;
    CHECK(ssh_take_string(&in, &name) && slice_is(name, "session-bind@openssh.com") && seen.session.len == 0);
    CHECK(ssh_take_string(&in, &host_key) && ssh_take_string(&in, &session) && ssh_take_string(&in, &signature));
    CHECK(in.len == 1 && ssh_verify(host_key, signature, session));
    if (in.data[0] == 0) {
        seen.host_key = host_key;
        seen.session = session;
    }
}

int backing_connect(UNUSED int line)
{
    CHECK(++seen.connections == 1);
    return file_of(slice_of(""));
}

int backing_ask(UNUSED int agent, struct slice message, struct buf *answer)
{
    struct slice key, data;
    unsigned type = take_choice(&message, 256);
    if (type == SSH_AGENTC_REQUEST_IDENTITIES) {
        buf_add(answer, seen.listing.data, seen.listing.len);
    } else if (type == SSH_AGENTC_EXTENSION) {
        see_binding(message);
        buf_add_char(answer, SSH_AGENT_SUCCESS);
        return 0;
    } else {
        CHECK(type == SSH_AGENTC_SIGN_REQUEST && ssh_take_string(&message, &key) && ssh_take_string(&message, &data));
        CHECK(seen.unrestricted || (slice_is(key, KEY) && is_granted(data)));
        buf_add_char(answer, SSH_AGENT_SIGN_RESPONSE);
        seen.signatures++;
    }
    return 0;
}

bool known_hosts_vouch(UNUSED int line, const char *host, struct slice key)
{
    return streq(host, "git.test") && !holds_text(key, "nistp384");
}

int journal_add(UNUSED int line, json_t *entry)
{
    CHECK(json_get_str(entry, "key") && json_get_str(entry, "purpose"));
    seen.records += streq(json_get_str(entry, "outcome"), "signed");
    return 0;
}

static void check_listing(struct slice in)
{
    uint32_t count;
    CHECK(slice_take_uint(&in, 4, &count));
    for (struct slice key, comment; count > 0; count--)
        CHECK(ssh_take_string(&in, &key) && ssh_take_string(&in, &comment) &&
              (seen.unrestricted || slice_is(key, KEY)));
    CHECK(in.len == 0);
}

void fuzz(struct slice input)
{
    memset(&seen, 0, sizeof seen);
    seen.unrestricted = take_choice(&input, 2);
    AUTO_FREE char *fingerprint = ssh_fingerprint(slice_of(KEY));
    AUTO_JSON json_t *grant = seen.unrestricted
                                  ? json_pack("{s:[s], s:b}", "phase", "runtime", "unrestricted", true)
                                  : json_pack("{s:[s], s:[s], s:[s], s:[s, s]}", "phase", "runtime", "keys",
                                              fingerprint, "sign", "git", "authenticate", "other.test", "git@git.test");
    CLEANUP(ssh_client_reset) struct ssh_client client = { .agent = -1 };
    struct slice message;
    for (uint32_t len; slice_take_uint(&input, 2, &len) && slice_take(&input, MIN(len, input.len), &message);) {
        AUTO_BUF struct buf answer = { 0 };
        filter_answer(grant, &client, message, &answer);
        CHECK(answer.len > 0 && seen.records == seen.signatures);
        if (answer.data[0] == SSH_AGENT_IDENTITIES_ANSWER)
            check_listing((struct slice){ answer.data + 1, answer.len - 1 });
        seen.listing = message;
    }
}
