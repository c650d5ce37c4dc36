/* Running part of a test in a forked child, for what changes a process for good. */
#ifndef GYRE_TESTS_CHILD_H
#define GYRE_TESTS_CHILD_H

/** @return What `body` returned in the child. It may not use criterion's assertions. */
int in_child(int (*body)(void));

/** Makes system call `number` fail with `error` in this thread, and in what it starts, through a seccomp filter. */
void refuse_system_call(long number, int error);

/** The same, only where the call's first argument is at least `first_argument`. */
void refuse_system_call_from(long number, unsigned first_argument, int error);

#endif
