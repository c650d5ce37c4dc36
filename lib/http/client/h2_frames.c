/* Between an exchange and nghttp2: the frames of a request, and the callbacks for those of its response. */
#include "http/client/client.h"

#ifdef HAVE_LIBNGHTTP2
#include "http/client/h2.h"

#include <stdlib.h>

enum {
    CONNECTION_WINDOW_BYTES = 32 << 20, /* It opens as bytes arrive. The streams' windows are what bounds memory. */
    PSEUDO_FIELD_COUNT = 4,
};

typedef gyre__client_session connection;

/* @return The stream, if its exchange still takes part. */
static gyre__client_stream *live_stream(nghttp2_session *session, int32_t id)
{
    gyre__client_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    return stream && stream->exchange && stream->failure == 0 ? stream : NULL;
}

static int add_text(connection *self, gyre__span first, const char *between, gyre__span second)
{
    size_t size = self->text_bytes + first.size + strlen(between) + second.size + strlen("\r\n");
    if (size > self->client->options.head_limit_bytes)
        return -EMSGSIZE;
    if (size > self->text_capacity) {
        char *text = realloc(self->text, 2 * size);
        if (!text)
            return -ENOMEM;
        self->text = text;
        self->text_capacity = 2 * size;
    }
    gyre__put(gyre__put_span(gyre__put(gyre__put_span(self->text + self->text_bytes, first), between), second), "\r\n");
    self->text_bytes = size;
    return 0;
}

static void fail_head(gyre__client_stream *stream, int status)
{
    gyre__client_stream_fail(
        stream, status, status == -EMSGSIZE ? "the response's head is past the limit" : stream->exchange->parser.fault);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)session;
    (void)frame;
    ((connection *)arg)->text_bytes = 0;
    return 0;
}

/* nghttp2 has checked the field, so it has no line end, and ":status" comes first. Its texts end in a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_bytes,
                     const uint8_t *value, size_t value_bytes, uint8_t flags, void *arg)
{
    (void)flags;
    gyre__client_stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream)
        return 0;
    int status;
    if (*name == ':') {
        char line[] = {'H', 'T', 'T', 'P', '/', '2', ' ', (char)value[0], (char)value[1], (char)value[2]};
        const char *reason = gyre_http_reason((int)strtol((const char *)value, NULL, 10));
        status = add_text(arg, (gyre__span){line, sizeof line}, " ", gyre__span_of(reason));
    } else {
        status = add_text(arg, (gyre__span){(const char *)name, name_bytes}, ": ",
                          (gyre__span){(const char *)value, value_bytes});
    }
    if (status < 0)
        fail_head(stream, status);
    return 0;
}

static int parse_block(connection *self, gyre__response_parser *parser)
{
    int status = add_text(self, gyre__span_of(""), "", gyre__span_of(""));
    gyre__span text = {self->text, self->text_bytes};
    if (status < 0)
        return status;
    return parser->response ? gyre__response_parse_trailers(parser, text)
                            : (int)gyre__response_parse_head(parser, text);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    connection *self = arg;
    self->has_settings |= frame->hd.type == NGHTTP2_SETTINGS;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        self->last_accepted_id = frame->goaway.last_stream_id;
    gyre__client_stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    int status = frame->hd.type == NGHTTP2_HEADERS ? parse_block(self, &stream->exchange->parser) : 0;
    if (status < 0)
        fail_head(stream, status);
    else
        stream->ended |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    gyre__client_stream_mark(stream);
    return 0;
}

static int grow_input(gyre__client_stream *stream, size_t size)
{
    gyre_loop *loop = stream->connection->client->loop;
    size_t capacity = (size_t)1 << gyre__log2_up(size);
    void *input = NULL;
    int status = gyre_buffer_create(loop, capacity, &input);
    if (status < 0)
        return status;
    if (stream->input) {
        memcpy(input, stream->input, stream->input_bytes);
        gyre_buffer_release(loop, stream->input);
    }
    stream->input = input;
    stream->input_capacity = capacity;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t size, void *arg)
{
    (void)flags;
    (void)arg;
    gyre__client_stream *stream = live_stream(session, id);
    if (stream && size > 0) {
        size_t total = stream->input_bytes + size;
        int status = total > stream->input_capacity ? grow_input(stream, total) : 0;
        if (status < 0) {
            gyre__client_stream_fail(stream, status, NULL);
        } else {
            memcpy((char *)stream->input + stream->input_bytes, data, size);
            stream->input_bytes = total;
            gyre__client_stream_mark(stream);
        }
    }
    return nghttp2_session_consume_connection(session, size) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* nghttp2 also reports as refused the streams that a GOAWAY leaves out, and those that it could not start. */
static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *arg)
{
    gyre__client_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return 0;
    stream->closed = true;
    ((connection *)arg)->open_count--;
    gyre__client_stream_mark(stream);
    if (stream->ended || stream->failure < 0)
        return 0;
    stream->may_retry = code == NGHTTP2_REFUSED_STREAM;
    if (code == NGHTTP2_REFUSED_STREAM)
        gyre__client_stream_fail(stream, -ECONNREFUSED, "the server refused the request without processing it");
    else if (code == NGHTTP2_PROTOCOL_ERROR)
        gyre__client_stream_fail(stream, -EBADMSG, "the request or the response broke the rules of HTTP/2");
    else
        gyre__client_stream_fail(stream, -ECONNRESET, "the server reset the stream before the response ended");
    return 0;
}

/*
 * A head that is too large for nghttp2 would otherwise look refused, and be tried again. If nghttp2 has no memory for
 * its table of fields, it reports a compression error and ends the session.
 */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error, void *arg)
{
    ((connection *)arg)->lacks_memory |= error == NGHTTP2_ERR_HEADER_COMP;
    gyre__client_stream *stream = live_stream(session, frame->hd.stream_id);
    if (stream && error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        gyre__client_stream_fail(stream, -E2BIG, NULL);
    return 0;
}

static int create_session(connection *self)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int code = nghttp2_session_callbacks_new(&callbacks) ?: nghttp2_option_new(&option);
    if (code == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_invalid_header_callback2(callbacks, gyre__h2_refuse_field);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_max_send_header_block_length(option, 4 * GYRE__HTTP_MAX_HEAD_BYTES);
#if NGHTTP2_VERSION_NUM >= 0x013200
        /* nginx sends any blanks that its configuration has around a value. The response's parser trims them. */
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
#endif
        nghttp2_mem memory = gyre__h2_memory(&self->client->loop);
        nghttp2_session *session = NULL;
        code = nghttp2_session_client_new3(&session, callbacks, self, option, &memory);
        self->session = code == 0 ? session : NULL;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return code;
}

int gyre__client_session_begin(connection *self)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, GYRE__CLIENT_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)self->client->options.head_limit_bytes},
    };
    int code = create_session(self) ?: nghttp2_submit_settings(self->session, 0, settings, GYRE__COUNT(settings));
    return gyre__h2_status(code ?: nghttp2_session_set_local_window_size(self->session, 0, 0, CONNECTION_WINDOW_BYTES));
}

static nghttp2_nv *allocate_fields(const gyre__client_stream *stream, gyre__span lines)
{
    size_t count = PSEUDO_FIELD_COUNT;
    for (; lines.size > 0; count++)
        gyre__span_cut(&lines, '\n');
    return gyre_memory_alloc(stream->connection->client->loop, count * sizeof(nghttp2_nv));
}

/* Host becomes the value of `authority`. */
static nghttp2_nv *put_fields(nghttp2_nv *at, gyre__span lines, nghttp2_nv *authority)
{
    for (gyre__span name, value; gyre__request_take_field(&lines, &name, &value);)
        if (authority && gyre__span_is(name, "host"))
            *authority = gyre__h2_field(gyre__span_of(":authority"), value);
        else
            at = gyre__h2_put_fields(
                at, &(gyre_http_field){name.data, value.data, (uint32_t)name.size, (uint32_t)value.size}, 1);
    return at;
}

static int submit_trailers(const gyre__client_stream *stream, gyre__span lines)
{
    nghttp2_nv *fields = allocate_fields(stream, lines);
    if (!fields)
        return NGHTTP2_ERR_NOMEM;
    size_t count = (size_t)(put_fields(fields, lines, NULL) - fields);
    int code = nghttp2_submit_trailer(stream->connection->session, stream->id, fields, count);
    gyre_memory_free(stream->connection->client->loop, fields);
    return code;
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size, uint32_t *flags,
                         nghttp2_data_source *source, void *arg)
{
    (void)source;
    (void)arg;
    gyre__client_stream *stream = live_stream(session, id);
    if (stream && stream->resent.size > 0) {
        size = gyre__min(size, stream->resent.size);
        memcpy(buffer, stream->resent.data, size);
        stream->resent = (gyre__span){stream->resent.data + size, stream->resent.size - size};
        return (ssize_t)size;
    }
    if (!stream || !stream->exchange->upload.pending || stream->piece_sent)
        return NGHTTP2_ERR_DEFERRED;
    const gyre__upload *upload = &stream->exchange->upload;
    size = gyre__min(size, upload->piece.size - stream->piece_offset);
    if (size > 0)
        memcpy(buffer, upload->piece.data + stream->piece_offset, size);
    stream->piece_offset += size;
    if (stream->piece_offset < upload->piece.size)
        return (ssize_t)size;
    stream->piece_offset = 0;
    stream->piece_sent = true;
    gyre__client_stream_mark(stream);
    if (upload->last)
        *flags |= NGHTTP2_DATA_FLAG_EOF | (upload->trailers.size > 0 ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
    if (upload->last && upload->trailers.size > 0 && submit_trailers(stream, upload->trailers) < 0) {
        gyre__client_stream_fail(stream, -ENOMEM, NULL);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

int gyre__client_stream_submit(gyre__client_stream *stream)
{
    const gyre__exchange *exchange = stream->exchange;
    gyre__span lines = exchange->head;
    nghttp2_nv *fields = allocate_fields(stream, lines);
    if (!fields)
        return -ENOMEM;
    fields[0] = gyre__h2_field(gyre__span_of(":method"), gyre__span_cut(&lines, ' '));
    fields[1] = gyre__h2_field(gyre__span_of(":scheme"), gyre__span_of(exchange->route.secure ? "https" : "http"));
    fields[3] = gyre__h2_field(gyre__span_of(":path"), gyre__span_cut(&lines, ' '));
    gyre__span_cut(&lines, '\n');
    size_t count = (size_t)(put_fields(fields + PSEUDO_FIELD_COUNT, lines, &fields[2]) - fields);
    bool has_body = exchange->upload.streamed || exchange->upload.piece.size > 0;
    stream->piece_sent = !has_body;
    stream->resent = exchange->upload.kept;
    nghttp2_data_provider body = {.read_callback = read_body};
    stream->id =
        nghttp2_submit_request(stream->connection->session, NULL, fields, count, has_body ? &body : NULL, stream);
    gyre_memory_free(exchange->client->loop, fields);
    return gyre__h2_status(stream->id);
}
#endif
