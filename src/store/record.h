/*
 * What is stored about a sandbox. Its settings are:
 *
 *   workload, kits, kitArgs, env   as the user gave them, with paths made absolute
 *   typedEnv     the names in env that came from -e, and not from a file
 *   buildArgs, signer   as in struct pull_options
 *   locked       {lock, path?}: the lock file that it follows, as last read
 *   template     the image that --template named, if any
 *   agent        the workload's short name
 *   isolation    the back end
 *   emulated     a VM runs without KVM
 *   workspaces   [{path, readOnly, repository}], the last only for a linked git worktree
 *   hide, clone  as the user gave them
 *   cloneOrigin  the workspace_identity() of the folder that was cloned
 *   offline      nothing is reachable
 *   ephemeral    removed once it has stopped; `rm` sets this first
 *   anonymous    ephemeral, and with a name that nobody chose
 *   endsWithCommand  ephemeral, and the command that started it waits for its end
 *   skipInstall  the last recreate had --no-install
 *   created      RFC 3339
 *   generation   counts recreations, and names the folder of the root's changes
 *   user         {spec, uid, gid, home, addAgent}: whom commands run as
 *   owners       the idmap_tag() with which the root's files were made
 *
 * git_identity.h, ports.h, resources.h, shared_sockets.h, skills.h, ssh_agent.h, support.h and cli/packages.h describe their own.
 */
#pragma once

#include "base/json.h"

struct sandbox {
    char *id;
    char *name;
    json_t *settings;
    json_t *plan;    /* compose/plan.h */
    json_t *network; /* the user's own rules, from `kitbox network proxy`; {} at create */
};

void sandbox_free(struct sandbox *sandbox);
#define AUTO_SANDBOX CLEANUP(sandbox_free)

/* By name or id. Returns -ENOENT when there is none. */
int sandbox_load(const char *name, struct sandbox *ret, struct error *err);
/* The same, but a part that is damaged comes back null. */
int sandbox_load_to_remove(const char *name, struct sandbox *ret, struct error *err);
int sandbox_list_names(struct strv *names, struct error *err);
/* Returns -EEXIST when the name is taken. */
int sandbox_insert(const struct sandbox *sandbox, struct error *err);
int sandbox_name_taken(const char *name, struct error *err);
/* Stores the settings, plan and network rules. To change one, load and update in one state_transaction(). */
int sandbox_update(const struct sandbox *sandbox, struct error *err);
int sandbox_delete(const struct sandbox *sandbox, struct error *err);

/* Refuses a plan of a format that this kitbox cannot read. Such a sandbox can only be listed, stopped and removed. */
int sandbox_check_format(const struct sandbox *sandbox, struct error *err);
/* The same, and one that requires a capability type which this kitbox does not enforce. */
int sandbox_check_plan(const struct sandbox *sandbox, struct error *err);

/* The sandbox's private folder on the host, which is made when missing and removed with the sandbox. */
int sandbox_open_dir(const struct sandbox *sandbox, struct error *err);

/* The sandbox's name, in the characters and length that a host name may have. */
char *sandbox_hostname(const struct sandbox *sandbox);
