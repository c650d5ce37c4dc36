/* bench-crypto: jobs of the crypto add-on. */
#include "bench/gyre/jobs.h"
#include "bench/shared/hashing.h"

#include <gyre/crypto.h>

static int start_digest(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (!self->data)
        self->data = allocate(1, GYRE_DIGEST_MAX_BYTES);
    return gyre_digest(loop, GYRE_SHA256, pattern_at(0), shape.size, self->data, cancel, cb, arg);
}

static void finish_digest(job *self, const gyre_result *result)
{
    (void)result;
    check_digest(self->data);
}

static void run_digest(void)
{
    run_jobs((operation){start_digest, finish_digest});
}

const workload workloads[] = {{"digest", start_loop, run_digest}, {0}};
