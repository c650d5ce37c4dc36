/*
 * A router: it chooses a handler by a request's method, host and path. Link with libgyre-http.
 *
 * A pattern is "[METHOD ][HOST]/PATH":
 *
 *   GET /users/{id}       {id} matches one segment that is not empty. GET also matches HEAD.
 *   /files/{rest...}      {rest...} matches the rest of the path, which may be empty. With no method, all match.
 *   /static/              A slash at the end matches every path below it, so "/" matches every path.
 *   GET /{$}              {$} matches only the slash at the end.
 *   example.com/          A host matches in any letter case and on any port, and wins over patterns without one.
 *
 * If several patterns match, the most specific wins, whatever their order. Two patterns conflict if some request
 * matches both and neither is more specific. A request that matches none gets 404, or 405 with Allow if another method
 * would match. One that lacks only the slash at the end of a pattern is redirected with 307.
 */
#ifndef GYRE_HTTP_ROUTER_H
#define GYRE_HTTP_ROUTER_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

typedef struct gyre_http_router gyre_http_router;

/** A handler that runs before a route's own. It either ends the request or calls gyre_http_next(). */
typedef struct gyre_http_wrapper {
    gyre_http_handler *handler;
    void *arg;
    bool no_fiber; /**< As in a route. */
} gyre_http_wrapper;

/**
 * Zero means the default in every field but the first two. An array of routes or wrappers ends with `{0}`. Name the
 * handler's field, as in `{"GET /", .handler = home}`, or -Wextra warns about the fields that are left out.
 */
typedef struct gyre_http_route {
    const char *pattern;
    gyre_http_handler *handler;
    void *arg;
    bool no_fiber; /**< Calls the handler as a plain callback: it cannot await, and may respond after it returns. */
    uint64_t timeout_ns;               /**< For gyre_http_set_timeout(), with 503: none. */
    const gyre_http_wrapper *wrappers; /**< They run in order, after the router's own. */
} gyre_http_route;

#define GYRE_HTTP_ROUTER_ERROR_BYTES 512

/**
 * Creates a router from copies of the routes. It never changes and belongs to no loop, so servers on all cores can
 * share it. Make it a server's `router`.
 *
 * `wrappers` run for every request, including those that get 307, 404 or 405. It may be NULL, and so may `error`.
 *
 * @return 0, -EINVAL for a malformed route, or -EEXIST for a conflict. `error` then has one line that names the
 *         patterns and the cause.
 */
GYRE_MUST_USE int gyre_http_router_create(const gyre_http_route *routes, const gyre_http_wrapper *wrappers,
                                          char error[GYRE_HTTP_ROUTER_ERROR_BYTES], gyre_http_router **router);

/** Frees a router, once the servers that use it have closed. `router` may be NULL. */
void gyre_http_router_destroy(gyre_http_router *router);

/** Routes a request, from a handler of your own. Its server needs `keep_encoded_slashes`, or "%2F" gets 400. */
void gyre_http_router_serve(void *router, gyre_http_request *request);

/**
 * Passes the request from a wrapper to the next wrapper, or to the route's handler. The wrapper must not use the
 * request afterwards: to see how it ends, call gyre_http_on_end() first.
 *
 * @return 0, or -EINVAL if no wrapper is handling the request.
 */
int gyre_http_next(gyre_http_request *request);

/**
 * Finds what a wildcard of the route's pattern matched. The text is decoded, so it has a slash where the path had "%2F"
 * and can be "../secret": check it before you use it as a file name. It is valid until the request ends.
 *
 * @return The text, or NULL if the pattern has no such wildcard.
 */
const char *gyre_http_param(gyre_http_request *request, const char *name);

/**
 * @return The pattern of the route that matched, or "". It is valid as long as the router. A log function may call
 *   this.
 */
const char *gyre_http_route_pattern(const gyre_http_request *request);

/**
 * @return The index of that route in the array that the router was created from, or -1. If one router has passed the
 *   request on to another, the index is from the first router, and the pattern is from the last.
 */
int gyre_http_route_index(const gyre_http_request *request);

GYRE_END_DECLS

#endif
