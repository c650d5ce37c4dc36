/* The fallback page, the page for 404, and headers for every response. */
#include "support/site.h"

SITE_SUITE(pages);

#define NAVIGATION "Accept: text/html,application/xhtml+xml,*/*;q=0.8\r\n"

Test(pages, the_fallback_stands_in_for_missing_pages_and_not_for_assets)
{
    serve_files((gyre_http_files_options){.fallback = "/app.html"});
    IS(fetch(&site, "/users/7", "").status, 404);
    write_text_file("www/app.html", "app");
    GIVES(fetch(&site, "/users/7?tab=a.b", ""), 200, "app");
    GIVES(fetch(&site, "/v1.2/users/", ""), 200, "app");
    GIVES(fetch(&site, "/f/below", ""), 200, "app");
    GIVES(fetch(&site, "/users/j.doe", NAVIGATION), 200, "app");
    GIVES(fetch(&site, "/f", NAVIGATION), 200, "0123456789");
    IS(fetch(&site, "/d", "").status, 301);
    IS(fetch(&site, "/users/j.doe", "Accept: */*\r\n").status, 404);
    IS(fetch(&site, "/main.js", NAVIGATION).status, 404);
    IS(fetch(&site, "/.git/config", NAVIGATION).status, 404);
    IS(fetch(&site, "/.well-known/acme-challenge/token", "").status, 404);
    reply answer = fetch(&site, "/users/7", "");
    SAME(header_of(&answer, "Content-Type"), "text/html; charset=utf-8");
    IS(fetch(&site, "/users/7", "If-None-Match: %s\r\n", header_of(&answer, "ETag")).status, 304);
}

Test(pages, a_sites_own_404_page_is_sent_whole_while_it_exists)
{
    serve_files((gyre_http_files_options){.not_found = "404.html", .list = true, .cache_control = "max-age=99"});
    GIVES(fetch(&site, "/none", ""), 404, "404 Not Found\n");
    write_text_file("www/404.html", "lost");
    GIVES(fetch(&site, "/none/", ""), 404, "lost");
    GIVES(fetch(&site, "/.env", ""), 404, "lost");
    IS(fetch(&site, "/d/", "").status, 200);
    reply answer = fetch(&site, "/none", "Range: bytes=1-\r\nIf-None-Match: *\r\n");
    GIVES(answer, 404, "lost");
    SAME(header_of(&answer, "Content-Type"), "text/html; charset=utf-8");
    SAME(header_of(&answer, "ETag"), "");
    SAME(header_of(&answer, "Cache-Control"), "");
    write_pattern_file("www/404.html", 300000);
    answer = fetch(&site, "/none", "");
    IS(answer.status, 404);
    IS(answer.size, 300000);
    OK(unlink("www/404.html"));
    GIVES(fetch(&site, "/none", ""), 404, "404 Not Found\n");
}

Test(pages, extra_headers_go_with_every_status)
{
    static const char *const targets[] = {"/f", "/d", "/d/", "/none"};
    serve_files((gyre_http_files_options){.list = true, .headers = (const char *[]){"X-A:b", " X-C : d: e ", NULL}});
    for (size_t i = 0; i < sizeof targets / sizeof targets[0]; i++) {
        reply answer = fetch(&site, targets[i], "");
        SAME(header_of(&answer, "X-A"), "b");
        SAME(header_of(&answer, "X-C"), "d: e");
    }
}

Test(pages, bad_headers_and_page_names_are_refused)
{
    static const char *const lines[] = {"", "X-A", ": b", "X A: b", "X-A: b\r\nX-C: d", "content-length: 1"};
    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++)
        IS(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.headers = (const char *[]){lines[i], NULL}},
                                  &files),
           -EINVAL);
    IS(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.fallback = ""}, &files), -EINVAL);
    IS(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.not_found = "d/"}, &files), -EINVAL);
}
