#include "support/net.h"

#include <stdlib.h>

SUITE(write);

enum {
    LARGE = 8 << 20
};

static gyre_stream *a, *b;
static char data[LARGE];

static void connect_narrowly(void)
{
    stream_pair(&a, &b);
    OK(gyre_stream_set_buffer_sizes(a, 65536, 0));
    fill_pattern(data, LARGE, 0);
}

static void close_both(int expected)
{
    OK(gyre_stream_close(b, NULL, NULL));
    IS(close_stream(a), expected);
}

Test(write, goes_out_whole_through_a_small_socket_buffer)
{
    connect_narrowly();
    outcome written = {0};
    OK(gyre_write(a, data, LARGE, NULL, record, &written));
    expect_pattern_from(b, LARGE, 0);
    IS(wait_for(&written).count, LARGE);
    close_both(0);
}

Test(write, a_reset_midway_is_an_error_with_the_count_sent)
{
    connect_narrowly();
    outcome written = {0}, later = {0};
    OK(gyre_write(a, data, LARGE, NULL, record, &written));
    OK(gyre_write(a, data, 1, NULL, record, &later));
    expect_pattern_from(b, 100000, 0);
    OK(gyre_stream_abort(b));
    IS(close_stream(b), -ECONNABORTED);
    int status = wait_for(&written).status;
    cr_assert(status == -ECONNRESET || status == -EPIPE);
    cr_assert(written.result.count >= 100000 && written.result.count < LARGE);
    IS(wait_for(&later).status, status);
    IS(later.result.count, 0);
    IS(gyre_write(a, data, 1, NULL, NULL, NULL), status);
    IS(close_stream(a), status);
}

static long callbacks;

static void check_turn(void *number, const gyre_result *result)
{
    OK(result->status);
    IS((long)number, callbacks++);
}

Test(write, ten_thousand_of_mixed_size_and_kind_keep_their_order)
{
    connect_narrowly();
    uint64_t seed = 3, offset = 0;
    long awaited = 0;
    for (int i = 0; i < 10000; i++) {
        size_t size = random_below(&seed, i % 16 ? 200 : 9000);
        if (random_below(&seed, 2))
            OK(gyre_write(a, data + offset, size, NULL, check_turn, (void *)awaited++));
        else
            OK(gyre_write(a, data + offset, size, NULL, NULL, NULL));
        offset += size;
        if (i % 1000 == 0)
            run_a_little();
    }
    expect_pattern_from(b, offset, 0);
    close_both(0);
    IS(callbacks, awaited);
}

Test(write, those_of_one_turn_leave_in_one_request)
{
    connect_narrowly();
    run_a_little();
    uint64_t before = stats().submissions;
    for (int i = 0; i < 100; i++)
        OK(gyre_write(a, data + 10 * i, 10, NULL, NULL, NULL));
    OK(RUN(gyre_write, a, data + 1000, 5000).status);
    IS(stats().submissions - before, 1);
    expect_pattern_from(b, 6000, 0);
    close_both(0);
}

Test(write, large_ones_share_the_turns_and_hold_up_no_small_one)
{
    enum {
        COUNT = 12
    };
    gyre_stream *senders[COUNT], *readers[COUNT];
    outcome written[COUNT] = {0}, small = {0};
    connect_narrowly();
    for (int i = 0; i < COUNT; i++)
        stream_pair(&senders[i], &readers[i]);
    run_a_little();
    uint64_t before = stats().submissions;
    for (int i = 0; i < COUNT; i++)
        OK(gyre_write(senders[i], data, LARGE, NULL, record, &written[i]));
    OK(gyre_write(a, data, 5000, NULL, record, &small));
    IS(gyre_loop_run_once(loop, 0), 1);
    IS(small.result.count, 5000);
    IS(stats().submissions - before, 3);
    OK(gyre_stream_abort(senders[COUNT - 1]));
    IS(wait_for(&written[COUNT - 1]).status, -ECONNABORTED);
    for (int i = 0; i < COUNT - 1; i++) {
        expect_pattern_from(readers[i], LARGE, 0);
        IS(wait_for(&written[i]).count, LARGE);
    }
    for (int i = 0; i < COUNT; i++)
        OK(gyre_stream_close(senders[i], NULL, NULL) ?: gyre_stream_close(readers[i], NULL, NULL));
    expect_pattern_from(b, 5000, 0);
    close_both(0);
}

/* @return How many of the streams were sent to in the first turn. */
static uint64_t share_one_buffer(size_t limit_bytes)
{
    enum {
        COUNT = 20
    };
    gyre_stream *senders[COUNT], *readers[COUNT];
    void *buffer = NULL;
    OK(gyre_buffer_create(loop, GYRE_BUFFER_LIMIT_BYTES, &buffer));
    fill_pattern(buffer, GYRE_BUFFER_LIMIT_BYTES, 0);
    for (int i = 0; i < COUNT; i++) {
        stream_pair(&senders[i], &readers[i]);
        OK(gyre_stream_set_write_limit(senders[i], limit_bytes));
    }
    run_a_little();
    uint64_t before = stats().submissions;
    for (int i = 0; i < COUNT; i++)
        OK(gyre_write_shared(senders[i], buffer, GYRE_BUFFER_LIMIT_BYTES, NULL, NULL, NULL));
    OK(gyre_buffer_release(loop, buffer));
    cr_assert_geq(gyre_loop_run_once(loop, 0), 0);
    uint64_t sends = stats().submissions - before;
    for (int i = 0; i < COUNT; i++) {
        expect_pattern_from(readers[i], GYRE_BUFFER_LIMIT_BYTES, 0);
        a = senders[i];
        b = readers[i];
        close_both(0);
    }
    return sends;
}

Test(write, a_buffer_shared_by_many_streams_takes_several_turns_unless_they_near_their_limit)
{
    IS(share_one_buffer(4 * GYRE_BUFFER_LIMIT_BYTES), 8);
    IS(share_one_buffer(2 * GYRE_BUFFER_LIMIT_BYTES), 20);
}

static int write_own_buffer(gyre_stream *stream, size_t size)
{
    void *buffer = NULL;
    OK(gyre_buffer_create(loop, size, &buffer));
    memcpy(buffer, data, size);
    return gyre_write_shared(stream, buffer, size, NULL, NULL, NULL) ?: gyre_buffer_release(loop, buffer);
}

Test(write, bytes_that_only_one_queue_holds_never_wait_for_a_later_turn)
{
    enum {
        COUNT = 200,
        SIZE = 100000
    };
    gyre_stream *senders[COUNT], *readers[COUNT];
    connect_narrowly();
    for (int i = 0; i < COUNT; i++)
        OK(gyre_socket_pair(loop, &senders[i], &readers[i]));
    for (int i = 0; i < COUNT; i++)
        OK(i % 2 ? gyre_write(senders[i], data, SIZE, NULL, NULL, NULL) : write_own_buffer(senders[i], SIZE));
    cr_assert_geq(gyre_loop_run_once(loop, 0), 0);
    for (int i = 0; i < COUNT; i++)
        IS(gyre_stream_queued_bytes(senders[i]), 0);
    for (int i = 0; i < COUNT; i++) {
        expect_pattern_from(readers[i], SIZE, 0);
        OK(gyre_stream_close(senders[i], NULL, NULL) ?: gyre_stream_close(readers[i], NULL, NULL));
    }
    close_both(0);
}

Test(write, two_thousand_pieces_are_one_write)
{
    enum {
        PIECES = 2000,
        SIZE = 4000
    };
    connect_narrowly();
    struct iovec *pieces = malloc(PIECES * sizeof *pieces);
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (struct iovec){data + i * SIZE, SIZE};
    outcome written = {0};
    OK(gyre_writev(a, pieces, PIECES, NULL, record, &written));
    free(pieces);
    expect_pattern_from(b, PIECES * SIZE, 0);
    IS(wait_for(&written).count, PIECES * SIZE);
    close_both(0);
}

Test(write, without_a_callback_the_bytes_are_copied)
{
    connect_narrowly();
    OK(gyre_write(a, data, LARGE, NULL, NULL, NULL));
    memset(data, 0, LARGE);
    expect_pattern_from(b, LARGE, 0);
    close_both(0);
}

Test(write, past_the_limit_fails_later_ones_but_delivers_earlier_ones)
{
    connect_narrowly();
    OK(gyre_stream_set_write_limit(a, 1000));
    OK(gyre_write(a, data, 1000, NULL, NULL, NULL));
    IS(gyre_stream_queued_bytes(a), 1000);
    IS(gyre_write(a, data, 1, NULL, NULL, NULL), -ENOBUFS);
    expect_pattern_from(b, 1000, 0);
    IS(gyre_write(a, data, 1, NULL, record, NULL), -ENOBUFS);
    IS(close_stream(a), -ENOBUFS);
    expect_reset(b);
    OK(close_stream(b));
}

Test(write, small_ones_of_every_size_fill_their_buffers_exactly)
{
    connect_narrowly();
    size_t total = 0;
    for (size_t size = 0; size < 300; total += size++) {
        struct iovec pieces[] = {{data + total, size / 3}, {data + total + size / 3, size - size / 3}};
        OK(size % 2 ? gyre_writev(a, pieces, 2, NULL, NULL, NULL)
                    : gyre_write(a, data + total, size, NULL, NULL, NULL));
        IS(gyre_stream_queued_bytes(a), total + size);
    }
    expect_pattern_from(b, total, 0);
    close_both(0);
}

Test(write, a_small_one_behind_another_is_refused_for_the_same_reasons)
{
    connect_narrowly();
    OK(gyre_write(a, data, 10, NULL, NULL, NULL));
    OK(gyre_shutdown(a, NULL, NULL, NULL));
    IS(gyre_write(a, data, 1, NULL, NULL, NULL), -EPIPE);
    OK(gyre_write(b, data, 10, NULL, NULL, NULL));
    IS(gyre_writev(b, (struct iovec[]){{data, 1}, {NULL, 1}}, 2, NULL, NULL, NULL), -EINVAL);
    IS(gyre_write(b, data, 1, NULL, NULL, NULL), -EINVAL);
    IS(gyre_stream_queued_bytes(a), 10);
    IS(gyre_stream_queued_bytes(b), 10);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

Test(write, a_deadline_cuts_a_stalled_one_and_counts_what_left)
{
    connect_narrowly();
    outcome later = {0}, stalled = {0};
    OK(gyre_write(a, data, LARGE, deadline_in(20 * GYRE_MILLISECOND), record, &stalled));
    OK(gyre_write(a, "later", 5, NULL, record, &later));
    IS(wait_for(&stalled).status, -ETIMEDOUT);
    IS(wait_for(&later).status, -ETIMEDOUT);
    OK(gyre_stream_close(a, NULL, NULL));
    expect_pattern_from(b, stalled.result.count, 0);
    expect_reset(b);
    OK(close_stream(b));
}

Test(write, cancelling_a_later_one_leaves_earlier_ones_whole)
{
    /* The second write shares the first one's send in one round, and waits behind it in the other. */
    for (int together = 0; together < 2; together++) {
        connect_narrowly();
        gyre_cancel *token = new_token();
        outcome first = {0}, second = {0};
        OK(gyre_write(a, data, LARGE, NULL, record, &first));
        if (!together)
            run_for(5 * GYRE_MILLISECOND);
        OK(gyre_write(a, "second", 6, token, record, &second));
        run_for(5 * GYRE_MILLISECOND);
        OK(gyre_cancel_fire(token));
        IS(wait_for(&second).status, -ECANCELED);
        OK(gyre_stream_close(a, NULL, NULL));
        expect_pattern_from(b, LARGE, 0);
        expect_reset(b);
        OK(wait_for(&first).status);
        OK(close_stream(b));
    }
}

Test(write, refused_by_a_fired_token_leaves_no_hole)
{
    connect_narrowly();
    gyre_cancel *token = new_token();
    OK(gyre_cancel_fire(token));
    IS(gyre_write(a, "one", 3, token, NULL, NULL), -ECANCELED);
    IS(gyre_write(a, "two", 3, NULL, NULL, NULL), -ECANCELED);
    close_both(-ECANCELED);
}

Test(write, drain_waits_for_room_and_its_cancel_harms_nothing)
{
    connect_narrowly();
    OK(gyre_write(a, data, LARGE, NULL, NULL, NULL));
    OK(RUN(gyre_drain, a, LARGE).status);
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_drain, a, 1000).status, -ETIMEDOUT);
    outcome room = {0};
    OK(gyre_drain(a, 1000, NULL, record, &room));
    expect_pattern_from(b, LARGE, 0);
    OK(wait_for(&room).status);
    IS(gyre_stream_queued_bytes(a), 0);
    close_both(0);
}

Test(write, shutdown_queues_behind_and_leaves_reading_open)
{
    connect_narrowly();
    outcome shut = {0};
    OK(gyre_write(a, data, LARGE, NULL, NULL, NULL));
    OK(gyre_shutdown(a, NULL, record, &shut));
    IS(gyre_write(a, "x", 1, NULL, NULL, NULL), -EPIPE);
    expect_pattern_from(b, LARGE, 0);
    expect_end(b);
    OK(wait_for(&shut).status);
    OK(gyre_write(b, "reply", 5, NULL, NULL, NULL));
    expect_text(a, "reply");
    close_both(0);
}

Test(write, keeps_lent_bytes_alive_after_their_loan_has_ended)
{
    enum {
        SIZE = 40000
    };
    connect_narrowly();
    gyre_stream *in, *out;
    stream_pair(&in, &out);
    OK(gyre_write(a, data, LARGE, NULL, NULL, NULL));
    outcome written[20] = {0};
    for (int i = 0; i < 20; i++) {
        OK(gyre_write(in, data + i * SIZE, SIZE, NULL, NULL, NULL));
        gyre_result loan = RUN(gyre_read_at_least, out, SIZE);
        OK(gyre_write(a, loan.data, loan.count, NULL, i % 2 ? record : NULL, &written[i]));
    }
    OK(gyre_stream_close(in, NULL, NULL));
    OK(close_stream(out));
    expect_pattern_from(b, LARGE, 0);
    expect_pattern_from(b, 20 * SIZE, 0);
    close_both(0);
}

Test(write, without_a_callback_sends_a_loan_as_it_was_at_the_call)
{
    static char bytes[60000];
    fill_pattern(bytes, sizeof bytes, 0);
    const size_t sizes[] = {2048, 2049, 8000, 20000, sizeof bytes};
    stream_pair(&a, &b);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        OK(gyre_write(a, bytes, sizes[i], NULL, NULL, NULL));
        gyre_result in = RUN(gyre_read_at_least, b, sizes[i]);
        OK(gyre_write(b, in.data, in.count, NULL, NULL, NULL));
        memset(in.data, 0, in.count);
        expect_pattern_from(a, sizes[i], 0);
    }
    OK(gyre_stream_close(a, NULL, NULL));
    OK(close_stream(b));
}

Test(write, a_shared_buffer_is_held_and_not_copied)
{
    enum {
        SIZE = 1 << 16
    };
    void *buffer;
    stream_pair(&a, &b);
    OK(gyre_buffer_create(loop, SIZE, &buffer));
    fill_pattern(buffer, SIZE, 0);
    uint64_t held_bytes = stats().buffer_bytes;
    OK(gyre_write_shared(a, buffer, SIZE, NULL, NULL, NULL));
    OK(gyre_buffer_release(loop, buffer));
    IS(stats().buffer_bytes, held_bytes);
    expect_pattern_from(b, SIZE, 0);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(close_stream(b));
}

static void count_call(void *calls, const gyre_result *result)
{
    (void)result;
    ++*(size_t *)calls;
}

/* Work that grew with the square of this count would not end. */
Test(write, one_token_cancels_half_a_million_syncs_and_drains)
{
    enum {
        ROUNDS = 250000
    };
    stream_pair(&a, &b);
    gyre_cancel *token = new_token();
    size_t calls = 0;
    int status = 0;
    for (int i = 0; i < ROUNDS; i++) {
        status |= gyre_write(a, "x", 1, NULL, NULL, NULL);
        status |= gyre_sync(a, token, count_call, &calls);
        status |= gyre_drain(a, ROUNDS / 2, token, count_call, &calls);
    }
    OK(status);
    OK(gyre_cancel_fire(token));
    RUN_UNTIL(calls == 2 * ROUNDS);
    OK(gyre_stream_close(b, NULL, NULL));
    OK(close_stream(a));
}
