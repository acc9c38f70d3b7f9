/*
 * The operations of kitbox, for a front end. Each takes a typed request and gives data back. What the user should hear
 * or approve on the way goes through base/ui.h, and the environment is the one given to base/env.h.
 *
 * Those that take a `struct sandbox` want one from kitbox_find(), and may load it again.
 */
#pragma once

#include "sandbox/network/attempt.h"
#include "sandbox/request/request.h"
#include "sandbox/streams.h"
#include "secret/secrets.h"

enum {
    /* In place of a command's exit status: kitbox could not pass on its output, and a notice has said why. */
    KITBOX_STATUS_FAILED = 125,
};

/* For an operation that works on several things, or goes on afterwards: gets the name of each as soon as it is done. */
struct results {
    void (*add)(void *context, const char *name);
    void *context;
};

/* Making and entering sandboxes. */

/* Makes a sandbox and leaves it running. The zeroed `ret` is to be freed after a failure too. */
int kitbox_create(const struct sandbox_request *request, struct sandbox *ret, struct error *err);
/*
 * Runs the workload in a sandbox that is made or reused, and returns its exit status. With `detach`, `detached` gets
 * the sandbox's name once the workload has started.
 */
int kitbox_run(const struct sandbox_request *request, const struct streams *streams, const struct results *detached,
               struct error *err);
/* Gives a sandbox new Kits and a fresh root. A refusal or a failure leaves it as it was. */
int kitbox_recreate(const struct sandbox *sandbox, const struct sandbox_request *request, struct error *err);
/*
 * Makes a stopped sandbox for each of `names` that starts from this one's present state: all of them, or none. This one is
 * stopped first if it is idle, and refused if it is at work.
 */
int kitbox_fork(const struct sandbox *sandbox, const struct strv *names, const struct results *made, struct error *err);

/* By name or id. Returns -ENOENT when there is none, as there is not for an ephemeral one that has ended. */
int kitbox_find(const char *name, struct sandbox *ret, struct error *err);
bool kitbox_is_running(const struct sandbox *sandbox);
/* `yes` approves what its Kits ask for since they changed. */
int kitbox_start(struct sandbox *sandbox, bool yes, struct error *err);
int kitbox_stop(const struct sandbox *sandbox, struct error *err);
/* As kitbox_find(), but a damaged record is no error. The result is only for kitbox_stop() and kitbox_remove(). */
int kitbox_find_even_damaged(const char *name, struct sandbox *ret, struct error *err);
/* Unless `force`, refuses while a clone or a private copy holds work that the host lacks. */
int kitbox_remove(const struct sandbox *sandbox, bool force, struct error *err);

/* Commands in a sandbox, which is started if need be. Each returns the command's exit status. */

struct exec_request {
    const char *sandbox;
    const struct strv *argv;
    struct env_request env;
    const char *user, *workdir; /* null for the sandbox's own */
    const char *timeout;        /* a duration, or null */
    bool interactive;           /* the command gets the input stream */
    bool tty, detach;
    bool yes, rescue;    /* as in sandbox/attach.h */
    bool spares_servers; /* a hang-up passes over the processes that have none of the command's pipes as a stream */
};

int kitbox_exec(const struct exec_request *request, const struct streams *streams, struct error *err);

struct session_list {
    bool is_known;   /* the command ran, and its output could be read */
    struct strv ids; /* newest first; any bytes */
};

/* Asks the agent for its sessions. What it writes to its errors goes to the descriptor `errors`. */
int kitbox_list_sessions(struct sandbox *sandbox, int errors, struct session_list *ret, struct error *err);
/* Connects an editor on `streams` to an agent's ACP adapter. `agent` may be null where there is only one. */
int kitbox_acp(struct sandbox *sandbox, const char *agent, const struct env_request *env, const struct streams *streams,
               struct error *err);

/*
 * For the very end of a program. If Ctrl-C has ended a command, it ends the program in the same way, since only that stops
 * the script or loop that has called it.
 */
void kitbox_pass_on_signal(void);

/* Jobs: each run and exec. `id` is a job's number, or null for the latest run. None of these starts a sandbox. */

/*
 * [{id, sandbox, kind, command, status, exitCode, started, finished?, timedOut?, attachable}], oldest first. `sandbox` may
 * be null for all.
 */
int kitbox_list_jobs(const struct sandbox *sandbox, json_t **ret, struct error *err);
/* These two return the job's status. After the detach keys, which may be null for the usual ones, that is 0. */
int kitbox_attach(const struct sandbox *sandbox, const char *id, const char *detach_keys, const struct streams *streams,
                  struct error *err);
int kitbox_wait(const struct sandbox *sandbox, const char *id, struct error *err);
int kitbox_kill(const struct sandbox *sandbox, const char *id, int number, const struct results *signalled,
                struct error *err);

struct log_request {
    bool follows; /* until the job ends */
    bool has_tail;
    uint64_t tail; /* lines */
};

/* Gives the `job` for the next two. With a null `id`, it leaves `ret` alone if there is no output to show. */
int kitbox_find_logged_job(const struct sandbox *sandbox, const char *id, json_t **ret, struct error *err);
int kitbox_show_job_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                           const struct streams *streams, struct error *err);
/* {id, output} */
int kitbox_read_job_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                           json_t **ret, struct error *err);

/* Looking at sandboxes. The objects are those that --json prints. */

struct sandbox_list {
    json_t *listing;  /* {sandboxes: [{name, id, agent, status, isolation, workspaces, job?, warnings?}], warnings?} */
    json_t *warnings; /* for sandbox/report/warnings.h; those of sandboxes that are gone too */
    bool is_whole;    /* otherwise a notice has named what could not be read */
};

void sandbox_list_free(struct sandbox_list *list);
int kitbox_list(struct sandbox_list *ret, struct error *err);
/* `ret_warnings` are for sandbox/report/warnings.h. */
int kitbox_inspect(const struct sandbox *sandbox, json_t **ret, json_t **ret_warnings, struct error *err);
/* [{hook, output}] */
int kitbox_logs(const struct sandbox *sandbox, json_t **ret, struct error *err);
/*
 * What it asked the SSH agent to sign, oldest first. A damaged line is left out, with a notice. A newer kitbox's entry is
 * an error, and `ret` then has the entries before it.
 */
int kitbox_ssh_log(const struct sandbox *sandbox, json_t **ret, struct error *err);
/* The pending warnings of the sandbox with this name or id, which may be gone, or all of them if it is null. */
int kitbox_warnings(const char *name, json_t **ret, struct error *err);
/* Dismisses those with these ids, or all of them if `ids` is null. One that nobody has read is shown first. */
int kitbox_dismiss_warnings(const struct strv *ids, const struct results *dismissed, struct error *err);

/* Ports. */

struct ports_request {
    struct strv publish, unpublish; /* [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/PROTOCOL]; both may be empty */
};

/* Makes the change, whole or not at all, and gives the ports as caps/ports.h has them. */
int kitbox_ports(struct sandbox *sandbox, const struct ports_request *request, json_t **ret, struct error *err);

/* What sandboxes may do. */

int kitbox_edit_network(struct sandbox *sandbox, const struct network_edit *edit, struct error *err);

struct network_question {
    const char *sandbox;
    const char *phase;  /* "install" or "runtime" */
    const char *method; /* may be null */
    const char *url;    /* or HOST[:PORT] */
};

struct network_answer {
    char *sandbox_name;
    struct attempt attempt; /* the question, as it was understood */
    struct verdict verdict;
    char *remedy; /* policy/remedy.h, or null */
    char *remark; /* a sentence on the name's address, or null */

    /* The attempt and the verdict point into these. */
    char *target;
    struct policy *policy;
};

void network_answer_free(struct network_answer *answer);
/* Whether it would pass. An allowed name is looked up. The zeroed `ret` is to be freed after a failure too. */
int kitbox_check_network(const struct network_question *question, struct network_answer *ret, struct error *err);

struct learn_request {
    const char *sandbox;
    const char *folder; /* new or empty; null for ./SANDBOX-network */
    bool narrow;        /* by method and path */
};

/* Writes a mixin that allows what the sandbox tried in vain. `written` gets its folder, unless there is nothing to allow. */
int kitbox_learn_network(const struct learn_request *request, const struct results *written, struct error *err);

/*
 * The blocked requests that wait for an answer, oldest first within each sandbox. `sandbox` may be null for all.
 *   [{id, sandbox, host, port, method, path, count, first, last, request, rule, note, needsApproval, dismissed}]
 * `method` and `path` are "" unless it is for one HTTP request. `request` is all of it in words, and `note`, unless it is
 * "", must be shown with it.
 */
int kitbox_list_requests(const struct sandbox *sandbox, json_t **ret, struct error *err);
/* {requests: as above, missed: [{sandbox, count}]}, the latter for refusals that found no room in a queue. */
int kitbox_survey_requests(const struct sandbox *sandbox, bool with_dismissed, json_t **ret, struct error *err);
/* Warns of each sandbox, or of this one, whose refusals join no queue because an older kitbox started it. */
void kitbox_warn_of_missing_queues(const struct sandbox *sandbox);

struct requests_answer {
    const struct strv *ids;
    bool allow;      /* or else dismiss */
    bool whole_host; /* for every method and path */
    bool yes;        /* approves those that have `needsApproval`, for which base/ui.h is asked otherwise */
};

/* An unknown id or a refusal changes nothing. A notice names each rule that is added. `answered` may be null. */
int kitbox_respond_to_requests(const struct requests_answer *answer, const struct results *answered, struct error *err);
/* The same, without `whole_host` and `yes`. */
int kitbox_answer_requests(const struct strv *ids, bool allow, const struct results *answered, struct error *err);

/* [{origin, time, surfaces}] */
int kitbox_list_approvals(json_t **ret, struct error *err);
/* A Kit's reference or origin. Running sandboxes that have the Kit lose its grants. */
int kitbox_revoke_approval(const char *reference, struct error *err);

/* Getting work in and out. */

struct copy_request {
    bool into_sandbox;
    const char *source, *destination; /* a relative path in the sandbox starts at its first workspace */
    const char *user;                 /* who writes in the sandbox; null for its own */
    bool follow_link;                 /* if `source` is one */
};

int kitbox_copy(struct sandbox *sandbox, const struct copy_request *request, struct error *err);
/* Fetches the commits of a sandbox that works on a clone or a private copy. */
int kitbox_fetch(const struct sandbox *sandbox, struct error *err);

struct apply_request {
    struct strv paths; /* as they were typed. With any, only those files move, and no commits */
    bool include_held;
    bool yes;
};

/* Merges the work of a private sandbox into the host's folders. It refuses a conflict, and then changes nothing. */
int kitbox_apply(const struct sandbox *sandbox, const struct apply_request *request, struct error *err);
/* Saves the root as a template. `tag` may be null, and so may `output`, a tar file to write as well. */
int kitbox_save(struct sandbox *sandbox, const char *tag, const char *output, char **ret_name, struct error *err);

/* Checkpoints. `operand` names a sandbox, which may be gone, or a folder. Null is the current folder. */

int kitbox_take_checkpoint(const char *operand, const char *name, int64_t *ret_id, struct error *err);
/* [{id, name, kind, created, sandbox, folder, private, bytes, uncovered}], oldest first. */
int kitbox_list_checkpoints(const char *operand, json_t **ret, struct error *err);
/* The one with this id or name, or for null all of the folder's. */
int kitbox_remove_checkpoints(const char *operand, const char *wanted, struct error *err);

struct diff_request {
    const char *operand;
    const char *since; /* a checkpoint; null for the latest beginning, or for a private workspace's base */
    const struct strv *paths;
    bool counts_lines;
    int patch; /* where one is to be written, or -1 */
    bool is_colored, is_for_terminal;
};

/* {changes: [{path, change, held, from?, added?, removed?, binary?}], uncovered: [path], repositories: [path]} */
int kitbox_diff(const struct diff_request *request, json_t **ret, struct error *err);

struct undo_request {
    const char *operand;
    const char *to; /* as `since` above, but a private workspace goes back to what the host has */
    const struct strv *paths;
    bool yes;
};

int kitbox_undo(const struct undo_request *request, struct error *err);

/* Templates and volumes. */

/* [{name, digest, size, created}]. `damaged` gets the names of those whose image cannot be read. */
int kitbox_list_templates(json_t **ret, struct strv *damaged, struct error *err);
/* Makes templates of the images in a tar stream. `tag`, unless null, names its one image. */
int kitbox_load_templates(int archive, const char *tag, const struct results *loaded, struct error *err);
int kitbox_remove_template(const char *tag, struct error *err);

enum {
    VOLUME_SHORT_ID = 12, /* the fewest characters of its id that name a volume */
};

/* [{id, kind, owner, path, config, folder, inUse, workspace}] */
int kitbox_list_volumes(json_t **ret, struct error *err);
/* Each of `names` is ID or OWNER[:PATH]. `removed` gets short ids. */
int kitbox_remove_volumes(const struct strv *names, const struct results *removed, struct error *err);

/* Secrets. The sandbox is null for those that serve all, and may be one that is yet to be made. */

struct secret_request {
    const char *service, *sandbox;
    enum secret_place place;

    /* The source is one of these three. */
    bool login;          /* the next one that is made in a sandbox */
    const char *command; /* to be run on the host */
    const char *every;   /* with it: the seconds for which its value is kept, or null */
    /* Gets the value. It is called once the rest is found sound, so that nobody types a secret in vain. */
    int (*read_value)(const char *service, json_t **ret, struct error *err);
};

int kitbox_set_secret(const struct secret_request *request, struct error *err);
int kitbox_remove_secret(const char *service, const char *sandbox_name, bool only_login, struct error *err);
/* Gives all sandboxes the login that was made in one. */
int kitbox_share_login(const char *service, const char *sandbox_name, struct error *err);
/* [{service, sandbox, kind, source, updated}], and never a value. */
int kitbox_list_secrets(json_t **ret, struct error *err);

/* The disk. */

/* {usage: [{kind, name?, bytes}], reclaimable} */
int kitbox_disk_usage(json_t **ret, struct error *err);

struct prune_request {
    bool dry_run;
    bool all; /* also the built Kits that were never pushed */
};

int kitbox_prune(const struct prune_request *request, uint64_t *ret_bytes, struct error *err);
int kitbox_list_stopped(struct strv *names, struct error *err);
/* All of them, or none if one holds work that exists nowhere else. */
int kitbox_remove_stopped(const struct results *removed, struct error *err);

struct reset_request {
    bool secrets;      /* remove those too */
    bool discard_work; /* what clones and private copies hold, and the host lacks */
};

/* Removes every sandbox, volume, template, image and approval. `removed` gets the sandboxes. */
int kitbox_reset(const struct reset_request *request, const struct results *removed, struct error *err);
