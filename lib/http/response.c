/* Answers: their heads, their bodies and their ends. */
#include "http/server.h"

#include <time.h>

enum {
    LINES_LIMIT_BYTES = 64 << 10,
    WHOLE_BODY_LIMIT_BYTES = INT32_MAX,
    /* A stream copies 16 MiB unless it is told otherwise. */
    LARGE_BODY_BYTES = 8 << 20,
    /* An unread request body up to this size is skipped. For a larger one, closing is cheaper. */
    SKIP_LIMIT_BYTES = 256 << 10,
    START_BYTES = 256,
};

/* Room is kept for the empty line that ends the head. */
char *gyre__http_lines_begin(gyre_http_request *request, size_t size)
{
    size_t needed = request->lines_bytes + size + 2;
    if (needed > request->lines_room) {
        size_t room = gyre__min((size_t)1 << gyre__log2_up(needed), LINES_LIMIT_BYTES);
        char *lines = needed <= room ? gyre__http_take(request->loop, room, 0) : NULL;
        if (!lines)
            return NULL;
        memcpy(lines, request->lines, request->lines_bytes);
        if (request->lines != request->inline_lines)
            gyre__http_give(request->loop, request->lines);
        request->lines = lines;
        request->lines_room = room;
    }
    return request->lines + request->lines_bytes;
}

static int add_line(gyre_http_request *request, const char *name, const char *value)
{
    char *at = gyre__http_lines_begin(request, strlen(name) + strlen(value) + 4);
    if (!at)
        return -ENOBUFS;
    gyre__http_lines_end(request, gyre__put(gyre__put(gyre__put(gyre__put(at, name), ": "), value), "\r\n"));
    return 0;
}

/* @return 0 if the request still needs the head of its answer. */
static int check_unanswered(const gyre_http_request *request)
{
    if (request->refused)
        return request->body_status;
    return request->status ? -EALREADY : 0;
}

int gyre_http_add_header(gyre_http_request *request, const char *name, const char *value)
{
    int status = gyre__http_is_name(name) && gyre__http_is_value(value) ? gyre__http_request_check(request) : -EINVAL;
    if (status == 0)
        status = check_unanswered(request);
    if (status != 0)
        return status;
    gyre__span known = gyre__span_of(name);
    if (gyre__span_is(known, "connection") && gyre__span_is(gyre__span_of(value), "close")) {
        request->connection->last = true;
        return 0;
    }
    if (gyre__span_is(known, "connection") || gyre__span_is(known, "content-length") ||
        gyre__span_is(known, "transfer-encoding") || gyre__span_is(known, "date"))
        return -EINVAL;
    status = add_line(request, name, value);
    request->has_type |= status == 0 && gyre__span_is(known, "content-type");
    return status;
}

static char *put_status_and_date(char *at, gyre_http_server *server, int status)
{
    if (status == 200) {
        at = gyre__put(at, "HTTP/1.1 200 OK");
    } else {
        at = gyre__put(gyre__put_number(gyre__put(at, "HTTP/1.1 "), (uint64_t)status), " ");
        at = gyre__put(at, gyre_http_reason(status));
    }
    int64_t now = time(NULL);
    if (now != server->date_seconds)
        gyre__http_put_date(server->date, server->date_seconds = now);
    at = gyre__put(at, "\r\nDate: ");
    return gyre__put(mempcpy(at, server->date, sizeof server->date), "\r\n");
}

/* Whether the request's body stands between this answer and the next request. */
static bool body_is_in_the_way(const gyre_http_request *request)
{
    if (request->message.complete)
        return false;
    return request->awaits_continue || (!request->body_wanted && request->message.declared_bytes > SKIP_LIMIT_BYTES);
}

static char *put_framing(char *at, gyre_http_request *request, uint64_t size)
{
    gyre__http_connection *connection = request->connection;
    bool has_body = request->status != 204 && request->status != 304;
    request->sends_body = has_body && !request->is_head;
    request->unsent_bytes = size;
    if (has_body && size > 0 && !request->has_type)
        at = gyre__put(at, "Content-Type: text/plain; charset=utf-8\r\n");
    if (has_body && size != GYRE_HTTP_UNKNOWN_SIZE) {
        at = gyre__put(gyre__put_number(gyre__put(at, "Content-Length: "), size), "\r\n");
    } else if (has_body && !request->message.is_version_1_0) {
        at = gyre__put(at, "Transfer-Encoding: chunked\r\n");
        request->chunks = request->sends_body;
    } else {
        connection->last |= request->sends_body;
    }
    connection->last |= connection->server->stopping || body_is_in_the_way(request);
    if (connection->last)
        return gyre__put(at, "Connection: close\r\n");
    return request->message.is_version_1_0 ? gyre__put(at, "Connection: keep-alive\r\n") : at;
}

/* Sends the head, and `body` behind it unless that is NULL. */
static int send_head(gyre_http_request *request, int status, uint64_t size, const void *body)
{
    request->status = status;
    char start[START_BYTES];
    char *end = put_status_and_date(start, request->connection->server, status);
    if (!request->upgrade)
        end = put_framing(end, request, size);
    request->body_bytes = body && request->sends_body && request->connection->stream ? size : 0;
    gyre__put(request->lines + request->lines_bytes, "\r\n");
    struct iovec pieces[] = {
        {start, (size_t)(end - start)},
        {request->lines, request->lines_bytes + 2},
        {(void *)body, request->body_bytes},
    };
    return gyre__http_send(request->connection, pieces, GYRE__COUNT(pieces));
}

static int send_status(gyre_http_request *request, int status)
{
    char text[64];
    char *end = gyre__put(gyre__put(gyre__put_number(text, (uint64_t)status), " "), gyre_http_reason(status));
    *end++ = '\n';
    return send_head(request, status, (size_t)(end - text), text);
}

void gyre__http_refuse(gyre_http_request *request, int status)
{
    request->connection->last = true;
    if (request->status)
        return;
    request->refused = true;
    request->lines_bytes = 0;
    request->has_type = false;
    send_status(request, status);
}

/* The request is freed when its connection next advances. @return `status`. */
static int end_request(gyre_http_request *request, int status)
{
    request->ended = true;
    gyre__http_relieve_fiber(request);
    gyre__http_body_interrupt(request, -ECANCELED);
    gyre__http_schedule(request->connection);
    return status;
}

/* A handler's mistake must neither leave the client waiting nor pass for an answer. */
static int end_in_error(gyre_http_request *request, int status)
{
    if (request->status && !request->refused)
        gyre__http_fail(request->connection, -ECONNABORTED);
    else
        gyre__http_refuse(request, status == -EPROTO ? 400 : 500);
    return end_request(request, status);
}

static int check_answer(const gyre_http_request *request, int status)
{
    return status >= 200 && status <= 599 ? check_unanswered(request) : -EINVAL;
}

int gyre_http_respond(gyre_http_request *request, int status, const void *body, size_t size)
{
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = !body && size > 0 ? -EINVAL : size > WHOLE_BODY_LIMIT_BYTES ? -ENOBUFS : check_answer(request, status);
    if (error < 0)
        return end_in_error(request, error);
    if (size > LARGE_BODY_BYTES && request->connection->stream)
        gyre_stream_set_write_limit(request->connection->stream, size + LARGE_BODY_BYTES);
    return end_request(request, send_head(request, status, size, body));
}

int gyre_http_respond_status(gyre_http_request *request, int status)
{
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = check_answer(request, status);
    return error < 0 ? end_in_error(request, error) : end_request(request, send_status(request, status));
}

int gyre_http_begin(gyre_http_request *request, int status, uint64_t size)
{
    int error = gyre__http_request_check(request);
    if (error == 0)
        error = check_answer(request, status);
    return error != 0 ? error : send_head(request, status, size, NULL);
}

static int send_text(gyre_http_request *request, const char *text, size_t size)
{
    return gyre__http_send(request->connection, &(struct iovec){(void *)text, size}, 1);
}

/* Sets `size` to what is to go out, and sends what comes before it. */
static int begin_write(gyre_http_request *request, uint64_t *size)
{
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    if (request->refused || request->connection->failure)
        return request->refused ? request->body_status : request->connection->failure;
    if (!request->status || *size > request->unsent_bytes)
        return request->status ? -EMSGSIZE : -EINVAL;
    *size = request->sends_body ? *size : 0;
    if (!request->chunks || *size == 0)
        return 0;
    char line[GYRE__NUMBER_BYTES];
    return send_text(request, line, (size_t)(gyre__put(gyre__put_hex(line, *size), "\r\n") - line));
}

/* Once the write has started its callback will come, so a failure behind it is left to later calls. */
static int end_write(gyre_http_request *request, uint64_t size, int status)
{
    if (status < 0) {
        gyre__http_fail(request->connection, status);
        return status;
    }
    gyre__http_note_written(request->connection, size);
    request->body_bytes += size;
    if (request->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE)
        request->unsent_bytes -= size;
    if (request->chunks && size > 0)
        send_text(request, "\r\n", 2);
    return 0;
}

int gyre_http_write(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    uint64_t sent = size;
    int status = data || size == 0 ? begin_write(request, &sent) : -EINVAL;
    if (status != 0)
        return status;
    return end_write(request, sent, gyre_write(request->connection->stream, data, sent, cancel, cb, arg));
}

int gyre_http_write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size,
                         gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    int status = file ? begin_write(request, &size) : -EINVAL;
    if (status != 0)
        return status;
    return end_write(request, size, gyre_write_file(request->connection->stream, file, offset, size, cancel, cb, arg));
}

/* A write can fail with the connection intact, as when a file shrinks. Its client would wait for the rest. */
static void on_sent(void *arg, const gyre_result *result)
{
    gyre_http_request *request = arg;
    request->sending = false;
    if (result->status < 0)
        gyre__http_fail(request->connection, result->status);
    gyre__http_advance(request->connection);
}

static void on_file_sent(void *arg, const gyre_result *result)
{
    ((gyre_http_request *)arg)->body_bytes = result->count;
    on_sent(arg, result);
}

int gyre_http_respond_file(gyre_http_request *request, int status, gyre_file *file, uint64_t offset, uint64_t size)
{
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = file && gyre__add_clamped(offset, size) <= INT64_MAX ? gyre_http_begin(request, status, size) : -EINVAL;
    if (error == 0 && request->sends_body) {
        error = gyre_http_write_file(request, file, offset, size, NULL, on_file_sent, request);
        request->sending = error == 0;
    }
    return error < 0 ? end_in_error(request, error) : end_request(request, 0);
}

int gyre_http_end(gyre_http_request *request)
{
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    uint64_t nothing = 0;
    status = begin_write(request, &nothing);
    if (status == 0 && request->sends_body && request->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE && request->unsent_bytes)
        status = -ENODATA;
    if (status == 0 && request->chunks)
        status = send_text(request, "0\r\n\r\n", 5);
    if (status == 0)
        status = gyre_drain(request->connection->stream, 0, NULL, on_sent, request);
    request->sending = status == 0;
    return status < 0 ? end_in_error(request, status) : end_request(request, 0);
}

int gyre_http_abort(gyre_http_request *request)
{
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    if (!request->refused)
        gyre__http_fail(request->connection, -ECONNABORTED);
    return end_request(request, 0);
}

static int offer_protocol(gyre_http_request *request, const char *protocol)
{
    const gyre__http_message *message = &request->message;
    if (!protocol)
        return request->is_connect && message->complete ? 0 : -EPROTO;
    if (!gyre__http_is_value(protocol))
        return -EINVAL;
    if (!message->complete || request->message.is_version_1_0 || !gyre__http_lists(message, "connection", "upgrade") ||
        !gyre__http_lists(message, "upgrade", protocol))
        return -EPROTO;
    int status = add_line(request, "Connection", "Upgrade");
    return status < 0 ? status : add_line(request, "Upgrade", protocol);
}

int gyre_http_upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    status = check_unanswered(request);
    if (status == 0)
        status = offer_protocol(request, protocol);
    if (status == 0)
        status = gyre_op_begin(request->loop, 0, NULL, cancel, cb, arg, &request->upgrade);
    if (status < 0)
        return end_in_error(request, status);
    send_head(request, protocol ? 101 : 200, 0, NULL);
    return end_request(request, 0);
}
