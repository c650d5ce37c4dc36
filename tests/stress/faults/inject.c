#include "stress/faults/inject.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-parentheses) */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define WRAP_ALLOCATOR(type, name, parameters, arguments, failure) \
    WRAP(type, name, parameters)                                   \
    {                                                              \
        if (!inject.allocation || !inject.allocation())            \
            return __real_##name arguments;                        \
        errno = ENOMEM;                                            \
        return failure;                                            \
    }

injector inject;

WRAP_ALLOCATOR(void *, malloc, (size_t size), (size), NULL)
WRAP_ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP_ALLOCATOR(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP_ALLOCATOR(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
WRAP_ALLOCATOR(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP_ALLOCATOR(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size), ENOMEM)
WRAP_ALLOCATOR(char *, strdup, (const char *text), (text), NULL)
WRAP_ALLOCATOR(char *, strndup, (const char *text, size_t size), (text, size), NULL)
WRAP_ALLOCATOR(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
               (at, size, access, flags, fd, offset), MAP_FAILED)
WRAP_ALLOCATOR(gyre__buffer *, gyre__buffer_take, (gyre__buffers * pool, size_t size), (pool, size), NULL)

void *allocate(size_t size)
{
    void *memory = __real_malloc(size);
    if (!memory)
        abort();
    return memory;
}

WRAP(int, io_uring_enter2, (unsigned fd, unsigned count, unsigned wait_count, unsigned flags, void *arg, size_t size))
{
    int status = inject.enter ? inject.enter() : 0;
    return status < 0 ? status : __real_io_uring_enter2(fd, count, wait_count, flags, arg, size);
}

WRAP(int, usleep, (useconds_t duration_us))
{
    if (!inject.pause)
        return __real_usleep(duration_us);
    inject.pause();
    return 0;
}

WRAP(int, sched_yield, (void))
{
    if (!inject.yield)
        return __real_sched_yield();
    inject.yield();
    return 0;
}

static bool carries_bytes(int fd)
{
    struct stat info;
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0)
        return type == SOCK_STREAM;
    return fstat(fd, &info) == 0 && (S_ISREG(info.st_mode) || S_ISFIFO(info.st_mode));
}

bool may_fall_short(const gyre__sqe *entry)
{
    /* A real short write cancels the writes linked behind it, and a shortened request would not. */
    if (entry->opcode == IORING_OP_WRITE && entry->flags & IOSQE_IO_LINK)
        return false;
    switch (entry->opcode) {
    case IORING_OP_READ:
    case IORING_OP_READV:
    case IORING_OP_RECV:
    case IORING_OP_SEND:
    case IORING_OP_SPLICE:
    case IORING_OP_WRITE:
    case IORING_OP_WRITEV:
        return !(entry->flags & IOSQE_FIXED_FILE) && carries_bytes(entry->fd);
    case IORING_OP_SENDMSG:
        return !((const struct msghdr *)entry->addr)->msg_control && carries_bytes(entry->fd);
    default:
        return false;
    }
}

static void keep_first_piece(gyre__sqe *entry, uint8_t opcode, const struct iovec *pieces)
{
    entry->opcode = opcode;
    entry->ioprio &= ~GYRE__SEND_VECTORIZED;
    entry->addr = (uintptr_t)pieces->iov_base;
    entry->len = pieces->iov_len;
}

static void shorten(gyre__sqe *entry, unsigned size)
{
    if (entry->opcode == IORING_OP_SENDMSG)
        keep_first_piece(entry, IORING_OP_SEND, ((const struct msghdr *)entry->addr)->msg_iov);
    else if (entry->opcode == IORING_OP_SEND && entry->ioprio & GYRE__SEND_VECTORIZED)
        keep_first_piece(entry, IORING_OP_SEND, (const struct iovec *)entry->addr);
    else if (entry->opcode == IORING_OP_WRITEV)
        keep_first_piece(entry, IORING_OP_WRITE, (const struct iovec *)entry->addr);
    else if (entry->opcode == IORING_OP_READV)
        keep_first_piece(entry, IORING_OP_READ, (const struct iovec *)entry->addr);
    if (entry->len > size || (entry->len == 0 && entry->flags & IOSQE_BUFFER_SELECT))
        entry->len = size;
}

typedef struct doomed {
    struct doomed *next;
    gyre__request *request;
    gyre__complete_fn *complete;
    int error;
} doomed;

static _Thread_local doomed *all_doomed;

static void report_error(gyre__request *request, int result, unsigned flags)
{
    (void)result;
    doomed **place = &all_doomed;
    while ((*place)->request != request)
        place = &(*place)->next;
    doomed self = **place;
    free(*place);
    *place = self.next;
    self.complete(request, self.error, flags);
}

/* A request that really fails takes the place of the doomed one, so a linked chain breaks too. A close always closes.
 */
WRAP(void, gyre__ring_start,
     (gyre__ring * ring, gyre__request *request, const gyre__sqe *sqe, gyre__complete_fn *complete))
{
    gyre__sqe entry = *sqe;
    int fate = inject.request ? inject.request(sqe) : 0;
    if (fate > 0 && may_fall_short(sqe))
        shorten(&entry, fate);
    if (fate < 0) {
        doomed *self = allocate(sizeof *self);
        *self = (doomed){all_doomed, request, complete, fate};
        all_doomed = self;
        complete = report_error;
    }
    if (fate < 0 && sqe->opcode != IORING_OP_CLOSE)
        entry =
            (gyre__sqe){.opcode = IORING_OP_READ, .fd = -1, .flags = sqe->flags & (IOSQE_IO_LINK | IOSQE_IO_HARDLINK)};
    __real_gyre__ring_start(ring, request, &entry, complete);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-parentheses) */
