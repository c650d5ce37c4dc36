/* Wrappers, fibers and callbacks on a request's way to its handler. */
#include "routed.h"

ROUTED_SUITE(wrapper);

static char trail[256];

static void note(const char *text)
{
    snprintf(trail + strlen(trail), sizeof trail - strlen(trail), "%s%s ", text, gyre_fiber_self() ? "*" : "");
}

static void pass(void *name, gyre_http_request *request)
{
    note(name);
    OK(gyre_http_next(request));
}

static void sleep_then_pass(void *name, gyre_http_request *request)
{
    OK(gyre_fiber_sleep(1));
    pass(name, request);
}

static void on_slept(void *request, const gyre_result *result)
{
    OK(result->status);
    note("late");
    if (gyre_http_next(request) == -EINVAL)
        respond_text(request, trail);
}

static void go_on_later(void *arg, gyre_http_request *request)
{
    (void)arg;
    OK(gyre_sleep(loop, 1, NULL, on_slept, request));
}

static void show_trail(void *arg, gyre_http_request *request)
{
    (void)arg;
    note("handler");
    respond_text(request, trail);
}

static void forget(void *arg, gyre_http_request *request)
{
    (void)arg;
    (void)request;
}

Test(wrapper, fibers_and_callbacks_mix_in_any_order)
{
    const gyre_http_wrapper *own = WRAPPERS({.handler = go_on_later, .no_fiber = true}, {sleep_then_pass, "c", false});
    serve_routes(ROUTES({.pattern = "/fiber", .handler = show_trail, .wrappers = own},
                        {.pattern = "/callback", .handler = go_on_later, .no_fiber = true}),
                 WRAPPERS({pass, "a", true}, {sleep_then_pass, "b", false}));
    GIVES(ask("GET /fiber"), 200, "a b* late c* handler* ");
    trail[0] = '\0';
    GIVES(ask("GET /callback"), 200, "a b* late ");
}

Test(wrapper, a_fiber_that_forgets_its_request_gives_500)
{
    serve_routes(ROUTES({.pattern = "/handler", .handler = forget},
                        {.pattern = "/wrapper", .handler = show_trail, .wrappers = WRAPPERS({.handler = forget})}),
                 WRAPPERS({pass, "a", false}));
    IS(ask("GET /handler").status, 500);
    IS(ask("GET /wrapper").status, 500);
}

static const char *const kept[] = {"Access-Control-Allow-Origin", "Content-Security-Policy", "Vary", "X-Request-Id"};
static const char *const dropped[] = {"content-encoding", "Content-Disposition", "Cache-Control", "ETag", "Set-Cookie"};

static void add_headers(void *arg, gyre_http_request *request)
{
    (void)arg;
    OK(gyre_http_add_header(request, "Content-Type", "application/json"));
    for (size_t i = 0; i < sizeof dropped / sizeof dropped[0]; i++)
        OK(gyre_http_add_header(request, dropped[i], "a"));
    for (size_t i = 0; i < sizeof kept / sizeof kept[0]; i++)
        OK(gyre_http_add_header(request, kept[i], "b"));
    OK(gyre_http_next(request));
}

static void wait_for_deadline(void *arg, gyre_http_request *request)
{
    (void)arg;
    IS(gyre_fiber_sleep(3600 * GYRE_SECOND), -ETIMEDOUT);
    gyre_http_end(request);
}

Test(wrapper, the_servers_own_response_keeps_the_headers_that_still_apply)
{
    serve_routes(ROUTES({.pattern = "/500", .handler = forget},
                        {.pattern = "/503", .handler = wait_for_deadline, .timeout_ns = GYRE_MILLISECOND}),
                 WRAPPERS({.handler = add_headers, .no_fiber = true}));
    for (int status = 500; status <= 503; status += 3) {
        reply answer = ask(status == 500 ? "GET /500" : "GET /503");
        IS(answer.status, status);
        SAME(header_of(&answer, "Content-Type"), "text/plain; charset=utf-8");
        for (size_t i = 0; i < sizeof dropped / sizeof dropped[0]; i++)
            SAME(header_of(&answer, dropped[i]), "");
        for (size_t i = 0; i < sizeof kept / sizeof kept[0]; i++)
            SAME(header_of(&answer, kept[i]), "b");
    }
}

static void show_dump(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_result dump = gyre_await(gyre_fiber_dump, loop);
    OK(dump.status);
    respond_text(request, dump.data);
    gyre_result_release(&dump);
}

Test(wrapper, a_dump_names_a_fiber_after_its_handler)
{
    const gyre_http_wrapper *own = WRAPPERS({pass, "a", false});
    serve_routes(ROUTES({.pattern = "/bare", .handler = show_dump},
                        {.pattern = "/wrapped", .handler = show_dump, .wrappers = own}),
                 NULL);
    cr_assert_not_null(strstr(ask("GET /bare").body, "1 fiber \"show_dump"));
    cr_assert_not_null(strstr(ask("GET /wrapped").body, "1 fiber \"show_dump"));
}

static void on_end(void *name, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    char line[128];
    snprintf(line, sizeof line, "%s:%s:%d:%s:%d:%d", (char *)name, (char *)gyre_http_user_data(request),
             gyre_http_route_index(request), gyre_http_route_pattern(request), status, (int)body_bytes);
    note(line);
}

static void observe(void *name, gyre_http_request *request)
{
    OK(gyre_http_set_user_data(request, name));
    OK(gyre_http_on_end(request, on_end, name));
    OK(gyre_http_next(request));
}

Test(wrapper, sees_how_every_request_ends)
{
    serve_routes(ROUTES(NAMED("/x/"), NAMED("GET /y")), WRAPPERS({observe, "a", true}, {observe, "b", true}));
    IS(ask("GET /y").status, 200);
    SAME(trail, "b:b:1:GET /y:200:6 a:b:1:GET /y:200:6 ");
    trail[0] = '\0';
    IS(ask("GET /z").status, 404);
    SAME(trail, "b:b:-1::404:14 a:b:-1::404:14 ");
}

static void ask_then_pass_on(void *inner, gyre_http_request *request)
{
    SAME(gyre_http_param(request, "rest"), "v1/7");
    gyre_http_router_serve(inner, request);
}

Test(wrapper, a_route_can_pass_its_request_to_another_router)
{
    gyre_http_router *inner = NULL;
    OK(gyre_http_router_create(ROUTES(NAMED("/api/v1/{a}")), NULL, NULL, &inner));
    serve_routes(ROUTES({.pattern = "/api/{rest...}", .handler = ask_then_pass_on, .arg = inner}), NULL);
    GIVES(ask("GET /api/v1/7"), 200, "/api/v1/{a} a=7");
    gyre_http_router_destroy(inner);
}

static void add_stale_header(void *name, gyre_http_request *request)
{
    OK(gyre_http_add_header(request, name, "stale"));
    OK(gyre_http_next(request));
}

Test(wrapper, the_routers_allow_and_location_replace_a_wrappers)
{
    serve_routes(ROUTES(NAMED("GET /a/")),
                 WRAPPERS({add_stale_header, "allow", true}, {add_stale_header, "location", true}));
    reply answer = ask("PUT /a/");
    SAME(header_of(&answer, "Allow"), "GET, HEAD");
    cr_assert_null(strstr(answer.head, "allow: stale"));
    answer = ask("GET /a");
    SAME(header_of(&answer, "Location"), "/a/");
    cr_assert_null(strstr(answer.head, "location: stale"));
}

static void pass_twice_and_respond(void *arg, gyre_http_request *request)
{
    (void)arg;
    OK(gyre_http_next(request));
    IS(gyre_http_next(request), -EINVAL);
    OK(gyre_http_respond_status(request, 401));
}

Test(wrapper, one_that_goes_on_after_passing_the_request_skips_no_wrapper_and_runs_no_handler)
{
    serve_routes(ROUTES({.pattern = "/", .handler = show_trail}),
                 WRAPPERS({.handler = pass_twice_and_respond, .no_fiber = true}, {pass, "a", false}));
    IS(ask("GET /").status, 401);
    IS(ask("GET /").status, 401);
    cr_assert_str_eq(trail, "");
}
