/*
 * The slab: objects of any size for one thread, with no header and no call to malloc in the steady state.
 *
 * Small objects are cut from pages that each hold one size. A freed object goes on a list for its size and touches
 * nothing else. Only trimming sorts these lists by page, and so finds the pages that can go back to the system. Their
 * addresses stay mapped even after the slab is freed, so a stale pointer to a small object can always be read.
 *
 * Under AddressSanitizer and in the debug build, gyre__slab_take() uses malloc for every size, so that reuse cannot
 * hide a stale pointer.
 */
#ifndef GYRE_MEMORY_SLAB_H
#define GYRE_MEMORY_SLAB_H

#include "base/checkers.h"
#include "base/list.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    GYRE__SLAB_STEP_BYTES = 16,   /* Small sizes are rounded up to a multiple of this. */
    GYRE__SLAB_FINE_BYTES = 512,  /* Sizes above this are rounded up to a power of two. */
    GYRE__SLAB_MAX_BYTES = 16384, /* Objects above this size come from malloc. */
    GYRE__SLAB_FINE_CLASSES = GYRE__SLAB_FINE_BYTES / GYRE__SLAB_STEP_BYTES,
    GYRE__SLAB_CLASSES = GYRE__SLAB_FINE_CLASSES + 5,
    GYRE__SLAB_KEPT_BYTES = 1 << 20, /* This much free memory is not worth trimming. */
};

typedef struct gyre__slab_object {
    struct gyre__slab_object *next;
} gyre__slab_object;

typedef struct gyre__slab {
    uint64_t generation; /* The last one given to an object in any of its memory, also by an earlier slab. */
    size_t unsorted_bytes;
    gyre__slab_object *unsorted[GYRE__SLAB_CLASSES]; /* Free objects, the latest first. */

    struct {
        gyre__list pages; /* Pages that have both sorted free objects and objects in use. */
        char *uncut_end;  /* The next new object ends here, in the newest page. */
        size_t uncut_count;
    } classes[GYRE__SLAB_CLASSES];
    gyre__list empty_pages; /* Still resident, and free for any size. */
    gyre__list open_chunks, full_chunks;
    size_t sorted_bytes, empty_bytes, resident_bytes;
    size_t bytes_to_sort; /* In the current trim. */

    gyre__list large_objects;
    size_t count, large_bytes; /* Of the large objects, which in those builds are nearly all. */
} gyre__slab;

void gyre__slab_init(gyre__slab *slab);

/** Frees the slab with all the objects that are left in it. */
void gyre__slab_free(gyre__slab *slab);

/** While there are many partly used pages, any freed object may empty one, and so justifies another trim. */
static inline bool gyre__slab_can_trim(const gyre__slab *slab)
{
    return slab->unsorted_bytes + slab->empty_bytes > GYRE__SLAB_KEPT_BYTES ||
           (slab->sorted_bytes > GYRE__SLAB_KEPT_BYTES && slab->unsorted_bytes > 0);
}

/**
 * Does about a millisecond of a trim. A trim releases the pages that have stayed empty since the previous trim, and
 * then looks for more empty pages.
 *
 * @return Whether the trim has finished.
 */
bool gyre__slab_trim(gyre__slab *slab);

__attribute__((cold)) void *gyre__slab_refill(gyre__slab *slab, size_t size_class);
void *gyre__slab_take_large(gyre__slab *slab, size_t size);
void gyre__slab_give_large(gyre__slab *slab, void *object, size_t size);

static inline size_t gyre__slab_class(size_t size)
{
    if (size <= GYRE__SLAB_FINE_BYTES)
        return (size - 1) / GYRE__SLAB_STEP_BYTES;
    return GYRE__SLAB_FINE_CLASSES - 1 + gyre__log2_up(size) - gyre__log2_up(GYRE__SLAB_FINE_BYTES);
}

static inline size_t gyre__slab_class_bytes(size_t size_class)
{
    if (size_class < GYRE__SLAB_FINE_CLASSES)
        return (size_class + 1) * GYRE__SLAB_STEP_BYTES;
    return (size_t)GYRE__SLAB_FINE_BYTES << (size_class + 1 - GYRE__SLAB_FINE_CLASSES);
}

/** Takes an object of at most GYRE__SLAB_MAX_BYTES, which in every build stays readable after it is given back. */
static inline void *gyre__slab_take_small(gyre__slab *slab, size_t size)
{
    size_t size_class = gyre__slab_class(size);
    gyre__slab_object *object = slab->unsorted[size_class];
    if (!object)
        return gyre__slab_refill(slab, size_class);
    slab->unsorted[size_class] = object->next;
    slab->unsorted_bytes -= gyre__slab_class_bytes(size_class);
    return object;
}

static inline void gyre__slab_give_small(gyre__slab *slab, void *memory, size_t size)
{
    size_t size_class = gyre__slab_class(size);
    gyre__slab_object *object = memory;
    object->next = slab->unsorted[size_class];
    slab->unsorted[size_class] = object;
    slab->unsorted_bytes += gyre__slab_class_bytes(size_class);
}

static inline bool gyre__slab_is_large(size_t size)
{
#ifdef GYRE__CHECKED
    return size > 0;
#else
    return size > GYRE__SLAB_MAX_BYTES;
#endif
}

/** @return `size` bytes, which are not zeroed, or NULL. `size` is at least that of a pointer. */
static inline void *gyre__slab_take(gyre__slab *slab, size_t size)
{
    return gyre__slab_is_large(size) ? gyre__slab_take_large(slab, size) : gyre__slab_take_small(slab, size);
}

/** Gives back an object, with the size that it was taken with. */
static inline void gyre__slab_give(gyre__slab *slab, void *object, size_t size)
{
    if (gyre__slab_is_large(size))
        gyre__slab_give_large(slab, object, size);
    else
        gyre__slab_give_small(slab, object, size);
}

#endif
