/* A growable list of owned strings. Once anything was added, `items` ends with a null, as execve() wants. */
#pragma once

#include "base/defs.h"

struct strv {
    char **items;
    size_t len;
    size_t capacity;
};

void strv_free(struct strv *list);
#define AUTO_STRV CLEANUP(strv_free)

#define STRV_EACH(item, list)                                                                                          \
    for (char *const *item##_at = (list)->items, *item; item##_at && (item = *item##_at); item##_at++)

void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
bool strv_contains(const struct strv *list, const char *text);
/* Sorts bytewise and drops repeats. */
void strv_sort_unique(struct strv *list);
char *strv_join(const struct strv *list, const char *separator) __attribute__((returns_nonnull));
