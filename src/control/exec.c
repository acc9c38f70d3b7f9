#include "control/exec.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "control/control.h"
#include "wire/init.h"

void launch_free(struct launch *launch)
{
    strv_free(&launch->argv);
    strv_free(&launch->wrapper);
    json_decref(take_ptr(&launch->env));
    json_decref(take_ptr(&launch->declared));
    json_decref(take_ptr(&launch->workspaces));
}

json_t *exec_request(const struct launch *launch, const struct exec_mode *mode)
{
    return json_pack("{s:s, s:I, s:o, s:s, s:s*, s:b, s:O*, s:b, s:O}", "op", "exec", "argc",
                     (json_int_t)launch->argv.len, "env", json_copy(launch->env), "user", launch->user, "cwd",
                     launch->cwd, "stdin", mode->input, "declared", launch->declared, "logged", mode->logged,
                     "workspaces", launch->workspaces);
}

void exec_add_umask(const struct launch *launch, json_t *request)
{
    /* The mask can be read only by setting it. */
    mode_t mask = umask(0777);
    umask(mask);
    if (!streq(launch->user, launch->sandbox->settings.user.spec))
        mask |= 022;
    json_object_set_new(request, "umask", json_integer(mask));
}

int exec_send(int stream, const json_t *request, const struct strv *argv, struct exec_start *ret, struct error *err)
{
    int r = message_send(stream, request, NULL);
    for (size_t i = 0; r == 0 && i < argv->len; i++)
        r = frame_send(stream, FRAME_ARG, slice_of(argv->items[i]));
    if (r < 0)
        return error_code(err, r, "cannot send the command to the sandbox");

    AUTO_JSON json_t *reply = NULL;
    r = message_receive_reply(stream, "the sandbox", &reply, NULL, err);
    if (r < 0)
        return r;
    *ret = (struct exec_start){ .pid = (int)(json_get_int(reply, "pid") & INT32_MAX),
                                .server = (int)(json_get_int(reply, "server") & INT32_MAX) };
    const char *failure = json_get_str(reply, "failure");
    if (failure) {
        error_format(err, false, 0, "%s", failure);
        ret->status = json_get_int(reply, "status") == 127 ? 127 : 126;
    }
    return 0;
}

static int open_started(int control, const struct launch *launch, const struct exec_mode *mode,
                        struct exec_start *start, struct error *err)
{
    AUTO_CLOSE int stream = control_open_stream(control, err);
    if (stream < 0)
        return stream;
    AUTO_JSON json_t *request = exec_request(launch, mode);
    int r = exec_send(stream, request, &launch->argv, start, err);
    if (r < 0)
        return r;
    return start->status == 0 ? take_fd(&stream) : -ENOEXEC;
}

int exec_open(int control, const struct launch *launch, const struct exec_mode *mode, struct error *err)
{
    return open_started(control, launch, mode, &(struct exec_start){ 0 }, err);
}

int exec_in_background(int control, const struct launch *launch, int log, struct error *err)
{
    struct exec_start start = { 0 };
    int stream = open_started(control, launch, &(struct exec_mode){ .logged = true }, &start, err);
    if (stream < 0)
        return stream;
    AUTO_FDS struct message_fds both = { { stream, fcntl(log, F_DUPFD_CLOEXEC, 0) }, 2 };
    int r = control_call(control, CONTROL_OP("record"), &both, err);
    return r < 0 ? r : start.pid;
}
