/* Which of the waiting queries go to a connection together. */
#include "postgres/pool.h"

enum {
    BATCH_LIMIT = 256
};

typedef gyre__postgres_pool pool;
typedef gyre__postgres_connection connection;

static size_t count_transactions(const pool *self)
{
    size_t count = 0;
    GYRE__EACH (link, &self->connections) {
        const connection *one = GYRE__OWNER(link, connection, link);
        count += one->reserved && one != self->replaced;
    }
    return count;
}

/* Transactions leave one connection free, since those that hold the others may be waiting for queries on the pool. */
static bool may_begin(const pool *self)
{
    size_t count = count_transactions(self);
    return count == 0 || count + 1 < self->options.connection_limit;
}

void gyre__batch_resume_begin(pool *self)
{
    bool has_resumed_one =
        !gyre__list_empty(&self->waiting) && GYRE__OWNER(self->waiting.next, gyre__query, link)->resumed;
    if (gyre__list_empty(&self->begins) || has_resumed_one || !may_begin(self))
        return;
    GYRE__OWNER(self->begins.next, gyre__query, link)->resumed = true;
    gyre__link_after(&self->waiting, gyre__list_pop(&self->begins));
}

/*
 * A cancel can hit the statement after the intended one. So a BEGIN, and any other statement that cannot be repeated,
 * must be first in its batch. While a transaction is open, a statement that takes locks must be last in its batch.
 * Otherwise it could wait for the transaction while the transaction waits for a query behind it.
 */
void gyre__batch_take(pool *self, connection *idle)
{
    if (gyre__list_empty(&self->waiting))
        return;
    self->last_batch_ns = idle->last_batch_ns = gyre_now_ns();
    bool has_transactions = count_transactions(self) > 0;
    for (int count = 0; count < BATCH_LIMIT && !idle->reserved && !gyre__list_empty(&self->waiting);) {
        gyre__query *query = GYRE__OWNER(self->waiting.next, gyre__query, link);
        if (query->in_transaction && !may_begin(self)) {
            gyre__list_push(&self->begins, gyre__list_pop(&self->waiting));
            continue;
        }
        if (count++ > 0 && query->kind == GYRE__SQL_OTHER)
            return;
        idle->reserved = query->in_transaction;
        gyre__unlink(&query->link);
        gyre__query_queue(query, idle);
        idle->needs_reset = query->needs_reset;
        if (query->needs_reset || query->goes_last)
            return;
        if (has_transactions && (query->kind != GYRE__SQL_READ || gyre__sql_may_lock_rows(query->sql)))
            return;
    }
}

bool gyre__batch_can_grow(const pool *self)
{
    const gyre__query *first = gyre__query_first(&self->waiting);
    return first &&
           (first->kind == GYRE__SQL_READ || (first->kind == GYRE__SQL_WRITE && count_transactions(self) == 0));
}
