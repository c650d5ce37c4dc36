/* A connection: taking one request after another, and closing. */
#include "http/h1/connection.h"

#include "config.h"
#include "http/body.h"
#include "http/dispatch.h"
#include "http/h1/h1.h"
#include "http/h2/h2.h"
#include "http/response.h"

enum {
    /* No further request is taken while this much of earlier responses is queued. */
    QUEUE_LIMIT_BYTES = 256 << 10,
};

typedef gyre__h1_connection connection;

static void advance(connection *self);

void gyre__h1_after_callback(connection *self)
{
    self->callbacks--;
    advance(self);
}

static void on_closed(void *arg, const gyre_result *result)
{
    (void)result;
    gyre__h1_after_callback(arg);
}

static void forget_stream(connection *self)
{
    self->stream = NULL;
    self->input_bytes = 0;
    self->last = true;
    gyre_timer_stop(self->timer);
}

static void close_stream(connection *self)
{
    if (gyre_stream_close(self->stream, on_closed, self) == 0)
        self->callbacks++;
    forget_stream(self);
}

/* Resets the connection, and advances when the close calls back. The request lives on until it is ended. */
void gyre__h1_fail(connection *self, int status)
{
    if (!self->stream)
        return;
    gyre_stream_abort(self->stream);
    close_stream(self);
    if (self->request)
        gyre__http_fail(&self->request->base, status);
}

static void on_tick(void *arg)
{
    ((connection *)arg)->scheduled = false;
    gyre__h1_after_callback(arg);
}

/* Advancing runs handlers, so it must not happen inside a handler's call. */
static void schedule(connection *self)
{
    if (self->advancing || self->scheduled) {
        self->again = true;
    } else if (gyre__h1_succeeds(self, gyre_next_tick(self->server->loop, on_tick, self))) {
        self->scheduled = true;
        self->callbacks++;
    }
}

/* The transport's functions that make the connection advance. */

static void on_sent(void *arg, const gyre_result *result)
{
    gyre__h1_request *request = arg;
    request->sending = false;
    if (gyre__h1_succeeds(request->connection, result->status) && request->connection->stream &&
        request->resets_on_close)
        gyre__h1_reset_on_close(request, false);
    advance(request->connection);
}

static int finish(gyre_http_request *base)
{
    gyre__h1_request *request = gyre__h1_request_of(base);
    connection *self = request->connection;
    request->finished = true;
    if (base->streamed && self->stream)
        request->sending = gyre__h1_succeeds(self, gyre__h1_end_body(request, on_sent, request));
    if (base->write_limit_bytes && self->stream)
        gyre_stream_set_write_limit(self->stream, GYRE__HTTP_WRITE_LIMIT_BYTES);
    int status = base->streamed && !request->sending ? base->failure : 0;
    schedule(self);
    return status;
}

static void abort_request(gyre_http_request *request, int status)
{
    gyre__h1_fail(gyre__h1_request_of(request)->connection, status);
}

static void want_body(gyre_http_request *base)
{
    gyre__h1_request *request = gyre__h1_request_of(base);
    if (base->awaits_continue && base->body_wanted && !base->status && !base->failure) {
        base->awaits_continue = false;
        gyre__h1_succeeds(request->connection, gyre__h1_send_continue(request));
    }
    schedule(request->connection);
}

static int keep_peer(connection *self, const gyre_address *address)
{
    self->peer = gyre_memory_alloc(self->server->loop, sizeof *address);
    if (self->peer)
        *self->peer = *address;
    return self->peer ? 0 : -ENOMEM;
}

/* The kernel is asked once for each connection. */
static int peer(const gyre_http_request *request, gyre_address *address)
{
    connection *self = gyre__h1_request_of(request)->connection;
    if (self->peer) {
        *address = *self->peer;
        return 0;
    }
    int status = self->stream ? gyre_stream_peer_address(self->stream, address) : -ENOTCONN;
    if (status == 0)
        keep_peer(self, address);
    return status;
}

static gyre_stream *stream_of(const gyre_http_request *request)
{
    return gyre__h1_request_of(request)->connection->stream;
}

static const gyre__http_transport transport = {
    .send_head = gyre__h1_send_head,
    .write = gyre__h1_write,
    .write_file = gyre__h1_write_file,
    .finish = finish,
    .abort = abort_request,
    .want_body = want_body,
    .upgrade = gyre__h1_upgrade,
    .peer = peer,
    .stream = stream_of,
};

/* Taking a request. */

/* @return As gyre__h1_scan_head(). What cannot be a method, such as a TLS handshake, is refused at its first byte. */
static int find_head(connection *self)
{
    while (self->input_bytes >= 2 && self->input[0] == '\r' && self->input[1] == '\n')
        gyre__h1_consume(self, 2);
    if (self->input_bytes == 0 || (self->input_bytes == 1 && self->input[0] == '\r'))
        return 0;
    if (!gyre__is_token_char(self->input[0]))
        return -400;
    gyre__span input = {self->input, self->input_bytes};
    return gyre__h1_scan_head(&self->scan, input, self->server->options.head_limit_bytes);
}

/* `found` is the size of the head, or the negated status that refuses it. */
static void start_request(connection *self, int found)
{
    gyre__http_server *server = self->server;
    gyre__span head = {self->input, found > 0 ? (size_t)found : 0};
    gyre__h1_request *request =
        gyre_memory_alloc(server->loop, gyre__h1_request_bytes(&server->options, &self->scan, head.size));
    if (!request) {
        gyre__h1_fail(self, -ENOMEM);
        return;
    }
    gyre__http_request_init(&request->base, &transport, server->loop, &server->options);
    memset(&request->connection, 0, sizeof *request - offsetof(gyre__h1_request, connection));
    request->connection = self;
    request->base.is_head = self->input_bytes >= 5 && memcmp(self->input, "HEAD ", 5) == 0;
    int refusal = found > 0 ? gyre__h1_parse_head(request, &self->scan, head) : -found;
    gyre__h1_consume(self, head.size);
    self->request = request;
    self->served = true;
    self->scan = (gyre__h1_scan){0};
    self->wait = GYRE__H1_WAIT_NONE;
    self->peer_checks = 0;
    gyre__http_dispatch(&request->base, refusal);
}

static void on_drained(void *arg, const gyre_result *result)
{
    connection *self = arg;
    self->draining = false;
    gyre__h1_succeeds(self, result->status);
    gyre__h1_after_callback(self);
}

/* HTTP/2's preface begins like the head of a request. Without nghttp2 it is parsed as one, and gets 505. */
static bool turns_to_http2(connection *self, int found)
{
#ifdef HAVE_LIBNGHTTP2
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\n";
    if (found != sizeof preface - 1 || self->served || memcmp(self->input, preface, sizeof preface - 1) != 0)
        return false;
    if (gyre__h1_succeeds(self, gyre_stream_unread(self->stream, self->input_bytes)
                                    ?: gyre__h2_serve(self->server, self->stream, self->peer)))
        forget_stream(self);
    return true;
#else
    (void)self, (void)found;
    return false;
#endif
}

/* @return Whether a request has begun. */
static bool take_request(connection *self)
{
    if (gyre_stream_queued_bytes(self->stream) > QUEUE_LIMIT_BYTES) {
        self->draining =
            gyre__h1_succeeds(self, gyre_drain(self->stream, QUEUE_LIMIT_BYTES / 4, NULL, on_drained, self));
        self->callbacks += self->draining;
        return false;
    }
    int found = find_head(self);
    if (turns_to_http2(self, found))
        return false;
    if (found == 0 && self->input_ended && self->input_bytes > 1)
        found = -400;
    if (found != 0)
        start_request(self, found);
    else if (self->input_ended)
        close_stream(self);
    else
        gyre__h1_read_more(self, self->input_bytes > 1 || self->wait == GYRE__H1_WAIT_HEAD ? GYRE__H1_WAIT_HEAD
                                                                                           : GYRE__H1_WAIT_IDLE);
    return self->request != NULL;
}

/* Running a request to its end. */

/* @return false while a pending read prevents it. */
static bool hand_over(connection *self, gyre__h1_request *request)
{
    if (self->reading) {
        gyre__h1_interrupt_watch(self);
        return false;
    }
    gyre_result result = {.status = request->base.failure};
    if (self->stream) {
        gyre_stream_unread(self->stream, self->input_bytes);
        result = gyre_result_of_stream(self->stream);
    }
    forget_stream(self);
    gyre_op_complete(request->upgrade, result);
    return true;
}

static uint32_t unread_body_bytes(const gyre_http_request *request)
{
    if (request->body_complete)
        return 0;
    uint64_t size = request->body_size_unknown ? UINT64_MAX : request->declared_bytes - request->received_bytes;
    return (uint32_t)gyre__min(size, UINT32_MAX);
}

/* @return Whether the request is over. */
static bool advance_request(connection *self, gyre__h1_request *request)
{
    gyre_http_request *base = &request->base;
    if (!base->body_complete)
        gyre__h1_tend_body(self, request);
    if (!base->ended && self->stream)
        gyre__h1_watch_peer(self, base->token != NULL);
    /* The handler may end the request inside this call. */
    if (!base->ended && base->failure && base->token)
        gyre_cancel_fire(base->token);
    if (!request->finished || request->sending)
        return false;

    if (!request->logged)
        gyre__http_log(base);
    request->logged = true;
    if (request->upgrade ? !hand_over(self, request) : gyre__h1_needs_body(base))
        return false;
    self->last |= base->closes;
    self->discard_bytes = unread_body_bytes(base);
    self->request = NULL;
    self->wait = GYRE__H1_WAIT_NONE;
    gyre__http_request_clear(base);
    gyre_memory_free(self->server->loop, request);
    return true;
}

static void destroy(connection *self)
{
    gyre__http_server *server = self->server;
    gyre__unlink(&self->member.link);
    gyre__h1_interrupt_watch(self);
    if (self->timer)
        gyre_timer_destroy(self->timer);
    gyre_memory_free(server->loop, self->peer);
    gyre_memory_free(server->loop, self);
    gyre_handle_release(server);
}

static bool step(connection *self)
{
    if (self->request)
        return advance_request(self, self->request);
    if (!self->stream)
        return false;
    if (!self->last)
        return !self->draining && take_request(self);
    if (self->discard_bytes > self->input_bytes && !self->input_ended)
        gyre__h1_discard_input(self);
    else
        close_stream(self);
    return false;
}

/* Does all that the connection can do now, and may free it. */
static void advance(connection *self)
{
    self->advancing = true;
    do
        self->again = false;
    while (step(self) || self->again);
    self->advancing = false;
    if (!self->stream && !self->request && self->callbacks == 0)
        destroy(self);
}

static void on_timer(void *arg)
{
    connection *self = arg;
    if (gyre__h1_send_timed_out(self)) {
        gyre__h1_fail(self, -ETIMEDOUT);
        return;
    }
    gyre__h1_wait expired = gyre__h1_expire(self);
    if (expired == GYRE__H1_WAIT_NONE)
        return;
    if (expired == GYRE__H1_WAIT_PEER_CHECK)
        gyre__h1_check_peer(self, self->request);
    else if (expired == GYRE__H1_WAIT_BODY)
        gyre__http_refuse_body(&self->request->base, -ETIMEDOUT, 408);
    else if (expired == GYRE__H1_WAIT_CLOSE)
        self->discard_bytes = 0;
    else if (self->pushed_back_bytes > 1)
        start_request(self, -408);
    else
        self->last = true;
    advance(self);
}

static void on_stop(gyre__http_member *member, int status)
{
    connection *self = GYRE__OWNER(member, connection, member);
    if (gyre__h1_succeeds(self, status))
        gyre__h1_renew_timer(self);
}

int gyre__h1_serve(gyre__http_server *server, gyre_stream *stream, const gyre_address *address)
{
    connection *self = gyre_memory_alloc(server->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self =
        (connection){.member.on_stop = on_stop, .server = server, .timer_ns = UINT64_MAX, .send_check_ns = UINT64_MAX};
    gyre_handle_retain(server);
    int status = gyre_timer_create(server->loop, on_timer, self, &self->timer);
    if (status == 0 && address)
        status = keep_peer(self, address);
    if (status == 0)
        status = gyre_read(stream, NULL, gyre__h1_on_input, self);
    if (status < 0) {
        destroy(self);
        return status;
    }
    self->stream = stream;
    self->reading = true;
    self->callbacks = 1;
    gyre__list_push(&server->members, &self->member.link);
    gyre_timer_unref(self->timer);
    gyre__h1_expect(self, GYRE__H1_WAIT_HEAD);
    return 0;
}
