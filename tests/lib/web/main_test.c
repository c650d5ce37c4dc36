/* gyre_web_main(), through the program in app/. */
#include "support/http.h"
#include "support/program.h"

#include <signal.h>

SUITE(web);

#define APP BUILD_FOLDER "/tests/web-app --port 0 --threads 2 --balance round-robin "
#define START(flags) start_server(ARGS("sh", "-c", ("exec " APP flags)))
#define HAS(text, part) cr_assert_not_null(strstr(text, part), "no '%s' in: %s", part, text)

Test(web, cores_start_in_turn_and_each_handler_finds_its_own_cores_pointer)
{
    program server = START("--word a --word=b 2>errors");
    GIVES(fetch(&server.address, "/x", ""), 200, "core 0 a b");
    GIVES(fetch(&server.address, "/x%2Fy", ""), 200, "core 1 a b");
    OK(stop_program(&server, SIGTERM));
    SAME(run_shell("sort errors").output, "web-app: finish 0\nweb-app: finish 1\nweb-app: start 0\nweb-app: start 1\n");
}

Test(web, a_failed_start_is_never_announced_and_only_started_cores_finish)
{
    transcript run = run_shell(APP "--failing-core 1");
    IS(run.status, 1);
    SAME(run.output, "");
    SAME(run.errors, "web-app: start 0\nweb-app: start 1\nweb-app: the program's start function failed on core 1\n"
                     "web-app: finish 0\nweb-app: stopped: Invalid cross-device link\n");
}

Test(web, a_start_that_returns_a_positive_number_has_failed)
{
    transcript run = run_shell("timeout 20 " APP "--failing-core 0 --positive-failure");
    IS(run.status, 1);
    SAME(run.output, "");
    HAS(run.errors, "start function returned 18, which is neither 0 nor a negative errno\n");
}

Test(web, handlers_on_every_core_have_the_stack_that_the_program_asks_for)
{
    program server = start_server(ARGS("sh", "-c", ("STACK_BYTES=2000000 exec " APP "2>errors")));
    GIVES(fetch(&server.address, "/large-frame", ""), 200, "xxx");
    GIVES(fetch(&server.address, "/large-frame", ""), 200, "xxx");
    OK(stop_program(&server, SIGTERM));
    transcript run = run_shell("STACK_BYTES=512 " APP);
    IS(run.status, 1);
    HAS(run.errors, "web-app: fiber_stack_bytes is 512, and must be from 32 KiB to 64 MiB\n");
}

Test(web, a_signal_cancels_a_start_that_waits)
{
    program server = start_program(ARGS("sh", "-c", ("exec " APP "--start-ms 1000000 2>errors")));
    RUN_UNTIL(run_shell("grep -q start errors").status == 0);
    OK(stop_program(&server, SIGTERM));
    SAME(run_shell("cat errors").output, "web-app: start 0\n");
}

Test(web, mistakes_in_routes_and_flags_are_named)
{
    transcript run = run_shell(APP "--conflict");
    IS(run.status, 1);
    HAS(run.errors, "GET /{other}");
    run = run_shell("FLAG=log " APP);
    IS(run.status, 1);
    SAME(run.errors, "web-app: the flag --log is defined twice\n");
    run = run_shell(APP "--word a --word b --word c");
    IS(run.status, 2);
    SAME(run.errors, "web-app: --word can be given at most 2 times\n");
    IS(run_shell(APP "--start-ms 4294967296").status, 2);
    HAS(run_shell(APP "--help").output, "[OPTION]...\n\n  --word VALUE");
}

Test(web, a_flag_is_not_taken_for_the_value_of_the_one_before_it)
{
    transcript run = run_shell("timeout 20 " APP "--log --proxy-protocol");
    IS(run.status, 2);
    SAME(run.errors, "web-app: --log needs a value before '--proxy-protocol'\n");
    program server = START("--word=--a --word -b 2>errors");
    GIVES(fetch(&server.address, "/x", ""), 200, "core 0 --a -b");
    OK(stop_program(&server, SIGTERM));
}

Test(web, help_shows_the_defaults_that_the_program_has_set)
{
    const char *help = run_shell(APP "--help").output;
    HAS(help, "is kept (no limit)\n");
    HAS(help, "head (90.5), or a stalled client (60)\n");
}

Test(web, health_and_metrics_bypass_the_wrappers)
{
    program server = START("--metrics /metrics 2>errors");
    IS(fetch(&server.address, "/x", "Stranger: 1\r\n").status, 403);
    GIVES(fetch(&server.address, "/health", "Stranger: 1\r\n"), 200, "200 OK\n");
    IS(fetch(&server.address, "/metrics", "Stranger: 1\r\n").status, 200);
    OK(stop_program(&server, SIGTERM));
}

Test(web, metrics_count_and_time_requests_by_route_over_all_cores)
{
    program server = START("--metrics /metrics 2>errors");
    for (int i = 0; i < 4; i++) {
        char target[32];
        snprintf(target, sizeof target, "/private%d/x", i);
        IS(fetch(&server.address, target, "").status, 404);
        target[9] = '\0';
        IS(fetch(&server.address, target, "").status, 200);
        IS(fetch(&server.address, "/slow/%22a%5Cb%22", "").status, 500);
    }
    const char *page = NULL;
    RUN_UNTIL(strstr(page = fetch(&server.address, "/metrics", "").body, "code=\"5xx\"} 4\n"));
    HAS(page, "\ngyre_http_requests_total{route=\"\",code=\"4xx\"} 4\n");
    HAS(page, "\ngyre_http_requests_total{route=\"GET /{name}\",code=\"2xx\"} 4\n");
    HAS(page, "_bucket{route=\"GET /slow/\\\"a\\\\b\\\"\",le=\"0.025\"} 0\n");
    HAS(page, "_count{route=\"GET /slow/\\\"a\\\\b\\\"\"} 4\n");
    cr_assert_null(strstr(page, "private"));
    write_text_file("metrics", page);
    transcript check = run_shell("promtool check metrics <metrics");
    cr_assert_eq(check.status, 0, "%s%s", check.output, check.errors);
    OK(stop_program(&server, SIGTERM));
}

Test(web, a_nested_routers_requests_are_counted_under_the_outer_route)
{
    program server = START("--metrics /metrics 2>errors");
    IS(fetch(&server.address, "/inner/a", "").status, 200);
    IS(fetch(&server.address, "/inner/b", "").status, 404);
    const char *page = NULL;
    RUN_UNTIL(strstr(page = fetch(&server.address, "/metrics", "").body, "4xx") && strstr(page, "2xx"));
    HAS(page, "{route=\"GET /inner/{rest...}\",code=\"2xx\"} 1\n");
    HAS(page, "{route=\"GET /inner/{rest...}\",code=\"4xx\"} 1\n");
    OK(stop_program(&server, SIGTERM));
}

Test(web, the_log_and_the_metrics_ignore_the_programs_locale)
{
    if (run_shell("localedef -i fr_FR -f UTF-8 ./fr_FR.UTF-8").status != 0)
        cr_skip_test("localedef cannot make the locale fr_FR");
    program server = start_server(
        ARGS("sh", "-c", ("LOCPATH=$PWD exec " APP "--locale fr_FR.UTF-8 --log log --metrics /metrics 2>errors")));
    const char *page = fetch(&server.address, "/metrics", "").body;
    HAS(page, "le=\"0.025\"");
    write_text_file("metrics", page);
    OK(stop_program(&server, SIGTERM));
    SAME(run_shell("grep '[0-9],[0-9]' metrics").output, "");
    SAME(run_shell("grep -c ' \\[[0-9][0-9]/[A-Z][a-z][a-z]/' log").output, "1\n");
}

Test(web, warnings_for_a_stalled_reader_hold_up_no_request_and_stay_whole_and_in_order)
{
    OK(mkfifo("errors", 0600));
    FILE *errors = fopen("errors", "r+e");
    program server = START("2>errors");
    for (int core = 0; core < 2; core++)
        IS(fetch(&server.address, core ? "/warn/1%0A" : "/warn/0%0A", "").status, 200);
    char line[1024], expected[1024];
    int counts[2] = {0};
    while (counts[0] + counts[1] < 1000 && fgets(line, sizeof line, errors)) {
        if (strstr(line, "start"))
            continue;
        int core = line[strlen("web-app: ")] == '1';
        snprintf(expected, sizeof expected, "web-app: %d\\x0A %0800d\n", core, counts[core]++);
        SAME(line, expected);
    }
    OK(stop_program(&server, SIGTERM));
    fclose(errors);
}

Test(web, sigquit_lists_the_waiting_handlers_and_the_server_goes_on)
{
    program server = START("--grace 1 2>errors");
    gyre_stream *client = dial(&server.address);
    say(client, "GET /wait HTTP/1.1\r\nHost: a\r\n\r\n");
    RUN_UNTIL(run_shell("grep -q waiting errors").status == 0);
    OK(kill(server.pid, SIGQUIT));
    RUN_UNTIL(run_shell("grep -q wait_for_ever errors").status == 0);
    IS(fetch(&server.address, "/x", "").status, 200);
    OK(stop_program(&server, SIGTERM));
    close_stream(client);
}

Test(web, a_handler_that_holds_the_first_loop_is_reported_before_it_returns)
{
    program server = START("--stalls 100 2>errors");
    gyre_stream *client = dial(&server.address);
    say(client, "GET /hold HTTP/1.1\r\nHost: a\r\n\r\n");
    RUN_UNTIL(run_shell("grep -q '^web-app: loop 0 has been stalled for' errors").status == 0);
    write_text_file("release", "");
    IS(hear(client).status, 200);
    close_stream(client);
    OK(stop_program(&server, SIGTERM));
    OK(run_shell("grep -q '^web-app: loop 0 stalled for' errors").status);
}
