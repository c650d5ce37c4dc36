/* nghttp2's session, and its callbacks. They run no handler. */
#include "http/h2/connection.h"

enum {
    /*
     * Each stream's own window bounds memory, so this one need not: a stream that is not read must not block others.
     * curl 7.88 reads no WINDOW_UPDATE once it has a whole response, so the rest of its upload has to fit as well.
     */
    CONNECTION_WINDOW_BYTES = 1 << 30
};

typedef gyre__h2_connection connection;

static gyre__h2_request *find_request(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static int callback_result(int status)
{
    return status < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)session;
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        gyre__h2_begin_head(arg);
    return 0;
}

static int start_request(connection *self, const nghttp2_frame_hd *frame)
{
    gyre__h2_request *request = gyre__h2_end_head(&self->head, !(frame->flags & NGHTTP2_FLAG_END_STREAM));
    if (!request)
        return nghttp2_submit_rst_stream(self->session, NGHTTP2_FLAG_NONE, frame->stream_id, NGHTTP2_REFUSED_STREAM);
    request->id = frame->stream_id;
    self->request_count++;
    gyre__list_push(&self->requests, &request->link);
    gyre__h2_wake(request);
    return nghttp2_session_set_stream_user_data(self->session, request->id, request);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    connection *self = arg;
    uint8_t type = frame->hd.type, flags = frame->hd.flags;
    if (type == NGHTTP2_PING && flags & NGHTTP2_FLAG_ACK && self->phase == GYRE__H2_WARNED)
        return callback_result(gyre__h2_go_away(self));
    if (type == NGHTTP2_HEADERS)
        self->head_deadline_ns = UINT64_MAX;
    if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        return callback_result(start_request(self, &frame->hd));
    if ((type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) || !(flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    gyre__h2_request *request = find_request(session, frame->hd.stream_id);
    if (!request)
        return 0;
    request->input_ended = true;
    gyre__h2_wake(request);
    /* If curl 7.88 ends its upload after a response of unknown size, it waits until some frame arrives. */
    return request->skips_input ? callback_result(nghttp2_submit_window_update(session, NGHTTP2_FLAG_NONE, 0, 1)) : 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t size, void *arg)
{
    (void)flags, (void)arg;
    gyre__h2_request *request = find_request(session, id);
    if (request && !request->skips_input && gyre__h2_keep_input(request, (gyre__span){(const char *)data, size}) < 0)
        gyre__h2_reset(request, -ENOMEM);
    return callback_result(nghttp2_session_consume_connection(session, size));
}

/* Whether it is neither 100 Continue nor trailers. */
static bool is_final_head(const nghttp2_headers *headers)
{
    return headers->nvlen > 0 && headers->nva[0].name[0] == ':' && headers->nva[0].value[0] != '1';
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    gyre__h2_meter_reward(&((connection *)arg)->meter);
    gyre__h2_request *request = find_request(session, frame->hd.stream_id);
    if (request && frame->hd.type == NGHTTP2_HEADERS && is_final_head(&frame->headers))
        request->connection->batch->literals = (gyre__span){request->literals, request->literal_bytes};
    if (!request || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    request->responded = true;
    if (request->input_ended || (request->is_tunnel && request->output))
        return 0;
    if (request->is_tunnel)
        return callback_result(nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, request->id, NGHTTP2_NO_ERROR));
    return callback_result(gyre__h2_skip_input(request));
}

/* Without its head or its trailers, the stream would stay open for good. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error, void *arg)
{
    (void)error, (void)arg;
    gyre__h2_request *request = frame->hd.type == NGHTTP2_HEADERS ? find_request(session, frame->hd.stream_id) : NULL;
    if (request)
        gyre__h2_reset(request, -ECONNRESET);
    return 0;
}

/*
 * A proxy whose requests time out by the hundred would soon count as a flood, and lose its other streams too. So it is
 * sent to a new connection first.
 */
static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *arg)
{
    (void)code;
    connection *self = arg;
    gyre__h2_request *request = find_request(session, id);
    if (!request)
        return 0;
    gyre__h2_close_request(request, -ECONNRESET);
    bool was_given_up = request->dispatched && !request->responded;
    return was_given_up && gyre__h2_meter_is_low(&self->meter) ? callback_result(gyre__h2_warn(self)) : 0;
}

static int create_session(connection *self, nghttp2_session_callbacks *callbacks, nghttp2_option *options)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, gyre__h2_on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback2(callbacks, gyre__h2_refuse_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, gyre__h2_write_data);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, GYRE__HTTP_MAX_HEAD_BYTES);
    nghttp2_mem memory;
    nghttp2_session *session = NULL;
    int status = gyre__h2_session_memory(self, &memory)
                     ?: nghttp2_session_server_new3(&session, callbacks, self, options, &memory);
    self->session = status == 0 ? session : NULL;
    return status;
}

int gyre__h2_open_session(connection *self)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    int status = nghttp2_session_callbacks_new(&callbacks) ?: nghttp2_option_new(&options);
    if (status == 0)
        status = create_session(self, callbacks, options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, GYRE__H2_STREAM_LIMIT},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    if (status == 0)
        status = nghttp2_submit_settings(self->session, NGHTTP2_FLAG_NONE, settings, GYRE__COUNT(settings));
    if (status == 0)
        status = nghttp2_session_set_local_window_size(self->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES);
    return gyre__h2_status(status);
}
