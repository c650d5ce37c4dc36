/* The request table, which maps each completion to its request. */
#include "ring/state.h"

#include "base/probe.h"
#include "base/util.h"

#include <assert.h>
#include <stdlib.h>

enum {
    MIN_SLOTS = 256,
    MIN_TRIMMED_SLOTS = 1 << 15,
    MAX_SLOTS = 1 << 25
};

GYRE__RARE static int resize(gyre__ring *ring, uint32_t needed)
{
    if (needed > MAX_SLOTS)
        return -ENOBUFS;
    uint32_t capacity = 1U << gyre__log2_up(gyre__max(needed, MIN_SLOTS));
    gyre__slot *slots = reallocarray(ring->table.slots, capacity + 1, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    ring->table.slots = slots;
    ring->table.capacity = capacity;
    return 0;
}

int gyre__ring_reserve(gyre__ring *ring, unsigned count)
{
    uint32_t needed = ring->table.reserved + count;
    int status = needed > ring->table.capacity ? resize(ring, needed) : 0;
    if (status == 0)
        ring->table.reserved = needed;
    return status;
}

void gyre__ring_unreserve(gyre__ring *ring, unsigned count)
{
    ring->table.reserved -= count;
}

static uint32_t claim_slot(gyre__ring *ring)
{
    uint32_t index = ring->table.first_free;
    if (index) {
        ring->table.first_free = ring->table.slots[index].next_free;
        return index;
    }
    assert(ring->table.used < ring->table.capacity);
    index = ++ring->table.used;
    ring->table.slots[index].generation = 0;
    return index;
}

static void free_slot(gyre__ring *ring, uint32_t index)
{
    gyre__slot *slot = &ring->table.slots[index];
    slot->generation++;
    slot->next_free = ring->table.first_free;
    ring->table.first_free = index;
}

bool gyre__ring_can_trim(const gyre__ring *ring)
{
    return ring->table.used > ring->table.kept + MIN_TRIMMED_SLOTS && ring->table.reserved < ring->table.used / 4;
}

/* A request in flight cannot move, so the table keeps every row up to the last one in use. */
void gyre__ring_trim(gyre__ring *ring)
{
    for (uint32_t index = ring->table.first_free; index; index = ring->table.slots[index].next_free)
        ring->table.slots[index].request = NULL;
    while (ring->table.used > 0 && !ring->table.slots[ring->table.used].request)
        ring->table.used--;
    ring->table.first_free = 0;
    for (uint32_t index = ring->table.used; index > 0; index--)
        if (!ring->table.slots[index].request)
            free_slot(ring, index);
    ring->table.kept = ring->table.used;
    resize(ring, (uint32_t)gyre__max(ring->table.used, ring->table.reserved));
}

static bool may_need_worker(const gyre__sqe *sqe)
{
    const uint64_t opcodes = 1ULL << IORING_OP_READ | 1ULL << IORING_OP_READV | 1ULL << IORING_OP_WRITE |
                             1ULL << IORING_OP_WRITEV | 1ULL << IORING_OP_SPLICE;
    return sqe->flags & IOSQE_ASYNC || (sqe->opcode < 64 && opcodes >> sqe->opcode & 1);
}

void gyre__ring_start(gyre__ring *ring, gyre__request *request, const gyre__sqe *sqe, gyre__complete_fn *complete)
{
    assert(!gyre__request_busy(request));
    uint32_t index = request->slot = claim_slot(ring);
    ring->table.slots[index].complete = complete;
    ring->table.slots[index].request = request;
    ring->table.slots[index].use = may_need_worker(sqe) ? GYRE__SLOT_MAY_NEED_WORKER : GYRE__SLOT_PLAIN;
    ring->counters.requests++;
    ring->for_workers += (sqe->flags & IOSQE_ASYNC) != 0;
#ifdef GYRE__ASAN
    ring->table.slots[index].entry = *sqe;
    gyre__entry_check_memory(sqe);
#else
    if (__builtin_expect(ring->under_valgrind, 0))
        gyre__entry_check_memory(sqe);
#endif

    gyre__sqe *entry = gyre__ring_next_entry(ring);
    *entry = *sqe;
    entry->user_data = gyre__slot_name(ring, index);
}

void gyre__ring_divert(gyre__ring *ring, gyre__request *request, gyre__request *proxy, gyre__complete_fn *on_cancel)
{
    assert(!gyre__request_busy(request));
    request->slot = claim_slot(ring);
    gyre__slot *slot = &ring->table.slots[request->slot];
    slot->complete = on_cancel;
    slot->request = proxy;
    slot->use = GYRE__SLOT_DIVERTED;
}

void gyre__ring_end_diversion(gyre__ring *ring, gyre__request *request)
{
    free_slot(ring, request->slot);
    request->slot = 0;
}

static void dispatch(gyre__ring *ring, const struct io_uring_cqe *cqe)
{
    uint32_t index = (uint32_t)cqe->user_data;
    if (index == 0)
        return;
    assert(cqe->user_data == gyre__slot_name(ring, index));
    gyre__slot slot = ring->table.slots[index];
#ifdef GYRE__ASAN
    gyre__entry_check_memory(&slot.entry);
#endif
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        free_slot(ring, index);
        slot.request->slot = 0;
        ring->counters.requests--;
    }
    /* When the kernel cannot start a worker, as at RLIMIT_NPROC, it cancels the requests that were waiting for one. */
    bool no_worker = cqe->res == -ECANCELED && slot.use == GYRE__SLOT_MAY_NEED_WORKER;
    int result = no_worker ? -ENOMEM : cqe->res;
    GYRE__PROBE(completion, slot.complete, result);
    slot.complete(slot.request, result, no_worker ? cqe->flags | GYRE__NO_WORKER : cqe->flags);
}

void gyre__ring_reap(gyre__ring *ring)
{
    struct io_uring_cq *cq = &ring->uring.cq;
    unsigned head = *cq->khead;
    unsigned tail = io_uring_smp_load_acquire(cq->ktail);
    ring->counters.completions += tail - head;
    for (; head != tail; head++)
        dispatch(ring, &cq->cqes[head & cq->ring_mask]);
    io_uring_smp_store_release(cq->khead, tail);
}
