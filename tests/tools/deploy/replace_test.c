/* Replacing a running server, on SIGUSR2. */
#include "tools/deploy/stage.h"

#include <gyre/server.h>

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

STAGE(replace);

static void replace_thrice_under_load(const char *balance)
{
    program first = start_server(SERVE("--port", "0", "--balance", balance, "--log", "log"));
    SAME(next_notice(), "READY=1");
    program lasting = start_load(&first.address, "Connection: keep-alive");
    program brief = start_load(&first.address, "Connection: close");
    pid_t current = first.pid;
    for (int i = 0; i < 3; i++) {
        await_traffic("log");
        pid_t old = current;
        current = replace(old);
        OK(reap_successor(old));
    }
    await_traffic("log");
    end_load(&lasting);
    end_load(&brief);
    expect_no_notice();
    OK(kill(current, SIGTERM));
    OK(reap_successor(current));
    SAME(next_notice(), "STOPPING=1");
    fclose(first.output);
}

Test(replace, no_request_fails_with_a_socket_for_each_loop)
{
    replace_thrice_under_load("reuseport");
}

Test(replace, no_request_fails_with_connections_handed_over)
{
    replace_thrice_under_load("round-robin");
}

Test(replace, no_request_fails_in_a_storm_of_replacements_under_tls)
{
    OK(run_shell("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert").status);
    program first = start_server(SERVE("--port", "0", "--tls-cert", "cert", "--tls-key", "key", "--log", "log"));
    SAME(next_notice(), "READY=1");
    load_scheme = "https";
    program lasting = start_load(&first.address, "Connection: keep-alive");
    program brief = start_load(&first.address, "Connection: close");
    await_traffic("log");
    pid_t current = first.pid;
    for (int i = 0; i < 10; i++)
        current = replace(current);
    await_traffic("log");
    end_load(&lasting);
    end_load(&brief);
    OK(kill(current, SIGTERM));
    reap_all();
    fclose(first.output);
}

Test(replace, slow_clients_of_the_old_server_outlast_the_grace_period_until_a_signal_starts_it)
{
    write_pattern_file("site/large", 16 << 20);
    OK(run_shell("truncate -s 64M site/huge").status);
    program first = start_server(SERVE("--port", "0", "--grace", "1", "--balance", "round-robin"));
    SAME(next_notice(), "READY=1");
    gyre_stream *late = dial(&first.address);
    gyre_stream *download = dial(&first.address);
    gyre_stream *stalled = dial(&first.address);
    say(download, "GET /large HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(download).status, 200);
    say(stalled, "GET /huge HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(stalled).status, 200);

    pid_t successor = replace(first.pid);
    usleep(1500000);
    say(late, "GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear(late).status, 200);
    expect_pattern_from(download, 16 << 20, 0);
    OK(stop_program(&first, SIGTERM));
    close_stream(late);
    close_stream(download);
    close_stream(stalled);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

static int count_cpus_in_use(pid_t server)
{
    const char *masks =
        run_shell("cat /proc/%d/task/*/status | grep ^Cpus_allowed_list: | sort -u | grep -c ':.[0-9]*$'", server)
            .output;
    return (int)strtol(masks, NULL, 10);
}

Test(replace, a_successor_has_all_the_cpus_and_needs_no_reader_of_its_output)
{
    cpu_set_t cpus;
    OK(sched_getaffinity(0, sizeof cpus, &cpus));
    if (CPU_COUNT(&cpus) < 2)
        cr_skip_test("it needs two CPUs");
    program first = start_server(SERVE("--port", "0", "--pin"));
    SAME(next_notice(), "READY=1");
    IS(count_cpus_in_use(first.pid), 2);
    fclose(first.output);
    pid_t successor = replace(first.pid);
    OK(reap_successor(first.pid));
    IS(count_cpus_in_use(successor), 2);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

Test(replace, more_sockets_than_a_child_can_be_started_with_are_all_passed)
{
    struct rlimit locked;
    OK(getrlimit(RLIMIT_MEMLOCK, &locked));
    if (geteuid() != 0 && locked.rlim_cur < 32 << 20)
        cr_skip_test("140 rings may not fit in locked memory");
    program first = start_server(ARGS(TOOL("gyre-echo"), "--port", "0", "--threads", "70"));
    SAME(next_notice(), "READY=1");
    pid_t successor = replace(first.pid);
    OK(reap_successor(first.pid));
    SAME(
        run_shell("grep -c ': 0100007F:%04X 00000000:0000 0A' /proc/net/tcp", gyre_address_port(&first.address)).output,
        "70\n");
    gyre_stream *client = dial(&first.address);
    say(client, "still here");
    expect_text(client, "still here");
    close_stream(client);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
    fclose(first.output);
}

Test(replace, a_unix_sockets_file_stays_until_the_last_server_ends)
{
    program first = start_server(ARGS(TOOL("gyre-echo"), "--unix", "echo.sock"));
    SAME(next_notice(), "READY=1");
    pid_t successor = replace(first.pid);
    OK(stop_program(&first, 0));
    gyre_stream *client = dial(&first.address);
    say(client, "still here");
    expect_text(client, "still here");
    close_stream(client);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
    IS(access("echo.sock", F_OK), -1);
}

Test(replace, a_download_under_way_is_finished_and_health_stays_good)
{
    write_pattern_file("site/large", 16 << 20);
    program first = start_server(SERVE("--port", "0", "--health", "/health", "--notice", "1000", "--grace", "100"));
    SAME(next_notice(), "READY=1");
    gyre_stream *download = dial(&first.address);
    gyre_stream *checker = dial(&first.address);
    say(download, "GET /large HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(download).status, 200);
    say(checker, "GET /health HTTP/1.1\r\nHost: a\r\n\r\nGET /health HTTP/1.1\r\n");
    IS(hear(checker).status, 200);

    pid_t successor = replace(first.pid);
    say(checker, "Host: a\r\n\r\n");
    IS(hear(checker).status, 200);
    expect_pattern_from(download, 16 << 20, 0);
    close_stream(download);
    close_stream(checker);
    OK(stop_program(&first, 0)); /* A replaced server gives no notice. */
    OK(kill(successor, SIGINT));
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

/* The server is started through the name "server", where the test then puts its next version. */
static program start_upgradable(void)
{
    OK(symlink(TOOL("gyre-serve"), "server"));
    program server = start_server(ARGS("sh", "-c", "exec ./server site --port 0 2>errors"));
    SAME(next_notice(), "READY=1");
    OK(unlink("server"));
    return server;
}

static void install_script(const char *text)
{
    write_text_file("server", text);
    OK(chmod("server", 0755));
}

Test(replace, the_old_server_goes_on_when_the_new_one_cannot_start)
{
    program server = start_upgradable();
    OK(kill(server.pid, SIGUSR2));
    await_text("errors", "not replaced, serving on: cannot run ./server: No such file");
    GIVES(fetch(&server.address, "/", ""), 200, PAGE);

    install_script("#!/bin/sh\nexec " TOOL("gyre-serve") " no-such-folder\n");
    OK(kill(server.pid, SIGUSR2));
    await_text("errors", "not replaced, serving on: the new process ended with status 2");
    await_text("errors", "no-such-folder");
    GIVES(fetch(&server.address, "/", ""), 200, PAGE);

    install_script("#!/bin/sh\nexec " TOOL("gyre-serve") " \"$@\" --health /new\n");
    pid_t successor = replace(server.pid);
    OK(stop_program(&server, 0));
    IS(fetch(&server.address, "/new", "").status, 200);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

static void close_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg, (void)core;
    gyre_stream_close(client, NULL, NULL);
}

static int serve_with_edited_arguments(void)
{
    char hosts[] = "a,b";
    char *argv[] = {"./server", "site", "--port", "0", "--hosts", hosts, NULL};
    const char *operand = NULL, *list = NULL;
    const gyre_flag flags[] = {{"hosts", "LIST", "names", .text = &list}, {0}};
    gyre_command command = {.flags = flags, .operand_name = "DIR", .operand = &operand};
    gyre_server *server = gyre_server_create(&command, 0, 6, argv);
    hosts[1] = '\0';
    gyre_server_listen(server, close_client, NULL);
    gyre_service_notify("READY=1");
    return gyre_server_run(server, NULL, NULL, NULL);
}

Test(replace, a_successor_gets_the_original_command_line)
{
    install_script("#!/bin/sh\necho \"$@\" end >arguments\n");
    pid_t server = fork();
    if (server == 0)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) ?: serve_with_edited_arguments());
    SAME(next_notice(), "READY=1");
    OK(kill(server, SIGUSR2));
    await_text("arguments", "end");
    OK(kill(server, SIGTERM));
    OK(reap_successor(server));
    SAME(run_shell("cat arguments").output, "site --port 0 --hosts a,b end\n");
}

/* A lease makes the exec wait, as a hung file system would. */
Test(replace, the_old_server_answers_while_the_new_program_is_being_opened)
{
    program server = start_upgradable();
    install_script("#!/bin/sh\nexit 3\n");
    int script = open("server", O_RDONLY | O_CLOEXEC);
    signal(SIGIO, SIG_IGN);
    if (fcntl(script, F_SETLEASE, F_WRLCK) < 0)
        cr_skip_test("this file system has no leases");
    OK(kill(server.pid, SIGUSR2));
    while (fcntl(script, F_GETLEASE) == F_WRLCK)
        usleep(1000);
    GIVES(fetch(&server.address, "/", ""), 200, PAGE);
    OK(run_shell("test ! -s errors").status);
    OK(close(script));
    await_text("errors", "the new process ended with status 3");
    OK(stop_program(&server, SIGTERM));
}

Test(replace, stopping_the_old_server_stops_a_new_one_that_is_still_starting)
{
    program server = start_upgradable();
    install_script("#!/bin/sh\ntrap 'echo stopped >>state; exit' TERM; echo started >state\n"
                   "for i in $(seq 600); do sleep 0.1; done\n");
    OK(kill(server.pid, SIGUSR2));
    await_text("state", "started");
    OK(kill(server.pid, SIGUSR2));
    await_text("errors", "SIGUSR2 is ignored: a new process is starting already");
    OK(stop_program(&server, SIGTERM));
    await_text("state", "stopped");
    SAME(next_notice(), "STOPPING=1");
}
