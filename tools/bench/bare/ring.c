#include "bench/bare/ring.h"

#include <netinet/tcp.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RING_ENTRIES = 4096,
    MAX_BUFFER_BYTES = 256 << 10
};

static struct io_uring ring;
static struct io_uring_buf_ring *offered;
static char *buffers;
static unsigned buffer_count = 2;
static service work;

struct io_uring_sqe *next_request(tag what)
{
    if (io_uring_sq_space_left(&ring) == 0)
        MUST(io_uring_submit(&ring));
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);
    request->user_data = what.user_data;
    return request;
}

void offer_buffer(uint16_t buffer)
{
    io_uring_buf_ring_add(offered, buffers + (size_t)buffer * work.buffer_bytes, work.buffer_bytes, buffer,
                          (int)buffer_count - 1, 0);
    io_uring_buf_ring_advance(offered, 1);
}

static void receive(int fd)
{
    struct io_uring_sqe *request = next_request((tag){.step = RECEIVE, .fd = fd});
    io_uring_prep_recv(request, fd, NULL, 0, 0);
    request->ioprio = work.streaming ? 0 : IORING_RECV_MULTISHOT;
    request->flags = IOSQE_BUFFER_SELECT;
    request->buf_group = 0;
}

int connect_to_backend(void)
{
    gyre_address address = loopback_address(shape.backend_port);
    int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    CHECK(connect(fd, &address.any, address.size) == 0);
    receive(fd);
    return fd;
}

void send_and_forget(int fd, const void *data, size_t size)
{
    struct io_uring_sqe *request = next_request((tag){.step = LINK});
    io_uring_prep_send(request, fd, data, size, MSG_WAITALL);
    request->flags = IOSQE_CQE_SKIP_SUCCESS;
}

void submit_and_pause(unsigned pause_us)
{
    MUST(io_uring_submit(&ring));
    usleep(pause_us);
}

static void on_receive(int fd, const struct io_uring_cqe *done)
{
    uint16_t buffer = (uint16_t)(done->flags >> IORING_CQE_BUFFER_SHIFT);
    if (done->res > 0)
        work.answer((tag){.step = SEND, .buffer = buffer, .fd = fd}, buffers + (size_t)buffer * work.buffer_bytes,
                    (size_t)done->res);
    else if (done->flags & IORING_CQE_F_BUFFER)
        offer_buffer(buffer);
    if (done->res == -ENOBUFS || (done->res > 0 && !work.streaming && !(done->flags & IORING_CQE_F_MORE)))
        receive(fd);
    else if (done->res <= 0)
        io_uring_prep_close(next_request((tag){.step = CLOSE}), fd);
}

static void on_completion(const struct io_uring_cqe *done)
{
    tag what = {.user_data = done->user_data};
    if (what.step == ACCEPT) {
        receive((int)MUST(done->res));
        if (work.on_accept)
            work.on_accept(done->res);
        if (!(done->flags & IORING_CQE_F_MORE))
            io_uring_prep_multishot_accept(next_request(what), what.fd, NULL, NULL, 0);
    } else if (what.step == RECEIVE) {
        on_receive(what.fd, done);
    } else if (what.step == LINK) {
        gyre_command_fail(GYRE_EXIT_FAILED, "a link of a chain gave %d", done->res);
    } else if (what.step == SEND_PART) {
        work.send_more(what);
    } else if (what.step == SEND) {
        offer_buffer(what.buffer);
        if (work.streaming)
            receive(what.fd);
    }
}

void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

static void set_up_ring(void)
{
    struct io_uring_params options = {.cq_entries = 8 * RING_ENTRIES,
                                      .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                               IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_CQSIZE};
    MUST(io_uring_queue_init_params(RING_ENTRIES, &ring, &options));
    MUST(io_uring_register_ring_fd(&ring));
    MUST(io_uring_register_files_sparse(&ring, MAX_DESCRIPTORS));
    while (buffer_count < shape.count)
        buffer_count *= 2;
    buffers = map_pages((size_t)buffer_count * work.buffer_bytes);
    offered = map_pages(buffer_count * sizeof(struct io_uring_buf));
    struct io_uring_buf_reg registration = {.ring_addr = (uintptr_t)offered, .ring_entries = buffer_count};
    MUST(io_uring_register_buf_ring(&ring, &registration, 0));
    for (unsigned buffer = 0; buffer < buffer_count; buffer++)
        offer_buffer((uint16_t)buffer);
}

void serve_on_ring(service chosen)
{
    work = chosen;
    pin_thread(shape.server_cpu);
    set_up_ring();
    int listener = listen_plainly();
    io_uring_prep_multishot_accept(next_request((tag){.step = ACCEPT, .fd = listener}), listener, NULL, NULL, 0);
    for (unsigned wait_for = variant_is("spin") ? 0 : 1;;) {
        io_uring_submit_and_wait(&ring, wait_for); /* With nothing to do and no wait, this only reads the flags. */
        struct io_uring_cqe *done;
        unsigned head, count = 0;
        io_uring_for_each_cqe(&ring, head, done)
        {
            on_completion(done);
            count++;
        }
        io_uring_cq_advance(&ring, count);
        if (work.after_batch)
            work.after_batch();
    }
}

static void echo(tag sent, const char *data, size_t size)
{
    io_uring_prep_send(next_request(sent), sent.fd, data, size, MSG_WAITALL);
}

void serve_echo_on_ring(void)
{
    serve_on_ring((service){
        .buffer_bytes = (unsigned)smaller(shape.size, MAX_BUFFER_BYTES),
        .streaming = shape.size > MAX_BUFFER_BYTES,
        .answer = echo,
    });
}
