#include "isolate/rename/for_vm.h"

#include <linux/filter.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "isolate/ns/confine.h"
#include "isolate/rename/calls.h"

#define HOLD(number)                                                                                                   \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)

static __attribute__((noreturn)) void serve(int channel)
{
    AUTO_FDS struct message_fds fds = { 0 };
    char byte;
    if (receive_with_fds(channel, &byte, 1, &fds) != 1 || fds.count != 1)
        _exit(1);
    struct renames renames = { .notifications = fds.fd[0], .proc = open_dir_at(AT_FDCWD, "/proc"), .for_server = true };
    renames_begin(&renames, -1);
    struct pollfd ready = { .fd = renames.notifications, .events = POLLIN };
    while (TEMP_FAILURE_RETRY(poll(&ready, 1, -1)) > 0 && !(ready.revents & POLLHUP)) {
        struct seccomp_notif held = { 0 };
        if (ioctl(renames.notifications, SECCOMP_IOCTL_NOTIF_RECV, &held) == 0)
            renames_answer(&renames, &held);
    }
    renames_end(&renames);
    _exit(0);
}

int vm_renames_start(struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    /* Before the filter is loaded, which must not hold that process's own renames. */
    long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_errno(err, "cannot start " RENAMES_PROCESS_NAME);
    if (pid == 0) {
        close_fd(&ours);
        serve(theirs);
    }
    /* The server's other filter refuses the calls of other architectures. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        HOLD(SYS_renameat),
        HOLD(SYS_renameat2),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    AUTO_CLOSE int listener = confine_load_patient_filter(&(struct sock_fprog){ ARRAY_LEN(steps), steps });
    if (listener < 0)
        return error_errno(err, "cannot hold the file server's renames");
    r = send_with_fds(ours, "l", 1, &(struct message_fds){ { listener }, 1 });
    return r < 0 ? error_code(err, r, "cannot start " RENAMES_PROCESS_NAME) : 0;
}
