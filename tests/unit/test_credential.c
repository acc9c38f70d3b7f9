/* The proxy's side of credentials, and the rendering of credential files. JSON here is written with '. */
#include "base/alloc.h"
#include "base/base64.h"
#include "caps/credential/file.h"
#include "credential/credential.h"
#include "credential/rule.h"
#include "unit.h"

#define GITHUB(key)                                                                                                    \
    "{'service': 'gh', 'sentinel': 'proxy-managed-gh', 'key': " key ", 'inject': ["                                    \
    "{'domain': 'api.test', 'header': 'Authorization', 'format': 'token %s'},"                                         \
    "{'domain': '*.cdn.test:8443', 'header': 'X-Key'},"                                                                \
    "{'domain': 'git.test', 'scheme': 'basic', 'username': 'x'}]}"
#define PROVIDER(more)                                                                                                 \
    "[{'service': 'ai', 'oauth': {'tokenEndpoint': {'host': 'auth.test', 'path': '/oauth/token'},"                     \
    "'resourceHosts': ['api.test'], 'sentinels': {'accessToken': 'S-A', 'refreshToken': 'S-R'},"                       \
    "'responseFields': {'accessToken': 'access_token', 'refreshToken': 'refresh_token',"                               \
    "'expiresIn': 'expires_in'}}" more "}]"

static struct {
    struct credential_set *set;
    struct credential_exchange exchange;
    json_t *headers, *events;
} bench;

static char *with_quotes(const char *text)
{
    char *copy = xstrdup(text);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = with_quotes(text);
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static void record_event(UNUSED void *context, const json_t *event)
{
    json_array_append_new(bench.events, json_deep_copy(event));
}

static int set_up(UNUSED void **state)
{
    bench.set = credential_set_new(record_event, NULL);
    bench.events = json_array();
    return 0;
}

static int tear_down(UNUSED void **state)
{
    credential_exchange_free(&bench.exchange);
    credential_set_free(bench.set);
    json_decref(take_ptr(&bench.headers));
    json_decref(bench.events);
    return 0;
}

static void configure(const char *text)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *config = parse(text);
    assert_int_equal(credential_configure(bench.set, config, &err), 0);
}

static struct slice get_header(void *headers, const char *name)
{
    return slice_of(json_get_text(headers, name));
}

static void set_header(void *headers, const char *name, const char *value)
{
    json_object_set_new(headers, name, json_string(value));
}

static enum credential_verdict resume(const char *method, const char *host, uint16_t port, const char *path)
{
    struct credential_request request = { host,          port,       slice_of(method), slice_of(path),
                                          bench.headers, get_header, set_header };
    return credential_on_request(bench.set, &bench.exchange, &request);
}

static enum credential_verdict begin(const char *method, const char *host, uint16_t port, const char *path,
                                     const char *authorization)
{
    credential_exchange_free(&bench.exchange);
    json_decref(bench.headers);
    bench.headers = json_pack("{s:s*}", "authorization", authorization);
    return resume(method, host, port, path);
}

static const char *header(const char *name)
{
    return json_get_text(bench.headers, name);
}

static char *basic(const char *pair)
{
    AUTO_FREE char *encoded = base64_encode(slice_of(pair));
    return xasprintf("Basic %s", encoded);
}

static void test_base64(UNUSED void **state)
{
    static const char *const vectors[][2] = { { "", "" }, { "f", "Zg==" }, { "fo", "Zm8=" }, { "foobar", "Zm9vYmFy" } };
    TABLE_EACH(vector, vectors) {
        AUTO_FREE char *encoded = base64_encode(slice_of((*vector)[0]));
        AUTO_BUF struct buf decoded = { 0 };
        assert_string_equal(encoded, (*vector)[1]);
        assert_true(base64_decode(slice_of(encoded), &decoded));
        assert_string_equal(buf_str(&decoded), (*vector)[0]);
    }
    AUTO_BUF struct buf out = { 0 };
    assert_false(base64_decode(slice_of("Zg==Zg"), &out));
    assert_false(base64_decode(slice_of("Z"), &out));
    assert_false(base64_decode(slice_of("Z*g="), &out));
    assert_false(base64_decode(slice_of("Zm8=Zm9v"), &out));
    assert_false(base64_decode(slice_of("Zm9vYmF*"), &out));

    static const char digits[] = "Zm9vYmFyZm9vYg==";
    for (int at = 0; at < (int)sizeof digits; at++) {
        AUTO_FREE char *broken = xasprintf("%.*s\r\n%s", at, digits, digits + at);
        AUTO_BUF struct buf decoded = { 0 };
        assert_true(base64_decode(slice_of(broken), &decoded));
        assert_string_equal(buf_str(&decoded), "foobarfoob");
    }
}

static void test_only_bound_hosts_get_the_key(UNUSED void **state)
{
    static const struct {
        const char *method, *host;
        uint16_t port;
        const char *header, *value;
    } cases[] = {
        { "GET", "api.test", 443, "authorization", "token k%s" },
        { "GET", "git.test", 443, "authorization", "Basic eDprJXM=" },
        { "GET", "a.cdn.test", 8443, "x-key", "k%s" },
        { "GET", "a.cdn.test", 443, "x-key", "" },
        { "GET", "a.b.cdn.test", 8443, "x-key", "" },
        { "GET", "x.api.test", 443, "authorization", "mine" },
        { "GET", "api.test.other.test", 443, "authorization", "mine" },
        { "TRACE", "api.test", 443, "authorization", "mine" },
    };
    configure("[" GITHUB("{'value': 'k%s', 'serial': 0}") "]");
    TABLE_EACH(row, cases) {
        assert_int_equal(begin(row->method, row->host, row->port, "/", "mine"), CREDENTIAL_FORWARD);
        assert_string_equal(header(row->header), row->value);
    }
    assert_true(credential_intercepts(bench.set, "api.test", 443));
    assert_false(credential_intercepts(bench.set, "x.api.test", 443));
}

static void test_a_sentinel_inside_basic(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "me:proxy-managed-gh", "me:real" },
        { "proxy-managed-gh:", "real:" },
        { "me:proxy-managed", "me:real" },
    };
    configure("[" GITHUB("{'value': 'real', 'serial': 0}") "]");
    TABLE_EACH(row, cases) {
        AUTO_FREE char *sent = basic((*row)[0]), *expected = basic((*row)[1]);
        begin("GET", "api.test", 443, "/", sent);
        assert_string_equal(header("authorization"), expected);
        begin("GET", "other.test", 443, "/", sent);
        assert_string_equal(header("authorization"), sent);
    }
}

static void test_the_sentinel_chooses_between_services(UNUSED void **state)
{
    configure(
        "[" GITHUB("{'value': 'first', 'serial': 0}") ", {'service': 'gh-bot', 'sentinel': 'proxy-managed-gh-bot',"
                                                      "'key': {'value': 'second', 'serial': 0}, 'inject': [{'domain': "
                                                      "'api.test', 'scheme': 'bearer'}]}]");
    begin("GET", "api.test", 443, "/", "Bearer proxy-managed-gh-bot");
    assert_string_equal(header("authorization"), "Bearer second");
    begin("GET", "api.test", 443, "/", "Bearer proxy-managed-gh");
    assert_string_equal(header("authorization"), "token first");
}

static void test_rules_that_cannot_be_served(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "{'domain': 'a.test', 'header': 'Host'}", "cannot go in" },
        { "{'domain': 'a.test', 'header': 'X-Original-URL', 'format': '/admin?%s'}", "cannot go in" },
        { "{'domain': 'a.test', 'header': 'X_HTTP_Method'}", "cannot go in" },
        { "{'domain': 'a.test', 'header': 'X: y'}", "not a header name" },
        { "{'domain': 'a.test', 'header': 'X', 'format': '%s\\r\\nY: z'}", "printable" },
        { "{'domain': 'a.test', 'header': 'X', 'format': 'Bearer'}", "%s" },
        { "{'domain': 'a.test', 'scheme': 'digest'}", "not supported" },
        { "{'domain': 'a.test', 'scheme': 'basic', 'username': 'a:b'}", "colon" },
        { "{'domain': 'a b', 'header': 'X'}", "cannot send" },
    };
    TABLE_EACH(row, cases) {
        AUTO_ERROR struct error err = { 0 };
        AUTO_JSON json_t *declared = parse((*row)[0]);
        struct credential_rule rule;
        assert_int_equal(credential_rule_parse(declared, &rule, &err), -EINVAL);
        assert_contains(err.message, (*row)[1]);
    }
}

static void test_a_request_waits_for_the_host(UNUSED void **state)
{
    configure("[" GITHUB("{'value': 'old', 'until': 1, 'renewable': true, 'serial': 3}") "]");
    assert_int_equal(begin("GET", "api.test", 443, "/", NULL), CREDENTIAL_WAIT);
    assert_int_equal(resume("GET", "api.test", 443, "/"), CREDENTIAL_WAIT);
    assert_int_equal(json_array_size(bench.events), 1);
    assert_string_equal(header("authorization"), "");

    configure("[" GITHUB("{'value': 'new', 'renewable': true, 'serial': 4}") "]");
    assert_int_equal(resume("GET", "api.test", 443, "/"), CREDENTIAL_FORWARD);
    assert_string_equal(header("authorization"), "token new");

    credential_on_status(bench.set, &bench.exchange, 401);
    assert_int_equal(begin("GET", "api.test", 443, "/", NULL), CREDENTIAL_WAIT);
    configure("[" GITHUB("{'problem': 'it broke', 'serial': 5}") "]");
    assert_int_equal(resume("GET", "api.test", 443, "/"), CREDENTIAL_ANSWER);
    assert_int_equal(bench.exchange.answer.status, 502);
    assert_contains(buf_str(&bench.exchange.answer.body), "it broke");
}

static void test_every_spelling_of_the_token_endpoint(UNUSED void **state)
{
    static const char *const paths[] = { "/oauth/token", "/oauth/token/?a=b", "//OAuth/./%74oken",
                                         "/x/../oauth/token;v=1", "/oauth%2ftoken" };
    configure(PROVIDER(""));
    TABLE_EACH(path, paths)
        assert_int_equal(begin("POST", "auth.test", 443, *path, NULL), CREDENTIAL_BUFFER);
    assert_int_equal(begin("POST", "auth.test", 443, "/oauth/tokens", NULL), CREDENTIAL_FORWARD);
    assert_int_equal(begin("POST", "api.test", 443, "/oauth/token", NULL), CREDENTIAL_FORWARD);
}

static void test_no_token_response_leaks(UNUSED void **state)
{
    static const struct {
        unsigned status;
        const char *body;
        unsigned answered;
        bool captured;
        const char *shown;
    } cases[] = {
        { 200, "{'access_token': 'REAL-access', 'refresh_token': 'REAL-refresh'}", 200, true, "S-R" },
        { 200, "\xef\xbb\xbf{'access_token': '\\u0052EAL-access', 'expires_in': '60'}\r\n", 200, true, "S-A" },
        { 200, "access_token=REAL-access&scope=a+b", 200, true, "access_token=S-A&scope=a%20b" },
        { 200, "{'access_token': 'REAL-access', 'x': [{'copy': 'Bearer REAL-access', 'apiKey': 'REAL-2'}]}", 200, true,
          "S-A" },
        { 200, "{'access_token': 'REAL-access', 'id_token': 'head.claims.REAL'}", 200, true, "head.claims." },
        { 200, "{'error': 'authorization_pending'}", 200, false, "authorization_pending" },
        { 400, "{'error': 'invalid_grant', 'access_token': 'REAL-access'}", 400, false, "invalid_grant" },
        { 200, "{'data': {'access_token': 'REAL-access'}}", 502, false, "withheld" },
        { 200, "{'access_token': 'REAL-1', 'access_token': 'REAL-2'}", 502, false, "withheld" },
        { 200, "{'access_token': 'REAL\\r\\nX: y'}", 502, false, "withheld" },
        { 200, "{'access_token': 'REAL-access', 'refresh_token': ['REAL']}", 502, false, "withheld" },
        { 200, "{'access_token': 'REAL-access'", 502, false, "withheld" },
        { 200, "\x1f\x8b\x08=REAL", 502, false, "withheld" },
        { 200, "", 502, false, "withheld" },
        { 307, "{'location': 'REAL'}", 502, false, "withheld" },
        { 500, "<a href=REAL>", 500, false, "withheld" },
    };
    TABLE_EACH(row, cases) {
        configure(PROVIDER(""));
        json_array_clear(bench.events);
        AUTO_FREE char *body = with_quotes(row->body);
        assert_int_equal(begin("POST", "auth.test", 443, "/oauth/token", NULL), CREDENTIAL_BUFFER);
        assert_int_equal(credential_on_token_request(bench.set, &bench.exchange, slice_of("code=1")),
                         CREDENTIAL_FORWARD);
        credential_on_token_response(bench.set, &bench.exchange, row->status, slice_of(body));
        assert_int_equal(bench.exchange.answer.status, row->answered);
        assert_contains(buf_str(&bench.exchange.answer.body), row->shown);
        assert_null(strstr(buf_str(&bench.exchange.answer.body), "EAL"));
        assert_int_equal(json_array_size(bench.events), row->captured);

        begin("GET", "api.test", 443, "/", "Bearer S-A");
        assert_string_equal(header("authorization"), row->captured ? "Bearer REAL-access" : "Bearer S-A");
    }
}

static void test_a_refresh_is_left_to_the_host(UNUSED void **state)
{
    struct slice body = slice_of("grant_type=refresh_token&refresh_token=S-R");
    configure(PROVIDER(""));
    begin("POST", "auth.test", 443, "/oauth/token", NULL);
    assert_int_equal(credential_on_token_request(bench.set, &bench.exchange, body), CREDENTIAL_ANSWER);
    assert_contains(buf_str(&bench.exchange.answer.body), "invalid_grant");

    configure(PROVIDER(", 'login': {'value': 'REAL-1', 'renewable': true, 'serial': 0}"));
    begin("POST", "auth.test", 443, "/oauth/token", NULL);
    assert_int_equal(credential_on_token_request(bench.set, &bench.exchange, body), CREDENTIAL_WAIT);
    assert_true(json_get_bool(json_array_get(bench.events, 0), "renew"));
    /* A job that ends without renewing, such as storing the login, is no answer. */
    configure(PROVIDER(", 'login': {'value': 'REAL-1', 'renewable': true, 'serial': 1}"));
    assert_int_equal(credential_on_token_request(bench.set, &bench.exchange, body), CREDENTIAL_WAIT);
    assert_true(json_get_bool(json_array_get(bench.events, 1), "renew"));
    configure(PROVIDER(", 'login': {'value': 'REAL-2', 'renewable': true, 'serial': 2, 'renewedAt': 2}"));
    assert_int_equal(credential_on_token_request(bench.set, &bench.exchange, body), CREDENTIAL_ANSWER);
    assert_int_equal(bench.exchange.answer.status, 200);
    assert_contains(buf_str(&bench.exchange.answer.body), "\"access_token\":\"S-A\"");
}

static void test_credential_files(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    struct credential_values values = { "a\"\n", "r", "read write", NULL };
    AUTO_JSON json_t *file = parse("{'format': 'toml', 'structure': {'t': {'a.b': {'at': '{{.ExpiresAt}}'},"
                                   "'token': 'Bearer {{ .AccessToken }}', 'key': '{{.PrimaryApiKey}}'},"
                                   "'scopes': '{{.Scopes}}', 'list': [{'on': true}, 1.5]}}");
    AUTO_BUF struct buf out = { 0 };
    assert_int_equal(credential_file_render(file, &values, &out, &err), 0);
    assert_string_equal(buf_str(&out), "scopes = [\"read\", \"write\"]\nlist = [{on = true}, 1.5]\n\n"
                                       "[t]\ntoken = \"Bearer a\\\"\\u000A\"\n\n[t.\"a.b\"]\nat = 4102444800000\n");

    AUTO_JSON json_t *unknown = parse("{'structure': {'a': ['{{.Secret}}']}}");
    assert_int_equal(credential_file_render(unknown, &values, &out, &err), -EINVAL);
    assert_contains(err.message, "{{.Secret}}");
}

#define PROXY_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64),
        PROXY_TEST(test_only_bound_hosts_get_the_key),
        PROXY_TEST(test_a_sentinel_inside_basic),
        PROXY_TEST(test_the_sentinel_chooses_between_services),
        cmocka_unit_test(test_rules_that_cannot_be_served),
        PROXY_TEST(test_a_request_waits_for_the_host),
        PROXY_TEST(test_every_spelling_of_the_token_endpoint),
        PROXY_TEST(test_no_token_response_leaks),
        PROXY_TEST(test_a_refresh_is_left_to_the_host),
        cmocka_unit_test(test_credential_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
