/* The capabilities that only a VM can give: privileged@1, dockerd@1 and usb-device@1. */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

/* Why `isolation` cannot give it, or null. */
char *guest_refusal(enum isolation isolation);
char *guest_usb_refusal(enum isolation isolation, const json_t *config);

int guest_describe(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err);
