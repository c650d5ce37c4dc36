/* Server-sent events: a response that goes on for as long as its client listens. Link with libgyre-websocket. */
#ifndef GYRE_EVENT_STREAM_H
#define GYRE_EVENT_STREAM_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

/** The most bytes in an event's data. A send is also refused while more than this is queued. */
#define GYRE_EVENT_LIMIT_BYTES ((size_t)16 << 20)

typedef struct gyre_event_stream gyre_event_stream;

/** All texts are UTF-8. Give either `data`, or `bytes` and `byte_count`. */
typedef struct gyre_event {
    const char *data;  /**< Any string. The format has one kind of line break, so CRLF and CR arrive as LF. */
    const char *type;  /**< One line, or NULL for "message". */
    const char *id;    /**< One line, which a client that reconnects sends back; or NULL to keep the last. */
    const char *bytes; /**< The data, if it is not a string that ends in a NUL. */
    size_t byte_count;
} gyre_event;

/** Zero means the default in every field. */
typedef struct gyre_event_stream_options {
    uint64_t keep_alive_ns; /**< A comment is sent after this much silence: 15 s. UINT64_MAX is never. */
    uint64_t retry_ns;      /**< Tells the client how long to wait before it reconnects. By default it chooses. */
} gyre_event_stream_options;

/**
 * Takes over a request and begins its response, with any headers that were added. `options` may be NULL. The response
 * ends cleanly when the server stops. Whatever ends it, other than gyre_event_stream_close(), fires the request's
 * token, and so wakes a fiber handler. The request's strings end with the response, so copy those that you need first.
 * After an error the request has been ended.
 *
 * Content-Type is always text/event-stream. Cache-Control is "no-cache, no-transform" unless one was added, and with
 * no-transform gyre_http_compress() has no effect.
 */
GYRE_MUST_USE int gyre_event_stream_open(gyre_http_request *request, const gyre_event_stream_options *options,
                                         gyre_event_stream **events);

/** @return The request's Last-Event-ID, which names the last event that the client got before; or "". */
const char *gyre_event_stream_last_id(const gyre_event_stream *events);

/**
 * Sends an event, which is copied. Waiting for the callback gives backpressure. Cancelling cuts the response off.
 *
 * @return 0, -EILSEQ for text that is not UTF-8, -EINVAL for a line break in the type or ID, -EMSGSIZE, or -EPIPE once
 *   the response has ended. -ENOBUFS, past GYRE_EVENT_LIMIT_BYTES, also cuts the response off.
 */
int gyre_event_stream_send(gyre_event_stream *events, const gyre_event *event, gyre_cancel *cancel, gyre_cb *cb,
                           void *arg);

/**
 * Waits until the response has ended. The status is 0 if the server stopped, -ECONNRESET if the client left, and
 * -ENOBUFS if it fell too far behind.
 *
 * @return 0, or -EBUSY while another wait is pending.
 */
GYRE_MUST_USE int gyre_event_stream_wait(gyre_event_stream *events, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Ends the response cleanly, behind what was sent, and frees the stream. Its owner must call it, once. */
int gyre_event_stream_close(gyre_event_stream *events, gyre_cb *cb, void *arg);

GYRE_END_DECLS

#endif
