/* The guest's kernel: an image PREFIX/boot/NAME-RELEASE, with its modules in PREFIX/lib/modules/RELEASE. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

struct kernel {
    char *image;
    char *modules;
    struct buf index; /* modules.dep */
};

/* The one in $KITBOX_KERNEL, else the one that was fetched, else the host's own. */
int kernel_find(struct kernel *ret, struct error *err);
int kernel_open(const char *image, struct kernel *ret, struct error *err);
void kernel_free(struct kernel *kernel);

/* The modules without which a guest cannot reach the others, in order, relative to `modules`. */
void kernel_boot_modules(const struct kernel *kernel, struct strv *paths);
bool kernel_has_usb(const struct kernel *kernel);

/* Downloads and unpacks a package of the distribution's, by default the smallest that suits, into the cache. */
int kernel_fetch(const char *package, struct error *err);
/* The link that names the fetched kernel's image. */
char *kernel_fetched_link(void) __attribute__((returns_nonnull));
