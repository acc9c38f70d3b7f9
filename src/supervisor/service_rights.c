#include "supervisor/service_rights.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/fs.h"

static int begin_connecting(const struct sockaddr *address, socklen_t size, int type)
{
    AUTO_CLOSE int sock = socket(address->sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0)
        return negative_errno();
    if (connect(sock, address, size) < 0 && errno != EINPROGRESS)
        return negative_errno();
    return take_fd(&sock);
}

static int connect_to_path(const char *path)
{
    /* By way of a descriptor, because the path may not fit in an address. */
    AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return negative_errno();
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", FD_PATH(place));
    return begin_connecting((struct sockaddr *)&address, sizeof address, SOCK_STREAM);
}

int service_connect_target(const struct service *service, size_t index)
{
    if (index >= service->target_count)
        return SERVICE_UNDECLARED;
    const struct service_address *target = &service->targets[index];
    if (target->transport == SERVICE_UNIX)
        return connect_to_path(target->path);

    int type = target->transport == SERVICE_UDP ? SOCK_DGRAM : SOCK_STREAM;
    if (target->ipv6) {
        struct sockaddr_in6 v6 = { AF_INET6, htons(target->port), .sin6_addr = in6addr_loopback };
        return begin_connecting((struct sockaddr *)&v6, sizeof v6, type);
    }
    struct sockaddr_in v4 = { AF_INET, htons(target->port), { htonl(INADDR_LOOPBACK) } };
    return begin_connecting((struct sockaddr *)&v4, sizeof v4, type);
}

int service_open_file(const struct service *service, size_t index)
{
    if (index >= service->files.len)
        return SERVICE_UNDECLARED;
    const char *path = service->files.items[index];
    /* A file in a folder that is closed to the user is, for them, not there. */
    if (access(path, F_OK) < 0)
        return -ENOENT;
    /* Opening a FIFO would wait for a writer. */
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0)
        return negative_errno();
    /* A folder's descriptor leads out of the helper's root. */
    return S_ISDIR(st.st_mode) ? -EISDIR : take_fd(&file);
}

int service_add_to_journal(const struct service *service, int dir, struct slice text)
{
    if (!service->journal)
        return SERVICE_UNDECLARED;
    AUTO_FREE char *line = xasprintf("%.*s\n", SLICE_ARGS(text));
    AUTO_FREE char *older = xasprintf("%s" SERVICE_OLDER_JOURNAL_SUFFIX, service->journal);
    struct stat st;
    bool is_full =
        fstatat(dir, service->journal, &st, 0) == 0 && (size_t)st.st_size + strlen(line) > SERVICE_JOURNAL_LIMIT;
    if (is_full && renameat(dir, service->journal, dir, older) < 0)
        return negative_errno();
    AUTO_CLOSE int file = openat(dir, service->journal, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        return negative_errno();
    return write_all(file, line, strlen(line));
}
