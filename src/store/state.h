/* The SQLite database as a whole. Each table has a file: record, approvals, recipes, exposed, volumes and names. */
#pragma once

#include "base/error.h"

/* Opens the database, and makes or upgrades it if need be. Whatever uses it does that by itself. */
int state_open(struct error *err);

/* From now on this process's writes need not outlast a power cut. The database stays whole either way. */
int state_forgo_durability(struct error *err);
int state_resume_durability(struct error *err);

/* For a child of fork() that goes on running: SQLite's locks stay with the parent, so every query fails from now on. */
void state_leave_to_parent(void);

/* Runs `work` in one write transaction, which is rolled back when it fails. */
int state_transaction(int (*work)(void *context, struct error *err), void *context, struct error *err);

/*
 * Removing a sandbox or a volume starts with a write to the database, which would fail on a full disk, just when it is
 * needed most. So a file keeps some space aside. This makes that file, if it is missing and the disk has room.
 */
void state_keep_reserve(void);
/* Deletes that file if the disk is full. Call it before a removal. */
void state_make_room(void);
