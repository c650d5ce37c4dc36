/* A row of the table: one piece of work, and the programs that compete at it. */
#ifndef GYRE_BENCH_ROW_H
#define GYRE_BENCH_ROW_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_CONTESTANTS = 7
};

typedef enum metric {
    RATE,      /* Operations per second. */
    CPU,       /* Nanoseconds per operation, over all threads. */
    P99,       /* Nanoseconds. */
    MEMORY,    /* Resident anonymous bytes. */
    FOOTPRINT, /* Bytes that each idle connection or fiber adds. */
    WAKEUPS,   /* Per second. */
    METRICS
} metric;

typedef struct contestant {
    const char *name;
    const char *command; /* For sh, in the row's directory. */
    /* How many times better than this one the first contestant should be, or 0. Of the peers that share a goal, the
     * best is judged. */
    double goal;
    const char *shape; /* Overrides the row's. */
    double smaller_by; /* If set, this shape has so many times fewer items, and MEMORY is also compared per item. */
} contestant;

typedef struct row {
    const char *name;
    const char *title;
    metric metric;
    const char *load;  /* The workload of bench-load that drives these servers, or NULL if they drive themselves. */
    const char *shape; /* Environment variables for every program of the row: see shared/workload.h. */
    contestant contestants[MAX_CONTESTANTS]; /* The first is compared with each of the others. */
    const char *backend;                     /* A server that the contestants call, at $BACKEND_PORT. */
    double limit;             /* The first contestant's highest passing value. It may be 0 only for WAKEUPS. */
    unsigned stretch;         /* Makes its slices longer by this many times their length. */
    const char *load_program; /* Runs `load` in place of bench-load. */
    unsigned lead_in_ms;      /* Unmeasured work just before each slice, for a load that is slow to settle. */
} row;

/** A line of the headline table. */
typedef struct headline {
    const char *row;
    const char *against; /* A contestant, or NULL for the best of those that have a goal. */
} headline;

/** Ends in a zeroed one. */
extern const headline headlines[];

/** Adds an array of rows to the benchmark. The files of rows/ come in the order of their names. */
#define ADD_ROWS(array)                                        \
    __attribute__((constructor)) static void add_##array(void) \
    {                                                          \
        rows_add(array, sizeof(array) / sizeof((array)[0]));   \
    }
void rows_add(const row *more, size_t count);

/** All rows, and then a zeroed one. */
extern row *rows;

/** With this ratio to the contestant "floor", no room is left for a goal that is missed. */
#define ON_THE_FLOOR 0.95

/** A change must keep this much of the speed of the build before it. */
#define HOLD 0.95

#define ON_SERVER_CPU "taskset -c $SERVER_CPU "

/* Ten times as much may take ten times the time and memory. Two runs of one server can differ by a quarter. */
#define A_TENTH(command, shape)                 \
    {                                           \
        "a tenth", command, 1 / 1.25, shape, 10 \
    }

/* Rows and contestants give only their first fields. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#endif
