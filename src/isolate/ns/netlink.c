#include "isolate/ns/netlink.h"

#include <assert.h>

enum {
    LARGEST_MESSAGE = 2048
};

static void finish_last(struct netlink_batch *batch)
{
    if (batch->last)
        batch->used += take_ptr(&batch->last)->nlmsg_len;
}

char *netlink_reserve(struct netlink_batch *batch)
{
    finish_last(batch);
    assert(batch->used + LARGEST_MESSAGE <= sizeof batch->bytes);
    batch->last = (struct nlmsghdr *)(batch->bytes + batch->used);
    return (char *)batch->last;
}

struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(netlink_reserve(batch));
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
    batch->acknowledged++;
    return message;
}

int netlink_send(struct netlink_batch *batch, int sock)
{
    finish_last(batch);
    if (send(sock, batch->bytes, batch->used, 0) < 0)
        return negative_errno();
    /* The kernel has answered by the time that send() returns, each answer in a datagram of its own. */
    for (unsigned i = 0; i < batch->acknowledged; i++) {
        struct {
            struct nlmsghdr header;
            struct nlmsgerr result;
        } answer;
        if (recv(sock, &answer, sizeof answer, MSG_DONTWAIT) < 0)
            return negative_errno();
        if (answer.header.nlmsg_type != NLMSG_ERROR || answer.result.error < 0)
            return answer.header.nlmsg_type == NLMSG_ERROR ? answer.result.error : -EBADMSG;
    }
    return 0;
}
