/* The client, against Node's ws and against servers that answer wrongly. */
#include "config.h"
#include "peer.h"
#include "support/certificate.h"

#include <gyre/websocket_client.h>

#include <signal.h>
#include <stdlib.h>

static gyre_http_client *client;
static gyre_tls_context *trusting, *serving;
static char url[64];

static void begin(void)
{
    fixture_begin();
    OK(gyre_http_client_create(loop, NULL, &client));
}

static void end(void)
{
    gyre_http_client_close(client, NULL, NULL);
    peer_end();
    gyre_tls_context_destroy(trusting);
    gyre_tls_context_destroy(serving);
}

TestSuite(client, .init = begin, .fini = end, .timeout = 120);

static const char *url_of(const gyre_address *address)
{
    snprintf(url, sizeof url, "%s://127.0.0.1:%u/chat?a=b", trusting ? "WSS" : "WS", gyre_address_port(address));
    return url;
}

static void expect_echo(gyre_message_type type, const char *data, size_t size)
{
    OK(gyre_websocket_send(ws, type, data, size, NULL, NULL, NULL));
    const gyre_message *message = RUN(gyre_websocket_receive, ws).data;
    IS(message && message->type == type && message->size == size, true);
    OK(memcmp(message->data, data, size));
}

static void use_tls(void)
{
    make_loopback_certificate();
    OK(gyre_tls_client_create(&(gyre_tls_options){.trust_file = "loopback.pem"}, NULL, &trusting));
    OK(gyre_http_client_close(client, NULL, NULL));
    OK(gyre_http_client_create(loop, &(gyre_http_client_options){.tls = trusting}, &client));
}

static program start_node(void)
{
    if (run_shell("NODE_PATH=/usr/share/nodejs node -e 'require(\"ws\")'").status != 0)
        cr_skip_test("Node's ws is not installed (node-ws)");
    const char *script = SOURCE_FOLDER "/tests/lib/http/websocket/server.js";
    return start_server(
        ARGS("/usr/bin/env", "NODE_PATH=/usr/share/nodejs", "node", script, trusting ? "loopback.pem" : ""));
}

static void talk_to_node(void)
{
    static char data[2 << 20];
    program node = start_node();
    for (int compress = 0; compress < 2; compress++) {
        gyre_websocket_call call = {url_of(&node.address),
                                    &(gyre_http_pair){"Authorization", "secret"},
                                    1,
                                    {.protocols = (const char *[]){"old", "chat", NULL}, .compress = compress}};
        gyre_result opened = RUN(gyre_websocket_connect, loop, client, &call);
        OK(opened.status);
        ws = opened.data;
        SAME(gyre_websocket_protocol(ws), "chat");
#ifdef HAVE_ZLIB
        expect_message(compress ? "/chat?a=b secret permessage-deflate" : "/chat?a=b secret ");
#else
        expect_message("/chat?a=b secret ");
#endif
        expect_echo(GYRE_MESSAGE_TEXT, "κόσμε", strlen("κόσμε"));
        expect_echo(GYRE_MESSAGE_TEXT, "", 0);
        expect_echo(GYRE_MESSAGE_TEXT, memset(data, 'x', sizeof data), sizeof data);
        fill_pattern(data, sizeof data, 0);
        expect_echo(GYRE_MESSAGE_BINARY, data, sizeof data);
        OK(RUN(gyre_websocket_ping, ws).status);
        OK(gyre_websocket_shutdown(ws, 4001, "bye"));
        OK(RUN(gyre_websocket_receive, ws).status);
        IS(gyre_websocket_close_code(ws, NULL), 4001);
        OK(close_socket());
    }
    stop_program(&node, SIGTERM);
}

Test(client, talks_to_nodes_ws)
{
    talk_to_node();
}

Test(client, talks_to_nodes_ws_over_tls)
{
    use_tls();
    talk_to_node();
}

Test(client, refuses_a_server_whose_certificate_is_not_trusted)
{
    use_tls();
    make_loopback_certificate();
    program node = start_node();
    gyre_result opened =
        RUN(gyre_websocket_connect, loop, client, &(gyre_websocket_call){.url = url_of(&node.address)});
    cr_assert_lt(opened.status, 0);
    cr_assert_not_null(strstr(gyre_result_explain(&opened), "certificate"), "%s", gyre_result_explain(&opened));
    stop_program(&node, SIGTERM);
}

Test(client, a_server_that_dies_under_tls_is_an_abnormal_close)
{
    use_tls();
    program node = start_node();
    ws = RUN(gyre_websocket_connect, loop, client, &(gyre_websocket_call){.url = url_of(&node.address)}).data;
    expect_message("/chat?a=b undefined ");
    stop_program(&node, SIGKILL);
    IS(RUN(gyre_websocket_receive, ws).status, -ECONNRESET);
    IS(gyre_websocket_close_code(ws, NULL), GYRE_WEBSOCKET_ABNORMAL);
}

static outcome server_end;

static void accept_and_echo(void *arg, gyre_http_request *request)
{
    (void)arg;
    start_echo(gyre_await(gyre_websocket_accept, request, NULL).data, &server_end);
}

Test(client, over_tls_it_stays_on_http1_with_a_server_that_prefers_http2)
{
    use_tls();
    OK(gyre_tls_server_create(&(gyre_tls_options){.identity = {"loopback.pem", NULL}, .protocols = "h2,http/1.1"}, NULL,
                              &serving));
    serve((gyre_http_server_options){.handler = accept_and_echo, .in_fiber = true});
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    outcome opened = {0};
    OK(gyre_websocket_connect(loop, client, &(gyre_websocket_call){.url = url_of(&address)}, NULL, record, &opened));
    gyre_stream *accepted = RUN(gyre_accept, listener).stream;
    OK(gyre_http_server_adopt(server, RUN(gyre_tls_accept, serving, accepted).stream, NULL));
    OK(gyre_listener_close(listener, NULL, NULL));
    ws = wait_for(&opened).data;
    expect_echo(GYRE_MESSAGE_TEXT, "hello", strlen("hello"));
    OK(close_socket());
    OK(wait_for(&server_end).status);
}

static void accept_as_told(void *arg, gyre_http_request *request)
{
    const char *const *header = arg;
    if (header[0])
        OK(gyre_http_add_header(request, header[0], header[1]));
    gyre_websocket_accept(request, NULL, NULL, NULL, NULL);
}

static void expect_refused(gyre_websocket_call call, int http_status, const char *cause)
{
    call.url = url_of(&site);
    gyre_result opened = RUN(gyre_websocket_connect, loop, client, &call);
    IS(opened.status, -EPROTO);
    IS(opened.count, http_status);
    cr_assert_not_null(strstr(gyre_result_explain(&opened), cause), "%s", gyre_result_explain(&opened));
}

Test(client, a_refusal_or_a_wrong_handshake_fails_with_its_cause)
{
    const char *header[2] = {0};
    serve((gyre_http_server_options){.handler = accept_as_told, .arg = header});
    expect_refused((gyre_websocket_call){.headers = &(gyre_http_pair){"Origin", "null"}, .header_count = 1}, 403,
                   "refused");
    header[0] = "Sec-WebSocket-Accept", header[1] = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";
    expect_refused((gyre_websocket_call){0}, 101, "invalid");
    header[0] = "Sec-WebSocket-Protocol", header[1] = "other";
    expect_refused((gyre_websocket_call){.options.protocols = (const char *[]){"chat", NULL}}, 101, "subprotocol");
    header[0] = "Sec-WebSocket-Extensions", header[1] = "permessage-deflate; server_no_context_takeover";
    expect_refused((gyre_websocket_call){0}, 101, "extension");
    header[1] = "permessage-deflate";
    expect_refused((gyre_websocket_call){.options.compress = true}, 101, "extension");
}

static gyre_http_request *unended;

static void refuse_without_an_end(void *arg, gyre_http_request *request)
{
    (void)arg;
    unended = request;
    OK(gyre_http_begin(request, 401, GYRE_HTTP_UNKNOWN_SIZE) ?: gyre_http_write(request, "no", 2, NULL, NULL, NULL));
}

Test(client, a_refusal_is_reported_without_waiting_for_its_body)
{
    serve((gyre_http_server_options){.handler = refuse_without_an_end});
    expect_refused((gyre_websocket_call){0}, 401, "refused");
    gyre_http_abort(unended);
}

Test(client, a_bad_call_starts_nothing)
{
    gyre_websocket_call call = {.url = "ftp://127.0.0.1/"};
    IS(gyre_websocket_connect(loop, client, &call, NULL, NULL, NULL), -EPROTONOSUPPORT);
    call.options.protocols = (const char *[]){"a, b", NULL};
    IS(gyre_websocket_connect(loop, client, &call, NULL, NULL, NULL), -EINVAL);
    call = (gyre_websocket_call){.url = "ws://127.0.0.1/", &(gyre_http_pair){"Sec-WebSocket-Key", "x"}, 1};
    IS(gyre_websocket_connect(loop, client, &call, NULL, NULL, NULL), -EINVAL);
}
