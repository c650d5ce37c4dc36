/* What a handler can set for one request, with or without a router. Link with libgyre-http. */
#ifndef GYRE_HTTP_REQUEST_SETTINGS_H
#define GYRE_HTTP_REQUEST_SETTINGS_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

/**
 * Sets or moves the request's deadline. UINT64_MAX removes it.
 *
 * If the request has not ended by then, the server sends `status`, which is 503 or 504, or cuts off a response that has
 * begun. gyre_http_token() fires with -ETIMEDOUT, and reads and responses fail. The handler must still end the request.
 * The deadline is removed once the request is over, so it does not limit a WebSocket or other work after the response.
 *
 * @return 0, or the status of the request's token if that has fired.
 */
int gyre_http_set_timeout(gyre_http_request *request, uint64_t timeout_ns, int status);

/**
 * Sets how many bytes calls of gyre_http_write() without a callback may leave queued: 16 MiB at first, and from 1 byte
 * to under 4 GiB. A write that would pass the limit fails with -ENOBUFS, and cuts the response off.
 */
int gyre_http_set_write_limit(gyre_http_request *request, size_t limit_bytes);

/** Leaves out the Content-Type that a body with none would get. @return 0, or -EALREADY once the response has begun. */
int gyre_http_omit_default_type(gyre_http_request *request);

/** Attaches a pointer of your own to the request, such as the user that a wrapper has identified. */
int gyre_http_set_user_data(gyre_http_request *request, void *data);

/** @return That pointer, or NULL. A log function and the functions of gyre_http_on_end() may also call this. */
void *gyre_http_user_data(const gyre_http_request *request);

/**
 * Calls `fn` once when the request is over, however it ends, and never from inside the call that ends it. Use it to
 * free what the request used. `status` is 0 if no response was sent. Several functions run newest first.
 */
GYRE_MUST_USE int gyre_http_on_end(gyre_http_request *request, gyre_http_log_fn *fn, void *arg);

struct gyre_tls_info;

/**
 * Describes the request's TLS connection: the server name, the protocol and the subject of the client's certificate.
 * `info` is a gyre_tls_info. This is a macro so that only its callers need <gyre/tls.h> and libgyre-crypto.
 *
 * @return 0, -EINVAL if the connection does not use TLS, or -ENOTCONN once it has closed.
 */
#define gyre_http_tls_info(request, info) gyre_http_tls_info_with(request, gyre_tls_stream_info, info)

GYRE_MUST_USE int gyre_http_tls_info_with(const gyre_http_request *request,
                                          int (*describe)(gyre_stream *stream, struct gyre_tls_info *info),
                                          struct gyre_tls_info *info);

GYRE_END_DECLS

#endif
