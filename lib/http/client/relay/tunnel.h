/* Joining two connections after an upgrade. */
#ifndef GYRE_HTTP_CLIENT_TUNNEL_H
#define GYRE_HTTP_CLIENT_TUNNEL_H

#include <gyre.h>

/** Once `stop` has fired, a tunnel fails if nothing moves in it for `timeout_ns`. */
typedef struct gyre__tunnel_ending {
    gyre_cancel *stop;
    uint64_t timeout_ns;
} gyre__tunnel_ending;

/**
 * Copies each stream into the other until both have ended, and closes them, even if it returns an error. If either
 * fails, both peers get what was read and then a reset.
 */
int gyre__tunnel(gyre_stream *a, gyre_stream *b, gyre__tunnel_ending ending, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg);

#endif
