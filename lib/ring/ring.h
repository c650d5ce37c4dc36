/*
 * The ring: requests go in, completions come out.
 *
 * An owner embeds a gyre__request, describes the work in a submission entry and names the function that gets its
 * completions. Starting cannot fail, because owners reserve their places in the request table when they are created.
 */
#ifndef GYRE_RING_RING_H
#define GYRE_RING_RING_H

#include "memory/buffers.h"
#include "ring/features.h"
#include "ring/kernel.h"

#include <gyre/loop.h>

typedef struct gyre__ring gyre__ring;
typedef struct io_uring_sqe gyre__sqe;

/** Holds one request at a time, and is idle when zeroed. It may not be moved or freed unless it is idle. */
typedef struct gyre__request {
    uint32_t slot;
} gyre__request;

/** Handles a completion, and must not call a user's callback. For the last one, the request is already idle. */
typedef void gyre__complete_fn(gyre__request *request, int result, unsigned flags);

typedef struct gyre__ring_counters {
    uint64_t system_calls, submissions, completions, requests;
} gyre__ring_counters;

enum {
    GYRE__DEFAULT_RING_ENTRIES = 256,
    GYRE__NO_WORKER =
        1 << 14, /* A completion flag: the request never ran, because no kernel worker could be started. */
};

/** @return The default size, or a smaller one with which `rings` take at most half of the locked-memory limit. */
unsigned gyre__ring_entries_to_share(unsigned rings);

/** Takes options with their defaults filled in. @return 0, or one of the causes that gyre_loop_create() lists. */
int gyre__ring_create(const gyre_loop_options *options, gyre__buffers *buffers, gyre__ring **ring);
void gyre__ring_destroy(gyre__ring *ring);

/** @return The ring's descriptor, or -EINVAL unless it was made for an embedded loop. */
int gyre__ring_pollable_fd(const gyre__ring *ring);

bool gyre__ring_has(const gyre__ring *ring, gyre__feature feature);
const gyre__ring_counters *gyre__ring_count(const gyre__ring *ring);

/** Makes sure that `count` more requests can be in flight. @return 0, -ENOMEM or -ENOBUFS. */
int gyre__ring_reserve(gyre__ring *ring, unsigned count);
void gyre__ring_unreserve(gyre__ring *ring, unsigned count);

/**
 * Queues a copy of `sqe`. The memory and descriptors that it names must stay valid until the request is idle. A request
 * that needs a kernel worker fails with -ENOMEM if none can be started. Requests on files go through mount/mount.h.
 */
void gyre__ring_start(gyre__ring *ring, gyre__request *request, const gyre__sqe *sqe, gyre__complete_fn *complete);

/** Makes sure that the next `count` requests are submitted together, as a linked chain requires. */
void gyre__ring_ensure_entries(gyre__ring *ring, unsigned count);

/**
 * Reserves entries for a linked chain of requests that seldom wait. The next gyre__ring_enter() runs the whole chain
 * without sleeping.
 *
 * @return How many of the `wanted` links fit, at least one.
 */
unsigned gyre__ring_begin_chain(gyre__ring *ring, unsigned wanted);

/**
 * Asks the kernel to end a request early, unless it is idle. It may succeed all the same. A great many cancels are
 * spread over several turns.
 */
void gyre__ring_cancel(gyre__ring *ring, const gyre__request *request);

/**
 * Makes `request` busy without the kernel, for work that is queued or done elsewhere. Until gyre__ring_end_diversion(),
 * cancelling it calls `on_cancel` with `proxy`.
 */
void gyre__ring_divert(gyre__ring *ring, gyre__request *request, gyre__request *proxy, gyre__complete_fn *on_cancel);
void gyre__ring_end_diversion(gyre__ring *ring, gyre__request *request);

/** Lets the kernel start `count` more workers. */
void gyre__ring_allow_workers(gyre__ring *ring, unsigned count);

/** Frees the part of the request table that a past peak left unused. It may not be called from a completion. */
void gyre__ring_trim(gyre__ring *ring);

/** Whether a trim is worth making. */
bool gyre__ring_can_trim(const gyre__ring *ring);

static inline bool gyre__request_busy(const gyre__request *request)
{
    return request->slot != 0;
}

/**
 * Submits what is queued and waits up to `timeout_ns` for a completion. That takes one system call at most, unless
 * there is a batch of requests for kernel workers.
 *
 * @return 0, or the error with which the kernel has refused the ring for good.
 */
int gyre__ring_enter(gyre__ring *ring, uint64_t timeout_ns);

/** Whether there are completions to reap, or that the next enter will post or cause. It makes no system call. */
bool gyre__ring_has_news(const gyre__ring *ring);

/** Hands each completion that has been posted so far to its request. */
void gyre__ring_reap(gyre__ring *ring);

enum {
    GYRE__RECEIVE_GROUP =
        0, /* A request with IOSQE_BUFFER_SELECT and this group gets a buffer when its bytes arrive. */
    GYRE__RECEIVE_BYTES = 64 << 10,
};

/** Takes over the buffer that a completion's `flags` name, if any, and offers the kernel another in its place. */
gyre__buffer *gyre__ring_take_buffer(gyre__ring *ring, unsigned flags);

/** Handles -ENOBUFS by offering the kernel more buffers. @return 0 if the request is worth starting again. */
int gyre__ring_offer_more(gyre__ring *ring);

#endif
