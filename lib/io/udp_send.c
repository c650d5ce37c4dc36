/*
 * Sending datagrams.
 *
 * They wait in a queue until the turn's flush, which packs them into messages: a run of one size and one route becomes
 * a single message that the kernel cuts up again (GSO). The messages leave as one linked chain, so that none can
 * overtake another that has to wait for room or be sent again.
 */
#include "io/udp.h"

enum {
    OVERHEAD_BYTES = 256, /* What a datagram counts towards the limit, beside its payload. */
    IPV4_LIMIT_BYTES = 65507,
    MAX_SEGMENTS = 64, /* UDP_MAX_SEGMENTS in Linux 6.1. */
    MAX_PIECES = 6,
    MIN_BUFFER_BYTES = 2048,
    MAX_BUFFER_BYTES = 65536,
};

/* Compared as bytes. A zeroed peer is the connected one, and a zeroed source is the kernel's choice. */
typedef struct route {
    gyre__ip_address peer;
    struct in6_addr source; /* An IPv4 one is in the last four bytes. */
    unsigned interface;
} route;

typedef struct datagram {
    gyre__link link;
    gyre_udp *udp;
    gyre_op *op; /* NULL for a send with neither token nor callback. */
    gyre__buffer *buffer;
    char *data;
    uint32_t size;
    int given_up; /* Why it will not be tried again. */
    bool in_kernel;
    bool alone; /* The kernel refused the run that it led. */
    route route;
} datagram;

typedef struct message {
    gyre__link link;
    gyre__request request;
    datagram *first;
    unsigned count;
    size_t size;
    struct msghdr header;
    struct iovec pieces[MAX_PIECES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(uint16_t))];
} message;

static void flush(gyre_loop *loop, gyre__task *task);

static datagram *datagram_after(gyre_udp *udp, const gyre__link *link)
{
    return link->next == &udp->out.datagrams ? NULL : GYRE__OWNER(link->next, datagram, link);
}

static void release_tail(gyre_udp *udp)
{
    if (udp->out.tail)
        gyre__buffer_release(&gyre__udp_loop(udp)->buffers, udp->out.tail);
    udp->out.tail = NULL;
}

static void finish(datagram *self, int status)
{
    gyre_udp *udp = self->udp;
    gyre_loop *loop = gyre__udp_loop(udp);
    if (status < 0 && udp->out.unreported == 0 && !(self->op && self->op->cb))
        udp->out.unreported = status;
    if (self->op)
        gyre__op_finish(self->op, status < 0 ? status : (int)self->size);
    udp->out.queued_bytes -= self->size + OVERHEAD_BYTES;
    gyre__buffer_release(&loop->buffers, self->buffer);
    gyre__unlink(&self->link);
    gyre__give(loop, self, sizeof *self);
    if (!gyre__list_empty(&udp->out.datagrams))
        return;
    release_tail(udp);
    gyre__unlink(&udp->out.flush.link);
    loop->pending--;
    gyre__udp_close_when_idle(udp);
}

/* Only the head of a chain waits. The rest comes back with it, and what is still wanted goes again. */
static void give_up(datagram *self, int status)
{
    if (!self->in_kernel) {
        finish(self, status);
        return;
    }
    self->given_up = status;
    gyre_udp *udp = self->udp;
    if (!udp->out.interrupted)
        gyre__ring_cancel(gyre__udp_loop(udp)->ring, &GYRE__OWNER(udp->out.messages.next, message, link)->request);
    udp->out.interrupted = true;
}

/* The kernel refuses a run whose datagrams exceed the path's MTU, or with -EIO one that the route cannot cut up. */
static bool run_refused(const message *self, int result)
{
    return self->count > 1 && (result == -EINVAL || result == -EMSGSIZE || result == -EIO);
}

static uint16_t *refused_on_path(const datagram *self)
{
    const gyre__ip_address *peer = &self->route.peer;
    uint32_t host = peer->any.sa_family == AF_INET ? peer->ipv4.sin_addr.s_addr : peer->ipv6.sin6_addr.s6_addr32[3];
    return &self->udp->out.refused_bytes[gyre__hash_number(host) % GYRE__UDP_PATHS];
}

/* Paths change, and peers that come and go must not leave their mark on all. So refusals count for a second. */
static void note_refusal(const datagram *self)
{
    *refused_on_path(self) = (uint16_t)self->size;
    if (self->udp->out.refused_until_ns == 0)
        self->udp->out.refused_until_ns = gyre__deadline_after(GYRE_SECOND);
}

static void forget_old_refusals(gyre_udp *udp)
{
    if (udp->out.refused_until_ns == 0 || gyre_now_ns() < udp->out.refused_until_ns)
        return;
    memset(udp->out.refused_bytes, 0, sizeof udp->out.refused_bytes);
    udp->out.refused_until_ns = 0;
}

static bool may_lead_run(const datagram *self)
{
    uint16_t refused_bytes = *refused_on_path(self);
    return self->udp->out.merges && !self->alone && (refused_bytes == 0 || self->size < refused_bytes);
}

static void settle(datagram *self, int result)
{
    /* Only its success alone shows that merging was at fault, and not the address. */
    if (result >= 0 && self->alone)
        note_refusal(self);
    self->in_kernel = false;
    if (result >= 0)
        finish(self, 0);
    else if (self->given_up)
        finish(self, self->given_up);
    else if (result != -ECANCELED && result != -EAGAIN)
        finish(self, result);
}

static void on_sent(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    message *self = GYRE__OWNER(request, message, request);
    gyre_udp *udp = self->first->udp;
    gyre_loop *loop = gyre__udp_loop(udp);
    gyre__unlink(&self->link);
    bool refused = run_refused(self, result);
    self->first->alone |= refused;
    datagram *next = self->first;
    for (unsigned i = 0; i < self->count; i++) {
        datagram *each = next;
        next = datagram_after(udp, &each->link);
        settle(each, refused ? -EAGAIN : result);
    }
    gyre__give(loop, self, sizeof *self);
    if (gyre__list_empty(&udp->out.messages) && !gyre__list_empty(&udp->out.datagrams))
        gyre__queue(&loop->flushes, &udp->out.flush, flush);
}

static void add_control(message *self, int level, int type, const void *data, size_t size)
{
    struct cmsghdr *header = (void *)(self->control + self->header.msg_controllen);
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), data, size);
    self->header.msg_control = self->control;
    self->header.msg_controllen += CMSG_SPACE(size);
}

static void add_route(message *self, route *way)
{
    bool ipv4 = way->peer.any.sa_family == AF_INET;
    if (way->peer.any.sa_family != AF_UNSPEC) {
        self->header.msg_name = &way->peer;
        self->header.msg_namelen = ipv4 ? sizeof way->peer.ipv4 : sizeof way->peer.ipv6;
    }
    if (IN6_IS_ADDR_UNSPECIFIED(&way->source))
        return;
    struct in_pktinfo from_ipv4 = {.ipi_spec_dst.s_addr = way->source.s6_addr32[3]};
    struct in6_pktinfo from_ipv6 = {.ipi6_addr = way->source, .ipi6_ifindex = way->interface};
    if (ipv4)
        add_control(self, IPPROTO_IP, IP_PKTINFO, &from_ipv4, sizeof from_ipv4);
    else
        add_control(self, IPPROTO_IPV6, IPV6_PKTINFO, &from_ipv6, sizeof from_ipv6);
}

/* The kernel cuts a message into datagrams of the first one's size, so only the last may be shorter, and not empty. */
static bool can_follow(const message *self, const datagram *next)
{
    const datagram *first = self->first;
    return next->size > 0 && next->size <= first->size && self->size == (size_t)self->count * first->size &&
           self->size + next->size <= IPV4_LIMIT_BYTES && self->count < MAX_SEGMENTS &&
           self->header.msg_iovlen < MAX_PIECES &&
           memcmp((const char *)&next->route, (const char *)&first->route, sizeof next->route) == 0;
}

static void add_datagram(message *self, datagram *next)
{
    struct iovec *last = self->count > 0 ? &self->pieces[self->header.msg_iovlen - 1] : NULL;
    if (last && (char *)last->iov_base + last->iov_len == next->data)
        last->iov_len += next->size;
    else
        self->pieces[self->header.msg_iovlen++] = (struct iovec){next->data, next->size};
    self->count++;
    self->size += next->size;
}

/* @return The first datagram that is not in the message. */
static datagram *pack(message *self, datagram *first)
{
    *self = (message){.first = first, .header.msg_iov = self->pieces};
    datagram *next = first;
    bool merges = may_lead_run(first);
    do {
        add_datagram(self, next);
        next = datagram_after(first->udp, &next->link);
    } while (merges && next && can_follow(self, next));
    add_route(self, &first->route);
    if (self->count > 1)
        add_control(self, IPPROTO_UDP, UDP_SEGMENT, &(uint16_t){(uint16_t)first->size}, sizeof(uint16_t));
    return next;
}

static void start_message(gyre_udp *udp, message *self, bool more_follow)
{
    gyre__link *link = &self->first->link;
    for (unsigned i = 0; i < self->count; i++, link = link->next)
        GYRE__OWNER(link, datagram, link)->in_kernel = true;
    gyre__sqe send_entry = {
        .opcode = IORING_OP_SENDMSG,
        .flags = more_follow ? IOSQE_IO_LINK : 0,
        .fd = udp->fd,
        .addr = (uintptr_t)&self->header,
        .len = 1,
        .msg_flags = &self->link == udp->out.messages.next ? 0 : MSG_DONTWAIT,
    };
    /* The plain form spares the kernel copying and checking a header. */
    if (self->count == 1 && !self->header.msg_control) {
        send_entry.opcode = IORING_OP_SEND;
        send_entry.addr = (uintptr_t)self->first->data;
        send_entry.len = self->first->size;
        send_entry.addr2 = (uintptr_t)self->header.msg_name;
        send_entry.addr_len = (uint16_t)self->header.msg_namelen;
    }
    gyre__ring_start(gyre__udp_loop(udp)->ring, &self->request, &send_entry, on_sent);
}

static unsigned pack_messages(gyre_udp *udp)
{
    unsigned count = 0;
    for (datagram *next = datagram_after(udp, &udp->out.datagrams); next && count < GYRE__UDP_SENDS; count++) {
        message *last = gyre__take(gyre__udp_loop(udp), sizeof *last);
        if (!last)
            break;
        next = pack(last, next);
        gyre__list_push(&udp->out.messages, &last->link);
    }
    return count;
}

static void flush(gyre_loop *loop, gyre__task *task)
{
    gyre_udp *udp = GYRE__OWNER(task, gyre_udp, out.flush);
    forget_old_refusals(udp);
    unsigned count = pack_messages(udp);
    if (count == 0) {
        gyre__udp_sends_abort(udp, -ENOMEM);
        return;
    }
    udp->out.interrupted = false;
    unsigned room = gyre__ring_begin_chain(loop->ring, count);
    GYRE__EACH (link, &udp->out.messages) {
        if (room > 0) {
            start_message(udp, GYRE__OWNER(link, message, link), --room > 0);
        } else {
            gyre__unlink(link);
            gyre__give(loop, GYRE__OWNER(link, message, link), sizeof(message));
        }
    }
}

/* Payloads lie end to end, in buffers that grow with the queue, so that a run is a few long pieces. */
static int copy_payload(datagram *self, const void *data)
{
    gyre_udp *udp = self->udp;
    if (!udp->out.tail || udp->out.tail->capacity - udp->out.tail->end < self->size) {
        size_t wanted = gyre__max(gyre__max(self->size, MIN_BUFFER_BYTES), 4 * udp->out.queued_bytes);
        release_tail(udp);
        udp->out.tail = gyre__buffer_take(&gyre__udp_loop(udp)->buffers, gyre__min(wanted, MAX_BUFFER_BYTES));
    }
    self->buffer = udp->out.tail;
    if (!self->buffer)
        return -ENOMEM;
    self->data = self->buffer->data + self->buffer->end;
    if (self->size > 0)
        memcpy(self->data, data, self->size);
    self->buffer->end += self->size;
    self->buffer->references++;
    return 0;
}

static int check_send(const gyre_udp *udp, const route *way, const void *data, size_t size, const gyre_cancel *cancel)
{
    int status = data || size == 0 ? gyre__handle_check(udp) : -EINVAL;
    if (status < 0)
        return status;
    bool ipv4 = way->peer.any.sa_family == AF_INET || udp->local.any.sa_family == AF_INET;
    if (size > (ipv4 ? IPV4_LIMIT_BYTES : GYRE_UDP_LIMIT_BYTES))
        return -EMSGSIZE;
    if (way->peer.any.sa_family == AF_UNSPEC && !udp->connected)
        return -EDESTADDRREQ;
    if (udp->out.queued_bytes + size + OVERHEAD_BYTES > udp->out.limit_bytes)
        return -ENOBUFS;
    return gyre__cancel_check(gyre__udp_loop(udp), cancel);
}

static void on_cancelled(gyre_op *op, int status)
{
    give_up(*(datagram **)gyre_op_state(op), status);
}

static void enqueue(gyre_udp *udp, datagram *self)
{
    gyre_loop *loop = gyre__udp_loop(udp);
    if (self->op)
        *(datagram **)gyre_op_state(self->op) = self;
    if (gyre__list_empty(&udp->out.datagrams)) {
        loop->pending++;
        gyre__queue(&loop->flushes, &udp->out.flush, flush);
    }
    gyre__list_push(&udp->out.datagrams, &self->link);
    udp->out.queued_bytes += self->size + OVERHEAD_BYTES;
}

static int send_by(gyre_udp *udp, const route *way, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg)
{
    int status = check_send(udp, way, data, size, cancel);
    if (status < 0)
        return status;
    gyre_loop *loop = gyre__udp_loop(udp);
    datagram *self = gyre__take(loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->udp = udp;
    self->op = NULL;
    self->size = (uint32_t)size;
    self->given_up = 0;
    self->in_kernel = self->alone = false;
    self->route = *way;
    if (cb || cancel)
        status = gyre_op_begin(loop, sizeof(void *), on_cancelled, cancel, cb, arg, &self->op);
    if (status == 0)
        status = copy_payload(self, data);
    if (status == 0) {
        enqueue(udp, self);
        return 0;
    }
    if (self->op)
        gyre_op_abandon(self->op);
    gyre__give(loop, self, sizeof *self);
    return status;
}

static int route_to(const gyre_address *peer, route *way)
{
    memset(way, 0, sizeof *way);
    if (!peer)
        return 0;
    if (!gyre__udp_address_valid(peer))
        return -EINVAL;
    if (peer->any.sa_family == AF_INET)
        way->peer.ipv4 = peer->ipv4;
    else
        way->peer.ipv6 = peer->ipv6;
    return 0;
}

int gyre_udp_send(gyre_udp *udp, const gyre_address *to, const void *data, size_t size, gyre_cancel *cancel,
                  gyre_cb *cb, void *arg)
{
    route way;
    int status = route_to(to, &way);
    return status < 0 ? status : send_by(udp, &way, data, size, cancel, cb, arg);
}

static void route_from(const gyre_address *local, route *way)
{
    if (local->any.sa_family == AF_INET) {
        way->source.s6_addr32[3] = local->ipv4.sin_addr.s_addr;
    } else {
        way->source = local->ipv6.sin6_addr;
        way->interface = local->ipv6.sin6_scope_id;
    }
}

int gyre_udp_reply(gyre_udp *udp, const gyre_udp_origin *origin, const void *data, size_t size, gyre_cancel *cancel,
                   gyre_cb *cb, void *arg)
{
    route way;
    int status = udp && origin ? route_to(&origin->peer, &way) : -EINVAL;
    if (status < 0)
        return status;
    if (udp->wildcard && !origin->to_many && origin->local.any.sa_family == origin->peer.any.sa_family)
        route_from(&origin->local, &way);
    return send_by(udp, &way, data, size, cancel, cb, arg);
}

void gyre__udp_sends_abort(gyre_udp *udp, int status)
{
    GYRE__EACH (link, &udp->out.datagrams)
        give_up(GYRE__OWNER(link, datagram, link), status);
}

int gyre_udp_set_send_limit(gyre_udp *udp, size_t limit_bytes)
{
    int status = gyre__handle_check(udp);
    if (status == 0)
        udp->out.limit_bytes = limit_bytes;
    return status;
}

size_t gyre_udp_queued_bytes(const gyre_udp *udp)
{
    return gyre__handle_check(udp) == 0 ? udp->out.queued_bytes : 0;
}
