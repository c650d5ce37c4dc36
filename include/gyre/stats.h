/* What a loop has done and what it holds. */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

typedef struct gyre_stats {
    uint64_t turns;
    uint64_t system_calls; /**< Entries into the ring. */
    uint64_t submissions;  /**< Requests handed to the kernel. */
    uint64_t completions;  /**< Completions taken from the kernel. */
    uint64_t spins;        /**< Waits that began by spinning. */
    uint64_t requests;     /**< Requests in the kernel now, the loop's own aside. */
    uint64_t operations;   /**< Operations whose callback is still to come. */
    uint64_t handles;      /**< Handles not yet fully closed. */
    uint64_t buffer_bytes; /**< Memory in buffers that are lent, retained, read ahead or queued for writing. */
} gyre_stats;

int gyre_loop_stats(const gyre_loop *loop, gyre_stats *stats);

GYRE_END_DECLS

#endif
