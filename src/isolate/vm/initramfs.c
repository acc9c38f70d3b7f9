#include "isolate/vm/initramfs.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/json.h"
#include "isolate/vm/exports.h"
#include "isolate/vm/unpack.h"
#include "wire/guest.h"

enum {
    FILE_LIMIT = 64 << 20
};

/* The "newc" format of cpio. */
static void add_entry(struct buf *archive, const char *path, mode_t mode, struct slice content)
{
    buf_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0, mode, 0, 1, 0, content.len, 0,
               strlen(path) + 1, 0);
    buf_add(archive, path, strlen(path) + 1);
    buf_add(archive, "\0\0", -archive->len % 4);
    buf_add(archive, content.data, content.len);
    buf_add(archive, "\0\0", -archive->len % 4);
}

/* Without the debugging data, which follows the last segment and is most of the file. */
static struct slice loaded_part(const struct buf *program)
{
    Elf64_Ehdr header = { 0 };
    Elf64_Phdr segment;
    memcpy(&header, buf_str(program), MIN(sizeof header, program->len));
    size_t end = 0;
    for (size_t i = 0, at = header.e_phoff; i < header.e_phnum && at + sizeof segment <= program->len; i++) {
        memcpy(&segment, buf_str(program) + at, sizeof segment);
        end = MAX(end, segment.p_offset + segment.p_filesz);
        at += sizeof segment;
    }
    return (struct slice){ buf_str(program), MIN(end, program->len) };
}

/* A signature is found by the mark at the file's end. An emulated guest takes 20 ms to check one. */
static struct slice unsigned_part(const struct buf *module)
{
    static const char mark[] = "~Module signature appended~\n";
    size_t len = sizeof mark - 1;
    bool marked = module->len > len && memcmp(module->data + module->len - len, mark, len) == 0;
    return (struct slice){ module->data, module->len - (marked ? len : 0) };
}

static int read_module(const char *path, struct buf *content, struct error *err)
{
    int r = read_file_at(AT_FDCWD, path, FILE_LIMIT, content);
    return r < 0 ? error_code(err, r, "cannot read the kernel module %s", path) : 0;
}

static int read_packed_module(const char *path, struct buf *content, struct error *err)
{
    AUTO_BUF struct buf packed = { 0 };
    int r = read_module(path, &packed, err);
    if (r < 0)
        return r;
    r = unpack(buf_slice(&packed), content, err);
    return r < 0 ? error_wrap(err, r, "the kernel module %s", path) : 0;
}

/* The guest tells a compressed module by its name. */
static int add_module(struct buf *archive, const struct kernel *kernel, const char *module, bool emulated,
                      json_t *names, struct error *err)
{
    AUTO_FREE char *listed = path_join(kernel->modules, module);
    const char *suffix = strrchr(listed, '.') ?: "";
    bool packed = !streq(suffix, ".ko");
    AUTO_FREE char *plain = xstrndup(listed, strlen(listed) - (packed ? strlen(suffix) : 0));
    bool has_plain_copy = packed && access(plain, F_OK) == 0;
    bool unpack_here = packed && !has_plain_copy && !kernel_unpacks_modules(kernel);
    const char *path = has_plain_copy || unpack_here ? plain : listed;

    AUTO_BUF struct buf content = { 0 };
    int r = unpack_here ? read_packed_module(listed, &content, err) : read_module(path, &content, err);
    if (r < 0)
        return r;
    /* Plain copies come from `kernel fetch`, and a distribution's kernel demands no signature in a VM. */
    add_entry(archive, strrchr(path, '/'), S_IFREG | 0644,
              emulated && has_plain_copy ? unsigned_part(&content) : buf_slice(&content));
    json_array_append_new(names, json_string(strrchr(path, '/')));
    return 0;
}

static int add_modules(struct buf *archive, const struct kernel *kernel, const struct isolate_spec *spec, json_t *names,
                       struct error *err)
{
    bool loads_more = spec->engine_disk || spec->usb_devices.len > 0;
    int r = loads_more ? kernel_check_later_modules(kernel, err) : 0;
    AUTO_STRV struct strv modules = { 0 };
    kernel_boot_modules(kernel, &modules);
    STRV_EACH(module, &modules)
        if (r >= 0)
            r = add_module(archive, kernel, module, spec->emulated, names, err);
    return r;
}

static json_t *describe_shares(const struct isolate_spec *spec)
{
    json_t *shares = json_array();
    for (const struct share *share = spec->shares; share < spec->shares + spec->share_count; share++)
        json_array_append_new(shares, json_pack("{s:s, s:b, s:s*, s:I, s:i}", "target", share->target, "readOnly",
                                                share->read_only, "export", exports_tag_of(share), "size",
                                                (json_int_t)MIN(share->size, INT64_MAX), "mode", share->mode));
    return shares;
}

int initramfs_make(const struct isolate_spec *spec, const struct kernel *kernel, struct error *err)
{
    AUTO_BUF struct buf archive = { 0 }, program = { 0 };
    AUTO_FREE char *init = dir_program("kitbox-init");
    int r = read_file_at(AT_FDCWD, init, FILE_LIMIT, &program);
    if (r < 0)
        return error_code(err, r, "cannot read %s", init);
    add_entry(&archive, GUEST_INIT, S_IFREG | 0755, loaded_part(&program));
    add_entry(&archive, GUEST_MODPROBE, S_IFLNK | 0777, slice_of(GUEST_INIT));

    AUTO_JSON json_t *config =
        json_pack("{s:[], s:s, s:s, s:i, s:i, s:b, s:b, s:b, s:i, s:b, s:o}", "modules", "hostname", spec->hostname,
                  "home", spec->home, "uid", spec->map.uid.user, "gid", spec->map.gid.user, "privileged",
                  spec->privileged, "disposable", spec->disposable, "engine", spec->engine_disk != NULL, "usb",
                  (int)spec->usb_devices.len, "hostPrograms", spec->host_programs, "shares", describe_shares(spec));
    if (json_array_size(json_object_get(config, "shares")) != spec->share_count)
        return error_set(err, -EINVAL, "the path of a mount is not UTF-8; rename it");
    r = add_modules(&archive, kernel, spec, json_object_get(config, "modules"), err);
    if (r < 0)
        return r;
    AUTO_FREE char *text = json_canonical(config);
    add_entry(&archive, GUEST_CONFIG, S_IFREG | 0600, slice_of(text));
    add_entry(&archive, "TRAILER!!!", 0, slice_of(""));

    AUTO_CLOSE int file = memfd_create("initramfs", MFD_CLOEXEC);
    r = file < 0 ? negative_errno() : write_all(file, archive.data, archive.len);
    return r < 0 ? error_code(err, r, "cannot make the VM's initramfs") : take_fd(&file);
}
