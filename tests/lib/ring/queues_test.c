#include "support/net.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

SUITE(queues);

static void do_nothing(void *arg)
{
    (void)arg;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void *post_soon(void *flag)
{
    usleep(20000);
    gyre_mailbox_post(gyre_loop_mailbox(loop), set_flag, flag);
    return NULL;
}

Test(queues, ten_thousand_operations_pass_through_a_ring_of_eight)
{
    enum {
        COUNT = 10000
    };
    use_loop((gyre_loop_options){.ring_entries = 8});
    write_pattern_file("file", COUNT);
    gyre_file *file = RUN(gyre_file_open, loop, NULL, "file", NULL).file;
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    static char bytes[COUNT];
    static outcome reads[COUNT];
    outcome waiting = {0};
    OK(gyre_read(b, NULL, record, &waiting));
    run_a_little();

    for (int i = 0; i < COUNT; i++)
        OK(gyre_file_read(file, &bytes[i], 1, i, NULL, record, &reads[i]));
    OK(gyre_write(a, "x", 1, NULL, NULL, NULL));
    OK(gyre_mailbox_post(gyre_loop_mailbox(loop), do_nothing, NULL));
    OK(gyre_loop_run(loop));
    for (int i = 0; i < COUNT; i++)
        IS(reads[i].calls, 1);
    expect_pattern(bytes, COUNT, 0);
    IS(waiting.result.count, 1);

    OK(gyre_write(a, "still armed", 11, NULL, NULL, NULL));
    expect_text(b, "still armed");
    bool woken = false;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, post_soon, &woken));
    OK(gyre_loop_ref(loop));
    while (!woken)
        gyre_loop_run_once(loop, UINT64_MAX);
    OK(gyre_loop_unref(loop));
    pthread_join(thread, NULL);
    OK(gyre_file_close(file, NULL, NULL));
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

Test(queues, many_senders_share_four_buffers_while_readers_hold_theirs)
{
    enum {
        SENDERS = 64,
        SIZE = 30000
    };
    use_loop((gyre_loop_options){.receive_buffers = 4});
    gyre_stream *streams[SENDERS];
    int peers[SENDERS];
    outcome reads[SENDERS] = {0};
    static char data[SIZE];
    for (int i = 0; i < SENDERS; i++)
        streams[i] = stream_with_peer(&peers[i]);
    for (int i = 0; i < SENDERS; i++) {
        fill_pattern(data, SIZE, i);
        IS(write(peers[i], data, SIZE), SIZE);
        OK(gyre_read_at_least(streams[i], SIZE, NULL, record, &reads[i]));
    }
    OK(gyre_loop_run(loop));
    for (int i = 0; i < SENDERS; i++) {
        IS(reads[i].result.count, SIZE);
        expect_pattern(reads[i].result.data, SIZE, i);
        close(peers[i]);
        OK(gyre_stream_close(streams[i], NULL, NULL));
    }
}

Test(queues, a_turn_takes_one_system_call_however_many_streams_it_serves)
{
    enum {
        STREAMS = 100
    };
    use_loop((gyre_loop_options){.never_spin = true});
    gyre_stream *near[STREAMS], *far[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        stream_pair(&near[i], &far[i]);
    gyre_stats before = stats();
    for (int i = 0; i < STREAMS; i++) {
        OK(gyre_pipe(far[i], far[i], NULL, NULL, NULL));
        OK(gyre_write(near[i], "ping", 4, NULL, NULL, NULL));
        OK(gyre_shutdown(near[i], NULL, NULL, NULL));
    }
    OK(gyre_loop_run(loop));
    cr_assert_leq(stats().system_calls - before.system_calls, stats().turns - before.turns);
    cr_assert_lt(stats().turns - before.turns, STREAMS);
    for (int i = 0; i < STREAMS; i++) {
        expect_text(near[i], "ping");
        OK(gyre_stream_close(near[i], NULL, NULL));
        OK(gyre_stream_close(far[i], NULL, NULL));
    }
}

Test(queues, buffers_of_any_size_are_found_from_any_byte_and_counted)
{
    for (size_t size = 1; size <= GYRE_BUFFER_LIMIT_BYTES; size *= 4) {
        void *data = NULL;
        OK(gyre_buffer_create(loop, size, &data));
        fill_pattern(data, size, 0);
        OK(gyre_buffer_retain(loop, (char *)data + size - 1));
        OK(gyre_buffer_release(loop, data));
        expect_pattern(data, size, 0);
        OK(gyre_buffer_release(loop, (char *)data + size / 2));
        IS(gyre_buffer_release(loop, data), -EINVAL);
    }
    IS(gyre_buffer_retain(loop, "not a buffer"), -EINVAL);
    IS(gyre_buffer_create(loop, GYRE_BUFFER_LIMIT_BYTES + 1, &(void *){NULL}), -ENOBUFS);
}

enum {
    WAITS = 5000,
    MOST_CANCELS_IN_A_TURN = 512
};

static void count_cancel(void *count, const gyre_result *result)
{
    IS(result->status, -ECANCELED);
    ++*(int *)count;
}

static void start_waits(int fd, gyre_cancel *token, int *cancelled)
{
    for (int i = 0; i < WAITS; i++)
        OK(gyre_poll(loop, fd, POLLIN, token, count_cancel, cancelled));
    run_a_little();
}

Test(queues, a_crowd_of_cancels_is_spread_over_turns_that_do_not_sleep)
{
    int ends[2], cancelled = 0;
    OK(pipe(ends));
    gyre_cancel *token = new_token();
    start_waits(ends[0], token, &cancelled);
    uint64_t submitted = stats().submissions;
    OK(gyre_cancel_fire(token));
    while (cancelled < WAITS) {
        cr_assert_geq(gyre_loop_run_once(loop, UINT64_MAX), 0);
        cr_assert_leq(stats().submissions - submitted, MOST_CANCELS_IN_A_TURN);
        submitted = stats().submissions;
    }
    OK(close(ends[0]));
    OK(close(ends[1]));
}

static void count_end(void *count, const gyre_result *result)
{
    (void)result;
    ++*(int *)count;
}

Test(queues, a_cancel_that_waits_its_turn_spares_the_next_request_in_the_same_slot)
{
    int ready[2], silent[2], ended = 0, cancelled = 0;
    OK(pipe(ready));
    OK(pipe(silent));
    gyre_cancel *first = new_token(), *second = new_token();
    for (int i = 0; i < WAITS; i++)
        OK(gyre_poll(loop, ready[0], POLLIN, first, count_end, &ended));
    run_a_little();
    OK(gyre_cancel_fire(first));
    IS(write(ready[1], "x", 1), 1);
    RUN_UNTIL(ended > WAITS / 2);
    start_waits(silent[0], second, &cancelled);
    RUN_UNTIL(ended == WAITS);
    for (int i = 0; i < WAITS / 100; i++)
        gyre_loop_run_once(loop, 0);
    OK(cancelled);
    OK(gyre_cancel_fire(second));
    RUN_UNTIL(cancelled == WAITS);
    for (int i = 0; i < 2; i++) {
        OK(close(ready[i]));
        OK(close(silent[i]));
    }
}
