/* The typed record: what a release stored is read whole, and what cannot be understood is refused. */
#include "unit.h"

#include "store/settings.h"

/* Every key, as it is stored. */
static const char full[] =
    "{'workload': '/kits/a', 'kits': ['b', 'c'], 'kitArgs': ['x=1', 'x=0'], 'buildArgs': {'V': '1'},"
    " 'signer': {'key': '/k', 'noLog': false}, 'locked': {'lock': {'format': 1}, 'path': '/l'}, 'template': 't',"
    " 'rejected': ['a/b@1'], 'agent': 'a', 'env': {'Z': '1', 'A': ''}, 'typedEnv': ['Z'], 'isolation': 'vm',"
    " 'emulated': true, 'millicpus': 0, 'memory': 8589934592, 'processes': 16,"
    " 'workspaces': [{'path': '/w', 'readOnly': false, 'repository': '/r'}, {'path': '/d', 'readOnly': true}],"
    " 'hide': ['.env'], 'clone': true, 'cloneOrigin': '1 2.3', 'sockets': [{'path': '/run/s', 'source': '/s'}],"
    " 'offline': true, 'allowPackages': false, 'unpublished': ['80/tcp'],"
    " 'ports': [{'hostIp': '::1', 'hostPort': 0, 'sandboxPort': 81, 'protocol': 'udp', 'family': 'dual'}],"
    " 'sshAgent': 'none', 'sshAgentAtCreate': '/a', 'sshKeys': ['SHA256:k'], 'sshKnownHosts': '/h',"
    " 'sshConfirm': true, 'sshUntil': 5, 'gitIdentity': {'name': 'N', 'email': 'e'}, 'gitIdentityChosen': true,"
    " 'skills': 'readwrite', 'skillsDir': '/skills', 'ephemeral': true, 'anonymous': true, 'endsWithCommand': true,"
    " 'created': '2026-01-01T00:00:00Z', 'generation': 2, 'skipInstall': true,"
    " 'user': {'spec': 'agent', 'uid': 1000, 'gid': 0, 'home': '/home/agent', 'addAgent': true}, 'owners': 'single'}";

static json_t *parse(const char *with_apostrophes)
{
    AUTO_FREE char *text = xstrdup(with_apostrophes);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

/* Decodes the full record with one key changed, or with a null `value` removed. */
static int decode_with(const char *key, const char *value, struct settings *ret)
{
    AUTO_JSON json_t *stored = parse(full);
    if (value)
        json_object_set_new(stored, key, parse(value));
    else
        assert_int_equal(json_object_del(stored, key), 0);
    AUTO_ERROR struct error err = { 0 };
    int r = settings_decode(stored, ret, &err);
    if (r < 0)
        assert_contains(err.message, key);
    return r;
}

static void every_key_is_read_and_written_back(UNUSED void **state)
{
    AUTO_JSON json_t *stored = parse(full);
    AUTO_SETTINGS struct settings settings = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(settings_decode(stored, &settings, &err), 0);
    assert_true(settings.offline && settings.isolation == ISOLATION_VM && settings.skills == SKILLS_READ_WRITE);
    assert_true(!settings.workspaces.items[0].read_only && settings.workspaces.items[1].read_only);
    assert_true(settings.millicpus.is_set && settings.millicpus.value == 0);
    assert_true(settings.allow_packages.is_set && !settings.allow_packages.value);
    assert_string_equal(settings.kit_args.items[1], "x=0");
    assert_string_equal(settings.git_identity.email, "e");
    AUTO_JSON json_t *again = settings_encode(&settings);
    assert_true(json_equal(stored, again));
}

static void a_copy_is_equal_and_shares_nothing(UNUSED void **state)
{
    AUTO_SETTINGS struct settings settings = { 0 };
    assert_int_equal(decode_with("generation", "3", &settings), 0);
    AUTO_SETTINGS struct settings copy = settings_copy(&settings);
    assert_true(settings_equal(&settings, &copy));
    json_object_del(copy.env, "Z");
    copy.workspaces.items[1].read_only = false;
    assert_false(settings_equal(&settings, &copy));
    assert_true(json_object_get(settings.env, "Z") && settings.workspaces.items[1].read_only);
}

static void a_withheld_identity_is_stored_as_false(UNUSED void **state)
{
    AUTO_SETTINGS struct settings settings = { 0 };
    assert_int_equal(decode_with("gitIdentity", "false", &settings), 0);
    assert_true(settings.git_identity.is_withheld && !settings.git_identity.name);
    AUTO_JSON json_t *again = settings_encode(&settings);
    assert_true(json_is_false(json_object_get(again, "gitIdentity")));
}

static void what_would_read_as_open_is_refused(UNUSED void **state)
{
    static const struct {
        const char *key, *value;
        int result;
    } cases[] = {
        { "offline", "false", 0 },
        { "offline", NULL, -EBADMSG },
        { "offline", "'true'", -EBADMSG },
        { "ofline", "true", -ENOTSUP },
        { "workspaces", "[{'path': '/w', 'readOnly': true}]", 0 },
        { "workspaces", "[{'path': '/w'}]", -EBADMSG },
        { "workspaces", "[{'path': '/w', 'readOnly': true, 'private': true}]", -ENOTSUP },
        { "workspaces", "['/w']", -EBADMSG },
        { "hide", NULL, 0 },
        { "hide", "'.env'", -EBADMSG },
        { "hide", "['.env', 1]", -EBADMSG },
        { "isolation", "'ns'", 0 },
        { "isolation", "'none'", -EBADMSG },
        { "skills", "'Off'", -EBADMSG },
        { "memory", "-1", -EBADMSG },
        { "sshUntil", "'5'", -EBADMSG },
        { "gitIdentity", "true", -EBADMSG },
        { "env", "{'A': 1}", -EBADMSG },
    };
    TABLE_EACH(row, cases) {
        AUTO_SETTINGS struct settings settings = { 0 };
        if (decode_with(row->key, row->value, &settings) != row->result)
            fail_msg("%s: %s", row->key, row->value ?: "absent");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_read_and_written_back),
        cmocka_unit_test(a_copy_is_equal_and_shares_nothing),
        cmocka_unit_test(a_withheld_identity_is_stored_as_false),
        cmocka_unit_test(what_would_read_as_open_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
