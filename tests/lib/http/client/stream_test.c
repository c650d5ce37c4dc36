/* A request as a stream, over HTTP/1.1. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

CLIENT_SUITE(streaming);

#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
#define UPLOAD .method = "POST", .body_bytes = GYRE_HTTP_UNKNOWN_SIZE

Test(streaming, both_bodies_move_at_once_and_end_in_trailers)
{
    gyre_stream *stream = OPEN(UPLOAD);
    gyre_stream *peer = pick_up();
    cr_assert_not_null(strstr(hear_request(peer), "Transfer-Encoding: chunked"));
    say(peer, CHUNKED);
    const gyre_http_response *response = head_of(stream);
    for (int i = 0; i < 3; i++) {
        say(stream, "ping");
        expect_text(peer, "4\r\nping\r\n");
        say(peer, "4\r\npong\r\n");
        expect_text(stream, "pong");
    }
    IS(gyre_http_stream_add_trailer(stream, "Sum", "1\r\nA: b"), -EINVAL);
    IS(gyre_http_stream_add_trailer(stream, "Content-Length", "1"), -EINVAL);
    OK(gyre_http_stream_add_trailer(stream, "Sum", "12"));
    OK(RUN(gyre_shutdown, stream).status);
    IS(gyre_http_stream_add_trailer(stream, "Late", "1"), -EALREADY);
    expect_text(peer, "0\r\nSum: 12\r\n\r\n");
    say(peer, "0\r\nResu");
    settle();
    say(peer, "lt: good\r\nno field\r\n\r\n");
    expect_end(stream);
    IS(response->trailer_count, 1);
    SAME(response->trailers[0].name, "Result");
    SAME(response->trailers[0].value, "good");
    OK(close_stream(stream));
    stream = OPEN(0);
    answer_with(peer, FINE);
    OK(RUN(gyre_read_at_least, stream, 4).status);
    OK(close_stream(stream));
}

Test(streaming, a_body_that_is_not_read_holds_the_server_back)
{
    static char body[80 << 20];
    fill_pattern(body, sizeof body, 0);
    gyre_stream *stream = OPEN(0);
    gyre_stream *peer = answer_with(pick_up(), url("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", sizeof body));
    outcome written = {0};
    OK(gyre_write(peer, body, sizeof body, NULL, record, &written));
    for (int i = 0; i < 200; i++)
        settle();
    IS(written.calls, 0);
    IS(RUN(gyre_read_at_least, stream, 500000).count >= 500000, true);
    uint64_t rest = 0;
    OK(read_to_end(stream, &rest));
    IS(rest > sizeof body - (2 << 20), true);
    OK(wait_for(&written).status);
    OK(close_stream(stream));
}

Test(streaming, a_file_and_another_stream_can_be_the_body)
{
    write_pattern_file("large", FILE_BYTES);
    gyre_stream *stream = OPEN(.method = "PUT", .body_bytes = FILE_BYTES + 4), *source = NULL, *sink = NULL;
    gyre_result file = RUN(gyre_file_open, loop, NULL, "large", NULL);
    OK(gyre_write_file(stream, file.file, 0, FILE_BYTES, NULL, NULL, NULL));
    stream_pair(&source, &sink);
    say(sink, "more");
    OK(close_stream(sink));
    outcome piped = {0};
    OK(gyre_pipe(source, stream, NULL, record, &piped));
    gyre_stream *peer = pick_up();
    cr_assert_not_null(strstr(hear_request(peer), "Content-Length: 3000005"));
    expect_pattern_from(peer, FILE_BYTES, 0);
    expect_text(peer, "more");
    OK(wait_for(&piped).status);
    say(peer, FINE);
    expect_text(stream, "fine");
    gyre_result_release(&file);
    OK(close_stream(source));
    OK(close_stream(stream));
}

Test(streaming, a_cut_response_gives_its_bytes_and_then_an_error)
{
    for (const char *const *text = ARGS(CHUNKED "4\r\nhalf\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhalf");
         *text; text++) {
        gyre_stream *stream = OPEN(0);
        hang_up(answer_with(pick_up(), *text));
        expect_text(stream, "half");
        expect_reset(stream);
        OK(close_stream(stream));
    }
}

static gyre_stream *upload_half(gyre_stream *stream, const char *seen)
{
    gyre_stream *peer = pick_up();
    hear_request(peer);
    say(stream, "half");
    expect_text(peer, seen);
    return peer;
}

Test(streaming, an_unfinished_request_is_a_reset_for_the_server)
{
    gyre_stream *stream = OPEN(UPLOAD);
    gyre_stream *peer = upload_half(stream, "4\r\nhalf\r\n");
    IS(close_stream(stream), -ECONNABORTED);
    expect_reset(peer);

    peer = upload_half(stream = OPEN(.method = "PUT", .body_bytes = 5), "half");
    IS(RUN(gyre_shutdown, stream).status, -ENODATA);
    FAILS(RUN(gyre_http_stream_head, stream), -ENODATA, "size");
    expect_reset(peer);
    close_stream(stream);

    peer = upload_half(stream = OPEN(.method = "PUT", .body_bytes = 5), "half");
    IS(RUN(gyre_write, stream, "12", 2).status, -EMSGSIZE);
    expect_reset(peer);
    close_stream(stream);
}

Test(streaming, a_refusal_fails_the_writes_and_can_still_be_read)
{
    gyre_stream *stream = OPEN(UPLOAD);
    say(upload_half(stream, "4\r\nhalf\r\n"), "HTTP/1.1 413 Too Much\r\nContent-Length: 2\r\n\r\nno");
    IS(head_of(stream)->status, 413);
    IS(RUN(gyre_write, stream, "more", 4).status, -EPIPE);
    expect_text(stream, "no");
    expect_end(stream);
    close_stream(stream);
}

Test(streaming, a_short_body_is_sent_again_from_its_start)
{
    gyre_stream *stream = OPEN(0);
    gyre_stream *peer = answer_with(pick_up(), FINE);
    expect_text(stream, "fine");
    OK(close_stream(stream));
    for (int ended = 0; ended < 2; ended++) {
        stream = OPEN(.method = "PUT", .body_bytes = GYRE_HTTP_UNKNOWN_SIZE);
        OK(gyre_http_stream_add_trailer(stream, "Sum", "1"));
        say(stream, "a");
        say(stream, "bcd");
        if (ended)
            OK(RUN(gyre_shutdown, stream).status);
        hang_up(peer);
        hear_request(peer = pick_up());
        expect_text(peer, "4\r\nabcd\r\n");
        OK(RUN(gyre_shutdown, stream).status);
        expect_text(peer, "0\r\nSum: 1\r\n\r\n");
        say(peer, FINE);
        expect_text(stream, "fine");
        OK(close_stream(stream));
    }
}

Test(streaming, a_body_that_is_too_long_to_keep_is_not_sent_again)
{
    static char block[(64 << 10) + 1];
    gyre_stream *stream = OPEN(0);
    gyre_stream *peer = answer_with(pick_up(), FINE);
    expect_text(stream, "fine");
    OK(close_stream(stream));
    stream = OPEN(.method = "PUT", .body_bytes = 2 * sizeof block);
    OK(RUN(gyre_write, stream, block, sizeof block).status);
    hang_up(peer);
    FAILS(RUN(gyre_http_stream_head, stream), -ECONNRESET, "without an answer");
    expect_no_connection();
    close_stream(stream);
}

Test(streaming, a_wait_for_the_head_can_be_cancelled_and_silence_times_out)
{
    use_client((gyre_http_client_options){.timeout_ns = 50 * GYRE_MILLISECOND});
    gyre_stream *stream = OPEN(0);
    gyre_cancel *cancel = new_token();
    outcome head = {0};
    OK(gyre_http_stream_head(stream, cancel, record, &head));
    IS(gyre_http_stream_head(stream, NULL, record, &head), -EBUSY);
    OK(gyre_cancel_fire(cancel));
    IS(wait_for(&head).status, -ECANCELED);
    IS(RUN(gyre_read, stream).status, -ETIMEDOUT);
    IS(close_stream(stream), -ETIMEDOUT);
}

Test(streaming, an_upgrade_yields_the_connection_with_what_followed_the_head)
{
    outcome pending = {0};
    START(&pending, .upgrade = "websocket");
    gyre_stream *peer = pick_up();
    cr_assert_not_null(strstr(hear_request(peer), "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"));
    say(peer, "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\nfirst");
    gyre_result result = wait_for(&pending);
    OK(result.status);
    gyre_stream *stream = ((gyre_http_response *)result.data)->stream;
    expect_text(stream, "first");
    say(stream, "second");
    expect_text(peer, "second");
    ANSWERS(result, 101, "");
    expect_end(peer);
    START(&pending, .upgrade = "websocket");
    answer_with(pick_up(), FINE);
    ANSWERS(wait_for(&pending), 200, "fine");
}
