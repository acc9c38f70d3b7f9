#include "top/keys.h"

#include <curses.h>

#include "base/alloc.h"
#include "sandbox/kitbox.h"
#include "top/board.h"
#include "top/dialog.h"
#include "top/feeds.h"
#include "top/input.h"
#include "top/queries.h"
#include "top/rows.h"
#include "top/task.h"
#include "top/terminal.h"

#define WORD_LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum {
    KEY_CONTROL_L = 12,
    FAR = 1 << 20, /* rows */
    /* The statuses from which a command's output stays on the screen. */
    PAUSE_ALWAYS = 0,
    PAUSE_UNLESS_FINE = 1,
    PAUSE_IF_NOT_RUN = KITBOX_STATUS_FAILED,
};

static void end_stop(const struct task *task, const char *remarks)
{
    const json_t *sandbox = json_object_get(task->argument, "sandbox");
    json_object_del(board.stopping, json_get_text(sandbox, "id"));
    board_say(task->has_failed, "%s %s%s%s", task->has_failed ? "Cannot stop" : "Stopped",
              json_get_text(sandbox, "name"), remarks ? ": " : ".", remarks ?: "");
    feeds_hurry();
}

static void stop(const json_t *sandbox, bool confirmed)
{
    static const struct task_kind stopping = { .work = order_stop, .end = end_stop, .is_action = true };
    json_object_set_new(board.stopping, json_get_text(sandbox, "id"), json_true());
    task_start(&stopping, json_pack("{s:O, s:b}", "sandbox", sandbox, "confirmed", confirmed));
}

static void end_answer(const struct task *task, const char *remarks)
{
    const json_t *request = json_object_get(task->argument, "request");
    const char *done = json_get_bool(task->argument, "allow") ? "Allowed" : "Dismissed";
    AUTO_FREE char *host = rows_host_of(request);
    const char *what = json_get_bool(task->argument, "wholeHost") ? "every request" : "the request";
    board_say(task->has_failed, "%s %s of %s for %s%s%s", task->has_failed ? "Cannot answer" : done, what,
              json_get_text(request, "sandbox"), host, remarks ? ": " : ".", remarks ?: "");
    feeds_hurry();
}

static void answer(const json_t *request, bool allow, bool whole_host)
{
    static const struct task_kind answering = { .work = order_answer, .end = end_answer, .is_action = true };
    board_say(false, "Answering the request of %s...", json_get_text(request, "sandbox"));
    task_start(&answering, json_pack("{s:O, s:b, s:b}", "request", request, "allow", allow, "wholeHost", whole_host));
}

static void run_kitbox(const char *title, const char *const *words, int pause_from)
{
    AUTO_ERROR struct error err = { 0 };
    if (terminal_run(title, words, pause_from, &err) < 0)
        board_say(true, "%s", err.message);
    feeds_hurry();
}

/* A sandbox's own row stands for its latest run while that works, and otherwise for the newest job that can be joined. */
static const json_t *job_to_attach(const json_t *sandbox)
{
    const json_t *latest_job = board_latest_job(sandbox), *found = NULL;
    if (is_running(latest_job) && json_get_bool(latest_job, "attachable"))
        return latest_job;
    JSON_EACH(job, board_jobs_of(sandbox))
        if (is_running(job) && json_get_bool(job, "attachable"))
            found = job;
    return found ?: latest_job;
}

/* These get the selected row's sandbox by its id, since its name may have passed to another meanwhile. */

static void attach(const json_t *sandbox)
{
    const json_t *job = json_object_get(board_selection(), "job") ?: job_to_attach(sandbox);
    const char *name = json_get_text(sandbox, "name"), *id = json_get_text(sandbox, "id");
    if (!job) {
        board_say(false, "%s has no job to attach to. 's' opens a shell.", name);
        return;
    }
    const char *job_id = json_get_text(job, "id");
    AUTO_FREE char *title =
        xasprintf("job %s of %s%s", job_id, name, is_running(job) ? "; Ctrl-P Ctrl-Q detaches" : "");
    if (is_running(job))
        run_kitbox(title, WORD_LIST("attach", id, job_id), PAUSE_UNLESS_FINE);
    else
        run_kitbox(title, WORD_LIST("logs", id, job_id), PAUSE_ALWAYS);
}

static void open_shell(const json_t *sandbox)
{
    static const char shell[] = "command -v bash >/dev/null && exec bash; exec sh";
    AUTO_FREE char *title = xasprintf("a shell in %s", json_get_text(sandbox, "name"));
    run_kitbox(title, WORD_LIST("exec", "-it", json_get_text(sandbox, "id"), "sh", "-c", shell), PAUSE_IF_NOT_RUN);
}

/* The pager ends by itself after a short patch, and the notes on held files come before it. So this always pauses. */
static void show_diff(const json_t *sandbox)
{
    AUTO_FREE char *title = xasprintf("changes of %s", json_get_text(sandbox, "name"));
    run_kitbox(title, WORD_LIST("diff", json_get_text(sandbox, "id")), PAUSE_ALWAYS);
}

static void ask_to_stop(const json_t *sandbox)
{
    const char *name = json_get_text(sandbox, "name");
    if (json_get_bool(board.stopping, json_get_text(sandbox, "id")))
        board_say(false, "%s is being stopped.", name);
    else if (!is_running(sandbox))
        board_say(false, "%s is not running.", name);
    else if (board_count_working(sandbox) > 0 || json_get_bool(sandbox, "ephemeral"))
        board_set_dialog(DIALOG_STOP, sandbox);
    else
        stop(sandbox, false);
}

static void ask_to_allow(const json_t *request)
{
    board_set_dialog(DIALOG_ALLOW, request);
}

static void dismiss(const json_t *request)
{
    answer(request, false, false);
}

static bool act_on_selection(int key)
{
    static const struct {
        int key;
        const char *subject;
        void (*act)(const json_t *subject);
    } actions[] = {
        { '\r', "sandbox", attach },     { 's', "sandbox", open_shell },   { 'd', "sandbox", show_diff },
        { 'z', "sandbox", ask_to_stop }, { 'a', "request", ask_to_allow }, { 'x', "request", dismiss },
    };
    TABLE_EACH(action, actions) {
        if (action->key != key)
            continue;
        const json_t *subject = json_object_get(board_selection(), action->subject);
        if (subject)
            action->act(subject);
        else
            board_say(false, "Select a %s first, with Tab and the arrow keys.", action->subject);
        return true;
    }
    return false;
}

static void press_in_dialog(int key)
{
    const struct dialog *dialog = &board.dialog;
    bool is_yes = key == 'y' || key == 'Y';
    bool widens = key == 'A' && dialog_can_widen();
    bool allows = dialog->kind == DIALOG_ALLOW && (is_yes || widens);
    if (is_yes && dialog->kind == DIALOG_STOP)
        stop(dialog->subject, true);
    else if (allows && dialog->is_readable)
        answer(dialog->subject, true, widens);
    else if (allows)
        board_say(true, "Not allowed: the window is too small to show the request.");
    board_set_dialog(DIALOG_NONE, NULL);
}

static long rows_to_move(int key)
{
    long page = (long)MAX(board.panes[board.focus].height, 1);
    const struct {
        int key;
        long rows;
    } moves[] = {
        { KEY_UP, -1 },      { 'k', -1 },        { KEY_DOWN, 1 }, { 'j', 1 },       { KEY_PPAGE, -page },
        { KEY_NPAGE, page }, { KEY_HOME, -FAR }, { 'g', -FAR },   { KEY_END, FAR }, { 'G', FAR },
    };
    TABLE_EACH(row, moves)
        if (row->key == key)
            return row->rows;
    return 0;
}

bool keys_press(int key)
{
    if (key == KEY_RESIZE)
        return true;
    board_forget_message();
    if (key == '\n' || key == KEY_ENTER)
        key = '\r';

    if (board.dialog.kind != DIALOG_NONE)
        press_in_dialog(key);
    else if (key == 'q')
        return false;
    else if (rows_to_move(key) != 0)
        board_move(rows_to_move(key));
    else if (key == '\t' || key == KEY_BTAB)
        board_switch_pane();
    else if (key == '?' || key == 'h')
        board_set_dialog(DIALOG_HELP, NULL);
    else if (key == 'w')
        run_kitbox("warnings", WORD_LIST("warnings"), PAUSE_ALWAYS);
    else if (key == KEY_CONTROL_L)
        clearok(curscr, true);
    else if (!act_on_selection(key) && key != KEY_ESCAPE)
        board_say(false, "'?' lists the keys.");
    return true;
}
