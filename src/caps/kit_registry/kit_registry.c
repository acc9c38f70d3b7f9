#include "caps/kit_registry/kit_registry.h"

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "image/manifest.h"
#include "store/paths.h"

enum {
    CONNECTION_LIMIT = 32,
};

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    json_object_set_new(setup->variables, "KIT_REGISTRY", json_sprintf("127.0.0.1:%d", KIT_REGISTRY_PORT));
    struct service service = {
        .name = xstrdup("the Kit registry"),
        .program = cap_kit_registry.program,
        .endpoint = { SERVICE_TCP, KIT_REGISTRY_PORT },
        .client_limit = CONNECTION_LIMIT,
        .folder = path_of_pushed_kits(sandbox->name),
        .variable = env_name(ENV_KITBOX_DISK_RESERVE),
    };
    LIST_ADD(&setup->services, service);
    return 0;
}

static void list_tags(const char *layout, struct strv *references)
{
    AUTO_FREE char *path = path_join(layout, "index.json");
    AUTO_JSON json_t *index = json_load_file(path, 0, NULL);
    JSON_EACH(entry, json_object_get(index, "manifests")) {
        const char *tag = json_get_text(json_object_get(entry, "annotations"), OCI_TAG_ANNOTATION);
        strv_add_owned(references, xasprintf("oci:%s:%s", layout, tag));
    }
}

void kit_registry_list(struct strv *references)
{
    AUTO_FREE char *top = path_in_data(KIT_REGISTRY_FOLDER);
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, top, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *folder = path_join(top, name);
        AUTO_STRV struct strv repositories = { 0 };
        list_dir_at(AT_FDCWD, folder, &repositories);
        STRV_EACH(repository, &repositories) {
            AUTO_FREE char *layout = path_join(folder, repository);
            list_tags(layout, references);
        }
    }
}

const struct cap_type cap_kit_registry = {
    .types = { SANDBOX_TYPE("kit-registry@1") },
    .program = "kitbox-registry",
    .parts = SETUP_COMMANDS | SETUP_SERVICES,
    .contribute = contribute,
};
