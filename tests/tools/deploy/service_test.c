/* The servers under a service manager. */
#include "tools/deploy/stage.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

STAGE(service);

Test(service, a_server_says_when_it_is_ready_and_when_it_stops)
{
    const char *const tools[] = {TOOL("gyre-echo"), TOOL("gyre-serve")};
    for (size_t i = 0; i < 2; i++) {
        program server = start_server(ARGS(tools[i], "--port", "0"));
        SAME(next_notice(), "READY=1");
        expect_no_notice();
        OK(stop_program(&server, SIGTERM));
        SAME(next_notice(), "STOPPING=1");
    }
}

Test(service, activation_serves_every_socket_and_so_does_a_successor)
{
    port one = hold_port();
    gyre_address other;
    char path[108];
    snprintf(path, sizeof path, "@gyre-test-site-%d", getpid());
    OK(gyre_address_unix(path, &other));
    program server =
        start_program(ARGS("env", "SYSTEMD_LOG_LEVEL=warning", "systemd-socket-activate", "-E", "NOTIFY_SOCKET", "-E",
                           "GYRE_DISABLE", "-l", path, "-l", one.text, TOOL("gyre-serve"), "site", "--threads", "2"));
    await_listener(&one.address);
    GIVES(fetch(&one.address, "/", ""), 200, PAGE);
    GIVES(fetch(&other, "/", ""), 200, PAGE);
    SAME(next_notice(), "READY=1");

    pid_t successor = replace(server.pid);
    OK(stop_program(&server, 0));
    GIVES(fetch(&one.address, "/", ""), 200, PAGE);
    GIVES(fetch(&other, "/", ""), 200, PAGE);
    OK(kill(successor, SIGTERM));
    OK(reap_successor(successor));
}

Test(service, activation_announces_the_inherited_address)
{
    port door = hold_port();
    program server = start_program(
        ARGS("env", "SYSTEMD_LOG_LEVEL=warning", "systemd-socket-activate", "-l", door.text, TOOL("gyre-echo")));
    await_listener(&door.address);
    gyre_stream *client = dial(&door.address);
    say(client, "anyone there?");
    expect_text(client, "anyone there?");
    close_stream(client);
    char line[160];
    cr_assert_not_null(fgets(line, sizeof line, server.output));
    HAS(line, door.text);
    OK(stop_program(&server, SIGTERM));
}

Test(service, what_is_no_listening_socket_is_refused_by_name)
{
    transcript run = run_shell("LISTEN_PID=$$ LISTEN_FDS=1 exec %s 3</dev/null", TOOL("gyre-echo"));
    IS(run.status, 1);
    HAS(run.errors, "cannot use inherited descriptor 3");
    run = run_shell("LISTEN_PID=$$ LISTEN_FDS=1 exec %s", TOOL("gyre-echo"));
    IS(run.status, 1);
    HAS(run.errors, "LISTEN_FDS");
    run = run_shell("GYRE_SUCCESSOR=1 exec %s", TOOL("gyre-echo"));
    IS(run.status, 1);
    HAS(run.errors, "GYRE_SUCCESSOR");
}

/* Starts gyre-echo with `count` copies of a socket, and its standard error in the file "errors". */
static pid_t activate_with_copies(int fd, int count)
{
    char script[512];
    snprintf(script, sizeof script, "LISTEN_PID=$$ LISTEN_FDS=%d exec '%s' --threads 1 >/dev/null 2>errors", count,
             TOOL("gyre-echo"));
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int source = fcntl(fd, F_DUPFD_CLOEXEC, GYRE_SERVICE_FIRST_FD + count);
    for (int i = 0; i < count; i++)
        dup2(source, GYRE_SERVICE_FIRST_FD + i);
    execl("/bin/sh", "sh", "-c", script, NULL);
    _exit(127);
}

Test(service, sockets_are_inherited_up_to_their_limit_and_refused_past_it)
{
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < 10000)
        cr_skip_test("needs 10,000 descriptors");
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10000, limit.rlim_max}));
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    int status = 0;
    pid_t pid = activate_with_copies(gyre_listener_fd(listener), 4096);
    IS(waitpid(pid, &status, 0), pid);
    IS(status, W_EXITCODE(1, 0));
    await_text("errors", "more than 4095");

    pid = activate_with_copies(gyre_listener_fd(listener), 4095);
    SAME(next_notice(), "READY=1");
    OK(kill(pid, SIGTERM));
    IS(waitpid(pid, &status, 0), pid);
    OK(status);
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(service, systemd_accepts_the_sample_units)
{
    transcript run = run_shell("for unit in gyre-serve.service gyre-serve.socket; do"
                               "  sed 's|/usr/local/bin|%s/bin|' '%s/tools/serve/'$unit >$unit; done;"
                               "systemd-analyze verify --man=no ./gyre-serve.service ./gyre-serve.socket",
                               BUILD_FOLDER, SOURCE_FOLDER);
    cr_assert(run.status == 0 && !strstr(run.errors, "gyre-serve"), "%s", run.errors);
}
