/*
 * The send queue, which keeps messages in order behind one that is being compressed.
 *
 * An entry becomes a whole frame in its own block, which is then lent to the stream in one write. So the loop never
 * copies a large message again, and a ping or pong, which skips the queue, cannot land inside a frame.
 */
#include "http/websocket/send.h"

#include <string.h>

enum {
    /* A stream copies a write up to this size in any case, so lending it a block gains nothing. */
    COPY_MAX_BYTES = 2048,
    ENTRIES_PER_TURN = 256,
    /* The kernel takes over a millisecond to unmap a larger block. */
    FREE_MAX_BYTES = 32 << 20,
    FRAMED = 0,
};

typedef struct outgoing {
    gyre__link link;
    gyre__websocket *socket;
    unsigned kind; /* An opcode and its flags, or FRAMED if the bytes are whole frames. */

    /* The bytes run from `offset` to the block's end. Until they are framed, a header fits before them. */
    gyre__block *block;
    size_t offset;

    size_t counted_bytes; /* Its share of the socket's `queue_bytes`. */
    gyre_op *op;          /* Or NULL. */
} outgoing;

typedef struct block_write {
    gyre__websocket *socket;
    gyre__block *block;
} block_write;

/* Lending blocks to the stream. */

static gyre_result free_block(void *block)
{
    gyre__block_release(block);
    return (gyre_result){0};
}

/* A loop that ends cancels the jobs that have not started. */
static void on_block_freed(void *block, const gyre_result *result)
{
    if (result->status < 0)
        gyre__block_release(block);
}

static void release_block(gyre_loop *loop, gyre__block *block)
{
    if (block->references > 1 || block->size <= FREE_MAX_BYTES ||
        gyre_pool_run(loop, free_block, block, NULL, on_block_freed, block) < 0)
        gyre__block_release(block);
}

static void on_block_written(void *arg, const gyre_result *result)
{
    block_write done = *(block_write *)arg;
    gyre_memory_free(done.socket->loop, arg);
    release_block(done.socket->loop, done.block);
    if (result->status < 0)
        gyre__ws_check_stream(done.socket);
}

static int write_block(gyre__websocket *self, gyre__block *block, size_t offset)
{
    const char *data = block->data + offset;
    size_t size = block->size - offset;
    if (size <= COPY_MAX_BYTES)
        return gyre_write(self->stream, data, size, NULL, NULL, NULL);
    block_write *write = gyre_memory_alloc(self->loop, sizeof *write);
    int status = write ? gyre_write(self->stream, data, size, NULL, on_block_written, write) : -ENOMEM;
    if (status == 0)
        *write = (block_write){self, gyre__block_retain(block)};
    else
        gyre_memory_free(self->loop, write);
    return status;
}

/* Turning a message into a frame. Nothing else refers to its block yet, so the pool may change or replace that. */

/* A message that cannot be compressed is left as it is. */
static void compress_entry(outgoing *entry)
{
    gyre__block *plain = entry->block, *block = gyre__block_create(plain->size);
    size_t size = block ? gyre__ws_deflate(block->data + entry->offset, plain->data + entry->offset,
                                           plain->size - entry->offset, entry->socket->deflate_bits)
                        : 0;
    gyre__block_release(size > 0 ? plain : block);
    if (size == 0)
        return;
    /* The queue limit counts only the frame, so the block must hold no more memory than that. */
    block->size = entry->offset + size;
    entry->block = realloc(block, sizeof *block + block->size) ?: block;
    entry->kind |= GYRE__WS_COMPRESSED;
}

static int frame_entry(outgoing *entry)
{
    if (entry->kind == FRAMED)
        return 0;
    char header[GYRE__WS_HEADER_LIMIT_BYTES], *payload = entry->block->data + entry->offset;
    size_t size = entry->block->size - entry->offset;
    char *end = gyre__ws_put_header(header, entry->kind, size);
    if (entry->socket->is_client) {
        uint32_t mask = 0;
        int status = gyre__ws_next_mask(&mask);
        if (status < 0)
            return status;
        end = gyre__ws_put_mask(header, end, mask);
        gyre__ws_copy_masked(payload, payload, size, mask);
    }
    entry->offset -= (size_t)(end - header);
    memcpy(entry->block->data + entry->offset, header, (size_t)(end - header));
    entry->kind = FRAMED;
    return 0;
}

/* If this job fails or never runs, write_first_entry() frames the message. */
static gyre_result compress_and_frame(void *entry)
{
    compress_entry(entry);
    return (gyre_result){.status = frame_entry(entry)};
}

/* Working off the queue. */

static void write_first_entry(gyre__websocket *self)
{
    outgoing *entry = GYRE__OWNER(gyre__list_pop(&self->queue), outgoing, link);
    int status = self->closing_stream
                     ? gyre__ws_check_output(self)
                     : gyre__ws_settle(self, frame_entry(entry) ?: write_block(self, entry->block, entry->offset));
    self->queue_bytes -= entry->counted_bytes;
    if (entry->op && status == 0)
        status = gyre_cancel_status(gyre_op_token(entry->op)) ?: gyre__ws_finish_send(self, entry->op);
    if (entry->op && status < 0)
        gyre_op_complete(entry->op, (gyre_result){.status = status});
    release_block(self->loop, entry->block);
    gyre_memory_free(self->loop, entry);
}

static void work_off_queue(gyre__websocket *self);

static void on_compressed(void *entry, const gyre_result *result)
{
    (void)result;
    gyre__websocket *self = ((outgoing *)entry)->socket;
    self->compressing = false;
    write_first_entry(self);
    work_off_queue(self);
    gyre_handle_release(self);
}

static void start_first_entry(gyre__websocket *self)
{
    outgoing *entry = GYRE__OWNER(self->queue.next, outgoing, link);
    self->compressing = entry->kind != FRAMED && gyre__ws_compresses(self, entry->block->size - entry->offset) &&
                        !self->closing_stream &&
                        gyre_pool_run(self->loop, compress_and_frame, entry, NULL, on_compressed, entry) == 0;
    if (self->compressing)
        gyre_handle_retain(self);
    else
        write_first_entry(self);
}

static void on_resumed(void *arg)
{
    gyre__websocket *self = arg;
    self->paused = false;
    work_off_queue(self);
    gyre_handle_release(self);
}

/* A loop that is ending refuses the immediate, and then the whole queue is failed at once. */
static void work_off_queue(gyre__websocket *self)
{
    for (size_t count = 0; !self->compressing && !self->paused && !gyre__list_empty(&self->queue); count++) {
        self->paused = count == ENTRIES_PER_TURN && gyre_immediate(self->loop, on_resumed, self) == 0;
        if (self->paused)
            gyre_handle_retain(self);
        else
            start_first_entry(self);
    }
    if (self->answered)
        gyre__ws_answer_end(self);
}

/*
 * This takes over the caller's reference to `block`. While the queue is paused, each new entry moves an
 * old one on. Otherwise a sender of more than ENTRIES_PER_TURN messages a turn would fill it, however fast its peer.
 */
static int enqueue(gyre__websocket *self, unsigned kind, gyre__block *block, size_t offset, gyre_op *op)
{
    outgoing *entry = gyre_memory_alloc(self->loop, sizeof *entry);
    if (!entry) {
        gyre__block_release(block);
        return -ENOMEM;
    }
    *entry = (outgoing){.socket = self, .kind = kind, .block = block, .offset = offset, .op = op};
    entry->counted_bytes = block->size - offset + sizeof *entry;
    self->queue_bytes += entry->counted_bytes;
    gyre__list_push(&self->queue, &entry->link);
    if (!self->compressing)
        start_first_entry(self);
    return 0;
}

int gyre__ws_enqueue_copy(gyre__websocket *self, unsigned opcode, const char *data, size_t size, gyre_op *op)
{
    gyre__block *block = gyre__block_create(GYRE__WS_HEADER_LIMIT_BYTES + size);
    if (!block)
        return -ENOMEM;
    memcpy(block->data + GYRE__WS_HEADER_LIMIT_BYTES, data, size);
    return enqueue(self, opcode, block, GYRE__WS_HEADER_LIMIT_BYTES, op);
}

int gyre__ws_send_block(gyre__websocket *self, gyre__block *block, size_t offset)
{
    return gyre__list_empty(&self->queue) ? write_block(self, block, offset)
                                          : enqueue(self, FRAMED, gyre__block_retain(block), offset, NULL);
}
