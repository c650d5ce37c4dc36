/*
 * An HTTP/1.1 and HTTP/2 server over any stream. Link with libgyre-http.
 *
 * A handler gets a request when its head has arrived, and may respond at once or later. The request and its strings are
 * valid until one of the calls marked "Ends the request". Those end it even when they return an error.
 *
 * A handler has no timeout unless gyre_http_set_timeout() sets one, and gyre_http_server_close() waits until the
 * handler has ended its request. If the client leaves first, the server closes the socket and fires gyre_http_token().
 * A fiber handler must end its request before it returns, or give it to gyre_http_files_serve(). Otherwise the server
 * sends 500, or a reset if the response has begun.
 */
#ifndef GYRE_HTTP_H
#define GYRE_HTTP_H

#include <gyre/socket.h>

GYRE_BEGIN_DECLS

typedef struct gyre_http_server gyre_http_server;
typedef struct gyre_http_request gyre_http_request;
typedef struct gyre_http_router gyre_http_router;

/** One header line. Both texts end in a NUL, and the value has no white space around it. */
typedef struct gyre_http_field {
    const char *name, *value;
    uint32_t name_bytes, value_bytes;
} gyre_http_field;

/** Takes over a request whose head has arrived. */
typedef void gyre_http_handler(void *arg, gyre_http_request *request);

/**
 * Called after each request, including those that the server refused. `request` is read-only, and valid for the call.
 * If no response was sent, a server's `log` gets the status 499 for a client that left, or 444 if the server dropped
 * the request, as gyre_http_abort() does.
 */
typedef void gyre_http_log_fn(void *arg, const gyre_http_request *request, int status, uint64_t body_bytes);

/**
 * Zero means the default in every field. Set `handler` or `router`. UINT64_MAX turns a timeout or the body limit off.
 */
typedef struct gyre_http_server_options {
    gyre_http_handler *handler;
    void *arg;
    bool in_fiber; /**< Runs the handler as a fiber, under the request's token, so that it can await. */
    gyre_http_log_fn *log;
    void *log_arg;
    gyre_cancel *stop; /**< Stops the server when it fires. It does not free it: see gyre_http_server_close(). */
    bool keep_encoded_slashes; /**< Leaves "%2F" and "%25" encoded in a path. Otherwise "%2F" gets 400. */
    size_t head_limit_bytes;   /**< A longer head gets 431: 32 KiB, at most 256 KiB. */
    uint64_t body_limit_bytes; /**< A longer request body gets 413: 64 MiB. */
    uint64_t head_timeout_ns;  /**< For a whole head, however slowly it arrives: 30 s. */
    uint64_t body_timeout_ns;  /**< For the next bytes of a request body: 60 s. */
    uint64_t idle_timeout_ns;  /**< Between requests: 75 s. */
    uint64_t send_timeout_ns;  /**< For a client that reads nothing of its response: 60 s. */
    gyre_http_router *router;  /**< Takes the place of `handler`, and turns on `keep_encoded_slashes`. */
} gyre_http_server_options;

/** Creates a server with no connections yet. It belongs to `loop`, so a group has one on each core. */
GYRE_MUST_USE int gyre_http_server_create(gyre_loop *loop, const gyre_http_server_options *options,
                                          gyre_http_server **server);

/**
 * @return What a TLS context should offer by ALPN as its `protocols`: "h2,http/1.1,http/1.0", or the same without "h2"
 * if the library was built without nghttp2. The server itself tells the version from a connection's first bytes.
 */
const char *gyre_http_protocols(void);

/**
 * Serves a connection. On success the server owns `stream`. `peer` is the client's address, or NULL for the stream's
 * own.
 */
GYRE_MUST_USE int gyre_http_server_adopt(gyre_http_server *server, gyre_stream *stream, const gyre_address *peer);

/**
 * Serves every connection of `listener`. On success the server owns the listener, and closes it when it stops.
 *
 * @return 0, or -ECANCELED once the server has stopped.
 */
GYRE_MUST_USE int gyre_http_server_accept(gyre_http_server *server, gyre_listener *listener);

/**
 * Stops the server, and frees it once its connections have closed. Call it also for a server that its `stop` token has
 * stopped. A server that is never closed is freed by gyre_loop_destroy().
 *
 * A stopped server finishes the requests under way, and closes each connection after its next response. A connection
 * that has yet to send its first request, or has sent part of one, keeps its usual timeouts. One that is idle between
 * requests is closed 250 ms after its last response. An HTTP/2 connection gets GOAWAY, and closes once the requests
 * that it had accepted have finished.
 */
int gyre_http_server_close(gyre_http_server *server, gyre_cb *cb, void *arg);

/* Reading a request's head. If the request was refused for its syntax, the parts that could not be parsed are "". */

const char *gyre_http_method(const gyre_http_request *request);

/** The target as it was sent, such as "/a%20b/../c?d=e". */
const char *gyre_http_target(const gyre_http_request *request);

/** The target's path, decoded once, without "//", "." and "..". It is "*" for `OPTIONS *`, and "" for CONNECT. */
const char *gyre_http_path(const gyre_http_request *request);

/** What follows the target's "?", still encoded, or "". */
const char *gyre_http_query(const gyre_http_request *request);

/** The host, with any port, from the target if that is absolute and else from Host; or "". */
const char *gyre_http_host(const gyre_http_request *request);

/** "HTTP/2", "HTTP/1.1" or "HTTP/1.0". */
const char *gyre_http_version(const gyre_http_request *request);

/** @return The value of the first header with this name, in any letter case, or NULL. */
const char *gyre_http_header(const gyre_http_request *request, const char *name);

/**
 * @return All `count` headers, in the order sent. In HTTP/2, :authority appears as "host", the other pseudo-headers are
 * left out, and cookies are joined into one header.
 */
const gyre_http_field *gyre_http_headers(const gyre_http_request *request, size_t *count);

/** @return 0, or an error where the stream has no address or has lost it. */
GYRE_MUST_USE int gyre_http_peer(const gyre_http_request *request, gyre_address *address);

gyre_loop *gyre_http_loop(const gyre_http_request *request);

/**
 * A token for the work that the request causes. It fires when the client has left or the connection has failed. It does
 * not fire for a client that has only half-closed and still waits for its response.
 */
gyre_cancel *gyre_http_token(gyre_http_request *request);

/** A token that fires when the request's server stops, for a response that has no end of its own. */
gyre_cancel *gyre_http_stop_token(gyre_http_request *request);

/** Lets a fiber handler return without ending its request, because other code will end it. */
int gyre_http_take_over(gyre_http_request *request);

/* The request's body. What a handler leaves unread is skipped, or the connection is closed. */

/** @return The size that the client declared, 0 if there is no body, or GYRE_HTTP_UNKNOWN_SIZE. */
uint64_t gyre_http_body_size(const gyre_http_request *request);

/** @return The `count` fields that followed the body. There are none until a read has reached its end. */
const gyre_http_field *gyre_http_trailers(const gyre_http_request *request, size_t *count);

/**
 * Reads the next bytes of the body. If the client waits for 100 Continue, that is sent first.
 *
 * The result lends `count` bytes at `data` until the next read or the end of the request. A count of 0 is the end of
 * the body. After -EBADMSG (malformed), -EMSGSIZE (past the limit) or -ETIMEDOUT from the server's own timeout, the
 * server has sent 400, 413 or 408, or cut off a response that had begun. The handler has only to end the request.
 *
 * @return 0, -EBUSY while another read is pending, or -EINVAL once a call of http_form.h has taken any of the body.
 */
GYRE_MUST_USE int gyre_http_read(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** As gyre_http_read(), for all the rest of the body. The result owns `data`, from malloc, with a NUL after it. */
GYRE_MUST_USE int gyre_http_read_all(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/*
 * Responding. The server writes Date and the framing itself, and leaves out the body for HEAD, 204, 205 and 304. A body
 * with no Content-Type is plain UTF-8 text. `status` is from 200 to 599.
 */

/**
 * Adds a header to the response. "Connection: close" closes the connection afterwards. If the server responds in the
 * handler's place, it drops Set-Cookie and the headers that describe or cache the intended body, and sends the others.
 *
 * @return 0, -EALREADY once the response has begun, -ENOBUFS past 64 KiB in all, or -EINVAL for a name that is not a
 *   token, a value with a control character, Content-Length, Transfer-Encoding, Date or any other Connection.
 */
int gyre_http_add_header(gyre_http_request *request, const char *name, const char *value);

/**
 * Ends the request with a whole response. The body is copied, and must be under 2 GiB. A bad argument makes the
 * response 500.
 */
int gyre_http_respond(gyre_http_request *request, int status, const void *body, size_t size);

/** Ends the request with one line of text that names the status, such as "404 Not Found". */
int gyre_http_respond_status(gyre_http_request *request, int status);

/** Ends the request with `size` bytes of a file, from `offset`. The file may be closed at once. */
int gyre_http_respond_file(gyre_http_request *request, int status, gyre_file *file, uint64_t offset, uint64_t size);

#define GYRE_HTTP_UNKNOWN_SIZE UINT64_MAX

/**
 * Sends the head of a response whose body of `size` bytes follows in writes. A body of unknown size is chunked.
 * If `status` is under 300 and the client waits for 100 Continue, that is sent first, so the handler can still read.
 * For HEAD the response is then complete. If the handler has not ended the request after a second or 10,000 writes, its
 * token fires and its writes fail with -ECONNRESET.
 *
 * @return 0, or -EALREADY once the response has begun.
 */
int gyre_http_begin(gyre_http_request *request, int status, uint64_t size);

/**
 * Writes part of the body, as gyre_write() and gyre_write_file() do. Waiting for the callback gives backpressure.
 *
 * @return 0, -EINVAL before gyre_http_begin(), -EMSGSIZE past the size given there, -ENOBUFS past the write limit, or
 *   the connection's failure.
 */
int gyre_http_write(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg);
int gyre_http_write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size,
                         gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Adds a field that gyre_http_end() sends after the body.
 *
 * @return 0, -EINVAL before gyre_http_begin() or for a bad name or value, -ENOBUFS past 256 fields or 32 KiB, or
 * -EOPNOTSUPP if the response has no place for it: it has no body, or it is HTTP/1 and not chunked.
 */
int gyre_http_add_trailer(gyre_http_request *request, const char *name, const char *value);

/** Ends the request. A body short of its size is cut off with -ENODATA. With no response begun, it sends 500. */
int gyre_http_end(gyre_http_request *request);

/**
 * Ends the request by resetting its connection, or its HTTP/2 stream, so that the client cannot mistake a partial
 * response for a complete one.
 */
int gyre_http_abort(gyre_http_request *request);

/**
 * Ends the request with 101 and hands over its connection; for CONNECT, with 200 and a NULL `protocol`. The result owns
 * `stream`, whose reads begin with what followed the request. HTTP/2 has only CONNECT, whose tunnel is one stream.
 *
 * @return 0, or -EPROTO, after sending 400, if the client did not ask for `protocol` or the body is still unread.
 */
int gyre_http_upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** @return The reason phrase of a status, such as "Not Found", or "". */
const char *gyre_http_reason(int status);

GYRE_END_DECLS

#endif
