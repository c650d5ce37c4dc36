/* Receiving: reading the stream, answering control frames, and lending messages. */
#include "http/websocket/socket.h"

#include <string.h>

enum {
    EARLY_CALLBACKS_PER_INPUT = 128
};

typedef struct inflation {
    gyre__ws_job job;
    gyre__websocket *socket;
    char *memory;
} inflation;

static const gyre__ws_fault cut_off = {-ECONNRESET, 0, "the connection ended with no close frame"};

void gyre__ws_release_message(gyre__websocket *self, gyre__ws_held *held)
{
    if (held->retains_buffer)
        gyre_buffer_release(self->loop, held->message.data);
    if (held->memory)
        gyre_heap_free(held->memory);
    *held = (gyre__ws_held){0};
}

static void keep_message(gyre__websocket *self, gyre__ws_held *held)
{
    if (held->message.type && !held->memory && !held->retains_buffer)
        held->retains_buffer = gyre_buffer_retain(self->loop, held->message.data) == 0;
}

void gyre__ws_keep_messages(gyre__websocket *self)
{
    keep_message(self, &self->lent);
    keep_message(self, &self->next);
}

static void on_inflated(void *arg, const gyre_result *result)
{
    inflation done = *(inflation *)arg;
    gyre__websocket *self = done.socket;
    gyre_memory_free(self->loop, arg);
    gyre_heap_free(done.memory);
    self->inflating = false;
    if (self->input_ended || self->closed)
        gyre_result_release(result);
    else if (result->status < 0)
        gyre__ws_end_input(self, done.job.fault ?: &(gyre__ws_fault){.status = result->status});
    else
        self->next = (gyre__ws_held){
            .message = {done.job.is_text ? GYRE_MESSAGE_TEXT : GYRE_MESSAGE_BINARY, result->data, result->count},
            .memory = result->data};
    gyre__ws_advance(self);
    gyre_handle_release(self);
}

/* The job gets memory of its own, since the stream may be closed while it runs. */
static void start_inflating(gyre__websocket *self, const gyre__ws_item *item)
{
    char *memory = item->memory ?: malloc(item->size + 1);
    inflation *task = memory ? gyre_memory_alloc(self->loop, sizeof *task) : NULL;
    int status = -ENOMEM;
    if (task) {
        if (!item->memory)
            memcpy(memory, item->data, item->size);
        gyre__ws_job job = {memory, item->size, .limit_bytes = self->parser.limit_bytes,
                            .is_text = item->opcode == GYRE_MESSAGE_TEXT};
        *task = (inflation){job, self, memory};
        status = gyre_pool_run(self->loop, gyre__ws_inflate, &task->job, NULL, on_inflated, task);
    }
    self->inflating = status == 0;
    if (self->inflating) {
        gyre_handle_retain(self);
        return;
    }
    gyre_heap_free(memory);
    gyre_memory_free(self->loop, task);
    gyre__ws_end_input(self, &(gyre__ws_fault){status, GYRE_WEBSOCKET_INTERNAL_ERROR, "cannot inflate a message"});
}

static void complete_with_lent(gyre__websocket *self)
{
    gyre_result result = {.data = &self->lent.message, .count = self->lent.message.size};
    self->got_input = true;
    if (self->early_callbacks == 0) {
        gyre_op_complete(self->receive, result);
    } else {
        self->early_callbacks--;
        gyre_op_complete_next(self->receive, result);
    }
    self->receive = NULL;
}

static void hold(gyre__ws_held *held, const gyre__ws_item *item)
{
    held->message.type = item->opcode;
    held->message.data = item->data;
    held->message.size = item->size;
    held->memory = item->memory;
}

static void move(gyre__ws_held *to, gyre__ws_held *from)
{
    *to = *from;
    *from = (gyre__ws_held){0};
}

static void take_message(gyre__websocket *self, const gyre__ws_item *item)
{
    hold(self->receive ? &self->lent : &self->next, item);
    if (self->receive)
        complete_with_lent(self);
}

static void take_close(gyre__websocket *self, const gyre__ws_item *item)
{
    self->peer_code = gyre__ws_close_code_of(item);
    self->peer_reason = item->size > 2 ? strdup(item->data + 2) : NULL;
    gyre__ws_end_input(self, NULL);
}

static void take_item(gyre__websocket *self, const gyre__ws_item *item)
{
    if (item->opcode == GYRE__WS_CLOSE)
        take_close(self, item);
    else if (item->opcode == GYRE__WS_PING)
        gyre__ws_send_control(self, GYRE__WS_PONG, item->data, item->size);
    else if (item->opcode == GYRE__WS_PONG)
        gyre__ws_end_ping(self, item);
    else if (self->closed)
        gyre_heap_free(item->memory);
    else if (item->compressed)
        start_inflating(self, item);
    else
        take_message(self, item);
}

/*
 * A peer may reset the connection straight after its close frame. That is not a failure, as the input has ended by
 * then.
 */
static void on_input(void *arg, const gyre_result *result)
{
    gyre__websocket *self = arg;
    self->reading = false;
    self->got_input = true;
    self->early_callbacks = EARLY_CALLBACKS_PER_INPUT;
    if (self->closing_stream)
        return;
    if (result->status < 0 && result->status != -ECONNRESET)
        gyre__ws_end_input(self, &(gyre__ws_fault){result->status, 0, result->cause});
    else if (result->count <= self->pushed_back_bytes)
        gyre__ws_end_input(self, &cut_off);
    else
        self->input = (gyre__ws_input){result->data, result->count};
    gyre__ws_advance(self);
}

static void read_more(gyre__websocket *self)
{
    gyre__ws_keep_messages(self);
    self->pushed_back_bytes = self->input.size;
    self->input.size = 0;
    int status = gyre_stream_unread(self->stream, self->pushed_back_bytes)
                     ?: gyre_read_at_least(self->stream, self->pushed_back_bytes + 1, NULL, on_input, self);
    self->reading = status == 0;
    if (status < 0)
        gyre__ws_cut(self, status, NULL);
}

static bool may_parse(const gyre__websocket *self)
{
    return !self->next.message.type && !self->reading && !self->inflating && !self->input_ended;
}

/* It pauses while a completed receive has yet to call back, since that callback usually starts the next. */
static void read_ahead(gyre__websocket *self)
{
    while (may_parse(self) && (self->receive || !self->receive_cb)) {
        gyre__ws_item item;
        if (gyre__ws_parse(&self->parser, &self->input, &item))
            take_item(self, &item);
        else if (self->parser.fault)
            gyre__ws_end_input(self, self->parser.fault);
        else
            read_more(self);
    }
}

static void complete_receive(gyre__websocket *self, gyre_result result)
{
    gyre_op_complete(self->receive, result);
    self->receive = NULL;
}

void gyre__ws_advance(gyre__websocket *self)
{
    read_ahead(self);
    if (!self->receive)
        return;
    if (self->closed) {
        complete_receive(self, (gyre_result){.status = -ECANCELED});
    } else if (self->next.message.type) {
        move(&self->lent, &self->next);
        complete_with_lent(self);
    } else if (self->input_ended) {
        complete_receive(self, (gyre_result){.status = self->fault.status, .cause = self->fault.cause});
        gyre__ws_answer_end(self);
    }
}

static void on_received(void *arg, const gyre_result *result)
{
    gyre__websocket *self = arg;
    gyre_cb *cb = self->receive_cb;
    self->receive_cb = NULL;
    cb(self->receive_arg, result);
    if (!self->receive_cb)
        gyre__ws_advance(self);
}

static void on_receive_cancelled(gyre_op *op, int status)
{
    complete_receive(*(gyre__websocket **)gyre_op_state(op), (gyre_result){.status = status});
}

static void on_received_at_once(void *arg)
{
    gyre__websocket *self = arg;
    on_received(self, &(gyre_result){.data = &self->lent.message, .count = self->lent.message.size});
}

/* @return Whether a message was waiting, or came next in the input. */
static bool lend_without_waiting(gyre__websocket *self)
{
    if (self->next.message.type) {
        move(&self->lent, &self->next);
        return true;
    }
    gyre__ws_item item;
    if (!may_parse(self) || !gyre__ws_parse(&self->parser, &self->input, &item))
        return false;
    if (item.opcode > GYRE_MESSAGE_BINARY || item.compressed) {
        take_item(self, &item);
        return false;
    }
    hold(&self->lent, &item);
    return true;
}

/* The later messages of a burst have arrived already, so their receives need no operation. */
static bool receive_at_once(gyre__websocket *self)
{
    if (self->early_callbacks == 0 || !lend_without_waiting(self))
        return false;
    if (gyre_call_next(self->loop, on_received_at_once, self) < 0) {
        move(&self->next, &self->lent);
        return false;
    }
    self->got_input = true;
    self->early_callbacks--;
    return true;
}

__attribute__((noinline)) static int wait_for_message(gyre__websocket *self, gyre_cancel *cancel)
{
    int status =
        gyre_op_begin(self->loop, sizeof(void *), on_receive_cancelled, cancel, on_received, self, &self->receive);
    if (status == 0)
        *(gyre__websocket **)gyre_op_state(self->receive) = self;
    else
        self->receive_cb = NULL;
    gyre__ws_advance(self);
    return status;
}

/* The ticket is the receive's promise. A later receive has replaced `lent`. */
static bool put_back(void *socket, uint64_t ticket, const gyre_result *result)
{
    gyre__websocket *self = NULL;
    if (result->status < 0 || !gyre_handle_is_open(socket) || gyre__ws_state(socket, &self) != 0 ||
        ticket != (uintptr_t)self->receive_arg)
        return false;
    self->lends_again = self->lent.message.type != 0;
    return self->lends_again;
}

static int lend_again(gyre__websocket *self)
{
    int status = gyre_call_next(self->loop, on_received_at_once, self);
    self->lends_again = status < 0;
    if (status < 0)
        self->receive_cb = NULL;
    return status;
}

int gyre_websocket_receive(gyre_websocket *socket, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__websocket *self = NULL;
    int status = cb ? gyre__ws_state(socket, &self) : -EINVAL;
    if (status == 0)
        status = self->receive_cb ? -EBUSY : cancel ? gyre_cancel_status(cancel) : 0;
    if (status != 0)
        return status;
    self->receive_cb = cb;
    self->receive_arg = arg;
    if (cb == gyre_promise_complete)
        gyre_promise_set_source(arg, put_back, socket, (uintptr_t)arg);
    if (self->lends_again)
        return lend_again(self);
    gyre__ws_release_message(self, &self->lent);
    return receive_at_once(self) ? 0 : wait_for_message(self, cancel);
}
