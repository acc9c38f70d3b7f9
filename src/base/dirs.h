/* Where kitbox keeps things on the host. */
#pragma once

#include "base/error.h"

enum dir_kind {
    DIR_DATA,   /* images, sandboxes, state: $KITBOX_HOME, or kitbox/ under $XDG_DATA_HOME */
    DIR_CONFIG, /* secrets: $KITBOX_HOME, or kitbox/ under $XDG_CONFIG_HOME */
    DIR_CACHE,  /* what can be fetched again: kitbox/ under $XDG_CACHE_HOME, whatever $KITBOX_HOME is */
};

/* The absolute path, which may not exist yet. */
char *dir_path(enum dir_kind kind) __attribute__((returns_nonnull));
/* What that would be without $KITBOX_HOME. */
char *dir_usual_path(enum dir_kind kind) __attribute__((returns_nonnull));
/* A descriptor for `sub` ("." for the folder itself), which is made, private to the user, when missing. */
int dir_open(enum dir_kind kind, const char *sub, struct error *err);

const char *dir_home(void) __attribute__((returns_nonnull));
/* One of kitbox's own programs. They all lie beside the running one. */
char *dir_program(const char *name) __attribute__((returns_nonnull));
