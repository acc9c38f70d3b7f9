/*
 * kitbox-monitor keeps one sandbox from using up the host's disks and memory. It is a program of its own because it must
 * enter the sandbox's user namespace to see all its processes, and because a disk that hangs must not stall the supervisor.
 *
 * The supervisor sends one message (base/message.h), with the sandbox's /proc as a descriptor:
 *
 *   folders   [{path, unwritten}]: where on the host the sandbox can write. `unwritten` is how many bytes a guest may
 *             still have to write there after it has been told to stop
 *   guest     the sandbox is a VM
 *
 * The monitor then sends reports, {kind, text, stop}, until the supervisor hangs up. `kind` is as in base/warnings.h, and
 * `text` follows "sandbox 'NAME' ". A stop for a disk is preceded by {filled, hadRoom}: a path on that disk, and whether
 * the disk had room beyond its reserve during this run.
 */
#pragma once

#define MONITOR_PROGRAM "kitbox-monitor"
