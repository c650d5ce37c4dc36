#include "memory/spares.h"

#include "base/checkers.h"
#include "base/free.h"

#include <malloc.h>
#include <string.h>

enum {
    MIN_BYTES = 1 << GYRE__SPARE_MIN_SHIFT,
#ifdef GYRE__CHECKED
    LIMIT_BYTES = 0, /* Reuse would hide a stale pointer. */
#else
    LIMIT_BYTES = (1 << GYRE__SPARE_MAX_SHIFT) - 1,
#endif
};

/* The start of a block while it is kept. */
typedef struct spare {
    gyre__link link;
    size_t size;
    unsigned trims; /* The count of trims at the time when the block was freed. */
} spare;

static size_t class_bytes(size_t size_class)
{
    size_t power = (size_t)MIN_BYTES << size_class / GYRE__SPARE_STEPS;
    return power + power / GYRE__SPARE_STEPS * (size_class % GYRE__SPARE_STEPS);
}

/* @return The largest class of at most `size` bytes. `size` must be at least MIN_BYTES. */
static size_t class_within(size_t size)
{
    unsigned shift = 63 - (unsigned)__builtin_clzll(size);
    size_t step = (size * GYRE__SPARE_STEPS >> shift) - GYRE__SPARE_STEPS;
    return (size_t)(shift - GYRE__SPARE_MIN_SHIFT) * GYRE__SPARE_STEPS + step;
}

static spare *take(gyre__spares *spares, gyre__link *link)
{
    spare *self = GYRE__OWNER(link, spare, link);
    gyre__unlink(link);
    spares->bytes -= self->size;
    return self;
}

void gyre__spares_init(gyre__spares *spares)
{
    *spares = (gyre__spares){0};
    for (size_t i = 0; i < GYRE__SPARE_CLASSES; i++)
        gyre__list_init(&spares->by_class[i]);
}

void gyre__spares_free(gyre__spares *spares)
{
    for (size_t i = 0; i < GYRE__SPARE_CLASSES; i++)
        GYRE__EACH (link, &spares->by_class[i])
            free(take(spares, link));
}

void *gyre__spares_resize(gyre__spares *spares, void *block, size_t size)
{
    if (!spares || size <= MIN_BYTES || size > gyre__min(class_bytes(GYRE__SPARE_CLASSES - 1), LIMIT_BYTES))
        return realloc(block, size);
    size_t size_class = class_within(size - 1) + 1, old_bytes = malloc_usable_size(block);
    gyre__link *link = gyre__list_first(&spares->by_class[size_class]);
    if (!link || old_bytes >= size)
        return realloc(block, class_bytes(size_class));
    void *reused = take(spares, link);
    if (block)
        memcpy(reused, block, old_bytes);
    gyre__spares_give(spares, block);
    return reused;
}

void gyre__spares_give(gyre__spares *spares, void *block)
{
    if (!block)
        return;
    size_t size = malloc_usable_size(block);
    if (!spares || size < MIN_BYTES || spares->bytes + size > LIMIT_BYTES) {
        gyre__free(block, size);
        return;
    }
    spare *self = block;
    *self = (spare){.size = size, .trims = spares->trims};
    gyre__link_after(&spares->by_class[class_within(size)], &self->link);
    spares->bytes += size;
}

void gyre__spares_trim(gyre__spares *spares)
{
    for (size_t i = 0; i < GYRE__SPARE_CLASSES; i++)
        GYRE__EACH (link, &spares->by_class[i])
            if (GYRE__OWNER(link, spare, link)->trims != spares->trims)
                free(take(spares, link));
    spares->trims++;
}
