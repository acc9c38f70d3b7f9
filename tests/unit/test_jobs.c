#include "unit.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/duration.h"
#include "base/env.h"
#include "base/fs.h"
#include "store/job_output.h"
#include "terminal/detach_keys.h"

static void durations_are_read_as_docker_and_timeout_spell_them(UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t ms; /* 0 if it is refused */
    } cases[] = {
        { "90", 90000 },
        { "1.5", 1500 },
        { ".5s", 500 },
        { "250ms", 250 },
        { "2m", 120000 },
        { "1h30m", 5400000 },
        { "1d", 86400000 },
        { "365d", 31536000000 },
        { "366d" },
        { "0" },
        { "0.0001s" },
        { "" },
        { "s" },
        { "1.s" },
        { "1h30" },
        { "1 s" },
        { "-1" },
        { "inf" },
        { "1e3" },
        { "99999999999999999999999999h" },
    };
    TABLE_EACH(each, cases) {
        AUTO_ERROR struct error err = { 0 };
        int64_t ms = 0;
        assert_int_equal(duration_parse("--timeout", each->text, &ms, &err), each->ms ? 0 : -EINVAL);
        assert_int_equal(ms, each->ms);
    }
}

static void only_the_detach_keys_in_their_order_detach(UNUSED void **state)
{
    static const struct {
        const char *keys, *typed, *passed;
        bool detaches;
    } cases[] = {
        { USUAL_DETACH_KEYS, "a\020\021b", "a", true },
        { USUAL_DETACH_KEYS, "\020\020\021", "\020", true },
        { USUAL_DETACH_KEYS, "\020x\021", "\020x\021" },
        { USUAL_DETACH_KEYS, "\021\020\033[A", "\021\020\033[A" },
        { USUAL_DETACH_KEYS, "\033[112;5u\033[57442;1:3u\033[O\033[113;133u", "", true },
        { USUAL_DETACH_KEYS, "\033[112;6u\033[113;5u", "\033[112;6u\033[113;5u" },
        { USUAL_DETACH_KEYS, "\033[112;5u\033[113;5:3ux", "\033[112;5u\033[113;5:3ux" },
        { "Ctrl-],d", "\035\033[100u", "", true },
        { "none", "\020\021", "\020\021" },
    };
    TABLE_EACH(each, cases) {
        AUTO_ERROR struct error err = { 0 };
        CLEANUP(detach_keys_free) struct detach_keys keys = { 0 };
        assert_int_equal(detach_keys_parse(each->keys, &keys, &err), 0);
        AUTO_BUF struct buf passed = { 0 };
        assert_int_equal(detach_keys_feed(&keys, slice_of(each->typed), &passed), each->detaches);
        assert_string_equal(buf_str(&passed), each->passed);
    }
}

/* Notices are put in brackets. */
static char *read_output(struct job_output *reader)
{
    AUTO_BUF struct buf frames = { 0 }, text = { 0 };
    while (job_output_read(reader, &frames) > 0) {
    }
    struct slice rest = buf_slice(&frames), payload;
    for (int type; (type = frame_take(&rest, &payload)) > 0;)
        buf_printf(&text, type == FRAME_NOTICE ? "[%.*s]" : "%.*s", SLICE_ARGS(payload));
    assert_int_equal(rest.len, 0);
    return buf_take(&text);
}

static void output_that_the_disk_refuses_is_told_of(UNUSED void **state)
{
    char folder[] = "/tmp/kitbox-test-XXXXXX";
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, mkdtemp(folder));
    AUTO_JOB_OUTPUT struct job_output writer = job_output_of(dir, 1), reader = job_output_of(dir, 1);
    job_output_write(&writer, FRAME_STDOUT, slice_of("first "));

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 16, usual.rlim_max });
    job_output_write(&writer, FRAME_STDOUT, slice_of("half of it fits"));
    job_output_write(&writer, FRAME_STDERR, slice_of("x"));
    setrlimit(RLIMIT_FSIZE, &usual);
    job_output_write(&writer, FRAME_STDOUT, slice_of(" last"));

    AUTO_FREE char *text = read_output(&reader);
    assert_string_equal(text, "first [16 bytes of output are missing here, since the disk had no room for them] last");
    remove_tree_at(AT_FDCWD, folder);
}

static void an_end_that_the_disk_refuses_is_told_of_once(UNUSED void **state)
{
    char folder[] = "/tmp/kitbox-test-XXXXXX", large[1000] = "";
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, mkdtemp(folder));
    AUTO_JOB_OUTPUT struct job_output writer = job_output_of(dir, 1), reader = job_output_of(dir, 1);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ sizeof large / 2, usual.rlim_max });
    for (int i = 0; i < 20; i++)
        job_output_write(&writer, FRAME_STDOUT, (struct slice){ large, sizeof large });
    setrlimit(RLIMIT_FSIZE, &usual);

    AUTO_BUF struct buf frames = { 0 };
    assert_int_equal(job_output_read(&reader, &frames), 0);
    job_output_tell_of_cut(&reader, &frames);
    assert_true(frames.len > 0);

    job_output_write(&writer, FRAME_STDOUT, slice_of(""));
    AUTO_FREE char *text = read_output(&reader);
    assert_string_equal(text, "[20000 bytes of output are missing here, since the disk had no room for them]");
    buf_free(&frames);
    job_output_tell_of_cut(&reader, &frames);
    assert_int_equal(frames.len, 0);
    remove_tree_at(AT_FDCWD, folder);
}

int main(void)
{
    env_use(environ);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_docker_and_timeout_spell_them),
        cmocka_unit_test(only_the_detach_keys_in_their_order_detach),
        cmocka_unit_test(output_that_the_disk_refuses_is_told_of),
        cmocka_unit_test(an_end_that_the_disk_refuses_is_told_of_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
