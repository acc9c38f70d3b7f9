/*
 * Templates: images in the store under a name of the user's. Each has a file in templates/ below the data folder,
 * {format, name, digest, created, folder?}. `folder` is the first workspace of the sandbox that saved it, or empty.
 * Their blobs cannot be fetched again, so these are synced, and prune keeps them.
 */
#pragma once

#include "image/image.h"

#define TEMPLATE_FOLDER "templates"
/* Starts the origin of an image that only the store has. No registry's name holds a space. */
#define TEMPLATE_ORIGIN "template "
/* Marks a template that was saved from `host`, and so has no /usr of its own. */
#define TEMPLATE_HOST_LABEL "kitbox.host-programs"

/* As Docker lists it: "my-image" is "my-image:latest". */
int template_name(const char *given, char **ret, struct error *err);

/* Takes any spelling of the name, and returns -ENOENT when there is no such template. */
int template_find(const char *name, json_t **ret_record, struct error *err);
/* The same. */
int template_remove(const char *name, struct error *err);
/* The records, sorted by name. */
int template_list(json_t **ret, struct error *err);
/* `folder` is null unless a sandbox is saved. */
int template_put(const char *name, const char *digest, const char *folder, struct error *err);

/* What --template names: a template, else an image of the local Docker or Podman, else what image_resolve() finds. */
int template_resolve(const char *given, const struct pull_options *options, struct image *ret, struct error *err);

/* Stores the images of a Docker or OCI archive, and gives [{digest, names}]. */
int template_load(int archive, json_t **ret, struct error *err);
/*
 * Stores the tree on `stream` (wire/walk.h) as an image with this "config" object. It refuses when a file holds
 * one of `secrets`, {service: value}, and when the layer would be larger than `room`.
 */
int template_capture(int stream, const json_t *config, const json_t *secrets, uint64_t room, char **ret_digest,
                     struct error *err);
/* Writes a captured image as an archive that Docker, Podman and template_load() read. */
int template_export(const char *name, const char *digest, int archive, struct error *err);
