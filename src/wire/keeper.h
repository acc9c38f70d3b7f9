/*
 * kitbox-init's part on the host, as PID 1 of the namespaces that hold a VM's QEMU and file servers. It alone reads what
 * the guest says, in an empty root, with no capability and under a system call filter. Towards the supervisor it stands
 * in for init: it takes streams on INIT_CONTROL_FD, and EOF there means stop. It sends one result when the guest is
 * ready, and one before a bad end.
 */
#pragma once

#include "wire/init.h"

#define KEEPER_NAME "kitbox-keeper"

enum {
    KEEPER_CHANNEL_FD = INIT_CONTROL_FD + 1,
    KEEPER_CONSOLE_FD, /* the guest's, and the standard error of QEMU and the file servers */
    KEEPER_MONITOR_FD,
    KEEPER_WATCH_FD, /* the host's end of MUX_WATCH_STREAM */
    KEEPER_FD_END,
};
