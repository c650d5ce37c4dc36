/* Freeing a block that may be huge. The kernel takes about 70 ms to reclaim each GiB, too long for a loop. */
#ifndef GYRE_BASE_FREE_H
#define GYRE_BASE_FREE_H

#include "base/thread.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    GYRE__FREE_INLINE_BYTES = 32 << 20,
    GYRE__FREE_SLICE_BYTES = 2 << 20, /* One huge page. */
};

/*
 * The block's first word holds its size. Its pages are released a slice at a time, because one munmap() of them all
 * would hold the process's mmap lock throughout, and a loop that maps or unmaps memory would wait for that.
 */
static inline void *gyre__free_in_slices(void *block)
{
    pthread_setname_np(pthread_self(), "gyre-free");
    size_t size = *(size_t *)block;
    for (size_t at = -(uintptr_t)block % GYRE__FREE_SLICE_BYTES; at + GYRE__FREE_SLICE_BYTES <= size;
         at += GYRE__FREE_SLICE_BYTES)
        madvise((char *)block + at, GYRE__FREE_SLICE_BYTES, MADV_DONTNEED);
    free(block);
    return NULL;
}

/** Frees a block from malloc that has at least `size` bytes. A huge one is freed on a detached thread. */
static inline void gyre__free(void *block, size_t size)
{
    if (size > GYRE__FREE_INLINE_BYTES) {
        *(size_t *)block = size;
        if (gyre__thread_start(NULL, NULL, gyre__free_in_slices, block) == 0)
            return;
    }
    free(block);
}

#endif
