#include "lib/postgres/pool.h"

#include <stdlib.h>

POSTGRES_SUITE(session);

static const char *const changes[] = {
    "select pg_advisory_lock(1)",
    "SELECT PG_CATALOG . PG_TRY_ADVISORY_LOCK /* a */\r\n(1, 2)",
    "select \"pg_catalog\".\"pg_advisory_lock_shared\"(1)",
    "select '\\', E'\\'', $a$ $$ ' $a$, 1 as a$b$, 2 as \"'\", pg_try_advisory_lock_shared(1)",
    "with a as (select set_config('search_path', 'a', false)) select * from a",
    "select Set_Config('search_path', concat('a', ',', true), False)",
    "select set_config('a.b', set_config('search_path', 'a', false), true)",
    "select set_config('role', 'pg_monitor', false)",
    "create temp table a (b text default 'on commit drop')",
    "CREATE LOCAL\tTEMPORARY TABLE a (b int) ON COMMIT DELETE ROWS",
    "create or replace temp view a as select 1",
    "create table if not exists pg_temp.a (b int)",
    "select 1 into temp a",
    "select 1 into table \"pg_temp\".a",
    "prepare a as select 1",
    "declare a cursor with hold for select 1",
    NULL,
};

static void expect_clean_session(void)
{
    EXPECT_QUERY(pool,
                 "select concat_ws(' ', current_user, current_setting('search_path'), to_regclass('a'),"
                 "(select count(*) from pg_locks where locktype = 'advisory'),"
                 "(select count(*) from pg_prepared_statements where from_sql),"
                 "(select count(*) from pg_cursors where is_holdable))",
                 0, "test public 0 0 0");
}

static void use_one_connection(void)
{
    char text[200];
    snprintf(text, sizeof text, "%s options='-c search_path=public'", conninfo);
    use_pool(text, (gyre_postgres_options){.connection_limit = 1, .keep_prepared = true});
}

static void run_well(gyre_postgres *database, const char *sql)
{
    gyre_result result = RUN(gyre_postgres_query, database, sql, NULL);
    cr_assert_eq(result.status, 0, "%s: %s", sql, gyre_postgres_error(&result));
    gyre_result_release(&result);
}

Test(session, a_pool_refuses_what_would_reach_the_next_user)
{
    for (const char *const *sql = changes; *sql; sql++)
        cr_assert_eq(gyre_postgres_query(pool, *sql, NULL, NULL, NULL, NULL), -ENOTSUP, "%s", *sql);
    cr_assert(strstr(gyre_postgres_error(&(gyre_result){.status = -ENOTSUP}), "advisory locks"));
}

Test(session, a_pool_runs_what_only_looks_like_it)
{
    use_one_connection();
    for (const char *const *sql =
             ARGS("select 'pg_advisory_lock(1)', 'it''s pg_advisory_lock(1)' -- pg_advisory_lock(1)",
                  "select E'\\' pg_advisory_lock(1)', $é$ pg_advisory_lock(1) $é$ /* /* */ pg_advisory_lock(1) */",
                  "select 1 as pg_advisory_lock, 2 as \"set_config(\", pg_advisory_xact_lock(1)",
                  "select set_config('search_path', concat('a', array[1, 2]), TRUE), set_config('a.b', ')', 't')",
                  "create temp table a (b int) on commit drop", "select 1 as temp into temp from notes",
                  "insert into temp values (1)", "drop table temp", "select 1 into temp;",
                  "create table set_config (a int, b int, c int)", "insert into set_config (a, b, c) values (1, 2, 3)",
                  "create function set_config(text) returns int return 1", "select set_config('a')",
                  "create function f() returns int set search_path = pg_temp return 1",
                  "revoke execute on function set_config(text, text, boolean) from pg_monitor");
         *sql; sql++)
        run_well(pool, *sql);
    expect_clean_session();
    for (const char *const *sql = ARGS("select a_lock '", "select a_lock e'\\", "select a_lock $a$ $", "create \"");
         *sql; sql++)
        EXPECT_QUERY(pool, *sql, -EREMOTEIO, "42601");
}

Test(session, what_a_transaction_leaves_is_undone_after_its_commit_or_rollback)
{
    use_one_connection();
    for (const char *const *sql = changes; *sql; sql++)
        for (int commits = 0; commits < 2; commits++) {
            gyre_result begun = RUN(gyre_postgres_begin, pool);
            run_well(begun.data, *sql);
            if (commits)
                expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
            gyre_result_release(&begun);
            expect_clean_session();
        }
}

Test(session, a_lock_passes_from_one_transaction_to_the_next)
{
    gyre_result first = RUN(gyre_postgres_begin, pool), second = RUN(gyre_postgres_begin, pool);
    EXPECT_QUERY(first.data, "select pg_try_advisory_lock(1)", 0, "t");
    EXPECT_QUERY(second.data, "select pg_try_advisory_lock(1)", 0, "f");
    gyre_result_release(&first);
    run_well(second.data, "select pg_advisory_lock(1)");
    gyre_result_release(&second);
}

/* Dropping the tables makes the reset last longer than the query that follows. */
Test(session, a_commit_or_a_do_block_completes_only_after_the_reset)
{
    const char *sql =
        "do $$ begin for i in 1..200 loop execute format('create temp table a%s (b text)', i); end loop; end $$";
    const char *count = "select count(*) from pg_class where relpersistence = 't'";
    gyre_result first = RUN(gyre_postgres_begin, pool), second = RUN(gyre_postgres_begin, pool);
    run_well(first.data, sql);
    expect_result(RUN(gyre_postgres_commit, first.data), 0, NULL);
    EXPECT_QUERY(second.data, count, 0, "0");
    run_well(pool, sql);
    EXPECT_QUERY(second.data, count, 0, "0");
    gyre_result_release(&first);
    gyre_result_release(&second);
}

Test(session, what_a_do_block_leaves_is_undone_before_the_next_query)
{
    use_one_connection();
    OK(gyre_postgres_query(pool, "do 'begin set search_path = a; perform pg_advisory_lock(1); end'", NULL, NULL, NULL,
                           NULL));
    expect_clean_session();
}

Test(session, what_a_function_leaves_is_undone_after_a_transaction_that_has_a_do_block)
{
    use_one_connection();
    ask_database("create function leave() returns int language plpgsql as 'begin set search_path = a, public;"
                 "perform pg_advisory_lock(1); create temp table a (); return 7; end'");
    gyre_result begun = RUN(gyre_postgres_begin, pool);
    run_well(begun.data, "do 'begin end'");
    EXPECT_QUERY(begun.data, "select leave()", 0, "7");
    expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    gyre_result_release(&begun);
    expect_clean_session();
}

Test(session, a_setting_that_may_outlast_its_statement_is_undone)
{
    use_one_connection();
    for (const char *const *sql = ARGS("select set_config('search_path', 'a', t.local) from (select false as local) t",
                                       "select set_config('search_path', 'a', true and false)",
                                       "update pg_catalog.pg_settings set setting = 'a' where name = 'search_path'");
         *sql; sql++) {
        run_well(pool, *sql);
        expect_clean_session();
    }
    for (const char *const *local = ARGS("true", "false"); *local; local++) {
        expect_result(RUN(gyre_postgres_query, pool, "select set_config('search_path', 'a', $1)", ARGS(*local)), 0,
                      "a");
        expect_clean_session();
    }
}

Test(session, a_table_that_the_search_path_made_temporary_is_dropped)
{
    use_one_connection();
    for (const char *const *sql =
             ARGS("set local search_path = pg_temp", "select set_config('search_path', 'pg_temp', true)");
         *sql; sql++) {
        gyre_result begun = RUN(gyre_postgres_begin, pool);
        run_well(begun.data, *sql);
        run_well(begun.data, "create table a ()");
        expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
        gyre_result_release(&begun);
        expect_clean_session();
    }
}

Test(session, a_local_setting_and_similar_names_cost_no_reset)
{
    use_one_connection();
    for (const char *const *sql = ARGS("select set_config('a.b', 'c', true)", "select 1 as temp, 2 as employee_lock",
                                       "select count(*) from pg_settings");
         *sql; sql++)
        run_well(pool, *sql);
    EXPECT_QUERY(pool, "select count(*) from pg_prepared_statements", 0, "4");
}

Test(session, deeply_nested_calls_do_not_hold_up_the_loop)
{
    enum {
        DEPTH = 200000
    };
    char *sql = malloc(DEPTH * 32), *end = stpcpy(sql, "select ");
    for (int i = 0; i < 2 * DEPTH; i++)
        end = stpcpy(end, i < DEPTH ? "\"set_config\"(" : ", 'b', true)");
    EXPECT_QUERY(pool, sql, -EREMOTEIO, "42601");
    free(sql);
}

Test(session, a_long_statement_is_not_read_and_what_it_leaves_is_undone)
{
    use_one_connection();
    char *sql = NULL;
    cr_assert_gt(asprintf(&sql, "select %*s pg_advisory_lock(1)", 256 << 10, ""), 0);
    EXPECT_QUERY(pool, sql, 0, "");
    expect_clean_session();
    free(sql);
}

Test(session, one_that_cannot_be_reset_is_closed)
{
    use_one_connection();
    run_well(pool, "do $$ begin for i in 1..500 loop execute format('create temp table a%s (b text)', i); end loop;"
                   "create temp table a (); set statement_timeout = 1; end $$");
    expect_clean_session();
}
