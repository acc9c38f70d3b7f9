#include "unit.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "caps/usb.h"
#include "wire/mux.h"

static void ignore(UNUSED struct mux *mux, UNUSED enum mux_type type, UNUSED uint32_t id, UNUSED struct slice payload)
{
}

/* What the host makes of `count` such packets from a guest, for a stream that nobody reads. */
static int host_result(enum mux_type type, struct slice payload, int count)
{
    int channel[2], stream[2], r = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, channel), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream), 0);
    AUTO_CLOSE int ours = channel[0], theirs = channel[1];
    CLEANUP(mux_free) struct mux host = { ours, ignore }, guest = { theirs, ignore };
    assert_true(mux_add(&host, 1, stream[0]));
    for (int i = 0; r == 0 && i < count; i++) {
        mux_send(&guest, type, 1, payload);
        assert_int_equal(mux_turn(&guest, NULL, 0, 0), 0);
        r = mux_turn(&host, NULL, 0, 0);
    }
    close(stream[1]);
    return r;
}

static void a_guest_cannot_make_the_host_keep_more_than_a_window(UNUSED void **state)
{
    static const char bytes[MUX_MAX_PAYLOAD + 1];
    struct slice most = { bytes, MUX_MAX_PAYLOAD };
    assert_int_equal(host_result(MUX_DATA, most, MUX_WINDOW / MUX_MAX_PAYLOAD), 0);
    assert_int_equal(host_result(MUX_DATA, most, 1000), -EPROTO);
    assert_int_equal(host_result(MUX_DATA, (struct slice){ bytes, sizeof bytes }, 1), -EPROTO);
    assert_int_equal(host_result(MUX_CREDIT, (struct slice){ "\0\0\0\1", 4 }, 1), -EPROTO);
    assert_int_equal(host_result(MUX_STOPPED + 1, slice_of(""), 1), -EPROTO);
}

static void assert_found(const char *sysfs, const char *config_text, const char *expected)
{
    AUTO_JSON json_t *config = json_loads(config_text, 0, NULL);
    AUTO_STRV struct strv nodes = { 0 };
    AUTO_ERROR struct error err = { 0 };
    AUTO_FREE char *found = usb_find(sysfs, config, &nodes, &err) < 0 ? xstrdup("error") : strv_join(&nodes, " ");
    assert_string_equal(found, expected);
}

/* requirement: usb-device@1/grant-scoped-to-match */
static void a_grant_matches_its_devices_and_no_others(UNUSED void **state)
{
    static const char *const attributes[] = { "busnum",    "devnum",       "idVendor",
                                              "idProduct", "bDeviceClass", "bInterfaceClass" };
    static const char *const entries[][7] = {
        { "usb1", "1", "1", "1d6b", "0002", "09" },
        { "1-1", "1", "5", "1050", "0407", "00" },
        { "1-10", "1", "12", "1050", "0120", "00" },
        { "1-1:1.0", [6] = "0b" },
        { "1-10:1.0", [6] = "03" },
    };
    char sysfs[] = "/tmp/kitbox-usb-XXXXXX";
    assert_non_null(mkdtemp(sysfs));
    TABLE_EACH(entry, entries) {
        AUTO_FREE char *folder = path_join(sysfs, (*entry)[0]);
        assert_int_equal(make_dirs(folder, 0700), 0);
        for (size_t i = 0; i < ARRAY_LEN(attributes); i++) {
            AUTO_FREE char *path = path_join(folder, attributes[i]), *line = xasprintf("%s\n", (*entry)[i + 1] ?: "");
            assert_int_equal(replace_file_at(AT_FDCWD, path, slice_of(line), 0600, false), 0);
        }
    }
    assert_found(sysfs, "{\"vendorId\": \"1050\", \"productId\": \"0120\"}", "/dev/bus/usb/001/012");
    assert_found(sysfs, "{\"vendorId\": \"1051\", \"productId\": \"0120\"}", "");
    assert_found(sysfs, "{\"class\": \"smart-card\"}", "/dev/bus/usb/001/005");
    assert_found(sysfs, "{\"class\": \"03\"}", "/dev/bus/usb/001/012");
    assert_found(sysfs, "{\"class\": \"09\"}", "");
    assert_found(sysfs, "{\"class\": \"00\"}", "error");
    assert_found(sysfs, "{\"class\": \"toaster\"}", "error");
    assert_int_equal(remove_tree_at(AT_FDCWD, sysfs), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_cannot_make_the_host_keep_more_than_a_window),
        cmocka_unit_test(a_grant_matches_its_devices_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
