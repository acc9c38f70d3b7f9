#include "policy/override.h"

enum override override_of(struct slice name)
{
    static const struct {
        const char *name;
        enum override what;
    } headers[] = {
        { "x-http-method-override", OVERRIDES_METHOD },
        { "x-http-method", OVERRIDES_METHOD },
        { "x-method-override", OVERRIDES_METHOD },
        { "x-original-url", OVERRIDES_PATH },
        { "x-rewrite-url", OVERRIDES_PATH },
    };
    char folded[32];
    if (name.len >= sizeof folded)
        return OVERRIDES_NOTHING;
    /* CGI gives "_" and "-" the same variable. */
    for (size_t i = 0; i < name.len; i++)
        folded[i] = (char)(name.data[i] == '_' ? '-' : name.data[i]);
    TABLE_EACH(known, headers)
        if (slice_is_nocase((struct slice){ folded, name.len }, known->name))
            return known->what;
    return OVERRIDES_NOTHING;
}
