#include "init/shared_socket.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/graft.h"
#include "linux/rights.h"
#include "wire/init.h"

static int enter_folder_of(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    int r = make_dirs(folder, 0755);
    return r == 0 && chdir(folder) < 0 ? negative_errno() : r;
}

/* From within its folder, since the whole path may not fit in an address. */
static int bind_at(int sock, const char *path)
{
    int r = enter_folder_of(path);
    if (r < 0)
        return r;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", strrchr(path, '/') + 1);
    struct stat st;
    if (lstat(address.sun_path, &st) == 0 && S_ISSOCK(st.st_mode))
        unlink(address.sun_path);

    /* It is shared with the sandbox, whichever of its users a command runs as. */
    mode_t usual = umask(0111);
    r = bind(sock, (struct sockaddr *)&address, sizeof address) < 0 ? negative_errno() : 0;
    umask(usual);
    return r;
}

static int add_link(const char *link, const char *target)
{
    int r = enter_folder_of(link);
    return r == 0 && symlink(target, link) < 0 && errno != EEXIST ? negative_errno() : r;
}

int shared_socket_listen(const json_t *request, struct error *err)
{
    const char *path = json_get_text(request, "path");
    int type = json_get_bool(request, "datagram") ? SOCK_DGRAM : SOCK_STREAM;
    AUTO_CLOSE int sock = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int r = sock < 0 ? negative_errno() : bind_at(sock, path);
    if (r == 0 && type == SOCK_STREAM && listen(sock, SOMAXCONN) < 0)
        r = negative_errno();
    if (r < 0)
        return error_code(err, r, "cannot make the socket %s in the sandbox", path);

    JSON_EACH(link, json_object_get(request, "links")) {
        r = add_link(json_get_text(link, "path"), json_get_text(link, "target"));
        if (r < 0)
            return error_code(err, r, "cannot make the link %s in the sandbox", json_get_text(link, "path"));
    }
    if (chdir("/") < 0)
        return error_errno(err, "cannot enter the sandbox's root");
    r = shared_socket_graft(request, err);
    return r < 0 ? r : take_fd(&sock);
}

void shared_socket_pass_datagram(int sock, int stream)
{
    static char datagram[FRAME_MAX_PAYLOAD];
    ssize_t n = recv(sock, datagram, sizeof datagram, MSG_TRUNC);
    if (n >= 0 && (size_t)n <= sizeof datagram)
        frame_send(stream, FRAME_DATAGRAM, (struct slice){ datagram, (size_t)n });
}

int shared_socket_graft(const json_t *request, struct error *err)
{
    JSON_EACH(place, json_object_get(request, "grafts")) {
        const char *path = json_string_value(place) ?: "";
        int r = rights_keep(1U << CAP_SYS_ADMIN | 1U << CAP_DAC_OVERRIDE) < 0
                    ? negative_errno()
                    : graft_socket(json_get_text(request, "path"), path);
        if (r < 0)
            return error_code(err, r, "cannot mount the shared socket at %s", path);
    }
    return 0;
}
