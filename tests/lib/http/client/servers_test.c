/* Real servers: gyre's own, nginx, OpenSSL's and dnsmasq. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <signal.h>
#include <stdlib.h>

CLIENT_SUITE(servers);

static void echo(void *unused, gyre_http_request *request)
{
    (void)unused;
    gyre_result body = gyre_await(gyre_http_read_all, request);
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    gyre_await(gyre_http_write, request, body.data, body.count);
    gyre_result_release(&body);
    gyre_http_end(request);
}

/* @return The port. */
static unsigned start_echo(gyre_http_server **server)
{
    gyre_address address;
    OK(gyre_http_server_create(loop, &(gyre_http_server_options){echo, .in_fiber = true}, server));
    OK(gyre_http_server_accept(*server, listen_on_loopback(&address)));
    return gyre_address_port(&address);
}

Test(servers, each_of_many_requests_gets_its_own_answer_though_others_are_cancelled)
{
    static char pattern[FILE_BYTES];
    static outcome pending[600];
    size_t sizes[600];
    gyre_cancel *tokens[600];
    fill_pattern(pattern, sizeof pattern, 0);
    gyre_http_server *server = NULL;
    const char *address = url("site.test:%u", start_echo(&server));
    use_client((gyre_http_client_options){.connection_limit = 7});
    uint64_t seed = 5;
    for (size_t i = 0; i < 600; i++) {
        sizes[i] = random_below(&seed, i % 100 ? 9000 : FILE_BYTES - 600);
        tokens[i] = new_token();
        start(&pending[i], (gyre_http_call){address, "POST", .body = pattern + i, .body_bytes = sizes[i]}, tokens[i]);
    }
    for (size_t i = 0; i < 600; i++) {
        if (i % 3 == 0 && i < 580)
            OK(gyre_cancel_fire(tokens[i + random_below(&seed, 20)]));
        gyre_result result = wait_for(&pending[i]);
        if (result.status == 0 || result.status != gyre_cancel_status(tokens[i]))
            expect_pattern_body(result, sizes[i], i);
    }
    close_client();
    OK(gyre_http_server_close(server, NULL, NULL));
}

static void ask_in_both_styles(void *address)
{
    ANSWERS(gyre_await(gyre_http_fetch, client, &(gyre_http_call){address, "PUT", .body = "a", .body_bytes = 1}), 200,
            "a");
    gyre_promise *both[] = {gyre_async(loop, gyre_http_get, client, url("127.0.0.1:%u", port)),
                            gyre_async(loop, gyre_http_get, client, address)};
    ANSWERS(gyre_await(gyre_promise_wait, gyre_promise_race(loop, both, 2, NULL)), 200, "");
    FAILS(gyre_await(gyre_http_get, client, "ftp://site.test"), -EPROTONOSUPPORT, "scheme");
}

Test(servers, fibers_and_promises_can_ask)
{
    gyre_http_server *server = NULL;
    OK(RUN(gyre_fiber_spawn, loop, ask_in_both_styles, (void *)url("site.test:%u", start_echo(&server))).status);
    close_client();
    OK(gyre_http_server_close(server, NULL, NULL));
}

static void count_and_release(void *count, const gyre_result *result)
{
    ++*(int *)count;
    gyre_result_release(result);
}

/* The https requests go to the plain server, so they get as far as a failed handshake. */
static void destroy_after(int turns)
{
    OK(gyre_loop_create(NULL, &loop));
    int descriptors = count_descriptors();
    gyre_http_server *server = NULL;
    unsigned echo_port = start_echo(&server);
    OK(gyre_http_client_create(loop, &(gyre_http_client_options){.connection_limit = 2}, &client));
    int calls = 0;
    for (int i = 0; i < 8; i++)
        OK(gyre_http_get(client, url("http%s://127.0.0.1:%u", i < 5 ? "" : "s", echo_port), NULL, count_and_release,
                         &calls));
    for (gyre_http_protocol protocol = GYRE_HTTP_1; protocol <= GYRE_HTTP_2; protocol++) {
        gyre_stream *stream = NULL;
        gyre_http_call call = {url("127.0.0.1:%u", echo_port), "PUT", .body_bytes = 2, .protocol = protocol};
        if (gyre_http_open(client, &call, NULL, &stream) != -EOPNOTSUPP)
            OK(gyre_write(stream, "ab", 1 + turns / 2 % 2, NULL, NULL, NULL));
    }
    if (turns % 2)
        OK(gyre_http_client_close(client, count_and_release, &calls));
    for (int i = 0; i < turns / 2; i++)
        run_a_little();
    OK(gyre_loop_destroy(loop));
    IS(calls, 8 + turns % 2);
    IS(count_descriptors() < descriptors, true);
}

Test(servers, the_loop_can_be_destroyed_at_any_turn)
{
    OK(setenv("SSL_CERT_FILE", "/dev/null", true));
    OK(setenv("SSL_CERT_DIR", ".", true));
    OK(gyre_loop_destroy(loop));
    for (int turns = 0; turns < 80; turns++)
        destroy_after(turns);
    loop = NULL;
}

static program start_nginx(unsigned *plain_port, unsigned *secure_port)
{
    gyre_address plain, secure;
    int reserved[] = {reserve_port(SOCK_STREAM, &plain), reserve_port(SOCK_STREAM, &secure)};
    *plain_port = gyre_address_port(&plain);
    *secure_port = gyre_address_port(&secure);
    make_site();
    write_text_file(
        "nginx.conf",
        url("daemon off; master_process off; pid pid; events {} http { access_log off; client_body_temp_path t; "
            "proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; keepalive_requests 3; "
            "server { listen 127.0.0.1:%u; listen 127.0.0.1:%u ssl; ssl_certificate site.pem; ssl_certificate_key "
            "site.key; "
            "root .; location /count { return 200 \"$connection_requests $ssl_server_name\"; } "
            "location /chunked { alias large; ssi on; ssi_types *; } "
            "location /unframed { alias large; ssi on; ssi_types *; chunked_transfer_encoding off; } } }",
            *plain_port, *secure_port));
    program nginx =
        start_program(ARGS("sh", "-c", "PATH=$PATH:/usr/sbin exec nginx -p \"$PWD\" -c nginx.conf -e errors"));
    for (int tries = 0; access("pid", F_OK) < 0; usleep(10000))
        IS(++tries < 6000, true);
    close(reserved[0]);
    close(reserved[1]);
    return nginx;
}

static void expect_status(gyre_result result, int status)
{
    expect_value(result.status, 0, gyre_http_explain(&result), __FILE__, __LINE__);
    IS(((gyre_http_response *)result.data)->status, status);
    gyre_result_release(&result);
}

static void try_nginx(const char *scheme, unsigned at, const char *server_name)
{
    static char upload[8 << 20];
    char site[64];
    snprintf(site, sizeof site, "%s://site.test:%u", scheme, at);
    for (int i = 0; i < 7; i++)
        ANSWERS(RUN(gyre_http_get, client, url("%s/count", site)), 200, url("%d %s", i % 3 + 1, server_name));
    for (const char *const *path = ARGS("large", "chunked", "unframed"); *path; path++) {
        ANSWERS(RUN(gyre_http_fetch, client, &(gyre_http_call){url("%s/%s", site, *path), "HEAD"}), 200, "");
        expect_pattern_body(RUN(gyre_http_get, client, url("%s/%s", site, *path)), FILE_BYTES, 0);
    }
    gyre_http_call part = {url("%s/small", site), .headers = &(gyre_http_pair){"Range", "bytes=2-4"},
                           .header_count = 1};
    ANSWERS(RUN(gyre_http_fetch, client, &part), 206, "all");
    expect_status(
        RUN(gyre_http_fetch, client, &(gyre_http_call){site, "POST", .body = upload, .body_bytes = sizeof upload}),
        413);
    expect_status(RUN(gyre_http_get, client, url("%s/missing", site)), 404);
}

Test(servers, nginx_answers_over_http_and_over_https_with_the_systems_authorities)
{
    unsigned plain, secure;
    program nginx = start_nginx(&plain, &secure);
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    try_nginx("http", plain, "");
    try_nginx("https", secure, "site.test");
    stop_program(&nginx, SIGKILL);
}

Test(servers, the_chain_and_the_host_name_are_checked_by_default)
{
    unsigned plain, secure;
    program nginx = start_nginx(&plain, &secure);
    FAILS(RUN(gyre_http_get, client, url("https://site.test:%u/small", secure)), -EKEYREJECTED, "certificate");
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    use_client((gyre_http_client_options){0});
    ANSWERS(RUN(gyre_http_get, client, url("https://SITE.test.:%u/small", secure)), 200, "small\n");
    FAILS(RUN(gyre_http_get, client, url("https://other.test:%u/small", secure)), -EKEYREJECTED, "mismatch");
    FAILS(RUN(gyre_http_get, client, url("https://127.0.0.1:%u/small", secure)), -EKEYREJECTED, "mismatch");
    ANSWERS(RUN(gyre_http_get, client, url("http://site.test:%u/small", plain)), 200, "small\n");
    FAILS(RUN(gyre_http_get, client, url("https://site.test:%u/small", plain)), -EPROTO, "does not speak TLS");
    stop_program(&nginx, SIGKILL);
}

Test(servers, a_damaged_file_of_authorities_is_named_as_the_cause)
{
    write_text_file("cut.pem", "-----BEGIN CERTIFICATE-----\nMIIB\n");
    OK(setenv("SSL_CERT_FILE", "cut.pem", true));
    FAILS(RUN(gyre_http_get, client, url("https://site.test:%u", port)), -EINVAL, "SSL_CERT_FILE");
}

Test(servers, openssl_answers_in_both_versions_to_a_client_with_its_own_authority)
{
    make_site();
    gyre_tls_context *tls = NULL;
    OK(gyre_tls_client_create(&(gyre_tls_options){.trust_file = "ca.pem"}, NULL, &tls));
    use_client((gyre_http_client_options){.tls = tls});
    for (const char *const *version = ARGS("-tls1_2", "-tls1_3"); *version; version++) {
        program server = start_server(
            ARGS("sh", "-c",
                 "exec openssl s_server -accept 127.0.0.1:0 -WWW -no_dhe -cert site.pem -key site.key $0 2>errors",
                 *version));
        const char *address = url("https://site.test:%u/large", gyre_address_port(&server.address));
        for (int i = 0; i < 2; i++)
            expect_pattern_body(RUN(gyre_http_get, client, address), FILE_BYTES, 0);
        stop_program(&server, SIGKILL);
    }
    close_client();
    gyre_tls_context_destroy(tls);
}

Test(servers, a_server_that_wants_a_client_certificate_is_named_as_the_cause)
{
    make_site();
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    program server =
        start_server(ARGS("sh", "-c",
                          "exec openssl s_server -accept 127.0.0.1:0 -WWW -no_dhe -cert site.pem -key site.key "
                          "-tls1_3 -Verify 1 2>errors"));
    const char *address = url("https://site.test:%u/small", gyre_address_port(&server.address));
    FAILS(RUN(gyre_http_get, client, address), -EPROTO, "certificate required");
    gyre_stream *stream = OPEN(address);
    FAILS(RUN(gyre_read, stream), -EPROTO, "certificate required");
    close_stream(stream);
    stop_program(&server, SIGKILL);
}

Test(servers, over_tls_a_body_with_no_length_needs_close_notify)
{
    make_site();
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    gyre_tls_context *tls = NULL;
    OK(gyre_tls_server_create(&(gyre_tls_options){.identity = {"site.pem", "site.key"}}, NULL, &tls));
    outcome pending = {0};
    START(&pending, url("https://site.test:%u", port));
    gyre_stream *transport = RUN(gyre_accept, listener).stream;
    int fd = gyre_stream_fd(transport);
    gyre_stream *peer = answer_with(RUN(gyre_tls_accept, tls, transport).stream, "HTTP/1.1 200 OK\r\n\r\nhalf");
    OK(shutdown(fd, SHUT_WR));
    FAILS(wait_for(&pending), -ECONNRESET, "ended before");
    close_stream(peer);
    gyre_tls_context_destroy(tls);
}

/* dnsmasq cannot pick a port, and the one that is free for TCP may be taken for UDP. */
static program start_dnsmasq(gyre_address *address)
{
    for (int tries = 0;; tries++) {
        IS(tries < 5, true);
        close(reserve_port(SOCK_STREAM, address));
        program dnsmasq = start_program(ARGS(
            "sh", "-c",
            url("PATH=$PATH:/usr/sbin exec dnsmasq --no-daemon -C /dev/null --no-resolv --no-hosts --bind-interfaces "
                "--listen-address=127.0.0.1 --local=/test/ --host-record=named.test,127.0.0.1 --port=%u 2>&1",
                gyre_address_port(address))));
        for (char line[512]; fgets(line, sizeof line, dnsmasq.output);)
            if (strstr(line, "started"))
                return dnsmasq;
        stop_program(&dnsmasq, 0);
    }
}

Test(servers, a_name_is_looked_up_in_dns)
{
    gyre_address address;
    program dnsmasq = start_dnsmasq(&address);
    gyre_resolver *resolver = NULL;
    OK(gyre_resolver_create(loop, &(gyre_resolver_options){"/dev/null", "/dev/null", &address, .server_count = 1},
                            &resolver));
    use_client((gyre_http_client_options){.resolver = resolver});
    outcome pending = {0};
    START(&pending, url("named.test:%u", port));
    answer_with(pick_up(), FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
    FAILS(RUN(gyre_http_get, client, url("unnamed.test:%u", port)), -ENXIO, "no host of that name");
    close_client();
    OK(gyre_resolver_destroy(resolver));
    stop_program(&dnsmasq, SIGKILL);
}
