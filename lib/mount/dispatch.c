/* Choosing where a call on a file system runs, and keeping each file system to its share of the threads. */
#include "mount/mount.h"

#include "mount/stand_in.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SLOW_WRITE_MS = 2
};

/** A call that runs off the loop. Its owner's request is diverted to it. */
typedef struct call {
    gyre__stand_in_job job;
    gyre__link link; /* Among its file system's waiting calls, and then perhaps the loop's running writes. */
    gyre_loop *loop;
    gyre__mount *mount;
    gyre__request request, *owner;
    gyre__complete_fn *complete;
    gyre__blocking_fn *fn; /* NULL for a call with an opcode. */
    gyre__sqe sqe;
    uint64_t started_ns;
    int result;
    bool started;
    bool closes_program;
} call;

static void run(call *self);

void *gyre__take_with_request(gyre_loop *loop, size_t size)
{
    if (gyre__ring_reserve(loop->ring, 1) < 0)
        return NULL;
    void *object = gyre__take(loop, size);
    if (!object)
        gyre__ring_unreserve(loop->ring, 1);
    return object;
}

void gyre__give_with_request(gyre_loop *loop, void *object, size_t size)
{
    gyre__ring_unreserve(loop->ring, 1);
    gyre__give(loop, object, size);
}

static bool is_close(const call *self)
{
    return !self->fn && self->sqe.opcode == IORING_OP_CLOSE;
}

static void run_waiting(gyre__mount *mount)
{
    while (mount->calls.used < GYRE__MOUNT_SHARE && !gyre__list_empty(&mount->calls.waiting))
        run(GYRE__OWNER(gyre__list_pop(&mount->calls.waiting), call, link));
}

static void finish(call *self, int result, unsigned flags)
{
    gyre_loop *loop = self->loop;
    gyre__request *owner = self->owner;
    gyre__complete_fn *complete = self->complete;
    if (self->started && self->mount) {
        gyre__unlink(&self->link);
        self->mount->calls.used--;
        run_waiting(self->mount);
    }
    loop->clock_holds--;
    gyre__ring_end_diversion(loop->ring, owner);
    gyre__give_with_request(loop, self, sizeof *self);
    complete(owner, result, flags);
}

static void finish_as_task(gyre_loop *loop, gyre__task *task)
{
    call *self = GYRE__OWNER(task, call, job.task);
    loop->pending--;
    finish(self, self->result, 0);
}

static void fail(call *self, int status)
{
    self->result = status;
    self->loop->pending++;
    gyre__queue(&self->loop->ready, &self->job.task, finish_as_task);
}

static void on_completed(gyre__request *request, int result, unsigned flags)
{
    call *self = GYRE__OWNER(request, call, request);
    /* The only other choice is to leak the descriptor. */
    if (flags & GYRE__NO_WORKER && is_close(self))
        result = gyre__errno(close(self->sqe.fd));
    finish(self, result, flags);
}

static bool is_write(const call *self)
{
    uint8_t opcode = self->sqe.opcode;
    return !self->fn && (opcode == IORING_OP_WRITE || opcode == IORING_OP_WRITEV || opcode == IORING_OP_FALLOCATE ||
                         opcode == GYRE__OP_FTRUNCATE);
}

static int call_directly(const gyre__sqe *sqe)
{
    void *address = (void *)(uintptr_t)sqe->addr;
    off_t offset = (off_t)sqe->off;
    if (sqe->opcode == IORING_OP_CLOSE)
        return gyre__errno(close(sqe->fd));
    if (sqe->opcode == IORING_OP_FALLOCATE)
        return gyre__errno(fallocate(sqe->fd, (int)sqe->len, offset, (off_t)sqe->addr));
    if (sqe->opcode == GYRE__OP_FTRUNCATE)
        return gyre__errno(ftruncate(sqe->fd, offset));
    if (sqe->opcode == IORING_OP_WRITEV)
        return gyre__errno((int)pwritev2(sqe->fd, address, (int)sqe->len, offset, 0));
    return gyre__errno((int)pwritev2(sqe->fd, &(struct iovec){address, sqe->len}, 1, offset, 0));
}

static void work(gyre__stand_in_job *job)
{
    call *self = GYRE__OWNER(job, call, job);
    self->result = self->fn ? self->fn(self->owner) : call_directly(&self->sqe);
}

static void run_on_stand_in(call *self)
{
    self->job = (gyre__stand_in_job){.task.run = finish_as_task, .work = work};
    int status = gyre__stand_in_start(self->loop, &self->job, self->mount && self->mount->calls.used > 1);
    if (status == 0)
        self->loop->pending++;
    else if (is_close(self))
        gyre__ring_start(self->loop->ring, &self->request, &self->sqe, on_completed);
    else
        fail(self, status);
}

static void count_as_running(call *self)
{
    gyre__mount *mount = self->mount;
    if (!mount)
        return;
    mount->calls.used++;
    if (!self->fn && !mount->has_workers) {
        mount->has_workers = true;
        gyre__ring_allow_workers(self->loop->ring, GYRE__MOUNT_SHARE);
    }
}

static void init_writes(gyre_loop *loop, void *writes)
{
    (void)loop;
    gyre__list_init(writes);
}

static const gyre__extension_type writes_type = {.size = sizeof(gyre__list), .init = init_writes};

/*
 * Kernel workers run the writes to a file one at a time, and tell files apart by a hash of only six bits. So a write
 * that is stuck on one file system would hold up every 64th file of the others. While there may be such a write, the
 * others' writes go to stand-in threads.
 *
 * @return Whether the write may go to a kernel worker, in which case it is now listed.
 */
static bool list_write(call *self)
{
    gyre__list *writes = self->mount ? gyre__loop_extension(self->loop, &writes_type) : NULL;
    if (!writes)
        return true;
    self->started_ns = gyre_now_ns();
    GYRE__EACH (link, writes) {
        const call *other = GYRE__OWNER(link, call, link);
        bool slow = self->started_ns - other->started_ns > SLOW_WRITE_MS * GYRE_MILLISECOND;
        if (other->mount != self->mount && (slow || other->mount->kind == GYRE__MOUNT_REMOTE))
            return false;
    }
    gyre__list_push(writes, &self->link);
    return true;
}

static void run(call *self)
{
    self->started = true;
    count_as_running(self);
    if (self->fn || self->closes_program || (is_write(self) && !list_write(self)))
        run_on_stand_in(self);
    else
        gyre__ring_start(self->loop->ring, &self->request, &self->sqe, on_completed);
}

static void on_cancel(gyre__request *proxy, int status, unsigned flags)
{
    (void)flags;
    call *self = GYRE__OWNER(proxy, call, request);
    if (is_close(self))
        return;
    if (self->started) {
        gyre__ring_cancel(self->loop->ring, &self->request);
    } else if (gyre__linked(&self->link)) {
        gyre__unlink(&self->link);
        fail(self, status);
    }
}

static int start(const call *wanted)
{
    call *self = gyre__take_with_request(wanted->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = *wanted;
    self->loop->clock_holds++;
    gyre__ring_divert(self->loop->ring, self->owner, &self->request, on_cancel);
    if (self->mount && self->mount->calls.used >= GYRE__MOUNT_SHARE)
        gyre__list_push(&self->mount->calls.waiting, &self->link);
    else
        run(self);
    return 0;
}

int gyre__mount_call(gyre_loop *loop, gyre__mount *mount, gyre__request *request, gyre__blocking_fn *fn,
                     gyre__complete_fn *complete)
{
    return start(&(call){.loop = loop, .mount = mount, .owner = request, .complete = complete, .fn = fn});
}

static bool is_read_only(int fd)
{
    return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

/*
 * The last close of a deleted file frees its blocks. Closing a written file makes XFS trim it, and makes ext4 start
 * writing it out if it was truncated. Only a local file system is sure to do nothing on any other close.
 */
static bool close_is_quick(const gyre__mount *mount, int fd, const struct statx *info, bool truncated)
{
    if (!gyre__mount_is_local(mount) || info->stx_nlink == 0 || S_ISBLK(info->stx_mode))
        return false;
    return (mount->kind == GYRE__MOUNT_SIMPLE && !truncated) || is_read_only(fd);
}

bool gyre__close_is_quick(const gyre__mount *mount, int fd, bool truncated)
{
    struct statx info;
    return gyre__mount_is_local(mount) && gyre__stat_cached(fd, &info) == 0 &&
           close_is_quick(mount, fd, &info, truncated);
}

/*
 * A kernel worker reports a close before it releases the file, which can wait for the disk. Until then exec fails with
 * ETXTBSY. close(2) returns only after the release, so a program that may have been written is closed on a stand-in.
 */
static bool is_written_program(int fd, const struct statx *info)
{
    return S_ISREG(info->stx_mode) && info->stx_mode & (S_IXUSR | S_IXGRP | S_IXOTH) && !is_read_only(fd);
}

/*
 * A local file system serves a read from its cache or starts the disk without waiting. The kernel always gives a splice
 * to a worker, of a kind that other file calls do not use.
 */
static bool cannot_wait(const gyre__mount *mount, const gyre__sqe *sqe)
{
    return gyre__mount_is_local(mount) &&
           (sqe->opcode == IORING_OP_READ || sqe->opcode == IORING_OP_READV || sqe->opcode == IORING_OP_SPLICE);
}

void gyre__mount_start(gyre_loop *loop, gyre__mount *mount, gyre__request *request, const gyre__sqe *sqe,
                       gyre__complete_fn *complete)
{
    struct statx info;
    bool closes = sqe->opcode == IORING_OP_CLOSE && gyre__stat_cached(sqe->fd, &info) == 0;
    /* Virtual time has to know of every call, since even one that does not block can wait for the disk. */
    if (!loop->virtual_time && (closes ? close_is_quick(mount, sqe->fd, &info, true) : cannot_wait(mount, sqe))) {
        gyre__ring_start(loop->ring, request, sqe, complete);
        return;
    }
    call wanted = {.loop = loop, .mount = mount, .owner = request, .complete = complete, .sqe = *sqe};
    wanted.sqe.flags |= IOSQE_ASYNC;
    wanted.closes_program = closes && is_written_program(sqe->fd, &info);
    /* Starting may not fail, so if there is no memory to queue the call, it bypasses the queue. */
    if (start(&wanted) < 0)
        gyre__ring_start(loop->ring, request, &wanted.sqe, complete);
}

typedef struct background_close {
    gyre__request request;
    gyre_loop *loop;
} background_close;

static void on_closed_in_background(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    background_close *self = GYRE__OWNER(request, background_close, request);
    self->loop->pending--;
    gyre__give_with_request(self->loop, self, sizeof *self);
}

static bool start_background_close(gyre_loop *loop, gyre__mount *mount, int fd)
{
    background_close *self = gyre__take_with_request(loop, sizeof *self);
    if (!self)
        return false;
    *self = (background_close){.loop = loop};
    loop->pending++;
    gyre__sqe entry = {.opcode = IORING_OP_CLOSE, .fd = fd};
    gyre__mount_start(loop, mount, &self->request, &entry, on_closed_in_background);
    return true;
}

void gyre__close_in_background(gyre_loop *loop, int fd)
{
    struct statx info;
    if (fd < 0)
        return;
    bool is_file = gyre__stat_cached(fd, &info) == 0 && info.stx_mode & S_IFMT && !S_ISSOCK(info.stx_mode) &&
                   !S_ISFIFO(info.stx_mode);
    gyre__mount *mount = is_file ? gyre__mount_of_stat(loop, fd, &info) : NULL;
    if (!is_file || gyre__close_is_quick(mount, fd, true) || !start_background_close(loop, mount, fd))
        close(fd);
}
