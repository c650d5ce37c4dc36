/*
 * The floors for short-lived files. One makes the four system calls on one thread, so it hands nothing over and blocks.
 * The other, "ring", makes a request for each step, and lets the kernel's workers finish a batch before it waits.
 */
#include "bench/bare/workloads.h"

#include "bench/shared/files.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct job {
    lane lane;
    const char *name;
    enum {
        OPEN,
        WRITE,
        UNLINK
    } step;
} job;

static struct io_uring ring;
static job *jobs;

void set_up_create(void)
{
    open_ring(&ring, 4 * (unsigned)shape.count);
    MUST(io_uring_register_files_sparse(&ring, (unsigned)shape.count));
    MUST(io_uring_register_iowq_max_workers(&ring, (unsigned[]){(unsigned)shape.count, (unsigned)shape.count}));
    jobs = allocate(shape.count, sizeof *jobs);
    for (uint64_t i = 0; i < shape.count; i++)
        jobs[i].name = own_file_turn(NULL)->names[1];
}

static void run_blocking(void)
{
    for (lane trip = {0}; lane_next(&trip);) {
        int fd = open(jobs->name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
        CHECK(write(fd, pattern_at(0), shape.size) == (ssize_t)shape.size);
        CHECK(close(fd) == 0 && unlink(jobs->name) == 0);
    }
}

static void prepare_step(job *self)
{
    unsigned slot = (unsigned)(self - jobs);
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);
    if (self->step == OPEN) {
        io_uring_prep_openat_direct(request, AT_FDCWD, self->name, O_WRONLY | O_CREAT | O_TRUNC, 0666, slot);
    } else if (self->step == WRITE) {
        io_uring_prep_write(request, (int)slot, pattern_at(0), (unsigned)shape.size, 0);
        request->flags = IOSQE_FIXED_FILE | IOSQE_ASYNC;
    } else {
        io_uring_prep_close_direct(request, slot);
        io_uring_sqe_set_data(request, NULL);
        request->flags = IOSQE_CQE_SKIP_SUCCESS;
        request = io_uring_get_sqe(&ring);
        io_uring_prep_unlinkat(request, AT_FDCWD, self->name, 0);
    }
    io_uring_sqe_set_data(request, self);
}

static bool start_step(job *self)
{
    if (self->step == OPEN && !lane_next(&self->lane))
        return false;
    prepare_step(self);
    return true;
}

static void run_on_ring(void)
{
    uint64_t in_flight = 0;
    for (uint64_t i = 0; i < shape.count; i++)
        in_flight += start_step(&jobs[i]);
    while (in_flight > 0) {
        yield_to_workers(&ring);
        io_uring_submit_and_wait(&ring, 1);
        for (struct io_uring_cqe *done; io_uring_peek_cqe(&ring, &done) == 0; io_uring_cqe_seen(&ring, done)) {
            job *self = io_uring_cqe_get_data(done);
            CHECK(self && done->res == (self->step == WRITE ? (int)shape.size : 0));
            self->step = self->step == UNLINK ? OPEN : self->step + 1;
            in_flight -= !start_step(self);
        }
    }
}

void run_create(void)
{
    (variant_is("ring") ? run_on_ring : run_blocking)();
}
