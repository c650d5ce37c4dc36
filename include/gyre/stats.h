/* Finding out what a loop does: statistics, what keeps it running, what fibers await, and callbacks that block it. */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/mailbox.h>

GYRE_BEGIN_DECLS

/** Bucket `i` of the lag histogram counts turns of up to this long. The last bucket has no bound. */
#define GYRE_LAG_BOUND_NS(i) (UINT64_C(1) << (14 + 2 * (i)))
#define GYRE_LAG_BUCKETS 11

/** Totals count from the loop's creation. Each field is exact, but they are not read at one instant. */
typedef struct gyre_stats {
    uint64_t age_ns;
    uint64_t busy_ns; /**< CPU time of the loop's thread, spinning aside. Its growth over that of `age_ns` is the
                           utilisation: near 1 the loop is bound by the CPU, near 0 by I/O. */
    uint64_t spin_ns;
    uint64_t spins; /**< Waits that began by spinning. */
    uint64_t turns;
    uint64_t callbacks;
    uint64_t system_calls; /**< Entries into the ring. */
    uint64_t submissions;  /**< Requests handed to the kernel. */
    uint64_t completions;  /**< Completions taken from the kernel. */

    uint64_t requests;     /**< In the kernel now, the loop's own aside. */
    uint64_t operations;   /**< Operations whose callback has not run yet. */
    uint64_t handles;      /**< Not yet fully closed. */
    uint64_t buffer_bytes; /**< In buffers that are lent, retained, read ahead or queued for writing. */
    uint64_t allocations;  /**< From gyre_memory_alloc(), and not yet freed. */

    /** Lag is the time between two polls for I/O, which is the longest that an event could wait in that turn. */
    uint64_t lag_counts[GYRE_LAG_BUCKETS];
    uint64_t lag_total_ns;

    int thread_id;

    /**
     * Stand-in threads make the file calls that io_uring has no opcode for. These count the threads that exist now, and
     * all that were ever started.
     */
    uint64_t stand_in_threads, stand_in_starts;
} gyre_stats;

/** Any thread may call it. Other threads get the figures of the last time that the loop polled for I/O. */
int gyre_loop_read_stats(const gyre_loop *loop, gyre_stats *stats);

/**
 * As gyre_loop_read_stats(), but safe to call while the loop ends.
 *
 * @return 0, or -ESHUTDOWN once the loop has begun to end.
 */
int gyre_mailbox_read_stats(const gyre_mailbox *mailbox, gyre_stats *stats);

/** @return How many kernel workers run requests for the loop with these statistics. It reads /proc. */
int gyre_stats_kernel_workers(const gyre_stats *stats);

/**
 * Something that keeps a loop running. If a fiber awaits it, `kind` is that await, such as "gyre_read at chat.c:63",
 * and `callback` and `arg` are the fiber's function and its argument.
 */
typedef struct gyre_holder {
    const char *kind;     /**< Such as "timer", "read", "poller", "operation" or "close". */
    const void *callback; /**< The function that is waited for, if any. See gyre_code_name(). */
    void *arg;
} gyre_holder;

/** Calls `fn` for each thing that keeps the loop running. It may not change the loop. */
int gyre_loop_holders(gyre_loop *loop, void (*fn)(void *arg, const gyre_holder *holder), void *arg);

/**
 * Describes the fibers of every loop in the process: each one's name, the call that it awaits with file and line, for
 * how long, and its frames. Equal fibers are counted together. The result owns the text at `data`, which ends in a NUL.
 *
 * Each loop looks at a few hundred fibers in a turn, and a job on the pool writes the text. A loop that does not
 * respond for a second is listed with the frames of its thread instead.
 *
 * @return 0, or an error of gyre_pool_run().
 */
GYRE_MUST_USE int gyre_fiber_dump(gyre_loop *loop, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * From now on, signal `number`, usually SIGQUIT, writes that text to standard error, and the process goes on. A
 * dedicated thread writes it, so it works while every loop is stuck, and no loop waits for standard error. Any thread
 * may call it. A child of fork() has to call it again. The signal still reaches its watchers.
 *
 * @return 0, -EINVAL for a signal that gyre_signal_open() refuses, or -EAGAIN if the system refused the thread.
 */
int gyre_fiber_dump_on_signal(int number);

/**
 * Names the function that `code` lies in, static ones too, from its file's symbol table. In a stripped file it gives
 * "file+0xOFFSET", for addr2line. It reads that file with plain system calls. @return `text`.
 */
char *gyre_code_name(const void *code, char *text, size_t size);

typedef struct gyre_stall {
    uint64_t duration_ns;
    void *const *frames; /**< Where the callback was as it passed the threshold, innermost first. */
    size_t frame_count;  /**< 0 if it returned before it could be caught. */
} gyre_stall;

typedef void gyre_stall_fn(void *arg, const gyre_stall *stall);

/**
 * Calls `fn`, on the loop, after each callback that blocked the loop for longer than `threshold_ns`, at least 1 ms. The
 * ticks and promise reactions that follow a callback count with it. A NULL `fn` ends the watch.
 *
 * A dedicated thread watches the clock while the loop is active, and takes the backtrace. It sends the signal
 * SIGRTMAX-1, but only while the callback is using the CPU, so no system call is interrupted. The call unblocks that
 * signal in the loop's thread.
 */
int gyre_loop_watch_stalls(gyre_loop *loop, uint64_t threshold_ns, gyre_stall_fn *fn, void *arg);

/**
 * As gyre_loop_watch_stalls(), but calls `fn` as soon as a callback passes the threshold, so it also reports one that
 * never returns. A loop can have both watches, each with its own threshold.
 *
 * `fn` runs on the watching thread, once for each such callback, and may use nothing of the loop but its mailbox.
 * Changing either watch, or destroying the loop, waits for it to return.
 */
int gyre_loop_watch_hangs(gyre_loop *loop, uint64_t threshold_ns, gyre_stall_fn *fn, void *arg);

GYRE_END_DECLS

#endif
