/* RFC 6455's sections 5, 6 and 8: framing, fragments, control frames and UTF-8. */
#include "peer.h"

#include <stdlib.h>

PEER_SUITE(frames);

static const gyre_websocket_handshake as_client = {.is_client = true};

Test(frames, the_examples_of_the_rfc_are_understood)
{
    connect_server_pair();
    SEND_RAW("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    expect_message("Hello");
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, "Hello", 5, NULL, NULL, NULL));
    expect_text(peer, "\x81\x05Hello");

    connect_pair(as_client, (gyre_websocket_options){0});
    SEND_RAW("\x81\x05Hello\x01\x03Hel\x80\x02lo\x89\x05Hello");
    expect_message("Hello");
    expect_message("Hello");
    EXPECT(PONG, "Hello");
}

Test(frames, every_form_of_length_is_echoed_by_both_sides)
{
    static const size_t sizes[] = {0, 1, 15, 16, 17, 125, 126, 127, 4096, 4097, 65535, 65536, 65537, 3000001};
    char *data = malloc(3000001);
    for (int is_client = 0; is_client < 2; is_client++) {
        connect_pair((gyre_websocket_handshake){.is_client = is_client}, (gyre_websocket_options){0});
        start_echo(ws, NULL);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            fill_pattern(data, sizes[i], i);
            send_frame(BINARY, data, sizes[i]);
            expect_frame(peer, BINARY, data, sizes[i]);
        }
    }
    free(data);
}

Test(frames, a_client_masks_each_frame_with_a_new_key)
{
    connect_pair(as_client, (gyre_websocket_options){0});
    uint32_t last = 0;
    for (int i = 0; i < 200; i++) {
        OK(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, "abc", 3, NULL, NULL, NULL));
        frame got = next_frame(peer);
        IS(got.masked && got.mask != last, true);
        SAME(got.data, "abc");
        last = got.mask;
    }
}

Test(frames, the_wrong_kind_of_masking_fails_either_side)
{
    connect_server_pair();
    SEND_RAW("\x81\x02hi");
    expect_failure(-EPROTO, 1002);
    connect_pair(as_client, (gyre_websocket_options){0});
    SEND_RAW("\x81\x82\0\0\0\0hi");
    expect_failure(-EPROTO, 1002);
}

Test(frames, reserved_bits_and_opcodes_fail_the_connection)
{
    for (unsigned first_byte = 0x80; first_byte <= 0xff; first_byte++) {
        unsigned opcode = first_byte & 15;
        if (first_byte < 0x90 ? (opcode & 7) <= 2 : opcode != 1 && opcode != 9)
            continue;
        connect_server_pair();
        SEND(first_byte, "");
        expect_failure(-EPROTO, 1002);
    }
}

Test(frames, a_length_must_be_minimal_and_positive)
{
    static const char headers[][14] = {"\x82\xfe\x00\x7d", "\x82\xff\0\0\0\0\0\0\xff\xff", "\x82\xff\x80"};
    for (size_t i = 0; i < 3; i++) {
        connect_server_pair();
        OK(gyre_write(peer, headers[i], 14, NULL, NULL, NULL));
        expect_failure(-EPROTO, 1002);
    }
}

Test(frames, fragments_make_one_message_around_control_frames)
{
    connect_server_pair();
    SEND(FIRST_TEXT, "");
    SEND(MORE, "one ");
    SEND(PING, "now");
    EXPECT(PONG, "now");
    SEND(PONG, "unasked");
    SEND(MORE, "two");
    SEND(LAST, "");
    SEND(FIRST_TEXT, "");
    SEND(LAST, "");
    expect_message("one two");
    expect_message("");
}

Test(frames, fragments_out_of_order_fail_the_connection)
{
    static const unsigned cases[][2] = {{PONG, LAST}, {PONG, MORE}, {FIRST_TEXT, TEXT}, {FIRST_BINARY, FIRST_TEXT}};
    for (size_t i = 0; i < 4; i++) {
        connect_server_pair();
        SEND(cases[i][0], "a");
        SEND(cases[i][1], "b");
        expect_failure(-EPROTO, 1002);
    }
}

Test(frames, a_control_frame_is_whole_and_at_most_125_bytes)
{
    char data[126];
    fill_pattern(data, sizeof data, 0);
    for (unsigned first_byte = CLOSE; first_byte <= PONG; first_byte++) {
        connect_server_pair();
        send_frame(PING, data, 125);
        expect_frame(peer, PONG, data, 125);
        send_frame(first_byte, data, 126);
        expect_failure(-EPROTO, 1002);
        connect_server_pair();
        SEND(first_byte & ~LAST, "");
        expect_failure(-EPROTO, 1002);
    }
}

Test(frames, a_message_before_a_fault_is_still_answered)
{
    connect_server_pair();
    outcome end = {0};
    start_echo(ws, &end);
    SEND(TEXT, "first");
    SEND(0x83, "");
    SEND(PING, "never");
    EXPECT(TEXT, "first");
    expect_close(peer, 1002);
    expect_end(peer);
    close_peer();
    IS(wait_for(&end).status, -EPROTO);
}

static const char *const valid_texts[] = {
    "\x7f",         "\xc2\x80",     "\xdf\xbf",         "\xe0\xa0\x80",     "\xed\x9f\xbf",
    "\xee\x80\x80", "\xef\xbf\xbf", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf", "sixteen bytes of ASCII, then κόσμε",
};

Test(frames, utf8_may_be_split_between_fragments_at_any_byte)
{
    connect_server_pair();
    for (size_t i = 0; i < sizeof valid_texts / sizeof *valid_texts; i++) {
        const char *text = valid_texts[i];
        for (size_t cut = 0, size = strlen(text); cut <= size; cut++) {
            send_frame(FIRST_TEXT, text, cut);
            send_frame(LAST, text + cut, size - cut);
            expect_message(text);
        }
    }
}

static const char *const invalid_texts[] = {
    "\x80",         "\xc0\xaf",         "\xc1\xbf",         "\xc2",         "\xc2\x41",
    "\xe0\x9f\xbf", "\xe2\x82",         "\xed\xa0\x80",     "\xed\xbf\xbf", "\xf0\x8f\xbf\xbf",
    "\xf0\x90\x80", "\xf4\x90\x80\x80", "\xf5\x80\x80\x80", "\xff",         "15 ASCII bytes:\xfe and more",
};

Test(frames, invalid_utf8_is_neither_received_nor_sent)
{
    for (size_t i = 0; i < sizeof invalid_texts / sizeof *invalid_texts; i++) {
        const char *text = invalid_texts[i];
        connect_server_pair();
        IS(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, text, strlen(text), NULL, NULL, NULL), -EILSEQ);
        send_frame(TEXT, text, strlen(text));
        expect_failure(-EILSEQ, 1007);
        connect_server_pair();
        send_frame(FIRST_TEXT, text, 1);
        send_frame(LAST, text + 1, strlen(text) - 1);
        expect_failure(-EILSEQ, 1007);
    }
}

Test(frames, invalid_utf8_fails_before_its_message_ends)
{
    connect_server_pair();
    SEND(FIRST_TEXT, "ok\xf4\x90");
    expect_failure(-EILSEQ, 1007);
}

Test(frames, a_message_past_the_limit_fails_at_its_header)
{
    gyre_websocket_options options = {.message_limit_bytes = 5};
    connect_pair((gyre_websocket_handshake){0}, options);
    SEND(TEXT, "12345");
    expect_message("12345");
    SEND(FIRST_TEXT, "123");
    SEND_RAW("\x80\x83mask");
    expect_failure(-EMSGSIZE, 1009);
    connect_server_pair();
    SEND_RAW("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask");
    expect_failure(-EMSGSIZE, 1009);
}

/* A second receive is refused, and a lent message outlasts the reads that answer pings behind it. */
Test(frames, a_message_is_lent_until_the_next_receive)
{
    connect_server_pair();
    outcome first = {0};
    OK(gyre_websocket_receive(ws, NULL, record, &first));
    IS(gyre_websocket_receive(ws, NULL, record, &first), -EBUSY);
    SEND(TEXT, "kept");
    const gyre_message *message = wait_for(&first).data;
    for (int i = 0; i < 20; i++) {
        SEND(PING, "overwrite");
        EXPECT(PONG, "overwrite");
    }
    SAME(message->data, "kept");
}

Test(frames, a_cancelled_receive_loses_nothing)
{
    connect_server_pair();
    SEND(FIRST_TEXT, "ha");
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_websocket_receive, ws).status, -ETIMEDOUT);
    SEND(LAST, "lf");
    expect_message("half");
}

Test(frames, a_promise_receives_too)
{
    connect_server_pair();
    SEND(TEXT, "promised");
    gyre_promise *promise = gyre_async(loop, gyre_websocket_receive, ws);
    const gyre_message *message = RUN(gyre_promise_wait, promise).data;
    SAME(message->data, "promised");
}

Test(frames, random_fragments_in_random_pieces_arrive_whole)
{
    static char data[3000], wire[8000];
    uint64_t seed = 1;
    connect_server_pair();
    start_echo(ws, NULL);
    for (int round = 0; round < 60; round++) {
        size_t size = random_below(&seed, round % 2 ? 20 : sizeof data), wire_bytes = 0;
        fill_pattern(data, size, round);
        for (size_t done = 0, count = 0, part = 0; count == 0 || done < size; done += part, count++) {
            part = count < 20 ? random_below(&seed, size - done + 1) : size - done;
            unsigned first_byte = (count ? MORE : FIRST_BINARY) | (done + part == size ? LAST : 0);
            wire_bytes += build_frame(wire + wire_bytes, first_byte, data + done, part, true);
            wire_bytes += build_frame(wire + wire_bytes, PONG, "between", random_below(&seed, 8), true);
        }
        for (size_t sent = 0, part = 0; sent < wire_bytes; sent += part) {
            part =
                1 + random_below(&seed, random_below(&seed, 4) ? 1 + (wire_bytes - sent > 3) * 3 : wire_bytes - sent);
            OK(RUN(gyre_write, peer, wire + sent, part).status);
        }
        expect_frame(peer, BINARY, data, size);
    }
}

static char megabyte[1 << 20];

Test(frames, a_socket_that_nobody_receives_from_pushes_back)
{
    connect_server_pair();
    for (int i = 0; i < 15; i++)
        send_frame(BINARY, megabyte, sizeof megabyte);
    IS(RUN_WITH(deadline_in(100 * GYRE_MILLISECOND), gyre_drain, peer, 0).status, -ETIMEDOUT);
    for (int i = 0; i < 15; i++)
        IS(RUN(gyre_websocket_receive, ws).count, sizeof megabyte);
}

Test(frames, sends_wait_for_a_slow_peer_and_are_refused_past_the_limit)
{
    connect_server_pair();
    int status = 0;
    for (int i = 0; i < 60 && status == 0; i++)
        status = RUN_WITH(deadline_in(100 * GYRE_MILLISECOND), gyre_websocket_send, ws, GYRE_MESSAGE_BINARY, megabyte,
                          sizeof megabyte)
                     .status;
    IS(status, -ETIMEDOUT);
    IS(gyre_websocket_queued_bytes(ws) < 2 * sizeof megabyte, true);
    while ((status = gyre_websocket_send(ws, GYRE_MESSAGE_BINARY, megabyte, sizeof megabyte, NULL, NULL, NULL)) == 0)
        IS(gyre_websocket_queued_bytes(ws) < GYRE_WEBSOCKET_QUEUE_LIMIT_BYTES + 2 * sizeof megabyte, true);
    IS(status, -ENOBUFS);
    IS(RUN(gyre_websocket_receive, ws).status, -ENOBUFS);
    IS(read_to_end(peer, &(uint64_t){0}), -ECONNRESET);
}

static size_t received_count, count_at_other;

static void on_other(void *arg, const gyre_result *result)
{
    (void)arg, (void)result;
    count_at_other = received_count;
}

static void on_burst_message(void *arg, const gyre_result *result)
{
    OK(result->status);
    if (++received_count == 1) {
        gyre_op *other = NULL;
        OK(gyre_op_begin(loop, 0, NULL, NULL, on_other, NULL, &other));
        gyre_op_complete(other, (gyre_result){0});
    }
    if (received_count < 500)
        OK(gyre_websocket_receive(ws, NULL, on_burst_message, arg));
}

Test(frames, a_burst_is_received_in_one_go_but_keeps_no_other_callback_waiting_for_long)
{
    connect_server_pair();
    OK(gyre_websocket_receive(ws, NULL, on_burst_message, NULL));
    for (int i = 0; i < 500; i++)
        SEND(TEXT, "");
    RUN_UNTIL(received_count == 500);
    IS(count_at_other, 128);
}

Test(frames, within_a_burst_a_fired_token_refuses_both_calls_and_loses_nothing)
{
    connect_server_pair();
    SEND(TEXT, "first");
    SEND(TEXT, "second");
    expect_message("first");
    gyre_cancel *token = deadline_in(GYRE_SECOND * 100);
    OK(gyre_cancel_fire(token));
    IS(gyre_websocket_receive(ws, token, record, NULL), -ECANCELED);
    IS(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, "no", 2, token, record, NULL), -ECANCELED);
    expect_message("second");
    OK(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, "yes", 3, NULL, NULL, NULL));
    EXPECT(TEXT, "yes");
}

static void receive_until_the_end(void *end, const gyre_result *result)
{
    received_count += result->data != NULL;
    if (result->data)
        OK(gyre_websocket_receive(ws, NULL, receive_until_the_end, end));
    else
        record(end, result);
}

Test(frames, within_a_burst_a_ping_is_answered_and_bad_text_ends_the_input)
{
    outcome end = {0};
    connect_server_pair();
    OK(gyre_websocket_receive(ws, NULL, receive_until_the_end, &end));
    SEND(TEXT, "1");
    SEND(PING, "here");
    SEND(TEXT, "2");
    SEND(BINARY, "3");
    SEND(TEXT, "\xff");
    SEND(TEXT, "too late");
    IS(wait_for(&end).status, -EILSEQ);
    IS(received_count, 3);
    EXPECT(PONG, "here");
    expect_close(peer, GYRE_WEBSOCKET_INVALID_DATA);
}

static void on_sent_in_order(void *expected, const gyre_result *result)
{
    OK(result->status);
    IS(received_count++, (uintptr_t)expected);
}

Test(frames, sends_call_back_in_order)
{
    connect_server_pair();
    SEND(TEXT, "go");
    expect_message("go");
    for (uintptr_t i = 0; i < 5; i++)
        OK(gyre_websocket_send(ws, GYRE_MESSAGE_TEXT, "", 0, NULL, on_sent_in_order, (void *)i));
    RUN_UNTIL(received_count == 5);
}

Test(frames, a_message_that_loses_a_race_is_received_again)
{
    connect_server_pair();
    SEND(TEXT, "one");
    SEND(TEXT, "two");
    lose_race(gyre_async(loop, gyre_websocket_receive, ws));
    lose_race(gyre_async(loop, gyre_websocket_receive, ws));
    expect_message("one");
    lose_race(gyre_async(loop, gyre_websocket_receive, ws));
    SEND(TEXT, "three");
    run_for(GYRE_MILLISECOND);
    expect_message("two");
    expect_message("three");
}

Test(frames, a_loser_that_another_receive_has_followed_does_not_repeat_that_ones_message)
{
    connect_server_pair();
    SEND(TEXT, "one");
    SEND(TEXT, "two");
    SEND(TEXT, "three");
    gyre_promise *stale = settled(gyre_async(loop, gyre_websocket_receive, ws));
    expect_message("two");
    lose_race(stale);
    expect_message("three");
}
