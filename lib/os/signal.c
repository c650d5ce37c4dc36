/*
 * Signals. The handler counts a delivery and writes to that signal's eventfd, which each watcher's ring polls.
 * Unlike a signalfd, this needs no signal blocked in any thread, and every watcher sees every delivery.
 */
#include "os/signal.h"

#include "base/thread.h"
#include "loop/handle.h"
#include "loop/wakeup.h"

#include <gyre/signal.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

struct gyre_signal {
    gyre__waitable base;
    gyre__request listening;
    int number;
    unsigned seen;
};

typedef struct catcher {
    atomic_uint deliveries;
    atomic_uint handlers_running;
    atomic_int wakeup_fd;
    void (*_Atomic fn)(void); /* Of gyre__signal_catch(). */
    size_t watchers;
    struct sigaction before;
} catcher;

static catcher catchers[NSIG];
static pthread_mutex_t catchers_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    unsigned watchers;
    bool was_blocked;
} thread_masks[NSIG];

static void on_signal(int number)
{
    int saved_errno = errno;
    catcher *self = &catchers[number];
    self->handlers_running++;
    self->deliveries++;
    gyre__wakeup_send(self->wakeup_fd);
    self->handlers_running--;
    if (self->fn)
        self->fn();
    errno = saved_errno;
}

static const struct sigaction catching = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};

static int install(int number)
{
    catcher *self = &catchers[number];
    int wakeup_fd = gyre__wakeup_create();
    if (wakeup_fd < 0)
        return wakeup_fd;
    self->wakeup_fd = wakeup_fd;
    int status = gyre__errno(sigaction(number, &catching, &self->before));
    if (status < 0)
        close(atomic_exchange(&self->wakeup_fd, -1));
    return status;
}

/* A handler in another thread may have read the eventfd's number, which the next open would reuse. */
static void uninstall(int number)
{
    catcher *self = &catchers[number];
    sigaction(number, &self->before, NULL);
    int wakeup_fd = atomic_exchange(&self->wakeup_fd, -1);
    while (self->handlers_running > 0)
        sched_yield();
    close(wakeup_fd);
}

static int start_catching(int number)
{
    pthread_mutex_lock(&catchers_lock);
    int status = catchers[number].watchers == 0 ? install(number) : 0;
    catchers[number].watchers += status == 0;
    pthread_mutex_unlock(&catchers_lock);
    return status;
}

static void stop_catching(int number)
{
    pthread_mutex_lock(&catchers_lock);
    if (--catchers[number].watchers == 0)
        uninstall(number);
    pthread_mutex_unlock(&catchers_lock);
}

/* The handler becomes the disposition that the last watcher restores, so it stays. */
int gyre__signal_catch(int number, void (*fn)(void))
{
    catcher *self = &catchers[number];
    pthread_mutex_lock(&catchers_lock);
    if (self->watchers == 0)
        self->wakeup_fd = -1;
    self->fn = fn;
    self->before = catching;
    int status = gyre__errno(sigaction(number, &catching, NULL));
    pthread_mutex_unlock(&catchers_lock);
    return status;
}

/* A process can start with a signal blocked in every thread, so a thread that has a watcher accepts the signal. */
static void unblock_in_this_thread(int number)
{
    thread_masks[number].was_blocked |= gyre__signal_set_blocked(number, false);
    thread_masks[number].watchers++;
}

static void restore_in_this_thread(int number)
{
    if (--thread_masks[number].watchers > 0 || !thread_masks[number].was_blocked)
        return;
    gyre__signal_set_blocked(number, true);
    thread_masks[number].was_blocked = false;
}

static void lock_catchers(void)
{
    pthread_mutex_lock(&catchers_lock);
}

static void unlock_catchers(void)
{
    pthread_mutex_unlock(&catchers_lock);
}

/* The child of a fork cannot use its parent's watchers, and may close their eventfds and reuse the numbers. */
static void forget_watchers(void)
{
    for (int number = 1; number < NSIG; number++) {
        catchers[number].handlers_running = 0;
        if (catchers[number].watchers > 0)
            uninstall(number);
        catchers[number].watchers = 0;
        while (thread_masks[number].watchers > 0)
            restore_in_this_thread(number);
    }
    unlock_catchers();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_catchers, unlock_catchers, forget_watchers);
}

static void report_deliveries(gyre_signal *self)
{
    unsigned count = catchers[self->number].deliveries - self->seen;
    if (!self->base.wait || count == 0)
        return;
    self->seen += count;
    gyre__waitable_complete(&self->base, (gyre_result){.count = count});
}

static void on_wakeup(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    gyre_signal *self = GYRE__OWNER(request, gyre_signal, listening);
    if (!self->base.handle.closing) {
        report_deliveries(self);
        gyre__wakeup_listen(self->base.handle.loop->ring, request, catchers[self->number].wakeup_fd, on_wakeup);
    } else if (!gyre__request_busy(request)) {
        restore_in_this_thread(self->number);
        stop_catching(self->number);
        gyre__handle_closed(&self->base.handle, 0);
    }
}

static void start_close(gyre__handle *handle)
{
    gyre_signal *self = GYRE__OWNER(handle, gyre_signal, base.handle);
    gyre__waitable_complete(&self->base, (gyre_result){.status = -ECANCELED});
    gyre__ring_cancel(handle->loop->ring, &self->listening);
}

static const gyre__handle_type signal_type = {.name = "signal", .requests = 1, .close = start_close};

bool gyre__signal_can_be_caught(int number)
{
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    return !is_fault && number != SIGKILL && number != SIGSTOP && sigaction(number, NULL, NULL) == 0;
}

int gyre_signal_open(gyre_loop *loop, int number, gyre_signal **out)
{
    if (!out || !gyre__signal_can_be_caught(number))
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &signal_type, sizeof(gyre_signal), &handle);
    if (status < 0)
        return status;
    gyre_signal *self = GYRE__OWNER(handle, gyre_signal, base.handle);
    self->number = number;
    self->seen = catchers[number].deliveries;
    status = start_catching(number);
    if (status < 0) {
        gyre__handle_discard(handle);
        return status;
    }
    unblock_in_this_thread(number);
    gyre__wakeup_listen(loop->ring, &self->listening, catchers[number].wakeup_fd, on_wakeup);
    *out = gyre__pointer_to(self);
    return 0;
}

int gyre_signal_wait(gyre_signal *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(self);
    int status = gyre__waitable_begin(self, cancel, cb, arg);
    if (status == 0)
        report_deliveries(self);
    return status;
}

int gyre_signal_close(gyre_signal *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}

int gyre_signal_ref(gyre_signal *self)
{
    return gyre__waitable_set_referenced(self, true);
}

int gyre_signal_unref(gyre_signal *self)
{
    return gyre__waitable_set_referenced(self, false);
}
