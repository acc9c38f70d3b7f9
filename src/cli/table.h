/* Aligned columns on standard output. Cells may hold untrusted text. */
#pragma once

#include "base/strv.h"

struct table {
    size_t columns;
    struct strv cells;
};

void table_free(struct table *table);
#define AUTO_TABLE CLEANUP(table_free)

/* The first row is the heading, and fixes the number of columns. A null cell is shown as "-". */
#define table_add(table, ...)                                                                                          \
    table_add_row(table, (const char *const[]){ __VA_ARGS__ }, ARRAY_LEN(((const char *const[]){ __VA_ARGS__ })))
void table_add_row(struct table *table, const char *const *cells, size_t count);
void table_print(const struct table *table);
