/* The mailbox, as its loop and the library's other threads see it. */
#ifndef GYRE_LOOP_MAILBOX_H
#define GYRE_LOOP_MAILBOX_H

#include "loop/loop.h"

int gyre__mailbox_create(gyre__ring *ring, gyre_mailbox **mailbox);

/**
 * Queues a task for the I/O phase, from any thread. It works after the mailbox has closed to users, so the sender must
 * make sure that the loop waits for the task, or that losing it is harmless. The loop prefetches whatever the
 * link's `prev` points to.
 */
void gyre__mailbox_send(gyre_mailbox *mailbox, gyre__task *task, gyre__task_fn *run);

/** As gyre__mailbox_send(), for a sender that has no task. While the mailbox is full, it blocks. */
void gyre__mailbox_call(gyre_mailbox *mailbox, gyre_fn *fn, void *arg);

/** As gyre__mailbox_send(), but refused like a user's post. @return Whether the task will run. */
bool gyre__mailbox_offer(gyre_mailbox *mailbox, gyre__task *task, gyre__task_fn *run);

/** @return How many tasks and posts the calling thread has sent, to any mailbox. */
uint64_t gyre__mailbox_sent_by_this_thread(void);

gyre__counters *gyre__mailbox_counters(const gyre_mailbox *mailbox);
bool gyre__mailbox_closed(const gyre_mailbox *mailbox);
bool gyre__mailbox_has_mail(const gyre_mailbox *mailbox);

/** Asks senders to wake the loop, until the next collection. @return false if there is mail already. */
bool gyre__mailbox_sleep(gyre_mailbox *mailbox);

/** Moves all mail to the end of `queue`, oldest first. */
void gyre__mailbox_collect(gyre_mailbox *mailbox, gyre__list *queue);

bool gyre__mailbox_can_trim(const gyre_mailbox *mailbox);

/** Releases the memory of posts, if none is in use and the posts since the last call did not need all of it. */
void gyre__mailbox_trim(gyre_mailbox *mailbox);

/** Refuses users' posts from now on. */
void gyre__mailbox_close(gyre_mailbox *mailbox);

#endif
