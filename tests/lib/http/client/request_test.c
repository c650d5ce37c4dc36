/* What goes out: URLs, methods, headers and bodies. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <stdlib.h>

CLIENT_SUITE(request);

#define AGENT "User-Agent: gyre/" GYRE_VERSION "\r\n"

/* All calls of a test share one connection. In `head`, "%u" is the port. */
static void expect_head(gyre_http_call call, const char *head)
{
    static gyre_stream *peer;
    outcome pending = {0};
    start(&pending, call, NULL);
    peer = peer ? peer : pick_up();
    SAME(hear_request(peer), url(head, port));
    if (call.body)
        expect_text(peer, call.body);
    say(peer, FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
}

static void expect_target(const char *typed, const char *target)
{
    expect_head((gyre_http_call){url(typed, port)},
                url("GET %s HTTP/1.1\r\nHost: site.test:%%u\r\n" AGENT "\r\n", target));
}

Test(request, urls_work_as_typed_and_share_a_connection)
{
    expect_target("http://site.test:%u", "/");
    expect_target(" \tHTTP://Site.TEST:%u/Case \r\n", "/Case");
    expect_target("site.test:%u/a?b=http://c/", "/a?b=http://c/");
    expect_target("http://site.test:0%u?q#part", "/?q");
    expect_target("http://site.test:%u#part/a?b", "/");
    expect_target("http://site.test:%u/a b/\xc3\xa9?x=\"<y>\"&z[]=@", "/a%%20b/%%C3%%A9?x=%%22%%3Cy%%3E%%22&z[]=@");
    expect_target("http://site.test:%u/a%%2fb/100%%/%%4", "/a%%2fb/100%%25/%%254");
}

Test(request, a_line_end_in_a_url_stays_text)
{
    expect_target("http://site.test:%u/ HTTP/1.1\r\nX: y", "/%%20HTTP/1.1%%0D%%0AX:%%20y");
}

Test(request, a_user_in_the_url_becomes_basic_authorization)
{
    const char *cases[][2] = {{"Aladdin:open%20sesame", "QWxhZGRpbjpvcGVuIHNlc2FtZQ=="},
                              {"a", "YTo="},
                              {"ab", "YWI6"},
                              {"me@mail:p%40%0d%0a", "bWVAbWFpbDpwQA0K"}};
    for (size_t i = 0; i < 4; i++)
        expect_head(
            (gyre_http_call){url("http://%s@site.test:%u/", cases[i][0], port)},
            url("GET / HTTP/1.1\r\nHost: site.test:%%u\r\n" AGENT "Authorization: Basic %s\r\n\r\n", cases[i][1]));
}

Test(request, given_headers_replace_the_clients_own)
{
    gyre_http_pair headers[] = {
        {"host", "b"}, {"USER-AGENT", "c"}, {"Authorization", "d"}, {"X", ""}, {"X", "\xc3\xa9"}};
    expect_head((gyre_http_call){url("http://u:p@site.test:%u", port), .headers = headers, .header_count = 5},
                "GET / HTTP/1.1\r\nhost: b\r\nUSER-AGENT: c\r\nAuthorization: d\r\nX: \r\nX: \xc3\xa9\r\n\r\n");
}

Test(request, a_body_has_its_length_and_so_has_an_empty_post)
{
    expect_head((gyre_http_call){.method = "patch", .body = "abc", .body_bytes = 3},
                "PATCH / HTTP/1.1\r\nHost: 127.0.0.1:%u\r\n" AGENT "Content-Length: 3\r\n\r\n");
    expect_head((gyre_http_call){.method = "POST"},
                "POST / HTTP/1.1\r\nHost: 127.0.0.1:%u\r\n" AGENT "Content-Length: 0\r\n\r\n");
    expect_head((gyre_http_call){.method = "DELETE"}, "DELETE / HTTP/1.1\r\nHost: 127.0.0.1:%u\r\n" AGENT "\r\n");
}

Test(request, with_no_callback_the_body_is_copied_and_close_delivers_it)
{
    char body[] = "kept";
    gyre_http_call call = {url("127.0.0.1:%u", port), "PUT", .body = body, .body_bytes = 4};
    OK(gyre_http_fetch(client, &call, NULL, NULL, NULL));
    strcpy(body, "lost");
    outcome closed = {0};
    OK(gyre_http_client_close(client, record, &closed));
    IS(gyre_http_fetch(client, &call, NULL, NULL, NULL), -EBADF);
    client = NULL;
    gyre_stream *peer = pick_up();
    hear_request(peer);
    expect_text(peer, "kept");
    IS(closed.calls, 0);
    say(peer, FINE);
    OK(wait_for(&closed).status);
    expect_end(peer);
}

Test(request, an_ipv6_address_keeps_its_brackets_in_host)
{
    gyre_address address;
    OK(gyre_address_parse("::1", 0, &address));
    gyre_listener *ipv6 = NULL;
    if (gyre_listen(loop, &address, NULL, &ipv6) < 0)
        cr_skip_test("loopback has no IPv6");
    OK(gyre_listener_close(listener, NULL, NULL));
    OK(gyre_listener_address(listener = ipv6, &address));
    port = gyre_address_port(&address);
    expect_head((gyre_http_call){url("http://[::1]:%u", port)}, "GET / HTTP/1.1\r\nHost: [::1]:%u\r\n" AGENT "\r\n");
}

/* With a fired token, a call that passed its checks by mistake still sends nothing. */
static gyre_result refusal_of(gyre_http_call call)
{
    gyre_cancel *fired = new_token();
    OK(gyre_cancel_fire(fired));
    return (gyre_result){.status = gyre_http_fetch(client, &call, fired, NULL, NULL)};
}

Test(request, a_bad_url_is_refused_with_its_cause)
{
    const char *malformed[] = {"",
                               " ",
                               "/path",
                               "http://",
                               "http:///a",
                               "http:/a.test",
                               "http://:80",
                               "mailto:a@b.test",
                               "http://a b.test",
                               "http://a.test\r\nX: y",
                               "http://a..test",
                               "http://a.test:0",
                               "http://a.test:65536",
                               "http://a.test:4294967376",
                               "http://a.test:8o",
                               "http://[::1",
                               "http://[a.test]",
                               "http://[::1]80",
                               "http://::1",
                               "http://a.test\\@b.test",
                               "http://u@",
                               url("http://%0255d", 0)};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        FAILS(refusal_of((gyre_http_call){malformed[i]}), -EDESTADDRREQ, "host or port");
    FAILS(refusal_of((gyre_http_call){"ftp://a.test"}), -EPROTONOSUPPORT, "scheme");
    FAILS(refusal_of((gyre_http_call){"http://b\xc3\xbc.test"}), -EILSEQ, "xn--");
    IS(refusal_of((gyre_http_call){"https://a.test.:/"}).status, -ECANCELED);

    char *huge = calloc(1, 300000);
    memset(stpcpy(huge, "a.test/"), 'a', 299000);
    FAILS(refusal_of((gyre_http_call){huge}), -E2BIG, "256 KiB");
    free(huge);
}

Test(request, nothing_that_could_split_a_request_is_taken)
{
    const gyre_http_pair bad[] = {{"X", "a\r\nY: b"},
                                  {"X", "a\nb"},
                                  {"X", "a\r"},
                                  {"X: y", "a"},
                                  {"X ", "a"},
                                  {"", "a"},
                                  {NULL, "a"},
                                  {"X", NULL},
                                  {"content-LENGTH", "1"},
                                  {"Transfer-Encoding", "chunked"},
                                  {"Upgrade", "h2c"},
                                  {"Connection", "upgrade"},
                                  {"HOST", "second"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        gyre_http_pair headers[] = {{"Host", "first"}, bad[i]};
        FAILS(refusal_of((gyre_http_call){"a.test", .headers = headers, .header_count = 2}), -EINVAL, "header");
    }
    gyre_http_pair pasted[] = {{"Authorization", "Bearer x\n"}, {"Accept:", "*/*"}, {"Connection", "keep-alive"}};
    const char *causes[] = {"line end", "colon", "Connection"};
    for (size_t i = 0; i < sizeof pasted / sizeof *pasted; i++)
        FAILS(refusal_of((gyre_http_call){"a.test", .headers = &pasted[i], .header_count = 1}), -EINVAL, causes[i]);
    for (const char *const *method = ARGS("", "GET /x", "GET\r\n", "connect"); *method; method++)
        FAILS(refusal_of((gyre_http_call){"a.test", *method}), -EINVAL, "method");
    IS(refusal_of((gyre_http_call){NULL}).status, -EINVAL);
    IS(refusal_of((gyre_http_call){"a.test", .body_bytes = 1}).status, -EINVAL);
    IS(refusal_of((gyre_http_call){"a.test", .header_count = 1}).status, -EINVAL);
}

enum {
    LARGE_BYTES = 24 << 20
};

static gyre_stream *start_upload(outcome *pending, gyre_cancel *cancel)
{
    static char body[LARGE_BYTES];
    fill_pattern(body, sizeof body, 0);
    start(pending, (gyre_http_call){.method = "POST", .body = body, .body_bytes = sizeof body}, cancel);
    gyre_stream *peer = pick_up();
    hear_request(peer);
    return peer;
}

Test(request, an_early_refusal_ends_the_upload)
{
    outcome pending = {0};
    say(start_upload(&pending, NULL), "HTTP/1.1 413 Too Much\r\nContent-Length: 2\r\n\r\nno");
    ANSWERS(wait_for(&pending), 413, "no");
}

Test(request, an_early_success_still_gets_the_whole_upload)
{
    for (const char *const *connection = ARGS("close", "keep-alive"); *connection; connection++) {
        outcome pending = {0};
        gyre_stream *peer = start_upload(&pending, NULL);
        say(peer, "HTTP/1.1 204 Go On\r\nConnection: %s\r\n\r\n", *connection);
        settle();
        IS(pending.calls, 0);
        expect_pattern_from(peer, LARGE_BYTES, 0);
        ANSWERS(wait_for(&pending), 204, "");
    }
}

Test(request, an_upload_that_is_cancelled_after_an_early_success_fails)
{
    outcome pending = {0};
    gyre_cancel *cancel = new_token();
    say(start_upload(&pending, cancel), FINE);
    settle();
    OK(gyre_cancel_fire(cancel));
    IS(wait_for(&pending).status, -ECANCELED);
}
