#include "http/websocket/deflate.h"

#include "config.h"

#ifdef HAVE_ZLIB

#include "base/util.h"
#include "http/websocket/utf8.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    MEMORY_LEVEL = 8,
    TRIAL_BYTES = 1 << 20,
    FIRST_OUTPUT_BYTES = 1024,
    AT_BLOCK_BOUNDARY = 128, /* A bit of zlib's `data_type`. */
};

/* A flush ends in these bytes, which the sender removes and the receiver puts back. */
static const Bytef flush_tail[] = {0, 0, 0xff, 0xff};

static const gyre__ws_fault damaged = {-EILSEQ, GYRE_WEBSOCKET_INVALID_DATA, "a compressed message is damaged"};

/* @return Whether the output so far is smaller than the input so far. */
static bool shrinks(z_stream *z, size_t more_bytes)
{
    z->avail_in = (uInt)more_bytes;
    return deflate(z, Z_SYNC_FLUSH) == Z_OK && z->total_out < z->total_in;
}

/* A large message is given up if its start does not shrink, before the output takes as much memory as the message. */
size_t gyre__ws_deflate(char *to, const char *from, size_t size, unsigned window_bits)
{
    z_stream z = {.next_in = (const Bytef *)from, .avail_out = (uInt)size};
    z.next_out = (Bytef *)to;
    if (deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -(int)window_bits, MEMORY_LEVEL, Z_DEFAULT_STRATEGY))
        return 0;
    bool shrank = shrinks(&z, gyre__min(size, TRIAL_BYTES)) && (size <= TRIAL_BYTES || shrinks(&z, size - TRIAL_BYTES));
    deflateEnd(&z);
    return shrank ? z.total_out - sizeof flush_tail : 0;
}

typedef struct inflation {
    z_stream z;
    Bytef *output;
    size_t size, capacity, limit_bytes;
    bool whole; /* The input so far ends between blocks. */
} inflation;

/* The output has one byte more than the limit, which holds the NUL or shows that the message is too long. */
static const gyre__ws_fault *grow(inflation *self)
{
    if (self->size > self->limit_bytes)
        return &gyre__ws_too_big;
    size_t capacity = gyre__min(4 * (uint64_t)self->capacity + FIRST_OUTPUT_BYTES, self->limit_bytes + 1);
    Bytef *output = realloc(self->output, capacity);
    if (!output)
        return &gyre__ws_no_memory;
    self->output = output;
    self->capacity = capacity;
    return NULL;
}

/* A sender may set BFINAL on a block and go on with another. */
static const gyre__ws_fault *feed(inflation *self, const void *data, size_t size)
{
    self->z.next_in = data;
    self->z.avail_in = (uInt)size;
    while (self->z.avail_in > 0 || self->size == self->capacity) {
        const gyre__ws_fault *fault = self->size == self->capacity ? grow(self) : NULL;
        if (fault)
            return fault;
        self->z.next_out = self->output + self->size;
        self->z.avail_out = (uInt)(self->capacity - self->size);
        int status = inflate(&self->z, Z_SYNC_FLUSH);
        self->size = self->capacity - self->z.avail_out;
        if (status != Z_BUF_ERROR)
            self->whole = status == Z_STREAM_END || self->z.data_type & AT_BLOCK_BOUNDARY;
        if (status == Z_STREAM_END)
            inflateResetKeep(&self->z);
        else if (status != Z_OK && status != Z_BUF_ERROR)
            return status == Z_MEM_ERROR ? &gyre__ws_no_memory : &damaged;
    }
    return NULL;
}

static const gyre__ws_fault *inflate_message(inflation *self, const gyre__ws_job *job)
{
    const gyre__ws_fault *fault = feed(self, job->data, job->size);
    if (!fault && !self->whole)
        fault = feed(self, flush_tail, sizeof flush_tail);
    if (fault || !self->whole)
        return fault ?: &damaged;
    self->output[self->size] = '\0';
    return job->is_text && !gyre__is_utf8((char *)self->output, self->size) ? &gyre__ws_not_utf8 : NULL;
}

gyre_result gyre__ws_inflate(void *arg)
{
    gyre__ws_job *job = arg;
    inflation self = {.limit_bytes = job->limit_bytes};
    job->fault = inflateInit2(&self.z, -MAX_WBITS) == Z_OK ? inflate_message(&self, job) : &gyre__ws_no_memory;
    inflateEnd(&self.z);
    if (!job->fault)
        return gyre_result_of_memory(self.output, self.size);
    free(self.output);
    return (gyre_result){.status = job->fault->status};
}

#else

/* Without zlib no socket agrees to compression, so these never run. */

size_t gyre__ws_deflate(char *to, const char *from, size_t size, unsigned window_bits)
{
    (void)to, (void)from, (void)size, (void)window_bits;
    return 0;
}

gyre_result gyre__ws_inflate(void *job)
{
    (void)job;
    return (gyre_result){.status = -EOPNOTSUPP};
}

#endif
