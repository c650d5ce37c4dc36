/* A poller repeats gyre_poll(). To change the events it cancels the pending wait, whose callback starts the next. */
#include "os/poller.h"

#include "fd/descriptor.h"

#include <gyre/cancel.h>
#include <gyre/handle.h>
#include <gyre/poller.h>

#include <poll.h>

enum {
    ALWAYS_REPORTED = GYRE_POLL_ERROR | GYRE_POLL_HANG_UP,
    EVENTS = ALWAYS_REPORTED | GYRE_POLL_READABLE | GYRE_POLL_PRIORITY | GYRE_POLL_WRITABLE | GYRE_POLL_PEER_ENDED,
};

typedef struct poller {
    gyre_poller_fn *fn;
    void *arg;
    gyre_cancel *token;
    int fd;
    unsigned events;
    bool waiting; /* From the start of a wait until its callback has returned. */
} poller;

static void stop(void *state)
{
    poller *self = state;
    self->events = 0;
    if (self->waiting)
        gyre_cancel_fire(self->token);
}

static void destroy(void *state)
{
    gyre_cancel_destroy(((poller *)state)->token);
}

static const gyre_handle_type poller_type = {.name = "poller", .close = stop, .abort = stop, .destroy = destroy};

static void on_polled(void *arg, const gyre_result *result);

static int start(poller *self)
{
    gyre_loop *loop = gyre_handle_loop(self);
    if (gyre_cancel_status(self->token) < 0) {
        gyre_cancel_destroy(self->token);
        self->token = NULL;
    }
    int status = self->token ? 0 : gyre_cancel_create(loop, NULL, &self->token);
    if (status == 0)
        status = gyre_poll(loop, self->fd, self->events, self->token, on_polled, self);
    if (status < 0) {
        self->events = 0;
        return status;
    }
    self->waiting = true;
    gyre_handle_retain(self);
    return 0;
}

/*
 * A wait that was cancelled reports nothing. So the descriptor is checked here, or a poller whose events change in
 * every turn would never be called. @return The events that are ready, or a negative errno.
 */
static int ready_events(const poller *self, const gyre_result *result)
{
    if (gyre_cancel_status(self->token) == 0)
        return result->status < 0 ? result->status : (int)result->count;
    int ready = self->events ? gyre__descriptor_poll(self->fd, (short)(self->events & EVENTS)) : 0;
    return ready & POLLNVAL ? -EBADF : ready;
}

static void on_polled(void *arg, const gyre_result *result)
{
    poller *self = arg;
    int ready = ready_events(self, result);
    if (ready < 0)
        self->events = 0;
    if (ready)
        self->fn(self->arg, ready);
    self->waiting = false;
    int status = self->events ? start(self) : 0;
    if (status < 0)
        self->fn(self->arg, status);
    gyre_handle_release(self);
}

gyre_holder gyre__poller_name_holder(gyre_holder holder)
{
    const poller *self = holder.callback == (const void *)on_polled ? holder.arg : NULL;
    return self ? (gyre_holder){"poller", (const void *)self->fn, self->arg} : holder;
}

int gyre_poller_create(gyre_loop *loop, int fd, gyre_poller_fn *fn, void *arg, gyre_poller **out)
{
    void *state = NULL;
    int status = fd >= 0 && fn && out ? gyre_handle_create(loop, &poller_type, sizeof(poller), &state) : -EINVAL;
    if (status < 0)
        return status;
    *(poller *)state = (poller){.fn = fn, .arg = arg, .fd = fd};
    *out = gyre_handle_of(state);
    return 0;
}

int gyre_poller_set(gyre_poller *handle, unsigned events)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &poller_type, &state);
    if (status < 0 || events & ~(unsigned)(EVENTS | GYRE_POLL_UNREF))
        return status < 0 ? status : -EINVAL;
    poller *self = state;
    events = events & EVENTS ? events : 0;
    if (events == self->events)
        return 0;
    stop(self);
    self->events = events;
    return events && !self->waiting ? start(self) : 0;
}

int gyre_poller_destroy(gyre_poller *handle)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &poller_type, &state);
    if (status < 0)
        return status;
    stop(state);
    gyre_handle_destroy(state);
    return 0;
}
