#include "job/viewers.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
    SOCKET_BYTES = 32 << 10, /* little, so that a slow viewer's progress shows soon */
    FULL_BYTES = 256 << 10,
    BEHIND_BYTES = 1 << 20,
    STALL_MS = 1000,
    PRESENT_MS = 3000, /* for so long after a key, somebody is taken to be looking */
    PAINT_INTERVAL_MS = 33,
    INPUT_BYTES = 256 << 10,
};

struct viewer {
    int socket; /* -1 once it has gone */
    uint32_t view, size;
    struct buf incoming, outgoing;
    struct buf notices;       /* frames that wait for its next paint */
    struct job_output reader; /* without a terminal: where it fell out of step */
    int64_t moved_ms;         /* when it last took something, or had nothing to take */
    int64_t painted_ms, typed_ms;
    bool is_in_step, is_stale, awaits_done, has_end;
    bool is_starter, is_tied, is_tied_to_input, is_exact;
};

static struct viewer *viewers[MAX_VIEWERS];
static size_t viewer_count;
static struct viewer *leader;

#define EACH_VIEWER(item)                                                                                              \
    for (struct viewer **item##_at = viewers, *item; item##_at < viewers + viewer_count && (item = *item##_at);        \
         item##_at++)

size_t viewers_count(void)
{
    return viewer_count;
}

bool viewers_leave_closing_to_starter(void)
{
    EACH_VIEWER(viewer)
        if (viewer->is_starter && viewer->socket >= 0)
            return viewer->is_tied || (viewer_count == 1 && !deadline_has_passed(viewer->typed_ms + PRESENT_MS));
    return false;
}

static void send_some(struct viewer *viewer)
{
    /* One that has gone may still have sent something, so it is closed when we have read that. */
    ssize_t sent = frames_send_some(viewer->socket, &viewer->outgoing);
    if (sent < 0)
        buf_free(&viewer->outgoing);
    if (sent != 0)
        viewer->moved_ms = monotonic_ms();
}

static void queue(struct viewer *viewer, enum frame_type type, struct slice payload)
{
    if (viewer->outgoing.len == 0)
        viewer->moved_ms = monotonic_ms();
    frame_add(&viewer->outgoing, type, payload);
}

static void continue_job(struct job *job)
{
    if (job->is_stopped)
        job_send_number(job, FRAME_SIGNAL, SIGCONT);
    job->is_stopped = false;
}

static void fall_out_of_step(struct job *job, struct viewer *viewer)
{
    if (!viewer->is_in_step)
        return;
    viewer->is_in_step = false;
    if (job->has_terminal) {
        screen_link_ask(&job->screen, SCREEN_MARK, viewer->view, 0, NULL);
        job->screen.is_answering = true;
        return;
    }
    job_output_close(&viewer->reader);
    viewer->reader.number = job->output.number;
    viewer->reader.offset = job->output.offset;
}

static void take_lead(struct job *job, struct viewer *viewer)
{
    if (!job->has_terminal)
        return;
    if (leader && leader != viewer)
        fall_out_of_step(job, leader);
    leader = viewer;
    if (viewer->size == job->screen.size)
        return;
    screen_link_ask(&job->screen, SCREEN_RESIZE, 0, viewer->size, NULL);
    job_send_number(job, FRAME_RESIZE, viewer->size);
    EACH_VIEWER(other)
        other->is_stale = true;
}

static uint32_t find_free_view(void)
{
    uint32_t taken = 0;
    EACH_VIEWER(viewer)
        taken |= 1U << viewer->view;
    return (uint32_t)__builtin_ctz(~taken);
}

void viewers_add(struct job *job, int socket, uint32_t size, const json_t *starter)
{
    if (viewer_count == MAX_VIEWERS) {
        AUTO_FREE char *text = xasprintf("the job is at its limit of %d viewers; detach one", MAX_VIEWERS);
        frame_send(socket, FRAME_NOTICE, slice_of(text));
        close(socket);
        return;
    }
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BYTES }, sizeof(int));
    struct viewer *viewer = xmalloc(sizeof *viewer);
    *viewer = (struct viewer){
        .socket = socket,
        .view = find_free_view(),
        .size = size,
        .reader = job_output_of(job->dir, job->id),
        .typed_ms = monotonic_ms(),
        .is_in_step = starter != NULL,
        .is_stale = true,
        .is_starter = starter != NULL,
        .is_tied = json_get_bool(starter, "tied"),
        .is_tied_to_input = json_get_bool(starter, "tiedToInput"),
        .is_exact = json_get_bool(starter, "exact"),
    };
    viewers[viewer_count++] = viewer;
    if (starter)
        job->screen.is_answering = false;
    else if (job->has_terminal)
        screen_link_ask(&job->screen, SCREEN_FORGET, viewer->view, 0, NULL);
    take_lead(job, viewer);
    continue_job(job);
}

static void lose(struct job *job, struct viewer *viewer)
{
    close_fd(&viewer->socket);
    if (job->status >= 0)
        return;
    if (viewer->is_tied || viewer->is_tied_to_input) {
        job->status = JOB_STATUS_HUNG_UP;
        return;
    }
    if (viewer->is_starter && !job->has_terminal)
        job_end_input(job);
    /* Nobody is left to say `fg`. */
    if (viewer == leader || !job->has_terminal)
        continue_job(job);
}

static void remove_lost(struct job *job)
{
    for (size_t i = viewer_count; i-- > 0;) {
        struct viewer *viewer = viewers[i];
        if (viewer->socket >= 0)
            continue;
        memmove(&viewers[i], &viewers[i + 1], (--viewer_count - i) * sizeof(void *));
        if (viewer == leader) {
            fall_out_of_step(job, viewer);
            leader = NULL;
        }
        buf_free(&viewer->incoming);
        buf_free(&viewer->outgoing);
        buf_free(&viewer->notices);
        job_output_close(&viewer->reader);
        free(viewer);
    }
    if (!leader && viewer_count > 0)
        take_lead(job, viewers[viewer_count - 1]);
}

void viewers_show(struct job *job, enum frame_type type, struct slice payload)
{
    EACH_VIEWER(viewer) {
        if (viewer->outgoing.len >= BEHIND_BYTES && !viewer->is_exact)
            fall_out_of_step(job, viewer);
        viewer->is_stale = true;
        if (viewer->is_in_step) {
            queue(viewer, type, payload);
            send_some(viewer);
        } else if (type == FRAME_NOTICE && job->has_terminal && viewer->notices.len < FULL_BYTES) {
            frame_add(&viewer->notices, type, payload);
        }
    }
}

void viewers_tell_of_stop(const struct job *job)
{
    EACH_VIEWER(viewer)
        if ((viewer == leader || !job->has_terminal) && viewer->outgoing.len < BEHIND_BYTES)
            queue(viewer, FRAME_STOPPED, slice_of(""));
}

bool viewers_hold_back(void)
{
    bool any_is_full = false, any_has_room = false;
    EACH_VIEWER(viewer) {
        bool is_full = viewer->outgoing.len >= FULL_BYTES;
        if (is_full && viewer->is_exact)
            return true;
        any_is_full |= viewer->is_in_step && is_full;
        any_has_room |= viewer->is_in_step && !is_full;
    }
    return any_is_full && !any_has_room;
}

static void paint(struct job *job, struct viewer *viewer)
{
    AUTO_BUF struct buf bytes = { 0 };
    screen_link_ask(&job->screen, viewer == leader ? SCREEN_RESUME : SCREEN_PAINT, viewer->view, viewer->size, &bytes);
    for (struct slice rest = buf_slice(&bytes), piece; rest.len > 0;) {
        slice_take(&rest, MIN(rest.len, FRAME_CHUNK), &piece);
        queue(viewer, FRAME_STDOUT, piece);
    }
    buf_add(&viewer->outgoing, buf_str(&viewer->notices), viewer->notices.len);
    buf_free(&viewer->notices);
    viewer->is_stale = false;
    viewer->moved_ms = viewer->painted_ms = monotonic_ms();
    viewer->is_in_step = viewer == leader;
    if (viewer->is_in_step)
        job->screen.is_answering = false;
}

/* Returns when to try again, or 0. */
static int64_t catch_up(struct job *job, struct viewer *viewer)
{
    if (viewer->is_in_step || viewer->outgoing.len > 0)
        return 0;
    if (!job->has_terminal) {
        viewer->is_in_step = job_output_read(&viewer->reader, &viewer->outgoing) <= 0;
        if (viewer->is_in_step)
            job_output_tell_of_cut(&viewer->reader, &viewer->outgoing);
        viewer->moved_ms = monotonic_ms();
        return 0;
    }
    int64_t due_ms = viewer->painted_ms + PAINT_INTERVAL_MS;
    if (viewer == leader || (viewer->is_stale && deadline_has_passed(due_ms)))
        paint(job, viewer);
    return viewer->is_stale && !viewer->is_in_step ? due_ms : 0;
}

static void send_end(const struct job *job, struct viewer *viewer)
{
    bool has_seen_all = viewer->is_in_step || (job->has_terminal && !viewer->is_stale);
    if (!job->is_over || !has_seen_all || viewer->has_end)
        return;
    if (job->timed_out)
        queue(viewer, FRAME_TIMED_OUT, slice_of(""));
    if (job->is_reported)
        queue(viewer, FRAME_REPORTED, slice_of(""));
    frame_add_number(&viewer->outgoing, FRAME_EXIT, (uint32_t)job->status);
    viewer->has_end = true;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

int64_t viewers_tend(struct job *job)
{
    remove_lost(job);
    int64_t next_ms = 0;
    EACH_VIEWER(viewer) {
        bool may_stall = viewer->is_in_step && !viewer->is_exact && viewer->outgoing.len >= FULL_BYTES;
        if (may_stall && deadline_has_passed(viewer->moved_ms + STALL_MS))
            fall_out_of_step(job, viewer);
        else if (may_stall)
            next_ms = earlier(next_ms, viewer->moved_ms + STALL_MS);
        if (viewer->awaits_done && job->input.unsent.len < INPUT_BYTES) {
            viewer->awaits_done = false;
            queue(viewer, FRAME_STDIN_DONE, slice_of(""));
        }
        if (!viewer->has_end)
            next_ms = earlier(next_ms, catch_up(job, viewer));
        send_end(job, viewer);
    }
    return next_ms;
}

static void take_input(struct job *job, struct viewer *viewer, struct slice bytes)
{
    if (bytes.len == 0) {
        viewer->is_tied_to_input = false;
        job_end_input(job);
        return;
    }
    if (!viewer->is_tied_to_input)
        viewer->typed_ms = monotonic_ms();
    if (viewer != leader && job->has_terminal) {
        take_lead(job, viewer);
        continue_job(job);
    }
    if (job->takes_input)
        buf_add(&job->input.unsent, bytes.data, bytes.len);
}

static void take_frame(struct job *job, struct viewer *viewer, int type, struct slice payload)
{
    uint32_t number = frame_number(payload);
    viewer->awaits_done |= type == FRAME_STDIN;
    if (type == FRAME_STDIN || type == FRAME_KEYS) {
        take_input(job, viewer, payload);
    } else if (type == FRAME_RESIZE && number != viewer->size) {
        viewer->size = number;
        take_lead(job, viewer);
    } else if (type == FRAME_DETACH) {
        viewer->is_tied = viewer->is_tied_to_input = false;
    } else if (type == FRAME_SIGNAL || type == FRAME_CLOSE) {
        job->is_stopped &= type != FRAME_SIGNAL || number != SIGCONT;
        job_send_number(job, (enum frame_type)type, number);
    }
}

static void receive(struct job *job, struct viewer *viewer)
{
    if (frames_receive_some(viewer->socket, &viewer->incoming) < 0) {
        lose(job, viewer);
        return;
    }
    struct slice rest = buf_slice(&viewer->incoming), payload;
    for (int type; (type = frame_take(&rest, &payload)) > 0;)
        take_frame(job, viewer, type, payload);
    buf_consume(&viewer->incoming, viewer->incoming.len - rest.len);
}

void viewers_watch(struct pollfd *watch)
{
    EACH_VIEWER(viewer)
        *watch++ = (struct pollfd){ viewer->socket, viewer->outgoing.len > 0 ? POLLIN | POLLOUT : POLLIN };
}

void viewers_serve(struct job *job, const struct pollfd *watch, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (watch[i].revents & POLLOUT)
            send_some(viewers[i]);
        if (watch[i].revents & ~POLLOUT)
            receive(job, viewers[i]);
    }
}
