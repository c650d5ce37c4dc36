/*
 * glibc reserves 64 MiB of address space for each thread's malloc arena. A thread for which that fails does not share
 * another's. It tries again in every malloc and then maps a page for that one block, which is a hundred times slower.
 */
#include "os/arenas.h"

#include "base/util.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

enum {
    LIMIT_BYTES_PER_ARENA = 256 << 20, /* So the arenas reserve at most a quarter of the limit. */
    DEFAULT_ARENAS_PER_CPU = 8,
};

void gyre__arenas_fit_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY || getenv("MALLOC_ARENA_MAX"))
        return;
    uint64_t arenas = gyre__max(limit.rlim_cur / LIMIT_BYTES_PER_ARENA, 1);
    if (arenas < DEFAULT_ARENAS_PER_CPU * (uint64_t)get_nprocs())
        mallopt(M_ARENA_MAX, (int)arenas);
}
