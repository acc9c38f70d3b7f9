/*
 * The supervisor keeps the listening sockets open itself. So while there is no proxy, connections wait in
 * the kernel's queue and go nowhere, and a new proxy picks them up. That makes one remedy enough for every
 * failure: kill the proxy, which ends its connections, and start another with the rules as they are now.
 */
#include "supervisor/proxy_client.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "policy/host.h"
#include "store/ca.h"
#include "store/network_log.h"
#include "store/network_rules.h"
#include "store/paths.h"
#include "supervisor/blocked.h"
#include "supervisor/credentials.h"
#include "supervisor/proxy_files.h"
#include "supervisor/proxy_inside.h"
#include "supervisor/proxy_link.h"
#include "wire/proxy.h"

enum {
    RESTART_MIN_MS = 20,
    RESTART_MAX_MS = 10000,
    STEADY_MS = 10000, /* a proxy that lived this long resets the back-off */
    DROPS_NOTED_EVERY_MS = 1000,
    FILES_DELAY_MS = 5, /* bounds the work that a hostile proxy can cause by asking */
};

struct proxy_client {
    uv_loop_t *loop;
    const struct sandbox *sandbox;
    int dir;
    int proxy_errors;
    char *phase;
    char *phase_in_force; /* the one that the proxy has acknowledged, and so the one of its events */
    struct credentials *credentials;
    struct network_log *log;
    struct blocked *blocked;

    json_t *ca; /* null until the first proxy has made one */
    json_t *names;
    struct net_listeners listeners;
    bool attached;
    struct isolate *isolate;
    json_t *streams_wanted; /* by the present proxy */

    struct link *link; /* null while the sandbox has no network */
    uint64_t launched_at;
    uint64_t restart_delay;
    uv_timer_t restart_timer;
    uv_timer_t drops_timer;
    uv_timer_t files_timer;
    uv_timer_t streams_timer;
    unsigned closing_timers;
};

static void on_drops_due(uv_timer_t *timer)
{
    struct proxy_client *proxy = timer->data;
    network_log_note_drops(proxy->log);
}

static void log_event(struct proxy_client *proxy, const json_t *event)
{
    if (!network_log_add(proxy->log, event, proxy->phase_in_force) && !uv_is_active((uv_handle_t *)&proxy->drops_timer))
        uv_timer_start(&proxy->drops_timer, on_drops_due, DROPS_NOTED_EVERY_MS, 0);
    blocked_note(proxy->blocked, event, proxy->phase_in_force);
}

static void on_files_due(uv_timer_t *timer);

/* An event may be delivered while a reply is awaited, so the answer, which is a request, is left to the loop. */
static void send_files_soon(struct proxy_client *proxy)
{
    if (!uv_is_active((uv_handle_t *)&proxy->files_timer))
        uv_timer_start(&proxy->files_timer, on_files_due, FILES_DELAY_MS, 0);
}

static void on_streams_due(uv_timer_t *timer);

static void send_streams_soon(struct proxy_client *proxy)
{
    if (json_array_size(proxy->streams_wanted) > 0 && !uv_is_active((uv_handle_t *)&proxy->streams_timer))
        uv_timer_start(&proxy->streams_timer, on_streams_due, 1, 0);
}

static void want_stream(struct proxy_client *proxy, const json_t *event)
{
    proxy_inside_note(proxy->streams_wanted, event);
    send_streams_soon(proxy);
}

static void on_event(void *context, const json_t *event)
{
    struct proxy_client *proxy = context;
    const char *kind = json_get_str(event, "event");
    const char *name = json_get_str(event, "name");
    if (streq(kind, "log") || streq(kind, "dropped"))
        log_event(proxy, event);
    else if (streq(kind, "credential"))
        credentials_event(proxy->credentials, json_object_get(event, "update"));
    else if (streq(kind, "lookup-files"))
        send_files_soon(proxy);
    else if (streq(kind, "inside"))
        want_stream(proxy, event);
    else if (streq(kind, "name") && name && strlen(name) <= HOST_MAX_NAME &&
             json_array_size(proxy->names) < PROXY_MAX_NAMES)
        json_array_append_new(proxy->names, json_string(name));
}

static void on_restart_due(uv_timer_t *timer);

static void restart_later(struct proxy_client *proxy)
{
    link_close(&proxy->link);
    if (!proxy->attached)
        return;
    uv_update_time(proxy->loop);
    uv_timer_start(&proxy->restart_timer, on_restart_due, proxy->restart_delay, 0);
    proxy->restart_delay = MIN(2 * proxy->restart_delay, RESTART_MAX_MS);
}

static void on_lost(void *context)
{
    struct proxy_client *proxy = context;
    notice("the proxy ended; the sandbox has no network until it is back");
    if (uv_now(proxy->loop) - proxy->launched_at >= STEADY_MS)
        proxy->restart_delay = RESTART_MIN_MS;
    restart_later(proxy);
}

static void on_files_due(uv_timer_t *timer)
{
    struct proxy_client *proxy = timer->data;
    AUTO_ERROR struct error err = { 0 };
    if (!proxy->attached || !proxy->link || proxy_send_lookup_files(proxy->link, &err) >= 0)
        return;
    error_print(&err);
    on_lost(proxy);
}

static void on_streams_due(uv_timer_t *timer)
{
    struct proxy_client *proxy = timer->data;
    AUTO_ERROR struct error err = { 0 };
    if (!proxy->attached || !proxy->link)
        return;
    if (proxy_inside_answer(proxy->streams_wanted, proxy->isolate, proxy->link, &err) >= 0) {
        send_streams_soon(proxy);
        return;
    }
    error_print(&err);
    on_lost(proxy);
}

static int send_configure(struct proxy_client *proxy, struct error *err)
{
    json_t *credentials = credentials_for_proxy(proxy->credentials, proxy->phase);
    AUTO_JSON json_t *request = json_pack("{s:s, s:o, s:o}", "op", "configure", "rules",
                                          network_rules(proxy->sandbox, proxy->phase), "credentials", credentials);
    return link_send(proxy->link, request, NULL, err);
}

static int await_configure(struct proxy_client *proxy, struct error *err)
{
    int r = link_receive(proxy->link, NULL, err);
    if (r >= 0) {
        free(proxy->phase_in_force);
        proxy->phase_in_force = xstrdup(proxy->phase);
    }
    return r;
}

static int send_listeners(struct proxy_client *proxy, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{s:s, s:[]}", "op", "listen", "listeners");
    struct message_fds borrowed = { 0 };
    for (int kind = 0; kind < NET_LISTENER_COUNT; kind++) {
        if (proxy->listeners.fd[kind] >= 0) {
            json_array_append_new(json_object_get(request, "listeners"), json_integer(kind));
            borrowed.fd[borrowed.count++] = proxy->listeners.fd[kind];
        }
    }
    return link_send(proxy->link, request, &borrowed, err);
}

/* The first half of starting a proxy, which does not wait. */
static int launch(struct proxy_client *proxy, struct error *err)
{
    AUTO_FREE char *hostname = sandbox_hostname(proxy->sandbox);
    AUTO_JSON json_t *start =
        json_pack("{s:s, s:s, s:s, s:O, s:O*, s:O*}", "op", "start", "sandbox", proxy->sandbox->name, "hostname",
                  hostname, "names", proxy->names, "ca_key", json_object_get(proxy->ca, "ca_key"), "ca_certificate",
                  json_object_get(proxy->ca, "ca_certificate"));
    struct link_handlers handlers = { on_event, on_lost, proxy };
    proxy->launched_at = uv_now(proxy->loop);
    json_array_clear(proxy->streams_wanted);
    log_trim(proxy->proxy_errors);
    int r = link_open(proxy->loop, start, proxy->proxy_errors, handlers, &proxy->link, err);
    return r < 0 ? r : send_configure(proxy, err);
}

/* The second half. The proxy gets the listeners last, so that its CA is made before it reads a hostile byte. */
static int bring_up(struct proxy_client *proxy, struct error *err)
{
    AUTO_JSON json_t *started = NULL;
    int r = proxy->link ? 0 : launch(proxy, err);
    if (r < 0)
        return r;
    r = link_receive(proxy->link, &started, err);
    if (r < 0)
        return r;
    r = proxy->ca ? 0 : ca_store(proxy->dir, started, &proxy->ca, err);
    if (r < 0)
        return r;
    r = await_configure(proxy, err);
    if (r < 0)
        return r;
    r = send_listeners(proxy, err);
    if (r < 0)
        return r;
    return link_receive(proxy->link, NULL, err);
}

static int restart(struct proxy_client *proxy, struct error *err)
{
    uv_timer_stop(&proxy->restart_timer);
    link_close(&proxy->link);
    int r = bring_up(proxy, err);
    if (r >= 0)
        return 0;
    restart_later(proxy);
    return error_wrap(err, r, "the sandbox has no network");
}

static void on_restart_due(uv_timer_t *timer)
{
    AUTO_ERROR struct error err = { 0 };
    if (restart(timer->data, &err) < 0)
        error_print(&err);
}

static int reconfigure(struct proxy_client *proxy, struct error *err)
{
    if (!proxy->attached) {
        link_close(&proxy->link); /* proxy_client_attach() starts one with the new rules */
        return 0;
    }
    AUTO_ERROR struct error first = { 0 };
    if (proxy->link && send_configure(proxy, &first) >= 0 && await_configure(proxy, &first) >= 0)
        return 0;
    if (first.message)
        error_print(&first);
    return restart(proxy, err);
}

static void on_credentials_changed(void *context)
{
    AUTO_ERROR struct error err = { 0 };
    if (reconfigure(context, &err) < 0)
        error_print(&err);
}

int proxy_client_start(uv_loop_t *loop, const struct sandbox *sandbox, int dir, const char *phase,
                       struct proxy_client **ret, struct error *err)
{
    struct proxy_client *proxy = xmalloc(sizeof *proxy);
    *proxy = (struct proxy_client){
        .loop = loop,
        .sandbox = sandbox,
        .dir = dir,
        .proxy_errors = openat(dir, PROXY_ERRORS_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600),
        .phase = xstrdup(phase),
        .phase_in_force = xstrdup(phase),
        .credentials = credentials_open(loop, sandbox, on_credentials_changed, proxy),
        .log = network_log_open(dir),
        .blocked = blocked_open(loop, sandbox, dir),
        .ca = ca_load(dir),
        .names = json_array(),
        .streams_wanted = json_array(),
        .restart_delay = RESTART_MIN_MS,
    };
    TABLE_EACH(fd, proxy->listeners.fd)
        *fd = -1;
    uv_timer_init(loop, &proxy->restart_timer);
    uv_timer_init(loop, &proxy->drops_timer);
    uv_timer_init(loop, &proxy->files_timer);
    uv_timer_init(loop, &proxy->streams_timer);
    proxy->streams_timer.data = proxy;
    proxy->restart_timer.data = proxy->drops_timer.data = proxy->files_timer.data = proxy;

    int r = launch(proxy, err);
    if (r < 0) {
        proxy_client_stop(proxy);
        return r;
    }
    *ret = proxy;
    return 0;
}

int proxy_client_attach(struct proxy_client *proxy, struct isolate *isolate, struct error *err)
{
    proxy->isolate = isolate;
    for (int kind = 0; kind < NET_LISTENER_COUNT; kind++)
        proxy->listeners.fd[kind] = take_fd(&isolate->listeners.fd[kind]);
    int r = bring_up(proxy, err);
    if (r < 0) {
        link_close(&proxy->link);
        return error_wrap(err, r, "cannot start the sandbox's network");
    }
    proxy->attached = true;
    return 0;
}

int proxy_client_update(struct proxy_client *proxy, const char *phase, struct error *err)
{
    free(proxy->phase);
    proxy->phase = xstrdup(phase);
    return reconfigure(proxy, err);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct proxy_client *proxy = timer->data;
    if (--proxy->closing_timers == 0)
        free(proxy);
}

void proxy_client_stop(struct proxy_client *proxy)
{
    if (!proxy)
        return;
    if (proxy->link)
        link_finish(proxy->link);
    link_close(&proxy->link);
    credentials_close(proxy->credentials);
    network_log_close(proxy->log);
    blocked_close(proxy->blocked);

    TABLE_EACH(fd, proxy->listeners.fd)
        close_fd(fd);
    close_fd(&proxy->proxy_errors);
    json_decref(proxy->ca);
    json_decref(proxy->names);
    json_decref(proxy->streams_wanted);
    free(proxy->phase);
    free(proxy->phase_in_force);
    uv_timer_t *const timers[] = { &proxy->restart_timer, &proxy->drops_timer, &proxy->files_timer,
                                   &proxy->streams_timer };
    proxy->closing_timers = ARRAY_LEN(timers);
    TABLE_EACH(timer, timers)
        uv_close((uv_handle_t *)*timer, on_timer_closed);
}
