/* A request's head: what its target and fields mean, and what handlers see of it. */
#include "http/request.h"

#include "http/path.h"

void gyre__http_request_init(gyre_http_request *request, const gyre__http_transport *transport, gyre_loop *loop,
                             const gyre_http_server_options *options)
{
    memset(request, 0, offsetof(gyre_http_request, inline_fields));
    request->transport = transport;
    request->loop = loop;
    request->options = options;
    request->method = request->target = request->version = request->query = request->host = "";
    request->path = request->decoded_path = "";
    request->response_fields = request->inline_fields;
    request->response_field_capacity = GYRE__HTTP_INLINE_FIELDS;
}

void *gyre__http_request_alloc(gyre_http_request *request, size_t size)
{
    gyre__http_copy *copy = gyre_memory_alloc(request->loop, sizeof *copy + size);
    if (!copy)
        return NULL;
    copy->next = request->copies;
    request->copies = copy;
    return copy->text;
}

void gyre__http_request_clear(gyre_http_request *request)
{
    if (request->on_clear)
        request->on_clear(request);
    gyre_stamp_end(request->loop, &request->stamp);
    if (request->token)
        gyre_cancel_destroy(request->token);
    if (request->head_timer)
        gyre_timer_destroy(request->head_timer);
    if (request->loan)
        gyre_buffer_release(request->loop, request->loan);
    if (request->lent_body.data)
        request->lent_body.release(request->lent_body.arg);
    if (request->response_fields != request->inline_fields)
        gyre_memory_free(request->loop, request->response_fields);
    for (gyre__http_copy *copy; (copy = request->copies);) {
        request->copies = copy->next;
        gyre_memory_free(request->loop, copy);
    }
}

/* This only checks the grammar. gyre_host_parse() would also copy the name, at a cost of 14% more instructions a
 * request. */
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

static int parse_host(gyre_http_request *request, bool optional)
{
    const gyre_http_field *field = gyre__http_find(&request->fields, "host", NULL);
    if (!field)
        return optional ? 0 : 400;
    if (!is_host(field->value) || gyre__http_find(&request->fields, "host", field))
        return 400;
    request->host = field->value;
    return 0;
}

static int parse_path(gyre_http_request *request, const char *path, char *space)
{
    const char *end = strchrnul(path, '?');
    request->query = end + (*end == '?');
    gyre__span raw = {path, (size_t)(end - path)};
    request->decoded_path = gyre__http_clean_path(raw, false, space) ? space : NULL;
    if (request->options->keep_encoded_slashes) {
        space += raw.size + 2;
        if (!gyre__http_clean_path(raw, true, space))
            return 400;
    } else if (!request->decoded_path) {
        return 400;
    }
    request->path = space;
    return 0;
}

/* `space` takes the host of an absolute target, and then the path. */
static int parse_target(gyre_http_request *request, char *space)
{
    const char *target = request->target;
    if (request->is_connect) {
        request->host = is_host(target) ? target : "";
        return *request->host ? 0 : 400;
    }
    if (*target == '/')
        return parse_path(request, target, space);
    if (strcmp(target, "*") == 0 && strcmp(request->method, "OPTIONS") == 0) {
        request->path = request->decoded_path = target;
        return 0;
    }
    if (!gyre__starts_with(target, "http://") && !gyre__starts_with(target, "https://"))
        return 400;
    const char *host = strchr(target, '/') + 2;
    const char *path = host + strcspn(host, "/?");
    char *end = mempcpy(space, host, (size_t)(path - host));
    *end = '\0';
    if (!is_host(space))
        return 400;
    request->host = space;
    return parse_path(request, path, end + 1);
}

static int parse_expectations(gyre_http_request *request)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(&request->fields, "expect", field));) {
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;) {
            gyre__span item = gyre__span_cut(&rest, ',');
            if (gyre__span_is(item, "100-continue"))
                request->awaits_continue = !request->body_complete;
            else if (item.size > 0)
                return 417;
        }
    }
    return 0;
}

int gyre__http_request_interpret(gyre_http_request *request, bool is_version_1_0, char *space)
{
    int refusal = parse_host(request, is_version_1_0) ?: parse_target(request, space);
    if (refusal)
        return refusal;
    if (request->declared_bytes > request->options->body_limit_bytes)
        return 413;
    return is_version_1_0 ? 0 : parse_expectations(request);
}

int gyre__http_request_check(const gyre_http_request *request)
{
    int status = request ? gyre_loop_check(request->loop) : -EINVAL;
    return status == 0 && request->ended ? -EBADF : status;
}

const char *gyre_http_method(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->method : "";
}

const char *gyre_http_target(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->target : "";
}

const char *gyre_http_path(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->path : "";
}

const char *gyre_http_query(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->query : "";
}

const char *gyre_http_host(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->host : "";
}

const char *gyre_http_version(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->version : "";
}

const char *gyre_http_header(const gyre_http_request *request, const char *name)
{
    request = gyre_stamp_object(request);
    const gyre_http_field *field = request && name ? gyre__http_find(&request->fields, name, NULL) : NULL;
    return field ? field->value : NULL;
}

const gyre_http_field *gyre_http_headers(const gyre_http_request *request, size_t *count)
{
    request = gyre_stamp_object(request);
    if (count)
        *count = request ? request->fields.count : 0;
    return request ? request->fields.items : NULL;
}

uint64_t gyre_http_body_size(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return !request ? 0 : request->body_size_unknown ? GYRE_HTTP_UNKNOWN_SIZE : request->declared_bytes;
}

int gyre_http_peer(const gyre_http_request *request, gyre_address *address)
{
    GYRE__HTTP_RESOLVE_TO_READ(request);
    return request && address ? request->transport->peer(request, address) : -EINVAL;
}

gyre_loop *gyre_http_loop(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request ? request->loop : NULL;
}

gyre_cancel *gyre_http_token(gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (gyre__http_request_check(request) < 0)
        return NULL;
    if (!request->token && gyre_cancel_create(request->loop, NULL, &request->token) == 0 && request->failure)
        gyre_cancel_fire(request->token);
    return request->token;
}

gyre_cancel *gyre_http_stop_token(gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return gyre__http_request_check(request) < 0 ? NULL : request->options->stop;
}

int gyre_http_take_over(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request);
    if (status == 0)
        gyre__http_take_over(request, request->handler_state);
    return status;
}
