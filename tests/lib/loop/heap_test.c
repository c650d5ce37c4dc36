#include "base/checkers.h"
#include "loop/loop.h"
#include "support/fixture.h"

#include <gyre/memory.h>

SUITE(heap);

enum {
    MIB = 1 << 20
};

static void in_a_callback(gyre_fn *fn)
{
    OK(gyre_immediate(loop, fn, NULL));
    OK(gyre_loop_run(loop));
}

static void skip_where_nothing_is_reused(void)
{
#ifdef GYRE__CHECKED
    cr_skip_test("this build reuses no block, so that a stale pointer is found");
#endif
}

static void resize_at_random(void *unused)
{
    (void)unused;
    static char pattern[2 * MIB];
    fill_pattern(pattern, sizeof pattern, 0);
    char *blocks[8] = {0};
    size_t sizes[8] = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        size_t k = random_below(&seed, 8), size = (random_below(&seed, 9) << random_below(&seed, 18)) + i % 3;
        blocks[k] = i % 7 ? gyre_heap_resize(blocks[k], size) : realloc(blocks[k], size + 1);
        cr_assert(blocks[k] && memcmp(blocks[k], pattern + k, gyre__min(size, sizes[k])) == 0);
        memcpy(blocks[k], pattern + k, sizes[k] = size);
        if (i % 3 > 0)
            continue;
        (i % 5 ? gyre_heap_free : free)(blocks[k]);
        blocks[k] = NULL;
        sizes[k] = 0;
    }
    for (size_t k = 0; k < 8; k++)
        gyre_heap_free(blocks[k]);
}

Test(heap, blocks_keep_their_bytes_and_mix_with_those_of_malloc_in_a_loop_and_outside_one)
{
    resize_at_random(NULL);
    IS(loop->spares.bytes, 0);
    in_a_callback(resize_at_random);
}

static void release_and_take(void *unused)
{
    (void)unused;
    for (size_t size = 40000; size < 4 * MIB; size *= 3) {
        size_t kept_bytes = loop->spares.bytes;
        gyre_result body = gyre_result_of_memory(gyre_heap_resize(NULL, size), size);
        gyre_result_release(&body);
        cr_assert_geq(loop->spares.bytes, kept_bytes + size);
        void *next = gyre_heap_resize(NULL, size);
        cr_assert_eq(next, body.data);
        IS(loop->spares.bytes, kept_bytes);
        free(next);
    }
}

Test(heap, the_block_of_a_released_result_serves_the_next)
{
    skip_where_nothing_is_reused();
    in_a_callback(release_and_take);
}

static void free_many(void *unused)
{
    (void)unused;
    for (int i = 0; i < 100; i++)
        gyre_heap_free(malloc(MIB));
}

Test(heap, a_loop_keeps_at_most_16_mib_and_frees_them_when_it_is_idle)
{
    skip_where_nothing_is_reused();
    use_loop((gyre_loop_options){.virtual_time = true});
    in_a_callback(free_many);
    cr_assert(loop->spares.bytes > 14 * MIB && loop->spares.bytes <= 16 * MIB);
    run_for(3 * GYRE_SECOND);
    IS(loop->spares.bytes, 0);
}
