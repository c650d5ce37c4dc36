/*
 * Memory that belongs to a loop, for the state of connections and requests. It takes no lock, and whatever has not been
 * freed is freed with the loop. For bytes that streams read and write, see buffer.h.
 */
#ifndef GYRE_MEMORY_H
#define GYRE_MEMORY_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

/** @return `size` bytes aligned as malloc's are, or NULL if memory ran out or the loop is another thread's. */
GYRE_MUST_USE void *gyre_memory_alloc(gyre_loop *loop, size_t size);
GYRE_MUST_USE void *gyre_memory_alloc_zeroed(gyre_loop *loop, size_t size);

/** @return The size with which `memory` was allocated, or 0 for NULL. */
size_t gyre_memory_size(const void *memory);

/** Frees what one of those returned for the same loop. `memory` may be NULL. */
void gyre_memory_free(gyre_loop *loop, const void *memory);

/**
 * As realloc() and free(), with which they can be mixed on any thread. Use them for blocks of over 32 KiB, such as
 * bodies. In a loop's callbacks they reuse the blocks that the loop has just freed, which saves page faults, and a huge
 * block is freed on another thread. A `size` of 0 counts as 1.
 */
GYRE_MUST_USE void *gyre_heap_resize(void *memory, size_t size);
void gyre_heap_free(void *memory);

GYRE_END_DECLS

#endif
