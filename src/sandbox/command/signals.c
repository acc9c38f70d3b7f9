#include "sandbox/command/signals.h"

#include <sys/signalfd.h>

#include "sandbox/kitbox.h"

static int owed_signal;
static bool is_owed_to_group;

int signals_catch(struct caught_signals *signals, const int *numbers, struct error *err)
{
    sigemptyset(&signals->set);
    for (; *numbers; numbers++) {
        struct sigaction action;
        if (sigaction(*numbers, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals->set, *numbers);
    }
    signals->fd = signalfd(-1, &signals->set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals->fd < 0)
        return error_errno(err, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &signals->set, &signals->usual_mask);
    return 0;
}

int signals_take(const struct caught_signals *signals)
{
    struct signalfd_siginfo info;
    return read(signals->fd, &info, sizeof info) > 0 ? (int)info.ssi_signo : 0;
}

void signals_release(struct caught_signals *signals)
{
    if (signals->fd < 0)
        return;
    while (signals_take(signals) != 0) {
    }
    sigprocmask(SIG_SETMASK, &signals->usual_mask, NULL);
    close_fd(&signals->fd);
}

void signals_suspend(const struct caught_signals *signals, bool whole_group)
{
    if (sigismember(&signals->set, SIGTSTP) != 1)
        return;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(whole_group ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

void signals_owe(int number, bool whole_group)
{
    owed_signal = number;
    is_owed_to_group = whole_group;
}

void kitbox_pass_on_signal(void)
{
    if (owed_signal != 0)
        kill(is_owed_to_group ? 0 : getpid(), owed_signal);
}
