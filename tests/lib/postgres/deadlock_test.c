#include "lib/postgres/pool.h"

POSTGRES_SUITE(deadlock);

static gyre_result begin_with_a_lock(unsigned connection_limit)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = connection_limit});
    ask_database(
        "insert into notes values (1, '');"
        "create function touch() returns int as 'update notes set body = body || 1 returning id' language sql");
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    EXPECT_QUERY(begun.data, "select touch()", 0, "1");
    return begun;
}

Test(deadlock, a_query_fails_if_every_connection_waits_for_an_idle_transaction)
{
    gyre_result begun = begin_with_a_lock(4);
    outcome blocked[3] = {0}, next = {0};
    for (int i = 0; i < 3; i++)
        OK(gyre_postgres_query(pool, "update notes set body = body || 1", NULL, NULL, record, &blocked[i]));
    OK(gyre_postgres_begin(pool, NULL, record, &next));
    outcome stuck = {0};
    OK(gyre_postgres_query(pool, "insert into notes values (2)", NULL, NULL, record, &stuck));
    while (stuck.calls == 0)
        run_for(100 * GYRE_MILLISECOND);
    cr_assert(strstr(gyre_postgres_error(&stuck.result), "idle transaction"));
    expect_result(stuck.result, -EDEADLK, "");
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    for (int i = 0; i < 3; i++)
        expect_result(wait_for(&blocked[i]), 0, NULL);
    OK(wait_for(&next).status);
    gyre_result_release(&next.result);
    EXPECT_QUERY(pool, "select string_agg(id || ':' || body, ' ') from notes", 0, "1:1111");
}

Test(deadlock, a_query_gets_past_functions_that_wait_for_an_idle_transaction)
{
    gyre_result begun = begin_with_a_lock(10);
    outcome blocked[5] = {0}, behind = {0};
    for (int i = 0; i < 5; i++)
        OK(gyre_postgres_query(pool, "select touch()", NULL, NULL, record, &blocked[i]));
    OK(gyre_postgres_query(pool, "select 2", NULL, NULL, record, &behind));
    while (behind.calls == 0)
        run_for(100 * GYRE_MILLISECOND);
    expect_result(behind.result, 0, "2");
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    for (int i = 0; i < 5; i++)
        expect_result(wait_for(&blocked[i]), 0, "1");
    EXPECT_QUERY(pool, "select body from notes", 0, "111111");
}

Test(deadlock, queries_keep_waiting_for_a_statement_that_is_only_slow)
{
    gyre_result begun = begin_with_a_lock(2);
    ask_database("create sequence runs");
    outcome behind = {0}, waiting = {0};
    OK(gyre_postgres_query(pool, "select nextval('runs'), pg_sleep(11)", NULL, NULL, NULL, NULL));
    OK(gyre_postgres_query(pool, "select 1", NULL, NULL, record, &behind));
    wait_for_sleepers("1");
    OK(gyre_postgres_query(pool, "select last_value from runs", NULL, NULL, record, &waiting));
    while (waiting.calls == 0)
        run_for(100 * GYRE_MILLISECOND);
    expect_result(behind.result, 0, "1");
    expect_result(waiting.result, 0, "1");
    gyre_result_release(&begun);
}

Test(deadlock, a_query_that_has_only_just_begun_to_wait_does_not_fail)
{
    gyre_result begun = begin_with_a_lock(1);
    outcome late = {0};
    run_for(4 * GYRE_SECOND);
    OK(gyre_postgres_query(pool, "select 2", NULL, NULL, record, &late));
    run_for(3 * GYRE_SECOND);
    gyre_result_release(&begun);
    expect_result(wait_for(&late), 0, "2");
}

Test(deadlock, a_query_fails_if_a_transaction_keeps_the_only_connection_after_losing_it)
{
    gyre_result begun = begin_with_a_lock(1);
    ask_database("select pg_terminate_backend(pid) from pg_stat_activity where state = 'idle in transaction'");
    outcome stuck = {0};
    OK(gyre_postgres_query(pool, "select 1", NULL, deadline_in(30 * GYRE_SECOND), record, &stuck));
    while (stuck.calls == 0)
        run_for(100 * GYRE_MILLISECOND);
    expect_result(stuck.result, -EDEADLK, "");
    gyre_result_release(&begun);
    EXPECT_QUERY(pool, "select 2", 0, "2");
}
