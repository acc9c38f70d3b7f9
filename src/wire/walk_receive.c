#include <limits.h>

#include "wire/init.h"
#include "wire/walk.h"

static bool take_string(struct slice *in, size_t limit, const char **ret)
{
    struct slice text;
    if (!slice_take(in, strnlen(in->data, in->len) + 1, &text) || text.len > limit + 1)
        return false;
    *ret = text.data;
    return true;
}

/* Any other name could lead the receiver out of the folder that it is writing to. */
static bool is_one_name(const char *name)
{
    return *name && !strchr(name, '/') && !streq(name, ".") && !streq(name, "..");
}

static bool parse_entry(struct slice in, size_t depth, struct walk_entry *ret)
{
    uint32_t n[7];
    TABLE_EACH(number, n)
        if (!slice_take_uint(&in, sizeof *number, number))
            return false;
    *ret = (struct walk_entry){ .mode = n[0],
                                .uid = n[1],
                                .gid = n[2],
                                .size = (uint64_t)n[3] << 32 | n[4],
                                .mtime = (uint64_t)n[5] << 32 | n[6] };
    if (!take_string(&in, NAME_MAX, &ret->name) || !take_string(&in, PATH_MAX - 1, &ret->target))
        return false;
    ret->capability = in;
    /* The top entry's name is never used. */
    return depth == 0 || is_one_name(ret->name);
}

int walk_receive(int stream, const struct walk_visitor *visitor, void *context, struct error *err)
{
    AUTO_BUF struct buf payload = { 0 };
    size_t depth = 0;
    bool in_file = false;
    int r;
    do {
        int type = frame_receive(stream, &payload);
        struct walk_entry entry;
        if (type < 0)
            return error_code(err, type, "the copy was cut off");
        if (type == FRAME_STDERR)
            return error_set(err, -EIO, "%s", *buf_str(&payload) ? payload.data : "the sender gave up on the copy");
        if (type == FRAME_ENTRY && depth == WALK_MAX_DEPTH)
            return error_set(err, -ELOOP, "the folders nest past the limit of %d levels", WALK_MAX_DEPTH);

        if (type == FRAME_CONTENT && in_file) {
            in_file = payload.len > 0;
            r = visitor->content(context, buf_slice(&payload), err);
        } else if (type == FRAME_LEAVE && !in_file && depth > 0) {
            r = visitor->leave(context, --depth, err);
        } else if (type == FRAME_ENTRY && !in_file && parse_entry(buf_slice(&payload), depth, &entry)) {
            r = visitor->enter(context, &entry, depth, err);
            in_file = S_ISREG(entry.mode) && !*entry.target;
            depth += S_ISDIR(entry.mode);
        } else {
            return error_set(err, -EBADMSG, "what was sent is not a tree of files");
        }
    } while (r >= 0 && (in_file || depth > 0));
    return r;
}
