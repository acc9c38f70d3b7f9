/* Input: what an SFTP client sends. Each whole request gets one well-formed reply, and no descriptor is left open. */
#include "base/fs.h"
#include "fuzz.h"
#include "init/sftp/packet.h"
#include "init/sftp/server.h"
#include "scratch.h"

static void check_names(struct slice *reply)
{
    uint32_t count;
    CHECK(packet_take_u32(reply, &count) && count > 0);
    struct attributes attributes;
    for (struct slice name, line; count > 0; count--)
        CHECK(packet_take_string(reply, &name) && packet_take_string(reply, &line) &&
              packet_take_attributes(reply, &attributes));
}

static void check_reply(struct slice request, struct slice output)
{
    struct slice asked, reply, text;
    uint32_t asked_type, asked_id, type, id, status;
    struct attributes attributes;
    CHECK(packet_take_string(&request, &asked) && request.len == 0);
    CHECK(slice_take_uint(&asked, 1, &asked_type) && packet_take_u32(&asked, &asked_id));
    CHECK(packet_take_string(&output, &reply) && output.len == 0 && reply.len <= SFTP_MAX_PACKET);
    CHECK(slice_take_uint(&reply, 1, &type) && packet_take_u32(&reply, &id));
    CHECK(asked_type == PACKET_INIT ? type == PACKET_VERSION && id == SFTP_VERSION : id == asked_id);
    switch (type) {
    case PACKET_STATUS:
        CHECK(packet_take_u32(&reply, &status) && packet_take_string(&reply, &text) &&
              packet_take_string(&reply, &text));
        break;
    case PACKET_HANDLE:
    case PACKET_DATA:
        CHECK(packet_take_string(&reply, &text));
        break;
    case PACKET_NAME:
        check_names(&reply);
        break;
    case PACKET_ATTRIBUTES:
        CHECK(packet_take_attributes(&reply, &attributes));
        break;
    default:
        CHECK(type == (asked_type == PACKET_INIT ? PACKET_VERSION : PACKET_EXTENDED_REPLY));
        return;
    }
    CHECK(reply.len == 0);
}

static void converse(struct slice input)
{
    CLEANUP(sftp_free)
    struct sftp sftp = {
        .home = "/",
        .passwd = slice_of("root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/:\n"),
        .group = slice_of("root:x:0:\n"),
    };
    for (;;) {
        AUTO_BUF struct buf output = { 0 };
        struct slice before = input;
        if (sftp_answer(&sftp, &input, &output) <= 0) {
            CHECK(output.len == 0 && input.len == before.len);
            return;
        }
        check_reply((struct slice){ before.data, before.len - input.len }, buf_slice(&output));
    }
}

static int lowest_free_fd(int open_fd)
{
    AUTO_CLOSE int copy = fcntl(open_fd, F_DUPFD_CLOEXEC, 0);
    return copy;
}

/* The server may go wherever its process may, so the scratch folder is the root meanwhile. */
void fuzz(struct slice input)
{
    AUTO_CLOSE int root = open_dir_at(AT_FDCWD, "/"), start = open_dir_at(AT_FDCWD, ".");
    AUTO_SCRATCH int folder = scratch_begin();
    int first_free = lowest_free_fd(folder);
    CHECK(fchdir(folder) == 0 && chroot(".") == 0);
    converse(input);
    CHECK(fchdir(root) == 0 && chroot(".") == 0 && fchdir(start) == 0);
    CHECK(lowest_free_fd(folder) == first_free);
}
