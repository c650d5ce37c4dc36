/* gyre-serve behind HAProxy. */
#include "tools/deploy/stage.h"

STAGE(balancer);

/* With no retries, the balancer hides no failure. */
static program start_haproxy(const port *front, const char *mode, const char *backend)
{
    char text[1024];
    snprintf(text, sizeof text,
             "global\n nbthread 1\n maxconn 100\n"
             "listen site\n mode %s\n bind %s\n retries 0\n"
             " timeout connect 60s\n timeout client 60s\n timeout server 60s\n timeout check 60s\n%s\n",
             mode, front->text, backend);
    write_text_file("haproxy.cfg", text);
    program balancer = start_program(ARGS("sh", "-c", "PATH=$PATH:/usr/sbin exec haproxy -db -f haproxy.cfg 2>events"));
    await_listener(&front->address);
    return balancer;
}

static program start_back_end(const port *where, const char *log)
{
    return start_server(
        SERVE("--bind", where->text, "--log", log, "--health", "/health", "--notice", "3", "--proxy-protocol"));
}

/* A second signal cuts the notice short. */
static void stop_at_once(program *server)
{
    OK(kill(server->pid, SIGINT));
    OK(stop_program(server, SIGTERM));
}

Test(balancer, a_back_end_is_drained_and_restarted_under_load_with_no_failed_request)
{
    port front = hold_port(), port_a = hold_port(), port_b = hold_port();
    program a = start_back_end(&port_a, "a.log");
    program b = start_back_end(&port_b, "b.log");
    char backend[512];
    snprintf(backend, sizeof backend,
             " balance roundrobin\n option httpchk GET /health\n default-server check inter 200ms fall 2 rise 1\n"
             " server a %s send-proxy\n server b %s send-proxy-v2",
             port_a.text, port_b.text);
    program balancer = start_haproxy(&front, "http", backend);
    program load = start_load(&front.address, "Connection: keep-alive");
    await_traffic("a.log");
    await_traffic("b.log");

    OK(stop_program(&a, SIGTERM));
    await_text("events", "site/a is DOWN, reason: Layer7 wrong status, code: 503");
    a = start_back_end(&port_a, "again.log");
    await_text("again.log", "\"GET / HTTP/1.1\" 200");
    end_load(&load);
    stop_program(&balancer, SIGTERM);
    stop_at_once(&a);
    stop_at_once(&b);
}

static void expect_real_client(const char *version, const char *scheme, const char *const *command)
{
    port front = hold_port();
    program server = start_server(command);
    char backend[256], text[GYRE_ADDRESS_TEXT_BYTES];
    snprintf(backend, sizeof backend, " server a %s %s", gyre_address_format(&server.address, text), version);
    program balancer = start_haproxy(&front, "tcp", backend);
    SAME(run_shell("curl -sSk --noproxy '*' --interface 127.0.0.9 %s://%s/", scheme, front.text).output, PAGE);
    stop_program(&balancer, SIGTERM);
    OK(stop_program(&server, SIGTERM));
    SAME(run_shell("cut -d ' ' -f 1 log").output, "127.0.0.9\n");
}

Test(balancer, the_log_shows_the_client_of_a_version_1_header)
{
    expect_real_client("send-proxy", "http", SERVE("--port", "0", "--log", "log", "--proxy-protocol"));
}

Test(balancer, a_version_2_header_comes_before_tls)
{
    OK(run_shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
                 "-keyout key.pem -out cert.pem")
           .status);
    expect_real_client(
        "send-proxy-v2", "https",
        SERVE("--port", "0", "--log", "log", "--proxy-protocol", "--tls-cert", "cert.pem", "--tls-key", "key.pem"));
}

#define CLAIM "PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n"
#define REQUEST "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

Test(balancer, a_header_is_not_believed_by_default)
{
    program server = start_server(SERVE("--port", "0", "--log", "log"));
    cr_assert_geq(exchange(&server.address, CLAIM REQUEST).status, 400);
    OK(stop_program(&server, SIGTERM));
    SAME(run_shell("cut -d ' ' -f 1 log").output, "127.0.0.1\n");
}

Test(balancer, a_connection_with_a_wrong_or_late_header_is_closed_unanswered)
{
    program server = start_server(SERVE("--port", "0", "--proxy-protocol", "--timeout", "1"));
    const char *const openings[] = {REQUEST, "PROXY TCP4 192."};
    for (size_t i = 0; i < 2; i++) {
        gyre_stream *client = dial(&server.address);
        uint64_t size = 0;
        say(client, "%s", openings[i]);
        read_to_end(client, &size);
        IS(size, 0);
        close_stream(client);
    }
    GIVES(exchange(&server.address, CLAIM REQUEST), 200, PAGE);
    GIVES(exchange(&server.address, "PROXY UNKNOWN\r\n" REQUEST), 200, PAGE);
    OK(stop_program(&server, SIGTERM));
}
