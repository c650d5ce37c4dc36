/* The floor for taking turns among fibers: a write to the top of each stack, with no switch and no queue. */
#include "bench/bare/workloads.h"

#include <sys/mman.h>

enum {
    SPACING_BYTES = 512 << 10, /* A stack and its guard. */
    LINE_BYTES = 64,
    STAGGER_STEPS = 32,
};

static volatile char *stacks;

static void touch_each(void)
{
    for (uint64_t i = 0; i < shape.count; i++)
        stacks[(i + 1) * SPACING_BYTES - (i % STAGGER_STEPS + 1) * LINE_BYTES]++;
}

void set_up_stacks(void)
{
    pin_thread(shape.server_cpu);
    size_t size = shape.count * SPACING_BYTES;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, size, MADV_NOHUGEPAGE);
    stacks = pages;
    touch_each();
}

void run_stacks(void)
{
    for (; slice.operations == 0 || now_ns() < slice.deadline_ns; slice.operations += shape.count)
        touch_each();
}
