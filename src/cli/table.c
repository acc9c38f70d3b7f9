#include "cli/table.h"

#include <assert.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

void table_free(struct table *table)
{
    strv_free(&table->cells);
}

void table_add_row(struct table *table, const char *const *cells, size_t count)
{
    assert(table->columns == 0 || table->columns == count);
    table->columns = count;
    for (size_t i = 0; i < count; i++)
        strv_add_owned(&table->cells, text_printable(cells[i] ?: "-"));
}

static size_t characters(const char *text)
{
    size_t count = 0;
    uint32_t code;
    for (struct slice rest = slice_of(text); text_take_utf8(&rest, &code);)
        count++;
    return count;
}

void table_print(const struct table *table)
{
    AUTO_FREE size_t *widths = xcalloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.len; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], characters(table->cells.items[i]));
    for (size_t i = 0; i < table->cells.len; i++) {
        const char *cell = table->cells.items[i];
        size_t column = i % table->columns;
        if (column + 1 == table->columns)
            puts(cell);
        else
            printf("%s%*s", cell, (int)(widths[column] - characters(cell) + 3), "");
    }
}
