/* What the machine gives two cores that share nothing: a thread, a ring and a file for each. */
#include "bench/bare/workloads.h"

#include "bench/shared/files.h"

#include <liburing.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *read_until_deadline(void *cpu)
{
    struct io_uring ring;
    pin_thread(*(uint64_t *)cpu);
    MUST(io_uring_queue_init(1, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN));
    int file = open_private_block();
    void *block = allocate_block();
    uintptr_t count = 0;
    for (; count % 64 != 0 || now_ns() < slice.deadline_ns; count++) {
        struct io_uring_cqe *done;
        io_uring_prep_read(io_uring_get_sqe(&ring), file, block, (unsigned)shape.block, 0);
        io_uring_submit_and_wait(&ring, 1);
        CHECK(io_uring_peek_cqe(&ring, &done) == 0 && done->res == (int)shape.block);
        CHECK(pattern_matches(block, shape.block, 0));
        io_uring_cqe_seen(&ring, done);
    }
    free(block);
    close(file);
    io_uring_queue_exit(&ring);
    return (void *)count;
}

void run_scale(void)
{
    pthread_t threads[2];
    CHECK(shape.count <= 2);
    pattern_at(0); /* Its first use fills it in. */
    uint64_t count = shape.count;
    for (uint64_t i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, read_until_deadline, i ? &shape.load_cpu : &shape.server_cpu) == 0);
    for (uint64_t i = 0; i < count; i++) {
        void *done = NULL;
        pthread_join(threads[i], &done);
        slice.operations += (uintptr_t)done;
    }
}
