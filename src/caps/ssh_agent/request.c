#include "caps/ssh_agent/request.h"

enum {
    SSH_MSG_USERAUTH_REQUEST = 50,
};

bool ssh_take_string(struct slice *in, struct slice *ret)
{
    uint32_t len;
    return slice_take_uint(in, 4, &len) && slice_take(in, len, ret);
}

static bool take_byte(struct slice *in, uint32_t wanted)
{
    uint32_t byte;
    return slice_take_uint(in, 1, &byte) && byte == wanted;
}

static bool take_word(struct slice *in, const char *wanted)
{
    struct slice word;
    return ssh_take_string(in, &word) && slice_is(word, wanted);
}

/* A server that stops at a NUL would read another name than we do. */
static bool take_name(struct slice *in, struct slice *ret)
{
    return ssh_take_string(in, ret) && ret->len > 0 && !memchr(ret->data, '\0', ret->len);
}

static bool take_session(struct slice *in, struct slice *ret)
{
    return ssh_take_string(in, ret) && ret->len > 0 && ret->len <= SSH_SESSION_LIMIT;
}

/* OpenSSH's PROTOCOL.sshsig */
static bool parse_namespaced(struct slice data, struct ssh_request *request)
{
    struct slice reserved, algorithm, hash;
    return slice_take_prefix(&data, "SSHSIG") && take_name(&data, &request->space) &&
           ssh_take_string(&data, &reserved) && take_name(&data, &algorithm) && ssh_take_string(&data, &hash) &&
           data.len == 0;
}

/* RFC 4252 section 7 */
static bool parse_login(struct slice data, struct ssh_request *request)
{
    struct slice method, algorithm, key;
    if (!take_session(&data, &request->session) || !take_byte(&data, SSH_MSG_USERAUTH_REQUEST) ||
        !take_name(&data, &request->user) || !take_word(&data, "ssh-connection") || !take_name(&data, &method) ||
        !take_byte(&data, true) || !take_name(&data, &algorithm) || !ssh_take_string(&data, &key))
        return false;
    request->host_bound = slice_is(method, "publickey-hostbound-v00@openssh.com");
    return (request->host_bound ? ssh_take_string(&data, &request->host_key) : slice_is(method, "publickey")) &&
           slice_equal(key, request->key) && data.len == 0;
}

static struct ssh_request parse_sign(struct slice in)
{
    struct slice key, data;
    uint32_t flags;
    if (!ssh_take_string(&in, &key) || !ssh_take_string(&in, &data) || !slice_take_uint(&in, 4, &flags) || in.len > 0)
        return (struct ssh_request){ SSH_OTHER };
    struct ssh_request namespaced = { SSH_SIGN_NAMESPACED, key }, login = { SSH_SIGN_LOGIN, key };
    if (parse_namespaced(data, &namespaced))
        return namespaced;
    return parse_login(data, &login) ? login : (struct ssh_request){ SSH_SIGN_OTHER, key };
}

/* OpenSSH's PROTOCOL.agent */
static struct ssh_request parse_extension(struct slice in)
{
    struct ssh_request request = { SSH_BIND };
    uint32_t forwarding;
    if (!take_word(&in, "session-bind@openssh.com") || !ssh_take_string(&in, &request.host_key) ||
        !take_session(&in, &request.session) || !ssh_take_string(&in, &request.signature) ||
        !slice_take_uint(&in, 1, &forwarding) || in.len > 0)
        return (struct ssh_request){ SSH_OTHER };
    request.forwarding = forwarding != 0;
    return request;
}

struct ssh_request ssh_request_parse(struct slice message)
{
    uint32_t type = 0;
    slice_take_uint(&message, 1, &type);
    if (type == SSH_AGENTC_SIGN_REQUEST)
        return parse_sign(message);
    if (type == SSH_AGENTC_EXTENSION)
        return parse_extension(message);
    return (struct ssh_request){ type == SSH_AGENTC_REQUEST_IDENTITIES && message.len == 0 ? SSH_LIST : SSH_OTHER };
}
