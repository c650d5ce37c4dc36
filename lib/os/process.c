/* A child's handle. A poll on its pidfd is in flight for as long as the child runs, so it is reaped when it ends. */
#include "loop/handle.h"
#include "os/launch.h"

#include <gyre/poll.h>

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    FIRST_BUSY_PAUSE_US = 60,
    LAST_BUSY_PAUSE_US = 2000,
};

struct gyre_process {
    gyre__waitable base;
    gyre__request watching;
    gyre__timer linger;
    int pidfd; /* -1 once the child is reaped. */
    pid_t pid;
    gyre_result end;
    int killed_by;
    int close_status;
    bool detached;
};

static gyre_process *process_of(gyre__handle *handle)
{
    return GYRE__OWNER(handle, gyre_process, base.handle);
}

static int send_signal(const gyre_process *self, int signal)
{
    return self->pidfd < 0 ? -ESRCH : gyre__errno((int)syscall(SYS_pidfd_send_signal, self->pidfd, signal, NULL, 0));
}

static void reap_if_ended(gyre_process *self)
{
    siginfo_t info = {0};
    int status = gyre__reap(self->pidfd, WNOHANG, &info);
    if (status == 0 && info.si_pid == 0)
        return;
    close(self->pidfd);
    self->pidfd = -1;
    self->killed_by = info.si_code == CLD_EXITED ? 0 : info.si_status;
    self->end = (gyre_result){.status = status, .count = (size_t)info.si_status + (self->killed_by ? 128 : 0)};
    gyre__waitable_complete(&self->base, self->end);
}

/* The poll ends when the child does, or when the loop does. */
static void on_orphan_ended(void *arg, const gyre_result *result)
{
    (void)result;
    gyre__reap_later((int)(intptr_t)arg);
}

static void finish_close(gyre_process *self)
{
    gyre_loop *loop = self->base.handle.loop;
    void *orphan = (void *)(intptr_t)self->pidfd; /* NOLINT(performance-no-int-to-ptr): it is all the state needed. */
    if (self->pidfd >= 0 &&
        gyre_poll(loop, self->pidfd, GYRE_POLL_READABLE | GYRE_POLL_UNREF, NULL, on_orphan_ended, orphan) < 0)
        gyre__reap_later(self->pidfd);
    gyre__timer_stop(loop, &self->linger);
    gyre__handle_closed(&self->base.handle, self->close_status);
}

static void on_watched(gyre__request *request, int result, unsigned flags);

static void watch(gyre_process *self)
{
    gyre__sqe entry = {.opcode = IORING_OP_POLL_ADD, .fd = self->pidfd, .poll_events = POLLIN};
    gyre__ring_start(self->base.handle.loop->ring, &self->watching, &entry, on_watched);
}

static void on_watched(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    gyre_process *self = GYRE__OWNER(request, gyre_process, watching);
    reap_if_ended(self);
    if (self->base.handle.closing && (self->pidfd < 0 || self->detached))
        finish_close(self);
    else if (self->pidfd >= 0)
        watch(self);
}

/* A child that has changed its identity may refuse the signal, and then it cannot be waited for either. */
static void abort_process(gyre__handle *handle)
{
    gyre_process *self = process_of(handle);
    if (!self->detached && send_signal(self, SIGKILL) == -EPERM) {
        self->detached = true;
        gyre__ring_cancel(handle->loop->ring, &self->watching);
    }
}

static void on_linger_over(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    gyre_process *self = GYRE__OWNER(timer, gyre_process, linger);
    self->close_status = -ETIMEDOUT;
    abort_process(&self->base.handle);
}

static void start_close(gyre__handle *handle)
{
    gyre_process *self = process_of(handle);
    gyre__waitable_complete(&self->base, (gyre_result){.status = -ECANCELED});
    if (self->pidfd < 0)
        finish_close(self);
    else if (self->detached)
        gyre__ring_cancel(handle->loop->ring, &self->watching);
    else
        gyre__timer_start(handle->loop, &self->linger, gyre__deadline_after(handle->loop->linger_ns), on_linger_over);
}

static const gyre__handle_type process_type = {
    .name = "process",
    .requests = 1,
    .close = start_close,
    .abort = abort_process,
};

/*
 * A file can stay open for a moment after its close. A kernel worker posts a write's completion before it releases the
 * file, and may leave the last step to this thread's next entry into the ring. A child that another thread is starting
 * holds copies of descriptors too. Both need only a turn on a CPU, so the exec is retried for a few milliseconds.
 */
static int launch_with_retries(gyre_process *self, const char *const *argv, const gyre_process_options *options,
                               const gyre__child_fds *fds)
{
    int pidfd = gyre__launch(argv, options, fds, &self->pid);
    for (long pause_us = FIRST_BUSY_PAUSE_US; pidfd == -ETXTBSY && pause_us <= LAST_BUSY_PAUSE_US; pause_us *= 2) {
        nanosleep(&(struct timespec){.tv_nsec = pause_us * 1000}, NULL);
        gyre__ring_enter(self->base.handle.loop->ring, 0);
        pidfd = gyre__launch(argv, options, fds, &self->pid);
    }
    return pidfd;
}

/* A forgotten field must not leave the child with root's user or group. To the kernel, an ID of -1 means no change. */
static bool has_valid_identity(const gyre_process_options *options)
{
    if (!options->change_identity)
        return options->user == 0 && options->group == 0;
    return options->user != (uid_t)-1 && options->group != (gid_t)-1 && (options->group != 0 || options->user == 0);
}

static int start(gyre_process *self, const char *const *argv, const gyre_process_options *options)
{
    if (!has_valid_identity(options))
        return -EINVAL;
    gyre__child_fds fds;
    int status = gyre__child_fds_open(&fds, self->base.handle.loop, options->fds);
    self->pidfd = status < 0 ? status : launch_with_retries(self, argv, options, &fds);
    self->detached = options->detached;
    gyre__child_fds_finish(&fds, options->fds, self->pidfd >= 0);
    return self->pidfd < 0 ? self->pidfd : 0;
}

int gyre_process_spawn(gyre_loop *loop, const char *const *argv, const gyre_process_options *options,
                       gyre_process **out)
{
    static const gyre_process_options defaults;
    gyre__handle *handle = NULL;
    int status = argv && argv[0] && out ? gyre__handle_create(loop, &process_type, sizeof **out, &handle) : -EINVAL;
    if (status != 0)
        return status;
    status = start(process_of(handle), argv, options ? options : &defaults);
    if (status < 0) {
        gyre__handle_discard(handle);
        return status;
    }
    *out = gyre__pointer_to(handle);
    watch(process_of(handle));
    return 0;
}

int gyre_process_wait(gyre_process *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(self);
    int status = gyre__waitable_begin(self, cancel, cb, arg);
    if (status == 0 && self->pidfd < 0)
        gyre__waitable_complete(&self->base, self->end);
    return status;
}

int gyre_process_killed_by(const gyre_process *self)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    return status < 0 ? status : self->killed_by;
}

int gyre_process_kill(gyre_process *self, int signal)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    return status < 0 ? status : send_signal(self, signal);
}

int gyre_process_close(gyre_process *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}

pid_t gyre_process_id(const gyre_process *self)
{
    GYRE__RESOLVE(self);
    return self ? self->pid : -EINVAL;
}

int gyre_process_ref(gyre_process *self)
{
    return gyre__waitable_set_referenced(self, true);
}

int gyre_process_unref(gyre_process *self)
{
    return gyre__waitable_set_referenced(self, false);
}
