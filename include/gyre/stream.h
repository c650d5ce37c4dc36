/*
 * Streams: sockets, pipes, terminals, files, and anything with a driver.
 *
 * Reads are pulled, so a stream that nobody reads applies backpressure to its peer. Writes are ordered and whole, and
 * those of one turn leave together. Writing and then closing delivers what was written.
 */
#ifndef GYRE_STREAM_H
#define GYRE_STREAM_H

#include <gyre/mailbox.h>

#include <sys/uio.h>

GYRE_BEGIN_DECLS

/**
 * Reads the next bytes that arrive.
 *
 * The result lends `count` bytes at `data` until the next read or the end of close; gyre_buffer_retain() keeps them for
 * longer. A count of 0 is the end of the stream. A cancelled read loses nothing, and the stream stays usable.
 *
 * The end is final, except on a regular file: there a later read gets what has been appended since.
 *
 * @return 0, or -EBUSY while another read is pending.
 */
int gyre_read(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * As gyre_read(), but waits until it can lend `min_bytes` in one piece, at most GYRE_BUFFER_LIMIT_BYTES. It lends fewer
 * only if the stream ends first.
 */
int gyre_read_at_least(gyre_stream *stream, size_t min_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Pushes back the last `size` bytes of the current loan, once, so that the next read begins with them. A parser that
 * holds half a message pushes it back and reads at least one byte more.
 */
int gyre_stream_unread(gyre_stream *stream, size_t size);

/**
 * Writes all of `data`, behind earlier writes. The result counts the bytes that went out.
 *
 * With a callback, `data` is borrowed until the callback runs, and must not change. If `data` was lent by a read, the
 * write keeps it valid by itself. With no callback, `data` is copied, up to the stream's write limit. If such a write
 * fails, close returns the error, and so does the next read that would wait, once.
 *
 * A write that fails, is cancelled or is refused fails every later one, so that the stream never has a hole, and a TCP
 * peer sees a reset instead of a clean end. On a pipe or a standard stream's socket, a write of up to PIPE_BUF bytes is
 * never mixed with other writers' bytes.
 *
 * @return 0, -ENOBUFS past the write limit or with 1,048,576 operations waiting on this queue, -EPIPE after a shutdown,
 *   or the error of an earlier write.
 */
int gyre_write(gyre_stream *stream, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Writes any number of pieces as one gyre_write(). The array itself is copied. */
int gyre_writev(gyre_stream *stream, const struct iovec *pieces, size_t count, gyre_cancel *cancel, gyre_cb *cb,
                void *arg);

/**
 * As gyre_write(), for bytes in one of the loop's buffers: a read's loan, or from gyre_buffer_create(). The stream
 * keeps the buffer instead of copying it, so leave these bytes unchanged from now on. Other bytes are written as by
 * gyre_write().
 */
int gyre_write_shared(gyre_stream *stream, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Waits until at most `keep_bytes` of what has been written so far are still queued. */
GYRE_MUST_USE int gyre_drain(gyre_stream *stream, size_t keep_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Waits until earlier writes have left, and are durable if this is a file. Waiting syncs share one fdatasync, which is
 * skipped if nothing was written since the last.
 */
GYRE_MUST_USE int gyre_sync(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Ends the writing side, behind earlier writes. Reading goes on. Cancelling ends only the wait. */
int gyre_shutdown(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Copies `from` into `to` with backpressure until `from` ends, then shuts `to` down. They may be one stream. The result
 * counts the bytes read.
 *
 * A pipe that fails or is cancelled leaves what it has read queued on `to`, and closes nothing. Closing `to` then marks
 * its output as incomplete, as gyre_stream_cut() does. That does not happen if `to` is `from` itself, or if you write
 * to it or shut it down first.
 *
 * @return 0, or -EBUSY while `from` is being read or another pipe feeds `to`.
 */
int gyre_pipe(gyre_stream *from, gyre_stream *to, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Closes a stream and frees it. Only its owner calls this, once.
 *
 * A pending read is cancelled and queued writes are delivered. If the peer takes nothing for the loop's `linger_ns`,
 * the close fails with -ETIMEDOUT. The callback comes after all others on this stream, and reports any failed write.
 */
int gyre_stream_close(gyre_stream *stream, gyre_cb *cb, void *arg);

/**
 * Fails pending and later operations with -ECONNABORTED, and drops what is queued. A TCP peer sees a reset. Anyone on
 * the loop may call it, repeatedly, until the end of close. It frees nothing: the owner still closes the stream.
 */
int gyre_stream_abort(gyre_stream *stream);

/**
 * Marks the output as incomplete. What is queued is still delivered, later writes fail with -ECONNABORTED, and closing
 * the stream resets the connection instead of ending it cleanly. A write that fails has the same effect. Pipes and Unix
 * sockets cannot signal a reset.
 */
int gyre_stream_cut(gyre_stream *stream);

/**
 * Keeps a stream valid for an operation of your own that uses it across several steps. Its owner may still close it:
 * then calls on it fail with -EBADF, and the close callback waits for the matching gyre_stream_release(). If you
 * release it just after gyre_op_complete(), your operation's callback runs before the close callback.
 */
int gyre_stream_retain(gyre_stream *stream);
int gyre_stream_release(gyre_stream *stream);

/**
 * Wraps a connected socket, pipe, terminal or file in a stream. On success the stream owns `fd`, whose flags are not
 * changed.
 *
 * Another process may share a file's position. So unless the file is in append mode, it is written on a stand-in
 * thread, which locks the position. A stream from gyre_file_open_stream() needs no such thread until it is shared.
 */
int gyre_stream_adopt(gyre_loop *loop, int fd, gyre_stream **stream);

/**
 * Closes a stream but leaves its descriptor open. The result owns `fd`, and the `count` bytes at `data` (from malloc)
 * that had arrived but were not read; gyre_stream_deliver() puts them into the next stream. After a failure the
 * descriptor is closed.
 *
 * @return 0, or -EOPNOTSUPP for a stream with a driver of its own.
 */
GYRE_MUST_USE int gyre_stream_detach(gyre_stream *stream, gyre_cb *cb, void *arg);

/**
 * Moves a stream, with its unread bytes, to the loop of `mailbox`. On this loop it is closed as by
 * gyre_stream_detach().
 *
 * After a success, `on_arrival` runs once on that loop, and its result owns `stream`. If that loop has ended, `cb` gets
 * -ESHUTDOWN and a result that owns the connection as a new `stream` on this loop.
 */
GYRE_MUST_USE int gyre_stream_move(gyre_stream *stream, gyre_mailbox *mailbox, gyre_cb *on_arrival, void *arrival_arg,
                                   gyre_cb *cb, void *arg);

/** Sets how many bytes writes without a callback may leave queued: 16 MiB at first, and under 4 GiB. */
int gyre_stream_set_write_limit(gyre_stream *stream, size_t limit_bytes);

/** @return How many written bytes have not yet left. */
uint64_t gyre_stream_queued_bytes(const gyre_stream *stream);

/** What gyre_stream_stalled_ns() remembers between calls. Zero it to start. */
typedef struct gyre_progress {
    uint64_t mark, since_ns;
} gyre_progress;

/**
 * Tells how long the peer has taken no output. Call it from a timer while output is pending, or while a pipe feeds the
 * stream. A slow peer that is emptying the kernel's buffer counts as progress, even if no write has completed.
 *
 * @return The time since the last call that saw progress, or since the first call.
 */
uint64_t gyre_stream_stalled_ns(gyre_stream *stream, gyre_progress *progress);

/**
 * Asks the kernel, without reading or waiting, whether the peer has gone. A TCP peer that has only sent its FIN may
 * still be reading, and has not gone.
 *
 * @return 0, -ECONNRESET if the connection was reset or is closed in both directions, or an error of gyre_stream_fd().
 */
GYRE_MUST_USE int gyre_stream_check_peer(gyre_stream *stream);

/** Chooses whether a pending read keeps the loop running. On a new stream it does; writes and close always do. */
int gyre_stream_ref(gyre_stream *stream);
int gyre_stream_unref(gyre_stream *stream);

gyre_loop *gyre_stream_loop(const gyre_stream *stream);

/** @return The descriptor under the stream, for options that gyre has no call for, or -EOPNOTSUPP. */
int gyre_stream_fd(gyre_stream *stream);

GYRE_END_DECLS

#endif
