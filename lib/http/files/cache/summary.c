#include "http/files/cache/summary.h"

#include "base/table.h"
#include "base/util.h"
#include "http/utf8.h"

#include <gyre/buffer.h>
#include <gyre/op.h>

#include <endian.h>
#include <time.h>

enum {
    PIECE_BYTES = 16 << 10,
    HASH_LANES = 4,
    ESCAPE = 0x1b,
};

/** What is known after the pieces so far. */
typedef struct progress {
    gyre__http_scan_depth depth;
    uint64_t offset, hash, utf8_state;
    bool has_escape, has_multibyte;
} progress;

typedef struct scan {
    gyre_file *file;
    uint64_t size;
    gyre__http_summary *summary;
    progress progress;
    void *buffer;
} scan;

static uint64_t word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* Each step is invertible, so a change within one word always changes the result. */
static uint64_t mix(uint64_t hash, uint64_t word)
{
    return gyre__hash_number(hash ^ word) + 1;
}

/* One multiplication takes sixteen bytes. The constants keep zeros in the file from making a factor zero. */
static uint64_t mix_pair(uint64_t hash, const uint8_t *at)
{
    return gyre__hash_fold(word_at(at) ^ UINT64_C(0x9e3779b97f4a7c15),
                           word_at(at + 8) ^ UINT64_C(0xc2b2ae3d27d4eb4f) ^ hash);
}

/* Unlike gyre__hash_bytes(), this has no secret key, since an ETag must be the same in every process. */
uint64_t gyre__http_hash_content(const void *data, size_t size)
{
    const uint8_t *at = data;
    uint64_t lanes[HASH_LANES] = {size};
    for (; size >= 2 * sizeof lanes; at += 2 * sizeof lanes, size -= 2 * sizeof lanes) {
        lanes[0] = mix_pair(lanes[0], at);
        lanes[1] = mix_pair(lanes[1], at + 16);
        lanes[2] = mix_pair(lanes[2], at + 32);
        lanes[3] = mix_pair(lanes[3], at + 48);
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < HASH_LANES; i++)
        hash = mix(mix(hash, 0), lanes[i]);
    while (size-- > 0)
        hash = mix(hash, *at++);
    return hash;
}

static void check_text(progress *self, const char *text, size_t size)
{
    size_t ascii_bytes = self->has_multibyte ? 0 : gyre__ascii_bytes(text, size);
    self->has_escape = self->has_escape || memchr(text, ESCAPE, size);
    self->has_multibyte |= ascii_bytes < size;
    self->utf8_state = gyre__utf8_run(self->utf8_state, text + ascii_bytes, size - ascii_bytes);
}

/* The first piece is the short one, so that the last piece always includes the whole tail. */
static size_t next_piece_bytes(const progress *self, uint64_t size)
{
    return self->offset == size ? 0 : (size - self->offset - 1) % PIECE_BYTES + 1;
}

static void add_piece(progress *self, const uint8_t *piece, size_t piece_bytes)
{
    if (self->depth == GYRE__HTTP_SCAN_HASH)
        self->hash = mix(self->hash, gyre__http_hash_content(piece, piece_bytes));
    check_text(self, (const char *)piece, piece_bytes);
    self->offset += piece_bytes;
}

/* ISO-2022-JP is ASCII with escapes, and so looks like UTF-8. Real ASCII reads the same without a label. */
static gyre__http_summary finish(const progress *self)
{
    bool is_complete = self->depth != GYRE__HTTP_SCAN_TAIL;
    bool is_valid = is_complete && self->utf8_state == GYRE__UTF8_WHOLE;
    return (gyre__http_summary){
        .hash = self->hash,
        .read_seconds = time(NULL),
        .is_utf8 = is_valid && (self->has_multibyte || !self->has_escape),
        .is_complete = is_complete,
    };
}

gyre__http_summary gyre__http_summarize(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    progress state = {.depth = GYRE__HTTP_SCAN_HASH, .utf8_state = GYRE__UTF8_WHOLE};
    while (state.offset < size)
        add_piece(&state, bytes + state.offset, next_piece_bytes(&state, size));
    return finish(&state);
}

static void on_piece(void *arg, const gyre_result *result);

static int read_piece(gyre_op *op)
{
    scan *self = gyre_op_state(op);
    return gyre_file_read(self->file, self->buffer, next_piece_bytes(&self->progress, self->size),
                          self->progress.offset, gyre_op_token(op), on_piece, op);
}

static void on_piece(void *arg, const gyre_result *result)
{
    gyre_op *op = arg;
    scan *self = gyre_op_state(op);
    int status = result->status;
    if (status == 0 && result->count < next_piece_bytes(&self->progress, self->size))
        status = -ENODATA;
    if (status == 0)
        add_piece(&self->progress, self->buffer, result->count);
    if (status == 0 && self->progress.offset < self->size && (status = read_piece(op)) == 0)
        return;
    if (status == 0) {
        const uint8_t *end = (uint8_t *)self->buffer + result->count;
        size_t tail_bytes = gyre__min(self->size, GYRE__HTTP_TAIL_BYTES);
        *self->summary = finish(&self->progress);
        self->summary->tail_hash = gyre__http_hash_content(end - tail_bytes, tail_bytes);
    }
    gyre_buffer_release(gyre_op_loop(op), self->buffer);
    gyre_op_complete(op, (gyre_result){.status = status});
}

int gyre__http_scan_file(gyre_loop *loop, gyre_file *file, uint64_t size, gyre__http_scan_depth depth,
                         gyre__http_summary *summary, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre_op_begin(loop, sizeof(scan), NULL, NULL, cb, arg, &op);
    if (status < 0)
        return status;
    scan *self = gyre_op_state(op);
    *self = (scan){.file = file, .size = size, .summary = summary};
    self->progress = (progress){.depth = depth, .utf8_state = GYRE__UTF8_WHOLE};
    self->progress.offset = depth == GYRE__HTTP_SCAN_TAIL ? size - GYRE__HTTP_TAIL_BYTES : 0;
    status = gyre_buffer_create(loop, PIECE_BYTES, &self->buffer);
    if (status == 0 && (status = read_piece(op)) < 0)
        gyre_buffer_release(loop, self->buffer);
    if (status < 0)
        gyre_op_abandon(op);
    return status;
}
