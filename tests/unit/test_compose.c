#include "kits.h"

static void refused_under(const char *const *kits, const struct composition *how, const char *message)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *plan = NULL;
    assert_true(compose_kits(kits, how, &plan, &err) < 0);
    assert_null(plan);
    assert_contains(err.message, message);
}

static void planned_under(const char *const *kits, const struct composition *how, const char *path, const char *value)
{
    AUTO_JSON json_t *plan = plan_of(kits, how);
    assert_at(plan, path, value);
}

#define refused(message, ...) refused_under(KITS(__VA_ARGS__), NULL, message)
#define planned(path, value, ...) planned_under(KITS(__VA_ARGS__), NULL, path, value)

static char *refuse_type(const void *type, const json_t *request)
{
    return strstr(json_get_text(request, "type"), type) ? xstrdup("not on this host") : NULL;
}

#define WITHOUT(type) (&(struct composition){ .selector = { refuse_type, type } })
#define WITH_ARG(setting)                                                                                              \
    (&(struct composition){ .kit_args = { .items = (char *[]){ (char[]){ setting }, NULL }, .len = 1 } })

/*
 * requirement: SPEC-v3 §5.3/closed-set, SPEC-v3 §5.3/conflicts-fail, SPEC-v3 §5.3/integrates-violation-fails,
 * SPEC-v3 §5.3/one-provider-per-name, SPEC-v3 §5.3/dependency-order
 */
static void test_resolution(UNUSED void **state)
{
    refused("a requires \"node\", which no other Kit here provides", MIXIN("requires: [node]"));
    refused("but b provides version 18", MIXIN("requires: ['node >= 20']"), MIXIN("provides: [node@18]"));
    refused("a conflicts with \"node\", which b", MIXIN("conflicts: [node]"), MIXIN("provides: [node@18]"));
    planned("kits/1/name", "'a'", MIXIN("conflicts: [deno], integrates: ['node >= 20']"));
    refused("a integrates with", MIXIN("integrates: ['node >= 20']"), MIXIN("provides: [node@18]"));
    refused("a and b both provide", MIXIN("provides: [node@18]"), MIXIN("provides: [com.docker.kit/node@20]"));
    refused("a -> b -> a", MIXIN("provides: [x@1], requires: [y]"), MIXIN("provides: [y@1], integrates: [x]"));

    AUTO_JSON json_t *plan = plan_of(
        KITS(WORKLOAD("requires: [y]"), MIXIN("provides: [y@1], integrates: [z]"), MIXIN("provides: [z@1]")), NULL);
    assert_at(plan, "kits/0/name", "'c'");
    assert_at(plan, "kits/1/name", "'b'");
    assert_at(plan, "kits/2/name", "'a'");
}

/* requirement: SPEC-v3 §5.3/one-workload */
static void test_one_workload(UNUSED void **state)
{
    refused("a and b are both workloads", WORKLOAD(""), WORKLOAD(""));
    AUTO_MEMBERS struct members members = { 0 };
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *plan = NULL;
    add_kit(&members, "alone", MIXIN(""));
    assert_true(compose_plan(&members, &(struct composition){ 0 }, &plan, &err) < 0);
    assert_contains(err.message, "all mixins");
}

static void test_image_configs_merge(UNUSED void **state)
{
    AUTO_MEMBERS struct members members = { 0 };
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *plan = NULL;
    add_kit(&members, "tool", MIXIN(""))->image =
        json_pack("{ss s[s] s[ss]}", "User", "root", "Cmd", "tool", "Env", "PATH=/opt/bin:/bin", "TOOL=1");
    add_kit(&members, "base", WORKLOAD(""))->image =
        json_pack("{ss s[s] s[s]}", "User", "agent", "Cmd", "bash", "Env", "PATH=/bin");
    assert_int_equal(compose_plan(&members, &(struct composition){ 0 }, &plan, &err), 0);
    assert_at(plan, "image", "{'User': 'agent', 'Cmd': ['bash'], 'Env': ['PATH=/bin:/opt/bin', 'TOOL=1']}");
}

/*
 * requirement: SPEC-v3 §6/required-arg-supplied, SPEC-v3 §6/expanded-key-collision-rejected,
 * SPEC-v3 §7.1.1/validate-expanded-declarations, lifecycle@1/args-expanded
 */
static void test_args(UNUSED void **state)
{
    const char *const *port = KITS(MIXIN(
        "args: {p: {required: true, pattern: '[0-9]+'}}, " ASKS(REQUEST("port@1", "container: '${{ kit.args.p }}'"))));
    refused_under(port, NULL, "\"p\" is required");
    refused_under(port, WITH_ARG("p=80x"), "must match its pattern");
    refused_under(port, WITH_ARG("q=80"), "no Kit declares the arg");
    planned_under(port, WITH_ARG("a.p=80"), "capabilities/0/config/container", "80");

    const char *const *skipped = KITS(MIXIN("args: {p: }, " ASKS(
        GROUP("optional: true", "{type: a.b/unknown@1}, " REQUEST("port@1", "container: '${{ kit.args.p }}'")))));
    planned_under(skipped, WITH_ARG("p=80"), "capabilities", "[]");
    refused_under(skipped, WITH_ARG("p=70000"), "at most 65535");

    const char *const *keys = KITS(
        MIXIN("args: {k: }, " ASKS(REQUEST("acp@1", "agent: a, command: x, env: {A: a, '${{ kit.args.k }}': b}"))));
    planned_under(keys, WITH_ARG("k=B"), "capabilities/0/config/env", "{'A': 'a', 'B': 'b'}");
    refused_under(keys, WITH_ARG("k=A"), "the same key");

    AUTO_JSON json_t *plan = plan_of(KITS(MIXIN("args: {v: }, " ASKS(REQUEST(
                                         "lifecycle@1", "install: [{command: [echo, '${{ kit.args.v }} $V']}], "
                                                        "files: [{path: /f, content: '${{kit.args.v}}${V}'}]")))),
                                     WITH_ARG("v=], x: {"));
    assert_at(plan, "capabilities/0/config/install/0/command", "['echo', '], x: { $V']");
    assert_at(plan, "capabilities/0/config/files/0/content", "'], x: {${V}'");
}

/* requirement: SPEC-v3 §6/env-expanded, sbx@1/environment-expanded, agent-context@2/expansion */
static void test_environment(UNUSED void **state)
{
    const char *const *kits =
        KITS(WORKLOAD("args: {v: {default: arg, env: V}}, " ASKS("{type: ~sbx@1}")),
             ONE("agent-context@2", "content: '${{kit.env.V}} $V ${{kit.env.IS_SANDBOX}} ${{kit.env.SANDBOX_ID}} "
                                    "${{kit.env.SANDBOX_NAME}} ${{kit.env.WORKSPACE_DIR}}'"));
    struct composition how = { .instance = { "id", "name", "/work" } };
    planned_under(kits, &how, "capabilities/1/config/content", "'arg $V 1 id name /work'");
    AUTO_JSON json_t *env = json_pack("{ss}", "V", "user");
    how.env = env;
    planned_under(kits, &how, "capabilities/1/config/content", "'user $V 1 id name /work'");
    planned_under(KITS(ONE("network-policy@1", "runtime: {allow: ['${{kit.env.V}}.test']}")), &how, "surface",
                  "['network runtime allow user.test']");
    how.instance.workspace = NULL;
    refused_under(kits, &how, "has no WORKSPACE_DIR");
}

#define HOOK(word) REQUEST("lifecycle@1", "install: [{command: [" word "]}]")

/*
 * requirement: SPEC-v3 §7.1.1/atomic-selection, SPEC-v3 §7.1.1/order, SPEC-v3 §7.1.1/provenance,
 * SPEC-v3 §7/name-not-identity, SPEC-v3 §7.1.1/conflicts
 */
static void test_groups(UNUSED void **state)
{
    const char *const *kits = KITS(MIXIN("requires: [b], " ASKS(GROUP(
                                       "optional: true", HOOK("second") ", {type: ~privileged@1}") "," HOOK("third"))),
                                   MIXIN("provides: [b@1], " ASKS(HOOK("first"))));
    AUTO_JSON json_t *whole = plan_of(kits, NULL), *without = plan_of(kits, WITHOUT("privileged"));
    assert_at(whole, "capabilities/1/config/install/0/command", "['first']");
    assert_at(whole, "capabilities/1/config/install/1/command", "['second']");
    assert_at(whole, "capabilities/1/config/install/2/command", "['third']");
    assert_at(without, "capabilities/0/config/install/1/command", "['third']");
    assert_at(without, "surface", "[]");
    assert_at(without, "selection/1/kit", "'a'");
    assert_at(without, "selection/1/selected", "false");
    assert_at(without, "selection/1/members/1/path", "'capabilities[0].group.capabilities[1]'");
    assert_at(without, "selection/1/members/1/reason", "'not on this host'");

    refused_under(KITS(MIXIN(ASKS(GROUP("name: label", HOOK("x") ", {type: ~privileged@1, name: label}")))),
                  WITHOUT("privileged"), "a, capabilities[0].group.capabilities[1] requires");
    refused("b, capabilities[0].group.capabilities[0]: " SANDBOX_TYPE("volume@1") " conflicts with a, capabilities[0]",
            ONE("volume@1", "path: /v"),
            MIXIN(ASKS(GROUP("optional: true", REQUEST("volume@1", "path: /v, size: 1g")))));
}

/* requirement: SPEC-v3 §7.3/unknown-required-refused, SPEC-v3 §7.3/unknown-optional-skipped */
static void test_unknown_types(UNUSED void **state)
{
    refused("requires com.example/thing@1", MIXIN(ASKS("{type: com.example/thing@1}")));
    planned("skipped/0/type", "'com.example/thing@1'", MIXIN(ASKS("{type: com.example/thing@1, optional: true}")));
}

/*
 * requirement: ssh-agent@1/unavailable-refuses-required, ssh-agent@1/unavailable-skips-optional,
 * host-mount@1/unadvertised-is-unmet, long-running@1/required-unsatisfiable-refused,
 * lifecycle@1/required-unsatisfiable-refused, git-identity@1/unavailable-refuses-required
 */
static void test_what_the_host_lacks(UNUSED void **state)
{
    static const char *const requests[][2] = {
        { "ssh-agent@1", "config: {phase: runtime}" },
        { "host-mount@1", "config: {path: /shared}" },
        { "long-running@1", "" },
        { "lifecycle@1", "config: {install: [{command: x}]}" },
        { "git-identity@1", "" },
    };
    TABLE_EACH(row, requests) {
        const char *type = (*row)[0];
        AUTO_FREE char *required = xasprintf(MIXIN(ASKS("{type: ~%s, %s}")), type, (*row)[1]);
        AUTO_FREE char *optional = xasprintf(MIXIN(ASKS("{type: ~%s, optional: true, %s}")), type, (*row)[1]);
        planned("capabilities/0/kit", "'a'", required);
        refused_under(KITS(required), WITHOUT(type), type);
        AUTO_JSON json_t *plan = plan_of(KITS(optional), WITHOUT(type));
        assert_contains(json_get_str(json_array_get(json_object_get(plan, "skipped"), 0), "type"), type);
        assert_at(plan, "capabilities", "[]");
        assert_at(plan, "surface", "[]");
        assert_at(plan, "env/SSH_AUTH_SOCK", "null");
    }
}

#define LABELLED(name) MIXIN(ASKS("{type: ~volume@1, name: '" name "', config: {path: /v}}"))

/* requirement: SPEC-v3 §7/name-display-only, SPEC-v3 §9.5/capability-name-first */
static void test_labels(UNUSED void **state)
{
    AUTO_JSON json_t *plan = plan_of(KITS(LABELLED(""), LABELLED("one"), LABELLED("two")), NULL);
    assert_at(plan, "capabilities/0/name", "'one'");
    assert_at(plan, "capabilities/1", "null");
    assert_at(plan, "surface", "['storage /v']");
}

/*
 * requirement: volume@1/matching-requests-merge, volume@1/no-silent-merge, host-mount@1/no-silent-merge,
 * dockerd@1/engine-store-owned
 */
static void test_storage(UNUSED void **state)
{
    planned("capabilities/0/askers/1/kit", "'b'", ONE("volume@1", "path: /v, size: 1g, mode: '0755'"),
            ONE("volume@1", "path: /v/, size: 1024m, mode: '755', tmpfs: false"));
    refused("sizes differ", ONE("volume@1", "path: /v, size: 1g"), ONE("volume@1", "path: /v, size: 2g"));
    refused("modes differ", ONE("volume@1", "path: /v, mode: '700'"), ONE("volume@1", "path: /v"));
    refused("tmpfs", ONE("volume@1", "path: /v, tmpfs: true"), ONE("volume@1", "path: /v"));
    refused("one owner", ONE("host-mount@1", "path: /v"), ONE("host-mount@1", "path: /v"));
    refused("different kinds", ONE("host-mount@1", "path: /v"), ONE("volume@1", "path: /v"));
    refused("dockerd@1 owns", ONE("dockerd@1", ""), ONE("volume@1", "path: /var/lib/docker"));
    refused("dockerd@1 owns", ONE("dockerd@1", ""), ONE("host-mount@1", "path: /var/lib/docker/x"));
    planned("capabilities/1/kit", "'b'", ONE("dockerd@1", ""), ONE("volume@1", "path: /var/lib/docker2"));
}

/*
 * requirement: resources@1/max-of-declarations, resources@1/never-undercut-workload,
 * resources@1/workload-owns-declaration
 */
static void test_resources(UNUSED void **state)
{
    planned("capabilities/0/config", "{'cpu': 4, 'memory': '8g'}",
            WORKLOAD(ASKS(REQUEST("resources@1", "cpu: 4, memory: 512m"))), ONE("resources@1", "cpu: 0.5, memory: 8g"));
}

/*
 * requirement: lifecycle@1/shared-paths-avoided,
 * agent-interactive-sessions@1/new-session-matches-lifecycle-interactive
 */
static void test_lifecycle(UNUSED void **state)
{
    planned("capabilities/0/config/files/1/path", "'/g'", ONE("lifecycle@1", "files: [{path: /f}]"),
            ONE("lifecycle@1", "files: [{path: /g}]"));
    refused("both write", ONE("lifecycle@1", "files: [{path: /f}]"), ONE("lifecycle@1", "files: [{path: /x/../f}]"));
    refused("only one may set", ONE("lifecycle@1", "interactive: [-i]"), ONE("lifecycle@1", "interactive: [-i]"));
    refused("same as interactive", ONE("lifecycle@1", "interactive: [-i]"),
            ONE("agent-interactive-sessions@1", "newSession: []"));
}

/*
 * requirement: agent-context@1/explicit-profile-precedence, agent-context@2/profile-precedence,
 * agent-context@2/complete-content, agent-context@2/mixed-versions
 */
static void test_agent_context(UNUSED void **state)
{
    planned("capabilities/0/config", "{'filename': 'B.md', 'directory': '/b', 'bodies': []}",
            WORKLOAD(ASKS(REQUEST("agent-context@1", "filename: A.md"))),
            ONE("agent-context@1", "filename: B.md, directory: /b"));
    planned("capabilities/0/config/filename", "'B.md'",
            WORKLOAD("requires: [b], " ASKS(REQUEST("agent-context@1", "filename: A.md"))),
            MIXIN("provides: [b@1], " ASKS(REQUEST("agent-context@1", "filename: B.md, directory: /b"))));
    AUTO_JSON json_t *plan = plan_of(
        KITS(WORKLOAD("requires: [c], " ASKS(REQUEST("agent-context@2", "filename: A.md, content: ' a '"))),
             ONE("agent-context@2", "filename: B.md, directory: /b"),
             MIXIN("provides: [c@1], " ASKS(REQUEST("agent-context@2", "filename: C.md, directory: /c, content: c")))),
        NULL);
    assert_at(plan, "capabilities/0/config", "{'filename': 'C.md', 'directory': '/c', 'content': 'c\\n\\n a '}");
    assert_at(plan, "capabilities/1/config", "{'filename': 'B.md', 'directory': '/b', 'content': 'c\\n\\n a '}");
    assert_at(plan, "capabilities/2", "null");

    refused("cannot be mixed", ONE("agent-context@1", "content: a"), ONE("agent-context@2", "content: b"));
    planned("skipped/0/type", "'" SANDBOX_TYPE("agent-context@1") "'",
            MIXIN(ASKS(OPTIONAL("agent-context@1", "content: a") "," OPTIONAL("agent-context@2", "content: a"))));
}

/* requirement: agent-context@2/size-budget */
static void test_size_after_merging(UNUSED void **state)
{
    AUTO_FREE char *part = xasprintf(ONE("agent-context@2", "content: '%*s'"), 200 * 1024, "x");
    AUTO_JSON json_t *plan = plan_of(KITS(part, part), NULL);
    const json_t *config = json_object_get(plan_capability(plan, SANDBOX_TYPE("agent-context@2")), "config");
    assert_int_equal(strlen(json_get_text(config, "content")), 400 * 1024 + 2);
    assert_contains(json_string_value(json_array_get(json_object_get(plan, "warnings"), 0)), "64 KiB");
    refused("size limit of 512 KiB", part, part, part);
    AUTO_FREE char *grows = xasprintf(MIXIN("args: {a: {default: '%*s'}}, " ASKS(
                                          REQUEST("agent-context@2", "content: '${{kit.args.a}}${{kit.args.a}}'"))),
                                      200 * 1024, "x");
    refused("size limit of 512 KiB", grows);
}

/*
 * requirement: acp@1/composition, acp@1/declaration-grants-nothing, agent-sessions@1/declaration-grants-nothing,
 * agent-interactive-sessions@1/declaration-grants-nothing
 */
static void test_agent_declarations(UNUSED void **state)
{
    planned("capabilities/0/askers/1/kit", "'b'", ONE("acp@1", "agent: x, command: run"),
            ONE("acp@1", "agent: com.docker.kit/x, command: [sh, -c, run], protocolVersion: 1"));
    refused("configs differ", ONE("acp@1", "agent: x, command: run"), ONE("acp@1", "agent: x, command: walk"));
    planned("surface", "[]", ONE("acp@1", "agent: x, command: run"), ONE("agent-sessions@1", "continue: [-c]"),
            ONE("agent-interactive-sessions@1", "continue: [-c]"));
}

/* requirement: agent-skill@1/unavailable, agent-skills@1/host-store-optional */
static void test_skills(UNUSED void **state)
{
    refused("needs a Kit that declares", ONE("agent-skill@1", "path: /s/review"));
    planned("skipped/0/kit", "'a'", MIXIN(ASKS(OPTIONAL("agent-skill@1", "path: /s/review"))));
    planned("skipped", "[]", ONE("agent-skill@1", "path: /s/review"), ONE("agent-skills@1", "path: /skills"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_resolution),
        cmocka_unit_test(test_one_workload),
        cmocka_unit_test(test_image_configs_merge),
        cmocka_unit_test(test_args),
        cmocka_unit_test(test_environment),
        cmocka_unit_test(test_groups),
        cmocka_unit_test(test_unknown_types),
        cmocka_unit_test(test_what_the_host_lacks),
        cmocka_unit_test(test_labels),
        cmocka_unit_test(test_storage),
        cmocka_unit_test(test_resources),
        cmocka_unit_test(test_lifecycle),
        cmocka_unit_test(test_agent_context),
        cmocka_unit_test(test_size_after_merging),
        cmocka_unit_test(test_agent_declarations),
        cmocka_unit_test(test_skills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
