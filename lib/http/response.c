/* Responses: their fields, their bodies and their ends. */
#include "http/response.h"

#include "http/body.h"
#include "http/no_body.h"

#include <gyre/http_request.h>

enum {
    COPIED_LIMIT_BYTES = 64 << 10,
    WHOLE_BODY_LIMIT_BYTES = INT32_MAX,
};

GYRE__RARE static int grow_fields(gyre_http_request *request, size_t capacity)
{
    gyre_http_field *fields = gyre_memory_alloc(request->loop, capacity * sizeof *fields);
    if (!fields)
        return -ENOMEM;
    memcpy(fields, request->response_fields, request->response_field_count * sizeof *fields);
    if (request->response_fields != request->inline_fields)
        gyre_memory_free(request->loop, request->response_fields);
    request->response_fields = fields;
    request->response_field_capacity = (uint32_t)capacity;
    return 0;
}

/* One place always stays free for the default Content-Type. */
int gyre__http_lend_fields(gyre_http_request *request, const gyre_http_field *fields, size_t count)
{
    size_t total = request->response_field_count + count;
    if (total >= request->response_field_capacity && grow_fields(request, 2 * total) < 0)
        return -ENOMEM;
    memcpy(request->response_fields + request->response_field_count, fields, count * sizeof *fields);
    request->response_field_count = (uint32_t)total;
    return 0;
}

static int copy_field(gyre_http_request *request, gyre__span name, gyre__span value)
{
    size_t total = request->copied_bytes + name.size + value.size + strlen(": \r\n");
    if (total > COPIED_LIMIT_BYTES)
        return -ENOBUFS;
    char *text = gyre__http_request_alloc(request, name.size + value.size);
    if (!text)
        return -ENOMEM;
    request->copied_bytes = total;
    gyre__put_span(gyre__put_span(text, name), value);
    gyre_http_field field = {text, text + name.size, (uint32_t)name.size, (uint32_t)value.size};
    return gyre__http_lend_fields(request, &field, 1);
}

/* @return 0 if the head of the response has yet to be sent. */
static int check_not_begun(const gyre_http_request *request)
{
    if (request->refused)
        return request->body_status;
    return request->status ? -EALREADY : 0;
}

int gyre_http_add_header(gyre_http_request *request, const char *name, const char *value)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_is_name(name) && gyre__http_is_value(value) ? gyre__http_request_check(request) : -EINVAL;
    if (status == 0)
        status = check_not_begun(request);
    if (status != 0)
        return status;
    gyre__span known = gyre__span_of(name);
    if (gyre__span_is(known, "connection") && gyre__span_is(gyre__span_of(value), "close")) {
        request->closes = true;
        return 0;
    }
    if (gyre__span_is(known, "connection") || gyre__span_is(known, "content-length") ||
        gyre__span_is(known, "transfer-encoding") || gyre__span_is(known, "date"))
        return -EINVAL;
    status = copy_field(request, known, gyre__span_of(value));
    request->has_type |= status == 0 && gyre__span_is(known, "content-type");
    return status;
}

int gyre_http_omit_default_type(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request) ?: check_not_begun(request);
    if (status == 0)
        request->omits_type = true;
    return status;
}

static int lose_head(gyre_http_request *request, int error)
{
    request->head_lost = true;
    request->body_bytes = 0;
    return error;
}

/* Sends the head, and `body` after it unless that is NULL. Unlike 204 and 304, a 205 declares its size of 0. */
static int send_head(gyre_http_request *request, int status, uint64_t size, const void *body)
{
    bool has_body = status != 204 && status != 205 && status != 304;
    request->status = status;
    request->sends_body = has_body && !request->is_head;
    request->unsent_bytes = size;
    if (request->failure)
        return lose_head(request, request->failure);
    if (has_body && size > 0 && !request->has_type && !request->omits_type)
        request->response_fields[request->response_field_count++] =
            gyre__http_field("Content-Type", gyre__span_of("text/plain; charset=utf-8"));
    body = request->sends_body ? body : NULL;
    request->body_bytes = body ? size : 0;
    int error = request->transport->send_head(request, has_body ? size : 0, body);
    if (error == 0)
        return 0;
    request->transport->abort(request, error);
    return lose_head(request, error);
}

static int send_status(gyre_http_request *request, int status)
{
    char text[64];
    char *end = gyre__put(gyre__put(gyre__put_number(text, (uint64_t)status), " "), gyre_http_reason(status));
    *end++ = '\n';
    request->omits_type = false;
    return send_head(request, status, (size_t)(end - text), text);
}

/* These describe, cache or complete the response that the handler meant to send. */
static bool is_for_intended_response(gyre__span name)
{
    static const char *const names[] = {
        "accept-ranges",   "age",           "cache-control", "cdn-cache-control",
        "clear-site-data", "connection",    "digest",        "etag",
        "expires",         "last-modified", "link",          "location",
        "refresh",         "repr-digest",   "set-cookie",    "surrogate-control",
        "trailer",         "upgrade",       "x-sendfile",
    };
    for (size_t i = 0; i < GYRE__COUNT(names); i++)
        if (gyre__span_is(name, names[i]))
            return true;
    return (gyre__span_starts_with(name, "content-") && !gyre__span_starts_with(name, "content-security-policy")) ||
           gyre__span_starts_with(name, "sec-websocket-") || gyre__span_starts_with(name, "x-accel-");
}

/* The others stay. Without Access-Control-Allow-Origin, for example, a page's script cannot see the status. */
static void drop_intended_fields(gyre_http_request *request)
{
    gyre_http_field *fields = request->response_fields;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < request->response_field_count; i++)
        if (!is_for_intended_response(gyre__http_name(&fields[i])))
            fields[kept++] = fields[i];
    request->response_field_count = kept;
    request->has_type = false;
}

void gyre__http_refuse(gyre_http_request *request, int status)
{
    if (request->refused)
        return;
    request->closes = true;
    if (!request->status) {
        request->refused = true;
        drop_intended_fields(request);
        send_status(request, status);
    } else if (!request->ended) {
        request->transport->abort(request, -ECONNABORTED);
    }
}

void gyre__http_refuse_body(gyre_http_request *request, int error, int status)
{
    gyre__http_body_fail(request, error);
    gyre__http_refuse(request, status);
}

static void mark_ended(gyre_http_request *request)
{
    request->ended = true;
    gyre__http_take_over(request, NULL);
    if (request->read)
        gyre__http_body_interrupt(request, -ECANCELED);
}

/* @return `status`, or if that is 0, the error of finishing. */
static int end_request(gyre_http_request *request, int status)
{
    mark_ended(request);
    int finished = request->transport->finish(request);
    return status ?: finished;
}

/* A handler's mistake must neither leave the client waiting nor look like a response. */
static int end_in_error(gyre_http_request *request, int status)
{
    gyre__http_refuse(request, status == -EPROTO ? 400 : 500);
    return end_request(request, status);
}

static int check_status(const gyre_http_request *request, int status)
{
    return status >= 200 && status <= 599 ? check_not_begun(request) : -EINVAL;
}

int gyre_http_respond(gyre_http_request *request, int status, const void *body, size_t size)
{
    GYRE__HTTP_RESOLVE(request);
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = !body && size > 0 ? -EINVAL : size > WHOLE_BODY_LIMIT_BYTES ? -ENOBUFS : check_status(request, status);
    return error < 0 ? end_in_error(request, error) : end_request(request, send_head(request, status, size, body));
}

int gyre_http_respond_status(gyre_http_request *request, int status)
{
    GYRE__HTTP_RESOLVE(request);
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = check_status(request, status);
    return error < 0 ? end_in_error(request, error) : end_request(request, send_status(request, status));
}

/* The handler may read the body while it writes, and 100 Continue cannot follow the head, so it goes first. */
int gyre_http_begin(gyre_http_request *request, int status, uint64_t size)
{
    GYRE__HTTP_RESOLVE(request);
    int error = gyre__http_request_check(request) ?: check_status(request, status);
    if (error < 0)
        return error;
    if (request->awaits_continue && status < 300) {
        request->body_wanted = true;
        request->transport->want_body(request);
    }
    request->streamed = true;
    return send_head(request, status, size, NULL) ?: request->is_head ? gyre__http_limit_head_handler(request) : 0;
}

static int check_write(const gyre_http_request *request, uint64_t size)
{
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    if (request->refused || request->failure)
        return request->refused ? request->body_status : request->failure;
    if (!request->status)
        return -EINVAL;
    return size > request->unsent_bytes ? -EMSGSIZE : 0;
}

/* A write that was refused would leave a hole in the body, so it cuts the response off. */
static int count_write(gyre_http_request *request, uint64_t size, int status)
{
    if (status < 0) {
        request->transport->abort(request, status);
        return status;
    }
    request->body_bytes += size;
    if (request->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE)
        request->unsent_bytes -= size;
    return 0;
}

int gyre_http_write(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    int status = data || size == 0 ? check_write(request, size) : -EINVAL;
    if (status != 0)
        return status;
    if (!request->sends_body)
        return gyre__http_skip_write(request, cancel, cb, arg);
    return count_write(request, size, request->transport->write(request, data, size, cancel, cb, arg));
}

int gyre_http_write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size,
                         gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    int status = file ? check_write(request, size) : -EINVAL;
    if (status != 0)
        return status;
    if (!request->sends_body)
        return gyre__http_skip_write(request, cancel, cb, arg);
    return count_write(request, size, request->transport->write_file(request, file, offset, size, cancel, cb, arg));
}

/* A write can fail with the connection intact, as when a file shrinks. The client would then wait for the rest. */
static void on_file_sent(void *arg, const gyre_result *result)
{
    gyre_http_request *request = arg;
    request->body_bytes = result->count;
    if (result->status < 0)
        request->transport->abort(request, result->status);
    request->transport->finish(request);
}

int gyre_http_respond_file(gyre_http_request *request, int status, gyre_file *file, uint64_t offset, uint64_t size)
{
    GYRE__HTTP_RESOLVE(request);
    int error = gyre__http_request_check(request);
    if (error < 0)
        return error;
    error = file && gyre__add_clamped(offset, size) <= INT64_MAX ? check_status(request, status) : -EINVAL;
    if (error == 0)
        error = send_head(request, status, size, NULL);
    if (error == 0 && !request->sends_body)
        return end_request(request, 0);
    if (error == 0)
        error = gyre_http_write_file(request, file, offset, size, NULL, on_file_sent, request);
    if (error < 0)
        return end_in_error(request, error);
    mark_ended(request);
    if (!request->body_complete)
        request->transport->want_body(request);
    return 0;
}

int gyre_http_end(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    status = check_write(request, 0);
    if (status == 0 && request->sends_body && request->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE && request->unsent_bytes)
        status = -ENODATA;
    return status < 0 ? end_in_error(request, status) : end_request(request, 0);
}

int gyre_http_abort(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    if (!request->refused)
        request->transport->abort(request, -ECONNABORTED);
    end_request(request, 0);
    return 0;
}

int gyre_http_upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request);
    if (status < 0)
        return status;
    status = !protocol || gyre__http_is_value(protocol) ? check_not_begun(request) : -EINVAL;
    if (status == 0)
        status = request->transport->upgrade(request, protocol, cancel, cb, arg);
    if (status == 0 && request->failure)
        lose_head(request, request->failure);
    return status < 0 ? end_in_error(request, status) : end_request(request, 0);
}
