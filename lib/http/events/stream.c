/* Event streams, over any version of HTTP. */
#include "http/events/stream.h"

#include "http/events/format.h"
#include "http/own_headers.h"
#include "http/websocket/frame.h"
#include "http/websocket/unacknowledged.h"

#include <gyre.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_KEEP_ALIVE_SECONDS = 15,
    /* When the server stops, a client has this many checks' time to read what is queued for it. */
    STOP_CHECKS = 20,
    STOP_CHECK_MS = 50,
};

/** The handle is retained by each write. */
typedef struct event_stream {
    gyre_loop *loop;
    gyre_http_request *request; /* NULL once it has been ended. */
    int status;                 /* Why it was ended. */
    bool stopping, sent;        /* `sent`: something was sent since the timer last fired. */
    bool closed;                /* By its owner. */
    unsigned stop_checks;
    gyre__list writes;
    uint64_t queued_bytes;
    gyre__subscriber subscriber;
    gyre_timer *timer;
    gyre_subscription *stop, *left;
    gyre_op *wait;
    char last_id[];
} event_stream;

typedef struct pending_write {
    gyre__link link;
    event_stream *stream;
    gyre__block *block;
    size_t cost_bytes;
    gyre_cb *cb;
    void *arg;
} pending_write;

static void complete_wait(event_stream *self, int status)
{
    if (self->wait)
        gyre_op_complete(self->wait, (gyre_result){.status = status});
    self->wait = NULL;
}

/* A `status` other than 0 cuts the response off. */
static void end(event_stream *self, int status)
{
    gyre_http_request *request = self->request;
    if (!request)
        return;
    self->request = NULL;
    self->status = status;
    gyre__subscriber_leave(&self->subscriber);
    gyre_timer_stop(self->timer);
    gyre_subscription_destroy(self->stop);
    gyre_subscription_destroy(self->left);
    complete_wait(self, status);
    /* The handler may be waiting for its next event, which nobody would get. */
    if (!self->closed)
        gyre_cancel_fire(gyre_http_token(request));
    if (status < 0)
        gyre_http_abort(request);
    else
        gyre_http_end(request);
}

static void on_written(void *arg, const gyre_result *result)
{
    pending_write done = *(pending_write *)arg;
    event_stream *self = done.stream;
    gyre__unlink(&((pending_write *)arg)->link);
    gyre_memory_free(self->loop, arg);
    gyre__block_release(done.block);
    self->queued_bytes -= done.cost_bytes;
    if (result->status < 0)
        end(self, result->status == -EPIPE ? -ECONNRESET : result->status);
    if (done.cb)
        done.cb(done.arg, result);
    gyre_handle_release(self);
}

/* Each write also counts for its own memory, so that the limits bound a queue of tiny events too. */
static int write_block(event_stream *self, gyre__block *block, size_t offset, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg)
{
    size_t size = block->size - offset;
    pending_write *write = gyre_memory_alloc(self->loop, sizeof *write);
    int status =
        write ? gyre_http_write(self->request, block->data + offset, size, cancel, on_written, write) : -ENOMEM;
    if (status != 0) {
        gyre_memory_free(self->loop, write);
        end(self, status);
        return status;
    }
    *write = (pending_write){{0}, self, gyre__block_retain(block), size + sizeof *write + sizeof *block, cb, arg};
    gyre__list_push(&self->writes, &write->link);
    self->queued_bytes += write->cost_bytes;
    self->sent = true;
    gyre_handle_retain(self);
    return 0;
}

/* The write that is under way does not count: part of it has left, and its format can make one event pass a limit. */
static uint64_t waiting_bytes(const event_stream *self)
{
    gyre__link *first = gyre__list_first(&self->writes);
    return first ? self->queued_bytes - GYRE__OWNER(first, pending_write, link)->cost_bytes : 0;
}

static int write_text(event_stream *self, const char *text)
{
    return gyre_http_write(self->request, text, strlen(text), NULL, NULL, NULL);
}

/* Closing a connection waits for its peer. On HTTP/2 the bytes may be another response's. */
static bool would_linger(gyre_http_request *request)
{
    bool shares_connection = strncmp(gyre_http_version(request), "HTTP/1", strlen("HTTP/1")) != 0;
    request = gyre_stamp_object(request);
    return request && !shares_connection && gyre__has_unacknowledged(request->transport->stream(request));
}

static void check_stop(event_stream *self)
{
    if (self->queued_bytes == 0 && !would_linger(self->request))
        end(self, 0);
    else if (self->stop_checks++ == STOP_CHECKS)
        end(self, -ETIMEDOUT);
    else
        gyre_timer_start(self->timer, STOP_CHECK_MS * GYRE_MILLISECOND, 0);
}

/* The timer fires twice in each keep-alive period, so that a send need not restart it. */
static void on_timer(void *arg)
{
    event_stream *self = arg;
    if (self->stopping)
        check_stop(self);
    else if (!self->sent && self->queued_bytes == 0 && write_text(self, ":\n\n") < 0)
        end(self, -ECONNRESET);
    self->sent = !self->sent && self->queued_bytes == 0;
}

static void on_stop(void *arg, int status)
{
    (void)status;
    event_stream *self = arg;
    self->stopping = true;
    gyre__subscriber_leave(&self->subscriber);
    check_stop(self);
}

static void on_left(void *self, int status)
{
    end(self, status == -ETIMEDOUT ? status : -ECONNRESET);
}

/* The stream as a topic's subscriber. */

static uint64_t subscriber_queued_bytes(const gyre__subscriber *subscriber)
{
    return waiting_bytes(GYRE__OWNER(subscriber, event_stream, subscriber));
}

static void subscriber_send(gyre__subscriber *subscriber, gyre__block *block, size_t offset)
{
    write_block(GYRE__OWNER(subscriber, event_stream, subscriber), block, offset, NULL, NULL, NULL);
}

static void subscriber_drop(gyre__subscriber *subscriber, int status)
{
    end(GYRE__OWNER(subscriber, event_stream, subscriber), status);
}

static const gyre__subscriber_type subscriber_type = {GYRE__FORMAT_EVENTS, subscriber_queued_bytes, subscriber_send,
                                                      subscriber_drop};

/* The handle. */

static void on_close(void *self)
{
    ((event_stream *)self)->closed = true;
    complete_wait(self, -ECANCELED);
    end(self, 0);
}

static void on_loop_end(void *self)
{
    end(self, -ECANCELED);
}

static void on_destroy(void *self)
{
    gyre_timer_destroy(((event_stream *)self)->timer);
}

static const gyre_handle_type stream_type = {
    .name = "event stream", .close = on_close, .abort = on_loop_end, .destroy = on_destroy};

static int state_of(const gyre_event_stream *events, event_stream **self)
{
    void *state = NULL;
    int status = gyre_handle_state(events, &stream_type, &state);
    *self = state;
    return status;
}

static int check_open(const event_stream *self)
{
    return self->request && !self->stopping ? 0 : -EPIPE;
}

int gyre__event_stream_subscriber(gyre_event_stream *events, gyre__subscriber **subscriber, gyre_loop **loop)
{
    event_stream *self = NULL;
    int status = state_of(events, &self);
    if (status != 0)
        return status;
    *subscriber = &self->subscriber;
    *loop = self->loop;
    return check_open(self);
}

/* nginx holds a response back unless X-Accel-Buffering tells it not to, and some clients wait for a first byte. */
static int begin_response(event_stream *self, uint64_t retry_ns)
{
    char text[48] = ":\n\n";
    if (retry_ns)
        snprintf(text, sizeof text, "retry: %" PRIu64 "\n\n", retry_ns / GYRE_MILLISECOND);
    int status = gyre__http_replace_header(self->request, "Content-Type", "text/event-stream");
    if (status == 0)
        status = gyre__http_default_header(self->request, "Cache-Control", "no-cache, no-transform");
    if (status == 0)
        status = gyre__http_default_header(self->request, "X-Accel-Buffering", "no");
    return status ?: gyre_http_begin(self->request, 200, GYRE_HTTP_UNKNOWN_SIZE) ?: write_text(self, text);
}

static int start(event_stream *self, const gyre_event_stream_options *options)
{
    gyre_http_request *request = self->request;
    int status = gyre_timer_create(self->loop, on_timer, self, &self->timer) ?: begin_response(self, options->retry_ns);
    if (status < 0)
        return status;
    if (gyre_cancel_status(gyre_http_stop_token(request)) < 0 || strcmp(gyre_http_method(request), "HEAD") == 0) {
        end(self, 0);
        return 0;
    }
    uint64_t period_ns = (options->keep_alive_ns ?: DEFAULT_KEEP_ALIVE_SECONDS * GYRE_SECOND) / 2;
    self->sent = true;
    if (options->keep_alive_ns != UINT64_MAX)
        gyre_timer_start(self->timer, period_ns, period_ns);
    return gyre_subscription_create(gyre_http_stop_token(request), on_stop, self, &self->stop)
               ?: gyre_subscription_create(gyre_http_token(request), on_left, self, &self->left);
}

int gyre_event_stream_open(gyre_http_request *request, const gyre_event_stream_options *options,
                           gyre_event_stream **events)
{
    int status = gyre_http_take_over(request);
    if (status < 0)
        return status;
    const char *last_id = gyre_http_header(request, "last-event-id") ?: "";
    size_t id_bytes = strlen(last_id) + 1;
    void *state = NULL;
    status = events ? gyre_handle_create(gyre_http_loop(request), &stream_type, sizeof(event_stream) + id_bytes, &state)
                    : -EINVAL;
    if (status != 0) {
        gyre_http_respond_status(request, 500);
        return status;
    }
    event_stream *self = state;
    self->loop = gyre_http_loop(request);
    self->request = request;
    memcpy(self->last_id, last_id, id_bytes);
    gyre__list_init(&self->writes);
    gyre__subscriber_init(&self->subscriber, &subscriber_type);
    status = start(self, options ?: &(gyre_event_stream_options){0});
    if (status < 0) {
        end(self, status);
        gyre_handle_destroy(self);
        return status;
    }
    *events = gyre_handle_of(self);
    return 0;
}

const char *gyre_event_stream_last_id(const gyre_event_stream *events)
{
    event_stream *self = NULL;
    return state_of(events, &self) == 0 ? self->last_id : "";
}

static int check_text(const char *text, size_t size)
{
    return gyre__ws_check_message(GYRE_MESSAGE_TEXT, text, size, GYRE_EVENT_LIMIT_BYTES);
}

static int check_line(const char *line)
{
    return !line ? 0 : strpbrk(line, "\r\n") ? -EINVAL : check_text(line, strlen(line));
}

static int write_event(event_stream *self, const gyre_event *event, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    bool below_limit = waiting_bytes(self) <= GYRE_EVENT_LIMIT_BYTES;
    gyre__block *block = below_limit ? gyre__block_create(gyre__event_put(NULL, event, false)) : NULL;
    if (!block) {
        end(self, below_limit ? -ENOMEM : -ENOBUFS);
        return self->status;
    }
    gyre__event_put(block->data, event, false);
    int status = write_block(self, block, 0, cancel, cb, arg);
    gyre__block_release(block);
    return status;
}

static bool gives_data_once(const gyre_event *event)
{
    return event->data ? !event->bytes && event->byte_count == 0 : event->bytes != NULL;
}

int gyre_event_stream_send(gyre_event_stream *events, const gyre_event *given, gyre_cancel *cancel, gyre_cb *cb,
                           void *arg)
{
    event_stream *self = NULL;
    int status = given && gives_data_once(given) ? state_of(events, &self) : -EINVAL;
    if (status != 0)
        return status;
    gyre_event event = *given;
    if (event.data) {
        event.bytes = event.data;
        event.byte_count = strlen(event.data);
    }
    status = check_line(event.type) ?: check_line(event.id) ?: check_text(event.bytes, event.byte_count);
    return status ?: check_open(self) ?: gyre_cancel_status(cancel) ?: write_event(self, &event, cancel, cb, arg);
}

static void on_wait_cancelled(gyre_op *op, int status)
{
    complete_wait(*(event_stream **)gyre_op_state(op), status);
}

int gyre_event_stream_wait(gyre_event_stream *events, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    event_stream *self = NULL;
    int status = state_of(events, &self);
    /* The end has fired a fiber handler's token, which must not hide how the stream ended. */
    if (status == 0 && !self->request)
        cancel = NULL;
    if (status == 0)
        status = self->wait
                     ? -EBUSY
                     : gyre_op_begin(self->loop, sizeof(void *), on_wait_cancelled, cancel, cb, arg, &self->wait);
    if (status != 0)
        return status;
    *(event_stream **)gyre_op_state(self->wait) = self;
    if (!self->request)
        complete_wait(self, self->status);
    return 0;
}

int gyre_event_stream_close(gyre_event_stream *events, gyre_cb *cb, void *arg)
{
    event_stream *self = NULL;
    return state_of(events, &self) ?: gyre_handle_close(self, cb, arg);
}
