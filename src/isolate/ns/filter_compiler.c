/*
 * Prints the sandbox's seccomp filter as C, at build time, since compiling it takes longer than a whole
 * start.
 *
 * Every call up to those of Linux 5.19 is allowed unless it is listed here. Newer calls, whose risks this
 * table cannot know, give ENOSYS, so that programs fall back. Only the native architecture may call at all.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sched.h> /* glibc 2.35 has no CLONE_NEWTIME */
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/defs.h"

enum {
    LAST_KNOWN_CALL = 450
};

#define DENY SCMP_ACT_ERRNO(EPERM)
#define SET_ID_BITS (S_ISUID | S_ISGID)
#define CREATES (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define NEW_NAMESPACES                                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

/* Kernel surface that a workload has no use for, and keyrings, which are shared with the host user. */
static const char denied[] = " acct add_key bpf delete_module fanotify_init finit_module fsconfig fsmount "
                             "fsopen fspick init_module ioperm iopl"
                             " kexec_file_load kexec_load keyctl lookup_dcookie modify_ldt mount "
                             "mount_setattr move_mount open_by_handle_at"
                             " open_tree perf_event_open pivot_root quotactl quotactl_fd reboot request_key "
                             "setns swapoff swapon syslog umount2"
                             " uselib userfaultfd vhangup ";

/* These carry their arguments in memory, where a filter cannot see them. */
static const char absent[] = " clone3 io_uring_enter io_uring_register io_uring_setup openat2 ";

/* `action` applies when argument `arg` has one of `bits`, and argument `and_arg` one of `and_bits`, if any. */
static const struct flag_rule {
    const char *call;
    uint32_t action;
    unsigned arg;
    uint32_t bits;
    unsigned and_arg;
    uint32_t and_bits;
} flag_rules[] = {
    { "clone", DENY, 0, NEW_NAMESPACES },
    { "unshare", DENY, 0, NEW_NAMESPACES | CLONE_NEWTIME },
    /* A set-id file in a workspace would work on the host. guard.c allows one elsewhere. */
    { "chmod", SCMP_ACT_NOTIFY, 1, SET_ID_BITS },
    { "fchmod", SCMP_ACT_NOTIFY, 1, SET_ID_BITS },
    { "fchmodat", SCMP_ACT_NOTIFY, 2, SET_ID_BITS },
    { "creat", DENY, 1, SET_ID_BITS },
    { "mknod", DENY, 1, SET_ID_BITS },
    { "mknodat", DENY, 2, SET_ID_BITS },
    { "open", DENY, 2, SET_ID_BITS, 1, CREATES },
    { "openat", DENY, 3, SET_ID_BITS, 2, CREATES },
};

static void add(scmp_filter_ctx filter, uint32_t action, int call, unsigned count, const struct scmp_arg_cmp *tests)
{
    int r = seccomp_rule_add_array(filter, action, call, count, tests);
    if (r < 0) {
        fprintf(stderr, "cannot add a rule for system call %d: %s\n", call, strerror(-r));
        exit(1);
    }
}

#define ADD(action, ...)                                                                                               \
    add(filter, action, call, ARRAY_LEN(((struct scmp_arg_cmp[]){ __VA_ARGS__ })),                                     \
        (struct scmp_arg_cmp[]){ __VA_ARGS__ })
#define MASKED(arg, mask, value) SCMP_CMP(arg, SCMP_CMP_MASKED_EQ, mask, value)

static void add_flag_rule(scmp_filter_ctx filter, int call, const struct flag_rule *rule)
{
    ADD(SCMP_ACT_ALLOW, MASKED(rule->arg, rule->bits, 0));
    if (rule->and_bits)
        ADD(SCMP_ACT_ALLOW, MASKED(rule->and_arg, rule->and_bits, 0));
    for (uint32_t bit = 1; bit; bit <<= 1) {
        if ((rule->bits & bit) && !rule->and_bits)
            ADD(rule->action, MASKED(rule->arg, bit, bit));
        for (uint32_t other = 1; other && (rule->bits & bit); other <<= 1)
            if (rule->and_bits & other)
                ADD(rule->action, MASKED(rule->arg, bit, bit), MASKED(rule->and_arg, other, other));
    }
}

/* Other families, such as vsock, reach past a network namespace. */
static void add_socket_rule(scmp_filter_ctx filter, int call)
{
    for (unsigned family = 0; family < AF_MAX; family++) {
        bool allowed = family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        ADD(allowed ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EAFNOSUPPORT), MASKED(0, UINT32_MAX, family));
    }
}

/* Tells the guard who is at work, so that it knows to look after the owners of workspace files. */
static void add_change_user_rule(scmp_filter_ctx filter, int call)
{
    ADD(SCMP_ACT_NOTIFY, SCMP_A0(SCMP_CMP_LE, UINT16_MAX));
    ADD(SCMP_ACT_ALLOW, SCMP_A0(SCMP_CMP_GT, UINT16_MAX));
}

/* allocate.h says why. The modes that take no room go straight through. */
static void add_allocate_rule(scmp_filter_ctx filter, int call)
{
    const uint32_t harmless[] = { FALLOC_FL_PUNCH_HOLE, FALLOC_FL_COLLAPSE_RANGE, FALLOC_FL_INSERT_RANGE };
    uint32_t all = 0;
    TABLE_EACH(mode, harmless) {
        ADD(SCMP_ACT_ALLOW, MASKED(1, *mode, *mode));
        all |= *mode;
    }
    ADD(SCMP_ACT_NOTIFY, MASKED(1, all, 0));
}

/* XFS's older calls for the same, such as RESVSP, work on every filesystem. They alone write 48 bytes with the letter X. */
static void add_ioctl_rule(scmp_filter_ctx filter, int call)
{
    const uint32_t family = _IOC(_IOC_WRITE, 'X', 0, 48), mask = ~(uint32_t)_IOC_NRMASK;
    ADD(SCMP_ACT_ERRNO(ENOTTY), MASKED(1, mask, family));
    for (uint32_t bit = _IOC_NRMASK + 1; bit; bit <<= 1)
        ADD(SCMP_ACT_ALLOW, MASKED(1, bit, ~family & bit));
}

static bool is_listed(const char *list, const char *name)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word) != NULL;
}

static void add_call(scmp_filter_ctx filter, int call, const char *name)
{
    TABLE_EACH(rule, flag_rules) {
        if (streq(rule->call, name)) {
            add_flag_rule(filter, call, rule);
            return;
        }
    }
    if (is_listed(" socket socketpair ", name))
        add_socket_rule(filter, call);
    else if (is_listed(" setuid setreuid setresuid ", name))
        add_change_user_rule(filter, call);
    else if (streq(name, "fallocate"))
        add_allocate_rule(filter, call);
    else if (streq(name, "ioctl"))
        add_ioctl_rule(filter, call);
    else if (!is_listed(absent, name))
        add(filter, is_listed(denied, name) ? DENY : SCMP_ACT_ALLOW, call, 0, NULL);
}

/* What broker_main.c must see. */
static void add_broker_rules(scmp_filter_ctx filter)
{
    enum {
        TYPE_BITS = 0xf,
        PEER_PIDFD = 77, /* SO_PEERPIDFD, from Linux 6.5 on */
    };
    add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0, NULL);
    add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(bind), 0, NULL);
    int call = SCMP_SYS(sendto);
    ADD(SCMP_ACT_NOTIFY, SCMP_A4(SCMP_CMP_NE, 0));

    call = SCMP_SYS(getsockopt);
    ADD(SCMP_ACT_NOTIFY, MASKED(1, UINT32_MAX, SOL_SOCKET), MASKED(2, UINT32_MAX, SO_PEERCRED));
    /* It would name the broker's worker. Programs do without it, as they must on older kernels. */
    ADD(SCMP_ACT_ERRNO(ENOPROTOOPT), MASKED(1, UINT32_MAX, SOL_SOCKET), MASKED(2, UINT32_MAX, PEER_PIDFD));

    const int makers[] = { SCMP_SYS(socket), SCMP_SYS(socketpair) };
    TABLE_EACH(maker, makers) {
        call = *maker;
        ADD(SCMP_ACT_NOTIFY, MASKED(0, UINT32_MAX, AF_UNIX), MASKED(1, TYPE_BITS, SOCK_DGRAM));
        /* In this family it is another name for the same. */
        ADD(SCMP_ACT_NOTIFY, MASKED(0, UINT32_MAX, AF_UNIX), MASKED(1, TYPE_BITS, SOCK_RAW));
    }
}

/* What isolate/rename/calls.c must see. */
static void add_rename_rules(scmp_filter_ctx filter)
{
    const int calls[] = { SCMP_SYS(rename), SCMP_SYS(renameat), SCMP_SYS(renameat2) };
    /* A call that this architecture lacks has a negative number. */
    TABLE_EACH(call, calls)
        if (*call >= 0)
            add(filter, SCMP_ACT_NOTIFY, *call, 0, NULL);
}

static void add_all_calls(scmp_filter_ctx filter)
{
    for (int call = 0; call <= LAST_KNOWN_CALL; call++) {
        AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);
        if (name)
            add_call(filter, call, name);
    }
}

/* Prints a filter's steps, and returns their number. With `falls_through`, what it allows goes on to the next one. */
static size_t print_steps(uint32_t usual_action, void (*add_rules)(scmp_filter_ctx filter), bool falls_through)
{
    scmp_filter_ctx filter = seccomp_api_set(6) < 0 ? NULL : seccomp_init(usual_action);
    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, falls_through ? 1 : 2) < 0)
        exit(1);
    add_rules(filter);
    AUTO_CLOSE int compiled = memfd_create("filter", MFD_CLOEXEC);
    static struct sock_filter steps[BPF_MAXINSNS];
    ssize_t size =
        compiled < 0 || seccomp_export_bpf(filter, compiled) < 0 ? -1 : pread(compiled, steps, sizeof steps, 0);
    if (size <= 0)
        exit(1);
    seccomp_release(filter);

    size_t count = (size_t)size / sizeof *steps;
    for (size_t i = 0; i < count; i++) {
        struct sock_filter step = steps[i];
        if (falls_through && step.code == (BPF_RET | BPF_K) && step.k == SCMP_ACT_ALLOW)
            step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(count - i - 1));
        printf("{ 0x%x, %u, %u, 0x%x },\n", step.code, step.jt, step.jf, step.k);
    }
    return count;
}

/* A process can have only one filter with a listener, so the rules for the broker and for renames are more steps before the usual ones. */
int main(void)
{
    puts("#include <linux/filter.h>\nstatic struct sock_filter steps[] = {");
    size_t extra = print_steps(SCMP_ACT_ALLOW, add_broker_rules, true);
    size_t usual = print_steps(SCMP_ACT_ERRNO(ENOSYS), add_all_calls, false);
    size_t renames = print_steps(SCMP_ACT_ALLOW, add_rename_rules, true);
    printf("};\nconst struct sock_fprog sandbox_filter = { %zu, steps + %zu };\n", usual, extra);
    printf("const struct sock_fprog brokered_filter = { %zu, steps };\n", extra + usual);
    printf("const struct sock_fprog rename_steps = { %zu, steps + %zu };\n", renames, extra + usual);
    return fflush(stdout) != 0;
}
