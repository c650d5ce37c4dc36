/* Large queries, large results and long pipelines. */
#include "lib/postgres/pool.h"

#include "support/net.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

POSTGRES_SUITE(large);

enum {
    LIMIT_BYTES = 4 << 20
};

#define ENDLESS "select generate_series(1, 1e15::bigint), repeat('x', 1000)"

static void limit_results(const char *text)
{
    use_pool(text, (gyre_postgres_options){.connection_limit = 1, .result_limit_bytes = LIMIT_BYTES});
}

static void expect_refusal(gyre_result result)
{
    cr_assert_str_eq(gyre_postgres_error(&result), "the result is past the pool's size limit");
    expect_result(result, -EMSGSIZE, "");
}

static void expect_endless_result_refused(const char *text)
{
    limit_results(text);
    outcome before = {0}, endless = {0}, after = {0};
    OK(gyre_postgres_query(pool, "select pg_backend_pid()", NULL, NULL, record, &before));
    OK(gyre_postgres_query(pool, ENDLESS, NULL, NULL, record, &endless));
    OK(gyre_postgres_query(pool, "select pg_backend_pid()", NULL, NULL, record, &after));
    expect_refusal(wait_for(&endless));
    gyre_result first = wait_for(&before);
    OK(first.status);
    expect_result(wait_for(&after), 0, gyre_postgres_value(&first, 0, 0));
    gyre_result_release(&first);
}

Test(large, an_endless_result_is_refused_and_its_connection_goes_on)
{
    expect_endless_result_refused(conninfo);
}

Test(large, an_endless_result_is_refused_on_a_unix_socket_too)
{
    char directory[64], sql[160], text[200];
    snprintf(directory, sizeof directory, "@gyre-test-%d", getpid());
    snprintf(sql, sizeof sql, "alter system set unix_socket_directories = '%s'", directory);
    ask_database(sql);
    stop_database();
    snprintf(text, sizeof text, "%s host=%s", start_database(), directory);
    expect_endless_result_refused(text);
}

Test(large, results_within_the_limit_do_not_add_up)
{
    limit_results(conninfo);
    outcome outcomes[5] = {0};
    for (size_t i = 0; i < 5; i++)
        OK(gyre_postgres_query(pool, "select 'a', repeat('x', 4000000)", NULL, NULL, record, &outcomes[i]));
    for (size_t i = 0; i < 5; i++)
        expect_result(wait_for(&outcomes[i]), 0, "a");
}

Test(large, the_limit_also_counts_the_memory_of_short_values)
{
    limit_results(conninfo);
    expect_refusal(RUN(gyre_postgres_query, pool, "select null, null, null from generate_series(1, 100000)", NULL));
    EXPECT_QUERY(pool, "select 1", 0, "1");
}

static double cpu_seconds(clockid_t clock)
{
    struct timespec used;
    OK(clock_gettime(clock, &used));
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* The share is about a twentieth. It would be all of it if the loop read the value. */
Test(large, another_thread_does_most_of_the_work_for_a_long_value)
{
    EXPECT_QUERY(pool, "select 1", 0, "1");
    double own = cpu_seconds(CLOCK_THREAD_CPUTIME_ID), all = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
    gyre_result result = RUN(gyre_postgres_query, pool, "select repeat(repeat('x', 1000), 60000) || 'y'", NULL);
    own = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - own;
    all = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - all;
    OK(result.status);
    const char *value = gyre_postgres_value(&result, 0, 0);
    cr_assert_str_eq(value + 60000000 - 1, "xy");
    gyre_result_release(&result);
    cr_assert_lt(own, all / 2);
}

Test(large, long_and_short_values_pass_both_ways_in_order)
{
    static const size_t sizes[] = {1, 20000, 40000, 2, 9000000, 3, 300000, 30000, 4};
    enum {
        COUNT = sizeof sizes / sizeof *sizes
    };
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    OK(begun.status);
    char *texts[COUNT];
    outcome outcomes[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++) {
        texts[i] = memset(calloc(sizes[i] + 1, 1), 'a' + (int)i, sizes[i]);
        OK(gyre_postgres_query(begun.data, "select $1", (const char *[]){texts[i], NULL}, NULL, record, &outcomes[i]));
        int alive = gyre_loop_run_once(loop, 0);
        cr_assert(alive == 1 || (alive == 0 && outcomes[i].calls == 1));
    }
    for (size_t i = 0; i < COUNT; i++) {
        expect_result(wait_for(&outcomes[i]), 0, texts[i]);
        free(texts[i]);
    }
    gyre_result_release(&begun);
}

/* Returns `start`, `count` times the letter x, and `end`. */
static char *long_text(const char *start, size_t count, const char *end)
{
    char *text = malloc(strlen(start) + count + strlen(end) + 1);
    char *middle = memset(stpcpy(text, start), 'x', count);
    memcpy(middle + count, end, strlen(end) + 1);
    return text;
}

static long page_faults_of_this_thread(void)
{
    struct rusage usage;
    OK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_minflt;
}

/* Another copy on the loop would touch each of its pages for the first time. */
Test(large, the_loop_copies_a_long_query_only_in_the_call)
{
    enum {
        BYTES = 40000000
    };
    OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    EXPECT_QUERY(pool, "select 1", 0, "1");
    outcome parameter = {0}, statement = {0}, mistake = {0};
    char *text = long_text("select length('", BYTES, "')");
    OK(gyre_postgres_query(pool, "select length($1)", (const char *[]){text, NULL}, NULL, record, &parameter));
    OK(gyre_postgres_query(pool, text, NULL, NULL, record, &statement));
    text[0] = 'z';
    OK(gyre_postgres_query(pool, text, NULL, NULL, record, &mistake));
    free(text);
    long before = page_faults_of_this_thread();
    expect_result(wait_for(&parameter), 0, "40000017");
    expect_result(wait_for(&statement), 0, "40000000");
    expect_result(wait_for(&mistake), -EREMOTEIO, "42601");
    cr_assert_lt(page_faults_of_this_thread() - before, BYTES / getpagesize() / 2);
}

static void start_long_query(gyre_postgres *database, gyre_cancel *token, outcome *done)
{
    char *text = long_text("", 20000000, "");
    OK(gyre_postgres_query(database, "select length($1)", (const char *[]){text, NULL}, token, record, done));
    free(text);
    IS(gyre_loop_run_once(loop, 0), 1);
}

Test(large, a_long_query_can_be_cancelled_while_it_is_sent)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    EXPECT_QUERY(pool, "select 1", 0, "1");
    outcome cancelled = {0};
    gyre_cancel *token = new_token();
    start_long_query(pool, token, &cancelled);
    OK(gyre_cancel_fire(token));
    expect_result(wait_for(&cancelled), -ECANCELED, "");
    EXPECT_QUERY(pool, "select 2", 0, "2");
}

Test(large, a_loop_can_end_while_a_long_query_is_sent)
{
    EXPECT_QUERY(pool, "select 1", 0, "1");
    outcome cut = {0};
    start_long_query(pool, NULL, &cut);
    OK(gyre_loop_destroy(loop));
    pool = NULL;
    expect_result(cut.result, -ECANCELED, "");
    OK(gyre_loop_create(NULL, &loop));
}

Test(large, a_long_query_fails_if_the_server_has_gone)
{
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    OK(begun.status);
    stop_database();
    char *text = long_text("select '", 20000000, "'");
    outcome lost = {0}, behind = {0};
    OK(gyre_postgres_query(begun.data, text, NULL, NULL, record, &lost));
    OK(gyre_postgres_query(begun.data, "select 1", NULL, NULL, record, &behind));
    free(text);
    IS(wait_for(&lost).status, -ECONNRESET);
    gyre_result_release(&lost.result);
    expect_result(wait_for(&behind), -ECONNRESET, "");
    gyre_result_release(&begun);
}

Test(large, a_cancel_reaches_a_result_that_keeps_coming)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    gyre_result before = RUN(gyre_postgres_query, pool, "select pg_backend_pid()", NULL);
    OK(before.status);
    outcome endless = {0};
    gyre_cancel *token = new_token();
    OK(gyre_cancel_after(token, 20 * GYRE_MILLISECOND));
    OK(gyre_postgres_query(pool, ENDLESS, NULL, token, record, &endless));
    expect_result(wait_for(&endless), -ETIMEDOUT, "");
    EXPECT_QUERY(pool, "select pg_backend_pid()", 0, gyre_postgres_value(&before, 0, 0));
    gyre_result_release(&before);
}

static void end_slowly(void *state)
{
    (void)state;
    usleep(50000);
}

/* The slow handles let the thread finish after the loop's mailbox has closed, and before the pool has ended. */
Test(large, a_loop_can_end_while_a_result_keeps_coming)
{
    static const gyre_handle_type slow = {.name = "slow", .abort = end_slowly};
    OK(gyre_handle_create(loop, &slow, 1, &(void *){NULL}));
    use_pool(conninfo, (gyre_postgres_options){0});
    OK(gyre_handle_create(loop, &slow, 1, &(void *){NULL}));
    EXPECT_QUERY(pool, "select 1", 0, "1");
    outcome endless = {0};
    OK(gyre_postgres_query(pool, ENDLESS, NULL, NULL, record, &endless));
    OK(RUN(gyre_sleep, loop, 30 * GYRE_MILLISECOND).status);
    OK(gyre_loop_destroy(loop));
    pool = NULL;
    expect_result(endless.result, -ECANCELED, "");
    OK(gyre_loop_create(NULL, &loop));
    use_pool(conninfo, (gyre_postgres_options){0});
    EXPECT_QUERY(pool, "select 1", 0, "1");
}

static void forward_to_database(void *client)
{
    gyre_address address = loopback(database_port);
    gyre_result server = gyre_await(gyre_connect, loop, &address);
    OK(server.status);
    OK(gyre_pipe(client, server.stream, NULL, NULL, NULL));
    size_t unpaused_bytes = 0;
    for (gyre_result in; (in = gyre_await(gyre_read, server.stream)).count > 0;) {
        if (gyre_await(gyre_write, client, in.data, in.count).status < 0)
            break;
        if ((unpaused_bytes += in.count) >= LIMIT_BYTES) {
            unpaused_bytes = 0;
            gyre_fiber_sleep(20 * GYRE_MILLISECOND);
        }
    }
    OK(gyre_stream_close(client, NULL, NULL));
    OK(gyre_stream_close(server.stream, NULL, NULL));
}

static void on_client(void *listener, const gyre_result *result)
{
    if (result->status < 0)
        return;
    OK(gyre_fiber_spawn(loop, forward_to_database, result->stream, NULL, NULL, NULL));
    OK(gyre_accept(listener, NULL, on_client, listener));
}

/* libpq reads a long row for as long as its bytes keep coming, so a proxy makes them pause. */
Test(large, one_row_far_past_the_limit_costs_only_its_connection)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    OK(gyre_accept(listener, NULL, on_client, listener));
    char text[200];
    snprintf(text, sizeof text, "%s port=%u", conninfo, gyre_address_port(&address));
    limit_results(text);
    outcome huge = {0}, behind = {0};
    OK(gyre_postgres_query(pool, "select repeat(repeat('x', 1000), 90000)", NULL, NULL, record, &huge));
    OK(gyre_postgres_query(pool, "select 1", NULL, NULL, record, &behind));
    expect_refusal(wait_for(&huge));
    expect_result(wait_for(&behind), -ECONNRESET, "");
    EXPECT_QUERY(pool, "select 1", 0, "1");
    use_pool(conninfo, (gyre_postgres_options){0});
    OK(gyre_listener_close(listener, NULL, NULL));
    OK(gyre_loop_run(loop));
}

Test(large, a_transaction_with_a_refused_result_does_not_commit)
{
    limit_results(conninfo);
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    OK(begun.status);
    expect_refusal(
        RUN(gyre_postgres_query, begun.data, "insert into notes values (1) returning repeat('x', 4200000)", NULL));
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");
    gyre_result_release(&begun);
    EXPECT_QUERY(pool, "select count(*) from notes", 0, "0");
}

Test(large, a_slow_query_in_a_long_pipeline_holds_back_no_earlier_result)
{
    outcome outcomes[40] = {0};
    gyre_cancel *token = new_token();
    for (size_t i = 0; i < 40; i++)
        OK(gyre_postgres_query(pool, i == 20 ? "select pg_sleep(100)" : "select 1 from pg_sleep(0.001)", NULL,
                               i == 20 ? token : NULL, record, &outcomes[i]));
    for (size_t i = 0; i < 40; i++) {
        if (i == 20)
            OK(gyre_cancel_fire(token));
        expect_result(wait_for(&outcomes[i]), i == 20 ? -ECANCELED : 0, i == 20 ? "" : "1");
    }
}

Test(large, a_query_just_behind_a_slow_one_takes_an_idle_connection)
{
    gyre_result first = RUN(gyre_postgres_begin, pool), second = RUN(gyre_postgres_begin, pool);
    expect_result(RUN(gyre_postgres_commit, first.data), 0, NULL);
    expect_result(RUN(gyre_postgres_commit, second.data), 0, NULL);
    gyre_result_release(&first);
    gyre_result_release(&second);

    outcome slow = {0};
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(pool, "select pg_sleep(100)", NULL, token, record, &slow));
    IS(gyre_loop_run_once(loop, 0), 1);
    outcome quick = {0};
    OK(gyre_postgres_query(pool, "select 1", NULL, NULL, record, &quick));
    IS(gyre_loop_run_once(loop, 0), 1);
    usleep(10000); /* A loop that is held up for longer than the wait for another connection needs none. */
    expect_result(wait_for(&quick), 0, "1");
    cr_assert_str_eq(
        ask_database("select count(*) from pg_stat_activity where application_name = '' and datname = 'postgres'"),
        "2");
    OK(gyre_cancel_fire(token));
    expect_result(wait_for(&slow), -ECANCELED, "");
}
