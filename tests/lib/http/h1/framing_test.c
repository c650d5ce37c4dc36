#include "support/site.h"

#include <stdlib.h>

SITE_SUITE(framing);

#define REFUSED(text, status)          \
    {                                  \
        text, sizeof(text) - 1, status \
    }

static const struct {
    const char *text;
    size_t size;
    int status;
} refused[] = {
    REFUSED("GET / HTTP/1.1\r\n\r\n", 400),
    REFUSED(GET("/") "Host: test\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.1\r\nHost: a:b\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.1\r\nHost: [::1\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.1\r\nHost:\r\n\r\n", 400),
    REFUSED(GET("http://user@test/") "\r\n", 400),
    REFUSED(GET("ftp://test/") "\r\n", 400),
    REFUSED(GET("f") "\r\n", 400),
    REFUSED(GET("*") "\r\n", 400),
    REFUSED(GET("/a b") "\r\n", 400),
    REFUSED(GET("/a\tb") "\r\n", 400),
    REFUSED(GET("/a\0b") "\r\n", 400),
    REFUSED(GET("/a#b") "\r\n", 400),
    REFUSED(GET("/%") "\r\n", 400),
    REFUSED(GET("/%4") "\r\n", 400),
    REFUSED(GET("/%zz") "\r\n", 400),
    REFUSED(GET("/%00") "\r\n", 400),
    REFUSED(GET("/a%2fb") "\r\n", 400),
    REFUSED(GET("/..") "\r\n", 400),
    REFUSED(GET("/a/%2e%2E/../b") "\r\n", 400),
    REFUSED("GET  / HTTP/1.1\r\nHost: test\r\n\r\n", 400),
    REFUSED("GET /\r\n\r\n", 400),
    REFUSED("GET / HTTP/1.10\r\nHost: test\r\n\r\n", 400),
    REFUSED("GET / http/1.1\r\nHost: test\r\n\r\n", 400),
    REFUSED("\x16\x03\x01", 400),
    REFUSED("GET / HTTP/2.0\r\nHost: test\r\n\r\n", 505),
    REFUSED("GET / HTTP/2.0\r\n\r\n", 505),
    REFUSED("GET / HTTP/1.1\nHost: test\n\n", 400),
    REFUSED(GET("/") "A: b\nC: d\r\n\r\n", 400),
    REFUSED(GET("/") "\n", 400),
    REFUSED(GET("/") "A: b\rC: d\r\n\r\n", 400),
    REFUSED(GET("/") "A:\rC: d\r\n\r\n", 400),
    REFUSED(GET("/") "A : b\r\n\r\n", 400),
    REFUSED(GET("/") "Content-Length : 0\r\n\r\n", 400),
    REFUSED(GET("/") "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n", 400),
    REFUSED(GET("/") "A: b\r\n c\r\n\r\n", 400),
    REFUSED(GET("/") "A: b\r\n\tc\r\n\r\n", 400),
    REFUSED(GET("/") "A: b\0c\r\n\r\n", 400),
    REFUSED(GET("/") "A\0: b\r\n\r\n", 400),
    REFUSED(GET("/") ": b\r\n\r\n", 400),
    REFUSED(GET("/") "A\r\n\r\n", 400),
    REFUSED(POST("/") "Content-Length: +1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: -1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: 0x1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: 1 1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length:\r\n\r\n", 400),
    REFUSED(POST("/") "Content-Length: 18446744073709551617\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", 400),
    REFUSED(POST("/") "Content-Length: 1\r\nA: b\r\nCONTENT-LENGTH: 1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: 1, 1\r\n\r\nx", 400),
    REFUSED(POST("/") "Content-Length: 5\r\n" CHUNKED "\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "Content-Length: 5\r\n\r\n0\r\n\r\n", 400),
    REFUSED("POST / HTTP/1.0\r\n" CHUNKED "\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding: chunked, gzip\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding: chunked, chunked\r\n\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding: gzip\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding: xchunked\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding:\r\n\r\n", 400),
    REFUSED(POST("/") "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
    REFUSED(POST("/") "Transfer-Encoding: gzip\r\n" CHUNKED "\r\n0\r\n\r\n", 501),
    REFUSED(POST("/") CHUNKED "\r\n-1\r\nx\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n0x1\r\nx\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n10000000000000001\r\nx\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n1\nx\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n1;a\nb\r\nx\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n1\r\nxy\r\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n1\r\nx\n0\r\n\r\n", 400),
    REFUSED(POST("/") CHUNKED "\r\n0\r\nA: b\n\n", 400),
    REFUSED(POST("/") "Expect: magic\r\n\r\n", 417),
    REFUSED(POST("/") "Content-Length: 67108865\r\n\r\n", 413),
};

#define LAST GET("/last") "Connection: close\r\n\r\n"

static const struct {
    const char *text, *answer;
} accepted[] = {
    {GET("/") "\r\n", "GET / "},
    {"\r\n\r\n" GET("/") "\r\n", "GET / "},
    {GET("/a/./b/../c%20d+e//f?x=%zz/..") "\r\n", "GET /a/c d+e/f "},
    {GET("/a/b/..") "\r\n", "GET /a/ "},
    {GET("/a/.../..b/.") "\r\n", "GET /a/.../..b/ "},
    {GET("/%252e%252e") "\r\n", "GET /%2e%2e "},
    {GET("/gr\xc3\xbc\xc3\x9f") "\r\n", "GET /gr\xc3\xbc\xc3\x9f "},
    {GET("HTTP://other:80/a?b") "\r\n", "GET /a "},
    {GET("http://other") "\r\n", "GET / "},
    {"OPTIONS * HTTP/1.1\r\nHost: test\r\n\r\n", "OPTIONS * "},
    {"BREW / HTTP/1.2\r\nhOsT:\t[::1]:80 \r\nEmpty:\r\nText: \xc3\xbc\r\n\r\n", "BREW / "},
    {GET("/") "Connection: closed\r\nProxy-Connection: close\r\n\r\n", "GET / "},
    {POST("/") "Content-Length:\t2 \t\r\n\r\nhi", "POST / hi"},
    {GET("/") "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "GET / "},
    {POST("/") "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nhi", "POST / hi"},
    {GET("/") "Content-Length: 18\r\n\r\nGET / HTTP/1.0\r\n\r\n", "GET / GET / HTTP/1.0\r\n\r\n"},
    {POST("/") "Content-Length: 0\r\n\r\n", "POST / "},
    {POST("/") "transfer-encoding: Chunked\r\n\r\n2;a=b\r\n\r\n\r\nA\r\n0123456789\r\n0\r\nHost: x\r\n\r\n",
     "POST / \r\n0123456789"},
    {POST("/") CHUNKED "\r\n2 ;a=b\r\nhi\r\n0\r\n\r\n", "POST / hi"},
    {POST("/") CHUNKED "\r\n02\t; a = \"b\\\";\" ;c\r\nhi\r\n000 ;d\r\nA:\r\n\r\n", "POST / hi"},
    {POST("/") CHUNKED "\r\n00000000000000000002\r\nhi\r\n0\r\n\r\n", "POST / hi"},
    {POST("/") "Transfer-Encoding: , chunked,\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "POST / hi"},
    {POST("/") "Content-Length: 000000000000000000000002\r\n\r\nhi", "POST / hi"},
    {GET("/") "Expect:\r\n\r\n", "GET / "},
    {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "GET / "},
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name being declared. */
#define EACH(i, array) for (size_t i = 0; i < sizeof(array) / sizeof(array)[0]; i++)

Test(framing, faulty_requests_are_refused_and_end_the_connection)
{
    serve((gyre_http_server_options){.handler = mirror});
    EACH(i, refused)
    expect_refusal(refused[i].text, refused[i].size, refused[i].status);
}

Test(framing, sound_requests_are_understood_and_leave_the_next_intact)
{
    serve((gyre_http_server_options){.handler = mirror});
    gyre_stream *client = new_client();
    EACH(i, accepted)
    {
        say(client, "%s", accepted[i].text);
        GIVES(hear(client), 200, accepted[i].answer);
    }
}

static void answer_with_field(void *arg, gyre_http_request *request)
{
    (void)arg;
    const char *value = gyre_http_header(request, "a");
    gyre_http_respond(request, 200, value, strlen(value));
}

Test(framing, a_value_takes_any_byte_but_a_control_wherever_it_stands)
{
    static const char refused_bytes[] = {0, 8, '\n', 11, '\r', 0x1f, 0x7f};
    static const char taken_bytes[] = "\t ~\x80\xff";
    serve((gyre_http_server_options){.handler = answer_with_field});
    gyre_stream *client = new_client();
    for (size_t place = 1; place < 33; place++) {
        char value[] = "0123456789abcdefghijklmnopqrstuvwx";
        for (const char *byte = taken_bytes; *byte; byte++) {
            value[place] = *byte;
            say(client, GET("/") "A: %s\r\n\r\n", value);
            GIVES(hear(client), 200, value);
        }
        char text[128];
        int size = sprintf(text, GET("/") "A: %s\r\n\r\n", value);
        EACH(i, refused_bytes)
        {
            text[strlen(GET("/") "A: ") + place] = refused_bytes[i];
            expect_refusal(text, size, 400);
        }
    }
}

/* A stream whose input arrives in exactly the pieces that the test chooses. */
static struct {
    char output[2048];
    size_t size;
    bool ended, closed;
} script;

static void ignore(gyre_stream *stream)
{
    (void)stream;
}

static void capture(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    (void)count;
    IS(script.size + pieces->iov_len < sizeof script.output, true);
    memcpy(script.output + script.size, pieces->iov_base, pieces->iov_len);
    script.size += pieces->iov_len;
    gyre_stream_sent(stream, 0, pieces->iov_len);
}

/* The client closes when it sees the end of the responses. */
static void end_too(gyre_stream *stream)
{
    script.ended = true;
    gyre_stream_sent(stream, 0, 0);
    gyre_stream_deliver_end(stream, 0);
}

static void note_close(gyre_stream *stream)
{
    script.closed = true;
    gyre_stream_closed(stream, 0);
}

/* Delivers the first `split` bytes, and the rest in pieces of `step`. @return The output, with its dates blanked. */
static char *answer_when_split(const char *text, size_t size, size_t split, size_t step)
{
    static const gyre_stream_driver driver = {
        .receive = ignore, .send = capture, .shutdown = end_too, .close = note_close};
    memset(&script, 0, sizeof script);
    gyre_stream *stream = NULL;
    OK(gyre_stream_create(loop, &driver, 0, &stream));
    OK(gyre_http_server_adopt(server, stream, NULL));
    for (size_t at = 0, end = split; at < size && !script.ended && !script.closed; at = end, end += step) {
        gyre_stream_deliver(stream, text + at, (end < size ? end : size) - at);
        gyre_loop_run_once(loop, 0);
    }
    RUN_UNTIL(script.closed);
    for (char *date = script.output; (date = strstr(date, "Date: "));)
        memset(date, '-', 35);
    return script.output;
}

static void expect_one_answer_for_any_split(const char *text, size_t size)
{
    char *whole = strdup(answer_when_split(text, size, size, size));
    OK(strncmp(whole, "HTTP/1.1 ", 9));
    SAME(answer_when_split(text, size, 1, 1), whole);
    for (size_t split = 1; split < size; split++)
        SAME(answer_when_split(text, size, split, size), whole);
    free(whole);
}

Test(framing, any_split_of_the_bytes_gives_the_same_answer)
{
    serve((gyre_http_server_options){.handler = mirror});
    EACH(i, refused)
    expect_one_answer_for_any_split(refused[i].text, refused[i].size);
    EACH(i, accepted)
    {
        char text[512];
        expect_one_answer_for_any_split(text, snprintf(text, sizeof text, "%s" LAST, accepted[i].text));
    }
}

Test(framing, damaged_requests_get_one_answer_however_they_are_split)
{
    static const char damage[] = "\r\n\0 \t:;,%/.0fG\x80";
    serve((gyre_http_server_options){.handler = mirror, .body_limit_bytes = 40});
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        const char *sound = accepted[random_below(&seed, sizeof accepted / sizeof accepted[0])].text;
        char text[512];
        size_t size = snprintf(text, sizeof text, "%s" LAST LAST LAST, sound);
        text[random_below(&seed, strlen(sound))] = damage[random_below(&seed, sizeof damage - 1)];
        char *whole = strdup(answer_when_split(text, size, size, size));
        SAME(answer_when_split(text, size, 1 + random_below(&seed, 50), 1 + random_below(&seed, 20)), whole);
        free(whole);
    }
}

Test(framing, heads_are_taken_up_to_their_limits_and_refused_past_them)
{
    serve((gyre_http_server_options){.handler = mirror});
    char *text = malloc(1 << 20);
    sprintf(text, GET("/%08100d") "Cookie: %024000d\r\n\r\n", 0, 0);
    IS(exchange(&site, text).size, strlen("GET / ") + 8100);
    expect_refusal(text, sprintf(text, GET("/%09000d") "\r\n", 0), 414);
    expect_refusal(text, sprintf(text, GET("/") "Cookie: %0900000d\r\n\r\n", 0), 431);
    char *end = stpcpy(text, GET("/"));
    for (int i = 0; i < 255; i++)
        end = stpcpy(end, "A: b\r\n");
    stpcpy(end, "\r\n");
    IS(exchange(&site, text).status, 200);
    expect_refusal(text, stpcpy(end, "A: b\r\n\r\n") - text, 431);
    expect_refusal(text, sprintf(text, POST("/") CHUNKED "\r\n1;%040000d\r\nx\r\n0\r\n\r\n", 0), 400);
    free(text);
}

Test(framing, a_refused_head_request_gets_no_body)
{
    serve((gyre_http_server_options){.handler = mirror});
    static const char *const requests[] = {"HEAD / HTTP/1.1\r\n\r\n", "HEAD / HTTP/1.1\n"};
    EACH(i, requests)
    {
        gyre_stream *client = new_client();
        say(client, "%s", requests[i]);
        IS(hear_head(client).status, 400);
        expect_end(client);
    }
}

Test(framing, version_1_0_closes_unless_it_asks_not_to)
{
    serve((gyre_http_server_options){.handler = mirror});
    gyre_stream *client = new_client();
    say(client, "GET /a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET /b HTTP/1.0\r\n\r\n" LAST);
    reply first = hear(client);
    SAME(header_of(&first, "Connection"), "keep-alive");
    GIVES(hear(client), 200, "GET /b ");
    expect_end(client);
}

Test(framing, close_counts_in_any_place_of_any_connection_line)
{
    static const char *const closing[] = {
        GET("/a") "Connection: TE ,\tCLOSE\r\n\r\n",
        GET("/a") "Connection: keep-alive\r\nA: b\r\nconnection: close, TE\r\n\r\n",
        "GET /a HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\n",
    };
    serve((gyre_http_server_options){.handler = mirror});
    EACH(i, closing)
    {
        gyre_stream *client = new_client();
        say(client, "%s" LAST, closing[i]);
        GIVES(hear(client), 200, "GET /a ");
        expect_end(client);
    }
}

Test(framing, a_client_that_half_closes_is_answered)
{
    serve((gyre_http_server_options){.handler = mirror});
    gyre_stream *client = new_client();
    say(client, GET("/a") "\r\n" GET("/b") "\r\n" GET("/c"));
    OK(RUN(gyre_shutdown, client).status);
    GIVES(hear(client), 200, "GET /a ");
    GIVES(hear(client), 200, "GET /b ");
    IS(hear(client).status, 400);
    expect_end(client);
}

Test(framing, encoded_slashes_can_be_kept)
{
    serve((gyre_http_server_options){.handler = mirror, .keep_encoded_slashes = true});
    GIVES(fetch(&site, "/a%2F..%2fb%20", ""), 200, "GET /a%2F..%2fb  ");
}

Test(framing, a_kept_slash_differs_from_an_encoded_percent_sign)
{
    serve((gyre_http_server_options){.handler = mirror, .keep_encoded_slashes = true});
    GIVES(fetch(&site, "/a%2Fb", ""), 200, "GET /a%2Fb ");
    GIVES(fetch(&site, "/a%252Fb", ""), 200, "GET /a%252Fb ");
    GIVES(fetch(&site, "/a%25252Fb", ""), 200, "GET /a%25252Fb ");
    IS(fetch(&site, "/a%%32Fb", "").status, 400);
}
