#include "base/env.h"

#include "base/alloc.h"
#include "base/strv.h"

#define ENV_NAME(name) [ENV_##name] = #name,
static const char *const names[] = { ENV_VARIABLES(ENV_NAME) };

/* Our own array, which ends with a null. Its strings belong to the program, or to `assigned`. */
static const char **entries;
static size_t entry_count;
/* What env_set() has made. Nothing is freed, since a caller may still hold a value that has been replaced. */
static struct strv assigned;

void env_use(char *const *variables)
{
    size_t count = 0;
    while (variables[count])
        count++;
    const char **copy = xcalloc(count + 1, sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = variables[i];
    free((void *)entries);
    entries = copy;
    entry_count = count;
}

const char *const *env_all(void)
{
    static const char *const none[] = { NULL };
    return entries ?: none;
}

const char *env_name(enum env_variable variable)
{
    return names[variable];
}

/* The value in `entry` if that sets the variable `name`, and else null. */
static const char *value_in(const char *entry, const char *name)
{
    if (entry[0] != name[0])
        return NULL;
    const char *rest = after_prefix(entry, name);
    return rest && rest[0] == '=' ? rest + 1 : NULL;
}

const char *env_get_named(const char *name)
{
    for (size_t i = 0; i < entry_count; i++) {
        const char *value = value_in(entries[i], name);
        if (value)
            return value;
    }
    return NULL;
}

const char *env_get(enum env_variable variable)
{
    return env_get_named(names[variable]);
}

const char *env_nonempty(enum env_variable variable)
{
    const char *value = env_get(variable);
    return value && *value ? value : NULL;
}

const char *env_text(enum env_variable variable)
{
    return env_get(variable) ?: "";
}

void env_set(enum env_variable variable, const char *value)
{
    size_t kept = 0;
    for (size_t i = 0; i < entry_count; i++)
        if (!value_in(entries[i], names[variable]))
            entries[kept++] = entries[i];

    entries = xreallocarray((void *)entries, kept + 2, sizeof *entries);
    if (value) {
        char *entry = xasprintf("%s=%s", names[variable], value);
        strv_add_owned(&assigned, entry);
        entries[kept++] = entry;
    }
    entries[kept] = NULL;
    entry_count = kept;
}
