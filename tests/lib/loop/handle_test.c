#include "support/fixture.h"

SUITE(handle);

static char events[16];

static void note(char event)
{
    events[strlen(events)] = event;
}

static void on_close(void *state)
{
    (void)state;
    note('c');
}

static void on_abort(void *state)
{
    (void)state;
    note('a');
}

static void on_destroy(void *state)
{
    (void)state;
    note('d');
}

static const gyre_handle_type noting = {.name = "noting", .close = on_close, .abort = on_abort, .destroy = on_destroy};
static const gyre_handle_type plain = {.name = "plain"};

static void *create(gyre_loop *owner, const gyre_handle_type *type, size_t size)
{
    void *state = NULL;
    OK(gyre_handle_create(owner, type, size, &state));
    return state;
}

Test(handle, a_users_pointer_leads_to_the_state_of_its_own_type_only)
{
    void *state = create(loop, &plain, 100);
    void *found = NULL;
    OK(memcmp(state, (char[100]){0}, 100));
    OK(gyre_handle_state(gyre_handle_of(state), &plain, &found));
    cr_assert(found == state && gyre_handle_loop(state) == loop);
    IS(gyre_handle_state(gyre_handle_of(state), &noting, &found), -EINVAL);
    IS(gyre_handle_state(NULL, &plain, &found), -EINVAL);
    gyre_handle_destroy(state);
}

Test(handle, is_open_until_it_is_destroyed_however_long_it_is_retained)
{
    void *state = create(loop, &plain, 100), *handle = gyre_handle_of(state);
    cr_assert(gyre_handle_is_open(handle));
    gyre_handle_retain(state);
    gyre_handle_destroy(state);
    cr_assert_not(gyre_handle_is_open(handle));
    gyre_handle_release(state);
    cr_assert_not(gyre_handle_is_open(handle) || gyre_handle_is_open(NULL));
}

Test(handle, a_close_calls_back_after_the_last_release)
{
    void *state = create(loop, &noting, 8);
    void *found = NULL;
    outcome closed = {0};
    gyre_handle_retain(state);
    OK(gyre_handle_close(state, record, &closed));
    IS(gyre_handle_close(state, record, &closed), -EBADF);
    IS(gyre_handle_state(gyre_handle_of(state), &noting, &found), -EBADF);
    OK(gyre_loop_run(loop));
    gyre_handle_release(state);
    cr_assert_str_eq(events, "c");
    IS(closed.calls, 0);
    OK(wait_for(&closed).status);
    cr_assert_str_eq(events, "cd");
}

Test(handle, destroying_frees_with_the_last_release)
{
    void *state = create(loop, &noting, 8);
    gyre_handle_retain(state);
    gyre_handle_destroy(state);
    cr_assert_str_eq(events, "");
    gyre_handle_release(state);
    cr_assert_str_eq(events, "d");
    IS(stats().handles, 0);
}

Test(handle, a_pointer_is_refused_after_its_memory_has_been_reused)
{
    void *state = create(loop, &plain, 8);
    void *stale = gyre_handle_of(state);
    for (int i = 0; i < 100000; i++) {
        void *found = NULL;
        gyre_handle_destroy(state);
        IS(gyre_handle_state(stale, &plain, &found), -EBADF);
        state = create(loop, &plain, 8);
        IS(gyre_handle_state(stale, &plain, &found), -EBADF);
    }
    gyre_handle_destroy(state);
}

Test(handle, the_loops_end_aborts_and_closes_an_open_handle)
{
    gyre_loop *other = NULL;
    OK(gyre_loop_create(NULL, &other));
    create(other, &noting, 8);
    OK(gyre_loop_destroy(other));
    cr_assert_str_eq(events, "acd");
}

Test(handle, the_loops_end_aborts_a_handle_that_is_only_retained_and_does_not_wait_for_it)
{
    gyre_loop *other = NULL;
    OK(gyre_loop_create(NULL, &other));
    void *state = create(other, &noting, 8);
    gyre_handle_retain(state);
    OK(gyre_handle_close(state, NULL, NULL));
    OK(gyre_loop_destroy(other));
    cr_assert_str_eq(events, "ca");
}

Test(handle, loop_memory_of_any_size_keeps_its_bytes)
{
    void *memory[24];
    for (size_t i = 0; i < 24; i++) {
        memory[i] = gyre_memory_alloc(loop, ((size_t)1 << i) - 1);
        cr_assert(memory[i] && (uintptr_t)memory[i] % 16 == 0);
        fill_pattern(memory[i], ((size_t)1 << i) - 1, i);
    }
    IS(stats().allocations, 24);
    for (size_t i = 0; i < 24; i++) {
        expect_pattern(memory[i], ((size_t)1 << i) - 1, i);
        gyre_memory_free(loop, memory[i]);
    }
    cr_assert_null(gyre_memory_alloc(loop, SIZE_MAX));
}

Test(handle, a_block_knows_the_size_that_was_asked_for)
{
    size_t sizes[] = {0, 1, 513, 100000};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        void *block = gyre_memory_alloc(loop, sizes[i]);
        cr_assert_not_null(block);
        IS(gyre_memory_size(block), sizes[i]);
        gyre_memory_free(loop, block);
    }
    IS(gyre_memory_size(NULL), 0);
}
