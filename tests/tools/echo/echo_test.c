#include "support/net.h"
#include "support/program.h"

#include <signal.h>
#include <stdlib.h>

#define ECHO(...) ARGS((TOOL("gyre-echo")), __VA_ARGS__)

SUITE(echo);

static gyre_stream *connect_to(const program *echo)
{
    gyre_result connected = RUN(gyre_connect, loop, &echo->address);
    OK(connected.status);
    return connected.stream;
}

static void expect_echo(const program *echo, size_t size)
{
    gyre_stream *client = connect_to(echo);
    char *data = malloc(size);
    fill_pattern(data, size, 0);
    OK(gyre_write(client, data, size, NULL, NULL, NULL));
    free(data);
    OK(gyre_shutdown(client, NULL, NULL, NULL));
    expect_pattern_from(client, size, 0);
    expect_end(client);
    OK(close_stream(client));
}

static void expect_failure(const char *const *argv, int status, const char *words)
{
    transcript run = run_program(argv);
    IS(run.status, status);
    cr_assert_str_empty(run.output);
    cr_assert(strstr(run.errors, words) && strchr(run.errors, '\n') == run.errors + strlen(run.errors) - 1, "%s",
              run.errors);
}

static char *port_of(const program *echo)
{
    static char text[8];
    snprintf(text, sizeof text, "%u", gyre_address_port(&echo->address));
    return text;
}

Test(echo, tcp_returns_every_byte_on_loopback_by_default)
{
    program echo = start_server(ECHO("--port", "0"));
    IS(ntohl(echo.address.ipv4.sin_addr.s_addr), INADDR_LOOPBACK);
    expect_echo(&echo, 1);
    expect_echo(&echo, 10 << 20);
    OK(stop_program(&echo, SIGTERM));
}

Test(echo, clients_on_several_loops_get_their_own_bytes)
{
    program echo = start_server(ECHO("--bind", "::1", "--port=0", "--threads", "3", "--pin", "--no-spin"));
    IS(echo.address.any.sa_family, AF_INET6);
    gyre_stream *clients[50];
    for (int i = 0; i < 50; i++) {
        char data[5000];
        fill_pattern(data, sizeof data, i);
        clients[i] = connect_to(&echo);
        OK(gyre_write(clients[i], data, sizeof data, NULL, NULL, NULL));
    }
    for (int i = 0; i < 50; i++) {
        expect_pattern_from(clients[i], 5000, i);
        OK(close_stream(clients[i]));
    }
    cr_assert_str_eq(run_shell("cat /proc/%d/task/*/comm | grep -cE 'gyre-(echo|loop)'", echo.pid).output, "3\n");
    OK(stop_program(&echo, SIGTERM));
}

Test(echo, a_signal_closes_idle_connections_and_frees_the_port)
{
    for (const int *signal = (const int[]){SIGINT, SIGTERM, 0}; *signal; signal++) {
        program echo = start_server(ECHO("--port", "0", "--grace", "600"));
        gyre_stream *client = connect_to(&echo);
        OK(gyre_write(client, "hi", 2, NULL, NULL, NULL));
        expect_text(client, "hi");
        OK(kill(echo.pid, *signal));
        expect_end(client);
        OK(close_stream(client));
        OK(stop_program(&echo, 0));
        echo = start_server(ECHO("--port", port_of(&echo)));
        expect_echo(&echo, 10);
        OK(stop_program(&echo, *signal));
    }
}

Test(echo, a_client_that_never_reads_holds_up_neither_others_nor_the_exit)
{
    program echo = start_server(ECHO("--port", "0", "--threads", "1", "--grace", "1"));
    int hoarder = connect_plainly(&echo.address);
    static char data[65536];
    size_t taken = 0;
    for (int refusals = 0; refusals < 20 && taken < 1 << 28;) {
        ssize_t count = send(hoarder, data, sizeof data, MSG_DONTWAIT);
        taken += count > 0 ? count : 0;
        refusals = count > 0 ? 0 : refusals + 1;
        if (refusals)
            usleep(5000);
    }
    cr_assert_lt(taken, 1 << 28);
    expect_echo(&echo, 100);
    OK(stop_program(&echo, SIGTERM));
    close(hoarder);
}

Test(echo, a_second_server_on_the_port_is_refused)
{
    program tcp = start_server(ECHO("--port", "0", "--threads", "2"));
    expect_failure(ECHO("--port", port_of(&tcp), "--threads", "2"), 1, "Address already in use");
    OK(stop_program(&tcp, SIGTERM));
    program udp = start_server(ECHO("--udp", "--port", "0", "--threads", "2"));
    expect_failure(ECHO("--udp", "--port", port_of(&udp), "--threads", "2"), 1, "Address already in use");
    IS(stop_program(&udp, SIGKILL), 128 + SIGKILL);
    udp = start_server(ECHO("--udp", "--port", port_of(&udp)));
    OK(stop_program(&udp, SIGINT));
}

Test(echo, help_and_version_succeed)
{
    transcript help = run_program(ECHO("--help"));
    OK(help.status);
    for (const char *const *flag = ARGS("--bind ADDR", "--port N", "--threads N", "--udp", "--unix PATH"); *flag;
         flag++)
        cr_assert_not_null(strstr(help.output, *flag), "%s", *flag);
    transcript version = run_program(ECHO("--version"));
    OK(version.status);
    cr_assert_str_eq(version.output, "gyre-echo " GYRE_VERSION "\n");
}

Test(echo, a_bad_argument_gets_one_line_and_status_2)
{
    char long_path[200] = "";
    memset(long_path, 'a', 108);
    expect_failure(ECHO("--port", "65536"), 2, "--port");
    expect_failure(ECHO("--port", "8\n0"), 2, "--port");
    expect_failure(ECHO("--port"), 2, "needs a value");
    expect_failure(ECHO("--threads", "0"), 2, "--threads");
    expect_failure(ECHO("--bind", "nowhere"), 2, "--bind");
    expect_failure(ECHO("--colour"), 2, "--colour");
    expect_failure(ECHO("stray"), 2, "stray");
    expect_failure(ECHO("--udp=yes"), 2, "takes no value");
    expect_failure(ECHO("--udp", "--unix", "socket"), 2, "together");
    expect_failure(ECHO("--unix", ""), 2, "--unix");
    expect_failure(ECHO("--unix", long_path), 2, "107 bytes");
}

static void expect_datagrams_back(int client)
{
    static const size_t sizes[] = {1200, 1200, 1200, 0, 0, 7, 1200, 65507};
    static char data[65536];
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        fill_pattern(data, sizes[i], i);
        IS(send(client, data, sizes[i], 0), sizes[i]);
    }
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        IS(recv(client, data, sizeof data, 0), sizes[i]);
        expect_pattern(data, sizes[i], i);
    }
}

/* The kernel spreads clients by their ports, so this many reach every socket. */
Test(echo, udp_returns_each_datagram_from_a_socket_per_loop)
{
    program echo = start_server(ECHO("--udp", "--port", "0", "--threads", "3"));
    unsigned port = gyre_address_port(&echo.address);
    cr_assert_str_eq(
        run_shell("awk '$2 == \"0100007F:%04X\" { print $10 }' /proc/net/udp | sort -u | wc -l", port).output, "3\n");
    for (int i = 0; i < 40; i++) {
        int client = socket(AF_INET, SOCK_DGRAM, 0);
        OK(connect(client, &echo.address.any, echo.address.size));
        expect_datagrams_back(client);
        close(client);
    }
    OK(stop_program(&echo, SIGTERM));
}

Test(echo, unix_removes_its_socket_at_exit)
{
    program echo = start_server(ECHO("--unix", "söcket", "--threads", "2"));
    expect_echo(&echo, 1 << 20);
    OK(stop_program(&echo, SIGTERM));
    IS(access("söcket", F_OK), -1);
}

Test(echo, unix_takes_an_abstract_name)
{
    char name[64];
    snprintf(name, sizeof name, "@gyre-echo-test-%d", getpid());
    write_text_file(name, "not the socket");
    program echo = start_server(ECHO("--unix", name));
    expect_echo(&echo, 100);
    expect_failure(ECHO("--unix", name), 1, "Address already in use");
    OK(stop_program(&echo, SIGTERM));
    OK(access(name, F_OK));
}

Test(echo, unix_replaces_a_stale_socket_but_not_a_live_one)
{
    program echo = start_server(ECHO("--unix", "socket"));
    expect_failure(ECHO("--unix", "socket"), 1, "Address already in use");
    expect_echo(&echo, 100);
    IS(stop_program(&echo, SIGKILL), 128 + SIGKILL);
    OK(access("socket", F_OK));
    echo = start_server(ECHO("--unix", "socket"));
    expect_echo(&echo, 100);
    OK(stop_program(&echo, SIGTERM));
}

Test(echo, unix_leaves_other_files_alone)
{
    write_text_file("file", "precious");
    OK(symlink("nowhere", "link"));
    OK(mkdir("folder", 0700));
    for (const char *const *name = ARGS("file", "link", "folder"); *name; name++)
        expect_failure(ECHO("--unix", *name), 1, "not a socket");
    expect_failure(ECHO("--unix", "missing/socket"), 1, "No such file");

    gyre_address address;
    OK(gyre_address_unix("datagrams", &address));
    int datagrams = socket(AF_UNIX, SOCK_DGRAM, 0);
    OK(bind(datagrams, &address.any, address.size));
    expect_failure(ECHO("--unix", "datagrams"), 1, "Address already in use");
    close(datagrams);
    cr_assert_str_eq(run_shell("cat file; ls").output, "preciousdatagrams\nfile\nfolder\nlink\n");
}

Test(echo, unix_does_not_remove_its_successor)
{
    program first = start_server(ECHO("--unix", "socket"));
    OK(unlink("socket"));
    program second = start_server(ECHO("--unix", "socket"));
    OK(stop_program(&first, SIGTERM));
    expect_echo(&second, 100);
    OK(stop_program(&second, SIGTERM));
}

Test(echo, with_few_descriptors_it_announces_itself_only_if_it_can_serve)
{
    /* LeakSanitizer needs descriptors of its own when the server exits. */
    OK(setenv("ASAN_OPTIONS", "detect_leaks=0", 1));
    for (int limit = 8;; limit++) {
        char command[512], line[256];
        snprintf(command, sizeof command, "exec 2>&1; ulimit -n %d && exec %s --port 0 --threads 2", limit,
                 TOOL("gyre-echo"));
        program echo = start_program(ARGS("sh", "-c", command));
        cr_assert_not_null(fgets(line, sizeof line, echo.output));
        if (strstr(line, "is listening")) {
            *strchr(line, '\n') = '\0';
            OK(gyre_address_parse(strrchr(line, ' ') + 1, 0, &echo.address));
            expect_echo(&echo, 100);
            OK(stop_program(&echo, SIGTERM));
            return;
        }
        IS(stop_program(&echo, 0), 1);
    }
}
