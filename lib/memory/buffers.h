/*
 * A loop's pool of reference-counted buffers, sized in powers of two. Any pointer can be traced to the buffer that it
 * lies in, which is how a write recognises lent bytes.
 */
#ifndef GYRE_MEMORY_BUFFERS_H
#define GYRE_MEMORY_BUFFERS_H

#include "base/list.h"
#include "base/table.h"

enum {
    GYRE__BUFFER_MIN_SHIFT = 8,
    GYRE__BUFFER_MAX_SHIFT = 20,
    GYRE__BUFFER_SIZES = GYRE__BUFFER_MAX_SHIFT - GYRE__BUFFER_MIN_SHIFT + 1,
    GYRE__BUFFERS_KEPT_BYTES = 1 << 20, /* This much free memory is not worth trimming. */
};

typedef struct gyre__buffer {
    gyre__link link; /* In the pool while free, and otherwise in a stream's input list. */
    struct gyre__buffer_block *block;
    char *data;
    uint32_t capacity;
    uint32_t references;
    uint32_t retains;    /* How many of the references gyre_buffer_release() may drop. */
    uint32_t start, end; /* The range that holds unread input. */
} gyre__buffer;

typedef struct gyre__buffers {
    /* Free buffers by size: those freed since the last trim, those freed before it, and those that hold no memory. */
    gyre__list recent[GYRE__BUFFER_SIZES], old[GYRE__BUFFER_SIZES], cold[GYRE__BUFFER_SIZES];
    gyre__list blocks;
    gyre__table blocks_by_address;
    size_t block_bytes;
    size_t idle_bytes; /* In blocks that have no buffer in use. */
    size_t warm_bytes; /* In recent and old buffers. */
    size_t used_bytes;
} gyre__buffers;

void gyre__buffers_init(gyre__buffers *pool);
void gyre__buffers_free(gyre__buffers *pool);

/** @return An empty buffer of at least `size` bytes (at most 1 MiB) with one reference, or NULL. */
gyre__buffer *gyre__buffer_take(gyre__buffers *pool, size_t size);
void gyre__buffer_release(gyre__buffers *pool, gyre__buffer *buffer);

/** @return The buffer that `data` points into, even if it is free, or NULL. */
gyre__buffer *gyre__buffer_around(const gyre__buffers *pool, const void *data);

/** @return The buffer in use that `data` points into, or NULL. */
static inline gyre__buffer *gyre__buffer_find(const gyre__buffers *pool, const void *data)
{
    gyre__buffer *buffer = gyre__buffer_around(pool, data);
    return buffer && buffer->references > 0 ? buffer : NULL;
}

static inline bool gyre__buffers_can_trim(const gyre__buffers *pool)
{
    return pool->warm_bytes > GYRE__BUFFERS_KEPT_BYTES;
}

/**
 * Does part of a trim, which releases the buffers that have been free since the previous trim.
 *
 * @return Whether the trim has finished.
 */
bool gyre__buffers_trim(gyre__buffers *pool);

#endif
