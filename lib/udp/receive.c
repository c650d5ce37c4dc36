/*
 * Receiving datagrams, in rounds.
 *
 * A round is several requests that take only datagrams that have already arrived, followed by one request that waits.
 * The kernel runs them in order within one submission, so they do the work of recvmmsg(), and their number follows the
 * traffic. The next round starts when this one's datagrams have all been taken, which bounds the read-ahead.
 *
 * A multishot recvmsg has no such bound, and it puts the addresses in the buffer, where the largest datagrams then do
 * not fit.
 */
#include "udp/udp.h"

#include <gyre/handle.h>
#include <gyre/promise.h>

enum {
    CONTROL_BYTES = 192, /* For both kinds of local address and the segment size, and what options a user has added. */
    SKIPPED_ROUNDS = 15,
    SKIP_NS = 1000000,
};

/* One request, and then its result: an error, a datagram, or with GRO several of one size and one peer. */
typedef struct gyre__udp_arrival {
    gyre__link link;
    gyre_udp *udp;
    gyre__request request;
    int status;
    bool waits;
    gyre__buffer *buffer;
    uint32_t segment_bytes;
    struct msghdr message;
    struct iovec vector;
    gyre__ip_address peer, local;
    unsigned interface;
    bool to_many;
    _Alignas(struct cmsghdr) char control[CONTROL_BYTES];
} arrival;

static void on_received(gyre__request *request, int result, unsigned flags);

static void release(gyre_udp *self, gyre__buffer *buffer)
{
    if (buffer)
        gyre__buffer_release(&gyre__udp_loop(self)->buffers, buffer);
}

static void free_arrival(arrival *self)
{
    gyre__unlink(&self->link);
    release(self->udp, self->buffer);
    gyre__give(gyre__udp_loop(self->udp), self, sizeof *self);
}

/* The request that waits expects to find nothing yet, so it begins by polling. */
static int start_request(gyre_udp *udp, bool waits)
{
    arrival *self = gyre__take(gyre__udp_loop(udp), sizeof *self);
    if (!self)
        return -ENOMEM;
    memset(self, 0, offsetof(arrival, control));
    self->udp = udp;
    self->waits = waits;
    self->vector.iov_len = GYRE__RECEIVE_BYTES;
    self->message = (struct msghdr){
        .msg_name = &self->peer,
        .msg_namelen = sizeof self->peer,
        .msg_iov = &self->vector,
        .msg_iovlen = 1,
        .msg_control = self->control,
        .msg_controllen = sizeof self->control,
    };
    gyre__sqe receive_entry = {
        .opcode = IORING_OP_RECVMSG,
        .flags = IOSQE_BUFFER_SELECT,
        .ioprio = waits ? IORING_RECVSEND_POLL_FIRST : 0,
        .fd = udp->fd,
        .addr = (uintptr_t)&self->message,
        .len = 1,
        .msg_flags = waits ? 0 : MSG_DONTWAIT,
        .buf_group = GYRE__RECEIVE_GROUP,
    };
    gyre__list_push(&udp->in.arrivals, &self->link);
    udp->in.in_flight++;
    gyre__ring_start(gyre__udp_loop(udp)->ring, &self->request, &receive_entry, on_received);
    return 0;
}

/* When datagrams come one at a time, the requests that do not wait find nothing, so a few rounds go without them. */
static unsigned tries_for_round(gyre_udp *self)
{
    uint64_t now_ns = gyre__udp_loop(self)->looked_ns;
    if (self->in.tries > 0 && self->in.hits == 0) {
        self->in.skipped_rounds = SKIPPED_ROUNDS;
        self->in.skip_until_ns = now_ns + SKIP_NS;
    }
    if (self->in.skipped_rounds > 0 && now_ns < self->in.skip_until_ns) {
        self->in.skipped_rounds--;
        return 0;
    }
    unsigned wanted = self->in.hits == self->in.tries ? 2 * self->in.hits + 1 : self->in.hits + 1;
    return (unsigned)gyre__min(wanted, GYRE__UDP_RECEIVES - 1);
}

static int start_round(gyre_udp *self)
{
    int status = self->in.starved ? gyre__ring_offer_more(gyre__udp_loop(self)->ring) : 0;
    self->in.tries = tries_for_round(self);
    self->in.hits = 0;
    self->in.starved = false;
    for (unsigned i = 0; status == 0 && i <= self->in.tries; i++)
        status = start_request(self, i == self->in.tries);
    return self->in.in_flight > 0 ? 0 : status;
}

static void read_control(arrival *self, const struct cmsghdr *header)
{
    if (header->cmsg_level == IPPROTO_UDP && header->cmsg_type == UDP_GRO) {
        memcpy(&self->segment_bytes, CMSG_DATA(header), sizeof self->segment_bytes);
    } else if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO) {
        const struct in_pktinfo *info = (const void *)CMSG_DATA(header);
        /* ipi_spec_dst is the address to reply from. It equals ipi_addr unless that is multicast or broadcast. */
        self->to_many = info->ipi_addr.s_addr != info->ipi_spec_dst.s_addr;
        self->interface = (unsigned)info->ipi_ifindex;
        if (self->local.any.sa_family == AF_INET)
            self->local.ipv4.sin_addr = info->ipi_addr;
    } else if (header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
        const struct in6_pktinfo *info = (const void *)CMSG_DATA(header);
        self->to_many |= IN6_IS_ADDR_MULTICAST(&info->ipi6_addr);
        self->interface = info->ipi6_ifindex;
        self->local.ipv6.sin6_addr = info->ipi6_addr;
        self->local.ipv6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&info->ipi6_addr) ? info->ipi6_ifindex : 0;
    }
}

static void accept_datagrams(arrival *self, uint32_t size)
{
    if (self->buffer)
        self->buffer->end = size;
    self->segment_bytes = size;
    memcpy(&self->local, &self->udp->local.any, sizeof self->local);
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&self->message); header; header = CMSG_NXTHDR(&self->message, header))
        read_control(self, header);
    if (self->message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        self->status = -EMSGSIZE;
}

static void describe(const arrival *self, gyre_udp_origin *origin)
{
    origin->peer.size = origin->local.size = self->udp->local.size;
    origin->peer.ipv6 = self->peer.ipv6;
    origin->local.ipv6 = self->local.ipv6;
    origin->interface = self->interface;
    origin->to_many = self->to_many;
}

static arrival *first_arrival(const gyre_udp *self)
{
    return GYRE__OWNER(self->in.arrivals.next, arrival, link);
}

static void take_datagram(gyre_udp *udp, gyre_result *result)
{
    arrival *first = first_arrival(udp);
    /* The kernel names no buffer for an empty datagram, but gyre_buffer_retain() needs one. */
    if (first->status == 0 && !first->buffer &&
        !(first->buffer = gyre__buffer_take(&gyre__udp_loop(udp)->buffers, 1))) {
        result->status = -ENOMEM;
        return;
    }
    *result = (gyre_result){.status = first->status};
    gyre__buffer *buffer = first->status == 0 ? first->buffer : NULL;
    if (first->status == 0 && udp->in.origin)
        describe(first, udp->in.origin);
    if (buffer) {
        result->data = buffer->data + buffer->start;
        result->count = gyre__min(first->segment_bytes, buffer->end - buffer->start);
        buffer->start += (uint32_t)result->count;
        buffer->references++;
        udp->in.loan = buffer;
    }
    if (!buffer) {
        free_arrival(first);
    } else if (buffer->start == buffer->end) {
        gyre__unlink(&first->link);
        udp->in.spent = first;
    }
}

static void finish_receive(gyre_loop *loop, gyre__task *task)
{
    gyre_udp *self = GYRE__OWNER(task, gyre_udp, in.watch.task);
    gyre_result result = {.status = self->in.status};
    if (result.status == 0)
        take_datagram(self, &result);
    gyre_cb *cb = self->in.cb;
    self->in.cb = NULL;
    gyre__watch_stop(&self->in.watch);
    loop->pending -= self->handle.referenced;
    loop->operations--;
    cb(self->in.arg, &result);
}

static void end_wait(gyre_udp *self, int status)
{
    if (!self->in.waiting)
        return;
    self->in.waiting = false;
    self->in.status = status;
    gyre__queue(&gyre__udp_loop(self)->ready, &self->in.watch.task, finish_receive);
}

static void on_cancelled(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_udp *self = GYRE__OWNER(task, gyre_udp, in.watch.task);
    end_wait(self, self->in.watch.token->status);
}

static void serve_receive(gyre_udp *self)
{
    if (!self->in.waiting)
        return;
    int status = self->in.peer_error;
    self->in.peer_error = 0;
    if (status == 0 && gyre__list_empty(&self->in.arrivals))
        status = start_round(self);
    if (status < 0 || !gyre__request_busy(&first_arrival(self)->request))
        end_wait(self, status);
}

void gyre__udp_report_to_receive(gyre_udp *self, int error)
{
    self->in.peer_error = error;
    serve_receive(self);
}

static void on_received(gyre__request *request, int result, unsigned flags)
{
    arrival *self = GYRE__OWNER(request, arrival, request);
    gyre_udp *udp = self->udp;
    self->buffer = gyre__ring_take_buffer(gyre__udp_loop(udp)->ring, flags);
    udp->in.in_flight--;
    udp->in.hits += result >= 0 && !self->waits;
    udp->in.starved |= result == -ENOBUFS;
    if (result >= 0)
        accept_datagrams(self, (uint32_t)result);
    else if (result == -EAGAIN || result == -ENOBUFS || result == -ECANCELED)
        free_arrival(self);
    else
        self->status = result;
    serve_receive(udp);
    gyre__udp_close_when_idle(udp);
}

static void end_loan(gyre_udp *self)
{
    release(self, self->in.loan);
    self->in.loan = NULL;
    if (self->in.spent)
        free_arrival(self->in.spent);
    self->in.spent = NULL;
}

/* The ticket is the receive's promise. If it does not match, a later receive has ended the loan. */
static bool put_back(void *handle, uint64_t ticket, const gyre_result *result)
{
    gyre_udp *self = gyre_stamp_object(handle);
    gyre__buffer *loan = self->handle.closing ? NULL : self->in.loan;
    if (!loan || ticket != (uintptr_t)self->in.arg)
        return false;
    loan->start -= (uint32_t)result->count;
    if (self->in.spent)
        gyre__link_after(&self->in.arrivals, &self->in.spent->link);
    self->in.spent = NULL;
    end_loan(self);
    return true;
}

/* A receive keeps its state in the socket, because a gyre_op would add a tenth to the cost of a burst. */
int gyre_udp_receive(gyre_udp *self, gyre_udp_origin *origin, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    GYRE__RESOLVE(self);
    int status = cb ? gyre__handle_check(self) : -EINVAL;
    if (status == 0)
        status = self->in.cb ? -EBUSY : gyre__cancel_check(gyre__udp_loop(self), cancel);
    if (status < 0)
        return status;
    gyre_loop *loop = gyre__udp_loop(self);
    end_loan(self);
    self->in.origin = origin;
    self->in.cb = cb;
    self->in.arg = arg;
    self->in.waiting = true;
    if (cb == gyre_promise_complete)
        gyre_promise_set_source(arg, put_back, self, (uintptr_t)arg);
    loop->pending += self->handle.referenced;
    loop->operations++;
    serve_receive(self);
    if (self->in.waiting)
        gyre__watch_start(&self->in.watch, cancel ? cancel : loop->root, on_cancelled);
    return 0;
}

static int set_referenced(gyre_udp *self, bool referenced)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    if (self->in.cb)
        gyre__udp_loop(self)->pending += (size_t)referenced - self->handle.referenced;
    self->handle.referenced = referenced;
    return 0;
}

int gyre_udp_ref(gyre_udp *self)
{
    return set_referenced(self, true);
}

int gyre_udp_unref(gyre_udp *self)
{
    return set_referenced(self, false);
}

void gyre__udp_receives_cancel(gyre_udp *self)
{
    end_wait(self, -ECANCELED);
    GYRE__EACH (link, &self->in.arrivals)
        if (GYRE__OWNER(link, arrival, link)->waits)
            gyre__ring_cancel(gyre__udp_loop(self)->ring, &GYRE__OWNER(link, arrival, link)->request);
}

void gyre__udp_input_drop(gyre_udp *self)
{
    end_loan(self);
    GYRE__EACH (link, &self->in.arrivals)
        free_arrival(GYRE__OWNER(link, arrival, link));
}
