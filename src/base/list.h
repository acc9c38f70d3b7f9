/* A short array of structs that grows at its end. Whoever owns it frees `items`, and what they hold. */
#pragma once

#include "base/alloc.h"

#define LIST_TYPE(type)                                                                                                \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t len;                                                                                                    \
    }

/* As JSON_EACH(), it also declares ITEM_index. */
#define LIST_EACH(item, list)                                                                                          \
    for (size_t item##_index = 0, item##_go = 1; item##_go; item##_go = 0)                                             \
        for (__typeof__(*(list)->items) *item;                                                                         \
             item##_index < (list)->len && (item = &(list)->items[item##_index], true); item##_index++)

/* NOLINTNEXTLINE(bugprone-sizeof-expression): an item may well be a pointer */
#define LIST_ITEM_SIZE(list) sizeof *(list)->items

/* The argument after `list` is the new item. Pointers to the others are void afterwards. */
#define LIST_ADD(list, ...)                                                                                            \
    do {                                                                                                               \
        __typeof__(*(list)->items) added_ = __VA_ARGS__;                                                               \
        (list)->items = xreallocarray((list)->items, (list)->len + 1, LIST_ITEM_SIZE(list));                           \
        (list)->items[(list)->len++] = added_;                                                                         \
    } while (0)

/* The caller has freed what the item holds. */
#define LIST_REMOVE(list, index)                                                                                       \
    memmove(&(list)->items[index], &(list)->items[(index) + 1], (--(list)->len - (index)) * LIST_ITEM_SIZE(list))
