#include "unit.h"

#include "init/qemu_events.h"

#define STOP "{\"timestamp\": {\"seconds\": 1, \"microseconds\": 2}, \"event\": \"STOP\"}\r\n"
#define IO_ERROR(data) "{\"event\": \"BLOCK_IO_ERROR\", \"data\": {" data "}}\r\n"

static enum qemu_trouble trouble_of(const char *lines)
{
    AUTO_BUF struct buf unread = { 0 };
    buf_add_str(&unread, lines);
    return qemu_events_take(&unread);
}

static void a_disk_error_explains_the_stop_that_follows(UNUSED void **state)
{
    assert_int_equal(trouble_of(STOP), QEMU_STOPPED);
    assert_int_equal(trouble_of(IO_ERROR("\"nospace\": false") STOP), QEMU_DISK_FAILED);
    assert_int_equal(trouble_of(IO_ERROR("\"nospace\":true") IO_ERROR("\"nospace\": false") STOP), QEMU_DISK_FULL);
}

static void only_the_fields_count(UNUSED void **state)
{
    assert_int_equal(trouble_of(""), QEMU_NO_TROUBLE);
    assert_int_equal(trouble_of("{\"return\": {}}\r\nnot JSON\n\n[]\n"), QEMU_NO_TROUBLE);
    assert_int_equal(trouble_of("{\"event\": \"OTHER\", \"data\": {\"to\": \"STOP\", \"nospace\": true}}\r\n"),
                     QEMU_NO_TROUBLE);
    assert_int_equal(trouble_of(IO_ERROR("\"action\": \"report\"")), QEMU_NO_TROUBLE);
}

static void half_a_line_waits_for_its_end(UNUSED void **state)
{
    AUTO_BUF struct buf unread = { 0 };
    buf_add_str(&unread, "{\"return\": {}}\r\n{\"event\": \"STOP\"");
    assert_int_equal(qemu_events_take(&unread), QEMU_NO_TROUBLE);
    buf_add_str(&unread, "}\r\n");
    assert_int_equal(qemu_events_take(&unread), QEMU_STOPPED);
    assert_int_equal(unread.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_error_explains_the_stop_that_follows),
        cmocka_unit_test(only_the_fields_count),
        cmocka_unit_test(half_a_line_waits_for_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
