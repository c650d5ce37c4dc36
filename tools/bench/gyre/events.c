/* Events that the program causes and then waits for: a signal, a change to a file, a ready descriptor. */
#include "bench/gyre/workloads.h"

#include "bench/shared/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

static gyre_signal *user_signal;
static gyre_watcher *watcher;
static int fd;

void set_up_signal(void)
{
    start_loop();
    MUST(gyre_signal_open(loop, SIGUSR1, &user_signal));
    MUST(gyre_signal_ref(user_signal));
}

static int start_signal(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    CHECK(raise(SIGUSR1) == 0);
    return gyre_signal_wait(user_signal, cancel, cb, arg);
}

void run_signal(void)
{
    run_jobs((operation){start_signal, NULL});
}

static void change_again(void *arg, const gyre_change *change)
{
    static lane trip;
    (void)arg;
    CHECK(!change || change->kinds == GYRE_CHANGE_CONTENT);
    if (lane_next(&trip))
        CHECK(pwrite(fd, "x", 1, 0) == 1);
    else
        MUST(gyre_watcher_unref(watcher));
}

void set_up_watch(void)
{
    gyre_file *file;
    start_loop();
    static own_file *own;
    own = own_file_turn(own);
    fd = open(own->names[0], O_WRONLY);
    MUST(gyre_file_adopt(loop, fd, &file));
    MUST(gyre_watcher_open(file, change_again, NULL, &watcher));
}

void run_watch(void)
{
    MUST(gyre_watcher_ref(watcher));
    change_again(NULL, NULL);
    MUST(gyre_loop_run(loop));
}

void set_up_poll(void)
{
    start_loop();
    fd = eventfd(0, EFD_NONBLOCK);
}

static int start_poll(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    CHECK(eventfd_write(fd, 1) == 0);
    return gyre_poll(loop, fd, GYRE_POLL_READABLE, cancel, cb, arg);
}

static void finish_poll(job *self, const gyre_result *result)
{
    (void)self, (void)result;
    CHECK(eventfd_read(fd, &(eventfd_t){0}) == 0);
}

void run_poll(void)
{
    run_jobs((operation){start_poll, finish_poll});
}
