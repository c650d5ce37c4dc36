/* The example websocket, with real clients and a real Redis. The clients' checks are in the scripts beside this file.
 */
#include "support/certificate.h"
#include "support/program.h"

#include <signal.h>

#define SCRIPT(name) SOURCE_FOLDER "/tests/tools/examples/" name
#define NODE "NODE_PATH=/usr/share/nodejs node"

SUITE(websocket);

static const char *const example = EXAMPLE("websocket");

static void need(const char *what, const char *check)
{
    if (access(example, X_OK) < 0)
        cr_skip_test("websocket is left out of this build");
    if (run_shell("%s", check).status != 0)
        cr_skip_test("%s is missing", what);
}

static void expect_success(transcript run)
{
    cr_assert_eq(run.status, 0, "%s%s", run.output, run.errors);
}

/* The script starts and stops the servers itself. */
static void run_python(const char *arguments)
{
    need("Python's websockets (python3-websockets)", "/usr/bin/python3 -c 'import websockets'");
    expect_success(run_shell("/usr/bin/python3 -B '%s' '%s' %s", SCRIPT("websocket_checks.py"), example, arguments));
}

Test(websocket, pythons_websockets_gets_echoes)
{
    run_python("echo");
}

Test(websocket, the_room_reaches_sockets_and_event_streams_on_all_cores_in_order)
{
    run_python("room");
}

Test(websocket, a_member_that_never_reads_is_dropped_and_delays_no_one)
{
    run_python("stalled");
}

Test(websocket, ten_thousand_members_get_every_message_while_one_never_reads)
{
    need("a limit of 12,000 descriptors", "ulimit -n 12000");
    run_python("crowd");
}

Test(websocket, a_stop_closes_sockets_with_1001_and_ends_event_streams_cleanly)
{
    need("curl with HTTP/2", "curl --version | grep -q HTTP2");
    run_python("stop");
}

Test(websocket, two_servers_share_a_room_through_redis_and_its_restart)
{
    need("redis-server or hiredis", "command -v redis-server && pkg-config hiredis");
    run_python("redis");
}

Test(websocket, a_burst_waits_for_redis)
{
    need("redis-server or hiredis", "command -v redis-server && pkg-config hiredis");
    run_python("burst");
}

Test(websocket, nodes_ws_gets_echoes_and_joins_the_room)
{
    need("Node's ws (node-ws)", NODE " -e 'require(\"ws\")'");
    program server = start_server(ARGS(example, "--port", "0", "--threads", "2"));
    expect_success(
        run_shell(NODE " '%s' ws://127.0.0.1:%u", SCRIPT("websocket_checks.js"), gyre_address_port(&server.address)));
    OK(stop_program(&server, SIGTERM));
}

Test(websocket, nodes_ws_does_the_same_over_tls)
{
    need("Node's ws (node-ws)", NODE " -e 'require(\"ws\")'");
    make_loopback_certificate();
    program server = start_server(ARGS(example, "--port", "0", "--threads", "2", "--tls-cert", "loopback.pem"));
    expect_success(run_shell("NODE_EXTRA_CA_CERTS=loopback.pem " NODE " '%s' wss://127.0.0.1:%u",
                             SCRIPT("websocket_checks.js"), gyre_address_port(&server.address)));
    OK(stop_program(&server, SIGTERM));
}

Test(websocket, echoes_and_the_room_work_over_tls)
{
    make_loopback_certificate();
    run_python("echo loopback.pem");
    run_python("room loopback.pem");
}

Test(websocket, over_tls_a_stalled_member_is_dropped_and_a_stop_is_clean)
{
    need("curl with HTTP/2", "curl --version | grep -q HTTP2");
    make_loopback_certificate();
    run_python("stalled loopback.pem");
    run_python("stop loopback.pem");
}

Test(websocket, a_bad_redis_url_gets_one_line)
{
    need("sh", "true");
    transcript run = run_program(ARGS(example, "--port", "0", "--redis", "http://127.0.0.1"));
    IS(run.status, 2);
    cr_assert(strstr(run.errors, "--redis") && strchr(run.errors, '\n') == strrchr(run.errors, '\n'), "%s", run.errors);
}
