/*
 * What a caller asks of create, run or recreate. Fill the members directly, or by an option's name with request_set().
 * Texts are borrowed and lists are owned. What is left zero has its default.
 */
#pragma once

#include "caps/option.h"
#include "sandbox/network/edit.h"
#include "sandbox/request/environment.h"
#include "sandbox/request/sources.h"

/* One value for an option that a capability type brings. */
struct type_option {
    const char *name, *value;
};

struct sandbox_request {
    const char *workload;   /* for run, it may name a sandbox instead; null has recreate keep the one there is */
    struct strv workspaces; /* PATH[:ro] */
    struct strv args;       /* for the workload's command */

    /* Each of the rest is the option of much the same name. options.c has their rows, and says who takes which. */
    const char *name;
    bool yes, quiet;

    struct strv kits, kit_args, build_args, rejected;
    struct signer_request signer;
    const char *locked, *pull, *template;
    struct env_request env;

    const char *isolation, *accel;
    struct strv hide, sockets;
    bool clone, is_private, no_checkpoint, no_guard, expose_home, no_workspace;

    bool offline, allow_packages, no_allow_packages;
    struct network_edit network;

    struct strv without_kits, without_args, without_sockets;
    bool without_template, force, no_install;

    bool remove, detach, auto_stop, headless, tty;
    const char *timeout, *detach_keys;
    const char *prompt, *resume;
    bool continue_latest, pick;

    LIST_TYPE(struct type_option) type_options;
};

void request_free(struct sandbox_request *request);
#define AUTO_REQUEST CLEANUP(request_free)

/* The rows that one operation takes, in the order of its help, with nothing left to include. They last for good. */
const struct option *request_options(enum operation operation);
/* Gives an option one more value, which is "" for a flag. */
int request_set(struct sandbox_request *request, enum operation operation, const char *name, const char *value,
                struct error *err);

/* Puts a value in the member of `target` that `field` names. */
void request_store_field(void *target, struct option_field field, const char *value);
