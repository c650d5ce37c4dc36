/*
 * The slab's pages. They are mapped a chunk at a time, and each is aligned to its size, so an object's address gives
 * its page.
 */
#include "memory/slab.h"

#include "base/free.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum {
    CACHE_LINE_BYTES = 64,
    PAGE_BYTES = 4 * GYRE__SLAB_MAX_BYTES,
    CHUNK_PAGES = 32,
    CHUNK_BYTES = CHUNK_PAGES * PAGE_BYTES, /* One huge page. */
    /* A slab this large no longer fits in the TLB, and can afford to round up to huge pages. */
    HUGE_SLAB_BYTES = 8 << 20,
    SLICE_PAGES = 64,
    SLICE_OBJECTS = 8192,
};

typedef struct chunk {
    gyre__link link;
    char *memory;
    uint64_t generation; /* The last generation of the slab that used this chunk before. */
    uint32_t resident;   /* A bit for each page. */
    bool huge;
} chunk;

/* The first cache line of a page. */
typedef struct page {
    gyre__link link;
    chunk *chunk;
    gyre__slab_object *sorted;
    size_t sorted_count, capacity;
} page;

typedef struct large_object {
    gyre__link link;
    size_t size;
    max_align_t data[];
} large_object;

/* The chunks of slabs that have been freed. They hold no memory, but stay mapped and go to later slabs. */
static gyre__list spare_chunks = {&spare_chunks, &spare_chunks};
static pthread_mutex_t spare_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_spares(void)
{
    pthread_mutex_lock(&spare_mutex);
}

static void unlock_spares(void)
{
    pthread_mutex_unlock(&spare_mutex);
}

static void watch_forks(void)
{
    pthread_atfork(lock_spares, unlock_spares, unlock_spares);
}

void gyre__slab_init(gyre__slab *slab)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *slab = (gyre__slab){0};
    for (size_t i = 0; i < GYRE__SLAB_CLASSES; i++)
        gyre__list_init(&slab->classes[i].pages);
    gyre__list_init(&slab->empty_pages);
    gyre__list_init(&slab->open_chunks);
    gyre__list_init(&slab->full_chunks);
    gyre__list_init(&slab->large_objects);
}

void gyre__slab_free(gyre__slab *slab)
{
    GYRE__EACH (link, &slab->large_objects)
        free(link);
    gyre__list_append(&slab->open_chunks, &slab->full_chunks);
    GYRE__EACH (link, &slab->open_chunks) {
        chunk *self = GYRE__OWNER(link, chunk, link);
        /* Memory that the process has locked cannot be given back. */
        if (madvise(self->memory, CHUNK_BYTES, MADV_DONTNEED) < 0)
            memset(self->memory, 0, CHUNK_BYTES);
        self->resident = 0;
        self->generation = slab->generation;
    }
    lock_spares();
    gyre__list_append(&spare_chunks, &slab->open_chunks);
    unlock_spares();
}

/* Mappings are placed downwards, so keeping the upper part lets neighbouring chunks merge into one mapping. */
static char *map_chunk(void)
{
    char *mapped = mmap(NULL, (size_t)2 * CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t excess_bytes = (uintptr_t)mapped % CHUNK_BYTES;
    char *memory = mapped + CHUNK_BYTES - excess_bytes;
    munmap(mapped, CHUNK_BYTES - excess_bytes);
    if (excess_bytes > 0)
        munmap(memory + CHUNK_BYTES, excess_bytes);
    return memory;
}

static bool add_chunk(gyre__slab *slab)
{
    lock_spares();
    gyre__link *spare = gyre__list_pop(&spare_chunks);
    unlock_spares();
    chunk *self = spare ? GYRE__OWNER(spare, chunk, link) : calloc(1, sizeof *self);
    if (spare || (self && (self->memory = map_chunk()))) {
        slab->generation = gyre__max(slab->generation, self->generation);
        gyre__list_push(&slab->open_chunks, &self->link);
        return true;
    }
    free(self);
    return false;
}

static void set_huge(chunk *self, bool huge)
{
    madvise(self->memory, CHUNK_BYTES, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    self->huge = huge;
}

static page *take_page(gyre__slab *slab)
{
    if (!gyre__list_empty(&slab->empty_pages)) {
        slab->empty_bytes -= PAGE_BYTES;
        return GYRE__OWNER(gyre__list_pop(&slab->empty_pages), page, link);
    }
    if (gyre__list_empty(&slab->open_chunks) && !add_chunk(slab))
        return NULL;
    chunk *owner = GYRE__OWNER(slab->open_chunks.next, chunk, link);
    if (owner->resident == 0)
        set_huge(owner, slab->resident_bytes >= HUGE_SLAB_BYTES);
    size_t index = (size_t)__builtin_ctz(~owner->resident);
    owner->resident |= 1U << index;
    if (owner->resident == UINT32_MAX)
        gyre__list_push(&slab->full_chunks, gyre__list_pop(&slab->open_chunks));
    slab->resident_bytes += PAGE_BYTES;
    page *self = (void *)(owner->memory + index * PAGE_BYTES);
    self->chunk = owner;
    return self;
}

/*
 * The chunk stops using huge pages, or the kernel would fill the released page again. A partly used chunk goes to the
 * front of the list, so that its gaps are reused first.
 */
static void release_page(gyre__slab *slab, page *self)
{
    chunk *owner = self->chunk;
    owner->resident &= ~(1U << ((char *)self - owner->memory) / PAGE_BYTES);
    if (owner->huge)
        set_huge(owner, false);
    gyre__unlink(&owner->link);
    if (owner->resident == 0) {
        gyre__list_push(&slab->open_chunks, &owner->link);
        madvise(owner->memory, CHUNK_BYTES, MADV_DONTNEED);
    } else {
        gyre__link_after(&slab->open_chunks, &owner->link);
        madvise(self, PAGE_BYTES, MADV_DONTNEED);
    }
    slab->empty_bytes -= PAGE_BYTES;
    slab->resident_bytes -= PAGE_BYTES;
}

/*
 * Objects are cut from a page's end, so that an object the size of a cache line lies within one line. The first page of
 * each size leaves a different gap there, or the busiest objects of all sizes would compete for the same cache sets.
 */
static bool start_page(gyre__slab *slab, size_t size_class)
{
    page *self = take_page(slab);
    if (!self)
        return false;
    size_t gap_bytes = slab->classes[size_class].uncut_end ? 0 : size_class * 7 % 64 * CACHE_LINE_BYTES;
    size_t capacity = (PAGE_BYTES - CACHE_LINE_BYTES - gap_bytes) / gyre__slab_class_bytes(size_class);
    *self = (page){.chunk = self->chunk, .capacity = capacity};
    slab->classes[size_class].uncut_end = (char *)self + PAGE_BYTES - gap_bytes;
    slab->classes[size_class].uncut_count = capacity;
    return true;
}

static void *reuse_sorted(gyre__slab *slab, size_t size_class, page *self)
{
    size_t size = gyre__slab_class_bytes(size_class);
    gyre__slab_object *first = self->sorted;
    slab->unsorted[size_class] = first->next;
    slab->unsorted_bytes += (self->sorted_count - 1) * size;
    slab->sorted_bytes -= self->sorted_count * size;
    self->sorted = NULL;
    self->sorted_count = 0;
    return first;
}

void *gyre__slab_refill(gyre__slab *slab, size_t size_class)
{
    gyre__link *partly_used = gyre__list_pop(&slab->classes[size_class].pages);
    if (partly_used)
        return reuse_sorted(slab, size_class, GYRE__OWNER(partly_used, page, link));
    if (slab->classes[size_class].uncut_count == 0 && !start_page(slab, size_class))
        return NULL;
    slab->classes[size_class].uncut_count--;
    return slab->classes[size_class].uncut_end -= gyre__slab_class_bytes(size_class);
}

static void sort_one(gyre__slab *slab, size_t size_class)
{
    size_t size = gyre__slab_class_bytes(size_class);
    gyre__slab_object *object = gyre__slab_take_small(slab, size);
    page *self = (void *)((char *)object - (uintptr_t)object % PAGE_BYTES);
    object->next = self->sorted;
    self->sorted = object;
    slab->sorted_bytes += size;
    slab->bytes_to_sort -= gyre__min(size, slab->bytes_to_sort);
    if (self->sorted_count++ == 0)
        gyre__list_push(&slab->classes[size_class].pages, &self->link);
    if (self->sorted_count < self->capacity)
        return;
    gyre__unlink(&self->link);
    gyre__list_push(&slab->empty_pages, &self->link);
    slab->sorted_bytes -= self->capacity * size;
    slab->empty_bytes += PAGE_BYTES;
}

/* Objects are freed between slices too, so a trim sorts only as much as was free when it began. */
static bool sort_slice(gyre__slab *slab)
{
    size_t count = 0;
    for (size_t size_class = 0; size_class < GYRE__SLAB_CLASSES; size_class++)
        for (; slab->unsorted[size_class] && count < SLICE_OBJECTS; count++)
            sort_one(slab, size_class);
    if (slab->unsorted_bytes == 0)
        slab->bytes_to_sort = 0;
    return slab->bytes_to_sort == 0;
}

bool gyre__slab_trim(gyre__slab *slab)
{
    if (slab->bytes_to_sort > 0)
        return sort_slice(slab);
    for (int i = 0; i < SLICE_PAGES && !gyre__list_empty(&slab->empty_pages); i++)
        release_page(slab, GYRE__OWNER(gyre__list_pop(&slab->empty_pages), page, link));
    if (!gyre__list_empty(&slab->empty_pages))
        return false;
    slab->bytes_to_sort = slab->unsorted_bytes;
    return slab->bytes_to_sort == 0;
}

void *gyre__slab_take_large(gyre__slab *slab, size_t size)
{
    large_object *self = size <= PTRDIFF_MAX - sizeof *self ? malloc(sizeof *self + size) : NULL;
    if (!self)
        return NULL;
    self->size = size;
    gyre__list_push(&slab->large_objects, &self->link);
    slab->count++;
    slab->large_bytes += size;
    return self->data;
}

void gyre__slab_give_large(gyre__slab *slab, void *object, size_t size)
{
    large_object *self = GYRE__OWNER(object, large_object, data);
    assert(gyre__slab_class(size) == gyre__slab_class(self->size));
    gyre__unlink(&self->link);
    slab->count--;
    slab->large_bytes -= self->size;
    gyre__free(self, self->size);
}
