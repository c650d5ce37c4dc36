#include "http/h2/session.h"

#include "base/list.h"
#include "base/util.h"

static void *allocate(size_t size, void *loop)
{
    return gyre_memory_alloc(*(gyre_loop **)loop, size);
}

static void release(void *memory, void *loop)
{
    if (memory)
        gyre_memory_free(*(gyre_loop **)loop, memory);
}

static void *allocate_zeroed(size_t count, size_t size, void *loop)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : gyre_memory_alloc_zeroed(*(gyre_loop **)loop, size);
}

void *gyre__h2_move_block(gyre_loop *loop, void *old, void *block)
{
    if (block && old) {
        memcpy(block, old, gyre__min(gyre_memory_size(block), gyre_memory_size(old)));
        gyre_memory_free(loop, old);
    }
    return block;
}

static void *reallocate(void *old, size_t size, void *loop)
{
    return gyre__h2_move_block(*(gyre_loop **)loop, old, allocate(size, loop));
}

nghttp2_mem gyre__h2_memory(gyre_loop **loop)
{
    return (nghttp2_mem){loop, allocate, release, allocate_zeroed, reallocate};
}

static bool is_forbidden(gyre__span name, gyre__span value)
{
    return gyre__span_is(name, "connection") || gyre__span_is(name, "keep-alive") ||
           gyre__span_is(name, "proxy-connection") || gyre__span_is(name, "transfer-encoding") ||
           gyre__span_is(name, "upgrade") || (gyre__span_is(name, "te") && !gyre__span_is(value, "trailers"));
}

nghttp2_nv *gyre__h2_put_fields(nghttp2_nv *at, const gyre_http_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        gyre__span name = gyre__http_name(&fields[i]), value = gyre__span_trim(gyre__http_value(&fields[i]));
        if (!is_forbidden(name, value))
            *at++ = gyre__h2_field(name, value);
    }
    return at;
}

int gyre__h2_refuse_field(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                          nghttp2_rcbuf *value, uint8_t flags, void *arg)
{
    (void)session, (void)frame, (void)name, (void)value, (void)flags, (void)arg;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int gyre__h2_send_through(nghttp2_session *session, gyre_stream *stream, gyre__h2_write_fn *write_frame, void *arg)
{
    while (!gyre__h2_is_full(stream)) {
        const uint8_t *frame = NULL;
        ssize_t size = nghttp2_session_mem_send(session, &frame);
        if (size <= 0)
            return size < 0 ? gyre__h2_status(size) : gyre__h2_is_full(stream);
        int status = write_frame(arg, frame, (size_t)size);
        if (status < 0)
            return status;
    }
    return 1;
}

static int write_to_stream(void *stream, const uint8_t *frame, size_t size)
{
    return gyre_write(stream, frame, size, NULL, NULL, NULL);
}

int gyre__h2_send(nghttp2_session *session, gyre_stream *stream)
{
    return gyre__h2_send_through(session, stream, write_to_stream, stream);
}
