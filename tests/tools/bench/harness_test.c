/* These rows need no peer. No figure is judged here. */
#include "support/program.h"

SUITE(harness);

static const char bench[] = TOOL("gyre-bench");

static void expect_in(const char *text, const char *words)
{
    cr_assert_not_null(strstr(text, words), "no '%s' in: %s", words, text);
}

static void need_two_cpus(void)
{
    if (strcmp(run_shell("nproc").output, "1\n") == 0)
        cr_skip_test("gyre-bench needs two CPUs");
}

Test(harness, a_row_becomes_a_table_and_json_and_a_chart)
{
    need_two_cpus();
    transcript run = run_program(ARGS(bench, "Echo-1", "--slices", "2", "--slice-ms", "5", "--json", "out.json"));
    cr_assert_eq(run.status, 0, "%s%s", run.output, run.errors);
    expect_in(run.output, "| echo-1 ");
    expect_in(run.output, "x rate |");
    expect_in(run_shell("cat out.json").output, "\"goal\": 0.95, \"met\": ");
    expect_in(run_program(ARGS(bench, "--json", "out.json", "--print", "chart")).output, "rate vs. floor</tspan>");
}

Test(harness, a_contestant_that_fails_is_named_and_fails_the_run)
{
    need_two_cpus();
    transcript run = run_program(ARGS(bench, "echo-64", "--only", "gyre", "--wrap", "sh -c 'echo broken >&2'"));
    IS(run.status, 1);
    expect_in(run.output, "- FAILED: gyre in echo-64: broken\n");
}

Test(harness, a_missing_program_is_noted_once_and_skipped)
{
    need_two_cpus();
    transcript run = run_program(ARGS(bench, "echo-64, pool-256", "--only", "gyre", "--wrap", "not-installed"));
    IS(run.status, 0);
    const char *note = strstr(run.output, "- Skipped: ");
    cr_assert_not_null(note, "%s", run.output);
    expect_in(note, "not-installed");
    cr_assert_null(strstr(note + 1, "- Skipped: "));
}

Test(harness, the_headlines_show_the_best_peer_and_keep_text_as_text)
{
    write_text_file(
        "in.json",
        "{\"row\": \"serve-tls\", \"contestant\": \"slow\", \"ratio\": 9, \"goal\": 3, \"met\": \"yes\"},\n"
        "{\"row\": \"serve-tls\", \"title\": \"a < \\u0022b\", \"contestant\": \"fast\", \"ratio\": 1.5, \"goal\": 2, "
        "\"met\": \"NO\"}\n");
    transcript run = run_program(ARGS(bench, "--json", "in.json", "--print", "headline-chart"));
    expect_in(run.output, ">a &#60; \"b<");
    expect_in(run.output, "vs. fast<");
    cr_assert_null(strstr(run.output, "slow"));
    run = run_program(ARGS(bench, "--json", "in.json", "--print", "misses"));
    expect_in(run.output, "| fast ");
    cr_assert_null(strstr(run.output, "slow"));
}

Test(harness, an_unknown_row_is_refused)
{
    transcript run = run_program(ARGS(bench, "echo-64,eco-1"));
    IS(run.status, 2);
    cr_assert_str_eq(run.errors, "gyre-bench: no row is called 'eco-1'; see --list\n");
}

Test(harness, another_build_takes_the_place_of_the_peers)
{
    need_two_cpus();
    IS(run_shell("mkdir -p 'old build/bench' && cd 'old build/bench' && "
                 "printf '#!/bin/sh\\necho the old program ran \"$1\" >&2' >bench-gyre && chmod +x bench-gyre")
           .status,
       0);
    transcript run = run_program(ARGS(bench, "pool-256", "--slices", "1", "--slice-ms", "5", "--against", "old build"));
    expect_in(run.output, "- FAILED: other build in pool-256: the old program ran pool\n");
    cr_assert_null(strstr(run.output, "FAILED: gyre"));
    cr_assert_null(strstr(run.output, "| libuv"));
    run = run_program(ARGS(bench, "echo-tool", "--slices", "1", "--slice-ms", "5", "--against", "old build"));
    expect_in(run.output, "| other build     |       skipped |");
    run = run_program(ARGS(bench, "pool-256", "--against", "old build/bench"));
    IS(run.status, 2);
    expect_in(run.errors, "is not the build directory");
}
