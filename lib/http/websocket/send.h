/* What send.c and queue.c share. */
#ifndef GYRE_WEBSOCKET_SEND_H
#define GYRE_WEBSOCKET_SEND_H

#include "base/util.h"
#include "http/websocket/socket.h"

enum {
    /* A smaller message gains too little from compression to be worth a job on the pool. */
    GYRE__WS_COMPRESS_MIN_BYTES = 512,
};

static inline bool gyre__ws_compresses(const gyre__websocket *self, size_t size)
{
    return self->deflate_bits && size >= GYRE__WS_COMPRESS_MIN_BYTES;
}

/* send.c */

/** Gives a client the mask for its next frame, on any thread. */
int gyre__ws_next_mask(uint32_t *mask);

/** Cuts the connection if a write's `status` calls for that. @return `status`. */
int gyre__ws_settle(gyre__websocket *self, int status);

/** Settles the stream's write status, after a callback has been given a failure. */
void gyre__ws_check_stream(gyre__websocket *self);

/** Completes a written message's `op` once backpressure allows. After an error, the caller must end `op`. */
int gyre__ws_finish_send(gyre__websocket *self, gyre_op *op);

/* queue.c */

/** Queues a copy of a message or of a close frame's payload. `op` may be NULL. */
GYRE__RARE int gyre__ws_enqueue_copy(gyre__websocket *self, unsigned opcode, const char *data, size_t size,
                                     gyre_op *op);

/** Sends the whole frames from `offset` to the block's end, behind the queue. */
int gyre__ws_send_block(gyre__websocket *self, gyre__block *block, size_t offset);

#endif
