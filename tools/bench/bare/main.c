#include "bench/bare/workloads.h"

#include "bench/bare/http2.h"
#include "bench/shared/timers.h"

#include <limits.h>
#include <netinet/tcp.h>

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

const workload workloads[] = {
    {"echo", serve_echo_on_ring, NULL},
    {"http", serve_http_on_ring, NULL},
    {"read", set_up_files, run_read},
    {"read-whole", set_up_files, run_read_whole},
    {"stat", set_up_files, run_stat},
    {"create", set_up_create, run_create},
    {"https", serve_https_on_ring, NULL},
    {"http2", serve_http2_on_ring, NULL},
    {"websocket-echo", serve_websocket_echo_on_ring, NULL},
    {"websocket-room", serve_websocket_room_on_ring, NULL},
    {"relay", serve_relay_on_ring, NULL},
    {"queries", serve_queries_on_ring, NULL},
    {"timers", set_up_timers, timers_run_slice},
    {"udp", set_up_udp, run_udp},
    {"watch", set_up_watch, run_watch},
    {0},
};
