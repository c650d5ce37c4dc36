/* The public calls that put something on a stream's write queue. */
#include "stream/writer.h"

#include <limits.h>

static gyre_cancel *token_for(const gyre_stream *stream, gyre_cancel *cancel)
{
    return !cancel && stream->claimed ? gyre__stream_loop(stream)->lasting : cancel;
}

static int open_writer(gyre_stream *stream, gyre_cancel *cancel, gyre__writer **writer)
{
    int status = gyre__cancel_check(gyre__stream_loop(stream), token_for(stream, cancel));
    if (status < 0)
        return status;
    *writer = gyre__writer_open(stream);
    return *writer ? 0 : -ENOMEM;
}

/* A refused write leaves a gap in what the caller meant to send, so it cuts the stream and fails later writes. */
int gyre__write_begin(gyre_stream *stream, gyre_cancel *cancel, gyre__writer **writer)
{
    int status = gyre__handle_check(stream);
    if (status < 0)
        return status;
    if (stream->shut_down)
        return stream->write_status < 0 ? stream->write_status : -EPIPE;
    stream->awaits_end &= stream->feeder != NULL;
    status = stream->write_status < 0 ? stream->write_status : open_writer(stream, cancel, writer);
    if (status < 0) {
        stream->cut = true;
        gyre__writes_refuse(stream, status);
    }
    return status;
}

int gyre__write_end(gyre__writer *writer, uint64_t start, int status, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (status == 0 && (cb || cancel))
        status = gyre__writer_wait(writer, (gyre__waiter){.start = start, .end = writer->queued},
                                   token_for(writer->stream, cancel), cb, arg);
    if (status < 0)
        gyre__writer_cut(writer, start, status);
    return status;
}

static int check_limit(const gyre__writer *writer, size_t size)
{
    uint32_t limit_bytes = writer->stream->write_limit_bytes;
    return size > limit_bytes - gyre__min(writer->held_bytes, limit_bytes) ? -ENOBUFS : 0;
}

int gyre__write_piece(gyre__writer *writer, const void *data, size_t size, gyre__keeping keeping)
{
    if ((!data && size > 0) || size > INT64_MAX)
        return -EINVAL;
    int status = keeping == GYRE__BORROW ? 0 : check_limit(writer, size);
    return status < 0 ? status : gyre__segments_add(writer, data, size, keeping);
}

/* @return The size of a write that the kernel would keep whole, or 0 for a longer or invalid one. */
static size_t atomic_size(const struct iovec *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count && size <= PIPE_BUF; i++)
        size = pieces[i].iov_base || pieces[i].iov_len == 0 ? gyre__add_clamped(size, pieces[i].iov_len) : SIZE_MAX;
    return size <= PIPE_BUF ? size : 0;
}

/* The write limit does not apply to a caller who waits, even if its bytes are copied to keep them together. */
static int add_atomically(gyre__writer *writer, const struct iovec *pieces, size_t count, size_t size, bool awaited)
{
    int status = awaited ? 0 : check_limit(writer, size);
    if (status == 0)
        status = gyre__segments_keep_together(writer, size);
    for (size_t i = 0; i < count && status == 0; i++)
        status = gyre__segments_add(writer, pieces[i].iov_base, pieces[i].iov_len, GYRE__COPY);
    return status;
}

static int add_pieces(gyre__writer *writer, const struct iovec *pieces, size_t count, gyre__keeping keeping)
{
    if (!pieces && count > 0)
        return -EINVAL;
    size_t size = writer->stream->atomic_writes ? atomic_size(pieces, count) : 0;
    if (size > 0)
        return add_atomically(writer, pieces, count, size, keeping == GYRE__BORROW);
    int status = 0;
    for (size_t i = 0; i < count && status == 0; i++)
        status = gyre__write_piece(writer, pieces[i].iov_base, pieces[i].iov_len, keeping);
    return status;
}

__attribute__((noinline)) static int write_pieces(gyre_stream *stream, const struct iovec *pieces, size_t count,
                                                  gyre__keeping keeping, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    gyre__writer *writer = NULL;
    int status = gyre__write_begin(stream, cancel, &writer);
    if (status < 0)
        return status;
    uint64_t start = writer->queued;
    status = add_pieces(writer, pieces, count, cb ? GYRE__BORROW : keeping);
    return gyre__write_end(writer, start, status, cancel, cb, arg);
}

/* Whether a write with no token is sure to be accepted, and changes nothing but the queue. */
static inline bool takes_plain_writes(const gyre_stream *stream)
{
    return stream && gyre__loop_check(stream->handle.loop) == 0 && stream->writer && !stream->handle.closing &&
           !stream->handle.loop->ending && stream->write_status == 0 &&
           !(stream->shut_down | stream->awaits_end | stream->atomic_writes);
}

/* Most small writes follow another in the same turn, and fit behind it. @return false if nothing was done. */
static inline bool append(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    if (!takes_plain_writes(stream) || !pieces)
        return false;
    gyre__writer *writer = stream->writer;
    gyre__segment *last = gyre__segment_at(gyre__list_last(&writer->segments));
    size_t space = gyre__segment_space(last), size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!pieces[i].iov_base || pieces[i].iov_len > space - size)
            return false;
        size += pieces[i].iov_len;
    }
    if (size == 0 || writer->held_bytes + size > stream->write_limit_bytes)
        return false;
    char *at = gyre__segment_extend(writer, last, size);
    for (size_t i = 0; i < count; i++) {
        gyre__debug_check_loan(stream->handle.loop, pieces[i].iov_len > 0 ? pieces[i].iov_base : NULL, "a write");
        at = mempcpy(at, pieces[i].iov_base, pieces[i].iov_len);
    }
    return true;
}

int gyre_writev(gyre_stream *stream, const struct iovec *pieces, size_t count, gyre_cancel *cancel, gyre_cb *cb,
                void *arg)
{
    GYRE__RESOLVE(stream);
    if (!cancel && !cb && append(stream, pieces, count))
        return 0;
    return write_pieces(stream, pieces, count, GYRE__COPY, cancel, cb, arg);
}

int gyre_write(gyre_stream *stream, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(stream);
    struct iovec piece = {(void *)data, size};
    if (!cancel && !cb && append(stream, &piece, 1))
        return 0;
    return write_pieces(stream, &piece, 1, GYRE__COPY, cancel, cb, arg);
}

int gyre_write_shared(gyre_stream *stream, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(stream);
    return write_pieces(stream, &(struct iovec){(void *)data, size}, 1, GYRE__SHARE, cancel, cb, arg);
}

static int wait_behind_writes(gyre_stream *stream, gyre__waiter_kind kind, size_t keep_bytes, gyre_cancel *cancel,
                              gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    gyre__writer *writer = NULL;
    int status = gyre__handle_check(stream);
    if (status == 0)
        status = stream->write_status < 0 ? stream->write_status : open_writer(stream, cancel, &writer);
    if (status != 0)
        return status;
    uint64_t end = writer->queued - gyre__min(keep_bytes, writer->queued);
    return gyre__writer_wait(writer, (gyre__waiter){.start = end, .end = end, .kind = kind}, token_for(stream, cancel),
                             cb, arg);
}

int gyre_drain(gyre_stream *stream, size_t keep_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(stream);
    return wait_behind_writes(stream, GYRE__WAIT_DRAIN, keep_bytes, cancel, cb, arg);
}

int gyre_sync(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(stream);
    return wait_behind_writes(stream, GYRE__WAIT_SYNC, 0, cancel, cb, arg);
}

int gyre_shutdown(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(stream);
    int status = wait_behind_writes(stream, GYRE__WAIT_SHUTDOWN, 0, cancel, cb, arg);
    if (status == 0) {
        stream->shut_down = true;
        stream->awaits_end = false;
    }
    return status;
}

int gyre_stream_set_write_limit(gyre_stream *stream, size_t limit_bytes)
{
    GYRE__RESOLVE(stream);
    int status = limit_bytes <= UINT32_MAX ? gyre__handle_check(stream) : -EINVAL;
    if (status == 0)
        stream->write_limit_bytes = (uint32_t)limit_bytes;
    return status;
}

uint64_t gyre_stream_queued_bytes(const gyre_stream *stream)
{
    GYRE__RESOLVE_OR(stream, 0);
    return stream && stream->writer ? stream->writer->queued - stream->writer->sent : 0;
}
