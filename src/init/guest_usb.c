/* A guest has no udev, and no device comes after the boot, so drivers and owners are seen to once. */
#include <glob.h>

#include "base/clock.h"
#include "base/fs.h"
#include "init/guest.h"
#include "linux/modules.h"

enum {
    PATIENCE_MS = 10000
};

static void match(const char *pattern, glob_t *found)
{
    globfree(found);
    *found = (glob_t){ 0 };
    glob(pattern, GLOB_BRACE, NULL, found);
}

static void load_drivers(int modules, const char *pattern)
{
    CLEANUP(globfree) glob_t found = { 0 };
    match(pattern, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_BUF struct buf text = { 0 };
        read_file_at(AT_FDCWD, found.gl_pathv[i], 4096, &text);
        AUTO_FREE char *alias = slice_dup(slice_trim(buf_slice(&text)));
        modules_probe(modules, alias);
    }
}

int guest_usb(const json_t *config, struct error *err)
{
    size_t expected = (size_t)json_get_int(config, "usb");
    AUTO_CLOSE int modules = expected > 0 ? open_dir_at(AT_FDCWD, GUEST_MODULES) : -1;
    if (expected == 0)
        return 0;
    modules_probe(modules, "xhci_pci");
    /* The first interface of each device. Those of the controller's own hubs are on port 0. */
    CLEANUP(globfree) glob_t found = { 0 };
    for (int64_t deadline = monotonic_ms() + PATIENCE_MS; found.gl_pathc < expected; usleep(10000)) {
        if (monotonic_ms() > deadline)
            return error_set(err, -ENODEV, "only %zu of %zu USB devices have appeared", found.gl_pathc, expected);
        match("/sys/bus/usb/devices/*-[1-9]*:*.0", &found);
    }
    load_drivers(modules, "/sys/bus/usb/devices/*:*/modalias");
    load_drivers(modules, "/sys/bus/hid/devices/*/modalias");
    match("/dev/{bus/usb/*/*," GUEST_USB_NODES "}", &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (chown(found.gl_pathv[i], (uid_t)json_get_int(config, "uid"), (gid_t)json_get_int(config, "gid")) < 0)
            return error_errno(err, "cannot give %s to the user", found.gl_pathv[i]);
    return 0;
}
