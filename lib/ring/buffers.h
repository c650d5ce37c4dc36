/*
 * A loop's pool of counted buffers, sized in powers of two. Any pointer can be traced to the buffer that it lies in,
 * which is how a write recognises lent bytes.
 */
#ifndef GYRE_RING_BUFFERS_H
#define GYRE_RING_BUFFERS_H

#include "base/list.h"
#include "base/table.h"

enum {
    GYRE__BUFFER_MIN_SHIFT = 8,
    GYRE__BUFFER_MAX_SHIFT = 20
};

typedef struct gyre__buffer {
    gyre__link link; /* In the pool while spare; otherwise free for the stream whose input this is. */
    struct gyre__block *block;
    char *data;
    uint32_t capacity;
    uint32_t references;
    uint32_t start, end; /* The bytes that are input. */
} gyre__buffer;

typedef struct gyre__buffers {
    gyre__list spare[GYRE__BUFFER_MAX_SHIFT - GYRE__BUFFER_MIN_SHIFT + 1];
    gyre__list blocks;
    gyre__table blocks_by_address;
    size_t idle_bytes; /* In blocks that have no buffer out. */
    size_t used_bytes;
} gyre__buffers;

void gyre__buffers_init(gyre__buffers *pool);
void gyre__buffers_free(gyre__buffers *pool);

/** @return An empty buffer with one reference and room for `size` bytes, at most 1 MiB; or NULL. */
gyre__buffer *gyre__buffer_take(gyre__buffers *pool, size_t size);
void gyre__buffer_release(gyre__buffers *pool, gyre__buffer *buffer);

/** @return The buffer in use that `data` points into, or NULL. */
gyre__buffer *gyre__buffer_find(const gyre__buffers *pool, const void *data);

#endif
