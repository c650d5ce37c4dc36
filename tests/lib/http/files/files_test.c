/* Paths, types, conditionals and ranges. */
#include "support/site.h"

#include <sys/fsuid.h>
#include <time.h>

SITE_SUITE(files);

#define DEFAULTS ((gyre_http_files_options){0})
#define MODIFIED "Sun, 06 Nov 1994 08:49:37 GMT"
#define EARLIER "Sun, 06 Nov 1994 08:49:36 GMT"
#define STATUS(target, ...) fetch(&site, target, __VA_ARGS__).status

static char tag[64];

static void serve_old_file(void)
{
    serve_files((gyre_http_files_options){.cache_control = "max-age=5"});
    SHELL("touch -d '1994-11-06 08:49:37.9 UTC' www/f");
    reply answer = fetch(&site, "/f", "");
    SAME(header_of(&answer, "Last-Modified"), MODIFIED);
    snprintf(tag, sizeof tag, "%s", header_of(&answer, "ETag"));
}

Test(files, every_size_arrives_whole_from_disk_and_from_the_cache)
{
    static const size_t sizes[] = {0, 1, 2048, 2049, 64 << 10, (64 << 10) + 1, 256 << 10, (256 << 10) + 1, 5000000};
    serve_files(DEFAULTS);
    OK(symlink("p", "www/uncached"));
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        write_pattern_file("www/p", sizes[i]);
        int fd = open("www/p", O_RDONLY);
        OK(fdatasync(fd));
        OK(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
        OK(close(fd));
        for (int round = 0; round < 3; round++) {
            reply answer = fetch(&site, round < 2 ? "/p" : "/uncached", "");
            IS(answer.size, sizes[i]);
            expect_pattern(answer.body, answer.size, 0);
        }
    }
}

Test(files, head_has_no_body_and_other_methods_get_405)
{
    serve_files(DEFAULTS);
    write_pattern_file("www/large", 1 << 20);
    gyre_stream *client = new_client();
    say(client, "HEAD /large HTTP/1.1\r\nHost: a\r\nRange: bytes=0-0\r\n\r\nHEAD /none HTTP/1.1\r\nHost: a\r\n\r\n");
    say(client, POST("/f") "Content-Length: 1\r\n\r\nx" GET("/f") CHUNKED "\r\n1\r\nx\r\n0\r\n\r\n");
    reply answer = hear_head(client);
    IS(answer.status, 200);
    SAME(header_of(&answer, "Content-Length"), "1048576");
    IS(hear_head(client).status, 404);
    answer = hear(client);
    IS(answer.status, 405);
    SAME(header_of(&answer, "Allow"), "GET, HEAD");
    GIVES(hear(client), 200, "0123456789");
    static const char bad_chunk[] = GET("/f") CHUNKED "\r\nz\r\n";
    if (!over_http2)
        expect_refusal(bad_chunk, sizeof bad_chunk - 1, 400);
}

Test(files, types_go_by_the_extension_in_any_letter_case)
{
    static const char *const expected[][2] = {
        {"a.CSS", "text/css; charset=utf-8"}, {"a.Wasm", "application/wasm"},
        {"a.b.svg", "image/svg+xml"},         {"html", "application/octet-stream"},
        {"a.", "application/octet-stream"},   {"a.webmanifest-and-much-more", "application/octet-stream"},
    };
    serve_files(DEFAULTS);
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++) {
        char path[64];
        snprintf(path, sizeof path, "www/%s", expected[i][0]);
        write_text_file(path, "");
        reply answer = fetch(&site, path + 3, "");
        SAME(header_of(&answer, "Content-Type"), expected[i][1]);
    }
    SAME(gyre_http_content_type("a.html/b"), "application/octet-stream");
}

Test(files, the_systems_types_are_sent_whole_however_long)
{
    transcript longest = run_shell("sed -n 's,^\\(application/[^[:space:]]\\{50\\,\\}\\)[[:space:]]*pptx$,\\1,p;"
                                   "s,^\\(image/heif\\)[[:space:]]*heif.*,\\1,p' /etc/mime.types | tr '\\n' ' '");
    char office[256], image[256];
    if (sscanf(longest.output, "%255s %255s", office, image) != 2)
        cr_skip_test("/etc/mime.types is missing, or lacks .pptx or .heif");
    serve_files(DEFAULTS);
    SHELL("touch www/a.pptx www/a.heif");
    reply answer = fetch(&site, "/a.pptx", "");
    SAME(header_of(&answer, "Content-Type"), office);
    answer = fetch(&site, "/a.heif", "");
    SAME(header_of(&answer, "Content-Type"), image);
}

static void expect_redirect(const char *target, const char *location)
{
    reply answer = fetch(&site, target, "If-Match: \"no\"\r\n");
    IS(answer.status, 301);
    SAME(header_of(&answer, "Location"), location);
}

Test(files, directories_are_redirected_to_their_slash_and_give_their_index)
{
    serve_files(DEFAULTS);
    SHELL("mkdir 'www/a b?\xc3\xbc%%' www/d/index.html && echo top >www/index.html");
    expect_redirect("/d?a=%20&b=\xc3\xbc", "/d/?a=%20&b=%C3%BC");
    expect_redirect("/d/../a%20b%3f\xc3\xbc%25", "/a%20b%3F%C3%BC%25/");
    GIVES(fetch(&site, "/?x", ""), 200, "top\n");
    IS(STATUS("/d/", ""), 404);
    IS(STATUS("/f/", ""), 404);
    IS(STATUS("/f/.", ""), 404);
    IS(STATUS("/f/x", ""), 404);
    IS(STATUS("/none", "If-Match: *\r\n"), 404);
}

Test(files, names_are_found_as_people_type_them)
{
    serve_files(DEFAULTS);
    write_text_file("www/gr\xc3\xbc\xc3\x9f e+%41", "x");
    GIVES(fetch(&site, "/gr\xc3\xbc\xc3\x9f%20e+%2541", ""), 200, "x");
    GIVES(fetch(&site, "/gr%c3%BC%C3%9F%20e%2B%2541", ""), 200, "x");
    char target[8000];
    for (int size = 4085; size < 4105; size++) {
        memset(target, 'a', size);
        for (int i = 0; i < size; i += 100)
            target[i] = '/';
        strcpy(target + size, size % 2 ? "/" : "");
        IS(STATUS(target, "Accept-Encoding: gzip\r\n"), 404);
    }
}

Test(files, only_visible_regular_files_are_served)
{
    serve_files(DEFAULTS);
    SHELL("cd www && mkdir .git .well-known .well-known2 && mkfifo fifo && "
          "touch .env .git/x .well-known/x .well-known/.x .well-known2/x d/.x");
    static const char *const hidden[] = {"/.env", "/%2eenv", "/.git",           "/.git/x",
                                         "/d/.x", "/fifo",   "/.well-known/.x", "/.well-known2/x"};
    for (size_t i = 0; i < sizeof hidden / sizeof hidden[0]; i++)
        IS(STATUS(hidden[i], ""), 404);
    IS(STATUS("/.well-known/x", ""), 200);
}

Test(files, options_mount_the_directory_and_open_it_up)
{
    serve_files((gyre_http_files_options){.prefix = "/static/", .follow_links = true, .show_hidden = true});
    SHELL("echo out >outside && ln -s \"$PWD/outside\" www/.link && ln -s /dev/zero www/device");
    GIVES(fetch(&site, "/static/.link", ""), 200, "out\n");
    expect_redirect("/static", "/static/");
    expect_redirect("/static/d", "/static/d/");
    IS(STATUS("/static/device", ""), 404);
    IS(STATUS("/static/../outside", ""), 404);
    IS(STATUS("/staticf", ""), 404);
    IS(STATUS("/f", ""), 404);
}

Test(files, a_file_that_may_not_be_read_is_forbidden_even_once_cached)
{
    serve_files(DEFAULTS);
    OK(chmod(".", 0755));
    IS(STATUS("/f", ""), 200);
    OK(chmod("www/f", 0));
    int uid = setfsuid(65534);
    int status = STATUS("/f", "");
    setfsuid(uid);
    IS(status, 403);
}

Test(files, a_directory_that_cannot_be_served_is_refused_at_once)
{
    write_text_file("file", "");
    gyre_http_files *none = NULL;
    IS(gyre_http_files_create(loop, "missing", NULL, &none), -ENOENT);
    IS(gyre_http_files_create(loop, "file", NULL, &none), -ENOTDIR);
    IS(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.prefix = "x"}, &none), -EINVAL);
    IS(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.cache_control = "a\r\nB: c"}, &none), -EINVAL);
}

Test(files, tags_are_compared_weakly_or_strongly_as_each_header_asks)
{
    serve_old_file();
    IS(STATUS("/f", "If-None-Match: \"a\" , W/%s\r\n", tag), 304);
    IS(STATUS("/f", "If-None-Match: \"a\"\r\nIf-None-Match: %s\r\n", tag), 304);
    IS(STATUS("/f", "If-None-Match: *\r\n"), 304);
    IS(STATUS("/f", "If-Match: \"a\",%s\r\n", tag), 200);
    IS(STATUS("/f", "If-Match: *\r\n"), 200);
    IS(STATUS("/f", "If-Match: W/%s\r\n", tag), 412);
    IS(STATUS("/f", "If-Match: %s\r\nIf-Unmodified-Since: " EARLIER "\r\n", tag), 200);
    IS(STATUS("/f", "If-Unmodified-Since: " EARLIER "\r\nIf-None-Match: *\r\n"), 412);
    IS(STATUS("/f", "If-Unmodified-Since: " MODIFIED "\r\n"), 200);
    reply answer = fetch(&site, "/f", "If-None-Match: %s\r\nRange: bytes=99-\r\n", tag);
    IS(answer.status, 304);
    SAME(header_of(&answer, "ETag"), tag);
    SAME(header_of(&answer, "Cache-Control"), "max-age=5");
}

Test(files, dates_come_in_three_formats_and_bad_ones_are_ignored)
{
    serve_old_file();
    IS(STATUS("/f", "If-Modified-Since: " MODIFIED "\r\n"), 304);
    IS(STATUS("/f", "If-Modified-Since: Sun Nov  6 08:49:37 1994\r\n"), 304);
    IS(STATUS("/f", "If-Modified-Since: Wed Nov 16 08:49:37 1994\r\n"), 200);
    IS(STATUS("/f", "If-Modified-Since: Sunday, 06-Nov-94 08:49:37 GMT\r\n"), 304);
    IS(STATUS("/f", "If-Modified-Since: Sunday, 06-Nov-94 08:49:36 GMT\r\n"), 200);
    IS(STATUS("/f", "If-Modified-Since: " EARLIER "\r\n"), 200);
    static const char *const bad[] = {"tomorrow",
                                      "Tue, 30 Feb 1993 00:00:00 GMT",
                                      "Tue, 30 Feb 2000 00:00:00 GMT",
                                      "Sun, 06 Nov 2000 24:00:00 GMT",
                                      (MODIFIED " x"),
                                      "Sun, 06 Nov",
                                      ""};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        IS(STATUS("/f", "If-Modified-Since: %s\r\nIf-Unmodified-Since: %s\r\n", bad[i], bad[i]), 200);
}

Test(files, dates_agree_with_the_c_library)
{
    serve_files(DEFAULTS);
    uint64_t seed = 2;
    for (int i = 0; i < 300; i++) {
        time_t seconds = i < 3 ? 951782399 + i * 43200 + i % 2 : 631152000 + (time_t)random_below(&seed, 1000000000);
        OK(utimensat(AT_FDCWD, "www/f", (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0));
        char date[64];
        strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime(&seconds));
        reply answer = fetch(&site, "/f", "If-Range: %s\r\nRange: bytes=0-0\r\n", date);
        SAME(header_of(&answer, "Last-Modified"), date);
        IS(answer.status, 206);
    }
}

Test(files, last_modified_is_never_later_than_the_date)
{
    serve_files(DEFAULTS);
    SHELL("touch -d tomorrow www/f");
    reply answer = fetch(&site, "/f", "");
    struct tm modified = {0}, date = {0};
    cr_assert_not_null(strptime(header_of(&answer, "Last-Modified"), "%a, %d %b %Y %T GMT", &modified));
    cr_assert_not_null(strptime(header_of(&answer, "Date"), "%a, %d %b %Y %T GMT", &date));
    cr_assert_leq(timegm(&modified), timegm(&date));
    IS(STATUS("/f", "Range: bytes=0-0\r\nIf-Range: %s\r\n", header_of(&answer, "Last-Modified")), 200);
}

Test(files, ranges_are_clamped_refused_or_ignored)
{
    static const struct {
        const char *range;
        int status;
        const char *content_range, *body;
    } cases[] = {
        {"bytes=0-0", 206, "bytes 0-0/10", "0"},
        {"Bytes=7-", 206, "bytes 7-9/10", "789"},
        {"bytes=-3", 206, "bytes 7-9/10", "789"},
        {"bytes=-99", 206, "bytes 0-9/10", "0123456789"},
        {"bytes=8-99999999999999999999999", 206, "bytes 8-9/10", "89"},
        {"bytes=20-30, ,1-2", 206, "bytes 1-2/10", "12"},
        {"bytes=-0", 416, "bytes */10", "416 Range Not Satisfiable\n"},
        {"bytes=18446744073709551617-", 416, "bytes */10", "416 Range Not Satisfiable\n"},
        {"bytes=0-,0-", 200, "", "0123456789"},
        {"lines=0-1", 200, "", "0123456789"},
        {"bytes=5-2", 200, "", "0123456789"},
        {"bytes=5", 200, "", "0123456789"},
        {"bytes=-", 200, "", "0123456789"},
        {"bytes=1-x", 200, "", "0123456789"},
        {"bytes=", 200, "", "0123456789"},
    };
    serve_files(DEFAULTS);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        reply answer = fetch(&site, "/f", "Range: %s\r\n", cases[i].range);
        SAME(header_of(&answer, "Content-Range"), cases[i].content_range);
        GIVES(answer, cases[i].status, cases[i].body);
    }
    write_text_file("www/f", "");
    IS(STATUS("/f", "Range: bytes=0-\r\n"), 416);
    IS(STATUS("/f", "Range: bytes=-1\r\n"), 200);
}

Test(files, if_range_must_match_exactly_and_strongly)
{
    serve_old_file();
    IS(STATUS("/f", "Range: bytes=0-0\r\nIf-Range: %s\r\n", tag), 206);
    IS(STATUS("/f", "Range: bytes=0-0\r\nIf-Range: " MODIFIED "\r\n"), 206);
    IS(STATUS("/f", "Range: bytes=0-0\r\nIf-Range: W/%s\r\n", tag), 200);
    IS(STATUS("/f", "Range: bytes=99-\r\nIf-Range: \"other\"\r\n"), 200);
    IS(STATUS("/f", "Range: bytes=0-0\r\nIf-Range: Sun, 06 Nov 1994 08:49:38 GMT\r\n"), 200);
}

static void expect_parts(const char *ranges, const char *first, const char *second)
{
    reply answer = fetch(&site, "/f", "Range: bytes=%s\r\n", ranges);
    IS(answer.status, 206);
    const char *boundary = header_of(&answer, "Content-Type") + strlen("multipart/byteranges; boundary=");
    char expected[4096];
    snprintf(expected, sizeof expected,
             "\r\n--%s\r\nContent-Type: application/octet-stream\r\nContent-Range: bytes %s"
             "\r\n--%s\r\nContent-Type: application/octet-stream\r\nContent-Range: bytes %s\r\n--%s--\r\n",
             boundary, first, boundary, second, boundary);
    SAME(answer.body, expected);
}

Test(files, several_ranges_come_as_parts_also_past_4_gib_and_are_bounded)
{
    serve_files(DEFAULTS);
    expect_parts("-2,0-1", "8-9/10\r\n\r\n89", "0-1/10\r\n\r\n01");
    SHELL("truncate -s 5000000000 www/f && printf end >>www/f");
    expect_parts("1-2,-3", "1-2/5000000003\r\n\r\n12", "5000000000-5000000002/5000000003\r\n\r\nend");
    GIVES(fetch(&site, "/f", "Range: bytes=5000000001-\r\n"), 206, "nd");

    OK(truncate("www/f", 1000));
    char ranges[1024] = "0-0";
    for (int i = 1; i < 128; i++)
        sprintf(ranges + strlen(ranges), ",0-0");
    IS(STATUS("/f", "Range: bytes=%s\r\n", ranges), 206);
    IS(STATUS("/f", "Range: bytes=%s,0-0\r\n", ranges), 200);
}

/* The file is not cached yet, so the file handler still has to open it when the call returns. */
Test(files, a_request_that_was_passed_on_refuses_its_handler_and_no_other_gets_its_file)
{
    write_text_file("f", "private");
    OK(gyre_http_files_create(loop, ".", NULL, &files));
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, GET("/f") "\r\n" GET("/other") "\r\n");
    gyre_http_request *request = next_request();
    gyre_http_files_serve(files, request);
    IS(gyre_http_add_header(request, "Late", "1"), -EBADF);
    IS(gyre_http_respond_status(request, 404), -EBADF);
    IS(gyre_http_abort(request), -EBADF);
    SAME(gyre_http_path(request), "/f");
    OK(gyre_http_peer(request, &(gyre_address){0}));
    GIVES(hear(client), 200, "private");
    OK(gyre_http_respond(next_request(), 200, "other", 5));
    GIVES(hear(client), 200, "other");
}
