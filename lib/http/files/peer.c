#include "http/files/peer.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

typedef struct answer {
    struct nlmsghdr header;
    union {
        struct inet_diag_msg socket;
        int error;
    };
} answer;

/* The kernel answers inside send(). See sock_diag(7). */
static bool ask(int queries, uint16_t flags, struct inet_diag_req_v2 request, answer *out)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    } query = {{sizeof query, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | flags}, request};
    query.request.sdiag_protocol = IPPROTO_TCP;
    return send(queries, &query, sizeof query, 0) > 0 && recv(queries, out, sizeof *out, 0) > 0;
}

/* A dump of the sockets in no state is empty, and fails if TCP cannot be queried. */
int gyre__http_open_socket_queries(void)
{
    int queries = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    answer end = {0};
    if (queries < 0 || (ask(queries, NLM_F_DUMP, (struct inet_diag_req_v2){.sdiag_family = AF_INET}, &end) &&
                        end.header.nlmsg_type == NLMSG_DONE && end.error == 0))
        return queries;
    close(queries);
    return -1;
}

static void put_endpoint(const gyre_address *address, uint32_t ip[4], uint16_t *port)
{
    *port = htons(gyre_address_port(address));
    if (address->any.sa_family == AF_INET)
        memcpy(ip, &address->ipv4.sin_addr, sizeof address->ipv4.sin_addr);
    else
        memcpy(ip, &address->ipv6.sin6_addr, sizeof address->ipv6.sin6_addr);
}

/* If there is no such connection, the kernel describes any listener on the peer's port instead. */
static bool ask_about(const gyre__http_peer *self, answer *found)
{
    return ask(self->queries, 0, self->request, found) && found->header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
           found->socket.idiag_state != TCP_LISTEN;
}

bool gyre__http_find_peer(int queries, gyre_stream *stream, gyre__http_peer *self)
{
    gyre_address own, peer;
    if (queries < 0 || gyre_stream_peer_address(stream, &peer) < 0 || peer.any.sa_family == AF_UNIX ||
        gyre_stream_local_address(stream, &own) < 0)
        return false;
    *self = (gyre__http_peer){
        queries,
        {.sdiag_family = (uint8_t)peer.any.sa_family, .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    put_endpoint(&peer, self->request.id.idiag_src, &self->request.id.idiag_sport);
    put_endpoint(&own, self->request.id.idiag_dst, &self->request.id.idiag_dport);
    return ask_about(self, &(answer){0});
}

uint32_t gyre__http_unread_by_peer(const gyre__http_peer *self)
{
    answer found = {0};
    return ask_about(self, &found) ? found.socket.idiag_rqueue : 0;
}
