#include "postgres/connection.h"

#include "base/util.h"
#include "postgres/sql.h"

#include <netinet/tcp.h>

enum {
    /* A cancel costs the server a process, so a query first gets this long to finish by itself. */
    FIRST_CANCEL_MS = 20,
    NEXT_CANCEL_MS = 1000,
    CANCEL_LIMIT = 10,
    /* A connection is closed if a result goes this far past the limit, in spite of a cancel. */
    OVERRUN_LIMIT_BYTES = 64 << 20,
    /* Reading pauses while this many queries are in flight, for less time than the server needs to run them. */
    PAUSE_MIN_QUERIES = 8,
    PAUSE_PER_QUERY_NS = 8000,
    PAUSE_LIMIT_NS = 250000,
    EVENTS = GYRE_POLL_READABLE | GYRE_POLL_PEER_ENDED | GYRE_POLL_UNREF,
};

/* The reference is weak, since libpq may have been built without OpenSSL. */
__attribute__((weak)) int SSL_pending(const void *ssl);

static gyre__query *first_of(const gyre__list *queries)
{
    return gyre__list_empty(queries) ? NULL : GYRE__OWNER(queries->next, gyre__query, link);
}

static void finish(gyre__query *query, int status)
{
    gyre__unlink(&query->link);
    query->connection->sent_count -= query->sent;
    query->preparing = NULL;
    query->finish(query, status);
}

static bool has_failed(const PGresult *result)
{
    return result && PQresultStatus(result) == PGRES_FATAL_ERROR;
}

/* Rows whose Sync has not arrived are discarded, because the statement may not have committed. */
void gyre__postgres_connection_drop(gyre__postgres_connection *self, int status)
{
    if (!self->pq)
        return;
    gyre__query *running = first_of(&self->sent);
    if (running && status == -ECANCELED && !self->cancelling)
        gyre__postgres_cancel(self->loop, self->pq, NULL, NULL);
    for (gyre__query *query; (query = first_of(&self->sent));) {
        if (!has_failed(query->result)) {
            PQclear(query->result);
            query->result = PQmakeEmptyPGresult(status == -ECONNRESET ? self->pq : NULL, PGRES_FATAL_ERROR);
        }
        finish(query, status);
    }
    for (gyre__query *query; (query = first_of(&self->unsent));) {
        query->repeatable = status == -ECONNRESET;
        finish(query, status);
    }
    gyre__postgres_call_abandon(self->cancelling);
    self->cancelling = NULL;
    gyre_timer_destroy(self->cancel_timer);
    gyre_timer_destroy(self->read_timer);
    gyre_poller_destroy(self->poller);
    gyre__statements_clear(&self->statements);
    PQfinish(self->pq);
    self->pq = NULL;
    self->transaction_failure = status;
    *self->changed = true;
}

void gyre__postgres_connection_destroy(gyre__postgres_connection *self)
{
    gyre__postgres_connection_drop(self, -ECANCELED);
    gyre__unlink(&self->link);
    gyre_memory_free(self->loop, self);
}

static void on_cancel_sent(void *arg, PGconn *unused)
{
    (void)unused;
    gyre__postgres_connection *self = arg;
    self->cancelling = NULL;
    *self->changed = true;
    if (self->past_limit)
        gyre_timer_start(self->read_timer, 0, 0);
}

static void send_cancel(gyre__postgres_connection *self)
{
    if (self->cancelling)
        return;
    self->cancelled_since_idle = true;
    self->cancelling = gyre__postgres_cancel(self->loop, self->pq, on_cancel_sent, self);
}

/* The server ignores a cancel that arrives between two messages, so it is repeated. */
static void on_cancel_due(void *arg)
{
    gyre__postgres_connection *self = arg;
    if (++self->cancel_count > CANCEL_LIMIT)
        gyre__postgres_connection_drop(self, -ECONNRESET);
    else
        send_cancel(self);
}

static void cancel_first_if_abandoned(gyre__postgres_connection *self)
{
    const gyre__query *first = first_of(&self->sent);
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
    if (self && query == first_of(&self->sent))
        cancel_first_if_abandoned(self);
}

static void refuse_result(gyre__query *query)
{
    if (query->op)
        gyre__query_abandon(query, (gyre_result){-EMSGSIZE, .cause = "the result is past the pool's size limit"});
}

/*
 * libpq cannot skip the rest of a result, but it discards the rows when a cancel arrives as an error. That saves the
 * connection, and so the queries behind this one.
 *
 * @return false if the connection must be closed instead.
 */
static bool limit_partial_result(gyre__postgres_connection *self)
{
    uint64_t bytes = gyre__meter_read(&self->meter, PQsocket(self->pq), self->is_tcp);
    if (bytes <= self->options->result_limit_bytes)
        return true;
    if (!self->past_limit) {
        self->past_limit = true;
        refuse_result(first_of(&self->sent));
        send_cancel(self);
    }
    return bytes - self->options->result_limit_bytes <= OVERRUN_LIMIT_BYTES;
}

static bool field_is(const PGresult *result, int field, const char *text)
{
    const char *value = PQresultErrorField(result, field);
    return value && strcmp(value, text) == 0;
}

/*
 * The pool itself causes two failures, and may retry after them. The server refuses a prepared statement, without
 * running it, if its table's columns have changed. And a cancel names only the connection, so it can hit the query
 * after the intended one. The server rolls that query back, unless it is of a kind that can commit part of its work.
 */
static void note_failure(gyre__postgres_connection *self, gyre__query *query)
{
    static const char *const atomic[] = {"select", "insert", "update", "delete", "merge", "with", "values", NULL};
    bool stale = field_is(query->result, PG_DIAG_SOURCE_FUNCTION, "RevalidateCachedQuery") ||
                 field_is(query->result, PG_DIAG_SOURCE_FUNCTION, "FetchPreparedStatement");
    bool hit = self->cancelled_since_idle && field_is(query->result, PG_DIAG_SQLSTATE, "57014");
    self->statements_stale |= stale;
    query->repeatable = (stale || hit) && gyre__sql_begins_with(query->sql, atomic);
}

static void end_first_query(gyre__postgres_connection *self, gyre__query *query)
{
    bool failed = has_failed(query->result);
    if (failed)
        note_failure(self, query);
    if (query->abandoned) {
        gyre_timer_stop(self->cancel_timer);
        self->cancel_count = 0;
    }
    self->meter = (gyre__meter){0};
    self->past_limit = false;
    finish(query, failed ? -EREMOTEIO : 0);
    cancel_first_if_abandoned(self);
    *self->changed |= gyre__list_empty(&self->sent);
}

/* A query reports its first error, even if rows came before it, as they do when a deferred constraint fails. */
static void take_result(gyre__postgres_connection *self, gyre__query *query, PGresult *result)
{
    ExecStatusType kind = PQresultStatus(result);
    gyre__statement *preparing = query->preparing;
    query->preparing = NULL;
    if (preparing && kind == PGRES_COMMAND_OK)
        preparing->ready = true;
    else if (preparing)
        gyre__statement_remove(&self->statements, preparing);
    if (PQntuples(result) > 0 && PQresultMemorySize(result) > self->options->result_limit_bytes)
        refuse_result(query);
    if (kind == PGRES_PIPELINE_SYNC || kind == PGRES_PIPELINE_ABORTED || has_failed(query->result)) {
        PQclear(result);
    } else {
        PQclear(query->result);
        query->result = result;
    }
    if (kind == PGRES_PIPELINE_SYNC)
        end_first_query(self, query);
}

/* libpq gives NULL after each command's result. Two in a row mean that it has no more to give. */
static void take_results(gyre__postgres_connection *self)
{
    unsigned nulls = 0;
    for (gyre__query *query; nulls < 2 && (query = first_of(&self->sent)) && !PQisBusy(self->pq);) {
        PGresult *result = PQgetResult(self->pq);
        nulls = result ? 0 : nulls + 1;
        if (result)
            take_result(self, query, result);
        if (PQstatus(self->pq) == CONNECTION_BAD)
            return;
    }
    for (PGnotify *unwanted; (unwanted = PQnotifies(self->pq));)
        PQfreemem(unwanted);
}

/* Bytes that OpenSSL has decrypted and libpq has not yet taken do not make the socket readable. */
static bool read_input(gyre__postgres_connection *self)
{
    for (;;) {
        if (!PQconsumeInput(self->pq))
            return false;
        const void *ssl = SSL_pending ? PQsslStruct(self->pq, "OpenSSL") : NULL;
        if (!ssl || SSL_pending(ssl) == 0)
            return true;
    }
}

/*
 * The server sends each result in a packet of its own, and waking up for one costs more than handling it. So while a
 * long pipeline makes progress, its results are left to gather for a moment. A result that is past the limit is not
 * read until its cancel has been delivered.
 */
static int wait_for_socket(gyre__postgres_connection *self, bool has_output, bool made_progress)
{
    if (self->past_limit && self->cancelling)
        return gyre_poller_set(self->poller, 0);
    if (has_output || !made_progress || self->sent_count < PAUSE_MIN_QUERIES)
        return gyre_poller_set(self->poller, EVENTS | (has_output ? GYRE_POLL_WRITABLE : 0));
    return gyre_poller_set(self->poller, 0)
               ?: gyre_timer_start(self->read_timer, gyre__min(self->sent_count * PAUSE_PER_QUERY_NS, PAUSE_LIMIT_NS),
                                   0);
}

/* libpq also reads while it waits to write, so results can be waiting after either. @return false after a failure. */
static bool write_and_take_results(gyre__postgres_connection *self, bool has_read)
{
    size_t count_before = self->sent_count;
    int unwritten = PQflush(self->pq);
    if (unwritten < 0)
        return false;
    take_results(self);
    bool made_progress = self->sent_count < count_before;
    bool result_is_partial = has_read && !made_progress && self->sent_count > 0;
    return PQstatus(self->pq) != CONNECTION_BAD && (!result_is_partial || limit_partial_result(self)) &&
           wait_for_socket(self, unwritten > 0, made_progress) == 0;
}

static void on_ready(void *arg, int events)
{
    gyre__postgres_connection *self = arg;
    bool ended = events < 0 || (events & GYRE_POLL_PEER_ENDED && gyre__list_empty(&self->sent));
    if (ended || (events != GYRE_POLL_WRITABLE && !read_input(self)) || !write_and_take_results(self, true))
        gyre__postgres_connection_drop(self, -ECONNRESET);
}

static void on_pause_ended(void *self)
{
    on_ready(self, GYRE_POLL_READABLE);
}

/* Until the server has accepted a statement, other queries with its text go unprepared, in case it is refused. */
static bool send_query(gyre__postgres_connection *self, gyre__query *query)
{
    bool prepares = !self->options->never_prepare;
    gyre__statement *statement = prepares ? gyre__statement_find(&self->statements, query->sql) : NULL;
    bool usable = statement && statement->ready && !self->statements_stale;
    if (prepares && !statement && query->op) {
        statement = query->preparing = gyre__statement_add(&self->statements, query->sql);
        if (statement && !PQsendPrepare(self->pq, statement->name, query->sql, 0, NULL))
            return false;
        usable = statement != NULL;
    }
    int count = query->parameter_count;
    if (!(usable ? PQsendQueryPrepared(self->pq, statement->name, count, query->parameters, NULL, NULL, 0)
                 : PQsendQueryParams(self->pq, query->sql, count, NULL, query->parameters, NULL, NULL, 0)))
        return false;
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    return PQsendPipelineSync(self->pq);
#else
    return PQpipelineSync(self->pq);
#endif
}

/* Before version 17, libpq writes to the socket at each Sync, so the socket is corked to make one packet of them. */
static void cork(const gyre__postgres_connection *self, int on)
{
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    (void)self, (void)on;
#else
    if (self->is_tcp)
        setsockopt(PQsocket(self->pq), IPPROTO_TCP, TCP_CORK, &on, sizeof on);
#endif
}

void gyre__postgres_connection_flush(gyre__postgres_connection *self)
{
    for (gyre__query *query; self->transaction_failure && (query = first_of(&self->unsent));) {
        finish(query, self->transaction_failure);
        *self->changed = true;
    }
    if (gyre__list_empty(&self->unsent))
        return;
    self->cancelled_since_idle &= !gyre__list_empty(&self->sent);
    bool several = self->unsent.next != gyre__list_last(&self->unsent);
    bool working = true;
    if (several)
        cork(self, 1);
    for (gyre__query *query; working && (query = first_of(&self->unsent));) {
        gyre__list_push(&self->sent, gyre__list_pop(&self->unsent));
        query->sent = true;
        self->sent_count++;
        working = send_query(self, query);
    }
    if (several)
        cork(self, 0);
    if (!working || !write_and_take_results(self, false))
        gyre__postgres_connection_drop(self, -ECONNRESET);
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
    gyre__list_init(&self->unsent);
    gyre__list_init(&self->sent);
    gyre__list_init(&self->statements.all);
    int status = PQsetnonblocking(pq, 1) == 0 && PQenterPipelineMode(pq) ? 0 : -ECONNREFUSED;
    if (status == 0)
        status = gyre_timer_create(loop, on_cancel_due, self, &self->cancel_timer);
    if (status == 0)
        status = gyre_timer_create(loop, on_pause_ended, self, &self->read_timer);
    if (status == 0)
        status = gyre_poller_create(loop, PQsocket(pq), on_ready, self, &self->poller);
    if (status == 0)
        status = gyre_poller_set(self->poller, EVENTS);
    if (status < 0)
        gyre__postgres_connection_destroy(self);
    else
        *out = self;
    return status;
}
