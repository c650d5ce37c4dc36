/* A connection: reading, writing its frames, and ending. */
#include "http/h2/connection.h"

#include "http/h2/h2.h"

enum {
    /* How long a client has to acknowledge the first GOAWAY. */
    WARNING_MS = 250
};

typedef gyre__h2_connection connection;

static void after_callback(connection *self)
{
    self->callbacks--;
    gyre__h2_advance(self);
}

static void on_closed(void *arg, const gyre_result *result)
{
    (void)result;
    after_callback(arg);
}

/* The connection advances when the close calls back. Its requests live on until they are ended. */
static void close_stream(connection *self, int status)
{
    if (!self->stream)
        return;
    self->callbacks += gyre_stream_close(self->stream, on_closed, self) == 0;
    self->stream = NULL;
    gyre_timer_stop(self->timer);
    GYRE__EACH (link, &self->requests)
        gyre__h2_close_request(GYRE__OWNER(link, gyre__h2_request, link), status);
}

void gyre__h2_fail(connection *self, int status)
{
    if (self->stream)
        gyre_stream_abort(self->stream);
    close_stream(self, status);
}

static bool succeeds(connection *self, int status)
{
    if (status < 0)
        gyre__h2_fail(self, status);
    return status >= 0;
}

static void on_tick(void *arg)
{
    ((connection *)arg)->scheduled = false;
    after_callback(arg);
}

/* Advancing runs handlers, so it must not happen inside a handler's call. */
static void schedule(connection *self)
{
    self->must_send = true;
    if (self->advancing || self->scheduled)
        return;
    self->scheduled = gyre_next_tick(self->server->loop, on_tick, self) == 0;
    self->callbacks += self->scheduled;
    /* This may be inside one of nghttp2's callbacks. The pending read reports the abort, and that advances. */
    if (!self->scheduled && self->stream)
        gyre_stream_abort(self->stream);
}

void gyre__h2_wake(gyre__h2_request *request)
{
    if (!gyre__linked(&request->woken_link))
        gyre__list_push(&request->connection->woken, &request->woken_link);
    schedule(request->connection);
}

static void on_drained(void *arg, const gyre_result *result)
{
    connection *self = arg;
    self->draining = false;
    self->must_send = true;
    succeeds(self, result->status);
    after_callback(self);
}

void gyre__h2_flush(connection *self)
{
    self->must_send = false;
    if (!self->stream || self->draining)
        return;
    int status = self->reserve ? gyre__h2_send_frames(self) : -ENOMEM;
    if (!succeeds(self, status) || !self->stream)
        return;
    gyre__h2_expect_progress(self);
    if (status > 0) {
        self->draining =
            succeeds(self, gyre_drain(self->stream, GYRE__H2_QUEUE_LIMIT_BYTES / 4, NULL, on_drained, self));
        self->callbacks += self->draining;
    }
}

void gyre__h2_end(connection *self, uint32_t code, int status)
{
    if (self->stream && succeeds(self, gyre__h2_status(nghttp2_session_terminate_session(self->session, code))))
        gyre__h2_flush(self);
    close_stream(self, status);
}

/* The PING's acknowledgement shows that every request that the client began before the warning has arrived. */
int gyre__h2_warn(connection *self)
{
    if (self->phase != GYRE__H2_OPEN)
        return 0;
    self->phase = GYRE__H2_WARNED;
    self->warning_deadline_ns = gyre__h2_deadline(self, WARNING_MS * GYRE_MILLISECOND);
    int status = nghttp2_submit_shutdown_notice(self->session);
    return gyre__h2_status(status ?: nghttp2_submit_ping(self->session, NGHTTP2_FLAG_NONE, NULL));
}

int gyre__h2_go_away(connection *self)
{
    self->phase = GYRE__H2_GOING;
    self->warning_deadline_ns = UINT64_MAX;
    self->must_send = true;
    int32_t last_id = nghttp2_session_get_last_proc_stream_id(self->session);
    return gyre__h2_status(nghttp2_submit_goaway(self->session, NGHTTP2_FLAG_NONE, last_id, NGHTTP2_NO_ERROR, NULL, 0));
}

static void take_input(connection *self, gyre__span input)
{
    if (!gyre__h2_meter_count(&self->meter, input)) {
        gyre__h2_end(self, NGHTTP2_ENHANCE_YOUR_CALM, -ECONNRESET);
        return;
    }
    ssize_t used = nghttp2_session_mem_recv(self->session, (const uint8_t *)input.data, input.size);
    if (used == NGHTTP2_ERR_NOMEM)
        gyre__h2_fail(self, -ENOMEM);
    else if (used < 0)
        gyre__h2_end(self, used == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM,
                     -ECONNRESET);
    else if (!self->meter.in_header_block)
        self->head_deadline_ns = UINT64_MAX;
    else if (self->head_deadline_ns == UINT64_MAX)
        self->head_deadline_ns = gyre__h2_deadline(self, self->server->options.head_timeout_ns);
    self->must_send = true;
}

/* A client that has half-closed can open no window, so it counts as gone. */
static void on_input(void *arg, const gyre_result *result)
{
    connection *self = arg;
    self->advancing = true;
    if (succeeds(self, result->status) && result->count == 0)
        close_stream(self, -ECONNRESET);
    if (self->stream)
        take_input(self, (gyre__span){result->data, result->count});
    if (self->stream)
        self->callbacks += succeeds(self, gyre_read(self->stream, NULL, on_input, self));
    after_callback(self);
}

static void destroy(connection *self)
{
    gyre__http_server *server = self->server;
    gyre__unlink(&self->member.link);
    if (self->timer)
        gyre_timer_destroy(self->timer);
    nghttp2_session_del(self->session);
    gyre__h2_drop_head(&self->head);
    gyre_memory_free(server->loop, self->reserve);
    gyre_memory_free(server->loop, self);
    gyre_handle_release(server);
}

static bool step(connection *self)
{
    gyre__link *link = gyre__list_pop(&self->woken);
    if (link)
        gyre__h2_tend(GYRE__OWNER(link, gyre__h2_request, woken_link));
    else if (self->must_send)
        gyre__h2_flush(self);
    else if (self->stream && !nghttp2_session_want_read(self->session) && !nghttp2_session_want_write(self->session))
        close_stream(self, -ECONNRESET);
    else
        return false;
    return true;
}

void gyre__h2_advance(connection *self)
{
    self->advancing = true;
    bool had_requests = self->request_count > 0;
    while (step(self))
        continue;
    self->advancing = false;
    if (had_requests && self->request_count == 0)
        self->idle_deadline_ns = gyre__h2_deadline(self, self->server->options.idle_timeout_ns);
    if (!self->stream && self->request_count == 0 && self->callbacks == 0)
        destroy(self);
}

static void on_stop(gyre__http_member *member, int status)
{
    connection *self = GYRE__OWNER(member, connection, member);
    if (self->stream && succeeds(self, status ?: gyre__h2_warn(self)))
        schedule(self);
}

int gyre__h2_serve(gyre__http_server *server, gyre_stream *stream, const gyre_address *peer)
{
    connection *self = gyre_memory_alloc_zeroed(server->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->member.on_stop = on_stop;
    self->server = server;
    self->loop = server->loop;
    self->has_peer = peer != NULL;
    if (peer)
        self->peer = *peer;
    self->timer_ns = self->send_check_ns = self->head_deadline_ns = self->warning_deadline_ns = UINT64_MAX;
    gyre__list_init(&self->requests);
    gyre__list_init(&self->woken);
    gyre__h2_meter_init(&self->meter);
    gyre_handle_retain(server);
    int status = gyre_timer_create(server->loop, gyre__h2_on_timer, self, &self->timer);
    if (status == 0)
        status = gyre__h2_open_session(self) ?: gyre_read(stream, NULL, on_input, self);
    if (status < 0) {
        destroy(self);
        return status;
    }
    self->stream = stream;
    self->callbacks = 1;
    gyre__list_push(&server->members, &self->member.link);
    gyre_timer_unref(self->timer);
    self->idle_deadline_ns = gyre__h2_deadline(self, server->options.head_timeout_ns);
    if (server->stopping)
        on_stop(&self->member, 0);
    return 0;
}
