/* A request's life on its stream, and the transport's functions. */
#include "http/h2/connection.h"

#include "http/body.h"
#include "http/dispatch.h"

void gyre__h2_close_request(gyre__h2_request *self, int status)
{
    if (self->closed)
        return;
    self->closed = true;
    if (!self->responded)
        gyre__http_fail(&self->base, status);
    if (self->output)
        gyre__h2_close_output(self);
    gyre__h2_wake(self);
}

/* The request may be freed before the reset is written, so nghttp2 forgets it now. */
void gyre__h2_reset(gyre__h2_request *self, int status)
{
    gyre__h2_connection *connection = self->connection;
    if (self->closed)
        return;
    nghttp2_session_set_stream_user_data(connection->session, self->id, NULL);
    gyre__h2_close_request(self, status);
    uint32_t code = self->responded ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR;
    if (nghttp2_submit_rst_stream(connection->session, NGHTTP2_FLAG_NONE, self->id, code) < 0)
        gyre__h2_fail(connection, -ENOMEM);
}

static void destroy(gyre__h2_request *self)
{
    gyre_http_request *request = &self->base;
    if (request->failure)
        request->body_bytes = gyre__min(request->body_bytes, self->sent_bytes);
    if (self->dispatched)
        gyre__http_log(request);
    if (self->output)
        gyre__h2_close_output(self);
    gyre__h2_drop_input(self);
    gyre__unlink(&self->link);
    gyre__unlink(&self->woken_link);
    self->connection->request_count--;
    gyre_loop *loop = request->loop;
    gyre__http_request_clear(request);
    gyre_memory_free(loop, self);
}

void gyre__h2_tend(gyre__h2_request *self)
{
    gyre_http_request *request = &self->base;
    if (!self->dispatched && !self->closed) {
        self->dispatched = true;
        gyre__http_dispatch(request, self->refusal);
    }
    if (!request->body_complete)
        gyre__h2_tend_input(self);
    /* The handler may end the request inside this call. */
    if (!request->ended && request->failure && request->token)
        gyre_cancel_fire(request->token);
    if (self->closed && (self->finished || !self->dispatched) && self->callbacks == 0)
        destroy(self);
}

static int open_output(gyre__h2_request *self)
{
    int status = gyre__h2_open_output(self);
    if (status == 0 && self->base.write_limit_bytes)
        status = gyre_stream_set_write_limit(self->output, self->base.write_limit_bytes);
    return status;
}

static int write_bytes(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    return open_output(self) ?: gyre_write(self->output, data, size, cancel, cb, arg);
}

static int write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    return open_output(self) ?: gyre_write_file(self->output, file, offset, size, cancel, cb, arg);
}

static void on_shut_down(void *arg, const gyre_result *result)
{
    gyre__h2_request *self = arg;
    self->callbacks--;
    if (result->status < 0)
        gyre__h2_reset(self, result->status);
    gyre__h2_wake(self);
}

static int finish(gyre_http_request *request)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    self->finished = true;
    if (!self->closed && !self->output_ends && !self->is_tunnel) {
        int status = self->output ? gyre_shutdown(self->output, NULL, on_shut_down, self) : 0;
        self->callbacks += self->output && status == 0;
        self->output_ends = !self->output;
        if (status < 0)
            gyre__h2_reset(self, status);
        else if (!self->output)
            gyre__h2_offer(self, 0);
    }
    gyre__h2_wake(self);
    return request->streamed ? request->failure : 0;
}

static void abort_request(gyre_http_request *request, int status)
{
    gyre__h2_reset(gyre__h2_request_of(request), status);
}

static void want_body(gyre_http_request *request)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    if (request->awaits_continue && request->body_wanted && !request->status && !request->failure) {
        request->awaits_continue = false;
        if (gyre__h2_send_continue(self) < 0)
            gyre__h2_reset(self, -ENOMEM);
    }
    gyre__h2_wake(self);
}

/* HTTP/2 has no Upgrade. CONNECT makes a tunnel of its own stream, and the connection goes on. */
static int upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    gyre_op *op = NULL;
    int status =
        !protocol && request->is_connect ? gyre_op_begin(request->loop, 0, NULL, cancel, cb, arg, &op) : -EPROTO;
    if (status != 0)
        return status;
    request->status = 200;
    request->sends_body = true;
    status = request->failure ?: gyre__h2_open_output(self) ?: gyre__h2_send_head(request, GYRE_HTTP_UNKNOWN_SIZE, NULL);
    if (status < 0)
        gyre__h2_reset(self, status);
    self->is_tunnel = !self->closed;
    request->body_complete = false; /* A tunnel learns of the end of its input by reading. */
    gyre_op_complete(op,
                     self->is_tunnel ? gyre_result_of_stream(self->output) : (gyre_result){.status = request->failure});
    return 0;
}

static gyre_stream *stream_of(const gyre_http_request *request)
{
    return gyre__h2_request_of(request)->connection->stream;
}

/* The kernel is asked once for each connection. */
static int peer(const gyre_http_request *request, gyre_address *address)
{
    gyre__h2_connection *connection = gyre__h2_request_of(request)->connection;
    int status = connection->has_peer ? 0
                 : connection->stream ? gyre_stream_peer_address(connection->stream, &connection->peer)
                                      : -ENOTCONN;
    connection->has_peer = status == 0;
    if (status == 0)
        *address = connection->peer;
    return status;
}

const gyre__http_transport gyre__h2_transport = {
    .send_head = gyre__h2_send_head,
    .write = write_bytes,
    .write_file = write_file,
    .finish = finish,
    .abort = abort_request,
    .want_body = want_body,
    .upgrade = upgrade,
    .peer = peer,
    .stream = stream_of,
};
