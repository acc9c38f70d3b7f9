/* lifecycle@1 */
#include "kit/types/types.h"

static const char *const lists[] = { "install", "startup", "files" };

static void check_config(struct check *c, json_t *config)
{
    size_t count = json_array_size(json_object_get(config, "interactive"));
    TABLE_EACH(list, lists)
        count += json_array_size(json_object_get(config, *list));
    if (count == 0)
        check_fail(c, NULL, "declares no hook, file or interactive tail; drop the entry");

    AUTO_JSON json_t *seen = json_object();
    JSON_EACH(file, json_object_get(config, "files")) {
        AUTO_FREE char *field = xasprintf("files[%zu].path", file_index);
        if (json_object_get(seen, json_get_text(file, "path")))
            check_fail(c, field, "an earlier file has the same path");
        json_object_set_new(seen, json_get_text(file, "path"), json_true());
    }
}

#define HOOK_FIELDS                                                                                                    \
    { "command", &shape_command, .required = true }, { "user", &shape_text, .blank_is_absent = true },                 \
        { "env", LIST_OF(&shape_variable) },                                                                           \
    {                                                                                                                  \
        "description", &shape_text                                                                                     \
    }

static const struct shape install_hook = { SHAPE_OBJECT, .fields = FIELDS(HOOK_FIELDS) };
static const struct shape startup_hook = { SHAPE_OBJECT, .fields = FIELDS(HOOK_FIELDS, { "background", &shape_bool }) };

static const struct shape file_shape = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "path", &shape_absolute_path, .required = true }, { "content", &shape_text, .fallback = "\"\"" },
                     { "mode", &shape_mode, .blank_is_absent = true }, { "overwrite", &shape_bool, .fallback = "true" },
                     { "description", &shape_text }),
    .check = clean_path_field,
};

static const struct shape config_shape = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "install", LIST_OF(&install_hook) }, { "startup", LIST_OF(&startup_hook) },
                     { "files", LIST_OF(&file_shape) }, { "interactive", &shape_texts }),
    .check = check_config,
};

/* `owners` maps what only one request may set to the request that did. */
static void claim(struct check *c, json_t *owners, const char *what, json_t *request, const char *reason)
{
    const json_t *first = json_object_get(owners, what);
    if (first)
        request_clash(c, request, first, what, reason);
    else
        json_object_set(owners, what, request);
}

static void append_steps(json_t *into, const json_t *request, const char *list)
{
    JSON_EACH(step, json_object_get(json_object_get(request, "config"), list)) {
        json_t *copy = json_copy(step);
        json_object_set(copy, "kit", json_object_get(request, "kit"));
        json_object_set_new(copy, "at",
                            json_sprintf("%s.config.%s[%zu]", json_get_text(request, "path"), list, step_index));
        json_array_append_new(json_object_get(into, list), copy);
    }
}

static void combine(struct check *c, const json_t *requests, json_t *merged)
{
    json_t *into = request_start(merged, json_array_get(requests, 0));
    json_t *result = json_pack("{s[] s[] s[]}", "install", "startup", "files");
    json_object_set_new(into, "config", result);
    AUTO_JSON json_t *owners = json_object();
    JSON_EACH(request, requests) {
        const json_t *config = json_object_get(request, "config");
        if (request_index > 0)
            request_join(into, request);
        TABLE_EACH(list, lists)
            append_steps(result, request, *list);
        JSON_EACH(file, json_object_get(config, "files"))
            claim(c, owners, json_get_text(file, "path"), request, "both write that file");
        if (json_object_get(config, "interactive")) {
            claim(c, owners, "interactive", request, "only one may set the interactive arguments");
            json_object_set(result, "interactive", json_object_get(config, "interactive"));
        }
    }
}

const struct capability_type type_lifecycle = {
    .type = SANDBOX_TYPE("lifecycle@1"),
    .config = &config_shape,
    .combine = combine,
};
