#include "base/clock.h"
#include "sandbox/command/relay_state.h"

enum {
    /* Keys are read ahead, so that the detach keys work while the command takes none. */
    TYPED_LIMIT = 1 << 20,
    KEYS_PATIENCE_MS = 1000,
    CONTROL_C = 'C' - '@',
    CONTROL_Z = 'Z' - '@',
};

static bool watches_keys(const struct relay *relay)
{
    return relay->mode->keys && relay->keyboard.mode != KEYBOARD_LINES;
}

void relay_input_begin(struct relay *relay)
{
    const struct relay_mode *mode = relay->mode;
    relay->keyboard.fd =
        (mode->input || mode->is_visitor) && isatty(relay->streams->input) ? relay->streams->input : -1;
    relay->input.may_send_keys = mode->keys && mode->terminal;
    relay->input_ended = !mode->input && relay->keyboard.fd < 0;
    if (relay->keyboard.fd < 0)
        return;
    if (mode->terminal)
        relay->keyboard.mode = KEYBOARD_RAW;
    else if (!mode->input)
        relay->keyboard.mode = KEYBOARD_KEYS;
    relay->is_in_background = !keyboard_claim(&relay->keyboard);
}

int relay_input_source(const struct relay *relay)
{
    if (relay->input_ended || relay->is_in_background || relay->status != STILL_RUNNING)
        return -1;
    /* An init that acknowledges what it has not read must not fill our memory. */
    if (relay->outgoing.len > FRAME_MAX_PAYLOAD && !watches_keys(relay))
        return -1;
    bool has_room = watches_keys(relay) ? relay->input.unsent.len < TYPED_LIMIT
                                        : relay->input.unsent.len == 0 && !relay->input.awaits_done;
    return has_room ? relay->streams->input : -1;
}

static void take_keys(struct relay *relay, struct slice typed)
{
    if (typed_has_key(typed, CONTROL_Z))
        relay->typed_suspend_ms = monotonic_ms();
    /* What a terminal reports, and a key's release, may follow the key. */
    relay->typed_interrupt = typed_has_key(typed, CONTROL_C) || (relay->typed_interrupt && typed.data[0] == '\033');
    if (!watches_keys(relay)) {
        buf_add(&relay->input.unsent, typed.data, typed.len);
        return;
    }
    bool detaches = detach_keys_feed(relay->mode->keys, typed, &relay->input.unsent);
    if (relay->mode->keys->held.len == 0)
        relay->release_keys_ms = 0;
    else if (relay->release_keys_ms == 0)
        relay->release_keys_ms = monotonic_ms() + KEYS_PATIENCE_MS;
    if (!detaches)
        return;
    relay->input.awaits_done = false;
    relay_input_send(relay);
    frame_add(&relay->outgoing, FRAME_DETACH, slice_of(""));
    relay_leave(relay, 0);
    relay->end->how = COMMAND_DETACHED;
}

static void read_terminal(struct relay *relay)
{
    char chunk[FRAME_CHUNK];
    ssize_t n = read(relay->keyboard.fd, chunk, sizeof chunk);
    if (n > 0)
        take_keys(relay, (struct slice){ chunk, (size_t)n });
    else if (n == 0 && isatty(relay->keyboard.fd))
        relay->input_ended = relay->input.owes_end = true;
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        relay_hang_up(relay);
}

int relay_input_read(struct relay *relay, struct error *err)
{
    if (relay->keyboard.fd >= 0) {
        read_terminal(relay);
        return 0;
    }
    ssize_t n = frame_add_read(&relay->outgoing, FRAME_STDIN, relay->streams->input);
    relay->input.awaits_done = n > 0;
    relay->input_ended = relay->input.owes_end = n == 0;
    if (n >= 0 || errno == EAGAIN || errno == EINTR)
        return 0;
    /* A pipe cannot carry the error, and the command must not take a part of its input for the whole. */
    int r = error_errno(err, "the command was killed, since its input cannot be read");
    frame_add_number(&relay->outgoing, FRAME_SIGNAL, SIGKILL);
    return r;
}

void relay_input_send(struct relay *relay)
{
    if (deadline_has_passed(relay->release_keys_ms)) {
        relay->release_keys_ms = 0;
        detach_keys_release(relay->mode->keys, &relay->input.unsent);
    }
    if (relay->mode->input)
        input_flow_send(&relay->input, &relay->outgoing);
    else
        buf_free(&relay->input.unsent);
}
