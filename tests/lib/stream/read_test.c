#include "support/net.h"

SUITE(read);

static int peer;
static gyre_stream *stream;
static char data[1 << 20];

static void finish(void)
{
    close(peer);
    close_stream(stream);
}

Test(read, waiting_holds_no_buffer_and_refuses_a_second_read)
{
    stream = stream_with_peer(&peer);
    IS(write(peer, "first", 5), 5);
    expect_text(stream, "first");
    outcome in = {0};
    OK(gyre_read(stream, NULL, record, &in));
    IS(gyre_read(stream, NULL, record, &in), -EBUSY);
    run_a_little();
    IS(stats().buffer_bytes, 0);
    finish();
    IS(in.calls, 1);
}

Test(read, the_end_comes_after_the_bytes_and_stays)
{
    stream = stream_with_peer(&peer);
    IS(write(peer, "bytes", 5), 5);
    OK(shutdown(peer, SHUT_WR));
    expect_text(stream, "bytes");
    expect_end(stream);
    expect_end(stream);
    finish();
}

Test(read, a_cancel_that_races_with_bytes_loses_none)
{
    stream = stream_with_peer(&peer);
    uint64_t seed = 5, sent = 0, received = 0;
    fill_pattern(data, 2000, 0);
    while (sent < 2000) {
        gyre_cancel *token = new_token();
        outcome in = {0};
        OK(gyre_read(stream, token, record, &in));
        if (random_below(&seed, 2))
            gyre_loop_run_once(loop, 0);
        IS(send(peer, data + sent++, 1, 0), 1);
        if (random_below(&seed, 2))
            gyre_loop_run_once(loop, 0);
        OK(gyre_cancel_fire(token));
        if (wait_for(&in).status < 0)
            IS(in.result.status, -ECANCELED);
        expect_pattern(in.result.data, in.result.count, received);
        received += in.result.count;
    }
    expect_pattern_from(stream, sent - received, received);
    finish();
}

Test(read, retained_bytes_outlive_the_loan_and_the_stream)
{
    stream = stream_with_peer(&peer);
    IS(write(peer, "keep", 4), 4);
    const char *kept = RUN(gyre_read, stream).data;
    OK(gyre_buffer_retain(loop, kept));
    IS(write(peer, "other", 5), 5);
    expect_text(stream, "other");
    finish();
    OK(memcmp(kept, "keep", 4));
    OK(gyre_buffer_release(loop, kept));
}

Test(read, releasing_a_loan_that_was_not_retained_is_refused_and_frees_nothing)
{
    stream = stream_with_peer(&peer);
    IS(write(peer, "mine", 4), 4);
    const char *lent = RUN(gyre_read, stream).data;
    IS(gyre_buffer_release(loop, lent), -EINVAL);
    OK(gyre_buffer_retain(loop, lent));
    OK(gyre_buffer_release(loop, lent));
    IS(gyre_buffer_release(loop, lent), -EINVAL);
    OK(memcmp(lent, "mine", 4));
    finish();
}

Test(read, pushed_back_bytes_come_first)
{
    stream = stream_with_peer(&peer);
    IS(gyre_stream_unread(stream, 1), -EINVAL);
    IS(write(peer, "one two", 7), 7);
    IS(RUN(gyre_read, stream).count, 7);
    IS(gyre_stream_unread(stream, 8), -EINVAL);
    OK(gyre_stream_unread(stream, 3));
    IS(gyre_stream_unread(stream, 1), -EINVAL);
    IS(write(peer, " three", 6), 6);
    expect_text(stream, "two three");
    finish();
}

Test(read, pushing_back_each_partial_record_keeps_the_reads_large)
{
    enum {
        RECORD_BYTES = 211,
        TOTAL_BYTES = sizeof data / RECORD_BYTES * RECORD_BYTES
    };
    gyre_stream *sender;
    stream_pair(&sender, &stream);
    fill_pattern(data, TOTAL_BYTES, 0);
    OK(gyre_write(sender, data, TOTAL_BYTES, NULL, NULL, NULL));
    size_t read_count = 0;
    for (size_t done = 0, rest = 0; done < TOTAL_BYTES; read_count++) {
        gyre_result in = RUN(gyre_read_at_least, stream, rest + 1);
        expect_pattern(in.data, in.count, done);
        rest = in.count % RECORD_BYTES;
        done += in.count - rest;
        OK(gyre_stream_unread(stream, rest));
    }
    cr_assert_lt(read_count, 200);
    OK(gyre_stream_close(sender, NULL, NULL));
    OK(close_stream(stream));
}

Test(read, a_message_can_grow_in_one_piece_up_to_the_limit)
{
    gyre_stream *sender;
    stream_pair(&sender, &stream);
    fill_pattern(data, sizeof data, 0);
    uint64_t seed = 9;
    for (size_t have = 0; have < sizeof data;) {
        size_t more = 1 + random_below(&seed, 20000) % (sizeof data - have);
        OK(gyre_write(sender, data + have, more, NULL, NULL, NULL));
        gyre_result in = RUN(gyre_read_at_least, stream, have += more);
        IS(in.count, have);
        expect_pattern(in.data, in.count, 0);
        OK(gyre_stream_unread(stream, in.count));
    }
    IS(gyre_read_at_least(stream, sizeof data + 1, NULL, record, NULL), -ENOBUFS);
    expect_pattern_from(stream, sizeof data - 10, 0);
    OK(gyre_stream_close(sender, NULL, NULL));
    IS(RUN(gyre_read_at_least, stream, 100).count, 10);
    OK(close_stream(stream));
}

Test(read, a_stream_that_nobody_reads_blocks_its_sender_in_bounded_memory)
{
    for (size_t size = 100; size < sizeof data; size *= 50) {
        stream = stream_with_peer(&peer);
        IS(write(peer, "x", 1), 1);
        expect_text(stream, "x");
        for (int refusals = 0; refusals < 5; gyre_loop_run_once(loop, 0))
            refusals = send(peer, data, size, MSG_DONTWAIT) < 0 ? refusals + 1 : 0;
        cr_assert_leq(stats().buffer_bytes, 512 << 10);
        finish();
    }
}

Test(read, unreferenced_does_not_keep_the_loop_running)
{
    stream = stream_with_peer(&peer);
    outcome in = {0};
    OK(gyre_read(stream, NULL, record, &in));
    OK(gyre_stream_unref(stream));
    OK(gyre_loop_run(loop));
    IS(in.calls, 0);
    OK(gyre_stream_ref(stream));
    IS(gyre_loop_run_once(loop, 0), 1);
    finish();
}

Test(read, the_first_of_a_loop_takes_one_turn_for_bytes_that_have_arrived)
{
    gyre_stream *a = NULL, *b = NULL;
    outcome in = {0};
    OK(gyre_socket_pair(loop, &a, &b));
    IS(write(gyre_stream_fd(b), "x", 1), 1);
    OK(gyre_read(a, NULL, record, &in));
    OK(gyre_loop_run_once(loop, UINT64_MAX));
    IS(in.result.count, 1);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

Test(read, a_reset_right_behind_the_bytes_is_never_missed)
{
    for (int waiting = 0; waiting < 3; waiting++) {
        int sender;
        gyre_stream *reader = stream_with_peer(&sender);
        if (waiting)
            IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_read, reader).status, -ETIMEDOUT);
        if (waiting == 2) {
            IS(write(sender, "first", 5), 5);
            expect_text(reader, "first");
        }
        IS(write(sender, "last", 4), 4);
        OK(setsockopt(sender, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger)));
        OK(close(sender));
        expect_text(reader, "last");
        IS(RUN_WITH(deadline_in(10 * GYRE_SECOND), gyre_read, reader).status, -ECONNRESET);
        close_stream(reader);
    }
}
