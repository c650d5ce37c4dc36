/* A connection whose buffers have grown large is replaced. */
#include "lib/postgres/pool.h"

#include <stdio.h>
#include <stdlib.h>

POSTGRES_SUITE(replacement);

#define LONG_ROW "select 'a', repeat('x', 5000000)"
#define PAST_THE_WAIT (1200 * GYRE_MILLISECOND)

static long backend_of(gyre_postgres *database)
{
    gyre_result result = RUN(gyre_postgres_query, database, "select pg_backend_pid()", NULL);
    OK(result.status);
    long pid = strtol(gyre_postgres_value(&result, 0, 0), NULL, 10);
    gyre_result_release(&result);
    return pid;
}

static long use_one_connection(const char *text)
{
    use_pool(text, (gyre_postgres_options){.connection_limit = 1});
    return backend_of(pool);
}

static void wait_for_end_of(long backend)
{
    char sql[100];
    snprintf(sql, sizeof sql, "select count(*) from pg_stat_activity where pid = %ld", backend);
    while (strcmp(ask_database(sql), "0") != 0)
        run_for(100 * GYRE_MILLISECOND);
}

Test(replacement, follows_a_long_row_in_an_idle_pool)
{
    long first = use_one_connection(conninfo);
    EXPECT_QUERY(pool, LONG_ROW, 0, "a");
    wait_for_end_of(first);
    cr_assert_neq(backend_of(pool), first);
}

Test(replacement, follows_a_long_parameter)
{
    long first = use_one_connection(conninfo);
    char *text = memset(calloc(5000001, 1), 'x', 5000000);
    expect_result(RUN(gyre_postgres_query, pool, "select length($1)", (const char *[]){text, NULL}), 0, "5000000");
    free(text);
    wait_for_end_of(first);
}

Test(replacement, follows_long_rows_that_end_in_an_error)
{
    long first = use_one_connection(conninfo);
    EXPECT_QUERY(pool, "select repeat('x', 30000000 + n), 1 / (3 - n) from generate_series(1, 3) n", -EREMOTEIO,
                 "22012");
    wait_for_end_of(first);
}

Test(replacement, does_not_follow_many_short_rows)
{
    long first = use_one_connection(conninfo);
    EXPECT_QUERY(pool, "select 'a', repeat('x', 1000) from generate_series(1, 30000)", 0, "a");
    run_for(PAST_THE_WAIT);
    cr_assert_eq(backend_of(pool), first);
}

Test(replacement, waits_for_a_transaction_and_keeps_the_order_of_waiting_queries)
{
    long first = use_one_connection(conninfo);
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    OK(begun.status);
    EXPECT_QUERY(begun.data, "insert into notes values (0) returning 'a', repeat('x', 5000000)", 0, "a");
    outcome waiting[3] = {0};
    for (size_t i = 0; i < 3; i++)
        OK(gyre_postgres_query(pool, "insert into notes select max(id) + 1 from notes returning id", NULL, NULL, record,
                               &waiting[i]));
    run_for(PAST_THE_WAIT);
    cr_assert_eq(backend_of(begun.data), first);
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    gyre_result_release(&begun);
    for (size_t i = 0; i < 3; i++)
        expect_result(wait_for(&waiting[i]), 0, (char[]){(char)('1' + i), '\0'});
    cr_assert_neq(backend_of(pool), first);
}

Test(replacement, that_the_server_refuses_fails_no_query)
{
    char text[200];
    ask_database("create role lone login connection limit 1");
    snprintf(text, sizeof text, "%s user=lone", conninfo);
    long first = use_one_connection(text);
    EXPECT_QUERY(pool, LONG_ROW, 0, "a");
    while (run_shell("grep -q 'too many connections' database.log").status != 0)
        for (int i = 0; i < 100; i++)
            cr_assert_eq(backend_of(pool), first);
    cr_assert_eq(backend_of(pool), first);
}
