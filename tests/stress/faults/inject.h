/* Faults, put between the library and the system by the linker's --wrap. The library knows nothing of them. */
#ifndef GYRE_TESTS_INJECT_H
#define GYRE_TESTS_INJECT_H

#include "ring/ring.h"

/** Each is asked, on any thread, unless it is NULL. */
typedef struct injector {
    /** Whether this allocation fails: of memory, a mapping or a pooled buffer. */
    bool (*allocation)(void);

    /** 0 lets a request run. A negative errno fails it. A count cuts it to that many bytes, if the kernel could. */
    int (*request)(const gyre__sqe *entry);

    /** 0 lets io_uring_enter() run, and a negative errno fails it. */
    int (*enter)(void);

    /** Takes the place of usleep(). */
    void (*pause)(void);

    /** Takes the place of sched_yield(). */
    void (*yield)(void);
} injector;

extern injector inject;

/** Memory for a test's own use, which never fails. */
void *allocate(size_t size);

/** Whether a request moves bytes and may move fewer than it was asked to. */
bool may_fall_short(const gyre__sqe *entry);

#endif
