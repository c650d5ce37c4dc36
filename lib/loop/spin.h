/*
 * Deciding whether to spin before sleeping.
 *
 * Spinning pays only when someone is waiting for this loop's answer before they send more. No length of wait tells that
 * apart from steady traffic, on which spinning just burns the core. So the loop experiments: now and then it waits the
 * other way for one round, and it spins only while that gets clearly more work done per second.
 */
#ifndef GYRE_LOOP_SPIN_H
#define GYRE_LOOP_SPIN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    GYRE__SPIN_LIMIT_NS = 100000
};

/** Zeroed, it starts by sleeping. */
typedef struct gyre__spin {
    bool never;
    bool spinning;      /* The way of waiting that won last. */
    bool on_trial;      /* This round waits the other way. */
    unsigned waits;     /* In this round. */
    unsigned misses;    /* Spins of this round that ended in a sleep all the same. */
    unsigned upsets;    /* Trials in a row that the other way won. */
    unsigned rest;      /* Rounds between trials, */
    unsigned rest_left; /* and until the next. */
    uint64_t round_start_ns, round_start_work;
    double usual_rate; /* Work per nanosecond in the round before the trial. */
} gyre__spin;

/** Called once per wait, with a count of the work done so far. @return Whether to spin first. */
bool gyre__spin_decide(gyre__spin *spin, uint64_t work);

#endif
