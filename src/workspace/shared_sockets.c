#include "workspace/shared_sockets.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "control/control.h"
#include "store/paths.h"
#include "workspace/exposure.h"
#include "workspace/workspace.h"

enum {
    INIT_PATIENCE_S = 60
};

static int connect_to_file(int sock, int file)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", FD_PATH(file));
    return connect(sock, (struct sockaddr *)&address, sizeof address) < 0 ? negative_errno() : 0;
}

/*
 * A socket's type shows only in whether connect() fails with EPROTOTYPE, and the server should not see a client come and
 * go. So the first try uses a stream socket that is connected already: the kernel compares the types, and then fails
 * either way. The second connects a datagram socket, which sends nothing.
 */
int shared_sockets_type(const char *source)
{
    AUTO_CLOSE int file = open_without_links(source, O_PATH);
    if (file < 0)
        return SOCK_STREAM;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return SOCK_STREAM;
    UNUSED AUTO_CLOSE int peer = pair[1];
    AUTO_CLOSE int stream = pair[0], datagram = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect_to_file(stream, file) != -EPROTOTYPE)
        return SOCK_STREAM;
    return connect_to_file(datagram, file) == -EPROTOTYPE ? SOCK_SEQPACKET : SOCK_DGRAM;
}

/* Whoever can connect to a supervisor has full control of its sandbox. That goes for those of another KITBOX_HOME too. */
static bool belongs_to_kitbox(const char *source)
{
    AUTO_STRV struct strv folders = { 0 };
    workspaces_state_folders(&folders);
    STRV_EACH(folder, &folders) {
        AUTO_FREE char *real = path_resolve(folder);
        if (path_is_within(source, real))
            return true;
    }
    return path_is_control_socket(source);
}

static int check_source(const char *source, struct error *err)
{
    if (belongs_to_kitbox(source))
        return error_refuse(err, "%s is part of kitbox's own state, and cannot be shared", source);
    AUTO_CLOSE int file = open_without_links(source, O_PATH);
    struct stat st;
    if (file == -ENOENT) {
        notice("warning: there is no socket at %s yet; the sandbox can reach it once there is", source);
        return 0;
    }
    if (file < 0)
        return error_code(err, file, "cannot share the socket %s", source);
    if (fstat(file, &st) < 0)
        return error_errno(err, "cannot share the socket %s", source);
    if (!S_ISSOCK(st.st_mode))
        return error_set(err, -ENOTSOCK, "--share-socket takes a Unix socket, and %s is none", source);
    if (shared_sockets_type(source) == SOCK_SEQPACKET)
        return error_set(err, -EPROTOTYPE, "%s is a seqpacket socket; only stream and datagram ones can be shared",
                         source);
    return 0;
}

static bool is_plain_absolute(const char *path)
{
    return path[0] == '/' && !strstr(path, "/./") && !strstr(path, "/../") && !strstr(path, "//") &&
           path[strlen(path) - 1] != '/';
}

static int by_source(const void *a, const void *b)
{
    return strcmp(((const struct shared_socket *)a)->source, ((const struct shared_socket *)b)->source);
}

int shared_sockets_add(struct settings *settings, const char *given, struct error *err)
{
    if (given[0] == '@')
        return error_set(err, -EINVAL, "the abstract socket %s cannot be shared; for a file, write ./%s", given, given);
    AUTO_FREE char *source = NULL;
    int r = exposure_resolve(given, true, &source, err);
    if (r < 0)
        return r;
    r = check_source(source, err);
    if (r < 0)
        return r;
    const char *path = is_plain_absolute(given) ? given : source;
    if (!text_is_utf8(slice_of(path)) || !text_is_utf8(slice_of(source)))
        return error_set(err, -EINVAL, "the path of the socket %s is not UTF-8; rename it", source);

    LIST_EACH(shared, &settings->sockets) {
        if (!streq(shared->source, source))
            continue;
        if (!streq(given, source))
            text_replace(&shared->path, xstrdup(path));
        return 0;
    }
    if (settings->sockets.len == SHARED_SOCKETS_LIMIT)
        return error_set(err, -E2BIG, "a sandbox has a limit of %d shared sockets", SHARED_SOCKETS_LIMIT);
    LIST_ADD(&settings->sockets, { xstrdup(path), xstrdup(source) });
    /* Sorted, so that the same options in any order give the same setting. */
    qsort(settings->sockets.items, settings->sockets.len, sizeof *settings->sockets.items, by_source);
    return 0;
}

int shared_sockets_remove(struct settings *settings, const char *given, struct error *err)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *source = NULL;
    exposure_resolve(given, true, &source, &ignored);
    LIST_EACH(shared, &settings->sockets) {
        if (!streq(shared->path, given) && !streq(shared->source, source))
            continue;
        free(shared->path);
        free(shared->source);
        LIST_REMOVE(&settings->sockets, shared_index);
        return 0;
    }
    return error_set(err, -ENOENT, "the socket %s is not shared; 'kitbox inspect' lists those that are", given);
}

bool shared_sockets_include(const struct settings *settings, const struct shared_socket *socket)
{
    LIST_EACH(shared, &settings->sockets)
        if (streq(shared->source, socket->source))
            return streq(socket->path, socket->source) || streq(shared->path, socket->path);
    return false;
}

json_t *shared_sockets_describe(const struct settings *settings)
{
    json_t *paths = json_array();
    LIST_EACH(shared, &settings->sockets)
        json_array_append_new(paths, json_string(shared->path));
    return paths;
}

static int await_listener(int control, size_t index, struct error *err)
{
    AUTO_FDS struct message_fds fds = { 0 };
    int r = control_call(control, json_pack("{s:s, s:i}", "op", "socket", "index", (int)index), &fds, err);
    if (r < 0)
        return r;
    if (fds.count != 1)
        return error_set(err, -EMFILE, "too many open files");
    setsockopt(fds.fd[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ INIT_PATIENCE_S }, sizeof(struct timeval));
    return message_receive_reply(fds.fd[0], "the sandbox's init", NULL, NULL, err);
}

int shared_sockets_open(const struct sandbox *sandbox, int control, struct error *err)
{
    LIST_EACH(entry, &sandbox->settings.sockets) {
        int r = await_listener(control, entry_index, err);
        if (r < 0)
            return error_wrap(err, r, "--share-socket %s", entry->path);
    }
    if (sandbox->settings.sockets.len == 0)
        return 0;
    return control_call(control, CONTROL_OP("relay"), NULL, err);
}

/* The path at which the server bound its socket, as far as that can be told. */
static char *bound_path(int sock)
{
    struct sockaddr_un address = { 0 };
    struct ucred server = { 0 };
    getpeername(sock, (struct sockaddr *)&address, &(socklen_t){ sizeof address });
    char *name = xstrndup(address.sun_path, strnlen(address.sun_path, sizeof address.sun_path));
    if (name[0] == '/')
        return name;
    AUTO_FREE char *relative = name;
    getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){ sizeof server });
    AUTO_FREE char *link = xasprintf("/proc/%d/cwd", server.pid), *folder = realpath(link, NULL);
    return path_join(folder ?: link, relative);
}

static bool is_exposed(const struct strv *exposed, const char *path)
{
    STRV_EACH(folder, exposed)
        if (path_is_within(path, folder))
            return true;
    return false;
}

/*
 * If a sandbox can write the folder of a shared socket, it can put another of the host's sockets in its place, by a
 * rename or a hard link. That shows, because a socket remembers the path to which it was bound. The paths may also
 * differ for a harmless reason: a server in a container knows the folder by another path. So a socket with the right
 * file name is refused only if it was bound in a folder that a sandbox can write.
 */
static int check_server(int sock, const char *source, struct error *err)
{
    AUTO_FREE char *bound = bound_path(sock), *real = NULL;
    if (streq(bound, source))
        return 0;
    AUTO_STRV struct strv exposed = { 0 };
    int r = exposure_list(&exposed, err);
    if (r < 0)
        return r;
    if (!is_exposed(&exposed, source))
        return 0;
    r = exposure_resolve(bound, true, &real, err);
    if (r < 0)
        return r;
    if (streq(real, source))
        return 0;
    bool has_same_name = streq(strrchr(bound, '/'), strrchr(source, '/'));
    if (has_same_name && !is_exposed(&exposed, real))
        return 0;
    return error_refuse(err, "it was made as %s, and a sandbox may have moved it; have its server bind the shared path",
                        bound);
}

int shared_sockets_connect(const char *source, int type, struct error *err)
{
    AUTO_CLOSE int file = open_without_links(source, O_PATH);
    if (file == -ELOOP)
        return error_refuse(err, "its path now leads through a symbolic link, which a sandbox may have made");
    if (file < 0)
        return error_code(err, file, "cannot open it");
    AUTO_CLOSE int sock = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0)
        return error_errno(err, "cannot connect to it");
    int r = connect_to_file(sock, file);
    if (r == -EPROTOTYPE)
        return error_refuse(err, "it was not there, or of another type, when the sandbox started; restart that");
    if (r < 0)
        return error_code(err, r, "cannot connect to it");
    r = check_server(sock, source, err);
    if (r < 0)
        return r;
    return take_fd(&sock);
}
