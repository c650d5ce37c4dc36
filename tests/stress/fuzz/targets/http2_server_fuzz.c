/* Whatever frames follow HTTP/2's preface, handlers see only clean requests, and nothing is left at the end. */
#include "server.h"

static void echo(void *request, const gyre_result *piece)
{
    if (piece->count > 0 && gyre_http_write(request, piece->data, piece->count, NULL, NULL, NULL) == 0 &&
        gyre_http_read(request, NULL, echo, request) == 0)
        return;
    size_t count = 0;
    const gyre_http_field *trailers = gyre_http_trailers(request, &count);
    check_fields(trailers, count);
    if (count > 0)
        (void)gyre_http_add_trailer(request, trailers->name, trailers->value);
    gyre_http_end(request);
}

static void close_tunnel(void *arg, const gyre_result *result)
{
    (void)arg;
    gyre_result_release(result);
}

static void handle(void *arg, gyre_http_request *request)
{
    (void)arg;
    static const char body[70000];
    const char *path = gyre_http_path(request), *method = gyre_http_method(request);
    assert(!strstr(path, "/../") && !strstr(path, "//") && !strpbrk(method, " \r\n"));
    assert(!strpbrk(gyre_http_target(request), " \t\r\n") && !strpbrk(gyre_http_host(request), " \t\r\n/\\@"));
    assert(!gyre_http_header(request, "Transfer-Encoding"));
    size_t count = 0;
    const gyre_http_field *fields = gyre_http_headers(request, &count);
    check_fields(fields, count);
    if (strcmp(method, "CONNECT") == 0)
        gyre_http_upgrade(request, NULL, NULL, close_tunnel, NULL);
    else if (strcmp(method, "GET") == 0)
        gyre_http_respond(request, 200, body, path[0] && path[1] ? sizeof body : 1);
    else if (gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE) < 0 ||
             gyre_http_read(request, NULL, echo, request) < 0)
        gyre_http_abort(request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
    gyre_http_server_options options = {.handler = handle, .head_limit_bytes = 4096, .body_limit_bytes = 256};
    serve_connection(&options, (connection_input){preface, sizeof preface - 1, data, size, size % 2 * size});
    return 0;
}
