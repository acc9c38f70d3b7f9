/*
 * The confinement of a server that forks a process for each hostile client. It has three layers, each of which keeps it
 * from the host's files: a root folder of its own, Landlock where the kernel has it, and seccomp.
 *
 * Every such process can use the descriptors that it has. None can make a socket, connect one or send to an address,
 * start a program, map code, or signal another process.
 */
#pragma once

#include "base/error.h"

struct confinement_rights {
    bool writes_folder;     /* it can read and change files and folders below its root; otherwise it can open none */
    bool takes_descriptors; /* a child can receive more of them */
};

/* For the single-threaded first process, which can still fork. With `writes_folder`, its root becomes `folder`. */
int confine_server(int folder, struct confinement_rights rights, struct error *err);
/* For each of its children, before that reads anything. */
int confine_child(struct confinement_rights rights, struct error *err);

/* For a single-threaded process that only reads `folder`, which becomes its root. All descriptors but `output` are closed. */
int confine_reader(int folder, int output, struct error *err);
