#include "postgres/blocking.h"

#include "base/thread.h"
#include "postgres/login.h"

#include <gyre/mailbox.h>
#include <gyre/pool.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Freeing this much takes under half a millisecond. */
    LARGE_RESULT_BYTES = 4 << 20
};

struct gyre__postgres_call {
    gyre_mailbox *mailbox;
    gyre__postgres_call_fn *done; /* Only the loop's thread touches this. */
    void *arg;
    PGcancel *cancel;
    const char *question;
    PGconn *connection;
    PGconn *borrowed; /* For a transfer. */
    gyre__postgres_batch batch;
    gyre__postgres_transfer transfer;
    atomic_int references; /* One for the thread and its post, and one for the caller until `done` or abandoning. */
    char conninfo[];
};

static void name_thread(void)
{
    pthread_setname_np(pthread_self(), "gyre-postgres");
}

static void *clear(void *result)
{
    name_thread();
    PQclear(result);
    return NULL;
}

void gyre__postgres_clear(PGresult *result)
{
    if (PQresultMemorySize(result) < LARGE_RESULT_BYTES || gyre__thread_start(NULL, NULL, clear, result) < 0)
        PQclear(result);
}

static gyre_result finish(void *connection)
{
    PQfinish(connection);
    return (gyre_result){0};
}

/* A loop that ends cancels the jobs that have not started. */
static void on_finished(void *connection, const gyre_result *result)
{
    if (result->status < 0)
        PQfinish(connection);
}

/* The session ends at once, however busy the pool is. */
void gyre__postgres_finish_large(gyre_loop *loop, PGconn *connection)
{
    shutdown(PQsocket(connection), SHUT_RDWR);
    if (gyre_pool_run(loop, finish, connection, NULL, on_finished, connection) < 0)
        PQfinish(connection);
}

static void free_call(gyre__postgres_call *self)
{
    for (size_t i = 0; i < self->transfer.count; i++)
        gyre__postgres_clear(self->transfer.results[i]);
    free(self->transfer.results);
    PQfinish(self->connection);
    PQfreeCancel(self->cancel);
    free(self);
}

static void release_call(gyre__postgres_call *self)
{
    if (--self->references == 0)
        free_call(self);
}

static void on_loop(void *arg)
{
    gyre__postgres_call *self = arg;
    if (self->done) {
        self->done(self->arg, self->connection, &self->transfer);
        self->connection = NULL;
        self->transfer.count = 0;
        self->references--;
    }
    release_call(self);
}

static gyre__postgres_transfer ask(const char *conninfo, const char *sql)
{
    PGresult **results = malloc(sizeof(PGresult *));
    if (!results)
        return (gyre__postgres_transfer){0};
    PGconn *connection = gyre__postgres_log_in(conninfo);
    results[0] = PQexec(connection, sql);
    PQfinish(connection);
    return (gyre__postgres_transfer){.results = results, .count = results[0] != NULL};
}

static void *run(void *arg)
{
    gyre__postgres_call *self = arg;
    gyre_mailbox *mailbox = self->mailbox;
    char error[256];
    name_thread();
    if (self->cancel)
        PQcancel(self->cancel, error, sizeof error);
    else if (self->question)
        self->transfer = ask(self->conninfo, self->question);
    else if (!self->borrowed)
        self->connection = gyre__postgres_log_in(self->conninfo);
    else if (gyre__postgres_write(self->borrowed, self->batch))
        self->transfer = gyre__postgres_transfer_some(self->borrowed);
    else
        self->transfer.failed = true;
    int status = 0;
    while ((status = gyre_mailbox_post(mailbox, on_loop, self)) == -ENOBUFS)
        usleep(1000);
    if (status < 0)
        release_call(self);
    gyre_mailbox_release(mailbox);
    return NULL;
}

static gyre__postgres_call *start(gyre_loop *loop, const gyre__postgres_call *model, const char *conninfo,
                                  pthread_t *thread)
{
    size_t size = strlen(conninfo) + 1;
    gyre__postgres_call *self = malloc(sizeof *self + size);
    if (!self)
        return NULL;
    *self = *model;
    self->references = model->done ? 2 : 1;
    self->mailbox = gyre_mailbox_retain(gyre_loop_mailbox(loop));
    memcpy(self->conninfo, conninfo, size);
    if (gyre__thread_start(thread, NULL, run, self) == 0)
        return self;
    gyre_mailbox_release(self->mailbox);
    free(self);
    return NULL;
}

gyre__postgres_call *gyre__postgres_connect(gyre_loop *loop, const char *conninfo, gyre__postgres_call_fn *done,
                                            void *arg)
{
    return start(loop, &(gyre__postgres_call){.done = done, .arg = arg}, conninfo, NULL);
}

gyre__postgres_call *gyre__postgres_ask(gyre_loop *loop, const char *conninfo, const char *sql,
                                        gyre__postgres_call_fn *done, void *arg)
{
    return start(loop, &(gyre__postgres_call){.done = done, .arg = arg, .question = sql}, conninfo, NULL);
}

gyre__postgres_call *gyre__postgres_cancel(gyre_loop *loop, PGcancel *cancel, gyre__postgres_call_fn *done, void *arg)
{
    gyre__postgres_call *call =
        cancel ? start(loop, &(gyre__postgres_call){.done = done, .arg = arg, .cancel = cancel}, "", NULL) : NULL;
    if (!call)
        PQfreeCancel(cancel);
    return call;
}

gyre__postgres_call *gyre__postgres_start_transfer(gyre_loop *loop, PGconn *connection, gyre__postgres_batch batch,
                                                   gyre__postgres_call_fn *done, void *arg, pthread_t *thread)
{
    return start(loop, &(gyre__postgres_call){.done = done, .arg = arg, .borrowed = connection, .batch = batch}, "",
                 thread);
}

void gyre__postgres_call_abandon(gyre__postgres_call *call)
{
    if (!call)
        return;
    call->done = NULL;
    release_call(call);
}
