/* Requests on streams: their heads, bodies, trailers, windows and ends. */
#include "lib/http/h2/peer.h"

#include <stdlib.h>

PEER_SUITE(streams);

static char zeros[4 << 20];
static uint64_t data_bytes[8], window_bytes[8];

static void begin(gyre_http_server_options options)
{
    serve(options);
    connect_peer();
}

static void count(const frame *in)
{
    data_bytes[in->id] += in->type == NGHTTP2_DATA ? in->size : 0;
    window_bytes[in->id] += in->type == NGHTTP2_WINDOW_UPDATE ? in->code : 0;
}

static void send_zeros(uint32_t id, size_t size)
{
    for (size_t piece; size > 0; size -= piece)
        send_frame(NGHTTP2_DATA, 0, id, zeros, piece = size < FRAME_BYTES ? size : FRAME_BYTES);
}

Test(streams, the_authority_is_the_host_and_cookies_are_joined)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *request =
        start_request(1, END_STREAM, FIELDS("GET", "/a%20b?c") "cookie a=1\nx y\nhost TEST\ncookie b=2\n");
    SAME(gyre_http_version(request), "HTTP/2");
    SAME(gyre_http_path(request), "/a b");
    SAME(gyre_http_host(request), "test");
    SAME(gyre_http_header(request, "Host"), "test");
    SAME(gyre_http_header(request, "Cookie"), "a=1; b=2");
    size_t field_count = 0;
    gyre_http_headers(request, &field_count);
    IS(field_count, 3);
    OK(gyre_http_add_header(request, "Keep-Alive", "timeout=5"));
    OK(gyre_http_add_header(request, "Mixed-Case", " value "));
    OK(gyre_http_respond(request, 200, NULL, 0));
    const frame *head = expect_frame(NGHTTP2_HEADERS, 1);
    IS(head->flags & END_STREAM, END_STREAM);
    cr_assert(strstr(head->data, "\nmixed-case value\n") && !strstr(head->data, "keep-alive"), "%s", head->data);
}

Test(streams, a_head_of_any_size_keeps_its_fields_and_cookies_in_order)
{
    begin((gyre_http_server_options){0});
    static char lines[FRAME_BYTES], cookies[FRAME_BYTES];
    for (uint32_t field_count = 1; field_count <= 100; field_count++) {
        char *line = stpcpy(lines, FIELDS("PATCH", "/a/../b")), *cookie = cookies, text[64];
        for (uint32_t i = 0; i < field_count; i++) {
            line += sprintf(line, "f%u %040u\ncookie c%u=%020u\n", i, i, i, i);
            cookie += sprintf(cookie, "%sc%u=%020u", i > 0 ? "; " : "", i, i);
        }
        gyre_http_request *request = start_request(2 * field_count - 1, END_STREAM, lines);
        SAME(gyre_http_method(request), "PATCH");
        SAME(gyre_http_path(request), "/b");
        SAME(gyre_http_header(request, "Cookie"), cookies);
        size_t seen_count = 0;
        const gyre_http_field *fields = gyre_http_headers(request, &seen_count);
        IS(seen_count, field_count + 2);
        for (uint32_t i = 0; i < field_count; i++) {
            sprintf(text, "%040u", i);
            SAME(fields[i == 0 ? 1 : i + 2].value, text);
        }
        OK(gyre_http_respond(request, 204, NULL, 0));
        expect_frame(NGHTTP2_HEADERS, 2 * field_count - 1);
    }
}

/* The bodies are on both sides of the size up to which they wait, and their heads outgrow one write. */
Test(streams, responses_given_together_keep_their_own_bytes)
{
    enum {
        COUNT = 30,
        FIRST_BYTES = 2040
    };
    begin((gyre_http_server_options){0});
    gyre_http_request *requests[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        requests[i] = start_request(2 * i + 1, END_STREAM, FIELDS("GET", "/"));
    char body[FIRST_BYTES + COUNT + 1], tag[121];
    for (uint32_t i = 0; i < COUNT; i++) {
        sprintf(tag, "%0120u", i);
        OK(gyre_http_add_header(requests[i], "ETag", tag));
        OK(gyre_http_respond(requests[i], 200, memset(body, 'A' + i, sizeof body), FIRST_BYTES + i / 3));
    }
    for (uint32_t heads = 0, bodies = 0; bodies < COUNT;) {
        const frame *in = next_frame();
        uint32_t i = in->id / 2;
        sprintf(tag, "%0120u", i);
        if (in->type == NGHTTP2_HEADERS) {
            IS(i, heads++);
            cr_assert_not_null(strstr(in->data, tag), "%s", in->data);
        } else if (in->type == NGHTTP2_DATA) {
            bodies++;
            IS(in->flags & END_STREAM, END_STREAM);
            IS(in->size, FIRST_BYTES + i / 3);
            IS(memcmp(in->data, memset(body, 'A' + i, sizeof body), in->size), 0);
        }
    }
}

Test(streams, usual_fields_arrive_whatever_their_size_and_number)
{
    begin((gyre_http_server_options){0});
    uint32_t id = 1;
    for (int size = 40; size <= 130; size++, id += 2) {
        gyre_http_request *request = start_request(id, END_STREAM, FIELDS("GET", "/"));
        char value[256], line[300];
        sprintf(value, "%0*d", size, 7);
        static const char *const given[] = {"ETag", "Vary", "Last-Modified", "accept-ranges", "Content-Type", "Other"};
        static const char *const names[] = {"etag", "vary", "last-modified", "accept-ranges", "content-type", "other"};
        for (size_t i = 0; i < 6; i++)
            OK(gyre_http_add_header(request, given[i], value));
        OK(gyre_http_respond(request, 200, NULL, 0));
        const frame *head = expect_frame(NGHTTP2_HEADERS, id);
        for (size_t i = 0; i < 6; i++) {
            sprintf(line, "\n%s %s\n", names[i], value);
            cr_assert_not_null(strstr(head->data, line), "%s", head->data);
        }
    }
    gyre_http_request *request = start_request(id, END_STREAM, FIELDS("GET", "/"));
    OK(gyre_http_add_header(request, "Long", memset(zeros, '~', FRAME_BYTES - 20)));
    OK(gyre_http_respond(request, 200, NULL, 0));
    const uint8_t *head = RUN(gyre_read_at_least, peer, 9).data;
    IS(head[1] << 8 | head[2], FRAME_BYTES);
    IS(head[4] & END_HEADERS, 0);
}

Test(streams, trailers_pass_both_ways)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *request = start_request(1, 0, FIELDS("POST", "/"));
    IS(gyre_http_body_size(request), GYRE_HTTP_UNKNOWN_SIZE);
    send_frame(NGHTTP2_DATA, 0, 1, "hi", 2);
    send_fields(1, END_STREAM, "a 1\nb 2\nc 3\nd 4\nsum 5\n");
    gyre_result body = RUN(gyre_http_read_all, request);
    SAME(body.data, "hi");
    gyre_result_release(&body);
    size_t trailer_count = 0;
    const gyre_http_field *trailers = gyre_http_trailers(request, &trailer_count);
    IS(trailer_count, 5);
    SAME(trailers[0].value, "1");
    SAME(trailers[4].name, "sum");
    OK(gyre_http_begin(request, 200, 2));
    OK(gyre_http_write(request, "ho", 2, NULL, NULL, NULL));
    OK(gyre_http_add_trailer(request, "Grpc-Status", "0"));
    OK(gyre_http_end(request));
    expect_frame(NGHTTP2_HEADERS, 1);
    SAME(expect_frame(NGHTTP2_DATA, 1)->data, "ho");
    const frame *last = expect_frame(NGHTTP2_HEADERS, 1);
    SAME(last->data, "grpc-status 0\n");
    IS(last->flags & END_STREAM, END_STREAM);
}

Test(streams, a_window_opens_only_as_its_handler_reads_and_holds_up_no_other)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *slow = start_request(1, 0, FIELDS("POST", "/"));
    gyre_http_request *fast = start_request(3, 0, FIELDS("POST", "/"));
    send_zeros(1, FIRST_WINDOW_BYTES);
    send_zeros(3, FIRST_WINDOW_BYTES);
    round_trip(count);
    IS(window_bytes[1] + window_bytes[3], 0);
    IS(RUN(gyre_http_read, fast).count, FIRST_WINDOW_BYTES);
    round_trip(count);
    IS(window_bytes[1], 0);
    cr_assert_geq(window_bytes[3], FIRST_WINDOW_BYTES);
    OK(gyre_http_abort(slow));
    OK(gyre_http_abort(fast));
}

Test(streams, a_write_waits_for_the_window_and_a_cancel_resets_only_its_stream)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *request = start_request(1, END_STREAM, FIELDS("GET", "/"));
    outcome written = {0};
    gyre_cancel *cancel = new_token();
    OK(gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE));
    OK(gyre_http_write(request, zeros, sizeof zeros, cancel, record, &written));
    round_trip(count);
    IS(data_bytes[1], FIRST_WINDOW_BYTES);
    IS(written.calls, 0);
    OK(gyre_cancel_fire(cancel));
    IS(wait_for(&written).status, -ECANCELED);
    gyre_http_end(request);
    IS(expect_frame(NGHTTP2_RST_STREAM, 1)->code, NGHTTP2_INTERNAL_ERROR);
    OK(gyre_http_respond(start_request(3, END_STREAM, FIELDS("GET", "/")), 204, NULL, 0));
    expect_frame(NGHTTP2_HEADERS, 3);
}

Test(streams, large_responses_take_turns)
{
    begin((gyre_http_server_options){0});
    send_setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1 << 30);
    for (uint32_t id = 1; id <= 5; id += 2)
        OK(gyre_http_respond(start_request(id, END_STREAM, FIELDS("GET", "/")), 200, zeros, sizeof zeros));
    send_number(NGHTTP2_WINDOW_UPDATE, 0, 1 << 30);
    while (data_bytes[1] < sizeof zeros && data_bytes[3] < sizeof zeros && data_bytes[5] < sizeof zeros)
        count(next_frame());
    for (uint32_t id = 1; id <= 5; id += 2)
        cr_assert_gt(data_bytes[id], sizeof zeros - 8 * FRAME_BYTES);
}

Test(streams, a_reset_fires_the_token_of_its_own_request)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *reset = start_request(1, END_STREAM, FIELDS("GET", "/"));
    gyre_http_request *other = start_request(3, END_STREAM, FIELDS("GET", "/"));
    send_number(NGHTTP2_RST_STREAM, 1, NGHTTP2_CANCEL);
    IS(RUN_WITH(gyre_http_token(reset), gyre_sleep, loop, 60 * GYRE_SECOND).status, -ECANCELED);
    IS(gyre_http_respond_status(reset, 200), -ECONNRESET);
    OK(gyre_cancel_status(gyre_http_token(other)));
    OK(gyre_stream_close(peer, NULL, NULL));
    peer = NULL;
    IS(RUN_WITH(gyre_http_token(other), gyre_sleep, loop, 60 * GYRE_SECOND).status, -ECANCELED);
    IS(gyre_http_respond_status(other, 200), -ECONNRESET);
}

Test(streams, an_early_response_tells_the_client_to_stop_sending)
{
    begin((gyre_http_server_options){0});
    OK(gyre_http_respond_status(start_request(1, 0, FIELDS("POST", "/")), 403));
    expect_frame(NGHTTP2_HEADERS, 1);
    IS(expect_frame(NGHTTP2_DATA, 1)->flags & END_STREAM, END_STREAM);
    IS(expect_frame(NGHTTP2_RST_STREAM, 1)->code, NGHTTP2_NO_ERROR);
}

static int connection_window_updates;

static void count_connection_window_updates(const frame *got)
{
    connection_window_updates += got->type == NGHTTP2_WINDOW_UPDATE && got->id == 0;
}

Test(streams, a_frame_answers_the_end_of_an_upload_that_outlasts_its_response)
{
    begin((gyre_http_server_options){0});
    OK(gyre_http_respond_status(start_request(1, 0, FIELDS("POST", "/")), 403));
    expect_frame(NGHTTP2_HEADERS, 1);
    expect_frame(NGHTTP2_DATA, 1);
    send_frame(NGHTTP2_DATA, END_STREAM, 1, "late", 4);
    round_trip(count_connection_window_updates);
    round_trip(count_connection_window_updates);
    IS(connection_window_updates, 1);
}

Test(streams, a_stop_sends_goaway_and_finishes_what_was_on_its_way)
{
    gyre_cancel *stop = new_token();
    begin((gyre_http_server_options){.stop = stop});
    gyre_http_request *first = start_request(1, END_STREAM, FIELDS("GET", "/"));
    OK(gyre_cancel_fire(stop));
    gyre_http_request *crossing = start_request(3, END_STREAM, FIELDS("GET", "/"));
    IS(expect_frame(NGHTTP2_GOAWAY, 0)->last_id, INT32_MAX);
    const frame *last = expect_frame(NGHTTP2_GOAWAY, 0);
    IS(last->last_id, 3);
    IS(last->code, NGHTTP2_NO_ERROR);
    send_fields(5, END_STREAM, FIELDS("GET", "/"));
    round_trip(NULL);
    OK(gyre_http_respond(first, 204, NULL, 0));
    OK(gyre_http_respond(crossing, 204, NULL, 0));
    expect_frame(NGHTTP2_HEADERS, 1);
    expect_frame(NGHTTP2_HEADERS, 3);
    expect_frame(CLOSED, 0);
}

Test(streams, connect_makes_a_tunnel_of_its_stream)
{
    begin((gyre_http_server_options){0});
    gyre_http_request *request = start_request(1, 0, ":method CONNECT\n:authority test:443\n");
    SAME(gyre_http_host(request), "test:443");
    gyre_result tunnel = RUN(gyre_http_upgrade, request, NULL);
    OK(tunnel.status);
    cr_assert_null(strstr(expect_frame(NGHTTP2_HEADERS, 1)->data, "content-"));
    send_frame(NGHTTP2_DATA, END_STREAM, 1, "in", 2);
    expect_text(tunnel.stream, "in");
    expect_end(tunnel.stream);
    say(tunnel.stream, "out");
    OK(close_stream(tunnel.stream));
    SAME(expect_frame(NGHTTP2_DATA, 1)->data, "out");
    IS(expect_frame(NGHTTP2_DATA, 1)->flags & END_STREAM, END_STREAM);

    tunnel = RUN(gyre_http_upgrade, start_request(3, 0, ":method CONNECT\n:authority test:443\n"), NULL);
    send_number(NGHTTP2_RST_STREAM, 3, NGHTTP2_CANCEL);
    expect_reset(tunnel.stream);
    close_stream(tunnel.stream);
}

Test(streams, destroying_the_loop_at_any_turn_leaks_nothing)
{
    SHELL("mkdir www && truncate -s 100K www/cached && truncate -s 100M www/large");
    for (int turns = 0; turns < 30; turns++) {
        serve_folder("www", (gyre_http_files_options){0});
        connect_peer();
        send_setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1 << 30);
        send_number(NGHTTP2_WINDOW_UPDATE, 0, 1 << (turns % 2 ? 30 : 1));
        send_fields(1, END_STREAM, FIELDS("GET", "/large"));
        send_fields(3, END_STREAM, FIELDS("GET", "/cached"));
        for (int i = 0; i < turns; i++)
            run_a_little();
        OK(gyre_loop_destroy(loop));
        OK(gyre_loop_create(NULL, &loop));
        peer = NULL;
    }
    server = NULL;
    files = NULL;
}
