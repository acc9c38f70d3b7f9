#include "init/qemu_events.h"

#include "base/json.h"

static enum qemu_trouble trouble_in(const char *line, size_t len)
{
    AUTO_JSON json_t *message = json_loadb(line, len, 0, NULL);
    const char *event = json_get_str(message, "event");
    if (streq(event, "STOP"))
        return QEMU_STOPPED;
    /* QEMU sends this before the STOP that it causes. It states "nospace" for a disk whose errors stop the guest. */
    const json_t *no_space = json_object_get(json_object_get(message, "data"), "nospace");
    if (!streq(event, "BLOCK_IO_ERROR") || !no_space)
        return QEMU_NO_TROUBLE;
    return json_is_true(no_space) ? QEMU_DISK_FULL : QEMU_DISK_FAILED;
}

enum qemu_trouble qemu_events_take(struct buf *unread)
{
    enum qemu_trouble worst = QEMU_NO_TROUBLE;
    for (const char *end; (end = memchr(buf_str(unread), '\n', unread->len));) {
        size_t len = (size_t)(end - unread->data) + 1;
        enum qemu_trouble trouble = trouble_in(unread->data, len);
        worst = MAX(worst, trouble);
        buf_consume(unread, len);
    }
    return worst;
}
