/* lifecycle@1: the hooks and files that Kits bring. */
#include "caps/rows.h"

static json_t *describe_file(const json_t *file)
{
    int mode = (int)strtol(json_get_str(file, "mode") ?: "644", NULL, 8);
    return json_pack("{s:s, s:s, s:i, s:b, s:s}", "path", json_get_text(file, "path"), "content",
                     json_get_text(file, "content"), "mode", mode, "keep", !json_get_bool(file, "overwrite"), "kit",
                     json_get_text(file, "kit"));
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    const json_t *config = json_object_get(plan_capability(sandbox->plan, SANDBOX_TYPE("lifecycle@1")), "config");
    json_array_extend(setup->install_hooks, json_object_get(config, "install"));
    json_array_extend(setup->startup_hooks, json_object_get(config, "startup"));
    if (setup_is_for_runtime(setup) && (setup->parts & SETUP_FILES))
        JSON_EACH(file, json_object_get(config, "files"))
            json_array_append_new(setup->files, describe_file(file));
    return 0;
}

const struct cap_type cap_lifecycle = {
    .types = { SANDBOX_TYPE("lifecycle@1") },
    .parts = SETUP_HOOKS | SETUP_FILES,
    .contribute = contribute,
};
