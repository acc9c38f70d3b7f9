#include "kits.h"

#include "kit/names.h"

static void judge(enum kit_form form, const char *text, const char *problem)
{
    AUTO_KIT struct kit kit = { 0 };
    AUTO_ERROR struct error err = { 0 };
    int r = parse_kit("kit.yaml", text, form, &kit, &err);
    if (!problem && r < 0)
        fail_msg("%s", err.message);
    if (!problem)
        return;
    if (r >= 0)
        fail_msg("%s is valid", text);
    /* Not the whole report, which quotes the source. */
    const json_t *first = json_array_get(kit.problems, 0);
    AUTO_FREE char *said = xasprintf("%s: %s", json_get_text(first, "path"), json_get_text(first, "message"));
    assert_contains(said, problem);
}

#define valid(text) judge(KIT_AUTHORED, text, NULL)
#define invalid(text, problem) judge(KIT_AUTHORED, text, problem)

static json_t *decoded(enum kit_form form, const char *text)
{
    AUTO_KIT struct kit kit = { 0 };
    AUTO_ERROR struct error err = { 0 };
    if (parse_kit("kit.yaml", text, form, &kit, &err) < 0)
        fail_msg("%s", err.message);
    return json_incref(kit.descriptor);
}

/* requirement: SPEC-v3 §4/schema-version-3, SPEC-v3 §4/sandbox-spelling-not-written */
static void test_version_and_kind(UNUSED void **state)
{
    valid(MIXIN(""));
    invalid("{kind: mixin}", "schemaVersion is required");
    invalid("{schemaVersion: '4', kind: mixin}", "must be \"3\"");
    invalid("{schemaVersion: '1', kind: agent, name: x}", "a v1 Kit");
    invalid("{schemaVersion: 2, kind: sandbox, name: x}", "a v2 Kit");
    invalid("{schemaVersion: '3', kind: sandbox}", "write workload");
    AUTO_JSON json_t *published = decoded(KIT_PUBLISHED, "{schemaVersion: '3', kind: sandbox}");
    assert_at(published, "kind", "'workload'");
}

/* requirement: SPEC-v3 §4/licenses-spdx, SPEC-v3 §7/name-round-trip */
static void test_scalars_keep_their_text(UNUSED void **state)
{
    AUTO_JSON json_t *kit =
        decoded(KIT_AUTHORED, MIXIN("version: 1.0, licenses: [GPL-2.0-or-later, MIT], author: no, " ASKS(
                                  "{type: ~privileged@1, name: ' Café: 1 '}, {type: ~long-running@1, name: ''}")));
    AUTO_FREE char *text = json_canonical(kit);
    AUTO_JSON json_t *again = decoded(KIT_PUBLISHED, text);
    assert_true(json_equal(kit, again));
    assert_at(kit, "version", "'1.0'");
    assert_at(kit, "author", "'no'");
    assert_at(kit, "licenses", "['GPL-2.0-or-later', 'MIT']");
    assert_at(kit, "capabilities/0/name", "' Café: 1 '");
    assert_at(kit, "capabilities/1/name", "null");
    AUTO_KIT struct kit loose = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(parse_kit("k", MIXIN("licenses: [MIT, Apache 2, MIT OR 0BSD]"), KIT_AUTHORED, &loose, &err), 0);
    assert_at(loose.problems, "0/path", "'licenses[1]'");
    assert_at(loose.problems, "1", "null");
    invalid(ONE("volume@1", "path: /v, mode: 0755"), "put it in quotes");
    invalid(MIXIN(ASKS("{type: ~privileged@1, name: 7}")), "must be a string");
}

static void test_yaml(UNUSED void **state)
{
    AUTO_JSON json_t *kit = decoded(KIT_AUTHORED, "\xef\xbb\xbfschemaVersion: '3'\r\ndescription: |\r\nkind: mixin\r\n"
                                                  "args:\r\n  a: &shared {default: x, env: A}\r\n"
                                                  "  b: {<<: *shared, env: B}\r\n  c: *shared\r\n");
    assert_at(kit, "args/b", "{'default': 'x', 'env': 'B'}");
    assert_at(kit, "args/c", "{'default': 'x', 'env': 'A'}");
    valid("{\"schemaVersion\":\"3\",\t\"kind\":\"mixin\",\"author\":\"\\ud83d\\ude00 \\/\"}");
    invalid(MIXIN("author: a, author: b"), "duplicate key \"author\"");
    invalid(MIXIN("provdes: []"), "did you mean \"provides\"");
    invalid(MIXIN("") "\n---\n" MIXIN(""), "one YAML document");
    invalid(MIXIN("author: *nobody"), "no anchor");
    invalid("", "empty");
    invalid("```yaml\n" MIXIN("") "\n```\n", "Markdown fence");
    invalid("schemaVersion:\u00a0'3'\nkind: mixin\n", "no-break spaces");
}

static void test_limits(UNUSED void **state)
{
    AUTO_FREE char *large = xasprintf(MIXIN("description: '%*s'"), KIT_SIZE_WARNING, "");
    AUTO_KIT struct kit kit = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(parse_kit("large", large, KIT_AUTHORED, &kit, &err), 0);
    assert_at(kit.problems, "0/severity", "'warning'");
    AUTO_FREE char *huge = xasprintf(MIXIN("description: '%*s'"), KIT_SIZE_LIMIT, "");
    invalid(huge, "size limit");

    AUTO_BUF struct buf aliases = { 0 }, nested = { 0 };
    buf_add_str(&aliases, "k0: &k0 [x, x]\n");
    for (int i = 1; i < 40; i++)
        buf_printf(&aliases, "k%d: &k%d [*k%d, *k%d]\n", i, i, i - 1, i - 1);
    invalid(buf_str(&aliases), "size limit");
    for (int i = 0; i < 10000; i++)
        buf_add_char(&nested, '[');
    invalid(buf_str(&nested), "limit of 64 levels");
}

#define IN_COMMENT(line) "# kit:\n#   schemaVersion: \"3\"\n#   kind: mixin\n#   " line "\nFROM scratch\n"
#define SET(fields) "{schemaVersion: '3', kind: set, " fields "}"
#define LISTED "kits: [{ref: 'reg.test/a:1'}]"

/*
 * requirement: SPEC-v3 §3.3/comment-descriptor-no-content, SPEC-v3 §3.4/set-declares-no-recipe,
 * SPEC-v3 §4/dockerfile-inside-context
 */
static void test_a_kit_has_one_recipe(UNUSED void **state)
{
    valid(IN_COMMENT("author: me"));
    invalid(IN_COMMENT("build: FROM scratch"), "cannot declare build");
    invalid(IN_COMMENT("dockerfile: x"), "cannot declare dockerfile");
    invalid(IN_COMMENT(LISTED), "cannot declare kits");
    invalid(SET(LISTED ", build: FROM scratch"), "one recipe");
    invalid(SET(LISTED ", dockerfile: x"), "one recipe");
    valid(MIXIN("dockerfile: ./sub/../x"));
    invalid(MIXIN("dockerfile: sub/../../x"), "inside the descriptor's folder");
    invalid(MIXIN("dockerfile: /x"), "inside the descriptor's folder");
}

/*
 * requirement: SPEC-v3 §3.4/kit-published-reference, SPEC-v3 §3.4/set-has-kits,
 * SPEC-v3 §3.4/set-kind-never-published
 */
static void test_sets(UNUSED void **state)
{
    valid(SET(LISTED));
    valid(SET("args: {r: {default: 'localhost:5000', buildArg: R}}, kits: [{ref: '${{ kit.args.r }}/a:1'}]"));
    invalid(SET("kits: [{ref: ./a}]"), "local path");
    invalid(SET("kits: [{ref: 'git+https://a.test/a'}]"), "is a URL");
    invalid(SET(""), "at least one Kit");
    invalid(SET("kits: []"), "at least one Kit");
    judge(KIT_PUBLISHED, SET(LISTED), "never a set");
}

/*
 * requirement: SPEC-v3 §5/requires-literal, SPEC-v3 §5.1/namespace-reverse-dns,
 * SPEC-v3 §5.1/derived-namespaces-reserved, SPEC-v3 §9.2/versioned-provides
 */
static void test_names(UNUSED void **state)
{
    invalid(MIXIN("args: {a: }, requires: ['${{ kit.args.a }}']"), "must be literal");
    invalid(MIXIN("args: {a: }, integrates: ['${{ kit.args.a }}']"), "must be literal");
    invalid(MIXIN("args: {a: }, conflicts: ['${{ kit.args.a }}']"), "must be literal");
    valid(MIXIN("provides: [com.example/tool@1], requires: [deb/libc6]"));
    invalid(MIXIN("provides: [example/tool@1]"), "reverse-DNS");
    invalid(MIXIN("provides: [com.-example/tool@1]"), "reverse-DNS");
    AUTO_FREE char *longest = xasprintf(MIXIN("provides: [com.%063d/tool@1]"), 0);
    AUTO_FREE char *too_long = xasprintf(MIXIN("provides: [com.%064d/tool@1]"), 0);
    valid(longest);
    invalid(too_long, "reverse-DNS");
    invalid(MIXIN("provides: [deb/bash@5]"), "reserved");
    invalid(MIXIN("provides: [apk/bash@5]"), "reserved");
    judge(KIT_PUBLISHED, WORKLOAD("provides: [deb/bash@5]"), NULL);
    judge(KIT_PUBLISHED, MIXIN("provides: [tool]"), "has no version");
    judge(KIT_PUBLISHED, MIXIN("provides: [tool], version: '1'"), NULL);
}

/* requirement: SPEC-v3 §5/requires-literal, SPEC-v3 §4/schema-version-3, SPEC-v3 §4/dockerfile-inside-context */
static void test_kit_env_excuses_no_field_from_its_rule(UNUSED void **state)
{
    valid(MIXIN("description: 'reads ${{ kit.env.X }}'"));
    invalid("{schemaVersion: '${{kit.env.X}}', kind: mixin}", "must be literal");
    invalid("{schemaVersion: '3', kind: '${{kit.env.X}}'}", "must be literal");
    invalid(MIXIN("requires: ['${{kit.env.X}}']"), "must be literal");
    invalid(MIXIN("provides: ['${{kit.env.X}}']"), "must be literal");
    invalid(MIXIN("dockerfile: '../../${{kit.env.X}}'"), "must be literal");
    invalid(MIXIN(ASKS("{type: '${{kit.env.X}}'}")), "must be literal");
    invalid(MIXIN("iconUrl: 'javascript:${{kit.env.X}}'"), "https URL");
}

static void test_versions(UNUSED void **state)
{
    assert_true(requirement_met("node >= 20, < 21", "20.11.1"));
    assert_false(requirement_met("node >= 20, < 21", "21"));
    assert_true(requirement_met("node > 9", "10"));
    assert_true(requirement_met("node", NULL));
    assert_false(requirement_met("node >= 1", NULL));
    invalid(MIXIN("requires: ['node > 2, < 1']"), "unsatisfiable");
    invalid(MIXIN("provides: [node@v20]"), "drop the v");
}

/* requirement: SPEC-v3 §6/arg-key-grammar, SPEC-v3 §6/references-declared */
static void test_args(UNUSED void **state)
{
    valid(MIXIN("args: {_a1: {pattern: '\\pL+(?:x)?'}}, description: '${{kit.args._a1}} ${HOME}'"));
    AUTO_KIT struct kit typo = { 0 };
    AUTO_ERROR struct error err = { 0 };
    const char *text = MIXIN("args: {a: }, author: '${{ kit.arg.a }}', description: '${{ kit.args.a }} ${{ x.y }}'");
    assert_int_equal(parse_kit("k", text, KIT_AUTHORED, &typo, &err), 0);
    assert_at(typo.problems, "0/path", "'author'");
    assert_at(typo.problems, "1", "null");
    invalid(MIXIN("args: {1a: }"), "args.1a");
    invalid(MIXIN("args: {a-b: }"), "args.a-b");
    invalid(MIXIN("args: {region: }, description: '${{ kit.args.regoin }}'"), "did you mean \"region\"");
    invalid(MIXIN("args: {a: {pattern: '(a)\\1'}}"), "RE2");
    invalid(MIXIN("args: {a: {default: x, required: true}}"), "not both");
}

/* requirement: SPEC-v3 §7.1.1/group-grammar, SPEC-v3 §7.1.1/validate-declarations */
static void test_groups(UNUSED void **state)
{
    valid(MIXIN(ASKS(GROUP("optional: true", "{type: ~privileged@1}"))));
    invalid(MIXIN(ASKS(GROUP("name: g", ""))), "cannot be empty");
    invalid(MIXIN(ASKS(GROUP("name: g", "{type: a.b/c@1, group: {}}"))), "cannot be nested");
    invalid(MIXIN(ASKS(GROUP("name: g", "{type: ~privileged@1, optional: false}"))), "cannot state optional");
    invalid(MIXIN(ASKS("{type: ~privileged@1, group: {capabilities: [{type: a.b/c@1}]}}")), "beside group");
    invalid(MIXIN(ASKS(GROUP("optional: true", "{type: a.b/unknown@1}, " REQUEST("port@1", "container: 0")))),
            "capabilities[0].group.capabilities[1].config.container");
}

/* requirement: network-policy@2/bounded-allow-hosts-literal */
static void test_network_entries(UNUSED void **state)
{
    valid(ONE("network-policy@2", "runtime: {deny: [{hosts: ['*.a.test'], methods: [GET]}]}"));
    invalid(ONE("network-policy@2", "runtime: {allow: [{hosts: ['*.a.test'], methods: [GET]}]}"), "literally");
    invalid(ONE("network-policy@2", "runtime: {allow: [{hosts: [a.test], methods: null}]}"), "not null");
    invalid(ONE("network-policy@2", "runtime: {allow: [{hosts: [a.test], paths: [/]}]}"), "need methods");
}

#define KEY(phase) REQUEST("credential@1", "service: s, phase: " phase ", apiKey: {inject: [{domain: a.test}]}")
#define KEY_UNDER(version, policy, phase) MIXIN(ASKS(REQUEST("network-policy@" version, policy) "," KEY(phase)))

/*
 * requirement: network-policy@1/inject-domain-in-allow, network-policy@2/inject-domain-in-allow,
 * credential@1/inject-domain-in-allow, credential@1/one-of-apikey-oauth, credential@1/name-or-inject
 */
static void test_credentials(UNUSED void **state)
{
    valid(KEY_UNDER("1", "runtime: {allow: ['a.test:443']}", "runtime"));
    valid(KEY_UNDER("1", "runtime: {allow: ['**']}", "runtime"));
    valid(KEY_UNDER("2", "runtime: {allow: [{hosts: [a.test], methods: [GET]}]}", "runtime"));
    invalid(KEY_UNDER("1", "install: {allow: [a.test]}", "runtime"), "runtime allow list");
    invalid(KEY_UNDER("2", "runtime: {allow: [b.test]}", "runtime"), "runtime allow list");
    invalid(KEY_UNDER("2", "runtime: {allow: [a.test]}", "[install, runtime]"), "install allow list");
    invalid(ONE("credential@1", "service: s, phase: runtime, apiKey: {inject: [{header: X}]}"), "domain is required");
    invalid(ONE("credential@1", "service: s, phase: runtime"), "apiKey, oauth, or both");
    invalid(ONE("credential@1", "service: s, phase: runtime, apiKey: {}"), "a name, inject rules, or both");
    valid(ONE("credential@1", "service: s, phase: runtime, apiKey: {name: KEY}"));
    valid(ONE("credential@1", "service: s, phase: runtime, oauth: {tokenEndpoint: {host: a.test}}"));
}

/* requirement: long-running@1/no-config, git-identity@1/no-config */
static void test_types_without_a_config(UNUSED void **state)
{
    valid(MIXIN(ASKS("{type: ~long-running@1}, {type: ~git-identity@1}")));
    invalid(ONE("long-running@1", ""), "takes no config");
    invalid(ONE("git-identity@1", ""), "takes no config");
    invalid(MIXIN(ASKS("{type: ~long-running@1, config: null}")), "takes no config");
    invalid(MIXIN(ASKS("{type: ~git-identity@1, config: null}")), "takes no config");
}

/* requirement: agent-context@2/inline-only */
static void test_agent_context(UNUSED void **state)
{
    valid(ONE("agent-context@2", "content: hello"));
    invalid(ONE("agent-context@2", "contentFile: a.md"), "no contentFile");
    invalid(ONE("agent-context@2", "content: a, colour: b"), "unknown field");
    invalid(ONE("agent-context@2", ""), "needs a profile");
}

/* requirement: acp@1/config-valid, acp@1/agent-unique */
static void test_acp(UNUSED void **state)
{
    valid(MIXIN(ASKS(REQUEST("acp@1", "agent: a, command: [x]") "," REQUEST("acp@1", "agent: b, command: x"))));
    invalid(ONE("acp@1", "agent: a@1, command: [x]"), "without a version");
    invalid(ONE("acp@1", "agent: a, command: ' '"), "config.command");
    invalid(ONE("acp@1", "agent: a, command: [x], env: null"), "not null");
    invalid(ONE("acp@1", "agent: a, command: [\"x\\0\"]"), "NUL");
    invalid(ONE("acp@1", "agent: a, command: [x], colour: b"), "unknown field");
    invalid(ONE("acp@1", "agent: a, command: [x], protocolVersion: 0"), "at least 1");
    invalid(MIXIN(ASKS(
                REQUEST("acp@1", "agent: a, command: x") "," REQUEST("acp@1", "agent: com.docker.kit/a, command: y"))),
            "duplicate request");
}

#define INTERACTIVE "agent-interactive-sessions@1"
#define BESIDE(verbs, type, config) WORKLOAD(ASKS(REQUEST(INTERACTIVE, verbs) "," REQUEST(type, config)))

/*
 * requirement: agent-sessions@1/prompt-placeholder-required, agent-sessions@1/session-id-placeholder-required,
 * agent-interactive-sessions@1/prompt-placeholder-required,
 * agent-interactive-sessions@1/session-id-placeholder-required,
 * agent-interactive-sessions@1/new-session-matches-lifecycle-interactive,
 * agent-interactive-sessions@1/list-matches-agent-sessions
 */
static void test_sessions(UNUSED void **state)
{
    valid(ONE("agent-sessions@1", "prompt: ['{{.Prompt}}'], resume: ['--id={{.SessionID}}']"));
    valid(ONE(INTERACTIVE, "prompt: ['{{.Prompt}}'], resume: ['--id={{.SessionID}}']"));
    invalid(ONE("agent-sessions@1", "prompt: [-p]"), "{{.Prompt}}");
    invalid(ONE("agent-sessions@1", "resume: [-r]"), "{{.SessionID}}");
    invalid(ONE(INTERACTIVE, "prompt: [-p]"), "{{.Prompt}}");
    invalid(ONE(INTERACTIVE, "resume: [-r]"), "{{.SessionID}}");
    valid(BESIDE("newSession: [-i]", "lifecycle@1", "interactive: [-i]"));
    invalid(BESIDE("newSession: []", "lifecycle@1", "interactive: [-i]"), "same as interactive");
    valid(BESIDE("list: ls", "agent-sessions@1", "list: [sh, -c, ls]"));
    invalid(BESIDE("list: [ls]", "agent-sessions@1", "list: [ls, -l]"), "same as list");
}

/* requirement: agent-skill@1/source-literal, agent-skill@1/name-valid */
static void test_skills(UNUSED void **state)
{
    valid(MIXIN("args: {a: {buildArg: A}}, " ASKS(REQUEST("agent-skill@1", "path: '/s/${{ kit.args.a }}'"))));
    invalid(MIXIN("args: {a: }, " ASKS(REQUEST("agent-skill@1", "path: '/s/${{ kit.args.a }}'"))), "literal");
    invalid(ONE("agent-skill@1", "path: '/s/${{ kit.env.A }}'"), "literal");
    invalid(ONE("agent-skill@1", "path: /s/.hidden"), "the skill's name");
    invalid(ONE("agent-skill@1", "path: /s/a, name: a/b"), "config.name");
    AUTO_FREE char *longest = xasprintf(ONE("agent-skill@1", "path: /s/a, name: a%0254d"), 0);
    AUTO_FREE char *too_long = xasprintf(ONE("agent-skill@1", "path: /s/a, name: a%0255d"), 0);
    valid(longest);
    invalid(too_long, "up to 255");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_and_kind),
        cmocka_unit_test(test_scalars_keep_their_text),
        cmocka_unit_test(test_yaml),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_a_kit_has_one_recipe),
        cmocka_unit_test(test_sets),
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_kit_env_excuses_no_field_from_its_rule),
        cmocka_unit_test(test_versions),
        cmocka_unit_test(test_args),
        cmocka_unit_test(test_groups),
        cmocka_unit_test(test_network_entries),
        cmocka_unit_test(test_credentials),
        cmocka_unit_test(test_types_without_a_config),
        cmocka_unit_test(test_agent_context),
        cmocka_unit_test(test_acp),
        cmocka_unit_test(test_sessions),
        cmocka_unit_test(test_skills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
