/*
 * bench-stacks: the floor for the memory of waiting fibers. A C stack cannot move, since its variables have addresses,
 * and a guard keeps it from sharing a page. So each stack holds one return address here, and nothing else exists.
 */
#include "bench/shared/workload.h"

#include <sys/mman.h>
#include <unistd.h>

static void run_park(void)
{
    static bool parked;
    slice.operations = shape.count;
    if (parked)
        return;
    parked = true;
    /* The page below each stack is left for its guard, which takes no resident memory. */
    size_t stride_bytes = 2 * (size_t)getpagesize(), size = shape.count * stride_bytes;
    char *stacks = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(stacks != MAP_FAILED);
    madvise(stacks, size, MADV_NOHUGEPAGE);
    for (size_t top = stride_bytes; top <= size; top += stride_bytes)
        ((void *volatile *)(void *)(stacks + top))[-1] = __builtin_return_address(0);
}

const workload workloads[] = {{"park", NULL, run_park}, {0}};
