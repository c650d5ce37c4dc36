/* nginx, h2o and Node, in both versions, with TLS and without. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <signal.h>

TestSuite(peers, .init = script_begin_with_http2, .fini = script_end, .timeout = 120);

/* HTTP/1.1 and HTTP/2 in clear text, and both over TLS. */
static unsigned ports[3];
static int reserved[3];

static void reserve_ports(void)
{
    make_site();
    OK(setenv("SSL_CERT_FILE", "ca.pem", true));
    for (int i = 0; i < 3; i++) {
        gyre_address address;
        reserved[i] = reserve_port(SOCK_STREAM, &address);
        ports[i] = gyre_address_port(&address);
    }
}

static program start_peer(const char *command)
{
    program peer = start_program(ARGS("sh", "-c", command));
    for (int i = 0, tries = 0; i < 3; i++) {
        gyre_address address = loopback((uint16_t)ports[i]);
        gyre_result connected;
        for (; (connected = RUN(gyre_connect, loop, &address)).status < 0; usleep(10000))
            IS(++tries < 6000, true);
        gyre_result_release(&connected);
        close(reserved[i]);
    }
    return peer;
}

static void download(const char *site, gyre_http_protocol asked, gyre_http_protocol expected)
{
    static outcome pending[150];
    gyre_stream *stream = OPEN(url("%s/large", site), .protocol = asked);
    IS(head_of(stream)->protocol, expected);
    SAME(head_of(stream)->reason, "OK");
    for (int i = 0; i < 150; i++)
        START(&pending[i], url("%s/small", site), .protocol = asked);
    for (int i = 0; i < 150; i++)
        ANSWERS(wait_for(&pending[i]), 200, "small\n");
    expect_pattern_from(stream, FILE_BYTES, 0);
    expect_end(stream);
    OK(close_stream(stream));
    START(pending, url("%s/large", site), "HEAD", .protocol = asked);
    ANSWERS(wait_for(pending), 200, "");
    START(pending, url("%s/large", site), .decompress = true, .protocol = asked);
    expect_pattern_body(wait_for(pending), FILE_BYTES, 0);
}

static void in_every_way(void (*ask)(const char *site, gyre_http_protocol asked, gyre_http_protocol expected))
{
    use_client((gyre_http_client_options){.connection_limit = 4});
    for (int i = 0; i < 4; i++) {
        char site[64];
        snprintf(site, sizeof site, "http%s://site.test:%u", i < 2 ? "" : "s", ports[i < 2 ? i : 2]);
        ask(site, (gyre_http_protocol[]){GYRE_HTTP_ANY, GYRE_HTTP_2, GYRE_HTTP_1, GYRE_HTTP_ANY}[i],
            i % 2 ? GYRE_HTTP_2 : GYRE_HTTP_1);
    }
}

/* It sends GOAWAY after every 70 requests. */
Test(peers, nginx)
{
    reserve_ports();
    write_text_file(
        "nginx.conf",
        url("daemon off; master_process off; pid pid; events {} http { access_log off; client_body_temp_path t; "
            "proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; keepalive_requests 70; "
            "gzip on; gzip_types *; server { listen 127.0.0.1:%u; listen 127.0.0.1:%u http2; listen 127.0.0.1:%u ssl "
            "http2; "
            "ssl_certificate site.pem; ssl_certificate_key site.key; root .; } }",
            ports[0], ports[1], ports[2]));
    program nginx = start_peer("PATH=$PATH:/usr/sbin exec nginx -p \"$PWD\" -c nginx.conf -e errors");
    in_every_way(download);
    stop_program(&nginx, SIGKILL);
}

static void expect_every_post_answered(const char *limit)
{
    static outcome pending[500];
    reserve_ports();
    write_text_file("nginx.conf",
                    url("daemon off; master_process off; pid pid; events {} http { access_log off; "
                        "client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; "
                        "scgi_temp_path t; %s; server { listen 127.0.0.1:%u http2; listen 127.0.0.1:%u; "
                        "listen 127.0.0.1:%u; return 200 fine; } }",
                        limit, ports[0], ports[1], ports[2]));
    program nginx = start_peer("PATH=$PATH:/usr/sbin exec nginx -p \"$PWD\" -c nginx.conf -e errors");
    for (int i = 0; i < 500; i++)
        START(&pending[i], url("http://site.test:%u/", ports[0]), "POST", .body = "a", .body_bytes = 1,
              .protocol = GYRE_HTTP_2);
    for (int i = 0; i < 500; i++)
        ANSWERS(wait_for(&pending[i]), 200, "fine");
    stop_program(&nginx, SIGKILL);
}

Test(peers, no_request_is_lost_to_a_server_that_takes_few_at_once)
{
    expect_every_post_answered("http2_max_concurrent_streams 2");
}

Test(peers, no_request_is_lost_to_a_server_that_takes_few_on_each_connection)
{
    expect_every_post_answered("keepalive_requests 5");
}

Test(peers, h2o)
{
    reserve_ports();
    write_text_file("h2o.conf",
                    url("%s\nnum-threads: 1\nlisten: {host: 127.0.0.1, port: %u}\nlisten: {host: 127.0.0.1, port: %u}\n"
                        "listen: {host: 127.0.0.1, port: %u, ssl: {certificate-file: site.pem, key-file: site.key, "
                        "ocsp-update-interval: 0, neverbleed: OFF}}\nhosts: {default: {paths: {/: {file.dir: .}}}}\n",
                        getuid() == 0 ? "user: root" : "", ports[0], ports[1], ports[2]));
    program h2o = start_peer("exec h2o -c h2o.conf 2>errors");
    in_every_way(download);
    stop_program(&h2o, SIGKILL);
}

static void echo_with_trailers(const char *site, gyre_http_protocol asked, gyre_http_protocol expected)
{
    static char body[FILE_BYTES];
    fill_pattern(body, sizeof body, 0);
    download(site, asked, expected);
    gyre_stream *stream = OPEN(site, "POST", .body_bytes = GYRE_HTTP_UNKNOWN_SIZE, .protocol = asked);
    say(stream, "ping");
    expect_text(stream, "ping");
    OK(gyre_write(stream, body, sizeof body, NULL, NULL, NULL));
    OK(gyre_http_stream_add_trailer(stream, "Sum", "12"));
    OK(gyre_shutdown(stream, NULL, NULL, NULL));
    expect_pattern_from(stream, sizeof body, 0);
    expect_end(stream);
    IS(head_of(stream)->trailer_count, 1);
    SAME(head_of(stream)->trailers[0].value, "12");
    OK(close_stream(stream));
}

Test(peers, node)
{
    reserve_ports();
    write_text_file("server.js",
                    url("const [fs, http, http2] = ['fs', 'http', 'http2'].map(require);"
                        "function serve(request, response) {"
                        "  if (request.method != 'POST') return response.end(fs.readFileSync('.' + request.url));"
                        "  request.on('end', () => { response.addTrailers(request.trailers); response.end(); });"
                        "  request.pipe(response, {end: false});"
                        "}"
                        "const tls = {key: fs.readFileSync('site.key'), cert: fs.readFileSync('site.pem'), allowHTTP1: "
                        "true, maxSessionMemory: 100};"
                        "http.createServer(serve).listen(%u, '127.0.0.1');"
                        "http2.createServer(tls, serve).listen(%u, '127.0.0.1');"
                        "http2.createSecureServer(tls, serve).listen(%u, '127.0.0.1');",
                        ports[0], ports[1], ports[2]));
    program node = start_peer("exec node server.js");
    in_every_way(echo_with_trailers);
    stop_program(&node, SIGKILL);
}
