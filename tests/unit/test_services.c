/*
 * The supervisor's services, with a real init and real helpers, in a network namespace of the test's own. The sandbox
 * shares that namespace, so an endpoint and its target have different ports. This program is also the helper.
 */
#include "unit.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/syscalls.h"
#include "supervisor/services.h"
#include "wire/datagrams.h"
#include "wire/init.h"
#include "wire/service_helper.h"

#define AS_HELPER "TEST_SERVICES_AS_HELPER"

enum {
    INSIDE = 7000,
    HOST = 8000,
    PATIENCE_MS = 20000,
    SILENCE_MS = 100,
};

static pid_t init_pid;
static int init_control = -1;
static struct services *services;

/* With a config, the helper tells how its requests for things that it has not declared are answered. */
static void serve(const struct service_client *client)
{
    if (!json_get_bool(client->config, "pries")) {
        service_relay(client);
        return;
    }
    const int answers[] = { service_connect(client->line, client->target_count), service_open(client->line, 0),
                            service_record(client->line, "line"), service_confirm(client->line, "details"),
                            getenv(AS_HELPER) ? 0 : SERVICE_UNDECLARED };
    write_all(client->stream, answers, sizeof answers);
}

static int connect_to_init(UNUSED struct isolate *isolate, struct error *err)
{
    return isolate_open_stream(init_control, err);
}

static int open_services(UNUSED void **state)
{
    static const struct isolate_backend backend = { .connect = connect_to_init };
    static struct isolate isolate = { .backend = &backend };
    services = services_open(uv_default_loop(), &isolate, -1);
    return 0;
}

/* Runs the supervisor's loop until `fd` is readable. */
static bool becomes_readable(int fd, int patience_ms)
{
    for (int64_t deadline = monotonic_ms() + patience_ms; monotonic_ms() < deadline;) {
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1) > 0)
            return true;
    }
    return false;
}

static struct sockaddr_in6 address_of(const char *host, int port)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = { .v6 = { AF_INET6, htons((uint16_t)port) } };
    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1)
        address.v4.sin_family = AF_INET;
    else
        assert_int_equal(inet_pton(AF_INET6, host, &address.v6.sin6_addr), 1);
    return address.v6;
}

static int bind_to(int type, const char *host, int port)
{
    struct sockaddr_in6 address = address_of(host, port);
    AUTO_CLOSE int sock = socket(address.sin6_family, type | SOCK_CLOEXEC, 0);
    if (type == SOCK_STREAM)
        setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (bind(sock, (struct sockaddr *)&address, sizeof address) < 0)
        return negative_errno();
    assert_true(type == SOCK_DGRAM || listen(sock, SOMAXCONN) == 0);
    return take_fd(&sock);
}

static int connect_to(int type, const char *host, int port)
{
    struct sockaddr_in6 address = address_of(host, port);
    AUTO_CLOSE int sock = socket(address.sin6_family, type | SOCK_CLOEXEC, 0);
    return connect(sock, (struct sockaddr *)&address, sizeof address) < 0 ? negative_errno() : take_fd(&sock);
}

static void await_free(int type, int port)
{
    int64_t deadline = monotonic_ms() + PATIENCE_MS;
    for (;;) {
        AUTO_CLOSE int sock = bind_to(type, "127.0.0.1", port);
        if (sock >= 0)
            return;
        assert_true(monotonic_ms() < deadline);
        becomes_readable(-1, 1);
    }
}

/* Each test thereby also shows that the endpoints are withdrawn. */
static int close_services(UNUSED void **state)
{
    services_close(take_ptr(&services));
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    for (int i = 0; i < SERVICES_LIMIT; i++) {
        await_free(SOCK_STREAM, INSIDE + i);
        await_free(SOCK_DGRAM, INSIDE + i);
    }
    return 0;
}

/* `families` has "4", "6" or both, in the order in which they are tried. */
static void add_relay(service_list *list, enum service_transport transport, int inside, int host, const char *families)
{
    struct service service = { .name = xasprintf("relay %zu", list->len),
                               .program = "test_services",
                               .endpoint = { transport, (uint16_t)inside },
                               .client_limit = 2 };
    for (; *families; families++)
        service.targets[service.target_count++] =
            (struct service_address){ transport, (uint16_t)host, *families == '6' };
    LIST_ADD(list, service);
}

struct outcome {
    bool is_known;
    int result;
    struct error *err;
};

static void on_done(struct services_waiter *waiter, int result, const struct error *err)
{
    struct outcome *outcome = waiter->data;
    outcome->is_known = true;
    outcome->result = result < 0 ? error_set(outcome->err, result, "%s", err->message) : 0;
}

static int apply(const service_list *list, struct error *err)
{
    AUTO_STRV struct strv warnings = { 0 };
    int r = services_apply(services, list, &warnings, err);
    if (r < 0)
        return r;
    struct outcome outcome = { .err = err };
    struct services_waiter waiter = { on_done, &outcome };
    services_await(services, &waiter);
    while (!outcome.is_known)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    return outcome.result;
}

static void must_apply(const service_list *list)
{
    AUTO_ERROR struct error err = { 0 };
    if (apply(list, &err) < 0)
        fail_msg("%s", err.message);
}

static int must_accept(int listener)
{
    assert_true(becomes_readable(listener, PATIENCE_MS));
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

static void assert_carries(int from, int to)
{
    char got[8] = "";
    assert_int_equal(write(from, "hello", 5), 5);
    assert_true(becomes_readable(to, PATIENCE_MS));
    assert_int_equal(read(to, got, sizeof got), 5);
    assert_string_equal(got, "hello");
}

static void assert_ends(int sock)
{
    assert_true(becomes_readable(sock, PATIENCE_MS));
    assert_true(read(sock, &(char){ 0 }, 1) <= 0);
}

static void assert_reaches(int inside, int listener)
{
    AUTO_CLOSE int client = connect_to(SOCK_STREAM, "127.0.0.1", inside), server = must_accept(listener);
    assert_carries(client, server);
    assert_int_equal(shutdown(client, SHUT_WR), 0);
    assert_ends(server);
    assert_carries(server, client);
}

static void assert_reaches_nothing(int inside)
{
    AUTO_CLOSE int client = connect_to(SOCK_STREAM, "127.0.0.1", inside);
    assert_true(client >= 0);
    assert_ends(client);
}

static void a_target_is_reached_on_demand_and_only_in_its_family(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    add_relay(&list, SERVICE_TCP, INSIDE + 1, HOST, "6");
    add_relay(&list, SERVICE_TCP, INSIDE + 2, HOST, "46");
    must_apply(&list);
    assert_int_equal(connect_to(SOCK_STREAM, "127.0.0.2", INSIDE), -ECONNREFUSED);
    assert_reaches_nothing(INSIDE + 2);

    AUTO_CLOSE int v4 = bind_to(SOCK_STREAM, "127.0.0.1", HOST);
    assert_reaches(INSIDE, v4);
    assert_reaches_nothing(INSIDE + 1);
    assert_reaches(INSIDE + 2, v4);
    close_fd(&v4);

    AUTO_CLOSE int v6 = bind_to(SOCK_STREAM, "::1", HOST);
    if (v6 < 0)
        skip(); /* a kernel without IPv6 */
    assert_reaches_nothing(INSIDE);
    assert_reaches(INSIDE + 1, v6);
    assert_reaches(INSIDE + 2, v6);
}

static struct sockaddr_in6 assert_datagram(int sock, const char *expected, size_t size)
{
    static char got[DATAGRAM_LIMIT + 1];
    struct sockaddr_in6 from;
    assert_true(becomes_readable(sock, PATIENCE_MS));
    assert_int_equal(recvfrom(sock, got, sizeof got, 0, (struct sockaddr *)&from, &(socklen_t){ sizeof from }), size);
    assert_true(memcmp(got, expected, size) == 0);
    return from;
}

/* Both clients send before either is answered. */
static void assert_each_is_answered(const int clients[2], int server, size_t size)
{
    static char contents[DATAGRAM_LIMIT + 3];
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (char)(i % 251);
    struct sockaddr_in6 senders[2];
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(send(clients[i], contents + i, size, 0), size);
        senders[i] = assert_datagram(server, contents + i, size);
    }
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(sendto(server, contents + 2 + i, size, 0, (struct sockaddr *)&senders[i], sizeof *senders),
                         size);
        assert_datagram(clients[i], contents + 2 + i, size);
    }
}

static void datagrams_stay_whole_and_return_to_their_sockets(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_UDP, INSIDE, HOST, "46");
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    must_apply(&list);
    AUTO_CLOSE int first = connect_to(SOCK_DGRAM, "127.0.0.1", INSIDE);
    AUTO_CLOSE int second = connect_to(SOCK_DGRAM, "127.0.0.1", INSIDE);
    AUTO_CLOSE int v4 = bind_to(SOCK_DGRAM, "127.0.0.1", HOST), listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST);
    static const size_t sizes[] = { 0, 1, 1500, DATAGRAM_LIMIT };
    TABLE_EACH(size, sizes)
        assert_each_is_answered((const int[]){ first, second }, v4, *size);
    assert_reaches(INSIDE, listener);

    /* More sockets than the helper has places for. */
    for (int i = 0; i < 300; i++) {
        AUTO_CLOSE int passing = connect_to(SOCK_DGRAM, "127.0.0.1", INSIDE);
        assert_int_equal(send(passing, "x", 1, 0), 1);
        assert_datagram(v4, "x", 1);
    }
    assert_each_is_answered((const int[]){ first, second }, v4, 1);

    close_fd(&v4);
    AUTO_CLOSE int v6 = bind_to(SOCK_DGRAM, "::1", HOST);
    if (v6 < 0)
        skip(); /* a kernel without IPv6 */
    assert_each_is_answered((const int[]){ first, second }, v6, DATAGRAM_LIMIT);
}

static void a_client_past_the_limit_waits_for_a_place(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    must_apply(&list);
    AUTO_CLOSE int listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST);
    AUTO_CLOSE int first = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE), first_served = must_accept(listener);
    AUTO_CLOSE int second = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE), second_served = must_accept(listener);
    AUTO_CLOSE int third = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE);
    assert_false(becomes_readable(listener, SILENCE_MS));
    close_fd(&first);
    close_fd(&first_served);
    AUTO_CLOSE int third_served = must_accept(listener);
    assert_carries(third, third_served);
    assert_carries(second, second_served);
}

static void only_an_unchanged_service_keeps_its_connections(UNUSED void **state)
{
    AUTO_SERVICES service_list before = { 0 }, after = { 0 };
    AUTO_CLOSE int listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST),
                   other = bind_to(SOCK_STREAM, "127.0.0.1", HOST + 1);
    int clients[3], servers[3];
    for (int i = 0; i < 3; i++)
        add_relay(&before, SERVICE_TCP, INSIDE + i, HOST, "4");
    must_apply(&before);
    for (int i = 0; i < 3; i++) {
        clients[i] = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE + i);
        servers[i] = must_accept(listener);
    }

    add_relay(&after, SERVICE_TCP, INSIDE, HOST, "4");
    add_relay(&after, SERVICE_TCP, INSIDE + 1, HOST + 1, "4");
    must_apply(&after);
    assert_carries(clients[0], servers[0]);
    for (int i = 1; i < 3; i++) {
        assert_ends(servers[i]);
        assert_ends(clients[i]);
    }
    assert_reaches(INSIDE + 1, other);
    await_free(SOCK_STREAM, INSIDE + 2);
    for (int i = 0; i < 3; i++) {
        close(clients[i]);
        close(servers[i]);
    }
}

/* Returns when they are dead. Init itself is spared. */
static void kill_children_of(pid_t parent)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", parent, parent);
    AUTO_BUF struct buf children = { 0 };
    assert_int_equal(read_file_at(AT_FDCWD, path, 1 << 16, &children), 0);
    uint64_t pid;
    for (struct slice rest = buf_slice(&children), word; slice_take_field(&rest, ' ', &word);) {
        assert_true(slice_to_uint(word, INT32_MAX, &pid));
        AUTO_CLOSE int process = (pid_t)pid == init_pid ? -1 : sys_pidfd_open((pid_t)pid);
        if (process >= 0 && sys_pidfd_send_signal(process, SIGKILL) == 0)
            assert_int_equal(poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, PATIENCE_MS), 1);
    }
}

static void an_endpoint_outlives_its_helper_and_comes_back_itself(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    add_relay(&list, SERVICE_UDP, INSIDE, HOST, "4");
    must_apply(&list);
    AUTO_CLOSE int listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST), server = bind_to(SOCK_DGRAM, "127.0.0.1", HOST);
    AUTO_CLOSE int first = connect_to(SOCK_DGRAM, "127.0.0.1", INSIDE);
    AUTO_CLOSE int second = connect_to(SOCK_DGRAM, "127.0.0.1", INSIDE);
    assert_each_is_answered((const int[]){ first, second }, server, 1);

    kill_children_of(getpid());
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    assert_reaches(INSIDE, listener);
    assert_each_is_answered((const int[]){ first, second }, server, 1);

    /* As the sandbox's root could. */
    kill_children_of(init_pid);
    int64_t deadline = monotonic_ms() + PATIENCE_MS;
    while (!becomes_readable(listener, SILENCE_MS)) {
        assert_true(monotonic_ms() < deadline);
        close(connect_to(SOCK_STREAM, "127.0.0.1", INSIDE));
    }
}

static void what_is_not_declared_is_refused(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    list.items[0].config = json_pack("{s:b}", "pries", true);
    must_apply(&list);
    AUTO_CLOSE int client = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE);
    int answers[5];
    assert_true(becomes_readable(client, PATIENCE_MS));
    assert_int_equal(read_exact(client, answers, sizeof answers), 0);
    TABLE_EACH(answer, answers)
        assert_int_equal(*answer, SERVICE_UNDECLARED);
}

static void assert_fails(const service_list *list, const char *words)
{
    AUTO_ERROR struct error err = { 0 };
    assert_true(apply(list, &err) < 0);
    assert_contains(err.message, words);
}

static void an_endpoint_that_is_taken_or_a_missing_helper_is_named(UNUSED void **state)
{
    AUTO_SERVICES service_list twice = { 0 }, own = { 0 }, one = { 0 };
    add_relay(&twice, SERVICE_TCP, INSIDE, HOST, "4");
    add_relay(&twice, SERVICE_TCP, INSIDE, HOST + 1, "4");
    assert_fails(&twice, "relay 0 and relay 1 both need TCP port 7000");
    add_relay(&own, SERVICE_UDP, NET_CAPTURE_PORT, HOST, "4");
    assert_fails(&own, "UDP port 1021 in the sandbox, which kitbox itself listens on");

    add_relay(&one, SERVICE_TCP, INSIDE, HOST, "4");
    AUTO_CLOSE int squatter = bind_to(SOCK_STREAM, "127.0.0.1", INSIDE);
    assert_fails(&one, "TCP port 7000 is in use in the sandbox");
    close_fd(&squatter);
    must_apply(&(service_list){ 0 });
    must_apply(&one);
    one.items[0].program = "no-such-helper";
    assert_fails(&one, "no-such-helper");
}

static void the_most_services_run_and_one_more_is_refused(UNUSED void **state)
{
    AUTO_SERVICES service_list list = { 0 };
    for (int i = 0; i < SERVICES_LIMIT; i++)
        add_relay(&list, SERVICE_TCP, INSIDE + i, HOST, "4");
    must_apply(&list);
    add_relay(&list, SERVICE_UDP, INSIDE, HOST, "4");
    assert_fails(&list, "65 services of the host, and the limit is 64");
    AUTO_CLOSE int listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST);
    assert_reaches(INSIDE, listener);
    assert_reaches(INSIDE + SERVICES_LIMIT - 1, listener);
}

/* The last test, since a hard limit cannot be raised again. */
static void a_low_limit_on_descriptors_admits_fewer_clients(UNUSED void **state)
{
    enum {
        ADMITTED = 256
    };
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }), 0);
    AUTO_SERVICES service_list list = { 0 };
    add_relay(&list, SERVICE_TCP, INSIDE, HOST, "4");
    list.items[0].client_limit = SERVICES_CLIENT_LIMIT;
    must_apply(&list);
    AUTO_CLOSE int listener = bind_to(SOCK_STREAM, "127.0.0.1", HOST);
    int servers[ADMITTED];
    TABLE_EACH(server, servers) {
        close(connect_to(SOCK_STREAM, "127.0.0.1", INSIDE));
        *server = must_accept(listener);
    }
    AUTO_CLOSE int waiting = connect_to(SOCK_STREAM, "127.0.0.1", INSIDE);
    assert_false(becomes_readable(listener, SILENCE_MS));
    TABLE_EACH(server, servers)
        close(*server);
    AUTO_CLOSE int served = must_accept(listener);
    assert_carries(waiting, served);
}

static void a_found_path_alone_changes_no_service(UNUSED void **state)
{
    CLEANUP(service_clear)
    struct service a = { .targets = { { SERVICE_UNIX, .path = xstrdup("/a") } }, .target_count = 1 };
    CLEANUP(service_clear) struct service b = service_copy(&a);
    assert_true(service_equal(&a, &b));
    b.targets[0].path[1] = 'b';
    assert_false(service_equal(&a, &b));
    a.paths_are_found = b.paths_are_found = true;
    assert_true(service_equal(&a, &b));
    b.config = json_object();
    assert_false(service_equal(&a, &b));
}

static int enter_own_network(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    struct idmap own = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    if (idmap_enter(&own, &err) < 0)
        fail_msg("%s", err.message);
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    AUTO_CLOSE int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), theirs = -1;
    assert_int_equal(ioctl(sock, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }), 0);

    /* Init ends when we do, at the end of its socket. */
    assert_int_equal(make_socket_pair(&init_control, &theirs, &err), 0);
    AUTO_FREE char *init = dir_program("../../kitbox-init");
    init_pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (init_pid == 0) {
        dup2(theirs, INIT_CONTROL_FD);
        fcntl(INIT_CONTROL_FD, F_SETFD, 0);
        execl(init, "kitbox-init", NULL);
        syscall(SYS_exit_group, 1);
    }
    return init_pid < 0 ? -1 : 0;
}

#define SERVICE_TEST(test) cmocka_unit_test_setup_teardown(test, open_services, close_services)

int main(void)
{
    bool is_helper = getenv(AS_HELPER);
    if (!is_helper)
        setenv(AS_HELPER, "1", true);
    env_use(environ);
    if (is_helper)
        service_helper_main(&(struct service_helper){ .serve = serve });
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(a_target_is_reached_on_demand_and_only_in_its_family),
        SERVICE_TEST(datagrams_stay_whole_and_return_to_their_sockets),
        SERVICE_TEST(a_client_past_the_limit_waits_for_a_place),
        SERVICE_TEST(only_an_unchanged_service_keeps_its_connections),
        SERVICE_TEST(an_endpoint_outlives_its_helper_and_comes_back_itself),
        SERVICE_TEST(what_is_not_declared_is_refused),
        SERVICE_TEST(an_endpoint_that_is_taken_or_a_missing_helper_is_named),
        SERVICE_TEST(the_most_services_run_and_one_more_is_refused),
        cmocka_unit_test(a_found_path_alone_changes_no_service),
        SERVICE_TEST(a_low_limit_on_descriptors_admits_fewer_clients),
    };
    return cmocka_run_group_tests(tests, enter_own_network, NULL);
}
