#include "sandbox/command/start.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "compose/plan.h"
#include "control/control.h"
#include "sandbox/command/keyboard.h"
#include "sandbox/kitbox.h"
#include "sandbox/preferences.h"
#include "store/jobs.h"

enum {
    COMMAND_TEXT_LIMIT = 1000,
    SIGNAL_PATIENCE_S = 30,
};

struct command {
    int control;
    const struct launch *launch;
    const struct command_options *options;
    const struct streams *streams;
    struct command_result *result;

    int stream;
    bool is_job, is_held;
    bool passes_input;
    struct exec_start start;
};

int command_options_read(const char *timeout, const char *detach_keys, struct command_options *options,
                         struct error *err)
{
    int r = timeout ? duration_parse("--timeout", timeout, &options->timeout_ms, err) : 0;
    return r < 0 ? r : detach_keys_parse(detach_keys ?: USUAL_DETACH_KEYS, &options->keys, err);
}

/* The error that any read of it would give, or 0. */
static int find_input_fault(int fd)
{
    struct stat st;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_WRONLY || (flags & O_PATH))
        return EBADF;
    return fstat(fd, &st) == 0 && S_ISDIR(st.st_mode) ? EISDIR : 0;
}

/* Only a command that the user started gets their terminal and preferences. A hook gets nothing of the host's. */
static json_t *describe_to_init(const struct command *command, int input_fault)
{
    const struct launch *launch = command->launch;
    bool terminal = command->options->terminal;
    json_t *request = exec_request(launch, &(struct exec_mode){ .input = command->passes_input });
    exec_add_umask(launch, request);
    json_object_update_new(request, json_pack("{s:b, s:I, s:i}", "job", true, "timeoutMs",
                                              (json_int_t)command->options->timeout_ms, "stdinFault", input_fault));
    if (command->options->spares_servers)
        json_object_set_new(request, "sparesServers", json_true());
    /* After `2>&1`, only one pipe keeps the order of the two. What is stored keeps them apart, for `logs`. */
    if (!command->is_held && fd_is_same_file(command->streams->output, command->streams->errors))
        json_object_set_new(request, "oneOutput", json_true());
    if (terminal) {
        uint32_t size = terminal_size(command->streams);
        json_object_set_new(request, "tty",
                            json_pack("{s:i, s:i, s:o*}", "rows", size >> 16, "columns", size & 0xffff, "modes",
                                      preferences_describe_modes(command->streams->input)));
    }
    bool is_host_workload = json_get_bool(plan_workload(launch->sandbox->plan), "host");
    json_object_set_new(request, "preferences",
                        preferences_describe(json_object_get(request, "env"), terminal, is_host_workload));
    return request;
}

/* The workload's wrapper only prepares its environment, and would hide what it is. */
static char *command_text(const struct launch *launch)
{
    AUTO_BUF struct buf text = { 0 };
    for (size_t i = launch->wrapped; i < launch->argv.len && text.len <= COMMAND_TEXT_LIMIT; i++) {
        AUTO_FREE char *word = text_for_shell(launch->argv.items[i]);
        buf_printf(&text, "%s%s", text.len > 0 ? " " : "", word);
    }
    AUTO_FREE char *cut =
        xasprintf("%.*s%s", COMMAND_TEXT_LIMIT, buf_str(&text), text.len > COMMAND_TEXT_LIMIT ? "..." : "");
    return text_printable(cut);
}

static json_t *describe_to_supervisor(const struct command *command)
{
    AUTO_FREE char *text = command_text(command->launch);
    return json_pack("{s:s, s:s, s:s, s:b, s:i, s:i, s:I}", "op", "job", "kind", command->options->kind, "command",
                     text, "terminal", command->options->terminal, "pid", command->start.pid, "server",
                     command->start.server, "timeoutMs", (json_int_t)command->options->timeout_ms);
}

static int open_stream(struct command *command, struct error *err)
{
    const struct command_options *options = command->options;
    AUTO_FDS struct message_fds fds = { 0 };
    AUTO_JSON json_t *reply = NULL;
    int r = control_ask(command->control, CONTROL_OP("open"), &fds, &reply, err);
    if (r < 0)
        return r;
    if (fds.count != 1)
        return error_set(err, -EMFILE, "too many open files");
    command->stream = take_fd(&fds.fd[0]);
    command->is_job = options->kind && json_get_bool(reply, "hasJobs");
    bool wants_holder = options->detached || (streq(options->kind, "run") && isatty(command->streams->output));
    command->is_held = command->is_job && wants_holder;
    if (!command->is_job && (options->detached || options->timeout_ms > 0))
        return error_set(err, -ENOSYS, "the sandbox was started by an older kitbox; stop it and try again");
    if (!command->is_job && wants_holder)
        notice(
            "this run will end with its terminal, because an older kitbox started the sandbox; stop it to change that");
    return 0;
}

static int follow(const struct command *command, struct command_output *output, struct error *err)
{
    const struct command_options *options = command->options;
    CLEANUP(detach_keys_free) struct detach_keys keys = options->keys;
    struct relay_mode mode = {
        .terminal = options->terminal,
        .input = command->passes_input,
        .outlives_terminal = command->is_held && !command->launch->sandbox->settings.ephemeral,
        .keys = command->is_held ? &keys : NULL,
        .deadline_ms = options->timeout_ms > 0 ? monotonic_ms() + options->timeout_ms : 0,
        .sandbox = command->launch->sandbox,
    };
    return relay_follow(command->stream, &mode, command->streams, output, &command->result->end, err);
}

static json_t *describe_hold(const struct command *command)
{
    const struct streams *streams = command->streams;
    const struct command_options *options = command->options;
    json_t *starter = NULL;
    if (!options->detached)
        starter = json_pack("{s:b, s:b, s:b}", "tied", command->launch->sandbox->settings.ephemeral, "tiedToInput",
                            command->passes_input && !isatty(streams->input), "exact",
                            !options->terminal && !isatty(streams->errors));
    return json_pack("{s:b, s:I, s:b, s:o*, s:O*}", "terminal", options->terminal, "size",
                     (json_int_t)terminal_size(streams), "input", command->passes_input, "starter", starter, "closing",
                     options->closing);
}

/* Afterwards our stream leads to the holder, unless the job is detached. */
static int hand_to_holder(struct command *command, struct error *err)
{
    AUTO_FDS struct message_fds fds = { { take_fd(&command->stream) }, 1 };
    if (!command->options->detached) {
        int r = make_socket_pair(&command->stream, &fds.fd[fds.count], err);
        if (r < 0)
            return r;
        fds.count++;
    }
    const int *lock = command->options->session_lock;
    if (lock && *lock >= 0)
        fds.fd[fds.count++] = fcntl(*lock, F_DUPFD_CLOEXEC, 0);
    json_t *request = describe_to_supervisor(command);
    json_object_set_new(request, "hold", describe_hold(command));
    AUTO_JSON json_t *reply = NULL;
    int r = control_ask(command->control, request, &fds, &reply, err);
    command->result->job = job_id(reply);
    return r;
}

int command_signal(int control, pid_t pid, pid_t server, int number, struct error *err)
{
    json_t *request = json_pack("{s:s, s:i, s:i, s:i}", "op", "signal", "pid", pid, "server", server, "signal", number);
    AUTO_CLOSE int stream = control_ask_init(control, request, SIGNAL_PATIENCE_S, err);
    return MIN(stream, 0);
}

/* It has started already. One that ignores SIGHUP would go on, with no number by which to see or end it. */
static int kill_unheld(const struct command *command, int code, struct error *err)
{
    AUTO_ERROR struct error ignored = { 0 };
    command_signal(command->control, command->start.pid, command->start.server, SIGKILL, &ignored);
    return error_wrap(err, code, "the command was killed as it started");
}

/* The supervisor's reply is read only at the end, so that a short command does not wait for it. */
static int run_tied(struct command *command, struct command_output *output, struct error *err)
{
    AUTO_ERROR struct error problem = { 0 };
    bool is_listed =
        command->is_job && control_send(command->control, describe_to_supervisor(command), NULL, &problem) == 0;
    int status = command->start.status != 0 ? command->start.status : follow(command, output, err);
    close_fd(&command->stream);
    AUTO_JSON json_t *reply = NULL;
    if (is_listed && message_await(command->control, CONTROL_PEER, &reply, NULL, &problem) == 0 &&
        message_check_reply(reply, &problem) < 0)
        error_print(&problem);
    command->result->job = job_id(reply);
    return status;
}

static int start_and_follow(struct command *command, struct error *err)
{
    const struct command_options *options = command->options;
    struct command_output output;
    int r = command_output_open(&output, command->streams, err);
    if (r < 0)
        return r;
    r = open_stream(command, err);
    if (r < 0)
        return r;
    int input_fault = options->input ? find_input_fault(command->streams->input) : 0;
    command->passes_input = options->input && input_fault == 0;
    AUTO_JSON json_t *request = describe_to_init(command, input_fault);
    r = exec_send(command->stream, request, &command->launch->argv, &command->start, err);
    if (r < 0)
        return r;
    if (command->start.status != 0)
        error_print(err);
    if (command->start.status != 0 || !command->is_held)
        return run_tied(command, &output, err);
    r = hand_to_holder(command, err);
    if (r < 0)
        return kill_unheld(command, r, err);
    if (!options->detached)
        return follow(command, &output, err);
    command->result->end.how = COMMAND_LEFT;
    return 0;
}

void command_settle(int control, int status, bool timed_out)
{
    /* If the sandbox is ending, this waits until it has, and its supervisor has posted why. */
    AUTO_ERROR struct error err = { 0 };
    json_t *request = json_pack("{s:s, s:i, s:b}", "op", "settle", "status", status < 0 ? KITBOX_STATUS_FAILED : status,
                                "timedOut", timed_out);
    int r = control_call(control, request, NULL, &err);
    if (r < 0 && r != -EPIPE)
        error_print(&err);
}

void command_tell_of_end(const struct sandbox *sandbox, const struct command_result *result)
{
    if (result->end.how == COMMAND_DETACHED)
        notice("detached; the job goes on, and 'kitbox attach %s %u' returns to it", sandbox->name, result->job);
    else if (result->end.how == COMMAND_EXITED && result->end.timed_out)
        notice("the command was ended by its --timeout");
}

int command_execute(int control, const struct launch *launch, const struct command_options *options,
                    const struct streams *streams, struct command_result *ret, struct error *err)
{
    *ret = (struct command_result){ 0 };
    struct command command = { control, launch, options, streams, ret, .stream = -1 };
    int status = start_and_follow(&command, err);
    close_fd(&command.stream);
    command_tell_of_end(launch->sandbox, ret);
    if (ret->end.how == COMMAND_EXITED)
        command_settle(control, status, ret->end.timed_out);
    return status;
}
