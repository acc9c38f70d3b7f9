/*
 * The run-time half of a capability type: one file or folder here, and one row in caps/table.c. The other half, which
 * reads and merges its requests, is in kit/types/. Every function is optional.
 */
#pragma once

#include "caps/option.h"
#include "caps/setup.h"
#include "compose/plan.h"

/* A Kit's request, while the plan is being made. */
struct cap_request {
    const char *sandbox_name;
    const struct settings *settings;
    const json_t *unmet_skills; /* {name: reason}, known only once the layers are unpacked; may be null */
    const char *type;
    const json_t *config;
    bool optional;
};

/* A start that is under way, in the supervisor's boot process. */
struct boot {
    const struct sandbox *sandbox;
    int dir;     /* the sandbox's folder */
    int control; /* control/control.h */
    const char *phase;
};

struct cap_type {
    const char *types[2]; /* a second one only where the two cannot be served apart */
    bool needs_vm;
    bool without_kit;    /* it is called also where no Kit asks for it, as when an option of the user's gives it */
    bool needs_no_start; /* each command reads it from the plan, or it holds for the root's whole life */
    bool mounts_at_path; /* a request may put a mount at its config's "path" */
    const char *program; /* the helper of its services (caps/service.h), which lies beside kitbox */

    /* The options of create, run and recreate that belong to it; may be null. */
    const struct option *options;

    /* Null to accept the request; otherwise the reason and the remedy, which the caller frees. */
    char *(*refuse)(const struct cap_request *request);
    /* Before a plan is approved: tells the user what it means on this host, or refuses it. `previous` may be null. */
    int (*review)(const struct sandbox *draft, const json_t *previous, struct error *err);
    /* Before a new root's record is stored: fixes in the settings what is to last as long as that root. */
    int (*pin)(struct sandbox *draft, struct error *err);

    /* The parts of a setup that it adds to. For a reader that wants none of them, the next two are not called. */
    unsigned parts;
    /* Looks at the host, and fills a zeroed struct of `facts_size` bytes. It is freed after a failure too. */
    int (*observe)(const struct sandbox *sandbox, const struct setup *setup, void *facts, struct error *err);
    size_t facts_size;
    void (*free_facts)(void *facts);
    /* Adds to `setup`. It is pure: all that it knows of the host is in `facts`. */
    int (*contribute)(const struct sandbox *sandbox, const void *facts, struct setup *setup, struct error *err);

    /* In the supervisor, before the back end starts: makes, checks or holds what the sandbox needs on the host. */
    int (*prepare)(const struct sandbox *sandbox, struct error *err);
    /* In the supervisor, once the back end runs. */
    int (*started)(const struct sandbox *sandbox, int dir, const struct isolate *isolate, struct error *err);
    /* For what no contribution can express. It is called after a phase's files are written, and before its hooks. */
    int (*start)(const struct boot *boot, struct error *err);

    /* The value of a setting of its services that a later command may change while the sandbox runs. Never null. */
    json_t *(*live_setting)(const struct settings *settings);

    /* Adds its fields to what `inspect` shows. */
    void (*describe)(const struct sandbox *sandbox, json_t *description);
    /* After a create or recreate that failed: removes what `prepare` made for that root. */
    int (*undo)(const struct sandbox *sandbox, struct error *err);
    /* For every sandbox that is removed, whatever its plan says now. Its record may be damaged. */
    int (*forget)(const struct sandbox *sandbox, struct error *err);
};
