/*
 * The slab: small objects of any size for one thread, with no header and no call to malloc in the steady state.
 * Freed objects wait for reuse by size, and all memory goes back at once when the slab is freed.
 */
#ifndef GYRE_BASE_SLAB_H
#define GYRE_BASE_SLAB_H

#include "base/util.h"

#include <stdlib.h>

enum {
    GYRE__SLAB_STEP_BYTES = 16,   /* Sizes are rounded up to this, */
    GYRE__SLAB_FINE_BYTES = 512,  /* or above this to a power of two, */
    GYRE__SLAB_MAX_BYTES = 16384, /* and above this come from malloc. */
    GYRE__SLAB_FINE_KINDS = GYRE__SLAB_FINE_BYTES / GYRE__SLAB_STEP_BYTES,
    GYRE__SLAB_KINDS = GYRE__SLAB_FINE_KINDS + 5,
    GYRE__SLAB_PAGE_BYTES = 4 * GYRE__SLAB_MAX_BYTES,
};

typedef struct gyre__slab_node {
    struct gyre__slab_node *next;
} gyre__slab_node;

/** A zeroed slab is ready for use. */
typedef struct gyre__slab {
    gyre__slab_node *spare[GYRE__SLAB_KINDS];
    gyre__slab_node *pages;
    size_t page_left_bytes;
} gyre__slab;

static inline size_t gyre__slab_kind(size_t size)
{
    if (size <= GYRE__SLAB_FINE_BYTES)
        return (size - 1) / GYRE__SLAB_STEP_BYTES;
    return GYRE__SLAB_FINE_KINDS - 1 + gyre__log2_up(size) - gyre__log2_up(GYRE__SLAB_FINE_BYTES);
}

static inline void *gyre__slab_carve(gyre__slab *slab, size_t kind)
{
    size_t size = kind < GYRE__SLAB_FINE_KINDS ? (kind + 1) * GYRE__SLAB_STEP_BYTES
                                               : (size_t)GYRE__SLAB_FINE_BYTES << (kind + 1 - GYRE__SLAB_FINE_KINDS);
    if (slab->page_left_bytes < size) {
        gyre__slab_node *page = malloc(GYRE__SLAB_STEP_BYTES + GYRE__SLAB_PAGE_BYTES);
        if (!page)
            return NULL;
        GYRE__POISON((char *)page + GYRE__SLAB_STEP_BYTES, GYRE__SLAB_PAGE_BYTES);
        page->next = slab->pages;
        slab->pages = page;
        slab->page_left_bytes = GYRE__SLAB_PAGE_BYTES;
    }
    char *object = (char *)slab->pages + GYRE__SLAB_STEP_BYTES + GYRE__SLAB_PAGE_BYTES - slab->page_left_bytes;
    slab->page_left_bytes -= size;
    return object;
}

/** @return `size` bytes, which are not zeroed, or NULL. `size` is at least that of a pointer. */
static inline void *gyre__slab_take(gyre__slab *slab, size_t size)
{
    if (size > GYRE__SLAB_MAX_BYTES)
        return malloc(size);
    size_t kind = gyre__slab_kind(size);
    gyre__slab_node *spare = slab->spare[kind];
    void *object = spare ? spare : gyre__slab_carve(slab, kind);
    if (object)
        GYRE__UNPOISON(object, size);
    if (spare)
        slab->spare[kind] = spare->next;
    return object;
}

/** Gives back an object, with the size that it was taken with. */
static inline void gyre__slab_give(gyre__slab *slab, void *object, size_t size)
{
    if (size > GYRE__SLAB_MAX_BYTES) {
        free(object);
        return;
    }
    gyre__slab_node **spare = &slab->spare[gyre__slab_kind(size)];
    gyre__slab_node *node = object;
    node->next = *spare;
    *spare = node;
    GYRE__POISON(object, size);
}

static inline void gyre__slab_free(gyre__slab *slab)
{
    for (gyre__slab_node *page = slab->pages, *next; page; page = next) {
        next = page->next;
        free(page);
    }
    *slab = (gyre__slab){0};
}

#endif
