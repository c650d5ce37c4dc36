#include "lib/postgres/pool.h"
#include "support/net.h"

#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>

POSTGRES_SUITE(query);

Test(query, parameters_stay_text_and_results_have_counts_values_and_nulls)
{
    const char *hostile = "'); drop table notes; -- \"é\\\n";
    gyre_result result = RUN(gyre_postgres_query, pool, "insert into notes values (1, $1), (2, $2), (3, $3)",
                             ARGS(hostile, GYRE_POSTGRES_NULL, ""));
    IS(result.count, 3);
    expect_result(result, 0, NULL);
    result = RUN(gyre_postgres_query, pool, "select body, id from notes order by id", NULL);
    IS(result.count, 3);
    cr_assert_null(gyre_postgres_value(&result, 1, 0));
    cr_assert_str_eq(gyre_postgres_value(&result, 2, 0), "");
    cr_assert_str_eq(gyre_postgres_value(&result, 2, 1), "3");
    cr_assert_null(gyre_postgres_value(&result, 3, 0));
    cr_assert_null(gyre_postgres_value(&result, 0, 2));
    expect_result(result, 0, hostile);

    result = RUN(gyre_postgres_query, pool, "select nothing", NULL);
    cr_assert_str_eq(gyre_postgres_error(&result), "column \"nothing\" does not exist");
    expect_result(result, -EREMOTEIO, "42703");
    EXPECT_QUERY(pool, "", 0, NULL);

    static const char *const refused[] = {"BEGIN", " /* a /* b */ */ -- c\r\n Start transaction", "set role x",
                                          "copy notes from stdin"};
    for (size_t i = 0; i < 4; i++)
        IS(gyre_postgres_query(pool, refused[i], NULL, NULL, NULL, NULL), -ENOTSUP);
}

Test(query, those_of_one_turn_share_a_connection_and_each_has_its_own_outcome)
{
    static const struct {
        const char *sql, *text;
        int status;
    } batch[] = {
        {"insert into notes values (1) returning id", "1", 0},
        {"select )", "42601", -EREMOTEIO},
        {"select from from", "42601", -EREMOTEIO},
        {"insert into notes values (1) returning id", "23505", -EREMOTEIO}, /* It fails only as it commits. */
        {"select 1 / (select 0)", "22012", -EREMOTEIO},
        {"insert into notes values (2) returning id", "2", 0},
    };
    outcome outcomes[6] = {0};
    for (size_t i = 0; i < 6; i++)
        OK(gyre_postgres_query(pool, batch[i].sql, NULL, NULL, record, &outcomes[i]));
    for (size_t i = 0; i < 6; i++)
        expect_result(wait_for(&outcomes[i]), batch[i].status, batch[i].text);
    cr_assert_str_eq(ask_database("select sum(id) from notes"), "3");
    EXPECT_QUERY(pool,
                 "select count(*) from pg_stat_activity where datname = 'postgres' and pid <> pg_backend_pid() "
                 "and application_name = ''",
                 0, "0");
}

Test(query, a_parameter_takes_the_type_that_its_column_has_now)
{
    static const char *const cases[][4] = {
        {"timestamp", "timestamptz", "2020-01-01 12:00+09", "2020-01-01 03:00+00"},
        {"date", "timestamp", "2020-01-01 12:34", "2020-01-01 12:34"},
        {"real", "numeric", "1234567.89", "1234567.89"},
        {"int", "text", "007", "007"},
    };
    const char *insert = "insert into typed values ($1) returning v = $2";
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        const char *const *one = cases[i / 2];
        char create[128], alter[64];
        snprintf(create, sizeof create, "drop table if exists typed; create table typed (v %s)", one[0]);
        snprintf(alter, sizeof alter, "alter table typed alter v type %s", one[1]);
        ask_database(create);
        gyre_result begun = i % 2 ? RUN(gyre_postgres_begin, pool) : (gyre_result){.data = pool};
        expect_result(RUN(gyre_postgres_query, begun.data, insert, ARGS(one[2], one[2])), 0, "t");
        if (i % 2)
            EXPECT_QUERY(begun.data, alter, 0, NULL);
        else
            ask_database(alter);
        expect_result(RUN(gyre_postgres_query, begun.data, insert, ARGS(one[2], one[2])), 0, "t");
        expect_result(RUN(gyre_postgres_query, begun.data, "select count(*) > 0 from typed where v = $1", ARGS(one[3])),
                      0, "t");
        if (i % 2)
            expect_result(RUN(gyre_postgres_commit, begun.data), 0, NULL);
    }
}

Test(query, those_of_one_pipeline_share_a_prepared_statement_or_each_get_its_error)
{
    outcome good[5] = {0}, bad[5] = {0};
    for (size_t i = 0; i < 5; i++) {
        OK(gyre_postgres_query(pool, "select count(*) from pg_prepared_statements", NULL, NULL, record, &good[i]));
        OK(gyre_postgres_query(pool, "select nothing", NULL, NULL, record, &bad[i]));
    }
    for (size_t i = 0; i < 5; i++) {
        expect_result(wait_for(&good[i]), 0, "1");
        gyre_result failed = wait_for(&bad[i]);
        cr_assert(strstr(gyre_result_explain(&failed), "a name or type"));
        expect_result(failed, -EREMOTEIO, "42703");
    }
}

Test(query, one_that_cannot_be_repeated_is_not_put_behind_one_that_may_be_cancelled)
{
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(pool, "select pg_sleep(1000)", NULL, token, NULL, NULL));
    EXPECT_QUERY(pool, "do 'begin end'", 0, NULL);
    OK(gyre_cancel_fire(token));
}

Test(query, keywords_are_recognised_in_a_locale_where_a_capital_i_has_no_dot)
{
    if (run_shell("localedef -i tr_TR -f UTF-8 ./tr_TR.UTF-8").status != 0)
        cr_skip_test("localedef cannot make the locale tr_TR");
    OK(setenv("LOCPATH", ".", true));
    cr_assert(setlocale(LC_CTYPE, "tr_TR.UTF-8"));
    IS(gyre_postgres_query(pool, "BEGIN", NULL, NULL, NULL, NULL), -ENOTSUP);
    setlocale(LC_CTYPE, "C");
}

Test(query, kept_statements_are_prepared_once_within_a_bound_and_again_after_a_change_of_schema)
{
    use_pool(conninfo, (gyre_postgres_options){.keep_prepared = true});
    for (int i = 0; i < 3; i++)
        EXPECT_QUERY(pool, "select * from notes", 0, NULL);
    EXPECT_QUERY(pool, "select generic_plans from pg_prepared_statements where statement like 'select * %'", 0, "3");
    ask_database("alter table notes add extra int; insert into notes values (7)");
    EXPECT_QUERY(pool, "select * from notes", 0, "7");
    for (int i = 0; i < 600; i++) {
        char sql[32];
        snprintf(sql, sizeof sql, "select %d", i);
        EXPECT_QUERY(pool, sql, 0, sql + strlen("select "));
    }
    EXPECT_QUERY(pool, "select count(*) between 1 and 256 from pg_prepared_statements", 0, "t");

    use_pool(conninfo, (gyre_postgres_options){.never_prepare = true});
    EXPECT_QUERY(pool, "select count(*) from pg_prepared_statements", 0, "0");
}

enum {
    CROWD = 3000,
    LARGE_BYTES = 8 << 20
};

Test(query, a_crowd_and_large_values_pass_both_ways_up_to_the_limit)
{
    use_pool(conninfo, (gyre_postgres_options){.query_limit = CROWD});
    char *large = calloc(1, LARGE_BYTES + 1);
    memset(large, 'x', LARGE_BYTES);
    static outcome outcomes[CROWD];
    char number[16];
    for (int i = 0; i < CROWD; i++) {
        snprintf(number, sizeof number, "%d", i);
        OK(gyre_postgres_query(pool, "select $1::text", ARGS(i < 3 ? large : number), NULL, record, &outcomes[i]));
    }
    IS(gyre_postgres_query(pool, "select 1", NULL, NULL, NULL, NULL), -ENOBUFS);
    for (int i = 0; i < CROWD; i++) {
        snprintf(number, sizeof number, "%d", i);
        expect_result(wait_for(&outcomes[i]), 0, i < 3 ? large : number);
    }
    free(large);
}

Test(query, a_slow_one_delays_no_later_one_and_its_token_cancels_it_on_the_server)
{
    outcome slow = {0}, behind = {0};
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(pool, "insert into notes select 1 from pg_sleep(1000)", NULL, token, record, &slow));
    OK(gyre_postgres_query(pool, "select 2", NULL, NULL, record, &behind));
    wait_for_sleepers("1");
    EXPECT_QUERY(pool, "select 3", 0, "3");
    OK(gyre_cancel_after(token, 1));
    expect_result(wait_for(&slow), -ETIMEDOUT, "");
    expect_result(wait_for(&behind), 0, "2");
    wait_for_sleepers("0");
    cr_assert_str_eq(ask_database("select count(*) from notes"), "0");
}

Test(query, a_restart_fails_what_was_running_repeats_nothing_and_is_followed_by_a_reconnect)
{
    outcome slow = {0};
    ask_database("create sequence runs");
    OK(gyre_postgres_query(pool, "select nextval('runs'), pg_sleep(1000)", NULL, NULL, record, &slow));
    wait_for_sleepers("1");
    EXPECT_QUERY(pool, "select 1", 0, "1");
    stop_database();
    expect_result(wait_for(&slow), -ECONNRESET, "57P01");
    gyre_result refused = RUN(gyre_postgres_query, pool, "select 1", NULL);
    cr_assert_not_null(strstr(gyre_postgres_error(&refused), "Connection refused"));
    cr_assert_null(strchr(gyre_postgres_error(&refused), '\n'));
    expect_result(refused, -ECONNREFUSED, "");
    start_database();
    EXPECT_QUERY(pool, "select last_value from runs", 0, "1");

    /* An idle connection's end is noticed before the next query is sent on it. */
    stop_database();
    start_database();
    run_for(GYRE_MILLISECOND);
    EXPECT_QUERY(pool, "select 4", 0, "4");
}

Test(query, a_silent_server_holds_up_no_deadline_and_a_bad_string_is_named)
{
    gyre_address address;
    gyre_listener *silent = listen_on_loopback(&address);
    char text[100];
    snprintf(text, sizeof text, "postgres://%s/x", gyre_address_format(&address, (char[GYRE_ADDRESS_TEXT_BYTES]){0}));
    use_pool(text, (gyre_postgres_options){0});
    outcome waiting = {0};
    gyre_cancel *token = new_token();
    OK(gyre_postgres_query(pool, "select 1", NULL, token, record, &waiting));
    gyre_result accepted = RUN(gyre_accept, silent);
    OK(gyre_cancel_fire(token));
    expect_result(wait_for(&waiting), -ECANCELED, "");

    use_pool("hots=127.0.0.1", (gyre_postgres_options){0});
    gyre_result refused = RUN(gyre_postgres_query, pool, "select 1", NULL);
    cr_assert_not_null(strstr(gyre_postgres_error(&refused), "\"hots\""));
    expect_result(refused, -ECONNREFUSED, "");
    OK(gyre_listener_close(silent, NULL, NULL));
    gyre_result_release(&accepted);
    OK(gyre_loop_run(loop));
}

static gyre_result connect_without_printing(void)
{
    int original = dup(STDERR_FILENO), file = creat("errors", 0600);
    dup2(file, STDERR_FILENO);
    gyre_result result = RUN(gyre_postgres_query, pool, "select 1", NULL);
    dup2(original, STDERR_FILENO);
    close(original);
    close(file);
    cr_assert_str_empty(run_shell("cat errors").output);
    return result;
}

Test(query, a_warning_that_the_server_sends_at_login_is_not_printed)
{
    ask_database("alter role test set default_tablespace = 'missing'");
    expect_result(connect_without_printing(), 0, "1");
}

static gyre_result log_in_with(const char *settings)
{
    char text[200];
    snprintf(text, sizeof text, "%s %s", conninfo, settings);
    use_pool(text, (gyre_postgres_options){0});
    return connect_without_printing();
}

Test(query, a_mistaken_timeout_is_named_even_if_the_server_is_quick_or_a_service_sets_it)
{
    OK(run_shell("printf '[a]\\nconnect_timeout=soon\\n[b]\\nkeepalives_idle=soon\\n' >services").status);
    OK(setenv("PGSERVICEFILE", "services", 1));
    for (const char *const *way = ARGS("connect_timeout=soon", "service=a", "service=b"); *way; way++) {
        gyre_result refused = log_in_with(*way);
        cr_assert(strstr(gyre_postgres_error(&refused), "\"soon\""), "%s", *way);
        expect_result(refused, -ECONNREFUSED, "");
    }
}

Test(query, an_empty_or_overlong_timeout_is_named_even_if_the_server_is_quick)
{
    for (const char *const *way = ARGS("connect_timeout=''", "connect_timeout=10000000000"); *way; way++) {
        gyre_result refused = log_in_with(*way);
        cr_assert(refused.status < 0 && strstr(gyre_postgres_error(&refused), "connect_timeout"), "%s", *way);
        expect_result(refused, -ECONNREFUSED, "");
    }
    OK(setenv("PGCONNECT_TIMEOUT", "", 1));
    expect_result(log_in_with(""), 0, "1");
}

Test(query, a_url_may_have_white_space_around_it_and_capitals_in_its_scheme_but_no_other_scheme)
{
    char text[200];
    snprintf(text, sizeof text, " PostgreSQL://test@127.0.0.1:%u/postgres\r\n", database_port);
    char problem[100];
    OK(gyre_postgres_check(text, problem, sizeof problem));
    use_pool(text, (gyre_postgres_options){0});
    EXPECT_QUERY(pool, "select 1", 0, "1");
    for (const char *const *url = ARGS("jdbc:postgresql://127.0.0.1/a?user=b", "mysql://127.0.0.1/a"); *url; url++) {
        IS(gyre_postgres_check(*url, problem, sizeof problem), -EINVAL);
        cr_assert_not_null(strstr(problem, "scheme"));
        IS(gyre_postgres_create(loop, *url, NULL, &(gyre_postgres *){NULL}), -EINVAL);
    }
    OK(gyre_postgres_check("host=127.0.0.1 password=a://b", problem, sizeof problem));
}

Test(query, a_connection_goes_to_the_first_host_that_answers)
{
    gyre_address address;
    gyre_listener *silent = listen_on_loopback(&address);
    char text[200];
    snprintf(text, sizeof text,
             "postgres://test@%s,127.0.0.1:%u/postgres?connect_timeout=2&target_session_attrs=read-write",
             gyre_address_format(&address, (char[GYRE_ADDRESS_TEXT_BYTES]){0}), database_port);
    use_pool(text, (gyre_postgres_options){0});
    EXPECT_QUERY(pool, "select 1", 0, "1");
    OK(gyre_listener_close(silent, NULL, NULL));
}

Test(query, a_connection_is_closed_once_if_its_server_has_become_read_only)
{
    use_pool(conninfo, (gyre_postgres_options){.connection_limit = 1});
    gyre_result before = RUN(gyre_postgres_query, pool, "select pg_backend_pid()", NULL);
    ask_database("alter system set default_transaction_read_only = on");
    ask_database("select pg_reload_conf()");
    while (strcmp(ask_database("show transaction_read_only"), "on") != 0)
        run_for(GYRE_MILLISECOND);
    EXPECT_QUERY(pool, "insert into notes values (1)", -EREMOTEIO, "25006");
    gyre_result after = RUN(gyre_postgres_query, pool, "select pg_backend_pid()", NULL);
    cr_assert_str_neq(gyre_postgres_value(&before, 0, 0), gyre_postgres_value(&after, 0, 0));
    EXPECT_QUERY(pool, "insert into notes values (1)", -EREMOTEIO, "25006");
    EXPECT_QUERY(pool, "select pg_backend_pid()", 0, gyre_postgres_value(&after, 0, 0));
    gyre_result_release(&before);
    gyre_result_release(&after);
}

Test(query, close_delivers_what_was_accepted_and_the_loops_end_cancels_on_the_server)
{
    OK(gyre_postgres_query(pool, "insert into notes values (5)", NULL, NULL, NULL, NULL));
    gyre_postgres *closed = pool;
    use_pool(conninfo, (gyre_postgres_options){0});
    IS(gyre_postgres_query(closed, "select 1", NULL, NULL, NULL, NULL), -EBADF);
    cr_assert_str_eq(ask_database("select id from notes"), "5");

    outcome slow = {0};
    OK(RUN(gyre_postgres_begin, pool).status);
    OK(gyre_postgres_query(pool, "select pg_sleep(1000)", NULL, NULL, record, &slow));
    wait_for_sleepers("1");
    OK(gyre_loop_destroy(loop));
    pool = NULL;
    expect_result(slow.result, -ECANCELED, "");
    OK(gyre_loop_create(NULL, &loop));
    wait_for_sleepers("0");
}
