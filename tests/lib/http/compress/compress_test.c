/* Responses that are compressed as they are written. curl decodes them. */
#include "config.h"
#include "support/site.h"

#include <gyre/http_compress.h>
#include <gyre/http_request.h>

#include <stdlib.h>

SITE_SUITE(compress);

#define GZIP "Accept-Encoding: gzip\r\n"

static const char *const codings[] = {"gzip", "br"};
static const char *const versions[] = {
    "--http1.1",
    "--http1.0",
#ifdef HAVE_LIBNGHTTP2
    "--http2-prior-knowledge",
#endif
};

enum {
    WAYS = 2 * sizeof versions / sizeof versions[0]
};

/* Starts curl, which writes the head to "head", the decoded body to "body", and then its exit status to "status". */
static gyre_http_request *start_curl(size_t way)
{
    char address[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address_format(&site, address);
    SHELL("rm -f head body status; (curl -q -sN --noproxy '*' -m 60 --compressed %s -H 'Accept-Encoding: %s' -D head "
          "-o body "
          "http://%s/f; echo $? >s; mv s status) >/dev/null 2>&1 &",
          versions[way / 2], codings[way % 2], address);
    gyre_http_request *request = next_request();
    OK(gyre_http_compress(request));
    return request;
}

static off_t size_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : 0;
}

static void wait_for_size(const char *path, off_t size)
{
    while (size_of(path) < size)
        run_for(2 * GYRE_MILLISECOND);
}

static void expect_download(size_t way, const char *path)
{
    wait_for_size("status", 1);
    SHELL("grep -qx 0 status && grep -qi '^content-encoding: %s' head && cmp body %s", codings[way % 2], path);
}

Test(compress, a_whole_body_arrives_in_each_coding)
{
    static char body[300000];
    fill_pattern(body, sizeof body, 0);
    write_pattern_file("expected", sizeof body);
    serve((gyre_http_server_options){0});
    for (size_t way = 0; way < WAYS; way++) {
        OK(gyre_http_respond(start_curl(way), 200, body, sizeof body));
        expect_download(way, "expected");
    }
}

Test(compress, each_event_can_be_decoded_before_the_next_is_written)
{
    write_text_file("expected", "data: 1\n\ndata: 2\n\n");
    serve((gyre_http_server_options){0});
    for (size_t way = 0; way < WAYS; way++) {
        gyre_http_request *request = start_curl(way);
        OK(gyre_http_add_header(request, "Content-Type", "text/event-stream"));
        OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
        OK(gyre_http_write(request, "data: 1\n\n", 9, NULL, NULL, NULL));
        wait_for_size("body", 9);
        IS(RUN(gyre_http_write, request, "data: 2\n\n", 9).count, 9);
        wait_for_size("body", 18);
        OK(RUN(gyre_http_write, request, NULL, 0).status);
        bool has_trailers = strcmp(versions[way / 2], "--http1.0") != 0;
        IS(gyre_http_add_trailer(request, "x-events", "2"), has_trailers ? 0 : -EOPNOTSUPP);
        OK(gyre_http_end(request));
        expect_download(way, "expected");
        if (has_trailers)
            SHELL("grep -q '^x-events: 2' head");
    }
}

Test(compress, the_file_handler_can_be_given_a_compressed_request)
{
    SHELL("mkdir www");
    OK(gyre_http_files_create(loop, "www", NULL, &files));
    serve((gyre_http_server_options){0});
    for (size_t way = 0; way < WAYS; way++) {
        SHELL("seq %d >www/f", way % 3 == 0 ? 9000 : 90000);
        gyre_http_request *request = start_curl(way);
        OK(gyre_http_add_header(request, "Content-Type", "application/ld+json"));
        gyre_http_files_serve(files, request);
        expect_download(way, "www/f");
        SHELL("grep -qi '^etag: W/\"' head");
    }
}

Test(compress, a_cut_never_looks_whole)
{
    write_text_file("short", "short");
    serve((gyre_http_server_options){0});
    for (size_t way = 0; way < WAYS; way++) {
        for (int cut = 0; cut < 3; cut++) {
            gyre_http_request *request = start_curl(way);
            OK(gyre_http_begin(request, 200, 5000));
            OK(RUN(gyre_http_write, request, "begun", 5).status);
            wait_for_size("body", 5);
            if (cut == 0) {
                OK(gyre_http_write(request, "more", 4, NULL, NULL, NULL));
                OK(gyre_http_abort(request));
            } else if (cut == 1) {
                IS(gyre_http_end(request), -ENODATA);
            } else {
                gyre_file *file = RUN(gyre_file_open, loop, NULL, "short", NULL).file;
                OK(gyre_http_write_file(request, file, 0, 4995, NULL, NULL, NULL));
                OK(gyre_file_close(file, NULL, NULL));
                OK(gyre_http_end(request));
            }
            wait_for_size("status", 1);
            SHELL("! grep -qx 0 status");
        }
    }
}

static gyre_http_request *begin_for(gyre_stream *client)
{
    say(client, GET("/") GZIP "\r\n");
    gyre_http_request *request = next_request();
    OK(gyre_http_compress(request));
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    return request;
}

Test(compress, a_client_that_reads_nothing_holds_the_writer_back)
{
    static char noise[256 << 10];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)random_below(&seed, 256);
    serve((gyre_http_server_options){0});
    gyre_http_request *request = begin_for(new_client());
    int status = 0;
    for (int i = 0; i < 256 && status == 0; i++)
        status =
            RUN_WITH(i < 2 ? NULL : deadline_in(300 * GYRE_MILLISECOND), gyre_http_write, request, noise, sizeof noise)
                .status;
    IS(status, -ETIMEDOUT);
    IS(gyre_http_end(request), -ETIMEDOUT);
}

Test(compress, writes_with_no_callback_have_a_limit)
{
    static char zeros[1 << 20];
    serve((gyre_http_server_options){0});
    gyre_http_request *request = begin_for(new_client());
    for (int i = 0; i < 16; i++)
        OK(gyre_http_write(request, zeros, sizeof zeros, NULL, NULL, NULL));
    IS(gyre_http_write(request, zeros, 1, NULL, NULL, NULL), -ENOBUFS);
    IS(gyre_http_end(request), -ENOBUFS);
}

static uint64_t count_allocations(void)
{
    gyre_stats stats;
    OK(gyre_loop_read_stats(loop, &stats));
    return stats.allocations;
}

Test(compress, tiny_and_empty_writes_fill_the_limit_with_few_allocations)
{
    enum {
        LIMIT_BYTES = 100000
    };
    serve((gyre_http_server_options){0});
    gyre_http_request *request = begin_for(new_client());
    OK(gyre_http_set_write_limit(request, LIMIT_BYTES));
    uint64_t before = count_allocations();
    int status = 0;
    for (int i = 0; i < 2 * LIMIT_BYTES && status == 0; i++)
        status = gyre_http_write(request, "a", i % 2, NULL, NULL, NULL);
    OK(status);
    cr_assert_lt(count_allocations(), before + 300);
    IS(gyre_http_write(request, "a", 1, NULL, NULL, NULL), -ENOBUFS);
    IS(gyre_http_end(request), -ENOBUFS);
}

static void expect_success(void *arg, const gyre_result *result)
{
    (void)arg;
    OK(result->status);
}

Test(compress, copied_and_borrowed_writes_of_any_size_keep_their_order)
{
    static char body[2000000];
    fill_pattern(body, sizeof body, 0);
    write_pattern_file("expected", sizeof body);
    serve((gyre_http_server_options){0});
    uint64_t seed = 1;
    for (size_t way = 0; way < WAYS; way++) {
        gyre_http_request *request = start_curl(way);
        OK(gyre_http_begin(request, 200, sizeof body));
        for (size_t at = 0, size = 0; at < sizeof body; at += size) {
            size = random_below(&seed, 1 << random_below(&seed, 14));
            size = size < sizeof body - at ? size : sizeof body - at;
            OK(gyre_http_write(request, body + at, size, NULL, random_below(&seed, 50) ? NULL : expect_success, NULL));
            if (random_below(&seed, 200) == 0)
                run_a_little();
        }
        OK(gyre_http_end(request));
        expect_download(way, "expected");
    }
}

Test(compress, only_what_is_accepted_and_worth_it_is_compressed)
{
    static const struct {
        const char *accepted, *name, *value;
        int status;
        size_t size;
        const char *coding;
    } cases[] = {
        {"gzip, br", "Content-Type", "Application/JSON; charset=utf-8", 200, 2000, "br"},
        {"gzip, br;q=0.5", "Content-Type", "image/svg+xml", 404, 2000, "gzip"},
        {"zstd, gzip;q=0", "Content-Type", "text/html", 200, 2000, ""},
        {"gzip", "Content-Type", "image/png", 200, 2000, ""},
        {"gzip", "Content-Type", "text/html", 200, 100, ""},
        {"gzip", "Content-Range", "bytes 0-1999/5000", 206, 2000, ""},
        {"gzip", "Cache-Control", "private, no-transform", 200, 2000, ""},
        {"gzip", "Content-Encoding", "zstd", 200, 2000, "zstd"},
    };
    static const char body[2000];
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    for (size_t i = 0; i < 2 * sizeof cases / sizeof cases[0]; i++) {
        size_t at = i / 2;
        say(client, "%s / HTTP/1.1\r\nHost: test\r\nAccept-Encoding: %s\r\n\r\n", i % 2 ? "HEAD" : "GET",
            cases[at].accepted);
        gyre_http_request *request = next_request();
        OK(gyre_http_compress(request) | gyre_http_compress(request));
        OK(gyre_http_add_header(request, cases[at].name, cases[at].value));
        OK(gyre_http_respond(request, cases[at].status, body, cases[at].size));
        reply answer = i % 2 ? hear_head(client) : hear(client);
        IS(answer.status, cases[at].status);
        SAME(header_of(&answer, "Content-Encoding"), cases[at].coding);
        SAME(header_of(&answer, "Vary"), "Accept-Encoding");
    }
}

Test(compress, vary_names_accept_encoding_once)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    for (int accepts = 0; accepts < 2; accepts++) {
        say(client, GET("/") "%s\r\n", accepts ? GZIP : "");
        gyre_http_request *request = next_request();
        OK(gyre_http_compress(request));
        OK(gyre_http_add_header(request, "Vary", "Origin, accept-encoding"));
        OK(gyre_http_respond_status(request, 200));
        reply answer = hear(client);
        SAME(header_of(&answer, "Vary"), "Origin, accept-encoding");
        cr_assert_null(strstr(answer.head, "Accept-Encoding"));
    }
}

Test(compress, a_loop_can_end_in_the_middle_of_a_response)
{
    serve((gyre_http_server_options){0});
    gyre_http_request *idle = begin_for(dial(&site));
    gyre_http_request *busy = begin_for(dial(&site));
    IS(gyre_http_compress(idle), -EALREADY);
    OK(RUN(gyre_http_write, idle, "a", 1).status);
    outcome written = {0};
    OK(gyre_http_write(busy, "b", 1, NULL, record, &written));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(written.calls, 1);
}
