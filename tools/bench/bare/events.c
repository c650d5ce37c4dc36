/* The floor for events that come one at a time: a datagram, or a change to a file. */
#include "bench/bare/workloads.h"

#include "bench/shared/files.h"

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

static struct io_uring ring;
static int sender, receiver;

static int await_result(void)
{
    struct io_uring_cqe *done;
    io_uring_submit_and_wait(&ring, 1);
    MUST(io_uring_wait_cqe(&ring, &done));
    int result = done->res;
    io_uring_cqe_seen(&ring, done);
    return result;
}

void set_up_udp(void)
{
    gyre_address address = loopback_address(0);
    open_ring(&ring, 2);
    sender = socket(AF_INET, SOCK_DGRAM, 0);
    receiver = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(bind(receiver, &address.any, address.size) == 0 && getsockname(receiver, &address.any, &address.size) == 0);
    CHECK(connect(sender, &address.any, address.size) == 0);
}

void run_udp(void)
{
    static char room[64 << 10];
    for (lane trip = {0}; lane_next(&trip);) {
        struct sockaddr_in peer;
        struct msghdr message = {&peer, sizeof peer, &(struct iovec){room, sizeof room}, .msg_iovlen = 1};
        struct io_uring_sqe *request = io_uring_get_sqe(&ring);
        io_uring_prep_recvmsg(request, receiver, &message, 0);
        request->ioprio = IORING_RECVSEND_POLL_FIRST;
        request = io_uring_get_sqe(&ring);
        io_uring_prep_send(request, sender, pattern_at(0), shape.size, 0);
        request->flags = IOSQE_CQE_SKIP_SUCCESS;
        CHECK(await_result() == (int)shape.size && pattern_matches(room, shape.size, 0));
    }
}

void set_up_watch(void)
{
    static own_file *own;
    own = own_file_turn(own);
    open_ring(&ring, 2);
    sender = open(own->names[0], O_WRONLY);
    receiver = inotify_init1(IN_NONBLOCK);
    CHECK(inotify_add_watch(receiver, own->names[0], IN_MODIFY) >= 0);
}

void run_watch(void)
{
    for (lane trip = {0}; lane_next(&trip);) {
        struct inotify_event event;
        CHECK(pwrite(sender, "x", 1, 0) == 1);
        io_uring_prep_poll_add(io_uring_get_sqe(&ring), receiver, POLLIN);
        CHECK(await_result() & POLLIN);
        CHECK(read(receiver, &event, sizeof event) == sizeof event && event.mask == IN_MODIFY);
    }
}
