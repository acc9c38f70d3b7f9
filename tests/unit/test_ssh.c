#include "unit.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "caps/ssh_agent/helper/host_lines.h"
#include "caps/ssh_agent/helper/verify.h"
#include "caps/ssh_agent/request.h"

#define BYTES(literal) ((struct slice){ literal, sizeof(literal) - 1 })
#define NAMESPACED "SSHSIG\0\0\0\3git\0\0\0\0\0\0\0\6sha512\0\0\0\1h"
#define LOGIN(user, key)                                                                                               \
    "\0\0\0\3sid\62\0\0\0\3" user "\0\0\0\16ssh-connection\0\0\0\11publickey\1\0\0\0\1t\0\0\0\3" key
#define BINDING "\33\0\0\0\30session-bind@openssh.com\0\0\0\4host\0\0\0\3sid\0\0\0\3sig\2"

static struct slice sign_request(struct buf *out, struct slice data)
{
    uint32_t len = htonl((uint32_t)data.len);
    buf_consume(out, out->len);
    buf_add(out, "\15\0\0\0\3key", 8);
    buf_add(out, &len, sizeof len);
    buf_add(out, data.data, data.len);
    buf_add(out, "\0\0\0\0", 4);
    return buf_slice(out);
}

static void sign_requests_are_classified_by_their_whole_data(UNUSED void **state)
{
    AUTO_BUF struct buf message = { 0 };
    struct ssh_request request = ssh_request_parse(sign_request(&message, BYTES(NAMESPACED)));
    assert_true(request.kind == SSH_SIGN_NAMESPACED && slice_is(request.space, "git") && slice_is(request.key, "key"));
    request = ssh_request_parse(sign_request(&message, BYTES(LOGIN("git", "key"))));
    assert_true(request.kind == SSH_SIGN_LOGIN && slice_is(request.user, "git") && slice_is(request.session, "sid"));

    const struct slice others[] = {
        BYTES(""),
        BYTES(NAMESPACED "x"),
        BYTES("SSHSIG\0\0\0\3git"),
        BYTES(LOGIN("git", "key") "x"),
        BYTES(LOGIN("git", "kez")),
        BYTES(LOGIN("g\0t", "key")),
    };
    TABLE_EACH(data, others)
        assert_int_equal(ssh_request_parse(sign_request(&message, *data)).kind, SSH_SIGN_OTHER);
}

static void only_whole_known_messages_are_recognized(UNUSED void **state)
{
    for (int type = 0; type < 256; type++)
        assert_int_equal(ssh_request_parse((struct slice){ &(char){ (char)type }, 1 }).kind,
                         type == SSH_AGENTC_REQUEST_IDENTITIES ? SSH_LIST : SSH_OTHER);
    assert_int_equal(ssh_request_parse(BYTES("\13x")).kind, SSH_OTHER);
    struct ssh_request request = ssh_request_parse(BYTES(BINDING));
    assert_true(request.kind == SSH_BIND && request.forwarding && slice_is(request.host_key, "host"));
    assert_int_equal(ssh_request_parse(BYTES(BINDING "x")).kind, SSH_OTHER);
}

static void assert_within(struct slice part, struct slice whole)
{
    assert_true(part.len == 0 || (part.data >= whole.data && part.data + part.len <= whole.data + whole.len));
}

/* Each copy has its exact size, so that ASan sees a read past the end. */
static void check_damaged(struct slice message)
{
    for (size_t len = 1; len <= message.len; len++) {
        for (int byte = 0; byte < 256; byte++) {
            AUTO_FREE char *copy = memcpy(xmalloc(message.len), message.data, message.len);
            copy[len - 1] = (char)byte;
            struct slice whole = { copy, message.len };
            struct ssh_request request = ssh_request_parse(whole);
            const struct slice parts[] = { request.key,     request.space,    request.user,
                                           request.session, request.host_key, request.signature };
            TABLE_EACH(part, parts)
                assert_within(*part, whole);
            assert_false(ssh_verify(request.host_key, request.signature, request.session));
        }
        AUTO_FREE char *cut = memcpy(xmalloc(len), message.data, len);
        assert_true(len == message.len || ssh_request_parse((struct slice){ cut, len }).kind <= SSH_LIST);
    }
}

static void damaged_messages_are_read_within_bounds(UNUSED void **state)
{
    AUTO_BUF struct buf message = { 0 };
    check_damaged(sign_request(&message, BYTES(NAMESPACED)));
    check_damaged(sign_request(&message, BYTES(LOGIN("git", "key"))));
    check_damaged(BYTES(BINDING));
}

#define KEY " k AAAAAWt4eQ==" /* the type, and the key below in base 64 */

static void known_hosts_name_a_server_as_ssh_reads_them(UNUSED void **state)
{
    static const struct {
        const char *text;
        enum host_key_status status;
    } cases[] = {
        { "git.a.test" KEY, HOST_KEY_KNOWN },
        { "# a comment\n\n \tother,GIT.A.test" KEY " a comment\r\n", HOST_KEY_KNOWN },
        { "*.t?st*" KEY, HOST_KEY_KNOWN },
        { "*.a.test,!www.*" KEY, HOST_KEY_KNOWN },
        { "|1|c3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3M=|BkCBReV2KT9S19Svx9Yn5icC50g=" KEY, HOST_KEY_KNOWN },
        { "|1|d3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3M=|BkCBReV2KT9S19Svx9Yn5icC50g=" KEY, HOST_KEY_UNKNOWN },
        { "*.a.test,!git.*" KEY, HOST_KEY_UNKNOWN },
        { "a.test,git.a,git.a.test.,?git.a.test,*.b.test" KEY, HOST_KEY_UNKNOWN },
        { "[git.a.test]:2222,[g]it.a.test" KEY, HOST_KEY_UNKNOWN },
        { "#,git.a.test" KEY, HOST_KEY_UNKNOWN },
        { "git.a.test" KEY "A", HOST_KEY_UNKNOWN },
        { "git.a.test other AAAAAWt4eQ==", HOST_KEY_UNKNOWN },
        { "@cert-authority git.a.test" KEY, HOST_KEY_UNKNOWN },
        { "@revoked other" KEY "\ngit.a.test" KEY, HOST_KEY_KNOWN },
        { "@revoked *" KEY "\ngit.a.test" KEY, HOST_KEY_REVOKED },
        { "git.a.test" KEY "\n@revoked *" KEY, HOST_KEY_REVOKED },
    };
    TABLE_EACH(each, cases)
        if (host_lines_search(slice_of(each->text), "git.a.test", BYTES("\0\0\0\1kxy")) != each->status)
            fail_msg("%s", each->text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sign_requests_are_classified_by_their_whole_data),
        cmocka_unit_test(only_whole_known_messages_are_recognized),
        cmocka_unit_test(damaged_messages_are_read_within_bounds),
        cmocka_unit_test(known_hosts_name_a_server_as_ssh_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
