/* Clients that wait, half-close or leave, and responses that are cut off. */
#include "support/site.h"

#include <gyre/http_request.h>

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

SITE_SUITE(leaving);

/* The streaming echo of the manual. */
static void echo(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    gyre_result step;
    while ((step = gyre_await(gyre_http_read, request)).count > 0)
        if ((step = gyre_await(gyre_http_write, request, step.data, step.count)).status < 0)
            break;
    if (step.status < 0)
        gyre_http_abort(request);
    else
        gyre_http_end(request);
}

Test(leaving, a_handler_that_begins_before_it_reads_sends_continue_first)
{
    serve((gyre_http_server_options){.handler = echo, .in_fiber = true});
    gyre_stream *client = new_client();
    for (int i = 0; i < 2; i++) {
        say(client, POST("/") "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
        IS(hear_head(client).status, 100);
        say(client, "hi");
        GIVES(hear(client), 200, "hi");
    }
}

Test(leaving, a_client_that_half_closes_gets_its_echo)
{
    ONLY_IN_HTTP1("half-close");
    serve((gyre_http_server_options){.handler = echo, .in_fiber = true});
    for (int i = 0; i < 20; i++) {
        gyre_stream *client = dial(&site);
        dprintf(gyre_stream_fd(client), POST("/") "Content-Length: 2\r\n\r\nhi");
        OK(shutdown(gyre_stream_fd(client), SHUT_WR));
        GIVES(hear(client), 200, "hi");
        OK(close_stream(client));
    }
}

/* Waits until more than `seen_bytes` have come, and leaves them unread. */
static void wait_for_probe(gyre_stream *client, size_t seen_bytes)
{
    gyre_result in = RUN_WITH(deadline_in(20 * GYRE_SECOND), gyre_read_at_least, client, seen_bytes + 1);
    OK(in.status);
    OK(gyre_stream_unread(client, in.count));
}

Test(leaving, a_half_close_cancels_no_work_and_spoils_no_response)
{
    ONLY_IN_HTTP1("half-close");
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, GET("/") "\r\n" GET("/") "\r\n");
    OK(RUN(gyre_shutdown, client).status);
    gyre_http_request *request = next_request();
    OK(RUN_WITH(gyre_http_token(request), gyre_sleep, loop, 300 * GYRE_MILLISECOND).status);
    wait_for_probe(client, 0);
    OK(gyre_http_respond(request, 200, "late", 4));

    request = next_request();
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    OK(RUN_WITH(gyre_http_token(request), gyre_sleep, loop, 300 * GYRE_MILLISECOND).status);
    OK(gyre_http_write(request, "later", 5, NULL, NULL, NULL));
    OK(gyre_http_end(request));
    GIVES(hear(client), 200, "late");
    GIVES(hear(client), 200, "later");
    expect_end(client);
}

typedef struct departure {
    size_t unread_bytes; /* Sent after the request. */
    bool resets, half_closes_first, begun;
} departure;

static const departure departures[] = {
    {.resets = true},
    {.resets = false},
    {.begun = true},
    {.resets = true, .begun = true},
    {.resets = true, .half_closes_first = true},
    {.resets = true, .unread_bytes = 80000},
    {.resets = false, .unread_bytes = 70000},
};

static gyre_http_request *request_and_leave(const departure *way, int *server_fd)
{
    gyre_stream *client, *served;
    stream_pair(&client, &served);
    *server_fd = gyre_stream_fd(served);
    OK(gyre_http_server_adopt(server, served, NULL));
    say(client, POST("/") "Content-Length: %zu\r\n\r\n%*s", way->unread_bytes, (int)way->unread_bytes, "");
    gyre_http_request *request = next_request();
    if (way->begun) {
        OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
        IS(hear_head(client).status, 200);
    }
    if (way->half_closes_first)
        OK(RUN(gyre_shutdown, client).status);
    run_for(10 * GYRE_MILLISECOND);
    if (way->resets)
        OK(gyre_stream_abort(client));
    OK(gyre_stream_close(client, NULL, NULL));
    return request;
}

Test(leaving, the_socket_is_released_when_the_client_leaves_though_the_handler_never_responds)
{
    serve((gyre_http_server_options){0});
    for (size_t i = 0; i < sizeof departures / sizeof departures[0]; i++) {
        int fd = -1;
        gyre_http_request *request = request_and_leave(&departures[i], &fd);
        for (uint64_t end_ns = gyre_now_ns() + 10 * GYRE_SECOND; fcntl(fd, F_GETFD) >= 0; run_for(GYRE_MILLISECOND))
            cr_assert_lt(gyre_now_ns(), end_ns, "departure %zu was not noticed", i);
        SAME(gyre_http_path(request), "/");
        IS(gyre_cancel_status(gyre_http_token(request)), -ECANCELED);
        cr_assert_lt(gyre_http_end(request), 0);
    }
}

Test(leaving, the_token_fires_when_the_client_leaves)
{
    serve((gyre_http_server_options){0});
    for (size_t i = 0; i < sizeof departures / sizeof departures[0]; i++) {
        gyre_http_request *request = request_and_leave(&departures[i], &(int){0});
        IS(RUN_WITH(gyre_http_token(request), gyre_sleep, loop, 20 * GYRE_SECOND).status, -ECANCELED);
        cr_assert_lt(gyre_http_respond(request, 200, "late", 4), 0);
    }
}

static void note_status(void *noted, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    (void)request;
    IS(body_bytes, 0);
    *(int *)noted = status;
}

static int logged_status, end_status;

static void watch_end(gyre_http_request *request)
{
    logged_status = end_status = -1;
    OK(gyre_http_on_end(request, note_status, &end_status));
}

Test(leaving, a_client_that_left_before_the_response_is_logged_with_499_however_the_request_ends)
{
    OK(gyre_http_files_create(loop, ".", &(gyre_http_files_options){.list = true}, &files));
    serve((gyre_http_server_options){.log = note_status, .log_arg = &logged_status});
    for (int ending = 0; ending < 8; ending++) {
        gyre_stream *client = dial(&site);
        say(client, GET("/") "\r\n");
        gyre_http_request *request = next_request();
        watch_end(request);
        if (ending < 4)
            OK(gyre_stream_abort(client));
        OK(gyre_stream_close(client, NULL, NULL));
        IS(RUN_WITH(gyre_http_token(request), gyre_sleep, loop, 20 * GYRE_SECOND).status, -ECANCELED);
        if (ending % 4 == 0)
            gyre_http_respond(request, 200, "late", 4);
        else if (ending % 4 == 1)
            gyre_http_end(request);
        else if (ending % 4 == 2)
            gyre_http_abort(request);
        else
            gyre_http_files_serve(files, request);
        RUN_UNTIL(end_status >= 0);
        IS(end_status, 0);
        IS(logged_status, 499);
    }
}

Test(leaving, an_aborted_request_is_logged_with_444_or_the_status_that_was_sent)
{
    serve((gyre_http_server_options){.log = note_status, .log_arg = &logged_status});
    for (int begun = 0; begun < 2; begun++) {
        say(new_client(), GET("/") "\r\n");
        gyre_http_request *request = next_request();
        watch_end(request);
        if (begun)
            OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
        OK(gyre_http_abort(request));
        RUN_UNTIL(end_status >= 0);
        IS(end_status, begun ? 200 : 0);
        IS(logged_status, begun ? 200 : 444);
    }
}

Test(leaving, a_response_is_cut_off_when_the_body_that_it_streams_is_refused)
{
    ONLY_IN_HTTP1("chunks");
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, POST("/") CHUNKED "\r\nbad\r");
    gyre_http_request *request = next_request();
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    say(client, "x");
    IS(RUN(gyre_http_read, request).status, -EBADMSG);
    cr_assert_lt(gyre_http_end(request), 0);
    IS(read_to_end(client, &(uint64_t){0}), -ECONNRESET);
}

static int endless_count;

/* The query says how it finds out that its client has left, and how it then ends the request. */
static void stream_without_end(void *arg, gyre_http_request *request)
{
    (void)arg;
    const char *way = gyre_http_query(request);
    if (!*way) {
        gyre_http_respond_status(request, 200);
        return;
    }
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    if (strstr(way, "token"))
        IS(gyre_await(gyre_sleep, loop, 1000 * GYRE_SECOND).status, -ECANCELED);
    else
        while (gyre_await_with(NULL, gyre_http_write, request, "tick", 4).status == 0)
            continue;
    if (strstr(way, "abort"))
        gyre_http_abort(request);
    else
        gyre_http_end(request);
    endless_count++;
}

Test(leaving, an_endless_handler_of_head_is_stopped_and_its_connection_goes_on)
{
    serve((gyre_http_server_options){.handler = stream_without_end, .in_fiber = true});
    gyre_stream *client = new_client();
    for (int i = 0; i < 2; i++) {
        say(client, "HEAD /?%s HTTP/1.1\r\nHost: test\r\n\r\n", i ? "token-abort" : "write-end");
        IS(hear_head(client).status, 200);
        RUN_UNTIL(endless_count > i);
    }
    say(client, GET("/") "\r\n");
    IS(hear(client).status, 200);
}

Test(leaving, a_cancelled_write_for_head_leaves_its_connection_whole)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, "HEAD / HTTP/1.1\r\nHost: test\r\n\r\n");
    gyre_http_request *request = next_request();
    gyre_cancel *token = new_token();
    outcome written = {0};
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    OK(gyre_http_write(request, "tick", 4, token, record, &written));
    gyre_cancel_fire(token);
    wait_for(&written);
    OK(gyre_http_end(request));
    IS(hear_head(client).status, 200);
    say(client, GET("/") "\r\n");
    OK(gyre_http_respond(next_request(), 200, "next", 4));
    GIVES(hear(client), 200, "next");
}

static void write_without_pause(void *count, gyre_http_request *request)
{
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    while (gyre_await(gyre_http_write, request, "tick", 4).status == 0)
        cr_assert_lt(++*(int *)count, 100000);
    gyre_http_end(request);
    endless_count++;
}

/* Such a handler keeps the loop busy, so the virtual clock stands still. */
Test(leaving, a_handler_of_head_that_never_pauses_is_stopped_in_virtual_time)
{
    ONLY_IN_HTTP1("virtual time");
    use_loop((gyre_loop_options){.virtual_time = true});
    int count = 0;
    serve((gyre_http_server_options){.handler = write_without_pause, .arg = &count, .in_fiber = true});
    gyre_stream *client = new_client();
    for (int i = 0; i < 2; i++) {
        say(client, "HEAD / HTTP/1.1\r\nHost: test\r\n\r\n");
        IS(hear_head(client).status, 200);
        RUN_UNTIL(endless_count > i);
    }
}

static void deny(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_respond_status(request, 401);
}

Test(leaving, a_client_that_pauses_in_a_refused_upload_can_finish_it_and_read_the_response)
{
    ONLY_IN_HTTP1("closing");
    serve((gyre_http_server_options){.handler = deny, .body_limit_bytes = 1 << 20});
    for (int too_large = 0; too_large < 2; too_large++) {
        gyre_stream *client = new_client();
        say(client, POST("/") "Content-Length: %d\r\n\r\n", (1 << 20) + too_large);
        for (int i = 0; i < 3; i++) {
            run_for(150 * GYRE_MILLISECOND);
            IS(send(gyre_stream_fd(client), "more", 4, MSG_NOSIGNAL), 4);
        }
        IS(hear(client).status, too_large ? 413 : 401);
        expect_end(client);
    }
}

Test(leaving, a_refused_upload_that_has_all_arrived_holds_no_descriptor)
{
    ONLY_IN_HTTP1("closing");
    serve((gyre_http_server_options){.handler = deny});
    for (int is_late = 0; is_late < 2; is_late++) {
        gyre_stream *client = new_client();
        say(client, POST("/") "Connection: close\r\nContent-Length: 4\r\n\r\n%s", is_late ? "bo" : "body");
        IS(hear(client).status, 401);
        expect_end(client);
        if (is_late)
            say(client, "dy");
        for (int i = 0; gyre_stream_check_peer(client) == 0; i++) {
            cr_assert_lt(i, 25);
            run_for(200 * GYRE_MILLISECOND);
            send(gyre_stream_fd(client), "x", 1, MSG_NOSIGNAL);
        }
    }
}

Test(leaving, a_refused_upload_that_never_ends_is_closed)
{
    ONLY_IN_HTTP1("closing");
    serve((gyre_http_server_options){.handler = deny, .idle_timeout_ns = 100 * GYRE_MILLISECOND});
    gyre_stream *client = new_client();
    say(client, POST("/") "Content-Length: 1000000\r\n\r\n");
    for (int i = 0; send(gyre_stream_fd(client), "more", 4, MSG_NOSIGNAL) > 0; i++) {
        cr_assert_lt(i, 50);
        run_for(200 * GYRE_MILLISECOND);
    }
}

static void die(void *arg, const gyre_result *result)
{
    (void)arg, (void)result;
    raise(SIGKILL);
}

static void begin_and_die(void *arg, gyre_http_request *request)
{
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    gyre_http_write(request, "half", 4, NULL, die, arg);
}

static void serve_and_die(int fd)
{
    gyre_loop *own = NULL;
    gyre_stream *stream = NULL;
    gyre_http_server *dying = NULL;
    if (gyre_loop_create(NULL, &own) == 0 && gyre_stream_adopt(own, fd, &stream) == 0 &&
        gyre_http_server_create(own, &(gyre_http_server_options){.handler = begin_and_die}, &dying) == 0 &&
        gyre_http_server_adopt(dying, stream, NULL) == 0)
        gyre_loop_run(own);
    _exit(1);
}

Test(leaving, a_version_1_0_client_sees_a_reset_when_the_server_is_killed)
{
    gyre_stream *client, *served;
    stream_pair(&client, &served);
    outcome detached = {0};
    OK(gyre_stream_detach(served, record, &detached));
    int fd = wait_for(&detached).fd;
    pid_t child = fork();
    if (child == 0)
        serve_and_die(fd);
    OK(close(fd));
    say(client, "GET / HTTP/1.0\r\n\r\n");
    IS(read_to_end(client, &(uint64_t){0}), -ECONNRESET);
    int status = 0;
    IS(waitpid(child, &status, 0), child);
    IS(WTERMSIG(status), SIGKILL);
    close_stream(client);
}
