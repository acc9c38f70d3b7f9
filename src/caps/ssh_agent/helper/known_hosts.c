#include "caps/ssh_agent/helper/known_hosts.h"

#include "base/fs.h"
#include "caps/ssh_agent/helper/host_lines.h"
#include "wire/service_helper.h"

enum {
    FILE_LIMIT = 256 << 20,
};

static int read_declared_file(int line, size_t index, struct buf *text)
{
    AUTO_CLOSE int file = service_open(line, index);
    return file < 0 ? file : read_all(file, FILE_LIMIT, text);
}

bool known_hosts_vouch(int line, const char *host, struct slice key)
{
    bool known = false;
    for (size_t i = 0;; i++) {
        AUTO_BUF struct buf text = { 0 };
        int r = read_declared_file(line, i, &text);
        if (r == SERVICE_UNDECLARED)
            return known;
        if (r == -ENOENT)
            continue;
        /* A file that cannot be read might revoke the key. */
        if (r < 0) {
            notice("cannot read a known_hosts file, so no SSH login is granted: %s", strerror(-r));
            return false;
        }
        enum host_key_status status = host_lines_search(buf_slice(&text), host, key);
        if (status == HOST_KEY_REVOKED)
            return false;
        known |= status == HOST_KEY_KNOWN;
    }
}
