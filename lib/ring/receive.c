/*
 * The buffers offered to the kernel for receiving.
 *
 * A buffer leaves the ring as soon as it is filled and another takes its place, so whoever holds one starves nobody.
 * The kernel goes through them in order, and few buffers stay in the processor's cache: the ring starts small and
 * grows only when a batch of completions has used it up.
 */
#include "ring/state.h"

#include "base/util.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    GROWTH_STEP = 4
};

static size_t shared_bytes(const gyre__ring *ring)
{
    return ring->receive.entries * sizeof(struct io_uring_buf);
}

static void free_tables(gyre__ring *ring)
{
    if (ring->receive.shared != MAP_FAILED)
        munmap(ring->receive.shared, shared_bytes(ring));
    free(ring->receive.offered);
}

int gyre__receive_open(gyre__ring *ring, unsigned limit)
{
    ring->receive.limit = limit;
    ring->receive.entries = 1U << gyre__log2_up(limit);
    ring->receive.offered = calloc(limit, sizeof(gyre__buffer *));
    /* Shared, so that a fork cannot give this process a copy of the page that the kernel reads. */
    ring->receive.shared = mmap(NULL, shared_bytes(ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)ring->receive.shared,
        .ring_entries = ring->receive.entries,
        .bgid = GYRE__RECEIVE_GROUP,
    };
    int status = -ENOMEM;
    if (ring->receive.offered && ring->receive.shared != MAP_FAILED)
        status = io_uring_register_buf_ring(&ring->uring, &registration, 0);
    if (status < 0)
        free_tables(ring);
    return status;
}

void gyre__receive_close(gyre__ring *ring)
{
    io_uring_unregister_buf_ring(&ring->uring, GYRE__RECEIVE_GROUP);
    free_tables(ring);
}

static void offer(gyre__ring *ring, unsigned id)
{
    gyre__buffer *buffer = ring->receive.offered[id] = gyre__buffer_take(ring->receive.pool, GYRE__RECEIVE_BYTES);
    if (!buffer) {
        ring->receive.missing++;
        return;
    }
    ring->receive.pool->used_bytes -= GYRE__RECEIVE_BYTES;
    io_uring_buf_ring_add(ring->receive.shared, buffer->data, GYRE__RECEIVE_BYTES, (unsigned short)id,
                          (int)ring->receive.entries - 1, 0);
    io_uring_buf_ring_advance(ring->receive.shared, 1);
}

gyre__buffer *gyre__ring_take_buffer(gyre__ring *ring, unsigned flags)
{
    if (!(flags & IORING_CQE_F_BUFFER))
        return NULL;
    unsigned id = flags >> IORING_CQE_BUFFER_SHIFT;
    gyre__buffer *buffer = ring->receive.offered[id];
    ring->receive.pool->used_bytes += GYRE__RECEIVE_BYTES;
    offer(ring, id);
    return buffer;
}

int gyre__ring_offer_more(gyre__ring *ring)
{
    for (unsigned id = 0; ring->receive.missing > 0 && id < ring->receive.count; id++)
        if (!ring->receive.offered[id]) {
            ring->receive.missing--;
            offer(ring, id);
        }
    for (int i = 0; i < GROWTH_STEP && ring->receive.count < ring->receive.limit; i++)
        offer(ring, ring->receive.count++);
    return ring->receive.missing < ring->receive.count ? 0 : -ENOMEM;
}
