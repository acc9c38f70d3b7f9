#include "base/strv.h"

#include "base/alloc.h"
#include "base/buf.h"

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->len; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){ 0 };
}

void strv_add_owned(struct strv *list, char *text)
{
    if (list->len + 2 > list->capacity) {
        list->capacity = MAX(list->capacity * 2, 8);
        list->items = xreallocarray(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->len++] = text;
    list->items[list->len] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

bool strv_contains(const struct strv *list, const char *text)
{
    STRV_EACH(item, list)
        if (streq(item, text))
            return true;
    return false;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort_unique(struct strv *list)
{
    if (list->len == 0)
        return;
    qsort(list->items, list->len, sizeof *list->items, compare);
    size_t kept = 1;
    for (size_t i = 1; i < list->len; i++) {
        if (streq(list->items[i], list->items[kept - 1]))
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->items[kept] = NULL;
    list->len = kept;
}

char *strv_join(const struct strv *list, const char *separator)
{
    struct buf out = { 0 };
    for (size_t i = 0; i < list->len; i++)
        buf_printf(&out, "%s%s", i > 0 ? separator : "", list->items[i]);
    return buf_take(&out);
}
