#include "supervisor/service_question.h"

#include <fcntl.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/process.h"
#include "base/strv.h"
#include "base/syscalls.h"
#include "supervisor/service_watch.h"

#define PROMPT_VARIABLE "SSH_ASKPASS_PROMPT="

enum {
    PATIENCE_MS = 120000,
    OUTPUT_LIMIT = 64 << 10, /* what a pipe holds, since we read it only at the program's end */
};

struct question {
    pid_t pid; /* 0 once it has been waited for */
    int output;
    struct watch *ended, *deadline;
    void (*answered)(void *context, int result);
    void *context;
};

static bool has_said_yes(const struct question *question, int status)
{
    static char output[OUTPUT_LIMIT];
    ssize_t n = read(question->output, output, sizeof output);
    if (status != 0 || (n < 0 && errno != EAGAIN))
        return false;
    struct slice said = slice_trim((struct slice){ output, (size_t)MAX(n, 0) });
    return said.len == 0 || slice_is_nocase(said, "yes");
}

static void on_ended(void *context)
{
    struct question *question = context;
    int status = spawn_wait(question->pid);
    question->pid = 0;
    question->answered(question->context, has_said_yes(question, status) ? 0 : -EPERM);
}

static void on_deadline(void *context)
{
    const struct question *question = context;
    question->answered(question->context, -ETIMEDOUT);
}

static int start_askpass(struct question *question, const char *text, struct error *err)
{
    AUTO_CLOSE int theirs = -1;
    int r = make_pipe(&question->output, &theirs, err);
    if (r < 0)
        return r;
    /* A process that it leaves behind may keep the pipe open. */
    fcntl(question->output, F_SETFL, O_NONBLOCK);

    AUTO_STRV struct strv env = { 0 };
    strv_add(&env, PROMPT_VARIABLE "confirm");
    for (const char *const *variable = env_all(); *variable; variable++)
        if (!after_prefix(*variable, PROMPT_VARIABLE))
            strv_add(&env, *variable);
    struct spawn spawn = {
        .argv = (const char *const[]){ env_get(ENV_SSH_ASKPASS) ?: "ssh-askpass", text, NULL },
        .env = (const char *const *)env.items,
        .fds = (const int[]){ -1, theirs, -1 },
        .fd_count = 3,
        .new_session = true,
    };
    return spawn_process(&spawn, &question->pid, err);
}

struct question *question_ask(uv_loop_t *loop, const char *text, void (*answered)(void *context, int result),
                              void *context)
{
    CLEANUP(question_close) struct question *question = xmalloc(sizeof *question);
    *question = (struct question){ .output = -1, .answered = answered, .context = context };
    AUTO_ERROR struct error err = { 0 };
    if (start_askpass(question, text, &err) < 0) {
        error_print(&err);
        return NULL;
    }
    int process = sys_pidfd_open(question->pid);
    if (process < 0)
        return NULL;
    question->ended = watch_readable(loop, process, on_ended, question);
    if (!question->ended)
        return NULL;
    question->deadline = watch_timer(loop, PATIENCE_MS, on_deadline, question);
    return take_ptr(&question);
}

void question_close(struct question **question)
{
    struct question *owned = take_ptr(question);
    if (!owned)
        return;
    if (owned->pid > 0) {
        kill(-owned->pid, SIGKILL);
        spawn_wait(owned->pid);
    }
    watch_close(&owned->ended);
    watch_close(&owned->deadline);
    close_fd(&owned->output);
    free(owned);
}
