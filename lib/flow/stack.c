/*
 * Stacks are mapped a block at a time, so that they take few of the process's mappings in whatever order they are
 * freed. Below each stack is a guard of the same size, so a frame that would fit on a stack cannot step over the guard.
 */
#include "flow/stack.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102 /* Linux 6.13 */
#endif

enum {
    BLOCK_STACKS = 64,
    ALWAYS_WARM = 64,
    TRIM_SLICE_STACKS = 64,
    TRIM_PAUSE_MS = 1000,
    DEFAULT_MAX_MAP_COUNT = 65530,
    PROTECTED_FIRST = 2048,
    /* Stacks start at different places in their pages, or their busiest bytes would compete for the same cache sets. */
    STAGGER_BYTES = 64,
    STAGGER_STEPS = 32,
    RUNNING_ON_VALGRIND = 0x1001, /* The number of a client request. */
};

typedef struct gyre__stack_block {
    gyre__link link;
    char *memory;
    uint64_t taken, guarded; /* A bit for each stack. */
    long protected_count;
} block;

/*
 * The guards that mprotect() has made in this process, and the most that it may make. Each splits a mapping in three.
 */
static atomic_long protections;
static long protection_limit;

static void count_protections(void)
{
    char text[32] = "";
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    long mappings = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : DEFAULT_MAX_MAP_COUNT;
    if (file)
        fclose(file);
    protection_limit = (mappings - mappings / 8) / 2;
}

static int protect(block *self, char *guard, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_protections);
    if (protections++ >= protection_limit || mprotect(guard, size, PROT_NONE) < 0) {
        protections--;
        return -ENOBUFS;
    }
    self->protected_count++;
    return 0;
}

/*
 * A guard marker lives in the page table and splits no mapping. Older kernels and locked memory refuse it. gdb's gcore
 * drops the contents of a mapping that has one, so the first stacks of a process do without.
 */
static int install_guard(gyre__stacks *stacks, block *self, char *guard)
{
    if (stacks->guard_markers && protections < PROTECTED_FIRST && protect(self, guard, stacks->stack_bytes) == 0)
        return 0;
    if (stacks->guard_markers) {
        int status = gyre__errno(madvise(guard, stacks->stack_bytes, MADV_GUARD_INSTALL));
        if (status == 0 || status == -ENOMEM)
            return status;
        stacks->guard_markers = false;
    }
    return protect(self, guard, stacks->stack_bytes);
}

static size_t block_bytes(const gyre__stacks *stacks)
{
    return 2 * stacks->stack_bytes * BLOCK_STACKS;
}

static int add_block(gyre__stacks *stacks)
{
    block *self = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->memory = mmap(NULL, block_bytes(stacks), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (self->memory == MAP_FAILED) {
        free(self);
        return -ENOMEM;
    }
    madvise(self->memory, block_bytes(stacks), MADV_NOHUGEPAGE);
    gyre__list_push(&stacks->open_blocks, &self->link);
    return 0;
}

static void free_block(const gyre__stacks *stacks, block *self)
{
    munmap(self->memory, block_bytes(stacks));
    protections -= self->protected_count;
    free(self);
}

static int take_cold(gyre__stacks *stacks, gyre__stack **out)
{
    if (gyre__list_empty(&stacks->open_blocks) && add_block(stacks) < 0)
        return -ENOMEM;
    block *self = GYRE__OWNER(stacks->open_blocks.next, block, link);
    size_t index = (size_t)__builtin_ctzll(~self->taken);
    uint64_t bit = UINT64_C(1) << index;
    char *bottom = self->memory + (2 * index + 1) * stacks->stack_bytes;
    int status = self->guarded & bit ? 0 : install_guard(stacks, self, bottom - stacks->stack_bytes);
    if (status < 0)
        return status;
    self->guarded |= bit;
    self->taken |= bit;
    if (self->taken == UINT64_MAX)
        gyre__list_push(&stacks->full_blocks, gyre__list_pop(&stacks->open_blocks));
    *out = (gyre__stack *)(void *)(bottom + stacks->stack_bytes - index % STAGGER_STEPS * STAGGER_BYTES) - 1;
    **out = (gyre__stack){.block = self, .bottom = bottom};
    (*out)->valgrind_id = gyre__valgrind(GYRE__VALGRIND_STACK_REGISTER, (uintptr_t)bottom, (uintptr_t)*out);
    return 0;
}

/* A block with a free stack moves to the front, so that existing guards are reused before new ones are made. */
static void give_cold(gyre__stacks *stacks, gyre__stack *stack)
{
    block *self = stack->block;
    gyre__valgrind(GYRE__VALGRIND_STACK_DEREGISTER, stack->valgrind_id, 0);
    self->taken &= ~(UINT64_C(1) << (size_t)(stack->bottom - self->memory) / (2 * stacks->stack_bytes));
    gyre__unlink(&self->link);
    if (self->taken == 0) {
        free_block(stacks, self);
        return;
    }
    madvise(stack->bottom, stacks->stack_bytes, MADV_DONTNEED);
    gyre__link_after(&stacks->open_blocks, &self->link);
}

int gyre__stack_take(gyre__stacks *stacks, gyre__stack **out)
{
    gyre__link *warm = gyre__list_last(&stacks->warm);
    if (warm) {
        gyre__unlink(warm);
        stacks->idle_count = gyre__min(stacks->idle_count, --stacks->warm_count);
        *out = GYRE__OWNER(warm, gyre__stack, link);
    }
    int status = warm ? 0 : take_cold(stacks, out);
    stacks->taken_count += status == 0;
    return status;
}

static void trim(gyre_loop *loop, gyre__timer *timer);

static void trim_later(gyre__stacks *stacks)
{
    if (stacks->warm_count <= ALWAYS_WARM || gyre__linked(&stacks->trimming.link))
        return;
    stacks->idle_count = stacks->warm_count;
    gyre__timer_start(stacks->loop, &stacks->trimming, gyre__deadline_after(TRIM_PAUSE_MS * GYRE_MILLISECOND), trim);
}

/*
 * Only stacks that went unused for a whole interval are freed, so recurring bursts still find theirs. Each turn frees
 * only a few, so that the loop is not blocked.
 */
static void trim(gyre_loop *loop, gyre__timer *timer)
{
    gyre__stacks *stacks = GYRE__OWNER(timer, gyre__stacks, trimming);
    for (int i = 0; i < TRIM_SLICE_STACKS; i++) {
        if (stacks->idle_count <= ALWAYS_WARM) {
            trim_later(stacks);
            return;
        }
        gyre__stack *oldest = GYRE__OWNER(gyre__list_pop(&stacks->warm), gyre__stack, link);
        stacks->warm_count--;
        stacks->idle_count--;
        give_cold(stacks, oldest);
    }
    gyre__timer_start(loop, timer, gyre_now_ns(), trim);
}

void gyre__stack_give(gyre__stacks *stacks, gyre__stack *stack)
{
    stacks->taken_count--;
    gyre__list_push(&stacks->warm, &stack->link);
    stacks->warm_count++;
    trim_later(stacks);
}

void gyre__stacks_init(gyre__stacks *stacks, gyre_loop *loop, size_t stack_bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    *stacks = (gyre__stacks){
        .loop = loop,
        .stack_bytes = (stack_bytes + page_bytes - 1) / page_bytes * page_bytes,
        /* Valgrind aborts past 500 pages of guard markers, and each stack has 64 by default. */
        .guard_markers = gyre__ring_has(loop->ring, GYRE__GUARD_PAGES) && !gyre__valgrind(RUNNING_ON_VALGRIND, 0, 0),
    };
    gyre__list_init(&stacks->warm);
    gyre__list_init(&stacks->open_blocks);
    gyre__list_init(&stacks->full_blocks);
}

void gyre__stacks_free(gyre__stacks *stacks)
{
    gyre__timer_stop(stacks->loop, &stacks->trimming);
    GYRE__EACH (link, &stacks->warm)
        gyre__valgrind(GYRE__VALGRIND_STACK_DEREGISTER, GYRE__OWNER(link, gyre__stack, link)->valgrind_id, 0);
    gyre__list_append(&stacks->open_blocks, &stacks->full_blocks);
    GYRE__EACH (link, &stacks->open_blocks)
        free_block(stacks, GYRE__OWNER(link, block, link));
}
