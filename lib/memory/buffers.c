#include "memory/buffers.h"

#include "base/checkers.h"

#include <sys/mman.h>
#include <unistd.h>

/* Buffers are cut from blocks. Each block is aligned to its size, so a pointer's upper bits identify the block. */
enum {
    BLOCK_ALIGNMENT = 1 << GYRE__BUFFER_MAX_SHIFT,
    BLOCK_MAX_BUFFERS = 256,
    IDLE_LIMIT_BYTES = 16 << 20,
    TRIM_SLICE_BYTES = 4 << 20,
};

/* The `start` of a free buffer that is in a cold list. */
#define COLD UINT32_MAX

typedef struct gyre__buffer_block {
    gyre__link link;
    gyre__entry entry;
    char *memory;
    unsigned shift, count, used;
    gyre__buffer buffers[];
} block;

static uint64_t hash_address(const void *data)
{
    return gyre__hash_number((uintptr_t)data / BLOCK_ALIGNMENT);
}

static size_t block_bytes(const block *self)
{
    return (size_t)self->count << self->shift;
}

static size_t size_index(unsigned shift)
{
    return shift - GYRE__BUFFER_MIN_SHIFT;
}

static void make_cold(gyre__buffers *pool, gyre__buffer *buffer)
{
    buffer->start = COLD;
    gyre__list_push(&pool->cold[size_index(buffer->block->shift)], &buffer->link);
}

GYRE__RARE static void add_block(gyre__buffers *pool, unsigned shift)
{
    unsigned count = (unsigned)gyre__min(BLOCK_ALIGNMENT >> shift, BLOCK_MAX_BUFFERS);
    block *self = malloc(sizeof *self + count * sizeof self->buffers[0]);
    void *memory = NULL;
    if (!self || posix_memalign(&memory, BLOCK_ALIGNMENT, (size_t)count << shift) != 0 ||
        gyre__table_insert(&pool->blocks_by_address, &self->entry, hash_address(memory)) < 0) {
        free(memory);
        free(self);
        return;
    }
    *self = (block){.entry = self->entry, .memory = memory, .shift = shift, .count = count};
    for (size_t i = 0; i < count; i++) {
        self->buffers[i] = (gyre__buffer){.block = self, .data = self->memory + (i << shift), .capacity = 1U << shift};
        make_cold(pool, &self->buffers[i]);
    }
    gyre__kernel_fills(memory, block_bytes(self));
    gyre__poison(memory, block_bytes(self));
    gyre__list_push(&pool->blocks, &self->link);
    pool->block_bytes += block_bytes(self);
    pool->idle_bytes += block_bytes(self);
}

static void free_block(block *self)
{
    free(self->memory);
    free(self);
}

GYRE__RARE static void retire_block(gyre__buffers *pool, block *self)
{
    for (size_t i = 0; i < self->count; i++) {
        gyre__unlink(&self->buffers[i].link);
        pool->warm_bytes -= self->buffers[i].start == COLD ? 0 : self->buffers[i].capacity;
    }
    pool->block_bytes -= block_bytes(self);
    pool->idle_bytes -= block_bytes(self);
    gyre__unlink(&self->link);
    gyre__table_remove(&pool->blocks_by_address, &self->entry);
    free_block(self);
}

void gyre__buffers_init(gyre__buffers *pool)
{
    *pool = (gyre__buffers){0};
    for (size_t i = 0; i < GYRE__BUFFER_SIZES; i++) {
        gyre__list_init(&pool->recent[i]);
        gyre__list_init(&pool->old[i]);
        gyre__list_init(&pool->cold[i]);
    }
    gyre__list_init(&pool->blocks);
}

void gyre__buffers_free(gyre__buffers *pool)
{
    GYRE__EACH (link, &pool->blocks)
        free_block(GYRE__OWNER(link, block, link));
    gyre__table_free(&pool->blocks_by_address);
}

GYRE__RARE static gyre__link *take_unused(gyre__buffers *pool, unsigned shift)
{
    gyre__link *link = gyre__list_pop(&pool->old[size_index(shift)]);
    if (link)
        return link;
    if (gyre__list_empty(&pool->cold[size_index(shift)]))
        add_block(pool, shift);
    link = gyre__list_pop(&pool->cold[size_index(shift)]);
    pool->warm_bytes += link ? (size_t)1 << shift : 0;
    return link;
}

gyre__buffer *gyre__buffer_take(gyre__buffers *pool, size_t size)
{
    unsigned shift = (unsigned)gyre__max(gyre__log2_up(size), GYRE__BUFFER_MIN_SHIFT);
#ifdef GYRE__CHECKED
    /* Unused buffers are taken first, so that a freed one stays poisoned for as long as possible. */
    bool reuses = gyre__list_empty(&pool->cold[size_index(shift)]);
#else
    bool reuses = true;
#endif
    gyre__link *link = reuses ? gyre__list_pop(&pool->recent[size_index(shift)]) : NULL;
    if (!link && !(link = take_unused(pool, shift)))
        return NULL;

    gyre__buffer *buffer = GYRE__OWNER(link, gyre__buffer, link);
    if (buffer->block->used++ == 0)
        pool->idle_bytes -= block_bytes(buffer->block);
    pool->used_bytes += buffer->capacity;
    pool->warm_bytes -= buffer->capacity;
    buffer->references = 1;
    buffer->start = buffer->end = 0;
    gyre__unpoison(buffer->data, buffer->capacity);
    return buffer;
}

void gyre__buffer_release(gyre__buffers *pool, gyre__buffer *buffer)
{
    if (--buffer->references > 0)
        return;
    gyre__poison(buffer->data, buffer->capacity);
    pool->used_bytes -= buffer->capacity;
    pool->warm_bytes += buffer->capacity;
    gyre__list *recent = &pool->recent[size_index(buffer->block->shift)];
#ifdef GYRE__CHECKED
    /* The buffer goes to the back, where it stays poisoned for longest. */
    gyre__list_push(recent, &buffer->link);
#else
    /* The buffer goes to the front, so that it is reused while it is still in the CPU's cache. */
    gyre__link_after(recent, &buffer->link);
#endif
    if (--buffer->block->used > 0)
        return;
    pool->idle_bytes += block_bytes(buffer->block);
    if (pool->idle_bytes > IDLE_LIMIT_BYTES)
        retire_block(pool, buffer->block);
}

/* @return How many bytes were trimmed. */
static size_t trim_buffer(gyre__buffers *pool, gyre__buffer *buffer)
{
    block *owner = buffer->block;
    if (owner->used == 0) {
        size_t size = block_bytes(owner);
        madvise(owner->memory, size, MADV_DONTNEED);
        retire_block(pool, owner);
        return size;
    }
    if (buffer->capacity >= (unsigned)getpagesize())
        madvise(buffer->data, buffer->capacity, MADV_DONTNEED);
    pool->warm_bytes -= buffer->capacity;
    make_cold(pool, buffer);
    return buffer->capacity;
}

bool gyre__buffers_trim(gyre__buffers *pool)
{
    size_t done_bytes = 0;
    for (size_t i = 0; i < GYRE__BUFFER_SIZES; i++)
        while (!gyre__list_empty(&pool->old[i])) {
            if (done_bytes >= TRIM_SLICE_BYTES)
                return false;
            done_bytes += trim_buffer(pool, GYRE__OWNER(gyre__list_pop(&pool->old[i]), gyre__buffer, link));
        }
    for (size_t i = 0; i < GYRE__BUFFER_SIZES; i++)
        gyre__list_append(&pool->old[i], &pool->recent[i]);
    return true;
}

gyre__buffer *gyre__buffer_around(const gyre__buffers *pool, const void *data)
{
    gyre__entry *entry = gyre__table_find(&pool->blocks_by_address, hash_address(data), NULL);
    if (!entry)
        return NULL;
    block *self = GYRE__OWNER(entry, block, entry);
    size_t index = (uintptr_t)data % BLOCK_ALIGNMENT >> self->shift;
    return index < self->count ? &self->buffers[index] : NULL;
}
