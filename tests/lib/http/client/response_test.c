/* What comes back: framing, odd answers and limits. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

CLIENT_SUITE(response);

#define HEAD "HTTP/1.1 200 OK\r\n"
#define CHUNKED HEAD "Transfer-Encoding: chunked\r\n\r\n"

typedef struct sample {
    const char *text;
    int status;        /* Or an error, */
    const char *words; /* and then part of its cause in place of the body. */
    const char *method;
    bool ends; /* The server closes behind it. */
} sample;

/* The server sends `first_bytes`, and then pieces of `step_bytes`, each after the client has taken in the last. */
static void play(const sample *self, size_t first_bytes, size_t step_bytes)
{
    outcome pending = {0};
    START(&pending, .method = self->method, .headers = &(gyre_http_pair){"Connection", "close"}, .header_count = 1);
    gyre_stream *peer = pick_up();
    hear_request(peer);
    for (size_t at = 0, size = first_bytes; self->text[at] && pending.calls == 0; at += size, size = step_bytes) {
        size = strnlen(self->text + at, size);
        gyre_write(peer, self->text + at, size, NULL, NULL, NULL);
        settle();
    }
    if (self->ends)
        hang_up(peer);
    if (self->status > 0)
        expect_answer(wait_for(&pending), self->status, self->words, self->text, (int)first_bytes);
    else
        expect_failure(wait_for(&pending), self->status, self->words, self->text, (int)first_bytes);
    if (!self->ends)
        hang_up(peer);
}

static void play_every_split(const sample *samples)
{
    for (; samples->text; samples++) {
        play(samples, 1, 1);
        for (size_t first_bytes = 1; first_bytes <= strlen(samples->text); first_bytes++)
            play(samples, first_bytes, SIZE_MAX / 2);
    }
}

Test(response, every_framing_gives_the_same_body_at_every_split)
{
    play_every_split((sample[]){
        {FINE, 200, "fine"},
        {HEAD "content-length:0\r\n\r\n", 200, ""},
        {CHUNKED "2;a=b\r\nfi\r\nA\r\nne\r\n012345\r\n0\r\nX: y\r\n\r\n", 200, "fine\r\n012345"},
        {HEAD "transfer-encoding: Chunked\r\n\r\n0\r\n\r\n", 200, ""},
        {"HTTP/1.1  200\nA: b\n c\r\r\nContent-Length : 4, 4\n\nfine", 200, "fine"},
        {HEAD "\r\nto the end", 200, "to the end", .ends = true},
        {"HTTP/1.0 404\r\n\r\n", 404, "", .ends = true},
        {"HTTP/1.1 999 \xc3\xa9\r\nX:\r\nY: \xc3\xa9\r\nContent-Length: 1\r\n\r\na", 999, "a"},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nContent-Length: 9\r\n\r\n" FINE, 200, "fine"},
        {0},
    });
}

Test(response, head_204_and_304_have_no_body_whatever_they_declare)
{
    play_every_split((sample[]){
        {HEAD "Content-Length: 99999999999\r\n\r\n", 200, "", "HEAD"},
        {CHUNKED, 200, "", "head"},
        {HEAD "\r\n", 200, "", "HEAD"},
        {"HTTP/1.1 204 No Content\r\nContent-Length: 4\r\n\r\n", 204, ""},
        {"HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n", 304, ""},
        {0},
    });
}

Test(response, a_malformed_answer_fails_with_its_cause_at_every_split)
{
    play_every_split((sample[]){
        {"SSH-2.0", -EBADMSG, "not HTTP"},
        {"HTTP/1.1 2000\r\n\r\n", -EBADMSG, "not HTTP"},
        {"HTTP/1.1 099 Low\r\n\r\n", -EBADMSG, "not HTTP"},
        {"HTTP/1.1 101 Switching\r\nUpgrade: a\r\n\r\n", -EBADMSG, "switched"},
        {HEAD "A\r\n\r\n", -EBADMSG, "malformed header"},
        {HEAD "Content-Length: 1e3\r\n\r\n", -EBADMSG, "length"},
        {HEAD "Content-Length: 1, 2\r\n\r\n", -EBADMSG, "length"},
        {CHUNKED "0x1\r\na\r\n0\r\n\r\n", -EBADMSG, "chunk"},
        {HEAD "Content-Length: -1\r\n\r\n", -EBADMSG, "length"},
        {HEAD "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", -EBADMSG, "length"},
        {HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n", -EBADMSG, "coding"},
        {CHUNKED "g\r\n", -EBADMSG, "chunk"},
        {CHUNKED "1\r\nab\r\n0\r\n\r\n", -EBADMSG, "chunk"},
        {0},
    });
}

Test(response, an_answer_cut_at_any_byte_is_never_a_success)
{
    for (const char *const *whole = ARGS(FINE, CHUNKED "1\r\na\r\n0\r\n\r\n"); *whole; whole++)
        for (int size = 0; (*whole)[size]; size++) {
            char text[128];
            snprintf(text, sizeof text, "%.*s", size, *whole);
            play(&(sample){text, -ECONNRESET, size ? "ended before" : "without an answer", .ends = true}, 128, 1);
        }
}

Test(response, a_reset_is_not_the_end_of_a_body_with_no_length)
{
    outcome pending = {0};
    START(&pending);
    gyre_stream *peer = answer_with(pick_up(), HEAD "\r\nhalf");
    OK(gyre_stream_abort(peer));
    hang_up(peer);
    FAILS(wait_for(&pending), -ECONNRESET, "");
}

Test(response, the_body_limit_is_exact_in_every_framing)
{
    use_client((gyre_http_client_options){.body_limit_bytes = 4});
    play_every_split((sample[]){
        {FINE, 200, "fine"},
        {HEAD "\r\nfine", 200, "fine", .ends = true},
        {CHUNKED "4\r\nfine\r\n0\r\n\r\n", 200, "fine"},
        {HEAD "Content-Length: 5\r\n\r\n", -EMSGSIZE, "body"},
        {HEAD "\r\nfiner", -EMSGSIZE, "body"},
        {CHUNKED "4\r\nfine\r\n1\r\nr", -EMSGSIZE, "body"},
        {0},
    });
}

Test(response, the_head_limit_is_exact_and_counts_interim_answers)
{
    use_client((gyre_http_client_options){.head_limit_bytes = strlen(FINE) - 4});
    play_every_split((sample[]){
        {FINE, 200, "fine"},
        {HEAD "Content-Length:  4\r\n\r\n", -EMSGSIZE, "head"},
        {"HTTP/1.1 100 A\r\n\r\nHTTP/1.1 100 A\r\n\r\nHTTP/1.1 100 A\r\n\r\n", -EMSGSIZE, "head"},
        {"HTTP/1.1 100 AB\r\n\r\nHTTP/1.1 100 AB\r\n\r\nH", -EMSGSIZE, "head"},
        {0},
    });
}

Test(response, folded_lines_are_joined_and_a_stray_carriage_return_is_a_space)
{
    outcome pending = {0};
    START(&pending);
    answer_with(pick_up(), HEAD " A: b \r\n\t c\r\n \r\n d\r\nE :f\rg\nH:\r\n i\r\nContent-Length: 0\r\n\r\n");
    gyre_result result = wait_for(&pending);
    OK(result.status);
    SAME(gyre_http_response_header(result.data, "a"), "b c d");
    SAME(gyre_http_response_header(result.data, "e"), "f g");
    SAME(gyre_http_response_header(result.data, "h"), "i");
    ANSWERS(result, 200, "");
}

Test(response, a_connection_whose_framing_was_unclear_is_not_used_again)
{
    for (const char *const *text = ARGS(HEAD "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
                                        "HTTP/1.1 204 None\r\nContent-Length: 4\r\n\r\n");
         *text; text++) {
        outcome pending = {0};
        START(&pending);
        gyre_stream *peer = answer_with(pick_up(), *text);
        ANSWERS(wait_for(&pending), strtol(*text + strlen("HTTP/1.1"), NULL, 10), "");
        expect_end(peer);
    }
}

Test(response, it_has_its_reason_and_headers_and_outlives_the_loop)
{
    outcome pending = {0};
    START(&pending);
    say(answer_with(pick_up(), "HTTP/1.1 302 Look There\r\nSet-Cookie:  a \r\nset-cookie: b\r\nLocation: /x\r\n"),
        "Large: %060000d\r\nContent-Length: 0\r\n\r\n", 7);
    gyre_result result = wait_for(&pending);
    OK(result.status);
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    const gyre_http_response *response = result.data;
    SAME(response->reason, "Look There");
    IS(response->header_count, 5);
    SAME(response->headers[1].value, "b");
    SAME(gyre_http_response_header(response, "SET-COOKIE"), "a");
    IS(strlen(gyre_http_response_header(response, "large")), 60000);
    cr_assert_null(gyre_http_response_header(response, "Set"));
    ANSWERS(result, 302, "");
}

Test(response, a_fetch_that_skips_the_body_ends_with_the_head_however_long_the_body_is)
{
    outcome pending = {0};
    START(&pending, .skip_body = true, .decompress = true);
    answer_with(pick_up(), "HTTP/1.1 403 No\r\nContent-Encoding: gzip\r\nContent-Length: 99999999999\r\n\r\nsome");
    ANSWERS(wait_for(&pending), 403, "");
}
