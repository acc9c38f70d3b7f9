#include "caps/guest.h"

#include "base/alloc.h"
#include "base/warnings.h"
#include "caps/usb.h"
#include "compose/plan.h"
#include "isolate/vm/kernel.h"

char *guest_refusal(enum isolation isolation)
{
    return isolation == ISOLATION_VM
               ? NULL
               : xstrdup("it needs a kernel of its own, and ns shares the host's; use --isolation vm");
}

static int find_usable(const json_t *config, struct strv *nodes, struct error *err)
{
    int r = usb_find(USB_SYSFS, config, nodes, err);
    if (r >= 0 && nodes->len == 0)
        return error_set(err, -ENODEV, "no USB device on this host matches; plug one in");
    for (size_t i = 0; r >= 0 && i < nodes->len; i++)
        if (access(nodes->items[i], R_OK | W_OK) < 0)
            return error_errno(err, "a udev rule must let you use the USB device %s", nodes->items[i]);
    CLEANUP(kernel_free) struct kernel kernel = { 0 };
    if (r >= 0)
        r = kernel_find(&kernel, err);
    if (r >= 0 && !kernel_has_usb(&kernel))
        return error_set(err, -ENODEV,
                         "the guest's kernel has no USB drivers; fetch a general one, such as with 'kitbox kernel "
                         "fetch linux-image-amd64'");
    return r;
}

char *guest_usb_refusal(enum isolation isolation, const json_t *config)
{
    AUTO_STRV struct strv nodes = { 0 };
    AUTO_ERROR struct error err = { 0 };
    return guest_refusal(isolation) ?: find_usable(config, &nodes, &err) < 0 ? xstrdup(err.message) : NULL;
}

int guest_describe(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err)
{
    spec->emulated = sandbox->settings.emulated;
    /* Beside the roots, so that it outlasts a recreate and goes with the sandbox. */
    if (plan_capability(sandbox->plan, SANDBOX_TYPE("dockerd@1")))
        spec->engine_disk = xasprintf("sandboxes/%s/docker.ext4", sandbox->id);
    spec->privileged = spec->engine_disk || plan_capability(sandbox->plan, SANDBOX_TYPE("privileged@1"));
    AUTO_STRV struct strv absent = { 0 };
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        if (!streq(json_get_str(request, "type"), SANDBOX_TYPE("usb-device@1")))
            continue;
        AUTO_STRV struct strv nodes = { 0 };
        int r = find_usable(json_object_get(request, "config"), &nodes, err);
        if (r < 0 && !json_get_bool(request, "optional"))
            return error_wrap(err, r, "usb-device@1");
        if (r < 0) {
            strv_add_owned(&absent, xasprintf("sandbox '%s' starts without an optional USB device: %s", sandbox->name,
                                              err->message));
            error_clear(err);
            continue;
        }
        STRV_EACH(node, &nodes)
            strv_add(&spec->usb_devices, node);
    }
    warnings_set_conditions(sandbox->id, sandbox->name, "usb", &absent);
    strv_sort_unique(&spec->usb_devices);
    if (spec->usb_devices.len > ISOLATE_MAX_USB)
        return error_set(err, -E2BIG, "more USB devices match than the limit of %d", ISOLATE_MAX_USB);
    return 0;
}
