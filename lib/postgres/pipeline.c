/* A connection's pipeline: sending its queries, and giving them their results. */
#include "base/util.h"
#include "postgres/connection.h"

#include <sys/ioctl.h>

enum {
    /* A connection is closed if a result goes this far past the limit, in spite of a cancel. */
    OVERRUN_LIMIT_BYTES = 64 << 20,
    /* Reading pauses while this many queries are in flight, for less time than the server needs to run them. */
    PAUSE_MIN_QUERIES = 8,
    PAUSE_PER_QUERY_NS = 8000,
    PAUSE_LIMIT_NS = 250000,
    /* Once libpq holds 32 KiB of a message, one call reads on for as long as bytes keep coming. */
    LOOP_INPUT_LIMIT_BYTES = 28 << 10,
    /* To quote a statement in an error, libpq fills tables of eight times its size. */
    LOOP_QUERY_LIMIT_BYTES = 256 << 10,
    /* Copying this much takes up to two milliseconds. A thread would slow down smaller pipelines by half. */
    LOOP_OUTPUT_LIMIT_BYTES = 4 << 20,
    EVENTS = GYRE_POLL_READABLE | GYRE_POLL_PEER_ENDED | GYRE_POLL_UNREF,
};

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
    self->is_long |= bytes > GYRE__POSTGRES_LARGE_BUFFER_BYTES;
    if (bytes <= self->options->result_limit_bytes)
        return true;
    if (!self->past_limit) {
        self->past_limit = true;
        refuse_result(gyre__query_first(&self->sent));
        gyre__postgres_send_cancel(self);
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
 * running it, if its table's columns have changed or it could not be prepared. And a cancel names only the connection,
 * so it can hit the query after the intended one. The server rolls that query back, unless it is of a kind that can
 * commit part of its work.
 */
static void note_failure(gyre__postgres_connection *self, gyre__query *query)
{
    bool stale = field_is(query->result, PG_DIAG_SOURCE_FUNCTION, "RevalidateCachedQuery") ||
                 field_is(query->result, PG_DIAG_SOURCE_FUNCTION, "FetchPreparedStatement");
    bool hit = self->cancelled_since_idle && field_is(query->result, PG_DIAG_SQLSTATE, "57014");
    self->statements_stale |= stale;
    /* A primary that has been demoted may keep its sessions. A new connection chooses among the hosts again. */
    self->must_close |= field_is(query->result, PG_DIAG_SQLSTATE, "25006") && !self->began_read_only &&
                        gyre__postgres_is_read_only(self->pq);
    query->repeatable = (stale || hit) && query->kind != GYRE__SQL_OTHER;
}

static void end_first_query(gyre__postgres_connection *self, gyre__query *query)
{
    bool failed = gyre__postgres_has_failed(query->result);
    if (failed)
        note_failure(self, query);
    /* libpq discards the rows that came before an error, so their lengths are not known. */
    if (failed && self->is_long)
        gyre__postgres_note_large_buffer(self);
    if (query->abandoned) {
        gyre_timer_stop(self->cancel_timer);
        self->cancel_count = 0;
    }
    self->meter = (gyre__meter){0};
    self->is_long = self->past_limit = false;
    /* The caller's next query may use another connection, and must not meet this session's locks there. */
    if (self->needs_reset && !self->reserved && query->op && self->sent_count == 1 && gyre__list_empty(&self->unsent)) {
        gyre__unlink(&query->link);
        self->sent_count = 0;
        self->before_reset = query;
    } else {
        gyre__postgres_finish_query(query, failed ? -EREMOTEIO : 0);
    }
    gyre__postgres_cancel_if_abandoned(self);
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
    if (kind == PGRES_PIPELINE_SYNC || kind == PGRES_PIPELINE_ABORTED || gyre__postgres_has_failed(query->result)) {
        gyre__postgres_clear(result);
    } else {
        gyre__postgres_clear(query->result);
        query->result = result;
    }
    if (kind == PGRES_PIPELINE_SYNC)
        end_first_query(self, query);
}

static void take_results(gyre__postgres_connection *self)
{
    for (PGresult *result; gyre__query_first(&self->sent) && (result = gyre__postgres_next_result(self->pq));) {
        take_result(self, gyre__query_first(&self->sent), result);
        if (PQstatus(self->pq) == CONNECTION_BAD)
            return;
    }
    for (PGnotify *unwanted; (unwanted = PQnotifies(self->pq));)
        PQfreemem(unwanted);
}

/*
 * The server sends each result in a packet of its own, and waking up for one costs more than handling it. So while a
 * long pipeline makes progress, its results are left to gather for a moment. A result that is past the limit is not
 * read until its cancel has been delivered.
 */
static int wait_for_socket(gyre__postgres_connection *self, bool made_progress)
{
    if (self->past_limit && self->cancelling)
        return gyre_poller_set(self->poller, 0);
    if (self->has_output || !made_progress || self->sent_count < PAUSE_MIN_QUERIES)
        return gyre_poller_set(self->poller, EVENTS | (self->has_output ? GYRE_POLL_WRITABLE : 0));
    return gyre_poller_set(self->poller, 0)
               ?: gyre_timer_start(self->read_timer, gyre__min(self->sent_count * PAUSE_PER_QUERY_NS, PAUSE_LIMIT_NS),
                                   0);
}

/* `count_before` is how many queries were in flight before the results were taken. @return false after a failure. */
static bool go_on(gyre__postgres_connection *self, size_t count_before, bool has_read)
{
    bool made_progress = self->sent_count < count_before;
    bool result_is_partial = has_read && !made_progress && self->sent_count > 0;
    if (made_progress)
        self->held_bytes = self->sent_count > 0 ? self->read_bytes : 0;
    return PQstatus(self->pq) != CONNECTION_BAD && (!result_is_partial || limit_partial_result(self)) &&
           wait_for_socket(self, made_progress) == 0;
}

/* libpq also reads while it waits to write, so results can be waiting after either. */
static bool write_and_take_results(gyre__postgres_connection *self, bool has_read)
{
    size_t count_before = self->sent_count;
    int unwritten = PQflush(self->pq);
    if (unwritten < 0)
        return false;
    self->has_output = unwritten > 0;
    take_results(self);
    return go_on(self, count_before, has_read);
}

/*
 * The thread may have read any amount, so later results go to a thread too, until the pipeline is empty. That also
 * keeps a long statement off the loop: libpq frees its copy when the result arrives, and quotes it in an error.
 */
static void on_transferred(void *arg, PGconn *pq, const gyre__postgres_transfer *transfer)
{
    (void)pq;
    gyre__postgres_connection *self = arg;
    size_t count_before = self->sent_count;
    self->transfer = NULL;
    self->has_output = transfer->has_output;
    self->read_bytes = self->held_bytes = LOOP_INPUT_LIMIT_BYTES + 1;
    *self->changed = true;
    if (transfer->had_long_message)
        gyre__postgres_note_large_buffer(self);
    for (size_t i = 0; i < transfer->count; i++)
        if (gyre__list_empty(&self->sent))
            gyre__postgres_clear(transfer->results[i]);
        else
            take_result(self, gyre__query_first(&self->sent), transfer->results[i]);
    if (transfer->failed || !go_on(self, count_before, true))
        gyre__postgres_connection_drop(self, -ECONNRESET);
}

/* libpq moves all of its unsent output after each write, so a long one goes to the thread too. */
static bool needs_thread(gyre__postgres_connection *self)
{
    int unread_bytes = 0;
    ioctl(PQsocket(self->pq), FIONREAD, &unread_bytes);
    self->read_bytes = (uint64_t)unread_bytes;
    self->held_bytes += self->read_bytes;
    return self->sent_count > 0 && (self->has_output || self->held_bytes > LOOP_INPUT_LIMIT_BYTES);
}

static bool start_transfer(gyre__postgres_connection *self, gyre__postgres_batch batch)
{
    if (gyre_poller_set(self->poller, 0) < 0)
        return false;
    self->spare_cancel = self->spare_cancel ?: PQgetCancel(self->pq);
    gyre__postgres_join_thread(self);
    if (!self->meter.running)
        gyre__meter_read(&self->meter, PQsocket(self->pq), self->is_tcp);
    self->transfer = gyre__postgres_start_transfer(self->loop, self->pq, batch, on_transferred, self, &self->thread);
    self->has_thread = self->transfer != NULL;
    return self->has_thread;
}

static void on_ready(void *arg, int events)
{
    gyre__postgres_connection *self = arg;
    bool ended = events < 0 || (events & GYRE_POLL_PEER_ENDED && gyre__list_empty(&self->sent));
    if (!ended && (self->transfer || (needs_thread(self) && start_transfer(self, (gyre__postgres_batch){0}))))
        return;
    if (ended || (events != GYRE_POLL_WRITABLE && !gyre__postgres_read(self->pq)) ||
        !write_and_take_results(self, true))
        gyre__postgres_connection_drop(self, -ECONNRESET);
}

static void on_pause_ended(void *self)
{
    on_ready(self, GYRE_POLL_READABLE);
}

/*
 * Only a query that can be repeated uses a statement that the server has yet to accept. If the server refuses that, the
 * query is sent again by itself, and so gets the real error.
 */
static bool may_use(const gyre__postgres_connection *self, const gyre__statement *statement, const gyre__query *query)
{
    return !self->statements_stale && (statement->ready || (!query->in_transaction && query->attempts == 0));
}

/* In a transaction, a statement could change the schema or the search path that a later one was prepared with. */
static void choose_statement(gyre__postgres_connection *self, gyre__query *query)
{
    query->statement_name = NULL;
    if (self->options->never_prepare || !query->op || query->kind == GYRE__SQL_OTHER ||
        (query->in_transaction && !self->options->keep_prepared))
        return;
    gyre__statement *statement = gyre__statement_find(&self->statements, query->sql);
    if (statement && !may_use(self, statement, query))
        return;
    if (!statement)
        statement = query->preparing = gyre__statement_add(&self->statements, query->sql);
    query->statement_name = statement ? statement->name : NULL;
}

/* Moves the queries from `unsent` to `sent`. */
static gyre__postgres_batch take_unsent(gyre__postgres_connection *self)
{
    gyre__postgres_batch batch = {.first = gyre__query_first(&self->unsent), .is_tcp = self->is_tcp};
    if (!self->has_output)
        self->output_bytes = 0;
    for (gyre__query *query; (query = gyre__query_first(&self->unsent)); batch.count++) {
        gyre__list_push(&self->sent, gyre__list_pop(&self->unsent));
        query->sent = true;
        choose_statement(self, query);
        size_t bytes = gyre_memory_size(query);
        self->output_bytes += bytes;
        batch.longest_bytes = gyre__max(batch.longest_bytes, bytes);
    }
    self->sent_count += batch.count;
    if (self->output_bytes > GYRE__POSTGRES_LARGE_BUFFER_BYTES)
        gyre__postgres_note_large_buffer(self);
    return batch;
}

void gyre__postgres_connection_flush(gyre__postgres_connection *self)
{
    for (gyre__query *query; self->transaction_failure && (query = gyre__query_first(&self->unsent));) {
        query->cause = gyre__transaction_cause(self->transaction_failure);
        gyre__postgres_finish_query(query, self->transaction_failure);
        *self->changed = true;
    }
    if (gyre__list_empty(&self->unsent) || self->transfer)
        return;
    self->cancelled_since_idle &= !gyre__list_empty(&self->sent);
    gyre__postgres_batch batch = take_unsent(self);
    bool is_large = batch.longest_bytes > LOOP_QUERY_LIMIT_BYTES || self->output_bytes > LOOP_OUTPUT_LIMIT_BYTES ||
                    self->held_bytes > LOOP_INPUT_LIMIT_BYTES;
    if (is_large && start_transfer(self, batch))
        return;
    if (!gyre__postgres_write(self->pq, batch) || !write_and_take_results(self, false))
        gyre__postgres_connection_drop(self, -ECONNRESET);
}

int gyre__postgres_pipeline_start(gyre__postgres_connection *self)
{
    if (PQsetnonblocking(self->pq, 1) != 0 || !PQenterPipelineMode(self->pq))
        return -ECONNREFUSED;
    int status = gyre_timer_create(self->loop, on_pause_ended, self, &self->read_timer);
    if (status == 0)
        status = gyre_poller_create(self->loop, PQsocket(self->pq), on_ready, self, &self->poller);
    return status ?: gyre_poller_set(self->poller, EVENTS);
}
