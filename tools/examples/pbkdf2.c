/*
 * Starts five equal password hashes at once, and prints "N: MILLISECONDS" as each ends.
 *
 * With the pool's four threads the fifth waits for the others. With GYRE_POOL_SIZE=2 there are three waves.
 */
#include <gyre.h>
#include <gyre/crypto.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    JOBS = 5,
    ITERATIONS = 400000
};

typedef struct job {
    int number;
    unsigned char key[64];
} job;

static uint64_t start_ns;
static int failure;

static void on_hashed(void *arg, const gyre_result *result)
{
    const job *self = arg;
    if (result->status < 0)
        failure = result->status;
    else
        printf("%d: %" PRIu64 "\n", self->number, (gyre_now_ns() - start_ns) / GYRE_MILLISECOND);
    fflush(stdout);
}

int main(void)
{
    gyre_loop *loop = NULL;
    int status = gyre_loop_create(NULL, &loop);
    if (status < 0) {
        fprintf(stderr, "pbkdf2: %s\n", gyre_loop_explain(status));
        return 1;
    }

    job jobs[JOBS];
    gyre_password password = {.text = "secret", .text_bytes = 6, .salt = "salt", .salt_bytes = 4};
    start_ns = gyre_now_ns();
    for (int i = 0; i < JOBS && failure == 0; i++) {
        jobs[i].number = i + 1;
        failure = gyre_pbkdf2(loop, &password, GYRE_SHA512, ITERATIONS, jobs[i].key, sizeof jobs[i].key, NULL,
                              on_hashed, &jobs[i]);
    }
    gyre_loop_run(loop);
    gyre_loop_destroy(loop);

    if (failure < 0)
        fprintf(stderr, "pbkdf2: %s\n", gyre_pool_explain(failure));
    return failure < 0;
}
