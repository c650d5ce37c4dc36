#include "bench/bare/workloads.h"

#include "bench/shared/timers.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <ucontext.h>

int listen_plainly(void)
{
    gyre_address address = server_address();
    int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    CHECK(bind(fd, &address.any, address.size) == 0 && listen(fd, INT_MAX) == 0);
    return fd;
}

void open_ring(struct io_uring *ring, unsigned entries)
{
    pin_thread(shape.server_cpu);
    MUST(io_uring_queue_init(entries, ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN));
    MUST(io_uring_register_ring_fd(ring));
}

static ucontext_t outer, inner;

static void bounce(void)
{
    for (;;) {
        slice.operations += 2;
        swapcontext(&inner, &outer);
    }
}

static void set_up_switch(void)
{
    static char stack[64 << 10];
    pin_thread(shape.server_cpu);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inner, bounce, 0);
}

static void run_switch(void)
{
    while (slice.operations % 4096 || now_ns() < slice.deadline_ns)
        swapcontext(&outer, &inner);
}

const workload workloads[] = {
    {"echo", serve_echo_on_ring, NULL},
    {"http", serve_http_on_ring, NULL},
    {"read", set_up_files, run_read},
    {"read-whole", set_up_files, run_read_whole},
    {"stat", set_up_files, run_stat},
    {"threads", serve_with_threads, NULL},
    {"https", serve_https_on_ring, NULL},
    {"timers", set_up_timers, timers_run_slice},
    {"udp", set_up_udp, run_udp},
    {"watch", set_up_watch, run_watch},
    {"scale", NULL, run_scale},
    {"stacks", set_up_stacks, run_stacks},
    {"switch", set_up_switch, run_switch},
    {0},
};
