/* resources@1. Several Kits get the most that any of them asks for, as the type's page has it. */
#include "kit/types/types.h"

static uint64_t memory_of(const json_t *config)
{
    uint64_t bytes;
    return size_in_bytes(json_get_text(config, "memory"), &bytes) ? bytes : 0;
}

/* "all" is more than any count. Other selectors have no order. */
static bool gpu_count(const char *selector, uint64_t *ret)
{
    *ret = UINT64_MAX;
    return streq(selector, "all") || slice_to_uint(slice_of(selector), UINT32_MAX, ret);
}

static const char *merge(json_t *into, const json_t *config)
{
    const char *ours = json_get_str(into, "gpu"), *theirs = json_get_str(config, "gpu");
    uint64_t our_count = 0, their_count = 0;
    if (ours && theirs && !streq(ours, theirs) && !(gpu_count(ours, &our_count) && gpu_count(theirs, &their_count)))
        return "they select different GPUs";
    if (their_count > our_count)
        json_object_set(into, "gpu", json_object_get(config, "gpu"));
    if (json_number_value(json_object_get(config, "cpu")) > json_number_value(json_object_get(into, "cpu")))
        json_object_set(into, "cpu", json_object_get(config, "cpu"));
    if (memory_of(config) > memory_of(into))
        json_object_set(into, "memory", json_object_get(config, "memory"));
    json_object_update_missing(into, (json_t *)config);
    return NULL;
}

const struct capability_type type_resources = {
    .type = SANDBOX_TYPE("resources@1"),
    .config = SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "cpu", SHAPE(SHAPE_NUMBER, .min = 0) },
                                                   { "memory", &shape_size, .blank_is_absent = true },
                                                   { "gpu", &shape_text, .blank_is_absent = true })),
    .merge = merge,
};
