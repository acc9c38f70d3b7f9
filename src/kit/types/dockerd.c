/* dockerd@1 */
#include "base/fs.h"
#include "kit/types/types.h"

#define ENGINE_STORE "/var/lib/docker"

static const char *merge(json_t *into, const json_t *config)
{
    if (json_get_bool(config, "autoStart"))
        json_object_set_new(into, "autoStart", json_true());
    return NULL;
}

static void judge(struct check *c, const json_t *requests, UNUSED bool complete)
{
    const json_t *engine = request_find(requests, type_dockerd.type);
    JSON_EACH(request, requests) {
        const char *path = json_get_text(json_object_get(request, "config"), "path");
        if (streq(capability_key_space(json_get_str(request, "type")), STORAGE_KEY_SPACE) && !has_reference(path) &&
            path_is_within(path, ENGINE_STORE))
            request_clash_as(c, PROBLEM_ENGINE_STORE_TAKEN, request, engine, path, "dockerd@1 owns " ENGINE_STORE);
    }
}

static void grants(UNUSED const json_t *config, json_t *surface)
{
    surface_add(surface, "privileged");
    surface_add(surface, "storage " ENGINE_STORE);
}

const struct capability_type type_dockerd = {
    .type = SANDBOX_TYPE("dockerd@1"),
    .config = SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "autoStart", &shape_bool, .fallback = "true" })),
    .merge = merge,
    .judge = judge,
    .grants = grants,
};
