/* The bytes on a stream's write queue. */
#include "stream/writer.h"

#include <limits.h>

enum {
    /* Up to this size, a copy costs less than one more piece in the send. */
    COPY_MAX_BYTES = 2048,
    FIRST_COPY_BYTES = 2048,
    MAX_COPY_BYTES = 256 << 10,
    MAX_PIECES = 512,
    /* Each step of a file range scans the segments ahead of it, so a run of tiny ranges is sent in groups. */
    MAX_SEGMENTS_AHEAD = 64,
    RANGE_LIMIT = 1 << 16,
};

static gyre_loop *loop_of(const gyre__writer *writer)
{
    return gyre__stream_loop(writer->stream);
}

static gyre__segment *new_segment(gyre__writer *writer, gyre__segment model)
{
    gyre__segment *segment = gyre__take(loop_of(writer), sizeof *segment);
    if (segment)
        *segment = model;
    return segment;
}

gyre__segment *gyre__segment_create(gyre__writer *writer, size_t capacity)
{
    gyre__buffers *pool = &loop_of(writer)->buffers;
    gyre__buffer *buffer = gyre__buffer_take(pool, capacity);
    if (!buffer)
        return NULL;
    gyre__segment *segment =
        new_segment(writer, (gyre__segment){.data = buffer->data, .buffer = buffer, .extensible = true});
    if (!segment)
        gyre__buffer_release(pool, buffer);
    return segment;
}

static void drop_attachment(gyre__writer *writer, gyre__segment *segment)
{
    writer->range_count -= gyre__segment_is_range(segment);
    if (segment->attachment)
        segment->attachment->free(writer, segment->attachment);
    segment->attachment = NULL;
}

void gyre__segment_free(gyre__writer *writer, gyre__segment *segment)
{
    gyre__unlink(&segment->link);
    drop_attachment(writer, segment);
    if (segment->buffer)
        gyre__buffer_release(&loop_of(writer)->buffers, segment->buffer);
    gyre__give(loop_of(writer), segment, sizeof *segment);
}

static gyre__segment *append_empty(gyre__writer *writer, size_t capacity)
{
    gyre__segment *segment = gyre__segment_create(writer, capacity);
    if (segment)
        gyre__list_push(&writer->segments, &segment->link);
    return segment;
}

static int add_copy(gyre__writer *writer, const char *data, size_t size)
{
    while (size > 0) {
        gyre__segment *last = gyre__segment_at(gyre__list_last(&writer->segments));
        if (gyre__segment_space(last) == 0) {
            /* A run of small writes gets ever larger buffers. */
            size_t grown = last && last->extensible ? 2 * (size_t)last->buffer->capacity : FIRST_COPY_BYTES;
            last = append_empty(writer, gyre__min(gyre__max(size, grown), MAX_COPY_BYTES));
            if (!last)
                return -ENOMEM;
        }
        size_t part = gyre__min(size, gyre__segment_space(last));
        memcpy(gyre__segment_extend(writer, last, part), data, part);
        data += part;
        size -= part;
    }
    return 0;
}

static int add_whole(gyre__writer *writer, gyre__segment model)
{
    gyre__segment *segment = new_segment(writer, model);
    if (!segment)
        return -ENOMEM;
    if (segment->buffer) {
        segment->buffer->references++;
        writer->held_bytes += segment->size;
    }
    writer->range_count += gyre__segment_is_range(segment);
    writer->queued += segment->size;
    gyre__list_push(&writer->segments, &segment->link);
    return 0;
}

int gyre__segments_add(gyre__writer *writer, const char *data, size_t size, gyre__keeping keeping)
{
    gyre__debug_check_loan(loop_of(writer), size > 0 ? data : NULL, "a write");
    if (size <= COPY_MAX_BYTES || keeping == GYRE__COPY)
        return add_copy(writer, data, size);
    gyre__buffer *buffer = gyre__buffer_find(&loop_of(writer)->buffers, data);
    /* Holding a buffer for a small part of it would let memory outgrow the write limit. */
    if (buffer ? size < buffer->capacity / 4 : keeping == GYRE__SHARE)
        return add_copy(writer, data, size);
    return add_whole(writer, (gyre__segment){.data = data, .size = size, .buffer = buffer});
}

int gyre__segments_keep_together(gyre__writer *writer, size_t size)
{
    const gyre__segment *last = gyre__segment_at(gyre__list_last(&writer->segments));
    bool fits = gyre__segment_space(last) >= size && last->buffer->capacity <= PIPE_BUF;
    return fits || append_empty(writer, PIPE_BUF) ? 0 : -ENOMEM;
}

int gyre__segments_add_range(gyre__writer *writer, gyre__attachment *range, uint64_t offset, uint64_t size)
{
    if (writer->range_count == RANGE_LIMIT)
        return -ENOBUFS;
    return add_whole(writer, (gyre__segment){.offset = offset, .size = size, .attachment = range});
}

int gyre__segments_add_attachment(gyre__writer *writer, gyre__attachment *attachment, const char *byte)
{
    gyre__segment *segment = append_empty(writer, 1);
    if (!segment)
        return -ENOMEM;
    segment->attachment = attachment;
    return add_copy(writer, byte, 1);
}

static uint64_t shrink(gyre__writer *writer, gyre__segment *segment, uint64_t size)
{
    size = gyre__min(size, segment->size);
    if (segment->buffer)
        writer->held_bytes -= size;
    segment->size -= size;
    if (segment->size == 0)
        gyre__segment_free(writer, segment);
    return size;
}

uint64_t gyre__segment_advance(gyre__writer *writer, gyre__segment *segment, uint64_t size)
{
    if (gyre__segment_is_range(segment)) {
        segment->offset += gyre__min(size, segment->size);
    } else {
        segment->data += gyre__min(size, segment->size);
        drop_attachment(writer, segment);
    }
    return shrink(writer, segment, size);
}

void gyre__segments_consume(gyre__writer *writer, uint64_t size)
{
    writer->sent += size;
    loop_of(writer)->moved_bytes += size;
    while (size > 0)
        size -= gyre__segment_advance(writer, gyre__first_segment(writer), size);
}

void gyre__segments_truncate(gyre__writer *writer, uint64_t offset)
{
    while (writer->queued > offset)
        writer->queued -= shrink(writer, gyre__segment_at(writer->segments.prev), writer->queued - offset);
}

bool gyre__segments_start_range(gyre__writer *writer)
{
    size_t segments_ahead = 0;
    uint64_t bytes_ahead = 0;
    for (gyre__link *link = writer->segments.next; writer->range_count > 0; link = link->next) {
        gyre__segment *segment = gyre__segment_at(link);
        if (gyre__segment_is_range(segment)) {
            /* The range is a single write, so covering its first byte makes a cancel of any of it wait. */
            writer->step_end = writer->sent + bytes_ahead + 1;
            return segment->attachment->start(writer, segment, bytes_ahead);
        }
        bytes_ahead += segment->size;
        if (bytes_ahead >= GYRE__CHUNK_BYTES || ++segments_ahead == MAX_SEGMENTS_AHEAD)
            break;
    }
    return false;
}

bool gyre__segments_have_shared(const gyre__writer *writer, uint64_t min_bytes)
{
    size_t count = 0;
    uint64_t bytes = 0;
    GYRE__EACH (link, &writer->segments) {
        const gyre__segment *segment = gyre__segment_at(link);
        if (!segment->buffer || segment->buffer->references > 1)
            bytes += segment->size;
        if (bytes >= min_bytes || ++count == MAX_PIECES)
            break;
    }
    return bytes >= min_bytes;
}

static size_t count_pieces(const gyre__writer *writer, uint64_t limit_bytes)
{
    size_t count = 0;
    uint64_t bytes = 0;
    GYRE__EACH (link, &writer->segments) {
        if (count == MAX_PIECES || bytes >= limit_bytes || (count > 0 && gyre__segment_at(link)->attachment))
            break;
        bytes += gyre__segment_at(link)->size;
        count++;
    }
    return count;
}

uint64_t gyre__segments_describe(gyre__writer *writer, uint64_t limit_bytes)
{
    size_t count = count_pieces(writer, limit_bytes);
    struct iovec *pieces = count > GYRE__INLINE_PIECES ? gyre__take(loop_of(writer), count * sizeof *pieces) : NULL;
    if (!pieces) {
        pieces = writer->inline_pieces;
        count = gyre__min(count, GYRE__INLINE_PIECES);
    }
    uint64_t bytes = 0;
    gyre__link *link = writer->segments.next;
    for (size_t i = 0; i < count; i++, link = link->next) {
        const gyre__segment *segment = gyre__segment_at(link);
        pieces[i] = (struct iovec){(void *)segment->data, gyre__min(segment->size, limit_bytes - bytes)};
        bytes += pieces[i].iov_len;
    }
    writer->message = (struct msghdr){.msg_iov = pieces, .msg_iovlen = count};
    writer->more_follows = link != &writer->segments && gyre__segment_is_range(gyre__segment_at(link));
    return bytes;
}

void gyre__segments_forget(gyre__writer *writer)
{
    if (writer->message.msg_iovlen > GYRE__INLINE_PIECES)
        gyre__give(loop_of(writer), writer->message.msg_iov, writer->message.msg_iovlen * sizeof(struct iovec));
    writer->message.msg_iovlen = 0;
}
