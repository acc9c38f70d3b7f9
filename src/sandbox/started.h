/*
 * What a running sandbox was started with, and how it catches up with its record. The file "started.json" in its folder
 * says what the supervisor has applied, so a command that dies between storing a plan and applying it leaves the rest to
 * the next:
 *
 *   format
 *   live      a digest of the rules, credentials and ports in force
 *   agent     the same for the services. It is missing while one of them has not come up
 *   grants    the surface of the mounts and privileges, which only a stop takes away
 *   steps     a digest for each thing that only a start sets up
 *   folders   {path: "DEVICE:INODE"} of the host's folders that are mounted
 *
 * The caller holds the lock on `dir`, the sandbox's folder.
 */
#pragma once

#include "store/record.h"

/* Called at the start of a boot. */
int started_record(const struct sandbox *sandbox, int dir, struct error *err);
/* Called before a plan is replaced, for a sandbox that runs without the file. */
int started_record_if_missing(const struct sandbox *sandbox, int dir, struct error *err);

/* Makes a running sandbox lose what its plan no longer grants, and gain what needs no start. It may stop the sandbox. */
int started_enforce(const struct sandbox *sandbox, int dir, struct error *err);

/*
 * The same, before a command. If a start would also set up more, or share other folders, an idle sandbox is stopped. A
 * busy one is refused for its folders, and only warned about the rest.
 */
int started_catch_up(const struct sandbox *sandbox, int dir, bool rescue, struct error *err);

/* Whether it is only waiting to stop itself. No command can join while the caller holds the folder's lock. */
bool started_is_idle(const struct sandbox *sandbox);
