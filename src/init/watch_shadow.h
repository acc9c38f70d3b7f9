/*
 * A shadow stands in for one watched file or folder of the host (wire/watch.h). That of a folder has an empty file or
 * folder for each entry, since only something that exists can be changed, renamed or deleted.
 */
#pragma once

#include <sys/types.h>

#include "base/slice.h"

#define SHADOWS "/shadows"

struct shadow {
    int id;        /* of the host's watch */
    uint32_t mask; /* what the host was asked for */
    char *path;    /* of the original in the export of the folders, as far as renames were seen */
    char *place;   /* of the shadow */
    ino_t inode;   /* of the shadow */
    bool is_folder;
};

/* All of them, ordered by id. */
struct shadows {
    struct shadow **items;
    size_t count;
};

struct shadow *shadow_find(const struct shadows *shadows, int id);
int shadow_make(struct shadows *shadows, int id, const char *path, bool is_folder, struct shadow **ret);
/* Whoever watches it hears that it was deleted. */
void shadow_remove(struct shadows *shadows, struct shadow *shadow);
void shadow_set_id(struct shadows *shadows, struct shadow *shadow, int id);
/* Makes up for lost events: reports the entries that have come or gone, and the files changed at or after `since`. */
void shadow_catch_up(const struct shadow *shadow, time_t since);

/* A path on the shadows' tmpfs that has never been used. */
char *shadow_new_place(void) __attribute__((returns_nonnull));
int shadow_make_node(const char *place, bool is_folder);
void shadow_remove_node(const char *place);
/* Causes those events in `mask` that make, move and delete nothing. */
void shadow_touch_node(const char *place, uint32_t mask);
