/*
 * A client's HTTP/2 connection. nghttp2's callbacks (h2_frames.c) only record what happened to a stream and mark it.
 * The connection (h2.c) then tells the exchanges, so that no owner runs inside nghttp2.
 */
#ifndef GYRE_HTTP_CLIENT_H2_H
#define GYRE_HTTP_CLIENT_H2_H

#include "http/client/client.h"
#include "http/h2/session.h"

enum {
    GYRE__CLIENT_WINDOW_BYTES =
        GYRE_BUFFER_LIMIT_BYTES /* Of each stream, which holds its unread bytes in one buffer. */
};

typedef struct gyre__client_session {
    gyre__link link;
    gyre__client *client;
    gyre__origin *origin; /* NULL once it closes. */
    gyre_stream *stream;
    nghttp2_session *session;
    gyre_timer *timer; /* It starts the work on a new stream, or ends an idle connection. */
    gyre__list streams, marked;
    unsigned open_count;
    int32_t last_accepted_id; /* As the server's latest GOAWAY says, or 0. */
    uint64_t read_count;
    char *text; /* The header block that is arriving, written as in HTTP/1.1. */
    size_t text_bytes, text_capacity;
    bool serving, draining, idle, reused, broken, lacks_memory;
    bool has_settings; /* The server's first SETTINGS have arrived. */
    bool silent;       /* It takes no more requests, since one timed out while nothing at all arrived. */
} gyre__client_session;

/** It lasts until nghttp2 has closed it and its exchange has left. */
typedef struct gyre__client_stream {
    gyre__link link, mark;
    gyre__client_session *connection;
    gyre__exchange *exchange;
    int32_t id;
    uint64_t first_read_count;
    gyre__span resent; /* What is left to send of the pieces that an earlier attempt sent. */
    size_t piece_offset;
    void *input;
    size_t input_bytes, input_capacity;
    int failure;
    const char *cause;
    bool piece_sent, head_given, ended, closed, may_retry;
} gyre__client_stream;

/** Creates the nghttp2 session, and queues its settings. */
int gyre__client_session_begin(gyre__client_session *connection);

/** Queues the request of a stream's exchange, and sets the stream's `id`. */
int gyre__client_stream_submit(gyre__client_stream *stream);

static inline void gyre__client_stream_mark(gyre__client_stream *stream)
{
    if (!gyre__linked(&stream->mark))
        gyre__list_push(&stream->connection->marked, &stream->mark);
}

/** Records a stream's first failure. */
static inline void gyre__client_stream_fail(gyre__client_stream *stream, int status, const char *cause)
{
    if (stream->failure == 0) {
        stream->failure = status;
        stream->cause = cause;
    }
    gyre__client_stream_mark(stream);
}

#endif
