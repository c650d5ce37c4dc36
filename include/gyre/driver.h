/*
 * Streams of your own, made from a table of functions.
 *
 * The library does the queueing, merging, lending, limits and cancellation, and a driver only moves bytes. A driver
 * reports the outcome of each function by calling back into the library, either from inside that function or later.
 * Those calls never run a user's callback.
 */
#ifndef GYRE_DRIVER_H
#define GYRE_DRIVER_H

#include <gyre/stream.h>

GYRE_BEGIN_DECLS

/** `receive`, `send` and `close` are required. Only one `send`, `sync` or `shutdown` is pending at a time. */
typedef struct gyre_stream_driver {
    /**
     * A read is waiting. Call gyre_stream_deliver() or gyre_stream_deliver_end(). It may be called again before then.
     */
    void (*receive)(gyre_stream *stream);

    /**
     * The read was cancelled, or the stream has begun to close. Bytes that are delivered anyway are kept for later
     * reads.
     */
    void (*pause)(gyre_stream *stream);

    /** Sends some or all of the pieces, which stay valid until the driver calls gyre_stream_sent(). */
    void (*send)(gyre_stream *stream, const struct iovec *pieces, size_t count);

    /** Makes what was sent durable, and then calls gyre_stream_sent(). */
    void (*sync)(gyre_stream *stream);

    /** Ends the writing side, and then calls gyre_stream_sent(). */
    void (*shutdown)(gyre_stream *stream);

    /**
     * A write that is part of the pending send was cancelled. Call gyre_stream_sent() soon, with the number of bytes
     * sent. If further bytes can no longer be stopped, include them in the count and report -ECANCELED. Earlier writes
     * then succeed, and the cancelled one fails.
     */
    void (*interrupt)(gyre_stream *stream);

    /** The stream was aborted. Stop waiting for the peer, now and in `close`. It is called at most once. */
    void (*abort)(gyre_stream *stream);

    /** Closes the stream, and then calls gyre_stream_closed(). No send is pending, and only `abort` can follow. */
    void (*close)(gyre_stream *stream);

    /** Returns the descriptor that addresses and socket options refer to. */
    int (*fd)(gyre_stream *stream);

    /**
     * Returns a number that changes when the peer takes bytes that the driver has buffered. A driver on top of another
     * stream returns gyre_stream_progress() of that stream. Without this function, only a completed `send` counts as
     * progress.
     */
    uint64_t (*progress)(gyre_stream *stream);

    /** Returns the `cause` for a read after the input has ended with an error, or NULL. */
    const char *(*explain)(gyre_stream *stream);
} gyre_stream_driver;

/** Creates a stream with up to 32 KiB of zeroed memory, aligned for pointers, for a `driver` that outlives it. */
GYRE_MUST_USE int gyre_stream_create(gyre_loop *loop, const gyre_stream_driver *driver, size_t state_bytes,
                                     gyre_stream **stream);

/** @return The driver's memory, or NULL if the stream has another driver. */
void *gyre_stream_state(gyre_stream *stream, const gyre_stream_driver *driver);

/**
 * Marks a stream as owned by the driver of a newer stream, which will abort and close it. When the loop ends, it leaves
 * the claimed stream writable, so that the newer one can finish its close.
 */
int gyre_stream_claim(gyre_stream *stream);

/**
 * Claims a stream, and replaces `*stream` with a new pointer to it. Calls on the old pointer then fail with -EBADF, so
 * that its former owner cannot write around the driver. A stream that is retained, or is from gyre_stream_create(),
 * keeps its pointer, since others still need it.
 */
int gyre_stream_take_over(gyre_stream **stream);

/** @return 0, or the failure or abort that refuses later writes. */
GYRE_MUST_USE int gyre_stream_write_status(const gyre_stream *stream);

/**
 * Tells whether the output is incomplete. If so, the driver's `close` must send nothing that marks a clean end, and
 * must call gyre_stream_cut() on any stream below it.
 */
bool gyre_stream_is_cut(const gyre_stream *stream);

/** @return A number that changes whenever the peer takes output. */
uint64_t gyre_stream_progress(gyre_stream *stream);

/** Copies bytes to the end of the stream's input. Past 1 GiB unread, or out of memory, the input ends in an error. */
void gyre_stream_deliver(gyre_stream *stream, const void *data, size_t size);

/** Ends the input, cleanly if `status` is 0. Readers first get the bytes delivered so far. */
void gyre_stream_deliver_end(gyre_stream *stream, int status);

/** Completes `send`, `sync` or `shutdown`. The rest of a partial send is offered again, unless `status` is an error. */
void gyre_stream_sent(gyre_stream *stream, int status, size_t count);

/** Completes `close`. The driver may not touch the stream or its state afterwards. */
void gyre_stream_closed(gyre_stream *stream, int status);

GYRE_END_DECLS

#endif
