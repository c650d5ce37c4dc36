/* Only what is valid UTF-8 is labelled so. */
#include "support/site.h"

SITE_SUITE(charset);

static void write_page(size_t ascii_bytes, const char *end)
{
    FILE *file = fopen("www/a.html", "w");
    while (ascii_bytes-- > 0)
        putc_unlocked('x', file);
    fputs(end, file);
    OK(fclose(file));
}

/* A symlink bypasses the cache. */
static void expect_type_everywhere(const char *type)
{
    static const char *const targets[] = {"/link/a.html", "/a.html"};
    SHELL("gzip -1kf www/a.html");
    for (size_t i = 0; i < 2; i++) {
        gyre_stream *client = dial(&site);
        say(client, "HEAD %s HTTP/1.1\r\nHost: a\r\n\r\n", targets[i]);
        reply answer = hear_head(client);
        close_stream(client);
        SAME(header_of(&answer, "Content-Type"), type);
        answer = fetch(&site, targets[i], "Range: bytes=0-0\r\n");
        SAME(header_of(&answer, "Content-Type"), type);
        answer = fetch(&site, targets[i], "Accept-Encoding: gzip\r\n");
        SAME(header_of(&answer, "Content-Encoding"), "gzip");
        SAME(header_of(&answer, "Content-Type"), type);
        answer = fetch(&site, targets[i], "Range: bytes=0-0,1-1\r\n");
        IS(strstr(answer.body, "charset") != NULL, strstr(type, "charset") != NULL);
    }
}

Test(charset, the_whole_file_decides_at_every_size_and_for_every_kind_of_request)
{
    static const size_t sizes[] = {5, 40000, 100000, 300000, 5 << 20};
    serve_files((gyre_http_files_options){0});
    OK(symlink(".", "www/link"));
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        write_page(sizes[i], "\xed\x95\x9c\xea\xb8\x80");
        expect_type_everywhere("text/html; charset=utf-8");
        write_page(sizes[i], "\xc7\xd1\xb1\xdb"); /* The same word in EUC-KR. */
        expect_type_everywhere("text/html");
    }
}

Test(charset, other_encodings_are_left_to_the_page)
{
    static const char *const texts[] = {"\x93\xfa\x96\x7b", "caf\xe9", "\xff\xfe<", "\x1b$BF|K\\\x1b(B"};
    serve_files((gyre_http_files_options){0});
    OK(symlink(".", "www/link"));
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        write_page(0, texts[i]);
        expect_type_everywhere("text/html");
    }
}

Test(charset, a_character_may_span_the_pieces_in_which_a_file_is_read)
{
    serve_files((gyre_http_files_options){0});
    OK(symlink(".", "www/link"));
    FILE *file = fopen("www/a.html", "w");
    for (int i = 0; i < 100000; i++)
        fputs("\xe2\x82\xac", file);
    OK(fclose(file));
    expect_type_everywhere("text/html; charset=utf-8");
}
