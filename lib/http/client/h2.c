/* A client's HTTP/2 connection: its life, and passing what its streams have received on to their exchanges. */
#include "http/client/client.h"

#ifdef HAVE_LIBNGHTTP2
#include "http/client/h2.h"

#include <stdlib.h>

enum {
    STREAM_LIMIT = 100, /* On one connection. RFC 9113 asks servers to allow this many. */
    RETRY_LIMIT = 8,
};

typedef gyre__client_session connection;

static void serve(connection *self);

static void free_connection(void *arg, const gyre_result *result)
{
    (void)result;
    connection *self = arg;
    gyre__client *client = self->client;
    nghttp2_session_del(self->session);
    free(self->text);
    gyre_memory_free(client->loop, self);
    gyre_handle_release(client);
}

static void drop_input(gyre__client_stream *stream)
{
    if (stream->input)
        gyre_buffer_release(stream->connection->client->loop, stream->input);
    stream->input = NULL;
    stream->input_bytes = stream->input_capacity = 0;
}

static void free_stream(gyre__client_stream *stream)
{
    gyre__unlink(&stream->link);
    gyre__unlink(&stream->mark);
    gyre_memory_free(stream->connection->client->loop, stream);
}

static void set_idle(connection *self, bool idle)
{
    self->client->idle_count += (size_t)idle - self->idle;
    self->idle = idle;
}

/* Closes a connection that has no streams. */
static void close_connection(connection *self)
{
    if (!self->broken && nghttp2_session_terminate_session(self->session, NGHTTP2_NO_ERROR) == 0)
        gyre__h2_send(self->session, self->stream);
    set_idle(self, false);
    gyre__unlink(&self->link);
    gyre_timer_destroy(self->timer);
    self->origin->connection_count--;
    self->origin = NULL;
    gyre_stream_close(self->stream, free_connection, self);
}

void gyre__client_h2_close_idle(gyre__origin *origin)
{
    GYRE__EACH (link, &origin->sessions) {
        connection *self = GYRE__OWNER(link, connection, link);
        if (self->idle)
            close_connection(self);
    }
}

/* A response that has arrived whole is still delivered. nghttp2 is not used again. */
static void fail_connection(connection *self, int status, const char *cause)
{
    self->broken = true;
    GYRE__EACH (link, &self->streams) {
        gyre__client_stream *stream = GYRE__OWNER(link, gyre__client_stream, link);
        const gyre__exchange *exchange = stream->exchange;
        if (exchange && !stream->ended && stream->failure == 0) {
            stream->may_retry = self->reused && exchange->idempotent && exchange->retry_count == 0;
            gyre__client_stream_fail(stream, status, cause);
        }
        stream->closed = true;
        gyre__client_stream_mark(stream);
    }
    gyre_stream_abort(self->stream);
}

/* The callbacks fail only for lack of memory. */
static void check(connection *self, ssize_t code)
{
    if (code == NGHTTP2_ERR_NOMEM || code == NGHTTP2_ERR_CALLBACK_FAILURE)
        fail_connection(self, -ENOMEM, NULL);
    else if (code < 0)
        fail_connection(self, -EBADMSG, "the server broke the rules of HTTP/2");
}

static int deliver(gyre__client_stream *stream)
{
    gyre__exchange *exchange = stream->exchange;
    gyre__response_parser *parser = &exchange->parser;
    int status = 0;
    if (!stream->head_given) {
        stream->head_given = true;
        parser->response->protocol = GYRE_HTTP_2;
        parser->complete = stream->ended && stream->input_bytes == 0;
        status = gyre__exchange_take_head(exchange);
    } else if (parser->complete || !exchange->wanted) {
        return 0;
    }
    size_t size = stream->input_bytes;
    parser->complete = stream->ended;
    status = status ?: gyre__exchange_take_body(exchange, (gyre__span){stream->input ?: "", size});
    drop_input(stream);
    if (size > 0 && !stream->closed)
        check(stream->connection, nghttp2_session_consume_stream(stream->connection->session, stream->id, size));
    return status;
}

/* As in HTTP/1.1, only a server that accepts the request gets the rest of it after its response. */
static bool is_finished(const gyre__client_stream *stream)
{
    const gyre__response_parser *parser = &stream->exchange->parser;
    return parser->response && stream->head_given && parser->complete &&
           (stream->closed || parser->response->status >= 300);
}

static void let_exchange_go(gyre__client_stream *stream)
{
    connection *self = stream->connection;
    gyre__exchange *exchange = stream->exchange;
    stream->exchange = NULL;
    drop_input(stream);
    if (!stream->closed)
        check(self, nghttp2_submit_rst_stream(self->session, 0, stream->id, NGHTTP2_CANCEL));
    self->reused |= stream->ended;
    /* A server that takes only a few requests on each connection still makes progress, so its refusals do not count. */
    bool counts = self->last_accepted_id == 0 || stream->id <= self->last_accepted_id;
    if (stream->may_retry && !exchange->parser.begun && !exchange->upload.spent && exchange->retry_count < RETRY_LIMIT)
        gyre__exchange_retry(exchange, counts);
    else
        gyre__exchange_detach(exchange, stream->failure, stream->cause);
}

static void serve_stream(gyre__client_stream *stream)
{
    gyre__exchange *exchange = stream->exchange;
    if (exchange && stream->piece_sent && stream->failure == 0) {
        stream->piece_sent = false;
        gyre__exchange_sent(exchange);
    }
    int status = exchange && exchange->parser.response && stream->failure == 0 ? deliver(stream) : 0;
    if (status < 0)
        gyre__client_stream_fail(stream, status, exchange->parser.fault);
    if (exchange && (stream->failure < 0 || is_finished(stream)))
        let_exchange_go(stream);
    if (!stream->exchange && stream->closed)
        free_stream(stream);
}

static void on_drained(void *arg, const gyre_result *result)
{
    connection *self = arg;
    self->draining = false;
    if (!self->origin)
        return;
    if (result->status < 0 && !self->broken)
        fail_connection(self, -ECONNRESET, "the connection ended before the response did");
    serve(self);
}

static void send_frames(connection *self)
{
    int status = self->broken || self->draining ? 0 : gyre__h2_send(self->session, self->stream);
    if (status > 0) {
        status = gyre_drain(self->stream, GYRE__H2_QUEUE_LIMIT_BYTES / 2, NULL, on_drained, self);
        self->draining = status == 0;
    }
    status = self->lacks_memory && !self->broken ? -ENOMEM : status;
    if (status < 0)
        fail_connection(self, status == -EPIPE ? -ECONNRESET : status, NULL);
    else if (!self->broken && !nghttp2_session_want_read(self->session) && !nghttp2_session_want_write(self->session))
        fail_connection(self, -EBADMSG, "the server broke the rules of HTTP/2, or does not speak it");
}

static bool takes_requests(const connection *self)
{
    return !self->broken && !self->silent && nghttp2_session_check_request_allowed(self->session);
}

static bool has_exchanges(const connection *self)
{
    GYRE__EACH (link, &self->streams)
        if (GYRE__OWNER(link, gyre__client_stream, link)->exchange)
            return true;
    return false;
}

/* A stream that is left with no exchange waits to be reset, on a connection whose server has stopped reading. */
static void rest(connection *self)
{
    if (has_exchanges(self))
        return;
    if (!gyre__list_empty(&self->streams)) {
        fail_connection(self, -ECONNRESET, NULL);
        GYRE__EACH (link, &self->streams)
            free_stream(GYRE__OWNER(link, gyre__client_stream, link));
    }
    if (!takes_requests(self) || (!self->idle && !gyre__origin_may_idle(self->origin))) {
        close_connection(self);
    } else if (!self->idle) {
        set_idle(self, true);
        gyre_timer_stop(self->timer);
        if (self->client->options.idle_timeout_ns != UINT64_MAX)
            gyre_timer_start(self->timer, self->client->options.idle_timeout_ns, 0);
    }
}

/* If an owner makes a call from inside this function, that only marks its stream for later. */
static void serve(connection *self)
{
    if (self->serving)
        return;
    self->serving = true;
    do {
        for (gyre__link *mark; (mark = gyre__list_pop(&self->marked));)
            serve_stream(GYRE__OWNER(mark, gyre__client_stream, mark));
        send_frames(self);
    } while (!gyre__list_empty(&self->marked));
    self->serving = false;
    gyre__origin *origin = self->origin;
    rest(self);
    gyre__origin_advance(origin);
}

static void on_timer(void *arg)
{
    connection *self = arg;
    self->silent |= self->idle;
    serve(self);
}

static void on_read(void *arg, const gyre_result *result)
{
    connection *self = arg;
    if (!self->origin || self->broken)
        return;
    self->read_count++;
    int status = result->status ?: result->count == 0 ? -ECONNRESET : 0;
    if (status == 0)
        check(self, nghttp2_session_mem_recv(self->session, result->data, result->count));
    if (status == 0 && !self->broken)
        status = gyre_read(self->stream, NULL, on_read, self);
    if (status == -ECONNRESET || status == -EPIPE)
        fail_connection(self, -ECONNRESET, "the connection ended before the response did");
    else if (status < 0)
        fail_connection(self, status, result->cause);
    serve(self);
}

static void push(gyre__exchange *exchange)
{
    gyre__client_stream *stream = exchange->carrier_state;
    if (!stream->closed && nghttp2_session_resume_data(stream->connection->session, stream->id) == NGHTTP2_ERR_NOMEM)
        gyre__client_stream_fail(stream, -ENOMEM, NULL);
    serve(stream->connection);
}

static void pull(gyre__exchange *exchange)
{
    gyre__client_stream *stream = exchange->carrier_state;
    gyre__client_stream_mark(stream);
    serve(stream->connection);
}

static void interrupt(gyre__exchange *exchange, int status)
{
    gyre__client_stream *stream = exchange->carrier_state;
    stream->connection->silent |= status == -ETIMEDOUT && stream->first_read_count == stream->connection->read_count;
    stream->may_retry = false;
    gyre__client_stream_fail(stream, status, NULL);
    serve(stream->connection);
}

static const gyre__carrier carrier = {push, pull, interrupt};

/* The timer sends the request, so that no exchange ends inside this call. */
static int attach(connection *self, gyre__exchange *exchange)
{
    gyre__client_stream *stream = gyre_memory_alloc(self->client->loop, sizeof *stream);
    if (!stream)
        return -ENOMEM;
    *stream = (gyre__client_stream){.connection = self, .exchange = exchange, .first_read_count = self->read_count};
    int status = gyre__client_stream_submit(stream);
    if (status < 0) {
        free_stream(stream);
        return status;
    }
    gyre__list_push(&self->streams, &stream->link);
    self->open_count++;
    exchange->carrier = &carrier;
    exchange->carrier_state = stream;
    set_idle(self, false);
    gyre_timer_start(self->timer, 0, 0);
    return 0;
}

/* Requests past a limit that the server has yet to state would be refused, and not all can be sent again. */
static size_t stream_limit(const connection *self)
{
    uint32_t allowed = nghttp2_session_get_remote_settings(self->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return self->has_settings ? gyre__min(allowed, STREAM_LIMIT) : 1;
}

bool gyre__client_h2_reuse(gyre__exchange *exchange)
{
    GYRE__EACH (link, &exchange->origin->sessions) {
        connection *self = GYRE__OWNER(link, connection, link);
        if (self->idle && gyre__exchange_would_be_lost(exchange, self->stream)) {
            close_connection(self);
            continue;
        }
        if (takes_requests(self) && self->open_count < stream_limit(self) && attach(self, exchange) == 0)
            return true;
    }
    return false;
}

bool gyre__client_h2_awaits_settings(const gyre__origin *origin)
{
    GYRE__EACH (link, &origin->sessions) {
        const connection *self = GYRE__OWNER(link, connection, link);
        if (!self->has_settings && takes_requests(self))
            return true;
    }
    return false;
}

/*
 * Once the read has started, this file must close the connection, and a failure is reported as the exchange's result.
 */
int gyre__client_h2_adopt(gyre__exchange *exchange, gyre_stream *stream)
{
    gyre__client *client = exchange->client;
    connection *self = gyre_memory_alloc(client->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (connection){.client = client, .origin = exchange->origin, .stream = stream};
    gyre__list_init(&self->streams);
    gyre__list_init(&self->marked);
    gyre_handle_retain(client);
    int status = gyre_timer_create(client->loop, on_timer, self, &self->timer) ?: gyre__client_session_begin(self);
    status = status ?: gyre_read(stream, NULL, on_read, self);
    if (status < 0) {
        gyre_timer_destroy(self->timer);
        free_connection(self, NULL);
        return status;
    }
    gyre_timer_unref(self->timer);
    gyre__list_push(&self->origin->sessions, &self->link);
    status = attach(self, exchange);
    if (status < 0) {
        close_connection(self);
        gyre__exchange_detach(exchange, status, NULL);
    }
    return 0;
}

#else

int gyre__client_h2_adopt(gyre__exchange *exchange, gyre_stream *stream)
{
    (void)exchange;
    (void)stream;
    return -EOPNOTSUPP;
}

bool gyre__client_h2_reuse(gyre__exchange *exchange)
{
    (void)exchange;
    return false;
}

bool gyre__client_h2_awaits_settings(const gyre__origin *origin)
{
    (void)origin;
    return false;
}

void gyre__client_h2_close_idle(gyre__origin *origin)
{
    (void)origin;
}
#endif
