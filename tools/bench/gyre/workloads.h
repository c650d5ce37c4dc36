/* bench-gyre: each workload as a user would write it, through the public headers and at default settings. */
#ifndef GYRE_BENCH_GYRE_H
#define GYRE_BENCH_GYRE_H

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

/* servers.c */
void serve_echo(void), serve_pieces(void), serve_slowly(void), serve_beside_hashing(void);

/* files.c */
void set_up_read(void), run_read(void), run_read_whole(void), run_stat(void), set_up_append(void), run_append(void);

/* messages.c */
void set_up_post(void), run_post(void), run_scale(void), set_up_udp(void), run_udp(void), set_up_queue(void),
    run_queue(void);

/* tasks.c */
void set_up_timers(void), run_pool(void), run_spawn(void), set_up_yield(void), run_yield(void), set_up_switch(void),
    run_switch(void), run_park(void);

#endif
