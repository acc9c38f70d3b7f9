/* volume@1 */
#include "kit/types/types.h"

static const struct shape config_shape = {
    SHAPE_OBJECT,
    .fields =
        FIELDS({ "path", &shape_absolute_path, .required = true }, { "size", &shape_size, .blank_is_absent = true },
               { "tmpfs", &shape_bool, .fallback = "false" }, { "mode", &shape_mode, .blank_is_absent = true }),
    .check = clean_path_field,
};

static bool same_size(const char *a, const char *b)
{
    uint64_t left, right;
    return streq(a, b) || (size_in_bytes(a, &left) && size_in_bytes(b, &right) && left == right);
}

static bool same_mode(const char *a, const char *b)
{
    return !*a == !*b && streq(a + strspn(a, "0"), b + strspn(b, "0"));
}

static const char *merge(json_t *into, const json_t *config)
{
    if (!same_size(json_get_text(into, "size"), json_get_text(config, "size")))
        return "their sizes differ";
    if (!same_mode(json_get_text(into, "mode"), json_get_text(config, "mode")))
        return "their modes differ";
    return json_get_bool(into, "tmpfs") == json_get_bool(config, "tmpfs") ? NULL : "only one is a tmpfs";
}

static void grants(const json_t *config, json_t *surface)
{
    surface_add(surface, "storage %s", json_get_text(config, "path"));
}

static char *describe(const struct grant *grant, UNUSED const char **ret_detail)
{
    return xasprintf("keep private storage at %s", grant->word[1] ?: "");
}

const struct capability_type type_volume = {
    .type = SANDBOX_TYPE("volume@1"),
    .config = &config_shape,
    .keys = keys_by_path,
    .key_space = STORAGE_KEY_SPACE,
    .merge = merge,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "storage", 2, .describe = describe },
};
