/*
 * The pool's queue: a ring of pointers with one writer at a time and any number of readers.
 *
 * A job belongs to whoever swaps it out of its slot, be that a thread of the pool or the loop that cancels it. So a
 * reader may be preempted at any point, for any time, and nobody waits for it.
 */
#ifndef GYRE_POOL_QUEUE_H
#define GYRE_POOL_QUEUE_H

#include <gyre/pool.h>

#include <stdalign.h>
#include <stdatomic.h>

enum {
    GYRE__APART_BYTES = 128, /* Processors fetch cache lines in pairs. */
    GYRE__REWIND_SLOTS = 512,
    GYRE__PREFETCH_SLOTS = 16,
    GYRE__PREFETCH_JOBS = 8,
};

typedef _Atomic(void *) gyre__slot;

/** Zeroed, it is empty. Positions only grow. */
typedef struct gyre__job_queue {
    alignas(GYRE__APART_BYTES) _Atomic uint64_t head;
    alignas(GYRE__APART_BYTES) _Atomic uint64_t tail;
    /* The writer's private copies of `tail` and `head`, whose cache lines the readers keep pulling away. */
    alignas(GYRE__APART_BYTES) uint64_t known_tail, known_head;
    alignas(GYRE__APART_BYTES) gyre__slot slots[GYRE_POOL_QUEUE_LIMIT];
} gyre__job_queue;

static inline bool gyre__jobs_wait(const gyre__job_queue *queue)
{
    return atomic_load(&queue->head) < atomic_load(&queue->tail);
}

/* An empty queue starts over at its first slot, so that only as many pages are touched as a backlog needs. */
static inline uint64_t gyre__jobs_next_position(gyre__job_queue *queue)
{
    uint64_t tail = queue->known_tail;
    if (tail % GYRE__REWIND_SLOTS != 0 && tail - queue->known_head < GYRE_POOL_QUEUE_LIMIT)
        return tail;
    queue->known_head = atomic_load(&queue->head);
    if (queue->known_head == tail) {
        tail = queue->known_head = tail - tail % GYRE_POOL_QUEUE_LIMIT + GYRE_POOL_QUEUE_LIMIT;
        atomic_store(&queue->head, tail);
    }
    return tail;
}

/** Adds a job, unless the queue is full. Its slot is noted in `slot` before anyone can take it. */
static inline bool gyre__jobs_add(gyre__job_queue *queue, void *job, gyre__slot **slot)
{
    for (uint64_t at = gyre__jobs_next_position(queue); at - queue->known_head < GYRE_POOL_QUEUE_LIMIT; at++) {
        *slot = &queue->slots[at % GYRE_POOL_QUEUE_LIMIT];
        /* A reader that claimed this slot on the previous pass may not have emptied it yet. */
        if (atomic_load_explicit(*slot, memory_order_relaxed))
            continue;
        atomic_store_explicit(*slot, job, memory_order_release);
        queue->known_tail = at + 1;
        atomic_store(&queue->tail, at + 1);
        __builtin_prefetch(&queue->slots[(at + GYRE__PREFETCH_SLOTS) % GYRE_POOL_QUEUE_LIMIT], 1);
        return true;
    }
    return false;
}

static inline void gyre__jobs_prefetch(gyre__job_queue *queue, uint64_t position)
{
    __builtin_prefetch(atomic_load_explicit(&queue->slots[position % GYRE_POOL_QUEUE_LIMIT], memory_order_relaxed), 1);
}

/** @return The oldest job, or NULL. `known_tail` is the reader's private copy, which saves reading the shared one. */
static inline void *gyre__jobs_take(gyre__job_queue *queue, uint64_t *known_tail)
{
    for (;;) {
        uint64_t head = atomic_load(&queue->head);
        if (head >= *known_tail)
            *known_tail = atomic_load(&queue->tail);
        if (head >= *known_tail)
            return NULL;
        if (!atomic_compare_exchange_weak(&queue->head, &head, head + 1))
            continue;
        if (head + GYRE__PREFETCH_JOBS < *known_tail)
            gyre__jobs_prefetch(queue, head + GYRE__PREFETCH_JOBS);
        void *job = atomic_exchange(&queue->slots[head % GYRE_POOL_QUEUE_LIMIT], NULL);
        if (job)
            return job;
    }
}

/** @return Whether the job was still queued. */
static inline bool gyre__jobs_withdraw(gyre__slot *slot, void *job)
{
    return atomic_compare_exchange_strong(slot, &job, NULL);
}

#endif
