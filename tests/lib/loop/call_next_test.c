#include "support/net.h"

SUITE(call_next);

static char trace[8];

static void note(void *letter)
{
    trace[strlen(trace)] = *(char *)letter;
}

static void note_result(void *letter, const gyre_result *result)
{
    (void)result;
    note(letter);
}

Test(call_next, runs_after_ticks_and_before_the_callbacks_that_wait)
{
    gyre_op *op = NULL;
    OK(gyre_op_begin(loop, 0, NULL, NULL, note_result, "c", &op));
    gyre_op_complete(op, (gyre_result){0});
    OK(gyre_call_next(loop, note, "b"));
    OK(gyre_next_tick(loop, note, "a"));
    OK(gyre_loop_run(loop));
    cr_assert_str_eq(trace, "abc");
}

static void call_again(void *status)
{
    *(int *)status = gyre_call_next(loop, call_again, status);
}

Test(call_next, an_endless_chain_starves_no_timer_and_ends_with_the_loop)
{
    static int status;
    outcome slept = {0};
    call_again(&status);
    OK(gyre_sleep(loop, GYRE_MILLISECOND, NULL, record, &slept));
    OK(wait_for(&slept).status);
    OK(status);
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(status, -ECANCELED);
}
