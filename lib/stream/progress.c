/* Telling a slow peer from a stalled one. A closing stream is aborted if its peer has stalled. */
#include "stream/writer.h"

enum {
    CHECKS_PER_LINGER = 8
};

/*
 * A socket is writable again only once a third of its buffer is free, so the driver sees progress before a send ends.
 */
uint64_t gyre_stream_progress(gyre_stream *stream)
{
    GYRE__RESOLVE_OR(stream, 0);
    if (gyre__loop_check(gyre_stream_loop(stream)) < 0 || !stream->driver)
        return 0;
    /* A writer ends with its last send. A pipe's count outlasts it, and can run ahead of the peer only by a window. */
    uint64_t sent =
        gyre__hash_number((stream->writer ? stream->writer->last_send : 0) + gyre__pipe_written_bytes(stream));
    return sent + (stream->driver->progress ? stream->driver->progress(gyre__for_driver(stream)) : 0);
}

uint64_t gyre_stream_stalled_ns(gyre_stream *stream, gyre_progress *progress)
{
    GYRE__RESOLVE_OR(stream, 0);
    gyre_progress now = {gyre_stream_progress(stream), gyre_now_ns()};
    if (progress->since_ns == 0 || progress->mark != now.mark)
        *progress = now;
    return now.since_ns - progress->since_ns;
}

static void check_linger(gyre_loop *loop, gyre__timer *timer)
{
    gyre__writer *writer = GYRE__OWNER(timer, gyre__writer, linger);
    if (gyre_stream_stalled_ns(writer->stream, &writer->progress) >= loop->linger_ns)
        gyre__stream_abort(writer->stream, -ETIMEDOUT);
    else
        gyre__writer_linger(writer);
}

void gyre__writer_linger(gyre__writer *writer)
{
    gyre_loop *loop = gyre__stream_loop(writer->stream);
    uint64_t deadline_ns = gyre__deadline_after(loop->linger_ns / CHECKS_PER_LINGER);
    if (!writer->stream->is_file)
        gyre__timer_start(loop, &writer->linger, deadline_ns, check_linger);
}
