/*
 * A sandbox decides how often it is refused, so it must not decide how often the user is disturbed. News is gathered for
 * a moment, and after each piece there is a pause, which doubles for as long as more keeps coming.
 */
#include "supervisor/blocked_news.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/blocked/notifier.h"
#include "sandbox/blocked/queue.h"
#include "sandbox/blocked/stored.h"
#include "supervisor/desktop.h"
#include "supervisor/service_watch.h"

enum {
    GATHER_MS = 200,
    LEAST_PAUSE_MS = 10000,
    MOST_PAUSE_MS = 600000,
    MAX_VIEWERS = 256,
    MAX_UNTOLD = 10 * QUEUE_MAX_WAITING,
};

struct viewer {
    int socket;
    bool suffices; /* the desktop need not be told as well */
};

static struct {
    uv_loop_t *loop;
    const struct sandbox *sandbox;
    struct strv untold;
    struct watch *timer;
    int64_t quiet_until, pause_ms;
    struct viewer viewers[MAX_VIEWERS];
    size_t viewer_count;
} news;

static void drop_departed_viewers(void)
{
    for (size_t i = news.viewer_count; i-- > 0;) {
        if (poll(&(struct pollfd){ .fd = news.viewers[i].socket }, 1, 0) <= 0)
            continue;
        close(news.viewers[i].socket);
        news.viewers[i] = news.viewers[--news.viewer_count];
    }
}

int blocked_news_subscribe(const json_t *request, struct message_fds *fds, struct error *err)
{
    drop_departed_viewers();
    if (fds->count != 1 || news.viewer_count == MAX_VIEWERS)
        return error_set(err, -EMFILE, "the supervisor cannot notify another terminal");
    news.viewers[news.viewer_count++] = (struct viewer){ take_fd(&fds->fd[0]), json_get_bool(request, "suffices") };
    return 0;
}

/*
 * Null if all have been answered meanwhile. It names the host and never the path, in which the sandbox could write a
 * sentence that would seem to be ours.
 */
static char *compose(void)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    if (stored_queue_read(news.sandbox, &queue, &ignored) < 0)
        return NULL;
    struct need first = { 0 };
    size_t count = 0;
    JSON_EACH(entry, queue.entries) {
        if (!strv_contains(&news.untold, json_get_text(entry, "id")) || !queue_awaits_answer(&queue, entry))
            continue;
        if (count++ == 0)
            need_decode(entry, &first);
    }
    if (count == 0)
        return NULL;
    AUTO_FREE char *where = host_with_port(first.host.name, first.port);
    AUTO_FREE char *more = count > 1 ? xasprintf(" and %zu more", count - 1) : NULL;
    return xasprintf("Sandbox %s was refused %s%s. To answer: kitbox requests", news.sandbox->name, where, more ?: "");
}

static void tell(const char *text)
{
    drop_departed_viewers();
    bool is_told = false;
    for (const struct viewer *viewer = news.viewers; viewer < news.viewers + news.viewer_count; viewer++)
        if (send(viewer->socket, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
            is_told |= viewer->suffices;
    if (!is_told && !notifier_is_off())
        desktop_notify(news.loop, NOTIFIER_TITLE, text);
}

static void on_due(UNUSED void *context)
{
    watch_close(&news.timer);
    AUTO_FREE char *text = compose();
    strv_free(&news.untold);
    if (!text)
        return;
    int64_t now = monotonic_ms();
    bool keeps_coming = now < news.quiet_until + LEAST_PAUSE_MS;
    news.pause_ms = MAX(LEAST_PAUSE_MS, keeps_coming ? MIN(2 * news.pause_ms, MOST_PAUSE_MS) : 0);
    news.quiet_until = now + news.pause_ms;
    tell(text);
}

void blocked_news_add(uv_loop_t *loop, const struct sandbox *sandbox, const struct strv *ids)
{
    news.loop = loop;
    news.sandbox = sandbox;
    STRV_EACH(id, ids)
        if (news.untold.len < MAX_UNTOLD)
            strv_add(&news.untold, id);
    if (news.untold.len > 0 && !news.timer)
        news.timer = watch_timer(loop, (uint64_t)MAX(GATHER_MS, news.quiet_until - monotonic_ms()), on_due, NULL);
}

void blocked_news_end(void)
{
    watch_close(&news.timer);
    strv_free(&news.untold);
    while (news.viewer_count > 0)
        close(news.viewers[--news.viewer_count].socket);
    desktop_end();
}
