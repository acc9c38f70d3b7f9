/* A Kit as its author keeps it: a descriptor, with its recipe and the files that it names beside it. */
#pragma once

#include "compose/member.h"
#include "store/settings.h"

/* The name of the descriptor in a folder. Returns -ENOENT when there is none. */
int folder_find_descriptor(const char *folder, char **ret_name, struct error *err);

/* Whether the Kit has content that must be built. `file` is the descriptor's path. */
bool folder_has_recipe(const char *file, const struct kit *kit);

/* Returns a descriptor for the folder that holds `file`. */
int folder_open(const char *file);

/* The Dockerfile text in any of its three forms, or null for a set or a Kit without content. */
int folder_read_recipe(const char *file, const struct kit *kit, char **ret, struct error *err);

/* Reads each contentFile into `member->files`. With `strict`, a missing one or a wrong recipe is an error. */
int folder_read_files(const char *file, bool strict, const struct settings *settings, struct member *member,
                      struct error *err);

/* The descriptor's name without its extension. */
char *folder_stem(const char *file);
