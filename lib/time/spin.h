/*
 * Deciding whether to spin before sleeping.
 *
 * Spinning helps only when a peer waits for this loop's reply before it sends more. The length of a wait does not tell
 * that case from steady traffic, where spinning only wastes CPU time. So the loop counts its waits in rounds, and now
 * and then runs a trial round in the other mode. It spins only while that gets clearly more work done per second.
 */
#ifndef GYRE_TIME_SPIN_H
#define GYRE_TIME_SPIN_H

#include <gyre/timer.h>

enum {
    GYRE__SPIN_LIMIT_NS = 100000
};

/** Zeroed, it starts by sleeping. */
typedef struct gyre__spin {
    bool never;
    bool spinning;        /* The mode that won last. */
    bool in_trial;        /* This round uses the other mode. */
    unsigned waits;       /* In this round. */
    unsigned misses;      /* Spins of this round that found nothing. */
    unsigned losses;      /* Trials in a row that the current mode lost. */
    unsigned interval;    /* Rounds between trials. */
    unsigned until_trial; /* Rounds until the next trial. */
    uint64_t round_start_ns, round_start_work;
    double usual_rate; /* Work per nanosecond in the round before the trial. */
} gyre__spin;

/** Called once per wait, with a count of the work done so far. It reads `clock` once a round. @return Whether to spin.
 */
bool gyre__spin_decide_by(gyre__spin *spin, uint64_t work, uint64_t (*clock)(void));

static inline bool gyre__spin_decide(gyre__spin *spin, uint64_t work)
{
    return gyre__spin_decide_by(spin, work, gyre_now_ns);
}

#endif
