/* Events that the program causes and then waits for: a signal, a change to a file, a ready descriptor. */
#include "bench/libuv/workloads.h"

#include "bench/shared/files.h"

#include <sys/eventfd.h>
#include <unistd.h>

static union uv_any_handle source;
static void (*cause)(void);
static int fd;

static void cause_again(void)
{
    static lane trip;
    if (lane_next(&trip))
        cause();
    else
        uv_unref(&source.handle);
}

void run_events(void)
{
    uv_ref(&source.handle);
    cause_again();
    uv_run(loop, UV_RUN_DEFAULT);
}

static void raise_signal(void)
{
    CHECK(raise(SIGUSR1) == 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle, (void)number;
    cause_again();
}

void set_up_signal(void)
{
    start_loop();
    cause = raise_signal;
    MUST(uv_signal_init(loop, &source.signal));
    MUST(uv_signal_start(&source.signal, on_signal, SIGUSR1));
}

static void change_file(void)
{
    CHECK(pwrite(fd, "x", 1, 0) == 1);
}

static void on_change(uv_fs_event_t *handle, const char *name, int events, int status)
{
    (void)handle, (void)name;
    CHECK(status == 0 && events == UV_CHANGE);
    cause_again();
}

void set_up_watch(void)
{
    static own_file *own;
    start_loop();
    cause = change_file;
    own = own_file_turn(own);
    fd = open(own->names[0], O_WRONLY);
    MUST(uv_fs_event_init(loop, &source.fs_event));
    MUST(uv_fs_event_start(&source.fs_event, on_change, own->names[0], 0));
}

static void make_readable(void)
{
    CHECK(eventfd_write(fd, 1) == 0);
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)handle, (void)events;
    CHECK(status == 0 && eventfd_read(fd, &(eventfd_t){0}) == 0);
    cause_again();
}

void set_up_poll(void)
{
    start_loop();
    cause = make_readable;
    fd = eventfd(0, EFD_NONBLOCK);
    MUST(uv_poll_init(loop, &source.poll, fd));
    MUST(uv_poll_start(&source.poll, UV_READABLE, on_readable));
}
