/* Image references: [REGISTRY/]NAME[:TAG][@DIGEST] and oci:DIR[:TAG][@DIGEST]. No I/O. */
#pragma once

#include "base/error.h"

#define DOCKER_HUB "docker.io"
#define LAYOUT_PREFIX "oci:"

struct reference {
    char *layout;     /* the folder as typed; null for a registry reference */
    char *registry;   /* host[:port] in lower case; null for a layout */
    char *repository; /* with Docker Hub's "library/" filled in */
    char *tag;        /* each is null when not given */
    char *digest;
};

void reference_free(struct reference *reference);
#define AUTO_REFERENCE CLEANUP(reference_free)

int reference_parse(const char *text, struct reference *ret, struct error *err);

/* "REGISTRY/REPOSITORY" of a registry reference. */
char *reference_origin(const struct reference *reference) __attribute__((returns_nonnull));
/* What to ask the registry for: the digest, else the tag, else "latest". */
const char *reference_version(const struct reference *reference) __attribute__((returns_nonnull));

bool reference_is_tag(const char *tag);

/* Whether host[:port] is "localhost" or a loopback address. */
bool registry_is_loopback(const char *registry);
