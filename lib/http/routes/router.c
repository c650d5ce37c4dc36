/* Making a router from a table of routes. */
#include "http/routes/router.h"

#include <stdio.h>

static size_t count_wrappers(const gyre_http_wrapper *wrappers)
{
    size_t count = 0;
    while (wrappers && wrappers[count].handler)
        count++;
    return count;
}

static gyre_http_wrapper *put_wrappers(gyre_http_wrapper *at, const gyre_http_wrapper *wrappers)
{
    while (wrappers && wrappers->handler)
        *at++ = *wrappers++;
    return at;
}

/* One allocation holds the route, its steps, its segments, and its text twice: as given, and to be parsed in place. */
static gyre__http_route *copy_route(const gyre_http_route *given, const gyre_http_wrapper *wrappers, char **to_parse)
{
    size_t step_count = count_wrappers(wrappers) + count_wrappers(given->wrappers) + 2;
    size_t segment_count = 0;
    for (const char *at = given->pattern; (at = strchr(at, '/')); at++)
        segment_count++;
    size_t text_bytes = strlen(given->pattern) + 1;
    gyre__http_route *route = calloc(1, sizeof *route + step_count * sizeof(gyre_http_wrapper) +
                                            segment_count * sizeof(gyre__http_segment) + 2 * text_bytes);
    if (!route)
        return NULL;
    gyre_http_wrapper *last = put_wrappers(put_wrappers(route->steps, wrappers), given->wrappers);
    *last = (gyre_http_wrapper){given->handler, given->arg, given->no_fiber};
    route->pattern.segments = (gyre__http_segment *)(route->steps + step_count);
    char *text = (char *)(route->pattern.segments + segment_count);
    route->text = memcpy(text, given->pattern, text_bytes);
    *to_parse = memcpy(text + text_bytes, given->pattern, text_bytes);
    route->index = -1;
    route->timeout_ns = given->timeout_ns;
    return route;
}

static gyre__http_route *own_route(gyre_http_router *router, gyre_http_handler *handler,
                                   const gyre_http_wrapper *wrappers)
{
    char *unused = NULL;
    return copy_route(&(gyre_http_route){.pattern = "", .handler = handler, .arg = router, .no_fiber = true}, wrappers,
                      &unused);
}

static int add_route(gyre_http_router *router, const gyre_http_route *given, const gyre_http_wrapper *wrappers,
                     char *error)
{
    if (!given->pattern) {
        snprintf(error, GYRE_HTTP_ROUTER_ERROR_BYTES, "the route at index %zu has no pattern", router->route_count);
        return -EINVAL;
    }
    char *text = NULL;
    gyre__http_route *route = copy_route(given, wrappers, &text);
    if (!route)
        return -ENOMEM;
    route->index = (int)router->route_count;
    router->routes[router->route_count++] = route;
    const char *fault = given->handler ? gyre__http_parse_pattern(text, &route->pattern) : "it has no handler";
    if (fault) {
        snprintf(error, GYRE_HTTP_ROUTER_ERROR_BYTES, "bad route \"%.200s\": %s", route->text, fault);
        return -EINVAL;
    }
    gyre__http_conflict conflict;
    int status = gyre__http_tree_add(&router->tree, route, &conflict);
    if (status == -EEXIST)
        snprintf(error, GYRE_HTTP_ROUTER_ERROR_BYTES, "the routes \"%.200s\" and \"%.200s\" conflict: %s",
                 conflict.other->text, route->text,
                 conflict.is_equivalent ? "they match the same requests"
                                        : "some requests match both, and neither is more specific");
    return status;
}

static int add_routes(gyre_http_router *router, const gyre_http_route *routes, size_t count,
                      const gyre_http_wrapper *wrappers, char *error)
{
    router->unmatched = own_route(router, gyre__http_refuse_unmatched, wrappers);
    router->redirect = own_route(router, gyre__http_redirect_to_slash, wrappers);
    int status = router->unmatched && router->redirect ? 0 : -ENOMEM;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = add_route(router, &routes[i], wrappers, error);
    gyre__http_tree_finish(&router->tree);
    return status;
}

int gyre_http_router_create(const gyre_http_route *routes, const gyre_http_wrapper *wrappers,
                            char error[GYRE_HTTP_ROUTER_ERROR_BYTES], gyre_http_router **out)
{
    char unwanted[GYRE_HTTP_ROUTER_ERROR_BYTES];
    error = error ?: unwanted;
    error[0] = '\0';
    if (!routes || !out) {
        snprintf(error, GYRE_HTTP_ROUTER_ERROR_BYTES, "`routes` or `router` is NULL");
        return -EINVAL;
    }
    size_t count = 0;
    while (routes[count].pattern || routes[count].handler)
        count++;
    gyre_http_router *router = calloc(1, sizeof *router + count * sizeof(gyre__http_route *));
    int status = router ? add_routes(router, routes, count, wrappers, error) : -ENOMEM;
    if (status == -ENOMEM)
        snprintf(error, GYRE_HTTP_ROUTER_ERROR_BYTES, "out of memory");
    if (status == 0)
        *out = router;
    else
        gyre_http_router_destroy(router);
    return status;
}

void gyre_http_router_destroy(gyre_http_router *router)
{
    if (!router)
        return;
    gyre__http_tree_free(&router->tree);
    for (size_t i = 0; i < router->route_count; i++)
        free(router->routes[i]);
    free(router->unmatched);
    free(router->redirect);
    free(router);
}
