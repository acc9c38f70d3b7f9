/* The table of options: from a request to settings, at create and at recreate, and the check on reuse. */
#include "unit.h"

#include "compose/plan.h"
#include "sandbox/request/apply.h"
#include "sandbox/request/options.h"
#include "sandbox/request/reuse.h"

/* Options as NAME=VALUE, or NAME for a flag. */
#define OPTIONS(...) WORDS(__VA_ARGS__)
#define NO_OPTIONS ((const char *const[]){ NULL })

static void set_all(struct sandbox_request *request, enum operation operation, const char *const *options)
{
    for (; *options; options++) {
        const char *end = strchrnul(*options, '=');
        AUTO_FREE char *name = xstrndup(*options, (size_t)(end - *options));
        AUTO_ERROR struct error err = { 0 };
        if (request_set(request, operation, name, *end ? end + 1 : "", &err) < 0)
            fail_msg("%s", err.message);
    }
}

static struct sandbox_request run_request(const char *const *options)
{
    struct sandbox_request request = { .workload = "host", .isolation = "ns", .no_workspace = true };
    set_all(&request, FOR_RUN, options);
    return request;
}

static struct settings settings_for(const struct sandbox_request *request)
{
    struct settings settings = { 0 };
    AUTO_ERROR struct error err = { 0 };
    if (request_make_settings(request, &settings, &err) < 0)
        fail_msg("%s", err.message);
    return settings;
}

/* It has the host workload, and the mixin /kits/tool with one arg that was given and one that has its default. */
static struct sandbox sandbox_with(const char *const *options)
{
    AUTO_REQUEST struct sandbox_request request = run_request(options);
    json_t *plan = json_pack("{s:i, s:[{s:s, s:s, s:s, s:s}, {s:s, s:s, s:s, s:s, s:{s:s, s:s}, s:{s:s}}], s:[]}",
                             "format", PLAN_FORMAT, "kits", "name", "host", "kind", "workload", "ref", "host", "origin",
                             "host", "name", "tool", "kind", "mixin", "ref", "/kits/tool", "origin", "/kits/tool",
                             "args", "level", "2", "mode", "fast", "givenArgs", "level", "2", "capabilities");
    json_object_update_new(plan, json_pack("{s:{}, s:{}, s:{}}", "image", "env", "network"));
    return (struct sandbox){ xstrdup("0123"), xstrdup("box"), settings_for(&request), plan, json_object() };
}

static void assert_list(const struct strv *list, const char *joined)
{
    AUTO_FREE char *text = strv_join(list, " ");
    assert_string_equal(text, joined);
}

static void settings_come_from_a_request_without_a_command_line(UNUSED void **state)
{
    AUTO_REQUEST struct sandbox_request request = { .workload = "example.test/team/shell:1.0",
                                                    .isolation = "ns",
                                                    .offline = true,
                                                    .remove = true,
                                                    .template = "base" };
    strv_add(&request.kits, "example.test/b");
    strv_add(&request.kits, "example.test/a");
    strv_add(&request.hide, ".env");
    set_all(&request, FOR_RUN,
            OPTIONS("memory=1g", "memory=512m", "publish=8080:80", "skills=off", "git-identity=A B <a@example.test>"));

    AUTO_SETTINGS struct settings settings = settings_for(&request);
    assert_string_equal(settings.agent, "shell");
    assert_string_equal(settings.template, "base");
    assert_list(&settings.kits, "example.test/a example.test/b");
    assert_list(&settings.hide, ".env");
    assert_int_equal(settings.isolation, ISOLATION_NS);
    assert_true(settings.offline && settings.ephemeral && settings.anonymous && settings.ends_with_command);
    assert_int_equal(settings.memory_bytes.value, 512 << 20);
    assert_false(settings.millicpus.is_set);
    assert_int_equal(settings.ports.len, 1);
    assert_int_equal(settings.ports.items[0].host_port, 8080);
    assert_int_equal(settings.skills, SKILLS_OFF);
    assert_string_equal(settings.git_identity.email, "a@example.test");
}

static void a_bad_value_or_a_contradiction_is_named(UNUSED void **state)
{
    const struct {
        const char *const *options, *message;
    } cases[] = {
        { OPTIONS("cpus=many"), "--cpus is a number" },
        { OPTIONS("ssh-for=soon"), "--ssh-for is a duration" },
        { OPTIONS("allow-packages", "offline"), "contradicts --offline" },
        { OPTIONS("allow-packages", "no-allow-packages"), "contradicts --no-allow-packages" },
        { OPTIONS("verify-issuer=https://example.test"), "give either --verify-key" },
    };
    TABLE_EACH(row, cases) {
        AUTO_REQUEST struct sandbox_request request = run_request(row->options);
        AUTO_SETTINGS struct settings settings = { 0 };
        AUTO_ERROR struct error err = { 0 };
        assert_int_equal(request_make_settings(&request, &settings, &err), -EINVAL);
        assert_contains(err.message, row->message);
    }
}

static void an_operation_refuses_an_option_that_it_would_ignore(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_REQUEST struct sandbox_request offline = { .offline = true }, published = { 0 };
    assert_int_equal(options_check_taken(&offline, FOR_CREATE, &err), 0);
    assert_int_equal(options_check_taken(&offline, FOR_RECREATE, &err), -EINVAL);
    assert_contains(err.message, "--offline");

    assert_int_equal(request_set(&published, FOR_RECREATE, "publish", "80", &err), -EINVAL);
    assert_int_equal(request_set(&published, FOR_RUN, "publish", "80", &err), 0);
    assert_int_equal(options_check_taken(&published, FOR_RUN, &err), 0);
    assert_int_equal(options_check_taken(&published, FOR_RECREATE, &err), -EINVAL);
}

static void every_row_is_whole(UNUSED void **state)
{
    static const enum operation operations[] = { FOR_CREATE, FOR_RUN, FOR_RECREATE };
    TABLE_EACH(operation, operations) {
        OPTIONS_EACH(row, *operation)
        {
            if (options_find(*operation, row->name) != row)
                fail_msg("--%s has two rows", row->name);
            if (row->field.kind == FIELD_NONE && !row->apply)
                fail_msg("nothing reads --%s", row->name);
            if (row->field.kind != FIELD_NONE && (row->field.kind == FIELD_FLAG) != !row->value)
                fail_msg("the field of --%s does not fit its value", row->name);
        }
    }
    OPTIONS_EACH(row, FOR_RUN)
    {
        if (row->reuse == REUSE_UNSTATED)
            fail_msg("--%s does not say what becomes of it on reuse", row->name);
        if (row->reuse == REUSE_MUST_AGREE && !row->agrees)
            fail_msg("--%s must agree, and does not say when it does", row->name);
        if (row->apply && row->reuse != REUSE_MUST_AGREE && !row->keep)
            fail_msg("--%s is a setting, and a reused sandbox would ignore it", row->name);
    }
}

static int revise(struct sandbox *sandbox, const char *const *options, struct error *err)
{
    AUTO_REQUEST struct sandbox_request request = { 0 };
    set_all(&request, FOR_RECREATE, options);
    return request_revise_settings(&request, sandbox->plan, &sandbox->settings, err);
}

static void recreate_changes_only_what_it_names(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = sandbox_with(
        OPTIONS("hide=b", "cpus=2", "memory=1g", "build-arg=A=1", "template=base", "offline", "publish=80"));
    const struct settings *settings = &sandbox.settings;
    assert_int_equal(
        revise(&sandbox, OPTIONS("hide=a", "cpus=0.5", "build-arg=B=2", "kit-arg=mode=slow", "no-install"), &err), 0);
    assert_list(&settings->hide, "a b");
    assert_int_equal(settings->millicpus.value, 500);
    assert_int_equal(settings->memory_bytes.value, 1 << 30);
    assert_int_equal(json_object_size(settings->build_args), 2);
    assert_list(&settings->kits, "/kits/tool");
    assert_list(&settings->kit_args, "tool.level=2 mode=slow");
    assert_string_equal(settings->template, "base");
    assert_true(settings->offline && settings->skip_install && settings->ports.len == 1);

    assert_int_equal(revise(&sandbox, OPTIONS("without-arg=level", "without-template"), &err), 0);
    assert_list(&settings->kit_args, "");
    assert_null(settings->template);
    assert_false(settings->skip_install);

    assert_int_equal(revise(&sandbox, OPTIONS("without-arg=mode"), &err), -ENOENT);
    assert_int_equal(revise(&sandbox, OPTIONS("template=a", "without-template"), &err), -EINVAL);
    assert_int_equal(revise(&sandbox, OPTIONS("allow-packages"), &err), -EINVAL);
}

static void a_reused_sandbox_takes_repeats_and_refuses_changes(UNUSED void **state)
{
    const struct {
        const char *const *made, *const *again, *refusal;
    } cases[] = {
        { OPTIONS("offline", "cpus=2"), NO_OPTIONS },
        { NO_OPTIONS, OPTIONS("yes", "quiet", "detach", "prompt=hello", "allow-host=example.test", "isolation=auto") },
        { OPTIONS("offline"), OPTIONS("offline") },
        { NO_OPTIONS, OPTIONS("offline"), "its --offline; use 'kitbox rm'" },
        { OPTIONS("memory=1g"), OPTIONS("memory=1024m") },
        { OPTIONS("memory=1g"), OPTIONS("memory=2g"), "its --memory; use 'kitbox recreate', 'kitbox rm'" },
        { NO_OPTIONS, OPTIONS("pids-limit=4096", "cpus=0") },
        { NO_OPTIONS, OPTIONS("cpus=1"), "--cpus" },
        { OPTIONS("publish=80", "publish=81"), OPTIONS("publish=127.0.0.1::81/tcp") },
        { OPTIONS("publish=80"), OPTIONS("publish=81"), "its --publish; use 'kitbox ports', 'kitbox rm'" },
        { OPTIONS("hide=a", "hide=b"), OPTIONS("hide=b") },
        { OPTIONS("hide=a"), OPTIONS("hide=b"), "--hide" },
        { NO_OPTIONS, OPTIONS("kit=/kits/tool", "kit-arg=mode=fast", "kit-arg=level=9", "kit-arg=tool.level=2") },
        { NO_OPTIONS, OPTIONS("kit=/kits/tool", "kit=/kits/other"), "--kit;" },
        { NO_OPTIONS, OPTIONS("kit-arg=level=3"), "--kit-arg" },
        { NO_OPTIONS, OPTIONS("kit-arg=unknown=1"), "--kit-arg" },
        { OPTIONS("reject-capability=port@1"), OPTIONS("reject-capability=com.docker.sandbox/port@1") },
        { OPTIONS("reject-capability=port@1"), OPTIONS("reject-capability=none"), "--reject-capability" },
        { OPTIONS("git-identity=A <a@b>"), OPTIONS("git-identity= A  <a@b>") },
        { OPTIONS("git-identity=A <a@b>"), OPTIONS("git-identity=B <a@b>"), "--git-identity" },
        { OPTIONS("git-identity=A <a@b>"), OPTIONS("git-identity=off"), "--git-identity" },
        { NO_OPTIONS, OPTIONS("git-identity=off", "skills=off", "ssh-agent=none", "no-allow-packages") },
        { NO_OPTIONS, OPTIONS("allow-packages"), "--allow-packages" },
        { NO_OPTIONS, OPTIONS("ssh-confirm"), "--ssh-confirm" },
        { NO_OPTIONS, OPTIONS("ssh-for=1h"), "--ssh-for" },
        { NO_OPTIONS, OPTIONS("verify-key=kms://key"), "--verify-key" },
        { NO_OPTIONS, OPTIONS("locked=/lock") },
        { OPTIONS("template=base"), OPTIONS("locked=/lock"), "--locked" },
        { OPTIONS("rm"), OPTIONS("rm"), "--rm" },
    };
    TABLE_EACH(row, cases) {
        AUTO_SANDBOX struct sandbox existing = sandbox_with(row->made);
        AUTO_REQUEST struct sandbox_request request = run_request(row->again);
        AUTO_SETTINGS struct settings given = settings_for(&request);
        AUTO_ERROR struct error err = { 0 };
        int r = reuse_check(&request, &given, &existing, &err);
        if (r != (row->refusal ? -EEXIST : 0))
            fail_msg("case %td: %s", row - cases, err.message ?: "it was taken");
        if (row->refusal)
            assert_contains(err.message, row->refusal);
    }
}

static void a_reused_sandbox_keeps_its_workload_and_workspaces(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox existing = sandbox_with(NO_OPTIONS);
    AUTO_ERROR struct error err = { 0 };
    AUTO_REQUEST struct sandbox_request by_name = { .workload = "box", .isolation = "ns", .no_workspace = true };
    AUTO_REQUEST struct sandbox_request other = { .workload = "example.test/other", .isolation = "ns" };
    AUTO_SETTINGS struct settings named = settings_for(&by_name), changed = settings_for(&other);
    assert_int_equal(reuse_check(&by_name, &named, &existing, &err), 0);
    assert_int_equal(reuse_check(&other, &changed, &existing, &err), -EEXIST);
    assert_contains(err.message, "its workload, host");

    LIST_ADD(&existing.settings.workspaces, { xstrdup("/project") });
    assert_int_equal(reuse_check(&by_name, &named, &existing, &err), -EEXIST);
    assert_contains(err.message, "its workspaces");
}

static void a_reused_sandbox_takes_over_limits_and_nothing_else(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox existing = sandbox_with(OPTIONS("git-identity=A <a@b>"));
    AUTO_SANDBOX struct sandbox wider = sandbox_with(OPTIONS("ssh-agent=/agent", "skills=readonly", "cpus=9"));
    AUTO_SETTINGS struct settings before = settings_copy(&existing.settings);
    reuse_keep_limits(&wider.settings, &existing.settings);
    assert_true(settings_equal(&before, &existing.settings));

    AUTO_SANDBOX struct sandbox narrower =
        sandbox_with(OPTIONS("ssh-agent=none", "ssh-for=1h", "skills=off", "git-identity=off"));
    reuse_keep_limits(&narrower.settings, &existing.settings);
    assert_string_equal(existing.settings.ssh.agent, "none");
    assert_int_equal(existing.settings.ssh.until.value, narrower.settings.ssh.until.value);
    assert_int_equal(existing.settings.skills, SKILLS_OFF);
    assert_true(existing.settings.git_identity.is_withheld && !existing.settings.git_identity.name);
}

static void an_option_needs_a_kit_that_has_a_use_for_it(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_SANDBOX struct sandbox draft = sandbox_with(OPTIONS("ssh-confirm"));
    AUTO_REQUEST struct sandbox_request request = run_request(OPTIONS("ssh-confirm"));
    assert_int_equal(request_check_effects(&request, &draft, &err), -EPERM);
    assert_contains(err.message, "--ssh-confirm has no effect");

    json_array_append_new(json_object_get(draft.plan, "capabilities"),
                          json_pack("{s:s}", "type", SANDBOX_TYPE("ssh-agent@1")));
    assert_int_equal(request_check_effects(&request, &draft, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_come_from_a_request_without_a_command_line),
        cmocka_unit_test(a_bad_value_or_a_contradiction_is_named),
        cmocka_unit_test(an_operation_refuses_an_option_that_it_would_ignore),
        cmocka_unit_test(every_row_is_whole),
        cmocka_unit_test(recreate_changes_only_what_it_names),
        cmocka_unit_test(a_reused_sandbox_takes_repeats_and_refuses_changes),
        cmocka_unit_test(a_reused_sandbox_keeps_its_workload_and_workspaces),
        cmocka_unit_test(a_reused_sandbox_takes_over_limits_and_nothing_else),
        cmocka_unit_test(an_option_needs_a_kit_that_has_a_use_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
