/*
 * The limit on frames that cost work and carry nothing. It reads the frames' heads itself, because nghttp2 does not
 * report the frames that it ignores, and its own limits differ between versions.
 */
#include "http/h2/connection.h"

enum {
    /* Time refills the allowance up to BURST. */
    BURST = 1000,
    FRAMES_PER_SECOND = 100,
    /* A response's frame may be answered by two WINDOW_UPDATEs, a PING and a reset or the next request. */
    REWARD = 4,
    /* Those answers can come long after the frames were sent, and all at once. */
    ALLOWANCE_LIMIT = 100000,
    CONTINUATION_LIMIT = 32,
    /* This is enough to reset every open stream with a PING after each, as Go's client does. */
    LOW_ALLOWANCE = 3 * GYRE__H2_STREAM_LIMIT,
};

void gyre__h2_meter_init(gyre__h2_meter *self)
{
    *self = (gyre__h2_meter){.skip_bytes = NGHTTP2_CLIENT_MAGIC_LEN, .allowance = BURST, .refilled_ns = gyre_now_ns()};
}

void gyre__h2_meter_reward(gyre__h2_meter *self)
{
    self->allowance = (uint32_t)gyre__min(self->allowance + REWARD, ALLOWANCE_LIMIT);
}

static void refill(gyre__h2_meter *self)
{
    uint64_t frame_ns = GYRE_SECOND / FRAMES_PER_SECOND, frames = (gyre_now_ns() - self->refilled_ns) / frame_ns;
    self->allowance = (uint32_t)gyre__min(self->allowance + frames, BURST);
    self->refilled_ns += frames * frame_ns;
}

bool gyre__h2_meter_is_low(gyre__h2_meter *self)
{
    if (self->allowance < LOW_ALLOWANCE)
        refill(self);
    return self->allowance < LOW_ALLOWANCE;
}

static bool spend(gyre__h2_meter *self)
{
    if (self->allowance == 0)
        refill(self);
    if (self->allowance == 0)
        return false;
    self->allowance--;
    return true;
}

/* A DATA frame with content allows one more PING, since gRPC sends one to measure bandwidth. */
static bool count_frame(gyre__h2_meter *self)
{
    uint8_t type = self->head[3], flags = self->head[4];
    self->skip_bytes = (uint32_t)self->head[0] << 16 | (uint32_t)self->head[1] << 8 | self->head[2];
    self->continuations = type == NGHTTP2_CONTINUATION ? (uint8_t)(self->continuations + 1) : 0;
    self->in_header_block = type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION;
    if (type == NGHTTP2_DATA && self->skip_bytes > (flags & NGHTTP2_FLAG_PADDED ? 1 : 0)) {
        self->allowance += self->allowance < BURST;
        return true;
    }
    return self->continuations <= CONTINUATION_LIMIT && spend(self);
}

bool gyre__h2_meter_count(gyre__h2_meter *self, gyre__span input)
{
    for (const char *at = input.data, *end = at + input.size;;) {
        size_t size = gyre__min(self->skip_bytes, (size_t)(end - at));
        self->skip_bytes -= (uint32_t)size;
        at += size;
        if (self->skip_bytes == 0 && self->head_bytes == 0 && self->head[4] & NGHTTP2_FLAG_END_HEADERS)
            self->in_header_block = false;
        if (at == end)
            return true;
        size = gyre__min(sizeof self->head - self->head_bytes, (size_t)(end - at));
        memcpy(self->head + self->head_bytes, at, size);
        at += size;
        self->head_bytes = (uint8_t)((self->head_bytes + size) % sizeof self->head);
        if (self->head_bytes == 0 && !count_frame(self))
            return false;
    }
}
