/* The timeouts of the HTTP client, of TLS and of the resolver, at their default values. */
#include "lib/timeouts/simulation.h"
#include "support/http.h"

#include <gyre/http_client.h>

static gyre_http_client *client;

static void begin(void)
{
    simulation_begin();
    OK(gyre_http_client_create(loop, &(gyre_http_client_options){.dial = gyre_network_dial, .dial_arg = network},
                               &client));
}

static void end(void)
{
    OK(gyre_http_client_close(client, NULL, NULL));
    simulation_end();
}

TestSuite(client, .init = begin, .fini = end, .timeout = 120);

Test(client, a_fetch_that_gets_no_response_fails_after_5_minutes)
{
    IS(RUN(gyre_http_get, client, "http://silent.test/").status, -ETIMEDOUT);
    TOOK_SECONDS(300);
}

static void fetch_and_wait_for_the_close(void)
{
    outcome fetching = {0};
    OK(gyre_http_get(client, "http://a.test/", NULL, record, &fetching));
    gyre_stream *peer = RUN(gyre_accept, listener).stream;
    cr_assert_gt(RUN(gyre_read, peer).count, 0);
    say(peer, "HTTP/1.1 204 No Content\r\n\r\n");
    gyre_result fetched = wait_for(&fetching);
    OK(fetched.status);
    gyre_result_release(&fetched);
    expect_end(peer);
    OK(close_stream(peer));
}

Test(client, an_unused_connection_is_closed_after_4_s_or_as_the_option_says)
{
    fetch_and_wait_for_the_close();
    TOOK_SECONDS(4);
    OK(gyre_http_client_close(client, NULL, NULL));
    gyre_http_client_options patient = {
        .dial = gyre_network_dial, .dial_arg = network, .idle_timeout_ns = 9 * GYRE_SECOND};
    OK(gyre_http_client_create(loop, &patient, &client));
    fetch_and_wait_for_the_close();
    TOOK_SECONDS(9);
}

static void relay(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_relay(client, request, &(gyre_http_relay_options){.to = "http://a.test"}, NULL, NULL, NULL);
}

static gyre_http_server *open_tunnel(gyre_stream **down, gyre_stream **up)
{
    gyre_http_server *server = NULL;
    gyre_stream *accepted = NULL;
    OK(gyre_http_server_create(loop, &(gyre_http_server_options){.handler = relay}, &server));
    memory_pair(down, &accepted);
    OK(gyre_http_server_adopt(server, accepted, NULL));
    say(*down, "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
    *up = RUN(gyre_accept, listener).stream;
    cr_assert_gt(RUN(gyre_read, *up).count, 0);
    say(*up, "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
    IS(hear_head(*down).status, 101);
    return server;
}

Test(client, a_relayed_tunnel_fails_only_after_a_stop_and_5_minutes_of_silence)
{
    gyre_stream *down = NULL, *up = NULL;
    gyre_http_server *server = open_tunnel(&down, &up);
    run_for(3600 * GYRE_SECOND);
    OK(gyre_http_server_close(server, NULL, NULL));
    for (int i = 0; i < 6; i++) {
        run_for(290 * GYRE_SECOND);
        say(i < 3 ? up : down, "more");
        expect_text(i < 3 ? down : up, "more");
    }
    TOOK((3600 + 6 * 290) * GYRE_SECOND, GYRE_SECOND);
    expect_reset(down);
    expect_reset(up);
    TOOK(300 * GYRE_SECOND, 40 * GYRE_SECOND);
    close_stream(down);
    close_stream(up);
}

Test(client, a_tls_handshake_with_a_silent_server_fails_after_10_s)
{
    IS(RUN(gyre_http_get, client, "https://silent.test:80/").status, -ETIMEDOUT);
    TOOK_SECONDS(10);
}

Test(client, a_look_up_at_a_silent_server_fails_after_two_tries_of_5_s)
{
    gyre_address address = loopback(0);
    int silent = socket(AF_INET, SOCK_DGRAM, 0);
    socklen_t size = sizeof(struct sockaddr_in);
    OK(bind(silent, &address.any, size));
    OK(getsockname(silent, &address.any, &size));
    gyre_resolver *resolver = NULL;
    OK(gyre_resolver_create(
        loop,
        &(gyre_resolver_options){
            .resolv_conf_path = "/dev/null", .hosts_path = "/dev/null", .servers = &address, .server_count = 1},
        &resolver));
    IS(RUN(gyre_resolve, resolver, "silent.test.", 80, AF_INET).status, -ETIMEDOUT);
    TOOK_SECONDS(10);
    OK(gyre_resolver_destroy(resolver));
    close(silent);
}
