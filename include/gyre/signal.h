/* Signals as operations. A signal reaches all its watchers on all loops, whichever thread the kernel delivers it to. */
#ifndef GYRE_SIGNAL_H
#define GYRE_SIGNAL_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

typedef struct gyre_signal gyre_signal;

/**
 * Starts catching signal `number`, even if it was ignored, and unblocks it in the calling thread. The earlier
 * disposition and mask are restored when the last watcher closes, and in the child of a fork.
 *
 * @return 0, or -EINVAL for a signal that cannot be caught or that reports a fault, such as SIGSEGV.
 */
GYRE_MUST_USE int gyre_signal_open(gyre_loop *loop, int number, gyre_signal **signal);

/**
 * Waits for the signal. The result counts its deliveries since the last result, so none is missed between waits.
 *
 * @return 0, or -EBUSY while another wait is pending.
 */
int gyre_signal_wait(gyre_signal *signal, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Cancels a pending wait, and frees the watcher. */
int gyre_signal_close(gyre_signal *signal, gyre_cb *cb, void *arg);

/** Chooses whether a pending wait keeps the loop running. On a new watcher it does. */
int gyre_signal_ref(gyre_signal *signal);
int gyre_signal_unref(gyre_signal *signal);

GYRE_END_DECLS

#endif
