/*
 * Overlay layers that never change again, and that sandboxes share.
 *
 * A root and a private workspace each have a folder, here called the owner. Its OVERLAY_FOLDER takes the writes, and its
 * STACK_FILE names the frozen layers below those. A fork moves the first into FROZEN_FOLDER, and adds it to the second.
 * Paths are relative to the data folder.
 */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define FROZEN_FOLDER "frozen-v1" /* in the data folder, with a folder for each layer */
#define STACK_FILE "stack-v1"     /* their names, one a line, the lowest first */
#define OVERLAY_FOLDER "overlay"
#define UPPER_FOLDER "upper" /* in OVERLAY_FOLDER and in a frozen layer: the files */

/* Appends the names. An owner without a STACK_FILE has none. */
int stack_read(const char *owner, struct strv *names, struct error *err);
/* The owner is made if it is missing. */
int stack_write(const char *owner, const struct strv *names, struct error *err);
/* Appends the folders that hold the layers' files. */
int stack_list_folders(const char *owner, struct strv *folders, struct error *err);

/* Returns the locked FROZEN_FOLDER. Whoever adds a name to a stack holds LOCK_SH, and a search for unused layers LOCK_EX. */
int stack_lock(int how, struct error *err);
/* Makes an empty layer in that locked folder. No stack has it yet. */
int stack_make_layer(int frozen, char **ret_name, struct error *err);
/* Adds an empty layer on top, and returns its folder. */
int stack_push(const char *owner, struct error *err);
/* Makes a frozen layer of the OVERLAY_FOLDER, which must not be mounted. A kill at any point leaves the same files in sight. */
int stack_freeze(const char *owner, struct error *err);
