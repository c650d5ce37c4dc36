/* What a handler can do with a request. */
#include "support/site.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

SITE_SUITE(handler);

static gyre_stream *client;

static gyre_http_request *request_of(const char *text)
{
    if (!server)
        serve((gyre_http_server_options){0});
    client = new_client();
    say(client, "%s", text);
    return next_request();
}

Test(handler, sees_the_request_as_it_was_sent)
{
    ONLY_IN_HTTP1("absolute targets");
    gyre_http_request *request = request_of("PUT http://other:81/a%20b?c=%20 HTTP/1.1\r\nHost: test\r\n"
                                            "X-One:  a b \r\nx-one: c\r\nEmpty: \r\n\r\n");
    SAME(gyre_http_method(request), "PUT");
    SAME(gyre_http_target(request), "http://other:81/a%20b?c=%20");
    SAME(gyre_http_path(request), "/a b");
    SAME(gyre_http_query(request), "c=%20");
    SAME(gyre_http_host(request), "other:81");
    SAME(gyre_http_version(request), "HTTP/1.1");
    SAME(gyre_http_header(request, "X-ONE"), "a b");
    SAME(gyre_http_header(request, "empty"), "");
    cr_assert_null(gyre_http_header(request, "X"));
    size_t count = 0;
    const gyre_http_field *fields = gyre_http_headers(request, &count);
    IS(count, 4);
    SAME(fields[2].name, "x-one");
    SAME(fields[2].value, "c");
    gyre_address peer, own;
    OK(gyre_http_peer(request, &peer));
    OK(gyre_stream_local_address(client, &own));
    IS(gyre_address_port(&peer), gyre_address_port(&own));
    OK(gyre_http_respond_status(request, 404));
    GIVES(hear(client), 404, "404 Not Found\n");
}

Test(handler, an_answer_has_the_date_and_a_type)
{
    time_t before = time(NULL);
    OK(gyre_http_respond(request_of(GET("/") "\r\n"), 200, "<b>", 3));
    reply answer = hear(client);
    struct tm date = {0};
    cr_assert_not_null(strptime(header_of(&answer, "Date"), "%a, %d %b %Y %T GMT", &date));
    cr_assert(timegm(&date) >= before && timegm(&date) <= time(NULL));
    SAME(header_of(&answer, "Content-Type"), "text/plain; charset=utf-8");
}

Test(handler, a_header_cannot_split_the_answer_or_change_its_framing)
{
    gyre_http_request *request = request_of(GET("/") "\r\n");
    static const char *const bad[][2] = {
        {"A", "b\r\nC: d"},
        {"A", "b\n"},
        {"A", "\r"},
        {"A: b", "c"},
        {"", "b"},
        {"A\r\n", "b"},
        {"content-length", "1"},
        {"Date", "x"},
        {NULL, "b"},
        {"A", NULL},
        {"Transfer-Encoding", "chunked"},
        {"Connection", "keep-alive"},
    };
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        IS(gyre_http_add_header(request, bad[i][0], bad[i][1]), -EINVAL);
    char long_value[70000];
    sprintf(long_value, "%066000d", 0);
    IS(gyre_http_add_header(request, "Long", long_value), -ENOBUFS);
    OK(gyre_http_add_header(request, "content-type", "a/b"));
    OK(gyre_http_add_header(request, "Long", long_value + 65000));
    OK(gyre_http_add_header(request, "Connection", "close"));
    OK(gyre_http_respond(request, 200, "x", 1));
    reply answer = hear(client);
    SAME(header_of(&answer, "Content-Type"), "a/b");
    SAME(header_of(&answer, "Long"), long_value + 65000);
    SAME(header_of(&answer, "A"), "");
    expect_end(client);
}

Test(handler, late_answers_keep_pipelined_requests_in_order)
{
    gyre_http_request *first = request_of(GET("/1") "\r\n" GET("/2") "\r\n");
    cr_assert_not_null(gyre_http_token(first));
    say(client, GET("/3") "\r\n");
    run_for(10 * GYRE_MILLISECOND);
    OK(gyre_http_respond(first, 200, "/1", 2));
    for (int i = 0; i < 2; i++) {
        gyre_http_request *request = next_request();
        OK(gyre_http_respond(request, 200, gyre_http_path(request), 2));
    }
    GIVES(hear(client), 200, "/1");
    GIVES(hear(client), 200, "/2");
    GIVES(hear(client), 200, "/3");
}

Test(handler, head_204_and_304_have_no_body)
{
    gyre_http_request *request = request_of("HEAD / HTTP/1.1\r\nHost: a\r\n\r\nHEAD / HTTP/1.1\r\nHost: a\r\n\r\n" GET(
        "/") "\r\n" GET("/") "\r\n" GET("/") "\r\n");
    OK(gyre_http_respond(request, 200, "abc", 3));
    request = next_request();
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    OK(RUN(gyre_http_write, request, "abc", 3).status);
    OK(gyre_http_end(request));
    OK(gyre_http_respond(next_request(), 204, "abc", 3));
    OK(gyre_http_respond_status(next_request(), 304));
    OK(gyre_http_respond(next_request(), 200, "end", 3));
    reply answer = hear_head(client);
    SAME(header_of(&answer, "Content-Length"), "3");
    IS(hear_head(client).status, 200);
    answer = hear(client);
    SAME(header_of(&answer, "Content-Length"), "");
    IS(hear(client).status, 304);
    GIVES(hear(client), 200, "end");
}

/* Unlike 204, this status does not tell an HTTP/1.1 client where the response ends. */
Test(handler, a_205_has_an_empty_body_however_it_is_sent)
{
    gyre_http_request *request =
        request_of(GET("/") "\r\n" GET("/") "\r\n" GET("/") "\r\n" GET("/") "\r\n" GET("/") "\r\n");
    OK(gyre_http_respond(request, 205, "abc", 3));
    OK(gyre_http_respond_status(next_request(), 205));
    for (int i = 0; i < 2; i++) {
        request = next_request();
        OK(gyre_http_begin(request, 205, i == 0 ? 3 : GYRE_HTTP_UNKNOWN_SIZE));
        OK(RUN(gyre_http_write, request, "abc", 3).status);
        OK(gyre_http_end(request));
    }
    OK(gyre_http_respond(next_request(), 200, "end", 3));
    for (int i = 0; i < 4; i++) {
        reply answer = hear(client);
        GIVES(answer, 205, "");
        SAME(header_of(&answer, "Content-Length"), "0");
    }
    GIVES(hear(client), 200, "end");
}

Test(handler, a_whole_body_may_be_larger_than_a_stream_copies_by_default)
{
    enum {
        SIZE = 20 << 20
    };
    char *data = malloc(SIZE);
    fill_pattern(data, SIZE, 0);
    OK(gyre_http_respond(request_of(GET("/") "\r\n"), 200, data, SIZE));
    free(data);
    IS(hear_head(client).status, 200);
    expect_pattern_from(client, SIZE, 0);
}

static reply stream_in_parts(const char *text)
{
    write_text_file("file", "0123456789");
    gyre_file *file = RUN(gyre_file_open, loop, NULL, "file", NULL).file;
    gyre_http_request *request = request_of(text);
    IS(gyre_http_write(request, "x", 1, NULL, NULL, NULL), -EINVAL);
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    IS(gyre_http_begin(request, 200, 1), -EALREADY);
    IS(gyre_http_add_header(request, "A", "b"), -EALREADY);
    IS(RUN(gyre_http_write, request, "abc", 3).count, 3);
    OK(gyre_http_write(request, "", 0, NULL, NULL, NULL));
    OK(gyre_http_write_file(request, file, 2, 3, NULL, NULL, NULL));
    OK(gyre_file_close(file, NULL, NULL));
    OK(gyre_http_end(request));
    return hear(client);
}

Test(handler, a_body_of_unknown_size_is_chunked_but_never_for_version_1_0)
{
    ONLY_IN_HTTP1("chunks");
    reply answer = stream_in_parts(GET("/") "\r\n");
    SAME(answer.body, "abc234");
    SAME(header_of(&answer, "Transfer-Encoding"), "chunked");
    answer = stream_in_parts("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    SAME(answer.body, "abc234");
    SAME(header_of(&answer, "Transfer-Encoding"), "");
    SAME(header_of(&answer, "Connection"), "close");
}

Test(handler, a_body_that_misses_its_size_never_passes_for_whole)
{
    gyre_http_request *request = request_of(GET("/") "\r\n");
    OK(gyre_http_begin(request, 200, 4));
    IS(gyre_http_write(request, "abcde", 5, NULL, NULL, NULL), -EMSGSIZE);
    OK(gyre_http_write(request, "abc", 3, NULL, NULL, NULL));
    IS(gyre_http_end(request), -ENODATA);
    uint64_t size = 0;
    IS(read_to_end(client, &size), -ECONNRESET);

    request = request_of("GET / HTTP/1.0\r\nHost: test\r\n\r\n");
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    OK(RUN(gyre_http_write, request, "abc", 3).status);
    OK(gyre_http_abort(request));
    IS(read_to_end(client, &size), -ECONNRESET);
}

Test(handler, a_mistake_ends_the_request_with_500)
{
    IS(gyre_http_respond(request_of(GET("/") "\r\n"), 99, "", 0), -EINVAL);
    IS(hear(client).status, 500);
    IS(gyre_http_respond(request_of(GET("/") "\r\n"), 200, NULL, 1), -EINVAL);
    IS(hear(client).status, 500);
    IS(gyre_http_respond_file(request_of(GET("/") "\r\n"), 200, NULL, 0, 1), -EINVAL);
    IS(hear(client).status, 500);
    IS(gyre_http_end(request_of(GET("/") "\r\n")), -EINVAL);
    IS(hear(client).status, 500);
}

static void *misuse_from_another_thread(void *request)
{
    bool refused = gyre_http_respond(request, 200, "", 0) == -EPERM && gyre_http_abort(request) == -EPERM &&
                   gyre_http_add_header(request, "A", "b") == -EPERM &&
                   gyre_http_server_close(server, NULL, NULL) == -EPERM;
    return refused ? request : NULL;
}

Test(handler, another_thread_is_refused)
{
    gyre_http_request *request = request_of(GET("/") "\r\n");
    pthread_t thread;
    void *refused = NULL;
    OK(pthread_create(&thread, NULL, misuse_from_another_thread, request));
    OK(pthread_join(thread, &refused));
    cr_assert_not_null(refused);
    OK(gyre_http_respond(request, 200, "", 0));
    IS(hear(client).status, 200);
}

Test(handler, continue_is_sent_only_when_the_body_is_wanted)
{
    gyre_http_request *request = request_of(POST("/") "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    outcome body = {0};
    OK(gyre_http_read_all(request, NULL, record, &body));
    IS(gyre_http_read(request, NULL, record, &body), -EBUSY);
    IS(hear(client).status, 100);
    say(client, "hi");
    gyre_result read = wait_for(&body);
    SAME(read.data, "hi");
    gyre_result_release(&read);
    OK(gyre_http_respond_status(request, 200));
    IS(hear(client).status, 200);

    say(client, POST("/") "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    OK(gyre_http_respond_status(next_request(), 403));
    IS(hear(client).status, 403);
    if (!over_http2)
        expect_end(client);
}

Test(handler, an_unread_body_is_skipped_or_ends_the_connection)
{
    ONLY_IN_HTTP1("body to skip");
    OK(gyre_http_respond_status(request_of(POST("/1") "Content-Length: 18\r\n\r\nGET /x "), 200));
    say(client, "HTTP/1.0\r\n\r" POST("/2") CHUNKED "\r\n");
    gyre_http_request *request = next_request();
    SAME(gyre_http_path(request), "/2");
    OK(gyre_http_respond_status(request, 201));
    say(client, "3\r\nGET\r\n0\r\n\r\n" POST("/3") "Content-Length: 1000000\r\n\r\n");
    OK(gyre_http_respond_status(next_request(), 202));
    say(client, "%01000000d", 0);
    for (int status = 200; status <= 202; status++)
        IS(hear(client).status, status);
    expect_end(client);
}

Test(handler, a_cancelled_read_loses_nothing)
{
    gyre_http_request *request = request_of(POST("/") "Content-Length: 2\r\n\r\n");
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND * 5), gyre_http_read, request).status, -ETIMEDOUT);
    say(client, "hi");
    gyre_result read = RUN(gyre_http_read, request);
    cr_assert(read.count == 2 && memcmp(read.data, "hi", 2) == 0);
    read = RUN(gyre_http_read, request);
    cr_assert(read.status == 0 && read.count == 0);
    OK(gyre_http_respond_status(request, 200));
}

Test(handler, a_read_that_loses_a_race_loses_nothing)
{
    gyre_http_request *request = request_of(POST("/") "Content-Length: 6\r\n\r\nab");
    lose_race(gyre_async(loop, gyre_http_read, request));
    say(client, "cd");
    gyre_result read = RUN(gyre_http_read, request);
    cr_assert(read.count == 2 && memcmp(read.data, "ab", 2) == 0);
    lose_race(gyre_async(loop, gyre_http_read, request));
    say(client, "ef");
    read = RUN(gyre_http_read_all, request);
    SAME(read.data, "cdef");
    gyre_result_release(&read);
    OK(gyre_http_respond_status(request, 200));
}

Test(handler, a_loser_that_another_read_has_followed_fails_later_reads)
{
    gyre_http_request *request = request_of(POST("/") "Content-Length: 9\r\n\r\n");
    gyre_promise *stale[4];
    for (int i = 0; i < 4; i++) {
        say(client, "ab");
        stale[i] = settled(gyre_async(loop, gyre_http_read, request));
    }
    /* Two buffers take turns, so this piece was at the address of the last one. */
    lose_race(stale[1]);
    IS(gyre_http_read(request, NULL, record, &(outcome){0}), -ECANCELED);
    OK(gyre_promise_release(stale[0]) | gyre_promise_release(stale[2]) | gyre_promise_release(stale[3]));
    OK(gyre_http_abort(request));
}

Test(handler, a_whole_body_that_loses_a_race_does_not_then_look_empty)
{
    gyre_http_request *request = request_of(POST("/") "Content-Length: 2\r\n\r\nab");
    lose_race(gyre_async(loop, gyre_http_read_all, request));
    IS(gyre_http_read_all(request, NULL, record, &(outcome){0}), -ECANCELED);
    OK(gyre_http_respond_status(request, 200));
}

Test(handler, ending_a_request_cancels_its_read)
{
    gyre_http_request *request = request_of(POST("/") "Content-Length: 4\r\n\r\nhi");
    outcome body = {0};
    OK(gyre_http_read_all(request, NULL, record, &body));
    run_for(GYRE_MILLISECOND);
    OK(gyre_http_respond_status(request, 200));
    IS(wait_for(&body).status, -ECANCELED);
    say(client, "hi" GET("/") "\r\n");
    OK(gyre_http_respond_status(next_request(), 201));
    IS(hear(client).status, 200);
    IS(hear(client).status, 201);
}

Test(handler, a_chunked_body_past_the_limit_is_answered_by_the_server)
{
    serve((gyre_http_server_options){.body_limit_bytes = 4});
    gyre_http_request *request = request_of(POST("/") CHUNKED "\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n");
    IS(RUN(gyre_http_read_all, request).status, -EMSGSIZE);
    IS(gyre_http_respond(request, 200, "", 0), -EMSGSIZE);
    IS(hear(client).status, 413);
    if (!over_http2)
        expect_end(client);
}

static void echo_in_a_fiber(void *arg, gyre_http_request *request)
{
    (void)arg;
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    for (gyre_result in; (in = gyre_await(gyre_http_read, request)).count > 0;)
        OK(gyre_await(gyre_http_write, request, in.data, in.count).status);
    OK(gyre_http_end(request));
}

Test(handler, a_fiber_streams_both_ways_with_back_pressure)
{
    enum {
        SIZE = 40 << 20
    };
    serve((gyre_http_server_options){.handler = echo_in_a_fiber, .in_fiber = true});
    client = new_client();
    char *data = malloc(SIZE);
    fill_pattern(data, SIZE, 0);
    outcome sent = {0};
    say(client, POST("/") "Content-Length: %d\r\n\r\n", SIZE);
    OK(gyre_write(client, data, SIZE, NULL, record, &sent));
    run_for(200 * GYRE_MILLISECOND);
    IS(sent.calls, 0);
    cr_assert_lt(stats().buffer_bytes, 8 << 20);
    reply answer = hear(client);
    IS(answer.size, SIZE);
    OK(memcmp(answer.body, data, SIZE));
    free(data);
}

Test(handler, an_upgrade_hands_over_the_stream_with_what_followed_the_request)
{
    ONLY_IN_HTTP1("Upgrade");
    gyre_http_request *request =
        request_of(GET("/") "Connection: keep-alive, Upgrade\r\nUpgrade: a, Chat\r\n\r\nearly");
    cr_assert_not_null(gyre_http_token(request));
    run_for(GYRE_MILLISECOND);
    gyre_result upgraded = RUN(gyre_http_upgrade, request, "chat");
    OK(upgraded.status);
    reply answer = hear(client);
    IS(answer.status, 101);
    SAME(header_of(&answer, "Upgrade"), "chat");
    say(client, " late");
    expect_text(upgraded.stream, "early late");
    say(upgraded.stream, "raw");
    gyre_result_release(&upgraded);
    expect_text(client, "raw");
    expect_end(client);
}

Test(handler, connect_becomes_a_tunnel_and_an_upgrade_that_was_not_asked_for_gets_400)
{
    ONLY_IN_HTTP1("connection to hand over");
    gyre_http_request *request = request_of("CONNECT test:443 HTTP/1.1\r\nHost: test:443\r\n\r\nraw");
    SAME(gyre_http_host(request), "test:443");
    gyre_result tunnel = RUN(gyre_http_upgrade, request, NULL);
    expect_text(tunnel.stream, "raw");
    gyre_result_release(&tunnel);
    reply answer = hear_head(client);
    IS(answer.status, 200);
    SAME(header_of(&answer, "Content-Length"), "");

    IS(gyre_http_upgrade(request_of(GET("/") "\r\n"), "chat", NULL, NULL, NULL), -EPROTO);
    IS(hear(client).status, 400);
}

static void forget_in_a_fiber(void *arg, gyre_http_request *request)
{
    (void)arg;
    if (strcmp(gyre_http_path(request), "/begun") == 0) {
        OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
        OK(gyre_await(gyre_http_write, request, "half", 4).status);
    }
}

Test(handler, a_fiber_that_returns_with_its_request_open_gives_500_or_a_reset)
{
    serve((gyre_http_server_options){.handler = forget_in_a_fiber, .in_fiber = true});
    IS(fetch(&site, "/", "").status, 500);
    client = new_client();
    say(client, GET("/begun") "\r\n");
    IS(read_to_end(client, &(uint64_t){0}), -ECONNRESET);
}

static void answer_and_linger(void *arg, gyre_http_request *request)
{
    (void)arg;
    if (strcmp(gyre_http_path(request), "/f") == 0) {
        gyre_http_files_serve(files, request);
        return;
    }
    gyre_fiber_sleep(10 * GYRE_MILLISECOND);
    OK(gyre_http_respond(request, 200, "done", 4));
    gyre_fiber_sleep(GYRE_MILLISECOND);
}

Test(handler, a_fiber_may_outlive_its_request_or_leave_it_to_the_file_handler)
{
    write_text_file("f", "file");
    OK(gyre_http_files_create(loop, ".", NULL, &files));
    serve((gyre_http_server_options){.handler = answer_and_linger, .in_fiber = true});
    client = new_client();
    say(client, GET("/") "\r\n" GET("/") "\r\n" GET("/f") "\r\n");
    GIVES(hear(client), 200, "done");
    GIVES(hear(client), 200, "done");
    GIVES(hear(client), 200, "file");
}

Test(handler, trailers_follow_a_chunked_body_both_ways_however_they_are_split)
{
    ONLY_IN_HTTP1("chunks");
    static const char rest[] = "2\r\nhi\r\n0\r\nSum:  1:2 \r\nEmpty:\r\n\r\n";
    for (int split = 1; rest[split]; split++) {
        gyre_http_request *request = request_of(POST("/") CHUNKED "\r\n");
        outcome read = {0};
        OK(gyre_http_read_all(request, NULL, record, &read));
        say(client, "%.*s", split, rest);
        run_a_little();
        say(client, "%s", rest + split);
        gyre_result body = wait_for(&read);
        SAME(body.data, "hi");
        gyre_result_release(&body);
        size_t count = 0;
        const gyre_http_field *trailers = gyre_http_trailers(request, &count);
        IS(count, 2);
        SAME(trailers[0].name, "Sum");
        SAME(trailers[0].value, "1:2");
        SAME(trailers[1].value, "");
        IS(gyre_http_add_trailer(request, "A", "b"), -EINVAL);
        OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
        IS(gyre_http_add_trailer(request, "A", "b\r\nC: d"), -EINVAL);
        OK(gyre_http_add_trailer(request, "A", "b"));
        OK(gyre_http_end(request));
        hear_head(client);
        expect_text(client, "0\r\nA: b\r\n\r\n");
    }
    gyre_http_request *request = request_of(GET("/") "\r\n");
    OK(gyre_http_begin(request, 200, 0));
    IS(gyre_http_add_trailer(request, "A", "b"), -EOPNOTSUPP);
    OK(gyre_http_end(request));
}
