/* Taking a request through its route's wrappers to its handler. */
#include "http/dispatch.h"
#include "http/own_headers.h"
#include "http/path.h"
#include "http/routes/context.h"
#include "http/routes/router.h"
#include "http/routes/search.h"

#include <gyre/http_request.h>

/* The path as the tree takes it. It is empty if memory ran out, or for a target that has no path. */
static gyre__span path_of(gyre_http_request *request)
{
    if (request->decoded_path)
        return gyre__span_of(request->decoded_path[0] == '/' ? request->decoded_path : "");
    gyre__http_context *context = gyre__http_context_of(request);
    if (context && !context->path.data) {
        gyre__span encoded = gyre__span_of(request->path);
        char *space = gyre__http_context_alloc(request, encoded.size);
        if (space)
            context->path = gyre__http_decode_segments(encoded, space);
    }
    return context ? context->path : gyre__span_of("");
}

static bool lacks_slash(gyre__span path)
{
    return path.size > 0 && path.data[path.size - 1] != '/';
}

static const gyre__http_route *choose_route(const gyre_http_router *router, gyre_http_request *request)
{
    gyre__span path = path_of(request);
    gyre__http_search search = {.method = gyre__span_of(request->method)};
    const gyre__http_route *route = gyre__http_tree_find(&router->tree, request->host, path, &search);
    if (route && search.is_exact)
        return route;
    search.adds_slash = true;
    if (lacks_slash(path) && gyre__http_tree_find(&router->tree, request->host, path, &search) && search.is_exact)
        return router->redirect;
    return route ?: router->unmatched;
}

static void run_step(gyre_http_request *request)
{
    const gyre_http_wrapper *step = request->next_step++;
    if (!step->no_fiber && request->fiber_frame && gyre_fiber_self()) {
        gyre_fiber_name_after((const void *)step->handler);
        step->handler(step->arg, gyre_stamp_pointer(request));
        return;
    }
    gyre__http_take_over(request, NULL);
    if (step->no_fiber)
        step->handler(step->arg, gyre_stamp_pointer(request));
    else
        gyre__http_run_in_fiber(request, step->handler, step->arg);
}

/*
 * A route's handler may pass the request on to another router, whose pattern has other wildcards.
 *
 * @return false if memory ran out.
 */
static bool leave_route(gyre_http_request *request)
{
    gyre__http_context *context = gyre__http_context_of(request);
    if (!context)
        return false;
    context->params = (gyre__http_fields){0};
    context->first_route = context->first_route ?: request->route;
    return true;
}

void gyre_http_router_serve(void *router, gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (gyre__http_request_check(request) != 0 || request->handler_state)
        return;
    if (!router) {
        gyre_http_respond_status(request, 500);
        return;
    }
    if (request->route && !leave_route(request)) {
        gyre_http_end(request);
        return;
    }
    const gyre__http_route *route = request->route = choose_route(router, request);
    request->next_step = route->steps;
    if (route->timeout_ns && gyre_http_set_timeout(request, route->timeout_ns, 503) != 0)
        gyre_http_respond_status(request, 503);
    else
        run_step(request);
}

int gyre_http_next(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request);
    if (status != 0)
        return status;
    /* While the next step's fiber has yet to start, this is a second call, which would skip that step. */
    if (!request->next_step || !request->next_step->handler || request->fiber_handler)
        return -EINVAL;
    run_step(request);
    return 0;
}

/* The router's own responses. */

typedef struct allowed {
    char text[512];
    size_t size;
} allowed;

static void allow(allowed *self, gyre__span method)
{
    for (gyre__span rest = {self->text, self->size}; rest.size > 0;)
        if (gyre__span_equals(gyre__span_cut(&rest, ','), method))
            return;
    if (self->size + strlen(", ") + method.size < sizeof self->text)
        self->size =
            (size_t)(gyre__put_span(gyre__put(self->text + self->size, self->size ? ", " : ""), method) - self->text);
}

static void allow_route(void *self, const gyre__http_route *route)
{
    allow(self, route->pattern.method);
    if (gyre__span_is(route->pattern.method, "GET"))
        allow(self, gyre__span_of("HEAD"));
}

void gyre__http_refuse_unmatched(void *router, gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (!request)
        return;
    const gyre__http_tree *tree = &((gyre_http_router *)router)->tree;
    gyre__span path = path_of(request);
    allowed methods = {0};
    gyre__http_search search = {.visit = allow_route, .arg = &methods};
    gyre__http_tree_find(tree, request->host, path, &search);
    if (methods.size == 0)
        gyre_http_respond_status(request, 404);
    else
        gyre_http_respond_status(request, gyre__http_replace_header(request, "Allow", methods.text) == 0 ? 405 : 503);
}

/* The location comes from the cleaned path, since a target that begins with two slashes would name another site. */
void gyre__http_redirect_to_slash(void *unused, gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (!request)
        return;
    (void)unused;
    char *location =
        gyre__http_context_alloc(request, 3 * strlen(request->path) + strlen(request->query) + sizeof "/?");
    int status = -ENOMEM;
    if (location) {
        const char *kept = request->options->keep_encoded_slashes ? "/!$&'()*+,;=:@%" : "/!$&'()*+,;=:@";
        char *at = gyre__put(gyre__http_put_encoded(location, request->path, kept), *request->query ? "/?" : "/");
        *gyre__put(at, request->query) = '\0';
        status = gyre__http_replace_header(request, "Location", location);
    }
    gyre_http_respond_status(request, status == 0 ? 307 : status == -ENOBUFS ? 414 : 503);
}

/* What a handler can ask about its route. */

static char *put_param(char *at, gyre__span text)
{
    for (size_t i = 0; i < text.size; i++)
        *at++ = (char)(text.data[i] ?: '/');
    *at++ = '\0';
    return at;
}

static void parse_params(gyre_http_request *request, gyre__http_fields *params)
{
    const gyre__http_pattern *pattern = &request->route->pattern;
    gyre__span path = path_of(request);
    params->items = gyre__http_context_alloc(request, pattern->count * sizeof *params->items + path.size);
    if (!params->items)
        return;
    char *at = (char *)(params->items + pattern->count);
    for (const gyre__http_segment *segment = pattern->segments; segment < pattern->segments + pattern->count;
         segment++) {
        gyre__span value = gyre__http_cut_segment(&path);
        value.size += segment->kind == GYRE__HTTP_REST ? path.size : 0;
        if (segment->kind == GYRE__HTTP_LITERAL || segment->text.size == 0)
            continue;
        gyre__http_append(params, segment->text, (gyre__span){at, value.size});
        at = put_param(at, value);
    }
}

const char *gyre_http_param(gyre_http_request *request, const char *name)
{
    request = gyre_stamp_object(request);
    gyre__http_context *context = NULL;
    if (gyre__http_context_open(request, &context) != 0 || !request->route)
        return NULL;
    if (!context->params.items)
        parse_params(request, &context->params);
    return gyre__http_value_named(&context->params, name);
}

const char *gyre_http_route_pattern(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request && request->route ? request->route->text : "";
}

int gyre_http_route_index(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (!request || !request->route)
        return -1;
    const gyre__http_context *context = request->context;
    return context && context->first_route ? context->first_route->index : request->route->index;
}
