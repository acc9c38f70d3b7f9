#include "isolate/ns/network.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/firewall.h"
#include "isolate/ns/netlink.h"

enum {
    LOOPBACK_INDEX = 1
};

static const struct family {
    uint8_t family;
    uint8_t bytes;
    const char *own;
    enum net_listener tcp, dns;
} families[] = {
    { AF_INET, 4, NET_SANDBOX_V4, NET_TCP4, NET_DNS4 },
    { AF_INET6, 16, NET_SANDBOX_V6, NET_TCP6, NET_DNS6 },
};

static void add_link_up(struct netlink_batch *batch)
{
    struct ifinfomsg link = { .ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
    netlink_add(batch, RTM_NEWLINK, 0, &link, sizeof link);
}

static void add_address_and_route(struct netlink_batch *batch, const struct family *family)
{
    struct in6_addr own;
    inet_pton(family->family, family->own, &own);

    struct ifaddrmsg address = {
        .ifa_family = family->family,
        .ifa_prefixlen = (uint8_t)(family->bytes * 8),
        .ifa_flags = IFA_F_NODAD,
        .ifa_index = LOOPBACK_INDEX,
    };
    struct nlmsghdr *message = netlink_add(batch, RTM_NEWADDR, NLM_F_CREATE, &address, sizeof address);
    mnl_attr_put(message, IFA_LOCAL, family->bytes, &own);

    /* With a local route the sandbox takes every address for its own, but IPv6 allows no other over loopback. */
    struct rtmsg route = {
        .rtm_family = family->family,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_UNIVERSE,
        .rtm_type = family->family == AF_INET6 ? RTN_LOCAL : RTN_UNICAST,
    };
    message = netlink_add(batch, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof route);
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put(message, RTA_PREFSRC, family->bytes, &own);
}

static int configure_loopback(size_t family_count)
{
    AUTO_CLOSE int sock = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (sock < 0)
        return negative_errno();
    struct netlink_batch batch = { 0 };
    add_link_up(&batch);
    for (size_t i = 0; i < family_count; i++)
        add_address_and_route(&batch, &families[i]);
    return netlink_send(&batch, sock);
}

static int open_listener(int family, int type)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = { .v6 = {
                      .sin6_family = AF_INET6, .sin6_port = htons(NET_CAPTURE_PORT), .sin6_addr = in6addr_loopback } };
    if (family == AF_INET)
        address.v4 = (struct sockaddr_in){ AF_INET, htons(NET_CAPTURE_PORT), { htonl(INADDR_LOOPBACK) } };

    AUTO_CLOSE int sock = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0 || bind(sock, &address.any, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(sock, SOMAXCONN) < 0))
        return negative_errno();
    return take_fd(&sock);
}

/* The workload's root has no rights over this namespace, so low ports and ping are opened to everyone. */
static int set_sysctls(const struct idmap *map, bool ipv6)
{
    /* The range is compared as host ids, in which an ordinary user's own group lies below the others. */
    AUTO_FREE char *groups = map->kind == IDMAP_SINGLE
                                 ? xstrdup("0 0")
                                 : xasprintf("%u %d", map->kind == IDMAP_SUBID ? map->gid.user : 0, IDMAP_SIZE - 1);
    int r = write_text_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    if (r == 0)
        r = write_text_at(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", groups);
    if (r == 0 && ipv6)
        r = write_text_at(AT_FDCWD, "/proc/sys/net/ipv6/conf/lo/disable_ipv6", "0");
    return r;
}

int network_build(const struct idmap *map, struct net_listeners *ret, int *ret_firewall, struct error *err)
{
    bool ipv6 = access("/proc/sys/net/ipv6/conf/lo", F_OK) == 0;
    size_t family_count = ipv6 ? 2 : 1;
    int r = set_sysctls(map, ipv6);
    if (r == 0)
        r = configure_loopback(family_count);
    if (r < 0)
        return error_code(err, r, "cannot set up the sandbox's network");
    *ret_firewall = firewall_load(ipv6);
    if (*ret_firewall < 0)
        return error_code(err, *ret_firewall,
                          "cannot load the sandbox's nftables rules (try: sudo modprobe -a "
                          "nf_tables nft_chain_nat nft_redir nft_reject_inet)");

    *ret = (struct net_listeners){ { -1, -1, -1, -1 } };
    for (size_t i = 0; i < family_count; i++) {
        ret->fd[families[i].tcp] = open_listener(families[i].family, SOCK_STREAM);
        ret->fd[families[i].dns] = open_listener(families[i].family, SOCK_DGRAM);
        r = MIN(ret->fd[families[i].tcp], ret->fd[families[i].dns]);
        if (r < 0)
            return error_code(err, r, "cannot listen in the sandbox's network");
    }
    return 0;
}
