/*
 * An HTTP/1.1 and HTTP/2 client for http and https. Link with libgyre-http-client.
 *
 * A client keeps connections open and uses them again. gyre_http_fetch() gives a response whole, gyre_http_open() makes
 * a stream of both bodies, and gyre_http_relay() passes a server's request on. None of them follows a redirect or asks
 * for compression unless the call says so.
 */
#ifndef GYRE_HTTP_CLIENT_H
#define GYRE_HTTP_CLIENT_H

#include <gyre/dns.h>
#include <gyre/http.h>
#include <gyre/tls.h>

GYRE_BEGIN_DECLS

#define GYRE_HTTP_PENDING_LIMIT (1 << 20)

typedef struct gyre_http_client gyre_http_client;

/** An operation that connects to a host. Its result owns `stream`, on which the client starts TLS for https. */
typedef int gyre_http_dialer(void *dial_arg, const char *host, uint16_t port, gyre_cancel *cancel, gyre_cb *cb,
                             void *arg);

/** Zero means the default in every field. UINT64_MAX turns a timeout or a limit on bodies off. Texts are copied. */
typedef struct gyre_http_client_options {
    gyre_resolver *resolver;   /**< Borrowed until close calls back. Otherwise the system's settings are used. */
    gyre_tls_context *tls;     /**< Likewise. Otherwise servers are checked against the system's trusted CAs. */
    unsigned connection_limit; /**< To one scheme, host and port: 64. Further requests wait their turn. */
    size_t head_limit_bytes;   /**< Of a response, with any 1xx before it: 300 KiB, which is also the most. */
    uint64_t body_limit_bytes; /**< Of a response that is given whole, after any decompression: 64 MiB. */
    uint64_t timeout_ns;       /**< For a whole fetch, or for a stream or relay on which nothing moves: 5 minutes. */
    uint64_t idle_timeout_ns;  /**< How long an unused connection is kept: 4 s. It keeps no loop running. */
    uint64_t decompressed_limit_bytes; /**< Of any body that the client decompresses: 4 GiB. */
    const char *proxy; /**< The URL of an HTTP proxy for all requests, such as "http://name:password@host:3128". */
    const char *unix_socket; /**< A Unix socket that takes all connections, whatever host a URL names. */
    gyre_http_dialer *dial;  /**< Makes all connections, in place of the resolver and TCP. */
    void *dial_arg;
} gyre_http_client_options;

/**
 * Creates a client, which reads no file until it is used. `options` may be NULL.
 *
 * @return 0, an error of gyre_address_unix(), or what gyre_http_fetch() would for the proxy's URL, which must be http.
 */
GYRE_MUST_USE int gyre_http_client_create(gyre_loop *loop, const gyre_http_client_options *options,
                                          gyre_http_client **client);

/** Takes no more requests, lets the pending ones finish, closes the connections and frees the client. */
int gyre_http_client_close(gyre_http_client *client, gyre_cb *cb, void *arg);

typedef struct gyre_http_pair {
    const char *name, *value;
} gyre_http_pair;

typedef enum gyre_http_protocol {
    GYRE_HTTP_ANY, /**< HTTP/2 if a TLS server chooses it (ALPN), and otherwise HTTP/1.1. */
    GYRE_HTTP_1,
    GYRE_HTTP_2, /**< In clear text, this is HTTP/2 by prior knowledge. */
} gyre_http_protocol;

/** What to ask for. All is copied but `body`, which a fetch with a callback borrows until that runs. */
typedef struct gyre_http_call {
    const char *url;
    const char *method;            /**< "GET" if NULL. It is sent in capitals. */
    const gyre_http_pair *headers; /**< Host, User-Agent and Authorization replace those that the client would send. */
    size_t header_count;
    const void *body;
    size_t body_bytes;
    bool idempotent; /**< The server may safely get it twice, as it always may GET, HEAD, PUT, DELETE and OPTIONS. */
    bool follow_redirects; /**< Follows up to 20, unless the body is written to a stream or `upgrade` is set. */
    bool decompress;       /**< Asks for gzip and Brotli, and decodes them. */
    bool skip_body;        /**< A fetch ends with the response's head, and leaves `body` empty. */
    gyre_http_protocol protocol;
    const char *upgrade; /**< Asks to switch the connection to this protocol, such as "websocket". */
} gyre_http_call;

/** Every text ends in a NUL, and so does the body. */
typedef struct gyre_http_response {
    int status; /**< From 200 to 999, or 101 after an upgrade. */
    const char *reason;
    const gyre_http_field *headers; /**< In the order sent. */
    size_t header_count;
    char *body;
    size_t body_bytes;
    const gyre_http_field *trailers; /**< Set once the body has ended. */
    size_t trailer_count;
    gyre_http_protocol protocol;
    const char *url; /**< Where the last redirect led, or NULL if none was followed. */
    /** After 101, the connection. Releasing the response closes it, so to keep it, set this member to NULL. */
    gyre_stream *stream;
} gyre_http_response;

/**
 * Makes a request. A response of any status is a success: the result owns the gyre_http_response at `data`, which does
 * not depend on the client or the loop, and counts the body's bytes.
 *
 * An idempotent request that gets no response on a reused connection is sent once more, on a new one. Any request that
 * an HTTP/2 server refuses unprocessed is sent again too. A request fails with the status of its token, an error of
 * gyre_connect_name() or gyre_tls_connect(), or:
 *   -ECONNRESET       the connection, or the HTTP/2 stream, ended before the response did
 *   -ECONNREFUSED     the proxy or the HTTP/2 server refused it
 *   -EBADMSG          the response, its compression or its redirect is malformed
 *   -EMSGSIZE         its head or body is past the limit
 *   -ELOOP            it was redirected more than 20 times
 *   -EPROTONOSUPPORT  the TLS server did not choose the protocol that the call needs
 *
 * @return 0, -ENOBUFS with GYRE_HTTP_PENDING_LIMIT requests pending, or:
 *   -EPROTONOSUPPORT  the URL's scheme is neither http nor https
 *   -EOPNOTSUPP       the call needs HTTP/2, and the library was built without nghttp2
 *   -EDESTADDRREQ     its host or port is missing or malformed
 *   -EILSEQ           its host is not ASCII
 *   -E2BIG            the URL and headers pass 256 KiB
 *   -EINVAL           the method is CONNECT, it or a header's name is no token, a value has a control character, or a
 *                     header is Content-Length, Transfer-Encoding, Upgrade, a second Host, or a Connection other
 *                     than "close"
 */
GYRE_MUST_USE int gyre_http_fetch(gyre_http_client *client, const gyre_http_call *call, gyre_cancel *cancel,
                                  gyre_cb *cb, void *arg);

/** As gyre_http_fetch(), for a plain GET. */
GYRE_MUST_USE int gyre_http_get(gyre_http_client *client, const char *url, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Starts a request as gyre_http_fetch() does, and makes a stream of it: writes are the request's body, and reads are
 * the response's. Both may go on at once, and each has backpressure. `cancel` covers the whole exchange.
 *
 * To write the body, leave `body` NULL and set `body_bytes` to its size, or to GYRE_HTTP_UNKNOWN_SIZE and end it with
 * gyre_shutdown(). gyre_pipe() and gyre_write_file() send a stream or a file. A write past the size fails with
 * -EMSGSIZE, and a shutdown short of it with -ENODATA. Writes fail with -EPIPE once the server has stopped reading the
 * body.
 *
 * A read gives 0 bytes only after a whole response, and otherwise one of the errors of gyre_http_fetch(). Closing the
 * stream cancels what is unfinished, so that the server can tell that the request is incomplete. If no response had
 * begun, close reports an error.
 *
 * @return What gyre_http_fetch() does, or -EINVAL with `upgrade`.
 */
GYRE_MUST_USE int gyre_http_open(gyre_http_client *client, const gyre_http_call *call, gyre_cancel *cancel,
                                 gyre_stream **stream);

/**
 * Waits for the head of the response. The result lends the gyre_http_response at `data`, with an empty `body`, until
 * the stream is closed.
 *
 * @return 0, -EINVAL for a stream that is not from gyre_http_open(), or -EBUSY while another such wait is pending.
 */
GYRE_MUST_USE int gyre_http_stream_head(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Adds a trailer to a request whose body is of unknown size. Call it before gyre_shutdown().
 *
 * @return 0, -ENOBUFS past 16 KiB in all, -EALREADY after the body's end, or -EINVAL for any other body, or for a field
 *   that is malformed or frames or routes a request.
 */
GYRE_MUST_USE int gyre_http_stream_add_trailer(gyre_stream *stream, const char *name, const char *value);

/** Zero means the default in every field but `to`. Nothing is kept after the call. */
typedef struct gyre_http_relay_options {
    const char *to;                /**< The upstream's URL. Any path in it goes before the request's. */
    gyre_http_protocol protocol;   /**< By default gRPC goes over HTTP/2, and the rest as with GYRE_HTTP_ANY. */
    const gyre_http_pair *headers; /**< Sent upstream in place of the request's headers of the same names. */
    size_t header_count;
    bool keep_host;           /**< Sends the request's Host instead of the upstream's. */
    bool trust_forwarded;     /**< Keeps the request's Forwarded and X-Forwarded-* fields, which anyone can forge. */
    const char *strip_prefix; /**< Whole segments, such as "/api", to take off the front of the request's path. */
    bool
        allow_encoded_slashes; /**< Passes on a path with "%2F". Set it only if no rule of yours depends on the path. */
} gyre_http_relay_options;

/**
 * Checks options at start-up.
 *
 * @return 0, what gyre_http_fetch() would refuse, or -EINVAL for a URL with a query or a prefix with no leading slash.
 */
GYRE_MUST_USE int gyre_http_relay_check(const gyre_http_relay_options *options);

/**
 * Ends a server's request by passing it upstream and the response back, with their bodies, trailers and any upgrade.
 *
 * If no response comes, the client gets 502, or 504 after a timeout. If either side aborts, the relay aborts the other.
 * The result, which may be ignored, says what went wrong. After an upgrade it comes when the tunnel has closed.
 *
 * @return 0, or an error of gyre_http_fetch(), after the request has been ended with a 5xx response. These are the
 *   relay's own errors, with their responses:
 *   -EACCES     400: the path has a dot segment, an encoded slash or a backslash
 *   -ENOENT     404: the path does not begin with `strip_prefix`
 *   -EALREADY   500: some of the request's body has been read, so it cannot be passed on whole
 *   -ENOSYS     501: the method has lower-case letters
 */
int gyre_http_relay(gyre_http_client *client, gyre_http_request *request, const gyre_http_relay_options *options,
                    gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** @return The value of the first header with this name, in any letter case, or NULL. */
const char *gyre_http_response_header(const gyre_http_response *response, const char *name);

/**
 * As gyre_result_explain(). If the result holds only the error that gyre_http_fetch() returned, it says why the call
 * was refused.
 */
const char *gyre_http_explain(const gyre_result *result);

GYRE_END_DECLS

#endif
