/* The ring's state, shared by the files of this directory. */
#ifndef GYRE_RING_STATE_H
#define GYRE_RING_STATE_H

#include "base/util.h"
#include "ring/ring.h"

#include <liburing.h>

/** A row of the request table. A completion's user_data is the row's index, with its generation in the upper bits. */
typedef struct gyre__slot {
    gyre__complete_fn *complete;
    gyre__request *request;
    uint32_t generation;
    union {
        uint32_t next_free;
        enum {
            GYRE__SLOT_PLAIN,
            GYRE__SLOT_MAY_NEED_WORKER, /* Only until the request is cancelled. */
            GYRE__SLOT_DIVERTED,
            GYRE__SLOT_CANCEL_DUE = 1 << 30, /* No row has this index, so a free row is not mistaken for one. */
        } use;
    };
#ifdef GYRE__ASAN
    gyre__sqe entry;
#endif
} gyre__slot;

/** Makes AddressSanitizer report invalid memory that `entry` refers to, or tells Valgrind that it is filled. */
void gyre__entry_check_memory(const gyre__sqe *entry);

/** The receive buffers on offer to the kernel. */
typedef struct gyre__offer {
    struct io_uring_buf_ring *shared;
    gyre__buffer **buffers; /* By buffer ID. NULL for an ID that is not in use. */
    unsigned entries, limit, count;
} gyre__offer;

struct gyre__ring {
    bool under_valgrind;
    struct io_uring uring;
    unsigned features;
    unsigned enter_flags;
    unsigned file_workers;
    unsigned chained;     /* Completions that the next enter can expect without waiting. */
    unsigned for_workers; /* Requests since the last gyre__ring_enter() that go straight to a kernel worker. */
    uint64_t next_yield_ns;
    int failure;
    unsigned setbacks; /* Consecutive calls that failed because the kernel was short of resources. */
    gyre__ring_counters counters;

    struct {
        gyre__slot *slots; /* Row 0 stands for no request. */
        uint32_t capacity, reserved, used, first_free;
        uint32_t kept; /* Rows that the last trim had to leave. */
    } table;

    struct {
        unsigned sent;       /* Since the last gyre__ring_enter(). */
        uint32_t sweep;      /* The sweep for cancels that are due has this many rows to go. */
        uint32_t next_sweep; /* The highest row that has become due behind it. */
    } cancels;

    gyre__buffers *pool;
    gyre__offer offer;
};

/** Claims the next submission entry, submitting what is queued if there is none. */
gyre__sqe *gyre__ring_next_entry(gyre__ring *ring);

static inline uint64_t gyre__slot_name(const gyre__ring *ring, uint32_t index)
{
    return (uint64_t)ring->table.slots[index].generation << 32 | index;
}

static inline bool gyre__cancels_are_due(const gyre__ring *ring)
{
    return ring->cancels.sweep > 0 || ring->cancels.next_sweep > 0;
}

/** Queues one turn's share of the cancels that are due. */
void gyre__cancels_send_due(gyre__ring *ring);

/** Finds which features this kernel has and GYRE_DISABLE leaves on. */
int gyre__ring_probe(gyre__ring *ring);

int gyre__receive_open(gyre__ring *ring, unsigned limit);
void gyre__receive_close(gyre__ring *ring);

#endif
