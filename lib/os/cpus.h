/* Which CPUs the process may use, and pinning a thread to one. */
#ifndef GYRE_OS_CPUS_H
#define GYRE_OS_CPUS_H

#include <sched.h>

/** The calling thread's CPUs, as they were before gyre pinned it. Threads and children that it starts get these. */
int gyre__cpus_allowed(cpu_set_t *cpus);

int gyre__cpu_pin(int cpu);
void gyre__cpu_unpin(void);

/** @return How many CPUs the tightest cgroup quota amounts to, rounded up, or UINT_MAX if there is none. */
unsigned gyre__cpu_quota(void);

#endif
