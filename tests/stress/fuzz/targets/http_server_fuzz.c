/* The server's handler sees the same requests however their bytes are split, and sees only clean ones. */
#include "server.h"

static FILE *seen;

static void on_body(void *request, const gyre_result *body)
{
    if (body->status == 0)
        fwrite(body->data, 1, body->count, seen);
    gyre_result_release(body);
    gyre_http_respond_status(request, body->status == 0 ? 200 : 400);
}

static void handle(void *arg, gyre_http_request *request)
{
    (void)arg;
    const char *path = gyre_http_path(request);
    assert(path[0] == '/' || path[0] == '\0' || strcmp(path, "*") == 0);
    assert(!strstr(path, "/../") && !strstr(path, "//"));
    assert(!strpbrk(gyre_http_target(request), " \t\r\n") && !strpbrk(gyre_http_host(request), " \t\r\n/\\@"));
    assert(!gyre_http_header(request, "Content-Length") || !gyre_http_header(request, "Transfer-Encoding"));
    fprintf(seen, "%s %s %s %s\n", gyre_http_method(request), path, gyre_http_query(request), gyre_http_host(request));

    size_t count = 0;
    const gyre_http_field *fields = gyre_http_headers(request, &count);
    check_fields(fields, count);
    for (size_t i = 0; i < count; i++)
        fprintf(seen, "%s: %s\n", fields[i].name, fields[i].value);
    assert(gyre_http_read_all(request, NULL, on_body, request) == 0);
}

static void note_answer(void *arg, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    (void)arg, (void)request, (void)body_bytes;
    fprintf(seen, "%d\n", status);
}

static char *serve(const uint8_t *data, size_t size, uint64_t seed, size_t *seen_bytes)
{
    gyre_http_server_options options = {
        .handler = handle, .log = note_answer, .head_limit_bytes = 512, .body_limit_bytes = 1 << 20};
    char *text = NULL;
    seen = open_memstream(&text, seen_bytes);
    serve_connection(&options, (connection_input){.data = data, .size = size, .seed = seed});
    fclose(seen);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    expect_same_when_split(serve, data, size);
    return 0;
}
