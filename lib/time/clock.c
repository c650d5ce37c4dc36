#include "time/clock.h"

#include "base/util.h"

#include <time.h>

static _Thread_local uint64_t virtual_now_ns __attribute__((tls_model("initial-exec"))); /* 0 while time is real. */
static _Thread_local unsigned loop_count;

uint64_t gyre__real_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * GYRE_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t gyre_now_ns(void)
{
    return virtual_now_ns ? virtual_now_ns : gyre__real_now_ns();
}

int gyre__clock_attach(bool virtual_time)
{
    if (virtual_now_ns || (virtual_time && loop_count > 0))
        return -EBUSY;
    loop_count++;
    virtual_now_ns = virtual_time ? gyre__real_now_ns() : 0;
    return 0;
}

void gyre__clock_detach(void)
{
    loop_count--;
    virtual_now_ns = 0;
}

void gyre__clock_forget(void)
{
    loop_count = 0;
    virtual_now_ns = 0;
}

void gyre__clock_advance(uint64_t duration_ns)
{
    virtual_now_ns += duration_ns;
}
