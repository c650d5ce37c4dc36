/* Starting the library's own threads, which must not take the signals that are meant for the program. */
#ifndef GYRE_BASE_THREAD_H
#define GYRE_BASE_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>

/** Blocks every signal in the calling thread. @return The previous mask. */
static inline sigset_t gyre__block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

/** Blocks or unblocks a signal in the calling thread. @return Whether it was blocked. */
static inline bool gyre__signal_set_blocked(int number, bool blocked)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &one, &before);
    return sigismember(&before, number);
}

/**
 * Starts a thread with every signal blocked. If `thread` is NULL, the thread is detached. If `cpus` is NULL, it
 * inherits the caller's CPUs.
 *
 * @return 0, or a negative errno.
 */
static inline int gyre__thread_start(pthread_t *thread, const cpu_set_t *cpus, void *(*run)(void *arg), void *arg)
{
    pthread_t detached;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, thread ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    int error = cpus ? pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus) : 0;
    sigset_t before = gyre__block_signals();
    if (error == 0)
        error = pthread_create(thread ? thread : &detached, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

#endif
