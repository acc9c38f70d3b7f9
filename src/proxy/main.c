/* kitbox-proxy: the only way out of one sandbox. It takes its orders as wire/proxy.h describes. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/message.h"
#include "base/netplan.h"
#include "base/process.h"
#include "base/secrecy.h"
#include "http/bounds.h"
#include "proxy/ca.h"
#include "proxy/confine.h"
#include "proxy/events.h"
#include "proxy/incoming.h"
#include "proxy/inside.h"
#include "proxy/lookup_files.h"
#include "proxy/resolver.h"
#include "proxy/roots.h"

struct request {
    json_t *message;
    struct message_fds fds;
    json_t *reply;
};

static bool started, listening;

static void on_credential_event(UNUSED void *context, const json_t *update)
{
    events_send(json_pack("{s:s, s:O}", "event", "credential", "update", update));
}

static int handle_start(struct request *request, struct error *err)
{
    const char *sandbox = json_get_text(request->message, "sandbox");
    const char *key = json_get_str(request->message, "ca_key");
    const char *certificate = json_get_str(request->message, "ca_certificate");
    if (request->fds.count != 1)
        return error_set(err, -EINVAL, "the proxy was started without its event socket");

    AUTO_SECRET char *new_key = NULL;
    AUTO_FREE char *new_certificate = NULL;
    int r = enforcer_start(sandbox, on_credential_event, err);
    if (r >= 0 && (!key || !certificate)) {
        r = ca_create(sandbox, &new_key, &new_certificate, err);
        key = new_key;
        certificate = new_certificate;
    }
    if (r < 0)
        return r;
    ca_use(key, certificate);
    events_start(take_fd(&request->fds.fd[0]));
    resolver_start(json_get_text(request->message, "hostname"), json_object_get(request->message, "names"));
    request->reply = json_pack("{s:s, s:s}", "ca_key", key, "ca_certificate", certificate);
    started = true;
    return 0;
}

static int handle_configure(struct request *request, struct error *err)
{
    incoming_log_refusals();
    int r = enforcer_configure(json_object_get(request->message, "rules"),
                               json_object_get(request->message, "credentials"), err);
    incoming_recheck();
    events_flush();
    return r;
}

static int handle_listen(struct request *request, struct error *err)
{
    const json_t *kinds = json_object_get(request->message, "listeners");
    if (listening || json_array_size(kinds) != request->fds.count)
        return error_set(err, -EINVAL, "the proxy takes one set of listeners, with a descriptor for each");
    listening = true;
    JSON_EACH(item, kinds) {
        json_int_t kind = json_integer_value(item);
        int fd = take_fd(&request->fds.fd[item_index]);
        if (kind == NET_TCP4 || kind == NET_TCP6)
            incoming_listen(fd, kind == NET_TCP6);
        else
            resolver_listen(fd, kind == NET_DNS6);
    }
    return 0;
}

static int handle_lookup_files(struct request *request, struct error *err)
{
    return lookup_files_take(json_object_get(request->message, "files"), &request->fds, err);
}

static int handle_inside(struct request *request, UNUSED struct error *err)
{
    inside_take_stream(json_get_int(request->message, "id"), &request->fds);
    return 0;
}

static int handle(struct request *request, struct error *err)
{
    static const struct operation {
        const char *name;
        bool after_start;
        int (*handle)(struct request *request, struct error *err);
    } operations[] = {
        { "start", false, handle_start },  { "configure", true, handle_configure },
        { "listen", true, handle_listen }, { "lookup-files", true, handle_lookup_files },
        { "inside", true, handle_inside },
    };
    const char *name = json_get_text(request->message, "op");
    TABLE_EACH(operation, operations)
        if (streq(operation->name, name) && operation->after_start == started)
            return operation->handle(request, err);
    return error_set(err, -EINVAL, "the proxy does not take \"%s\" now", name);
}

static void on_request(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    AUTO_ERROR struct error err = { 0 };
    struct request request = { 0 };
    int r = message_receive(HELPER_CHANNEL_FD, &request.message, &request.fds);
    if (r >= 0) {
        r = handle(&request, &err);
        r = request.reply ? message_send(HELPER_CHANNEL_FD, request.reply, NULL)
                          : message_send_result(HELPER_CHANNEL_FD, r, &err);
    }
    json_decref(request.message);
    json_decref(request.reply);
    message_fds_close(&request.fds);
    if (r < 0)
        uv_stop(poll->loop);
}

static void prepare_process(void)
{
    (void)signal(SIGPIPE, SIG_IGN); /* splice() has no MSG_NOSIGNAL */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    /* Buffers come and go with every turn, and must not cost a trip to the kernel each time. */
    mallopt(M_MMAP_THRESHOLD, 4 * WINDOW_BYTES);
    mallopt(M_TRIM_THRESHOLD, 16 * WINDOW_BYTES);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    roots_open();
}

int main(void)
{
    env_use(environ);
    secrecy_begin();
    AUTO_ERROR struct error err = { 0 };
    static uv_poll_t channel;
    prepare_process();
    if (confine(roots_folders(), &err) < 0) {
        error_print(&err);
        message_send_result(HELPER_CHANNEL_FD, -EPERM, &err);
        return EXIT_FAILURE;
    }
    if (uv_poll_init(uv_default_loop(), &channel, HELPER_CHANNEL_FD) < 0) {
        notice("kitbox-proxy is started by kitbox, not by hand");
        return EXIT_FAILURE;
    }
    fcntl(HELPER_CHANNEL_FD, F_SETFL, 0); /* libuv made it non-blocking, and messages are read whole */
    uv_poll_start(&channel, UV_READABLE, on_request);
    tasks_start();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    incoming_log_refusals();
    events_finish();
    return EXIT_SUCCESS;
}
