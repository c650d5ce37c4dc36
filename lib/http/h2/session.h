/* Running an nghttp2 session on a loop and a stream, for the server and the client. */
#ifndef GYRE_HTTP_H2_SESSION_H
#define GYRE_HTTP_H2_SESSION_H

#include "http/fields.h"

#include <gyre.h>

#include <errno.h>
#include <nghttp2/nghttp2.h>

enum {
    GYRE__H2_FRAME_HEAD_BYTES = 9,
    /* No frame is made while this much is queued on the stream, so a new response waits behind little. */
    GYRE__H2_QUEUE_LIMIT_BYTES = 256 << 10,
};

/** @return An allocator that takes from the memory of `*loop`, which must outlast the session. */
nghttp2_mem gyre__h2_memory(gyre_loop **loop);

/** Unless `block` is NULL, copies `old` into it and frees that. Both are the loop's memory. @return `block`. */
void *gyre__h2_move_block(gyre_loop *loop, void *old, void *block);

/** Turns what nghttp2 returned into 0, -ENOMEM or -EPROTO. */
static inline int gyre__h2_status(ssize_t returned)
{
    return returned >= 0 ? 0 : returned == NGHTTP2_ERR_NOMEM ? -ENOMEM : -EPROTO;
}

/** nghttp2 copies the field when it is submitted, and puts its name in lower case. */
static inline nghttp2_nv gyre__h2_field(gyre__span name, gyre__span value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size, NGHTTP2_NV_FLAG_NONE};
}

/**
 * Converts fields for nghttp2. It trims their values, and leaves out those that belong to an HTTP/1.1 connection, which
 * HTTP/2 forbids. @return Where it stopped.
 */
nghttp2_nv *gyre__h2_put_fields(nghttp2_nv *at, const gyre_http_field *fields, size_t count);

/** The callback for an invalid field. Without it, newer versions of nghttp2 drop the field and accept its message. */
int gyre__h2_refuse_field(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                          nghttp2_rcbuf *value, uint8_t flags, void *arg);

/**
 * Writes the session's frames to `stream`. It must not be called from one of the session's callbacks. A callback that
 * writes a DATA frame itself returns NGHTTP2_ERR_PAUSE once gyre__h2_is_full().
 *
 * @return 0 once no frame is left, 1 if the stream is full and the caller should drain it, or an error.
 */
int gyre__h2_send(nghttp2_session *session, gyre_stream *stream);

/** The same, but `write_frame` writes each frame that nghttp2 returns. It returns 0 or an error. */
typedef int gyre__h2_write_fn(void *arg, const uint8_t *frame, size_t size);
int gyre__h2_send_through(nghttp2_session *session, gyre_stream *stream, gyre__h2_write_fn *write_frame, void *arg);

static inline bool gyre__h2_is_full(const gyre_stream *stream)
{
    return gyre_stream_queued_bytes(stream) >= GYRE__H2_QUEUE_LIMIT_BYTES;
}

#endif
