/* Which services run, and who waits for them. */
#include <sys/resource.h>

#include "supervisor/service_run.h"

enum {
    RETRY_MIN_MS = 20,
    RETRY_MAX_MS = 10000,
    STEADY_MS = 10000, /* what has lasted this long resets the back-off */
    START_PATIENCE_S = 60,
    /* Init knows shared sockets by their indexes. These numbers are past those. */
    FIRST_LISTENER = 1 << 16,
    DESCRIPTORS_PER_SERVICE = 5, /* two streams to init, the channel, and two for a question */
    OTHER_DESCRIPTORS = 768,     /* mostly for published ports and shared sockets, when those are at their limits */
    LEAST_CLIENT_LIMIT = 64,
};

void retry_note_try(struct service_run *run, struct retry *retry)
{
    watch_close(&retry->timer);
    retry->tried_at = uv_now(run->services->loop);
}

void retry_later(struct service_run *run, struct retry *retry, void (*again)(void *run))
{
    uv_loop_t *loop = run->services->loop;
    if (retry->delay_ms == 0 || uv_now(loop) - retry->tried_at >= STEADY_MS)
        retry->delay_ms = RETRY_MIN_MS;
    watch_close(&retry->timer);
    retry->timer = watch_timer(loop, retry->delay_ms, again, run);
    retry->delay_ms = MIN(2 * retry->delay_ms, RETRY_MAX_MS);
}

/* A service that has failed to come up, or else one that is still on its way, or else null. */
static const struct service_run *find_awaited(const struct services *services)
{
    const struct service_run *awaited = NULL;
    LIST_EACH(each, &services->runs) {
        const struct service_run *run = *each;
        if (run->is_new && run->failure < 0)
            return run;
        if (run->is_new)
            awaited = run;
    }
    return awaited;
}

static void answer_waiters(struct services *services, int result, const struct error *err)
{
    watch_close(&services->deadline);
    while (services->waiters.len > 0) {
        struct services_waiter *waiter = services->waiters.items[--services->waiters.len];
        waiter->done(waiter, result, err);
    }
}

static void answer_waiters_if_known(struct services *services)
{
    const struct service_run *awaited = find_awaited(services);
    if (!awaited)
        answer_waiters(services, 0, &(struct error){ 0 });
    else if (awaited->failure < 0)
        answer_waiters(services, awaited->failure, &awaited->why);
}

static void on_deadline(void *context)
{
    struct services *services = context;
    const struct service_run *awaited = find_awaited(services);
    AUTO_ERROR struct error err = { 0 };
    int r = 0;
    if (awaited)
        r = error_set(&err, -ETIMEDOUT, "cannot start %s: %s did not answer within %d s", awaited->service.name,
                      awaited->listens ? awaited->service.program : "the sandbox's init", START_PATIENCE_S);
    answer_waiters(services, r, &err);
}

void services_await(struct services *services, struct services_waiter *waiter)
{
    services_cancel(services, waiter);
    LIST_ADD(&services->waiters, waiter);
    answer_waiters_if_known(services);
    if (services->waiters.len > 0 && !services->deadline)
        services->deadline = watch_timer(services->loop, START_PATIENCE_S * 1000ULL, on_deadline, services);
}

void services_cancel(struct services *services, const struct services_waiter *waiter)
{
    if (!services)
        return;
    LIST_EACH(each, &services->waiters) {
        if (*each == waiter) {
            LIST_REMOVE(&services->waiters, each_index);
            return;
        }
    }
}

void service_progressed(struct service_run *run)
{
    if (!run->listens || !run->serves)
        return;
    run->is_new = false;
    service_endpoint_admit(run);
    answer_waiters_if_known(run->services);
}

void service_failed(struct service_run *run, int code, const struct error *err)
{
    if (!run->is_new) {
        notice("%s is out of service until it is back: %s", run->service.name, err->message);
        return;
    }
    run->failure = error_set(&run->why, code, "cannot start %s: %s", run->service.name, err->message);
    answer_waiters_if_known(run->services);
}

/*
 * With the usual limit of 1,024, a sandbox's clients could leave us no descriptor for the user's commands. Where that
 * limit cannot be raised, as after `ulimit -n 1024`, fewer clients are served at a time.
 */
static void reserve_descriptors(struct services *services)
{
    struct rlimit files;
    if (services->has_descriptors || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    services->has_descriptors = true;
    rlim_t needed = SERVICES_CLIENT_LIMIT + SERVICES_LIMIT * DESCRIPTORS_PER_SERVICE;
    files.rlim_cur += MIN(needed, files.rlim_max - files.rlim_cur);
    setrlimit(RLIMIT_NOFILE, &files);
    rlim_t spare = files.rlim_cur - MIN(files.rlim_cur, OTHER_DESCRIPTORS);
    if (spare < SERVICES_CLIENT_LIMIT)
        services->client_limit = MAX(spare, LEAST_CLIENT_LIMIT);
}

static void end_run(struct service_run *run)
{
    service_process_stop(run);
    service_endpoint_close(run);
    service_clear(&run->service);
    error_clear(&run->why);
    free(run->lines.items);
    free(run);
}

static const struct service *find_wanted(const service_list *wanted, const struct service_address *endpoint)
{
    LIST_EACH(service, wanted)
        if (service_address_equal(&service->endpoint, endpoint))
            return service;
    return NULL;
}

static struct service_run *find_run(const struct services *services, const struct service_address *endpoint)
{
    LIST_EACH(run, &services->runs)
        if (service_address_equal(&(*run)->service.endpoint, endpoint))
            return *run;
    return NULL;
}

static void end_unwanted(struct services *services, const service_list *wanted)
{
    for (size_t i = services->runs.len; i-- > 0;) {
        struct service_run *run = services->runs.items[i];
        if (find_wanted(wanted, &run->service.endpoint))
            continue;
        LIST_REMOVE(&services->runs, i);
        end_run(run);
    }
}

static void begin_run(struct services *services, const struct service *service)
{
    reserve_descriptors(services);
    struct service_run *run = xmalloc(sizeof *run);
    *run = (struct service_run){ .services = services, .service = service_copy(service), .is_new = true };
    LIST_ADD(&services->runs, run);
    service_endpoint_open(run);
    service_process_start(run);
}

/* The endpoint stays open. If it closed for a moment, a process of the sandbox could take it. */
static void change_run(struct service_run *run, const struct service *service)
{
    service_process_stop(run);
    service_clear(&run->service);
    run->service = service_copy(service);
    run->is_new = true;
    run->failure = 0;
    service_process_start(run);
}

int services_apply(struct services *services, const service_list *wanted, struct strv *warnings, struct error *err)
{
    int r = service_list_check(wanted, err);
    if (r < 0)
        return r;
    end_unwanted(services, wanted);
    LIST_EACH(service, wanted) {
        struct service_run *run = find_run(services, &service->endpoint);
        if (run && service_equal(&run->service, service))
            continue;
        if (run)
            change_run(run, service);
        else
            begin_run(services, service);
        STRV_EACH(warning, &service->warnings)
            strv_add(warnings, warning);
    }
    /* The clients of those that have ended have made room. */
    LIST_EACH(run, &services->runs)
        service_endpoint_admit(*run);
    answer_waiters_if_known(services);
    return 0;
}

struct services *services_open(uv_loop_t *loop, struct isolate *isolate, int dir)
{
    struct services *services = xmalloc(sizeof *services);
    *services = (struct services){ .loop = loop,
                                   .isolate = isolate,
                                   .dir = dir,
                                   .client_limit = SERVICES_CLIENT_LIMIT,
                                   .next_listener = FIRST_LISTENER };
    return services;
}

void services_close(struct services *services)
{
    if (!services)
        return;
    end_unwanted(services, &(service_list){ 0 });
    watch_close(&services->deadline);
    free(services->runs.items);
    free(services->waiters.items);
    free(services);
}
