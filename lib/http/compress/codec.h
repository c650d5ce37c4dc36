/* zlib's and Brotli's decoders behind one table. Nothing here uses a loop. */
#ifndef GYRE_HTTP_CODEC_H
#define GYRE_HTTP_CODEC_H

#include "http/text.h"

typedef struct gyre__codec {
    void *(*create)(void);
    void (*destroy)(void *state);

    /**
     * Decodes from the front of `input` until that is used up or the `size` bytes at `output` are full, and sets `size`
     * to how many it wrote.
     *
     * @return 1 if the coded data may end here, 0 if more must follow, -EBADMSG or -ENOMEM.
     */
    int (*decode)(void *state, gyre__span *input, char *output, size_t *size);

    /** As `decode`, but it ends with the first member of a gzip file, as some clients do. */
    int (*decode_member)(void *state, gyre__span *input, char *output, size_t *size);
} gyre__codec;

/** @return The codec for a value of Content-Encoding, or NULL. */
const gyre__codec *gyre__codec_find(gyre__span coding);

/** The value of Accept-Encoding for the codings that this build decodes. */
extern const char gyre__codec_names[];

#endif
