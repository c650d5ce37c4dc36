/* Fibers, as the rest of the library sees them. */
#ifndef GYRE_FLOW_FIBER_H
#define GYRE_FLOW_FIBER_H

#include "flow/context.h"
#include "flow/stack.h"
#include "loop/generation.h"

#include <gyre/fiber.h>

struct gyre_fiber {
    gyre__stamp stamp;
    gyre__context context;
    gyre_cancel *token;
    const gyre_result *awaited; /* In the frame of the callback that resumed it. */
    bool suspended, returned;
    bool has_result; /* Its operation's `result` has been set. */
    bool may_pass;   /* The turn itself resumed it, so no other code waits for that callback to return. */

    /* How many awaits were refused in one turn, and the low bits of that turn's number. */
    uint16_t refusals, refusal_turn;

    gyre__task task; /* Starts the fiber, and resumes it after a yield. */
    gyre__stacks *stacks;
    gyre__stack *stack;
    gyre_fn *fn;
    void *arg;
    uint64_t id; /* Zero until it is first asked for. */

    /* For dumps. lib/diag/gyre-gdb.py reads these too. */
    gyre__link link;
    char *name;       /* NULL until one is set. */
    const char *site; /* The latest await, and when it began. */
    uint64_t since_ns;
    const void *inner_frame, *outer_frame; /* The frames between these two are the user's. */
};

/** The fibers of one loop. */
typedef struct gyre__fibers {
    gyre__stacks stacks;
    gyre__list members; /* Newest first. A member with no `fn` marks how far a dump has got. */
    gyre__link link;    /* In the process's list of loops that have fibers. */
    int thread_id;
} gyre__fibers;

/** @return The loop's fibers, or NULL if memory ran out. */
gyre__fibers *gyre__fibers_of(gyre_loop *loop);

/** Calls `fn`, from any thread, for each loop that has had a fiber. No such loop is freed meanwhile. */
void gyre__fibers_each_loop(void (*fn)(void *arg, gyre__fibers *fibers), void *arg);

/** @return The running fiber's unique ID, if `cb` is the callback of an await; otherwise 0. */
uint64_t gyre__awaiting_fiber_id(gyre_cb *cb);

#endif
