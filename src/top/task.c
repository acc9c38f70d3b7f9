#include "top/task.h"

#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "base/ui.h"

/* A child writes lines, each of which is {value} or {remark}. */

enum {
    READ_BYTES = 64 << 10
};

static struct task tasks[TASK_LIMIT];
static size_t task_count;

static int send_line(const char *key, json_t *value)
{
    AUTO_JSON json_t *message = json_pack("{s:o}", key, value);
    AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
    AUTO_FREE char *line = xasprintf("%s\n", text ?: "{}");
    return write_all(HELPER_CHANNEL_FD, line, strlen(line));
}

void task_send(json_t *value)
{
    send_line("value", value);
}

static void send_remark(UNUSED void *context, const char *text)
{
    AUTO_FREE char *printable = text_printable_lines(text);
    send_line("remark", json_string(printable));
}

/* No warning counts as shown, since nobody may be looking. They stay stored, and the dashboard counts them. */
static bool show_nothing(UNUSED void *context, UNUSED const char *lines)
{
    return false;
}

static enum audience no_audience(UNUSED void *context)
{
    return AUDIENCE_NOBODY;
}

/* In a session of its own, a child that holds a sandbox's lock is not stopped by Ctrl-Z. */
static int leave_terminal(int channel)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return negative_errno();
    if (channel != HELPER_CHANNEL_FD && dup3(channel, HELPER_CHANNEL_FD, O_CLOEXEC) < 0)
        return negative_errno();
    closefrom(HELPER_CHANNEL_FD + 1);
    return setsid() < 0 ? negative_errno() : 0;
}

static void reset_signals(void)
{
    /* Ignoring a signal first discards one that the terminal sent while we were still in its group. */
    static const int from_terminal[] = { SIGINT, SIGQUIT, SIGTSTP, SIGHUP };
    TABLE_EACH(number, from_terminal)
        signal(*number, SIG_IGN);
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void run_child(const struct task *task, int channel, pid_t parent)
{
    static const struct ui ui = { .notice = send_remark, .show = show_nothing, .audience = no_audience };
    if (!task->kind->is_action) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
    }
    if (leave_terminal(channel) < 0)
        _exit(EXIT_FAILURE);
    reset_signals();
    setlocale(LC_CTYPE, "C");
    ui_use(&ui);
    struct error err = { 0 };
    int r = task->kind->work(task->argument, &err);
    if (r < 0)
        error_print(&err);
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int fork_child(struct task *task, struct error *err)
{
    if (task_count == TASK_LIMIT)
        return error_set(err, -EBUSY, "%d things are under way already; wait for one to end", TASK_LIMIT);
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    pid_t parent = getpid();
    task->pid = fork();
    if (task->pid < 0)
        return error_errno(err, "cannot start a process");
    if (task->pid == 0)
        run_child(task, theirs, parent);
    task->channel = take_fd(&ours);
    return 0;
}

static void task_free(struct task *task)
{
    json_decref(task->argument);
    close_fd(&task->channel);
    buf_free(&task->unread);
    buf_free(&task->remarks);
}

void task_start(const struct task_kind *kind, json_t *argument)
{
    struct task task = { .kind = kind, .argument = argument, .started_ms = monotonic_ms(), .channel = -1 };
    AUTO_ERROR struct error err = { 0 };
    if (fork_child(&task, &err) == 0) {
        tasks[task_count++] = task;
        return;
    }
    task.has_failed = true;
    if (kind->end)
        kind->end(&task, err.message);
    task_free(&task);
}

const struct task *task_at(size_t index)
{
    return index < task_count ? &tasks[index] : NULL;
}

size_t tasks_watch(struct pollfd watch[static TASK_LIMIT])
{
    for (size_t i = 0; i < task_count; i++)
        watch[i] = (struct pollfd){ .fd = tasks[i].channel, .events = POLLIN };
    return task_count;
}

static void add_remark(struct task *task, const char *text)
{
    buf_printf(&task->remarks, "%s%s", task->remarks.len > 0 ? "\n" : "", text);
}

static void take_lines(struct task *task)
{
    struct slice rest = buf_slice(&task->unread), line;
    while (memchr(rest.data, '\n', rest.len) && slice_take_field(&rest, '\n', &line)) {
        AUTO_JSON json_t *message = json_loadb(line.data, line.len, 0, NULL);
        if (json_get_str(message, "remark"))
            add_remark(task, json_get_str(message, "remark"));
        if (json_object_get(message, "value") && task->kind->take)
            task->kind->take(task, json_object_get(message, "value"));
    }
    buf_consume(&task->unread, task->unread.len - rest.len);
}

/* Tells whether more may come. */
static bool read_some(struct task *task)
{
    ssize_t n = recv(task->channel, buf_reserve(&task->unread, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
    if (n <= 0)
        return n < 0 && (errno == EAGAIN || errno == EINTR);
    buf_commit(&task->unread, (size_t)n);
    take_lines(task);
    return true;
}

static int64_t milliseconds(struct timeval time)
{
    return (int64_t)time.tv_sec * 1000 + time.tv_usec / 1000;
}

static struct task remove_task(size_t index)
{
    struct task task = tasks[index];
    memmove(&tasks[index], &tasks[index + 1], (--task_count - index) * sizeof task);
    return task;
}

/* The channel closes only as the child exits, so this wait is short. */
static void finish(struct task *task)
{
    int status = 0;
    struct rusage usage = { 0 };
    TEMP_FAILURE_RETRY(wait4(task->pid, &status, 0, &usage));
    task->cpu_ms = milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime);
    task->has_failed = status != 0;
    if (WIFSIGNALED(status) || (task->has_failed && task->remarks.len == 0))
        add_remark(task, "a process of the dashboard ended before its work was done");
    if (task->kind->end)
        task->kind->end(task, task->remarks.data);
    task_free(task);
}

void tasks_collect(void)
{
    for (size_t i = 0; i < task_count;) {
        if (read_some(&tasks[i])) {
            i++;
            continue;
        }
        struct task ended = remove_task(i);
        finish(&ended);
    }
}

void tasks_cancel_readers(void)
{
    for (size_t i = task_count; i-- > 0;) {
        if (tasks[i].kind->is_action)
            continue;
        struct task cancelled = remove_task(i);
        kill(cancelled.pid, SIGKILL);
        task_free(&cancelled);
    }
}
