/* The command line, the log and the signals. */
#include "tools/serve/served.h"

#include <stdlib.h>

SERVE_SUITE(command);

static void expect_bad_argument(const char *const *argv, const char *words)
{
    transcript run = run_program(argv);
    IS(run.status, 2);
    SAME(run.output, "");
    cr_assert_not_null(strstr(run.errors, words), "%s", run.errors);
    SAME(strchr(run.errors, '\n'), "\n");
}

Test(command, a_bad_argument_gets_one_line_that_names_the_cause)
{
    expect_bad_argument(ARGS((TOOL("gyre-serve")), "none", "--port", "0"), "'none': No such file");
    expect_bad_argument(ARGS((TOOL("gyre-serve")), "www/f", "--port", "0"), "'www/f': Not a directory");
    expect_bad_argument(ARGS(SERVE_ARGS, "--log", "none/log"), "'none/log': No such file");
    expect_bad_argument(ARGS(SERVE_ARGS, "--cache-control", "a\nb"), "--cache-control");
    expect_bad_argument(ARGS(SERVE_ARGS, "--cache", "lots"), "--cache");
    expect_bad_argument(ARGS(SERVE_ARGS, "--lsit"), "--lsit");
    expect_bad_argument(ARGS(SERVE_ARGS, "--header", "A: b", "--header", "C: d\r\nE: f"), "'C: d\\x0D\\x0AE: f'");
    expect_bad_argument(ARGS(SERVE_ARGS, "--header", "Content-Length: 1"), "--header");
    expect_bad_argument(ARGS(SERVE_ARGS, "--header", "no colon"), "--header");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "d/"), "--fallback");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "none.html"), "'www/none.html': No such file");
    expect_bad_argument(ARGS(SERVE_ARGS, "--redirect-port", "0"), "needs --tls-cert");
    cr_assert_not_null(strstr(SHELL(TOOL("gyre-serve") " --help").output, "--tls-cert"));
}

Test(command, with_few_descriptors_it_serves_or_fails_and_names_the_cause)
{
    /* LeakSanitizer needs descriptors of its own when the server exits. */
    OK(setenv("ASAN_OPTIONS", "detect_leaks=0", 1));
    for (int limit = 8;; limit++) {
        char command[512];
        snprintf(command, sizeof command,
                 "exec 2>&1; ulimit -n %d && exec %s www --port 0 --threads 2 --log log --fallback f", limit,
                 TOOL("gyre-serve"));
        program child = start_program(ARGS("sh", "-c", command));
        char line[256];
        cr_assert_not_null(fgets(line, sizeof line, child.output));
        if (strstr(line, "is listening")) {
            gyre_address address;
            *strchr(line, '\n') = '\0';
            OK(gyre_address_parse(strstr(line, "//") + 2, 0, &address));
            for (int i = 0; i < 20; i++)
                GIVES(fetch(&address, "/f", ""), 200, "0123456789");
            OK(stop_program(&child, SIGTERM));
            return;
        }
        cr_assert(strstr(line, "ulimit -n") || strstr(line, "Too many open files"), "%s", line);
        IS(stop_program(&child, 0), 1);
    }
}

Test(command, a_fallback_is_refused_unless_it_can_be_served)
{
    SHELL("printf out >outside && ln -s ../outside www/link && mkfifo www/pipe");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "d"), "'www/d': Is a directory");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "pipe"), "'www/pipe': Not a regular file");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "../outside"), "leaves DIR");
    expect_bad_argument(ARGS(SERVE_ARGS, "--fallback", "link"), "--follow-links");
    START("--fallback", "/link", "--follow-links");
    GIVES(fetch(&served.address, "/page", ""), 200, "out");
}

Test(command, by_default_it_serves_the_working_folder_on_loopback_and_gives_little_away)
{
    SHELL("touch outside www/.env && ln -s ../outside www/link");
    served_start(ARGS("sh", "-c", "cd www && exec " TOOL("gyre-serve") " --port 0"));
    IS(ntohl(served.address.ipv4.sin_addr.s_addr), INADDR_LOOPBACK);
    GIVES(fetch(&served.address, "/f", ""), 200, "0123456789");
    IS(fetch(&served.address, "/", "").status, 404);
    IS(fetch(&served.address, "/.env", "").status, 404);
    IS(fetch(&served.address, "/link", "").status, 404);
}

Test(command, flags_reach_the_handler_and_the_server)
{
    SHELL("touch outside www/.env www/f.gz && ln -s ../outside www/link");
    START("--list", "--hidden", "--follow-links", "--no-precompressed", "--no-compress", "--cache", "0",
          "--cache-control", "no-store", "--idle", "1");
    IS(fetch(&served.address, "/", "").status, 200);
    IS(fetch(&served.address, "/.env", "").status, 200);
    IS(fetch(&served.address, "/link", "").status, 200);
    gyre_stream *client = dial(&served.address);
    say(client, "GET /f HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n");
    reply answer = hear(client);
    SAME(answer.body, "0123456789");
    SAME(header_of(&answer, "Cache-Control"), "no-store");
    SAME(header_of(&answer, "Vary"), "");
    gyre_result end = RUN_WITH(deadline_in(30 * GYRE_SECOND), gyre_read, client);
    cr_assert(end.status == 0 && end.count == 0);
    OK(close_stream(client));
}

static void stop(int signal)
{
    OK(stop_program(&served, signal));
    served.pid = 0;
}

Test(command, the_log_is_in_the_combined_format_and_keeps_a_clients_text_harmless)
{
    START("--log", "log", "--threads", "1");
    fetch(&served.address, "/f?\"\xc3\xbc", "Referer: a\\b\r\nUser-Agent: x\"\ty\r\n");
    exchange(&served.address, "HEAD /f HTTP/1.0\r\n\r\n");
    exchange(&served.address, "\x1b[2J");
    stop(SIGTERM);
    SAME(SHELL("sed -E 's|\\[[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}(:[0-9]{2}){3} [-+][0-9]{4}\\]|[]|' log").output,
         "127.0.0.1 - - [] \"GET /f?\\x22\\xC3\\xBC HTTP/1.1\" 200 10 \"a\\x5Cb\" \"x\\x22\\x09y\"\n"
         "127.0.0.1 - - [] \"HEAD /f HTTP/1.0\" 200 0 \"-\" \"-\"\n"
         "127.0.0.1 - - [] \"-\" 400 16 \"-\" \"-\"\n");
}

enum {
    LONG_LINES = 300
};

static void cause_long_lines(const gyre_address *address)
{
    static char agent[7000];
    memset(agent, 'a', sizeof agent - 1);
    for (int i = 0; i < LONG_LINES; i++)
        IS(fetch(address, "/f", "User-Agent: %s\r\n", agent).status, 200);
}

Test(command, lines_of_several_loops_stay_whole_in_a_pipe_that_fills)
{
    program server = start_server(ARGS(SERVE_ARGS, "--log", "-", "--threads", "3", "--balance", "round-robin"));
    cause_long_lines(&server.address);
    static char line[16384];
    size_t first_size = 0;
    for (int i = 0; i < LONG_LINES; i++) {
        IS(fgets(line, sizeof line, server.output) != NULL, true);
        first_size = first_size ? first_size : strlen(line);
        IS(strlen(line), first_size);
    }
    OK(stop_program(&server, SIGTERM));
}

Test(command, sighup_reopens_the_log_and_no_line_is_lost_or_torn)
{
    START("--log", "log", "--threads", "3");
    int sent = 0;
    for (; sent < 50; sent++)
        fetch(&served.address, "/f", "");
    OK(rename("log", "old"));
    OK(kill(served.pid, SIGHUP));
    while (run_shell("ls -l /proc/%d/fd | grep -q '/old$'", served.pid).status == 0)
        sent += fetch(&served.address, "/f", "").status == 200;
    for (int i = 0; i < 50; i++, sent++)
        fetch(&served.address, "/large", "Range: bytes=0-9\r\n");
    stop(SIGINT);
    SAME(SHELL("grep -c /large log").output, "50\n");
    SHELL("test $(cat old log | grep -c '^127.0.0.1 .* 10 \"-\" \"-\"$') = %d", sent);
}

Test(command, a_log_that_cannot_be_written_is_reported_once_and_costs_no_answer)
{
    served_start(ARGS("sh", "-c", "exec " TOOL("gyre-serve") " www --port 0 --threads 1 --log /dev/full 2>errors"));
    for (int i = 0; i < 20; i++)
        IS(fetch(&served.address, "/f", "").status, 200);
    stop(SIGTERM);
    SAME(SHELL("cat errors").output, "gyre-serve: /dev/full: log lines are being lost: No space left on device\n"
                                     "gyre-serve: /dev/full: 20 log lines were lost\n");
}

Test(command, lines_that_a_stalled_reader_never_takes_are_counted_and_none_is_torn)
{
    program server = start_server(
        ARGS("sh", "-c", "exec " TOOL("gyre-serve") " www --port 0 --threads 2 --grace 1 --log - 2>errors"));
    static char line[2048];
    memset(line, 'a', 1000);
    for (int i = 0; i < LONG_LINES; i++)
        IS(fetch(&server.address, "/f", "User-Agent: %s\r\n", line).status, 200);
    FILE *output = fdopen(dup(fileno(server.output)), "r");
    OK(stop_program(&server, SIGTERM));
    int written = 0;
    for (; fgets(line, sizeof line, output); written++)
        SAME(line + strlen(line) - 3, "a\"\n");
    fclose(output);
    SHELL("cat errors; grep -qx 'gyre-serve: -: %d log lines were lost' errors", LONG_LINES - written);
}

Test(command, a_line_that_a_full_disk_cut_short_does_not_run_into_the_next)
{
    served_start(ARGS("sh", "-c",
                      "trap '' XFSZ; exec prlimit --fsize=1000:unlimited " TOOL(
                          "gyre-serve") " www --port 0 --threads 1 --log log 2>errors"));
    while (run_shell("grep -q 'being lost' errors").status != 0)
        IS(fetch(&served.address, "/f", "User-Agent: %0300d\r\n", 0).status, 200);
    SHELL("prlimit --pid %d --fsize=unlimited", served.pid);
    IS(fetch(&served.address, "/f?last", "").status, 200);
    stop(SIGTERM);
    SHELL("grep -q last log && ! grep 'GET.*GET' log && grep -Eq '(line was|lines were) lost' errors");
}

Test(command, sighup_does_not_end_a_server_that_has_no_log)
{
    START();
    OK(kill(served.pid, SIGHUP));
    IS(fetch(&served.address, "/f", "").status, 200);
    stop(SIGTERM);
}

Test(command, a_server_that_starts_with_its_stop_signals_blocked_or_ignored_still_stops)
{
    static const char *const ways[] = {"--block-signal=TERM,INT", "--ignore-signal=TERM,INT"};
    for (int i = 0; i < 4; i++) {
        served_start(ARGS("env", ways[i % 2], i < 2 ? TOOL("gyre-serve") : TOOL("gyre-echo"), "--port", "0"));
        stop(SIGTERM);
    }
}

static gyre_stream *start_download(void)
{
    SHELL("truncate -s 64M www/huge");
    gyre_stream *client = dial(&served.address);
    say(client, "GET /huge HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(client).status, 200);
    return client;
}

Test(command, a_signal_closes_idle_connections_and_finishes_a_download)
{
    START();
    gyre_stream *idle = dial(&served.address);
    say(idle, "GET /f HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear(idle).status, 200);
    gyre_stream *busy = start_download();
    OK(kill(served.pid, SIGTERM));
    expect_end(idle);
    uint64_t size = 0;
    OK(read_to_end(busy, &size));
    IS(size, 64 << 20);
    OK(close_stream(idle));
    OK(close_stream(busy));
    stop(0);
}

Test(command, a_stalled_download_does_not_hold_it_past_the_grace_period)
{
    START("--grace", "1", "--log", "log");
    gyre_stream *stalled = start_download();
    stop(SIGINT);
    uint64_t size = 0;
    read_to_end(stalled, &size);
    cr_assert_lt(size, 64 << 20);
    close_stream(stalled);
    SHELL("grep -q '/huge' log");
}

Test(command, hello_http_greets_and_echoes_in_both_styles)
{
    for (int fiber = 0; fiber < 2; fiber++) {
        served_start(ARGS((EXAMPLE("hello-http")), "--port", "0", fiber ? "--fiber" : NULL));
        SAME(SHELL("curl -sS $URL/").output, "Hello, world!\n");
        SHELL("curl -sS -H Transfer-Encoding:chunked --data-binary @www/large $URL/ | cmp - www/large");
        stop(SIGTERM);
    }
}
