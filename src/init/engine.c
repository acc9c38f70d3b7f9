#include "init/engine.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "init/trust.h"
#include "init/user.h"

#define BUNDLE_INSIDE "/dev/kitbox-ca.crt"

enum {
    RETRY_MS = 100,
};

void engine_tidy(void)
{
    /* In an image that lacks the usual link, clients and the engine would not agree on the socket. */
    if (make_dirs("/var", 0755) == 0)
        (void)!symlink("/run", "/var/run");
    unlink("/var/run/docker.pid");
    unlink(ENGINE_SOCKET);
}

static bool answers(int64_t patience_ms)
{
    static const char ping[] = "GET /_ping HTTP/1.0\r\n\r\n";
    const struct sockaddr_un address = { AF_UNIX, ENGINE_SOCKET };
    const struct timeval patience = { patience_ms / 1000, patience_ms % 1000 * 1000 };
    char status[sizeof "HTTP/1.0 200"] = "";
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return sock >= 0 && setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
           connect(sock, (const struct sockaddr *)&address, sizeof address) == 0 &&
           write_all(sock, ping, strlen(ping)) == 0 && read_exact(sock, status, sizeof status - 1) == 0 &&
           streq(status + strlen("HTTP/1.0"), " 200");
}

int engine_await(const json_t *request, struct error *err)
{
    int64_t deadline = monotonic_ms() + json_get_int(request, "timeoutMs");
    for (int64_t left; (left = deadline - monotonic_ms()) <= 0 || !answers(left); usleep(RETRY_MS * 1000))
        if (left <= 0)
            return error_set(err, -ETIMEDOUT, "the engine does not answer");
    /* The group stays as daemon.json may have set it. */
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, err);
    if (r >= 0 && chown(ENGINE_SOCKET, user.uid, (gid_t)-1) < 0)
        return error_errno(err, "cannot give " ENGINE_SOCKET " to the user");
    return r;
}

static void add_variables(json_t *process)
{
    static const char *const names[] = { "SSL_CERT_FILE",      "CURL_CA_BUNDLE",
                                         "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
                                         "GIT_SSL_CAINFO",     "AWS_CA_BUNDLE",
                                         "PIP_CERT",           "CARGO_HTTP_CAINFO" };
    json_t *env = json_object_get(process, "env");
    TABLE_EACH(name, names) {
        AUTO_FREE char *start = xasprintf("%s=", *name);
        bool set = false;
        JSON_EACH(variable, env)
            set = set || after_prefix(json_string_value(variable) ?: "", start);
        if (!set)
            json_array_append_new(env, json_sprintf("%s" BUNDLE_INSIDE, start));
    }
}

/*
 * The bundle goes into /dev, which is a tmpfs, so that it ends up in no image that is built. The image's own bundle is
 * left alone, as update-ca-certificates must be able to replace it.
 */
static int add_trust(const char *path, bool whole_container)
{
    AUTO_JSON json_t *config = json_load_file(path, 0, NULL);
    if (!config)
        return -1;
    if (whole_container)
        json_array_append_new(json_object_get(config, "mounts"),
                              json_pack("{s:s, s:s, s:s, s:[s, s]}", "destination", BUNDLE_INSIDE, "type", "bind",
                                        "source", TRUST_BUNDLE_PATH, "options", "bind", "ro"));
    add_variables(whole_container ? json_object_get(config, "process") : config);
    return json_dump_file(config, path, JSON_COMPACT);
}

int engine_runc(char **argv)
{
    for (char **word = argv + 1; word[0] && word[1]; word++) {
        bool bundle = streq(*word, "--bundle");
        AUTO_FREE char *path = bundle ? path_join(word[1], "config.json") : xstrdup(word[1]);
        if ((bundle || streq(*word, "--process")) && add_trust(path, bundle) < 0)
            notice("cannot add the sandbox's CA to %s", path);
    }
    for (struct slice rest = slice_of(getenv("PATH") ?: ""), folder; slice_take_field(&rest, ':', &folder);) {
        AUTO_FREE char *real = xasprintf("%.*s/runc", SLICE_ARGS(folder));
        if (!slice_is(folder, ENGINE_TOOLS))
            execv(real, argv);
    }
    notice("there is no runc in the engine's PATH");
    return 127;
}
