#include "bench/harness/results.h"
#include "support/fixture.h"

SUITE(judge);

/* Each contestant has run one slice, with that value in every metric. */
static const line *judge(const row *which, const double *values)
{
    static standings race;
    static results run;
    race = (standings){.row = which};
    for (; which->contestants[race.count].name; race.count++) {
        finisher *one = &race.finishers[race.count];
        *one = (finisher){.who = &which->contestants[race.count], .slices.count = 1};
        for (int i = 0; i < METRICS; i++)
            one->slices.values[i][0] = values[race.count];
    }
    run.count = 0;
    results_add(&run, &race);
    return run.lines;
}

Test(judge, only_the_best_of_the_peers_that_share_a_goal_is_judged)
{
    row which = {"r", "", CPU, .contestants = {{"gyre"}, {"slow", "", 2}, {"fast", "", 2}, {"other", "", 3}}};
    const line *lines = judge(&which, (double[]){10, 50, 15, 40});
    cr_assert_str_eq(lines[1].met, "");
    cr_assert_str_eq(lines[2].met, "NO");
    cr_assert_str_eq(lines[3].met, "yes");
}

Test(judge, a_miss_counts_as_on_the_floor_only_within_a_twentieth_of_it)
{
    row which = {"r", "", CPU, .contestants = {{"gyre"}, {"peer", "", 2}, {"floor"}}};
    cr_assert_str_eq(judge(&which, (double[]){100, 150, 96})[1].met, "floor");
    cr_assert_str_eq(judge(&which, (double[]){100, 150, 94})[1].met, "NO");
}

Test(judge, growth_is_judged_in_time_and_in_memory_for_each_item)
{
    row which = {"r", "", CPU, .contestants = {{"gyre"}, A_TENTH("", "")}};
    const line *lines = judge(&which, (double[]){12, 1});
    cr_assert_str_eq(lines[1].met, "NO");
    cr_assert_str_eq(lines[2].metric, "memory");
    cr_assert_str_eq(lines[2].met, "yes");
    cr_assert_str_eq(judge(&which, (double[]){13, 1})[2].met, "NO");
}

Test(judge, a_limit_is_the_highest_value_that_passes)
{
    row which = {"r", "", MEMORY, .contestants = {{"gyre"}}, .limit = 32};
    cr_assert_str_eq(judge(&which, (double[]){32})->met, "yes");
    cr_assert_str_eq(judge(&which, (double[]){33})->met, "NO");
}
