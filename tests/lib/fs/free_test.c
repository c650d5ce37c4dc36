/* Huge blocks are freed off the loop's thread. The linker sends this suite's calls of free() through this file. */
#include "lib/fs/helpers.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

SUITE(huge_block);

enum {
    HUGE_BYTES = 33 << 20
};

static atomic_int freeing_thread;

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void __real_free(void *block);
void __wrap_free(void *block);

void __wrap_free(void *block)
{
    bool huge = malloc_usable_size(block) >= HUGE_BYTES;
    __real_free(block);
    if (huge)
        freeing_thread = gettid();
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void expect_a_free_on_another_thread(void)
{
    while (!freeing_thread)
        run_for(GYRE_MILLISECOND);
    cr_assert_neq(atomic_exchange(&freeing_thread, 0), gettid());
}

Test(huge_block, of_a_failed_read_is_freed_on_another_thread)
{
    IS(RUN(gyre_path_read, loop, NULL, "/dev/zero", HUGE_BYTES).status, -EFBIG);
    expect_a_free_on_another_thread();
}

Test(huge_block, of_a_result_is_released_on_another_thread_and_can_still_be_passed_to_free)
{
    write_pattern_file("file", HUGE_BYTES);
    freeing_thread = 0;
    gyre_result released = RUN(gyre_path_read, loop, NULL, "file", 0);
    gyre_result kept = RUN(gyre_path_read, loop, NULL, "file", 0);
    gyre_result_release(&released);
    expect_a_free_on_another_thread();
    expect_pattern(kept.data, HUGE_BYTES, 0);
    free(kept.data);
}

Test(huge_block, that_a_write_with_no_callback_copied_is_freed_on_another_thread)
{
    static char data[HUGE_BYTES];
    fill_pattern(data, sizeof data, 0);
    OK(gyre_path_write(loop, NULL, "file", data, sizeof data, NULL, NULL, NULL, NULL));
    expect_a_free_on_another_thread();
    expect_file_pattern("file", sizeof data);
}
