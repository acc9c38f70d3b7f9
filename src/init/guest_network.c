#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "base/fs.h"
#include "base/netplan.h"
#include "init/guest.h"

#define LINK "eth0"

static int bring_up(int sock, struct ifreq link)
{
    link.ifr_flags = IFF_UP | IFF_MULTICAST;
    return ioctl(sock, SIOCSIFFLAGS, &link);
}

static struct sockaddr address_v4(in_addr_t address)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr any;
    } both = { .v4 = { .sin_family = AF_INET, .sin_addr = { address } } };
    return both.any;
}

static int configure_v4(int sock)
{
    struct ifreq address = { .ifr_name = LINK, .ifr_addr = address_v4(inet_addr(NET_SANDBOX_V4)) };
    struct ifreq mask = { .ifr_name = LINK, .ifr_netmask = address_v4(htonl(~0U << (32 - NET_LINK_BITS_V4))) };
    struct rtentry route = { .rt_dst = address_v4(INADDR_ANY),
                             .rt_genmask = address_v4(INADDR_ANY),
                             .rt_gateway = address_v4(inet_addr(NET_GATEWAY_V4)),
                             .rt_flags = RTF_UP | RTF_GATEWAY };
    return ioctl(sock, SIOCSIFADDR, &address) ?: ioctl(sock, SIOCSIFNETMASK, &mask) ?: ioctl(sock, SIOCADDRT, &route);
}

static int configure_v6(void)
{
    AUTO_CLOSE int sock = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int index = (int)if_nametoindex(LINK);
    struct { /* in6_ifreq, whose header clashes with libc's */
        struct in6_addr address;
        uint32_t bits;
        int index;
    } own = { .bits = NET_LINK_BITS_V6, .index = index };
    struct in6_rtmsg route = { .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_metric = 1, .rtmsg_ifindex = index };
    inet_pton(AF_INET6, NET_SANDBOX_V6, &own.address);
    inet_pton(AF_INET6, NET_GATEWAY_V6, &route.rtmsg_gateway);
    return sock < 0 ? -1 : ioctl(sock, SIOCSIFADDR, &own) ?: ioctl(sock, SIOCADDRT, &route);
}

int guest_network(struct error *err)
{
    /* Looking for a duplicate would hold the address back for a second. */
    bool ipv6 = write_text_at(AT_FDCWD, "/proc/sys/net/ipv6/conf/" LINK "/accept_dad", "0") == 0;
    AUTO_CLOSE int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sock < 0 || bring_up(sock, (struct ifreq){ .ifr_name = "lo" }) < 0 ||
        bring_up(sock, (struct ifreq){ .ifr_name = LINK }) < 0 || configure_v4(sock) < 0 ||
        (ipv6 && configure_v6() < 0))
        return error_errno(err, "cannot set up the guest's network");
    return 0;
}
