/* kitbox-init's parts in a microVM. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "wire/guest.h"

/*
 * As PID 1 of the machine: serves the host's channel until it is told to stop. Returns only in a child, which is PID 1
 * of the finished sandbox and has INIT_CONTROL_FD.
 */
void guest_boot(void);

/* Gives the guest its addresses and default routes. */
int guest_network(struct error *err);
/* Waits for the `usb` devices that the host passes, and gives their nodes to the user. */
int guest_usb(const json_t *config, struct error *err);
/* In new mount and pid namespaces, with the exports and disks mounted under their names: builds the root and enters. */
int guest_enter_root(const json_t *config, struct error *err);
