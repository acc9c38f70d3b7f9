/* The frozen layers of isolate/stack.h, across all sandboxes: which are in use, and removing the others. */
#pragma once

#include "base/json.h"

/* Removes a sandbox's folder or a root, by its path below the data folder, and the layers that only it has used. */
int layers_remove_owner(const char *path, struct error *err);
/* Removes the layers that nothing uses. What cannot be told for sure is kept. */
void layers_sweep(void);

/* {id of a sandbox: the paths of the layers that only it uses}. The key "" has those that several use. */
int layers_list_by_user(json_t **ret, struct error *err);
