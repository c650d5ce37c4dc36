/* Detecting optional features. They can be backported or blocked, so each is probed and no version is checked. */
#include "base/ascii.h"
#include "ring/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Runs one request on a ring that has no other. */
static int try_request(gyre__ring *ring, gyre__sqe sqe)
{
    *gyre__ring_next_entry(ring) = sqe;
    struct io_uring_cqe *cqe = NULL;
    while (io_uring_peek_cqe(&ring->uring, &cqe) < 0)
        if (gyre__ring_enter(ring, UINT64_MAX) < 0)
            return ring->failure;
    int result = cqe->res;
    io_uring_cqe_seen(&ring->uring, cqe);
    return result;
}

/* A kernel without the byte cap rejects the entry before it looks at the descriptor. */
static bool has_multishot_cap(gyre__ring *ring)
{
    return try_request(ring, (gyre__sqe){.opcode = IORING_OP_RECV,
                                         .flags = IOSQE_BUFFER_SELECT,
                                         .ioprio = IORING_RECV_MULTISHOT,
                                         .fd = -1,
                                         .file_index = 1}) == -EBADF;
}

static bool has_vector_send(gyre__ring *ring)
{
    return try_request(ring, (gyre__sqe){.opcode = IORING_OP_SEND, .ioprio = GYRE__SEND_VECTORIZED, .fd = -1}) ==
           -EBADF;
}

static bool has_no_iowait(gyre__ring *ring)
{
    return ring->uring.features & GYRE__FEAT_NO_IOWAIT;
}

/* Trying this request would start a kernel worker. */
static bool has_ftruncate(gyre__ring *ring)
{
    struct io_uring_probe *opcodes = io_uring_get_probe_ring(&ring->uring);
    bool found = opcodes && io_uring_opcode_supported(opcodes, GYRE__OP_FTRUNCATE);
    io_uring_free_probe(opcodes);
    return found;
}

/* A feature with no probe is tried where it is used. */
static const struct {
    const char *name;
    bool (*probe)(gyre__ring *ring);
} features[GYRE__FEATURE_COUNT] = {
    [GYRE__MULTISHOT_RECEIVE] = {"multishot-receive", has_multishot_cap},
    [GYRE__VECTOR_SEND] = {"vector-send", has_vector_send},
    [GYRE__NO_IOWAIT] = {"no-iowait", has_no_iowait},
    [GYRE__RING_FD] = {"ring-fd", NULL},
    [GYRE__SPLICE] = {"splice", NULL},
    [GYRE__FTRUNCATE] = {"ftruncate", has_ftruncate},
    [GYRE__UDP_OFFLOAD] = {"udp-offload", NULL},
    [GYRE__GUARD_PAGES] = {"guard-pages", NULL},
    [GYRE__FAST_SWITCH] = {"fast-switch", NULL},
};

static bool word_is(const char *word, size_t size, const char *name)
{
    return strlen(name) == size && gyre__same_letters(word, name, size);
}

static int parse_disabled(const char *list, unsigned *disabled)
{
    static const char separators[] = ", \t\r\n";
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t size = strcspn(list, separators);
        unsigned named = word_is(list, size, "all") ? ~0U : 0;
        for (unsigned i = 0; i < GYRE__FEATURE_COUNT; i++)
            named |= (unsigned)word_is(list, size, features[i].name) << i;
        if (!named)
            return -EINVAL;
        *disabled |= named;
        list += size;
    }
    return 0;
}

int gyre__ring_probe(gyre__ring *ring)
{
    unsigned disabled = 0;
    const char *list = secure_getenv("GYRE_DISABLE");
    if (list && parse_disabled(list, &disabled) < 0)
        return -EINVAL;
    /* A sandbox may allow creating a ring and still forbid entering it. */
    try_request(ring, (gyre__sqe){.opcode = IORING_OP_NOP});
    for (unsigned i = 0; i < GYRE__FEATURE_COUNT; i++)
        if (!(disabled & 1U << i) && (!features[i].probe || features[i].probe(ring)))
            ring->features |= 1U << i;
    return ring->failure;
}

bool gyre__ring_has(const gyre__ring *ring, gyre__feature feature)
{
    return ring->features & 1U << feature;
}

const char *gyre__feature_name(gyre__feature feature)
{
    return features[feature].name;
}
