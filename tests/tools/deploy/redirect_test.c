/* The second port, which redirects to HTTPS. */
#include "tools/deploy/stage.h"

STAGE(redirect);

#define TLS "--tls-cert", "cert", "--tls-key", "key"

static void make_certificate(void)
{
    OK(run_shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test "
                 "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert")
           .status);
}

static const char *port_text(const port *which)
{
    return strrchr(which->text, ':') + 1;
}

static void expect_page_through(const char *address)
{
    SAME(run_shell("curl -fsSL --noproxy '*' --cacert cert http://%s/", address).output, PAGE);
}

Test(redirect, keeps_the_host_and_target_and_takes_nothing_else_from_a_request)
{
    make_certificate();
    port plain = hold_port();
    program server = start_server(SERVE("--port", "0", TLS, "--redirect-port", port_text(&plain)));
    static const char *const cases[][4] = {
        {"/a%2Fb%0d%0a?c=d", "Example.org:80", "Example.org", "/a%2Fb%0d%0a?c=d"},
        {"//other.test/\\x\xc3\xbc", "a", "a", "//other.test/%5Cx%C3%BC"},
        {"/", "[::1]:80", "[::1]", "/"},
        {"http://b:80?q", "a", "b", "/?q"},
        {"/", "a@other.test"},
        {"/", "a/path"},
        {"/", "a\\b"},
        {"/", "a:80@other.test"},
        {"/", "a%0d%0aX:1"},
        {"/", "[::1"},
        {"/", ":80"},
        {"/", ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[256] = "";
        snprintf(text, sizeof text, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", cases[i][0], cases[i][1]);
        reply answer = exchange(&plain.address, text);
        cr_assert_eq(answer.status, cases[i][2] ? 308 : 400, "%d for %s", answer.status, text);
        snprintf(text, sizeof text, "https://%s:%u%s", cases[i][2] ?: "", gyre_address_port(&server.address),
                 cases[i][3] ?: "");
        SAME(header_of(&answer, "Location"), cases[i][2] ? text : "");
    }
    expect_page_through(plain.text);
    OK(stop_program(&server, SIGTERM));
}

Test(redirect, a_picked_port_is_announced_and_stays_with_a_successor)
{
    make_certificate();
    program server = start_program(SERVE("--port", "0", TLS, "--redirect-port", "0"));
    char plain[64];
    IS(fscanf(server.output, "gyre-serve redirects from %63s and is listening on https://", plain), 1);
    SAME(next_notice(), "READY=1");
    expect_page_through(plain);
    pid_t successor = replace(server.pid);
    OK(stop_program(&server, 0));
    expect_page_through(plain);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

Test(redirect, an_inherited_socket_is_chosen_by_its_port)
{
    make_certificate();
    port secure = hold_port();
    port plain = hold_port();
    program server =
        start_program(ARGS("env", "SYSTEMD_LOG_LEVEL=warning", "systemd-socket-activate", "-l", secure.text, "-l",
                           plain.text, TOOL("gyre-serve"), "site", TLS, "--redirect-port", port_text(&plain)));
    await_listener(&plain.address);
    expect_page_through(plain.text);
    OK(stop_program(&server, SIGTERM));
}
