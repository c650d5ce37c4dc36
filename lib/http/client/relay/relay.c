/* Relaying a server's request. Each body moves one piece at a time, so the slower side sets the pace. */
#include "http/client/decoder.h"
#include "http/client/relay/forward.h"
#include "http/client/relay/tunnel.h"
#include "http/request.h"

#include <stdlib.h>

enum {
    COPIED_LIMIT_BYTES = 16 << 10,
    HEAD_LIMIT_BYTES = 64 << 10, /* As for gyre_http_add_header(). */
};

typedef struct relay {
    gyre_op *op;
    gyre_http_request *request; /* NULL once it has been ended. */
    gyre__exchange *exchange;   /* NULL once it has called back. */
    gyre_http_response *response;
    const void *loan; /* What the pending write borrows. */
    gyre__span trailers;
    gyre__tunnel_ending tunnel_ending;
    gyre_subscription *stopping;
    gyre_result outcome;
    unsigned pending_count; /* Of callbacks. */
    bool begun, sized, received_all;
    const char *own_names, *prefix; /* These three are copies from the options, for trailers and Location. */
    char to[];
} relay;

static void fail(relay *self, int status, const char *cause)
{
    if (self->outcome.status == 0)
        self->outcome = (gyre_result){status, .cause = cause};
}

static void count_callback(relay *self)
{
    if (--self->pending_count > 0)
        return;
    gyre__response_free(self->response);
    gyre_memory_free(gyre_op_loop(self->op), self->trailers.data);
    gyre_op_complete(self->op, self->outcome);
}

static void stop(relay *self, int status)
{
    fail(self, status, NULL);
    if (self->exchange)
        gyre__exchange_interrupt(self->exchange, status, NULL);
}

/* Trailers that may not be sent are left out. */
static int add_request_trailer(void *arg, const gyre_http_field *trailer)
{
    relay *self = arg;
    int status = gyre__request_add_trailer(gyre_op_loop(self->op), &self->trailers, trailer->name, trailer->value);
    return status == -EINVAL ? 0 : status;
}

static int take_request_trailers(relay *self)
{
    size_t count = 0;
    const gyre_http_field *items = gyre_http_trailers(self->request, &count);
    gyre__http_fields headers = gyre__http_headers_of(self->request), trailers = gyre__http_fields_of(items, count);
    int status = gyre__forward_trailers(&headers, &trailers, self->own_names, add_request_trailer, self);
    self->exchange->upload.trailers = self->trailers;
    return status;
}

static void on_request_body(void *arg, const gyre_result *result)
{
    relay *self = arg;
    if (self->exchange) {
        int status = result->status ?: result->count == 0 ? take_request_trailers(self) : 0;
        status =
            status
                ?: gyre__exchange_send(self->exchange, (gyre__span){result->data, result->count}, result->count == 0);
        if (status < 0)
            stop(self, status);
    }
    count_callback(self);
}

static void read_request_body(gyre__exchange *exchange)
{
    relay *self = exchange->owner_state;
    if (exchange->upload.last)
        return;
    int status = gyre_http_read(self->request, NULL, on_request_body, self);
    self->pending_count += status == 0;
    if (status < 0)
        stop(self, status);
}

/* This comes before any header is added, so that a 502 has none of the upstream's. */
static bool can_be_sent(const gyre_http_response *response)
{
    size_t size = 0;
    for (const gyre_http_field *field = response->headers; field < response->headers + response->header_count;
         field++) {
        if (!gyre__http_is_name(field->name) || !gyre__http_is_value(field->value))
            return false;
        size += field->name_bytes + field->value_bytes + strlen(": \r\n");
    }
    return response->status <= 599 && size <= HEAD_LIMIT_BYTES;
}

static bool switches_as_asked(const gyre_http_request *request, const gyre_http_response *response)
{
    gyre__http_fields fields = gyre__http_headers_of(request);
    const char *protocol = gyre_http_response_header(response, "upgrade");
    return protocol && gyre__http_lists(&fields, "upgrade", protocol);
}

/* HTTP/1.1 has trailers only after a body of unknown size. */
static uint64_t size_to_declare(const gyre__response_parser *parser)
{
    const gyre_http_response *response = parser->response;
    if (parser->answers_head) {
        const char *length = gyre_http_response_header(response, "content-length");
        return length && gyre__is_digit(*length) ? strtoull(length, NULL, 10) : GYRE_HTTP_UNKNOWN_SIZE;
    }
    bool has_trailers = response->protocol == GYRE_HTTP_2 &&
                        (response->trailer_count > 0 || gyre_http_response_header(response, "trailer"));
    return parser->framing == GYRE__BODY_OF_LENGTH && !has_trailers ? parser->declared_bytes : GYRE_HTTP_UNKNOWN_SIZE;
}

/* A client of an event stream drops a partial event and reconnects. A compressed stream that lacks its end is cut. */
static bool can_end_cleanly(const relay *self)
{
    return !gyre_http_response_header(self->response, "content-encoding");
}

static void on_server_stop(void *arg, int status)
{
    (void)status;
    relay *self = arg;
    self->received_all |= can_end_cleanly(self);
    gyre__exchange_interrupt(self->exchange, -ECANCELED, NULL);
}

/* Events that answer a POST, or have a size, come to an end of their own. */
static bool is_endless(const relay *self)
{
    const char *type = gyre_http_response_header(self->response, "content-type");
    return !self->sized && type && gyre__starts_with(type, "text/event-stream") &&
           strcmp(gyre_http_method(self->request), "GET") == 0;
}

/* Only the upstream could end its compressed data, so an endless response is passed on decompressed. */
static int decompress_if_allowed(relay *self)
{
    gyre__http_fields fields = gyre__http_fields_of(self->response->headers, self->response->header_count);
    if (self->exchange->parser.complete || gyre__http_lists(&fields, "cache-control", "no-transform"))
        return 0;
    return gyre__decoder_create(self->exchange, UINT64_MAX);
}

static int begin_response(relay *self, uint64_t size)
{
    self->sized = size != GYRE_HTTP_UNKNOWN_SIZE;
    bool endless = is_endless(self);
    int status = endless ? decompress_if_allowed(self) : 0;
    if (status < 0)
        return status;
    self->begun = true;
    status = gyre__forward_response(self->request, self->response, self->to, self->prefix)
                 ?: gyre_http_begin(self->request, self->response->status, size);
    if (status < 0 || !endless)
        return status;
    gyre_cancel *stop_token = gyre_http_stop_token(self->request);
    if (gyre_cancel_status(stop_token) == 0)
        return gyre_subscription_create(stop_token, on_server_stop, self, &self->stopping);
    self->received_all = can_end_cleanly(self);
    return -ECANCELED;
}

/* A response that is only a head is sent whole at the end. gRPC reports its errors in one, and needs it in one frame.
 */
static int take_head(gyre__exchange *exchange, gyre_http_response *response)
{
    relay *self = exchange->owner_state;
    gyre__response_parser *parser = &exchange->parser;
    self->response = response;
    if (!can_be_sent(response))
        return gyre__response_refuse(parser, -EBADMSG, "the response's status or headers cannot be passed on");
    if (response->status == 101 && !switches_as_asked(self->request, response))
        return gyre__response_refuse(parser, -EBADMSG, "the server's 101 names no protocol that was asked for");
    if (parser->complete && !parser->answers_head && response->trailer_count == 0)
        return 0;
    return begin_response(self, size_to_declare(parser));
}

static void on_written(void *arg, const gyre_result *result)
{
    relay *self = arg;
    gyre_buffer_release(gyre_op_loop(self->op), self->loan);
    if (result->status < 0)
        stop(self, result->status);
    else if (self->exchange)
        gyre__exchange_want(self->exchange);
    count_callback(self);
}

static int write_response_body(relay *self, gyre__span content, bool last)
{
    if (last && content.size <= COPIED_LIMIT_BYTES)
        return content.size > 0 ? gyre_http_write(self->request, content.data, content.size, NULL, NULL, NULL) : 0;
    int status = gyre_http_write(self->request, content.data, content.size, gyre_op_token(self->op), on_written, self);
    if (status == 0) {
        self->pending_count++;
        self->loan = content.data;
        gyre_buffer_retain(gyre_op_loop(self->op), content.data);
    }
    return status;
}

/*
 * A client whose body is of unknown size may wait for the end of the response before it ends its request, as in gRPC,
 * so that end must not wait for the upload. Nor may an HTTP/2 response that is only a head: after a 204, Node.js
 * neither reads the rest of the body nor resets the stream.
 */
static int take_body(gyre__exchange *exchange, gyre__span content, bool last)
{
    relay *self = exchange->owner_state;
    int status = write_response_body(self, content, last);
    self->received_all = last && status == 0;
    bool is_open_ended = gyre_http_body_size(self->request) == GYRE_HTTP_UNKNOWN_SIZE;
    bool end_is_awaited = self->begun ? !self->sized && is_open_ended : self->response->protocol == GYRE_HTTP_2;
    return self->received_all && end_is_awaited && !exchange->upload.last ? -ECANCELED : status;
}

static void on_tunnel_ended(void *arg, const gyre_result *result)
{
    fail(arg, result->status, NULL);
    count_callback(arg);
}

static void on_upgraded(void *arg, const gyre_result *result)
{
    relay *self = arg;
    int status = result->status;
    if (status == 0) {
        status = gyre__tunnel(result->stream, self->response->stream, self->tunnel_ending, gyre_op_token(self->op),
                              on_tunnel_ended, self);
        self->response->stream = NULL;
    } else {
        gyre_stream_abort(self->response->stream);
    }
    if (status < 0)
        on_tunnel_ended(self, &(gyre_result){.status = status});
}

static int send_head_alone(relay *self, gyre_http_request *request)
{
    const gyre_http_response *response = self->response;
    int status = gyre__forward_response(request, response, self->to, self->prefix);
    if (status < 0) {
        gyre_http_end(request);
        return status;
    }
    if (!response->stream)
        return gyre_http_respond(request, response->status, NULL, 0);
    const char *protocol = gyre_http_response_header(response, "upgrade");
    self->tunnel_ending.stop = gyre_http_stop_token(request);
    status = gyre_http_upgrade(request, protocol, gyre_op_token(self->op), on_upgraded, self);
    self->pending_count += status == 0;
    return status;
}

/* Trailers that the client's protocol cannot carry are left out. */
static int add_response_trailer(void *request, const gyre_http_field *trailer)
{
    int status = gyre_http_add_trailer(request, trailer->name, trailer->value);
    return status == -ENOMEM || status == -ENOBUFS ? status : 0;
}

static int end_response(const gyre_http_response *response, gyre_http_request *request)
{
    gyre__http_fields headers = gyre__http_fields_of(response->headers, response->header_count);
    gyre__http_fields trailers = gyre__http_fields_of(response->trailers, response->trailer_count);
    int status = gyre__forward_trailers(&headers, &trailers, "", add_response_trailer, request);
    if (status == 0)
        return gyre_http_end(request);
    gyre_http_abort(request);
    return status;
}

static void respond_with_error(gyre_http_request *request, int status)
{
    gyre_http_respond_status(request, status == -ETIMEDOUT ? 504 : status == -ENOBUFS || status == -EBADF ? 503 : 502);
}

static void on_exchange_ended(void *arg, const gyre_result *result)
{
    relay *self = arg;
    gyre_http_request *request = self->request;
    self->exchange = NULL;
    self->request = NULL;
    if (self->stopping)
        gyre_subscription_destroy(self->stopping);
    if (self->received_all && self->outcome.status == 0 &&
        (self->begun || self->response->status != 101 || self->response->stream)) {
        fail(self, self->begun ? end_response(self->response, request) : send_head_alone(self, request), NULL);
    } else {
        fail(self, result->status, result->cause);
        if (self->begun)
            gyre_http_abort(request);
        else
            respond_with_error(request, self->outcome.status);
    }
    count_callback(self);
}

static const gyre__exchange_owner owner = {take_head, take_body, read_request_body};

/* The operation's token fires with the caller's, and when the request's client leaves. */
static int begin(gyre__client *client, gyre_http_request *request, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg, gyre_op **op)
{
    gyre_cancel *leaving = gyre_http_token(request), *both = NULL;
    if (!leaving || !cancel || cancel == leaving)
        return leaving ? gyre_op_begin(client->loop, state_bytes, NULL, leaving, cb, arg, op) : -ENOMEM;
    int status = gyre_cancel_create(client->loop, cancel, &both);
    if (status < 0)
        return status;
    status = gyre_cancel_join(both, leaving) ?: gyre_op_begin(client->loop, state_bytes, NULL, both, cb, arg, op);
    gyre_cancel_destroy(both);
    return status;
}

/* The options have not been checked yet, so a name may be missing. */
static const char *own_name(const gyre_http_relay_options *options, size_t index)
{
    return options->headers && options->headers[index].name ? options->headers[index].name : "";
}

static size_t size_of_state(const gyre_http_relay_options *options)
{
    size_t size = sizeof(relay) + strlen(options->to) + strlen(options->strip_prefix ?: "") + 3;
    for (size_t i = 0; i < options->header_count; i++)
        size += strlen(own_name(options, i)) + 1;
    return size;
}

static void copy_options(relay *self, const gyre_http_relay_options *options)
{
    char *at = stpcpy(self->to, options->to) + 1;
    self->prefix = at;
    at = stpcpy(at, options->strip_prefix ?: "") + 1;
    self->own_names = at;
    for (size_t i = 0; i < options->header_count; i++)
        at = stpcpy(at, own_name(options, i)) + 1;
    *at = '\0';
}

static int start(gyre__client *client, gyre_op *op, gyre_http_request *request, const gyre_http_relay_options *options)
{
    relay *self = gyre_op_state(op);
    *self = (relay){
        .op = op, .request = request, .tunnel_ending.timeout_ns = client->options.timeout_ns, .pending_count = 1};
    copy_options(self, options);
    gyre_http_call call;
    gyre__plan plan;
    int status = gyre__forward_request(request, options, &call, &plan);
    status = status
                 ?: gyre__exchange_start(client, &plan, &owner, self, gyre_op_token(op), on_exchange_ended, self,
                                         &self->exchange);
    gyre_memory_free(client->loop, call.headers);
    if (status != 0) {
        gyre_op_abandon(op);
        return status;
    }
    self->request = gyre_stamp_object(request);
    gyre__http_take_over(self->request, self);
    read_request_body(self->exchange);
    return 0;
}

/* The rest of a body that has been partly read would look like a whole one. */
static int check(const gyre__client *client, gyre_http_request *request, const gyre_http_relay_options *options)
{
    if (!options || !options->to || gyre_http_loop(request) != client->loop)
        return -EINVAL;
    return ((const gyre_http_request *)gyre_stamp_object(request))->received_bytes > 0 ? -EALREADY : 0;
}

static void refuse(gyre_http_request *request, int status)
{
    static const struct {
        int status, http_status;
    } refusals[] = {{-EACCES, 400}, {-ENOENT, 404}, {-EALREADY, 500}, {-ENOSYS, 501}};
    for (size_t i = 0; i < GYRE__COUNT(refusals); i++)
        if (refusals[i].status == status) {
            gyre_http_respond_status(request, refusals[i].http_status);
            return;
        }
    respond_with_error(request, status);
}

int gyre_http_relay(gyre_http_client *handle, gyre_http_request *request, const gyre_http_relay_options *options,
                    gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__client *client = NULL;
    gyre_op *op = NULL;
    int status = gyre_http_take_over(request) ?: gyre__client_of(handle, &client) ?: check(client, request, options);
    if (status == 0)
        status =
            begin(client, request, size_of_state(options), cancel, cb, arg, &op) ?: start(client, op, request, options);
    if (status < 0)
        refuse(request, status);
    return status;
}
