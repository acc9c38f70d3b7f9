/* What a mixin's last stage adds to its base (SPEC-v3 §10). No I/O. */
#include "base/alloc.h"
#include "build/steps.h"
#include "compose/environment.h"

/* Of a tar file with no entries. */
#define EMPTY_DIFF_ID "sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef"

static bool is_stated(const struct recipe *recipe, const char *verb, struct slice name)
{
    AUTO_FREE char *key = xasprintf("%s %.*s", verb, SLICE_ARGS(name));
    return json_object_get(recipe->stated, key);
}

static json_t *added_path(const char *path, const json_t *base)
{
    const char *inherited = STANDARD_PATH;
    JSON_EACH(setting, json_object_get(base, "Env"))
        inherited = after_prefix(json_string_value(setting), "PATH=") ?: inherited;
    AUTO_FREE char *known = xasprintf(":%s:", inherited);
    AUTO_BUF struct buf added = { 0 };
    for (struct slice rest = slice_of(path), part; slice_take_field(&rest, ':', &part);) {
        AUTO_FREE char *framed = xasprintf(":%.*s:", SLICE_ARGS(part));
        if (part.len > 0 && !strstr(known, framed))
            buf_printf(&added, "%s%.*s", added.len > 0 ? ":" : "", SLICE_ARGS(part));
    }
    return added.len > 0 ? json_sprintf("PATH=%s", buf_str(&added)) : NULL;
}

static json_t *added_env(const json_t *config, const json_t *base, const struct recipe *recipe)
{
    json_t *env = json_array();
    JSON_EACH(item, json_object_get(config, "Env")) {
        const char *setting = json_string_value(item), *path = after_prefix(setting, "PATH=");
        if (path)
            json_array_append_new(env, added_path(path, base));
        else if (!json_has_str(json_object_get(base, "Env"), setting) ||
                 is_stated(recipe, "ENV", (struct slice){ setting, strcspn(setting, "=") }))
            json_array_append(env, item);
    }
    return env;
}

json_t *delta_config(const json_t *config, const json_t *base, const struct recipe *recipe)
{
    static const char *const maps[] = { "Labels", "ExposedPorts", "Volumes" };
    static const char *const contract[][2] = {
        { "Entrypoint", "ENTRYPOINT" }, { "Cmd", "CMD" }, { "User", "USER" }, { "WorkingDir", "WORKDIR" }
    };
    json_t *delta = json_object();
    AUTO_JSON json_t *env = added_env(config, base, recipe);
    if (json_array_size(env) > 0)
        json_object_set(delta, "Env", env);
    TABLE_EACH(field, maps) {
        AUTO_JSON json_t *added = json_object();
        JSON_EACH_KEY(key, value, json_object_get(config, *field))
            if (!json_equal(value, json_object_get(json_object_get(base, *field), key)) ||
                (streq(*field, "Labels") && is_stated(recipe, "LABEL", slice_of(key))))
                json_object_set(added, key, value);
        if (json_object_size(added) > 0)
            json_object_set(delta, *field, added);
    }
    TABLE_EACH(pair, contract)
        if (json_object_get(recipe->stated, (*pair)[1]))
            json_object_set(delta, (*pair)[0], json_object_get(config, (*pair)[0]));
    return delta;
}

static bool is_empty(const json_t *layer)
{
    return streq(json_get_str(layer, "diffId"), EMPTY_DIFF_ID);
}

/* By count and not by digest: a base that is an earlier stage need not come out the same twice. */
json_t *delta_layers(const json_t *layers, const json_t *base)
{
    size_t inherited = 0;
    JSON_EACH(layer, base)
        inherited += !is_empty(layer);
    json_t *own = json_array();
    JSON_EACH(layer, layers) {
        if (!is_empty(layer) && inherited > 0)
            inherited--;
        else if (!is_empty(layer))
            json_array_append(own, layer);
    }
    return own;
}
