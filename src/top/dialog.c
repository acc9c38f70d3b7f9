#include "top/dialog.h"

#include <curses.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "top/board.h"
#include "top/rows.h"

static const char help[] = "Up, Down   Select; also k, j, Page Up, Page Down, Home and End\n"
                           "Tab        Go between the sandboxes and the waiting requests\n"
                           "Enter      Attach to the job, or show the output of one that has ended\n"
                           "s          Open a shell in the sandbox, which starts it\n"
                           "d          Show the changes to its workspace\n"
                           "z          Stop it\n"
                           "a          Allow the request, or all of its host\n"
                           "x          Dismiss it\n"
                           "w          Show the warnings\n"
                           "Ctrl-L     Draw the screen again\n"
                           "q          Quit; sandboxes and jobs run on";

/* Nothing is cut: the end of a path can undo its start, as "/.." does. */
static char *describe_request(const json_t *request)
{
    AUTO_FREE char *host = rows_host_of(request);
    const char *rule = json_get_text(request, "rule");
    struct buf text = { 0 };
    buf_printf(&text, "Let %s reach this host?\n%s\nThat adds %s", json_get_text(request, "sandbox"), host, rule);
    if (*json_get_text(request, "note"))
        buf_printf(&text, "\nTake care: it %s.", json_get_text(request, "note"));
    return buf_take(&text);
}

static char *describe_stop(const json_t *sandbox)
{
    size_t working = board_count_working(sandbox);
    return xasprintf("Stop %s? That ends %zu working job%s%s.", json_get_text(sandbox, "name"), working,
                     working == 1 ? "" : "s",
                     json_get_bool(sandbox, "ephemeral") ? ", and removes the sandbox, which was run with --rm" : "");
}

static char *text_of(const struct dialog *dialog)
{
    if (dialog->kind == DIALOG_ALLOW)
        return describe_request(dialog->subject);
    return dialog->kind == DIALOG_STOP ? describe_stop(dialog->subject) : xstrdup(help);
}

bool dialog_can_widen(void)
{
    return board.dialog.kind == DIALOG_ALLOW && *json_get_text(board.dialog.subject, "method");
}

static const char *prompt_of(const struct dialog *dialog)
{
    static const char *const prompts[] = {
        [DIALOG_HELP] = "Any key goes back.",
        [DIALOG_ALLOW] = "y allows it; any other key goes back.",
        [DIALOG_STOP] = "y stops it; any other key goes back.",
    };
    if (!dialog->is_readable)
        return "Too small to show it all.";
    if (dialog_can_widen())
        return "y allows it; A allows all of this host and port; any other key goes back.";
    return prompts[dialog->kind];
}

void dialog_draw(void)
{
    struct dialog *dialog = &board.dialog;
    if (dialog->kind == DIALOG_NONE)
        return;
    struct pen last = pen_start(LINES - 1, false);
    int width = pen_room(&last);
    AUTO_FREE char *text = text_of(dialog);
    AUTO_STRV struct strv lines = { 0 };
    cells_wrap(text, width, &lines);
    dialog->is_readable = (int)lines.len < LINES && width > 1;

    int top = MAX(LINES - 1 - (int)lines.len, 0);
    if (top > 0) {
        pen_start(top - 1, false);
        mvhline(top - 1, 0, '-', COLS);
    }
    for (int y = top; y < LINES - 1; y++) {
        struct pen pen = pen_start(y, false);
        pen_write(&pen, dialog->kind == DIALOG_HELP ? STYLE_PLAIN : STYLE_STRONG, "%s", lines.items[y - top]);
    }
    pen_write(&last, STYLE_NOTABLE, "%s", prompt_of(dialog));
}
