/*
 * The stall detector. The loop notes when each callback starts, and a watchdog thread looks at that note. If a callback
 * outlasts a threshold, the watchdog takes its backtrace. Once the loop has been idle between two checks, the watchdog
 * sleeps until the next callback wakes it.
 *
 * A thread that sleeps is unwound from outside. One that computes records its own stack in a signal handler. The signal
 * comes from a timer on the thread's CPU clock, which Linux fires only as the thread returns to user space
 * (CONFIG_POSIX_CPU_TIMERS_TASK_WORK), so it cannot interrupt a system call.
 */
#include "base/thread.h"
#include "diag/backtrace.h"
#include "diag/timespec.h"
#include "os/cpus.h"
#include "time/clock.h"

#include <execinfo.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

enum {
    HANDLER_FRAMES = 2, /* The handler's own and the kernel's trampoline. */
    CATCH_ATTEMPTS = 500,
    CATCH_PAUSE_NS = 2000000,
};

#define STALL_SIGNAL (SIGRTMAX - 1)

typedef enum watch_kind {
    STALLS,
    HANGS,
    WATCH_KINDS
} watch_kind;

typedef struct watch {
    gyre_stall_fn *fn;
    void *arg;
    uint64_t threshold_ns;
    uint64_t handled_ns; /* The start of the last callback that the watchdog has dealt with. */
} watch;

/** A backtrace, and the start of the callback that it shows. That is stored last. */
typedef struct sample {
    gyre__backtrace trace;
    _Atomic uint64_t started_ns;
} sample;

typedef struct detector {
    gyre__observer observer;
    watch watches[WATCH_KINDS];
    pthread_t watchdog;
    timer_t cpu_timer;
    int thread_fd;
    sem_t wake;
    atomic_bool in_callback, parked, ending;
    _Atomic uint64_t started_ns;   /* Of the latest callback. */
    _Atomic(sample *) wanted;      /* For the handler to fill in. Whoever swaps it for NULL may write to it. */
    sample computing[WATCH_KINDS]; /* Written by the handler. */
    sample sleeping[WATCH_KINDS];  /* Written by the watchdog. */
} detector;

/*
 * The detector of the loop whose callback this thread is in. The signal handler uses only this, so a late signal
 * touches no freed memory.
 */
static _Thread_local detector *volatile current __attribute__((tls_model("initial-exec")));

static void on_signal(int number)
{
    (void)number;
    detector *self = current;
    sample *wanted = self ? atomic_exchange(&self->wanted, NULL) : NULL;
    if (!wanted)
        return;
    int saved_errno = errno;
    void *frames[HANDLER_FRAMES + GYRE__MAX_FRAMES];
    int count = backtrace(frames, GYRE__COUNT(frames)); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    wanted->trace.count = count > HANDLER_FRAMES ? (size_t)count - HANDLER_FRAMES : 0;
    memcpy(wanted->trace.frames, frames + HANDLER_FRAMES, wanted->trace.count * sizeof *frames);
    wanted->started_ns = self->started_ns;
    errno = saved_errno;
}

static const sample *sample_of(const detector *self, watch_kind kind, uint64_t started_ns)
{
    if (self->sleeping[kind].started_ns == started_ns)
        return &self->sleeping[kind];
    return self->computing[kind].started_ns == started_ns ? &self->computing[kind] : NULL;
}

static void report(const detector *self, watch_kind kind, uint64_t started_ns)
{
    const watch *user = &self->watches[kind];
    uint64_t duration_ns = gyre__real_now_ns() - started_ns;
    if (duration_ns <= user->threshold_ns)
        return;
    const sample *found = sample_of(self, kind, started_ns);
    gyre__backtrace trace = found ? found->trace : (gyre__backtrace){0};
    user->fn(user->arg, &(gyre_stall){duration_ns, trace.frames, trace.count});
}

static void before_callback(gyre__observer *observer)
{
    detector *self = GYRE__OWNER(observer, detector, observer);
    current = self;
    self->started_ns = gyre__real_now_ns();
    atomic_store_explicit(&self->in_callback, true, memory_order_release);
    if (self->parked && atomic_exchange(&self->parked, false))
        sem_post(&self->wake);
}

static void after_callback(gyre__observer *observer)
{
    detector *self = GYRE__OWNER(observer, detector, observer);
    if (!self->in_callback)
        return;
    current = NULL;
    atomic_store_explicit(&self->in_callback, false, memory_order_release);
    if (self->watches[STALLS].fn)
        report(self, STALLS, self->started_ns);
}

static void sleep_until(detector *self, uint64_t time_ns)
{
    struct timespec until = gyre__timespec_of(time_ns);
    sem_clockwait(&self->wake, CLOCK_MONOTONIC, &until);
}

static bool is_running(const detector *self, uint64_t started_ns)
{
    return self->in_callback && self->started_ns == started_ns && !self->ending;
}

static void set_cpu_timer(const detector *self, long delay_ns)
{
    timer_settime(self->cpu_timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns}, NULL);
}

/* The thread may change between sleeping and computing at any moment, so both ways are tried until one works. */
static void take_sample(detector *self, watch_kind kind, uint64_t started_ns)
{
    sample *sleeping = &self->sleeping[kind];
    self->wanted = &self->computing[kind];
    set_cpu_timer(self, 1);
    for (int i = 0; i < CATCH_ATTEMPTS && is_running(self, started_ns) && !sample_of(self, kind, started_ns); i++) {
        if (gyre__backtrace_sleeper(self->thread_fd, &sleeping->trace) && is_running(self, started_ns))
            sleeping->started_ns = started_ns;
        else
            sleep_until(self, gyre__real_now_ns() + CATCH_PAUSE_NS);
    }
    set_cpu_timer(self, 0);
    self->wanted = NULL;
}

/* @return When to look at this callback again, or UINT64_MAX if the watch is done with it. */
static uint64_t look(detector *self, watch_kind kind, uint64_t started_ns)
{
    watch *user = &self->watches[kind];
    if (!user->fn || user->handled_ns == started_ns)
        return UINT64_MAX;
    uint64_t due_ns = gyre__add_clamped(started_ns, user->threshold_ns);
    if (gyre__real_now_ns() <= due_ns)
        return due_ns;
    user->handled_ns = started_ns;
    if (!is_running(self, started_ns))
        return UINT64_MAX;
    take_sample(self, kind, started_ns);
    if (kind == HANGS && is_running(self, started_ns))
        report(self, HANGS, started_ns);
    return UINT64_MAX;
}

static void *run_watchdog(void *arg)
{
    detector *self = arg;
    pthread_setname_np(pthread_self(), "gyre-watchdog");
    while (!self->ending) {
        uint64_t started_ns = self->started_ns;
        uint64_t stall_ns = look(self, STALLS, started_ns);
        uint64_t hang_ns = look(self, HANGS, started_ns);
        /* Once the nearer threshold has passed, the next callback must wake this thread, as it may reach that first. */
        self->parked = self->watches[STALLS].handled_ns == started_ns || self->watches[HANGS].handled_ns == started_ns;
        if (self->started_ns == started_ns && !self->ending)
            sleep_until(self, gyre__min(stall_ns, hang_ns));
    }
    return NULL;
}

static void release_resources(detector *self)
{
    timer_delete(self->cpu_timer);
    if (self->thread_fd >= 0)
        close(self->thread_fd);
}

static void stop_watching(gyre_loop *loop, void *state)
{
    detector *self = state;
    if (loop->observer != &self->observer)
        return;
    loop->observer = NULL;
    current = NULL;
    self->ending = true;
    sem_post(&self->wake);
    pthread_join(self->watchdog, NULL);
    release_resources(self);
}

static int start_watchdog(detector *self)
{
    /* The first backtrace loads the unwinder, which a handler may not do. */
    backtrace(self->computing[STALLS].trace.frames, 1);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(STALL_SIGNAL, &action, NULL);
    gyre__signal_set_blocked(STALL_SIGNAL, false);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = STALL_SIGNAL};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &self->cpu_timer) < 0)
        return -errno;
    /* A process that gives up root can no longer open this. Without it, a callback that sleeps has no frames. */
    self->thread_fd = gyre__backtrace_open_thread(gettid());
    sem_init(&self->wake, 0, 0);
    int status = gyre__thread_start_unpinned(&self->watchdog, run_watchdog, self);
    if (status < 0)
        release_resources(self);
    return status;
}

static const gyre__extension_type detector_type = {.size = sizeof(detector), .destroy = stop_watching};

static int set_watch(gyre_loop *loop, watch_kind kind, watch wanted)
{
    int status = wanted.fn && wanted.threshold_ns < GYRE_MILLISECOND ? -EINVAL : gyre__loop_check(loop);
    if (status < 0)
        return status;
    detector *self = gyre__loop_extension(loop, &detector_type);
    if (!self)
        return -ENOMEM;
    stop_watching(loop, self);
    watch stalls = kind == STALLS ? wanted : self->watches[STALLS];
    watch hangs = kind == HANGS ? wanted : self->watches[HANGS];
    *self = (detector){.observer = {before_callback, after_callback}, .watches = {stalls, hangs}};
    if (!stalls.fn && !hangs.fn)
        return 0;
    status = start_watchdog(self);
    if (status == 0)
        loop->observer = &self->observer;
    else
        self->watches[kind].fn = NULL;
    return status;
}

int gyre_loop_watch_stalls(gyre_loop *loop, uint64_t threshold_ns, gyre_stall_fn *fn, void *arg)
{
    return set_watch(loop, STALLS, (watch){.fn = fn, .arg = arg, .threshold_ns = threshold_ns});
}

int gyre_loop_watch_hangs(gyre_loop *loop, uint64_t threshold_ns, gyre_stall_fn *fn, void *arg)
{
    return set_watch(loop, HANGS, (watch){.fn = fn, .arg = arg, .threshold_ns = threshold_ns});
}
