/* Writing a response as HTTP/1.1. */
#include "http/h1/connection.h"

#include "http/response.h"

#include <sys/socket.h>

enum {
    /* A stream copies 16 MiB unless it is told otherwise. */
    LARGE_BODY_BYTES = 8 << 20,
    /* An unread request body up to this size is skipped. For a larger one, closing is cheaper. */
    SKIP_LIMIT_BYTES = 256 << 10,
    /* The status line, the date, the framing and the empty line. */
    OWN_LINES_BYTES = 192,
    USUAL_HEAD_BYTES = 2048,
    /* Copying a lent body of up to this size costs less than waiting for it to leave. */
    COPY_LIMIT_BYTES = 2048,
};

static int send_text(gyre__h1_request *self, const char *text, size_t size)
{
    gyre__h1_expect_progress(self->connection);
    return gyre_write(self->connection->stream, text, size, NULL, NULL, NULL);
}

/* Sends text that starts with a status line, and then `body`. */
static int send_message(gyre__h1_request *self, gyre__span text, gyre__span body)
{
    struct iovec pieces[] = {
        {(char *)text.data + self->head_begun, text.size - self->head_begun},
        {(char *)body.data, body.size},
    };
    self->head_begun = false;
    gyre__h1_expect_progress(self->connection);
    return gyre_writev(self->connection->stream, pieces, 1 + (body.size > 0), NULL, NULL, NULL);
}

int gyre__h1_send_continue(gyre__h1_request *self)
{
    return send_message(self, gyre__span_of("HTTP/1.1 100 Continue\r\n\r\n"), (gyre__span){0});
}

/* Every status line starts with the same letter, and a chunk's size may start with a zero. */
int gyre__h1_send_probe(gyre__h1_request *self)
{
    self->probed = true;
    if (self->base.status)
        return self->sends_chunks ? send_text(self, "0", 1) : 0;
    self->head_begun = true;
    return send_text(self, "H", 1);
}

void gyre__h1_reset_on_close(gyre__h1_request *self, bool resets)
{
    struct linger linger = {.l_onoff = resets};
    int fd = gyre_stream_fd(self->connection->stream);
    self->resets_on_close = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) == 0 && resets;
}

static char *put_status_and_date(char *at, gyre__http_server *server, int status)
{
    if (status == 200) {
        at = gyre__put(at, "HTTP/1.1 200 OK");
    } else {
        at = gyre__put(gyre__put_number(gyre__put(at, "HTTP/1.1 "), (uint64_t)status), " ");
        at = gyre__put(at, gyre_http_reason(status));
    }
    at = gyre__put(at, "\r\nDate: ");
    return gyre__put(mempcpy(at, gyre__http_server_date(server), GYRE__HTTP_DATE_BYTES), "\r\n");
}

/* Whether the request's body stands between this response and the next request. */
static bool body_is_in_the_way(const gyre_http_request *request)
{
    if (request->body_complete)
        return false;
    return request->awaits_continue || (!request->body_wanted && request->declared_bytes > SKIP_LIMIT_BYTES);
}

static char *put_framing(char *at, gyre__h1_request *self, uint64_t size)
{
    gyre_http_request *request = &self->base;
    bool has_body = request->status != 204 && request->status != 304;
    if (has_body && size != GYRE_HTTP_UNKNOWN_SIZE) {
        at = gyre__put(gyre__put_number(gyre__put(at, "Content-Length: "), size), "\r\n");
    } else if (has_body && !self->is_version_1_0) {
        at = gyre__put(at, "Transfer-Encoding: chunked\r\n");
        self->sends_chunks = request->takes_trailers = request->sends_body;
    } else if (request->sends_body) {
        /* Only the end of the connection ends this body, so the FIN of a dying process would make it look whole. */
        request->closes = true;
        gyre__h1_reset_on_close(self, true);
    }
    request->closes |= self->connection->server->stopping || body_is_in_the_way(request);
    if (request->closes)
        return gyre__put(at, "Connection: close\r\n");
    return self->is_version_1_0 ? gyre__put(at, "Connection: keep-alive\r\n") : at;
}

/* The write of a lent body, which can outlast the request. */
typedef struct lent_write {
    gyre_loop *loop;
    gyre_stream *stream;
    gyre__http_lent_body body;
} lent_write;

/* The request has ended, so a failure is handled here. Otherwise the client would wait for the rest of the body. */
static void on_lent_written(void *arg, const gyre_result *result)
{
    lent_write done = *(lent_write *)arg;
    gyre_memory_free(done.loop, arg);
    if (result->status < 0)
        gyre_stream_abort(done.stream);
    done.body.release(done.body.arg);
}

static int write_lent(gyre__h1_request *self, size_t size)
{
    gyre_http_request *request = &self->base;
    lent_write *write = gyre_memory_alloc(request->loop, sizeof *write);
    if (!write)
        return -ENOMEM;
    *write = (lent_write){request->loop, self->connection->stream, request->lent_body};
    int status = gyre_write(write->stream, write->body.data, size, NULL, on_lent_written, write);
    if (status < 0)
        gyre_memory_free(request->loop, write);
    else
        request->lent_body.data = NULL;
    return status;
}

static int send_whole(gyre__h1_request *self, gyre__span head, gyre__span body)
{
    if (body.size > COPY_LIMIT_BYTES && gyre__http_is_lent(&self->base, body.data))
        return send_message(self, head, (gyre__span){0}) ?: write_lent(self, body.size);
    if (body.size > LARGE_BODY_BYTES)
        gyre_stream_set_write_limit(self->connection->stream, body.size + LARGE_BODY_BYTES);
    return send_message(self, head, body);
}

int gyre__h1_send_head(gyre_http_request *request, uint64_t size, const void *body)
{
    gyre__h1_request *self = gyre__h1_request_of(request);
    const gyre_http_field *fields = request->response_fields, *end = fields + request->response_field_count;
    size_t head_bytes = OWN_LINES_BYTES;
    for (const gyre_http_field *field = fields; field < end; field++)
        head_bytes += field->name_bytes + field->value_bytes + strlen(": \r\n");
    char usual[USUAL_HEAD_BYTES];
    char *head = head_bytes <= sizeof usual ? usual : gyre_memory_alloc(request->loop, head_bytes);
    if (!head)
        return -ENOMEM;

    char *at = put_status_and_date(head, self->connection->server, request->status);
    if (!self->upgrade)
        at = put_framing(at, self, size);
    for (const gyre_http_field *field = fields; field < end; field++) {
        at = gyre__put(gyre__put_span(at, gyre__http_name(field)), ": ");
        at = gyre__put(gyre__put_span(at, gyre__http_value(field)), "\r\n");
    }
    at = gyre__put(at, "\r\n");
    int status = send_whole(self, (gyre__span){head, (size_t)(at - head)}, (gyre__span){body, body ? size : 0});
    if (head != usual)
        gyre_memory_free(request->loop, head);
    return status;
}

static int begin_chunk(gyre__h1_request *self, uint64_t size)
{
    gyre__h1_expect_progress(self->connection);
    if (!self->sends_chunks || size == 0)
        return 0;
    char line[GYRE__NUMBER_BYTES];
    return send_text(self, line, (size_t)(gyre__put(gyre__put_hex(line, size), "\r\n") - line));
}

/* Once the write has started, its callback will come. A failure after it stays in the stream and fails later calls. */
static int end_chunk(gyre__h1_request *self, uint64_t size, int status)
{
    if (status == 0 && self->sends_chunks && size > 0)
        (void)send_text(self, "\r\n", 2);
    return status;
}

int gyre__h1_write(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg)
{
    gyre__h1_request *self = gyre__h1_request_of(request);
    gyre_stream *stream = self->connection->stream;
    if (request->write_limit_bytes)
        gyre_stream_set_write_limit(stream, request->write_limit_bytes);
    return begin_chunk(self, size) ?: end_chunk(self, size, gyre_write(stream, data, size, cancel, cb, arg));
}

int gyre__h1_write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size,
                        gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__h1_request *self = gyre__h1_request_of(request);
    gyre_stream *stream = self->connection->stream;
    return begin_chunk(self, size)
               ?: end_chunk(self, size, gyre_write_file(stream, file, offset, size, cancel, cb, arg));
}

static int send_last_chunk(gyre__h1_request *self)
{
    const gyre__http_trailers *trailers = self->base.response_trailers;
    int status = send_text(self, "0\r\n", 3);
    for (uint32_t i = 0; trailers && i < trailers->count && status == 0; i++) {
        const gyre_http_field *field = &trailers->items[i];
        struct iovec line[] = {
            {(char *)field->name, field->name_bytes},
            {(char *)": ", 2},
            {(char *)field->value, field->value_bytes},
            {(char *)"\r\n", 2},
        };
        status = gyre_writev(self->connection->stream, line, GYRE__COUNT(line), NULL, NULL, NULL);
    }
    return status ?: send_text(self, "\r\n", 2);
}

int gyre__h1_end_body(gyre__h1_request *self, gyre_cb *cb, void *arg)
{
    int status = self->sends_chunks ? send_last_chunk(self) : 0;
    return status ?: gyre_drain(self->connection->stream, 0, NULL, cb, arg);
}

static int agree_on_protocol(gyre__h1_request *self, const char *protocol)
{
    gyre_http_request *request = &self->base;
    if (!protocol)
        return request->is_connect && request->body_complete ? 0 : -EPROTO;
    if (!request->body_complete || self->is_version_1_0 ||
        !gyre__http_lists(&request->fields, "connection", "upgrade") ||
        !gyre__http_lists(&request->fields, "upgrade", protocol))
        return -EPROTO;
    gyre_http_field fields[] = {
        gyre__http_field("Connection", gyre__span_of("Upgrade")),
        gyre__http_field("Upgrade", gyre__span_of(protocol)),
    };
    return gyre__http_lend_fields(request, fields, GYRE__COUNT(fields));
}

/* The operation completes when the connection hands over its stream, or with the request's failure. */
int gyre__h1_upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__h1_request *self = gyre__h1_request_of(request);
    int status = agree_on_protocol(self, protocol);
    if (status == 0)
        status = gyre_op_begin(request->loop, 0, NULL, cancel, cb, arg, &self->upgrade);
    if (status != 0)
        return status;
    request->status = protocol ? 101 : 200;
    status = request->failure ?: gyre__h1_send_head(request, 0, NULL);
    if (status < 0)
        request->transport->abort(request, status);
    return 0;
}
