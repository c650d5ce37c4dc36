/* The floor's replies over HTTP: from memory, or from the file that the request names. */
#include "bench/bare/ring.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HEAD_BYTES = 64,
    PIPE_BYTES = 1 << 20,
    PACED_BYTES = 256 << 10,
    HELD_BYTES = 1024,
    POLL_NS = 500000,
};

static struct iovec *replies;
static size_t held_bytes;

static size_t put_head(char *text, uint64_t size)
{
    return (size_t)snprintf(text, HEAD_BYTES, "HTTP/1.1 200 OK\r\nContent-Length: %" PRIu64 "\r\n\r\n", size);
}

static uint64_t file_asked(const char *request)
{
    return shape.files > 1 ? strtoull(request + strlen("GET /"), NULL, 10) : 0;
}

const struct iovec *prepare_replies(void)
{
    size_t room = 0;
    for (uint64_t i = 0; i < shape.files; i++)
        room += HEAD_BYTES + file_size(i);
    char *at = map_pages(room);
    replies = allocate(shape.files, sizeof *replies);
    for (uint64_t i = 0; i < shape.files; i++) {
        char *end = at + put_head(at, file_size(i));
        for (uint64_t done = 0; done < file_size(i); done += PATTERN_SPAN_BYTES)
            end = mempcpy(end, pattern_at(i * PATTERN_STRIDE + done), smaller(file_size(i) - done, PATTERN_SPAN_BYTES));
        replies[i] = (struct iovec){at, (size_t)(end - at)};
        at = end;
    }
    return replies;
}

static void send_from_memory(tag sent, const char *request, size_t size)
{
    (void)size;
    struct iovec reply = replies[file_asked(request)];
    io_uring_prep_send(next_request(sent), sent.fd, reply.iov_base, reply.iov_len, MSG_WAITALL);
}

static void send_greeting(tag sent, const char *request, size_t size)
{
    (void)request, (void)size;
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\nHello, world!\n";
    io_uring_prep_send(next_request(sent), sent.fd, reply, sizeof reply - 1, MSG_WAITALL);
}

/* A connection's file is the direct descriptor with its socket's number. */
typedef struct connection {
    char path[FILE_PATH_BYTES];
    char *reply;
    size_t head_bytes;
    int pipe[2];
    unsigned step_bytes;
    uint64_t offset;
} connection;

static connection connections[MAX_DESCRIPTORS];

static struct io_uring_sqe *next_link(void)
{
    return next_request((tag){.step = LINK});
}

static void link_on(struct io_uring_sqe *request)
{
    request->flags |= IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
}

static connection *connection_of(int socket, size_t body_room)
{
    connection *self = &connections[socket];
    if (!self->reply) {
        self->reply = map_pages(HEAD_BYTES + body_room);
        self->head_bytes = put_head(self->reply, shape.size);
    }
    return self;
}

static connection *open_file(int socket, const char *request, size_t body_room)
{
    connection *self = connection_of(socket, body_room);
    self->offset = 0;
    struct io_uring_sqe *open = next_link();
    io_uring_prep_openat_direct(open, AT_FDCWD, file_path(file_asked(request), self->path), O_RDONLY, 0,
                                (unsigned)socket);
    link_on(open);
    return self;
}

/* The next open closes the file, by taking its place. */
static void send_by_reading(tag sent, const char *request, size_t size)
{
    (void)size;
    connection *self = open_file(sent.fd, request, shape.size);
    struct io_uring_sqe *read = next_link();
    io_uring_prep_read(read, sent.fd, self->reply + self->head_bytes, (unsigned)shape.size, 0);
    read->flags = IOSQE_FIXED_FILE;
    link_on(read);
    io_uring_prep_send(next_request(sent), sent.fd, self->reply, self->head_bytes + shape.size, MSG_WAITALL);
}

static uint64_t sum_words(const void *bytes, size_t size)
{
    typedef uint64_t words __attribute__((vector_size(64), may_alias, aligned(1)));
    words sums = {0};
    for (size_t i = 0; i < size / sizeof sums; i++)
        sums += ((const words *)bytes)[i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

/*
 * A server that must not mix two versions of a file, or let a path leave its directory, has to do at least this. Plain
 * system calls cost less here than the ring, whose statx goes to a worker. The sum stands for the cheapest hash that an
 * ETag could have.
 */
static void read_and_check(uint64_t index, char *bytes)
{
    static volatile uint64_t sum;
    char path[FILE_PATH_BYTES];
    struct open_how how = {.flags = O_RDONLY, .resolve = RESOLVE_BENEATH};
    int file = (int)syscall(SYS_openat2, AT_FDCWD, file_path(index, path), &how, sizeof how);
    struct stat before, after;
    CHECK(file >= 0 && fstat(file, &before) == 0 && read(file, bytes, (size_t)before.st_size) == before.st_size);
    CHECK(fstat(file, &after) == 0 && after.st_ctim.tv_nsec == before.st_ctim.tv_nsec && close(file) == 0);
    sum += sum_words(bytes, (size_t)before.st_size);
}

static void send_after_checking(tag sent, const char *request, size_t size)
{
    (void)size;
    connection *self = connection_of(sent.fd, shape.size);
    read_and_check(file_asked(request), self->reply + self->head_bytes);
    io_uring_prep_send(next_request(sent), sent.fd, self->reply, self->head_bytes + shape.size, MSG_WAITALL);
}

/* Asks the kernel how much the client has yet to read of the pages that it shares with the file. */
static bool has_unread_bytes(int fd)
{
    static int queries;
    struct sockaddr_in peer = {0};
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_req_v2 query;
            struct inet_diag_msg answer;
        };
    } message = {{sizeof message, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST}, .query = {AF_INET, IPPROTO_TCP}};
    queries = queries ?: (int)MUST(socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG));
    CHECK(getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0);
    message.query.id = (struct inet_diag_sockid){peer.sin_port,
                                                 htons((uint16_t)shape.port),
                                                 {peer.sin_addr.s_addr},
                                                 {peer.sin_addr.s_addr},
                                                 0,
                                                 {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    CHECK(send(queries, &message, sizeof message, 0) > 0 && recv(queries, &message, sizeof message, 0) > 0);
    return message.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && message.answer.idiag_rqueue > 0;
}

/* The last bytes wait until the client has read the rest, and the file has been looked at once more. */
static void send_held_bytes(tag sent)
{
    static struct __kernel_timespec pause = {.tv_nsec = POLL_NS};
    connection *self = &connections[sent.fd];
    if (has_unread_bytes(sent.fd)) {
        io_uring_prep_timeout(next_request(sent), &pause, 0, 0);
        return;
    }
    CHECK(stat(self->path, &(struct stat){0}) == 0);
    sent.step = SEND;
    io_uring_prep_send(next_request(sent), sent.fd, pattern_at(self->offset), held_bytes, MSG_WAITALL);
}

/* The socket blocks, so the kernel's worker sends all of a pipeful. */
static void splice_more(tag sent)
{
    connection *self = &connections[sent.fd];
    uint64_t end = shape.size - held_bytes;
    if (self->offset == end) {
        send_held_bytes(sent);
        return;
    }
    unsigned size = (unsigned)smaller(end - self->offset, self->step_bytes);
    struct io_uring_sqe *fill = next_link();
    io_uring_prep_splice(fill, sent.fd, (int64_t)self->offset, self->pipe[1], -1, size, SPLICE_F_FD_IN_FIXED);
    link_on(fill);
    self->offset += size;
    sent.step = self->offset < shape.size ? SEND_PART : SEND;
    io_uring_prep_splice(next_request(sent), self->pipe[0], -1, sent.fd, -1, size,
                         self->offset < end ? SPLICE_F_MORE : 0);
}

/* Under BBR, shorter bursts are cheaper. */
static void open_pipe(connection *self, int socket)
{
    char control[16] = "";
    CHECK(getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, control, &(socklen_t){sizeof control}) == 0);
    self->step_bytes = strncmp(control, "bbr", 3) == 0 ? PACED_BYTES : PIPE_BYTES;
    CHECK(pipe(self->pipe) == 0 && fcntl(self->pipe[1], F_SETPIPE_SZ, PIPE_BYTES) == PIPE_BYTES);
}

static void send_by_splicing(tag sent, const char *request, size_t size)
{
    (void)size;
    connection *self = open_file(sent.fd, request, 0);
    if (!self->pipe[1])
        open_pipe(self, sent.fd);
    struct io_uring_sqe *head = next_link();
    io_uring_prep_send(head, sent.fd, self->reply, self->head_bytes, MSG_MORE);
    link_on(head);
    splice_more(sent);
}

void serve_http_on_ring(void)
{
    answer_fn *answer = send_from_memory;
    if (variant_is("read"))
        answer = send_by_reading;
    else if (variant_is("check"))
        answer = send_after_checking;
    else if (variant_is("splice") || variant_is("hold"))
        answer = send_by_splicing;
    else if (variant_is("greeting"))
        answer = send_greeting;
    else
        prepare_replies();
    held_bytes = variant_is("hold") ? HELD_BYTES : 0;
    serve_on_ring((service){.buffer_bytes = 4096, .answer = answer, .send_more = splice_more});
}
