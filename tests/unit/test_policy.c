#include "unit.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "policy/policy.h"

/* Rules are written with ' for ". */
static json_t *parse(const char *text)
{
    AUTO_FREE char *source = xstrdup(text);
    for (char *at = source; (at = strchr(at, '\''));)
        *at = '"';
    json_t *rules = json_loads(source, 0, NULL);
    assert_non_null(rules);
    return rules;
}

static struct policy *compile(const char *text)
{
    AUTO_JSON json_t *rules = parse(text);
    AUTO_ERROR struct error err = { 0 };
    struct policy *policy = NULL;
    if (policy_compile(rules, &policy, &err) < 0)
        fail_msg("%s", err.message);
    return policy;
}

static struct host host_of(const char *authority, uint16_t *port)
{
    struct host host = { 0 };
    if (!host_parse_authority(slice_of(authority), &host, port))
        fail_msg("%s does not parse", authority);
    return host;
}

static struct verdict connect_to(const struct policy *policy, const char *authority)
{
    uint16_t port = 0;
    struct host host = host_of(authority, &port);
    return port ? policy_check_connection(policy, &host, port) : policy_check_name(policy, &host);
}

static struct verdict dial(const struct policy *policy, const char *address)
{
    uint16_t port = 0;
    struct host host = host_of(address, &port);
    return policy_check_address(policy, &host, port ?: 443, false);
}

static struct verdict request(const struct policy *policy, const char *method, const char *authority,
                              const char *target)
{
    uint16_t port = 0;
    struct host host = host_of(authority, &port);
    return policy_check_request(policy, &host, port ?: 443, slice_of(method), slice_of(target));
}

struct expectation {
    const char *authority;
    enum policy_action action;
    enum policy_reason reason;
};

#define expect(rules, ...) expect_all(rules, (const struct expectation[]){ __VA_ARGS__, { NULL } })

static void expect_all(const char *rules, const struct expectation *rows)
{
    AUTO_POLICY struct policy *policy = compile(rules);
    for (const struct expectation *row = rows; row->authority; row++) {
        struct verdict verdict = connect_to(policy, row->authority);
        if (verdict.action != row->action || verdict.reason != row->reason)
            fail_msg("%s: action %d, reason %d (%s)", row->authority, verdict.action, verdict.reason, verdict.rule);
    }
}

static void every_spelling_of_a_host_is_one_host(UNUSED void **state)
{
    static const char *const rows[][2] = {
        { "API.Example.TEST.", "api.example.test" },
        { "_srv.a-b.test", "_srv.a-b.test" },
        { "1.a", "1.a" },
        { "203.0.113.5.", "203.0.113.5" },
        { "3405803781", "203.0.113.5" },
        { "0XCB.0.0x71.5", "203.0.113.5" },
        { "0313.0.0161.05", "203.0.113.5" },
        { "203.0.28933", "203.0.113.5" },
        { "::ffff:203.0.113.5", "203.0.113.5" },
        { "[0:0:0:0:0:FFFF:CB00:7105]", "203.0.113.5" },
        { "[2001:0DB8:0000:0000:0000:0000:0000:0001]", "2001:db8::1" },
    };
    TABLE_EACH(row, rows) {
        struct host host;
        assert_true(host_parse(slice_of((*row)[0]), &host));
        assert_string_equal(host.name, (*row)[1]);
    }
}

static void malformed_hosts_are_no_hosts(UNUSED void **state)
{
    static const char *const rows[] = {
        "",         ".",          "a..b",      "a.test..", ".a",        "a b",       "a/b",
        "a@b",      "*.a.test",   "a%2etest",  "1.2.3.4 ", "1.2.3.4.5", "256.1.1.1", "a.1",
        "09.1.1.1", "[a.test]",   "[1.2.3.4]", "[::1%lo]", "[::1",      "a.test:0",  "a.test:",
        "a:65536",  "a.test:+80", ":80",       "[]",       "b\xc3\xbc", "a:1:2",     "4294967296",
    };
    struct host host;
    uint16_t port;
    TABLE_EACH(row, rows)
        if (host_parse_authority(slice_of(*row), &host, &port))
            fail_msg("\"%s\" parsed as %s", *row, host.name);
    assert_false(host_parse((struct slice){ "a.test\0.b", 9 }, &host));

    AUTO_FREE char *label = xasprintf("a%063d.test", 0);
    assert_false(host_parse(slice_of(label), &host));
    assert_true(host_parse(slice_of(label + 1), &host));
}

static void patterns_and_globs_say_what_is_wrong(UNUSED void **state)
{
    static const char *const good[] = { "*",          "**:443",   "**.a.test", "s3.*.a.test:8443",
                                        "10.0.0.0/8", "[::1]:80", "fc00::/7" };
    TABLE_EACH(pattern, good)
        assert_null(policy_host_pattern_problem(*pattern));

    static const char *const bad[][2] = {
        { "https://a.test", "scheme" }, { "a.test/path", "path" },     { "api-*.a.test", "whole label" },
        { "a.**.test", "whole label" }, { "10.0.0.*", "whole label" }, { "*.0.0.1", "address" },
        { "10/8", "four numbers" },     { "10.0.0.0/33", "at most" },  { "a.test:http", "port" },
    };
    TABLE_EACH(row, bad)
        assert_contains(policy_host_pattern_problem((*row)[0]), (*row)[1]);

    assert_null(policy_path_glob_problem("/repos/*/issues/**"));
    assert_contains(policy_path_glob_problem("repos"), "start with /");
    assert_contains(policy_path_glob_problem("/search?q=*"), "query");
    assert_contains(policy_path_glob_problem("/{a,b}"), "wildcards");
    AUTO_FREE char *long_glob = xasprintf("/%01024d", 0);
    assert_contains(policy_path_glob_problem(long_glob), "limit");
}

static void rules_that_cannot_be_read_fail_the_whole(UNUSED void **state)
{
    static const char *const rows[] = {
        "{'deny': {}}",
        "{'deny': ['a.test']}",
        "{'deny': [{'hosts': ['a b']}]}",
        "{'deny': [{'hosts': [1]}]}",
        "{'allow': [{'hosts': ['a.test'], 'methods': []}]}",
        "{'deny': [{'hosts': ['a.test'], 'methods': ['get']}]}",
        "{'deny': [{'hosts': ['a.test'], 'methods': ['GET'], 'paths': ['x']}]}",
        "{'user': {'policy': 'open'}}",
        "{'user': {'block-host': 'a.test'}}",
    };
    TABLE_EACH(row, rows) {
        AUTO_JSON json_t *rules = parse(*row);
        AUTO_ERROR struct error err = { 0 };
        AUTO_POLICY struct policy *policy = NULL;
        assert_int_equal(policy_compile(rules, &policy, &err), -EINVAL);
        assert_non_null(err.message);
    }
}

/* network-policy@1/deny-by-default, network-policy@1/deny-precedence */
static void hosts_ports_and_wildcards(UNUSED void **state)
{
    expect("{}", { "a.test:443", POLICY_DENY, POLICY_UNLISTED }, { "a.test", POLICY_DENY, POLICY_UNLISTED });
    expect("{'allow': [{'hosts': ['A.test.', 'port.test:443', '*.one.test', '**.many.test', 's3.*.mid.test']}],"
           " 'deny': [{'hosts': ['no.one.test', 'a.test:22']}]}",
           { "a.test:80", POLICY_TUNNEL }, { "a.test:22", POLICY_DENY, POLICY_KIT_DENIED }, { "a.test", POLICY_TUNNEL },
           { "x.a.test:80", POLICY_DENY, POLICY_UNLISTED }, { "xa.test:80", POLICY_DENY, POLICY_UNLISTED },
           { "port.test", POLICY_TUNNEL }, { "port.test:443", POLICY_TUNNEL },
           { "port.test:444", POLICY_DENY, POLICY_UNLISTED }, { "x.one.test:1", POLICY_TUNNEL },
           { "one.test:1", POLICY_DENY, POLICY_UNLISTED }, { "x.y.one.test:1", POLICY_DENY, POLICY_UNLISTED },
           { "NO.one.test.:1", POLICY_DENY, POLICY_KIT_DENIED }, { "no.one.test", POLICY_DENY, POLICY_KIT_DENIED },
           { "x.y.many.test:1", POLICY_TUNNEL }, { "many.test:1", POLICY_DENY, POLICY_UNLISTED },
           { "s3.eu.mid.test:1", POLICY_TUNNEL }, { "s4.eu.mid.test:1", POLICY_DENY, POLICY_UNLISTED });
    expect("{'allow': [{'hosts': ['*']}], 'deny': [{'hosts': ['203.0.113.5', '2001:db8::/48']}]}",
           { "x.y.test:1", POLICY_TUNNEL }, { "203.0.113.6:1", POLICY_TUNNEL },
           { "3405803781:1", POLICY_DENY, POLICY_KIT_DENIED },
           { "[64:ff9b::cb00:7105]:1", POLICY_DENY, POLICY_KIT_DENIED },
           { "[2001:db8::7]:1", POLICY_DENY, POLICY_KIT_DENIED }, { "[2001:db8:1::7]:1", POLICY_TUNNEL });
}

#define KITS                                                                                                           \
    "'allow': [{'hosts': ['kit.test']}, {'hosts': ['api.test:443'], 'methods': ['GET'], 'kit': 'api'}],"               \
    "'deny': [{'hosts': ['bad.test']}],"

static void the_users_rules_rank_below_denies_and_bounds(UNUSED void **state)
{
    expect("{" KITS "'user': {'allow-host': ['mine.test', 'bad.test', 'api.test', 'both.test'],"
           " 'block-host': ['kit.test:22', 'both.test']}}",
           { "mine.test:1", POLICY_TUNNEL }, { "bad.test:1", POLICY_DENY, POLICY_KIT_DENIED },
           { "both.test:1", POLICY_DENY, POLICY_USER_BLOCKED }, { "kit.test:22", POLICY_DENY, POLICY_USER_BLOCKED },
           { "kit.test:23", POLICY_TUNNEL }, { "api.test:443", POLICY_BOUNDED }, { "api.test:80", POLICY_BOUNDED });
    expect("{" KITS "'user': {'policy': 'deny', 'allow-host': ['mine.test']}}", { "mine.test:1", POLICY_TUNNEL },
           { "kit.test:1", POLICY_DENY, POLICY_CLOSED }, { "api.test:443", POLICY_DENY, POLICY_CLOSED });
    expect("{" KITS "'user': {'policy': 'deny', 'allow-host': ['api.test']}}", { "api.test:443", POLICY_BOUNDED });
    expect("{" KITS "'user': {'policy': 'allow', 'inspect': true}}", { "any.test:1", POLICY_INSPECT },
           { "bad.test:1", POLICY_DENY, POLICY_KIT_DENIED }, { "api.test:80", POLICY_BOUNDED });
    expect("{" KITS "'offline': true, 'user': {'policy': 'allow', 'allow-host': ['localhost:80']}}",
           { "kit.test:1", POLICY_DENY, POLICY_OFFLINE }, { "localhost:80", POLICY_DENY, POLICY_OFFLINE });

    AUTO_POLICY struct policy *open = compile("{" KITS "'user': {'policy': 'allow'}}");
    assert_int_equal(request(open, "GET", "api.test:80", "/").action, POLICY_BOUNDED);
    assert_int_equal(request(open, "PUT", "api.test:80", "/").reason, POLICY_OUT_OF_BOUNDS);
}

static void bypass_grants_nothing_and_lifts_no_bound(UNUSED void **state)
{
    AUTO_POLICY struct policy *policy = compile("{" KITS "'user': {'inspect': true, 'bypass-host': ['*']}}");
    assert_true(connect_to(policy, "kit.test:443").bypass);
    assert_int_equal(connect_to(policy, "kit.test:443").action, POLICY_TUNNEL);
    assert_int_equal(connect_to(policy, "other.test:443").action, POLICY_DENY);
    assert_false(connect_to(policy, "api.test:443").bypass);
    assert_int_equal(connect_to(policy, "api.test:443").action, POLICY_BOUNDED);
}

static void only_the_user_opens_the_hosts_loopback(UNUSED void **state)
{
    const char *rules = "{'allow': [{'hosts': ['*', 'localhost:81', 'host.docker.internal']}],"
                        " 'user': {'policy': 'allow', 'allow-host': ['localhost:80', '*:82', '*.docker.internal:83'],"
                        " 'allow-cidr': ['0.0.0.0/0']}}";
    expect(rules, { "host.docker.internal:80", POLICY_TUNNEL }, { "198.18.0.1:80", POLICY_TUNNEL },
           { "host.docker.internal:81", POLICY_DENY, POLICY_HOST_LOOPBACK },
           { "localhost:82", POLICY_DENY, POLICY_HOST_LOOPBACK },
           { "host.docker.internal:83", POLICY_DENY, POLICY_HOST_LOOPBACK },
           { "[fd6b:6974:626f::1]:81", POLICY_DENY, POLICY_HOST_LOOPBACK });
    AUTO_POLICY struct policy *policy = compile(rules);
    assert_true(connect_to(policy, "host.docker.internal:80").host_loopback);
    assert_false(connect_to(policy, "a.test:80").host_loopback);
    expect("{'user': {'allow-host': ['localhost:80'], 'block-cidr': ['127.0.0.0/8']}}",
           { "host.docker.internal:80", POLICY_DENY, POLICY_USER_BLOCKED });
}

static void addresses_that_are_not_public_need_the_user(UNUSED void **state)
{
    static const char *const closed[] = {
        "0.0.0.0",      "127.9.9.9",   "10.1.2.3",     "172.16.0.1",      "172.31.255.255",  "192.168.0.1",
        "100.64.0.1",   "169.254.0.7", "224.0.0.1",    "255.255.255.255", "198.19.0.1",      "::",
        "::1",          "fe80::1",     "fd00::1",      "ff02::1",         "::ffff:10.0.0.1", "64:ff9b::10.0.0.1",
        "64:ff9b:1::1", "::10.0.0.1",  "2002:a00:1::", "2001:0:1::1",     "fec0::1",         "0x7f.1",
    };
    static const char *const open[] = { "203.0.113.5", "198.51.100.1", "192.0.2.1",           "172.32.0.1",
                                        "100.128.0.1", "2001:db8::1",  "64:ff9b::203.0.113.5" };
    AUTO_POLICY struct policy *policy = compile("{'allow': [{'hosts': ['*', '10.1.2.3', '0.0.0.0/0']}], "
                                                "'user': {'policy': 'allow', 'allow-host': ['*']}}");
    TABLE_EACH(address, closed)
        if (dial(policy, *address).reason != POLICY_PRIVATE)
            fail_msg("%s is open", *address);
    TABLE_EACH(address, open)
        assert_int_equal(dial(policy, *address).action, POLICY_TUNNEL);

    uint16_t port;
    struct host own = host_of("203.0.113.5", &port);
    assert_int_equal(policy_check_address(policy, &own, 443, true).reason, POLICY_PRIVATE);
}

static void ranges_open_and_close_addresses(UNUSED void **state)
{
    AUTO_POLICY struct policy *policy =
        compile("{'deny': [{'hosts': ['203.0.113.9']}], 'user': {'allow-cidr': ['10.0.0.0/9', '::/0'],"
                " 'allow-host': ['192.168.1.1:5432'], 'block-cidr': ['10.1.0.0/16', '203.0.113.128/25']}}");
    assert_string_equal(dial(policy, "10.127.0.1").rule, "--allow-cidr 10.0.0.0/9");
    assert_int_equal(connect_to(policy, "10.127.0.1:80").action, POLICY_TUNNEL);
    assert_int_equal(dial(policy, "10.128.0.1").reason, POLICY_PRIVATE);
    assert_int_equal(dial(policy, "10.1.0.1").reason, POLICY_USER_BLOCKED);
    assert_int_equal(dial(policy, "64:ff9b::203.0.113.200").reason, POLICY_USER_BLOCKED);
    assert_int_equal(dial(policy, "203.0.113.9").reason, POLICY_KIT_DENIED);
    assert_int_equal(dial(policy, "192.168.1.1:5432").action, POLICY_TUNNEL);
    assert_int_equal(dial(policy, "192.168.1.1:22").reason, POLICY_PRIVATE);
    assert_int_equal(dial(policy, "fd00::1").action, POLICY_TUNNEL);
    assert_int_equal(dial(policy, "64:ff9b::10.128.0.1").reason, POLICY_PRIVATE);
}

/*
 * network-policy@2/http-deny-precedence, network-policy@2/bounded-host-refused-outside-rules,
 * network-policy@2/omitted-methods-paths-are-every
 */
static void requests_need_one_entry_that_admits_them(UNUSED void **state)
{
    AUTO_POLICY struct policy *policy =
        compile("{'allow': [{'hosts': ['api.test'], 'methods': ['GET'], 'paths': ['/a/**'], 'kit': 'one'},"
                "  {'hosts': ['api.test'], 'methods': ['PUT'], 'paths': ['/b']}, {'hosts': ['api.test'], "
                "'methods': ['DELETE']},"
                "  {'hosts': ['any.test', 'union.test'], 'methods': ['ANY'], 'paths': ['/a']}, {'hosts': "
                "['union.test', 'free.test']}],"
                " 'deny': [{'hosts': ['api.test', 'free.test'], 'methods': ['DELETE'], 'paths': ['/a/**'], "
                "'kit': 'two'}]}");
    struct verdict verdict = request(policy, "GET", "api.test", "/a/1?x=/../b");
    assert_string_equal(verdict.rule, "allow GET api.test /a/**");
    assert_string_equal(verdict.kit, "one");
    verdict = request(policy, "DELETE", "api.test", "/a/1");
    assert_int_equal(verdict.action, POLICY_DENY);
    assert_string_equal(verdict.rule, "deny DELETE api.test /a/**");
    assert_string_equal(verdict.kit, "two");

    assert_int_equal(request(policy, "PUT", "api.test", "/b").action, POLICY_BOUNDED);
    assert_int_equal(request(policy, "PUT", "api.test", "/a/1").reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(request(policy, "get", "api.test", "/a/1").reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(request(policy, "DELETE", "api.test", "/z").action, POLICY_BOUNDED);
    assert_int_equal(request(policy, "PROPFIND", "any.test", "/a").action, POLICY_BOUNDED);
    assert_int_equal(request(policy, "OPTIONS", "any.test", "*").action, POLICY_DENY);
    assert_int_equal(request(policy, "POST", "union.test", "/z").action, POLICY_TUNNEL);
    assert_int_equal(request(policy, "POST", "free.test", "/a/1").action, POLICY_BOUNDED);
    assert_int_equal(request(policy, "delete", "free.test", "/a/1").action, POLICY_DENY);
    assert_int_equal(request(policy, "DELETE", "free.test", "a/1").action, POLICY_DENY);
    assert_int_equal(connect_to(policy, "free.test:22").action, POLICY_BOUNDED);
}

static bool glob_decides(const char *list, const char *glob, const char *target)
{
    bool deny = streq(list, "deny");
    AUTO_FREE char *rules = xasprintf("{%s '%s': [{'hosts': ['a.test'], 'methods': ['ANY'], 'paths': ['%s']}]}",
                                      deny ? "'allow': [{'hosts': ['a.test']}]," : "", list, glob);
    AUTO_POLICY struct policy *policy = compile(rules);
    return request(policy, "GET", "a.test", target).reason == (deny ? POLICY_KIT_DENIED : POLICY_GRANTED);
}

static void a_deny_needs_one_reading_and_an_allow_all(UNUSED void **state)
{
    static const struct {
        const char *glob, *target;
        bool denies, allows;
    } rows[] = {
        { "/a/**", "/a", true, true },
        { "/a/**", "/a/", true, true },
        { "/a/**", "/a/b/c?q", true, true },
        { "/a/**", "/a/b%2Fc;v=1//d/./e%20f", true, true },
        { "/a/**", "/ab", false, false },
        { "/a/**", "/b/a/c", false, false },
        { "/a/**", "/b?/a/c", false, false },
        { "/a/**", "/A/b", true, false },
        { "/a/**", "//a/b", true, false },
        { "/a/**", "/%61/b", true, false },
        { "/a/**", "/%2561/b", true, false },
        { "/a/**", "/a%2fb", true, false },
        { "/a/**", "/a\\b", true, false },
        { "/a/**", "/a;x=1/b", true, false },
        { "/a/**", "/./a/b", true, false },
        { "/a/**", "/../a/b", true, false },
        { "/a/**", "/ok/../a/b", true, false },
        { "/a/**", "/ok/..%2fa", true, false },
        { "/a/**", "/ok/%2e%2E/a", true, false },
        { "/a/**", "/ok/..;/a", true, false },
        { "/a/**", "/ok/..%5ca", true, false },
        { "/a/**", "/ok//../a", true, false },
        { "/a/**", "/ok//../../a", true, false },
        { "/a/**", "/x%2fy/%2e%2e/a", true, false },
        { "/a/**", "/a/../b", true, false },
        { "/a/**", "/a/%252e%252e/b", true, false },
        { "/a/**", "/a/..", true, false },
        { "/a", "/a/", true, false },
        { "/a/", "/a", true, false },
        { "/a/", "/a/", true, true },
        { "/a", "/a#x", true, false },
        { "/a", "/a%00.png", true, false },
        { "/a", "/a%3Fx", true, false },
        { "/a", "/a;x/y", true, false },
        { "/", "/", true, true },
        { "/**", "/", true, true },
        { "/*", "/", true, false },
        { "/a/*", "/a/b", true, true },
        { "/a/*", "/a/b/c", false, false },
        { "/a/*", "/a/b%2fc", true, false },
        { "/a/*/c", "/a/../c", true, false },
        { "/a/**/z", "/a/z", true, true },
        { "/a/**/z", "/a/b/c/z", true, true },
        { "/a/**/z", "/a/bz", false, false },
        { "/**.json", "/a/b.json", true, true },
        { "/**.json", "/secret;.json", true, false },
        { "/@s%2fp", "/@s%2Fp", true, true },
        { "/@s%2fp", "/@s/p", true, false },
        { "/caf\xc3\xa9", "/caf%c3%a9", true, true },
    };
    TABLE_EACH(row, rows)
        if (glob_decides("deny", row->glob, row->target) != row->denies ||
            glob_decides("allow", row->glob, row->target) != row->allows)
            fail_msg("%s against %s", row->target, row->glob);
}

/* Every path of up to five pieces: the rewrites work in place, and the sanitizers watch them here. */
static void no_path_is_both_admitted_and_missed_by_the_same_deny(UNUSED void **state)
{
    static const char *const pieces[] = { "/", "a", "..", ";", "\\", "%2f", "%2e", "%" };
    AUTO_POLICY struct policy *allow =
        compile("{'allow': [{'hosts': ['a.test'], 'methods': ['GET'], 'paths': ['/a/**']}]}");
    AUTO_POLICY struct policy *deny = compile("{'allow': [{'hosts': ['a.test']}], 'deny': [{'hosts': ['a.test'],"
                                              " 'methods': ['GET'], 'paths': ['/a/**']}]}");
    size_t admitted = 0, passed = 0;
    for (size_t number = 1; number < 0x10000; number++) {
        AUTO_BUF struct buf path = { 0 };
        buf_add_char(&path, '/');
        for (size_t digits = number; digits > 1; digits /= ARRAY_LEN(pieces))
            buf_add_str(&path, pieces[digits % ARRAY_LEN(pieces)]);
        bool is_admitted = request(allow, "GET", "a.test", path.data).action != POLICY_DENY;
        bool passes = request(deny, "GET", "a.test", path.data).action != POLICY_DENY;
        if (is_admitted && passes)
            fail_msg("%s", path.data);
        admitted += is_admitted;
        passed += passes;
    }
    assert_true(admitted > 100 && passed > 100);
}

static void hostile_paths_end_quickly(UNUSED void **state)
{
    AUTO_BUF struct buf path = { 0 };
    for (int i = 0; i < 4000; i++)
        buf_add_str(&path, "/aaaa");
    assert_false(glob_decides("deny", "/**a**a**a**a**a**a**a**a**a**a**a**a**b", path.data));

    AUTO_POLICY struct policy *policy =
        compile("{'allow': [{'hosts': ['a.test'], 'methods': ['GET'], 'paths': ['/**']}]}");
    buf_add_str(&path, "/%");
    for (int i = 0; i < 100; i++)
        buf_add_str(&path, "25");
    struct verdict verdict = request(policy, "GET", "a.test", path.data);
    assert_int_equal(verdict.reason, POLICY_AMBIGUOUS);
    assert_contains(verdict.rule, "limit");
}

static void patterns_overlap_when_a_host_matches_both(UNUSED void **state)
{
    static const struct {
        const char *a, *b;
        bool overlap;
    } rows[] = {
        { "*", "10.0.0.1", true },          { "*.a.test", "b.A.test:1", true }, { "*.a.test", "a.test", false },
        { "**.test", "b.a.test", true },    { "**.a.test", "a.test", false },   { "x.*.test", "*.y.test", true },
        { "10.0.0.0/8", "10.1.1.1", true }, { "::/0", "10.1.1.1", false },      { "a.test", "10.1.1.1", false },
    };
    TABLE_EACH(row, rows) {
        struct host_pattern a, b;
        assert_null(host_pattern_parse(row->a, &a));
        assert_null(host_pattern_parse(row->b, &b));
        assert_int_equal(host_patterns_overlap(&a, &b), row->overlap);
        assert_int_equal(host_patterns_overlap(&b, &a), row->overlap);
    }
}

static void a_rule_for_one_request_opens_nothing_else(UNUSED void **state)
{
    AUTO_POLICY struct policy *policy = compile(
        "{'allow': [{'hosts': ['closed.test'], 'methods': ['GET']}],"
        " 'deny': [{'hosts': ['a.test'], 'methods': ['GET'], 'paths': ['/secret']}, {'hosts': ['denied.test']}],"
        " 'user': {'policy': 'deny', 'bypass-host': ['a.test'], 'allow-request': ['GET a.test:443/x/*',"
        "  'GET a.test:443/x/../secret', 'GET denied.test:443/', 'PUT closed.test:443/', 'GET localhost:8080/',"
        "  'GET 127.0.0.1:81/', 'GET 10.0.0.1:443/']}}");
    assert_int_equal(request(policy, "GET", "a.test", "/x/*?any=query").action, POLICY_BOUNDED);
    assert_false(connect_to(policy, "a.test:443").bypass);
    assert_int_equal(connect_to(policy, "a.test:80").action, POLICY_DENY);
    static const char *const others[] = { "/x/y", "/x/*/", "/X/*", "/x/%2A", "/x/*/..", "/" };
    TABLE_EACH(path, others)
        assert_int_equal(request(policy, "GET", "a.test", *path).reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(request(policy, "POST", "a.test", "/x/*").reason, POLICY_OUT_OF_BOUNDS);

    assert_int_equal(request(policy, "GET", "a.test", "/x/../secret").reason, POLICY_KIT_DENIED);
    assert_int_equal(request(policy, "GET", "denied.test", "/").reason, POLICY_KIT_DENIED);
    assert_int_equal(request(policy, "PUT", "closed.test", "/").reason, POLICY_GRANTED);
    assert_int_equal(request(policy, "GET", "closed.test", "/").reason, POLICY_OUT_OF_BOUNDS);

    assert_true(request(policy, "GET", "host.docker.internal:8080", "/").host_loopback);
    assert_int_equal(request(policy, "GET", "host.docker.internal:8080", "/x").action, POLICY_DENY);
    assert_int_equal(connect_to(policy, "host.docker.internal:81").reason, POLICY_HOST_LOOPBACK);
    assert_int_equal(dial(policy, "10.0.0.1:443").reason, POLICY_PRIVATE);
}

static void a_rule_for_one_request_widens_a_bound_and_narrows_no_allow(UNUSED void **state)
{
    AUTO_POLICY struct policy *policy =
        compile("{'allow': [{'hosts': ['a.test:443'], 'methods': ['GET']}, {'hosts': ['open.test']}],"
                " 'user': {'allow-request': ['PUT a.test:443/x', 'POST a.test:80/x', 'GET open.test:443/x']}}");
    assert_int_equal(request(policy, "PUT", "a.test", "/x").reason, POLICY_GRANTED);
    assert_int_equal(request(policy, "GET", "a.test", "/y").reason, POLICY_GRANTED);
    assert_int_equal(request(policy, "PUT", "a.test", "/y").reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(request(policy, "POST", "a.test", "/x").reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(request(policy, "POST", "a.test:80", "/x").reason, POLICY_GRANTED);
    assert_int_equal(request(policy, "GET", "a.test:80", "/x").reason, POLICY_OUT_OF_BOUNDS);
    assert_int_equal(connect_to(policy, "open.test:443").action, POLICY_TUNNEL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_host_is_one_host),
        cmocka_unit_test(malformed_hosts_are_no_hosts),
        cmocka_unit_test(patterns_and_globs_say_what_is_wrong),
        cmocka_unit_test(rules_that_cannot_be_read_fail_the_whole),
        cmocka_unit_test(hosts_ports_and_wildcards),
        cmocka_unit_test(the_users_rules_rank_below_denies_and_bounds),
        cmocka_unit_test(bypass_grants_nothing_and_lifts_no_bound),
        cmocka_unit_test(only_the_user_opens_the_hosts_loopback),
        cmocka_unit_test(addresses_that_are_not_public_need_the_user),
        cmocka_unit_test(ranges_open_and_close_addresses),
        cmocka_unit_test(requests_need_one_entry_that_admits_them),
        cmocka_unit_test(a_rule_for_one_request_opens_nothing_else),
        cmocka_unit_test(a_rule_for_one_request_widens_a_bound_and_narrows_no_allow),
        cmocka_unit_test(a_deny_needs_one_reading_and_an_allow_all),
        cmocka_unit_test(no_path_is_both_admitted_and_missed_by_the_same_deny),
        cmocka_unit_test(hostile_paths_end_quickly),
        cmocka_unit_test(patterns_overlap_when_a_host_matches_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
