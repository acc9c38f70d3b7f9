#include "caps/usb.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/warnings.h"
#include "caps/rows.h"
#include "isolate/vm/kernel.h"

enum {
    CLASS_HUB = 0x09
};

/* The base classes of the USB Implementers Forum. */
static const struct {
    const char *name;
    long code;
} classes[] = {
    { "audio", 0x01 }, { "cdc", 0x02 },      { "communications", 0x02 },  { "hid", 0x03 },      { "physical", 0x05 },
    { "image", 0x06 }, { "printer", 0x07 },  { "mass-storage", 0x08 },    { "cdc-data", 0x0a }, { "smart-card", 0x0b },
    { "video", 0x0e }, { "wireless", 0xe0 }, { "vendor-specific", 0xff },
};

/* -1 unless it is all digits of that base. */
static long to_number(const char *text, int base)
{
    char *end;
    long value = strtol(text, &end, base);
    return text[0] >= '0' && end > text && !*end && value <= UINT16_MAX ? value : -1;
}

static long attribute(const char *sysfs, const char *entry, const char *name, int base)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s", sysfs, entry, name);
    AUTO_BUF struct buf text = { 0 };
    read_file_at(AT_FDCWD, path, 64, &text);
    AUTO_FREE char *trimmed = slice_dup(slice_trim(buf_slice(&text)));
    return to_number(trimmed, base);
}

static long class_code(const char *name)
{
    TABLE_EACH(class, classes)
        if (strcasecmp(class->name, name) == 0)
            return class->code;
    return to_number(name, 16);
}

/* Most devices leave their class to their interfaces, which are the entries DEVICE:CONFIGURATION.INTERFACE. */
static bool has_class(const char *sysfs, const struct strv *entries, const char *device, long code)
{
    STRV_EACH(entry, entries) {
        const char *rest = after_prefix(entry, device);
        if (rest && rest[0] == ':' && attribute(sysfs, entry, "bInterfaceClass", 16) == code)
            return true;
    }
    return attribute(sysfs, device, "bDeviceClass", 16) == code;
}

int usb_find(const char *sysfs, const json_t *config, struct strv *nodes, struct error *err)
{
    const char *class = json_get_str(config, "class");
    long code = class ? class_code(class) : 0;
    long vendor = to_number(json_get_text(config, "vendorId"), 16);
    long product = to_number(json_get_text(config, "productId"), 16);
    /* Class 0 is what nearly every device says of itself. */
    if (class && code <= 0)
        return error_set(err, -EINVAL, "'%s' is no USB class; use a name such as smart-card, or a code in hex", class);
    if (!class && (vendor < 0 || product < 0))
        return error_set(err, -EINVAL, "vendorId and productId are up to four hex digits each");

    AUTO_STRV struct strv entries = { 0 };
    list_dir_at(AT_FDCWD, sysfs, &entries);
    STRV_EACH(entry, &entries) {
        long bus = attribute(sysfs, entry, "busnum", 10), number = attribute(sysfs, entry, "devnum", 10);
        if (bus < 0 || number < 0 || attribute(sysfs, entry, "bDeviceClass", 16) == CLASS_HUB)
            continue;
        if (class ? has_class(sysfs, &entries, entry, code)
                  : attribute(sysfs, entry, "idVendor", 16) == vendor &&
                        attribute(sysfs, entry, "idProduct", 16) == product)
            strv_add_owned(nodes, xasprintf("/dev/bus/usb/%03ld/%03ld", bus, number));
    }
    return 0;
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

static char *refuse(const struct cap_request *request)
{
    AUTO_STRV struct strv nodes = { 0 };
    AUTO_ERROR struct error err = { 0 };
    return find_usable(request->config, &nodes, &err) < 0 ? take_ptr(&err.message) : NULL;
}

/* The facts are a struct strv of the devices' nodes. */
static int observe(const struct sandbox *sandbox, UNUSED const struct setup *setup, void *facts, struct error *err)
{
    AUTO_STRV struct strv absent = { 0 };
    REQUESTS_EACH(request, sandbox->plan, SANDBOX_TYPE("usb-device@1")) {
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
            strv_add(facts, node);
    }
    warnings_set_conditions(sandbox->id, sandbox->name, "usb", &absent);
    return 0;
}

static void free_facts(void *facts)
{
    strv_free(facts);
}

static int contribute(UNUSED const struct sandbox *sandbox, const void *facts, struct setup *setup, struct error *err)
{
    STRV_EACH(node, (const struct strv *)facts)
        strv_add(&setup->usb_devices, node);
    strv_sort_unique(&setup->usb_devices);
    if (setup->usb_devices.len > ISOLATE_MAX_USB)
        return error_set(err, -E2BIG, "more USB devices match than the limit of %d", ISOLATE_MAX_USB);
    return 0;
}

/* It is called for every sandbox, so that the warning of an absent device ends when no Kit asks for one any more. */
const struct cap_type cap_usb_device = {
    .types = { SANDBOX_TYPE("usb-device@1") },
    .needs_vm = true,
    .without_kit = true,
    .refuse = refuse,
    .parts = SETUP_MACHINE,
    .observe = observe,
    .facts_size = sizeof(struct strv),
    .free_facts = free_facts,
    .contribute = contribute,
};
