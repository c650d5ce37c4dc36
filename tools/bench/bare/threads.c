/* A blocking server: each of 200 threads takes one request, waits or computes, and echoes it. */
#include "bench/bare/workloads.h"

#include <sys/epoll.h>
#include <unistd.h>

enum {
    THREADS = 200
};

static int poller;

static void watch(int client, int operation)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.fd = client};
    CHECK(epoll_ctl(poller, operation, client, &event) == 0);
}

static void answer(int client)
{
    char request[1024];
    ssize_t size = read(client, request, sizeof request);
    if (size > 0 && shape.wait_us)
        usleep((unsigned)shape.wait_us);
    compute(shape.work);
    if (size > 0 && write(client, request, (size_t)size) == size)
        watch(client, EPOLL_CTL_MOD);
    else
        close(client);
}

static void *work(void *arg)
{
    for (struct epoll_event ready;;) {
        if (epoll_wait(poller, &ready, 1, -1) == 1)
            answer(ready.data.fd);
    }
    return arg;
}

void serve_with_threads(void)
{
    poller = epoll_create1(0);
    for (int i = 0; i < THREADS; i++)
        start_thread(work);
    for (int listener = listen_plainly();;)
        watch(accept(listener, NULL, NULL), EPOLL_CTL_ADD);
}
