/* Server-sent events, alone and on a topic. */
#include "peer.h"

#include <gyre/topic.h>

#include <stdlib.h>

PEER_SUITE(events);

/* HTTP/1.0 has no chunks, so the tests see the events as they are. */
static gyre_event_stream *open_events(const char *lines, gyre_event_stream_options options)
{
    if (!server)
        serve((gyre_http_server_options){0});
    close_peer();
    peer = dial(&site);
    say(peer, "GET / HTTP/1.0\r\n%s\r\n", lines);
    gyre_event_stream *events = NULL;
    OK(gyre_event_stream_open(next_request(), &options, &events));
    reply head = hear_head(peer);
    IS(head.status, 200);
    SAME(header_of(&head, "Content-Type"), "text/event-stream");
    if (!options.retry_ns)
        expect_text(peer, ":\n\n");
    return events;
}

static gyre_event_stream *open_plainly(void)
{
    return open_events("", (gyre_event_stream_options){0});
}

static int send_event(gyre_event_stream *events, gyre_event event)
{
    return gyre_event_stream_send(events, &event, NULL, NULL, NULL);
}

Test(events, text_stays_text)
{
    gyre_event_stream *events = open_plainly();
    OK(send_event(events, (gyre_event){.data = "a\n\nevent: x\rid: 1\r\n b\r", .type = " t", .id = "7"}));
    expect_text(peer, "id: 7\nevent:  t\ndata: a\ndata: \ndata: event: x\ndata: id: 1\ndata:  b\ndata: \n\n");
    OK(send_event(events, (gyre_event){.data = "\r\n\n\r\r\na\r\n"}));
    expect_text(peer, "data: \ndata: \ndata: \ndata: \ndata: a\ndata: \n\n");
    IS(send_event(events, (gyre_event){.data = "", .type = "a\ndata: b"}), -EINVAL);
    IS(send_event(events, (gyre_event){.data = "", .id = "a\r"}), -EINVAL);
    IS(send_event(events, (gyre_event){.data = "\xff"}), -EILSEQ);
    OK(send_event(events, (gyre_event){.data = ""}));
    OK(RUN(gyre_event_stream_send, events, &((gyre_event){.bytes = "éx", .byte_count = 2})).status);
    OK(gyre_event_stream_close(events, NULL, NULL));
    IS(send_event(events, (gyre_event){.data = ""}), -EBADF);
    expect_text(peer, "data: \n\ndata: é\n\n");
    expect_end(peer);
}

Test(events, a_wrappers_caching_headers_stay_and_its_type_is_replaced)
{
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, GET("/") "\r\n");
    gyre_http_request *request = next_request();
    OK(gyre_http_add_header(request, "content-type", "application/json"));
    OK(gyre_http_add_header(request, "cache-control", "no-store"));
    OK(gyre_http_add_header(request, "x-accel-buffering", "yes"));
    gyre_event_stream *events = NULL;
    OK(gyre_event_stream_open(request, NULL, &events));
    OK(gyre_event_stream_close(events, NULL, NULL));
    reply answer = hear(client);
    SAME(header_of(&answer, "Content-Type"), "text/event-stream");
    SAME(header_of(&answer, "Cache-Control"), "no-store");
    SAME(header_of(&answer, "X-Accel-Buffering"), "yes");
    cr_assert(!strstr(answer.head, "json") && !strstr(answer.head, "no-cache") && !strstr(answer.head, "X-Accel"));
}

Test(events, a_count_of_zero_bytes_sends_an_empty_event)
{
    gyre_event_stream *events = open_plainly();
    OK(send_event(events, (gyre_event){.bytes = "another client's bytes", .byte_count = 0}));
    IS(send_event(events, (gyre_event){.data = "ab", .byte_count = 1}), -EINVAL);
    IS(send_event(events, (gyre_event){.data = "a", .bytes = "b"}), -EINVAL);
    IS(send_event(events, (gyre_event){.type = "no data"}), -EINVAL);
    OK(gyre_event_stream_close(events, NULL, NULL));
    expect_text(peer, "data: \n\n");
    expect_end(peer);
}

Test(events, silence_is_broken_by_comments_and_the_last_id_is_known)
{
    use_loop((gyre_loop_options){.virtual_time = true});
    gyre_event_stream *events =
        open_events("Last-Event-ID: 41\r\n", (gyre_event_stream_options){.retry_ns = GYRE_SECOND});
    SAME(gyre_event_stream_last_id(events), "41");
    uint64_t start_ns = gyre_now_ns();
    expect_text(peer, "retry: 1000\n\n:\n\n:\n\n");
    IS((gyre_now_ns() - start_ns + GYRE_SECOND / 2) / GYRE_SECOND, 30);
    OK(gyre_event_stream_close(events, NULL, NULL));
}

Test(events, the_wait_ends_when_the_client_leaves)
{
    gyre_event_stream *events = open_plainly();
    OK(gyre_stream_abort(peer));
    close_peer();
    IS(RUN(gyre_event_stream_wait, events).status, -ECONNRESET);
    IS(send_event(events, (gyre_event){.data = "late"}), -EPIPE);
    OK(gyre_event_stream_close(events, NULL, NULL));
}

static void follow(void *topic, gyre_http_request *request)
{
    OK(gyre_topic_serve_events(topic, request));
}

static uint64_t count_subscribers(gyre_topic *topic)
{
    gyre_topic_stats now;
    OK(gyre_topic_read_stats(topic, &now));
    return now.subscribers;
}

Test(events, a_stopping_server_ends_the_response_cleanly)
{
    gyre_topic *topic = NULL;
    OK(gyre_topic_create(NULL, &topic));
    serve((gyre_http_server_options){.handler = follow, .arg = topic, .in_fiber = true});
    gyre_stream *client = new_client();
    say(client, "HEAD / HTTP/1.1\r\nHost: test\r\n\r\n" GET("/") "\r\n");
    IS(hear_head(client).status, 200);
    RUN_UNTIL(count_subscribers(topic) == 1);
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "one\ntwo", 7));
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, "\xff\0", 2));
    gyre_loop_run_once(loop, 0);
    OK(gyre_http_server_close(server, NULL, NULL));
    server = NULL;
    GIVES(hear(client), 200, ":\n\ndata: one\ndata: two\n\nevent: binary\ndata: /wA=\n\n");
    gyre_topic_destroy(topic);
}

static void wait_for_a_quiet_source(void *woken, gyre_http_request *request)
{
    gyre_event_stream *events = NULL;
    OK(gyre_event_stream_open(request, NULL, &events));
    *(int *)woken = 1;
    int status = gyre_fiber_sleep(UINT64_MAX);
    OK(gyre_await(gyre_event_stream_wait, events).status);
    *(int *)woken = status;
    OK(gyre_event_stream_close(events, NULL, NULL));
}

Test(events, a_stopping_server_wakes_a_handler_that_waits_for_its_next_event)
{
    int woken = 0;
    serve((gyre_http_server_options){.handler = wait_for_a_quiet_source, .arg = &woken, .in_fiber = true});
    gyre_stream *client = new_client();
    say(client, GET("/") "\r\n");
    RUN_UNTIL(woken == 1);
    OK(gyre_http_server_close(server, NULL, NULL));
    server = NULL;
    GIVES(hear(client), 200, ":\n\n");
    RUN_UNTIL(woken != 1);
    IS(woken, -ECANCELED);
}

static void expect_cut_at_stop(size_t size)
{
    use_loop((gyre_loop_options){.virtual_time = true});
    gyre_event_stream *events = open_plainly();
    char *data = memset(malloc(GYRE_EVENT_LIMIT_BYTES), 'x', GYRE_EVENT_LIMIT_BYTES);
    OK(send_event(events, (gyre_event){.bytes = data, .byte_count = size}));
    free(data);
    run_for(GYRE_SECOND);
    uint64_t start_ns = gyre_now_ns();
    OK(gyre_http_server_close(server, NULL, NULL));
    server = NULL;
    IS(RUN(gyre_event_stream_wait, events).status, -ETIMEDOUT);
    IS((gyre_now_ns() - start_ns) / GYRE_SECOND, 1);
    OK(gyre_event_stream_close(events, NULL, NULL));
    IS(read_to_end(peer, &(uint64_t){0}), -ECONNRESET);
}

Test(events, a_stopping_server_cuts_off_a_client_that_has_stopped_reading)
{
    expect_cut_at_stop(GYRE_EVENT_LIMIT_BYTES);
}

Test(events, a_stopping_server_cuts_off_a_client_whose_output_waits_in_the_kernel)
{
    expect_cut_at_stop(500000);
}

Test(events, a_client_that_falls_behind_its_topic_is_cut_off)
{
    static char data[50000];
    gyre_topic *topic = NULL;
    OK(gyre_topic_create(&(gyre_topic_options){.backlog_limit_bytes = 100000}, &topic));
    gyre_event_stream *events = open_plainly();
    OK(gyre_topic_subscribe_events(topic, events));
    while (count_subscribers(topic) > 0) {
        OK(gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, data, sizeof data));
        gyre_loop_run_once(loop, 0);
    }
    IS(RUN(gyre_event_stream_wait, events).status, -ENOBUFS);
    IS(read_to_end(peer, &(uint64_t){0}), -ECONNRESET);
    OK(gyre_event_stream_close(events, NULL, NULL));
    gyre_topic_destroy(topic);
}

/* Each empty line takes seven bytes as an event, which is more than the limit and the kernel's buffers together. */
Test(events, a_message_that_its_format_makes_longer_than_the_limit_cuts_nobody_off)
{
    static char lines[3 << 20];
    gyre_topic *topic = NULL;
    OK(gyre_topic_create(NULL, &topic));
    gyre_event_stream *events = open_plainly();
    OK(gyre_topic_subscribe_events(topic, events));
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, memset(lines, '\n', sizeof lines), sizeof lines));
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "a", 1));
    for (int turn = 0; turn < 10; turn++)
        gyre_loop_run_once(loop, 0);
    OK(send_event(events, (gyre_event){.data = "b"}));
    OK(gyre_event_stream_close(events, NULL, NULL));
    uint64_t size = 0;
    OK(read_to_end(peer, &size));
    IS(size, (sizeof lines + 1) * strlen("data: \n") + strlen("\ndata: a\n\ndata: b\n\n"));
    gyre_topic_destroy(topic);
}

/* Reads "id: EPOCH-". */
static void read_epoch(char epoch[32])
{
    gyre_result in = RUN(gyre_read_at_least, peer, strlen("id: 0-0\n\n"));
    size_t size = (char *)memchr(in.data, '-', in.count) - (char *)in.data;
    snprintf(epoch, 32, "%.*s", (int)size - 4, (char *)in.data + 4);
    OK(gyre_stream_unread(peer, in.count - size - 1));
}

static gyre_event_stream *resume(gyre_topic *topic, gyre_event_stream *old, const char *epoch, int number)
{
    OK(gyre_event_stream_close(old, NULL, NULL));
    char line[80];
    snprintf(line, sizeof line, "Last-Event-ID: %s-%d\r\n", epoch, number);
    gyre_event_stream *events = open_events(line, (gyre_event_stream_options){0});
    OK(gyre_topic_subscribe_events(topic, events));
    return events;
}

static void expect_event(const char *epoch, int number, const char *fields)
{
    char text[160];
    snprintf(text, sizeof text, "id: %s-%d\n%s\n\n", epoch, number, fields);
    expect_text(peer, text);
}

Test(events, a_client_that_reconnects_gets_what_it_missed_or_hears_of_the_gap)
{
    static char large[1000];
    gyre_topic *topic = NULL;
    OK(gyre_topic_create(&(gyre_topic_options){.history_bytes = sizeof large}, &topic));
    gyre_event_stream *events = open_plainly();
    OK(gyre_topic_subscribe_events(topic, events));
    char epoch[32];
    read_epoch(epoch);
    expect_text(peer, "0\n\n");
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "a", 1));
    expect_event(epoch, 1, "data: a");
    OK(gyre_topic_unsubscribe_events(topic, events));
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "b", 1));

    events = resume(topic, events, epoch, 1);
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "c", 1));
    expect_event(epoch, 2, "data: b");
    expect_event(epoch, 3, "data: c");
    events = resume(topic, events, "0", 1);
    expect_event(epoch, 3, "event: gap\ndata: ");
    events = resume(topic, events, epoch, 4);
    expect_event(epoch, 3, "event: gap\ndata: ");
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, large, sizeof large));
    events = resume(topic, events, epoch, 3);
    expect_event(epoch, 4, "event: gap\ndata: ");
    OK(gyre_event_stream_close(events, NULL, NULL));
    gyre_topic_destroy(topic);
}

static void publish_numbers(gyre_topic *topic, int first, int last)
{
    for (int number = first; number <= last; number++) {
        char text[80];
        OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, text, (size_t)sprintf(text, "%060d", number)));
    }
}

/* The history holds about 600 of these. Some clients get the loop's copy of it, some their own, and some both. */
Test(events, clients_resume_from_any_place_in_a_history_that_moves)
{
    static const struct {
        int published, had;
    } steps[] = {{500, 200}, {500, 300}, {500, 0},   {500, 1},   {500, 250}, {500, 499},   {510, 100},
                 {520, 500}, {520, 515}, {900, 450}, {900, 899}, {900, 900}, {2000, 1990}, {2000, 1500}};
    gyre_topic *topic = NULL;
    OK(gyre_topic_create(&(gyre_topic_options){.history_bytes = 60000}, &topic));
    gyre_event_stream *staying = open_plainly();
    OK(gyre_topic_subscribe_events(topic, staying));
    char epoch[32], fields[80];
    read_epoch(epoch);
    gyre_stream *staying_peer = peer;
    peer = NULL;
    gyre_event_stream *events = open_plainly();
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        publish_numbers(topic, i > 0 ? steps[i - 1].published + 1 : 1, steps[i].published);
        events = resume(topic, events, epoch, steps[i].had);
        OK(send_event(events, (gyre_event){.data = "end"}));
        for (int number = steps[i].had + 1; number <= steps[i].published; number++) {
            sprintf(fields, "data: %060d", number);
            expect_event(epoch, number, fields);
        }
        expect_text(peer, "data: end\n\n");
    }
    OK(gyre_event_stream_close(events, NULL, NULL));
    OK(gyre_event_stream_close(staying, NULL, NULL));
    OK(gyre_stream_close(staying_peer, NULL, NULL));
    gyre_topic_destroy(topic);
}
