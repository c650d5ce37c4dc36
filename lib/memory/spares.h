/*
 * Large blocks from malloc that a loop has freed and keeps for reuse.
 *
 * A loop's small objects are in its slab, so its heap is nearly empty, and a large block is usually at the top. glibc
 * would give the block's pages back to the kernel each time that it was freed, and the next one would fault them in.
 */
#ifndef GYRE_MEMORY_SPARES_H
#define GYRE_MEMORY_SPARES_H

#include "base/list.h"

enum {
    GYRE__SPARE_MIN_SHIFT = 15,
    GYRE__SPARE_MAX_SHIFT = 24,
    GYRE__SPARE_STEPS = 4, /* Sizes between two powers of two. */
    GYRE__SPARE_CLASSES = (GYRE__SPARE_MAX_SHIFT - GYRE__SPARE_MIN_SHIFT) * GYRE__SPARE_STEPS,
    GYRE__SPARES_KEPT_BYTES = 1 << 20, /* This much is not worth trimming. */
};

typedef struct gyre__spares {
    gyre__list by_class[GYRE__SPARE_CLASSES]; /* The latest first. */
    size_t bytes;
    unsigned trims;
} gyre__spares;

void gyre__spares_init(gyre__spares *spares);
void gyre__spares_free(gyre__spares *spares);

/** As realloc() and free(). `spares` may be NULL. */
void *gyre__spares_resize(gyre__spares *spares, void *block, size_t size);
void gyre__spares_give(gyre__spares *spares, void *block);

static inline bool gyre__spares_can_trim(const gyre__spares *spares)
{
    return spares->bytes > GYRE__SPARES_KEPT_BYTES;
}

/** Frees the blocks that have gone unused since the previous trim. */
void gyre__spares_trim(gyre__spares *spares);

#endif
