#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <stdarg.h>

gyre_http_client *client;
gyre_listener *listener;
uint16_t port;

static gyre_resolver *resolver;
static int silent_name_server;
static gyre_stream *peers[1024];
static size_t peer_count;

void script_begin(void)
{
    fixture_begin();
    gyre_address address;
    silent_name_server = reserve_port(SOCK_DGRAM, &address);
    write_text_file("hosts", "127.0.0.1 site.test other.test\n");
    gyre_resolver_options options = {"/dev/null", "hosts", .servers = &address, .server_count = 1};
    OK(gyre_resolver_create(loop, &options, &resolver));
    listener = listen_on_loopback(&address);
    port = gyre_address_port(&address);
    use_client((gyre_http_client_options){0});
}

void script_begin_with_http2(void)
{
    script_begin();
    if (gyre_http_relay_check(&(gyre_http_relay_options){"site.test", GYRE_HTTP_2}) == -EOPNOTSUPP)
        cr_skip_test("the library was built without nghttp2");
}

void script_end(void)
{
    if (loop) {
        while (peer_count > 0)
            hang_up(peers[0]);
        close_client();
        OK(gyre_listener_close(listener, NULL, NULL));
        OK(gyre_resolver_destroy(resolver));
    }
    close(silent_name_server);
    fixture_end();
}

void close_client(void)
{
    outcome closed = {0};
    if (!client)
        return;
    OK(gyre_http_client_close(client, record, &closed));
    OK(wait_for(&closed).status);
    client = NULL;
}

void use_client(gyre_http_client_options options)
{
    close_client();
    options.resolver = options.resolver ? options.resolver : resolver;
    options.idle_timeout_ns = options.idle_timeout_ns ? options.idle_timeout_ns : UINT64_MAX;
    OK(gyre_http_client_create(loop, &options, &client));
}

const char *url(const char *format, ...)
{
    static char texts[8][1024];
    static unsigned next;
    char *text = texts[next++ % 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof texts[0], format, arguments);
    va_end(arguments);
    return text;
}

void start(outcome *pending, gyre_http_call call, gyre_cancel *cancel)
{
    call.url = call.url ? call.url : url("http://127.0.0.1:%u/", port);
    OK(gyre_http_fetch(client, &call, cancel, record, pending));
    IS(pending->calls, 0);
}

gyre_stream *open_call(gyre_http_call call)
{
    gyre_stream *stream = NULL;
    call.url = call.url ? call.url : url("http://127.0.0.1:%u/", port);
    OK(gyre_http_open(client, &call, NULL, &stream));
    return stream;
}

const gyre_http_response *head_of(gyre_stream *stream)
{
    gyre_result head = RUN(gyre_http_stream_head, stream);
    expect_value(head.status, 0, gyre_http_explain(&head), __FILE__, __LINE__);
    return head.data;
}

gyre_stream *pick_up(void)
{
    gyre_result accepted = RUN_WITH(deadline_in(60 * GYRE_SECOND), gyre_accept, listener);
    OK(accepted.status);
    IS(peer_count < sizeof peers / sizeof peers[0], true);
    return peers[peer_count++] = accepted.stream;
}

void hang_up(gyre_stream *peer)
{
    for (size_t i = 0; i < peer_count; i++)
        if (peers[i] == peer)
            peers[i] = peers[--peer_count];
    close_stream(peer);
}

void expect_no_connection(void)
{
    IS(RUN_WITH(deadline_in(30 * GYRE_MILLISECOND), gyre_accept, listener).status, -ETIMEDOUT);
}

const char *hear_request(gyre_stream *peer)
{
    static char head[4096];
    for (size_t seen = 0;;) {
        gyre_result in = RUN(gyre_read_at_least, peer, seen + 1);
        IS(in.count > seen, true);
        const char *end = memmem(in.data, in.count, "\r\n\r\n", 4);
        size_t size = end ? (size_t)(end + 4 - (char *)in.data) : 0;
        IS(size < sizeof head, true);
        *(char *)mempcpy(head, in.data, size) = '\0';
        OK(gyre_stream_unread(peer, in.count - size));
        if (end)
            return head;
        seen = in.count;
    }
}

gyre_stream *answer_with(gyre_stream *peer, const char *text)
{
    hear_request(peer);
    say(peer, "%s", text);
    return peer;
}

void settle(void)
{
    for (int i = 0; i < 8; i++)
        IS(gyre_loop_run_once(loop, 0) >= 0, true);
}

void expect_answer(gyre_result result, int status, const char *body, const char *file, int line)
{
    expect_value(result.status, 0, gyre_http_explain(&result), file, line);
    const gyre_http_response *response = result.data;
    expect_value(response->status, status, "the status", file, line);
    expect_same(response->body, body, "the body", file, line);
    expect_value(response->body_bytes == strlen(body) && result.count == strlen(body), true, "the sizes", file, line);
    gyre_result_release(&result);
}

void expect_failure(gyre_result result, int status, const char *words, const char *file, int line)
{
    expect_value(result.status, status, "the request", file, line);
    if (!strstr(gyre_http_explain(&result), words))
        expect_same(gyre_http_explain(&result), words, "the cause", file, line);
    gyre_result_release(&result);
}

void expect_pattern_body(gyre_result result, size_t size, uint64_t offset)
{
    expect_value(result.status, 0, gyre_http_explain(&result), __FILE__, __LINE__);
    IS(result.count, size);
    expect_pattern(((gyre_http_response *)result.data)->body, size, offset);
    gyre_result_release(&result);
}

void make_site(void)
{
    write_pattern_file("large", FILE_BYTES);
    write_text_file("small", "small\n");
    OK(run_shell("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2' && "
                 "$new -subj /CN=authority -keyout ca.key -out ca.pem && "
                 "$new -subj /CN=site -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:site.test "
                 "-addext basicConstraints=CA:false -keyout site.key -out site.pem")
           .status);
}
