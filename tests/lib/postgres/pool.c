#include "lib/postgres/pool.h"

gyre_postgres *pool;
const char *conninfo;

static void close_pool(void)
{
    outcome closed = {0};
    if (!pool)
        return;
    OK(gyre_postgres_close(pool, record, &closed));
    OK(wait_for(&closed).status);
    pool = NULL;
}

void use_pool(const char *text, gyre_postgres_options options)
{
    close_pool();
    OK(gyre_postgres_create(loop, text, &options, &pool));
}

void pool_begin(void)
{
    fixture_begin();
    conninfo = start_database();
    ask_database("create table notes (id int primary key deferrable initially deferred, body text)");
    use_pool(conninfo, (gyre_postgres_options){0});
}

/* A call that nobody waits for any more has a thread and a socket until it is done. */
static bool has_other_threads(void)
{
    return run_shell("grep -qs gyre-postgres /proc/%d/task/*/comm", getpid()).status == 0;
}

void pool_end(void)
{
    close_pool();
    end_database();
    while (has_other_threads())
        usleep(1000);
    fixture_end();
}

void expect_result(gyre_result result, int status, const char *text)
{
    cr_assert_eq(result.status, status, "%d, not %d: %s", result.status, status, gyre_postgres_error(&result));
    const char *actual = status < 0 ? gyre_postgres_sqlstate(&result) : gyre_postgres_value(&result, 0, 0);
    cr_assert_str_eq(actual ? actual : "(none)", text ? text : "(none)");
    gyre_result_release(&result);
}

void wait_for_sleepers(const char *count)
{
    while (strcmp(ask_database("select count(*) from pg_stat_activity where wait_event = 'PgSleep'"), count) != 0)
        run_for(5 * GYRE_MILLISECOND);
}
