/* The option that publishes a port of the user's own choosing. */
#include "caps/ports.h"

static int publish(const struct option_use *use, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv specs = { 0 };
    STRV_EACH(spec, &use->values)
        strv_add(&specs, spec);
    strv_sort_unique(&specs);
    STRV_EACH(spec, &specs) {
        int r = ports_publish(settings, spec, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* `kitbox ports` adds to the list, and the command that made the sandbox stays good after that. */
static bool has_ports(UNUSED const struct option_use *use, const struct settings *given, const struct sandbox *existing)
{
    LIST_EACH(port, &given->ports)
        if (!ports_include(&existing->settings, port))
            return false;
    return true;
}

const struct option ports_options[] = {
    { "publish", 'p', "SPEC", "Publish [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/udp], by default on loopback; repeatable",
      .operations = FOR_NEW, .section = SECTION_PORTS, .apply = publish, .reuse = REUSE_MUST_AGREE, .agrees = has_ports,
      .changed_by = "kitbox ports" },
    { 0 },
};
