/*
 * The deadlock that the server cannot see: a transaction waits for a query on the pool, and that query is stuck behind
 * statements that wait for the transaction's locks. Slow statements look the same from here, so the server is asked.
 */
#include "postgres/pool.h"

#include <stdlib.h>

enum {
    STALL_SECONDS = 5,
    RECHECK_MS = 20,
    CHECK_SLACK_MS = 200,
};

typedef gyre__postgres_pool pool;
typedef gyre__postgres_connection connection;

/*
 * This lists the sessions that have been idle in a transaction for STALL_SECONDS, and those that wait for them, also
 * through others. It drops any role that the connection string sets, which could not see those sessions' state.
 */
static const char find_stuck[] =
    "set local role none;"
    "with recursive waits as materialized"
    "  (select pid, unnest(pg_blocking_pids(pid)) as holder from pg_locks where not granted),"
    "stuck as (select pid from pg_stat_activity"
    "  where state like 'idle in transaction%' and state_change < now() - interval '5 s'"
    "  union select waits.pid from waits join stuck on holder = stuck.pid)"
    "select pid from stuck";

static bool is_old(uint64_t time_ns)
{
    return gyre_now_ns() - time_ns >= STALL_SECONDS * GYRE_SECOND;
}

/* Whether the previous check already found the query waiting. That check may have run a little late. */
static bool has_waited_long(const gyre__query *query)
{
    return query->found_waiting_ns != 0 && is_old(query->found_waiting_ns - CHECK_SLACK_MS * GYRE_MILLISECOND);
}

/* A BEGIN does not count, since transactions may well take turns that are this long. */
static bool note_waiting_statements(pool *self)
{
    bool is_stalled = false;
    GYRE__EACH (link, &self->waiting) {
        gyre__query *query = GYRE__OWNER(link, gyre__query, link);
        if (!query->in_transaction && query->found_waiting_ns == 0)
            query->found_waiting_ns = gyre_now_ns();
        is_stalled |= has_waited_long(query);
    }
    return is_stalled && is_old(self->last_batch_ns);
}

/* Only a statement that can be repeated may be taken out of the way. */
static bool pipeline_is_stalled(const connection *one)
{
    return !one->reserved && one->sent_count > 1 && is_old(one->last_batch_ns) &&
           gyre__query_first(&one->sent)->kind != GYRE__SQL_OTHER;
}

static bool is_listed(const PGresult *stuck, const connection *one)
{
    for (int row = 0; row < PQntuples(stuck); row++)
        if (strtol(PQgetvalue(stuck, row, 0), NULL, 10) == one->server_pid)
            return true;
    return false;
}

static void fail_waiting_statements(pool *self)
{
    GYRE__EACH (link, &self->waiting) {
        gyre__query *query = GYRE__OWNER(link, gyre__query, link);
        if (!has_waited_long(query))
            continue;
        gyre__unlink(link);
        query->cause = "every connection of the pool is held by an idle transaction or waits for its locks; "
                       "run a transaction's queries on the transaction itself";
        query->finish(query, -EDEADLK);
    }
    self->changed = true;
}

/* A cancelled statement is queued again, which lets those behind it run. The next of them may be stuck too. */
static void on_answer(void *arg, PGconn *unused, const gyre__postgres_transfer *answer)
{
    (void)unused;
    pool *self = arg;
    PGresult *stuck = answer->count > 0 ? answer->results[0] : NULL;
    bool all_are_stuck = true;
    self->asking = NULL;
    GYRE__EACH (link, &self->connections) {
        connection *one = GYRE__OWNER(link, connection, link);
        if (!is_listed(stuck, one)) {
            all_are_stuck &= !one->pq && one->reserved; /* A transaction keeps a lost connection's place. */
        } else if (pipeline_is_stalled(one)) {
            gyre__query_first(&one->sent)->goes_last = true;
            gyre__postgres_send_cancel(one);
            gyre_timer_start(self->deadlock_timer, RECHECK_MS * GYRE_MILLISECOND, STALL_SECONDS * GYRE_SECOND);
        }
    }
    if (all_are_stuck && !self->connecting && is_old(self->last_batch_ns))
        fail_waiting_statements(self);
    PQclear(stuck);
}

void gyre__deadlock_check(void *arg)
{
    pool *self = arg;
    bool has_transaction = false, has_idle_transaction = false, is_stalled = note_waiting_statements(self);
    GYRE__EACH (link, &self->connections) {
        const connection *one = GYRE__OWNER(link, connection, link);
        has_transaction |= one->reserved;
        has_idle_transaction |= one->reserved && gyre__postgres_connection_idle(one);
        is_stalled |= pipeline_is_stalled(one);
    }
    self->watches_deadlocks = has_transaction;
    if (!has_transaction)
        gyre_timer_stop(self->deadlock_timer);
    else if (has_idle_transaction && is_stalled && !self->asking)
        self->asking = gyre__postgres_ask(self->loop, self->conninfo, find_stuck, on_answer, self);
}

void gyre__deadlock_watch(pool *self)
{
    if (!self->watches_deadlocks)
        gyre_timer_start(self->deadlock_timer, STALL_SECONDS * GYRE_SECOND, STALL_SECONDS * GYRE_SECOND);
    self->watches_deadlocks = true;
}
