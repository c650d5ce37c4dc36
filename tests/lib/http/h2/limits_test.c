/* Floods, limits and timeouts. */
#include "lib/http/h2/peer.h"

#include <stdlib.h>

PEER_SUITE(limits);

enum {
    FLOOD_FRAMES = 1500,
    STREAM_LIMIT = 128,
};

#define SHORT_NS (100 * GYRE_MILLISECOND)

static void begin(gyre_http_server_options options)
{
    serve(options);
    connect_peer();
}

Test(limits, a_flood_of_frames_that_carry_nothing_ends_the_connection)
{
    static const struct {
        uint8_t type;
        uint32_t id;
        const char *payload;
        size_t size;
    } floods[] = {
        {NGHTTP2_PING, 0, "12345678", 8},          {NGHTTP2_SETTINGS, 0, "", 0},           {NGHTTP2_DATA, 1, "", 0},
        {NGHTTP2_WINDOW_UPDATE, 0, "\0\0\0\1", 4}, {NGHTTP2_PRIORITY, 1, "\0\0\0\0\1", 5}, {0x7f, 0, "", 0},
    };
    serve((gyre_http_server_options){.handler = mirror});
    for (size_t i = 0; i < sizeof floods / sizeof floods[0]; i++) {
        connect_peer();
        send_fields(1, 0, FIELDS("POST", "/"));
        for (int j = 0; j < 20 * FLOOD_FRAMES; j++)
            send_frame(floods[i].type, 0, floods[i].id, floods[i].payload, floods[i].size);
        expect_connection_error(NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

static gyre_http_request *held[2 * STREAM_LIMIT];
static size_t held_count;

static void hold(void *arg, gyre_http_request *request)
{
    (void)arg;
    IS(held_count < sizeof held / sizeof held[0], true);
    held[held_count++] = request;
}

static void end_held(void)
{
    while (held_count > 0)
        OK(gyre_http_abort(held[--held_count]));
}

Test(limits, a_flood_of_resets_or_continuations_ends_the_connection)
{
    begin((gyre_http_server_options){.handler = hold});
    for (uint32_t id = 1; id < 20 * FLOOD_FRAMES; id += 2) {
        send_fields(id, END_STREAM, FIELDS("GET", "/"));
        send_number(NGHTTP2_RST_STREAM, id, NGHTTP2_CANCEL);
    }
    expect_connection_error(NGHTTP2_ENHANCE_YOUR_CALM);
    cr_assert_lt(held_count, 8);
    end_held();
    connect_peer();
    for (int i = 0; i <= 33; i++)
        send_frame(i == 0 ? NGHTTP2_HEADERS : NGHTTP2_CONTINUATION, 0, 1, "", 0);
    expect_connection_error(NGHTTP2_ENHANCE_YOUR_CALM);
}

Test(limits, a_busy_client_that_pings_is_no_flood)
{
    begin((gyre_http_server_options){.handler = mirror});
    for (uint32_t id = 1; id < 2 * FLOOD_FRAMES; id += 2) {
        send_fields(id, END_STREAM, FIELDS("GET", "/"));
        expect_frame(NGHTTP2_HEADERS, id);
        send_number(NGHTTP2_WINDOW_UPDATE, 0, expect_frame(NGHTTP2_DATA, id)->size);
        send_frame(NGHTTP2_PING, 0, 0, "12345678", 8);
    }
}

Test(limits, requests_whose_streams_were_reset_count_until_their_handlers_end)
{
    begin((gyre_http_server_options){.handler = hold});
    uint32_t id = 1;
    for (size_t round = 1; round <= 2; round++) {
        for (uint32_t i = 0; i < STREAM_LIMIT; i++)
            send_fields(id + 2 * i, END_STREAM, FIELDS("GET", "/"));
        RUN_UNTIL(held_count == round * STREAM_LIMIT);
        for (uint32_t i = 0; i < STREAM_LIMIT; i++, id += 2)
            send_number(NGHTTP2_RST_STREAM, id, NGHTTP2_CANCEL);
    }
    send_fields(id, END_STREAM, FIELDS("GET", "/"));
    IS(expect_frame(NGHTTP2_RST_STREAM, id)->code, NGHTTP2_REFUSED_STREAM);
    end_held();
    send_fields(id + 2, END_STREAM, FIELDS("GET", "/"));
    RUN_UNTIL(held_count == 1);
    end_held();
}

static uint32_t goaway_count;

static void count_graceful_goaways(const frame *got)
{
    if (got->type == NGHTTP2_GOAWAY)
        IS(got->code, NGHTTP2_NO_ERROR);
    goaway_count += got->type == NGHTTP2_GOAWAY;
}

Test(limits, a_client_that_gives_up_many_requests_is_sent_away_and_keeps_its_other_streams)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *kept = start_request(1, END_STREAM, FIELDS("GET", "/"));
    for (uint32_t id = 3; goaway_count == 0; id += 2) {
        gyre_http_request *request = start_request(id, END_STREAM, FIELDS("GET", "/"));
        send_number(NGHTTP2_RST_STREAM, id, NGHTTP2_CANCEL);
        round_trip(count_graceful_goaways);
        gyre_http_abort(request);
        round_trip(count_graceful_goaways);
    }
    OK(gyre_http_respond(kept, 204, NULL, 0));
    for (const frame *got; (got = next_frame())->type != NGHTTP2_HEADERS;)
        count_graceful_goaways(got);
}

Test(limits, a_stream_past_the_limit_is_refused)
{
    begin((gyre_http_server_options){.handler = hold});
    for (uint32_t i = 0; i <= STREAM_LIMIT; i++)
        send_fields(2 * i + 1, END_STREAM, FIELDS("GET", "/"));
    IS(expect_frame(NGHTTP2_RST_STREAM, 2 * STREAM_LIMIT + 1)->code, NGHTTP2_REFUSED_STREAM);
    RUN_UNTIL(held_count == STREAM_LIMIT);
    end_held();
}

static void expect_status(uint32_t id, const char *text)
{
    expect_frame(NGHTTP2_HEADERS, id);
    SAME(strndupa(expect_frame(NGHTTP2_DATA, id)->data, strlen(text)), text);
}

Test(limits, a_large_head_or_body_is_refused_on_its_own_stream)
{
    static char lines[64 << 10];
    begin((gyre_http_server_options){.handler = mirror, .body_limit_bytes = 4});
    sprintf(lines, FIELDS("GET", "/") "a %040000d\n", 0);
    send_fields(1, END_STREAM, lines);
    expect_status(1, "431");
    sprintf(lines, FIELDS("GET", "/%09000d"), 0);
    send_fields(3, END_STREAM, lines);
    expect_status(3, "414");
    char *at = stpcpy(lines, FIELDS("GET", "/"));
    for (int i = 0; i < 256; i++)
        at = stpcpy(at, "a b\n");
    send_fields(5, END_STREAM, lines);
    expect_status(5, "431");
    send_fields(7, 0, FIELDS("POST", "/"));
    send_frame(NGHTTP2_DATA, END_STREAM, 7, "12345", 5);
    expect_status(7, "413");
    sprintf(lines, FIELDS("GET", "/") "a %030000d\n", 0);
    send_fields(9, END_STREAM, lines);
    expect_status(9, "GET /");
}

Test(limits, a_header_block_that_expands_without_end_closes_the_connection)
{
    static char block[8000] = "\x82\x86\x84\x01\x01t\x40\x01x\x7f\x81\x07";
    memset(block + 12, 'a', 1024);
    memset(block + 12 + 1024, 0xbe, sizeof block - 12 - 1024);
    begin((gyre_http_server_options){.handler = mirror});
    send_frame(NGHTTP2_HEADERS, END_HEADERS | END_STREAM, 1, block, sizeof block);
    expect_connection_error(NGHTTP2_ENHANCE_YOUR_CALM);
}

Test(limits, a_window_that_never_opens_resets_its_stream)
{
    begin((gyre_http_server_options){.send_timeout_ns = SHORT_NS});
    send_setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 0);
    gyre_http_request *request = start_request(1, END_STREAM, FIELDS("GET", "/"));
    uint64_t start_ns = gyre_now_ns();
    OK(gyre_http_begin(request, 200, 1));
    IS(RUN(gyre_http_write, request, "x", 1).status, -ETIMEDOUT);
    cr_assert_geq(gyre_now_ns() - start_ns, SHORT_NS);
    IS(gyre_http_end(request), -ETIMEDOUT);
    expect_frame(NGHTTP2_HEADERS, 1);
    expect_frame(NGHTTP2_RST_STREAM, 1);

    static const char body[2 * FIRST_WINDOW_BYTES];
    send_setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1 << 30);
    OK(gyre_http_respond(start_request(3, END_STREAM, FIELDS("GET", "/")), 200, body, sizeof body));
    while (next_frame()->type != NGHTTP2_RST_STREAM)
        continue;
}

Test(limits, a_client_that_reads_nothing_is_reset)
{
    static const char body[32 << 20];
    begin((gyre_http_server_options){.send_timeout_ns = SHORT_NS});
    send_setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1 << 30);
    send_number(NGHTTP2_WINDOW_UPDATE, 0, 1 << 30);
    gyre_http_request *request = start_request(1, END_STREAM, FIELDS("GET", "/"));
    OK(gyre_http_begin(request, 200, sizeof body));
    IS(RUN(gyre_http_write, request, body, sizeof body).status, -ETIMEDOUT);
    OK(gyre_http_abort(request));
    IS(read_to_end(peer, &(uint64_t){0}), -ECONNRESET);
}

Test(limits, a_stalled_body_gets_408_and_pings_keep_no_connection_open)
{
    begin((gyre_http_server_options){.handler = mirror, .body_timeout_ns = SHORT_NS, .idle_timeout_ns = SHORT_NS});
    send_fields(1, 0, FIELDS("POST", "/"));
    expect_status(1, "408");
    uint8_t type;
    do {
        run_for(SHORT_NS / 5);
        send_frame(NGHTTP2_PING, 0, 0, "12345678", 8);
        while ((type = next_frame()->type) != NGHTTP2_PING && type != NGHTTP2_GOAWAY)
            cr_assert_neq(type, CLOSED, "no GOAWAY came");
    } while (type != NGHTTP2_GOAWAY);
}

Test(limits, a_header_block_that_never_ends_meets_the_head_timeout)
{
    begin((gyre_http_server_options){.head_timeout_ns = 5 * SHORT_NS});
    gyre_http_request *request = start_request(1, END_STREAM, FIELDS("GET", "/"));
    send_frame(NGHTTP2_HEADERS, 0, 3, "\x82", 1);
    expect_connection_error(NGHTTP2_NO_ERROR);
    IS(gyre_http_respond_status(request, 200), -ETIMEDOUT);
}
