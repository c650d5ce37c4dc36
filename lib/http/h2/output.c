/* Writing a response as HTTP/2. nghttp2 decides when a DATA frame may go, and the payload never passes through it. */
#include "http/h2/connection.h"

enum {
    USUAL_FIELDS = 32,
    OWN_FIELDS = 3, /* The status, the date and the length. */
};

/* By default nghttp2 finishes one response before it starts the next. */
static void take_turns(gyre__h2_request *self)
{
    nghttp2_extpri priority = {.urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
    (void)nghttp2_session_change_extpri_stream_priority(self->connection->session, self->id, &priority, 1);
}

void gyre__h2_offer(gyre__h2_request *self, uint64_t size)
{
    self->output_bytes = size;
    if (self->deferred && nghttp2_session_resume_data(self->connection->session, self->id) == NGHTTP2_ERR_NOMEM)
        gyre__h2_reset(self, -ENOMEM);
    self->deferred = false;
    gyre__h2_wake(self);
}

static int submit_trailers(gyre__h2_request *self)
{
    const gyre__http_trailers *trailers = self->base.response_trailers;
    nghttp2_nv fields[GYRE__HTTP_FIELD_LIMIT];
    nghttp2_nv *end = gyre__h2_put_fields(fields, trailers->items, trailers->count);
    return nghttp2_submit_trailer(self->connection->session, self->id, fields, (size_t)(end - fields));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): nghttp2 sets the signature. */
static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t limit_bytes, uint32_t *flags,
                            nghttp2_data_source *source, void *connection)
{
    (void)buffer, (void)source, (void)connection;
    gyre__h2_request *self = nghttp2_session_get_stream_user_data(session, id);
    if (!self)
        return NGHTTP2_ERR_DEFERRED;
    self->deferred = self->output_bytes == 0 && !self->output_ends;
    if (self->deferred)
        return NGHTTP2_ERR_DEFERRED;
    size_t size = gyre__min(self->output_bytes, limit_bytes);
    *flags = size > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : 0;
    if (self->output_ends && size == self->output_bytes) {
        bool has_trailers = self->base.response_trailers != NULL;
        *flags |= NGHTTP2_DATA_FLAG_EOF | (has_trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (has_trailers && submit_trailers(self) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

/*
 * A body that is not lent is copied, apart from what the windows allow straight to the connection. A small one is
 * copied whole and waits for its neighbours, since nghttp2 frames a run of responses faster than it does one at a time.
 */
static int send_whole(gyre__h2_request *self, gyre__span body)
{
    bool is_small = body.size <= GYRE__H2_SMALL_BODY_BYTES;
    self->piece = body;
    self->output_bytes = body.size;
    self->output_ends = true;
    self->output_is_lent = gyre__http_is_lent(&self->base, body.data);
    if (!is_small)
        take_turns(self);
    if (!is_small && !self->output_is_lent)
        gyre__h2_flush(self->connection);
    if (self->output_is_lent || self->output_bytes == 0 || self->closed)
        return self->base.failure;
    char *copy = gyre__http_request_alloc(&self->base, self->piece.size);
    if (!copy)
        return -ENOMEM;
    self->piece.data = memcpy(copy, self->piece.data, self->piece.size);
    return 0;
}

static gyre__span number_text(char text[static GYRE__NUMBER_BYTES], uint64_t number)
{
    char *end = text + GYRE__NUMBER_BYTES, *at = end;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    return (gyre__span){at, (size_t)(end - at)};
}

static int submit_head(gyre__h2_request *self, nghttp2_nv *fields, uint64_t size, bool has_data)
{
    gyre_http_request *request = &self->base;
    char status[GYRE__NUMBER_BYTES], length[GYRE__NUMBER_BYTES];
    fields[0] = gyre__h2_field(gyre__span_of(":status"), number_text(status, (uint64_t)request->status));
    fields[0].flags = NGHTTP2_NV_FLAG_NO_COPY_NAME;
    bool has_length = request->status != 204 && request->status != 304 && size != GYRE_HTTP_UNKNOWN_SIZE;
    gyre__span date = {gyre__http_server_date(self->connection->server), GYRE__HTTP_DATE_BYTES};
    nghttp2_nv *end =
        gyre__h2_put_head(self, fields + 1, date, has_length ? number_text(length, size) : (gyre__span){0});
    nghttp2_data_provider data = {.source.ptr = self, .read_callback = measure_data};
    return gyre__h2_status(nghttp2_submit_response(self->connection->session, self->id, fields, (size_t)(end - fields),
                                                   has_data ? &data : NULL));
}

int gyre__h2_send_head(gyre_http_request *request, uint64_t size, const void *body)
{
    gyre__h2_request *self = gyre__h2_request_of(request);
    size_t count = OWN_FIELDS + request->response_field_count;
    nghttp2_nv usual[USUAL_FIELDS];
    nghttp2_nv *fields = count <= USUAL_FIELDS ? usual : gyre_memory_alloc(request->loop, count * sizeof *fields);
    bool has_data = request->sends_body && (size > 0 || request->streamed);
    request->takes_trailers = request->sends_body;
    int status = fields ? submit_head(self, fields, size, has_data) : -ENOMEM;
    if (fields != usual)
        gyre_memory_free(request->loop, fields);
    /* The server's own refusals end only their stream. */
    if (status == 0 && request->closes && !self->refusal && !request->refused && request->body_status == 0)
        status = gyre__h2_warn(self->connection);
    gyre__h2_wake(self);
    if (status < 0 || !has_data)
        return status;
    if (body)
        return send_whole(self, (gyre__span){body, size});
    take_turns(self);
    return 0;
}

int gyre__h2_send_continue(gyre__h2_request *self)
{
    nghttp2_nv field = gyre__h2_field(gyre__span_of(":status"), gyre__span_of("100"));
    return gyre__h2_status(
        nghttp2_submit_headers(self->connection->session, NGHTTP2_FLAG_NONE, self->id, NULL, &field, 1, NULL));
}
