#include "isolate/vm/kernel.h"

#include <ctype.h>
#include <elf.h>
#include <glob.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "isolate/vm/unpack.h"
#include "linux/modules.h"

#define SYSTEM_MODULES "/usr/lib/modules"
#define OLDEST_RELEASE "5.13" /* the first to know all the options with which a guest mounts its disks */

static const struct {
    const char *name;
    bool essential;
} boot_drivers[] = {
    { "virtio_mmio", true }, { "virtio_console", true },  { "virtio_blk", true },      { "virtio_net", true },
    { "virtiofs", true },    { "virtio_balloon", false }, { "crc32c_generic", false }, /* in some kernels ext4 needs it, although nothing names it as a dependency */
    { "ext4", true },        { "overlay", true },
};

void kernel_free(struct kernel *kernel)
{
    free(take_ptr(&kernel->image));
    free(take_ptr(&kernel->modules));
    free(take_ptr(&kernel->release));
    buf_free(&kernel->index);
    buf_free(&kernel->built_in);
    buf_free(&kernel->config);
}

char *kernel_fetched_link(void)
{
    AUTO_FREE char *cache = dir_path(DIR_CACHE);
    return path_join(cache, "kernels-v1/current");
}

bool kernel_can_fetch(void)
{
    return access("/usr/bin/apt-get", X_OK) == 0 && access("/usr/bin/dpkg-deb", X_OK) == 0;
}

const char *kernel_remedy(void)
{
    if (kernel_can_fetch())
        return "'kitbox kernel fetch' gets the distribution's";
    return "install the distribution's (kernel-core on Fedora, linux on Arch), which need not be the one that runs, "
           "or name one in KITBOX_KERNEL";
}

/*
 * A packed image states its release (see the kernel's x86 boot protocol), and its name need not: Arch has
 * /boot/vmlinuz-linux. An ELF image has only its name, NAME-RELEASE.
 */
static int read_release(const char *image, char **ret, struct error *err)
{
    enum {
        MAGIC = 0x202,
        VERSION_POINTER = 0x20e,
        VERSION_BASE = 0x200
    };
    unsigned char header[VERSION_POINTER + 2] = { 0 };
    AUTO_CLOSE int file = open(image, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || read(file, header, sizeof header) < 0)
        return error_errno(err, "cannot read the kernel %s", image);
    if (memcmp(header, ELFMAG, SELFMAG) == 0) {
        const char *dash = strchr(strrchr(image, '/'), '-');
        *ret = xstrdup(dash ? dash + 1 : "");
        return 0;
    }
    char version[128] = "";
    off_t at = VERSION_BASE + (header[VERSION_POINTER] | header[VERSION_POINTER + 1] << 8);
    if (memcmp(header + MAGIC, "HdrS", 4) != 0 || pread(file, version, sizeof version - 1, at) < 0)
        return error_set(err, -ENOEXEC, "%s is no x86 kernel", image);
    *ret = xstrndup(version, strcspn(version, " "));
    return 0;
}

static int read_beside_modules(const struct kernel *kernel, const char *name, struct buf *out)
{
    AUTO_FREE char *path = path_join(kernel->modules, name);
    return read_file_at(AT_FDCWD, path, MODULES_INDEX_LIMIT, out);
}

static int find_modules(struct kernel *kernel, const char *folder, const char *release, struct error *err)
{
    AUTO_STRV struct strv places = { 0 };
    strv_add(&places, folder);
    strv_add_owned(&places, xasprintf("%s/../lib/modules/%s", folder, release));
    strv_add_owned(&places, xasprintf("%s/../usr/lib/modules/%s", folder, release));
    STRV_EACH(place, &places) {
        free(kernel->modules);
        kernel->modules = xstrdup(place);
        int r = read_beside_modules(kernel, "modules.dep", &kernel->index);
        if (r == 0)
            return 0;
        if (r != -ENOENT)
            return error_code(err, r, "cannot read %s/modules.dep", place);
    }
    return error_set(err, -ENODATA, "the kernel %s has no modules.dep, which depmod makes, beside it or in %s",
                     kernel->image, places.items[1]);
}

static bool has_driver(const struct kernel *kernel, const char *name)
{
    AUTO_STRV struct strv paths = { 0 };
    return modules_resolve(buf_slice(&kernel->built_in), slice_of(name), &paths) ||
           modules_resolve(buf_slice(&kernel->index), slice_of(name), &paths);
}

static int check_drivers(const struct kernel *kernel, struct error *err)
{
    AUTO_STRV struct strv missing = { 0 };
    TABLE_EACH(driver, boot_drivers)
        if (driver->essential && !has_driver(kernel, driver->name))
            strv_add(&missing, driver->name);
    if (missing.len == 0)
        return 0;
    AUTO_FREE char *names = strv_join(&missing, ", ");
    return error_set(err, -ENOTSUP, "the kernel %s lacks drivers that a guest needs (%s)", kernel->image, names);
}

static int check_module_files(const struct kernel *kernel, struct error *err)
{
    AUTO_STRV struct strv modules = { 0 };
    kernel_boot_modules(kernel, &modules);
    bool host_unpacks = !kernel_unpacks_modules(kernel);
    STRV_EACH(module, &modules) {
        AUTO_FREE char *path = path_join(kernel->modules, module);
        if (access(path, R_OK) < 0)
            return error_errno(err, "cannot read the kernel module %s", path);
        if (host_unpacks && unpack_check_tool(path, err) < 0)
            return error_wrap(err, -ENOTSUP, "the kernel module %s", path);
    }
    return 0;
}

int kernel_open(const char *image, struct kernel *ret, struct error *err)
{
    kernel_free(ret);
    ret->image = realpath(image, NULL);
    if (!ret->image)
        return error_errno(err, "cannot read the kernel %s", image);
    int r = read_release(ret->image, &ret->release, err);
    if (r < 0)
        return r;
    const char *release = ret->release;
    AUTO_FREE char *folder = xstrndup(ret->image, (size_t)(strrchr(ret->image, '/') - ret->image));
    r = find_modules(ret, folder, release, err);
    if (r < 0)
        return r;
    if (isdigit((unsigned char)release[0]) && strverscmp(release, OLDEST_RELEASE) < 0)
        return error_set(err, -ENOTSUP, "the kernel %s is older than Linux " OLDEST_RELEASE, ret->image);

    read_beside_modules(ret, "modules.builtin", &ret->built_in);
    AUTO_FREE char *config = xasprintf("%s/config-%s", folder, release);
    if (read_beside_modules(ret, "config", &ret->config) < 0)
        read_file_at(AT_FDCWD, config, MODULES_INDEX_LIMIT, &ret->config);
    r = check_drivers(ret, err);
    return r < 0 ? r : check_module_files(ret, err);
}

static int by_newest(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

static void add_matches(const char *pattern, struct strv *images)
{
    CLEANUP(globfree) glob_t found = { 0 };
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_newest);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strv_add(images, found.gl_pathv[i]);
}

/* The running kernel may have no files: an upgrade on Arch deletes them, and WSL2's lies on the Windows side. */
static void list_candidates(struct strv *images)
{
    struct utsname host;
    uname(&host);
    strv_add_owned(images, kernel_fetched_link());
    strv_add_owned(images, xasprintf(SYSTEM_MODULES "/%s/vmlinuz", host.release));
    strv_add_owned(images, xasprintf("/boot/vmlinuz-%s", host.release));
    add_matches(SYSTEM_MODULES "/*/vmlinuz", images);
    add_matches("/boot/vmlinuz-*", images);
}

static int find_installed(struct kernel *ret, struct error *err)
{
    AUTO_STRV struct strv images = { 0 };
    list_candidates(&images);
    AUTO_ERROR struct error first = { 0 }, later = { 0 };
    STRV_EACH(image, &images)
        if (access(image, F_OK) == 0 && kernel_open(image, ret, first.message ? &later : &first) == 0)
            return 0;
    return error_set(err, -ENOENT, "a VM needs a kernel, and %s; %s", first.message ?: "this host has none",
                     kernel_remedy());
}

int kernel_find(struct kernel *ret, struct error *err)
{
    const char *chosen = env_text(ENV_KITBOX_KERNEL);
    if (!*chosen)
        return find_installed(ret, err);
    if (chosen[0] != '/')
        return error_set(err, -EINVAL, "KITBOX_KERNEL: give an absolute path");
    int r = kernel_open(chosen, ret, err);
    return r < 0 ? error_wrap(err, r, "KITBOX_KERNEL") : 0;
}

void kernel_boot_modules(const struct kernel *kernel, struct strv *paths)
{
    TABLE_EACH(driver, boot_drivers)
        modules_resolve(buf_slice(&kernel->index), slice_of(driver->name), paths);
}

bool kernel_has_usb(const struct kernel *kernel)
{
    return has_driver(kernel, "xhci_pci");
}

bool kernel_has_option(const struct kernel *kernel, const char *option)
{
    AUTO_FREE char *line = xasprintf("\n%s=y", option);
    return strstr(buf_str(&kernel->config), line);
}

bool kernel_unpacks_modules(const struct kernel *kernel)
{
    return kernel_has_option(kernel, "CONFIG_MODULE_DECOMPRESS");
}

int kernel_check_later_modules(const struct kernel *kernel, struct error *err)
{
    bool compressed = strstr(buf_str(&kernel->index), ".ko.");
    if (!compressed || kernel->config.len == 0 || kernel_unpacks_modules(kernel))
        return 0;
    return error_set(err, -ENOTSUP,
                     "the kernel %s cannot load its own compressed modules, which Docker and USB need; name one that "
                     "is built with CONFIG_MODULE_DECOMPRESS in KITBOX_KERNEL",
                     kernel->image);
}
