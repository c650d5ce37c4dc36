/* Piping one stream into another. */
#include "stream/stream.h"

/* Reading pauses when more than this is queued, and resumes at half of it. */
enum {
    WINDOW_BYTES = 128 << 10
};

/*
 * One inner operation is pending at a time, under the pipe's own token. That token also fires if the destination fails.
 */
typedef struct transfer {
    gyre_stream *from, *to; /* Each is NULL once it is broken. */
    gyre_stream *held_from, *held_to;
    gyre_cancel *cancel;
    size_t count;
    bool all_read;
} transfer;

static void finish(gyre_op *op, int status)
{
    transfer *self = gyre_op_state(op);
    if (self->from)
        self->from->piped = false;
    if (self->to)
        self->to->feeder = NULL;
    gyre__cancel_release(self->cancel);
    gyre_op_complete(op, (gyre_result){.status = status, .count = self->count});
    if (self->held_from)
        gyre_stream_release(self->held_from);
    gyre_stream_release(self->held_to);
}

static void on_shut_down(void *op, const gyre_result *result)
{
    finish(op, result->status);
}

static void on_read(void *arg, const gyre_result *result);

static int read_more(gyre_op *op)
{
    transfer *self = gyre_op_state(op);
    self->from->piped = false;
    int status = gyre_read(self->from, self->cancel, on_read, op);
    self->from->piped = true;
    return status;
}

static void on_drained(void *op, const gyre_result *result)
{
    transfer *self = gyre_op_state(op);
    int status = result->status;
    if (status == 0)
        status = self->from ? read_more(op) : -ECANCELED;
    if (status < 0)
        finish(op, status);
}

/* The window bounds what a pipe queues, so a write limit that is smaller must not fail it. */
static int write_past_limit(gyre_stream *to, const gyre_result *in)
{
    uint32_t limit_bytes = to->write_limit_bytes;
    to->write_limit_bytes = UINT32_MAX;
    int status = gyre_write_shared(to, in->data, in->count, NULL, NULL, NULL);
    to->write_limit_bytes = limit_bytes;
    return status;
}

static int pass_on(gyre_op *op, const gyre_result *in)
{
    transfer *self = gyre_op_state(op);
    if (!self->to) {
        gyre_stream_unread(self->from, in->count);
        return gyre_cancel_status(self->cancel);
    }
    self->all_read = in->count == 0;
    if (self->all_read)
        return gyre_shutdown(self->to, self->cancel, on_shut_down, op);
    int status = write_past_limit(self->to, in);
    if (status < 0) {
        gyre_stream_unread(self->from, in->count);
        return status;
    }
    self->count += in->count;
    if (gyre_stream_queued_bytes(self->to) > WINDOW_BYTES)
        return gyre_drain(self->to, WINDOW_BYTES / 2, self->cancel, on_drained, op);
    return read_more(op);
}

static void on_read(void *op, const gyre_result *result)
{
    int status = result->status < 0 ? result->status : pass_on(op, result);
    if (status < 0)
        finish(op, status);
}

void gyre__pipe_break(gyre_stream *stream, int status)
{
    if (!stream->feeder)
        return;
    transfer *self = gyre_op_state(stream->feeder);
    self->to = NULL;
    stream->feeder = NULL;
    gyre__cancel_fire(self->cancel, status);
}

size_t gyre__pipe_written_bytes(const gyre_stream *stream)
{
    return !stream->handle.closing && stream->feeder ? ((transfer *)gyre_op_state(stream->feeder))->count : 0;
}

/* Even between reads, `read_arg` of a piped stream still points to the pipe. */
void gyre__pipe_lose_source(gyre_stream *stream)
{
    if (!stream->piped)
        return;
    transfer *self = gyre_op_state(stream->read_arg);
    stream->piped = false;
    self->from = NULL;
    if (!self->all_read) {
        gyre__cancel_fire(self->cancel, stream->abort_status ? stream->abort_status : -ECANCELED);
        return;
    }
    /* The rest of the work needs only `to`, whose peer may be slow, so `from` need not wait for it. */
    self->held_from = NULL;
    gyre_stream_release(stream);
}

static int check_ends(const gyre_stream *from, const gyre_stream *to)
{
    int status = gyre__handle_check(from);
    if (status == 0)
        status = gyre__handle_check(to);
    if (status < 0)
        return status;
    if (gyre__stream_loop(from) != gyre__stream_loop(to))
        return -EINVAL;
    return to->feeder || from->piped ? -EBUSY : to->write_status;
}

int gyre_pipe(gyre_stream *from, gyre_stream *to, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(from);
    GYRE__RESOLVE(to);
    gyre_op *op = NULL;
    int status = check_ends(from, to);
    if (status == 0)
        status = gyre__op_begin(gyre__stream_loop(from), sizeof(transfer), NULL, cancel, cb, arg, &op);
    if (status != 0)
        return status;
    transfer *self = gyre_op_state(op);
    *self = (transfer){.from = from, .to = to, .held_from = from, .held_to = to};
    status = gyre__cancel_create(op->loop, cancel, &self->cancel);
    if (status == 0)
        status = read_more(op);
    if (status < 0) {
        from->piped = false;
        gyre__cancel_release(self->cancel);
        gyre_op_abandon(op);
        return status;
    }
    /* Its inner operations keep the loop running, unless `from` is unreferenced. */
    gyre__op_set_referenced(op, false);
    to->feeder = op;
    to->awaits_end = from != to && !to->shut_down;
    gyre_stream_retain(from);
    gyre_stream_retain(to);
    return 0;
}
