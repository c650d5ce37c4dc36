/* The floor for files: one request or one chain on the ring for each operation, and nothing else. */
#include "bench/bare/workloads.h"

#include "bench/shared/content.h"
#include "bench/shared/files.h"

#include <fcntl.h>
#include <liburing.h>
#include <sched.h>

typedef struct job {
    lane lane;
    void *block;
    uint64_t offset;
    struct statx info;
} job;

static struct io_uring ring;
static job *jobs;
static int file;
static char path[FILE_PATH_BYTES];

void set_up_files(void)
{
    open_ring(&ring, 3 * (unsigned)shape.count);
    MUST(io_uring_register_files_sparse(&ring, (unsigned)shape.count));
    file = open_first_file();
    file_path(0, path);
    jobs = allocate(shape.count, sizeof *jobs);
    for (uint64_t i = 0; i < shape.count; i++)
        jobs[i].block = allocate_block();
}

static bool start_next(job *self, void (*prepare)(job *, struct io_uring_sqe *))
{
    if (!lane_next(&self->lane))
        return false;
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);
    prepare(self, request);
    io_uring_sqe_set_data(request, self);
    return true;
}

void yield_to_workers(struct io_uring *own)
{
    io_uring_submit(own);
    sched_yield();
}

static void run(void (*prepare)(job *, struct io_uring_sqe *), bool (*is_right)(job *, int result), bool needs_workers)
{
    uint64_t in_flight = 0;
    for (uint64_t i = 0; i < shape.count; i++)
        in_flight += start_next(&jobs[i], prepare);
    while (in_flight > 0) {
        if (needs_workers)
            yield_to_workers(&ring);
        io_uring_submit_and_wait(&ring, 1);
        for (struct io_uring_cqe *done; io_uring_peek_cqe(&ring, &done) == 0; io_uring_cqe_seen(&ring, done)) {
            job *self = io_uring_cqe_get_data(done);
            CHECK(is_right(self, done->res));
            in_flight -= !start_next(self, prepare);
        }
    }
}

static void prepare_read(job *self, struct io_uring_sqe *request)
{
    self->offset = next_block_offset();
    io_uring_prep_read(request, file, self->block, (unsigned)shape.block, self->offset);
}

static bool read_is_right(job *self, int result)
{
    return result == (int)shape.block && pattern_matches(self->block, shape.block, self->offset);
}

void run_read(void)
{
    run(prepare_read, read_is_right, false);
}

/* Open, read and close as one chain on a direct descriptor, for a file whose size is known. Only the close reports. */
static void prepare_whole_read(job *self, struct io_uring_sqe *request)
{
    unsigned slot = (unsigned)(self - jobs);
    io_uring_prep_openat_direct(request, AT_FDCWD, path, O_RDONLY, 0, slot);
    request->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
    request = io_uring_get_sqe(&ring);
    io_uring_prep_read(request, (int)slot, self->block, (unsigned)shape.block, 0);
    request->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS | IOSQE_FIXED_FILE;
    io_uring_sqe_set_data(request, self);
    request = io_uring_get_sqe(&ring);
    io_uring_prep_close_direct(request, slot);
    io_uring_sqe_set_data(request, self);
}

static bool whole_read_is_right(job *self, int result)
{
    return result == 0 && pattern_matches(self->block, shape.block, 0);
}

void run_read_whole(void)
{
    run(prepare_whole_read, whole_read_is_right, false);
}

static void prepare_stat(job *self, struct io_uring_sqe *request)
{
    self->info.stx_size = 0;
    io_uring_prep_statx(request, AT_FDCWD, path, 0, STATX_BASIC_STATS, &self->info);
}

static bool stat_is_right(job *self, int result)
{
    return result == 0 && self->info.stx_size == shape.size;
}

void run_stat(void)
{
    run(prepare_stat, stat_is_right, true);
}
