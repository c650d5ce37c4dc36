/* The group's state, shared by the files of this directory. */
#ifndef GYRE_CORES_GROUP_H
#define GYRE_CORES_GROUP_H

#include "loop/loop.h"

#include <gyre/group.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/** The orders that reach every core through its mailbox, each once at most. */
typedef enum gyre__order {
    GYRE__ORDER_OPEN,  /* Every core is ready, so accept connections. */
    GYRE__ORDER_DRAIN, /* After the notice, fire `stopping` and finish the work under way. */
    GYRE__ORDER_STOP,  /* Limit that work to the grace period. */
    GYRE__ORDER_HURRY, /* The grace period is over. */
    GYRE__ORDER_COUNT,
} gyre__order;

typedef struct gyre__core {
    gyre_core public;
    gyre_mailbox *mailbox;
    pthread_t thread;
    sem_t go_ahead;
    gyre__task orders[GYRE__ORDER_COUNT];
    gyre__timer notice, grace;
    atomic_uint arriving; /* Connections on their way to it. */
    size_t leaving;       /* Connections on their way from it. */
    size_t handles_at_start;
    bool started, ready, out_of_time, failed;

    /* For finish.c. The group's `reports_lock` guards the flags. */
    gyre__task next_round;
    bool reported, gone;
} gyre__core;

struct gyre_group {
    gyre_group_options options;
    uint64_t owner;
    enum {
        GYRE__GROUP_NEW,
        GYRE__GROUP_RUNNING,
        GYRE__GROUP_DONE
    } state;
    gyre_core_start_fn *start;
    gyre_core_finish_fn *finish;
    void *arg;
    gyre__list ports;

    sem_t step_done;
    atomic_int status;
    atomic_uint cores_unready;
    atomic_bool skips_notice;
    atomic_bool ordered[GYRE__ORDER_COUNT];

    pthread_mutex_t reports_lock;
    bool posted_in_round;
    atomic_bool all_finished;

    unsigned size, threads_started;
    gyre__core cores[];
};

/** Whether the calling thread may change the group now. */
int gyre__group_check_new(const gyre_group *group);

/** Records `status` if it is the group's first failure. */
void gyre__group_note(gyre_group *group, int status);

/**
 * Stops the group with a failure. It does nothing once the group is stopping, when cancelled work is expected to fail.
 */
void gyre__group_fail(gyre_group *group, int status);

/* core.c: the stages of a core's life, on its own thread. */
void gyre__core_create(gyre__core *core);
void gyre__core_start(gyre__core *core);
void gyre__core_run(gyre__core *core);
void gyre__core_destroy(gyre__core *core);

void gyre__cores_order(gyre_group *group, gyre__order order);

/** Runs one turn. @return Whether the loop has more to wait for, and may go on. */
bool gyre__core_run_turn(gyre__core *core);

/* finish.c */
void gyre__core_await_others(gyre__core *core);

/* balance.c and port.c */
int gyre__ports_check_descriptors(const gyre_group *group);
int gyre__ports_start(gyre__core *core);
void gyre__ports_free(gyre_group *group);

/* stop_signals.c */
int gyre__stop_signals_watch(gyre__core *core);

#endif
