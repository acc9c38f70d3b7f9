/*
 * The files that a guest gets from the host, through one virtiofsd for each kind. A guest's root may say anything to
 * them, so every rule is in the mounts that they serve and in what they may call.
 */
#pragma once

#include "isolate/vm/machine.h"

/* Null for a share that needs nothing of the host. */
const char *exports_tag_of(const struct share *share);
/* Null when the VM does not need this kind. */
const char *exports_tag(const struct isolate_spec *spec, enum export_kind kind);
/* In a child with a mount namespace of its own: becomes the server for `listener`. Returns on failure. */
int exports_serve(const struct machine *machine, enum export_kind kind, int listener, struct error *err);
