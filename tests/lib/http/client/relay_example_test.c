/* The relay example, as a user runs it. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <signal.h>

CLIENT_SUITE(relay_example);

static program start_relay(unsigned upstream_port)
{
    return start_server(
        ARGS(EXAMPLE("relay"), "--to", url("http://127.0.0.1:%u", upstream_port), "--port", "0", "--threads", "1"));
}

Test(relay_example, a_bad_url_is_one_line_and_status_2)
{
    transcript run = run_program(ARGS(EXAMPLE("relay"), "--to", "ftp://127.0.0.1", "--port", "0"));
    IS(run.status, 2);
    SAME(run.errors, "relay: --to ftp://127.0.0.1: the URL's scheme is neither http nor https\n");
}

Test(relay_example, the_cause_of_a_502_is_printed)
{
    program relay = start_server(ARGS("sh", "-c", "exec $0 --to $1 --port 0 --threads 1 2>&1", EXAMPLE("relay"),
                                      url("https://127.0.0.1:%u", port)));
    gyre_stream *down = dial(&relay.address);
    say(down, "GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    hang_up(pick_up());
    IS(hear(down).status, 502);
    close_stream(down);
    OK(kill(relay.pid, SIGTERM));
    char line[256] = "";
    cr_assert_not_null(fgets(line, sizeof line, relay.output));
    SAME(line, "relay: a request failed: the server closed the connection during the TLS handshake\n");
    OK(stop_program(&relay, 0));
}

/* The size is past the server's usual limit, and past what the kernel buffers. */
static void expect_held_back_and_then_whole(gyre_stream *from, gyre_stream *to, const char *body, size_t size)
{
    outcome written = {0};
    OK(gyre_write(from, body, size, NULL, record, &written));
    run_for(200 * GYRE_MILLISECOND);
    IS(written.calls, 0);
    expect_pattern_from(to, size, 0);
    OK(wait_for(&written).status);
}

Test(relay_example, a_side_that_does_not_read_holds_the_other_back)
{
    static char body[100 << 20];
    fill_pattern(body, sizeof body, 0);
    program relay = start_relay(port);
    gyre_stream *down = dial(&relay.address);
    say(down, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: %zu\r\n\r\n", sizeof body);
    gyre_stream *up = answer_with(pick_up(), "");
    expect_held_back_and_then_whole(down, up, body, sizeof body);
    say(up, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", sizeof body);
    IS(hear_head(down).status, 200);
    expect_held_back_and_then_whole(up, down, body, sizeof body);
    close_stream(down);
    OK(stop_program(&relay, SIGTERM));
}

Test(relay_example, a_tunnel_works_during_the_grace_period_and_is_then_reset)
{
    program relay = start_server(ARGS(EXAMPLE("relay"), "--to", url("http://127.0.0.1:%u", port), "--port", "0",
                                      "--threads", "1", "--grace", "600"));
    gyre_stream *idle = dial(&relay.address), *down = dial(&relay.address);
    say(down, "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
    gyre_stream *up = answer_with(pick_up(), "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
    IS(hear_head(down).status, 101);
    say(idle, "GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    answer_with(pick_up(), FINE);
    IS(hear(idle).status, 200);
    OK(kill(relay.pid, SIGTERM));
    expect_end(idle); /* So the stop has begun. */
    close_stream(idle);
    say(down, "ping");
    expect_text(up, "ping");
    OK(stop_program(&relay, SIGINT));
    expect_reset(down);
    expect_reset(up);
    close_stream(down);
}

static void require_nghttp(void)
{
    if (gyre_http_relay_check(&(gyre_http_relay_options){"site.test", GYRE_HTTP_2}) < 0 ||
        run_program(ARGS("nghttp", "--version")).status != 0)
        cr_skip_test("this needs nghttp2 and nghttp");
}

Test(relay_example, announced_trailers_pass_after_an_http2_body_of_declared_size)
{
    require_nghttp();
    write_text_file("body", "data");
    program relay = start_relay(port);
    program sender = start_program(ARGS("nghttp", "-d", "body", "--trailer", "sum: 1",
                                        url("http://127.0.0.1:%u/", gyre_address_port(&relay.address))));
    gyre_stream *up = answer_with(pick_up(), "");
    expect_text(up, "4\r\ndata\r\n0\r\nsum: 1\r\n\r\n");
    say(up, FINE);
    OK(stop_program(&sender, 0));
    OK(stop_program(&relay, SIGTERM));
}

Test(relay_example, an_upload_of_declared_size_with_trailers_goes_on_after_an_early_2xx)
{
    require_nghttp();
    OK(run_shell("truncate -s 20M body").status);
    program relay = start_relay(port);
    program sender = start_program(ARGS("nghttp", "-d", "body", "--trailer", "sum: 1",
                                        url("http://127.0.0.1:%u/", gyre_address_port(&relay.address))));
    gyre_stream *up =
        answer_with(pick_up(), "HTTP/1.1 202 Accepted\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
                               "2\r\nok\r\n0\r\n\r\n");
    uint64_t size = 0;
    OK(read_to_end(up, &size));
    cr_assert_gt(size, 20 << 20);
    OK(stop_program(&sender, 0));
    OK(stop_program(&relay, SIGTERM));
}

static const char grpc_server[] =
    "import grpc, concurrent.futures\n"
    "def unary(message, context):\n"
    "    context.set_trailing_metadata([('size', str(len(message)))])\n"
    "    return message.upper() if message else context.abort(grpc.StatusCode.NOT_FOUND, 'nothing')\n"
    "def chat(messages, context):\n"
    "    yield b'first'\n"
    "    for message in messages:\n"
    "        if message == b'stop': return\n"
    "        yield message.upper()\n"
    "server = grpc.server(concurrent.futures.ThreadPoolExecutor())\n"
    "server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler('t', {\n"
    "    'unary': grpc.unary_unary_rpc_method_handler(unary), 'chat': grpc.stream_stream_rpc_method_handler(chat)})])\n"
    "port = server.add_insecure_port('127.0.0.1:0')\n"
    "server.start()\n"
    "print(f'listening on 127.0.0.1:{port}', flush=True)\n"
    "server.wait_for_termination()\n";

static const char grpc_client[] = "import grpc, queue, sys\n"
                                  "channel = grpc.insecure_channel(sys.argv[1], [('grpc.enable_http_proxy', 0)])\n"
                                  "unary = channel.unary_unary('/t/unary')\n"
                                  "answer, call = unary.with_call(b'a' * 3000000, timeout=60)\n"
                                  "print(answer == b'A' * 3000000, dict(call.trailing_metadata())['size'])\n"
                                  "failed = unary.future(b'', timeout=60)\n"
                                  "print(failed.code().name, failed.details())\n"
                                  "for last in None, b'stop':\n"
                                  "    said = queue.Queue()\n"
                                  "    heard = channel.stream_stream('/t/chat')(iter(said.get, None), timeout=60)\n"
                                  "    for message in b'a', b'b', last:\n"
                                  "        print(next(heard).decode(), end=' ')\n"
                                  "        said.put(message)\n"
                                  "    print(list(heard), heard.code().name)\n"
                                  "    said.put(None)\n";

Test(relay_example, unary_and_streaming_grpc_calls_pass)
{
    if (gyre_http_relay_check(&(gyre_http_relay_options){"site.test", GYRE_HTTP_2}) < 0 ||
        run_program(ARGS("/usr/bin/python3", "-c", "import grpc")).status != 0)
        cr_skip_test("this needs nghttp2 and python3-grpcio");
    program upstream = start_server(ARGS("/usr/bin/python3", "-c", grpc_server));
    program relay = start_relay(gyre_address_port(&upstream.address));
    transcript run = run_program(
        ARGS("/usr/bin/python3", "-c", grpc_client, url("127.0.0.1:%u", gyre_address_port(&relay.address))));
    if (run.status != 0)
        SAME(run.errors, "");
    SAME(run.output, "True 3000000\nNOT_FOUND nothing\nfirst A B [] OK\nfirst A B [] OK\n");
    OK(stop_program(&relay, SIGTERM));
    stop_program(&upstream, SIGKILL);
}
