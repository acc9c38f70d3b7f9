#include "sandbox/clone/command.h"

#include <sys/socket.h>

#include "base/process.h"
#include "caps/launch.h"
#include "control/control.h"
#include "image/store.h"
#include "sandbox/attach.h"
#include "sandbox/clone/git.h"
#include "wire/init.h"
#include "workspace/watch.h"
#include "workspace/workspace.h"

void clone_command_free(struct clone_command *command)
{
    close_fd(&command->stream);
    close_fd(&command->control);
    buf_free(&command->frames);
    buf_free(&command->output);
    buf_free(&command->errors);
    sandbox_free(&command->sandbox);
}

static int enter_sandbox(const char *id, int64_t deadline_ms, struct clone_command *command, struct error *err)
{
    int r = sandbox_load(id, &command->sandbox, err);
    if (r < 0)
        return r;
    /*
     * Attaching ends by releasing the image store. But a recreate gets here while it holds the store for the layers of
     * its new plan, which no record names yet, and a prune could then delete them.
     */
    int hold = store_take_hold();
    struct attach_mode how = { .rescue = true, .deadline_ms = deadline_ms };
    int control = attach_sandbox(&command->sandbox, &how, err);
    store_put_back_hold(hold);
    if (control < 0)
        return control;
    command->control = control;
    return 0;
}

/* Sending the command and reading init's reply both block, and a sandbox may have stopped its init. */
static void limit_waits(int stream, int64_t deadline_ms)
{
    if (deadline_ms == 0)
        return;
    int64_t left_ms = deadline_ms - monotonic_ms();
    struct timeval patience = { .tv_sec = MAX(left_ms, 0) / 1000 + 1 };
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(stream, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static int launch(const struct clone_request *request, struct clone_command *command, struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(&command->sandbox, NULL, NULL, &launch, err);
    if (r < 0)
        return r;
    if (request->folder)
        launch.cwd = request->folder;
    STRV_EACH(word, request->argv)
        strv_add(&launch.argv, word);

    int stream = control_open_stream(command->control, err);
    if (stream < 0)
        return stream;
    command->stream = stream;
    limit_waits(stream, request->deadline_ms);
    AUTO_JSON json_t *message = exec_request(&launch, &(struct exec_mode){ .input = request->has_input });
    struct exec_start start;
    r = exec_send(stream, message, &launch.argv, &start, err);
    if (r < 0)
        return r;
    if (start.status != 0)
        return -ENOEXEC;
    command->wants_input = request->has_input;
    return 0;
}

int clone_command_start(const struct sandbox *sandbox, const struct clone_request *request,
                        struct clone_command *command, struct error *err)
{
    AUTO_ERROR struct error cause = { 0 };
    int r = enter_sandbox(sandbox->id, request->deadline_ms, command, &cause);
    if (r >= 0)
        r = launch(request, command, &cause);
    if (r >= 0)
        return 0;
    /* Even if the cause is a refusal, the user's own request was not refused: it failed. */
    return error_set(err, deadline_has_passed(request->deadline_ms) ? -ETIMEDOUT : -EIO, "%s", cause.message);
}

static int lost_command(struct error *err)
{
    return error_set(err, -EPIPE, "the sandbox stopped, or its init lost the command, before that had ended");
}

static int keep(struct buf *kept, struct slice bytes, struct error *err)
{
    if (kept->len + bytes.len > CLONE_OUTPUT_LIMIT)
        return error_set(err, -EFBIG, "the sandbox's command passed its output limit of %d bytes", CLONE_OUTPUT_LIMIT);
    buf_add(kept, bytes.data, bytes.len);
    return 0;
}

static int take_in(struct clone_command *command, int type, struct slice payload, struct error *err)
{
    uint32_t status;
    switch (type) {
    case FRAME_STDOUT:
        return keep(&command->output, payload, err);
    case FRAME_STDERR:
        return keep(&command->errors, payload, err);
    case FRAME_STDIN_DONE:
        command->wants_input = true;
        return 0;
    case FRAME_EXIT:
        if (!slice_take_uint(&payload, sizeof status, &status))
            return lost_command(err);
        command->status = (int)MIN(status, 255);
        command->has_ended = true;
        return 0;
    default:
        return lost_command(err);
    }
}

/* It reads only what is there. Waiting for the rest of a frame would let a sandbox keep us past the deadline. */
int clone_command_receive(struct clone_command *command, int64_t deadline_ms, struct error *err)
{
    int r = wait_until_readable(command->stream, deadline_ms);
    if (r < 0)
        return error_code(err, r, "cannot wait for the sandbox's command");
    ssize_t n = TEMP_FAILURE_RETRY(read(command->stream, buf_reserve(&command->frames, FRAME_CHUNK), FRAME_CHUNK));
    if (n <= 0)
        return lost_command(err);
    buf_commit(&command->frames, (size_t)n);

    struct slice rest = buf_slice(&command->frames);
    while (!command->has_ended) {
        struct slice payload;
        int type = frame_take(&rest, &payload);
        if (type == 0)
            break;
        r = take_in(command, type, payload, err);
        if (r < 0)
            return r;
    }
    buf_consume(&command->frames, command->frames.len - rest.len);
    return 0;
}

void clone_command_send(struct clone_command *command, struct slice bytes)
{
    command->wants_input = false;
    /* If this fails, the stream has ended, and the next receive tells why. */
    frame_send(command->stream, FRAME_STDIN, bytes);
}

void clone_script_words(const char *script, struct strv *argv)
{
    const char *const words[] = { "sh", "-c", script, "sh" };
    TABLE_EACH(word, words)
        strv_add(argv, *word);
}

static int run_to_end(const struct sandbox *sandbox, const struct clone_request *request, struct clone_command *command,
                      struct error *err)
{
    int r = clone_command_start(sandbox, request, command, err);
    if (r < 0)
        return r;
    while (!command->has_ended) {
        r = clone_command_receive(command, request->deadline_ms, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* As after any command: files that other users made go to the host user, and changes to git's settings are noted. */
static void look_after_workspaces(const struct clone_command *command)
{
    AUTO_ERROR struct error problem = { 0 };
    int r = control_call(command->control, CONTROL_OP("settle"), NULL, &problem);
    if (r < 0 && r != -EPIPE)
        error_print(&problem);
    watch_check(&command->sandbox);
}

int clone_run_script_in(const struct sandbox *sandbox, const char *folder, const char *script, int timeout_s,
                        struct buf *output, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 };
    clone_script_words(script, &argv);
    struct clone_request request = {
        .argv = &argv,
        .folder = folder,
        .deadline_ms = monotonic_ms() + timeout_s * 1000L,
    };
    AUTO_CLONE_COMMAND struct clone_command command = CLONE_COMMAND_INIT;
    int r = run_to_end(sandbox, &request, &command, err);
    if (r < 0)
        clone_show_errors(&command.errors);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "the sandbox's command passed its time limit of %d s", timeout_s);
    if (r < 0)
        return r;

    look_after_workspaces(&command);
    if (output)
        buf_add(output, buf_str(&command.output), command.output.len);
    return clone_conclude(command.status, &command.errors, err);
}

int clone_run_script(const struct sandbox *sandbox, const char *script, int timeout_s, struct buf *output,
                     struct error *err)
{
    return clone_run_script_in(sandbox, workspaces_first(&sandbox->settings), script, timeout_s, output, err);
}
