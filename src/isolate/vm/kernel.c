#include "isolate/vm/kernel.h"

#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "init/modules.h"

void kernel_free(struct kernel *kernel)
{
    free(take_ptr(&kernel->image));
    free(take_ptr(&kernel->modules));
    buf_free(&kernel->index);
}

char *kernel_fetched_link(void)
{
    AUTO_FREE char *cache = dir_path(DIR_CACHE);
    return path_join(cache, "kernels-v1/current");
}

int kernel_open(const char *image, struct kernel *ret, struct error *err)
{
    kernel_free(ret);
    ret->image = realpath(image, NULL);
    if (!ret->image || access(ret->image, R_OK) < 0)
        return error_errno(err, "cannot read the kernel %s", image);
    const char *name = strrchr(ret->image, '/'), *dash = strchr(name, '-');
    if (!dash)
        return error_set(err, -EINVAL, "the kernel %s is not named NAME-RELEASE, so its modules cannot be found",
                         image);
    ret->modules = xasprintf("%.*s/../lib/modules/%s", (int)(name - ret->image), ret->image, dash + 1);
    AUTO_FREE char *index = path_join(ret->modules, "modules.dep");
    int r = read_file_at(AT_FDCWD, index, MODULES_INDEX_LIMIT, &ret->index);
    return r < 0 ? error_code(err, r, "cannot read %s, which depmod makes", index) : 0;
}

int kernel_find(struct kernel *ret, struct error *err)
{
    const char *chosen = getenv("KITBOX_KERNEL") ?: "";
    if (*chosen) {
        int r = chosen[0] == '/' ? kernel_open(chosen, ret, err) : error_set(err, -EINVAL, "give an absolute path");
        return r < 0 ? error_wrap(err, r, "KITBOX_KERNEL") : 0;
    }
    struct utsname host;
    uname(&host);
    AUTO_FREE char *fetched = kernel_fetched_link(), *own = xasprintf("/boot/vmlinuz-%s", host.release);
    if (kernel_open(fetched, ret, err) == 0 || kernel_open(own, ret, err) == 0) {
        error_clear(err);
        return 0;
    }
    return error_set(err, -ENOENT, "a VM needs a kernel; 'kitbox kernel fetch' gets the distribution's");
}

void kernel_boot_modules(const struct kernel *kernel, struct strv *paths)
{
    /* In some kernels ext4 needs a crc32c that nothing names as a dependency. */
    static const char *const names[] = { "virtio_mmio",    "virtio_console", "virtio_blk", "virtio_net", "virtiofs",
                                         "virtio_balloon", "crc32c_generic", "ext4",       "overlay" };
    TABLE_EACH(name, names)
        modules_resolve(buf_slice(&kernel->index), slice_of(*name), paths);
}

bool kernel_has_usb(const struct kernel *kernel)
{
    AUTO_FREE char *path = path_join(kernel->modules, "modules.builtin");
    AUTO_BUF struct buf built_in = { 0 };
    read_file_at(AT_FDCWD, path, MODULES_INDEX_LIMIT, &built_in);
    return strstr(buf_str(&kernel->index), "/xhci-pci.ko") || strstr(buf_str(&built_in), "/xhci-pci.ko");
}
