/* An exchange as a stream: writes are the request's body, and reads are the response's. */
#include "http/client/client.h"

#include <gyre/driver.h>

enum {
    /* This much is taken before it is read, so that a short response frees its connection and ends a refused upload. */
    READ_AHEAD_BYTES = 64 << 10
};

typedef struct exchange_stream {
    gyre_stream *stream;
    gyre__exchange *exchange; /* NULL once it has called back. */
    gyre_result outcome;      /* The result that it called back with. */
    gyre_http_response *response;
    gyre_op *head_wait;
    gyre__span trailers;
    size_t ahead_bytes, sending_bytes;
    bool takes_trailers;
    bool sending;  /* A send or the shutdown has yet to complete. */
    bool sent_all; /* The request's body has left, or is not the stream's to write. */
    bool received_all, closing;
} exchange_stream;

static const gyre_stream_driver driver;

static exchange_stream *state_of(gyre_stream *stream)
{
    return gyre_stream_state(stream, &driver);
}

static void end_head_wait(exchange_stream *self, gyre_result result)
{
    if (self->head_wait)
        gyre_op_complete(self->head_wait, result);
    self->head_wait = NULL;
}

static int take_head(gyre__exchange *exchange, gyre_http_response *response)
{
    exchange_stream *self = exchange->owner_state;
    self->response = response;
    end_head_wait(self, (gyre_result){.data = response});
    return 0;
}

static int take_body(gyre__exchange *exchange, gyre__span content, bool last)
{
    exchange_stream *self = exchange->owner_state;
    self->ahead_bytes += content.size;
    self->received_all = last;
    if (content.size > 0)
        gyre_stream_deliver(self->stream, content.data, content.size);
    if (last)
        gyre_stream_deliver_end(self->stream, 0);
    return self->ahead_bytes < READ_AHEAD_BYTES;
}

static void answer_send(exchange_stream *self, int status)
{
    self->sending = false;
    gyre_stream_sent(self->stream, status, status == 0 ? self->sending_bytes : 0);
}

static void on_sent(gyre__exchange *exchange)
{
    exchange_stream *self = exchange->owner_state;
    self->sent_all = exchange->upload.last;
    answer_send(self, 0);
}

static void finish_closing(exchange_stream *self)
{
    int status = self->response ? 0 : self->outcome.status;
    gyre__response_free(self->response);
    gyre_memory_free(gyre_stream_loop(self->stream), self->trailers.data);
    gyre_stream_closed(self->stream, status);
}

static void on_exchange_ended(void *arg, const gyre_result *result)
{
    exchange_stream *self = arg;
    self->exchange = NULL;
    self->outcome = *result;
    end_head_wait(self, *result);
    if (self->closing) {
        finish_closing(self);
        return;
    }
    if (!self->received_all)
        gyre_stream_deliver_end(self->stream, result->status);
    if (self->sending)
        answer_send(self, result->status ?: -EPIPE);
}

static void stop(exchange_stream *self, int status, const char *cause)
{
    if (self->exchange)
        gyre__exchange_interrupt(self->exchange, status, cause);
}

static void receive(gyre_stream *stream)
{
    exchange_stream *self = state_of(stream);
    self->ahead_bytes = 0;
    if (self->exchange)
        gyre__exchange_want(self->exchange);
}

static void send_piece(exchange_stream *self, gyre__span piece, bool last)
{
    self->sending = true;
    self->sending_bytes = piece.size;
    if (self->sent_all || !self->exchange) {
        answer_send(self, !self->sent_all ? self->outcome.status ?: -EPIPE : last ? 0 : -EMSGSIZE);
        return;
    }
    self->exchange->upload.trailers = self->trailers;
    int status = gyre__exchange_send(self->exchange, piece, last);
    if (status < 0)
        stop(self, status, "the request's body is not of the size that the call gave");
}

static void send_first_piece(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    while (count > 1 && pieces->iov_len == 0) {
        pieces++;
        count--;
    }
    send_piece(state_of(stream), (gyre__span){pieces->iov_base, pieces->iov_len}, false);
}

static void end_body(gyre_stream *stream)
{
    send_piece(state_of(stream), (gyre__span){0}, true);
}

static void interrupt(gyre_stream *stream)
{
    stop(state_of(stream), -ECANCELED, NULL);
}

static void abort_exchange(gyre_stream *stream)
{
    stop(state_of(stream), -ECONNABORTED, NULL);
}

static void close_exchange(gyre_stream *stream)
{
    exchange_stream *self = state_of(stream);
    self->closing = true;
    if (self->exchange)
        abort_exchange(stream);
    else
        finish_closing(self);
}

static const char *explain(gyre_stream *stream)
{
    return state_of(stream)->outcome.cause;
}

static const gyre_stream_driver driver = {.receive = receive,
                                          .send = send_first_piece,
                                          .shutdown = end_body,
                                          .interrupt = interrupt,
                                          .abort = abort_exchange,
                                          .close = close_exchange,
                                          .explain = explain};

static const gyre__exchange_owner owner = {take_head, take_body, on_sent};

int gyre_http_open(gyre_http_client *handle, const gyre_http_call *call, gyre_cancel *cancel, gyre_stream **out)
{
    gyre__plan plan;
    gyre__client *client = NULL;
    gyre_stream *stream = NULL;
    int status = gyre__client_of(handle, &client) ?: gyre__request_check(call, &plan);
    if (status == 0)
        status = out && !call->upgrade ? gyre_stream_create(client->loop, &driver, sizeof(exchange_stream), &stream)
                                       : -EINVAL;
    if (status != 0)
        return status;
    exchange_stream *self = state_of(stream);
    self->stream = stream;
    self->sent_all = call->body || call->body_bytes == 0;
    self->takes_trailers = call->body_bytes == GYRE_HTTP_UNKNOWN_SIZE;
    gyre__exchange *exchange = NULL;
    status = gyre__exchange_start(client, &plan, &owner, self, cancel, on_exchange_ended, self, &exchange);
    if (status < 0) {
        gyre_stream_close(stream, NULL, NULL);
        return status;
    }
    self->exchange = exchange;
    *out = stream;
    return 0;
}

static int check_stream(gyre_stream *stream, exchange_stream **self)
{
    int status = gyre_stream_retain(stream);
    if (status < 0)
        return status;
    *self = state_of(stream);
    gyre_stream_release(stream);
    return *self ? 0 : -EINVAL;
}

static void on_head_wait_cancelled(gyre_op *op, int status)
{
    end_head_wait(*(exchange_stream **)gyre_op_state(op), (gyre_result){.status = status});
}

int gyre_http_stream_head(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    exchange_stream *self = NULL;
    int status = check_stream(stream, &self);
    if (status != 0 || self->head_wait)
        return status ?: -EBUSY;
    status = gyre_op_begin(gyre_stream_loop(stream), sizeof(exchange_stream *), on_head_wait_cancelled, cancel, cb, arg,
                           &self->head_wait);
    if (status < 0)
        return status;
    *(exchange_stream **)gyre_op_state(self->head_wait) = self;
    if (self->response || !self->exchange)
        end_head_wait(self, self->response ? (gyre_result){.data = self->response} : self->outcome);
    return 0;
}

int gyre_http_stream_add_trailer(gyre_stream *stream, const char *name, const char *value)
{
    exchange_stream *self = NULL;
    int status = check_stream(stream, &self);
    if (status != 0 || !self->takes_trailers)
        return status ?: -EINVAL;
    if (self->sent_all || (self->exchange && self->exchange->upload.last))
        return -EALREADY;
    return gyre__request_add_trailer(gyre_stream_loop(stream), &self->trailers, name, value);
}
