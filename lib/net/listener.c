/* Listeners. One multishot accept brings connections in, and they wait here until the user asks for them. */
#include "fd/descriptor.h"
#include "net/memory.h"
#include "net/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum {
    /* With this many waiting, the rest stay in the kernel's backlog. */
    MAX_WAITING = 64,
    /* A multishot accept may take a whole backlog at once, and this is the usual net.core.somaxconn. */
    BURST_DESCRIPTORS = 4096,
    FIRST_BACKOFF_MS = 5,
    LONGEST_BACKOFF_MS = 200,
    /* How long another listener on the socket has to take a connection that it was woken for. */
    RECHECK_MS = 10,
};

struct gyre_listener {
    gyre__waitable base;
    int fd;
    gyre__descriptor_kind kind;
    bool shared, watched, stopped;
    gyre__request request, watch;
    gyre__timer recheck;
    gyre__list waiting;
    size_t waiting_count;
    int failure; /* Not yet reported. */
    int highest_fd, reserved_fd;
    gyre__timer backoff;
    uint64_t backoff_ns;
};

typedef struct arrival {
    gyre__link link;
    int fd;
} arrival;

static void on_accepted(gyre__request *request, int result, unsigned flags);

static int take_arrival(gyre_listener *self)
{
    arrival *first = GYRE__OWNER(gyre__list_pop(&self->waiting), arrival, link);
    int fd = first->fd;
    gyre__give(self->base.handle.loop, first, sizeof *first);
    self->waiting_count--;
    return fd;
}

static gyre_result next_connection(gyre_listener *self)
{
    int fd = take_arrival(self);
    gyre_stream *stream = NULL;
    int status = gyre__descriptor_create(self->base.handle.loop, fd, self->kind, &stream);
    if (status == 0)
        return gyre_result_of_stream(stream);
    close(fd);
    return (gyre_result){.status = status};
}

/* Moves the first waiting client out of the process's reserved descriptors. @return false if no other is free. */
static bool leave_reserve(gyre_listener *self)
{
    arrival *first = GYRE__OWNER(self->waiting.next, arrival, link);
    if (first->fd >= self->reserved_fd)
        self->reserved_fd = gyre__first_reserved_fd();
    if (first->fd < self->reserved_fd || self->stopped)
        return true;
    int lowest = fcntl(first->fd, F_DUPFD_CLOEXEC, 0);
    if (lowest < 0)
        return false;
    bool moved = lowest < self->reserved_fd;
    close(moved ? first->fd : lowest);
    first->fd = moved ? lowest : first->fd;
    return moved;
}

static void on_readable(gyre__request *request, int result, unsigned flags);

/*
 * The kernel wakes only one accept for each connection. If that accept is cancelled, or its process is stalled or
 * killed, the others sleep on. Every poll is woken, so a poll and a later look at the backlog find such a connection.
 */
static void start_watching(gyre_listener *self)
{
    if (!self->watched || gyre__request_busy(&self->watch) || gyre__linked(&self->recheck.link))
        return;
    gyre__sqe poll_entry = {.opcode = IORING_OP_POLL_ADD, .fd = self->fd, .poll_events = POLLIN};
    gyre__ring_start(self->base.handle.loop->ring, &self->watch, &poll_entry, on_readable);
}

/* A cancelled accept is started again, and a new one looks at the backlog before it sleeps. */
static void on_recheck_due(gyre_loop *loop, gyre__timer *timer)
{
    gyre_listener *self = GYRE__OWNER(timer, gyre_listener, recheck);
    if (!gyre__request_busy(&self->request))
        return;
    if (poll(&(struct pollfd){.fd = self->fd, .events = POLLIN}, 1, 0) != 0)
        gyre__ring_cancel(loop->ring, &self->request);
    start_watching(self);
}

static void start_accepting(gyre_listener *self)
{
    /* The kernel wakes the longest waiter, so a multishot accept would take every connection of a shared socket. */
    bool multishot = !self->shared && self->highest_fd < self->reserved_fd - BURST_DESCRIPTORS;
    gyre__sqe accept_entry = {
        .opcode = IORING_OP_ACCEPT,
        .ioprio = multishot ? IORING_ACCEPT_MULTISHOT : 0,
        .fd = self->fd,
        .accept_flags = SOCK_NONBLOCK | SOCK_CLOEXEC,
    };
    gyre__ring_start(self->base.handle.loop->ring, &self->request, &accept_entry, on_accepted);
    start_watching(self);
}

static void back_off(gyre_listener *self, int failure);

static void serve_accept(gyre_listener *self)
{
    if (!self->base.wait)
        return;
    if (self->waiting_count > 0 && leave_reserve(self)) {
        gyre__waitable_complete(&self->base, next_connection(self));
        return;
    }
    if (self->waiting_count > 0 && !gyre__linked(&self->backoff.link))
        back_off(self, -EMFILE);
    if (self->failure) {
        gyre__waitable_complete(&self->base, (gyre_result){.status = self->failure});
        self->failure = 0;
    } else if (self->stopped) {
        if (!gyre__request_busy(&self->request))
            gyre__waitable_complete(&self->base, (gyre_result){.status = -ESHUTDOWN});
    } else if (!gyre__request_busy(&self->request) && !gyre__linked(&self->backoff.link)) {
        start_accepting(self);
    }
}

static void on_backoff_over(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    serve_accept(GYRE__OWNER(timer, gyre_listener, backoff));
}

/* Out of descriptors, an accept fails at once, even when nobody is connecting. */
static void back_off(gyre_listener *self, int failure)
{
    self->failure = failure;
    self->backoff_ns = gyre__max(2 * self->backoff_ns, FIRST_BACKOFF_MS * GYRE_MILLISECOND);
    self->backoff_ns = gyre__min(self->backoff_ns, LONGEST_BACKOFF_MS * GYRE_MILLISECOND);
    gyre__timer_start(self->base.handle.loop, &self->backoff, gyre__deadline_after(self->backoff_ns), on_backoff_over);
}

static void add_arrival(gyre_listener *self, int fd)
{
    arrival *last = gyre__take(self->base.handle.loop, sizeof *last);
    if (!last) {
        close(fd);
        back_off(self, -ENOMEM);
        return;
    }
    last->fd = fd;
    gyre__list_push(&self->waiting, &last->link);
    self->backoff_ns = 0;
    self->highest_fd = fd > self->highest_fd ? fd : self->highest_fd;
    if (++self->waiting_count == MAX_WAITING || fd >= self->reserved_fd - BURST_DESCRIPTORS)
        gyre__ring_cancel(self->base.handle.loop->ring, &self->request);
}

static void close_when_idle(gyre_listener *self)
{
    if (gyre__request_busy(&self->request) || gyre__request_busy(&self->watch))
        return;
    gyre__timer_stop(self->base.handle.loop, &self->backoff);
    while (self->waiting_count > 0)
        close(take_arrival(self));
    gyre__handle_closed(&self->base.handle, gyre__errno(close(self->fd)));
}

static void on_accepted(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre_listener *self = GYRE__OWNER(request, gyre_listener, request);
    if (result >= 0)
        add_arrival(self, result);
    else if (result != -ECANCELED && result != -ECONNABORTED && result != -EINTR)
        back_off(self, result);
    if (self->base.handle.closing)
        close_when_idle(self);
    else
        serve_accept(self);
}

static void on_readable(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    gyre_listener *self = GYRE__OWNER(request, gyre_listener, watch);
    if (self->base.handle.closing)
        close_when_idle(self);
    else
        gyre__timer_start(self->base.handle.loop, &self->recheck, gyre__deadline_after(RECHECK_MS * GYRE_MILLISECOND),
                          on_recheck_due);
}

static void start_close(gyre__handle *handle)
{
    gyre_listener *self = GYRE__OWNER(handle, gyre_listener, base.handle);
    gyre__waitable_complete(&self->base, (gyre_result){.status = -ECANCELED});
    gyre__timer_stop(handle->loop, &self->recheck);
    gyre__ring_cancel(handle->loop->ring, &self->request);
    gyre__ring_cancel(handle->loop->ring, &self->watch);
    close_when_idle(self);
}

static const gyre__handle_type listener_type = {.name = "listener", .requests = 2, .close = start_close};

/* For a listener in memory, this file may use only `base`. */
static bool is_in_memory(const gyre_listener *self)
{
    return self->base.handle.type != &listener_type;
}

int gyre__listener_create(gyre_loop *loop, int fd, bool shared, gyre_listener **out)
{
    gyre_address address;
    int status = out ? gyre__socket_check_listening(fd, &address) : -EINVAL;
    gyre__handle *handle = NULL;
    if (status == 0)
        status = gyre__handle_create(loop, &listener_type, sizeof(gyre_listener), &handle);
    if (status != 0)
        return status;
    gyre_listener *self = GYRE__OWNER(handle, gyre_listener, base.handle);
    self->fd = fd;
    self->shared = shared;
    self->highest_fd = fd;
    self->reserved_fd = gyre__first_reserved_fd();
    self->kind = gyre__descriptor_kind_of(address.any.sa_family);
    gyre__list_init(&self->waiting);
    *out = gyre__pointer_to(self);
    return 0;
}

int gyre__listener_watch(gyre_listener *self)
{
    GYRE__RESOLVE(self);
    self->watched = true;
    return 0;
}

int gyre_listener_adopt(gyre_loop *loop, int fd, gyre_listener **out)
{
    int status = gyre__listener_create(loop, fd, true, out);
    return status != 0 ? status : gyre__listener_watch(*out);
}

int gyre_listen(gyre_loop *loop, const gyre_address *address, const gyre_listen_options *options, gyre_listener **out)
{
    int status = gyre__loop_check(loop);
    int fd = status < 0 ? status : gyre__socket_listen(address, options);
    if (fd < 0)
        return fd;
    status = gyre__check_descriptors_for_clients(fd, 1) ?: gyre__listener_create(loop, fd, false, out);
    if (status < 0)
        close(fd);
    return status;
}

int gyre_accept(gyre_listener *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(self);
    int status = gyre__waitable_begin(self, cancel, cb, arg);
    if (status == 0 && is_in_memory(self))
        gyre__memory_listener_serve(&self->base);
    else if (status == 0)
        serve_accept(self);
    return status;
}

int gyre_listener_stop(gyre_listener *self)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    if (is_in_memory(self)) {
        gyre__memory_listener_stop(&self->base);
        return 0;
    }
    self->stopped = true;
    gyre__ring_cancel(self->base.handle.loop->ring, &self->request);
    serve_accept(self);
    return 0;
}

int gyre_listener_close(gyre_listener *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}

static int socket_of(const gyre_listener *self)
{
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    return is_in_memory(self) ? -EOPNOTSUPP : self->fd;
}

/* The caller may share the socket from now on. */
int gyre_listener_fd(const gyre_listener *self)
{
    GYRE__RESOLVE(self);
    int fd = socket_of(self);
    if (fd >= 0)
        ((gyre_listener *)self)->watched = true;
    return fd;
}

int gyre_listener_address(const gyre_listener *self, gyre_address *address)
{
    GYRE__RESOLVE(self);
    return gyre__socket_address(socket_of(self), address);
}

int gyre_listener_ref(gyre_listener *self)
{
    return gyre__waitable_set_referenced(self, true);
}

int gyre_listener_unref(gyre_listener *self)
{
    return gyre__waitable_set_referenced(self, false);
}
