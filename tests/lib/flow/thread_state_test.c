/* The parts of a thread's state that each fiber has to itself, and the one that all share. */
#include "lib/flow/shared.h"
#include "support/program.h"

#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>

FLOW_SUITE(thread_state);

typedef struct state {
    int rounding, raised, error;
    locale_t locale;
} state;

static int fibers_checked;

/* Both kinds of switch are tested, whatever GYRE_DISABLE says. */
static void with_each_switch(void (*test)(void))
{
    for (int i = 0; i < 2; i++) {
        OK(setenv("GYRE_DISABLE", i ? "fast-switch" : "", 1));
        use_loop((gyre_loop_options){0});
        test();
    }
}

/* fegetround() reads only the x87 unit on x86-64, so a division checks the unit that doubles use. */
static int rounding_in_use(void)
{
    volatile double one = 1, minus_one = -1, ten = 10;
    volatile double tenth = one / ten, minus_tenth = minus_one / ten;
    return tenth == -minus_tenth ? FE_TONEAREST : tenth > -minus_tenth ? FE_UPWARD : FE_DOWNWARD;
}

static void expect_state(const state *wanted)
{
    IS(fegetround(), wanted->rounding);
    IS(rounding_in_use(), wanted->rounding);
    IS(fetestexcept(FE_OVERFLOW | FE_DIVBYZERO), wanted->raised);
    cr_assert_eq(uselocale(NULL), wanted->locale);
}

static const state plain = {FE_TONEAREST, 0, 0, LC_GLOBAL_LOCALE};

static void expect_plain(void *arg)
{
    (void)arg;
    expect_state(&plain);
    fibers_checked++;
}

static void change_and_wait(void *arg)
{
    const state *own = arg;
    expect_state(&plain);
    OK(fesetround(own->rounding));
    OK(feraiseexcept(own->raised));
    uselocale(own->locale);
    OK(gyre_fiber_spawn(loop, expect_plain, NULL, NULL, NULL, NULL));
    for (int i = 0; i < 3; i++) {
        OK(gyre_immediate(loop, expect_plain, NULL));
        errno = own->error;
        gyre_fiber_yield();
        int error = errno;
        IS(error, own->error);
        expect_state(own);
    }
}

static void run_two_fibers(gyre_fn *fn, int checks)
{
    locale_t utf8 = newlocale(LC_ALL_MASK, "C.UTF-8", NULL);
    cr_assert_not_null(utf8);
    state states[] = {{FE_UPWARD, FE_OVERFLOW, EDOM, utf8}, {FE_DOWNWARD, FE_DIVBYZERO, ERANGE, LC_GLOBAL_LOCALE}};
    fibers_checked = 0;
    for (int i = 0; i < 2; i++)
        OK(gyre_fiber_spawn(loop, fn, &states[i], NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    IS(fibers_checked, checks);
    expect_state(&plain);
    freelocale(utf8);
}

static void change_in_two_fibers(void)
{
    run_two_fibers(change_and_wait, 8);
}

Test(thread_state, rounding_flags_locale_and_errno_stay_in_the_fiber_that_set_them)
{
    with_each_switch(change_in_two_fibers);
}

static gyre_channel *channel;

static void change_and_take_turns(void *arg)
{
    const state *own = arg;
    OK(fesetround(own->rounding));
    OK(feraiseexcept(own->raised));
    uselocale(own->locale);
    for (int i = 0; i < 5; i++) {
        int started = own->error == EDOM
                          ? gyre_channel_send(channel, (gyre_result){0}, NULL, gyre_fiber_resume, gyre_fiber_self())
                          : gyre_channel_receive(channel, NULL, gyre_fiber_resume, gyre_fiber_self());
        errno = own->error;
        int status = gyre_fiber_suspend(started).status, error = errno;
        OK(status);
        IS(error, own->error);
        expect_state(own);
    }
    OK(gyre_immediate(loop, expect_plain, NULL));
}

static void hand_over_between_two_fibers(void)
{
    OK(gyre_channel_create(loop, 0, &channel));
    run_two_fibers(change_and_take_turns, 2);
    OK(gyre_channel_close(channel, NULL, NULL));
    OK(gyre_loop_run(loop));
}

Test(thread_state, fibers_that_resume_one_after_the_other_keep_their_own_state)
{
    with_each_switch(hand_over_between_two_fibers);
}

static void write_to_a_closed_pipe(void *arg)
{
    (void)arg;
    int ends[2];
    gyre_stream *stream;
    OK(pipe(ends));
    OK(close(ends[0]));
    OK(gyre_stream_adopt(loop, ends[1], &stream));
    IS(gyre_await(gyre_write, stream, "x", 1).status, -EPIPE);
    IS(gyre_await_close(gyre_stream_close, stream).status, -EPIPE);
}

Test(thread_state, a_pipe_made_in_a_fiber_gives_epipe_and_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    OK(setenv("GYRE_DISABLE", "fast-switch", 1));
    use_loop((gyre_loop_options){0});
    OK(run_fiber(write_to_a_closed_pipe, NULL).status);
}

static bool mask_usr1(int how)
{
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    OK(pthread_sigmask(how, &set, &before));
    return sigismember(&before, SIGUSR1);
}

static void block_usr1(void *arg)
{
    (void)arg;
    IS(mask_usr1(SIG_BLOCK), false);
}

static void block_in_a_fiber(void)
{
    OK(run_fiber(block_usr1, NULL).status);
    IS(mask_usr1(SIG_UNBLOCK), true);
}

Test(thread_state, the_signal_mask_belongs_to_the_thread)
{
    with_each_switch(block_in_a_fiber);
}

static void run_exceptions(void)
{
    transcript run = run_program(ARGS(BUILD_FOLDER "/tests/exceptions"));
    cr_assert_str_eq(run.output, "a started with none\nb started with none\na rethrew a\nb rethrew b\n"
                                 "a unwinds 1\nb unwinds 1\nthe loop rethrew outer\n");
    OK(run.status);
}

Test(thread_state, each_fiber_rethrows_its_own_cpp_exception)
{
    with_each_switch(run_exceptions);
}
