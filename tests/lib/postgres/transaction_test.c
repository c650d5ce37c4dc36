#include "lib/postgres/pool.h"

#include <pthread.h>

POSTGRES_SUITE(transaction);

static gyre_result begin_and_insert(const char *id)
{
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    OK(begun.status);
    expect_result(RUN(gyre_postgres_query, begun.data, "insert into notes values ($1)", ARGS(id)), 0, NULL);
    return begun;
}

Test(transaction, is_unseen_until_its_commit_and_rolled_back_by_its_release)
{
    gyre_result kept = begin_and_insert("1");
    gyre_result dropped = begin_and_insert("2");
    EXPECT_QUERY(pool, "select count(*) from notes", 0, "0");
    expect_result(RUN(gyre_postgres_commit, kept.data), 0, NULL);
    IS(gyre_postgres_query(kept.data, "select 1", NULL, NULL, NULL, NULL), -EBADF);
    gyre_result_release(&kept);
    gyre_result_release(&dropped);
    for (int i = 0; i < 3; i++)
        EXPECT_QUERY(pool, "select sum(id) from notes", 0, "1");
    cr_assert_str_eq(ask_database("select count(*) from pg_stat_activity where state like 'idle in%'"), "0");
}

Test(transaction, does_not_commit_after_a_failed_or_cancelled_statement)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    gyre_result begun = begin_and_insert("1");
    EXPECT_QUERY(begun.data, "selec", -EREMOTEIO, "42601");
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");

    begun = begin_and_insert("2");
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(begun.data, "delete from notes", NULL, token, NULL, NULL));
    OK(gyre_cancel_fire(token));
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");

    begun = begin_and_insert("3");
    IS(gyre_postgres_query(begun.data, "delete from notes", NULL, token, NULL, NULL), -ECANCELED);
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");

    begun = begin_and_insert("4");
    EXPECT_QUERY(begun.data, "insert into notes values (4)", 0, NULL);
    expect_result(RUN(gyre_postgres_commit, begun.data), -EREMOTEIO, "23505");
    EXPECT_QUERY(pool, "select count(*) from notes", 0, "0");
}

Test(transaction, a_savepoint_recovers_from_an_error)
{
    gyre_result begun = begin_and_insert("1");
    EXPECT_QUERY(begun.data, "savepoint here", 0, NULL);
    EXPECT_QUERY(begun.data, "selec", -EREMOTEIO, "42601");
    EXPECT_QUERY(begun.data, "rollback to here", 0, NULL);
    EXPECT_QUERY(begun.data, "ROLLBACK /** a / b **/ WORK TO SAVEPOINT here", 0, NULL);
    EXPECT_QUERY(begun.data, "rollback transaction to\"here\"", 0, NULL);
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    EXPECT_QUERY(pool, "select id from notes", 0, "1");
}

Test(transaction, never_continues_on_another_connection)
{
    gyre_result begun = begin_and_insert("1");
    stop_database();
    start_database();
    run_for(GYRE_MILLISECOND);
    EXPECT_QUERY(begun.data, "insert into notes values (2)", -ECONNRESET, "");
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECONNRESET, "");
    EXPECT_QUERY(pool, "select count(*) from notes", 0, "0");
}

Test(transaction, a_begin_that_is_cancelled_at_any_point_gives_its_connection_back)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    for (int turns = 0; turns < 4; turns++) {
        gyre_cancel *token = new_token();
        OK(gyre_postgres_begin(pool, token, NULL, NULL));
        for (int i = 0; i < turns; i++)
            gyre_loop_run_once(loop, 0);
        OK(gyre_cancel_fire(token));
        EXPECT_QUERY(pool, "select 1", 0, "1");
        cr_assert_str_eq(ask_database("select count(*) from pg_stat_activity where state like 'idle in%'"), "0");
    }
}

Test(transaction, a_commit_that_is_refused_rolls_back_and_frees_the_connection)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    gyre_result begun = begin_and_insert("1");
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(begun.data, "delete from notes", NULL, token, NULL, NULL));
    OK(gyre_cancel_fire(token));
    outcome waiting = {0};
    OK(gyre_postgres_query(pool, "select count(*) from notes", NULL, NULL, record, &waiting));
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");
    expect_result(wait_for(&waiting), 0, "0");
}

Test(transaction, takes_only_settings_that_end_with_it)
{
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    for (const char *const *sql =
             ARGS("set transaction read only", "SET /* here */ LOCAL search_path = a", "set constraints all deferred");
         *sql; sql++)
        EXPECT_QUERY(begun.data, *sql, 0, NULL);
    gyre_result_release(&begun);
}

Test(transaction, does_not_commit_after_a_statement_that_would_outlast_or_end_it)
{
    for (const char *const *sql =
             ARGS("set search_path = a", "SET SESSION ROLE a", "set local_preload_libraries = ''",
                  "set transaction_read_only = on", "set local.a = 1", "rollback", "rollback work",
                  "rollback -- to here", "-- a\rcommit", "copy notes from stdin", "prepare transaction 'a'");
         *sql; sql++) {
        gyre_result begun = begin_and_insert("1");
        gyre_result refused = {.status = gyre_postgres_query(begun.data, *sql, NULL, NULL, NULL, NULL)};
        IS(refused.status, -ENOTSUP);
        cr_assert(strstr(gyre_postgres_error(&refused), "SET LOCAL"));
        gyre_result committed = RUN(gyre_postgres_commit, begun.data);
        cr_assert(strstr(gyre_result_explain(&committed), "rolled back"));
        expect_result(committed, -ECANCELED, "");
    }
    EXPECT_QUERY(pool, "select count(*) from notes", 0, "0");
}

Test(transaction, does_not_commit_after_a_null_statement)
{
    gyre_result begun = begin_and_insert("1");
    IS(gyre_postgres_query(begun.data, NULL, NULL, NULL, NULL, NULL), -EINVAL);
    gyre_result later = RUN(gyre_postgres_query, begun.data, "select 1", NULL);
    cr_assert(strstr(gyre_postgres_error(&later), "one of its statements"));
    expect_result(later, -ECANCELED, "");
    expect_result(RUN(gyre_postgres_commit, begun.data), -ECANCELED, "");
}

Test(transaction, a_query_on_the_pool_is_not_put_behind_a_write_that_waits_for_it)
{
    ask_database("insert into notes values (1)");
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    EXPECT_QUERY(begun.data, "update notes set body = 'first'", 0, NULL);
    outcome locking = {0}, blocked = {0};
    OK(gyre_postgres_query(pool, "select id from notes FOR\nNO KEY UPDATE", NULL, NULL, record, &locking));
    EXPECT_QUERY(pool, "select 1", 0, "1");
    OK(gyre_postgres_query(pool, "update notes set body = body || ' second'", NULL, NULL, record, &blocked));
    EXPECT_QUERY(pool, "select 1", 0, "1");
    IS(blocked.calls, 0);
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    expect_result(wait_for(&locking), 0, "1");
    expect_result(wait_for(&blocked), 0, NULL);
    EXPECT_QUERY(pool, "select body from notes", 0, "first second");
}

Test(transaction, a_parameter_takes_the_type_of_the_schema_that_is_on_the_search_path_now)
{
    ask_database("create schema a; create table a.t (v int); create schema b; create table b.t (v text)");
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    for (const char *const *schema = ARGS("a", "b"); *schema; schema++) {
        expect_result(RUN(gyre_postgres_query, begun.data, "select set_config('search_path', $1, true)", ARGS(*schema)),
                      0, *schema);
        expect_result(RUN(gyre_postgres_query, begun.data, "insert into t values ($1) returning v", ARGS("007")), 0,
                      **schema == 'a' ? "7" : "007");
    }
    gyre_result_release(&begun);
}

static int next_to_begin, finished;

static void look_up_inside_a_transaction(void *number)
{
    gyre_result begun = gyre_await(gyre_postgres_begin, pool);
    OK(begun.status);
    IS(next_to_begin++, *(int *)number);
    expect_result(gyre_await(gyre_postgres_query, pool, "select 1", NULL), 0, "1");
    gyre_result_release(&begun);
    finished++;
}

Test(transaction, those_that_wait_for_queries_on_the_pool_leave_it_a_connection_and_begin_in_order)
{
    static int numbers[50];
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 2});
    for (int i = 0; i < 50; i++) {
        numbers[i] = i;
        OK(gyre_fiber_spawn(loop, look_up_inside_a_transaction, &numbers[i], NULL, NULL, NULL));
    }
    RUN_UNTIL(finished == 50);
}

Test(transaction, one_that_waits_for_its_turn_ends_with_its_token_or_its_loop)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 2});
    begin_and_insert("1");
    static outcome last;
    OK(gyre_postgres_begin(pool, NULL, record, &last));
    IS(RUN_WITH(deadline_in(200 * GYRE_MILLISECOND), gyre_postgres_begin, pool).status, -ETIMEDOUT);
    IS(last.calls, 0);
    pool = NULL;
    OK(gyre_loop_destroy(loop));
    OK(gyre_loop_create(NULL, &loop));
    IS(last.result.status, -ECANCELED);
}

static void *query_from_this_thread(void *result)
{
    ((gyre_result *)result)->status = gyre_postgres_query(pool, "select 1", NULL, NULL, NULL, NULL);
    return NULL;
}

Test(transaction, the_error_says_that_it_has_ended_or_that_its_pool_is_another_threads)
{
    gyre_result begun = begin_and_insert("1");
    gyre_result_release(&begun);
    gyre_result refused = {.status = gyre_postgres_commit(begun.data, NULL, NULL, NULL)};
    cr_assert_not_null(strstr(gyre_postgres_error(&refused), "transaction has ended"));

    pthread_t thread;
    OK(pthread_create(&thread, NULL, query_from_this_thread, &refused));
    OK(pthread_join(thread, NULL));
    cr_assert_not_null(strstr(gyre_postgres_error(&refused), "another thread"));
}
