/* Giving memory back to the system after a spike. */
#ifndef GYRE_LOOP_TRIM_H
#define GYRE_LOOP_TRIM_H

#include "ring/ring.h"
#include "time/wheel.h"

/** Zeroed, it is ready for use. */
typedef struct gyre__trim {
    gyre__timer timer;
    unsigned step;
    size_t peak_bytes;        /* The most that the loop has held since malloc's heap was last trimmed. */
    size_t recent_peak_bytes; /* The most that it has held since its own last trim. */

    gyre_loop *loop;
    gyre__request withdrawal; /* The read that takes a receive buffer back from the kernel. */
    int withdrawal_fd;
    bool withdrawing;
    uint16_t offer_mark;
} gyre__trim;

/** Called in every turn. It schedules a trim if there is memory to give back. */
void gyre__trim_consider(gyre_loop *loop);

#endif
