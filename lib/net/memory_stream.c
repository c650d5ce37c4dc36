/*
 * A connection in memory. Each end queues the pieces that are on their way to it, each with its time of arrival, and a
 * timer hands them to reads. The end of the input and a reset arrive behind the pieces sent before them.
 *
 * A close lingers as it does over TCP. It drops input until the peer ends too, or has acknowledged everything and gone
 * quiet. A piece counts as acknowledged once it has arrived, whether or not it has been read.
 */
#include "net/memory.h"
#include "stream/stream.h"

#include <gyre/handle.h>

#define NEVER UINT64_MAX
#define QUIET_NS (20 * GYRE_MILLISECOND)

enum {
    LONGEST_PIECE_BYTES = 16 << 10 /* The most that a read can lend in one piece. */
};

typedef struct piece {
    gyre__link link;
    uint64_t arrival_ns;
    size_t size;
    char bytes[];
} piece;

typedef struct end {
    gyre__network *network;
    gyre_stream *stream;
    struct end *peer; /* NULL once the peer has closed. */
    uint64_t random;  /* Each end has its own generator, so that other connections do not affect it. */
    gyre__timer timer;
    gyre__list pieces;
    size_t queued_bytes;
    uint64_t last_arrival_ns, input_end_ns, reset_ns;
    uint64_t acknowledged_ns, heard_ns, give_up_ns; /* While it lingers. */
    int input_status;
    bool reading, send_waits, input_ends, output_lost, lingers;
} end;

static const gyre_stream_driver driver;

static end *end_of(gyre_stream *stream)
{
    return gyre_stream_state(stream, &driver);
}

static piece *first_piece(const end *self)
{
    return gyre__list_empty(&self->pieces) ? NULL : GYRE__OWNER(self->pieces.next, piece, link);
}

static uint64_t next_input_ns(const end *self)
{
    if (!self->reading)
        return NEVER;
    return first_piece(self) ? first_piece(self)->arrival_ns : self->input_end_ns;
}

/* Bytes that are on their way would arrive ahead of the last acknowledgement, so the peer is not quiet before them. */
static uint64_t linger_end_ns(const end *self)
{
    uint64_t busy_ns = gyre__max(gyre__max(self->acknowledged_ns, self->heard_ns), self->last_arrival_ns);
    return self->lingers ? gyre__min(gyre__add_clamped(busy_ns, QUIET_NS), self->give_up_ns) : NEVER;
}

static void on_timer(gyre_loop *loop, gyre__timer *timer);
static void finish_close(end *self);

static void schedule(end *self)
{
    uint64_t next_ns = gyre__min(next_input_ns(self), self->send_waits ? self->reset_ns : linger_end_ns(self));
    gyre__timer_stop(self->network->loop, &self->timer);
    if (next_ns != NEVER)
        gyre__timer_start(self->network->loop, &self->timer, next_ns, on_timer);
}

/* Reporting that no bytes were sent makes the stream offer them again. */
static void retry_send(end *self)
{
    if (!self || !self->send_waits)
        return;
    self->send_waits = false;
    gyre_stream_sent(self->stream, 0, 0);
}

static void free_piece(end *self, piece *first)
{
    gyre__unlink(&first->link);
    self->queued_bytes -= first->size;
    gyre__give(self->network->loop, first, sizeof *first + first->size);
}

static size_t free_bytes(const end *self)
{
    size_t limit_bytes = self->network->options.buffer_bytes;
    return limit_bytes - gyre__min(self->queued_bytes, limit_bytes);
}

/*
 * A piece is cut to fit the free space. If a writer resumed for any space, no piece would be longer than the one just
 * read, and those of a long transfer would shrink to single bytes.
 */
static bool has_room_to_resume(const end *self)
{
    const gyre_network_options *options = &self->network->options;
    size_t longest = gyre__min(options->piece_bytes ?: SIZE_MAX, LONGEST_PIECE_BYTES);
    return free_bytes(self) >= gyre__min(longest, options->buffer_bytes / 2);
}

static void deliver(end *self)
{
    piece *first = first_piece(self);
    self->reading = first && gyre__stream_of(self)->handle.closing;
    if (!first) {
        gyre_stream_deliver_end(self->stream, self->input_status);
        return;
    }
    self->heard_ns = gyre_now_ns();
    gyre_stream_deliver(self->stream, first->bytes, first->size);
    free_piece(self, first);
    if (has_room_to_resume(self))
        retry_send(self->peer);
}

static void on_timer(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    end *self = GYRE__OWNER(timer, end, timer);
    if (next_input_ns(self) <= gyre_now_ns())
        deliver(self);
    if (self->reset_ns <= gyre_now_ns())
        retry_send(self);
    if (self->lingers && (gyre__stream_of(self)->input_ended || linger_end_ns(self) <= gyre_now_ns()))
        finish_close(self);
    else
        schedule(self);
}

static bool happens(end *self, double chance)
{
    return (double)(gyre__random_next(&self->random) >> 11) * 0x1p-53 < chance;
}

static uint64_t next_arrival_ns(end *self, uint64_t stall_ns)
{
    uint64_t arrival_ns = gyre__deadline_after(gyre__network_latency_ns(self->network, &self->random));
    return self->last_arrival_ns = gyre__add_clamped(gyre__max(arrival_ns, self->last_arrival_ns), stall_ns);
}

/* Sends the end of the input to `self`, which may be NULL. An error also fails its writes, once that has arrived. */
static void end_input(end *self, int status)
{
    if (!self)
        return;
    uint64_t arrival_ns = next_arrival_ns(self, 0);
    if (!self->input_ends) {
        self->input_ends = true;
        self->input_end_ns = arrival_ns;
        self->input_status = status;
    }
    if (status < 0)
        self->reset_ns = gyre__min(self->reset_ns, arrival_ns);
    schedule(self);
}

/* @return 0, or -ECONNRESET if the piece was lost. */
static int queue_piece(end *to, const char *bytes, size_t size)
{
    const gyre_network_options *options = &to->network->options;
    if (to->input_ends || happens(to, options->reset_chance))
        return -ECONNRESET;
    piece *last = gyre__take(to->network->loop, sizeof *last + size);
    if (!last)
        return -ENOMEM;
    last->arrival_ns = next_arrival_ns(to, happens(to, options->stall_chance) ? options->stall_ns : 0);
    last->size = size;
    memcpy(last->bytes, bytes, size);
    gyre__list_push(&to->pieces, &last->link);
    to->queued_bytes += size;
    return 0;
}

/* Queues as much as fits, and adds it to `*sent`. */
static int queue_bytes(end *to, struct iovec bytes, size_t *sent)
{
    size_t longest = to->network->options.piece_bytes;
    for (size_t done = 0, size; done < bytes.iov_len && free_bytes(to) > 0; done += size, *sent += size) {
        size = gyre__min(bytes.iov_len - done, gyre__min(free_bytes(to), LONGEST_PIECE_BYTES));
        if (longest > 0)
            size = gyre__min(size, 1 + gyre__random_next(&to->random) % longest);
        int status = queue_piece(to, (const char *)bytes.iov_base + done, size);
        if (status < 0)
            return status;
    }
    return 0;
}

/* As with TCP, a write that is lost succeeds, and the writer learns of the reset when that arrives. */
static void send_pieces(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    end *self = end_of(stream);
    if (self->reset_ns <= gyre_now_ns()) {
        gyre_stream_sent(stream, -ECONNRESET, 0);
        return;
    }
    size_t sent = 0, offered = 0;
    int status = self->peer ? 0 : -ECONNRESET;
    for (size_t i = 0; i < count; i++) {
        offered += pieces[i].iov_len;
        status = status ?: queue_bytes(self->peer, pieces[i], &sent);
    }
    if (status == -ECONNRESET) {
        self->output_lost = true;
        end_input(self->peer, status);
        end_input(self, status);
        gyre_stream_sent(stream, 0, offered);
        return;
    }
    schedule(self->peer);
    self->send_waits = status == 0 && sent == 0 && offered > 0;
    schedule(self);
    if (!self->send_waits)
        gyre_stream_sent(stream, status, sent);
}

static void start_reading(gyre_stream *stream)
{
    end_of(stream)->reading = true;
    schedule(end_of(stream));
}

/* A closing stream reads on and drops what it gets, so that a peer that writes before it reads more is not stuck. */
static void pause_reading(gyre_stream *stream)
{
    end *self = end_of(stream);
    self->reading = gyre__stream_of(self)->handle.closing;
    schedule(self);
}

static void interrupt_send(gyre_stream *stream)
{
    retry_send(end_of(stream));
}

static void shut_down(gyre_stream *stream)
{
    end_input(end_of(stream)->peer, 0);
    gyre_stream_sent(stream, 0, 0);
}

static int close_status(end *self)
{
    if (self->output_lost && gyre__stream_of(self)->input_status == -ECONNRESET)
        return -ECONNRESET;
    return self->acknowledged_ns == NEVER && self->give_up_ns <= gyre_now_ns() ? -ETIMEDOUT : 0;
}

static void finish_close(end *self)
{
    if (self->peer)
        self->peer->peer = NULL;
    retry_send(self->peer);
    gyre__timer_stop(self->network->loop, &self->timer);
    GYRE__EACH (link, &self->pieces)
        free_piece(self, GYRE__OWNER(link, piece, link));
    gyre_handle_release(self->network);
    gyre_stream_closed(self->stream, close_status(self));
}

static void abort_end(gyre_stream *stream)
{
    end *self = end_of(stream);
    if (gyre_stream_is_cut(stream))
        end_input(self->peer, -ECONNRESET);
    if (self->lingers)
        finish_close(self);
}

/* Nothing more is sent, so the arrival times already tell whether the output stalls for longer than the linger time. */
static void start_lingering(end *self)
{
    uint64_t linger_ns = self->network->loop->linger_ns;
    self->lingers = true;
    self->give_up_ns = gyre__deadline_after(linger_ns);
    if (!self->peer)
        return;
    self->acknowledged_ns =
        gyre__add_clamped(self->peer->last_arrival_ns, gyre__network_latency_ns(self->network, &self->random));
    GYRE__EACH (link, &self->peer->pieces) {
        uint64_t arrival_ns = GYRE__OWNER(link, piece, link)->arrival_ns;
        if (arrival_ns >= self->give_up_ns) {
            self->acknowledged_ns = NEVER;
            return;
        }
        self->give_up_ns = gyre__max(self->give_up_ns, gyre__add_clamped(arrival_ns, linger_ns));
    }
}

static void close_end(gyre_stream *stream)
{
    end *self = end_of(stream);
    const gyre_stream *state = gyre__stream_of(self);
    end_input(self->peer, state->cut ? -ECONNRESET : 0);
    if (state->cut || state->abort_status || state->input_ended) {
        finish_close(self);
        return;
    }
    start_lingering(self);
    schedule(self);
}

static const gyre_stream_driver driver = {
    .receive = start_reading,
    .pause = pause_reading,
    .send = send_pieces,
    .shutdown = shut_down,
    .interrupt = interrupt_send,
    .abort = abort_end,
    .close = close_end,
};

static int create_end(gyre__network *network, gyre_stream **stream)
{
    int status = gyre_stream_create(network->loop, &driver, sizeof(end), stream);
    if (status < 0)
        return status;
    end *self = end_of(*stream);
    *self = (end){.network = network,
                  .stream = *stream,
                  .random = gyre__random_next(&network->random),
                  .input_end_ns = NEVER,
                  .reset_ns = NEVER};
    gyre__list_init(&self->pieces);
    gyre_handle_retain(network);
    return 0;
}

int gyre__memory_connect(gyre__network *network, gyre_stream *streams[2])
{
    int status = create_end(network, &streams[0]);
    if (status < 0)
        return status;
    status = create_end(network, &streams[1]);
    if (status < 0) {
        gyre_stream_close(streams[0], NULL, NULL);
        return status;
    }
    end_of(streams[0])->peer = end_of(streams[1]);
    end_of(streams[1])->peer = end_of(streams[0]);
    return 0;
}
