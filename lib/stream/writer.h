/*
 * The writing side of a stream, which exists only while it has work.
 *
 * Bytes and callers are queued separately. Segments hold the bytes, in order, so that small writes can share one.
 * Waiters are the operations, each waiting for the count of bytes sent to reach its end.
 */
#ifndef GYRE_STREAM_WRITER_H
#define GYRE_STREAM_WRITER_H

#include "stream/stream.h"

#include <sys/socket.h>

typedef struct gyre__writer gyre__writer;
typedef struct gyre__segment gyre__segment;

/** The first member of something that a segment carries for a layer above: a file range, or descriptors to pass. */
typedef struct gyre__attachment {
    void (*free)(gyre__writer *writer, struct gyre__attachment *attachment);

    /**
     * Set for a range, whose bytes are not in memory. It is called when the segment is near the front of the queue, and
     * may start a step that ends in gyre_stream_sent(). Any other attachment leaves with its segment's first byte.
     *
     * @return false if the bytes ahead should be sent first.
     */
    bool (*start)(gyre__writer *writer, gyre__segment *segment, uint64_t bytes_ahead);
} gyre__attachment;

/** A segment is bytes in a buffer that it retains, bytes borrowed from a caller, or a file range. */
struct gyre__segment {
    gyre__link link;
    uint64_t size;
    union {
        const char *data;
        uint64_t offset;
    };
    gyre__buffer *buffer;
    gyre__attachment *attachment;
    bool extensible; /* The rest of the buffer is this segment's too. */
};

typedef enum gyre__write_step {
    GYRE__STEP_NONE,
    GYRE__STEP_SEND,
    GYRE__STEP_SYNC,
    GYRE__STEP_SHUTDOWN,
    GYRE__STEP_REQUEST, /* The writer's `request` is in flight, so cancelling that interrupts the step. */
} gyre__write_step;

enum {
    GYRE__INLINE_PIECES = 4,
    /*
     * The most bytes of a file range that a stream keeps in memory. With a header or TLS's framing it fits the 64 KiB
     * of one TCP packet.
     */
    GYRE__CHUNK_BYTES = 63 << 10,
};

struct gyre__writer {
    gyre__task flush;
    gyre_stream *stream;
    gyre__list segments;
    gyre__list waiters;          /* In order of their ends. */
    gyre__list drains;           /* The roots of a heap of drains that are not among the waiters yet. */
    gyre__list syncs, shutdowns; /* Waiters whose bytes have left. */
    uint64_t queued, sent, drain_count;
    uint64_t step_end;   /* The step under way uses bytes up to here, so a cancel before it must wait. */
    uint64_t held_bytes; /* In segments with a buffer. */
    uint64_t last_send;  /* The loop's count of bytes moved after the last send. It identifies that send. */
    uint32_t last_sent_bytes;
    uint32_t waiter_count, range_count;
    gyre__timer linger;
    gyre_progress progress;
    gyre__write_step step;
    bool cancel_waits;

    /*
     * A file range or the driver uses these for its step. They are here so that an idle stream does not pay for them.
     */
    gyre__request request;
    void (*resume)(gyre__writer *writer);
    gyre__segment *loading;

    struct msghdr message; /* It holds the pieces of the send in progress. */
    bool more_follows;     /* A file range directly follows those pieces. */
    struct iovec inline_pieces[GYRE__INLINE_PIECES];
};

typedef enum gyre__waiter_kind {
    GYRE__WAIT_WRITE,
    GYRE__WAIT_DRAIN,
    GYRE__WAIT_SYNC,
    GYRE__WAIT_SHUTDOWN,
} gyre__waiter_kind;

/** The state of a waiting operation. */
typedef struct gyre__waiter {
    gyre__link link;
    gyre__writer *writer;
    uint64_t start, end;
    gyre__waiter_kind kind;
} gyre__waiter;

/** The state of a waiter of the kind GYRE__WAIT_DRAIN. */
typedef struct gyre__drain {
    gyre__waiter waiter;
    gyre__list later; /* Its children in the heap. */
    uint64_t number;  /* Drains with the same end complete in the order of their calls. */
} gyre__drain;

/** How a write keeps its bytes until they have left. */
typedef enum gyre__keeping {
    GYRE__COPY,
    GYRE__SHARE,  /* It holds their buffer, or copies them if they are in none. */
    GYRE__BORROW, /* It holds their buffer, or leaves them with the caller if they are in none. */
} gyre__keeping;

static inline gyre__waiter *gyre__waiter_at(gyre__link *link)
{
    return GYRE__OWNER(link, gyre__waiter, link);
}

static inline gyre__segment *gyre__segment_at(gyre__link *link)
{
    return link ? GYRE__OWNER(link, gyre__segment, link) : NULL;
}

static inline gyre__segment *gyre__first_segment(const gyre__writer *writer)
{
    return GYRE__OWNER(writer->segments.next, gyre__segment, link);
}

/** @return How many more bytes can be copied into a segment, which may be NULL. */
static inline size_t gyre__segment_space(const gyre__segment *segment)
{
    if (!segment || !segment->extensible)
        return 0;
    return (size_t)(segment->buffer->data + segment->buffer->capacity - segment->data) - segment->size;
}

/** Queues `size` more bytes in the last segment. @return Where to copy them. */
static inline char *gyre__segment_extend(gyre__writer *writer, gyre__segment *last, size_t size)
{
    char *end = (char *)last->data + last->size;
    last->size += size;
    writer->held_bytes += size;
    writer->queued += size;
    return end;
}

static inline bool gyre__segment_is_range(const gyre__segment *segment)
{
    return segment->attachment && segment->attachment->start;
}

/** Whether the step under way should start no further request. */
static inline bool gyre__writer_interrupted(const gyre__writer *writer)
{
    return writer->cancel_waits || writer->stream->abort_status;
}

/* write.c */

/** The steps of a public call that writes: begin, add pieces from `start` on, and end with the first failure. */
int gyre__write_begin(gyre_stream *stream, gyre_cancel *cancel, gyre__writer **writer);
int gyre__write_piece(gyre__writer *writer, const void *data, size_t size, gyre__keeping keeping);
int gyre__write_end(gyre__writer *writer, uint64_t start, int status, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/* writer.c */

/** @return The stream's writer, which will be flushed before the next submission; or NULL. */
gyre__writer *gyre__writer_open(gyre_stream *stream);

/** Begins an operation that waits for the bytes from `start` to `end`. */
int gyre__writer_wait(gyre__writer *writer, gyre__waiter waiter, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Fails every later write. */
void gyre__writes_refuse(gyre_stream *stream, int status);

/** Drops the bytes from `offset` on, and fails the operations that wait for them and every later write. */
void gyre__writer_cut(gyre__writer *writer, uint64_t offset, int status);

void gyre__writes_abort(gyre_stream *stream, int status);

/* drains.c */

void gyre__drains_add(gyre__drain *drain);

/** Takes a drain out of the heap, or out of the list of waiters. */
void gyre__drains_remove(gyre__drain *drain);

/** Moves the drains that end at or before `end` from the heap to their places among the waiters. */
void gyre__drains_place(gyre__writer *writer, uint64_t end);

/* progress.c */

/** Aborts a closing stream if its peer takes nothing for the loop's linger time. */
void gyre__writer_linger(gyre__writer *writer);

/* segments.c */

int gyre__segments_add(gyre__writer *writer, const char *data, size_t size, gyre__keeping keeping);

/** Makes sure that the next `size` bytes copied land together in one segment of at most PIPE_BUF bytes. */
int gyre__segments_keep_together(gyre__writer *writer, size_t size);

/** On success, each of these owns the attachment. The second also queues the byte that it is sent with. */
int gyre__segments_add_range(gyre__writer *writer, gyre__attachment *range, uint64_t offset, uint64_t size);
int gyre__segments_add_attachment(gyre__writer *writer, gyre__attachment *attachment, const char *byte);

/** @return A segment in no list, with an empty buffer of its own; or NULL. */
gyre__segment *gyre__segment_create(gyre__writer *writer, size_t capacity);
void gyre__segment_free(gyre__writer *writer, gyre__segment *segment);

/** Drops up to `size` bytes from the front of a segment, and frees it if none is left. @return How many. */
uint64_t gyre__segment_advance(gyre__writer *writer, gyre__segment *segment, uint64_t size);

/** Drops the bytes that have been sent, or those from `offset` on. */
void gyre__segments_consume(gyre__writer *writer, uint64_t size);
void gyre__segments_truncate(gyre__writer *writer, uint64_t offset);

/** Lets a range near the front start a step. @return Whether it did. */
bool gyre__segments_start_range(gyre__writer *writer);

/** Whether the next send would have `min_bytes` that are borrowed, or in buffers that others hold too. */
bool gyre__segments_have_shared(const gyre__writer *writer, uint64_t min_bytes);

/** Points the writer's message at the first segments, up to a range or the limit. @return How many bytes that is. */
uint64_t gyre__segments_describe(gyre__writer *writer, uint64_t limit_bytes);
void gyre__segments_forget(gyre__writer *writer);

#endif
