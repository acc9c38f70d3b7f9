#include "supervisor/proxy_files.h"

#include <sys/mman.h>

#include "base/fs.h"
#include "wire/proxy.h"

enum {
    FILE_LIMIT = 64 << 20 /* a hosts file that blocks advertising has millions of lines */
};

static int copy_to_memory(const char *path)
{
    /* A FIFO in its place must not stall the supervisor. */
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return negative_errno();
    AUTO_BUF struct buf text = { 0 };
    int r = read_all(file, FILE_LIMIT, &text);
    if (r < 0)
        return r;
    AUTO_CLOSE int copy = memfd_create("lookup-file", MFD_CLOEXEC);
    if (copy < 0)
        return negative_errno();
    r = write_all(copy, buf_str(&text), text.len);
    return r < 0 ? r : take_fd(&copy);
}

int proxy_send_lookup_files(struct link *link, struct error *err)
{
    static const char *const paths[] = LOOKUP_FILE_PATHS;
    AUTO_JSON json_t *request = json_pack("{s:s, s:[]}", "op", "lookup-files", "files");
    AUTO_FDS struct message_fds copies = { 0 };
    for (int which = 0; which < LOOKUP_FILE_COUNT; which++) {
        int copy = copy_to_memory(paths[which]);
        if (copy >= 0) {
            json_array_append_new(json_object_get(request, "files"), json_integer(which));
            copies.fd[copies.count++] = copy;
        } else if (copy != -ENOENT) {
            notice("the proxy looks up names without %s: %s", paths[which], strerror(-copy));
        }
    }
    int r = link_send(link, request, &copies, err);
    return r < 0 ? r : link_receive(link, NULL, err);
}
