/*
 * The pull and push halves of the OCI distribution specification, over the working folder. There each repository is an
 * OCI layout, whose name has "+" for each "/".
 */
#pragma once

#include "caps/kit_registry/helper/client.h"

/* Blobs on their way in. No repository starts with a dot. */
#define API_UPLOADS ".uploads"

struct target {
    const char *repository;
    const char *layout;
    const char *item; /* a digest, a tag or an upload's id, not checked yet */
    const char *query;
};

int api_answer(struct client *client);

/* Returns a descriptor, or a negative errno. */
int api_open_blob(const struct target *target, const char *digest);
/* Opens the layout's folder of blobs, making what is missing. */
int api_make_layout(const struct target *target);

int manifests_get(struct client *client, const struct target *target);
int manifests_put(struct client *client, const struct target *target);
int manifests_list_tags(struct client *client, const struct target *target);
