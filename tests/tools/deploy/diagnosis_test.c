/* Finding out why something is slow: stalls and profiles. */
#include "tools/deploy/stage.h"

#include <stdlib.h>

STAGE(diagnosis);

Test(diagnosis, blocked_loop_names_the_culprit_and_the_pool_cures_it)
{
    transcript run = run_program(ARGS(EXAMPLE("blocked-loop")));
    OK(run.status);
    char *cured = strstr(run.output, "On the pool:");
    cr_assert_not_null(cured);
    cr_assert(strstr(cured, " beats") && !strstr(cured, " 0 beats") && !strstr(cured, "count_primes"), "%s", cured);
    *cured = '\0';
    HAS(run.output, " 0 beats");
    HAS(run.output, "the loop stalled for");
    HAS(run.output, "in count_primes");
}

/* strace holds the loop in the call with which the access log asks for a client's address. */
Test(diagnosis, a_server_reports_stalls_on_request)
{
    /* The leak checker cannot run under a tracer. */
    OK(setenv("ASAN_OPTIONS", "detect_leaks=0", 1));
    program server = start_server(
        ARGS("sh", "-c",
             "exec strace -D -f -o trace -e trace=getpeername -e inject=getpeername:delay_enter=500000 " TOOL(
                 "gyre-serve") " site --port 0 --threads 1 --log log --stalls 100 2>errors"));
    IS(fetch(&server.address, "/", "").status, 200);
    OK(stop_program(&server, SIGTERM));
    OK(run_shell("grep -Eq '^gyre-serve: loop 0 stalled for [0-9]+ ms in getpeername.* < gyre_group_run' errors")
           .status);
}

static transcript profile(const char *row, const char *seconds)
{
    return run_program(
        ARGS(SOURCE_FOLDER "/tools/profile/profile.sh", TOOL("gyre-bench"), "out", row, "gyre", seconds));
}

Test(diagnosis, a_profile_leaves_a_flame_graph_and_a_summary)
{
    if (run_shell("perf record -e cpu-clock:k -N -o trial -p $$ true; exit").status != 0)
        cr_skip_test("perf may not profile the kernel here");
    transcript run = profile("echo-64", "2");
    cr_assert_eq(run.status, 0, "%s", run.errors);
    HAS(run.output, "% kernel");
    HAS(run.output, "Top symbols");
    if (!strstr(run.output, "not counted"))
        OK(run_shell("grep -Eq '^ *[1-9][0-9]*  io_uring:io_uring_submit' out/summary.txt").status);
    OK(run_shell("grep -q '<svg' out/flame.svg && grep -q run_turn out/flame.svg").status);
}

Test(diagnosis, a_profile_of_nothing_says_why)
{
    const char *const cases[][3] = {
        {"no-such-row", "1", "no-such-row"}, {"echo-*", "1", "one row"}, {"echo-64", "soon", "DURATION"}};
    for (size_t i = 0; i < 3; i++) {
        transcript run = profile(cases[i][0], cases[i][1]);
        IS(run.status, 1);
        HAS(run.errors, cases[i][2]);
    }
}
