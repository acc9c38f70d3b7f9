#include "supervisor/checkpoints.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/env.h"
#include "base/warnings.h"
#include "sandbox/checkpoint/places.h"
#include "tree/records.h"

enum {
    USUAL_INTERVAL_S = 60,
    MAX_INTERVAL_S = 24 * 3600,
};

/* One helper runs at a time, for each place in turn. */
static struct {
    struct supervisor *supervisor;
    struct places places;
    uv_timer_t timer;
    uint64_t interval_ms;

    int64_t round_ms;
    size_t next_place;
    struct checkpoint_job job;
    uv_poll_t watch;
} rounds = { .job = { .channel = -1, .result = -1 } };

static void on_timer(uv_timer_t *timer);
static void take_next(void);

static void warn_of_failure(const struct error *err)
{
    warnings_post_unsynced("checkpoint", "no checkpoint of %s could be taken while sandbox '%s' ran: %s",
                           rounds.places.list.items[rounds.next_place - 1].folder, rounds.supervisor->sandbox.name,
                           err->message);
}

static void on_closed(UNUSED uv_handle_t *watch)
{
    AUTO_ERROR struct error err = { 0 };
    fcntl(rounds.job.channel, F_SETFL, 0);
    if (checkpoint_job_finish(&rounds.job, NULL, &err) < 0)
        warn_of_failure(&err);
    take_next();
}

static void on_done(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    uv_close((uv_handle_t *)watch, on_closed);
}

static int start_job(const struct place *place, struct error *err)
{
    json_t *record = place_new_record(&rounds.places, place, CHECKPOINT_DURING, rounds.round_ms);
    json_t *request = json_pack("{s:s, s:b, s:o}", "op", "take", "onlyIfChanged", true, "record", record);
    struct checkpoint_call call = place_call(&rounds.places, place, request);
    int r = checkpoint_job_start(&call, &rounds.job, err);
    if (r < 0)
        return r;
    r = uv_poll_init(rounds.supervisor->loop, &rounds.watch, rounds.job.channel);
    if (r < 0) {
        checkpoint_job_end(&rounds.job);
        return error_code(err, r, "cannot follow it");
    }
    uv_poll_start(&rounds.watch, UV_READABLE, on_done);
    return 0;
}

static void take_next(void)
{
    while (rounds.next_place < rounds.places.list.len) {
        AUTO_ERROR struct error err = { 0 };
        if (start_job(&rounds.places.list.items[rounds.next_place++], &err) == 0)
            return;
        warn_of_failure(&err);
    }
    uv_timer_start(&rounds.timer, on_timer, rounds.interval_ms, 0);
}

/* A sandbox in which nothing runs stops by itself before the minute is over. */
static void on_timer(UNUSED uv_timer_t *timer)
{
    rounds.round_ms = realtime_ms();
    rounds.next_place = 0;
    take_next();
}

int checkpoints_begin(struct supervisor *supervisor, struct error *err)
{
    const char *setting = env_nonempty(ENV_KITBOX_CHECKPOINT_EVERY);
    uint64_t seconds = USUAL_INTERVAL_S;
    if (setting && (!slice_to_uint(slice_of(setting), MAX_INTERVAL_S, &seconds) || seconds == 0))
        return error_set(err, -EINVAL, "KITBOX_CHECKPOINT_EVERY must be from 1 to %d seconds, not '%s'", MAX_INTERVAL_S,
                         setting);
    if (supervisor->sandbox.settings.no_checkpoint)
        return 0;
    rounds.supervisor = supervisor;
    rounds.interval_ms = seconds * 1000;
    places_of_sandbox(&supervisor->sandbox, &supervisor->views, &rounds.places);
    uv_timer_init(supervisor->loop, &rounds.timer);
    if (rounds.places.list.len > 0)
        uv_timer_start(&rounds.timer, on_timer, rounds.interval_ms, 0);
    return 0;
}

void checkpoints_end(void)
{
    checkpoint_job_end(&rounds.job);
}
