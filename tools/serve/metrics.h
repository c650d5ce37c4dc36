/* The statistics of every loop and of the pool, in Prometheus's text format. */
#ifndef GYRE_SERVE_METRICS_H
#define GYRE_SERVE_METRICS_H

#include <gyre/result.h>

/** A pool job that takes a gyre_group. The result owns `count` bytes at `data`. */
gyre_result metrics_render(void *group);

#endif
