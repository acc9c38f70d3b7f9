#include "kits.h"

#include "judge/citations.h"
#include "kit/report.h"
#include "kit/requests.h"

#define GENERAL "SPEC-v3 §11"
#define PIN "digest: 'sha256:0000000000000000000000000000000000000000000000000000000000000000'"
#define INTERACTIVE "agent-interactive-sessions@1"

struct example {
    const char *descriptor, *requirement;
};

/* The first problem is judged with its message gone. */
static void assert_cited(const struct example *example)
{
    AUTO_KIT struct kit kit = { 0 };
    AUTO_ERROR struct error err = { 0 };
    parse_kit("kit.yaml", example->descriptor, KIT_PUBLISHED, &kit, &err);
    json_t *problem = json_array_get(kit.problems, 0);
    if (json_object_del(problem, "message") < 0)
        fail_msg("%s has no problem", example->descriptor);
    AUTO_JSON json_t *requests = requests_of(json_object_get(kit.written, "capabilities"));
    const char *cited = citation_for(problem, requests);
    if (!streq(cited, example->requirement))
        fail_msg("%s breaks %s, not %s", example->descriptor, example->requirement, cited);
}

static void a_problem_is_cited_by_its_code_and_place(UNUSED void **state)
{
    static const struct example examples[] = {
        { MIXIN("description: '${{ kit.args.x }}'"), "SPEC-v3 §6/references-declared" },
        { "{schemaVersion: '4', kind: mixin}", "SPEC-v3 §4/schema-version-3" },
        { "{schemaVersion: '3', kind: set}", "SPEC-v3 §3.4/set-kind-never-published" },
        { MIXIN("licenses: [my own]"), "SPEC-v3 §4/licenses-spdx" },
        { MIXIN("build: x, kits: [{ref: a, " PIN "}]"), "SPEC-v3 §3.4/set-declares-no-recipe" },
        { MIXIN("build: x, dockerfile: y"), GENERAL },
        { MIXIN("dockerfile: ../y"), "SPEC-v3 §4/dockerfile-inside-context" },
        { MIXIN("kits: []"), "SPEC-v3 §3.4/set-has-kits" },
        { MIXIN("kits: [{ref: ./a, " PIN "}]"), "SPEC-v3 §3.4/kit-published-reference" },
        { MIXIN("provides: [org/a@1]"), "SPEC-v3 §5.1/namespace-reverse-dns" },
        { MIXIN("requires: [org/a]"), "SPEC-v3 §5.1/namespace-reverse-dns" },
        { MIXIN("conflicts: [org/a]"), "SPEC-v3 §5.1/namespace-reverse-dns" },
        { MIXIN("conflicts: [org.example/A]"), GENERAL },
        { MIXIN("provides: [a]"), "SPEC-v3 §9.2/versioned-provides" },
        { MIXIN("requires: ['${{ kit.args.x }}']"), "SPEC-v3 §5/requires-literal" },
        { MIXIN("args: {1x: {}}"), "SPEC-v3 §6/arg-key-grammar" },
        { MIXIN("args: {x: {buildArg: X}}, author: '${{ kit.args.x }}'"), "SPEC-v3 §9.1" },
        { MIXIN(ASKS("{optional: true, group: {capabilities: [{type: ~privileged@1}]}}")),
          "SPEC-v3 §7.1.1/group-grammar" },
        { ONE("agent-skill@1", "path: '/${{ kit.env.X }}'"), "agent-skill@1/source-literal" },
        { ONE("agent-skill@1", "path: /a, name: .a"), "agent-skill@1/name-valid" },
        { ONE("agent-skill@1", "path: /.a"), "agent-skill@1/name-valid" },
        { ONE("agent-skill@1", "path: a"), GENERAL },
        { MIXIN(ASKS("{type: ~dockerd@1}, " REQUEST("volume@1", "path: /var/lib/docker"))),
          "dockerd@1/engine-store-owned" },
        { MIXIN(ASKS(REQUEST("agent-context@1", "content: a") ", " REQUEST("agent-context@2", "content: a"))),
          "agent-context@2/mixed-versions" },
        { ONE("network-policy@2", "runtime: {allow: [{hosts: ['*.a.test'], methods: [GET]}]}"),
          "network-policy@2/bounded-allow-hosts-literal" },
        { ONE("credential@1", "service: a, phase: runtime"), "credential@1/one-of-apikey-oauth" },
        { ONE("credential@1", "service: a, phase: runtime, apiKey: {}"), "credential@1/name-or-inject" },
        { ONE("agent-sessions@1", "prompt: [a]"), "agent-sessions@1/prompt-placeholder-required" },
        { ONE(INTERACTIVE, "resume: [a]"), INTERACTIVE "/session-id-placeholder-required" },
        { MIXIN(ASKS(REQUEST("agent-sessions@1", "list: [a]") ", " REQUEST(INTERACTIVE, "list: [b]"))),
          INTERACTIVE "/list-matches-agent-sessions" },
    };
    TABLE_EACH(example, examples)
        assert_cited(example);
}

/* Messages quote the descriptor, so its author chooses some of their words. */
static void quoted_text_does_not_choose_the_requirement(UNUSED void **state)
{
    assert_cited(&(struct example){ MIXIN("version: 512 KiB"), GENERAL });
    assert_cited(&(struct example){ MIXIN("reverse-DNS: a"), GENERAL });
}

static void json_output_has_no_code(UNUSED void **state)
{
    AUTO_KIT struct kit kit = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(parse_kit("kit.yaml", MIXIN(ASKS("{type: ~later@1}")), KIT_PUBLISHED, &kit, &err), 0);
    AUTO_JSON json_t *shown = report_to_json(kit.problems, "warning");
    assert_at(shown, "0/path", "'capabilities[0].type'");
    assert_at(shown, "0/code", "null");
    assert_int_equal(problem_code(json_array_get(kit.problems, 0)), PROBLEM_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_problem_is_cited_by_its_code_and_place),
        cmocka_unit_test(quoted_text_does_not_choose_the_requirement),
        cmocka_unit_test(json_output_has_no_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
