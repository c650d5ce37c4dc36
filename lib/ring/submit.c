/* The submission queue, and the system call that submits and waits. */
#include "ring/state.h"

#include "base/probe.h"
#include "time/clock.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum {
    /* If the kernel is short of resources, the call is retried after this pause, for about ten seconds in all. */
    SETBACK_PAUSE_US = 1000,
    SETBACK_LIMIT = 10000,
    /* Linux 6.1 and 6.12 add a timeout to the current time in 63 bits, and do not wait at all if that overflows. */
    LONGEST_WAIT_SECONDS = INT32_MAX,
    /* A batch of small calls on files takes less than this, and the scheduler's shortest time slice takes more. */
    QUICK_YIELD_NS = 500000,
    /* After a slower yield there is none for so many times as long as it took. */
    YIELD_PAUSE_FACTOR = 256,
    LONGEST_YIELD_PAUSE_MS = 5000,
};

static unsigned queued(const gyre__ring *ring)
{
    return ring->uring.sq.sqe_tail - io_uring_smp_load_acquire(ring->uring.sq.khead);
}

static bool kernel_holds_completions(const gyre__ring *ring)
{
    return IO_URING_READ_ONCE(*ring->uring.sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

/* Handles a call that submitted nothing. Any other call returns its count of entries, however its wait ended. */
static void note_empty_call(gyre__ring *ring, int result)
{
    bool wait_ended = result == 0 || result == -ETIME || result == -EINTR;
    bool passing = wait_ended || result == -EAGAIN || result == -EBUSY || result == -ENOMEM;
    if (wait_ended && queued(ring) == 0)
        ring->setbacks = 0;
    else if (passing && ++ring->setbacks < SETBACK_LIMIT)
        usleep(SETBACK_PAUSE_US);
    else
        ring->failure = wait_ended ? -EAGAIN : result;
}

/* Called directly because liburing 2.3 has no way to pass newer flags. */
static void enter(gyre__ring *ring, unsigned wait_count, unsigned flags, void *arg, size_t arg_bytes)
{
    struct io_uring_sq *sq = &ring->uring.sq;
#ifdef GYRE__ASAN
    for (unsigned i = sq->sqe_head; i != sq->sqe_tail; i++)
        gyre__entry_check_memory(&sq->sqes[i & sq->ring_mask]);
#endif
    sq->sqe_head = sq->sqe_tail;
    io_uring_smp_store_release(sq->ktail, sq->sqe_tail);
    ring->counters.system_calls++;
    GYRE__PROBE(submit, queued(ring), wait_count);
    int result = io_uring_enter2((unsigned)ring->uring.enter_ring_fd, queued(ring), wait_count,
                                 flags | ring->enter_flags, arg, arg_bytes);
    if (result > 0) {
        ring->counters.submissions += (unsigned)result;
        ring->setbacks = 0;
    } else {
        note_empty_call(ring, result);
    }
}

/* Submitting without asking for events runs no completion, so it is safe inside any callback. */
void gyre__ring_ensure_entries(gyre__ring *ring, unsigned count)
{
    while (!ring->failure && queued(ring) + count > ring->uring.sq.ring_entries)
        enter(ring, 0, 0, NULL, 0);
}

/*
 * The kernel starts each link as deferred work, which it runs only until it has the completions that the call asked
 * for.
 */
unsigned gyre__ring_begin_chain(gyre__ring *ring, unsigned wanted)
{
    unsigned count = wanted < ring->uring.sq.ring_entries ? wanted : ring->uring.sq.ring_entries;
    gyre__ring_ensure_entries(ring, count);
    if (count > 1)
        ring->chained += count;
    return count;
}

/* A ring that has failed is never entered again, so its entries may be overwritten. */
gyre__sqe *gyre__ring_next_entry(gyre__ring *ring)
{
    struct io_uring_sq *sq = &ring->uring.sq;
    if (queued(ring) >= sq->ring_entries)
        gyre__ring_ensure_entries(ring, 1);
    return &sq->sqes[sq->sqe_tail++ & sq->ring_mask];
}

/*
 * Kernel workers inherit the loop's CPU. If the loop slept, each completion would wake it and preempt the worker. So it
 * stays runnable and lets them finish the batch. A long call or another process can keep the CPU for a whole time slice
 * instead, and the loop then goes back to sleeping.
 *
 * @return How much of `timeout_ns` is left.
 */
static uint64_t yield_to_workers(gyre__ring *ring, uint64_t timeout_ns)
{
    uint64_t start_ns = gyre__real_now_ns();
    if (start_ns < ring->next_yield_ns)
        return timeout_ns;
    enter(ring, 0, 0, NULL, 0);
    if (ring->failure || gyre__ring_has_news(ring))
        return 0;
    sched_yield();
    uint64_t taken_ns = gyre__real_now_ns() - start_ns;
    if (taken_ns > QUICK_YIELD_NS)
        ring->next_yield_ns =
            start_ns + gyre__min(YIELD_PAUSE_FACTOR * taken_ns, LONGEST_YIELD_PAUSE_MS * GYRE_MILLISECOND);
    if (gyre__ring_has_news(ring))
        return 0;
    return timeout_ns == UINT64_MAX ? timeout_ns : timeout_ns - gyre__min(taken_ns, timeout_ns);
}

int gyre__ring_enter(gyre__ring *ring, uint64_t timeout_ns)
{
    if (ring->for_workers > 1 && timeout_ns > QUICK_YIELD_NS && !ring->chained && !ring->failure)
        timeout_ns = yield_to_workers(ring, timeout_ns);
    ring->for_workers = 0;
    if (ring->failure)
        return ring->failure;
    if (gyre__cancels_are_due(ring)) {
        gyre__cancels_send_due(ring);
        timeout_ns = 0;
    }
    ring->cancels.sent = 0;
    if (ring->chained > 0) {
        struct io_uring_getevents_arg arg = {.ts = (uintptr_t) & (struct __kernel_timespec){0}};
        enter(ring, ring->chained, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &arg, sizeof arg);
        ring->chained = 0;
    } else if (timeout_ns == UINT64_MAX) {
        enter(ring, 1, IORING_ENTER_GETEVENTS, NULL, 0);
    } else if (timeout_ns > 0) {
        uint64_t seconds = gyre__min(timeout_ns / 1000000000, LONGEST_WAIT_SECONDS);
        struct __kernel_timespec timeout = {(long long)seconds, (long long)(timeout_ns % 1000000000)};
        struct io_uring_getevents_arg arg = {.ts = (uintptr_t)&timeout};
        enter(ring, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &arg, sizeof arg);
    } else if (queued(ring) > 0 || kernel_holds_completions(ring)) {
        enter(ring, 0, IORING_ENTER_GETEVENTS, NULL, 0);
    }
    return ring->failure;
}

bool gyre__ring_has_news(const gyre__ring *ring)
{
    return io_uring_cq_ready(&ring->uring) > 0 || kernel_holds_completions(ring) || gyre__cancels_are_due(ring);
}

const gyre__ring_counters *gyre__ring_count(const gyre__ring *ring)
{
    return &ring->counters;
}
