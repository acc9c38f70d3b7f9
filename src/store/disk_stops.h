/*
 * Each start lets a sandbox take a part of what is left of a disk's reserve, so a retry loop would take it all. The stops
 * for filling a disk are therefore counted in the sandbox's folder: {format, disks: {PATH: {stops, bytes, inodes}}}.
 * `bytes` and `inodes` were free at the first of them.
 */
#pragma once

#include "store/record.h"

/* `dir` is the sandbox's folder. With `had_room`, the disk was out of its reserve since the last stop. */
void disk_stops_note(int dir, const char *path, bool had_room);
/* Before a start. Refuses after a second stop for one disk, until room has been made there. */
int disk_stops_check(const struct sandbox *sandbox, int dir, struct error *err);
