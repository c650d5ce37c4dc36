/* A loop, and any operation repeated on it in each of the three styles. */
#ifndef GYRE_BENCH_JOBS_H
#define GYRE_BENCH_JOBS_H

#include "bench/shared/workload.h"

#include <gyre.h>

extern gyre_loop *loop;

/** Pins this thread and creates `loop`. */
void start_loop(void);

/** One of shape.count operations in flight. */
typedef struct job {
    lane lane;
    uint64_t offset;
    void *data;
} job;

/** `start` has the shape of every gyre call, so it serves in all three styles. `finish` checks, and may be NULL. */
typedef struct operation {
    int (*start)(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg);
    void (*finish)(job *self, const gyre_result *result);
} operation;

/** Repeats an operation for one slice: with callbacks, or in the variants "promise" and "fiber". */
void run_jobs(operation repeated);

#endif
