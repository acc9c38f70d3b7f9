/* What a command's relay takes from an init that the sandbox has taken over. */
#include "unit.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/mman.h>

#include "base/env.h"
#include "base/process.h"
#include "base/ui.h"
#include "sandbox/command/relay.h"

enum {
    INPUT_BYTES = 32 << 20,
    BOUND_BYTES = 2 << 20, /* more than a socket and the relay may hold together */
};

struct outcome {
    struct command_end end;
    off_t sent; /* the bytes that `peer` has left unread */
};

static struct outcome follow(void (*peer)(int stream), struct relay_mode mode, int input)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int ours = -1, theirs = -1, unread = memfd_create("unread", MFD_CLOEXEC);
    assert_int_equal(make_socket_pair(&ours, &theirs, &err), 0);
    pid_t pid = fork();
    if (pid == 0) {
        close(ours);
        peer(theirs);
        frame_send_number(theirs, FRAME_EXIT, 7);
        char chunk[FRAME_CHUNK];
        for (ssize_t n; (n = read(theirs, chunk, sizeof chunk)) > 0;)
            (void)!write(unread, chunk, (size_t)n);
        _exit(0);
    }
    close_fd(&theirs);
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct streams streams = { input, null, null };
    struct command_output output;
    struct outcome outcome;
    assert_int_equal(command_output_open(&output, &streams, &err), 0);
    assert_int_equal(relay_follow(ours, &mode, &streams, &output, &outcome.end, &err), 7);
    close_fd(&ours);
    assert_int_equal(spawn_wait(pid), 0);
    outcome.sent = lseek(unread, 0, SEEK_END);
    return outcome;
}

static void read_all_input(int stream)
{
    AUTO_BUF struct buf payload = { 0 };
    while (frame_receive(stream, &payload) == FRAME_STDIN && payload.len > 0)
        frame_send(stream, FRAME_STDIN_DONE, slice_of(""));
}

static void acknowledge_unread_input(int stream)
{
    for (int i = 0; i < INPUT_BYTES / FRAME_CHUNK; i++) {
        frame_send(stream, FRAME_STDIN_DONE, slice_of(""));
        usleep(200);
    }
}

static void input_is_taken_only_as_fast_as_init_reads_it(UNUSED void **state)
{
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(ftruncate(input, INPUT_BYTES), 0);
    follow(read_all_input, (struct relay_mode){ .input = true }, input);
    assert_int_equal(lseek(input, 0, SEEK_CUR), INPUT_BYTES);

    lseek(input, 0, SEEK_SET);
    follow(acknowledge_unread_input, (struct relay_mode){ .input = true }, input);
    assert_in_range(lseek(input, 0, SEEK_CUR), 1, BOUND_BYTES);
}

static void tell_of_many_stops(int stream)
{
    AUTO_BUF struct buf frames = { 0 };
    for (int i = 0; i < BOUND_BYTES / 4; i++)
        frame_add(&frames, FRAME_STOPPED, slice_of(""));
    (void)!write(stream, frames.data, frames.len);
}

static void answers_to_stops_do_not_pile_up(UNUSED void **state)
{
    AUTO_CLOSE int master = -1, terminal = -1;
    assert_int_equal(openpty(&master, &terminal, NULL, NULL, NULL), 0);
    struct outcome outcome = follow(tell_of_many_stops, (struct relay_mode){ true, true }, terminal);
    assert_in_range(outcome.sent, FRAME_MAX_PAYLOAD, BOUND_BYTES);
}

static void speak_for_kitbox(int stream)
{
    frame_send(stream, FRAME_NOTICE, slice_of("nothing has changed"));
    frame_send(stream, FRAME_REPORTED, slice_of(""));
}

static void keep_notice(void *notices, const char *text)
{
    strv_add(notices, text);
}

static void only_a_holder_gives_notices_and_closing_lines(UNUSED void **state)
{
    AUTO_STRV struct strv notices = { 0 };
    const struct ui *usual = ui_current();
    ui_use(&(struct ui){ .notice = keep_notice, .context = &notices });
    assert_false(follow(speak_for_kitbox, (struct relay_mode){ 0 }, -1).end.is_reported);
    assert_int_equal(notices.len, 0);

    struct detach_keys keys = { 0 };
    assert_true(follow(speak_for_kitbox, (struct relay_mode){ .keys = &keys }, -1).end.is_reported);
    assert_true(strv_contains(&notices, "nothing has changed"));
    ui_use(usual);
}

int main(void)
{
    env_use(environ);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_is_taken_only_as_fast_as_init_reads_it),
        cmocka_unit_test(answers_to_stops_do_not_pile_up),
        cmocka_unit_test(only_a_holder_gives_notices_and_closing_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
