/* Processing a stream's write queue, one step at a time: send, sync, shut down. */
#include "stream/writer.h"

enum {
    WAITER_LIMIT = 1 << 20,
    BULK_MIN_BYTES = 16 << 10,
    BULK_BYTES_PER_TURN = 8 << 20,
    LEAST_SHARE_BYTES = 64 << 10,
    LARGEST_SHARE_BYTES = 4 << 20, /* By default a socket's buffer takes no more than this. */
    MAX_SEND_BYTES = 1 << 30,
};

static gyre_loop *loop_of(const gyre__writer *writer)
{
    return gyre__stream_loop(writer->stream);
}

static void finish_waiter(gyre__waiter *waiter, int status)
{
    uint64_t reached = gyre__min(gyre__max(waiter->writer->sent, waiter->start), waiter->end);
    if (waiter->kind == GYRE__WAIT_DRAIN)
        gyre__drains_remove((gyre__drain *)waiter);
    else
        gyre__unlink(&waiter->link);
    waiter->writer->waiter_count--;
    gyre_op_complete(gyre__op_of(waiter), (gyre_result){.status = status, .count = reached - waiter->start});
}

static void finish_all(gyre__list *waiters, int status)
{
    GYRE__EACH (link, waiters)
        finish_waiter(gyre__waiter_at(link), status);
}

static bool needs_sync(const gyre_stream *stream)
{
    return stream->driver->sync && !stream->synced;
}

static void release_reached_waiters(gyre__writer *writer)
{
    if (!gyre__list_empty(&writer->drains))
        gyre__drains_place(writer, writer->sent);
    GYRE__EACH (link, &writer->waiters) {
        gyre__waiter *waiter = gyre__waiter_at(link);
        if (waiter->end > writer->sent)
            break;
        if (waiter->kind == GYRE__WAIT_SHUTDOWN || (waiter->kind == GYRE__WAIT_SYNC && needs_sync(writer->stream))) {
            gyre__unlink(link);
            gyre__list_push(waiter->kind == GYRE__WAIT_SYNC ? &writer->syncs : &writer->shutdowns, link);
        } else {
            finish_waiter(waiter, 0);
        }
    }
}

void gyre__writes_refuse(gyre_stream *stream, int status)
{
    if (stream->write_status == 0)
        stream->write_status = (int16_t)status;
    if (!stream->handle.closing)
        gyre__pipe_break(stream, status);
}

void gyre__writer_cut(gyre__writer *writer, uint64_t offset, int status)
{
    gyre__drains_place(writer, UINT64_MAX);
    gyre__link *kept = writer->waiters.prev;
    while (kept != &writer->waiters && gyre__waiter_at(kept)->end > offset)
        kept = kept->prev;
    while (kept->next != &writer->waiters)
        finish_waiter(gyre__waiter_at(kept->next), status);
    writer->stream->cut |= writer->queued > offset || !writer->stream->abort_status;
    gyre__segments_truncate(writer, offset);
    gyre__writes_refuse(writer->stream, status);
}

static void fail_all(gyre__writer *writer, int status)
{
    finish_all(&writer->syncs, status);
    finish_all(&writer->shutdowns, status);
    gyre__drains_place(writer, UINT64_MAX);
    finish_all(&writer->waiters, status);
    gyre__writer_cut(writer, writer->sent, status);
}

static void retire(gyre__writer *writer)
{
    gyre_stream *stream = writer->stream;
    gyre_loop *loop = loop_of(writer);
    gyre__timer_stop(loop, &writer->linger);
    gyre__unlink(&writer->flush.link);
    gyre__give(loop, writer, sizeof *writer);
    loop->pending--;
    stream->writer = NULL;
    gyre__stream_continue_close(stream);
}

static void start_send(gyre__writer *writer, uint64_t limit_bytes)
{
    writer->step = GYRE__STEP_REQUEST;
    if (gyre__segments_start_range(writer))
        return;
    writer->step = GYRE__STEP_SEND;
    writer->step_end = writer->sent + gyre__segments_describe(writer, limit_bytes);
    writer->stream->driver->send(gyre__for_driver(writer->stream), writer->message.msg_iov, writer->message.msg_iovlen);
}

static void start_shutdown(gyre__writer *writer)
{
    gyre_stream *stream = writer->stream;
    writer->step = GYRE__STEP_SHUTDOWN;
    stream->shutdown_sent = true;
    if (stream->driver->shutdown)
        stream->driver->shutdown(gyre__for_driver(stream));
    else
        gyre_stream_sent(stream, 0, 0);
}

/* A stream whose writes failed is not shut down, which would tell the peer that it has got everything. */
static bool shutdown_is_due(const gyre_stream *stream)
{
    return stream->shut_down && !stream->shutdown_sent && stream->write_status == 0;
}

/*
 * Borrowed and shared bytes cost their caller nothing, so one turn could be asked to send gigabytes. Other bytes never
 * wait: they were copied or read at a similar cost, and would pile up in memory. Nor does a stream that has used a
 * quarter of its write limit, or the waiting could fail it. A share follows the size of the last send, so that slow
 * peers do not use up the turn with bytes that they will not take.
 *
 * @return How much the next send may move, or 0 if it must wait for the next turn.
 */
static uint64_t take_share_of_turn(gyre__writer *writer)
{
    gyre_loop *loop = loop_of(writer);
    const gyre_stream *stream = writer->stream;
    uint64_t unsent_bytes = writer->queued - writer->sent;
    bool keeps_writes_whole = stream->is_file || stream->atomic_writes;
    if (unsent_bytes < BULK_MIN_BYTES || writer->range_count > 0 || keeps_writes_whole ||
        writer->held_bytes > stream->write_limit_bytes / 4 || !gyre__segments_have_shared(writer, BULK_MIN_BYTES))
        return MAX_SEND_BYTES;
    if (loop->bulk_bytes >= BULK_BYTES_PER_TURN)
        return 0;
    uint64_t share_bytes = gyre__max(2 * (uint64_t)writer->last_sent_bytes ?: LARGEST_SHARE_BYTES, LEAST_SHARE_BYTES);
    loop->bulk_bytes += gyre__min(unsent_bytes, share_bytes);
    return share_bytes;
}

static void flush(gyre_loop *loop, gyre__task *task)
{
    gyre__writer *writer = GYRE__OWNER(task, gyre__writer, flush);
    gyre_stream *stream = writer->stream;
    release_reached_waiters(writer);
    writer->step_end = writer->sent;
    if (!gyre__list_empty(&writer->syncs)) {
        writer->step = GYRE__STEP_SYNC;
        stream->driver->sync(gyre__for_driver(stream));
    } else if (writer->sent < writer->queued) {
        uint64_t limit_bytes = take_share_of_turn(writer);
        if (limit_bytes > 0)
            start_send(writer, gyre__min(limit_bytes, MAX_SEND_BYTES));
        else
            gyre__queue(&loop->postponed_flushes, task, flush);
    } else if (shutdown_is_due(stream)) {
        start_shutdown(writer);
    } else {
        finish_all(&writer->shutdowns, stream->write_status);
        retire(writer);
    }
}

static void flush_soon(gyre__writer *writer)
{
    if (writer->step == GYRE__STEP_NONE && !gyre__linked(&writer->flush.link))
        gyre__queue(&loop_of(writer)->flushes, &writer->flush, flush);
}

gyre__writer *gyre__writer_open(gyre_stream *stream)
{
    if (stream->writer)
        return stream->writer;
    gyre_loop *loop = gyre__stream_loop(stream);
    gyre__writer *writer = gyre__take(loop, sizeof *writer);
    if (!writer)
        return NULL;
    memset(writer, 0, offsetof(gyre__writer, inline_pieces));
    writer->stream = stream;
    gyre__list_init(&writer->segments);
    gyre__list_init(&writer->waiters);
    gyre__list_init(&writer->drains);
    gyre__list_init(&writer->syncs);
    gyre__list_init(&writer->shutdowns);
    loop->pending++;
    flush_soon(writer);
    return stream->writer = writer;
}

/*
 * An ending loop does not cancel writes through its root token. It aborts open streams, and lets closing ones finish.
 */
static int cancel_status(gyre__waiter *waiter)
{
    gyre_op *op = gyre__op_of(waiter);
    return op->watch.token == op->loop->root ? 0 : gyre__op_cancelled(op);
}

static void cancel_write(gyre__waiter *waiter, int status)
{
    gyre__writer *writer = waiter->writer;
    uint64_t offset = gyre__max(waiter->start, writer->sent);
    finish_waiter(waiter, status);
    gyre__writer_cut(writer, offset, status);
}

static void interrupt_step(gyre__writer *writer)
{
    if (writer->step == GYRE__STEP_REQUEST)
        gyre__ring_cancel(loop_of(writer)->ring, &writer->request);
    else if (writer->step == GYRE__STEP_SEND && writer->stream->driver->interrupt)
        writer->stream->driver->interrupt(gyre__for_driver(writer->stream));
}

static void on_waiter_cancelled(gyre_op *op, int status)
{
    gyre__waiter *waiter = gyre_op_state(op);
    gyre__writer *writer = waiter->writer;
    if (cancel_status(waiter) == 0)
        return;
    if (waiter->kind != GYRE__WAIT_WRITE) {
        finish_waiter(waiter, status);
    } else if (writer->step == GYRE__STEP_NONE || waiter->start >= writer->step_end) {
        cancel_write(waiter, status);
    } else if (!writer->cancel_waits) {
        writer->cancel_waits = true;
        interrupt_step(writer);
    }
}

static gyre__waiter *first_cancelled_write(const gyre__writer *writer)
{
    GYRE__EACH (link, &writer->waiters)
        if (gyre__waiter_at(link)->kind == GYRE__WAIT_WRITE && cancel_status(gyre__waiter_at(link)))
            return gyre__waiter_at(link);
    return NULL;
}

int gyre__writer_wait(gyre__writer *writer, gyre__waiter model, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (writer->waiter_count == WAITER_LIMIT)
        return -ENOBUFS;
    gyre_op *op = NULL;
    bool is_drain = model.kind == GYRE__WAIT_DRAIN;
    size_t state_bytes = is_drain ? sizeof(gyre__drain) : sizeof model;
    int status = gyre__op_begin(loop_of(writer), state_bytes, on_waiter_cancelled, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    gyre__waiter *waiter = gyre_op_state(op);
    *waiter = model;
    waiter->writer = writer;
    writer->waiter_count++;
    if (is_drain)
        gyre__list_init(&((gyre__drain *)waiter)->later);
    if (is_drain && waiter->end <= writer->sent)
        finish_waiter(waiter, 0);
    else if (waiter->end < writer->queued)
        gyre__drains_add((gyre__drain *)waiter);
    else
        gyre__list_push(&writer->waiters, &waiter->link);
    return 0;
}

void gyre__writes_abort(gyre_stream *stream, int status)
{
    gyre__writes_refuse(stream, status);
    if (stream->writer && stream->writer->step == GYRE__STEP_NONE)
        fail_all(stream->writer, status);
    else if (stream->writer)
        interrupt_step(stream->writer);
}

static bool has_callback(const gyre__list *waiters)
{
    GYRE__EACH (link, waiters)
        if (gyre__op_of(gyre__waiter_at(link))->cb)
            return true;
    return false;
}

/*
 * If no callback reports a failed write, the next read that would wait does, because the reply that it waits for will
 * never come. A read notices by itself that the peer has gone.
 */
static void report_to_reader_if_unreported(gyre__writer *writer, int status)
{
    gyre__drains_place(writer, UINT64_MAX);
    if (status == -EPIPE || status == -ECONNRESET || status == -ECANCELED || has_callback(&writer->waiters) ||
        has_callback(&writer->syncs) || has_callback(&writer->shutdowns))
        return;
    writer->stream->failure_unreported = true;
    gyre__reader_wake(writer->stream);
}

/* Bytes that were sent are reported as a success first, even if their write has been cancelled meanwhile. */
static void apply_failures(gyre__writer *writer, int status)
{
    gyre__waiter *cancelled = writer->cancel_waits ? first_cancelled_write(writer) : NULL;
    writer->cancel_waits = false;
    if (status < 0)
        report_to_reader_if_unreported(writer, status);
    if (writer->stream->abort_status)
        fail_all(writer, writer->stream->abort_status);
    else if (status < 0)
        fail_all(writer, status);
    else if (cancelled)
        cancel_write(cancelled, cancel_status(cancelled));
}

/* An interrupted driver could not take back `count` bytes. Only those before the first cancelled write count as sent.
 */
static size_t bytes_before_cancelled(const gyre__writer *writer, size_t count)
{
    GYRE__EACH (link, &writer->waiters) {
        gyre__waiter *waiter = gyre__waiter_at(link);
        if (waiter->end > waiter->start && cancel_status(waiter))
            return gyre__min(count, waiter->start - gyre__min(writer->sent, waiter->start));
    }
    return count;
}

void gyre_stream_sent(gyre_stream *stream, int status, size_t count)
{
    GYRE__RESOLVE_OR(stream, );
    gyre__writer *writer = stream->writer;
    gyre__write_step step = writer->step;
    if (status == -ECANCELED && step == GYRE__STEP_SEND && gyre__writer_interrupted(writer)) {
        count = stream->abort_status ? 0 : bytes_before_cancelled(writer, count);
        status = 0;
    }
    writer->step = GYRE__STEP_NONE;
    gyre__segments_forget(writer);
    gyre__segments_consume(writer, count);
    if (count > 0) {
        stream->synced = false;
        writer->last_sent_bytes = (uint32_t)gyre__min(count, LARGEST_SHARE_BYTES / 2);
        writer->last_send = loop_of(writer)->moved_bytes;
    }
    if (status == 0 && step == GYRE__STEP_SYNC) {
        stream->synced = true;
        finish_all(&writer->syncs, 0);
    }
    release_reached_waiters(writer);
    apply_failures(writer, status);

    if (writer->sent == writer->queued && writer->waiter_count == 0 && !shutdown_is_due(stream))
        retire(writer);
    else
        flush_soon(writer);
}
