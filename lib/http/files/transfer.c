/*
 * A spliced range refers to the file's own pages until the client has read it, also across a veth pair, and an
 * overwrite after the check would still reach it. So a range is spliced only to a client whose socket can be queried.
 * Everything else is copied, a piece at a time.
 */
#include "http/files/transfer.h"

#include "http/files/cache/read.h"
#include "http/files/check.h"
#include "http/files/handler.h"
#include "http/files/peer.h"

enum {
    UNSPLICED_BYTES = 1024,
    SHORTEST_POLL_NS = 50000,
    LONGEST_FIRST_POLL_NS = 1000000,
    LONGEST_POLL_NS = 250000000,
};

typedef struct transfer {
    gyre_http_request *request;
    gyre__http_entry *entry;
    const gyre__http_part *part, *last_part;
    uint64_t done_bytes; /* Of the range of `part`. */
    void *buffer;
    size_t piece_bytes;
    gyre__http_check check;

    /* If the check cannot decide, the ranges are read a second time, and the two hashes are compared. */
    bool hashes, is_rereading;
    uint64_t hash, sent_hash;

    gyre__http_peer peer;
    uint32_t unread_bytes; /* What the client had yet to read, and since when. */
    uint64_t unread_since_ns, poll_ns;

    gyre__http_part parts[]; /* Their texts follow them. */
} transfer;

/* The last piece is still in the buffer, unless the last part has only a text. */
static void finish(transfer *self, int status)
{
    gyre_loop *loop = self->request->loop;
    gyre__span last =
        self->last_part->range.size ? (gyre__span){self->buffer, self->piece_bytes} : self->last_part->text;
    if (status == 0)
        status = gyre_http_write(self->request, last.data, last.size, NULL, NULL, NULL);
    if (status == 0)
        gyre_http_end(self->request);
    else
        gyre_http_abort(self->request);
    if (self->buffer)
        gyre_buffer_release(loop, self->buffer);
    gyre__http_entry_release(self->entry);
    gyre_memory_free(loop, self);
    gyre__http_download_count--;
}

static void read_piece(transfer *self);

static void start_rereading(void *arg, const gyre_result *result)
{
    (void)result;
    transfer *self = arg;
    self->is_rereading = true;
    self->sent_hash = self->hash;
    self->hash = self->done_bytes = 0;
    self->part = self->parts;
    read_piece(self);
}

/* FUSE keeps its cached pages while the modification time is the same, and they may be of both versions. */
static void on_checked(void *arg, const gyre_result *result)
{
    transfer *self = arg;
    int status = result->status;
    if (status == -EAGAIN && self->hashes &&
        (status = gyre_file_advise(self->entry->file, POSIX_FADV_DONTNEED, 0, 0, NULL, start_rereading, self)) == 0)
        return;
    finish(self, status);
}

static void check_and_finish(transfer *self)
{
    self->check = (gyre__http_check){.entry = self->entry, .cb = on_checked, .arg = self};
    if (self->is_rereading)
        finish(self, self->hash == self->sent_hash ? 0 : -ESTALE);
    else
        gyre__http_check_file(&self->check);
}

/* The log counts only what went out. */
static void on_piece_written(void *arg, const gyre_result *result)
{
    transfer *self = arg;
    self->request->body_bytes -= self->piece_bytes - result->count;
    if (result->status < 0)
        finish(self, result->status);
    else
        read_piece(self);
}

static void on_piece_read(void *arg, const gyre_result *result)
{
    transfer *self = arg;
    int status = result->status ?: result->count < self->piece_bytes ? -ENODATA : self->request->failure;
    if (status < 0) {
        finish(self, status);
        return;
    }
    if (self->hashes)
        self->hash = gyre__hash_number(self->hash ^ gyre__http_hash_content(self->buffer, self->piece_bytes));
    self->done_bytes += self->piece_bytes;
    if (self->part == self->last_part && self->done_bytes == self->part->range.size)
        check_and_finish(self);
    else if (self->is_rereading)
        read_piece(self);
    else if ((status = gyre_http_write(self->request, self->buffer, self->piece_bytes, NULL, on_piece_written, self)) <
             0)
        finish(self, status);
}

static void read_piece(transfer *self)
{
    if (self->done_bytes == self->part->range.size) {
        self->part++;
        self->done_bytes = 0;
    }
    const gyre__http_part *part = self->part;
    if (part->range.size == 0) {
        check_and_finish(self);
        return;
    }
    bool writes_text = self->done_bytes == 0 && part->text.size > 0 && !self->is_rereading;
    int status = writes_text ? gyre_http_write(self->request, part->text.data, part->text.size, NULL, NULL, NULL) : 0;
    self->piece_bytes = gyre__min(part->range.size - self->done_bytes, GYRE__HTTP_PIECE_BYTES);
    if (status == 0 && !self->buffer) {
        size_t buffer_bytes = part == self->last_part ? self->piece_bytes : GYRE__HTTP_PIECE_BYTES;
        status = gyre_buffer_create(self->request->loop, buffer_bytes, &self->buffer);
    }
    if (status == 0)
        status = gyre_file_read(self->entry->file, self->buffer, self->piece_bytes,
                                part->range.offset + self->done_bytes, NULL, on_piece_read, self);
    if (status < 0)
        finish(self, status);
}

static void poll_peer(void *arg, const gyre_result *result);

/* Nothing reports that a client has read its bytes, so this polls, at intervals that grow. */
static void wait_for_peer(transfer *self)
{
    int status = gyre_now_ns() - self->unread_since_ns >= self->request->options->send_timeout_ns
                     ? -ETIMEDOUT
                     : gyre_sleep(self->request->loop, self->poll_ns, NULL, poll_peer, self);
    self->poll_ns = gyre__min(self->poll_ns * 3 / 2, LONGEST_POLL_NS);
    if (status < 0)
        finish(self, status);
}

static void poll_peer(void *arg, const gyre_result *result)
{
    transfer *self = arg;
    uint32_t unread_bytes = result->status == 0 ? gyre__http_unread_by_peer(&self->peer) : 0;
    if (unread_bytes != self->unread_bytes)
        self->unread_since_ns = gyre_now_ns();
    self->unread_bytes = unread_bytes;
    if (result->status < 0)
        finish(self, result->status);
    else if (unread_bytes > 0)
        wait_for_peer(self);
    else
        read_piece(self);
}

/* The write has waited until the pages were transmitted. A client that took long over them is polled less often. */
static void on_spliced(void *arg, const gyre_result *result)
{
    transfer *self = arg;
    self->request->body_bytes = self->done_bytes = result->count;
    uint64_t share_ns = (gyre_now_ns() - self->unread_since_ns) / 4;
    self->poll_ns = gyre__min(gyre__max(share_ns, SHORTEST_POLL_NS), LONGEST_FIRST_POLL_NS);
    poll_peer(self, result);
}

static bool may_splice(transfer *self)
{
    gyre_http_request *request = self->request;
    const gyre__http_files *files = self->entry->cache->owner;
    if (self->hashes || self->part->text.size > 0 || self->part->range.size <= GYRE__HTTP_PIECE_BYTES ||
        gyre__http_is_version_2(request))
        return false;
    gyre_stream *stream = request->transport->stream(request);
    return stream && gyre__http_find_peer(files->socket_queries, stream, &self->peer);
}

static void start(transfer *self)
{
    gyre__http_range range = self->part->range;
    if (!may_splice(self)) {
        read_piece(self);
        return;
    }
    self->unread_since_ns = gyre_now_ns();
    int status = gyre_http_write_file(self->request, self->entry->file, range.offset, range.size - UNSPLICED_BYTES,
                                      NULL, on_spliced, self);
    if (status < 0)
        finish(self, status);
}

void gyre__http_end_with_parts(gyre_http_request *request, gyre__http_entry *entry, const gyre__http_part *parts,
                               size_t count)
{
    size_t bytes = sizeof(transfer) + count * sizeof *parts;
    for (size_t i = 0; i < count; i++)
        bytes += parts[i].text.size;
    transfer *self = gyre_memory_alloc(request->loop, bytes);
    if (!self) {
        gyre_http_abort(request);
        return;
    }
    *self = (transfer){.request = request, .entry = entry, .part = self->parts, .last_part = self->parts + count - 1};
    char *text = (char *)(self->parts + count);
    for (size_t i = 0; i < count; i++) {
        self->parts[i] = (gyre__http_part){{text, parts[i].text.size}, parts[i].range};
        text = parts[i].text.size > 0 ? gyre__put_span(text, parts[i].text) : text;
    }
    entry->holds++;
    gyre__http_download_count++;
    if (entry->content->version.size > GYRE__HTTP_HASH_LIMIT_BYTES)
        gyre__http_entry_watch_writes(entry);
    self->hashes = !gyre__http_check_is_decisive(entry);
    start(self);
}
