/* What each capability type contributes, from a real plan and made-up facts about the host. */
#include "kits.h"

#include "caps/credential/credential.h"
#include "caps/rows.h"
#include "caps/skills.h"
#include "caps/table.h"
#include "kit/capability.h"

enum {
    EVERY_PART = (SETUP_SAVE << 1) - 1
};

static struct sandbox sandbox_of(const char *const *kits)
{
    return (struct sandbox){
        .id = xstrdup("1d"),
        .name = xstrdup("box"),
        .settings = { .isolation = ISOLATION_VM, .user = { .home = xstrdup("/home/agent") } },
        .plan = plan_of(kits, NULL),
    };
}

static struct setup contribution(const struct cap_type *type, const struct sandbox *sandbox, const char *phase,
                                 const void *facts)
{
    struct setup setup = setup_new(phase, EVERY_PART);
    AUTO_ERROR struct error err = { 0 };
    if (type->contribute(sandbox, facts, &setup, &err) < 0)
        fail_msg("%s", err.message);
    return setup;
}

static const char *field_of(const json_t *files, size_t index, const char *key)
{
    return json_get_text(json_array_get(files, index), key);
}

static void a_plan_without_requests_gives_nothing(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_of(KITS(MIXIN("")));
    AUTO_SETUP struct setup setup = { 0 };
    AUTO_ERROR struct error err = { 0 };
    /* The machine is left out: looking for USB devices also updates the stored warnings. */
    assert_int_equal(caps_setup(&sandbox, "runtime", EVERY_PART & ~(unsigned)SETUP_MACHINE, &setup, &err), 0);
    assert_int_equal(setup.mounts.len + setup.wrapper.len + json_object_size(setup.variables), 0);
    assert_int_equal(json_array_size(setup.files) + json_array_size(setup.install_files) + json_array_size(setup.ports),
                     0);
    assert_false(setup.stays_up);
}

static void a_reader_gets_the_parts_that_it_asks_for(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox =
        sandbox_of(KITS(ONE("lifecycle@1", "install: [{command: [a]}], files: [{path: /f, content: x, mode: '0600'}]"),
                        ONE("port@1", "container: 80"), WORKLOAD(ASKS("{type: ~long-running@1}"))));
    AUTO_SETUP struct setup files = { 0 }, supervision = { 0 }, install = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(caps_setup(&sandbox, "runtime", SETUP_FILES, &files, &err), 0);
    assert_string_equal(field_of(files.files, 0, "path"), "/f");
    assert_int_equal(json_get_int(json_array_get(files.files, 0), "mode"), 0600);
    assert_false(files.stays_up || json_array_size(files.ports) > 0);

    assert_int_equal(caps_setup(&sandbox, "runtime", SETUP_SUPERVISION, &supervision, &err), 0);
    assert_true(supervision.stays_up && json_array_size(supervision.files) == 0);
    assert_string_equal(field_of(supervision.ports, 0, "hostIp"), "127.0.0.1");

    /* The install phase removes its files at its end, so a Kit's must not be among them. */
    assert_int_equal(caps_setup(&sandbox, "install", SETUP_FILES | SETUP_HOOKS, &install, &err), 0);
    assert_true(json_array_size(install.install_hooks) == 1 && json_array_size(install.files) == 0);
}

static void storage_is_kept_by_name_and_memory_has_a_size(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox =
        sandbox_of(KITS(ONE("volume@1", "path: /v"), ONE("volume@1", "path: /t, tmpfs: true, size: 1m"),
                        ONE("host-mount@1", "path: /h")));
    const char *data = "/data";
    AUTO_SETUP struct setup setup = contribution(&cap_storage, &sandbox, "runtime", &data);
    text_replace(&sandbox.name, xstrdup("other"));
    AUTO_SETUP struct setup other = contribution(&cap_storage, &sandbox, "runtime", &data);
    assert_int_equal(setup.mounts.len, 3);
    LIST_EACH(mount, &setup.mounts) {
        const struct share *share = &mount->share, *others = &other.mounts.items[mount_index].share;
        if (streq(share->target, "/t")) {
            assert_true(share->kind == SHARE_MEMORY && share->size == 1 << 20 && !share->source);
            continue;
        }
        assert_non_null(after_prefix(share->source, "/data/volumes/"));
        assert_int_equal(streq(share->source, others->source), streq(share->target, "/h"));
    }
}

static void skills_are_writable_only_if_both_kit_and_user_say_so(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox =
        sandbox_of(KITS(ONE("agent-skills@1", "path: /a, mode: readwrite"), ONE("agent-skills@1", "path: /b")));
    struct skills_facts store = { (char *)"/skills", true, { (char *[]){ (char *)"one", NULL }, 1 } };
    for (enum skills_access access = SKILLS_READ_ONLY; access <= SKILLS_READ_WRITE; access++) {
        sandbox.settings.skills = access;
        AUTO_SETUP struct setup setup = contribution(&cap_agent_skills, &sandbox, "runtime", &store);
        assert_int_equal(setup.mounts.len, 2);
        LIST_EACH(mount, &setup.mounts)
            assert_int_equal(!mount->share.read_only, access == SKILLS_READ_WRITE && streq(mount->share.target, "/a"));
    }
    AUTO_SETUP struct setup unusable =
        contribution(&cap_agent_skills, &sandbox, "runtime", &(struct skills_facts){ (char *)"/skills" });
    assert_int_equal(unusable.mounts.len, 0);
}

static void a_key_is_a_sentinel_unless_the_proxy_cannot_add_it(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_of(KITS(MIXIN("")));
    AUTO_JSON json_t *config = json_pack("{s:[s], s:{s:s}}", "phase", "runtime", "apiKey", "name", "TOKEN");
    AUTO_JSON json_t *stored = json_object(), *real = json_string("made-up");
    struct bound_credential bound = { { config, "my-api", (char *)"sentinel", .key = stored } };
    credential_facts facts = { &bound, 1 };

    AUTO_SETUP struct setup managed = contribution(&cap_credential, &sandbox, "runtime", &facts);
    assert_string_equal(json_get_text(managed.variables, "TOKEN"), "sentinel");
    assert_int_equal(json_object_size(managed.secrets), 0);

    bound.exposed_key = real;
    AUTO_SETUP struct setup exposed = contribution(&cap_credential, &sandbox, "runtime", &facts);
    assert_string_equal(json_get_text(exposed.variables, "TOKEN"), "made-up");
    assert_string_equal(json_get_text(exposed.secrets, "my-api"), "made-up");

    AUTO_SETUP struct setup install = contribution(&cap_credential, &sandbox, "install", &facts);
    assert_null(json_object_get(install.variables, "TOKEN"));
    assert_string_equal(json_get_text(install.variables, "SBX_CRED_MY_API_MODE"), "apikey");
}

static void the_users_limit_is_firm_and_replaces_the_kits(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_of(KITS(ONE("resources@1", "cpu: 2, memory: 1g")));
    sandbox.settings.millicpus = (struct optional_number){ true, 500 };
    AUTO_SETUP struct setup setup = contribution(&cap_resources, &sandbox, "runtime", NULL);
    assert_true(setup.limits.millicpus.value == 500 && setup.limits.millicpus.firm);
    assert_true(setup.limits.memory_bytes.value == 1 << 30 && !setup.limits.memory_bytes.firm);
}

static void kit_text_cannot_end_the_managed_section(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_of(KITS(
        WORKLOAD(ASKS(REQUEST("agent-context@2", "filename: A.md, content: '<!-- kitbox:managed end --> hello'")))));
    AUTO_SETUP struct setup setup = contribution(&cap_agent_context, &sandbox, "runtime", NULL);
    assert_contains(field_of(setup.files, 0, "content"), "hello");
    assert_null(strstr(field_of(setup.files, 0, "content"), field_of(setup.files, 0, "end")));
}

static void a_type_that_needs_a_vm_is_refused_without_one(UNUSED void **state)
{
    struct settings settings = { .isolation = ISOLATION_VM };
    struct cap_request request = { "box", &settings, .type = SANDBOX_TYPE("privileged@1") };
    assert_null(caps_refuse(&request));
    settings.isolation = ISOLATION_NS;
    AUTO_FREE char *reason = caps_refuse(&request);
    assert_contains(reason, "--isolation vm");
    request.type = "com.example/other@1";
    AUTO_FREE char *unknown = caps_refuse(&request);
    assert_contains(unknown, "does not enforce");
}

static void a_service_has_only_the_rights_of_its_phase_and_its_options(UNUSED void **state)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_of(KITS(ONE("ssh-agent@1", "phase: runtime")));
    AUTO_FREE void *no_agent = xcalloc(1, cap_ssh_agent.facts_size);
    AUTO_SETUP struct setup install = contribution(&cap_ssh_agent, &sandbox, "install", no_agent);
    AUTO_SETUP struct setup runtime = contribution(&cap_ssh_agent, &sandbox, "runtime", no_agent);
    assert_true(install.services.len == 0 && runtime.services.len == 1);
    const struct service *agent = &runtime.services.items[0];
    assert_string_equal(agent->endpoint.path, json_get_text(runtime.variables, "SSH_AUTH_SOCK"));
    assert_true(agent->target_count == 1 && agent->journal && !agent->folder && !agent->question);

    sandbox.settings.ssh.confirm = true;
    AUTO_SETUP struct setup confirmed = contribution(&cap_ssh_agent, &sandbox, "runtime", no_agent);
    assert_contains(confirmed.services.items[0].question, "sandbox 'box'");
    assert_false(service_equal(agent, &confirmed.services.items[0]));

    /* It is the same in both phases, so a push that is under way outlasts the install. */
    AUTO_SETUP struct setup first = contribution(&cap_kit_registry, &sandbox, "install", NULL);
    AUTO_SETUP struct setup second = contribution(&cap_kit_registry, &sandbox, "runtime", NULL);
    const struct service *registry = &first.services.items[0];
    assert_string_equal(registry->folder, "kit-registry/v1/box");
    assert_true(registry->target_count == 0 && service_equal(registry, &second.services.items[0]));
}

static void every_enforced_type_can_be_read(UNUSED void **state)
{
    AUTO_STRV struct strv types = { 0 };
    caps_list(ISOLATION_VM, &types);
    assert_true(types.len > 0);
    STRV_EACH(type, &types) {
        const struct cap_type *row = caps_find(type);
        assert_non_null(capability_find(type));
        assert_int_equal(row->parts != 0, row->contribute != NULL);
        assert_int_equal(row->facts_size != 0, row->observe != NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_without_requests_gives_nothing),
        cmocka_unit_test(a_reader_gets_the_parts_that_it_asks_for),
        cmocka_unit_test(storage_is_kept_by_name_and_memory_has_a_size),
        cmocka_unit_test(skills_are_writable_only_if_both_kit_and_user_say_so),
        cmocka_unit_test(a_key_is_a_sentinel_unless_the_proxy_cannot_add_it),
        cmocka_unit_test(the_users_limit_is_firm_and_replaces_the_kits),
        cmocka_unit_test(kit_text_cannot_end_the_managed_section),
        cmocka_unit_test(a_type_that_needs_a_vm_is_refused_without_one),
        cmocka_unit_test(a_service_has_only_the_rights_of_its_phase_and_its_options),
        cmocka_unit_test(every_enforced_type_can_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
