/*
 * What a sandbox's capabilities come to. Each type adds to it (caps/type.h), and the boot, each command and `save` read
 * it, so none of them names a type.
 */
#pragma once

#include "caps/service.h"
#include "isolate/isolate.h"
#include "store/record.h"

/* A reader asks only for the parts that it needs, because some take a look at the host or run a secret's command. */
enum setup_part {
    SETUP_MOUNTS = 1 << 0,
    SETUP_MACHINE = 1 << 1,
    SETUP_SUPERVISION = 1 << 2,
    SETUP_SERVICES = 1 << 3,
    SETUP_EARLY_FILES = 1 << 4,
    SETUP_HOOKS = 1 << 5,
    SETUP_FILES = 1 << 6,
    SETUP_SECRET_FILES = 1 << 7,
    SETUP_COMMANDS = 1 << 8,
    SETUP_SAVE = 1 << 9,
};

struct setup_mount {
    struct share share;
    bool is_users_folder; /* the user may put another folder at its source, which the next command then notices */
};

/* A list of files is a JSON array as the request "files" of wire/init.h takes it. */
struct setup {
    const char *phase; /* "install" or "runtime" */
    unsigned parts;
    struct strv notices; /* for the user */

    /* SETUP_MOUNTS */
    LIST_TYPE(struct setup_mount) mounts;

    /* SETUP_MACHINE, as in struct isolate_spec */
    struct isolate_limits limits;
    bool privileged;
    char *engine_disk;
    struct strv usb_devices;

    /* SETUP_SUPERVISION: what the supervisor does for as long as the sandbox runs */
    json_t *ports; /* to publish: caps/ports.h */
    bool stays_up; /* also when it is idle */

    /* SETUP_SERVICES */
    service_list services; /* up before the phase's first hook. One that both phases have lasts through both */

    /* SETUP_EARLY_FILES */
    json_t *early_files; /* written at each start, before any hook */

    /* SETUP_HOOKS */
    json_t *install_files; /* written once on a fresh root, before its install hooks */
    json_t *install_hooks; /* each as in compose/plan.h */
    json_t *startup_hooks;

    /* SETUP_FILES, and SETUP_SECRET_FILES for those that depend on the stored secrets */
    json_t *files; /* written as the phase begins. Those of the install phase are removed at its end */

    /* SETUP_COMMANDS */
    json_t *variables;   /* {NAME: value} */
    struct strv wrapper; /* words that go before the workload's own commands */

    /* SETUP_SAVE */
    struct strv unsaved; /* paths that no template may hold, beside those of the files above */
    json_t *secrets;     /* {name: value} of each real secret that the sandbox is given */
};

/* An empty one. caps_setup() fills it. */
struct setup setup_new(const char *phase, unsigned parts);
void setup_free(struct setup *setup);
#define AUTO_SETUP CLEANUP(setup_free)

static inline bool setup_is_for_runtime(const struct setup *setup)
{
    return streq(setup->phase, "runtime");
}
