/* USDT probes for perf and bpftrace. Each is one no-op until a tracer attaches. They need systemtap-sdt-dev to build.
 */
#ifndef GYRE_BASE_PROBE_H
#define GYRE_BASE_PROBE_H

#if __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#define GYRE__PROBE(name, first, second) DTRACE_PROBE2(gyre, name, first, second)
#else
#define GYRE__PROBE(name, first, second) ((void)0)
#endif

#endif
