/* Sending: messages, control frames and pings. What cannot be written at once goes to queue.c. */
#include "http/websocket/send.h"

#include <string.h>
#include <sys/random.h>

enum {
    /* A send's callback waits until no more than this is queued. */
    BACKPRESSURE_BYTES = 256 << 10,
    MASKED_PIECE_BYTES = 4096,
    /* getrandom() never returns less than was asked for, up to this size. */
    MASK_BATCH_BYTES = 256,
};

typedef struct sending {
    gyre__websocket *socket;
    gyre_cb *cb;
    void *arg;
} sending;

typedef struct ping {
    gyre__websocket *socket;
    uint64_t sent_ns; /* This is also the payload. */
} ping;

uint64_t gyre__ws_queued_bytes(const gyre__websocket *self)
{
    return self->queue_bytes + (self->stream ? gyre_stream_queued_bytes(self->stream) : 0);
}

int gyre__ws_check_output(const gyre__websocket *self)
{
    return self->output_ended ? self->fault.status ?: -EPIPE : 0;
}

/* Writing to the stream. */

inline int gyre__ws_next_mask(uint32_t *mask)
{
    static _Thread_local uint32_t masks[MASK_BATCH_BYTES / sizeof(uint32_t)];
    static _Thread_local size_t left;
    if (left == 0 && getrandom(masks, sizeof masks, GRND_INSECURE) < 0)
        return -errno;
    left = (left ?: GYRE__COUNT(masks)) - 1;
    *mask = masks[left];
    return 0;
}

__attribute__((noinline)) static int write_masked(gyre_stream *stream, unsigned kind, const char *data, size_t size)
{
    char piece[GYRE__WS_HEADER_LIMIT_BYTES + MASKED_PIECE_BYTES];
    uint32_t mask = 0;
    int status = gyre__ws_next_mask(&mask);
    char *at = gyre__ws_put_mask(piece, gyre__ws_put_header(piece, kind, size), mask);
    for (size_t done = 0; status == 0 && (at > piece || done < size); at = piece) {
        size_t part = gyre__min(size - done, MASKED_PIECE_BYTES);
        mask = gyre__ws_copy_masked(at, data + done, part, mask);
        status = gyre_write(stream, piece, (size_t)(at - piece) + part, NULL, NULL, NULL);
        done += part;
    }
    return status;
}

static inline int write_frame(gyre__websocket *self, unsigned kind, const char *data, size_t size)
{
    if (self->is_client)
        return write_masked(self->stream, kind, data, size);
    char header[GYRE__WS_HEADER_LIMIT_BYTES];
    struct iovec pieces[] = {{header, (size_t)(gyre__ws_put_header(header, kind, size) - header)},
                             {(char *)data, size}};
    return gyre_writev(self->stream, pieces, GYRE__COUNT(pieces), NULL, NULL, NULL);
}

/*
 * After the stream has failed to write, the peer's last frames may still be unread, and its close frame among them. So
 * the reading side goes on, and finds either those frames or the failure.
 */
inline int gyre__ws_settle(gyre__websocket *self, int status)
{
    if (status < 0 && status != -EPIPE && status != -ECONNRESET)
        gyre__ws_cut(self, status, status == -ENOBUFS ? "the peer fell too far behind" : NULL);
    return status;
}

/* A stream that has reported a failed write to a callback does not report it to the reader too. */
void gyre__ws_check_stream(gyre__websocket *self)
{
    if (!self->closing_stream)
        gyre__ws_settle(self, gyre_stream_write_status(self->stream));
}

static int check_queue_limit(const gyre__websocket *self)
{
    return gyre__ws_queued_bytes(self) > GYRE_WEBSOCKET_QUEUE_LIMIT_BYTES ? -ENOBUFS : 0;
}

/* Messages and control frames. */

/* The send's callback takes the drain's place among the loop's callbacks, so that no later send's overtakes it. */
static void on_drained(void *op, const gyre_result *result)
{
    gyre_op_complete_next(op, (gyre_result){.status = result->status});
}

inline int gyre__ws_finish_send(gyre__websocket *self, gyre_op *op)
{
    if (gyre_stream_queued_bytes(self->stream) > BACKPRESSURE_BYTES)
        return gyre_drain(self->stream, BACKPRESSURE_BYTES, gyre_op_token(op), on_drained, op);
    gyre_op_complete(op, (gyre_result){0});
    return 0;
}

void gyre__ws_send_control(gyre__websocket *self, unsigned opcode, const char *data, size_t size)
{
    if (opcode == GYRE__WS_CLOSE && !gyre__list_empty(&self->queue))
        gyre__ws_settle(self, gyre__ws_enqueue_copy(self, opcode, data, size, NULL));
    else if (opcode == GYRE__WS_CLOSE)
        gyre__ws_settle(self, write_frame(self, opcode, data, size));
    else if (!self->output_ended)
        gyre__ws_settle(self, check_queue_limit(self) ?: write_frame(self, opcode, data, size));
}

static bool must_queue(const gyre__websocket *self, size_t size)
{
    return gyre__ws_compresses(self, size) || !gyre__list_empty(&self->queue);
}

static inline int send_message(gyre__websocket *self, unsigned opcode, const char *data, size_t size, gyre_op *op)
{
    if (must_queue(self, size))
        return gyre__ws_enqueue_copy(self, opcode, data, size, op);
    int status = write_frame(self, opcode, data, size);
    return status < 0 || !op ? status : gyre__ws_finish_send(self, op);
}

static void on_sent_at_once(void *arg)
{
    static const gyre_result success;
    gyre__websocket *self = arg;
    self->sends--;
    self->send_cb(self->send_arg, &success);
}

/* A send's callback must not overtake an earlier one's. */
static bool may_call_back_at_once(const gyre__websocket *self, size_t size)
{
    return self->sends == 0 && self->early_callbacks > 0 && !must_queue(self, size) &&
           gyre_stream_queued_bytes(self->stream) + GYRE__WS_HEADER_LIMIT_BYTES + size <= BACKPRESSURE_BYTES;
}

static int send_at_once(gyre__websocket *self, unsigned opcode, const char *data, size_t size, gyre_cb *cb, void *arg)
{
    int status = write_frame(self, opcode, data, size) ?: gyre_call_next(self->loop, on_sent_at_once, self);
    if (status < 0)
        return gyre__ws_settle(self, status);
    self->sends++;
    self->early_callbacks--;
    self->send_cb = cb;
    self->send_arg = arg;
    return 0;
}

static void on_sent(void *arg, const gyre_result *result)
{
    sending done = *(sending *)arg;
    gyre_memory_free(done.socket->loop, arg);
    done.socket->sends--;
    if (result->status < 0)
        gyre__ws_check_stream(done.socket);
    if (done.cb)
        done.cb(done.arg, result);
}

__attribute__((noinline)) static int send_and_wait(gyre__websocket *self, unsigned opcode, const char *data,
                                                   size_t size, gyre_cancel *cancel, sending wait)
{
    sending *copy = gyre_memory_alloc(self->loop, sizeof *copy);
    gyre_op *op = NULL;
    int status = copy ? gyre_op_begin(self->loop, 0, NULL, cancel, on_sent, copy, &op) : -ENOMEM;
    if (status == 0) {
        *copy = wait;
        self->sends++;
        status = gyre__ws_settle(self, check_queue_limit(self) ?: send_message(self, opcode, data, size, op));
        if (status == 0)
            return 0;
        self->sends--;
        gyre_op_abandon(op);
    }
    gyre_memory_free(self->loop, copy);
    return status;
}

int gyre_websocket_send(gyre_websocket *socket, gyre_message_type type, const void *data, size_t size,
                        gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self);
    if (status == 0)
        status = gyre__ws_check_message(type, data, size, GYRE_WEBSOCKET_MESSAGE_LIMIT_BYTES);
    if (status == 0)
        status = gyre__ws_check_output(self);
    if (status != 0)
        return status;
    if (cb && may_call_back_at_once(self, size))
        return gyre_cancel_status(cancel) ?: send_at_once(self, type, data ?: "", size, cb, arg);
    if (cb || cancel)
        return send_and_wait(self, type, data ?: "", size, cancel, (sending){self, cb, arg});
    return gyre__ws_settle(self, check_queue_limit(self) ?: send_message(self, type, data ?: "", size, NULL));
}

static void complete_ping(gyre__websocket *self, gyre_result result)
{
    gyre_op_complete(self->ping, result);
    self->ping = NULL;
}

void gyre__ws_end_ping(gyre__websocket *self, const gyre__ws_item *pong)
{
    if (!self->ping)
        return;
    uint64_t sent_ns = ((ping *)gyre_op_state(self->ping))->sent_ns;
    if (!pong)
        complete_ping(self, (gyre_result){.status = self->fault.status ?: -EPIPE, .cause = self->fault.cause});
    else if (pong->size == sizeof sent_ns && memcmp(pong->data, &sent_ns, sizeof sent_ns) == 0)
        complete_ping(self, (gyre_result){.count = gyre_now_ns() - sent_ns});
}

static void on_ping_cancelled(gyre_op *op, int status)
{
    complete_ping(((ping *)gyre_op_state(op))->socket, (gyre_result){.status = status});
}

int gyre_websocket_ping(gyre_websocket *socket, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__websocket *self = NULL;
    int status = gyre__ws_state(socket, &self);
    if (status == 0)
        status = self->ping ? -EBUSY : self->input_ended ? self->fault.status ?: -EPIPE : gyre__ws_check_output(self);
    if (status == 0)
        status = gyre_op_begin(self->loop, sizeof(ping), on_ping_cancelled, cancel, cb, arg, &self->ping);
    if (status != 0)
        return status;
    ping *state = gyre_op_state(self->ping);
    *state = (ping){self, gyre_now_ns()};
    gyre__ws_send_control(self, GYRE__WS_PING, (char *)&state->sent_ns, sizeof state->sent_ns);
    return 0;
}

/* The socket as a topic's subscriber. */

static uint64_t subscriber_queued_bytes(const gyre__subscriber *subscriber)
{
    return gyre__ws_queued_bytes(GYRE__OWNER(subscriber, gyre__websocket, subscriber));
}

static void subscriber_send(gyre__subscriber *subscriber, gyre__block *block, size_t offset)
{
    gyre__websocket *self = GYRE__OWNER(subscriber, gyre__websocket, subscriber);
    gyre__ws_settle(self, gyre__ws_send_block(self, block, offset));
}

static void subscriber_drop(gyre__subscriber *subscriber, int status)
{
    gyre__ws_settle(GYRE__OWNER(subscriber, gyre__websocket, subscriber), status);
}

const gyre__subscriber_type gyre__ws_subscriber_type = {GYRE__FORMAT_FRAMES, subscriber_queued_bytes, subscriber_send,
                                                        subscriber_drop};
