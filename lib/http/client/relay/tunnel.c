#include "http/client/relay/tunnel.h"

#include <gyre/op.h>

enum {
    CHECKS_PER_TIMEOUT = 8
};

typedef struct tunnel {
    gyre_op *op;
    gyre_stream *streams[2]; /* NULL once they are closed. */
    int pending_count, status;
    gyre_subscription *stopping;
    gyre_timer *timer;
    gyre_progress progress[2];
    uint64_t timeout_ns;
} tunnel;

static void close_both(gyre_stream **streams, bool cut)
{
    for (int i = 0; i < 2 && streams[i]; i++) {
        if (cut)
            gyre_stream_cut(streams[i]);
        gyre_stream_close(streams[i], NULL, NULL);
        streams[i] = NULL;
    }
}

/* Closing the streams ends the other pipe. */
static void end(tunnel *self, int status)
{
    self->status = self->status ?: status;
    close_both(self->streams, self->status < 0);
    gyre_subscription_destroy(self->stopping);
    gyre_timer_destroy(self->timer);
    self->stopping = NULL;
    self->timer = NULL;
}

static void on_piped(void *arg, const gyre_result *result)
{
    tunnel *self = arg;
    if (--self->pending_count == 0 || result->status < 0)
        end(self, result->status);
    if (self->pending_count == 0)
        gyre_op_complete(self->op, (gyre_result){.status = self->status});
}

static void check_progress(void *arg)
{
    tunnel *self = arg;
    int stalled_count = 0;
    for (int i = 0; i < 2; i++)
        stalled_count += gyre_stream_stalled_ns(self->streams[i], &self->progress[i]) >= self->timeout_ns;
    if (stalled_count == 2)
        end(self, -ETIMEDOUT);
}

static void on_stop(void *arg, int status)
{
    (void)status;
    tunnel *self = arg;
    gyre_timer_start(self->timer, 0, self->timeout_ns / CHECKS_PER_TIMEOUT + 1);
}

static int watch_for_stop(tunnel *self, gyre_cancel *stop)
{
    int status = gyre_timer_create(gyre_op_loop(self->op), check_progress, self, &self->timer);
    if (status < 0)
        return status;
    if (gyre_cancel_status(stop) == 0)
        return gyre_subscription_create(stop, on_stop, self, &self->stopping);
    on_stop(self, 0);
    return 0;
}

int gyre__tunnel(gyre_stream *a, gyre_stream *b, gyre__tunnel_ending ending, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg)
{
    gyre_op *op = NULL;
    int status = gyre_op_begin(gyre_stream_loop(a), sizeof(tunnel), NULL, cancel, cb, arg, &op);
    if (status < 0) {
        close_both((gyre_stream *[]){a, b}, true);
        return status;
    }
    tunnel *self = gyre_op_state(op);
    *self = (tunnel){.op = op, .streams = {a, b}, .pending_count = 2, .timeout_ns = ending.timeout_ns};
    self->status = watch_for_stop(self, ending.stop);
    for (int i = 0; i < 2; i++) {
        status = self->status ?: gyre_pipe(self->streams[i], self->streams[!i], gyre_op_token(op), on_piped, self);
        if (status < 0)
            on_piped(self, &(gyre_result){.status = status});
    }
    return 0;
}
