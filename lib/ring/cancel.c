/*
 * Cancelling requests, a share in each turn.
 *
 * The kernel keeps waiting requests in a hash table of a fixed size, newest first, so each cancel takes time in
 * proportion to their number. Cancels beyond a turn's share are marked in the request table, and later turns sweep it
 * from the top, where the newest requests usually are.
 */
#include "ring/state.h"

enum {
    MIN_SHARE = 16,
    MAX_SHARE = 256,
    SHARE_TIMES_REQUESTS = 1 << 22, /* About a millisecond of the kernel's searching. */
    ROWS_PER_SWEEP = 1 << 16,
};

static unsigned share(const gyre__ring *ring)
{
    return (unsigned)gyre__max(MIN_SHARE, gyre__min(SHARE_TIMES_REQUESTS / (ring->counters.requests + 1), MAX_SHARE));
}

static void send_cancel(gyre__ring *ring, uint32_t index)
{
    ring->cancels.sent++;
    ring->table.slots[index].use = GYRE__SLOT_PLAIN;
    *gyre__ring_next_entry(ring) = (gyre__sqe){
        .opcode = IORING_OP_ASYNC_CANCEL,
        .flags = IOSQE_CQE_SKIP_SUCCESS,
        .addr = gyre__slot_name(ring, index),
    };
}

void gyre__ring_cancel(gyre__ring *ring, const gyre__request *request)
{
    if (!gyre__request_busy(request))
        return;
    gyre__slot *slot = &ring->table.slots[request->slot];
    if (slot->use == GYRE__SLOT_DIVERTED) {
        slot->complete(slot->request, -ECANCELED, 0);
    } else if (ring->cancels.sent < share(ring)) {
        send_cancel(ring, request->slot);
    } else {
        slot->use = GYRE__SLOT_CANCEL_DUE;
        if (request->slot > ring->cancels.sweep)
            ring->cancels.next_sweep = (uint32_t)gyre__max(ring->cancels.next_sweep, request->slot);
    }
}

/* These have a share of their own, so that a steady stream of new cancels cannot hold them back. */
void gyre__cancels_send_due(gyre__ring *ring)
{
    if (ring->cancels.sweep == 0) {
        ring->cancels.sweep = ring->cancels.next_sweep;
        ring->cancels.next_sweep = 0;
    }
    uint32_t index = (uint32_t)gyre__min(ring->cancels.sweep, ring->table.used);
    unsigned limit = ring->cancels.sent + share(ring);
    for (unsigned rows = 0; index > 0 && ring->cancels.sent < limit && rows < ROWS_PER_SWEEP; index--, rows++)
        if (ring->table.slots[index].use == GYRE__SLOT_CANCEL_DUE)
            send_cancel(ring, index);
    ring->cancels.sweep = index;
}
