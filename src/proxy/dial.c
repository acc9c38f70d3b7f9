/* The address that is judged is the address that is dialled, so a name that changes its answer gains nothing. */
#include "proxy/dial.h"

#include <netinet/tcp.h>

#include "base/alloc.h"
#include "http/bounds.h"
#include "http/http1.h"
#include "proxy/liveness.h"
#include "proxy/lookup.h"

enum {
    ATTEMPT_DELAY_MS = 250, /* RFC 8305 section 5 */
    /*
     * Then connecting starts afresh, with the host's address and routes as they are by now. The kernel alone would keep
     * the old address, and leave up to 16 s between its tries.
     */
    ROUND_MS = 5000,
    ROUNDS = TIMEOUT_DIAL_MS / ROUND_MS,
    /* Behind a company's proxy, outside names often get no answer at all. */
    ADVISORY_LOOKUP_MS = 2000,
};

enum dial_state {
    FINDING_TARGET,
    FINDING_PROXY,
    CONNECTING,
    AWAITING_PROXY,
    FINISHED
};

struct dial {
    struct task task;
    struct task *owner;
    enum dial_state state;
    struct target target;
    const struct upstream *upstream;
    struct refusal failure;

    struct lookup *lookup;
    struct addresses addresses;
    bool is_own[LOOKUP_MAX_ADDRESSES];
    struct conn *attempts[LOOKUP_MAX_ADDRESSES];
    size_t started;
    unsigned failed_rounds;
    int last_errno;

    struct http1_reader reader;
    struct conn *conn;
    struct route route;
};

bool route_allowed(const struct route *route, const struct target *target, struct refusal *refusal)
{
    struct verdict verdict;
    return enforcer_connection(target, &verdict, refusal) &&
           (!route->has_address || enforcer_address(target, &route->address, route->is_own, refusal));
}

static void end_attempts(struct dial *dial)
{
    lookup_free(take_ptr(&dial->lookup));
    TABLE_EACH(attempt, dial->attempts)
        conn_close(take_ptr(attempt));
}

static void finish(struct dial *dial)
{
    end_attempts(dial);
    task_clear_timeout(&dial->task);
    if (dial->failure.status || !route_allowed(&dial->route, &dial->target, &dial->failure))
        conn_close(take_ptr(&dial->conn));
    dial->state = FINISHED;
    dial_hand_to(dial, dial->owner);
}

static void fail(struct dial *dial, const char *what, const char *why)
{
    refusal_set(&dial->failure, HTTP_BAD_GATEWAY, "", "%s: %s", what, why);
    finish(dial);
}

static void start_connecting(struct dial *dial)
{
    dial->state = CONNECTING;
    task_wake(&dial->task);
}

/* The company's proxy resolves the name again and could pick any address, so all must pass, however many. */
static bool judge_for_upstream(struct dial *dial)
{
    if (dial->addresses.count == 0)
        return enforcer_unresolved(&dial->target, &dial->failure);
    struct host address;
    for (size_t i = 0; lookup_nth_address(dial->lookup, i, &address); i++)
        if (!enforcer_address(&dial->target, &address, lookup_is_own(&address), &dial->failure))
            return false;
    return true;
}

/* Keeps the addresses that pass. */
static bool judge_addresses(struct dial *dial)
{
    struct addresses *addresses = &dial->addresses;
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        dial->is_own[kept] = lookup_is_own(&addresses->hosts[i]);
        if (enforcer_address(&dial->target, &addresses->hosts[i], dial->is_own[kept], &dial->failure))
            addresses->hosts[kept++] = addresses->hosts[i];
    }
    if (kept == 0 && addresses->count > 0)
        return false;
    dial->failure.status = 0;
    addresses->count = kept;
    return true;
}

static void note_address(struct dial *dial, size_t index)
{
    dial->route.has_address = true;
    dial->route.address = dial->addresses.hosts[index];
    dial->route.is_own = dial->is_own[index];
}

static bool take_addresses(struct dial *dial, const char **ret_problem)
{
    dial->addresses.count = 0;
    *ret_problem = "the resolver does not answer";
    return lookup_result(dial->lookup, &dial->addresses, ret_problem) || dial->task.timed_out;
}

static void find_target(struct dial *dial)
{
    const char *problem;
    if (!take_addresses(dial, &problem))
        return;
    bool allowed = (!dial->upstream || judge_for_upstream(dial)) && judge_addresses(dial);
    lookup_free(take_ptr(&dial->lookup));
    if (!allowed) {
        finish(dial);
    } else if (dial->upstream) {
        if (dial->addresses.count > 0)
            note_address(dial, 0);
        dial->state = FINDING_PROXY;
        dial->lookup = lookup_start(&dial->upstream->proxy.host, &dial->task);
        task_set_timeout(&dial->task, TIMEOUT_DIAL_MS);
    } else if (dial->addresses.count == 0) {
        fail(dial, "the host cannot resolve the name", problem);
    } else {
        start_connecting(dial);
    }
}

static void find_proxy(struct dial *dial)
{
    const char *problem;
    if (!take_addresses(dial, &problem))
        return;
    lookup_free(take_ptr(&dial->lookup));
    if (dial->addresses.count == 0)
        fail(dial, "the host cannot resolve the name of its upstream proxy", problem);
    else
        start_connecting(dial);
}

static int open_socket(const struct address *address, uint16_t port)
{
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    v4.sin_addr.s_addr = v6.sin6_addr.s6_addr32[3];
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr);

    AUTO_CLOSE int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return negative_errno();
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    int r = is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof v4) : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return r < 0 && errno != EINPROGRESS ? negative_errno() : take_fd(&fd);
}

static bool start_attempt(struct dial *dial)
{
    uint16_t port = dial->upstream ? dial->upstream->proxy.port : dial->target.port;
    while (dial->started < dial->addresses.count) {
        size_t index = dial->started++;
        int fd = open_socket(&dial->addresses.hosts[index].address, port);
        if (fd < 0) {
            dial->last_errno = -fd;
            continue;
        }
        dial->attempts[index] = conn_new(fd, &dial->task);
        conn_await_connect(dial->attempts[index]);
        task_set_timeout(&dial->task, dial->started < dial->addresses.count ? ATTEMPT_DELAY_MS : ROUND_MS);
        return true;
    }
    return false;
}

static void on_connected(struct dial *dial, size_t index)
{
    dial->conn = take_ptr(&dial->attempts[index]);
    liveness_watch(dial->conn);
    if (!dial->upstream && !policy_is_host_loopback(&dial->target.host))
        note_address(dial, index);
    if (!dial->upstream || dial->route.forwarder) {
        finish(dial);
        return;
    }
    end_attempts(dial);
    AUTO_FREE char *authority = host_with_port(dial->target.host.name, dial->target.port);
    struct http_head request = { .method = slice_of("CONNECT"),
                                 .authority = slice_of(authority),
                                 .path = slice_of(authority) };
    http1_write_request(&dial->conn->out, &request, NULL, dial->upstream->authorization);
    conn_flush(dial->conn);
    dial->state = AWAITING_PROXY;
    task_set_timeout(&dial->task, TIMEOUT_DIAL_MS);
}

static void advance_attempts(struct dial *dial)
{
    bool pending = false, waited_enough = dial->task.timed_out;
    bool was_last_wait = waited_enough && dial->started == dial->addresses.count;
    for (size_t i = 0; i < dial->started; i++) {
        struct conn *attempt = dial->attempts[i];
        pending |= attempt && attempt->blocked;
        if (!attempt || attempt->blocked)
            continue;
        /* A server that accepts, says why not and resets has been reached: its words are still to be read. */
        int code = 0;
        getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
        if (code == 0 || code == ECONNRESET || code == EPIPE) {
            on_connected(dial, i);
            return;
        }
        dial->last_errno = code;
        conn_close(take_ptr(&dial->attempts[i]));
    }
    if ((pending && !waited_enough) || start_attempt(dial))
        return;
    if (pending && !was_last_wait) {
        task_set_timeout(&dial->task, ROUND_MS);
    } else if (pending && ++dial->failed_rounds < ROUNDS) {
        end_attempts(dial);
        dial->started = 0;
        start_connecting(dial);
    } else {
        fail(dial, dial->upstream ? "cannot connect to the host's upstream proxy" : "cannot connect",
             strerror(pending ? ETIMEDOUT : dial->last_errno));
    }
}

static void await_proxy(struct dial *dial)
{
    struct http_head reply = { 0 };
    conn_fill(dial->conn);
    conn_flush(dial->conn);
    int r = http1_read_response(&dial->reader, &dial->conn->in, slice_of("HEAD"), &reply);
    unsigned status = reply.status;
    http_head_free(&reply);
    if (r == -EAGAIN && !dial->conn->ended && !dial->task.timed_out)
        return;
    if (r < 0)
        refusal_set(&dial->failure, HTTP_BAD_GATEWAY, "", "the host's upstream proxy gave no valid answer");
    else if (status < HTTP_OK || status >= HTTP_REDIRECTION)
        refusal_set(&dial->failure, HTTP_BAD_GATEWAY, "", "the host's upstream proxy answered with status %u", status);
    finish(dial);
}

static void run(struct task *task)
{
    static void (*const steps[FINISHED])(struct dial *) = {
        [FINDING_TARGET] = find_target,
        [FINDING_PROXY] = find_proxy,
        [CONNECTING] = advance_attempts,
        [AWAITING_PROXY] = await_proxy,
    };
    struct dial *dial = CONTAINER_OF(task, struct dial, task);
    if (dial->state != FINISHED)
        steps[dial->state](dial);
}

/* `earlier` is null unless it holds the address to use. */
static struct dial *start(const struct target *target, bool plain_http, const struct route *earlier, struct task *owner)
{
    struct dial *dial = xcalloc(1, sizeof *dial);
    dial->task.run = run;
    dial->owner = owner;
    dial->target = *target;
    dial->upstream = upstream_for(target, plain_http);
    dial->route.forwarder = plain_http ? dial->upstream : NULL;

    if (!route_allowed(&dial->route, target, &dial->failure)) {
        finish(dial);
    } else if (dial->upstream && dial->upstream->problem) {
        AUTO_FREE char *what = xasprintf("the host's %s cannot be used", dial->upstream->variable);
        fail(dial, what, dial->upstream->problem);
    } else if (policy_is_host_loopback(&target->host)) {
        host_parse(slice_of("127.0.0.1"), &dial->addresses.hosts[dial->addresses.count++]);
        host_parse(slice_of("::1"), &dial->addresses.hosts[dial->addresses.count++]);
        start_connecting(dial);
    } else if (earlier && !dial->upstream) {
        dial->is_own[0] = earlier->is_own;
        dial->addresses.hosts[dial->addresses.count++] = earlier->address;
        if (route_allowed(earlier, target, &dial->failure))
            start_connecting(dial);
        else
            finish(dial);
    } else {
        dial->lookup = lookup_start(&target->host, &dial->task);
        task_set_timeout(&dial->task, dial->upstream ? ADVISORY_LOOKUP_MS : TIMEOUT_DIAL_MS);
    }
    return dial;
}

struct dial *dial_start(const struct target *target, bool plain_http, struct task *owner)
{
    return start(target, plain_http, NULL, owner);
}

struct dial *dial_again(const struct target *target, const struct route *route, struct task *owner)
{
    return start(target, false, route->has_address ? route : NULL, owner);
}

void dial_hand_to(struct dial *dial, struct task *owner)
{
    dial->owner = owner;
    if (dial->state == FINISHED && dial->conn)
        dial->conn->owner = owner;
    task_wake(owner);
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    end_attempts(dial);
    conn_close(dial->conn);
    task_end(&dial->task);
    free(dial);
}

const struct refusal *dial_failure(const struct dial *dial)
{
    return dial->state == FINISHED && !dial->conn ? &dial->failure : NULL;
}

const struct conn *dial_peek(const struct dial *dial)
{
    return dial->state == FINISHED ? dial->conn : NULL;
}

struct conn *dial_finish(struct dial **dial, struct route *ret_route)
{
    struct conn *conn = take_ptr(&(*dial)->conn);
    *ret_route = (*dial)->route;
    dial_free(take_ptr(dial));
    return conn;
}
