#include "isolate/isolate.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/message.h"
#include "isolate/ns/cgroup.h"
#include "isolate/ns/ns.h"
#include "isolate/vm/host.h"
#include "isolate/vm/vm.h"

void isolate_spec_add(struct isolate_spec *spec, struct isolate_share share)
{
    spec->shares = xreallocarray(spec->shares, spec->share_count + 1, sizeof *spec->shares);
    spec->shares[spec->share_count++] = share;
}

void isolate_spec_free(struct isolate_spec *spec)
{
    for (size_t i = 0; i < spec->share_count; i++) {
        free(spec->shares[i].source);
        free(spec->shares[i].target);
        for (size_t k = 0; k < spec->shares[i].cover_count; k++)
            free(spec->shares[i].covers[k].path);
        free(spec->shares[i].covers);
    }
    free(spec->shares);
    free(spec->hostname);
    free(spec->home);
    free(spec->root_dir);
    free(spec->engine_disk);
    strv_free(&spec->layers);
    strv_free(&spec->usb_devices);
    *spec = (struct isolate_spec){ 0 };
}

int isolate_find(const char *name, const struct isolate_backend **ret, struct error *err)
{
    *ret = streq(name, vm_backend.name) ? &vm_backend : &ns_backend;
    return streq(name, (*ret)->name) ? 0 : error_set(err, -EINVAL, "--isolation is auto, vm or ns, not '%s'", name);
}

int isolate_choose(const char *name, const char *accel, const struct isolate_backend **ret, struct error *err)
{
    if (accel && !streq(accel, "kvm") && !streq(accel, "tcg"))
        return error_set(err, -EINVAL, "--accel is kvm or tcg, not '%s'", accel);
    bool automatic = streq(name, "auto");
    int r = isolate_find(automatic ? vm_backend.name : name, ret, err);
    if (r < 0 || *ret == &ns_backend)
        return r == 0 && accel ? error_set(err, -EINVAL, "--accel is for --isolation vm, not ns") : r;

    AUTO_VM_HOST struct vm_host host = { 0 };
    r = vm_host_find(streq(accel, "tcg"), &host, err);
    if (r == 0 || !automatic || accel)
        return r;
    error_clear(err);
    *ret = &ns_backend;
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
