/* Handlers work over any transport. This one has no connection: it keeps the fields and the body in memory. */
#include "support/site.h"

#include "http/body.h"
#include "http/dispatch.h"

#include <fcntl.h>

SITE_SUITE(transport);

typedef struct exchange_in_memory {
    gyre_http_request request;
    gyre_http_server_options options;
    gyre_http_field request_fields[2];
    char path_space[64];

    char fields[1024]; /* Each as "[name=value]". */
    uint64_t size;
    gyre_stream *body; /* Over the file "body". */
    bool finished, wants_body;
} exchange_in_memory;

static exchange_in_memory current;

static int send_head(gyre_http_request *request, uint64_t size, const void *body)
{
    char *at = current.fields;
    for (const gyre_http_field *field = request->response_fields;
         field < request->response_fields + request->response_field_count; field++)
        at += sprintf(at, "[%.*s=%.*s]", (int)field->name_bytes, field->name, (int)field->value_bytes, field->value);
    current.size = size;
    return body ? gyre_write(current.body, body, size, NULL, NULL, NULL) : 0;
}

static int write_bytes(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg)
{
    (void)request;
    return gyre_write(current.body, data, size, cancel, cb, arg);
}

static int write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg)
{
    (void)request;
    return gyre_write_file(current.body, file, offset, size, cancel, cb, arg);
}

static int finish(gyre_http_request *request)
{
    (void)request;
    IS(current.finished, false);
    current.finished = true;
    return 0;
}

static void want_body(gyre_http_request *request)
{
    current.wants_body = request->read != NULL;
}

static gyre_stream *no_stream(const gyre_http_request *request)
{
    (void)request;
    return NULL;
}

static const gyre__http_transport transport = {
    .send_head = send_head,
    .write = write_bytes,
    .write_file = write_file,
    .finish = finish,
    .abort = gyre__http_fail,
    .want_body = want_body,
    .stream = no_stream,
};

static void start(gyre_http_handler *handler, void *arg, const char *target, const char *range, uint64_t body_bytes)
{
    current = (exchange_in_memory){.options = {.handler = handler, .arg = arg, .body_limit_bytes = 100}};
    OK(gyre_stream_adopt(loop, open("body", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), &current.body));
    gyre_http_request *request = &current.request;
    gyre__http_request_init(request, &transport, loop, &current.options);
    request->method = "GET";
    request->version = "HTTP/1.1";
    request->is_get = true;
    request->target = target;
    request->declared_bytes = body_bytes;
    request->body_complete = body_bytes == 0;
    request->fields.items = current.request_fields;
    gyre__http_append(&request->fields, gyre__span_of("host"), gyre__span_of("test"));
    if (range)
        gyre__http_append(&request->fields, gyre__span_of("range"), gyre__span_of(range));
    gyre__http_dispatch(request, gyre__http_request_interpret(request, false, current.path_space));
}

static int wait_for_status(void)
{
    RUN_UNTIL(current.finished);
    OK(current.request.failure);
    OK(close_stream(current.body));
    gyre__http_request_clear(&current.request);
    return current.request.status;
}

static int get(const char *target, const char *range)
{
    start(gyre_http_files_serve, files, target, range, 0);
    return wait_for_status();
}

Test(transport, the_file_handler_needs_no_connection)
{
    SHELL("mkdir -p www/d && printf 0123456789 >www/a.txt && head -c 1000000 /dev/urandom >www/large");
    OK(gyre_http_files_create(loop, "www", &(gyre_http_files_options){.list = true}, &files));
    IS(get("/a.txt", NULL), 200);
    IS(current.size, 10);
    cr_assert_not_null(strstr(current.fields, "[Content-Type=text/plain"));
    cr_assert_not_null(strstr(current.fields, "[ETag=\""));
    SHELL("cmp body www/a.txt");

    IS(get("/a.txt", "bytes=2-4"), 206);
    cr_assert_not_null(strstr(current.fields, "[Content-Range=bytes 2-4/10]"));
    SHELL("printf 234 | cmp body -");
    IS(get("/large", NULL), 200);
    SHELL("cmp body www/large");
    IS(get("/d", NULL), 301);
    cr_assert_not_null(strstr(current.fields, "[Location=/d/]"));
    IS(get("/", NULL), 200);
    SHELL("grep -q a.txt body");
    IS(get("/missing", NULL), 404);
    IS(get("/..", NULL), 400);
}

Test(transport, a_handler_reads_the_body_that_the_transport_hands_over)
{
    start(mirror, NULL, "/a", NULL, 2);
    IS(current.wants_body, true);
    OK(gyre__http_body_receive(&current.request, gyre__span_of("h")));
    current.request.body_complete = true;
    OK(gyre__http_body_receive(&current.request, gyre__span_of("i")));
    IS(wait_for_status(), 200);
    SHELL("printf 'GET /a hi' | cmp body -");
}
