#include "isolate/isolate.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/message.h"
#include "isolate/cgroup.h"
#include "isolate/vm/host.h"

void isolate_spec_add(struct isolate_spec *spec, struct share share)
{
    spec->shares = xreallocarray(spec->shares, spec->share_count + 1, sizeof *spec->shares);
    spec->shares[spec->share_count++] = share;
}

int isolate_choose(const char *name, const char *accel, enum isolation *ret, struct error *err)
{
    if (accel && !streq(accel, "kvm") && !streq(accel, "tcg"))
        return error_set(err, -EINVAL, "--accel is kvm or tcg, not '%s'", accel);
    *ret = ISOLATION_NS;
    if (streq(name, "ns"))
        return accel ? error_set(err, -EINVAL, "--accel is for --isolation vm, not ns") : 0;
    bool automatic = streq(name, "auto");
    if (!automatic && !streq(name, "vm"))
        return error_set(err, -EINVAL, "--isolation is auto, vm or ns, not '%s'", name);

    AUTO_VM_HOST struct vm_host host = { 0 };
    int r = vm_host_find(streq(accel, "tcg"), &host, err);
    if (r == 0 || !automatic || accel) {
        *ret = ISOLATION_VM;
        return r;
    }
    error_clear(err);
    return 0;
}

int isolate_open_stream(int control, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a stream to init");
    AUTO_CLOSE int ours = pair[0];
    AUTO_FDS struct message_fds theirs = { { pair[1] }, 1 };
    int r = send_with_fds(control, "s", 1, &theirs);
    return r < 0 ? error_code(err, r, "the sandbox's init takes no more requests") : take_fd(&ours);
}

void isolate_sweep(void)
{
    cgroup_sweep();
}

bool isolate_spec_has_view(const struct isolate_spec *spec)
{
    for (size_t i = 0; i < spec->share_count; i++)
        if (spec->shares[i].view.changes)
            return true;
    return false;
}
