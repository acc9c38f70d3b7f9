#include "init/engine.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/fs.h"
#include "init/user.h"

enum {
    RETRY_MS = 100,
    PING_PATIENCE_MS = 3000,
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
    pid_t engine = (pid_t)json_get_int(request, "pid");
    for (;;) {
        int64_t left = deadline - monotonic_ms();
        if (left <= 0)
            return error_set(err, -ETIMEDOUT, "the engine does not answer");
        if (answers(MIN(left, PING_PATIENCE_MS)))
            break;
        if (kill(engine, 0) < 0 && errno == ESRCH)
            return error_set(err, -ESRCH, "the engine has exited");
        usleep(RETRY_MS * 1000);
    }
    /* The group stays as daemon.json may have set it. */
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, err);
    if (r >= 0 && chown(ENGINE_SOCKET, user.uid, (gid_t)-1) < 0)
        return error_errno(err, "cannot give " ENGINE_SOCKET " to the user");
    return r;
}
