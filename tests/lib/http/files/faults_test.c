/* Kinds of fault that other file servers have shipped. */
#include "support/site.h"

#include "support/child.h"

#include <sys/syscall.h>

static void begin(void)
{
    fixture_begin();
    serve_files((gyre_http_files_options){0});
}

TestSuite(faults, .init = begin, .fini = site_end, .timeout = 120);

Test(faults, a_range_that_ends_past_the_file_is_clamped)
{
    reply answer = fetch(&site, "/f", "Range: bytes=5-99\r\n");
    GIVES(answer, 206, "56789");
    SAME(header_of(&answer, "Content-Range"), "bytes 5-9/10");
}

Test(faults, resuming_a_finished_download_gets_416)
{
    reply answer = fetch(&site, "/f", "Range: bytes=10-\r\n");
    IS(answer.status, 416);
    SAME(header_of(&answer, "Content-Range"), "bytes */10");
}

Test(faults, the_tag_outranks_the_date)
{
    reply first = fetch(&site, "/f", "");
    const char *date = header_of(&first, "Last-Modified");
    IS(fetch(&site, "/f", "If-None-Match: \"no\"\r\nIf-Modified-Since: %s\r\n", date).status, 200);
    const char *tag = header_of(&first, "ETag");
    IS(fetch(&site, "/f", "If-None-Match: %s\r\nIf-Modified-Since: Sun, 06 Nov 1994 08:49:37 GMT\r\n", tag).status,
       304);
}

Test(faults, a_redirect_never_names_another_host)
{
    SHELL("mkdir www/x.invalid 'www/\\x.invalid' 'www/\tx'");
    static const char *const cases[][2] = {
        {"//x.invalid/../d", "/d/"},
        {"//x.invalid", "/x.invalid/"},
        {"/.//x.invalid", "/x.invalid/"},
        {"/\\x.invalid", "/%5Cx.invalid/"},
        {"/%09x", "/%09x/"},
        {"http://x.invalid/d", "/d/"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        if (over_http2 && cases[i][0][0] != '/')
            continue;
        reply answer = fetch(&site, cases[i][0], "");
        SAME(header_of(&answer, "Location"), cases[i][1]);
    }
}

Test(faults, an_encoded_slash_never_gives_the_file)
{
    IS(fetch(&site, "/f%2F", "").status, 400);
    IS(fetch(&site, "/d%2f..%2ff", "").status, 400);
    IS(fetch(&site, "/f%252F", "").status, 404);
}

Test(faults, an_encoded_nul_is_refused_and_the_server_lives)
{
    IS(fetch(&site, "/f%00.png", "").status, 400);
    IS(fetch(&site, "/f", "").status, 200);
}

Test(faults, no_link_in_any_part_of_a_path_leads_out_of_the_root)
{
    SHELL("mkdir out && echo secret >out/x && cd www && ln -s ../out link && ln -s ../../out/x d/up && "
          "ln -s \"$PWD/../out\" absolute && ln -s ../out/x f.gz && ln -s ../out/x index.html && ln -s loop loop && "
          "ln -s ../f d/inside");
    static const char *const targets[] = {"/link/x", "/link", "/link/", "/d/up", "/absolute/x", "/", "/loop"};
    for (size_t i = 0; i < 2 * sizeof targets / sizeof targets[0]; i++)
        IS(fetch(&site, targets[i / 2], "").status, 404);
    GIVES(fetch(&site, "/f", "Accept-Encoding: gzip\r\n"), 200, "0123456789");
    GIVES(fetch(&site, "/d/inside", ""), 200, "0123456789");
}

Test(faults, a_file_rewritten_in_place_comes_as_one_whole_version)
{
    static const size_t sizes[] = {10, 20, 1 << 20, 2 << 20, 5};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        write_pattern_file("www/f", sizes[i]);
        reply answer = fetch(&site, "/f", "");
        IS(answer.size, sizes[i]);
        expect_pattern(answer.body, answer.size, 0);
    }
}

/* A file is read into a pipe, a megabyte at a time. In a pipe that cannot be enlarged, every such read comes short. */
Test(faults, a_short_read_is_not_the_end_of_a_file)
{
    write_pattern_file("www/f", 5000000);
    gyre_stream *client = new_client();
    refuse_system_call(SYS_fcntl, EPERM);
    say(client, GET("/f") "Range: bytes=7-\r\n\r\n");
    IS(hear_head(client).status, 206);
    expect_pattern_from(client, 5000000 - 7, 7);
}

Test(faults, vary_is_the_same_in_200_206_and_304)
{
    SHELL("gzip -k www/f");
    static const char *const lines[] = {"", "Range: bytes=0-0\r\n", "If-None-Match: *\r\n"};
    static const int statuses[] = {200, 206, 304};
    for (size_t i = 0; i < 6; i++) {
        reply answer = fetch(&site, "/f", "%s%s", lines[i / 2], i % 2 ? "Accept-Encoding: gzip\r\n" : "");
        IS(answer.status, statuses[i / 2]);
        SAME(header_of(&answer, "Vary"), "Accept-Encoding");
    }
}

Test(faults, if_match_is_honoured)
{
    IS(fetch(&site, "/f", "If-Match: \"no\"\r\n").status, 412);
}
