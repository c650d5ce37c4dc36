/* The send queue, which holds what waits for a message that is being compressed. */
#include "config.h"
#include "peer.h"

#include <stdlib.h>

PEER_SUITE(queue);

enum {
    MIB = 1 << 20,
    BURST = 5000,
};

static char zeros[MIB];
static uintptr_t sent, called_back;

static void connect_deflating(bool is_client)
{
#ifndef HAVE_ZLIB
    cr_skip_test("the library was built without zlib");
#endif
    connect_pair((gyre_websocket_handshake){.is_client = is_client, .deflate_bits = 15},
                 (gyre_websocket_options){.message_limit_bytes = 64 << 20});
}

static char *make_noise(size_t size, unsigned values)
{
    char *noise = malloc(size);
    uint64_t seed = 1;
    for (size_t i = 0; i < size; i++)
        noise[i] = (char)random_below(&seed, values);
    return noise;
}

static void on_sent(void *number, const gyre_result *result)
{
    (void)result;
    IS((uintptr_t)number, called_back++);
}

static void send_numbers(size_t count)
{
    for (; count > 0; count--, sent++)
        OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, &sent, sizeof sent, NULL, on_sent, (void *)sent));
}

/* Runs one turn. @return By how many bytes the socket's output shrank. */
static int64_t run_turn(void)
{
    uint64_t before = gyre_websocket_queued_bytes(ws);
    gyre_loop_run_once(loop, GYRE_MILLISECOND);
    return (int64_t)(before - gyre_websocket_queued_bytes(ws));
}

/* Queues a burst behind a compressed message, and returns after the turn that has written that message. */
static void start_burst(bool is_client)
{
    connect_deflating(is_client);
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, zeros, sizeof zeros, NULL, NULL, NULL));
    send_numbers(BURST);
    while (run_turn() == 0) {
    }
}

static void expect_numbers(void)
{
    IS(next_frame(peer).first_byte, BINARY | DEFLATED);
    for (uintptr_t i = 0; i < sent; i++)
        expect_frame(peer, BINARY, &i, sizeof i);
    RUN_UNTIL(called_back == sent);
}

Test(queue, a_burst_is_written_over_many_turns_and_a_pong_goes_ahead_of_it)
{
    start_burst(false);
    IS(gyre_websocket_queued_bytes(ws) > BURST * 32, true);
    SEND(PING, "soon");
    IS(next_frame(peer).first_byte, BINARY | DEFLATED);
    uintptr_t pong_place = BURST;
    for (uintptr_t i = 0; i <= BURST; i++) {
        frame got = next_frame(peer);
        if (got.first_byte == PONG)
            pong_place = i;
        else
            OK(memcmp(got.data, &(uintptr_t){i - (i > pong_place)}, sizeof i));
    }
    IS(pong_place < BURST, true);
}

Test(queue, a_sender_that_never_pauses_lets_it_empty_and_is_called_back_in_order)
{
    start_burst(true);
    for (int turn = 0; turn < 40; turn++) {
        send_numbers(600);
        run_turn();
    }
    IS(gyre_websocket_queued_bytes(ws) < BURST * 32, true);
    expect_numbers();
}

Test(queue, the_answer_to_a_close_frame_follows_a_burst)
{
    start_burst(false);
    send_close(1000, "");
    expect_numbers();
    expect_close(peer, 1000);
    expect_end(peer);
}

Test(queue, an_abort_during_a_burst_calls_every_send_back)
{
    start_burst(false);
    OK(gyre_websocket_abort(ws));
    IS(close_socket(), -ECONNABORTED);
    RUN_UNTIL(called_back == sent);
}

Test(queue, a_loop_that_ends_during_a_burst_calls_every_send_back)
{
    start_burst(false);
    OK(gyre_websocket_close(ws, NULL, NULL));
    ws = NULL;
    close_peer();
    OK(gyre_loop_destroy(loop));
    OK(gyre_loop_create(NULL, &loop));
    IS(called_back, sent);
}

Test(queue, a_cancelled_send_reports_that_and_is_still_delivered)
{
    connect_deflating(false);
    gyre_cancel *token = new_token();
    outcome done = {0};
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, zeros, sizeof zeros, token, record, &done));
    gyre_cancel_fire(token);
    IS(wait_for(&done).status, -ECANCELED);
    IS(next_frame(peer).first_byte, BINARY | DEFLATED);
}

static void send_number(void *arg, const gyre_result *result)
{
    (void)arg, (void)result;
    send_numbers(1);
}

/* The test's own drain ends with the first send's, and calls back just before it. */
Test(queue, a_send_with_nothing_to_wait_for_does_not_overtake_one_that_has_just_drained)
{
    gyre_stream *own = NULL;
    stream_pair(&own, &peer);
    OK(gyre_websocket_adopt(own, &(gyre_websocket_handshake){0}, NULL, &ws));
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, zeros, sizeof zeros, NULL, NULL, NULL));
    OK(gyre_drain(own, 256 << 10, NULL, send_number, NULL));
    send_numbers(1);
    expect_frame(peer, BINARY, zeros, sizeof zeros);
    RUN_UNTIL(called_back == 2);
}

/* The peer pings while the frame is partly written. @return The frame. */
static frame send_large(const char *data, size_t size)
{
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, data, size, NULL, NULL, NULL));
    while (run_turn() == 0) {
    }
    IS(stats().buffer_bytes < MIB, true);
    SEND(PING, "");
    return next_frame(peer);
}

Test(queue, a_large_message_is_not_copied_into_the_stream)
{
    size_t size = 33 << 20;
    char *noise = make_noise(size, 256), *letters = make_noise(size / 4, 128);
    for (int is_client = 0; is_client < 2; is_client++) {
        connect_deflating(is_client);
        frame got = send_large(noise, size);
        IS(got.first_byte == BINARY && got.masked == is_client && got.size == size, true);
        OK(memcmp(got.data, noise, size));
        EXPECT(PONG, "");

        got = send_large(letters, size / 4);
        IS(got.first_byte == (BINARY | DEFLATED) && got.masked == is_client, true);
        send_frame(got.first_byte, got.data, got.size);
        EXPECT(PONG, "");
        const gyre_message *message = RUN(gyre_websocket_receive, ws).data;
        IS(message->size, size / 4);
        OK(memcmp(message->data, letters, size / 4));
    }
    free(noise);
    free(letters);
}

Test(queue, a_message_whose_first_mebibyte_does_not_shrink_is_sent_as_it_is)
{
    connect_deflating(false);
    char *data = make_noise(2 * sizeof zeros, 256);
    memset(data + MIB, 0, MIB);
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, data, 2 * sizeof zeros, NULL, NULL, NULL));
    expect_frame(peer, BINARY, data, 2 * sizeof zeros);
    free(data);
}
