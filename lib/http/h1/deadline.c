/* A connection's timeouts. Moving one costs a reading of the clock and a store. */
#include "http/h1/connection.h"

enum {
    /* Progress is checked this many times in a send timeout, so the timeout runs over by a quarter at most. */
    SEND_CHECKS = 4,
    /* A stopped server waits this long for a request that may be on its way on an idle connection. */
    STOPPED_IDLE_MS = 250,
    DISCARD_SECONDS = 30,
    /* The time between checks of the peer doubles from the first to the longest. */
    FIRST_PEER_CHECK_MS = 50,
    LONGEST_PEER_CHECK_MS = 1000,
};

static uint64_t idle_timeout_ns(const gyre__http_server *server)
{
    return gyre__min(server->options.idle_timeout_ns,
                     server->stopping ? STOPPED_IDLE_MS * GYRE_MILLISECOND : UINT64_MAX);
}

static uint64_t timeout_ns(const gyre__h1_connection *self)
{
    const gyre__http_server *server = self->server;
    switch (self->wait) {
    case GYRE__H1_WAIT_IDLE:
        return idle_timeout_ns(server);
    case GYRE__H1_WAIT_CLOSE:
        return gyre__min(idle_timeout_ns(server), DISCARD_SECONDS * GYRE_SECOND);
    case GYRE__H1_WAIT_HEAD:
        return server->options.head_timeout_ns;
    case GYRE__H1_WAIT_BODY:
        return server->options.body_timeout_ns;
    case GYRE__H1_WAIT_PEER_CHECK:
        return gyre__min((uint64_t)FIRST_PEER_CHECK_MS << self->peer_checks, LONGEST_PEER_CHECK_MS) * GYRE_MILLISECOND;
    default:
        return UINT64_MAX;
    }
}

static uint64_t wait_deadline_ns(const gyre__h1_connection *self)
{
    return gyre__add_clamped(self->waiting_since_ns, timeout_ns(self));
}

static void fire_by(gyre__h1_connection *self, uint64_t deadline_ns)
{
    if (deadline_ns >= self->timer_ns || !self->stream)
        return;
    self->timer_ns = deadline_ns;
    gyre_timer_start_at(self->timer, deadline_ns, 0);
}

void gyre__h1_renew_timer(gyre__h1_connection *self)
{
    fire_by(self, gyre__min(wait_deadline_ns(self), self->send_check_ns));
}

void gyre__h1_expect(gyre__h1_connection *self, gyre__h1_wait wait)
{
    if (self->wait == wait)
        return;
    self->wait = wait;
    self->overdue = false;
    self->waiting_since_ns = gyre_now_ns();
    fire_by(self, wait_deadline_ns(self));
}

void gyre__h1_expect_progress(gyre__h1_connection *self)
{
    if (self->send_check_ns != UINT64_MAX)
        return;
    self->send_check_ns = gyre__add_clamped(gyre_now_ns(), self->server->options.send_timeout_ns / SEND_CHECKS);
    fire_by(self, self->send_check_ns);
}

bool gyre__h1_send_timed_out(gyre__h1_connection *self)
{
    if (gyre_now_ns() < self->send_check_ns)
        return false;
    self->send_check_ns = UINT64_MAX;
    if (gyre_stream_queued_bytes(self->stream) == 0) {
        self->progress = (gyre_progress){0};
        return false;
    }
    gyre__h1_expect_progress(self);
    return gyre_stream_stalled_ns(self->stream, &self->progress) >= self->server->options.send_timeout_ns;
}

/*
 * Timers run before I/O. If the loop was held up, a request that came in time may still be unread, so a timeout counts
 * only when the timer fires for it a second time.
 */
gyre__h1_wait gyre__h1_expire(gyre__h1_connection *self)
{
    uint64_t now_ns = gyre_now_ns();
    self->timer_ns = UINT64_MAX;
    /* A client that is still taking its last response is not idle. */
    if (self->wait == GYRE__H1_WAIT_IDLE && gyre_stream_queued_bytes(self->stream) > 0)
        self->waiting_since_ns = now_ns;
    bool passed = now_ns >= wait_deadline_ns(self);
    gyre__h1_wait expired = passed && self->overdue ? self->wait : GYRE__H1_WAIT_NONE;
    if (expired)
        self->wait = GYRE__H1_WAIT_NONE;
    self->overdue = passed && !expired;
    if (self->overdue)
        fire_by(self, now_ns + GYRE_MILLISECOND);
    else
        gyre__h1_renew_timer(self);
    return expired;
}
