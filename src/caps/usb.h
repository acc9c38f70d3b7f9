/* usb-device@1: which of the host's devices a grant matches. They are looked for at each start. */
#pragma once

#include "base/json.h"

#define USB_SYSFS "/sys/bus/usb/devices"

/* Adds the node of each device in the folder `sysfs` that `config` matches. Hubs never match. */
int usb_find(const char *sysfs, const json_t *config, struct strv *nodes, struct error *err);
