/* Decompressing a response's body, between its connection and its owner. */
#ifndef GYRE_HTTP_CLIENT_DECODER_H
#define GYRE_HTTP_CLIENT_DECODER_H

#include "http/client/client.h"

typedef struct gyre__decoder gyre__decoder;

/**
 * Gives the exchange a decoder if its response has a coding that is known. The response then loses the two headers that
 * describe the coded body.
 */
int gyre__decoder_create(gyre__exchange *exchange, uint64_t limit_bytes);

/** `decoder` may be NULL. */
void gyre__decoder_destroy(gyre__decoder *decoder);

/** Takes coded bytes that are in one of the loop's buffers. It pulls the next ones itself. @return 0, or an error. */
int gyre__decoder_feed(gyre__decoder *decoder, gyre__span input, bool last);

/** Says that the owner wants more. */
void gyre__decoder_want(gyre__decoder *decoder);

/** Whether it may be destroyed: all has been delivered, or the exchange has `failed` and the pool is not using it. */
bool gyre__decoder_is_done(const gyre__decoder *decoder, bool failed);

#endif
