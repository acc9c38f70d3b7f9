/*
 * The microVM back end.
 *
 * One child is cloned into new user, mount, pid, network, ipc and uts namespaces, with the sandbox's id map. It makes
 * the tap device and the capture rules, starts the file servers and QEMU, each in a root of its own, and becomes the
 * keeper. So the supervisor reads nothing from the guest, and everything ends when the keeper does.
 */
#include "isolate/vm/vm.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "isolate/cgroup.h"
#include "isolate/vm/disk.h"
#include "isolate/vm/initramfs.h"
#include "isolate/vm/jail.h"
#include "isolate/vm/launcher.h"
#include "linux/oom_score.h"
#include "wire/init.h"

enum {
    BOOT_LIMIT_S = 60, /* nested in another VM on a busy host, a boot takes many times its usual second */
    EMULATED_BOOT_LIMIT_S = 90,
    DISPOSABLE_PATIENCE_MS = INIT_STOP_GRACE_MS + 2500,
    MAX_CPUS = 64,
    MIN_MEMORY_MIB = 192,
    USUAL_MEMORY_MIB = 4096,
};

struct vm_sandbox {
    struct isolate isolate; /* `ended` is the keeper's control socket */
    pid_t keeper;
    int firewall; /* kept open: closing it waits for the kernel's grace period */
    int cgroup_note;
    bool disposable;
};

static void machine_free(struct machine *machine)
{
    vm_host_free(&machine->host);
    sources_close(&machine->sources);
    strv_free(&machine->nodes);
    close_fd(&machine->devices);
    TABLE_EACH(fd, machine->fd)
        close_fd(fd);
}

static int choose_size(struct machine *machine, struct error *err)
{
    const struct isolate_limits *limits = &machine->spec->limits;
    if (limits->processes.firm && limits->processes.value)
        return error_refuse(err, "--pids-limit is for ns isolation; a VM's processes are bounded by its --memory");
    cpu_set_t usable;
    uint64_t cpus = sched_getaffinity(0, sizeof usable, &usable) == 0 ? (uint64_t)CPU_COUNT(&usable) : MAX_CPUS;
    uint64_t wanted = (limits->millicpus.value + 999) / 1000 ?: machine->spec->emulated ? 1 : cpus;
    machine->cpus = (unsigned)MIN(wanted, MIN(cpus, MAX_CPUS));

    uint64_t host_mib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) >> 20;
    uint64_t mib = limits->memory_bytes.value ? limits->memory_bytes.value >> 20 : MIN(host_mib / 2, USUAL_MEMORY_MIB);
    if (mib < MIN_MEMORY_MIB && limits->memory_bytes.firm)
        return error_set(err, -EINVAL, "a VM needs at least %d MiB of memory; raise --memory", MIN_MEMORY_MIB);
    machine->memory_mib = MAX(MIN(mib, host_mib), MIN_MEMORY_MIB);
    return 0;
}

static int choose_watching(struct machine *machine, struct error *err)
{
    const char *setting = env_text(ENV_KITBOX_WATCH);
    machine->watched = !streq(setting, "off");
    if (machine->watched && *setting && !streq(setting, "on"))
        return error_set(err, -EINVAL, "KITBOX_WATCH must be on or off, not '%s'", setting);
    return 0;
}

static int open_files(struct machine *machine, int data, struct error *err)
{
    const struct isolate_spec *spec = machine->spec;
    int *fd = machine->fd;
    fd[FD_KERNEL] = open(machine->host.kernel.image, O_RDONLY | O_CLOEXEC);
    if (fd[FD_KERNEL] < 0)
        return error_errno(err, "cannot open %s", machine->host.kernel.image);
    AUTO_FREE char *disk = path_join(spec->root_dir, ROOT_DISK_FILE);
    int r = fd[FD_INITRAMFS] = initramfs_make(spec, &machine->host.kernel, err);
    if (r >= 0)
        r = fd[FD_ROOT_DISK] = disk_open(&machine->host, data, disk, spec->disposable, err);
    if (r >= 0 && spec->engine_disk)
        r = fd[FD_ENGINE_DISK] = disk_open(&machine->host, data, spec->engine_disk, spec->disposable, err);
    return MIN(r, 0);
}

/* Only root may make device nodes and idmapped mounts, and only from outside. */
static int open_as_root(struct machine *machine, struct error *err)
{
    mode_t usual = umask(022);
    machine->devices = jail_devices(&machine->nodes);
    umask(usual);
    return machine->devices < 0 ? error_code(err, machine->devices, "cannot make the VM's device nodes")
                                : sources_open(machine->spec, &machine->sources, err);
}

static int prepare(struct machine *machine, struct error *err)
{
    const struct isolate_spec *spec = machine->spec;
    strv_add(&machine->nodes, "/dev/null");
    strv_add(&machine->nodes, "/dev/urandom");
    if (!spec->emulated)
        strv_add(&machine->nodes, HOST_KVM);
    STRV_EACH(node, &spec->usb_devices)
        strv_add(&machine->nodes, node);

    int r = vm_host_find(spec->emulated, &machine->host, err) ?: choose_size(machine, err);
    if (r >= 0)
        r = choose_watching(machine, err);
    AUTO_CLOSE int data = r < 0 ? r : dir_open(DIR_DATA, ".", err);
    r = data < 0 ? data : open_files(machine, data, err);
    if (r >= 0 && spec->map.kind == IDMAP_SHIFTED)
        r = open_as_root(machine, err);
    /* The working folder, unlike a descriptor, is carried into the new mount namespace. */
    return r >= 0 && fchdir(data) < 0 ? error_errno(err, "cannot enter the data folder") : r;
}

static int clone_keeper(struct vm_sandbox *vm, const struct isolate_spec *spec, struct error *err)
{
    CLEANUP(machine_free)
    struct machine machine = { .spec = spec, .sources.init = -1, .devices = -1, .watch_stream = -1 };
    TABLE_EACH(fd, machine.fd)
        *fd = -1;
    int r = prepare(&machine, err), pair[2];
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot prepare the sandbox");
    vm->isolate.ended = pair[0];
    vm->isolate.guest_bytes = machine.memory_mib << 20;
    AUTO_CLOSE int inside = pair[1];

    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    vm->keeper = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    if (vm->keeper == 0) {
        close_fd(&vm->isolate.ended);
        message_send_result(inside, launcher_run(&machine, inside, err), err);
        _exit(1);
    }
    return vm->keeper < 0 ? userns_error(negative_errno(), err) : 0;
}

static bool await_keeper(const struct vm_sandbox *vm, int patience_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ vm->isolate.ended, POLLIN }, 1, patience_ms)) > 0;
}

static int await_guest(struct vm_sandbox *vm, const struct isolate_spec *spec, struct error *err)
{
    int control = vm->isolate.ended, r = idmap_apply(&spec->map, vm->keeper, err);
    if (r < 0)
        return r;
    vm->isolate.first = vm->keeper;
    oom_score_set_first(vm->keeper);
    send_with_fds(control, "m", 1, NULL);
    AUTO_FDS struct message_fds fds = { 0 };
    r = message_receive_reply(control, "the VM's first process", NULL, &fds, err);
    if (r < 0 || fds.count < 4)
        return r < 0 ? r : error_set(err, -EMFILE, "too many open files");
    int *const places[] = { &vm->firewall,
                            &vm->isolate.proc,
                            &vm->isolate.listeners.fd[NET_TCP4],
                            &vm->isolate.listeners.fd[NET_DNS4],
                            &vm->isolate.listeners.fd[NET_TCP6],
                            &vm->isolate.listeners.fd[NET_DNS6] };
    for (size_t i = 0; i < MIN(fds.count, ARRAY_LEN(places)); i++)
        *places[i] = take_fd(&fds.fd[i]);

    int limit_s = spec->emulated ? EMULATED_BOOT_LIMIT_S : BOOT_LIMIT_S;
    if (!await_keeper(vm, limit_s * 1000))
        return error_set(err, -ETIMEDOUT, "the VM has not booted within the limit of %d s%s", limit_s,
                         spec->emulated ? "" : "; if KVM does not work here, use --accel tcg or --isolation ns");
    r = message_receive_reply(control, "the VM's keeper", NULL, NULL, err);
    if (r < 0 && !spec->emulated)
        error_format(err, false, 0, "%s; try the kernel from 'kitbox kernel fetch', or --isolation ns", err->message);
    /* A keeper that has stopped reading must not stall the supervisor. */
    return r >= 0 && fcntl(control, F_SETFL, O_NONBLOCK) < 0 ? error_errno(err, "cannot set up the VM's socket") : r;
}

static void release(struct vm_sandbox *vm)
{
    if (vm->keeper > 0) {
        kill(vm->keeper, SIGKILL);
        spawn_wait(vm->keeper);
    }
    if (vm->cgroup_note >= 0) {
        close_fd(&vm->cgroup_note);
        cgroup_sweep();
    }
    TABLE_EACH(fd, vm->isolate.listeners.fd)
        close_fd(fd);
    close_fd(&vm->isolate.ended);
    close_fd(&vm->isolate.proc);
    close_fd(&vm->firewall);
    strv_free(&vm->isolate.shortfalls);
    free(vm);
}

static int vm_start(UNUSED uv_loop_t *loop, const struct isolate_spec *spec, struct isolate **ret, struct error *err)
{
    struct vm_sandbox *vm = xmalloc(sizeof *vm);
    *vm = (struct vm_sandbox){
        .isolate = { .backend = &vm_backend, .listeners = { { -1, -1, -1, -1 } }, .ended = -1, .proc = -1 },
        .firewall = -1,
        .cgroup_note = -1,
        .disposable = spec->disposable,
    };
    /* A guest has whole processors, so only a fraction needs a cgroup. */
    const struct isolate_limits fraction = { .millicpus = spec->limits.millicpus };
    int r = clone_keeper(vm, spec, err);
    if (r >= 0 && fraction.millicpus.value % 1000 != 0)
        r = cgroup_confine(&fraction, vm->keeper, &vm->cgroup_note, &vm->isolate.shortfalls, err);
    if (r >= 0)
        r = await_guest(vm, spec, err);
    if (r < 0)
        release(vm);
    else
        *ret = &vm->isolate;
    return r;
}

static int vm_connect(struct isolate *isolate, struct error *err)
{
    return isolate_open_stream(isolate->ended, err);
}

static int vm_fault(struct isolate *isolate, struct error *err)
{
    return message_receive_reply(isolate->ended, "the VM's keeper", NULL, NULL, err);
}

static int vm_stop(struct isolate *isolate, struct error *err)
{
    struct vm_sandbox *vm = (struct vm_sandbox *)isolate;
    shutdown(isolate->ended, SHUT_WR);
    bool disposable = vm->disposable;
    int r = await_keeper(vm, disposable ? DISPOSABLE_PATIENCE_MS : ISOLATE_VM_STOP_LIMIT_S * 1000)
                ? vm_fault(isolate, err)
                : error_set(err, -ETIMEDOUT, "the VM did not shut down within the limit of %d s, and was cut off",
                            ISOLATE_VM_STOP_LIMIT_S);
    release(vm);
    /* A keeper with nothing to report just hangs up. */
    return r == -EPIPE || disposable ? 0 : r;
}

const struct isolate_backend vm_backend = {
    .start = vm_start,
    .connect = vm_connect,
    .fault = vm_fault,
    .stop = vm_stop,
};
