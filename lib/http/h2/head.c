/* Building a request from its header block, field by field. nghttp2 has checked their syntax, order and lengths. */
#include "http/h2/connection.h"

#include "http/trailers.h"

#include <stdlib.h>

enum {
    TARGET_LIMIT_BYTES = 8192,
    /* With the allocator's header this is 2 KiB, in which a browser's usual request fits. */
    REQUEST_BYTES = 2048 - 16,
};

void gyre__h2_drop_head(gyre__h2_head *head)
{
    if (!head->request)
        return;
    gyre__http_request_clear(&head->request->base);
    gyre_memory_free(head->request->base.loop, head->request);
    head->request = NULL;
}

/* A request is left from the last block if nghttp2 refused that one. */
void gyre__h2_begin_head(gyre__h2_connection *connection)
{
    gyre__http_server *server = connection->server;
    gyre__h2_drop_head(&connection->head);
    gyre__h2_request *self =
        connection->request_count < GYRE__H2_REQUEST_LIMIT ? gyre_memory_alloc(server->loop, REQUEST_BYTES) : NULL;
    connection->head = (gyre__h2_head){.request = self, .field_capacity = GYRE__H2_USUAL_FIELDS};
    if (!self)
        return;
    gyre__http_request_init(&self->base, &gyre__h2_transport, server->loop, &server->options);
    memset(&self->connection, 0, offsetof(gyre__h2_request, literals) - offsetof(gyre__h2_request, connection));
    self->connection = connection;
    self->base.version = "HTTP/2";
    self->base.fields.items = self->fields;
}

static inline char *take_space(gyre__h2_head *head, size_t size)
{
    if (head->text_bytes + size > REQUEST_BYTES - offsetof(gyre__h2_request, text))
        return gyre__http_request_alloc(&head->request->base, size);
    head->text_bytes += (uint32_t)size;
    return head->request->text + head->text_bytes - size;
}

/* nghttp2 ends each name and value with a NUL. @return false if memory ran out. */
static inline bool keep(gyre__h2_head *head, gyre__span *text)
{
    char *copy = take_space(head, text->size + 1);
    if (copy)
        text->data = memcpy(copy, text->data, text->size + 1);
    return copy != NULL;
}

GYRE__RARE static bool grow_fields(gyre__h2_head *head, gyre__http_fields *fields)
{
    head->field_capacity *= 2;
    gyre_http_field *items = gyre__http_request_alloc(&head->request->base, head->field_capacity * sizeof *items);
    if (items)
        fields->items = memcpy(items, fields->items, fields->count * sizeof *items);
    return items != NULL;
}

static inline bool append(gyre__h2_head *head, gyre__span name, gyre__span value)
{
    gyre__http_fields *fields = &head->request->base.fields;
    if (fields->count == GYRE__HTTP_FIELD_LIMIT)
        head->request->refusal = 431;
    else if (fields->count < head->field_capacity || grow_fields(head, fields))
        gyre__http_append(fields, name, value);
    else
        return false;
    return true;
}

static bool take_method(gyre__h2_head *head, gyre__span value)
{
    gyre_http_request *request = &head->request->base;
    request->is_get = gyre__span_is_exactly(value, "GET");
    request->is_head = gyre__span_is_exactly(value, "HEAD");
    request->is_connect = gyre__span_is_exactly(value, "CONNECT");
    if (!keep(head, &value))
        return false;
    request->method = value.data;
    return true;
}

static bool take_pseudo_field(gyre__h2_head *head, gyre__span name, gyre__span value)
{
    gyre_http_request *request = &head->request->base;
    if (gyre__span_is_exactly(name, ":method"))
        return take_method(head, value);
    if (gyre__span_is_exactly(name, ":scheme"))
        return true;
    if (!keep(head, &value))
        return false;
    if (gyre__span_is_exactly(name, ":path")) {
        request->target = value.data;
        head->target_bytes = (uint32_t)value.size;
        return true;
    }
    request->host = value.data;
    return append(head, gyre__span_of("host"), value);
}

/* A client may send each cookie as a field of its own. They are joined, and count as one. */
static bool join_cookie(gyre__h2_head *head, gyre__span value)
{
    gyre__http_fields *fields = &head->request->base.fields;
    bool is_first = head->cookie_capacity == 0;
    if (is_first) {
        head->cookie_index = fields->count;
        if (!append(head, gyre__span_of("cookie"), gyre__span_of("")) || head->request->refusal)
            return head->request->refusal != 0;
    }
    gyre_http_field *cookie = &fields->items[head->cookie_index];
    size_t size = cookie->value_bytes + strlen("; ") + value.size + 1;
    if (size > head->cookie_capacity) {
        head->cookie_capacity = (uint32_t)(is_first ? size : 2 * size);
        char *space = take_space(head, head->cookie_capacity);
        if (!space)
            return false;
        cookie->value = memcpy(space, cookie->value, cookie->value_bytes);
    }
    char *at = gyre__put_span(gyre__put((char *)cookie->value + cookie->value_bytes, is_first ? "" : "; "), value);
    *at = '\0';
    cookie->value_bytes = (uint32_t)(at - cookie->value);
    return true;
}

/* A Host that repeats :authority is left out. One that differs stays, so that the request is refused. */
static bool take_field(gyre__h2_head *head, gyre__span name, gyre__span value)
{
    if (name.data[0] == ':')
        return take_pseudo_field(head, name, value);
    if (gyre__span_is_exactly(name, "cookie"))
        return join_cookie(head, value);
    if (gyre__span_is_exactly(name, "host") && gyre__span_is(value, head->request->base.host))
        return true;
    return keep(head, &name) && keep(head, &value) && append(head, name, value);
}

/* A block that is far past the limit is not worth decoding, and ends the connection. */
static int add_field(gyre__h2_connection *self, gyre__span name, gyre__span value)
{
    gyre__h2_head *head = &self->head;
    size_t limit_bytes = self->server->options.head_limit_bytes;
    head->decoded_bytes += name.size + value.size + strlen(": \r\n");
    if (head->decoded_bytes > limit_bytes + GYRE__HTTP_MAX_HEAD_BYTES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (!head->request)
        return 0;
    if (value.size > TARGET_LIMIT_BYTES && gyre__span_is_exactly(name, ":path"))
        head->request->refusal = 414;
    else if (head->decoded_bytes > limit_bytes)
        head->request->refusal = head->request->refusal ?: 431;
    else if (!head->request->refusal && !take_field(head, name, value))
        gyre__h2_drop_head(head);
    return 0;
}

int gyre__h2_on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_text, size_t name_bytes,
                      const uint8_t *value_text, size_t value_bytes, uint8_t flags, void *connection)
{
    (void)flags;
    gyre__span name = {(const char *)name_text, name_bytes}, value = {(const char *)value_text, value_bytes};
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        return add_field(connection, name, value);
    gyre__h2_request *request = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (request && gyre__http_keep_field(&request->base, &request->base.trailers, name, value) == 0)
        return 0;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int interpret(gyre__h2_head *head, bool has_body)
{
    gyre_http_request *request = &head->request->base;
    const gyre_http_field *length = has_body ? gyre__http_find(&request->fields, "content-length", NULL) : NULL;
    request->declared_bytes = length ? strtoull(length->value, NULL, 10) : 0;
    request->body_size_unknown = has_body && !length;
    if (request->is_connect)
        request->target = request->host;
    else if (strchr(request->target, '#') || (*request->target != '/' && strcmp(request->target, "*") != 0))
        return 400;
    char *space = take_space(head, gyre__http_path_space(request->options, head->target_bytes));
    return space ? gyre__http_request_interpret(request, false, space) : 503;
}

gyre__h2_request *gyre__h2_end_head(gyre__h2_head *head, bool has_body)
{
    gyre__h2_request *self = head->request;
    if (self) {
        self->input_ended = self->base.body_complete = !has_body;
        self->refusal = self->refusal ?: interpret(head, has_body);
    }
    head->request = NULL;
    return self;
}
