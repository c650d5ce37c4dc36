/* A connection's life, and the cancelling of its queries. */
#include "postgres/connection.h"

enum {
    /* A cancel costs the server a process, so a query first gets this long to finish by itself. */
    FIRST_CANCEL_MS = 20,
    NEXT_CANCEL_MS = 1000,
    CANCEL_LIMIT = 10,
    KEEP_BUFFERS_SECONDS = 1,
    RETRY_REPLACEMENT_SECONDS = 60,
};

void gyre__postgres_finish_query(gyre__query *query, int status)
{
    gyre__unlink(&query->link);
    query->connection->sent_count -= query->sent;
    query->preparing = NULL;
    query->finish(query, status);
}

void gyre__postgres_finish_before_reset(gyre__postgres_connection *self)
{
    gyre__query *query = self->before_reset;
    self->before_reset = NULL;
    if (query)
        query->finish(query, gyre__postgres_has_failed(query->result) ? -EREMOTEIO : 0);
}

static gyre__postgres_call *start_cancel(gyre__postgres_connection *self, gyre__postgres_call_fn *done)
{
    PGcancel *cancel = self->spare_cancel;
    self->spare_cancel = NULL;
    return gyre__postgres_cancel(self->loop, cancel || self->transfer ? cancel : PQgetCancel(self->pq), done, self);
}

void gyre__postgres_join_thread(gyre__postgres_connection *self)
{
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    self->has_thread = false;
}

static void on_replacement_due(void *arg)
{
    gyre__postgres_connection *self = arg;
    self->wants_replacement = true;
    *self->changed = true;
}

void gyre__postgres_note_large_buffer(gyre__postgres_connection *self)
{
    self->has_large_buffers = true;
    self->wants_replacement = false;
    gyre_timer_start(self->replacement_timer, KEEP_BUFFERS_SECONDS * GYRE_SECOND, 0);
}

void gyre__postgres_put_off_replacement(gyre__postgres_connection *self)
{
    self->wants_replacement = false;
    if (self->pq)
        gyre_timer_start(self->replacement_timer, RETRY_REPLACEMENT_SECONDS * GYRE_SECOND, 0);
}

static void close_libpq(gyre__postgres_connection *self)
{
    if (self->has_large_buffers || self->is_long)
        gyre__postgres_finish_large(self->loop, self->pq);
    else
        PQfinish(self->pq);
    PQfreeCancel(self->spare_cancel);
    self->pq = NULL;
}

/*
 * Rows whose Sync has not arrived are discarded, because the statement may not have committed. A transfer is under way
 * here only if the loop is ending or the server ignores cancels, and it does not wait for the server.
 */
void gyre__postgres_connection_drop(gyre__postgres_connection *self, int status)
{
    if (!self->pq)
        return;
    gyre__postgres_join_thread(self);
    gyre__postgres_call_abandon(self->transfer);
    self->transfer = NULL;
    gyre__postgres_finish_before_reset(self);
    gyre__query *running = gyre__query_first(&self->sent);
    if (running && status == -ECANCELED && !self->cancelling)
        start_cancel(self, NULL);
    for (gyre__query *query; (query = gyre__query_first(&self->sent));) {
        if (!gyre__postgres_has_failed(query->result)) {
            gyre__postgres_clear(query->result);
            query->result = PQmakeEmptyPGresult(status == -ECONNRESET ? self->pq : NULL, PGRES_FATAL_ERROR);
        }
        gyre__postgres_finish_query(query, status);
    }
    for (gyre__query *query; (query = gyre__query_first(&self->unsent));) {
        query->repeatable = status == -ECONNRESET;
        gyre__postgres_finish_query(query, status);
    }
    gyre__postgres_call_abandon(self->cancelling);
    self->cancelling = NULL;
    gyre_timer_destroy(self->cancel_timer);
    gyre_timer_destroy(self->read_timer);
    gyre_timer_destroy(self->replacement_timer);
    gyre_poller_destroy(self->poller);
    gyre__statements_clear(&self->statements);
    close_libpq(self);
    self->transaction_failure = status;
    *self->changed = true;
}

void gyre__postgres_connection_destroy(gyre__postgres_connection *self)
{
    gyre__postgres_connection_drop(self, -ECANCELED);
    gyre__unlink(&self->link);
    gyre_memory_free(self->loop, self);
}

static void on_cancel_sent(void *arg, PGconn *pq, const gyre__postgres_transfer *transfer)
{
    (void)pq, (void)transfer;
    gyre__postgres_connection *self = arg;
    self->cancelling = NULL;
    *self->changed = true;
    if (self->past_limit)
        gyre_timer_start(self->read_timer, 0, 0);
}

void gyre__postgres_send_cancel(gyre__postgres_connection *self)
{
    if (self->cancelling)
        return;
    self->cancelled_since_idle = true;
    self->cancelling = start_cancel(self, on_cancel_sent);
}

/* The server ignores a cancel that arrives between two messages, so it is repeated. */
static void on_cancel_due(void *arg)
{
    gyre__postgres_connection *self = arg;
    if (++self->cancel_count > CANCEL_LIMIT)
        gyre__postgres_connection_drop(self, -ECONNRESET);
    else
        gyre__postgres_send_cancel(self);
}

void gyre__postgres_cancel_if_abandoned(gyre__postgres_connection *self)
{
    const gyre__query *first = gyre__query_first(&self->sent);
    if (first && first->abandoned)
        gyre_timer_start(self->cancel_timer, FIRST_CANCEL_MS * GYRE_MILLISECOND, NEXT_CANCEL_MS * GYRE_MILLISECOND);
}

void gyre__query_abandon(gyre__query *query, gyre_result failure)
{
    gyre__postgres_connection *self = query->connection;
    gyre_op_complete(query->op, failure);
    query->op = NULL;
    if (query->in_transaction && self && !self->transaction_failure)
        self->transaction_failure = -ECANCELED;
    query->abandoned = query->sent;
    if (self && query == gyre__query_first(&self->sent))
        gyre__postgres_cancel_if_abandoned(self);
}

int gyre__postgres_connection_create(gyre_loop *loop, PGconn *pq, const gyre_postgres_options *options, bool *changed,
                                     gyre__postgres_connection **out)
{
    gyre__postgres_connection *self = gyre_memory_alloc(loop, sizeof *self);
    if (!self) {
        PQfinish(pq);
        return -ENOMEM;
    }
    *self = (gyre__postgres_connection){
        .loop = loop, .pq = pq, .options = options, .is_tcp = *PQhostaddr(pq) != '\0', .changed = changed};
    self->server_pid = PQbackendPID(pq);
    self->began_read_only = gyre__postgres_is_read_only(pq);
    gyre__list_init(&self->unsent);
    gyre__list_init(&self->sent);
    gyre__list_init(&self->statements.known);
    gyre__list_init(&self->statements.forgotten);
    int status = gyre_timer_create(loop, on_cancel_due, self, &self->cancel_timer);
    if (status == 0)
        status = gyre_timer_create(loop, on_replacement_due, self, &self->replacement_timer);
    if (status == 0)
        status = gyre_timer_unref(self->replacement_timer) ?: gyre__postgres_pipeline_start(self);
    if (status < 0)
        gyre__postgres_connection_destroy(self);
    else
        *out = self;
    return status;
}
