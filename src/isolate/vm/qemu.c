#include "isolate/vm/qemu.h"

#include <inttypes.h>
#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/vm/exports.h"
#include "isolate/vm/jail.h"
#include "linux/mounts.h"
#include "wire/guest.h"

/* The number that a descriptor of the machine has in QEMU. */
#define NUMBER(which) (3 + (int)(which))

static PRINTF_LIKE(3) void add(struct strv *argv, const char *option, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strv_add(argv, option);
    strv_add_owned(argv, xvasprintf(format, args));
    va_end(args);
}

#ifdef __x86_64__
#define read_counter __builtin_ia32_rdtsc
#else
#define read_counter() 0ULL
#endif

/* The time-stamp counter at one instant of the clock, from the closest of a few readings. */
static void sample(uint64_t *ret_ticks, uint64_t *ret_ns)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        struct timespec now;
        uint64_t before = read_counter();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t spread = read_counter() - before;
        if (spread >= best)
            continue;
        best = spread;
        *ret_ticks = before + spread / 2;
        *ret_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    }
}

/* An emulated guest reads the host's counter, and often hangs if it has to measure that itself. */
static uint64_t counter_khz(void)
{
    uint64_t ticks[2] = { 0 }, ns[2] = { 0 };
    sample(&ticks[0], &ns[0]);
    usleep(3000);
    sample(&ticks[1], &ns[1]);
    return (ticks[1] - ticks[0]) * 1000000 / MAX(ns[1] - ns[0], 1);
}

/*
 * Two parts of the kernel take a seventh of an emulated boot: the self-test of the jitter generator, which only FIPS
 * mode needs, and tracefs, which only a privileged guest can mount.
 */
static char *emulation_options(const struct isolate_spec *spec)
{
    return xasprintf(" tsc_early_khz=%" PRIu64 " tsc=reliable mitigations=off initcall_blacklist=jent_mod_init%s",
                     counter_khz(), spec->privileged ? "" : ",trace_eval_init,tracer_init_tracefs");
}

static void add_processor(struct strv *argv, const struct machine *machine)
{
    bool emulated = machine->spec->emulated;
    add(argv, "-machine", "microvm,memory-backend=ram,rtc=on,pcie=%s", machine->spec->usb_devices.len ? "on" : "off");
    /*
     * A microvm loads the initramfs against the top of the memory below 4 GiB, and leaves no room there for the
     * firmware. The usual one, SeaBIOS, keeps the ACPI tables at that very place, so some sizes of initramfs overwrite
     * them and the guest hangs. qboot keeps them in the first megabyte.
     */
    add(argv, "-bios", HOST_FIRMWARE);
    add(argv, "-accel", "%s", emulated ? "tcg" : "kvm");
    /* x86-64-v2, which current distributions need. Emulating more is slower than doing without. */
    /* With vmx or svm, a guest would reach the host kernel's code for nested VMs. */
    add(argv, "-cpu", "%s", emulated ? "Westmere,+rdrand" : "host,vmx=off,svm=off,pmu=off");
    add(argv, "-smp", "%u", machine->cpus);
    add(argv, "-m", "%" PRIu64, machine->memory_mib);
    add(argv, "-object", "memory-backend-file,id=ram,share=on,align=2M,mem-path=/proc/self/fd/%d,size=%" PRIu64 "M",
        NUMBER(FD_MEMORY), machine->memory_mib);
    add(argv, "-kernel", "/proc/self/fd/%d", NUMBER(FD_KERNEL));
    add(argv, "-initrd", "/proc/self/fd/%d", NUMBER(FD_INITRAMFS));
    AUTO_FREE char *emulation = emulated ? emulation_options(machine->spec) : xstrdup("");
    add(argv, "-append", "console=ttyS0 loglevel=1 panic=-1 oops=panic reboot=t no_timer_check cryptomgr.notests%s",
        emulation);
}

static void add_disk(struct strv *argv, const struct machine *machine, enum machine_fd which, const char *name)
{
    if (machine->fd[which] < 0)
        return;
    add(argv, "-add-fd", "fd=%d,set=%d", NUMBER(which), which);
    add(argv, "-drive",
        "id=%s,file=/dev/fdset/%d,if=none,format=raw,auto-read-only=off,file.locking=off,discard=unmap,werror=stop,"
        "rerror=stop,cache=%s",
        name, which, machine->spec->disposable ? "unsafe" : "writeback");
    add(argv, "-device", "virtio-blk-device,drive=%s,serial=%s", name, name);
}

static void add_devices(struct strv *argv, const struct machine *machine)
{
    add(argv, "-global", "virtio-mmio.force-legacy=false");
    add(argv, "-chardev", "socket,id=console,fd=%d", NUMBER(FD_CONSOLE));
    add(argv, "-serial", "chardev:console");
    add(argv, "-chardev", "socket,id=monitor,fd=%d", NUMBER(FD_MONITOR));
    add(argv, "-mon", "monitor,mode=control");
    add(argv, "-chardev", "socket,id=channel,fd=%d", NUMBER(FD_CHANNEL));
    add(argv, "-device", "virtio-serial-device,max_ports=2");
    add(argv, "-device", "virtserialport,chardev=channel,name=" GUEST_PORT);
    add(argv, "-netdev", "tap,id=net,fd=%d", NUMBER(FD_TAP));
    add(argv, "-device", "virtio-net-device,netdev=net");
    add(argv, "-device", "virtio-balloon-device,free-page-reporting=on");
    add_disk(argv, machine, FD_ROOT_DISK, DISK_ROOT);
    add_disk(argv, machine, FD_ENGINE_DISK, DISK_ENGINE);
    for (enum export_kind kind = 0; kind < EXPORT_KIND_COUNT; kind++) {
        const char *tag = exports_tag(machine->spec, kind);
        if (!tag)
            continue;
        add(argv, "-chardev", "socket,id=%s,fd=%d", tag, NUMBER(FD_EXPORTS + kind));
        add(argv, "-device", "vhost-user-fs-device,chardev=%s,tag=%s", tag, tag);
    }
    if (machine->spec->usb_devices.len > 0)
        add(argv, "-device", "qemu-xhci,p2=%d,p3=%d", ISOLATE_MAX_USB, ISOLATE_MAX_USB);
    STRV_EACH(node, &machine->spec->usb_devices)
        add(argv, "-device", "usb-host,hostdevice=%s", node);
}

static int add_nodes(const struct machine *machine, int jail, struct error *err)
{
    if (machine->devices >= 0)
        return jail_add(jail, machine->devices, "/dev", err);
    int r = 0;
    STRV_EACH(node, &machine->nodes) {
        AUTO_CLOSE int mount = mount_copy(AT_FDCWD, node, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, -1);
        if (r >= 0)
            r = jail_add(jail, mount, node, err);
    }
    return r;
}

/*
 * The file servers share the guest's memory, so it is a file. A memfd gets small pages on most hosts, and a fault for
 * each slows the guest, whereas a tmpfs of our own may ask for huge ones if the kernel has them.
 */
static int make_memory(const struct machine *machine, struct error *err)
{
    AUTO_FREE char *size = xasprintf("%" PRIu64 "m", machine->memory_mib);
    AUTO_CLOSE int folder = mount_new("tmpfs", MOUNT_OPTIONS("size", size, "huge", "always"), MOUNT_INERT);
    if (folder == -EINVAL)
        folder = mount_new("tmpfs", MOUNT_OPTIONS("size", size), MOUNT_INERT);
    if (folder < 0)
        return error_code(err, folder, "cannot make the VM's memory");
    int file = openat(folder, "memory-backend", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return file < 0 ? error_errno(err, "cannot make the VM's memory") : file;
}

int qemu_run(const struct machine *machine, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 };
    static const char *const bare[] = { HOST_QEMU, "-nodefaults", "-no-user-config", "-no-reboot" };
    TABLE_EACH(word, bare)
        strv_add(&argv, *word);
    add(&argv, "-display", "none");
    add(&argv, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    add_processor(&argv, machine);
    add_devices(&argv, machine);

    /* The user's session keyring may hold tickets and keys. Where the call is missing or banned, so is reading them. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        return error_errno(err, "cannot give QEMU a keyring of its own");

    /* An ordinary user's QEMU keeps their ids, by which it may open the devices. Root's must not. */
    const struct idmap *map = &machine->spec->map;
    int r = map->kind == IDMAP_SHIFTED ? idmap_become_root(map, err) : 0;
    AUTO_CLOSE int program = mount_copy(AT_FDCWD, HOST_QEMU, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
    AUTO_CLOSE int memory = r < 0 ? r : make_memory(machine, err);
    AUTO_CLOSE int jail = memory < 0 ? memory : jail_begin(err);
    r = jail < 0 ? jail : jail_add_programs(jail, err);
    /* QEMU finds its modules and firmware by way of the path that it runs from. */
    if (r >= 0)
        r = jail_add(jail, program, HOST_QEMU, err);
    if (r >= 0)
        r = add_nodes(machine, jail, err);
    if (r >= 0)
        r = jail_enter(jail, err) ?: jail_limit(0, err);
    int fds[FD_COUNT];
    for (size_t i = 0; i < FD_COUNT; i++)
        fds[i] = machine->fd[i] < 0 ? machine->fd[FD_CONSOLE] : machine->fd[i];
    fds[FD_MEMORY] = memory;
    return r < 0 ? r : jail_exec(program, (const char *const *)argv.items, fds[FD_CONSOLE], fds, FD_COUNT, err);
}
