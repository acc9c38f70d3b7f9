/* The types whose run-time half is a few lines. */
#include "caps/rows.h"

/* Only bash reads BASH_ENV, which holds the sandbox's persistent environment. */
static int run_under_bash(UNUSED const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                          UNUSED struct error *err)
{
    static const char *const words[] = { "/bin/bash", "-c", "exec -- \"$@\"", "kitbox" };
    TABLE_EACH(word, words)
        strv_add(&setup->wrapper, *word);
    return 0;
}

const struct cap_type cap_sbx = {
    .types = { SANDBOX_TYPE("sbx@1") },
    .parts = SETUP_COMMANDS,
    .contribute = run_under_bash,
};

static int stay_up(UNUSED const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                   UNUSED struct error *err)
{
    setup->stays_up = true;
    return 0;
}

const struct cap_type cap_long_running = {
    .types = { SANDBOX_TYPE("long-running@1") },
    .parts = SETUP_SUPERVISION,
    .contribute = stay_up,
};

static int give_whole_kernel(UNUSED const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                             UNUSED struct error *err)
{
    setup->privileged = true;
    return 0;
}

const struct cap_type cap_privileged = {
    .types = { SANDBOX_TYPE("privileged@1") },
    .needs_vm = true,
    .parts = SETUP_MACHINE,
    .contribute = give_whole_kernel,
};

/* Its rules are in the plan's "network", which the proxy enforces for every sandbox (store/network_rules.h). */
const struct cap_type cap_network_policy = {
    .types = { SANDBOX_TYPE("network-policy@1"), SANDBOX_TYPE("network-policy@2") },
};
