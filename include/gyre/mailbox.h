/* Mailboxes: how other threads reach a loop. Any thread may make these calls, except gyre_loop_mailbox(). */
#ifndef GYRE_MAILBOX_H
#define GYRE_MAILBOX_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

#define GYRE_MAILBOX_LIMIT (1 << 20)

typedef struct gyre_mailbox gyre_mailbox;

/** @return The loop's mailbox, which is valid for as long as the loop. Retain it to use it for longer. */
gyre_mailbox *gyre_loop_mailbox(gyre_loop *loop);

/** @return `mailbox`, which now stays valid until a matching gyre_mailbox_release(). */
gyre_mailbox *gyre_mailbox_retain(gyre_mailbox *mailbox);
void gyre_mailbox_release(gyre_mailbox *mailbox);

/**
 * Makes the mailbox's loop call `fn` in its I/O phase. An accepted post runs exactly once, in order per sender, at the
 * latest when the loop is destroyed. A loop that only waits for posts returns, unless you call gyre_loop_ref().
 *
 * It is async-signal-safe, so a signal handler may call it, on any thread.
 *
 * @return 0, -ESHUTDOWN once the loop is being destroyed, -ENOBUFS while GYRE_MAILBOX_LIMIT posts wait, or -EPERM in
 *   the child of a fork.
 */
int gyre_mailbox_post(gyre_mailbox *mailbox, gyre_fn *fn, void *arg);

GYRE_END_DECLS

#endif
