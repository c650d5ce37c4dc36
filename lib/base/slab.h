/*
 * The slab: small objects of any size for one thread, with no header and no call to malloc in the steady state.
 * Freed objects wait for reuse by size, and all memory goes back at once when the slab is freed.
 *
 * Under AddressSanitizer each object is an allocation of its own instead, so that reuse cannot hide a stale pointer.
 */
#ifndef GYRE_BASE_SLAB_H
#define GYRE_BASE_SLAB_H

#include "base/list.h"
#include "base/util.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    GYRE__SLAB_STEP_BYTES = 16,   /* Sizes are rounded up to this, */
    GYRE__SLAB_FINE_BYTES = 512,  /* or above this to a power of two, */
    GYRE__SLAB_MAX_BYTES = 16384, /* and above this come from malloc. */
    GYRE__SLAB_FINE_KINDS = GYRE__SLAB_FINE_BYTES / GYRE__SLAB_STEP_BYTES,
    GYRE__SLAB_KINDS = GYRE__SLAB_FINE_KINDS + 5,
    GYRE__SLAB_LINE_BYTES = 64,
    GYRE__SLAB_PAGE_BYTES = 4 * GYRE__SLAB_MAX_BYTES,
    /* A slab this large outruns the TLB, and can afford to round up to huge pages. */
    GYRE__SLAB_LARGE_BYTES = 8 << 20,
    GYRE__SLAB_HUGE_PAGE_BYTES = 2 << 20,
};

static inline size_t gyre__slab_kind(size_t size)
{
    if (size <= GYRE__SLAB_FINE_BYTES)
        return (size - 1) / GYRE__SLAB_STEP_BYTES;
    return GYRE__SLAB_FINE_KINDS - 1 + gyre__log2_up(size) - gyre__log2_up(GYRE__SLAB_FINE_BYTES);
}

#ifndef GYRE__ASAN

typedef struct gyre__slab_node {
    struct gyre__slab_node *next;
} gyre__slab_node;

/** A zeroed slab is ready for use. */
typedef struct gyre__slab {
    gyre__slab_node *spare[GYRE__SLAB_KINDS];
    gyre__slab_node *pages;
    size_t page_left_bytes, total_bytes;
} gyre__slab;

/* Objects are cut from a page's end, so that those of a cache line's size lie in one. */
static inline bool gyre__slab_add_page(gyre__slab *slab)
{
    bool huge = slab->total_bytes >= GYRE__SLAB_LARGE_BYTES;
    size_t size = huge ? GYRE__SLAB_HUGE_PAGE_BYTES : GYRE__SLAB_PAGE_BYTES;
    void *page = NULL;
    if (posix_memalign(&page, huge ? size : GYRE__SLAB_LINE_BYTES, size) != 0)
        return false;
    if (huge)
        madvise(page, size, MADV_HUGEPAGE);
    ((gyre__slab_node *)page)->next = slab->pages;
    slab->pages = page;
    slab->page_left_bytes = size - GYRE__SLAB_STEP_BYTES;
    slab->total_bytes += size;
    return true;
}

GYRE__RARE __attribute__((unused)) static void *gyre__slab_carve(gyre__slab *slab, size_t kind)
{
    size_t size = kind < GYRE__SLAB_FINE_KINDS ? (kind + 1) * GYRE__SLAB_STEP_BYTES
                                               : (size_t)GYRE__SLAB_FINE_BYTES << (kind + 1 - GYRE__SLAB_FINE_KINDS);
    if (slab->page_left_bytes < size && !gyre__slab_add_page(slab))
        return NULL;
    slab->page_left_bytes -= size;
    return (char *)slab->pages + GYRE__SLAB_STEP_BYTES + slab->page_left_bytes;
}

static inline void *gyre__slab_pop(gyre__slab *slab, size_t size)
{
    size_t kind = gyre__slab_kind(size);
    gyre__slab_node *spare = slab->spare[kind];
    if (!spare)
        return gyre__slab_carve(slab, kind);
    slab->spare[kind] = spare->next;
    return spare;
}

static inline void gyre__slab_push(gyre__slab *slab, void *object, size_t size)
{
    gyre__slab_node **spare = &slab->spare[gyre__slab_kind(size)];
    gyre__slab_node *node = object;
    node->next = *spare;
    *spare = node;
}

static inline void gyre__slab_free(gyre__slab *slab)
{
    for (gyre__slab_node *page = slab->pages, *next; page; page = next) {
        next = page->next;
        free(page);
    }
    *slab = (gyre__slab){0};
}

#else

typedef struct gyre__slab_node {
    gyre__link link;
    size_t kind;
    max_align_t object[];
} gyre__slab_node;

typedef struct gyre__slab {
    gyre__list nodes;
    size_t count;
} gyre__slab;

static inline void *gyre__slab_pop(gyre__slab *slab, size_t size)
{
    gyre__slab_node *node = malloc(sizeof *node + size);
    if (!node)
        return NULL;
    if (slab->count++ == 0)
        gyre__list_init(&slab->nodes);
    gyre__list_push(&slab->nodes, &node->link);
    node->kind = gyre__slab_kind(size);
    return node->object;
}

static inline void gyre__slab_push(gyre__slab *slab, void *object, size_t size)
{
    gyre__slab_node *node = GYRE__OWNER(object, gyre__slab_node, object);
    assert(node->kind == gyre__slab_kind(size));
    gyre__unlink(&node->link);
    slab->count--;
    free(node);
}

static inline void gyre__slab_free(gyre__slab *slab)
{
    for (; slab->count > 0; slab->count--)
        free(gyre__list_pop(&slab->nodes));
}

#endif

/** @return `size` bytes, which are not zeroed, or NULL. `size` is at least that of a pointer. */
static inline void *gyre__slab_take(gyre__slab *slab, size_t size)
{
    return size > GYRE__SLAB_MAX_BYTES ? malloc(size) : gyre__slab_pop(slab, size);
}

/** Gives back an object, with the size that it was taken with. */
static inline void gyre__slab_give(gyre__slab *slab, void *object, size_t size)
{
    if (size > GYRE__SLAB_MAX_BYTES)
        free(object);
    else
        gyre__slab_push(slab, object, size);
}

#endif
