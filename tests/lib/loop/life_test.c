#include "support/child.h"
#include "support/net.h"

#include <pthread.h>
#include <signal.h>

SUITE(life);

static gyre_stream *stream;

static void do_nothing(void *arg)
{
    (void)arg;
}

static int count_calls_not_refused(void)
{
    int statuses[] = {
        gyre_loop_check(loop),
        gyre_loop_run(loop),
        gyre_loop_stop(loop),
        gyre_loop_destroy(loop),
        gyre_next_tick(loop, do_nothing, NULL),
        gyre_sleep(loop, 0, NULL, NULL, NULL),
        gyre_cancel_create(loop, NULL, &(gyre_cancel *){NULL}),
        gyre_file_open(loop, NULL, ".", NULL, NULL, NULL, NULL),
        gyre_write(stream, "x", 1, NULL, NULL, NULL),
        gyre_read(stream, NULL, record, NULL),
        gyre_stream_abort(stream),
        gyre_stream_close(stream, NULL, NULL),
    };
    int wrong = 0;
    for (size_t i = 0; i < sizeof statuses / sizeof statuses[0]; i++)
        wrong += statuses[i] != -EPERM;
    return wrong;
}

/* Having a loop of its own gives a thread no right to another's. */
static int misuse_then_use_a_new_loop(void)
{
    int wrong = count_calls_not_refused();
    gyre_loop *own = NULL;
    outcome opened = {0};
    if (gyre_loop_create(NULL, &own) < 0 || gyre_file_open(own, NULL, "missing", NULL, NULL, record, &opened) < 0)
        return -1;
    gyre_loop_run(own);
    wrong += count_calls_not_refused() + (opened.result.status != -ENOENT);
    return wrong + gyre_loop_destroy(own);
}

static void *misuse_in_thread(void *wrong)
{
    *(int *)wrong = misuse_then_use_a_new_loop();
    return NULL;
}

Test(life, another_thread_or_a_forked_child_is_refused_and_disturbs_nothing)
{
    int peer;
    stream = stream_with_peer(&peer);
    outcome in = {0};
    OK(gyre_read(stream, NULL, record, &in));
    run_a_little();

    OK(in_child(misuse_then_use_a_new_loop));
    int wrong = -1;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, misuse_in_thread, &wrong));
    pthread_join(thread, NULL);
    OK(wrong);

    IS(write(peer, "x", 1), 1);
    IS(wait_for(&in).count, 1);
    OK(gyre_write(stream, "y", 1, NULL, NULL, NULL));
    close(peer);
    close_stream(stream);
}

static void never(void *arg)
{
    (void)arg;
    cr_assert_fail("a timer fired while its loop was ending");
}

Test(life, destroy_cancels_what_is_pending_and_closes_what_is_open)
{
    static char large[32 << 20];
    int peer;
    stream = stream_with_peer(&peer);
    gyre_address address;
    gyre_signal *watcher = NULL;
    gyre_timer *timer = NULL;
    outcome pending[5] = {0};
    OK(RUN(gyre_file_open, loop, NULL, ".", NULL).status);
    OK(gyre_signal_open(loop, SIGUSR1, &watcher));
    OK(gyre_signal_wait(watcher, NULL, record, &pending[0]));
    OK(gyre_accept(listen_on_loopback(&address), NULL, record, &pending[1]));
    OK(gyre_read(stream, new_token(), record, &pending[2]));
    OK(gyre_write(stream, large, sizeof large, NULL, record, &pending[3]));
    OK(gyre_sleep(loop, UINT64_MAX, NULL, record, &pending[4]));
    run_a_little();
    OK(gyre_timer_create(loop, never, NULL, &timer));
    OK(gyre_timer_start(timer, 0, 1));
    OK(gyre_loop_ref(loop));

    OK(gyre_loop_destroy(loop));
    loop = NULL;
    for (int i = 0; i < 5; i++) {
        IS(pending[i].calls, 1);
        IS(pending[i].result.status, -ECANCELED);
    }
    close(peer);
}

Test(life, destroy_lets_a_closing_stream_deliver)
{
    int peer;
    stream = stream_with_peer(&peer);
    outcome written = {0};
    OK(gyre_write(stream, "last words", 10, NULL, record, &written));
    OK(gyre_stream_close(stream, NULL, NULL));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(written.result.count, 10);
    char text[16];
    IS(recv(peer, text, sizeof text, MSG_WAITALL), 10);
    close(peer);
}

Test(life, missing_arguments_are_errors)
{
    IS(gyre_loop_create(NULL, NULL), -EINVAL);
    IS(gyre_loop_run(NULL), -EINVAL);
    IS(gyre_immediate(loop, NULL, NULL), -EINVAL);
    IS(gyre_timer_start(NULL, 0, 0), -EINVAL);
    IS(gyre_cancel_fire(NULL), -EINVAL);
    IS(gyre_mailbox_post(NULL, do_nothing, NULL), -EINVAL);
    IS(gyre_write(NULL, "x", 1, NULL, NULL, NULL), -EINVAL);
    IS(gyre_stream_abort(NULL), -EINVAL);
    IS(gyre_accept(NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_connect(loop, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_connect(loop, &(gyre_address){0}, NULL, NULL, NULL), -EINVAL);
}

static int post_to_the_parent_and_to_a_new_loop(void)
{
    gyre_loop *own = NULL;
    if (gyre_loop_create(NULL, &own) < 0 || gyre_mailbox_post(gyre_loop_mailbox(loop), free, NULL) != -EPERM)
        return -1;
    return gyre_mailbox_post(gyre_loop_mailbox(own), free, NULL) ?: gyre_loop_destroy(own);
}

Test(life, a_forked_child_cannot_post_to_its_parent)
{
    OK(in_child(post_to_the_parent_and_to_a_new_loop));
}
