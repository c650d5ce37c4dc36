/* A connection's input: reading it, passing a body on, and noticing that the client has left. */
#include "http/h1/connection.h"

#include "http/body.h"
#include "http/response.h"

#include <poll.h>

enum {
    /* How far a connection reads past its request to learn that the client has left. */
    WATCH_LIMIT_BYTES = 64 << 10,
    KEEP_ALIVE_SECONDS = 15,
    /* By then the time between checks has stopped growing. */
    PEER_CHECK_COUNT_LIMIT = 8,
};

typedef gyre__h1_connection connection;

void gyre__h1_on_input(void *arg, const gyre_result *result)
{
    connection *self = arg;
    bool interrupted = result->status == -ECANCELED && self->watching;
    self->reading = self->watching = false;
    if (result->status == -ECONNRESET && self->stream && gyre_stream_check_peer(self->stream) == 0) {
        /* A TLS client has half-closed without close_notify, and may still be waiting for its responses. */
        self->input_ended = true;
    } else if (!interrupted && gyre__h1_succeeds(self, result->status) && self->stream) {
        self->input = result->data;
        self->input_bytes = (uint32_t)result->count;
        self->input_ended = result->count <= self->pushed_back_bytes;
    }
    self->pushed_back_bytes = 0;
    gyre__h1_after_callback(self);
}

static void start_read(connection *self, gyre_cancel *cancel)
{
    if (!gyre__h1_succeeds(
            self, gyre_stream_unread(self->stream, self->input_bytes)
                      ?: gyre_read_at_least(self->stream, self->input_bytes + 1, cancel, gyre__h1_on_input, self)))
        return;
    self->pushed_back_bytes = self->input_bytes;
    self->input_bytes = 0;
    self->reading = true;
    self->watching = cancel != NULL;
    self->callbacks++;
}

void gyre__h1_interrupt_watch(connection *self)
{
    if (!self->interrupter)
        return;
    gyre_cancel_fire(self->interrupter);
    gyre_cancel_destroy(self->interrupter);
    self->interrupter = NULL;
}

/* A pending read that watches for the client to leave is enough, unless it holds back bytes that are needed now. */
void gyre__h1_read_more(connection *self, gyre__h1_wait wait)
{
    gyre__h1_expect(self, wait);
    if (!self->reading)
        start_read(self, NULL);
    else if (self->watching && self->pushed_back_bytes > 0)
        gyre__h1_interrupt_watch(self);
}

/*
 * A closing stream stops reading once its input pauses briefly, and later bytes get a reset. A client that reads only
 * after it has sent its whole body would then never see the response.
 */
void gyre__h1_discard_input(connection *self)
{
    if (self->wait != GYRE__H1_WAIT_CLOSE && !gyre__h1_succeeds(self, gyre_shutdown(self->stream, NULL, NULL, NULL)))
        return;
    if (self->discard_bytes != UINT32_MAX)
        self->discard_bytes -= self->input_bytes;
    self->input_bytes = 0;
    gyre__h1_read_more(self, GYRE__H1_WAIT_CLOSE);
}

/* Noticing that the client has left while a handler has its request. */

/*
 * A pending read shows a reset at once. Reading past buffered input costs more, and is done only for a handler that
 * took the token. Where no read is pending, the timer calls gyre__h1_check_peer().
 */
void gyre__h1_watch_peer(connection *self, bool has_token)
{
    if (self->reading)
        return;
    if (!self->input_ended && self->input_bytes <= (has_token ? WATCH_LIMIT_BYTES : 0) &&
        (self->interrupter || gyre_cancel_create(self->server->loop, NULL, &self->interrupter) == 0))
        start_read(self, self->interrupter);
    else
        gyre__h1_expect(self, GYRE__H1_WAIT_PEER_CHECK);
}

static bool peer_has_sent_fin(const connection *self)
{
    return self->input_ended || poll(&(struct pollfd){gyre_stream_fd(self->stream), POLLRDHUP, 0}, 1, 0) > 0;
}

/*
 * A client that has closed its socket and one that has only half-closed both send a FIN, but only the first resets the
 * connection when it is sent a byte. If a client leaves after that probe, TCP's keep-alive finds out.
 */
void gyre__h1_check_peer(connection *self, gyre__h1_request *request)
{
    if (gyre_stream_check_peer(self->stream) == -ECONNRESET) {
        gyre__h1_fail(self, -ECONNRESET);
        return;
    }
    if (self->peer_checks == 0)
        gyre_stream_set_keep_alive(self->stream, KEEP_ALIVE_SECONDS * GYRE_SECOND, KEEP_ALIVE_SECONDS * GYRE_SECOND, 0);
    if (self->peer_checks < PEER_CHECK_COUNT_LIMIT)
        self->peer_checks++;
    if (!request->probed && !request->base.ended && peer_has_sent_fin(self))
        gyre__h1_succeeds(self, gyre__h1_send_probe(request));
}

/* The request's body. */

static void take_body(connection *self, gyre__h1_request *request)
{
    char *content = self->input;
    size_t used_bytes = 0;
    ssize_t size = gyre__h1_parse_body(request, content, self->input_bytes, &used_bytes);
    gyre__h1_consume(self, used_bytes);
    self->wait = GYRE__H1_WAIT_NONE;
    if (size < 0)
        gyre__http_refuse_body(&request->base, -EBADMSG, 400);
    else if (gyre__http_body_receive(&request->base, (gyre__span){content, (size_t)size}) < 0)
        gyre__http_refuse_body(&request->base, -EMSGSIZE, 413);
}

void gyre__h1_tend_body(connection *self, gyre__h1_request *request)
{
    while (gyre__h1_needs_body(&request->base) && self->input_bytes > 0)
        take_body(self, request);
    if (!gyre__h1_needs_body(&request->base))
        self->wait = self->wait == GYRE__H1_WAIT_BODY ? GYRE__H1_WAIT_NONE : self->wait;
    else if (self->input_ended)
        gyre__http_refuse_body(&request->base, -EBADMSG, 400);
    else
        gyre__h1_read_more(self, GYRE__H1_WAIT_BODY);
}
