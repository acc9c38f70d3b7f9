/* usb-device@1 */
#include "kit/types/types.h"

static void check_config(struct check *c, json_t *config)
{
    bool vendor = json_object_get(config, "vendorId"), product = json_object_get(config, "productId");
    if ((vendor || product) == (json_object_get(config, "class") != NULL))
        check_fail(c, NULL, "needs either vendorId with productId, or class");
    else if (vendor != product)
        check_fail(c, vendor ? "vendorId" : "productId", "vendorId and productId go together");
}

static char *match_text(const json_t *config)
{
    if (json_object_get(config, "class"))
        return xasprintf("usb class %s", json_get_text(config, "class"));
    return xasprintf("usb id %s:%s", json_get_text(config, "vendorId"), json_get_text(config, "productId"));
}

static void keys(const json_t *config, struct strv *list)
{
    strv_add_owned(list, match_text(config));
}

static void grants(const json_t *config, json_t *surface)
{
    AUTO_FREE char *line = match_text(config);
    surface_add(surface, "%s", line);
}

static char *describe(const struct grant *grant, UNUSED const char **ret_detail)
{
    return xasprintf("use your USB devices with the %s", grant->word[1] ?: "");
}

const struct capability_type type_usb_device = {
    .type = SANDBOX_TYPE("usb-device@1"),
    .config = SHAPE(SHAPE_OBJECT, .check = check_config,
                    .fields = FIELDS({ "vendorId", &shape_text, .blank_is_absent = true },
                                     { "productId", &shape_text, .blank_is_absent = true },
                                     { "class", &shape_text, .blank_is_absent = true })),
    .keys = keys,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "usb", 2, .describe = describe },
};
