/*
 * volume@1 and host-mount@1: storage that outlasts a sandbox. A volume's owner is a sandbox name, and a host mount's
 * is the origin of the Kit that asks. Each has a row in the state, and a folder "volumes/ID" with its files in "data".
 */
#pragma once

#include "caps/type.h"
#include "isolate/isolate.h"
#include "store/record.h"

/* For any type that mounts at its config's "path": refuses the places that a sandbox has from the kernel. */
char *storage_refuse_path(const struct cap_request *request);

/* [{id, kind: "volume", "tmpfs" or "host-mount", owner, path, config, folder, inUse, workspace}] */
int storage_list(json_t **ret, struct error *err);
/* Takes an entry of that list. Refuses one that a running sandbox has mounted. */
int storage_remove(const json_t *entry, struct error *err);
/* Finishes or undoes what a killed command began. */
void storage_sweep(void);

/*
 * Makes an empty volume for `fork` for each that `source` has. Appends the folders of each pair, as path_of_volume() has
 * them, for the caller to copy the data.
 */
int storage_fork(const struct sandbox *source, const struct sandbox *fork, struct strv *from, struct strv *to,
                 struct error *err);
