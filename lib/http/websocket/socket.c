/* A WebSocket's life: creating it, keeping it alive, the closing handshake and failure. */
#include "http/websocket/socket.h"

#include "base/util.h"
#include "http/websocket/handshake.h"
#include "http/websocket/unacknowledged.h"
#include "http/websocket/utf8.h"

enum {
    DEFAULT_MESSAGE_LIMIT_BYTES = 16 << 20,
    DEFAULT_PING_INTERVAL_SECONDS = 20,
    DEFAULT_CLOSE_TIMEOUT_SECONDS = 5,
    /* The connection fails if the peer reads no output for this many ping intervals or close timeouts. */
    STALL_LIMIT = 3,
};

static void start_close_timer(gyre__websocket *self)
{
    uint64_t timeout_ns = gyre__min(self->close_timeout_ns, self->stopping ? GYRE_SECOND : UINT64_MAX);
    self->progress = gyre_stream_progress(self->stream);
    gyre_timer_start(self->timer, timeout_ns, 0);
}

/* Ending. */

static void on_stream_closed(void *arg, const gyre_result *result)
{
    gyre__websocket *self = arg;
    /* A peer that has sent its close frame need not wait for the answer. */
    if (self->fault.status == 0 && result->status != -EPIPE && result->status != -ECONNRESET)
        self->fault.status = result->status;
    self->stream = NULL;
    gyre_timer_stop(self->timer);
    gyre_handle_release(self);
}

void gyre__ws_close_stream(gyre__websocket *self)
{
    if (self->closing_stream)
        return;
    self->closing_stream = true;
    gyre__ws_keep_messages(self);
    gyre_stream_close(self->stream, on_stream_closed, self);
}

static void end_output(gyre__websocket *self)
{
    self->output_ended = true;
    self->stalls = 0;
    gyre__subscriber_leave(&self->subscriber);
}

static void mark_input_ended(gyre__websocket *self, const gyre__ws_fault *fault)
{
    if (fault && self->fault.status == 0)
        self->fault = *fault;
    self->input_ended = true;
    gyre__ws_end_ping(self, NULL);
}

void gyre__ws_cut(gyre__websocket *self, int status, const char *cause)
{
    if (!self->stream)
        return;
    mark_input_ended(self, &(gyre__ws_fault){status, 0, cause});
    end_output(self);
    self->answered = true;
    gyre__ws_close_stream(self);
    gyre_stream_abort(self->stream);
    gyre__ws_advance(self);
}

void gyre__ws_begin_closing(gyre__websocket *self, unsigned code, const char *reason)
{
    if (self->output_ended)
        return;
    end_output(self);
    start_close_timer(self);
    char payload[GYRE__WS_CONTROL_LIMIT_BYTES] = {(char)(code >> 8), (char)code};
    size_t size = strnlen(reason, sizeof payload - 2);
    memcpy(payload + 2, reason, size);
    gyre__ws_send_control(self, GYRE__WS_CLOSE, payload, code == GYRE_WEBSOCKET_NO_CODE ? 0 : 2 + size);
}

static void on_server_closed(void *self, const gyre_result *result)
{
    if (result->count == 0 || gyre_read(((gyre__websocket *)self)->stream, NULL, on_server_closed, self) < 0)
        gyre__ws_close_stream(self);
}

/* The server closes the TCP connection first, so that it is the side that waits in TIME_WAIT. */
static bool waits_for_server(gyre__websocket *self)
{
    if (!self->is_client || self->fault.status < 0)
        return false;
    gyre__ws_keep_messages(self);
    if (!self->reading)
        self->reading = gyre_read(self->stream, NULL, on_server_closed, self) == 0;
    return self->reading;
}

void gyre__ws_answer_end(gyre__websocket *self)
{
    self->answered = true;
    gyre__ws_begin_closing(self, self->fault.code ?: self->peer_code, self->fault.cause ?: "");
    if (!self->closing_stream && gyre__list_empty(&self->queue) && !waits_for_server(self))
        gyre__ws_close_stream(self);
}

/*
 * While the owner holds the last message, the close frame waits for the next receive, so that the owner can still
 * reply.
 */
void gyre__ws_end_input(gyre__websocket *self, const gyre__ws_fault *fault)
{
    if (fault && fault->code == 0) {
        gyre__ws_cut(self, fault->status, fault->cause);
        return;
    }
    mark_input_ended(self, fault);
    if (self->lent.message.type && !self->output_ended)
        gyre_timer_start(self->timer, gyre__min(self->close_timeout_ns, GYRE_SECOND), 0);
    else
        gyre__ws_answer_end(self);
}

/* The timer. */

/* Counts the periods in a row in which the peer has taken none of its output. @return Whether any is pending. */
static bool note_stall(gyre__websocket *self)
{
    bool pending = gyre__ws_queued_bytes(self) > 0 || gyre__has_unacknowledged(self->stream);
    uint64_t progress = pending ? gyre_stream_progress(self->stream) : 0;
    self->stalls = pending && progress == self->progress ? self->stalls + 1 : 0;
    self->progress = progress;
    return pending;
}

/* A ping or its pong may be stuck behind messages, in either direction. Then the lack of a pong proves nothing. */
static void keep_alive(gyre__websocket *self)
{
    bool got_input = self->got_input;
    self->got_input = false;
    self->pinged &= !got_input;
    gyre_timer_start(self->timer, self->ping_interval_ns, 0);
    if (got_input && gyre__ws_queued_bytes(self) == 0) {
        self->stalls = 0;
    } else if (note_stall(self)) {
        if (self->stalls >= STALL_LIMIT)
            gyre__ws_cut(self, -ETIMEDOUT, "the peer has stopped reading");
    } else if (gyre_stream_write_status(self->stream) < 0) {
        gyre__ws_cut(self, -ECONNRESET, NULL);
    } else if (self->pinged && self->reading) {
        gyre__ws_cut(self, -ETIMEDOUT, "the peer did not answer a ping");
    } else {
        self->pinged = true;
        gyre__ws_send_control(self, GYRE__WS_PING, "", 0);
    }
}

/* The close frame may be behind messages that a slow peer is still taking. A closing stream has its own time limit. */
static void check_closing(gyre__websocket *self)
{
    bool pending = note_stall(self);
    if (pending && self->stalls < (self->stopping ? 1 : STALL_LIMIT))
        start_close_timer(self);
    else if (!pending && self->input_ended && !self->closing_stream)
        gyre__ws_close_stream(self);
    else if (!self->closing_stream || self->stopping)
        gyre__ws_cut(self, -ETIMEDOUT, "the peer did not finish the closing handshake");
}

static void on_timer(void *arg)
{
    gyre__websocket *self = arg;
    if (self->output_ended)
        check_closing(self);
    else if (self->input_ended)
        gyre__ws_answer_end(self);
    else
        keep_alive(self);
}

/* The handle. */

static void close_with(gyre__websocket *self, unsigned code)
{
    if (self->input_ended)
        gyre__ws_answer_end(self);
    else
        gyre__ws_begin_closing(self, code, "");
}

static void on_stop(void *arg, int status)
{
    (void)status;
    gyre__websocket *self = arg;
    self->stopping = true;
    close_with(self, GYRE_WEBSOCKET_GOING_AWAY);
    if (self->stream)
        start_close_timer(self);
}

static void on_close(void *arg)
{
    gyre__websocket *self = arg;
    self->closed = true;
    gyre__ws_release_message(self, &self->next);
    close_with(self, GYRE_WEBSOCKET_NORMAL);
    gyre__ws_advance(self);
}

/* A stream that is closing has its close frame queued, and an ending loop lets it finish. */
static void on_loop_end(void *arg)
{
    gyre__websocket *self = arg;
    if (!self->closing_stream)
        gyre__ws_cut(self, -ECANCELED, NULL);
}

static void on_destroy(void *arg)
{
    gyre__websocket *self = arg;
    gyre_subscription_destroy(self->stop);
    gyre_timer_destroy(self->timer);
    if (self->close_cb)
        self->close_cb(self->close_arg, &(gyre_result){.status = self->fault.status, .cause = self->fault.cause});
    gyre__ws_release_message(self, &self->lent);
    gyre_heap_free(self->parser.data);
    free(self->peer_reason);
}

const gyre_handle_type gyre__ws_type = {
    .name = "WebSocket", .close = on_close, .abort = on_loop_end, .destroy = on_destroy};

static int check_handshake(const gyre_websocket_handshake *handshake)
{
    unsigned bits = handshake->deflate_bits;
    if (bits != 0 && (bits < GYRE__WS_MIN_WINDOW_BITS || bits > GYRE__WS_MAX_WINDOW_BITS))
        return -EINVAL;
    return bits != 0 && !GYRE__WS_CAN_COMPRESS ? -EOPNOTSUPP : 0;
}

static int set_up(gyre__websocket *self, const gyre_websocket_handshake *handshake,
                  const gyre_websocket_options *options)
{
    self->loop = gyre_handle_loop(self);
    self->is_client = handshake->is_client;
    self->deflate_bits = (uint8_t)handshake->deflate_bits;
    self->parser = (gyre__ws_parser){.limit_bytes = options->message_limit_bytes ?: DEFAULT_MESSAGE_LIMIT_BYTES,
                                     .expects_mask = !self->is_client,
                                     .allows_compression = self->deflate_bits != 0};
    self->ping_interval_ns = options->ping_interval_ns ?: DEFAULT_PING_INTERVAL_SECONDS * GYRE_SECOND;
    self->close_timeout_ns = options->close_timeout_ns ?: DEFAULT_CLOSE_TIMEOUT_SECONDS * GYRE_SECOND;
    gyre__list_init(&self->queue);
    gyre__subscriber_init(&self->subscriber, &gyre__ws_subscriber_type);
    self->stopping = gyre_cancel_status(options->stop) < 0;
    int status = gyre_timer_create(self->loop, on_timer, self, &self->timer);
    if (status == 0 && options->stop && !self->stopping)
        status = gyre_subscription_create(options->stop, on_stop, self, &self->stop);
    return status;
}

static void start(gyre__websocket *self, gyre_stream *stream)
{
    self->stream = stream;
    gyre_handle_retain(self);
    gyre_timer_unref(self->timer);
    if (self->ping_interval_ns != UINT64_MAX)
        gyre_timer_start(self->timer, self->ping_interval_ns, 0);
    gyre__ws_advance(self);
    if (self->stopping)
        on_stop(self, 0);
}

int gyre_websocket_adopt(gyre_stream *stream, const gyre_websocket_handshake *handshake,
                         const gyre_websocket_options *given, gyre_websocket **socket)
{
    gyre_websocket_options options = given ? *given : (gyre_websocket_options){0};
    if (!handshake || !socket)
        return -EINVAL;
    const char *protocol = handshake->protocol ?: "";
    size_t protocol_bytes = strlen(protocol) + 1;
    void *state = NULL;
    /* The socket has its own limit, which lets one large message through. */
    int status = gyre__ws_check_options(&options) ?: check_handshake(handshake) ?: gyre_stream_set_write_limit(stream, UINT32_MAX);
    if (status == 0)
        status = gyre_handle_create(gyre_stream_loop(stream), &gyre__ws_type, sizeof(gyre__websocket) + protocol_bytes,
                                    &state);
    if (status != 0)
        return status;
    gyre__websocket *self = state;
    memcpy(self->protocol, protocol, protocol_bytes);
    status = set_up(self, handshake, &options);
    if (status < 0) {
        gyre_handle_destroy(self);
        return status;
    }
    start(self, stream);
    *socket = gyre_handle_of(self);
    return 0;
}

int gyre_websocket_shutdown(gyre_websocket *socket, unsigned code, const char *reason)
{
    reason = reason ?: "";
    size_t size = strlen(reason);
    if (!gyre__ws_is_close_code(code) || size > GYRE__WS_CONTROL_LIMIT_BYTES - 2 || !gyre__is_utf8(reason, size))
        return -EINVAL;
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self) ?: gyre__ws_check_output(self);
    if (status != 0)
        return status;
    gyre__ws_begin_closing(self, code, reason);
    if (self->input_ended)
        gyre__ws_answer_end(self);
    return 0;
}

int gyre_websocket_close(gyre_websocket *socket, gyre_cb *cb, void *arg)
{
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self);
    if (status != 0)
        return status;
    self->close_cb = cb;
    self->close_arg = arg;
    return gyre_handle_close(self, NULL, NULL);
}

int gyre_websocket_abort(gyre_websocket *socket)
{
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self);
    if (status != 0)
        return status;
    gyre__ws_release_message(self, &self->next);
    self->lends_again = false;
    gyre__ws_cut(self, -ECONNABORTED, NULL);
    return 0;
}

int gyre_websocket_close_code(const gyre_websocket *socket, const char **reason)
{
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self);
    if (reason)
        *reason = status == 0 && self->peer_reason ? self->peer_reason : "";
    if (status != 0)
        return status;
    return (int)self->peer_code ?: self->input_ended ? GYRE_WEBSOCKET_ABNORMAL : 0;
}

const char *gyre_websocket_protocol(const gyre_websocket *socket)
{
    gyre__websocket *self = NULL;
    return gyre__ws_state(socket, &self) == 0 ? self->protocol : "";
}

uint64_t gyre_websocket_queued_bytes(const gyre_websocket *socket)
{
    gyre__websocket *self = NULL;
    return gyre__ws_state(socket, &self) == 0 ? gyre__ws_queued_bytes(self) : 0;
}

static void release_result(const gyre_result *result)
{
    if (gyre_handle_is_open(result->data))
        gyre_websocket_close(result->data, NULL, NULL);
}

gyre_result gyre_result_of_websocket(gyre_websocket *socket)
{
    return (gyre_result){.data = socket, .release = release_result};
}
