/*
 * A client's HTTP/1.1 connection. While it is idle it has a read pending, which tells when the server closes it, and
 * which goes on to take the next response.
 */
#include "http/client/client.h"

enum {
    UNDECIDED = 1
};

typedef struct connection {
    gyre__link link;
    gyre__client *client;
    gyre__origin *origin;     /* NULL once it closes. */
    gyre__exchange *exchange; /* NULL while it is idle. */
    gyre_stream *stream;
    gyre_timer *idle_timer;
    int outcome; /* The exchange's status. The exchange ends only once its write has called back too. */
    const char *cause;
    size_t wanted_bytes;
    bool reading, writing, reused, must_close;
    bool head_sent;
    bool writes_piece; /* The pending write has a piece of the body. */
    bool takes_body;   /* No write has failed, and the exchange has not been given up. */
    char kept_size_line[GYRE__NUMBER_BYTES], size_line[GYRE__NUMBER_BYTES];
} connection;

static void on_read(void *arg, const gyre_result *result);
static void send_pending(connection *self);

static void free_connection(void *arg, const gyre_result *result)
{
    (void)result;
    connection *self = arg;
    gyre__client *client = self->client;
    gyre_memory_free(client->loop, self);
    gyre_handle_release(client);
}

static void stop_idling(connection *self)
{
    self->client->idle_count -= gyre__linked(&self->link);
    gyre__unlink(&self->link);
    gyre_timer_stop(self->idle_timer);
}

static void close_connection(connection *self)
{
    stop_idling(self);
    gyre_timer_destroy(self->idle_timer);
    self->origin->connection_count--;
    self->origin = NULL;
    if (self->stream)
        gyre_stream_close(self->stream, free_connection, self);
    else
        free_connection(self, NULL);
}

static void retire(void *arg)
{
    connection *self = arg;
    gyre__origin *origin = self->origin;
    close_connection(self);
    gyre__origin_advance(origin);
}

void gyre__client_h1_close_idle(gyre__origin *origin)
{
    GYRE__EACH (link, &origin->idle)
        close_connection(GYRE__OWNER(link, connection, link));
}

static int read_more(connection *self, size_t min_bytes)
{
    self->wanted_bytes = min_bytes;
    int status = gyre_read_at_least(self->stream, min_bytes, NULL, on_read, self);
    self->reading = status == 0;
    return status;
}

static void go_idle(connection *self)
{
    gyre__client *client = self->client;
    if (self->must_close || !gyre__origin_may_idle(self->origin) || read_more(self, 1) < 0) {
        retire(self);
        return;
    }
    self->reused = true;
    if (client->options.idle_timeout_ns != UINT64_MAX)
        gyre_timer_start(self->idle_timer, client->options.idle_timeout_ns, 0);
    gyre__link_after(&self->origin->idle, &self->link);
    client->idle_count++;
    gyre__origin_advance(self->origin);
}

/* If a server closes an idle connection while a request is on its way, it sends either nothing or 408. */
static bool should_retry(const connection *self)
{
    const gyre__exchange *exchange = self->exchange;
    const gyre__response_parser *parser = &exchange->parser;
    bool dropped = parser->response ? parser->response->status == 408 && !parser->keeps_alive : !parser->begun;
    return self->reused && dropped && exchange->idempotent && !exchange->upload.spent && !exchange->given;
}

static void hand_over_stream(connection *self)
{
    gyre_stream_ref(self->stream);
    self->exchange->parser.response->stream = self->stream;
    self->stream = NULL;
    self->must_close = true;
}

/* The connection is idle again before the exchange goes on, so that a redirect can use it. */
static void end_exchange_if_done(connection *self)
{
    gyre__exchange *exchange = self->exchange;
    if (self->outcome == UNDECIDED || self->writing || self->reading || (self->takes_body && !exchange->upload.last))
        return;
    int outcome = self->outcome;
    const char *cause = self->cause;
    bool retries = outcome < 0 && should_retry(self);
    if (outcome == 0 && exchange->parser.response->status == 101)
        hand_over_stream(self);
    if (retries)
        gyre__exchange_retry(exchange, true);
    self->exchange = NULL;
    go_idle(self);
    if (!retries)
        gyre__exchange_detach(exchange, outcome, cause);
}

/* Aborting the stream makes its pending read and write call back. */
static void give_up(connection *self, int status, const char *cause)
{
    self->outcome = status;
    self->cause = cause;
    self->must_close = true;
    self->takes_body = false;
    gyre_stream_abort(self->stream);
}

static bool is_uploading(const connection *self)
{
    const gyre__upload *upload = &self->exchange->upload;
    return !upload->last || (upload->pending && (!self->writes_piece || gyre_stream_queued_bytes(self->stream) > 0));
}

/* A response may come before its request has been sent in full. Only a server that accepts the request gets the rest.
 */
static void accept_response(connection *self, bool reusable)
{
    const gyre__response_parser *parser = &self->exchange->parser;
    self->outcome = 0;
    self->must_close |= !reusable || !parser->keeps_alive || self->exchange->closes;
    if (parser->response->status >= 300 && is_uploading(self))
        give_up(self, 0, NULL);
}

static void take_end(connection *self, int status, const char *failure)
{
    gyre__response_parser *parser = &self->exchange->parser;
    const char *cause = parser->begun ? "the connection ended before the response did"
                                      : "the server closed the connection without an answer";
    if (status == 0 && parser->framing == GYRE__BODY_UNTIL_CLOSE) {
        parser->complete = true;
        status = gyre__exchange_take_body(self->exchange, gyre__span_of(""));
        if (status < 0)
            give_up(self, status, parser->fault);
        else
            accept_response(self, false);
    } else if (status == 0 || status == -ECONNRESET || status == -EPIPE) {
        give_up(self, -ECONNRESET, cause);
    } else {
        give_up(self, status, failure);
    }
}

/* @return How many of the bytes are left, or an error. */
static ssize_t parse(connection *self, char *data, size_t size)
{
    gyre__exchange *exchange = self->exchange;
    gyre__response_parser *parser = &exchange->parser;
    ssize_t left = (ssize_t)size;
    if (!parser->response) {
        left = gyre__response_parse_head(parser, (gyre__span){data, size});
        if (left < 0 || !parser->response)
            return left;
        int status = should_retry(self) ? -ECONNRESET : gyre__exchange_take_head(exchange);
        if (status < 0)
            return status;
    }
    gyre__span content;
    left = gyre__response_parse_body(parser, data + size - left, (size_t)left, &content);
    return left < 0 ? left : gyre__exchange_take_body(exchange, content) ?: left;
}

static void take_input(connection *self, char *data, size_t size)
{
    const gyre__response_parser *parser = &self->exchange->parser;
    ssize_t left = parse(self, data, size);
    int status = left <= 0 ? (int)left : gyre_stream_unread(self->stream, (size_t)left);
    if (status == 0 && parser->complete)
        accept_response(self, left == 0);
    else if (status == 0 && self->exchange->wanted)
        status = read_more(self, (size_t)left + 1);
    if (status < 0)
        give_up(self, status, parser->fault);
}

static void on_read(void *arg, const gyre_result *result)
{
    connection *self = arg;
    self->reading = false;
    if (!self->exchange) {
        if (self->origin)
            retire(self);
        return;
    }
    if (self->outcome == UNDECIDED && result->status == 0 && result->count >= self->wanted_bytes)
        take_input(self, result->data, result->count);
    else if (self->outcome == UNDECIDED)
        take_end(self, result->status, result->cause);
    end_exchange_if_done(self);
}

/* If the server has closed, it may have responded first, so the read decides. After other errors no response would
 * come. */
static void fail_write(connection *self, int status)
{
    self->must_close = true;
    self->takes_body = false;
    if (status != -EPIPE && status != -ECONNRESET && self->outcome == UNDECIDED)
        give_up(self, status, NULL);
}

/* The owner may supply the next piece inside gyre__exchange_sent(), where `writing` makes that piece wait. */
static void on_written(void *arg, const gyre_result *result)
{
    connection *self = arg;
    if (result->status < 0)
        fail_write(self, result->status);
    else if (self->writes_piece)
        gyre__exchange_sent(self->exchange);
    self->writing = self->writes_piece = false;
    send_pending(self);
    end_exchange_if_done(self);
}

static struct iovec *add(struct iovec *at, gyre__span text)
{
    *at = (struct iovec){(void *)text.data, text.size};
    return at + (text.size > 0);
}

/* A chunk's size is written to `size_line`. */
static struct iovec *add_content(struct iovec *at, const gyre__upload *upload, gyre__span content, char *size_line)
{
    if (upload->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE || content.size == 0)
        return add(at, content);
    const char *end = gyre__put(gyre__put_hex(size_line, content.size), "\r\n");
    return add(add(add(at, (gyre__span){size_line, (size_t)(end - size_line)}), content), gyre__span_of("\r\n"));
}

static void send_pending(connection *self)
{
    const gyre__upload *upload = &self->exchange->upload;
    if (self->writing || !self->takes_body || (self->head_sent && !upload->pending))
        return;
    struct iovec pieces[10], *end = pieces;
    if (!self->head_sent)
        end = add_content(add(end, self->exchange->head), upload, upload->kept, self->kept_size_line);
    if (upload->pending)
        end = add_content(end, upload, upload->piece, self->size_line);
    if (upload->pending && upload->last && upload->unsent_bytes == GYRE_HTTP_UNKNOWN_SIZE)
        end = add(add(add(end, gyre__span_of("0\r\n")), upload->trailers), gyre__span_of("\r\n"));
    int status = gyre_writev(self->stream, pieces, (size_t)(end - pieces), NULL, on_written, self);
    self->head_sent = true;
    self->writes_piece = upload->pending;
    self->writing = status == 0;
    if (status < 0)
        fail_write(self, status);
}

static void push(gyre__exchange *exchange)
{
    send_pending(exchange->carrier_state);
    end_exchange_if_done(exchange->carrier_state);
}

static void pull(gyre__exchange *exchange)
{
    connection *self = exchange->carrier_state;
    int status = self->outcome == UNDECIDED && !self->reading ? read_more(self, 1) : 0;
    if (status < 0) {
        take_end(self, status, NULL);
        end_exchange_if_done(self);
    }
}

static void interrupt(gyre__exchange *exchange, int status)
{
    connection *self = exchange->carrier_state;
    if (self->outcome == UNDECIDED || is_uploading(self))
        give_up(self, status, NULL);
    end_exchange_if_done(self);
}

static const gyre__carrier carrier = {push, pull, interrupt};

/* A read is pending, so the exchange cannot end inside this call. */
static void attach(connection *self, gyre__exchange *exchange)
{
    self->exchange = exchange;
    self->outcome = UNDECIDED;
    self->cause = NULL;
    self->head_sent = false;
    self->takes_body = true;
    exchange->carrier = &carrier;
    exchange->carrier_state = self;
    send_pending(self);
}

bool gyre__client_h1_reuse(gyre__exchange *exchange)
{
    GYRE__EACH (link, &exchange->origin->idle) {
        connection *self = GYRE__OWNER(link, connection, link);
        if (gyre__exchange_would_be_lost(exchange, self->stream)) {
            close_connection(self);
            continue;
        }
        stop_idling(self);
        attach(self, exchange);
        return true;
    }
    return false;
}

int gyre__client_h1_adopt(gyre__exchange *exchange, gyre_stream *stream)
{
    gyre__client *client = exchange->client;
    connection *self = gyre_memory_alloc(client->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (connection){.client = client, .origin = exchange->origin, .stream = stream};
    int status = gyre_timer_create(client->loop, retire, self, &self->idle_timer) ?: read_more(self, 1);
    if (status < 0) {
        gyre_timer_destroy(self->idle_timer);
        gyre_memory_free(client->loop, self);
        return status;
    }
    gyre_handle_retain(client);
    gyre_timer_unref(self->idle_timer);
    attach(self, exchange);
    return 0;
}
