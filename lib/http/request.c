/* A request's head: parsing it, and what handlers see of it. */
#include "http/server.h"

#include "http/path.h"

static char *head_of(gyre_http_request *request)
{
    return (char *)(request->fields + request->message.field_room);
}

/* One buffer holds it all. The path and the host together are no longer than the line that they come from. */
gyre_http_request *gyre__http_request_create(gyre__http_connection *connection, gyre__span head)
{
    gyre_loop *loop = connection->server->owner.loop;
    size_t field_count = head.size ? connection->scan.field_count : 0;
    size_t size = sizeof(gyre_http_request) + field_count * sizeof(gyre_http_field) + head.size;
    gyre_http_request *request =
        gyre__http_take(loop, size + connection->scan.start_line_bytes, offsetof(gyre_http_request, inline_lines));
    if (!request)
        return NULL;
    request->connection = connection;
    request->loop = loop;
    request->message.fields = request->fields;
    request->message.field_room = (uint32_t)field_count;
    request->method = request->target = request->path = request->query = request->host = "";
    request->lines = request->inline_lines;
    request->lines_room = sizeof request->inline_lines;
    if (head.size)
        memcpy(head_of(request), head.data, head.size);
    return connection->request = request;
}

void gyre__http_request_free(gyre_http_request *request)
{
    request->connection->request = NULL;
    if (request->token)
        gyre_cancel_destroy(request->token);
    if (request->lines != request->inline_lines)
        gyre__http_give(request->loop, request->lines);
    gyre__http_give(request->loop, request->loan);
    gyre__http_give(request->loop, request);
}

/*
 * The request line is read here because llhttp refuses methods that it has not heard of, and the raw UTF-8 that curl
 * and wget send in targets.
 */
static int parse_request_line(gyre_http_request *request, char *line)
{
    char *method_end = line;
    while (gyre__is_token_char(*method_end))
        method_end++;
    char *target_end = method_end + 1;
    while ((unsigned char)*target_end > ' ' && *target_end != 0x7f && *target_end != '#')
        target_end++;
    if (*method_end != ' ' || *target_end != ' ' || target_end == method_end + 1)
        return 400;
    *method_end = *target_end = '\0';
    request->method = line;
    request->target = method_end + 1;
    gyre__span method = {line, (size_t)(method_end - line)};
    request->is_get = gyre__span_equals(method, gyre__span_of("GET"));
    request->is_connect = gyre__span_equals(method, gyre__span_of("CONNECT"));

    const char *version = target_end + 1;
    if (memcmp(version, "HTTP/", 5) != 0 || !gyre__is_digit(version[5]) || version[6] != '.' ||
        !gyre__is_digit(version[7]) || version[8] != '\r')
        return 400;
    request->message.is_version_1_0 = version[5] == '1' && version[7] == '0';
    return version[5] == '1' ? 0 : 505;
}

static bool is_host(const char *text)
{
    const char *at = text;
    if (*at == '[') {
        at += 1 + strspn(at + 1, "0123456789abcdefABCDEF:.");
        if (*at++ != ']')
            return false;
    } else {
        while (gyre__may_stand(*at, GYRE__IN_HOST))
            at++;
    }
    if (at == text)
        return false;
    if (*at == ':')
        while (gyre__is_digit(*++at))
            continue;
    return *at == '\0';
}

static int parse_host(gyre_http_request *request)
{
    const gyre_http_field *field = gyre__http_find(&request->message, "host", NULL);
    if (!field)
        return request->message.is_version_1_0 ? 0 : 400;
    if (!is_host(field->value) || gyre__http_find(&request->message, "host", field))
        return 400;
    request->host = field->value;
    return 0;
}

/* `room` takes the host of an absolute target, and then the path. */
static int parse_target(gyre_http_request *request, char *room)
{
    const char *path = request->target;
    if (request->is_connect) {
        request->host = is_host(path) ? path : "";
        return *request->host ? 0 : 400;
    }
    if (*path != '/' && (gyre__starts_with(path, "http://") || gyre__starts_with(path, "https://"))) {
        const char *host = strchr(path, '/') + 2;
        path = host + strcspn(host, "/?");
        char *end = mempcpy(room, host, (size_t)(path - host));
        *end = '\0';
        if (!is_host(room))
            return 400;
        request->host = room;
        room = end + 1;
    } else if (*path != '/') {
        request->path = strcmp(path, "*") == 0 && strcmp(request->method, "OPTIONS") == 0 ? path : "";
        return *request->path ? 0 : 400;
    }
    const char *end = strchrnul(path, '?');
    request->query = end + (*end == '?');
    bool keep_slashes = request->connection->server->options.keep_encoded_slashes;
    if (!gyre__http_clean_path((gyre__span){path, (size_t)(end - path)}, keep_slashes, room))
        return 400;
    request->path = room;
    return 0;
}

static int check_body(gyre_http_request *request)
{
    const gyre__http_message *message = &request->message;
    if (message->declared_bytes > request->connection->server->options.body_limit_bytes)
        return 413;
    const gyre_http_field *expect = request->message.is_version_1_0 ? NULL : gyre__http_find(message, "expect", NULL);
    request->awaits_continue = expect && !message->complete;
    return !expect || gyre__span_is(gyre__http_value(expect), "100-continue") ? 0 : 417;
}

int gyre__http_request_parse(gyre_http_request *request, size_t head_bytes)
{
    char *head = head_of(request);
    size_t line_bytes = request->connection->scan.start_line_bytes;
    int refusal = parse_request_line(request, head);
    if (refusal)
        return refusal;
    int status = gyre__http_parse_fields(&request->message, head + line_bytes, head_bytes - line_bytes);
    if (status < 0)
        return status == -EPROTONOSUPPORT ? 501 : 400;
    /* What follows a CONNECT may be meant for the tunnel. */
    request->connection->last |= !gyre__http_keeps_alive(&request->message) || request->is_connect;
    refusal = parse_host(request);
    if (!refusal)
        refusal = parse_target(request, head + head_bytes);
    return refusal ? refusal : check_body(request);
}

int gyre__http_request_check(const gyre_http_request *request)
{
    int status = request ? gyre_loop_check(request->loop) : -EINVAL;
    return status == 0 && request->ended ? -EBADF : status;
}

const char *gyre_http_method(const gyre_http_request *request)
{
    return request ? request->method : "";
}

const char *gyre_http_target(const gyre_http_request *request)
{
    return request ? request->target : "";
}

const char *gyre_http_path(const gyre_http_request *request)
{
    return request ? request->path : "";
}

const char *gyre_http_query(const gyre_http_request *request)
{
    return request ? request->query : "";
}

const char *gyre_http_host(const gyre_http_request *request)
{
    return request ? request->host : "";
}

const char *gyre_http_version(const gyre_http_request *request)
{
    if (!request || !*request->method)
        return "";
    return request->message.is_version_1_0 ? "HTTP/1.0" : "HTTP/1.1";
}

const char *gyre_http_header(const gyre_http_request *request, const char *name)
{
    const gyre_http_field *field = request && name ? gyre__http_find(&request->message, name, NULL) : NULL;
    return field ? field->value : NULL;
}

const gyre_http_field *gyre_http_headers(const gyre_http_request *request, size_t *count)
{
    if (count)
        *count = request ? request->message.field_count : 0;
    return request ? request->fields : NULL;
}

int gyre_http_peer(const gyre_http_request *request, gyre_address *address)
{
    if (!request || !address)
        return -EINVAL;
    const gyre__http_connection *connection = request->connection;
    if (!connection->peer)
        return connection->stream ? gyre_stream_peer_address(connection->stream, address) : -ENOTCONN;
    *address = *connection->peer;
    return 0;
}

gyre_loop *gyre_http_loop(const gyre_http_request *request)
{
    return request ? request->loop : NULL;
}

gyre_cancel *gyre_http_token(gyre_http_request *request)
{
    if (gyre__http_request_check(request) < 0)
        return NULL;
    if (!request->token && gyre_cancel_create(request->loop, NULL, &request->token) == 0)
        gyre__http_schedule(request->connection);
    return request->token;
}
