/*
 * These helpers read what a sandbox wrote. Each can open files only in the folders that it was handed, and cannot start
 * a program, make a socket or signal a process.
 */
#pragma once

#include "base/error.h"

struct reachable_folder {
    int fd; /* -1 is passed over */
    bool is_writable;
};

/* For a process with one thread. It can then read and write the user's own files there, whatever their modes. */
int confine_to_folders(const struct reachable_folder *folders, size_t count, struct error *err);
