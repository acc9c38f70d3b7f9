/* The table "storage": one row for each volume, tmpfs and host mount that a Kit has asked for. */
#pragma once

#include "base/json.h"

struct volume_row {
    const char *id;
    const char *kind;    /* "volume", "tmpfs" or "host-mount" */
    const char *owner;   /* a sandbox's name or, for a host mount, a Kit's origin */
    const char *path;    /* in the sandbox */
    const char *config;  /* the request's config, as JSON text */
    const char *creator; /* the sandbox and the generation that it was first made for */
};

int volumes_insert(const struct volume_row *row, struct error *err);
int volumes_delete(const char *id, struct error *err);

/* Returns 1 when there is such a row, and else 0. `ret_config` may be null; it gets the row's config. */
int volumes_find(const char *id, char **ret_config, struct error *err);
/* Returns 1 when a volume is kept under this sandbox name, and else 0. */
int volumes_exist_for(const char *name, struct error *err);
/* Adds to `ret` those of `ids` that have no row. */
int volumes_unrecorded(const struct strv *ids, struct strv *ret, struct error *err);

/* Each gives [{id, kind, owner, path, config}], with the values of `struct volume_row`. */
int volumes_list(json_t **ret, struct error *err);
/* Leaves out host mounts, which other sandboxes may share. */
int volumes_list_created_by(const char *creator, json_t **ret, struct error *err);
int volumes_list_tmpfs_of(const char *name, json_t **ret, struct error *err);
