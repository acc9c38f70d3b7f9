/* Makes a command's signals, its Ctrl-C and Ctrl-Z and the loss of its terminal work as those of a local program. */
#include "base/clock.h"
#include "sandbox/command/relay_state.h"

enum {
    /* More than all that can be on its way from a command, through a VM's channel too. */
    IN_FLIGHT_BYTES = 4 << 20,
    MAX_ALLOWANCE = 32 << 20,
    /* For so long after Ctrl-Z, the command's stop is put down to that key. */
    KEY_EFFECT_MS = 10000,
    /* For a command to clean up after its terminal has gone. Then we go, and a sandbox of --rm with us. */
    HANG_UP_GRACE_MS = 10000,
};

int relay_signals_begin(struct relay *relay, struct error *err)
{
    static const int caught[] = { SIGHUP,  SIGINT,   SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT, 0 };
    sigemptyset(&relay->forwarded);
    return signals_catch(&relay->signals, caught, err);
}

void relay_look_past_stall(struct relay *relay)
{
    relay->allowance = MIN(relay->output->waiting.len + IN_FLIGHT_BYTES, MAX_ALLOWANCE);
}

static void forward(struct relay *relay, int number)
{
    frame_add_number(&relay->outgoing, FRAME_SIGNAL, (uint32_t)number);
    sigaddset(&relay->forwarded, number);
    relay_look_past_stall(relay);
}

static void send_size(struct relay *relay)
{
    if (relay->mode->terminal && !relay->has_hung_up)
        frame_add_number(&relay->outgoing, FRAME_RESIZE, terminal_size(relay->streams));
}

void relay_leave(struct relay *relay, int status)
{
    if (relay->status == STILL_RUNNING)
        relay->end->how = COMMAND_LEFT;
    relay->status = status;
    relay->output->is_hurried = true;
}

void relay_hang_up(struct relay *relay)
{
    if (relay->has_hung_up)
        return;
    relay->has_hung_up = true;
    bool reads_terminal = relay->keyboard.fd >= 0 && !relay->input_ended;
    relay->input_ended |= reads_terminal;
    if (relay->mode->outlives_terminal) {
        TABLE_EACH(stream, relay->output->streams)
            stream->is_gone |= stream->is_terminal;
        return;
    }
    relay->input.owes_end |= reads_terminal && !relay->mode->terminal;
    if (sigismember(&relay->signals.set, SIGHUP) != 1)
        return;
    relay->give_up_ms = monotonic_ms() + HANG_UP_GRACE_MS;
    if (sigismember(&relay->forwarded, SIGHUP) != 1)
        forward(relay, SIGHUP);
}

static void take_terminal_back(struct relay *relay)
{
    relay->is_in_background = relay->keyboard.fd >= 0 && !keyboard_claim(&relay->keyboard);
    if (!relay->is_in_background)
        command_output_resume(relay->output);
}

void relay_take_signal(struct relay *relay, int number)
{
    const struct relay_mode *mode = relay->mode;
    if (number == SIGPIPE)
        return;
    if (number == SIGCONT)
        take_terminal_back(relay);
    if (number == SIGWINCH || number == SIGCONT)
        send_size(relay);
    else if (relay->status != STILL_RUNNING && number == SIGTSTP)
        signals_suspend(&relay->signals, false);
    else if (relay->status != STILL_RUNNING || (mode->is_visitor && number == SIGTERM))
        relay_leave(relay, 128 + number);
    else if (number == SIGHUP && mode->outlives_terminal)
        relay_hang_up(relay);
    else if (!relay->has_hung_up || !mode->outlives_terminal)
        forward(relay, number);
}

/*
 * The command has stopped, and so do we, for the user's shell to see. A raw terminal has sent nobody here a signal, so
 * after Ctrl-Z we also stop the script that has called us. Without the key, that would put it at the sandbox's mercy.
 */
void relay_follow_stop(struct relay *relay)
{
    bool is_raw = relay->keyboard.mode == KEYBOARD_RAW && keyboard_controls_us(&relay->keyboard);
    bool was_asked = sigismember(&relay->forwarded, SIGTSTP) == 1;
    bool follows_key = relay->typed_suspend_ms != 0 && monotonic_ms() - relay->typed_suspend_ms < KEY_EFFECT_MS;
    if (relay->keyboard.mode != KEYBOARD_RAW && !was_asked)
        return;
    sigdelset(&relay->forwarded, SIGTSTP);
    relay->typed_suspend_ms = 0;
    if (is_raw || was_asked) {
        command_output_pause(relay->output);
        keyboard_release(&relay->keyboard);
        signals_suspend(&relay->signals, is_raw && follows_key && !was_asked);
        take_terminal_back(relay);
    }
    send_size(relay);
    frame_add_number(&relay->outgoing, FRAME_SIGNAL, SIGCONT);
}

bool relay_was_cut_short(const struct relay *relay)
{
    int number = relay->status - 128;
    return relay->end->timed_out || (number > 0 && number < NSIG && sigismember(&relay->forwarded, number) == 1);
}

/* A shell goes on with its script after Ctrl-C, unless it got the signal itself and its child has died of it. */
void relay_signals_end(struct relay *relay)
{
    bool was_typed = relay->keyboard.mode == KEYBOARD_RAW && relay->typed_interrupt &&
                     keyboard_controls_us(&relay->keyboard) && sigismember(&relay->signals.set, SIGINT) == 1;
    if (relay->status == 128 + SIGINT && (was_typed || sigismember(&relay->forwarded, SIGINT) == 1))
        signals_owe(SIGINT, was_typed);
    signals_release(&relay->signals);
}
