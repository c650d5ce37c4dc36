/* Running one row: all its contestants stay up, and take turns in short slices. */
#ifndef GYRE_BENCH_RACE_H
#define GYRE_BENCH_RACE_H

#include "bench/harness/figures.h"

#include <signal.h>

typedef struct race_options {
    unsigned slices; /* A row with no ratio to reach gets a third of them. */
    unsigned slice_ms;
    const char *only;        /* The name of the one contestant to run, or NULL. */
    const char *other_build; /* The directory whose programs replace the peers, or NULL. */
    const char *wrap;        /* Goes in front of each contestant's command. */
} race_options;

typedef struct finisher {
    const contestant *who;
    enum {
        FINISHED,
        MISSING,
        FAILED
    } end;
    char reason[256]; /* Unless it finished. */
    series slices;
} finisher;

typedef struct standings {
    const row *row;
    size_t count;
    finisher finishers[MAX_CONTESTANTS];
} standings;

/** Set it, as from a signal handler, to end a race after its current round. */
extern volatile sig_atomic_t race_interrupted;

/** Runs in the working directory, and leaves files there. */
void race_run(const row *which, const race_options *options, standings *result);

#endif
