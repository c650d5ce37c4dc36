/* HTTP/2, against a server whose every frame the test chooses. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

TestSuite(client_h2, .init = script_begin_with_http2, .fini = script_end, .timeout = 120);

enum {
    DATA,
    HEADERS,
    RST_STREAM = 3,
    SETTINGS,
    GOAWAY = 7,
    WINDOW_UPDATE
};
enum {
    END_STREAM = 1,
    END_HEADERS = 4
};

#define POST .method = "POST", .body = "data", .body_bytes = 4, .protocol = GYRE_HTTP_2
#define SEND(peer, type, flags, id, text) send_frame(peer, type, flags, id, text, sizeof(text) - 1)

static void send_frame(gyre_stream *peer, uint8_t type, uint8_t flags, uint8_t id, const char *payload, size_t size)
{
    uint8_t head[9] = {0, (uint8_t)(size >> 8), (uint8_t)size, type, flags, [8] = id};
    OK(gyre_write(peer, head, sizeof head, NULL, NULL, NULL));
    OK(RUN(gyre_write, peer, payload, size).status);
}

static char last_payload[16]; /* The start of the last frame that was heard. */

/* Skips frames up to one of this type on a stream. @return That stream. */
static uint8_t hear_frame(gyre_stream *peer, uint8_t type)
{
    for (;;) {
        gyre_result in = RUN(gyre_read_at_least, peer, 9);
        IS(in.count >= 9, true);
        uint8_t head[9];
        memcpy(head, in.data, sizeof head);
        size_t size = sizeof head + (size_t)(head[1] << 8 | head[2]);
        OK(gyre_stream_unread(peer, in.count));
        in = RUN(gyre_read_at_least, peer, size);
        snprintf(last_payload, sizeof last_payload, "%.*s", (int)(size - sizeof head), (char *)in.data + sizeof head);
        OK(gyre_stream_unread(peer, in.count - size));
        if (head[3] == type && head[8] != 0)
            return head[8];
    }
}

static gyre_stream *greet(void)
{
    gyre_stream *peer = pick_up();
    expect_text(peer, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    SEND(peer, SETTINGS, 0, 0, "");
    SEND(peer, SETTINGS, 1, 0, "");
    return peer;
}

static void answer(gyre_stream *peer, uint8_t id)
{
    SEND(peer, HEADERS, END_HEADERS, id, "\x88");
    SEND(peer, DATA, END_STREAM, id, "fine");
}

Test(client_h2, requests_share_a_connection_and_a_cancel_resets_only_its_stream)
{
    outcome pending[3] = {0};
    gyre_cancel *cancel = new_token();
    for (int i = 0; i < 3; i++)
        start(&pending[i], (gyre_http_call){.protocol = GYRE_HTTP_2}, i == 1 ? cancel : NULL);
    gyre_stream *peer = greet();
    for (int id = 1; id <= 5; id += 2)
        IS(hear_frame(peer, HEADERS), id);
    OK(gyre_cancel_fire(cancel));
    IS(wait_for(&pending[1]).status, -ECANCELED);
    IS(hear_frame(peer, RST_STREAM), 3);
    for (int i = 2; i >= 0; i -= 2) {
        answer(peer, (uint8_t)(2 * i + 1));
        ANSWERS(wait_for(&pending[i]), 200, "fine");
    }
    expect_no_connection();
    OK(gyre_loop_run(loop));
}

Test(client_h2, a_fetch_that_skips_the_body_ends_with_the_head_and_resets_its_stream)
{
    outcome pending = {0};
    START(&pending, .protocol = GYRE_HTTP_2, .skip_body = true);
    gyre_stream *peer = greet();
    SEND(peer, HEADERS, END_HEADERS, hear_frame(peer, HEADERS), "\x88");
    ANSWERS(wait_for(&pending), 200, "");
    IS(hear_frame(peer, RST_STREAM), 1);
}

Test(client_h2, blanks_around_the_value_of_a_header_or_trailer_are_dropped)
{
    outcome pending = {0};
    START(&pending, .protocol = GYRE_HTTP_2);
    gyre_stream *peer = greet();
    SEND(peer, HEADERS, END_HEADERS, hear_frame(peer, HEADERS), "\x88\0\1x\6 a; b ");
    SEND(peer, DATA, 0, 1, "fine");
    SEND(peer, HEADERS, END_HEADERS | END_STREAM, 1, "\0\1y\3\tc\t");
    gyre_result result = wait_for(&pending);
    OK(result.status);
    const gyre_http_response *response = result.data;
    cr_assert_str_eq(gyre_http_response_header(response, "x"), "a; b");
    cr_assert_str_eq(response->trailers[0].value, "c");
    ANSWERS(result, 200, "fine");

    START(&pending, .protocol = GYRE_HTTP_2);
    SEND(peer, HEADERS, END_HEADERS | END_STREAM, hear_frame(peer, HEADERS), "\x88\0\1x\6a\r\ny:b");
    IS(wait_for(&pending).status, -EBADMSG);
}

Test(client_h2, after_goaway_only_the_requests_that_it_leaves_out_are_sent_again)
{
    outcome pending[3] = {0};
    for (int i = 0; i < 3; i++)
        START(&pending[i], POST);
    gyre_stream *peer = greet();
    while (hear_frame(peer, DATA) != 5)
        continue;
    SEND(peer, GOAWAY, 0, 0, "\0\0\0\3\0\0\0\0");
    gyre_stream *second = greet();
    answer(second, hear_frame(second, DATA));
    ANSWERS(wait_for(&pending[2]), 200, "fine");
    answer(peer, 1);
    hang_up(peer);
    ANSWERS(wait_for(&pending[0]), 200, "fine");
    FAILS(wait_for(&pending[1]), -ECONNRESET, "ended before");
}

Test(client_h2, a_refused_stream_is_sent_again_a_few_times_and_another_reset_is_not)
{
    outcome pending = {0};
    START(&pending, POST);
    gyre_stream *peer = greet();
    SEND(peer, RST_STREAM, 0, hear_frame(peer, DATA), "\0\0\0\7");
    SEND(peer, RST_STREAM, 0, hear_frame(peer, DATA), "\0\0\0\2");
    FAILS(wait_for(&pending), -ECONNRESET, "reset the stream");
    START(&pending, POST);
    for (int i = 0; i < 9; i++)
        SEND(peer, RST_STREAM, 0, hear_frame(peer, DATA), "\0\0\0\7");
    FAILS(wait_for(&pending), -ECONNREFUSED, "without processing");
}

Test(client_h2, a_refused_request_sends_its_streamed_body_again_from_the_start)
{
    gyre_stream *stream = OPEN(.method = "POST", .body_bytes = 4, .protocol = GYRE_HTTP_2), *peer = greet();
    say(stream, "ab");
    IS(hear_frame(peer, DATA), 1);
    SEND(peer, RST_STREAM, 0, 1, "\0\0\0\7");
    IS(hear_frame(peer, DATA), 3);
    SAME(last_payload, "ab");
    say(stream, "cd");
    IS(hear_frame(peer, DATA), 3);
    SAME(last_payload, "cd");
    SEND(peer, GOAWAY, 0, 0, "\0\0\0\1\0\0\0\0");
    peer = greet();
    IS(hear_frame(peer, DATA), 1);
    SAME(last_payload, "abcd");
    answer(peer, hear_frame(peer, DATA));
    SAME(last_payload, "");
    expect_text(stream, "fine");
    OK(close_stream(stream));
}

Test(client_h2, a_goaway_that_leaves_nothing_out_does_not_excuse_a_refusal)
{
    outcome pending = {0};
    START(&pending, POST);
    for (int i = 0; i < 9; i++) {
        gyre_stream *peer = greet();
        uint8_t id = hear_frame(peer, DATA);
        SEND(peer, GOAWAY, 0, 0, "\x7f\xff\xff\xff\0\0\0\0");
        SEND(peer, RST_STREAM, 0, id, "\0\0\0\7");
    }
    FAILS(wait_for(&pending), -ECONNREFUSED, "without processing");
}

Test(client_h2, a_body_that_is_short_or_reset_without_error_is_no_success)
{
    outcome pending = {0};
    START(&pending, POST);
    gyre_stream *peer = greet();
    SEND(peer, HEADERS, END_HEADERS, hear_frame(peer, DATA), "\x88");
    SEND(peer, DATA, 0, 1, "half");
    SEND(peer, RST_STREAM, 0, 1, "\0\0\0\0");
    FAILS(wait_for(&pending), -ECONNRESET, "reset the stream");
    /* This case comes last, since newer releases of nghttp2 end the whole connection for it. */
    START(&pending, POST);
    SEND(peer, HEADERS, END_HEADERS, hear_frame(peer, DATA),
         "\x88\x0f\x0d\x01"
         "5");
    SEND(peer, DATA, END_STREAM, 3, "half");
    FAILS(wait_for(&pending), -EBADMSG, "HTTP/2");
}

Test(client_h2, an_unread_stream_gets_no_more_window_and_delays_no_other)
{
    static char block[16384];
    gyre_stream *stream = OPEN(.protocol = GYRE_HTTP_2), *peer = greet();
    SEND(peer, HEADERS, END_HEADERS, hear_frame(peer, HEADERS), "\x88");
    for (int i = 0; i < 64; i++)
        send_frame(peer, DATA, 0, 1, block, sizeof block);
    outcome pending = {0};
    START(&pending, .protocol = GYRE_HTTP_2);
    answer(peer, hear_frame(peer, HEADERS));
    ANSWERS(wait_for(&pending), 200, "fine");
    IS(RUN_WITH(deadline_in(30 * GYRE_MILLISECOND), gyre_read, peer).status, -ETIMEDOUT);
    for (size_t size = 0; size < 64 * sizeof block;)
        size += RUN(gyre_read, stream).count;
    IS(hear_frame(peer, WINDOW_UPDATE), 1);
    SEND(peer, HEADERS, END_HEADERS | END_STREAM, 1, "\0\1a\1b");
    expect_end(stream);
    SAME(head_of(stream)->trailers[0].value, "b");
    OK(close_stream(stream));
}

Test(client_h2, a_post_avoids_a_connection_whose_close_the_loop_has_not_seen)
{
    for (int i = 0; i < 2; i++) {
        outcome pending = {0};
        START(&pending, POST);
        gyre_stream *peer = greet();
        answer(peer, hear_frame(peer, DATA));
        ANSWERS(wait_for(&pending), 200, "fine");
        OK(shutdown(gyre_stream_fd(peer), SHUT_RDWR));
        usleep(20000);
    }
}

Test(client_h2, a_server_that_speaks_only_1_1_is_an_error)
{
    outcome pending = {0};
    START(&pending, POST);
    say(pick_up(), "HTTP/1.1 400 Bad Request\r\n\r\n");
    FAILS(wait_for(&pending), -EBADMSG, "HTTP/2");
}
