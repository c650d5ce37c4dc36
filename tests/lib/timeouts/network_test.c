/* The network in memory, on which the other tests here rest. */
#include "lib/timeouts/simulation.h"

SIMULATED_SUITE(network);

static gyre_stream *a, *b;

static void close_both(void)
{
    close_stream(a);
    close_stream(b);
}

Test(network, connecting_takes_a_round_trip_and_bytes_take_the_latency)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.latency_ns = GYRE_SECOND}));
    memory_pair(&a, &b);
    TOOK_SECONDS(2);
    OK(RUN(gyre_write, a, "ping", 4).status);
    OK(RUN(gyre_shutdown, a).status);
    expect_text(b, "ping");
    expect_end(b);
    TOOK_SECONDS(1);
    OK(gyre_write(b, "pong", 4, NULL, NULL, NULL));
    OK(close_stream(b));
    expect_text(a, "pong");
    expect_end(a);
    TOOK_SECONDS(1);
    OK(close_stream(a));
}

Test(network, split_and_stalled_bytes_arrive_whole_and_in_order)
{
    static char data[100000];
    fill_pattern(data, sizeof data, 0);
    OK(gyre_network_configure(network, &(gyre_network_options){.jitter_ns = GYRE_SECOND,
                                                               .piece_bytes = 100,
                                                               .buffer_bytes = 1000,
                                                               .stall_chance = 0.1,
                                                               .stall_ns = GYRE_SECOND}));
    memory_pair(&a, &b);
    OK(gyre_write(a, data, sizeof data, NULL, NULL, NULL));
    OK(gyre_stream_close(a, NULL, NULL));
    size_t total = 0;
    for (gyre_result in; (in = RUN(gyre_read, b)).count > 0; total += in.count) {
        cr_assert_leq(in.count, 100);
        expect_pattern(in.data, in.count, total);
    }
    IS(total, sizeof data);
    OK(close_stream(b));
}

Test(network, pieces_do_not_shrink_while_the_buffer_is_full)
{
    static char data[1 << 20];
    OK(gyre_network_configure(network, &(gyre_network_options){.piece_bytes = 1000, .buffer_bytes = 10000}));
    memory_pair(&a, &b);
    OK(gyre_write(a, data, sizeof data, NULL, NULL, NULL));
    OK(gyre_stream_close(a, NULL, NULL));
    size_t total = 0, pieces = 0;
    for (gyre_result in; (in = RUN(gyre_read, b)).count > 0; pieces++)
        total += in.count;
    IS(total, sizeof data);
    cr_assert_gt(total / pieces, 250);
    OK(close_stream(b));
}

Test(network, a_write_waits_for_a_reader_and_a_cancelled_one_resets_the_connection)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.buffer_bytes = 4}));
    memory_pair(&a, &b);
    gyre_result written = RUN_WITH(deadline_in(GYRE_SECOND), gyre_write, a, "too long", 8);
    IS(written.status, -ETIMEDOUT);
    IS(written.count, 4);
    close_stream(a);
    expect_text(b, "too ");
    expect_reset(b);
    close_stream(b);
}

Test(network, a_stall_can_last_for_ever_and_a_reset_reaches_both_ends)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.stall_chance = 1, .stall_ns = UINT64_MAX}));
    memory_pair(&a, &b);
    OK(RUN(gyre_write, a, "held", 4).status);
    IS(RUN_WITH(deadline_in(60 * GYRE_SECOND), gyre_read, b).status, -ETIMEDOUT);
    close_both();

    OK(gyre_network_configure(network, &(gyre_network_options){.reset_chance = 1}));
    memory_pair(&a, &b);
    OK(RUN(gyre_write, a, "lost", 4).status);
    expect_reset(a);
    expect_reset(b);
    IS(RUN(gyre_write, b, "late", 4).status, -ECONNRESET);
    close_both();
}

Test(network, an_abort_fails_the_waiting_write_of_the_peer)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.latency_ns = GYRE_SECOND, .buffer_bytes = 4}));
    memory_pair(&a, &b);
    OK(gyre_stream_abort(b));
    IS(RUN(gyre_write, a, "too long", 8).status, -ECONNRESET);
    TOOK_SECONDS(3);
    close_both();
}

Test(network, a_write_to_a_closed_peer_is_answered_with_a_reset)
{
    memory_pair(&a, &b);
    OK(close_stream(b));
    OK(RUN(gyre_write, a, "lost", 4).status);
    IS(RUN(gyre_write, a, "more", 4).status, -ECONNRESET);
    close_stream(a);
}

static size_t echoed_bytes;

static void echo(void *stream)
{
    gyre_result in;
    for (; (in = gyre_await(gyre_read, stream)).count > 0; echoed_bytes += in.count) {
        expect_pattern(in.data, in.count, echoed_bytes);
        OK(gyre_await(gyre_write, stream, in.data, in.count).status);
    }
    OK(in.status);
    OK(gyre_await_close(gyre_stream_close, stream).status);
}

Test(network, write_then_close_delivers_everything_to_a_peer_that_echoes)
{
    static char data[2 << 20];
    static const gyre_network_options conditions[] = {
        {0},
        {.latency_ns = 100 * GYRE_MILLISECOND},
        {.jitter_ns = GYRE_SECOND, .piece_bytes = 5000, .stall_chance = 0.1, .stall_ns = GYRE_SECOND},
    };
    fill_pattern(data, sizeof data, 0);
    for (size_t i = 0; i < sizeof conditions / sizeof *conditions; i++) {
        OK(gyre_network_configure(network, &conditions[i]));
        for (size_t size = 2; size <= sizeof data; size *= 16) {
            memory_pair(&a, &b);
            echoed_bytes = 0;
            OK(gyre_fiber_spawn(loop, echo, b, NULL, NULL, NULL));
            OK(gyre_write(a, data, size, NULL, NULL, NULL));
            OK(close_stream(a));
            OK(gyre_loop_run(loop));
            IS(echoed_bytes, size);
        }
    }
}

Test(network, a_close_waits_a_round_trip_and_20_ms_for_a_silent_peer)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.latency_ns = GYRE_SECOND}));
    memory_pair(&a, &b);
    TOOK_SECONDS(2);
    OK(gyre_write(a, "bye", 3, NULL, NULL, NULL));
    OK(close_stream(a));
    TOOK(2020 * GYRE_MILLISECOND, 2 * GYRE_MILLISECOND);
    expect_text(b, "bye");
    expect_end(b);
    OK(close_stream(b));
    TOOK_SECONDS(0);
}

Test(network, a_close_reports_bytes_that_never_arrive)
{
    OK(gyre_network_configure(network, &(gyre_network_options){.stall_chance = 1, .stall_ns = UINT64_MAX}));
    memory_pair(&a, &b);
    OK(gyre_write(a, "held", 4, NULL, NULL, NULL));
    IS(close_stream(a), -ETIMEDOUT);
    TOOK_SECONDS(30);
    close_stream(b);

    OK(gyre_network_configure(network, &(gyre_network_options){.latency_ns = GYRE_SECOND, .reset_chance = 1}));
    memory_pair(&a, &b);
    OK(gyre_write(a, "lost", 4, NULL, NULL, NULL));
    IS(close_stream(a), -ECONNRESET);
    close_stream(b);
}

Test(network, an_abort_ends_the_wait_of_a_close)
{
    outcome closed = {0};
    OK(gyre_network_configure(network, &(gyre_network_options){.stall_chance = 1, .stall_ns = UINT64_MAX}));
    memory_pair(&a, &b);
    OK(RUN(gyre_write, a, "held", 4).status);
    OK(gyre_stream_close(a, record, &closed));
    OK(RUN(gyre_sleep, loop, GYRE_SECOND).status);
    OK(gyre_stream_abort(a));
    wait_for(&closed);
    TOOK_SECONDS(1);
    close_stream(b);
}

Test(network, a_port_has_one_listener_and_refuses_once_that_has_stopped)
{
    gyre_listener *second = NULL;
    IS(gyre_network_listen(network, PORT, &second), -EADDRINUSE);
    IS(gyre_network_listen(network, 0, &second), -EINVAL);
    IS(gyre_network_configure(network, &(gyre_network_options){.reset_chance = 5}), -EINVAL);
    IS(gyre_listener_fd(listener), -EOPNOTSUPP);
    IS(RUN(gyre_network_dial, network, "", PORT + 1).status, -ECONNREFUSED);
    a = dial_in_memory();
    OK(gyre_listener_stop(listener));
    IS(RUN(gyre_network_dial, network, "", PORT).status, -ECONNREFUSED);
    b = RUN(gyre_accept, listener).stream;
    IS(RUN(gyre_accept, listener).status, -ESHUTDOWN);
    close_both();
}

Test(network, connections_outlive_it_and_those_not_accepted_are_reset)
{
    memory_pair(&a, &b);
    gyre_stream *unaccepted = dial_in_memory();
    OK(gyre_network_destroy(network));
    IS(gyre_network_dial(network, "", PORT, NULL, NULL, NULL), -EBADF);
    OK(gyre_listener_close(listener, NULL, NULL));
    network = NULL;
    listener = NULL;
    expect_reset(unaccepted);
    close_stream(unaccepted);
    OK(RUN(gyre_write, a, "still", 5).status);
    expect_text(b, "still");
    close_both();
}

static uint64_t start_ns, history;

static void echo_with_a_record(void *stream)
{
    for (gyre_result in = {.count = 1}; in.count > 0;) {
        in = gyre_await(gyre_read, stream);
        history = (history * 31 + gyre_now_ns() - start_ns) * 31 + in.count + in.status;
        if (gyre_await(gyre_write, stream, in.data, in.count).status < 0)
            break;
    }
    gyre_stream_close(stream, NULL, NULL);
}

static void on_stream(void *deadline, const gyre_result *result)
{
    OK(result->status);
    OK(gyre_write(result->stream, "the quick brown fox", 19, NULL, NULL, NULL));
    OK(gyre_fiber_spawn(gyre_stream_loop(result->stream), echo_with_a_record, result->stream, deadline, NULL, NULL));
}

/* It leaves everything for the loop to close. @return A hash of when each read ended, and how. */
static uint64_t run_with_seed(uint64_t seed)
{
    gyre_loop *own = NULL;
    gyre_network *flaky = NULL;
    gyre_cancel *deadline = NULL;
    OK(gyre_loop_create(&(gyre_loop_options){.virtual_time = true}, &own));
    OK(gyre_network_create(own, seed,
                           &(gyre_network_options){.jitter_ns = 50 * GYRE_MILLISECOND,
                                                   .piece_bytes = 7,
                                                   .stall_chance = 0.01,
                                                   .stall_ns = GYRE_SECOND,
                                                   .reset_chance = 0.002},
                           &flaky));
    OK(gyre_cancel_create(own, NULL, &deadline));
    OK(gyre_cancel_after(deadline, 5 * GYRE_SECOND));
    start_ns = gyre_now_ns();
    history = 0;
    for (uint16_t port = 1; port <= 5; port++) {
        gyre_listener *server = NULL;
        OK(gyre_network_listen(flaky, port, &server));
        OK(gyre_accept(server, NULL, on_stream, deadline));
        OK(gyre_network_dial(flaky, "", port, NULL, on_stream, deadline));
    }
    OK(gyre_loop_run(own));
    OK(gyre_network_dial(flaky, "", 1, NULL, NULL, NULL));
    OK(gyre_loop_run(own));
    OK(gyre_loop_destroy(own));
    return history;
}

Test(seeds, the_same_seed_gives_the_same_run_and_another_gives_another, .timeout = 120)
{
    uint64_t previous = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        uint64_t first = run_with_seed(seed);
        cr_assert_eq(run_with_seed(seed), first);
        cr_assert_neq(first, previous);
        previous = first;
    }
}
