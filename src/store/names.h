/*
 * The table "names": the folder that a sandbox name belongs to while no sandbox has that name. A folder is the first
 * workspace, or "" for a sandbox that had none.
 */
#pragma once

#include "base/error.h"

/* `ret_folder` gets null when the name has no row. */
int name_folder_load(const char *name, char **ret_folder, struct error *err);
/* A null `folder` removes the row. */
int name_folder_store(const char *name, const char *folder, struct error *err);

/* The folder of the sandbox that has the name or else last had it, or null if that is not known. */
char *name_folder_find(const char *name);
