#include "stress/faults/sweep.h"

#include <gyre/http_files.h>
#include <gyre/http_form.h>
#include <gyre/http_router.h>

#include <stdio.h>

SUITE(http);

static gyre_http_files *files;

static void echo_body(void *request, const gyre_result *body)
{
    if (body->status < 0 || gyre_http_add_header(request, "Echo", "yes") < 0)
        gyre_http_respond_status(request, 500);
    else
        gyre_http_respond(request, 200, body->data, body->count);
    gyre_result_release(body);
}

static void route(void *arg, gyre_http_request *request)
{
    (void)arg;
    if (strcmp(gyre_http_method(request), "POST") != 0)
        gyre_http_files_serve(files, request);
    else if (gyre_http_read_all(request, NULL, echo_body, request) < 0)
        gyre_http_respond_status(request, 500);
}

static int read_head(gyre_stream *client, char *head, size_t size)
{
    for (size_t wanted = 1;;) {
        gyre_result in = gyre_await(gyre_read_at_least, client, wanted);
        if (in.count < wanted)
            return in.status < 0 ? in.status : -ECONNRESET;
        const char *end = memmem(in.data, in.count, "\r\n\r\n", 4);
        size_t used = end ? end + 4 - (const char *)in.data : 0;
        snprintf(head, size, "%.*s", (int)used, (const char *)in.data);
        gyre_stream_unread(client, in.count - used);
        if (end)
            return 0;
        wanted = in.count + 1;
    }
}

/* A fault may give a server's error, but never an answer such as 404 that a client would take for the truth. */
static int ask(gyre_stream *client, const char *request, const void *body, size_t size)
{
    char head[1024];
    AWAIT(gyre_write, client, request, strlen(request));
    TRY(read_head(client, head, sizeof head));
    if (strncmp(head, "HTTP/1.1 5", 10) == 0)
        return -EPIPE;
    EXPECT(strncmp(head, "HTTP/1.1 200 ", 13) == 0);
    return read_exactly(client, body, size);
}

static int connect_to_server(gyre_http_server_options options, gyre_stream **client)
{
    gyre_http_server *server = NULL;
    gyre_stream *served = NULL;
    TRY(gyre_http_server_create(loop, &options, &server));
    CLOSE_LATER(gyre_http_server_close, server);
    TRY(connect_pair(client, &served));
    CLOSE_LATER(gyre_stream_close, *client);
    int status = gyre_http_server_adopt(server, served, NULL);
    if (status < 0)
        gyre_stream_close(served, NULL, NULL);
    return status;
}

static int serve_files_and_a_post(void)
{
    gyre_stream *client = NULL;
    TRY(gyre_http_files_create(loop, "site", &(gyre_http_files_options){.list = true}, &files));
    CLOSE_LATER(gyre_http_files_close, files);
    TRY(connect_to_server((gyre_http_server_options){.handler = route}, &client));
    TRY(ask(client, "GET /small HTTP/1.1\r\nHost: a\r\n\r\n", pattern, 100));
    TRY(ask(client, "GET /small HTTP/1.1\r\nHost: a\r\n\r\n", pattern, 100));
    TRY(ask(client, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "hi", 2));
    TRY(ask(client, "GET /large HTTP/1.1\r\nHost: a\r\n\r\n", pattern, PATTERN_BYTES));
    return ask(client, "GET / HTTP/1.0\r\n\r\n", "<!", 2);
}

Test(http, a_server_answers_rightly_or_with_its_own_error_after_each_fault)
{
    OK(mkdir("site", 0777));
    write_pattern_file("site/small", 100);
    write_pattern_file("site/large", PATTERN_BYTES);
    sweep(serve_files_and_a_post, NULL, NULL);
}

static gyre_http_router *router;

/* It takes a missing value for the truth, as a handler would. */
static void show_values(void *arg, gyre_http_request *request)
{
    (void)arg;
    const char *values[] = {gyre_http_param(request, "p"), gyre_http_query_value(request, "q"),
                            gyre_http_cookie(request, "c"), NULL};
    if (gyre_await(gyre_http_read_form, request).status < 0)
        return;
    values[3] = gyre_http_form_value(request, "f");
    char text[64], *end = text;
    for (size_t i = 0; i < 4; i++)
        end = stpcpy(end, values[i] ? values[i] : "-");
    gyre_http_respond(request, 200, text, (size_t)(end - text));
}

static int route_two_forms(void)
{
    const gyre_http_route routes[] = {
        {.pattern = "POST a/x/{p}", .handler = show_values, .timeout_ns = 600 * GYRE_SECOND}, {0}};
    gyre_stream *client = NULL;
    TRY(gyre_http_router_create(routes, NULL, NULL, &router));
    TRY(connect_to_server((gyre_http_server_options){.router = router}, &client));
    TRY(ask(client,
            "POST /x/%2F?q=1 HTTP/1.1\r\nHost: a\r\nCookie: c=2\r\nContent-Length: 3\r\n"
            "Content-Type: application/x-www-form-urlencoded\r\n\r\nf=3",
            "/123", 4));
    return ask(
        client,
        "POST /x/0 HTTP/1.1\r\nHost: a\r\nContent-Length: 55\r\nContent-Type: multipart/form-data; boundary=X\r\n\r\n"
        "--X\r\nContent-Disposition: form-data; name=f\r\n\r\n4\r\n--X--",
        "0--4", 4);
}

static void free_router(int status)
{
    (void)status;
    gyre_http_router_destroy(router);
    router = NULL;
}

Test(http, a_route_never_takes_a_fault_for_a_missing_value)
{
    sweep(route_two_forms, NULL, free_router);
}

static int make_routes_that_are_merged(void)
{
    static const char *const patterns[] = {"/a/x", "/b/x", "/c/x", "/d/x",     "/e/x", "/f/x",
                                           "/g/x", "/h/x", "/i/x", "/{any}/y", "/j/x"};
    gyre_http_route routes[sizeof patterns / sizeof *patterns + 1] = {0};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        routes[i] = (gyre_http_route){.pattern = patterns[i], .handler = show_values};
    return gyre_http_router_create(routes, NULL, NULL, &router);
}

Test(http, a_router_that_runs_out_of_memory_while_it_looks_for_conflicts_leaks_nothing)
{
    sweep(make_routes_that_are_merged, NULL, free_router);
}
