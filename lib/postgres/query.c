/* The public calls that run statements, on a pool or in a transaction. */
#include "postgres/pool.h"
#include "postgres/session.h"
#include "postgres/sql.h"

typedef struct transaction {
    gyre__postgres_pool *pool;
    gyre__postgres_connection *connection;
} transaction;

/* The pool rolls back a connection that it finds idle in a transaction. */
static void give_back(gyre__postgres_pool *pool, gyre__postgres_connection *connection)
{
    connection->reserved = false;
    pool->changed = true;
}

static void destroy_transaction(void *state)
{
    transaction *self = state;
    give_back(self->pool, self->connection);
    gyre_handle_release(self->pool);
}

static const gyre_handle_type transaction_type = {.name = "postgres transaction", .destroy = destroy_transaction};

/* A transaction that lacks one of its statements must not commit the others. */
static int refuse_statement(transaction *self, int status)
{
    self->connection->transaction_failure = self->connection->pq ? -ECANCELED : -ECONNRESET;
    return status;
}

static int queue_in_transaction(transaction *self, const char *sql, const char *const *parameters, gyre_cancel *cancel,
                                gyre_cb *cb, void *arg, gyre__query **query)
{
    int status = gyre__query_begin(self->pool, sql, parameters, cancel, cb, arg, query);
    if (status < 0)
        return refuse_statement(self, status);
    (*query)->in_transaction = true;
    gyre__query_queue(*query, self->connection);
    return 0;
}

/* A setting for the session would reach the connection's next users. Only ROLLBACK TO leaves the transaction open. */
static bool may_run_in_transaction(const char *first_word)
{
    if (GYRE__WORD_IS(first_word, "set")) {
        const char *word = gyre__sql_next_token(first_word);
        return GYRE__WORD_IS(word, "local", "transaction", "constraints") && *gyre__sql_next_token(word) != '.';
    }
    if (GYRE__WORD_IS(first_word, "rollback")) {
        const char *word = gyre__sql_next_token(first_word);
        return GYRE__WORD_IS(GYRE__WORD_IS(word, "work", "transaction") ? gyre__sql_next_token(word) : word, "to");
    }
    if (GYRE__WORD_IS(first_word, "prepare"))
        return !GYRE__WORD_IS(gyre__sql_next_token(first_word), "transaction");
    return !GYRE__WORD_IS(first_word, "copy", "commit", "end", "abort", "listen");
}

static int query_in_transaction(transaction *self, const char *sql, const char *const *parameters, gyre_cancel *cancel,
                                gyre_cb *cb, void *arg)
{
    gyre__query *query = NULL;
    const char *word = gyre__sql_first_word(sql ?: "");
    if (!may_run_in_transaction(word))
        return refuse_statement(self, -ENOTSUP);
    self->connection->needs_reset |= gyre__session_effect_of(word) != GYRE__SESSION_UNCHANGED;
    return queue_in_transaction(self, sql, parameters, cancel, cb, arg, &query);
}

int gyre_postgres_query(gyre_postgres *database, const char *sql, const char *const *parameters, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg)
{
    void *state = NULL;
    int status = gyre_handle_state(database, &gyre__postgres_pool_type, &state);
    if (status == -EINVAL && (status = gyre_handle_state(database, &transaction_type, &state)) == 0)
        return query_in_transaction(state, sql, parameters, cancel, cb, arg);
    if (status != 0)
        return status;
    const char *word = gyre__sql_first_word(sql ?: "");
    gyre__session_effect effect = gyre__session_effect_of(word);
    if (effect == GYRE__SESSION_CHANGES || GYRE__WORD_IS(word, "copy", "begin", "start", "set", "reset", "listen"))
        return -ENOTSUP;
    gyre__query *query = NULL;
    status = gyre__query_begin(state, sql, parameters, cancel, cb, arg, &query);
    if (status != 0)
        return status;
    query->needs_reset = effect == GYRE__SESSION_MAY_CHANGE;
    gyre__query_queue(query, NULL);
    return 0;
}

static void release_transaction(const gyre_result *result)
{
    if (gyre_handle_is_open(result->data))
        gyre_postgres_rollback(result->data);
}

static void on_begun(gyre__query *query, int status)
{
    void *state = NULL;
    if (status == 0 && query->op)
        status = gyre_handle_create(query->pool->loop, &transaction_type, sizeof(transaction), &state);
    if (state) {
        *(transaction *)state = (transaction){query->pool, query->connection};
        gyre_handle_retain(query->pool);
        gyre__deadlock_watch(query->pool);
        gyre_op_complete(query->op, (gyre_result){.data = gyre_handle_of(state), .release = release_transaction});
        query->op = NULL;
    } else if (query->connection) {
        give_back(query->pool, query->connection);
    }
    gyre__query_finish(query, status);
}

int gyre_postgres_begin(gyre_postgres *pool, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__query *query = NULL;
    void *state = NULL;
    int status = gyre_handle_state(pool, &gyre__postgres_pool_type, &state);
    if (status == 0)
        status = gyre__query_begin(state, "begin", NULL, cancel, cb, arg, &query);
    if (status != 0)
        return status;
    query->in_transaction = true;
    query->finish = on_begun;
    gyre__query_queue(query, NULL);
    return 0;
}

/* The server answers the COMMIT of a failed transaction with no error, and only its command tag tells. */
static void on_committed(gyre__query *query, int status)
{
    bool rolled_back = status == 0 && strcmp(PQcmdStatus(query->result), "COMMIT") != 0;
    if (rolled_back)
        query->cause = gyre__transaction_cause(-ECANCELED);
    gyre__query_finish(query, rolled_back ? -ECANCELED : status);
}

int gyre_postgres_commit(gyre_postgres *handle, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__query *query = NULL;
    void *state = NULL;
    int status = gyre_handle_state(handle, &transaction_type, &state);
    if (status < 0)
        return status;
    status = queue_in_transaction(state, "commit", NULL, cancel, cb, arg, &query);
    if (status == 0)
        query->finish = on_committed;
    gyre_handle_destroy(state);
    return status;
}

int gyre_postgres_rollback(gyre_postgres *handle)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &transaction_type, &state);
    if (status == 0)
        gyre_handle_destroy(state);
    return status;
}
