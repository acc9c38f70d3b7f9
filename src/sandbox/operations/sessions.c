/* Commands of a Kit whose output kitbox reads before the caller gets it: the list of sessions, and ACP. */
#include <signal.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "base/process.h"
#include "caps/sessions/locks.h"
#include "kit/names.h"
#include "sandbox/acp_relay.h"
#include "sandbox/attach.h"
#include "sandbox/command/start.h"
#include "sandbox/kitbox.h"
#include "workspace/watch.h"

enum {
    LIST_LIMIT = 16 << 20,
};

/* Stands between the command and the caller, in a process of its own. */
struct filter {
    /* Takes over `to_command`. */
    int (*run)(const struct filter *filter, int to_command, int from_command, struct error *err);
    struct streams streams; /* the caller's side */
    int session_lock;
    bool has_succeeded;
};

static _Noreturn void be_filter(const struct filter *filter, int to_command, int from_command)
{
    /* It ends with the command's output, so that the last words of an adapter that was told to stop get out. */
    static const int ignored[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
    TABLE_EACH(number, ignored)
        signal(*number, SIG_IGN);
    struct error err = { 0 };
    int r = filter->run(filter, to_command, from_command, &err);
    if (r < 0)
        error_print(&err);
    _exit(r < 0);
}

/* Returns the command's exit status. */
static int run_filtered(int control, const struct launch *launch, struct filter *filter, struct error *err)
{
    int input[2] = { -1, -1 }, output[2] = { -1, -1 };
    bool piped = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
    AUTO_CLOSE int our_input = input[0], to_command = input[1], from_command = output[0], our_output = output[1];
    pid_t pid = piped ? fork() : -1;
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    if (pid == 0) {
        close_fd(&control);
        close_fd(&our_input);
        close_fd(&our_output);
        be_filter(filter, to_command, from_command);
    }
    close_fd(&to_command);
    close_fd(&from_command);
    struct streams streams = { our_input, our_output, filter->streams.errors };
    int status = command_execute(control, launch, &(struct command_options){ .input = true }, &streams,
                                 &(struct command_result){ 0 }, err);
    close_fd(&our_output);
    filter->has_succeeded = spawn_wait(pid) == 0;
    return status >= 0 && !filter->has_succeeded ? KITBOX_STATUS_FAILED : status;
}

static int collect_list(const struct filter *filter, int to_command, int from_command, struct error *err)
{
    close(to_command);
    AUTO_BUF struct buf output = { 0 };
    int r = read_all(from_command, LIST_LIMIT, &output);
    if (r == -EFBIG)
        return error_set(err, r, "the list of sessions passes the limit of %d MiB", LIST_LIMIT >> 20);
    if (r >= 0)
        r = write_all(filter->streams.output, buf_str(&output), output.len);
    return r < 0 ? error_code(err, r, "cannot read the list of sessions") : 0;
}

static int read_list(int collected, struct session_list *ret, struct error *err)
{
    AUTO_BUF struct buf output = { 0 };
    int r = lseek(collected, 0, SEEK_SET) < 0 ? negative_errno() : read_all(collected, LIST_LIMIT, &output);
    if (r < 0)
        return error_code(err, r, "cannot read the list of sessions");
    for (struct slice rest = buf_slice(&output), line; slice_take_field(&rest, '\n', &line);) {
        line.len -= line.len > 0 && line.data[line.len - 1] == '\r';
        if (slice_trim(line).len > 0)
            strv_add_owned(&ret->ids, slice_dup(line));
    }
    ret->is_known = true;
    return 0;
}

int kitbox_list_sessions(struct sandbox *sandbox, int errors, struct session_list *ret, struct error *err)
{
    AUTO_CLOSE int control = attach_sandbox(sandbox, &(struct attach_mode){ 0 }, err);
    if (control < 0)
        return control;
    const json_t *command = verbs_list_command(sandbox->plan);
    if (!command)
        return error_refuse(err, "list is unsupported: the workload of '%s' declares no such session verb",
                            sandbox->name);
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, NULL, NULL, &launch, err);
    if (r < 0)
        return r;
    launch_add_command(command, &launch);

    AUTO_CLOSE int collected = memfd_create("sessions", MFD_CLOEXEC);
    if (collected < 0)
        return error_errno(err, "cannot read the list of sessions");
    struct filter filter = { collect_list, { -1, collected, errors }, .session_lock = -1 };
    int status = run_filtered(control, &launch, &filter, err);
    r = filter.has_succeeded ? read_list(collected, ret, err) : 0;
    return r < 0 ? r : status;
}

static int choose_adapter(const struct sandbox *sandbox, const char *agent, const json_t **ret, struct error *err)
{
    AUTO_JSON json_t *adapters = acp_adapters(sandbox->plan);
    AUTO_FREE char *wanted = agent ? name_normalized(agent) : NULL;
    AUTO_STRV struct strv names = { 0 };
    JSON_EACH(adapter, adapters) {
        strv_add(&names, json_get_text(adapter, "agent"));
        *ret = adapter;
        if (wanted ? streq(wanted, json_get_str(adapter, "agent")) : json_array_size(adapters) == 1)
            return 0;
    }
    if (names.len == 0)
        return error_refuse(err, "sandbox '%s' has no acp@1 adapter for an agent that it provides; add such a Kit",
                            sandbox->name);
    AUTO_FREE char *list = strv_join(&names, ", ");
    return error_refuse(err, "name one of the agents that sandbox '%s' has an adapter for: %s", sandbox->name, list);
}

static int relay(const struct filter *filter, int to_command, int from_command, struct error *err)
{
    return acp_relay(&filter->streams, to_command, from_command, filter->session_lock, err);
}

int kitbox_acp(struct sandbox *sandbox, const char *agent, const struct env_request *env, const struct streams *streams,
               struct error *err)
{
    AUTO_JSON json_t *variables = NULL;
    int r = environment_read(env, &sandbox->settings, &variables, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int control = attach_sandbox(sandbox, &(struct attach_mode){ 0 }, err);
    if (control < 0)
        return control;
    const json_t *adapter = NULL;
    r = choose_adapter(sandbox, agent, &adapter, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int lock = session_lock_open(sandbox, json_get_text(adapter, "agent"), err);
    if (lock < 0)
        return lock;

    json_object_update_missing(variables, json_object_get(adapter, "env"));
    AUTO_LAUNCH struct launch launch = { 0 };
    r = launch_prepare(sandbox, NULL, variables, &launch, err);
    if (r < 0)
        return r;
    launch_add_command(json_object_get(adapter, "command"), &launch);
    int command = watch_command_begins(sandbox);
    int status = run_filtered(control, &launch, &(struct filter){ relay, *streams, lock }, err);
    watch_command_ends(&command);
    watch_check(sandbox);
    return status;
}
