/* gyre_http_relay() between a client and an upstream whose every byte the test chooses. */
#include "config.h"
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

static gyre_http_server *server;
static gyre_http_relay_options options;
static gyre_stream *down;
static gyre_cancel *stop;
static char to[64];

static void relay(void *unused, gyre_http_request *request)
{
    (void)unused;
    if (gyre_http_header(request, "read-first"))
        OK(gyre_await(gyre_http_read, request).status);
    if (gyre_http_header(request, "add-type"))
        OK(gyre_http_add_header(request, "Content-Type", "application/json"));
    gyre_http_relay(client, request, &options, NULL, NULL, NULL);
    if (gyre_http_header(request, "go-on")) {
        IS(gyre_http_relay(client, request, &options, NULL, NULL, NULL), -EBADF);
        IS(gyre_http_respond_status(request, 404), -EBADF);
    }
}

static void begin(void)
{
    script_begin();
    snprintf(to, sizeof to, "http://site.test:%u", port);
    options.to = to;
    gyre_address address;
    stop = new_token();
    OK(gyre_http_server_create(
        loop, &(gyre_http_server_options){relay, .in_fiber = true, .keep_encoded_slashes = true, .stop = stop},
        &server));
    OK(gyre_http_server_accept(server, listen_on_loopback(&address)));
    down = dial(&address);
}

static void end(void)
{
    if (down)
        close_stream(down);
    OK(gyre_http_server_close(server, NULL, NULL));
    script_end();
}

TestSuite(relay, .init = begin, .fini = end, .timeout = 120);

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define FORGED "X-Forwarded-For: 10.0.0.1\r\nX-Forwarded-Proto: https\r\nForwarded: for=a\r\n"

Test(relay, hop_by_hop_fields_are_dropped_and_forwarding_fields_are_added)
{
    strcpy(to + strlen(to), "/base/");
    say(down, "GET /a|b%%20?{c} HTTP/1.1\r\nHost: front\r\nConnection: X-Hop, x-forwarded-for\r\nX-Hop: "
              "1\r\nKeep-Alive: 1\r\n"
              "Proxy-Authorization: a\r\nTE: gzip, trailers\r\nCookie: c\r\n" FORGED "\r\n");
    gyre_stream *up = pick_up();
    SAME(
        hear_request(up),
        url("GET /base/a|b%%20?{c} HTTP/1.1\r\nHost: site.test:%u\r\nCookie: c\r\nTE: trailers\r\n"
            "X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: front\r\nX-Forwarded-Proto: http\r\nVia: 1.1 gyre\r\n\r\n",
            port));
    say(up, "HTTP/1.1 404 No\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 1\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n"
            "Content-Length: 2\r\n\r\nno");
    reply answer = hear(down);
    GIVES(answer, 404, "no");
    cr_assert(!strstr(answer.head, "Hop") && !strstr(answer.head, "Keep-Alive"));
    cr_assert_not_null(strstr(answer.head, "Set-Cookie: a\r\nSet-Cookie: b\r\n"));
}

static void expect_odd_fields(const char *head, int count)
{
    for (int i = 0; i < count; i++)
        IS(strstr(head, url("\nField-%d: v\r", i)) != NULL, i % 2);
    cr_assert_null(strcasestr(head, "Long"));
}

#define LONG_NAME(first) first "ong-0123456789-0123456789-0123456789-0123456789-0123456789-0123456789-" first

Test(relay, long_and_repeated_connection_headers_drop_exactly_the_fields_that_they_name)
{
    enum {
        COUNT = 60
    };
    char lines[4096];
    int size = sprintf(lines, "Connection: ,a,a,," LONG_NAME("l") "\r\n" LONG_NAME("L") ": v\r\nconnection: Field-");
    for (int i = 0; i < COUNT; i += 2)
        size += sprintf(lines + size, ", fIELD-%d ,field-0", i);
    for (int i = 0; i < COUNT; i++)
        size += sprintf(lines + size, "\r\nField-%d: v", i);
    say(down, "GET / HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n", lines);
    gyre_stream *up = pick_up();
    expect_odd_fields(hear_request(up), COUNT);
    say(up, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n%s\r\n\r\n", lines);
    expect_odd_fields(hear(down).head, COUNT);
    say(down, "GET / HTTP/1.1\r\nHost: a\r\nConnection: a\r\nField-0: v\r\nField-1: v\r\nConnection: field-0\r\n\r\n");
    expect_odd_fields(hear_request(up), 2);
    say(up, FINE);
    GIVES(hear(down), 200, "fine");
}

Test(relay, options_keep_the_host_trust_earlier_hops_and_replace_headers)
{
    options = (gyre_http_relay_options){to, .headers = &(gyre_http_pair){"X-User", "ann"}, 1, true, true};
    say(down, "HEAD http://front/a HTTP/1.1\r\nHost: other\r\nx-user: root\r\n" FORGED "\r\n");
    gyre_stream *up = pick_up();
    SAME(hear_request(up),
         "HEAD /a HTTP/1.1\r\nHost: front\r\nX-Forwarded-Proto: https\r\nForwarded: for=a\r\n"
         "X-Forwarded-For: 10.0.0.1, 127.0.0.1\r\nX-Forwarded-Host: front\r\nVia: 1.1 gyre\r\nX-User: ann\r\n\r\n");
    say(up, "HTTP/1.1 200 OK\r\nContent-Length: 77\r\n\r\n");
    reply answer = hear_head(down);
    SAME(header_of(&answer, "Content-Length"), "77");
}

Test(relay, underscores_do_not_get_a_forged_field_past_the_relay)
{
    gyre_stream *up = NULL;
    for (int trusts = 0; trusts < 2; trusts++) {
        options = (gyre_http_relay_options){to, .headers = &(gyre_http_pair){"X-User", "ann"}, 1, false, trusts};
        say(down, "GET / HTTP/1.1\r\nHost: a\r\nX_Forwarded_For: forged\r\nx-real_ip: forged\r\nX_USER: forged\r\n"
                  "X_User_Id: 1\r\n\r\n");
        const char *head = hear_request(up = up ?: pick_up());
        cr_assert(!strstr(head, "forged") && strstr(head, "X_User_Id: 1"), "%s", head);
        say(up, FINE);
        GIVES(hear(down), 200, "fine");
    }
}

Test(relay, a_prefix_is_stripped_from_the_path_that_a_router_sees)
{
    static const char *const cases[][2] = {
        {"/api/users?a=%2e&b", "/base/users?a=%2e&b"},
        {"/api", "/base/"},
        {"/api/", "/base/"},
        {"/api?a", "/base/?a"},
        {"//%61pi/a/.../https://b", "/base/a/.../https://b"},
        {"/api/a%2Fb%25%3f%23%20%0d%0a%c3%a9;c", "/base/a%2Fb%25%3f%23%20%0d%0a%c3%a9;c"},
        {"/api/a%3Bb%2B", "/base/a%3Bb%2B"},
        {"http://front/api/a", "/base/a"},
    };
    strcpy(to + strlen(to), "/base/");
    options.allow_encoded_slashes = true;
    gyre_stream *up = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        options.strip_prefix = (const char *[]){"/api/", "/api", "/ap%69"}[i % 3];
        say(down, "DELETE %s HTTP/1.1\r\nHost: a\r\n\r\n", cases[i][0]);
        up = up ?: pick_up();
        char target[128] = "";
        IS(sscanf(hear_request(up), "DELETE %127s", target), 1);
        SAME(target, cases[i][1]);
        say(up, "HTTP/1.1 204 No Content\r\n\r\n");
        IS(hear_head(down).status, 204);
    }
    for (const char *const *path = (const char *[]){"/", "/apiary", "/api%2Fa", "/api%3Fa", NULL}; *path; path++) {
        say(down, "HEAD %s HTTP/1.1\r\nHost: a\r\n\r\n", *path);
        IS(hear_head(down).status, 404);
    }
    options.strip_prefix = "api";
    IS(gyre_http_relay_check(&options), -EINVAL);
}

static int status_for_path(const char *path)
{
    say(down, "HEAD %s HTTP/1.1\r\nHost: a\r\n\r\n", path);
    return hear_head(down).status;
}

Test(relay, a_path_that_the_upstream_could_read_differently_is_refused)
{
    static const char *const dots[] = {
        "/a/../b",         "/a/..",     "/./a",        "/a/%2e%2E/b",         "/a/.%2e?b",
        "/a/..%2Fb",       "/a%2f../b", "/a%2F..%2Fb", "http://front/a/../b", "/..\\a",
        "/a%5c%2e%2e%5Cb", "/..;/a",    "/..%3Ba/b"};
    IS(status_for_path("/admin%2Fa"), 400);
    IS(status_for_path("/admin\\a"), 400);
    options.allow_encoded_slashes = true;
    for (size_t i = 0; i < sizeof dots / sizeof *dots; i++)
        IS(status_for_path(dots[i]), 400);
    say(down, "GET /.a/..b/a%%2Fb../...?/../%%2F HTTP/1.1\r\nHost: a\r\n\r\n");
    cr_assert(strstr(hear_request(pick_up()), "GET /.a/..b/a%2Fb../...?/../%2F HTTP"));
}

Test(relay, a_body_that_the_handler_has_begun_to_read_is_not_passed_on)
{
    say(down, "POST / HTTP/1.1\r\nHost: a\r\nRead-First: 1\r\n" CHUNKED "1\r\na\r\n0\r\n\r\n");
    IS(hear(down).status, 500);
    expect_no_connection();
}

Test(relay, a_redirect_to_the_upstream_leads_through_the_relay)
{
    static const struct {
        const char *base, *prefix;
        bool on_upstream;
        const char *location, *expected;
    } cases[] = {
        {"", NULL, true, "/dir/?a#b", "/dir/?a#b"},
        {"", NULL, true, "", "/"},
        {"", NULL, true, "?a", "/?a"},
        {"", NULL, true, "//other.test/"},
        {"", NULL, true, "/\\other.test/"},
        {"", NULL, false, "http://site.test:1/a"},
        {"", "/api", false, "//other.test/a"},
        {"", "/api", false, "next"},
        {"", "/api/", false, "/login", "/api/login"},
        {"/base/", "/api", true, "/base/a", "/api/a"},
        {"/base", "/api", true, "/base", "/api"},
        {"/base", NULL, false, "/base/a", "/a"},
        {"/base", NULL, true, "/basement"},
        {"/base", NULL, true, "/base%2Fa"},
        {"/a b/é", NULL, true, "/a%20b/%c3%a9/c#d", "/c#d"},
        {"/%7Eada", "/%61pi", true, "/~ada/a", "/%61pi/a"},
    };
    size_t origin_bytes = strlen(to);
    gyre_stream *up = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char location[128];
        snprintf(location, sizeof location, "%.*s%s", cases[i].on_upstream ? (int)origin_bytes : 0, to,
                 cases[i].location);
        snprintf(to + origin_bytes, sizeof to - origin_bytes, "%s", cases[i].base);
        options.strip_prefix = cases[i].prefix;
        say(down, "GET /api/a HTTP/1.1\r\nHost: a\r\n\r\n");
        hear_request(up = up ?: pick_up());
        say(up, "HTTP/1.1 302 Found\r\nlocation: %s\r\nContent-Length: 0\r\n\r\n", location);
        reply answer = hear(down);
        SAME(header_of(&answer, "Location"), cases[i].expected ?: location);
    }
}

Test(relay, a_redirect_to_the_requests_host_at_the_upstreams_port_leads_through_the_relay)
{
    options.keep_host = true;
    say(down, "GET /dir HTTP/1.1\r\nHost: Shop.test:8080\r\n\r\n");
    gyre_stream *up = pick_up();
    hear_request(up);
    say(up, "HTTP/1.1 301 Moved\r\nLocation: http://shop.test:%u/dir/\r\nContent-Length: 0\r\n\r\n", port);
    reply answer = hear(down);
    SAME(header_of(&answer, "Location"), "/dir/");

    options.strip_prefix = "/api";
    say(down, "GET /api/a HTTP/1.1\r\nHost: shop.test:%u\r\n\r\n", port);
    hear_request(up);
    say(up, "HTTP/1.1 302 Found\r\nLocation: http://shop.test:%u/api/login\r\nContent-Length: 0\r\n\r\n", port);
    answer = hear(down);
    SAME(header_of(&answer, "Location"), url("http://shop.test:%u/api/login", port));
}

Test(relay, a_method_in_lower_case_does_not_become_another)
{
    say(down, "delete / HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear(down).status, 501);
}

Test(relay, a_response_with_no_content_type_gets_none)
{
    say(down, GET);
    answer_with(pick_up(), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi");
    reply answer = hear(down);
    GIVES(answer, 200, "hi");
    cr_assert_null(strcasestr(answer.head, "Content-Type"));
}

Test(relay, the_upstreams_content_type_replaces_the_handlers)
{
    say(down, "GET / HTTP/1.1\r\nHost: a\r\nAdd-Type: 1\r\n\r\n");
    answer_with(pick_up(), "HTTP/1.1 200 OK\r\nContent-Type: image/png\r\nContent-Length: 2\r\n\r\nhi");
    reply answer = hear(down);
    SAME(header_of(&answer, "Content-Type"), "image/png");
    cr_assert_null(strstr(answer.head, "json"));
}

static gyre_stream *start_events(const char *request)
{
    say(down, "%s", request);
    gyre_stream *up =
        answer_with(pick_up(), "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n" CHUNKED "2\r\n:\n\r\n");
    IS(hear_head(down).status, 200);
    expect_text(down, "2\r\n:\n\r\n");
    return up;
}

Test(relay, a_stop_ends_an_event_stream_cleanly)
{
    gyre_stream *up = start_events(GET);
    OK(gyre_cancel_fire(stop));
    expect_text(down, "0\r\n\r\n");
    expect_reset(up);
}

#define GZIP_EVENTS "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Encoding: gzip\r\n"

/* A chunk with gzip's header, and a stored block that is not the last. */
static const char gzip_chunk[] = "18\r\n\x1f\x8b\x08\0\0\0\0\0\0\x03"
                                 "\0\x09\0\xf6\xff"
                                 "data: a\n\n\r\n";

Test(relay, a_stop_ends_a_compressed_event_stream_cleanly)
{
#ifndef HAVE_ZLIB
    cr_skip_test("this needs zlib");
#endif
    use_client((gyre_http_client_options){.decompressed_limit_bytes = 1});
    say(down, GET);
    gyre_stream *up = answer_with(pick_up(), GZIP_EVENTS CHUNKED);
    OK(gyre_write(up, gzip_chunk, sizeof gzip_chunk - 1, NULL, NULL, NULL));
    cr_assert_null(strcasestr(hear_head(down).head, "Content-Encoding"));
    expect_text(down, "9\r\ndata: a\n\n\r\n");
    OK(gyre_cancel_fire(stop));
    expect_text(down, "0\r\n\r\n");
    expect_reset(up);
}

Test(relay, a_stop_cuts_an_event_stream_that_must_stay_compressed)
{
    say(down, GET);
    gyre_stream *up = answer_with(pick_up(), GZIP_EVENTS "Cache-Control: no-transform\r\n" CHUNKED "2\r\n\x1f\x8b\r\n");
    cr_assert_not_null(strcasestr(hear_head(down).head, "Content-Encoding: gzip"));
    expect_text(down, "2\r\n\x1f\x8b\r\n");
    OK(gyre_cancel_fire(stop));
    expect_reset(down);
    expect_reset(up);
}

Test(relay, other_compressed_responses_pass_as_they_are)
{
    say(down, GET);
    answer_with(pick_up(), "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n" CHUNKED "2\r\n\x1f\x8b\r\n");
    cr_assert_not_null(strcasestr(hear_head(down).head, "Content-Encoding: gzip"));
    expect_text(down, "2\r\n\x1f\x8b\r\n");
}

Test(relay, a_stop_lets_the_events_that_answer_a_post_finish)
{
    gyre_stream *up = start_events("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n");
    OK(gyre_cancel_fire(stop));
    say(up, "1\r\na\r\n0\r\n\r\n");
    expect_text(down, "1\r\na\r\n0\r\n\r\n");
}

static gyre_stream *start_both_bodies(void)
{
    say(down, "POST / HTTP/1.1\r\nHost: a\r\n" CHUNKED "4\r\nping\r\n");
    gyre_stream *up = answer_with(pick_up(), "HTTP/1.1 200 OK\r\n" CHUNKED "4\r\npong\r\n");
    expect_text(up, "4\r\nping\r\n");
    IS(hear_head(down).status, 200);
    expect_text(down, "4\r\npong\r\n");
    return up;
}

Test(relay, trailers_pass_in_both_directions)
{
    gyre_stream *up = start_both_bodies();
    say(down, "0\r\nSum: 1\r\n\r\n");
    expect_text(up, "0\r\nSum: 1\r\n\r\n");
    say(up, "0\r\nResult: 2\r\n\r\n");
    expect_text(down, "0\r\nResult: 2\r\n\r\n");
}

Test(relay, hop_by_hop_and_forwarding_fields_are_dropped_from_trailers)
{
    gyre_stream *up = start_both_bodies();
    say(down, "0\r\n" FORGED "Proxy-Authorization: a\r\nSum: 1\r\n\r\n");
    expect_text(up, "0\r\nSum: 1\r\n\r\n");
    say(up, "0\r\nKeep-Alive: 1\r\nProxy-Authenticate: a\r\nResult: 2\r\n\r\n");
    expect_text(down, "0\r\nResult: 2\r\n\r\n");
}

Test(relay, trailers_that_connection_or_the_options_name_are_dropped)
{
    gyre_http_pair own[] = {{"X-Role", "guest"}, {"X-User", "ann"}};
    options = (gyre_http_relay_options){to, .headers = own, 2};
    say(down, "POST / HTTP/1.1\r\nHost: a\r\nConnection: x-hop\r\n" CHUNKED "1\r\na\r\n");
    gyre_stream *up = answer_with(pick_up(), "HTTP/1.1 200 OK\r\nConnection: x-back\r\n" CHUNKED);
    expect_text(up, "1\r\na\r\n");
    own[0].name = own[1].name = "Sum";
    say(down, "0\r\nX-Hop: 1\r\nx-role: admin\r\nX_User: root\r\nSum: 1\r\n\r\n");
    expect_text(up, "0\r\nSum: 1\r\n\r\n");
    say(up, "0\r\nX-Back: 1\r\nX-User: ann\r\n\r\n");
    IS(hear_head(down).status, 200);
    expect_text(down, "0\r\nX-User: ann\r\n\r\n");
}

Test(relay, an_upstream_that_accepts_an_upload_early_gets_the_rest_of_it)
{
    say(down, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\nhalf");
    gyre_stream *up = answer_with(pick_up(), "HTTP/1.1 202 Accepted\r\n" CHUNKED "2\r\nok\r\n0\r\n\r\n");
    IS(hear_head(down).status, 202);
    expect_text(down, "2\r\nok\r\n");
    say(down, "rest");
    expect_text(up, "halfrest");
    expect_text(down, "0\r\n\r\n");
}

Test(relay, a_cut_response_is_a_reset_for_the_client)
{
    hang_up(start_both_bodies());
    expect_reset(down);
}

Test(relay, a_cut_request_is_a_reset_for_the_upstream)
{
    gyre_stream *up = start_both_bodies();
    close_stream(down);
    down = NULL;
    expect_reset(up);
}

Test(relay, a_client_that_leaves_cancels_the_upstreams_request)
{
    say(down, GET);
    gyre_stream *up = answer_with(pick_up(), "");
    OK(gyre_stream_abort(down));
    close_stream(down);
    down = NULL;
    expect_reset(up);
}

Test(relay, a_bad_or_missing_response_is_502_and_silence_is_504)
{
    for (const char *const *text =
             ARGS("", "nonsense", "HTTP/1.1 700 A\r\n\r\n", "HTTP/1.1 200 OK\r\nA: b\r\nC D: e\r\n\r\n");
         *text; text++) {
        say(down, GET);
        hang_up(answer_with(pick_up(), *text));
        reply answer = hear(down);
        IS(answer.status, 502);
        SAME(header_of(&answer, "A"), "");
    }
    use_client((gyre_http_client_options){.timeout_ns = 20 * GYRE_MILLISECOND});
    say(down, GET);
    IS(hear(down).status, 504);
}

static gyre_stream *upgrade(void)
{
    say(down, "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    gyre_stream *up =
        answer_with(pick_up(), "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\nKey: k\r\n\r\nhello");
    reply answer = hear_head(down);
    IS(answer.status, 101);
    SAME(header_of(&answer, "Key"), "k");
    expect_text(down, "hello");
    return up;
}

Test(relay, an_upgrade_becomes_a_tunnel_that_passes_on_each_end)
{
    gyre_stream *up = upgrade();
    say(down, "bye");
    OK(RUN(gyre_shutdown, down).status);
    expect_text(up, "bye");
    expect_end(up);
    say(up, "last");
    hang_up(up);
    expect_text(down, "last");
    expect_end(down);
}

Test(relay, a_tunnel_passes_on_a_reset)
{
    gyre_stream *up = upgrade();
    OK(gyre_stream_abort(up));
    hang_up(up);
    expect_reset(down);
}

Test(relay, a_tunnel_goes_on_after_a_stop_and_can_end_cleanly)
{
    gyre_stream *up = upgrade();
    OK(gyre_cancel_fire(stop));
    say(down, "ping");
    expect_text(up, "ping");
    say(up, "pong");
    hang_up(up);
    expect_text(down, "pong");
    expect_end(down);
}

Test(relay, a_switch_to_a_protocol_that_was_not_asked_for_is_502)
{
    for (const char *const *field = ARGS("Upgrade: other", "Key: k"); *field; field++) {
        say(down, "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
        expect_reset(answer_with(pick_up(), url("HTTP/1.1 101 Go\r\nConnection: upgrade\r\n%s\r\n\r\n", *field)));
        IS(hear(down).status, 502);
    }
}

Test(relay, an_upgrade_to_h2c_is_not_passed_on)
{
    say(down,
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n");
    gyre_stream *up = pick_up();
    cr_assert_null(strcasestr(hear_request(up), "upgrade"));
    say(up, FINE);
    GIVES(hear(down), 200, "fine");
}

Test(relay, a_handler_that_goes_on_can_neither_respond_nor_send_the_request_again)
{
    say(down, "POST / HTTP/1.1\r\nHost: a\r\nGo-On: 1\r\nContent-Length: 0\r\n\r\n");
    gyre_stream *up = pick_up();
    hear_request(up);
    say(up, "HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\nok");
    GIVES(hear(down), 201, "ok");
}
