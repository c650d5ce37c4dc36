#include "postgres/pool.h"

#include "postgres/conninfo.h"

#include "postgres/result.h"

enum {
    DEFAULT_CONNECTION_LIMIT = 10,
    MAX_CONNECTION_LIMIT = 1024,
    DEFAULT_QUERY_LIMIT = 65536,
    DEFAULT_RESULT_LIMIT_BYTES = 1 << 30,
    PARAMETER_LIMIT = 65535,
    QUERY_LIMIT_BYTES = (1 << 30) - (1 << 20), /* The server takes messages of up to 1 GiB. */
    BATCH_WAIT_NS = 250000,
    ATTEMPT_LIMIT = 3,
    GROWTH_WAIT_MS = 5, /* Queries that find every connection busy for this long get another. */
    RECONNECT_WAIT_MS = 100,
};

typedef gyre__postgres_pool pool;
typedef gyre__postgres_connection connection;

/* Pending queries keep the pool and the loop alive, so that an abandoned query is still cancelled on the server. */
static int create_query(pool *self, const char *sql, const char *const *parameters, gyre__query **out)
{
    size_t count = 0;
    size_t text_bytes = strlen(sql) + 1;
    for (; parameters && parameters[count]; count++)
        text_bytes += parameters[count] == GYRE_POSTGRES_NULL ? 0 : strlen(parameters[count]) + 1;
    if (count > PARAMETER_LIMIT || text_bytes > QUERY_LIMIT_BYTES)
        return -ENOBUFS;
    gyre__query *query = gyre_memory_alloc(self->loop, sizeof *query + count * sizeof(char *) + text_bytes);
    if (!query)
        return -ENOMEM;
    char *text = (char *)&query->parameters[count];
    *query = (gyre__query){.finish = gyre__query_finish, .pool = self, .parameter_count = (int)count, .sql = text};
    query->kind = gyre__sql_kind_of(gyre__sql_first_word(sql));
    text = stpcpy(text, sql) + 1;
    for (size_t i = 0; i < count; i++) {
        query->parameters[i] = parameters[i] == GYRE_POSTGRES_NULL ? NULL : text;
        if (query->parameters[i])
            text = stpcpy(text, parameters[i]) + 1;
    }
    if (self->query_count++ == 0) {
        gyre_handle_retain(self);
        gyre_loop_ref(self->loop);
    }
    *out = query;
    return 0;
}

static void free_query(gyre__query *query)
{
    pool *self = query->pool;
    gyre__postgres_clear(query->result);
    gyre_memory_free(self->loop, query);
    if (--self->query_count == 0) {
        gyre_loop_unref(self->loop);
        gyre_handle_release(self);
    }
}

static bool may_repeat(const gyre__query *query)
{
    return query->repeatable && query->op && !query->in_transaction && query->attempts < ATTEMPT_LIMIT;
}

void gyre__query_finish(gyre__query *query, int status)
{
    if (may_repeat(query)) {
        gyre__postgres_clear(query->result);
        query->result = NULL;
        query->sent = query->repeatable = false;
        query->attempts++;
        gyre__query_queue(query, NULL);
        return;
    }
    if (query->op) {
        gyre_result result = gyre__postgres_result(status, query->result);
        result.cause = query->cause ?: result.cause;
        gyre_op_complete(query->op, result);
        query->result = NULL;
    }
    free_query(query);
}

static void on_query_token(gyre_op *op, int status)
{
    gyre__query *query = *(gyre__query **)gyre_op_state(op);
    gyre__query_abandon(query, (gyre_result){.status = status});
    query->pool->changed = true;
    if (!query->sent) {
        gyre__unlink(&query->link);
        query->finish(query, status);
    }
}

int gyre__query_begin(pool *self, const char *sql, const char *const *parameters, gyre_cancel *cancel, gyre_cb *cb,
                      void *arg, gyre__query **query)
{
    if (!sql)
        return -EINVAL;
    if (self->ended || self->query_count >= self->options.query_limit)
        return self->ended ? -ECANCELED : -ENOBUFS;
    gyre_op *op = NULL;
    int status = gyre_op_begin(self->loop, sizeof(gyre__query *), on_query_token, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    status = create_query(self, sql, parameters, query);
    if (status < 0) {
        gyre_op_abandon(op);
        return status;
    }
    *(gyre__query **)gyre_op_state(op) = *query;
    (*query)->op = op;
    return 0;
}

void gyre__query_queue(gyre__query *query, connection *target)
{
    query->connection = target;
    gyre__list_push(target ? &target->unsent : &query->pool->waiting, &query->link);
    query->pool->changed = true;
}

static void fail_waiting(pool *self, int status, PGconn *failed)
{
    gyre__list_append(&self->waiting, &self->begins);
    for (gyre__link *link; (link = gyre__list_pop(&self->waiting));) {
        gyre__query *query = GYRE__OWNER(link, gyre__query, link);
        query->result = failed ? PQmakeEmptyPGresult(failed, PGRES_FATAL_ERROR) : NULL;
        query->finish(query, status);
    }
}

/* If the pool has a working connection that no transaction holds, the queries keep waiting for it. */
static void on_connect_failed(pool *self, int status, PGconn *failed)
{
    self->next_connect_ns = gyre_now_ns() + RECONNECT_WAIT_MS * GYRE_MILLISECOND;
    GYRE__EACH (link, &self->connections) {
        const connection *other = GYRE__OWNER(link, connection, link);
        if (other->pq && !other->reserved)
            return;
    }
    fail_waiting(self, status, failed);
}

/* Takes over `pq`. @return Whether the pool has gained a connection. */
static bool add_connection(pool *self, PGconn *pq)
{
    if (PQstatus(pq) != CONNECTION_OK) {
        on_connect_failed(self, -ECONNREFUSED, pq);
        PQfinish(pq);
        return false;
    }
    connection *added = NULL;
    int status = gyre__postgres_connection_create(self->loop, pq, &self->options, &self->changed, &added);
    if (status != 0) {
        on_connect_failed(self, status, NULL);
        return false;
    }
    gyre__list_push(&self->connections, &added->link);
    self->connection_count++;
    return true;
}

static void on_connected(void *arg, PGconn *pq, const gyre__postgres_transfer *unused)
{
    (void)unused;
    pool *self = arg;
    connection *replaced = self->replaced;
    self->connecting = NULL;
    self->replaced = NULL;
    self->changed = true;
    if (replaced)
        replaced->reserved = false;
    bool added = add_connection(self, pq);
    if (replaced && added)
        gyre__postgres_connection_drop(replaced, -ECONNRESET);
    else if (replaced)
        gyre__postgres_put_off_replacement(replaced);
}

/*
 * The old connection stays open until the new one works, so no query fails if the server refuses it. It takes no
 * queries meanwhile, so those that run never use more connections than the limit.
 */
static void replace_if_wanted(pool *self, connection *one)
{
    if (!one->wants_replacement || self->connecting || !gyre__postgres_connection_idle(one))
        return;
    self->connecting = gyre__postgres_connect(self->loop, self->conninfo, on_connected, self);
    if (!self->connecting) {
        gyre__postgres_put_off_replacement(one);
        return;
    }
    self->replaced = one;
    one->reserved = true;
}

static bool is_free(const connection *one)
{
    return one->pq && !one->reserved && gyre__postgres_connection_idle(one);
}

/* If the loop was held up, the queries may only have been gathering, and a connection is free for them. */
static void grow(void *arg)
{
    pool *self = arg;
    self->growing = false;
    GYRE__EACH (link, &self->connections)
        if (is_free(GYRE__OWNER(link, connection, link))) {
            self->changed = true;
            return;
        }
    self->connecting = gyre__postgres_connect(self->loop, self->conninfo, on_connected, self);
    if (!self->connecting) {
        self->changed = true;
        on_connect_failed(self, -ENOMEM, NULL);
    }
}

/* Starts the timer for opening another connection. The timer stops whenever the queue empties. */
static void plan_growth(pool *self)
{
    bool wanted = !gyre__list_empty(&self->waiting) && !self->connecting &&
                  self->connection_count < self->options.connection_limit;
    if (wanted == self->growing)
        return;
    self->growing = wanted;
    if (!wanted) {
        gyre_timer_stop(self->growth_timer);
        return;
    }
    uint64_t due_ns = gyre_now_ns() + (self->connection_count > 0 ? GROWTH_WAIT_MS * GYRE_MILLISECOND : 0);
    gyre_timer_start_at(self->growth_timer, due_ns > self->next_connect_ns ? due_ns : self->next_connect_ns, 0);
}

/* @return The query, or NULL if the connection was closed for lack of memory. */
static gyre__query *queue_own_statement(pool *self, connection *target, const char *sql)
{
    gyre__query *query = NULL;
    if (create_query(self, sql, NULL, &query) == 0)
        gyre__query_queue(query, target);
    else
        gyre__postgres_connection_drop(target, -ECONNRESET);
    return query;
}

static void on_reset(gyre__query *query, int status)
{
    query->connection->needs_reset = false;
    query->connection->must_close |= status < 0;
    gyre__postgres_finish_before_reset(query->connection);
    free_query(query);
}

/* This drops the session's locks, settings, temporary objects, cursors and prepared statements. */
static void reset_session(pool *self, connection *idle)
{
    gyre__statements_clear(&idle->statements);
    gyre__query *query = queue_own_statement(self, idle, "discard all");
    if (query)
        query->finish = on_reset;
}

/* Cleans up an idle connection for its next users. @return Whether it can take queries now. */
static bool recycle(pool *self, connection *idle)
{
    if (idle->must_close) {
        gyre__postgres_connection_drop(idle, -ECONNRESET);
        return false;
    }
    idle->transaction_failure = 0;
    if (PQtransactionStatus(idle->pq) != PQTRANS_IDLE) {
        queue_own_statement(self, idle, "rollback");
        return false;
    }
    if (idle->needs_reset) {
        reset_session(self, idle);
        return false;
    }
    /* A prepared statement keeps the types of its parameters, and would convert values to them after an ALTER TABLE. */
    if (!self->options.keep_prepared)
        gyre__statements_forget(&idle->statements);
    if (idle->statements_stale || idle->statements.count == GYRE__STATEMENT_LIMIT) {
        idle->statements_stale = false;
        gyre__statements_clear(&idle->statements);
        queue_own_statement(self, idle, "deallocate all");
    }
    if (idle->pq)
        replace_if_wanted(self, idle);
    return idle->pq && !idle->reserved;
}

static void on_batch_due(void *arg)
{
    pool *self = arg;
    self->changed = true;
}

/*
 * Each batch costs a packet and wakes a process of the server. If every idle connection took queries as they came, most
 * batches would hold only one. So just after a batch has left, later queries gather while its connection is busy.
 */
static void dispatch(pool *self)
{
    uint64_t due_ns = self->last_batch_ns + BATCH_WAIT_NS;
    bool batch_is_recent = gyre__batch_can_grow(self) && gyre_now_ns() < due_ns;
    bool gathers = false;
    GYRE__EACH (link, &self->connections) {
        connection *one = GYRE__OWNER(link, connection, link);
        gyre__batch_resume_begin(self);
        if (is_free(one) && recycle(self, one) && !gathers)
            gyre__batch_take(self, one);
        gyre__postgres_connection_flush(one);
        gathers |= batch_is_recent && !one->reserved && !gyre__postgres_connection_idle(one);
        if (!one->pq && !one->reserved) {
            gyre__postgres_connection_destroy(one);
            self->connection_count--;
        }
    }
    gyre__batch_resume_begin(self);
    if (gyre__list_empty(&self->waiting))
        gyre_timer_stop(self->batch_timer);
    else if (gathers)
        gyre_timer_start_at(self->batch_timer, due_ns, 0);
}

/* This runs at the end of each turn, so the turn's queries leave together. */
static void on_turn(void *arg)
{
    pool *self = arg;
    if (!self->changed)
        return;
    while (self->changed) {
        self->changed = false;
        dispatch(self);
    }
    plan_growth(self);
}

static void abort_pool(void *state)
{
    pool *self = state;
    self->ended = true;
    gyre__postgres_call_abandon(self->connecting);
    gyre__postgres_call_abandon(self->asking);
    self->connecting = self->asking = NULL;
    GYRE__EACH (link, &self->connections)
        gyre__postgres_connection_drop(GYRE__OWNER(link, connection, link), -ECANCELED);
    fail_waiting(self, -ECANCELED, NULL);
    gyre_timer_stop(self->growth_timer);
}

static void destroy_pool(void *state)
{
    pool *self = state;
    gyre__postgres_call_abandon(self->connecting);
    gyre__postgres_call_abandon(self->asking);
    GYRE__EACH (link, &self->connections)
        gyre__postgres_connection_destroy(GYRE__OWNER(link, connection, link));
    gyre_timer_destroy(self->growth_timer);
    gyre_timer_destroy(self->batch_timer);
    gyre_timer_destroy(self->deadlock_timer);
    gyre_hook_destroy(self->hook);
}

const gyre_handle_type gyre__postgres_pool_type = {.name = "postgres", .abort = abort_pool, .destroy = destroy_pool};

int gyre_postgres_create(gyre_loop *loop, const char *conninfo, const gyre_postgres_options *options,
                         gyre_postgres **out)
{
    gyre_postgres_options chosen = options ? *options : (gyre_postgres_options){0};
    if (!conninfo || !out || chosen.connection_limit > MAX_CONNECTION_LIMIT)
        return -EINVAL;
    chosen.connection_limit = chosen.connection_limit ?: DEFAULT_CONNECTION_LIMIT;
    chosen.query_limit = chosen.query_limit ?: DEFAULT_QUERY_LIMIT;
    chosen.result_limit_bytes = chosen.result_limit_bytes ?: DEFAULT_RESULT_LIMIT_BYTES;
    void *state = NULL;
    size_t size = strlen(conninfo) + 1;
    int status = gyre_handle_create(loop, &gyre__postgres_pool_type, sizeof(pool) + size, &state);
    if (status < 0)
        return status;
    pool *self = state;
    self->loop = loop;
    self->options = chosen;
    memcpy(self->conninfo, conninfo, size);
    gyre__list_init(&self->connections);
    gyre__list_init(&self->waiting);
    gyre__list_init(&self->begins);
    status = gyre__conninfo_tidy(self->conninfo) ? gyre_timer_create(loop, grow, self, &self->growth_timer) : -EINVAL;
    if (status == 0)
        status = gyre_timer_create(loop, on_batch_due, self, &self->batch_timer);
    if (status == 0)
        status = gyre_timer_create(loop, gyre__deadlock_check, self, &self->deadlock_timer);
    if (status == 0)
        status = gyre_timer_unref(self->deadlock_timer) ?: gyre_hook_create(loop, on_turn, self, &self->hook);
    if (status < 0)
        gyre_handle_destroy(self);
    else
        *out = gyre_handle_of(self);
    return status;
}

int gyre_postgres_close(gyre_postgres *handle, gyre_cb *cb, void *arg)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &gyre__postgres_pool_type, &state);
    return status < 0 ? status : gyre_handle_close(state, cb, arg);
}
