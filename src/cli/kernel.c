#include <stdio.h>

#include "cli/commands.h"
#include "isolate/vm/kernel.h"

static int run_path(UNUSED const struct args *args, struct error *err)
{
    CLEANUP(kernel_free) struct kernel kernel = { 0 };
    int r = kernel_find(&kernel, err);
    if (r >= 0)
        puts(kernel.image);
    return r;
}

static int run_fetch(const struct args *args, struct error *err)
{
    int r = kernel_fetch(args->operands.len > 0 ? args->operands.items[0] : NULL, err);
    AUTO_FREE char *link = kernel_fetched_link();
    AUTO_FREE char *image = r < 0 ? NULL : realpath(link, NULL);
    if (image)
        puts(image);
    return r;
}

static const struct command fetch = {
    .name = "fetch",
    .summary = "Download the distribution's kernel for VMs, or a newer one, into your cache",
    .usage = "[PACKAGE]",
    .details = "The package is unpacked, never installed, and needs no root. The usual one has no USB drivers: for\n"
               "usb-device@1, name a general kernel such as linux-image-amd64.",
    .max_operands = 1,
    .run = run_fetch,
};

static const struct command path = {
    .name = "path",
    .summary = "Print the kernel that VMs boot: KITBOX_KERNEL, else the one fetched, else the host's",
    .run = run_path,
};

const struct command command_kernel = {
    .name = "kernel",
    .summary = "Manage the kernel of the vm back end",
    .subcommands = (const struct command *const[]){ &fetch, &path, NULL },
};
