/*
 * Init listens inside, and each of its clients comes to us as an "accept" stream, which we join to a new connection to
 * the host's server. So it does not matter how often that server binds anew.
 *
 * Where the path lies in a shared folder, the host's own socket file is in the way. Init then listens in /dev, and its
 * socket is mounted over the host's: a graft. That mount goes when the server deletes its file, so we watch the path.
 */
#include "supervisor/socket_relay.h"

#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/warnings.h"
#include "supervisor/publish.h"
#include "supervisor/socket_datagrams.h"
#include "workspace/shared_sockets.h"

enum {
    BUSY_RETRY_MS = 10,
    BUSY_TRIES = 500,
    RECHECK_MS = 1000,
    GRAFT_REPEATS = 2,
};

static struct relayed_socket {
    struct supervisor *supervisor;
    const char *source;
    char *listener_path;
    struct strv grafts;
    struct timespec grafted; /* the ctime of the host's file, when it was last covered */
    unsigned repeats;
    int listening; /* the "listen" stream */
    int client;    /* the "accept" stream for the next client */
    unsigned tries;
    uv_timer_t later;
    struct datagram_relay datagrams;
    int type;
    bool failure_logged, refusal_posted;
} sockets[SHARED_SOCKETS_LIMIT];
static size_t socket_count;

static int changes = -1;
static uv_poll_t changes_watch;
static uv_timer_t recheck;

static const struct share *share_at(const struct isolate_spec *spec, const char *path)
{
    const struct share *deepest = NULL;
    for (size_t i = 0; i < spec->share_count; i++)
        if (path_is_within(path, spec->shares[i].target))
            deepest = &spec->shares[i];
    return deepest;
}

static bool is_hidden(const struct share *share, const char *below)
{
    for (size_t i = 0; i < share->cover_count; i++) {
        AUTO_FREE char *cover = path_join("/", share->covers[i].path);
        if (share->covers[i].kind == COVER_HIDDEN && path_is_within(below, cover))
            return true;
    }
    return false;
}

/* Lists the paths at which the sandbox sees the host's socket file. */
static int find_grafts(const struct isolate_spec *spec, const char *source, struct strv *grafts, struct error *err)
{
    for (size_t i = 0; i < spec->share_count; i++) {
        const struct share *share = &spec->shares[i];
        if (!share->source || !path_is_within(source, share->source))
            continue;
        const char *below = streq(share->source, "/") ? source : source + strlen(share->source);
        AUTO_FREE char *place = xasprintf("%s%s", share->target, below);
        if (share_at(spec, place) != share)
            continue;
        bool hidden = is_hidden(share, below);
        if (hidden && streq(place, source))
            return error_refuse(err, "that path is hidden from the sandbox; serve the socket elsewhere");
        /* A private copy lacks the host's file, so init makes its own there, as it does in the root. */
        if (!hidden && !share->view.changes)
            strv_add(grafts, place);
    }
    return 0;
}

/* Returns a new stream to init, on which `request` was sent. Takes ownership of that. */
static int ask_init(const struct relayed_socket *shared, const char *op, json_t *request, struct error *err)
{
    AUTO_JSON json_t *owned = request;
    json_object_update_new(owned, json_pack("{s:s, s:i}", "op", op, "listener", (int)(shared - sockets)));
    struct isolate *isolate = shared->supervisor->isolate;
    AUTO_CLOSE int stream = isolate->backend->connect(isolate, err);
    if (stream < 0)
        return stream;
    int r = message_send(stream, owned, NULL);
    return r < 0 ? error_code(err, r, "cannot reach the sandbox's init") : take_fd(&stream);
}

int socket_relay_add(struct supervisor *supervisor, size_t index, struct error *err)
{
    const struct settings *settings = &supervisor->sandbox.settings;
    if (index >= settings->sockets.len || index != socket_count || index == SHARED_SOCKETS_LIMIT)
        return error_set(err, -EINVAL, "shared socket %zu is not the next one", index);
    const char *source = settings->sockets.items[index].source, *path = settings->sockets.items[index].path;
    struct relayed_socket *shared = &sockets[socket_count++];
    *shared = (struct relayed_socket){ .supervisor = supervisor, .source = source, .listening = -1, .client = -1 };
    int r = find_grafts(&supervisor->spec, source, &shared->grafts, err);
    if (r < 0)
        return r;
    shared->type = shared_sockets_type(source);
    shared->listener_path = shared->grafts.len > 0 ? xasprintf("/dev/shared-socket-%zu", index) : xstrdup(source);

    json_t *links = json_array();
    if (shared->grafts.len > 0 && !strv_contains(&shared->grafts, source))
        json_array_append_new(links, json_pack("{s:s, s:s}", "path", source, "target", shared->listener_path));
    if (!streq(path, source))
        json_array_append_new(links, json_pack("{s:s, s:s}", "path", path, "target", source));
    json_t *request = json_pack("{s:s, s:b, s:o}", "path", shared->listener_path, "datagram",
                                shared->type == SOCK_DGRAM, "links", links);
    if (!supervisor->isolate->backend->graft)
        json_object_set_new(request, "grafts", json_from_strv(&shared->grafts));
    shared->listening = ask_init(shared, "listen", request, err);
    if (shared->listening < 0)
        return shared->listening;
    int copy = fcntl(shared->listening, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? error_errno(err, "cannot pass on the stream to init") : copy;
}

static void await_client(uv_timer_t *later);

static void report(void *context, const struct error *err)
{
    struct relayed_socket *shared = context;
    if (err->refused && !shared->refusal_posted)
        warnings_post_for_run("socket", "sandbox '%s' was kept from the shared socket %s: %s",
                              shared->supervisor->sandbox.name, shared->source, err->message);
    else if (!shared->failure_logged)
        notice("the shared socket %s: %s", shared->source, err->message);
    shared->refusal_posted |= err->refused;
    shared->failure_logged = true;
}

static void serve_client(uv_timer_t *later)
{
    struct relayed_socket *shared = later->data;
    AUTO_ERROR struct error err = { 0 };
    int server = shared_sockets_connect(shared->source, SOCK_STREAM, &err);
    if (server == -EAGAIN && ++shared->tries < BUSY_TRIES) {
        uv_timer_start(later, serve_client, BUSY_RETRY_MS, 0);
        return;
    }
    if (server < 0)
        report(shared, &err);
    else
        publish_tcp_join(later->loop, NULL, server, take_fd(&shared->client));
    await_client(later);
}

static void free_watch(uv_handle_t *watch)
{
    free(watch);
}

static void on_client(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    struct relayed_socket *shared = watch->data;
    uv_close((uv_handle_t *)watch, free_watch);
    shared->tries = 0;
    if (recv(shared->client, &(char){ 0 }, 1, MSG_DONTWAIT) == 1)
        serve_client(&shared->later);
    else
        uv_timer_start(&shared->later, await_client, RECHECK_MS, 0);
}

static void await_client(uv_timer_t *later)
{
    struct relayed_socket *shared = later->data;
    AUTO_ERROR struct error err = { 0 };
    close_fd(&shared->client);
    shared->client = ask_init(shared, "accept", json_object(), &err);
    AUTO_FREE uv_poll_t *watch = xmalloc(sizeof *watch);
    if (shared->client < 0 || uv_poll_init(later->loop, watch, shared->client) < 0) {
        uv_timer_start(later, await_client, RECHECK_MS, 0);
        return;
    }
    watch->data = shared;
    uv_poll_start(take_ptr(&watch), UV_READABLE, on_client);
}

static int graft(const struct relayed_socket *shared, struct error *err)
{
    struct isolate *isolate = shared->supervisor->isolate;
    if (!isolate->backend->graft) {
        send(shared->listening, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        return 0;
    }
    STRV_EACH(place, &shared->grafts) {
        int r = isolate->backend->graft(isolate, shared->listener_path, place, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A server may make its folder anew too, so every folder on the way is watched. */
static void watch_path(const char *path)
{
    AUTO_FREE char *folder = xstrdup(path);
    for (char *slash; (slash = strrchr(folder, '/')) > folder;) {
        *slash = '\0';
        inotify_add_watch(changes, folder, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW);
    }
}

/* Covers the host's file if it is new, and with `again` also if it was new a moment ago. */
static int graft_if_new(struct relayed_socket *shared, bool again, struct error *err)
{
    if (shared->grafts.len == 0)
        return 0;
    watch_path(shared->source);
    struct stat st;
    if (lstat(shared->source, &st) < 0 || !S_ISSOCK(st.st_mode))
        return 0;
    bool is_new = st.st_ctim.tv_sec != shared->grafted.tv_sec || st.st_ctim.tv_nsec != shared->grafted.tv_nsec;
    if (!is_new && !(again && shared->repeats > 0))
        return 0;
    /* File times are coarse, and a guest may not see the new file yet. */
    shared->repeats = is_new ? GRAFT_REPEATS : shared->repeats - 1;
    shared->grafted = st.st_ctim;
    return graft(shared, err);
}

static void graft_all(bool again)
{
    for (size_t i = 0; i < socket_count; i++) {
        AUTO_ERROR struct error err = { 0 };
        if (graft_if_new(&sockets[i], again, &err) < 0)
            report(&sockets[i], &err);
    }
}

static void on_change(UNUSED uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    char unread[16 << 10];
    if (read(changes, unread, sizeof unread) > 0)
        graft_all(false);
}

static void on_recheck(UNUSED uv_timer_t *timer)
{
    graft_all(true);
}

static int begin_serving(struct relayed_socket *shared, struct error *err)
{
    uv_loop_t *loop = shared->supervisor->loop;
    if (shared->type == SOCK_DGRAM) {
        shared->datagrams = (struct datagram_relay){ shared->source, shared->listening, report, shared };
        return datagram_relay_start(loop, &shared->datagrams, err);
    }
    uv_timer_init(loop, &shared->later);
    shared->later.data = shared;
    await_client(&shared->later);
    return 0;
}

int socket_relay_start(struct supervisor *supervisor, struct error *err)
{
    if (recheck.loop)
        return error_set(err, -EALREADY, "the shared sockets are served already");
    uv_timer_init(supervisor->loop, &recheck);
    uv_timer_start(&recheck, on_recheck, RECHECK_MS, RECHECK_MS);
    /* If the user has no inotify instance left, the timer alone does the work. */
    changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (changes >= 0 && uv_poll_init(supervisor->loop, &changes_watch, changes) == 0)
        uv_poll_start(&changes_watch, UV_READABLE, on_change);

    for (size_t i = 0; i < socket_count; i++) {
        struct relayed_socket *shared = &sockets[i];
        int r = graft_if_new(shared, false, err);
        if (r < 0)
            return r;
        r = begin_serving(shared, err);
        if (r < 0)
            return r;
    }
    return 0;
}
