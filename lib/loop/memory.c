/* The public calls for a loop's memory. */
#include "loop/loop.h"

#include <gyre/memory.h>

typedef struct allocation {
    size_t size;
    max_align_t data[];
} allocation;

void *gyre_memory_alloc(gyre_loop *loop, size_t size)
{
    if (gyre__loop_check(loop) < 0 || size > PTRDIFF_MAX)
        return NULL;
    allocation *self = gyre__take(loop, sizeof *self + size);
    if (!self)
        return NULL;
    self->size = sizeof *self + size;
    loop->allocations++;
    return self->data;
}

void *gyre_memory_alloc_zeroed(gyre_loop *loop, size_t size)
{
    void *memory = gyre_memory_alloc(loop, size);
    return memory ? memset(memory, 0, size) : NULL;
}

size_t gyre_memory_size(const void *memory)
{
    return memory ? GYRE__OWNER(memory, allocation, data)->size - sizeof(allocation) : 0;
}

void gyre_memory_free(gyre_loop *loop, const void *memory)
{
    if (!memory || gyre__loop_check(loop) < 0)
        return;
    allocation *self = GYRE__OWNER(memory, allocation, data);
    loop->allocations--;
    gyre__give(loop, self, self->size);
}

static gyre__spares *spares_of_this_thread(void)
{
    gyre_loop *loop = gyre__running_loop();
    return loop ? &loop->spares : NULL;
}

void *gyre_heap_resize(void *memory, size_t size)
{
    return gyre__spares_resize(spares_of_this_thread(), memory, size ?: 1);
}

void gyre_heap_free(void *memory)
{
    gyre__spares_give(spares_of_this_thread(), memory);
}
