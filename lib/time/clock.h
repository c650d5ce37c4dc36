/* The clock of the calling thread, which is virtual while the thread has a loop with `virtual_time`. */
#ifndef GYRE_TIME_CLOCK_H
#define GYRE_TIME_CLOCK_H

#include <gyre/timer.h>

/** Reads CLOCK_MONOTONIC, even on a thread whose time is virtual. */
uint64_t gyre__real_now_ns(void);

/** Counts a new loop on this thread. @return 0, or -EBUSY if a loop with virtual time would share the thread. */
int gyre__clock_attach(bool virtual_time);
void gyre__clock_detach(void);

/** Forgets the loops of the parent process, in the child of a fork. */
void gyre__clock_forget(void);

/** Moves this thread's virtual time forward. */
void gyre__clock_advance(uint64_t duration_ns);

#endif
