/*
 * While a loop has memory to spare, it trims once a second. A trim releases only what has gone unused since the one
 * before, so a steady load keeps its memory. It takes one short slice per turn, and the timer stops once nothing is
 * left.
 */
#include "base/thread.h"
#include "loop/mailbox.h"
#include "ring/receive.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    PAUSE_MS = 1000,
    OFFER_WORTH_TRIMMING_BYTES = 1 << 20,
    OFFER_KEPT_BYTES = 256 << 10,
    HEAP_WORTH_TRIMMING_BYTES = 2 << 20,
};

static bool offer_can_trim(const gyre_loop *loop)
{
    return gyre__ring_offered_bytes(loop->ring) > OFFER_WORTH_TRIMMING_BYTES;
}

static bool measure_offer(gyre_loop *loop)
{
    loop->trim.withdrawing = gyre__ring_offer_exceeds_use(loop->ring, &loop->trim.offer_mark) && offer_can_trim(loop);
    return true;
}

static void on_withdrawn(gyre__request *request, int result, unsigned flags)
{
    gyre__trim *self = GYRE__OWNER(request, gyre__trim, withdrawal);
    gyre__ring_withdraw_buffer(self->loop->ring, flags);
    close(self->withdrawal_fd);
    gyre__ring_unreserve(self->loop->ring, 1);
    self->loop->pending--;
    if (result < 0)
        self->withdrawing = false;
}

/* The kernel may be filling any buffer on offer, so the only safe way to get one back is a read that selects it. */
static bool start_withdrawal(gyre_loop *loop)
{
    gyre__trim *self = &loop->trim;
    self->withdrawal_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->withdrawal_fd < 0)
        return false;
    if (gyre__ring_reserve(loop->ring, 1) < 0) {
        close(self->withdrawal_fd);
        return false;
    }
    gyre__sqe entry = {.opcode = IORING_OP_READ,
                       .flags = IOSQE_BUFFER_SELECT,
                       .fd = self->withdrawal_fd,
                       .len = sizeof(eventfd_t),
                       .buf_group = GYRE__RECEIVE_GROUP};
    self->loop = loop;
    loop->pending++;
    gyre__ring_start(loop->ring, &self->withdrawal, &entry, on_withdrawn);
    return true;
}

static bool trim_offer(gyre_loop *loop)
{
    if (gyre__request_busy(&loop->trim.withdrawal))
        return false;
    bool has_excess = loop->trim.withdrawing && gyre__ring_offered_bytes(loop->ring) > OFFER_KEPT_BYTES;
    return !has_excess || !start_withdrawal(loop);
}

static bool trim_requests(gyre_loop *loop)
{
    if (gyre__ring_can_trim(loop->ring))
        gyre__ring_trim(loop->ring);
    return true;
}

static bool trim_buffers(gyre_loop *loop)
{
    return gyre__buffers_trim(&loop->buffers);
}

static bool trim_spares(gyre_loop *loop)
{
    gyre__spares_trim(&loop->spares);
    return true;
}

static bool trim_slab(gyre_loop *loop)
{
    return gyre__slab_trim(&loop->slab);
}

static bool trim_mailbox(gyre_loop *loop)
{
    gyre__mailbox_trim(loop->mailbox);
    return true;
}

static atomic_bool trimming_heap;

static void *run_malloc_trim(void *arg)
{
    pthread_setname_np(pthread_self(), "gyre-trim");
    malloc_trim(0);
    trimming_heap = false;
    return arg;
}

/* malloc_trim() cannot be cut into slices, and takes tens of milliseconds on a large heap. */
static void start_malloc_trim(void)
{
    if (gyre__thread_start(NULL, NULL, run_malloc_trim, NULL) < 0)
        trimming_heap = false;
}

/*
 * Asking malloc how much it has free is as slow as trimming it, so a fall in the loop's own memory triggers that trim.
 */
static bool has_fallen_to(const gyre__trim *self, size_t bytes)
{
    return 2 * bytes <= self->peak_bytes && bytes + HEAP_WORTH_TRIMMING_BYTES <= self->peak_bytes;
}

static size_t held_bytes(const gyre_loop *loop)
{
    return loop->slab.resident_bytes + loop->slab.large_bytes + loop->buffers.block_bytes + loop->spares.bytes;
}

static bool trim_heap(gyre_loop *loop)
{
    gyre__trim *self = &loop->trim;
    if (has_fallen_to(self, self->recent_peak_bytes)) {
        self->peak_bytes = self->recent_peak_bytes;
        if (!atomic_exchange(&trimming_heap, true))
            start_malloc_trim();
    }
    self->recent_peak_bytes = held_bytes(loop);
    return true;
}

/* Each does a slice of its work, and returns whether it has finished. */
static bool (*const steps[])(gyre_loop *loop) = {measure_offer, trim_offer, trim_requests, trim_buffers,
                                                 trim_spares,   trim_slab,  trim_mailbox,  trim_heap};

static void run_slice(gyre_loop *loop, gyre__timer *timer)
{
    gyre__trim *self = &loop->trim;
    if (loop->ending)
        return;
    self->step += steps[self->step](loop);
    if (self->step < GYRE__COUNT(steps))
        gyre__timer_start(loop, timer, 0, run_slice);
    else
        self->step = 0;
}

static bool can_trim(const gyre_loop *loop)
{
    return offer_can_trim(loop) || gyre__ring_can_trim(loop->ring) || gyre__slab_can_trim(&loop->slab) ||
           gyre__buffers_can_trim(&loop->buffers) || gyre__spares_can_trim(&loop->spares) ||
           gyre__mailbox_can_trim(loop->mailbox) || has_fallen_to(&loop->trim, held_bytes(loop));
}

void gyre__trim_consider(gyre_loop *loop)
{
    gyre__trim *self = &loop->trim;
    self->recent_peak_bytes = gyre__max(self->recent_peak_bytes, held_bytes(loop));
    self->peak_bytes = gyre__max(self->peak_bytes, self->recent_peak_bytes);
    if (!gyre__linked(&self->timer.link) && !loop->ending && can_trim(loop))
        gyre__timer_start(loop, &self->timer, gyre__deadline_after(PAUSE_MS * GYRE_MILLISECOND), run_slice);
}
