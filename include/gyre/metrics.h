/* Metrics in Prometheus's text format, for a group's loops, the pool and HTTP requests. Link with libgyre-web. */
#ifndef GYRE_METRICS_H
#define GYRE_METRICS_H

#include <gyre/group.h>
#include <gyre/http_router.h>

GYRE_BEGIN_DECLS

#define GYRE_METRICS_SCRAPE_LIMIT 64

typedef struct gyre_metrics gyre_metrics;

/**
 * Creates the metrics of a group. `routes` is the array that its router was created from, or NULL. It is borrowed, and
 * its patterns are the only labels, so no request can add a series. If routers are nested, give the outermost array.
 */
GYRE_MUST_USE int gyre_metrics_create(gyre_group *group, const gyre_http_route *routes, gyre_metrics **metrics);

/** Frees the metrics, once the group has run. `metrics` may be NULL. */
void gyre_metrics_destroy(gyre_metrics *metrics);

/** Counts a request when it ends, with the time from this call. Call it on a core, before you handle the request. */
void gyre_metrics_observe(gyre_metrics *metrics, gyre_http_request *request);

/**
 * A handler that responds with the metrics. Each page is written on a short-lived thread, and past
 * GYRE_METRICS_SCRAPE_LIMIT at once the response is 503. Cache-Control is "no-store" unless one was added.
 */
void gyre_metrics_serve(void *metrics, gyre_http_request *request);

GYRE_END_DECLS

#endif
