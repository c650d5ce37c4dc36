/* Reading: the input that has arrived, the read that waits for it, and the loan. */
#include "stream/stream.h"

#include <gyre/buffer.h>
#include <gyre/handle.h>
#include <gyre/promise.h>

/* A receive up to this size moves into a buffer that fits it, so that memory use stays proportional to the input. */
enum {
    SMALL_INPUT_BYTES = 4096,
    INPUT_LIMIT_BYTES = 1 << 30,
};

static gyre__buffers *pool_of(const gyre_stream *stream)
{
    return &gyre__stream_loop(stream)->buffers;
}

static gyre__buffer *buffer_at(gyre__link *link)
{
    return link ? GYRE__OWNER(link, gyre__buffer, link) : NULL;
}

static size_t bytes_in(const gyre__buffer *buffer)
{
    return buffer->end - buffer->start;
}

static size_t space_in(const gyre__buffer *buffer)
{
    return buffer ? buffer->capacity - buffer->end : 0;
}

/* @return How much fitted. */
static size_t fill(gyre__buffer *buffer, const char *data, size_t size)
{
    size = gyre__min(size, space_in(buffer));
    memcpy(buffer->data + buffer->end, data, size);
    buffer->end += (uint32_t)size;
    return size;
}

static void remove_input(gyre_stream *stream, gyre__buffer *buffer)
{
    gyre__unlink(&buffer->link);
    gyre__buffer_release(pool_of(stream), buffer);
}

/*
 * Makes the first buffer hold `size` bytes of the input. Capacities double, so a message that grows is copied twice. A
 * new buffer also takes what follows, or a reader that pushes back each partial record would get one record at a time.
 */
static int gather(gyre_stream *stream, size_t size)
{
    gyre__buffer *first = GYRE__OWNER(stream->input.next, gyre__buffer, link);
    if (first->capacity - first->start < size) {
        size_t waiting_bytes = gyre__min(stream->input_bytes, GYRE__RECEIVE_BYTES);
        first = gyre__buffer_take(pool_of(stream), gyre__max(size, waiting_bytes));
        if (!first)
            return -ENOMEM;
        gyre__link_after(&stream->input, &first->link);
    }
    while (bytes_in(first) < size) {
        gyre__buffer *next = GYRE__OWNER(first->link.next, gyre__buffer, link);
        next->start += (uint32_t)fill(first, next->data + next->start, bytes_in(next));
        if (bytes_in(next) == 0)
            remove_input(stream, next);
    }
    return 0;
}

static gyre_result end_of_input(gyre_stream *stream)
{
    bool explains = stream->input_status < 0 && stream->driver->explain;
    return (gyre_result){.status = stream->input_status,
                         .cause = explains ? stream->driver->explain(gyre__for_driver(stream)) : NULL};
}

static gyre_result lend(gyre_stream *stream)
{
    if (stream->input_bytes == 0)
        return end_of_input(stream);
    int status = gather(stream, gyre__min(stream->read_min_bytes, stream->input_bytes));
    if (status < 0)
        return (gyre_result){.status = status};
    gyre__buffer *loan = stream->loan = GYRE__OWNER(stream->input.next, gyre__buffer, link);
    gyre__unlink(&loan->link);
    stream->input_bytes -= (uint32_t)bytes_in(loan);
    return (gyre_result){.data = loan->data + loan->start, .count = bytes_in(loan)};
}

static int interruption(const gyre_stream *stream)
{
    if (stream->abort_status)
        return stream->abort_status;
    return stream->handle.closing ? -ECANCELED : 0;
}

static bool has_enough(const gyre_stream *stream)
{
    return stream->input_bytes >= stream->read_min_bytes || stream->input_ended;
}

static void set_read_state(gyre_stream *stream, gyre__read_state state)
{
    if (stream->handle.referenced)
        gyre__stream_loop(stream)->pending +=
            (size_t)(state != GYRE__READ_IDLE) - (stream->read_state != GYRE__READ_IDLE);
    stream->read_state = state & 3;
}

/* No other call reports a failed write, so without this the next read would wait for an answer that cannot come. */
static bool put_back_failure(void *handle, uint64_t ticket, const gyre_result *result)
{
    (void)ticket, (void)result;
    gyre_stream *stream = gyre_stamp_object(handle);
    stream->failure_unreported = true;
    gyre__reader_wake(stream);
    return true;
}

static void wait_for_input(gyre_stream *stream);

static void finish_read(gyre_loop *loop, gyre__task *task)
{
    gyre_stream *stream = GYRE__OWNER(task, gyre_stream, read_watch.task);
    gyre_result result = {.status = interruption(stream)};
    if (result.status == 0 && has_enough(stream)) {
        result = lend(stream);
    } else if (result.status == 0 && stream->failure_unreported) {
        stream->failure_unreported = false;
        result.status = stream->write_status;
        if (stream->read_cb == gyre_promise_complete)
            gyre_promise_set_source(stream->read_arg, put_back_failure, stream, 0);
    } else if (result.status == 0) {
        result.status = gyre_cancel_status(stream->read_watch.token);
        if (result.status == 0) {
            wait_for_input(stream);
            return;
        }
    }
    if (stream->read_watch.token)
        gyre__watch_stop(&stream->read_watch);
    set_read_state(stream, GYRE__READ_IDLE);
    loop->operations--;
    stream->read_cb(stream->read_arg, &result);
}

static void make_ready(gyre_stream *stream)
{
    stream->read_state = GYRE__READ_READY;
    gyre__queue(&gyre__stream_loop(stream)->ready, &stream->read_watch.task, finish_read);
}

void gyre__reader_wake(gyre_stream *stream)
{
    if (stream->read_state == GYRE__READ_WAITING)
        make_ready(stream);
}

static void on_read_cancelled(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_stream *stream = GYRE__OWNER(task, gyre_stream, read_watch.task);
    gyre__reader_wake(stream);
    if (stream->driver->pause)
        stream->driver->pause(gyre__for_driver(stream));
}

static void wait_for_input(gyre_stream *stream)
{
    stream->read_state = GYRE__READ_WAITING;
    if (stream->read_watch.token)
        gyre__queue(&stream->read_watch.token->watches, &stream->read_watch.task, on_read_cancelled);
    stream->driver->receive(gyre__for_driver(stream));
}

static int check_read(const gyre_stream *stream, size_t min_bytes, const gyre_cancel *cancel, gyre_cb *cb)
{
    int status = cb ? gyre__handle_check(stream) : -EINVAL;
    if (status < 0)
        return status;
    if (stream->read_state != GYRE__READ_IDLE || stream->piped)
        return -EBUSY;
    if (min_bytes > GYRE_BUFFER_LIMIT_BYTES)
        return -ENOBUFS;
    return stream->abort_status ? stream->abort_status : gyre__cancel_check(gyre__stream_loop(stream), cancel);
}

/* The ticket is the read's promise. If it does not match, a later read has ended the loan. */
static bool put_back(void *handle, uint64_t ticket, const gyre_result *result)
{
    gyre_stream *stream = gyre_stamp_object(handle);
    return !stream->handle.closing && ticket == (uintptr_t)stream->read_arg && stream->loan &&
           gyre_stream_unread(stream, result->count) == 0;
}

int gyre_read_at_least(gyre_stream *stream, size_t min_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    GYRE__RESOLVE(stream);
    int status = check_read(stream, min_bytes, cancel, cb);
    if (status < 0)
        return status;
    gyre__input_end_loan(stream);
    if (stream->is_file && stream->input_status == 0)
        stream->input_ended = false; /* The file may have grown. */
    stream->read_cb = cb;
    stream->read_arg = arg;
    if (cb == gyre_promise_complete)
        gyre_promise_set_source(arg, put_back, stream, (uintptr_t)arg);
    stream->read_min_bytes = (uint32_t)gyre__max(min_bytes, 1);
    if (cancel)
        gyre__watch_hold(&stream->read_watch, cancel);
    gyre__stream_loop(stream)->operations++;
    set_read_state(stream, GYRE__READ_WAITING);
    if (has_enough(stream) || stream->failure_unreported)
        make_ready(stream);
    else
        wait_for_input(stream);
    return 0;
}

int gyre_read(gyre_stream *stream, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_read_at_least(stream, 1, cancel, cb, arg);
}

int gyre_stream_unread(gyre_stream *stream, size_t size)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status < 0 || size == 0)
        return status;
    gyre__buffer *loan = stream->loan;
    if (!loan || gyre__linked(&loan->link) || size > bytes_in(loan))
        return -EINVAL;
    loan->start = loan->end - (uint32_t)size;
    loan->references++;
    gyre__link_after(&stream->input, &loan->link);
    stream->input_bytes += (uint32_t)size;
    return 0;
}

static bool takes_input(const gyre_stream *stream)
{
    return !stream->input_ended && !stream->abort_status && (!stream->handle.closing || stream->detaching);
}

void gyre_stream_deliver(gyre_stream *stream, const void *data, size_t size)
{
    GYRE__RESOLVE_OR(stream, );
    if (size > INPUT_LIMIT_BYTES - gyre__min(stream->input_bytes, INPUT_LIMIT_BYTES))
        gyre_stream_deliver_end(stream, -ENOBUFS);
    for (const char *next = data; size > 0 && takes_input(stream);) {
        gyre__buffer *last = buffer_at(gyre__list_last(&stream->input));
        if (space_in(last) == 0) {
            last = gyre__buffer_take(pool_of(stream), gyre__min(size + stream->input_bytes, GYRE__RECEIVE_BYTES));
            if (!last) {
                gyre_stream_deliver_end(stream, -ENOMEM);
                return;
            }
            gyre__list_push(&stream->input, &last->link);
        }
        size_t copied = fill(last, next, size);
        stream->input_bytes += (uint32_t)copied;
        next += copied;
        size -= copied;
        gyre__reader_wake(stream);
    }
}

void gyre__input_add(gyre_stream *stream, gyre__buffer *buffer, size_t size)
{
    gyre__stream_loop(stream)->moved_bytes += size;
    if (size <= SMALL_INPUT_BYTES || size <= space_in(buffer_at(gyre__list_last(&stream->input))) ||
        !takes_input(stream)) {
        gyre_stream_deliver(stream, buffer->data, size);
        gyre__buffer_release(pool_of(stream), buffer);
        return;
    }
    buffer->end = (uint32_t)size;
    gyre__list_push(&stream->input, &buffer->link);
    stream->input_bytes += (uint32_t)size;
    gyre__reader_wake(stream);
}

void gyre_stream_deliver_end(gyre_stream *stream, int status)
{
    GYRE__RESOLVE_OR(stream, );
    if (stream->input_ended)
        return;
    stream->input_ended = true;
    stream->input_status = (int16_t)status;
    gyre__reader_wake(stream);
}

void gyre__input_drop(gyre_stream *stream, char *copy)
{
    GYRE__EACH (link, &stream->input) {
        gyre__buffer *buffer = buffer_at(link);
        if (copy)
            copy = mempcpy(copy, buffer->data + buffer->start, bytes_in(buffer));
        remove_input(stream, buffer);
    }
    stream->input_bytes = 0;
}

void gyre__input_end_loan(gyre_stream *stream)
{
    if (stream->loan)
        gyre__buffer_release(pool_of(stream), stream->loan);
    stream->loan = NULL;
}

static int set_referenced(gyre_stream *stream, bool referenced)
{
    GYRE__RESOLVE(stream);
    int status = gyre__handle_check(stream);
    if (status < 0)
        return status;
    gyre__read_state state = stream->read_state;
    set_read_state(stream, GYRE__READ_IDLE);
    stream->handle.referenced = referenced;
    set_read_state(stream, state);
    return 0;
}

int gyre_stream_ref(gyre_stream *stream)
{
    return set_referenced(stream, true);
}

int gyre_stream_unref(gyre_stream *stream)
{
    return set_referenced(stream, false);
}
