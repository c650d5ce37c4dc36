/* The submission queue, and the one system call. */
#include "ring/state.h"

#include "base/probe.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

static unsigned queued(const gyre__ring *ring)
{
    return ring->uring.sq.sqe_tail - io_uring_smp_load_acquire(ring->uring.sq.khead);
}

static bool kernel_holds_completions(const gyre__ring *ring)
{
    return IO_URING_READ_ONCE(*ring->uring.sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

static bool is_passing(int error)
{
    return error == -ETIME || error == -EINTR || error == -EAGAIN || error == -EBUSY || error == -ENOMEM;
}

/* Called directly because liburing 2.3 has no way to pass newer flags. */
static void enter(gyre__ring *ring, unsigned wait_count, unsigned flags, void *arg, size_t arg_bytes)
{
    struct io_uring_sq *sq = &ring->uring.sq;
    sq->sqe_head = sq->sqe_tail;
    io_uring_smp_store_release(sq->ktail, sq->sqe_tail);
    ring->counters.system_calls++;
    GYRE__PROBE(submit, queued(ring), wait_count);
    int result = io_uring_enter2((unsigned)ring->uring.enter_ring_fd, queued(ring), wait_count,
                                 flags | ring->enter_flags, arg, arg_bytes);
    if (result >= 0)
        ring->counters.submissions += (unsigned)result;
    else if (!is_passing(result))
        ring->failure = result;
}

/* Submitting without asking for events runs no completion, so it is safe inside any callback. */
void gyre__ring_make_room(gyre__ring *ring, unsigned count)
{
    for (bool again = false; !ring->failure && queued(ring) + count > ring->uring.sq.ring_entries; again = true) {
        if (again)
            sched_yield();
        enter(ring, 0, 0, NULL, 0);
    }
}

/* A ring that has failed is never entered again, so its entries may be overwritten. */
gyre__sqe *gyre__ring_next_entry(gyre__ring *ring)
{
    struct io_uring_sq *sq = &ring->uring.sq;
    if (queued(ring) >= sq->ring_entries)
        gyre__ring_make_room(ring, 1);
    return &sq->sqes[sq->sqe_tail++ & sq->ring_mask];
}

int gyre__ring_enter(gyre__ring *ring, uint64_t timeout_ns)
{
    if (ring->failure)
        return ring->failure;
    if (timeout_ns == UINT64_MAX) {
        enter(ring, 1, IORING_ENTER_GETEVENTS, NULL, 0);
    } else if (timeout_ns > 0) {
        struct __kernel_timespec timeout = {(long long)(timeout_ns / 1000000000), (long long)(timeout_ns % 1000000000)};
        struct io_uring_getevents_arg arg = {.ts = (uintptr_t)&timeout};
        enter(ring, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &arg, sizeof arg);
    } else if (queued(ring) > 0 || kernel_holds_completions(ring)) {
        enter(ring, 0, IORING_ENTER_GETEVENTS, NULL, 0);
    }
    return ring->failure;
}

bool gyre__ring_has_news(const gyre__ring *ring)
{
    return io_uring_cq_ready(&ring->uring) > 0 || kernel_holds_completions(ring);
}

const gyre__ring_counters *gyre__ring_count(const gyre__ring *ring)
{
    return &ring->counters;
}
