/* permessage-deflate (RFC 7692), for the pool. Each message stands alone, so a connection keeps no zlib state. */
#ifndef GYRE_WEBSOCKET_DEFLATE_H
#define GYRE_WEBSOCKET_DEFLATE_H

#include "http/websocket/frame.h"

typedef struct gyre__ws_job {
    const char *data;
    size_t size;
    size_t limit_bytes;
    bool is_text;
    const gyre__ws_fault *fault; /* Set if inflating fails. */
} gyre__ws_job;

/** Compresses `size` bytes into as many at `to`. @return The output's size, or 0 if that fails or gains nothing. */
size_t gyre__ws_deflate(char *to, const char *from, size_t size, unsigned window_bits);

/** Takes a gyre__ws_job. The result owns the output. */
gyre_result gyre__ws_inflate(void *job);

#endif
