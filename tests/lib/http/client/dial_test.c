/* Other ways to reach a server: a proxy, a Unix socket and a dialer. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

CLIENT_SUITE(dial);

static void use_proxy(void)
{
    use_client((gyre_http_client_options){.proxy = url("http://u:p@127.0.0.1:%u", port)});
}

Test(dial, a_proxy_gets_the_whole_url_and_its_own_credentials)
{
    use_proxy();
    outcome pending = {0};
    START(&pending, "http://far.test/a?b");
    gyre_stream *peer = pick_up();
    SAME(hear_request(peer), "GET http://far.test/a?b HTTP/1.1\r\nHost: far.test\r\nUser-Agent: gyre/" GYRE_VERSION
                             "\r\nProxy-Authorization: Basic dTpw\r\n\r\n");
    say(peer, FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
    gyre_http_client *other = NULL;
    IS(gyre_http_client_create(loop, &(gyre_http_client_options){.proxy = "socks5://site.test"}, &other),
       -EPROTONOSUPPORT);
}

Test(dial, a_calls_proxy_authorization_replaces_the_proxys_credentials)
{
    use_proxy();
    outcome pending = {0};
    gyre_http_pair login = {"proxy-authorization", "Bearer a"};
    START(&pending, "http://far.test/", .headers = &login, .header_count = 1);
    gyre_stream *peer = pick_up();
    SAME(hear_request(peer), "GET http://far.test/ HTTP/1.1\r\nHost: far.test\r\nUser-Agent: gyre/" GYRE_VERSION
                             "\r\nproxy-authorization: Bearer a\r\n\r\n");
    say(peer, FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
}

Test(dial, https_goes_through_a_tunnel_and_the_server_never_sees_the_proxys_credentials)
{
    make_site();
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    gyre_tls_context *tls = NULL;
    OK(gyre_tls_server_create(&(gyre_tls_options){.identity = {"site.pem", "site.key"}}, NULL, &tls));
    use_proxy();
    outcome pending = {0};
    START(&pending, "https://site.test/a");
    gyre_stream *peer = RUN(gyre_accept, listener).stream;
    SAME(hear_request(peer),
         "CONNECT site.test:443 HTTP/1.1\r\nHost: site.test:443\r\nProxy-Authorization: Basic dTpw\r\n\r\n");
    say(peer, "HTTP/1.1 200 Connected\r\n\r\n");
    peer = RUN(gyre_tls_accept, tls, peer).stream;
    SAME(hear_request(peer), "GET /a HTTP/1.1\r\nHost: site.test\r\nUser-Agent: gyre/" GYRE_VERSION "\r\n\r\n");
    say(peer, FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
    close_stream(peer);
    gyre_tls_context_destroy(tls);

    START(&pending, "https://other.test/");
    answer_with(pick_up(), "HTTP/1.1 407 Who\r\nContent-Length: 2\r\n\r\nno");
    FAILS(wait_for(&pending), -ECONNREFUSED, "password");
}

Test(dial, a_unix_socket_takes_the_requests_for_any_host)
{
    gyre_address address;
    OK(gyre_address_unix("socket", &address));
    OK(gyre_listener_close(listener, NULL, NULL));
    OK(gyre_listen(loop, &address, NULL, &listener));
    use_client((gyre_http_client_options){.unix_socket = "socket"});
    outcome pending = {0};
    START(&pending, "http://far.test/");
    answer_with(pick_up(), FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
}

static int dial_listener(void *asked, const char *host, uint16_t at, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    *(const char **)asked = url("%s %u", host, at);
    gyre_address address = loopback(port);
    return at == 81 ? -EACCES : gyre_connect(loop, &address, cancel, cb, arg);
}

Test(dial, a_dialer_makes_or_refuses_each_connection)
{
    const char *asked = "";
    use_client((gyre_http_client_options){.dial = dial_listener, .dial_arg = &asked});
    outcome pending = {0};
    START(&pending, "http://Far.test/");
    answer_with(pick_up(), FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
    SAME(asked, "far.test 80");
    IS(RUN(gyre_http_get, client, "far.test:81").status, -EACCES);
}
