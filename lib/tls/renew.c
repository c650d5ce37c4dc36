/*
 * Reading a context's files while loops run: loading, renewing and watching.
 *
 * OpenSSL opens files of its own, such as its configuration, so a load runs on a thread that may wait for a disk. That
 * is never one of the pool's threads. A watch only compares the files' contents, on the ring, and starts a thread when
 * they change.
 */
#include "tls/tls.h"

#include "base/thread.h"

#include <gyre/cancel.h>
#include <gyre/op.h>
#include <gyre/path.h>

#include <unistd.h>

#define PAUSE_NS GYRE_SECOND
#define PAUSE_PER_FILE_NS (5 * GYRE_MILLISECOND)

typedef struct reading {
    gyre_op *op;
    gyre_tls_context *context;
    gyre_tls_problem *problem;

    void (*on_loaded)(struct reading *self);
    gyre_mailbox *mailbox;
    gyre_op *thread_op; /* It has no token, so only the end of the loop cancels it. */
    pthread_t thread;
    bool posted, joined;
    int status;

    size_t next_path;
    uint64_t fingerprint, last_fingerprint;
} reading;

static void finish(reading *self, int status, size_t count)
{
    gyre_tls_context_destroy(self->context);
    gyre_op_complete(self->op, (gyre_result){.status = status, .count = count});
}

/* Describes a failure that no file is the cause of, such as a fired token. */
static int explain(gyre_tls_problem *problem, int status)
{
    return gyre__tls_complain(problem, status, "cannot read the certificates: %s",
                              gyre_result_explain(&(gyre_result){.status = status}));
}

static void on_thread_done(void *arg, const gyre_result *result)
{
    (void)result;
    reading *self = arg;
    if (!self->joined)
        pthread_join(self->thread, NULL);
    self->on_loaded(self);
}

static void on_post(void *thread_op)
{
    gyre_op_complete(thread_op, (gyre_result){0});
}

/* An ending loop takes no more posts, so it waits for the thread here. */
static void on_loop_end(gyre_op *op, int status)
{
    (void)status;
    reading *self = *(reading **)gyre_op_state(op);
    pthread_join(self->thread, NULL);
    self->joined = true;
    if (!self->posted)
        on_post(op);
}

static void *run_thread(void *arg)
{
    reading *self = arg;
    pthread_setname_np(pthread_self(), "gyre-tls-load");
    self->status = gyre__tls_context_read(self->context, self->problem);
    int status = 0;
    while ((status = gyre_mailbox_post(self->mailbox, on_post, self->thread_op)) == -ENOBUFS)
        usleep(1000);
    self->posted = status == 0;
    return NULL;
}

static int start_thread(reading *self, void (*on_loaded)(reading *self))
{
    gyre_loop *loop = gyre_op_loop(self->op);
    int status = gyre_op_begin(loop, sizeof(reading *), on_loop_end, NULL, on_thread_done, self, &self->thread_op);
    if (status < 0)
        return explain(self->problem, status);
    *(reading **)gyre_op_state(self->thread_op) = self;
    gyre_op_hold_clock(self->thread_op);
    self->on_loaded = on_loaded;
    self->mailbox = gyre_loop_mailbox(loop);
    self->joined = false;
    status = gyre__thread_start(&self->thread, NULL, run_thread, self);
    if (status == 0)
        return 0;
    gyre_op_abandon(self->thread_op);
    return gyre__tls_complain(self->problem, status, "cannot start a thread to read the certificates");
}

static int begin(gyre_loop *loop, gyre_tls_context *context, gyre_tls_problem *problem, int (*start)(reading *self),
                 gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = context ? gyre_op_begin(loop, sizeof(reading), NULL, cancel, cb, arg, &op) : -EINVAL;
    if (status != 0)
        return explain(problem, status);
    reading *self = gyre_op_state(op);
    *self = (reading){.op = op, .context = context, .problem = problem};
    status = start(self);
    if (status < 0)
        gyre_op_abandon(op);
    else
        context->references++;
    return status;
}

/* Loading */

static void release_context(const gyre_result *result)
{
    gyre_tls_context_destroy(result->data);
}

static void on_created(reading *self)
{
    if (self->status < 0)
        finish(self, self->status, 0);
    else
        gyre_op_complete(self->op, (gyre_result){.data = self->context, .release = release_context});
}

static int start_load(reading *self)
{
    return start_thread(self, on_created);
}

static int load(gyre_loop *loop, const gyre_tls_options *options, bool is_server, gyre_tls_problem *problem,
                gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_tls_context *context = NULL;
    int status = gyre__tls_context_allocate(options, is_server, problem, &context);
    if (status == 0)
        status = begin(loop, context, problem, start_load, cancel, cb, arg);
    gyre_tls_context_destroy(context);
    return status;
}

int gyre_tls_server_load(gyre_loop *loop, const gyre_tls_options *options, gyre_tls_problem *problem,
                         gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return load(loop, options, true, problem, cancel, cb, arg);
}

int gyre_tls_client_load(gyre_loop *loop, const gyre_tls_options *options, gyre_tls_problem *problem,
                         gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return load(loop, options, false, problem, cancel, cb, arg);
}

/* Renewing */

static void on_renewed(reading *self)
{
    finish(self, self->status < 0 ? self->status : 0, self->status > 0);
}

static int start_renewal(reading *self)
{
    return start_thread(self, on_renewed);
}

int gyre_tls_renew(gyre_loop *loop, gyre_tls_context *context, gyre_tls_problem *problem, gyre_cancel *cancel,
                   gyre_cb *cb, void *arg)
{
    return begin(loop, context, problem, start_renewal, cancel, cb, arg);
}

/* Watching */

static void on_pause_over(void *arg, const gyre_result *result);

static int start_pause(reading *self)
{
    uint64_t pause_ns = PAUSE_NS + PAUSE_PER_FILE_NS * gyre__tls_path_count(self->context);
    int status = gyre_sleep(gyre_op_loop(self->op), pause_ns, gyre_op_token(self->op), on_pause_over, self);
    return status < 0 ? explain(self->problem, status) : 0;
}

static void keep_watching(reading *self)
{
    int status = start_pause(self);
    if (status < 0)
        finish(self, status, 0);
}

/* Bad files are tried again, since a certificate may become valid later, but they are reported only once. */
static void on_change_loaded(reading *self)
{
    bool is_news = self->status < 0
                       ? atomic_exchange(&self->context->refused_fingerprint, self->fingerprint) != self->fingerprint
                       : self->status > 0;
    if (is_news)
        on_renewed(self);
    else
        keep_watching(self);
}

/* Files count as changed once two reads in a row agree, so that a half-written file is not loaded. */
static void compare(reading *self)
{
    gyre__tls_config *config = gyre__tls_config_retain(self->context);
    bool differs = self->fingerprint != config->fingerprint;
    gyre__tls_config_release(config);
    bool settled = self->fingerprint == self->last_fingerprint;
    self->last_fingerprint = self->fingerprint;
    if (!differs)
        self->context->refused_fingerprint = 0;
    if (!differs || !settled || start_thread(self, on_change_loaded) < 0)
        keep_watching(self);
}

static void read_next_file(reading *self);

static void on_file(void *arg, const gyre_result *result)
{
    reading *self = arg;
    size_t size = result->status == 0 ? result->count : 0;
    self->fingerprint = gyre__tls_fingerprint(self->fingerprint, result->data, size);
    if (size > 0)
        OPENSSL_cleanse(result->data, size);
    gyre_result_release(result);
    read_next_file(self);
}

static void read_next_file(reading *self)
{
    const char *path = NULL;
    while (!path && self->next_path < gyre__tls_path_count(self->context))
        path = self->context->paths[self->next_path++];
    if (!path)
        compare(self);
    else if (gyre_path_read(gyre_op_loop(self->op), NULL, path, GYRE__PEM_LIMIT_BYTES, gyre_op_token(self->op), on_file,
                            self) < 0)
        keep_watching(self);
}

static int check_expiry(const reading *self, gyre__tls_config *config)
{
    time_t now = time(NULL);
    for (size_t i = 0; i < config->identity_count; i++) {
        gyre__identity *identity = &config->identities[i];
        int reports_due = (now > identity->ends - (identity->ends - identity->starts) / 10) + (now > identity->ends);
        if (atomic_exchange(&identity->expiry_reports, reports_due) < reports_due)
            return gyre__tls_complain_of_date(self->problem, -EKEYEXPIRED, self->context->paths[2 * i],
                                              now > identity->ends ? "expired" : "expires", identity->ends);
    }
    return 0;
}

static void on_pause_over(void *arg, const gyre_result *result)
{
    reading *self = arg;
    gyre__tls_config *config = gyre__tls_config_retain(self->context);
    int status = result->status < 0 ? explain(self->problem, result->status) : check_expiry(self, config);
    bool from_pipe = config->from_pipe;
    gyre__tls_config_release(config);
    self->next_path = 0;
    self->fingerprint = 0;
    if (status < 0)
        finish(self, status, 0);
    else if (from_pipe)
        keep_watching(self);
    else
        read_next_file(self);
}

int gyre_tls_watch(gyre_loop *loop, gyre_tls_context *context, gyre_tls_problem *problem, gyre_cancel *cancel,
                   gyre_cb *cb, void *arg)
{
    return begin(loop, context, problem, start_pause, cancel, cb, arg);
}
