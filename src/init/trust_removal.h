/* Undoes init/trust.h, for an image that is made of a root filesystem. It reads files and changes none. */
#pragma once

#include "trust/formats.h"

/* Whether a link with this target is one of those to the CA, or to our runc. */
bool trust_made_link(const char *target);
/* If `path` is a bundle, keystore or NSS database that holds `ca`, gives the rest of it, and true. */
bool trust_read_without_ca(const char *path, const struct certificate *ca, struct buf *out);
/* The same, and also for the policies and settings that init has written. With no rest, the file is to be left out. */
bool trust_read_without_ours(const char *path, const struct certificate *ca, struct buf *out);
