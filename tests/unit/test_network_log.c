#include "unit.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/log_rate.h"
#include "store/network_log.h"

struct fixture {
    char path[32];
    int dir;
    struct network_log *log;
    struct network_log_reader reader;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = xmalloc(sizeof *fixture);
    *fixture = (struct fixture){ .path = "/tmp/kitbox-log-XXXXXX" };
    assert_non_null(mkdtemp(fixture->path));
    fixture->dir = open_dir_at(AT_FDCWD, fixture->path);
    fixture->log = network_log_open(fixture->dir);
    fixture->reader = NETWORK_LOG_READER(open_dir_at(AT_FDCWD, fixture->path));
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    network_log_close(fixture->log);
    network_log_reader_free(&fixture->reader);
    close_fd(&fixture->dir);
    return remove_tree_at(AT_FDCWD, fixture->path);
}

static bool add(struct fixture *fixture, const char *decision, const char *host, const char *path)
{
    AUTO_JSON json_t *event = json_pack("{s:s, s:s, s:s, s:i, s:s}", "event", "log", "decision", decision, "host", host,
                                        "port", 443, "path", path);
    return network_log_add(fixture->log, event, "runtime");
}

static void append(json_t *entry, void *entries)
{
    json_array_append(entries, entry);
}

static json_t *read_new(struct network_log_reader *reader)
{
    json_t *entries = json_array();
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(network_log_read(reader, append, entries, &err), 0);
    return entries;
}

static void hostile_text_is_cut_and_made_printable(void **state)
{
    struct fixture *fixture = *state;
    AUTO_FREE char *path = xasprintf("/\x1b[2J\n%09000d", 0);
    assert_true(add(fixture, "maybe", "a.test", path));

    AUTO_JSON json_t *entries = read_new(&fixture->reader);
    assert_int_equal(json_array_size(entries), 1);
    const json_t *entry = json_array_get(entries, 0);
    assert_string_equal(json_get_text(entry, "decision"), "deny");
    assert_null(strpbrk(json_get_text(entry, "path"), "\x1b\n"));
    assert_in_range(strlen(json_get_text(entry, "path")), NETWORK_LOG_TEXT_BYTES, NETWORK_LOG_TEXT_BYTES + 10);
}

static void a_flood_hides_neither_new_hosts_nor_the_other_decision(void **state)
{
    struct fixture *fixture = *state;
    json_int_t lost = 0;
    for (int i = 0; i < 10 * LOG_RATE_BURST && lost < 100; i++)
        lost += !add(fixture, "deny", "flood.test", "/");
    assert_int_equal(lost, 100);
    assert_true(add(fixture, "deny", "new.test", "/"));
    for (int i = 0; i < 100; i++)
        assert_true(add(fixture, "allow", "flood.test", "/"));

    network_log_note_drops(fixture->log);
    AUTO_JSON json_t *entries = read_new(&fixture->reader);
    assert_true(json_array_size(entries) > LOG_RATE_BURST);
    assert_int_equal(json_get_int(json_array_get(entries, json_array_size(entries) - 1), "dropped"), lost);
}

static void the_size_is_bounded_and_a_follower_misses_nothing(void **state)
{
    struct fixture *fixture = *state;
    enum {
        ENTRIES = 9000,
        BETWEEN_READS = 1500
    };
    long next = 0;
    for (int i = 1; i <= ENTRIES; i++) {
        AUTO_FREE char *path = xasprintf("%01000d", i);
        assert_true(add(fixture, i % 2 ? "allow" : "deny", "a.test", path));
        AUTO_JSON json_t *entries = i % BETWEEN_READS == 0 ? read_new(&fixture->reader) : NULL;
        JSON_EACH(entry, entries)
            assert_int_equal(strtol(json_get_text(entry, "path"), NULL, 10), ++next);
    }
    assert_int_equal(next, ENTRIES);

    AUTO_LOG_READER struct network_log_reader late = NETWORK_LOG_READER(open_dir_at(AT_FDCWD, fixture->path));
    AUTO_JSON json_t *kept = read_new(&late);
    assert_in_range(json_array_size(kept), NETWORK_LOG_FILE_BYTES / 1200, 2 * NETWORK_LOG_FILE_BYTES / 1000);
    assert_true(network_log_has_wrapped(&late));
}

static void a_torn_line_costs_only_itself(void **state)
{
    struct fixture *fixture = *state;
    const char *left = "{\"format\":1,\"time\":5,\"host\":\"old.test\"}\n{\"format\":1,\"ti";
    assert_int_equal(replace_file_at(fixture->dir, NETWORK_LOG_FILE, slice_of(left), 0600, false), 0);
    assert_true(add(fixture, "deny", "a.test", "/"));
    AUTO_JSON json_t *entries = read_new(&fixture->reader);
    assert_int_equal(json_array_size(entries), 2);

    AUTO_LOG_READER struct network_log_reader recent = NETWORK_LOG_READER(open_dir_at(AT_FDCWD, fixture->path));
    recent.since = 6;
    AUTO_JSON json_t *newer = read_new(&recent);
    assert_int_equal(json_array_size(newer), 1);
    assert_string_equal(json_get_text(json_array_get(newer, 0), "host"), "a.test");
}

static void a_newer_format_is_refused(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(replace_file_at(fixture->dir, NETWORK_LOG_FILE, slice_of("{\"format\":2}\n"), 0600, false), 0);
    AUTO_ERROR struct error err = { 0 };
    assert_true(network_log_read(&fixture->reader, append, NULL, &err) < 0);
    assert_contains(err.message, "newer");
}

#define WITH_LOG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_LOG(hostile_text_is_cut_and_made_printable),
        WITH_LOG(a_flood_hides_neither_new_hosts_nor_the_other_decision),
        WITH_LOG(the_size_is_bounded_and_a_follower_misses_nothing),
        WITH_LOG(a_torn_line_costs_only_itself),
        WITH_LOG(a_newer_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
