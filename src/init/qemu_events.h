/* Reads the events of QEMU's monitor (QMP), which come one JSON object a line. */
#pragma once

#include "base/buf.h"

/* Why QEMU no longer runs the guest. A later value says more than an earlier one. */
enum qemu_trouble {
    QEMU_NO_TROUBLE,
    QEMU_STOPPED,
    QEMU_DISK_FAILED,
    QEMU_DISK_FULL,
};

/* Takes the complete lines out of `unread`, and returns the most telling trouble that they report. */
enum qemu_trouble qemu_events_take(struct buf *unread);
