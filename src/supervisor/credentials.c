/*
 * The supervisor's view of a sandbox's secrets. Whatever may be slow (a command, the keyring, a token
 * endpoint) is done by kitbox-secret, and only when the proxy has a request that needs the value. So a start
 * pays for none of it, an idle sandbox runs nothing, and a host that has slept needs no timer to notice.
 * credential/set.h describes what the proxy is given and what it reports.
 */
#include <poll.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "credential/oauth_message.h"
#include "secret/binding.h"
#include "secret/secrets.h"
#include "supervisor/credentials.h"

enum {
    JOB_SPACING_MS = 500, /* a sandbox cannot make the host run a command or refresh a token faster */
    TRUST_AFTER_RENEWAL_MS = 10000,
    STORE_WAIT_MS = 5000,
};

/* One kind of secret for one service. */
struct slot {
    struct credentials *owner;
    struct slot *next;
    char *service;
    const char *kind;

    json_t *oauth; /* the request's, while the proxy may capture a login for it */
    bool bound;    /* the proxy has been told of a secret */
    json_t *known; /* the last fetch: {revision, value, until, expires, scope, renewable}, or {problem} */
    json_int_t serial;
    json_int_t renewed_at; /* the serial after the last job that looked for a new value */
    int64_t trusted_until;
    json_int_t stored_login; /* the proxy's time for the last login whose job has ended */

    json_t *waiting; /* the next job */
    json_t *running;
    int sock;
    pid_t pid;
    uv_poll_t *poll;
    uv_timer_t timer;
    uint64_t next_job_at;
};

struct credentials {
    uv_loop_t *loop;
    const struct sandbox *sandbox;
    void (*changed)(void *context);
    void *context;
    struct slot *slots;
};

struct credentials *credentials_open(uv_loop_t *loop, const struct sandbox *sandbox, void (*changed)(void *context),
                                     void *context)
{
    struct credentials *credentials = xmalloc(sizeof *credentials);
    *credentials = (struct credentials){ loop, sandbox, changed, context, NULL };
    return credentials;
}

static void replace(json_t **place, json_t *owned)
{
    json_decref(*place);
    *place = owned;
}

static struct slot *find_slot(const struct credentials *credentials, const char *service, const char *kind)
{
    struct slot *slot = credentials->slots;
    while (slot && !(streq(slot->service, service) && streq(slot->kind, kind)))
        slot = slot->next;
    return slot;
}

static struct slot *need_slot(struct credentials *credentials, const char *service, const char *kind)
{
    struct slot *slot = find_slot(credentials, service, kind);
    if (slot)
        return slot;
    slot = xmalloc(sizeof *slot);
    *slot = (struct slot){ credentials, credentials->slots, xstrdup(service), kind, .sock = -1 };
    uv_timer_init(credentials->loop, &slot->timer);
    slot->timer.data = slot;
    credentials->slots = slot;
    return slot;
}

static bool stores_login(const json_t *job)
{
    return json_object_get(job, "login");
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void release_helper(struct slot *slot)
{
    if (slot->poll)
        uv_close((uv_handle_t *)take_ptr(&slot->poll), free_handle);
    close_fd(&slot->sock);
    replace(&slot->running, NULL);
}

static int start_helper(struct slot *slot, struct error *err)
{
    slot->running = take_ptr(&slot->waiting);
    slot->sock = spawn_helper("kitbox-secret", STDERR_FILENO, true, &slot->pid, err);
    if (slot->sock < 0)
        return slot->sock;
    message_send(slot->sock, slot->running, NULL); /* a failure shows in the reply */
    return 0;
}

static void on_turn(uv_timer_t *timer);

static void schedule(struct slot *slot)
{
    uint64_t now = uv_now(slot->owner->loop);
    if (slot->waiting && !slot->running)
        uv_timer_start(&slot->timer, on_turn, slot->next_job_at > now ? slot->next_job_at - now : 0, 0);
}

/* Reading a login from the keyring renews nothing, unless it was due. */
static bool was_renewal(const struct slot *slot, const json_t *result)
{
    if (stores_login(slot->running))
        return false;
    return streq(slot->kind, SECRET_KEY) || json_get_bool(slot->running, "renew") ||
           !streq(json_get_str(result, "revision"), json_get_str(slot->known, "revision"));
}

/* Takes over `result`. */
static void finish_job(struct slot *slot, json_t *result, const struct error *err)
{
    if (!result) {
        AUTO_FREE char *problem = text_printable(err->message ?: "unknown failure");
        notice("the secret for %s: %s", slot->service, problem);
        result = json_pack("{s:s}", "problem", problem);
    }
    if (json_get_str(slot->running, "stale"))
        slot->trusted_until = realtime_ms() + TRUST_AFTER_RENEWAL_MS;
    if (stores_login(slot->running))
        slot->stored_login = json_get_int(slot->running, "time");
    else
        slot->next_job_at = uv_now(slot->owner->loop) + JOB_SPACING_MS;
    slot->serial++;
    if (was_renewal(slot, result))
        slot->renewed_at = slot->serial;
    if (stores_login(slot->waiting))
        json_decref(result);
    else
        replace(&slot->known, result);
    release_helper(slot);
    schedule(slot);
    slot->owner->changed(slot->owner->context);
}

static void on_reply(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    struct slot *slot = poll->data;
    AUTO_ERROR struct error err = { 0 };
    json_t *result = NULL;
    /* The helper sends its reply whole and then ends, so neither of these waits. */
    ioctl(slot->sock, FIONBIO, &(int){ 0 });
    message_receive_reply(slot->sock, "kitbox-secret", &result, NULL, &err);
    spawn_wait(slot->pid);
    finish_job(slot, result, &err);
}

static void on_turn(uv_timer_t *timer)
{
    struct slot *slot = timer->data;
    AUTO_ERROR struct error err = { 0 };
    if (start_helper(slot, &err) < 0) {
        finish_job(slot, NULL, &err);
        return;
    }
    slot->poll = xmalloc(sizeof *slot->poll);
    uv_poll_init(slot->owner->loop, slot->poll, slot->sock);
    slot->poll->data = slot;
    uv_poll_start(slot->poll, UV_READABLE, on_reply);
}

static json_t *new_job(const struct slot *slot)
{
    return json_pack("{s:s, s:s, s:s}", "service", slot->service, "kind", slot->kind, "sandbox",
                     slot->owner->sandbox->name);
}

static void on_need(struct slot *slot, const json_t *event)
{
    if (!slot->bound || slot->running || slot->waiting || json_get_int(event, "serial") != slot->serial)
        return;
    slot->waiting = new_job(slot);
    if (json_get_bool(event, "renew"))
        json_object_update_new(
            slot->waiting, json_pack("{s:b, s:O*}", "renew", true, "stale", json_object_get(slot->known, "revision")));
    schedule(slot);
}

static void on_login(struct slot *slot, const json_t *event)
{
    json_t *login = json_object_get(event, "login");
    AUTO_JSON json_t *endpoint = oauth_endpoint(slot->oauth, json_get_text(event, "host"), json_get_int(event, "port"),
                                                json_get_text(event, "path"));
    if (!endpoint || !oauth_is_token(json_get_text(login, "access")))
        return;
    replace(&slot->waiting, new_job(slot));
    json_object_update_new(slot->waiting, json_pack("{s:O, s:O, s:O, s:I}", "login", login, "endpoint", endpoint,
                                                    "fields", json_object_get(slot->oauth, "responseFields"), "time",
                                                    json_get_int(event, "time")));
    replace(&slot->known, oauth_login_for_proxy(login));
    schedule(slot);
}

void credentials_event(struct credentials *credentials, const json_t *event)
{
    bool login = stores_login(event);
    struct slot *slot =
        find_slot(credentials, json_get_str(event, "service"), login ? SECRET_LOGIN : json_get_str(event, "kind"));
    if (slot && login)
        on_login(slot, event);
    else if (slot)
        on_need(slot, event);
}

/* A value that lies in the record costs nothing to give at once. */
static json_t *known_from_record(const json_t *record)
{
    json_t *value = json_object_get(record, "value");
    json_t *known = json_is_object(value) ? oauth_login_for_proxy(value) : json_pack("{s:O*}", "value", value);
    json_object_set(known, "revision", json_object_get(record, "revision"));
    return known;
}

/* Null when there is no secret. */
static json_t *describe_slot(struct slot *slot, const json_t *record)
{
    bool storing = stores_login(slot->running) || stores_login(slot->waiting);
    const char *revision = json_get_str(slot->known, "revision");
    if (!storing && !record)
        replace(&slot->known, NULL);
    else if (!storing && !streq(revision, json_get_str(record, "revision"))) {
        json_t *known = known_from_record(record);
        json_object_set(known, "problem", json_object_get(slot->known, "problem"));
        replace(&slot->known, known);
    }
    slot->bound = slot->known;
    json_t *description = json_copy(slot->known);
    if (description)
        json_object_update_new(description,
                               json_pack("{s:I, s:I, s:I}", "serial", slot->serial, "renewedAt", slot->renewed_at,
                                         "trustedUntil", (json_int_t)slot->trusted_until));
    return description;
}

static json_t *describe_binding(struct credentials *credentials, const struct binding *binding)
{
    json_t *inject = json_object_get(json_object_get(binding->config, "apiKey"), "inject");
    json_t *entry =
        json_pack("{s:s, s:s*, s:O*, s:O*, s:b}", "service", binding->service, "sentinel", binding->key_sentinel,
                  "inject", inject, "oauth", binding->oauth, "prefersLogin", streq(binding_mode(binding), "oauth"));
    if (json_array_size(inject) > 0)
        json_object_set_new(entry, SECRET_KEY,
                            describe_slot(need_slot(credentials, binding->service, SECRET_KEY), binding->key));
    if (binding->oauth) {
        struct slot *slot = need_slot(credentials, binding->service, SECRET_LOGIN);
        replace(&slot->oauth, json_incref(binding->oauth));
        json_object_set_new(entry, SECRET_LOGIN, describe_slot(slot, binding->login));
        json_object_set_new(entry, "storedLogin", json_integer(slot->stored_login));
    }
    return entry;
}

/* The requests that need an unreadable secret are told why. The rest of the sandbox's network goes on. */
static void mark_unreadable(json_t *entry, const struct error *err)
{
    AUTO_FREE char *problem = text_printable(err->message);
    AUTO_JSON json_t *secret = json_pack("{s:s}", "problem", problem);
    json_object_set(entry, SECRET_KEY, secret);
    json_object_set(entry, SECRET_LOGIN, secret);
}

json_t *credentials_for_proxy(struct credentials *credentials, const char *phase)
{
    for (struct slot *slot = credentials->slots; slot; slot = slot->next)
        slot->bound = false;
    AUTO_JSON json_t *configs = binding_configs(credentials->sandbox->plan, phase), *entries = json_array();
    JSON_EACH(config, configs) {
        AUTO_BINDING struct binding binding = { 0 };
        AUTO_ERROR struct error err = { 0 };
        int r = binding_load(credentials->sandbox->name, config, &binding, &err);
        json_t *entry = describe_binding(credentials, &binding);
        if (r < 0)
            mark_unreadable(entry, &err);
        json_array_append_new(entries, entry);
    }
    return take_ptr(&entries);
}

static void free_slot(uv_handle_t *timer)
{
    struct slot *slot = timer->data;
    free(slot->service);
    json_decref(slot->oauth);
    json_decref(slot->known);
    json_decref(slot->waiting);
    free(slot);
}

/* A helper is never killed: it may hold the only copy of a refresh token. A login is there for the next command. */
static void settle(struct slot *slot)
{
    AUTO_ERROR struct error err = { 0 };
    if (stores_login(slot->waiting)) {
        release_helper(slot);
        if (start_helper(slot, &err) < 0)
            error_print(&err);
    }
    if (stores_login(slot->running) && slot->sock >= 0 &&
        poll(&(struct pollfd){ .fd = slot->sock, .events = POLLIN }, 1, STORE_WAIT_MS) > 0)
        spawn_wait(slot->pid);
    release_helper(slot);
}

void credentials_close(struct credentials *credentials)
{
    if (!credentials)
        return;
    for (struct slot *slot = credentials->slots; slot; slot = slot->next) {
        settle(slot);
        uv_close((uv_handle_t *)&slot->timer, free_slot);
    }
    free(credentials);
}
