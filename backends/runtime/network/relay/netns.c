/* Adds routes over rtnetlink, and watches for TCP resets with raw sockets. */
#include "backends/runtime/network/relay/netns.h"

#include "backends/api/hosts.h"
#include "backends/base/fd.h"

#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum { LOOPBACK_INDEX = 1 };

/* Does the same as `ip route add local default dev lo`. */
static bool route_family(int netlink, unsigned char family)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint32_t device;
    } request = {{sizeof request, RTM_NEWROUTE, NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK, 0, 0},
                 {.rtm_family = family,
                  .rtm_table = RT_TABLE_LOCAL,
                  .rtm_protocol = RTPROT_STATIC,
                  .rtm_scope = RT_SCOPE_HOST,
                  .rtm_type = RTN_LOCAL},
                 {RTA_LENGTH(sizeof request.device), RTA_OIF},
                 LOOPBACK_INDEX};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr answer;
    } reply;
    if (write(netlink, &request, sizeof request) < 0 ||
        read(netlink, &reply, sizeof reply) != sizeof reply)
        return false;
    errno = -reply.answer.error;
    return errno == 0;
}

bool netns_route_all(struct error *error)
{
    auto_fd netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return (netlink >= 0 && route_family(netlink, AF_INET) &&
            (route_family(netlink, AF_INET6) || netns_lacks_family(errno))) ||
           fail_errno(error, "cannot route the sandbox's network");
}

int netns_watch_refusals(int family)
{
    /* The answer to a SYN for a closed port is a reset with an acknowledgement, and sequence number
     * 0. Only an IPv4 socket sees the IP header. */
    struct sock_filter code[] = {
        BPF_STMT(family == AF_INET ? BPF_LDX | BPF_B | BPF_MSH : BPF_LDX | BPF_IMM, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 128),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog program = {COUNT_OF(code), code};
    auto_fd watch = socket(family, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP);
    return watch >= 0 &&
                   setsockopt(watch, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0
               ? fd_take(&watch)
               : -1;
}

bool netns_next_refusal(int watch, union address *address)
{
    unsigned char packet[128] = {0};
    *address = (union address){0};
    if (recvfrom(watch, packet, sizeof packet, 0, &address->any, &(socklen_t){sizeof *address}) < 0)
        return false;
    memcpy(&address->v4.sin_port,
           packet + (address->any.sa_family == AF_INET ? 4 * (packet[0] & 15) : 0),
           sizeof address->v4.sin_port);
    return true;
}

int netns_open_resolver(void)
{
    union address address;
    address_parse(RESOLVER_ADDRESS, RESOLVER_PORT, &address);
    return address_listen(&address, SOCK_DGRAM);
}
