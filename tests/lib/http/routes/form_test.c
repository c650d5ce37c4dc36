/* The values of queries, cookies and forms. */
#include "routed.h"

#include <gyre/http_form.h>

#include <stdlib.h>

ROUTED_SUITE(form);

static gyre_http_form_limits limits;
static gyre_result last_read;

static void respond_with(gyre_http_request *request, const gyre_http_field *fields, size_t count)
{
    char text[1024] = "";
    for (size_t i = 0, size = 0; i < count && i < 20; i++)
        size += snprintf(text + size, sizeof text - size, "[%s|%s]", fields[i].name, fields[i].value);
    gyre_http_respond(request, 200, text, strlen(text));
}

static void show_query(void *arg, gyre_http_request *request)
{
    (void)arg;
    size_t count = 0;
    const gyre_http_field *fields = gyre_http_query_values(request, &count);
    respond_with(request, fields, count);
}

static void show_cookies(void *arg, gyre_http_request *request)
{
    (void)arg;
    size_t count = 0;
    const gyre_http_field *fields = gyre_http_cookies(request, &count);
    respond_with(request, fields, count);
}

static void show_form(void *arg, gyre_http_request *request)
{
    (void)arg;
    OK(gyre_http_set_form_limits(request, &limits));
    last_read = gyre_await(gyre_http_read_form, request);
    size_t count = 0;
    const gyre_http_field *fields = gyre_http_form_values(request, &count);
    IS(count, last_read.count);
    respond_with(request, fields, count);
}

static void serve_values(void)
{
    serve_routes(ROUTES({.pattern = "/query", .handler = show_query}, {.pattern = "/cookies", .handler = show_cookies},
                        {.pattern = "/form", .handler = show_form}),
                 NULL);
}

#define ENCODED "Content-Type: Application/X-WWW-Form-Urlencoded; charset=UTF-8\r\n"

static reply post(const char *lines, const char *body)
{
    gyre_stream *client = new_client();
    say(client, POST("/form") "%sContent-Length: %zu\r\n\r\n%s", lines, strlen(body), body);
    return hear(client);
}

Test(form, a_query_is_decoded_as_browsers_do)
{
    serve_values();
    GIVES(ask("GET /query"), 200, "");
    GIVES(ask("GET /query?a=1&a=b+c%2B%26%3d&&flag&=x&e=&t%5B%5D=%C3%A9é&q=a=b;c&"), 200,
          "[a|1][a|b c+&=][flag|][|x][e|][t[]|éé][q|a=b;c]");
    GIVES(ask("GET /query?a=100%&b=%zz%4&c=%%41%2541"), 200, "[a|100%][b|%zz%4][c|%A%41]");
}

Test(form, a_look_up_gives_the_first_value_and_never_one_cut_at_a_nul)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client,
        POST("/?a=1&a=2&user=admin%%00x&b%%00=3") "Cookie: id=7; id=8\r\n" ENCODED "Content-Length: 3\r\n\r\nf=9");
    gyre_http_request *request = next_request();
    SAME(gyre_http_query_value(request, "a"), "1");
    cr_assert_null(gyre_http_query_value(request, "A"));
    cr_assert_null(gyre_http_query_value(request, "user"));
    cr_assert_null(gyre_http_query_value(request, "b"));
    IS(gyre_http_query_values(request, NULL)[2].value_bytes, 7);
    SAME(gyre_http_cookie(request, "id"), "7");
    cr_assert_null(gyre_http_form_value(request, "f"));
    IS(RUN(gyre_http_read_form, request).count, 1);
    SAME(gyre_http_form_value(request, "f"), "9");
    cr_assert_null(gyre_http_param(request, "a"));
    IS(gyre_http_set_form_limits(request, &limits), -EALREADY);
    OK(gyre_http_respond_status(request, 200));
}

Test(form, every_look_up_in_a_long_form_gives_the_first_value)
{
    enum {
        NAME_COUNT = 4000
    };
    static char body[NAME_COUNT * 32];
    int size = sprintf(body, "=bare&user=admin%%00x&user=guest&b%%00=3");
    for (int i = 0; i < 2 * NAME_COUNT; i++)
        size += sprintf(body + size, "&f%d=%d", i % NAME_COUNT, i);
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, POST("/") ENCODED "Content-Length: %d\r\n\r\n%s", size, body);
    gyre_http_request *request = next_request();
    IS(RUN(gyre_http_read_form, request).count, 2 * NAME_COUNT + 4);
    for (int i = 0; i < NAME_COUNT; i++) {
        char name[16];
        sprintf(name, "f%d", i);
        SAME(gyre_http_form_value(request, name), name + 1);
    }
    SAME(gyre_http_form_value(request, ""), "bare");
    cr_assert_null(gyre_http_form_value(request, "F1"));
    cr_assert_null(gyre_http_form_value(request, "user"));
    cr_assert_null(gyre_http_form_value(request, "b"));
    cr_assert_null(gyre_http_form_value(request, NULL));
    OK(gyre_http_respond_status(request, 200));
}

Test(form, cookies_are_as_they_were_set)
{
    serve_values();
    GIVES(
        fetch(&site, "/cookies", "Cookie: a=b==;c = \"d e\" ;; bare; j={\"k\":1, \"l\":2}\r\ncookie: p=%%20+; e=;\r\n"),
        200, "[a|b==][c|d e][|bare][j|{\"k\":1, \"l\":2}][p|%20+][e|]");
}

Test(form, values_from_curl_arrive_over_each_version)
{
    serve_values();
    static const char *const cases[][2] = {
        {"-G --data-urlencode 'q=ü &+%' $URL/query", "[q|ü &+%]"},
        {"-b 'a=1; b=2' -H 'Cookie: c=3; d=4' $URL/cookies", "[c|3][d|4]"},
        {"-d a=1 --data-urlencode 'b=ü &+%' $URL/form", "[a|1][b|ü &+%]"},
        {"-F a=1 -F 'é=x y' -F e= -F 'f=@-;filename=n' $URL/form </dev/null", "[a|1][é|x y][e|][f|]"},
        {"-X POST $URL/form -w '%{http_code}'", "200"},
    };
    for (const char *const *version = versions(); *version; version++) {
        for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
            char arguments[256];
            snprintf(arguments, sizeof arguments, "%s %s", *version, cases[i][0]);
            SAME(curl(arguments), cases[i][1]);
        }
    }
}

Test(form, a_form_may_arrive_a_byte_at_a_time)
{
    serve_values();
    gyre_stream *client = new_client();
    say(client, POST("/form") ENCODED CHUNKED "\r\n");
    for (const char *at = "a%3D=%C3%A9+&b"; *at; at++) {
        say(client, "1\r\n%c\r\n", *at);
        run_a_little();
    }
    say(client, "0\r\n\r\n");
    GIVES(hear(client), 200, "[a=|é ][b|]");
}

Test(form, another_type_gets_415_and_a_form_past_a_limit_413)
{
    serve_values();
    IS(post("Content-Type: application/json\r\n", "{}").status, 415);
    IS(last_read.status, -EMEDIUMTYPE);
    IS(post(ENCODED "Content-Encoding: gzip\r\n", "a").status, 415);
    limits = (gyre_http_form_limits){.field_count = 2, .form_bytes = 7};
    GIVES(post(ENCODED, "a=1&b=2"), 200, "[a|1][b|2]");
    IS(post(ENCODED, "a&b&c").status, 413);
    SAME(gyre_result_explain(&last_read), "the form has too many fields");
    IS(post(ENCODED, "a=1&b=22").status, 413);
    IS(exchange(&site, POST("/form") ENCODED CHUNKED "\r\n8\r\na=1&b=22\r\n0\r\n\r\n").status, 413);
    SAME(gyre_result_explain(&last_read), "the form is too large");
}

Test(form, a_body_that_turns_out_to_be_empty_is_an_empty_form)
{
    serve_values();
    GIVES(exchange(&site, POST("/form") CHUNKED "\r\n0\r\n\r\n"), 200, "");
    GIVES(post("Content-Type: multipart/form-data; boundary=b\r\n", ""), 200, "");
    IS(exchange(&site, POST("/form") CHUNKED "\r\n1\r\na\r\n0\r\n\r\n").status, 415);
}

Test(form, takes_ten_thousand_values_and_refuses_more)
{
    serve_values();
    static char text[20003];
    for (size_t i = 0; i < 20000; i += 2)
        memcpy(text + i, "a&", 3);
    IS(post(ENCODED, text).status, 200);
    IS(last_read.count, 10000);
    text[20000] = 'b';
    IS(post(ENCODED, text).status, 413);
    gyre_stream *client = new_client();
    say(client, GET("/query?%s") "\r\n", text);
    IS(hear(client).status, 414);
}

Test(form, a_form_that_is_cut_has_no_values)
{
    serve_values();
    gyre_stream *client = new_client();
    say(client, POST("/form") ENCODED "Content-Length: 11\r\n\r\namount=10");
    OK(RUN(gyre_shutdown, client).status);
    IS(hear(client).status, 400);
    RUN_UNTIL(last_read.status != 0);
    IS(last_read.status, -EBADMSG);
}

Test(form, a_body_that_was_read_as_a_form_cannot_be_read_again)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, POST("/") ENCODED "Content-Length: 3\r\n\r\na=1");
    gyre_http_request *request = next_request();
    OK(RUN(gyre_http_read_form, request).status);
    outcome never = {0};
    IS(gyre_http_read(request, NULL, record, &never), -EINVAL);
    IS(gyre_http_read_all(request, NULL, record, &never), -EINVAL);
    IS(RUN(gyre_http_read_form, request).count, 1);
    respond_text(request, gyre_http_form_value(request, "a"));
    GIVES(hear(client), 200, "1");

    say(client, GET("/") "\r\n");
    request = next_request();
    OK(RUN(gyre_http_read_form, request).status);
    OK(RUN(gyre_http_read, request).status);
    respond_text(request, "empty");
    GIVES(hear(client), 200, "empty");
}

Test(form, the_rest_of_an_upload_cannot_be_read_but_the_file_handler_skips_it)
{
    write_text_file("f", "file");
    OK(gyre_http_files_create(loop, ".", NULL, &files));
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    const char *start = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n";
    say(client, GET("/f") CHUNKED "Content-Type: multipart/form-data; boundary=b\r\n\r\n%zx\r\n%s\r\n", strlen(start),
        start);
    gyre_http_request *request = next_request();
    IS(RUN(gyre_http_next_part, request).count, 1);
    IS(gyre_http_read_all(request, NULL, record, &(outcome){0}), -EINVAL);
    gyre_http_files_serve(files, request);
    say(client, "0\r\n\r\n");
    GIVES(hear(client), 200, "file");
}
