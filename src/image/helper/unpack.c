/* Fetches layers side by side, the largest first, in forked workers that inherit the registry's token. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/message.h"
#include "base/process.h"
#include "image/helper/layer.h"
#include "image/helper/operations.h"
#include "image/helper/progress.h"
#include "image/protocol.h"
#include "image/store.h"

enum {
    MAX_WORKERS = 4,
    REDRAW_MS = 100,
};

struct worker {
    size_t job;
    pid_t pid;
    int channel;
};

struct pull {
    const json_t *jobs[IMAGE_MAX_LAYERS];
    size_t job_count, started;
    _Atomic uint64_t *received; /* for each job, in memory shared with the workers */
    struct worker workers[MAX_WORKERS];
    size_t worker_count;
    struct blob_origin origin;
    struct idmap map;
    struct progress progress;
};

static uint64_t size_of(const json_t *layer)
{
    return (uint64_t)json_get_int(layer, "size");
}

static int larger_first(const void *a, const void *b)
{
    uint64_t left = size_of(*(const json_t *const *)a), right = size_of(*(const json_t *const *)b);
    return (left < right) - (left > right);
}

static int start_worker(struct pull *pull, struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    size_t job = pull->started++;
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
            _exit(EXIT_FAILURE);
        r = layer_fetch(pull->jobs[job], &pull->origin, &pull->map, &pull->received[job], err);
        _exit(message_send_result(theirs, r, err) < 0);
    }
    pull->workers[pull->worker_count++] = (struct worker){ job, pid, take_fd(&ours) };
    return 0;
}

static void stop_worker(struct pull *pull, size_t index)
{
    struct worker *worker = &pull->workers[index];
    kill(worker->pid, SIGKILL);
    spawn_wait(worker->pid);
    close_fd(&worker->channel);
    pull->worker_count--;
    memmove(worker, worker + 1, (pull->worker_count - index) * sizeof *worker);
}

/* Waits a moment for a worker to finish. */
static int watch_workers(struct pull *pull, struct error *err)
{
    struct pollfd watch[MAX_WORKERS];
    struct progress_bar bars[MAX_WORKERS];
    for (size_t i = 0; i < pull->worker_count; i++) {
        size_t job = pull->workers[i].job;
        watch[i] = (struct pollfd){ .fd = pull->workers[i].channel, .events = POLLIN };
        bars[i] = (struct progress_bar){ json_get_text(pull->jobs[job], "digest"), pull->received[job],
                                         size_of(pull->jobs[job]) };
    }
    progress_draw(&pull->progress, bars, pull->worker_count);
    if (poll(watch, pull->worker_count, REDRAW_MS) < 0 && errno != EINTR)
        return error_errno(err, "cannot wait for the layers");

    for (size_t i = 0; i < pull->worker_count; i++) {
        if (!watch[i].revents)
            continue;
        int r = message_receive_reply(watch[i].fd, "a worker", NULL, NULL, err);
        stop_worker(pull, i);
        return r < 0 ? error_wrap(err, r, "layer %.19s", bars[i].digest) : 0;
    }
    return 0;
}

static int run_workers(struct pull *pull, struct error *err)
{
    size_t shared_size = IMAGE_MAX_LAYERS * sizeof *pull->received;
    void *shared = mmap(NULL, shared_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_errno(err, "cannot share memory");
    pull->received = shared;

    int r = 0;
    while (r == 0 && (pull->started < pull->job_count || pull->worker_count > 0)) {
        bool may_start = pull->started < pull->job_count && pull->worker_count < MAX_WORKERS;
        r = may_start ? start_worker(pull, err) : watch_workers(pull, err);
    }
    while (pull->worker_count > 0)
        stop_worker(pull, 0);
    progress_draw(&pull->progress, NULL, 0);
    munmap(shared, shared_size);
    return r;
}

static int connect_origin(const char *origin, struct registry *registry, struct error *err)
{
    AUTO_REFERENCE struct reference reference = { 0 };
    int r = reference_parse(origin, &reference, err);
    if (r == 0)
        r = registry_connect(registry, &reference, err);
    http_close(&registry->http);
    return r;
}

static int pull_layers(const json_t *request, struct error *err)
{
    const char *origin = json_get_text(request, "origin");
    struct pull pull = { .origin.layout = after_prefix(origin, LAYOUT_PREFIX) };
    idmap_from_json(json_object_get(request, "map"), &pull.map);
    uint64_t bytes = 0;
    bool all_stored = true;
    JSON_EACH(layer, json_object_get(request, "layers")) {
        int r = manifest_check_layer(layer, err);
        if (r < 0)
            return r;
        if (pull.job_count == IMAGE_MAX_LAYERS)
            return error_set(err, -E2BIG, "it passes the limit of %d layers", IMAGE_MAX_LAYERS);
        AUTO_CLOSE int stored = store_open_blob(json_get_text(layer, "digest"));
        all_stored &= stored >= 0;
        bytes += size_of(layer);
        pull.jobs[pull.job_count++] = layer;
    }
    qsort(pull.jobs, pull.job_count, sizeof(const json_t *), larger_first);

    AUTO_REGISTRY struct registry registry = { 0 };
    if (!all_stored && !pull.origin.layout && !json_get_bool(request, "offline")) {
        int r = connect_origin(origin, &registry, err);
        if (r < 0)
            return r;
        pull.origin.registry = &registry;
    }
    if (!json_get_bool(request, "quiet"))
        progress_start(&pull.progress, pull.origin.registry ? "pulling" : "unpacking", origin, pull.job_count, bytes);
    return run_workers(&pull, err);
}

int operation_unpack(const json_t *request, UNUSED json_t *reply, struct error *err)
{
    /* Each further round follows the loss of one damaged blob. */
    int r = -ESTALE;
    for (size_t round = 0; r == -ESTALE && round <= json_array_size(json_object_get(request, "layers")); round++) {
        store_sweep();
        r = pull_layers(request, err);
    }
    store_sweep();
    return r;
}
