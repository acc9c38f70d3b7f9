/* Changing the ports that a sandbox publishes. */
#include <sys/file.h>

#include "base/alloc.h"
#include "caps/ports.h"
#include "caps/table.h"
#include "control/control.h"
#include "sandbox/kitbox.h"
#include "store/state.h"

static int tell_supervisor(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control == -ESRCH ? 0 : control;
    return control_call(control, json_pack("{s:s, s:o}", "op", "publish", "ports", ports_wanted(sandbox)), NULL, err);
}

/* The rest of the record may have changed meanwhile. */
static int store_ports(void *context, struct error *err)
{
    const struct sandbox *changed = context;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(changed->id, &stored, err);
    if (r < 0)
        return r;
    struct sandbox updated = stored;
    updated.settings.ports = changed->settings.ports;
    updated.settings.unpublished = changed->settings.unpublished;
    return sandbox_update(&updated, err);
}

static int store(struct sandbox *sandbox, struct error *err)
{
    return state_transaction(store_ports, sandbox, err);
}

static void add_port(struct settings *settings, const struct published_port *port)
{
    LIST_ADD(&settings->ports, { xstrdup(port->host_ip), port->host_port, port->sandbox_port, xstrdup(port->protocol),
                                 xstrdup(port->family) });
}

/* A record of every port that is open before the change or after it. */
static struct settings join_ports(const struct settings *before, const struct settings *after)
{
    struct settings both = settings_copy(before);
    LIST_EACH(port, &after->ports)
        if (!ports_include(before, port))
            add_port(&both, port);
    return both;
}

/*
 * The supervisor and the record cannot change at one stroke, and this command may fail or be killed between the two. A
 * port that is open and not on record is one that the user does not know of. So while the supervisor changes over, the
 * record has the old ports and the new ones. A supervisor that cannot bind a port goes back to the old ones by itself.
 */
static int switch_ports(struct sandbox *before, struct sandbox *after, struct error *err)
{
    AUTO_SETTINGS struct settings joined = join_ports(&before->settings, &after->settings);
    struct sandbox meanwhile = *before;
    meanwhile.settings = joined;
    int r = store(&meanwhile, err);
    if (r < 0)
        return r;

    AUTO_ERROR struct error undoing = { 0 };
    r = tell_supervisor(after, err);
    if (r < 0) {
        if (store(before, &undoing) < 0)
            error_print(&undoing);
        return r;
    }

    r = settings_equal(&joined, &after->settings) ? 0 : store(after, err);
    if (r < 0 && (tell_supervisor(before, &undoing) < 0 || store(before, &undoing) < 0))
        error_print(&undoing);
    return r;
}

/* Addresses are not compared, since 0.0.0.0 overlaps all others. */
static bool uses_host_port(const struct settings *settings, const struct published_port *port)
{
    LIST_EACH(other, &settings->ports)
        if (port->host_port > 0 && other->host_port == port->host_port && streq(other->protocol, port->protocol))
            return true;
    return false;
}

static bool are_too_many_together(const struct sandbox *before, const struct sandbox *after)
{
    AUTO_SETTINGS struct settings joined = join_ports(&before->settings, &after->settings);
    struct sandbox both = *before;
    both.settings = joined;
    AUTO_JSON json_t *wanted = ports_wanted(&both);
    return json_array_size(wanted) > PORTS_LIMIT;
}

/* The old settings, without those outgoing ports that could not be open beside the new ones. */
static struct settings make_room(const struct sandbox *before, const struct sandbox *after)
{
    bool is_crowded = are_too_many_together(before, after);
    struct settings borrowed = before->settings;
    borrowed.ports = (typeof(borrowed.ports)){ 0 };
    if (is_crowded)
        borrowed.unpublished = after->settings.unpublished;
    struct settings room = settings_copy(&borrowed);

    LIST_EACH(port, &before->settings.ports) {
        bool is_in_the_way = is_crowded || uses_host_port(&after->settings, port);
        if (!is_in_the_way || ports_include(&after->settings, port)) {
            add_port(&room, port);
            continue;
        }
        /* The port may have stood in for a Kit's, which must not open in its place. */
        AUTO_FREE char *service = xasprintf("%lld/%s", (long long)port->sandbox_port, port->protocol);
        if (strv_contains(&after->settings.unpublished, service) && !strv_contains(&room.unpublished, service))
            strv_add(&room.unpublished, service);
    }
    return room;
}

/*
 * A kill may leave the old ports and the new ones on record together, and the next start must be able to open them all.
 * So the old ports that are in the way go first, in a switch of their own. The others stay open until the new ones are,
 * and so keep the host ports that were chosen for them if the change fails.
 */
static int replace_ports(struct sandbox *before, struct sandbox *after, struct error *err)
{
    AUTO_SETTINGS struct settings room = make_room(before, after);
    if (settings_equal(&room, &before->settings))
        return switch_ports(before, after, err);

    struct sandbox between = *before;
    between.settings = room;
    int r = switch_ports(before, &between, err);
    if (r < 0)
        return r;
    r = switch_ports(&between, after, err);
    AUTO_ERROR struct error undoing = { 0 };
    if (r < 0 && switch_ports(&between, before, &undoing) < 0)
        error_print(&undoing);
    return r;
}

static int edit_settings(struct sandbox *sandbox, const struct ports_request *request, struct error *err)
{
    STRV_EACH(spec, &request->unpublish) {
        int r = ports_unpublish(sandbox, spec, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(spec, &request->publish) {
        int r = ports_publish(&sandbox->settings, spec, err);
        if (r < 0)
            return r;
    }
    /* Services that are withheld now come back with their approval, beside these ports. */
    struct sandbox in_full = sandbox_in_full(sandbox);
    return caps_check_endpoints(&in_full, err);
}

static int change(struct sandbox *sandbox, const struct ports_request *request, struct error *err)
{
    /* Under the folder's lock the sandbox does not start, and no other command changes its ports. */
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    if (TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock sandbox '%s'", sandbox->name);
    AUTO_FREE char *id = take_ptr(&sandbox->id);
    sandbox_free(sandbox);
    int r = sandbox_load(id, sandbox, err);
    if (r < 0)
        return r;

    AUTO_SETTINGS struct settings old_settings = settings_copy(&sandbox->settings);
    struct sandbox before = *sandbox;
    before.settings = old_settings;
    r = edit_settings(sandbox, request, err);
    return r < 0 ? r : replace_ports(&before, sandbox, err);
}

int kitbox_ports(struct sandbox *sandbox, const struct ports_request *request, json_t **ret, struct error *err)
{
    int r = sandbox_check_format(sandbox, err);
    if (r < 0)
        return r;
    r = request->publish.len + request->unpublish.len > 0 ? change(sandbox, request, err) : 0;
    if (r < 0)
        return r;
    *ret = ports_current(sandbox);
    return 0;
}
