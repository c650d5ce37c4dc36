/* A stream's life: creating it, aborting it and closing it. */
#include "stream/writer.h"

#include <gyre/handle.h>

enum {
    DEFAULT_WRITE_LIMIT_BYTES = 16 << 20,
    MAX_STATE_BYTES = 32 << 10
};

void gyre__stream_continue_close(gyre_stream *stream)
{
    if (!stream->handle.closing || stream->writer || stream->driver_closing)
        return;
    stream->driver_closing = true;
    stream->driver->close(gyre__for_driver(stream));
}

static void start_close(gyre__handle *handle)
{
    gyre_stream *stream = GYRE__OWNER(handle, gyre_stream, handle);
    stream->cut |= stream->awaits_end && !stream->detaching;
    gyre__pipe_break(stream, -ECANCELED);
    gyre__reader_wake(stream);
    gyre__pipe_lose_source(stream);
    if (!stream->detaching)
        gyre__input_drop(stream, NULL);
    if (stream->driver->pause)
        stream->driver->pause(gyre__for_driver(stream));
    if (stream->writer)
        gyre__writer_linger(stream->writer);
    gyre__stream_continue_close(stream);
}

static void end_close_unless_held(gyre_stream *stream)
{
    if (!stream->driver && stream->holds == 0)
        gyre__handle_closed(&stream->handle, stream->write_status);
}

void gyre_stream_closed(gyre_stream *stream, int status)
{
    GYRE__RESOLVE_OR(stream, );
    stream->driver = NULL;
    if (stream->write_status == 0)
        stream->write_status = (int16_t)status;
    end_close_unless_held(stream);
}

int gyre_stream_retain(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status == 0)
        stream->holds++;
    return status;
}

int gyre_stream_release(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__loop_check(gyre_stream_loop(stream));
    if (status < 0)
        return status;
    if (stream->holds == 0)
        return -EINVAL;
    stream->holds--;
    end_close_unless_held(stream);
    return 0;
}

static void report_close(gyre__handle *handle, gyre_result result)
{
    gyre_stream *stream = GYRE__OWNER(handle, gyre_stream, handle);
    if (stream->detaching)
        result.stream = stream;
    gyre__call_back(handle->cb, handle->arg, &result);
    gyre__input_drop(stream, NULL);
    gyre__input_end_loan(stream);
}

void gyre__stream_abort(gyre_stream *stream, int status)
{
    /* An ending loop cuts only a stream whose queued bytes it drops. */
    stream->cut |= status != -ECANCELED;
    if (stream->abort_status || !stream->driver)
        return;
    stream->abort_status = (int16_t)status;
    gyre__reader_wake(stream);
    gyre__pipe_lose_source(stream);
    gyre__input_drop(stream, NULL);
    gyre__writes_abort(stream, status);
    if (stream->driver && stream->driver->abort)
        stream->driver->abort(gyre__for_driver(stream));
}

static void abort_with_loop(gyre__handle *handle)
{
    gyre_stream *stream = GYRE__OWNER(handle, gyre_stream, handle);
    if (!stream->claimed)
        gyre__stream_abort(stream, -ECANCELED);
}

static bool holds_loop(const gyre__handle *handle, gyre_holder *holder)
{
    const gyre_stream *stream = (const gyre_stream *)handle;
    bool reading = stream->read_state != GYRE__READ_IDLE && handle->referenced;
    *holder = reading ? (gyre_holder){"read", (const void *)stream->read_cb, stream->read_arg}
                      : (gyre_holder){.kind = "write"};
    return reading || stream->writer;
}

static const gyre__handle_type stream_type = {
    .name = "stream",
    .requests = 2,
    .close = start_close,
    .abort = abort_with_loop,
    .report = report_close,
    .holds_loop = holds_loop,
};

int gyre__stream_create(gyre_loop *loop, const gyre_stream_driver *driver, size_t state_bytes, gyre_stream **out)
{
    if (!out || !driver || !driver->receive || !driver->send || !driver->close || state_bytes > MAX_STATE_BYTES)
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &stream_type, sizeof(gyre_stream) + state_bytes, &handle);
    if (status < 0)
        return status;
    gyre_stream *stream = *out = GYRE__OWNER(handle, gyre_stream, handle);
    stream->driver = driver;
    stream->write_limit_bytes = DEFAULT_WRITE_LIMIT_BYTES;
    stream->own_driver = true;
    gyre__list_init(&stream->input);
    return 0;
}

int gyre_stream_create(gyre_loop *loop, const gyre_stream_driver *driver, size_t state_bytes, gyre_stream **out)
{
    int status = gyre__stream_create(loop, driver, state_bytes, out);
    if (status != 0)
        return status;
    (*out)->own_driver = false;
    *out = gyre__pointer_to(*out);
    return 0;
}

static void release_result(const gyre_result *result)
{
    if (gyre_handle_is_open(result->stream))
        gyre_stream_close(result->stream, NULL, NULL);
}

gyre_result gyre_result_of_stream(gyre_stream *stream)
{
    return (gyre_result){.stream = gyre__pointer_to(stream), .release = release_result};
}

int gyre_stream_close(gyre_stream *stream, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(stream, cb, arg);
}

int gyre_stream_abort(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__loop_check(gyre_stream_loop(stream));
    if (status == 0)
        gyre__stream_abort(stream, stream->claimed && gyre__stream_loop(stream)->ending ? -ECANCELED : -ECONNABORTED);
    return status;
}

int gyre_stream_cut(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status < 0)
        return status;
    stream->cut = true;
    gyre__writes_refuse(stream, -ECONNABORTED);
    return 0;
}

bool gyre_stream_is_cut(const gyre_stream *stream)
{
    GYRE__RESOLVE_OR(stream, false);
    return stream && stream->cut;
}

int gyre_stream_claim(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status == 0)
        stream->claimed = true;
    return status;
}

int gyre_stream_take_over(gyre_stream **pointer)
{
    gyre_stream *stream = pointer ? *pointer : NULL;
    GYRE__RESOLVE(stream);
    int status = gyre_stream_claim(stream);
    if (status == 0 && stream->own_driver && stream->holds == 0) {
        gyre__stamp_renew(gyre__stream_loop(stream), stream, stream->handle.size);
        *pointer = gyre__pointer_to(stream);
    }
    return status;
}

int gyre_stream_write_status(const gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    return stream ? stream->write_status : -EINVAL;
}

void *gyre_stream_state(gyre_stream *stream, const gyre_stream_driver *driver)
{
    GYRE__RESOLVE_OR(stream, NULL);
    return stream && stream->driver == driver ? stream->state : NULL;
}

gyre_loop *gyre_stream_loop(const gyre_stream *stream)
{
    GYRE__RESOLVE_OR(stream, NULL);
    return stream ? gyre__stream_loop(stream) : NULL;
}

int gyre_stream_fd(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status < 0)
        return status;
    return stream->driver->fd ? stream->driver->fd(gyre__for_driver(stream)) : -EOPNOTSUPP;
}
