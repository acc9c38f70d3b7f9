/*
 * volume@1 and host-mount@1: storage that outlasts a sandbox. A volume's owner is a sandbox name, and a host mount's
 * is the origin of the Kit that asks. Each has a row in the state, and a folder "volumes/ID" with its files in "data".
 */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

char *storage_refusal(const json_t *config);

/*
 * Refuses requests that differ from the retained ones, and names the paths that bring old data in, apart from those of
 * the plan `previous`, which may be null. Changes nothing.
 */
int storage_review(const struct sandbox *sandbox, const json_t *previous, struct error *err);
/* Makes what the plan asks for and is not there yet. */
int storage_allocate(const struct sandbox *sandbox, struct error *err);
/* Adds the mounts. They count as in use until this process ends. */
int storage_describe(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err);

/* Removes the volumes that were first made for this generation of the sandbox. */
int storage_undo(const struct sandbox *sandbox, struct error *err);
/* Drops what ends with the sandbox: its tmpfs requests and, if nobody can use its name again, its volumes. */
int storage_forget(const struct sandbox *sandbox, struct error *err);

/* [{id, kind: "volume", "tmpfs" or "host-mount", owner, path, config, folder, inUse, workspace}] */
int storage_list(json_t **ret, struct error *err);
/* Takes an entry of that list. Refuses one that a running sandbox has mounted. */
int storage_remove(const json_t *entry, struct error *err);
/* Finishes or undoes what a killed command began. */
void storage_sweep(void);
