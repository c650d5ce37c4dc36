/* Multipart uploads. */
#include "routed.h"

#include <gyre/http_form.h>

#include <malloc.h>
#include <stdlib.h>

ROUTED_SUITE(upload);

static gyre_http_form_limits limits;
static char account[2048];
static int finished;
static size_t peak_bytes;

#define NOTE(...) snprintf(account + strlen(account), sizeof account - strlen(account), __VA_ARGS__)

/* The part "pattern" is checked and counted, "skip" is left unread, and any other is noted. */
static gyre_result take_content(gyre_http_request *request, const char *name)
{
    bool is_pattern = strcmp(name, "pattern") == 0;
    gyre_result in = {0};
    uint64_t size = 0;
    while (strcmp(name, "skip") != 0 && (in = gyre_await(gyre_http_read_part, request)).count > 0) {
        if (is_pattern)
            expect_pattern(in.data, in.count, size);
        else
            NOTE("%.*s", (int)in.count, (char *)in.data);
        size += in.count;
        struct mallinfo2 heap = mallinfo2();
        size_t held = heap.uordblks + heap.hblkhd;
        peak_bytes = held > peak_bytes ? held : peak_bytes;
    }
    if (is_pattern)
        NOTE("%llu", (unsigned long long)size);
    return in;
}

static void take_upload(void *arg, gyre_http_request *request)
{
    (void)arg;
    account[0] = '\0';
    OK(gyre_http_set_form_limits(request, &limits));
    gyre_result next;
    while ((next = gyre_await(gyre_http_next_part, request)).data) {
        const gyre_http_part *part = next.data;
        NOTE("[%s|", part->name);
        if (part->file_name)
            NOTE("%s|%s|%s|", part->file_name, part->file_path, part->type);
        if ((next = take_content(request, part->name)).status != 0)
            break;
        NOTE("]");
    }
    NOTE("%s", next.status == 0 ? "." : next.cause ? next.cause : "failed");
    gyre_http_respond(request, 200, account, strlen(account));
    finished++;
}

static void serve_uploads(void)
{
    serve_routes(ROUTES({.pattern = "POST /", .handler = take_upload}), NULL);
}

#define MULTIPART "Content-Type: multipart/form-data; boundary=XX\r\n"
#define PART(parameters) "--XX\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"

static int post(const char *lines, const char *body, size_t size)
{
    int before = finished;
    gyre_stream *client = dial(&site);
    say(client, POST("/") "%sContent-Length: %zu\r\n\r\n%.*s", lines, size, (int)size, body);
    int status = hear(client).status;
    RUN_UNTIL(finished > before);
    OK(close_stream(client));
    return status;
}

static void expect_upload(const char *body, int status, const char *expected)
{
    int given = post(MULTIPART, body, strlen(body));
    SAME(account, expected);
    IS(given, status);
}

Test(upload, files_from_curl_arrive_whole_with_their_names_over_each_version)
{
    serve_uploads();
    write_pattern_file("большой 文件.bin", 3000000);
    write_text_file("a \"b\"; c=d.txt", "one\r\n--two\r\n");
    write_text_file("empty", "");
    static const char *const options[] = {"", "--form-escape", "-H 'Transfer-Encoding: chunked'"};
    for (const char *const *version = versions(); *version; version++) {
        for (size_t i = 0; i < 3; i++) {
            char arguments[512];
            snprintf(arguments, sizeof arguments,
                     "%s %s -F 'pattern=@большой 文件.bin' -F 'skip=<большой 文件.bin' -F 'n\"é=v' "
                     "-F 'f=@\"a \\\"b\\\"; c=d.txt\"' -F 'g=@empty;filename=../../x;type=a/b' $URL/",
                     *version, options[i]);
            SAME(curl(arguments), "[pattern|большой 文件.bin|большой 文件.bin|application/octet-stream|3000000][skip|]"
                                  "[n\"é|v][f|a \"b\"; c=d.txt|a \"b\"; c=d.txt|text/plain|one\r\n--two\r\n]"
                                  "[g|x|../../x|a/b|].");
        }
    }
}

Test(upload, a_large_file_streams_in_bounded_memory)
{
    serve_uploads();
    write_pattern_file("large", 48 << 20);
    struct mallinfo2 before = mallinfo2();
    SAME(curl("-F 'pattern=<large' $URL/"), "[pattern|50331648].");
    cr_assert_lt(peak_bytes, before.uordblks + before.hblkhd + (8 << 20));
}

Test(upload, a_file_name_is_safe_however_it_was_written)
{
    serve_uploads();
    static const char *const cases[][2] = {
        {"filename=\"C:\\docs\\a.txt\"", "a.txt|C:\\docs\\a.txt"},
        {"filename=\"a\\\"", "_|a\\"},
        {"filename=\"x/..\"", "_|x/.."},
        {"filename=\"\"", "|"},
        {"FileName = plain.txt ;", "plain.txt|plain.txt"},
        {"filename=\"50%25 a%0Ab\"", "50%25 a_b|50%25 a\nb"},
        {"filename=\"naive\"; filename*=utf-8'en'na%C3%AFve%00", "naïve%00|naïve%00"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char body[256], expected[256];
        snprintf(body, sizeof body, PART("name=f; %s") "x\r\n--XX--", cases[i][0]);
        snprintf(expected, sizeof expected, "[f|%s||x].", cases[i][1]);
        expect_upload(body, 200, expected);
    }
}

Test(upload, a_body_written_by_hand_is_taken)
{
    serve_uploads();
    expect_upload("--XX--", 200, ".");
    expect_upload("preamble\r\n--XX \t\r\ncontent-disposition:form-data;name=a\r\n\r\n\n--XX\r\n--XX--\r\nepilogue",
                  200, "[a|\n--XX].");
    expect_upload("--XX\nContent-Disposition: form-data; name=a\n\n1\n\n--XX--\n", 200, "[a|1\n].");
    expect_upload(PART("name=a") PART("name=b") "\r\n--X\r\r\n--XX--", 200, "[a|][b|\r\n--X\r].");
    static const char body[] = "--a b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--a b--";
    IS(post("Content-Type: Multipart/Form-Data; charset=utf-8; Boundary=\"a b\"\r\n", body, strlen(body)), 200);
}

Test(upload, an_upload_cut_at_any_byte_never_looks_whole)
{
    serve_uploads();
    static const char body[] = PART("name=a") "12\r\n" PART("name=b") "34\r\n--XX--";
    size_t first_whole = strlen(PART("name=a") "12\r\n--XX\r\n");
    for (size_t size = 0; size < strlen(body); size++) {
        IS(post(MULTIPART, body, size), 400);
        IS(strstr(account, "[a|12]") != NULL, size >= first_whole);
        cr_assert_null(strstr(account, "34]"));
        cr_assert_not_null(strstr(account, "the upload ended before its last boundary"));
    }
    gyre_stream *client = new_client();
    int before = finished;
    say(client, POST("/") MULTIPART CHUNKED "\r\n%zx\r\n%s\r\n", strlen(body), body);
    RUN_UNTIL(strstr(account, "34]"));
    OK(RUN(gyre_shutdown, client).status);
    RUN_UNTIL(finished > before);
    SAME(account, "[a|12][b|34]failed");
}

Test(upload, a_malformed_upload_is_refused_with_its_cause)
{
    serve_uploads();
    expect_upload(PART("name=a") "1\r\n--XXY\r\n", 400, "[a|1a boundary of the upload is followed by other text");
    expect_upload(PART("filename=a"), 400, "a part of the upload has no name in its Content-Disposition");
    expect_upload("--XX\r\nnonsense\r\n\r\n", 400, "a part of the upload has a malformed header");
    expect_upload(PART("name=a\r\nContent-Transfer-Encoding: base64"), 400,
                  "a part of the upload has a Content-Transfer-Encoding, which forms do not use");
    IS(post("Content-Type: multipart/form-data\r\n", "x", 1), 400);
    IS(post("Content-Type: text/plain\r\n", "x", 1), 415);
}

Test(upload, an_upload_past_a_limit_gets_413)
{
    serve_uploads();
    static char body[20000];
    snprintf(body, sizeof body, PART("name=%016384d"), 0);
    expect_upload(body, 413, "the head of a part of the upload is over 16 KiB");
    limits = (gyre_http_form_limits){.field_count = 2, .part_bytes = 3};
    expect_upload(PART("name=a") "123\r\n" PART("name=b") "456\r\n--XX--", 200, "[a|123][b|456].");
    expect_upload(PART("name=skip") "1234\r\n--XX--", 413, "[skip|]a part of the upload is too large");
    expect_upload(PART("name=a") PART("name=b") PART("name=c") "--XX--", 413, "[a|][b|]the upload has too many parts");
}

Test(upload, a_cancelled_read_loses_nothing_and_ending_the_request_cancels_one)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, POST("/") MULTIPART "Content-Length: 1000\r\n\r\n" PART("name=a") "\r\n-");
    gyre_http_request *request = next_request();
    outcome pending = {0};
    IS(gyre_http_read_part(request, NULL, record, &pending), -EINVAL);
    IS(RUN(gyre_http_next_part, request).count, 1);
    IS(gyre_http_read_form(request, NULL, record, &pending), -EINVAL);
    gyre_cancel *token = new_token();
    OK(gyre_http_read_part(request, token, record, &pending));
    IS(gyre_http_next_part(request, NULL, record, &pending), -EBUSY);
    OK(gyre_cancel_fire(token));
    IS(wait_for(&pending).status, -ECANCELED);
    say(client, "x");
    IS(RUN(gyre_http_read_part, request).count, 3);
    IS(RUN(gyre_http_read_part, request).count, 1);
    OK(gyre_http_read_part(request, NULL, record, &pending));
    OK(gyre_http_abort(request));
    cr_assert_lt(wait_for(&pending).status, 0);
}

Test(upload, a_part_or_its_content_that_loses_a_race_comes_again)
{
    serve((gyre_http_server_options){0});
    say(new_client(), POST("/") MULTIPART "Content-Length: 999\r\n\r\n" PART("name=a") "text\r\n" PART("name=b"));
    gyre_http_request *request = next_request();
    lose_race(gyre_async(loop, gyre_http_next_part, request));
    SAME(((const gyre_http_part *)RUN(gyre_http_next_part, request).data)->name, "a");
    lose_race(gyre_async(loop, gyre_http_read_part, request));
    gyre_result content = RUN(gyre_http_read_part, request);
    cr_assert(content.count == 4 && memcmp(content.data, "text", 4) == 0);
    OK(gyre_http_abort(request));
}

Test(upload, a_loser_that_another_read_has_followed_does_not_come_again)
{
    serve((gyre_http_server_options){0});
    say(new_client(), POST("/") MULTIPART
        "Content-Length: 999\r\n\r\n" PART("name=a") "text\r\n" PART("name=b") "more\r\n" PART("name=c"));
    gyre_http_request *request = next_request();
    OK(RUN(gyre_http_next_part, request).status);
    gyre_promise *stale = settled(gyre_async(loop, gyre_http_read_part, request));
    SAME(((const gyre_http_part *)RUN(gyre_http_next_part, request).data)->name, "b");
    lose_race(stale);
    SAME(((const gyre_http_part *)RUN(gyre_http_next_part, request).data)->name, "c");
    OK(gyre_http_abort(request));
}
