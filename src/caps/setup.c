#include "caps/setup.h"

struct setup setup_new(const char *phase, unsigned parts)
{
    return (struct setup){
        .phase = phase,
        .parts = parts,
        .ports = json_array(),
        .early_files = json_array(),
        .install_files = json_array(),
        .install_hooks = json_array(),
        .startup_hooks = json_array(),
        .files = json_array(),
        .variables = json_object(),
        .secrets = json_object(),
    };
}

void setup_free(struct setup *setup)
{
    strv_free(&setup->notices);
    LIST_EACH(mount, &setup->mounts) {
        free(mount->share.source);
        free(mount->share.target);
    }
    free(setup->mounts.items);
    free(setup->engine_disk);
    strv_free(&setup->usb_devices);
    json_decref(setup->ports);
    service_list_clear(&setup->services);
    json_decref(setup->early_files);
    json_decref(setup->install_files);
    json_decref(setup->install_hooks);
    json_decref(setup->startup_hooks);
    json_decref(setup->files);
    json_decref(setup->variables);
    strv_free(&setup->wrapper);
    strv_free(&setup->unsaved);
    json_decref(setup->secrets);
    *setup = (struct setup){ 0 };
}
