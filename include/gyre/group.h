/*
 * A group of loops, one per CPU, each on a pinned thread with its own ring.
 *
 * The thread that creates the group is its first core, and only that thread may make these calls, unless a comment says
 * otherwise.
 */
#ifndef GYRE_GROUP_H
#define GYRE_GROUP_H

#include <gyre/loop.h>
#include <gyre/mailbox.h>
#include <gyre/socket.h>

GYRE_BEGIN_DECLS

#define GYRE_GROUP_LIMIT 1024

typedef struct gyre_group gyre_group;

/** How a group spreads connections over its loops. */
typedef enum gyre_balance {
    GYRE_BALANCE_REUSEPORT,    /**< Each loop has a socket, and the kernel picks one by hash. The cheapest. */
    GYRE_BALANCE_ROUND_ROBIN,  /**< The first loop accepts, and hands connections to each loop in turn. */
    GYRE_BALANCE_LEAST_LOADED, /**< The first loop accepts, and hands each to the loop with the fewest handles. */
} gyre_balance;

/** Zero means the default in every field. */
typedef struct gyre_group_options {
    /**
     * How many loops, at most GYRE_GROUP_LIMIT: one per CPU in the affinity mask, or fewer under a cgroup quota. Loops
     * are pinned only if every CPU gets one. Otherwise all such processes on a host would compete for its first CPUs.
     */
    unsigned threads;
    const char *cpus; /**< Pins the loops to these CPUs, listed like "0,2-3", in place of the whole mask. */
    gyre_balance balance;
    bool always_pin;      /**< Pins the loops however many there are. */
    bool stop_on_signals; /**< SIGINT and SIGTERM stop the group, and a second one ends the grace period. */
    uint64_t notice_ns; /**< How long the group goes on as before once asked to stop, so that a balancer can notice. */
    uint64_t grace_ns;  /**< How long a stopping loop may take to finish its work: 10 s. */
    gyre_loop_options loop; /**< For every loop. Default rings shrink so that two such groups fit in `ulimit -l`. */
} gyre_group_options;

/** One loop of a group, as its own thread sees it. */
typedef struct gyre_core {
    gyre_group *group;
    gyre_loop *loop;
    gyre_cancel *stopping; /**< Fires when the group stops. Give it to whatever waits for new work. */
    unsigned index;
    int cpu;    /**< The CPU that the thread is pinned to, or -1. */
    void *user; /**< Yours. */
} gyre_core;

#define GYRE_CORE_PENDING 1

/**
 * Sets up a core, on its thread. No connection is accepted until every core is ready.
 *
 * @return 0 if it is ready; GYRE_CORE_PENDING if you will call gyre_core_ready() later; or an error, which stops the
 *   group.
 */
typedef int gyre_core_start_fn(void *arg, gyre_core *core);

/** Frees what a successful start set up, on the core's thread, once its work has ended or been cancelled. */
typedef void gyre_core_finish_fn(void *arg, gyre_core *core);

/** Takes over a new connection, on the thread of the core that got it. */
typedef void gyre_client_fn(void *arg, gyre_core *core, gyre_stream *client);

/** Creates the threads and all their loops. `options` may be NULL. gyre_loop_explain() describes a failure. */
GYRE_MUST_USE int gyre_group_create(const gyre_group_options *options, gyre_group **group);

/**
 * Listens on `address` with every loop, from now until the group stops, and writes the real port back to it. It is
 * meant for start-up, before gyre_group_run(), and waits up to 250 ms for a port that a killed process has not yet
 * released.
 *
 * @return 0, or the kernel's error: -EADDRINUSE if another process has the port, unless both ask to share it.
 */
GYRE_MUST_USE int gyre_group_listen(gyre_group *group, gyre_address *address, const gyre_listen_options *options,
                                    gyre_client_fn *on_client, void *arg);

/**
 * As gyre_group_listen(), on sockets that already listen, such as inherited ones. On success it owns them. There may be
 * more or fewer sockets than loops. It writes the first one's address to `address` unless that is NULL.
 */
GYRE_MUST_USE int gyre_group_adopt(gyre_group *group, const int *fds, size_t count, gyre_address *address,
                                   gyre_client_fn *on_client, void *arg);

/**
 * Lists the group's listening sockets, to pass them to a process that replaces this one. They stay the group's, and
 * are open until `stopping` fires. Any core may call it.
 *
 * @return How many there are, of which the first `capacity` are written.
 */
size_t gyre_group_sockets(const gyre_group *group, int *fds, size_t capacity);

/**
 * Calls `start` on each core in turn, and then runs all the loops until the group stops. Each then fires `stopping`,
 * runs until nothing referenced is pending or the grace period ends, cancels what is left, and calls `finish`. Either
 * function may be NULL. A group runs once.
 *
 * @return 0, the first error of a `start` or a loop, or -EMFILE if too few descriptors are left to serve a client.
 */
GYRE_MUST_USE int gyre_group_run(gyre_group *group, gyre_core_start_fn *start, gyre_core_finish_fn *finish, void *arg);

/**
 * Ends the set-up of a pending core, on its thread. Pass it as the callback of the fiber or operation that `start` has
 * begun. It releases the result. A failure stops the group, and gyre_group_run() returns it unless the group had
 * already been asked to stop.
 */
void gyre_core_ready(void *core, const gyre_result *result);

/** @return The calling thread's core, from its `start` to its `finish`, or else NULL. Any thread may call it. */
gyre_core *gyre_core_self(void);

/** Asks the group to stop. Any thread may call it, repeatedly. */
void gyre_group_stop(gyre_group *group);

/**
 * As gyre_group_stop(), but there is no notice, and work under way may take as long as it needs. This is for a server
 * whose successor has its sockets. A later gyre_group_stop() or signal starts the grace period. If the group has
 * already been asked to stop, this does nothing.
 */
void gyre_group_drain(gyre_group *group);

/** Whether the group has been asked to stop or drain. A health check fails from then on. Any thread may call it. */
bool gyre_group_leaving(const gyre_group *group);

/** Ends the threads, frees the group and gives the calling thread its CPUs back. @return 0, or -EBUSY while it runs. */
int gyre_group_destroy(gyre_group *group);

/** Any thread may call these. A mailbox is valid as long as the group, and NULL past the last core. */
unsigned gyre_group_size(const gyre_group *group);
gyre_mailbox *gyre_group_mailbox(const gyre_group *group, unsigned index);

GYRE_END_DECLS

#endif
