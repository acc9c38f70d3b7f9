#include "linux/rights.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

int rights_bound(uint32_t kept)
{
    for (int capability = 0; capability < 64; capability++) {
        if ((uint64_t)kept >> capability & 1)
            continue;
        /* EINVAL means that this kernel has no such capability. */
        if (prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EINVAL)
            return -1;
    }
    return 0;
}

static int set_rights(uint32_t kept, uint32_t inheritable)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2] = { { .effective = kept, .permitted = kept, .inheritable = inheritable } };
    return (int)syscall(SYS_capset, &header, sets);
}

int rights_keep(uint32_t kept)
{
    return set_rights(kept, 0);
}

int rights_pass_on(uint32_t kept)
{
    if (set_rights(kept, kept) < 0)
        return -1;
    for (int capability = 0; capability < 32; capability++)
        if ((kept >> capability & 1) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return -1;
    return 0;
}
