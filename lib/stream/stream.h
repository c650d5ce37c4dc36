/* The stream's internal state. An idle connection costs only this struct and its driver's state. */
#ifndef GYRE_STREAM_STREAM_H
#define GYRE_STREAM_STREAM_H

#include "loop/handle.h"

#include <gyre/driver.h>

typedef enum gyre__read_state {
    GYRE__READ_IDLE,
    GYRE__READ_WAITING, /* It waits for input, and watches its token. */
    GYRE__READ_READY,   /* In the ready queue. */
} gyre__read_state;

struct gyre_stream {
    gyre__handle handle;
    const gyre_stream_driver *driver;

    /* The pending read. It is not a gyre_op, which would nearly double the size of an idle connection. */
    gyre__watch read_watch;
    gyre_cb *read_cb;
    void *read_arg;

    gyre__list input; /* Buffers that have arrived and were not read. None is empty. */
    gyre__buffer *loan;
    struct gyre__writer *writer; /* Only while something is queued or under way. */
    union {
        gyre_op *feeder;   /* The pipe that writes to this stream, until it begins to close. */
        void *close_state; /* For the library's own driver, once the close has begun. It starts as NULL. */
    };

    uint32_t input_bytes, read_min_bytes, write_limit_bytes;
    uint32_t holds;
    int16_t input_status; /* How the input ended. */
    int16_t write_status; /* The first failure, which fails every later write. */
    int16_t abort_status;
    uint8_t read_state : 2;
    bool input_ended : 1;
    bool shut_down : 1;     /* The caller has asked for a shutdown. */
    bool shutdown_sent : 1; /* The shutdown has been passed to the driver. */
    bool piped : 1;
    bool claimed : 1;
    bool failure_unreported : 1; /* No callback has reported `write_status`, so the next read that would wait does. */
    bool synced : 1;             /* Nothing has been sent since the last sync. */
    bool detaching : 1;          /* The close callback gets the stream, with its unread input. */
    bool driver_closing : 1;
    bool is_file : 1;       /* It can grow after its end, and a slow disk is no reason to drop what was written. */
    bool cut : 1;           /* Output was dropped, so the peer must not see a clean end. */
    bool awaits_end : 1;    /* A pipe into it is unfinished, so a close now must not look clean. */
    bool atomic_writes : 1; /* Each write of up to PIPE_BUF bytes is kept within one piece of at most that size. */
    bool own_driver : 1;    /* The driver is part of the library, and takes the stream's address. */
    uint64_t state[];
};

static inline gyre_loop *gyre__stream_loop(const gyre_stream *stream)
{
    return stream->handle.loop;
}

static inline gyre_stream *gyre__stream_of(void *state)
{
    return GYRE__OWNER(state, gyre_stream, state);
}

/** @return The pointer to give to the stream's driver. */
static inline gyre_stream *gyre__for_driver(gyre_stream *stream)
{
    return stream->own_driver ? stream : gyre__pointer_to(stream);
}

/** As gyre_stream_create(), but it gives the stream's address, to the caller and to the driver. */
int gyre__stream_create(gyre_loop *loop, const gyre_stream_driver *driver, size_t state_bytes, gyre_stream **stream);

void gyre__stream_abort(gyre_stream *stream, int status);

/** Lets a closing stream go on to close its driver, once it has no writer. */
void gyre__stream_continue_close(gyre_stream *stream);

/** Adds the first `size` bytes of a buffer to the input, and takes over the caller's reference. */
void gyre__input_add(gyre_stream *stream, gyre__buffer *buffer, size_t size);

/** Wakes a waiting read, because the stream has more input, is closing or was aborted. */
void gyre__reader_wake(gyre_stream *stream);

/** Drops the input, after copying it to `copy` unless that is NULL. */
void gyre__input_drop(gyre_stream *stream, char *copy);

void gyre__input_end_loan(gyre_stream *stream);

/**
 * Tells the pipe that feeds `stream`, if there is one, that the stream accepts no more writes. A closing stream has no
 * such pipe.
 */
void gyre__pipe_break(gyre_stream *stream, int status);

/** @return How many bytes the pipe that feeds `stream` has written, or 0 if there is none. */
size_t gyre__pipe_written_bytes(const gyre_stream *stream);

/** Tells the pipe that reads `stream`, if there is one, that it is closing or aborted. */
void gyre__pipe_lose_source(gyre_stream *stream);

#endif
