#include "caps/kit_registry/kit_registry.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "control/control.h"
#include "image/manifest.h"

static int contribute(UNUSED const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    return json_object_set_new(setup->variables, "KIT_REGISTRY", json_sprintf("127.0.0.1:%d", KIT_REGISTRY_PORT));
}

static int start(const struct boot *boot, struct error *err)
{
    const struct sandbox *sandbox = boot->sandbox;
    int dir = boot->dir;
    if (!boot->is_first_phase)
        return 0;
    AUTO_CLOSE int log = openat(dir, "supervisor.log", O_WRONLY | O_APPEND | O_CLOEXEC);
    AUTO_FREE char *path = xasprintf(KIT_REGISTRY_FOLDER "/%s", sandbox->name);
    AUTO_CLOSE int folder = dir_open(DIR_DATA, path, err);
    AUTO_CLOSE int control = folder < 0 ? folder : control_connect(sandbox, err);
    pid_t pid;
    AUTO_CLOSE int channel = control < 0 ? control : spawn_helper("kitbox-registry", log, true, &pid, err);
    if (channel < 0)
        return channel;
    AUTO_JSON json_t *request = CONTROL_OP("serve");
    message_send(channel, request, &(struct message_fds){ { control, folder }, 2 });
    return message_receive_reply(channel, "kitbox-registry", NULL, NULL, err);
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
    AUTO_FREE char *data = dir_path(DIR_DATA), *top = path_join(data, KIT_REGISTRY_FOLDER);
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
    .parts = SETUP_COMMANDS,
    .contribute = contribute,
    .start = start,
};
