/* Compressing a handler's responses with Brotli or gzip, on the CPU pool. Link with libgyre-http. */
#ifndef GYRE_HTTP_COMPRESS_H
#define GYRE_HTTP_COMPRESS_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

/**
 * Compresses the response, if the client accepts that and the body's type and size make it worthwhile. Call it before
 * the response begins, and then respond in any of the usual ways, with the sizes of the uncompressed body. It adds
 * Vary: Accept-Encoding.
 *
 * The client can decode each write without waiting for a later one. A write's callback runs once its compressed bytes
 * have been written. Do not compress a response that has both a secret and text that another site can choose, since its
 * size would give the secret away.
 *
 * @return 0, or -EALREADY once the response has begun. After any failure the response is sent as it is.
 */
int gyre_http_compress(gyre_http_request *request);

GYRE_END_DECLS

#endif
