/* The loop, as the rest of the library sees it. */
#ifndef GYRE_LOOP_LOOP_H
#define GYRE_LOOP_LOOP_H

#include "base/list.h"
#include "loop/stats.h"
#include "loop/trim.h"
#include "memory/slab.h"
#include "memory/spares.h"
#include "ring/ring.h"
#include "time/spin.h"
#include "time/wheel.h"

#include <gyre/loop.h>
#include <gyre/mailbox.h>
#include <gyre/timer.h>

/** Something to be run later, from one of the loop's queues. Queueing it cannot fail. */
typedef struct gyre__task gyre__task;
typedef void gyre__task_fn(gyre_loop *loop, gyre__task *task);
struct gyre__task {
    gyre__link link;
    gyre__task_fn *run;
};

/** Called before each callback, and after it and the ticks that follow it. */
typedef struct gyre__observer {
    void (*before)(struct gyre__observer *observer);
    void (*after)(struct gyre__observer *observer);
} gyre__observer;

struct gyre_loop {
    uint64_t thread;
    gyre__ring *ring;
    gyre_mailbox *mailbox;
    gyre__counters *counters;
    gyre__observer *observer;
    gyre_cancel *root;    /* The token above all others, which fires when the loop ends. */
    gyre_cancel *lasting; /* A token that never fires. */
    gyre_loop *outer;     /* The loop from whose callback this loop is being run, or NULL. */
    uint64_t linger_ns;
    struct gyre_op *calling; /* The operation whose callback is running, or NULL. */
    unsigned io_budget;      /* How many more callbacks this I/O phase may run. It is 0 in the other phases. */

    /* Queues of tasks. */
    gyre__list ticks, microtasks;
    gyre__list flushes;           /* These run before the next submission, and call no user's callback. */
    gyre__list postponed_flushes; /* Large sends that go first in the next turn. */
    uint64_t bulk_bytes;          /* The most that this turn's large sends can move. */
    gyre__list ready;             /* These run in the I/O phase. */
    gyre__list immediates, closes;

    gyre__list hooks;
    gyre__list open_handles, closing_handles;
    gyre__list retained_handles; /* Users' handles that have ended, but whose state is still in use. */
    gyre__list ops;
    gyre__list extensions;

    size_t pending;    /* Work that keeps the loop running, even while it is ending. */
    size_t references; /* Timers and gyre_loop_ref(), which keep it running until it ends. */
    size_t user_references, operations, handles, calls;
    size_t allocations; /* From gyre_memory_alloc(), and not yet freed. */
    uint64_t turns, batches, callbacks;
    uint64_t moved_bytes; /* Received and sent by streams. */
    uint64_t looked_ns;   /* When the last poll for I/O ended, or 0 while nobody runs the loop. */
    size_t clock_holds;   /* File calls and pool jobs under way, which virtual time waits for. */
    bool running, stop_asked, ending, virtual_time;

#ifdef GYRE__DEBUG
    struct gyre__records *records; /* Where each handle was made. */
#endif

    gyre__spin spin;
    gyre__trim trim;
    gyre__slab slab;
    gyre__buffers buffers;
    gyre__wheel wheel;
    gyre__spares spares;
    struct gyre_fiber *outer_fiber; /* The fiber in which this loop is being run, or NULL. */
};

/** Identifies the calling thread among those that have created a loop. A fork resets it. */
extern _Thread_local uint64_t gyre__thread __attribute__((tls_model("initial-exec")));

/** The fiber that this thread is running, or NULL. A loop that a fiber runs sets it aside until that run ends. */
extern _Thread_local struct gyre_fiber *gyre__fiber __attribute__((tls_model("initial-exec")));

/** Goes up in the child of a fork, once the process has had a loop. */
extern unsigned gyre__forks;

/** The check that every public call begins with. */
static inline int gyre__loop_check(const gyre_loop *loop)
{
    if (!loop)
        return -EINVAL;
    return loop->thread == gyre__thread ? 0 : -EPERM;
}

/** @return The loop that this thread is running, or NULL. */
gyre_loop *gyre__running_loop(void);

/** Moves a task to the end of `queue`, from wherever it was. */
static inline void gyre__queue(gyre__list *queue, gyre__task *task, gyre__task_fn *run)
{
    gyre__unlink(&task->link);
    task->run = run;
    gyre__list_push(queue, &task->link);
}

static inline bool gyre__has_ticks(const gyre_loop *loop)
{
    return !gyre__list_empty(&loop->ticks) || !gyre__list_empty(&loop->microtasks);
}

/** @return The task that the turn would run as soon as the running callback returned, if that is a ready one. */
static inline gyre__task *gyre__next_ready(const gyre_loop *loop)
{
    if (loop->io_budget == 0 || loop->observer || gyre__has_ticks(loop) || gyre__list_empty(&loop->ready))
        return NULL;
    return GYRE__OWNER(loop->ready.next, gyre__task, link);
}

/** Takes the first ready task, and counts it as a callback of this I/O phase. The caller runs it. */
static inline gyre__task *gyre__take_ready(gyre_loop *loop)
{
    loop->io_budget--;
    loop->callbacks++;
    return GYRE__OWNER(gyre__list_pop(&loop->ready), gyre__task, link);
}

/** Memory from the loop's slab, not zeroed. It must be given back with the same size. */
static inline void *gyre__take(gyre_loop *loop, size_t size)
{
    return gyre__slab_take(&loop->slab, size);
}

static inline void gyre__give(gyre_loop *loop, void *object, size_t size)
{
    gyre__slab_give(&loop->slab, object, size);
}

static inline void gyre__timer_start(gyre_loop *loop, gyre__timer *timer, uint64_t deadline_ns, gyre__timer_fn *fire)
{
    timer->fire = fire;
    gyre__wheel_insert(&loop->wheel, timer, deadline_ns);
}

static inline void gyre__timer_stop(gyre_loop *loop, gyre__timer *timer)
{
    gyre__wheel_remove(&loop->wheel, timer);
}

static inline uint64_t gyre__deadline_after(uint64_t delay_ns)
{
    return gyre__add_clamped(gyre_now_ns(), delay_ns);
}

/** Describes state that another part of the library keeps once per loop. */
typedef struct gyre__extension_type {
    size_t size;
    void (*init)(gyre_loop *loop, void *state);    /* Gets zeroed memory. May be NULL. */
    void (*destroy)(gyre_loop *loop, void *state); /* Called last of all, when no request is in flight. May be NULL. */
} gyre__extension_type;

/** @return The loop's extension of that type, made on first use; or NULL if memory ran out. */
void *gyre__loop_extension(gyre_loop *loop, const gyre__extension_type *type);

/** Queues each of the loop's hooks, to run before this turn's submission. */
void gyre__hooks_queue(gyre_loop *loop, gyre__list *queue);

typedef void gyre__holder_fn(void *arg, const gyre_holder *holder);

/** Runs a timer that has expired. */
void gyre__timer_fire(gyre_loop *loop, gyre__timer *timer);

/** Reports the users' timers that keep the loop running. */
void gyre__timers_report(gyre_loop *loop, gyre__holder_fn *fn, void *arg);

/** Tells gyre_loop_explain() that a loop could not be created for lack of memory, and whether that was for its ring. */
void gyre__explain_note_shortage(bool in_ring);

/** Runs turns until nothing is pending, whether or not the loop is asked to stop. */
int gyre__loop_settle(gyre_loop *loop);

/** The first half of gyre_loop_destroy(): refuses new work, cancels what is pending and waits for its callbacks. */
int gyre__loop_end(gyre_loop *loop);

#endif
