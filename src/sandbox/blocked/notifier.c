#include "sandbox/blocked/notifier.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/env.h"
#include "control/control.h"

#define OSC "\033]"
#define ST "\033\\"

enum {
    NEWS_BYTES = 1024,
};

enum sequence {
    SEQUENCE_NONE,
    SEQUENCE_OSC_9,
    SEQUENCE_OSC_99,
    SEQUENCE_OSC_777,
};

struct style {
    const char *name;
    enum sequence sequence;
    bool rings; /* since the sequence may not be understood. The desktop is then told too */
};

/* By KITBOX_NOTIFY. */
static const struct style chosen_styles[] = {
    { "off", SEQUENCE_NONE, false },   { "desktop", SEQUENCE_NONE, false }, { "bell", SEQUENCE_NONE, true },
    { "osc9", SEQUENCE_OSC_9, false }, { "osc99", SEQUENCE_OSC_99, false }, { "osc777", SEQUENCE_OSC_777, false },
};

/* By the start of TERM, which alone is true of the innermost terminal: the other variables are inherited from outer ones. */
static const struct style term_styles[] = {
    { "xterm-kitty", SEQUENCE_OSC_99, false },
    { "xterm-ghostty", SEQUENCE_OSC_777, false },
    { "foot", SEQUENCE_OSC_777, false },
    { "wezterm", SEQUENCE_OSC_777, false },
    { "rxvt", SEQUENCE_OSC_777, true },
    { "tmux", SEQUENCE_OSC_9, true },
    /* These might print the text of a sequence that they do not know. */
    { "screen", SEQUENCE_NONE, true },
    { "linux", SEQUENCE_NONE, true },
    { "dumb", SEQUENCE_NONE, true },
    { "vt1", SEQUENCE_NONE, true },
    { "vt2", SEQUENCE_NONE, true },
};

/* By TERM_PROGRAM, for terminals that call themselves xterm. */
static const struct style program_styles[] = {
    { "iTerm.app", SEQUENCE_OSC_9, false },
    { "WezTerm", SEQUENCE_OSC_777, false },
    { "ghostty", SEQUENCE_OSC_777, false },
};

static const struct style usual_style = { "", SEQUENCE_OSC_9, true };

struct notifier {
    int socket;
    struct style style;
    bool in_tmux;
};

bool notifier_is_off(void)
{
    return streq(env_get(ENV_KITBOX_NOTIFY), "off");
}

static bool is_in_tmux(void)
{
    const char *term = env_text(ENV_TERM);
    return after_prefix(term, "tmux") || streq(env_get(ENV_TERM_PROGRAM), "tmux");
}

static struct style choose_style(void)
{
    const char *choice = env_nonempty(ENV_KITBOX_NOTIFY);
    TABLE_EACH(style, chosen_styles)
        if (streq(style->name, choice))
            return *style;
    if (choice)
        notice("KITBOX_NOTIFY takes off, desktop, bell, osc9, osc99 or osc777, so '%s' is ignored", choice);
    if (is_in_tmux())
        return usual_style;
    TABLE_EACH(style, term_styles)
        if (after_prefix(env_text(ENV_TERM), style->name))
            return *style;
    TABLE_EACH(style, program_styles)
        if (streq(env_get(ENV_TERM_PROGRAM), style->name))
            return *style;
    return usual_style;
}

/* Returns our end of the socket, or a negative errno. The reply is not awaited: a command is worth more than its news. */
static int subscribe(const struct sandbox *sandbox, bool suffices, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return negative_errno();
    AUTO_CLOSE int ours = pair[0];
    AUTO_FDS struct message_fds theirs = { { pair[1] }, 1 };
    int r = control_send(control, json_pack("{s:s, s:b}", "op", "news", "suffices", suffices), &theirs, err);
    return r < 0 ? r : take_fd(&ours);
}

struct notifier *notifier_open(const struct sandbox *sandbox)
{
    struct notifier notifier = { .style = choose_style(), .in_tmux = is_in_tmux() };
    if (streq(notifier.style.name, "desktop"))
        return NULL;
    /* Nobody may be looking at a session of tmux, and by default it passes no sequence on. */
    bool suffices = notifier_is_off() || (!notifier.style.rings && !notifier.in_tmux);
    AUTO_ERROR struct error ignored = { 0 };
    notifier.socket = subscribe(sandbox, suffices, &ignored);
    if (notifier.socket < 0)
        return NULL;
    struct notifier *result = xmalloc(sizeof *result);
    *result = notifier;
    return result;
}

int notifier_fd(const struct notifier *notifier)
{
    return notifier ? notifier->socket : -1;
}

char *notifier_plain_text(struct slice text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .,:_+-[]";
    char *copy = slice_dup(text);
    for (char *at = copy; *at; at++)
        if (!strchr(plain, *at))
            *at = '?';
    return copy;
}

static char *make_sequence(enum sequence sequence, const char *text)
{
    if (sequence == SEQUENCE_OSC_777)
        return xasprintf(OSC "777;notify;" NOTIFIER_TITLE ";%s" ST, text);
    return xasprintf(OSC "%s;kitbox: %s" ST, sequence == SEQUENCE_OSC_99 ? "99;" : "9", text);
}

static void add_through_tmux(const char *sequence, struct buf *out)
{
    buf_add_str(out, "\033Ptmux;");
    for (const char *at = sequence; *at; at++) {
        if (*at == '\033')
            buf_add_char(out, *at);
        buf_add_char(out, *at);
    }
    buf_add_str(out, ST);
}

static void add_notification(const struct notifier *notifier, struct slice news, struct buf *out)
{
    if (notifier->style.sequence != SEQUENCE_NONE) {
        AUTO_FREE char *text = notifier_plain_text(news);
        AUTO_FREE char *sequence = make_sequence(notifier->style.sequence, text);
        if (notifier->in_tmux)
            add_through_tmux(sequence, out);
        else
            buf_add_str(out, sequence);
    }
    if (notifier->style.rings)
        buf_add_char(out, '\a');
}

void notifier_take(struct notifier *notifier, struct buf *out)
{
    if (notifier_fd(notifier) < 0)
        return;
    char news[NEWS_BYTES];
    ssize_t n = recv(notifier->socket, news, sizeof news, 0);
    if (n > 0)
        add_notification(notifier, (struct slice){ news, (size_t)n }, out);
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        close_fd(&notifier->socket);
}

void notifier_close(struct notifier **notifier)
{
    AUTO_FREE struct notifier *owned = take_ptr(notifier);
    if (owned)
        close_fd(&owned->socket);
}
