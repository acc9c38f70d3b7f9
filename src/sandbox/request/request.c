#include "sandbox/request/request.h"

#include "caps/table.h"
#include "sandbox/request/options.h"

typedef LIST_TYPE(struct option) option_list;

static void add_type_rows(option_list *rows, enum option_section section, enum operation wanted)
{
    const struct option *table;
    for (size_t i = 0; caps_options_at(i, &table); i++)
        for (const struct option *row = table; row && row->name; row++)
            if (row->section == section && (row->operations & wanted))
                LIST_ADD(rows, *row);
}

/* The rows of an included table are those of a nested struct, so `parent` has their operations and their offset. */
static void add_rows(option_list *rows, const struct option *parent, enum operation wanted)
{
    for (const struct option *row = parent->include; row->name; row++) {
        struct option flat = *row;
        flat.operations = row->operations ?: parent->operations;
        flat.field.offset += parent->field.offset;
        if (row->includes_types)
            add_type_rows(rows, row->section, wanted);
        else if (row->include)
            add_rows(rows, &flat, wanted);
        else if (flat.operations & wanted)
            LIST_ADD(rows, flat);
    }
}

const struct option *request_options(enum operation operation)
{
    static option_list lists[FOR_ALL + 1];
    option_list *rows = &lists[operation];
    if (rows->len == 0) {
        add_rows(rows, &(struct option){ .include = sandbox_options }, operation);
        LIST_ADD(rows, { 0 });
    }
    return rows->items;
}

const struct option *options_find(enum operation operation, const char *name)
{
    OPTIONS_EACH(row, operation)
    if (streq(row->name, name))
        return row;
    return NULL;
}

void request_store_field(void *target, struct option_field field, const char *value)
{
    void *member = (char *)target + field.offset;
    if (field.kind == FIELD_FLAG)
        *(bool *)member = true;
    else if (field.kind == FIELD_TEXT)
        *(const char **)member = value;
    else if (field.kind == FIELD_TEXTS)
        strv_add(member, value);
}

static int not_taken(const char *name, struct error *err)
{
    return error_set(err, -EINVAL, "this operation does not take the option --%s; leave it out", name);
}

int request_set(struct sandbox_request *request, enum operation operation, const char *name, const char *value,
                struct error *err)
{
    const struct option *row = options_find(operation, name);
    if (!row)
        return not_taken(name, err);
    if (row->field.kind == FIELD_NONE)
        LIST_ADD(&request->type_options, { row->name, value });
    else
        request_store_field(request, row->field, value);
    return 0;
}

static void read_field(const struct sandbox_request *request, struct option_field field, struct strv *values)
{
    const void *member = (const char *)request + field.offset;
    if (field.kind == FIELD_FLAG && *(const bool *)member)
        strv_add(values, "");
    if (field.kind == FIELD_TEXT && *(const char *const *)member)
        strv_add(values, *(const char *const *)member);
    if (field.kind == FIELD_TEXTS)
        STRV_EACH(value, (const struct strv *)member)
            strv_add(values, value);
}

struct option_use options_use(const struct sandbox_request *request, const struct option *row)
{
    struct option_use use = { .name = row->name, .request = request };
    read_field(request, row->field, &use.values);
    LIST_EACH(given, &request->type_options)
        if (streq(given->name, row->name))
            strv_add(&use.values, given->value);
    if (use.values.len > 0)
        use.value = use.values.items[use.values.len - 1];
    return use;
}

void options_use_free(struct option_use *use)
{
    strv_free(&use->values);
}

int options_check_taken(const struct sandbox_request *request, enum operation operation, struct error *err)
{
    LIST_EACH(given, &request->type_options) {
        const struct option *row = options_find(operation, given->name);
        if (!row || row->field.kind != FIELD_NONE)
            return not_taken(given->name, err);
    }
    OPTIONS_EACH(row, FOR_ALL)
    {
        AUTO_OPTION_USE struct option_use use = options_use(request, row);
        if (use.value && !options_find(operation, row->name))
            return not_taken(row->name, err);
    }
    return 0;
}

void request_free(struct sandbox_request *request)
{
    strv_free(&request->workspaces);
    strv_free(&request->args);
    free(request->type_options.items);
    OPTIONS_EACH(row, FOR_ALL)
    if (row->field.kind == FIELD_TEXTS)
        strv_free((struct strv *)(void *)((char *)request + row->field.offset));
}
