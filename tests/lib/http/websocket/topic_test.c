/* Topics with WebSockets, on one loop and on several. */
#include "peer.h"

#include <gyre/topic.h>

#include <pthread.h>
#include <stdlib.h>

PEER_SUITE(topic);

static gyre_topic *topic;

static void publish(const char *text)
{
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, text, strlen(text)));
}

static gyre_topic_stats counters(void)
{
    gyre_topic_stats now;
    OK(gyre_topic_read_stats(topic, &now));
    return now;
}

Test(topic, a_subscriber_gets_what_is_published_while_it_is_subscribed)
{
    OK(gyre_topic_create(NULL, &topic));
    connect_server_pair();
    gyre_websocket *early = ws;
    gyre_stream *early_peer = peer;
    ws = NULL, peer = NULL;
    connect_server_pair();
    publish("nobody");
    OK(gyre_topic_subscribe(topic, early));
    publish("one");
    OK(gyre_topic_subscribe(topic, ws));
    OK(gyre_topic_subscribe(topic, ws));
    publish("two");
    EXPECT(TEXT, "two");
    OK(gyre_topic_unsubscribe(topic, ws));
    publish("three");
    IS(counters().subscribers, 1);
    gyre_topic_destroy(topic);
    expect_text(early_peer, "\x81\x03one\x81\x03two\x81\x05three");
    OK(gyre_websocket_shutdown(ws, 1000, NULL));
    expect_close(peer, 1000);
    OK(gyre_stream_close(early_peer, NULL, NULL));
    OK(gyre_websocket_close(early, NULL, NULL));
}

Test(topic, bad_messages_and_subscribers_are_refused)
{
    IS(gyre_topic_create(&(gyre_topic_options){.backlog_limit_bytes = 100, .history_bytes = 26}, &topic), -EINVAL);
    OK(gyre_topic_create(&(gyre_topic_options){.backlog_limit_bytes = 2}, &topic));
    IS(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "\xff", 1), -EILSEQ);
    IS(gyre_topic_publish(topic, GYRE_MESSAGE_TEXT, "abc", 3), -EMSGSIZE);
    IS(gyre_topic_publish(topic, 9, "", 0), -EINVAL);
    connect_pair((gyre_websocket_handshake){.is_client = true}, (gyre_websocket_options){0});
    IS(gyre_topic_subscribe(topic, ws), -EOPNOTSUPP);
    connect_server_pair();
    OK(gyre_topic_subscribe(topic, ws));
    OK(gyre_websocket_shutdown(ws, 1000, NULL));
    IS(gyre_topic_subscribe(topic, ws), -EPIPE);
    IS(counters().subscribers + counters().published, 0);
    gyre_topic_destroy(topic);
}

Test(topic, a_socket_may_have_as_many_topics_as_the_limit_and_leaving_one_makes_room)
{
    enum {
        LIMIT = GYRE_TOPIC_SUBSCRIPTION_LIMIT
    };
    static gyre_topic *topics[LIMIT];
    connect_server_pair();
    for (int i = 0; i < LIMIT; i++) {
        OK(gyre_topic_create(NULL, &topics[i]));
        OK(gyre_topic_subscribe(topics[i], ws));
    }
    OK(gyre_topic_create(NULL, &topic));
    IS(gyre_topic_subscribe(topic, ws), -ENOBUFS);
    OK(gyre_topic_subscribe(topics[LIMIT - 1], ws));
    OK(gyre_topic_unsubscribe(topic, ws));
    IS(gyre_topic_subscribe(topic, ws), -ENOBUFS);
    OK(gyre_topic_unsubscribe(topics[7], ws));
    OK(gyre_topic_subscribe(topic, ws));
    OK(gyre_topic_publish(topics[7], GYRE_MESSAGE_TEXT, "left", 4));
    publish("joined");
    EXPECT(TEXT, "joined");
    for (int i = 0; i < LIMIT; i++)
        gyre_topic_destroy(topics[i]);
    gyre_topic_destroy(topic);
}

Test(topic, publishing_is_refused_while_a_loop_is_too_far_behind)
{
    static char data[1 << 20];
    OK(gyre_topic_create(NULL, &topic));
    connect_server_pair();
    OK(gyre_topic_subscribe(topic, ws));
    int status = 0;
    while ((status = gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, data, sizeof data)) == 0)
        continue;
    IS(status, -ENOBUFS);
    IS(counters().published, GYRE_TOPIC_QUEUE_LIMIT_BYTES / sizeof data);
    IS(RUN(gyre_websocket_receive, ws).status, -ENOBUFS);
    publish("again");
    gyre_topic_destroy(topic);
}

/* Subscribers that need no descriptors: each checks that it is sent exactly `expected`, or else never takes a byte. */

typedef struct sink {
    bool stalls;
    size_t received_bytes;
} sink;

static char *expected;
static size_t expected_bytes, finished;
static const gyre_stream_driver sink_driver;

static void sink_send(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    sink *self = gyre_stream_state(stream, &sink_driver);
    size_t start = self->received_bytes;
    if (self->stalls)
        return;
    for (size_t i = 0; i < count; self->received_bytes += pieces[i++].iov_len) {
        IS(self->received_bytes + pieces[i].iov_len <= expected_bytes, true);
        OK(memcmp(pieces[i].iov_base, expected + self->received_bytes, pieces[i].iov_len));
    }
    finished += self->received_bytes == expected_bytes;
    gyre_stream_sent(stream, 0, self->received_bytes - start);
}

static void sink_receive(gyre_stream *stream)
{
    (void)stream;
}

static void sink_interrupt(gyre_stream *stream)
{
    gyre_stream_sent(stream, -ECANCELED, 0);
}

static void sink_close(gyre_stream *stream)
{
    gyre_stream_closed(stream, 0);
}

static const gyre_stream_driver sink_driver = {
    .receive = sink_receive, .send = sink_send, .interrupt = sink_interrupt, .close = sink_close};

static gyre_websocket *subscribe_sink(bool stalls)
{
    gyre_stream *stream = NULL;
    gyre_websocket *socket = NULL;
    OK(gyre_stream_create(loop, &sink_driver, sizeof(sink), &stream));
    ((sink *)gyre_stream_state(stream, &sink_driver))->stalls = stalls;
    gyre_websocket_options options = {.ping_interval_ns = UINT64_MAX};
    OK(gyre_websocket_adopt(stream, &(gyre_websocket_handshake){0}, &options, &socket));
    OK(gyre_topic_subscribe(topic, socket));
    return socket;
}

Test(topic, ten_thousand_subscribers_get_every_message_while_one_never_reads)
{
    enum {
        SUBSCRIBERS = 10000,
        MESSAGES = 200,
        MESSAGE_BYTES = 300
    };
    static gyre_websocket *sockets[SUBSCRIBERS + 1];
    OK(gyre_topic_create(&(gyre_topic_options){.backlog_limit_bytes = 32 << 10}, &topic));
    for (size_t i = 0; i <= SUBSCRIBERS; i++)
        sockets[i] = subscribe_sink(i == SUBSCRIBERS / 2);
    expected = malloc(MESSAGES * (MESSAGE_BYTES + 14));
    for (size_t i = 0; i < MESSAGES; i++) {
        char data[MESSAGE_BYTES];
        fill_pattern(data, sizeof data, i * sizeof data);
        expected_bytes += build_frame(expected + expected_bytes, BINARY, data, sizeof data, false);
        OK(gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, data, sizeof data));
    }
    RUN_UNTIL(finished == SUBSCRIBERS);
    IS(counters().dropped, 1);
    IS(counters().subscribers, SUBSCRIBERS);
    IS(RUN(gyre_websocket_receive, sockets[SUBSCRIBERS / 2]).status, -ENOBUFS);
    for (size_t i = 0; i <= SUBSCRIBERS; i++)
        OK(gyre_websocket_abort(sockets[i]) ?: gyre_websocket_close(sockets[i], NULL, NULL));
    gyre_topic_destroy(topic);
    free(expected);
}

Test(topic, a_large_message_goes_to_a_few_subscribers_in_each_turn)
{
    enum {
        SUBSCRIBERS = 50,
        MESSAGE_BYTES = 1 << 20
    };
    static char data[MESSAGE_BYTES];
    gyre_websocket *sockets[SUBSCRIBERS];
    OK(gyre_topic_create(NULL, &topic));
    for (size_t i = 0; i < SUBSCRIBERS; i++)
        sockets[i] = subscribe_sink(false);
    expected = malloc(MESSAGE_BYTES + 14);
    expected_bytes = build_frame(expected, BINARY, data, sizeof data, false);
    OK(gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, data, sizeof data));
    while (finished < SUBSCRIBERS) {
        size_t finished_before = finished;
        gyre_loop_run_once(loop, 0);
        cr_assert_leq(finished - finished_before, 2);
    }
    for (size_t i = 0; i < SUBSCRIBERS; i++)
        OK(gyre_websocket_abort(sockets[i]) ?: gyre_websocket_close(sockets[i], NULL, NULL));
    gyre_topic_destroy(topic);
    free(expected);
}

/* Loops that each publish, and each have a subscriber with a real client. */

enum {
    THREADS = 3,
    EACH_SENDS = 2000
};

typedef struct member {
    pthread_t thread;
    uint32_t index;
    gyre_websocket *server, *client;
    uint32_t seen[THREADS * EACH_SENDS][2];
} member;

static pthread_barrier_t all_subscribed;

static void publish_and_listen(void *arg)
{
    member *self = arg;
    for (uint32_t i = 0; i < EACH_SENDS; i++) {
        if (gyre_topic_publish(topic, GYRE_MESSAGE_BINARY, (uint32_t[]){self->index, i}, 8) < 0)
            abort();
        if (i % 7 == 0)
            gyre_fiber_yield();
    }
    for (size_t i = 0; i < THREADS * EACH_SENDS; i++)
        memcpy(self->seen[i], ((gyre_message *)gyre_await(gyre_websocket_receive, self->client).data)->data, 8);
    gyre_loop_stop(gyre_fiber_loop());
}

static void *run_member(void *arg)
{
    member *self = arg;
    gyre_loop *own = NULL;
    gyre_stream *a = NULL, *b = NULL;
    if (gyre_loop_create(NULL, &own) || gyre_socket_pair(own, &a, &b) ||
        gyre_websocket_adopt(a, &(gyre_websocket_handshake){0}, NULL, &self->server) ||
        gyre_websocket_adopt(b, &(gyre_websocket_handshake){.is_client = true}, NULL, &self->client) ||
        gyre_topic_subscribe(topic, self->server) || gyre_fiber_spawn(own, publish_and_listen, self, NULL, NULL, NULL))
        abort();
    pthread_barrier_wait(&all_subscribed);
    gyre_loop_run(own);
    gyre_loop_destroy(own);
    return NULL;
}

Test(topic, all_loops_see_one_order_in_which_each_senders_order_holds)
{
    static member members[THREADS];
    OK(gyre_topic_create(NULL, &topic));
    OK(pthread_barrier_init(&all_subscribed, NULL, THREADS));
    for (uint32_t i = 0; i < THREADS; i++) {
        members[i].index = i;
        OK(pthread_create(&members[i].thread, NULL, run_member, &members[i]));
    }
    for (size_t i = 0; i < THREADS; i++) {
        OK(pthread_join(members[i].thread, NULL));
        OK(memcmp(members[i].seen, members[0].seen, sizeof members[0].seen));
    }
    uint32_t next[THREADS] = {0};
    for (size_t i = 0; i < THREADS * EACH_SENDS; i++)
        IS(members[0].seen[i][1], next[members[0].seen[i][0]]++);
    IS(counters().subscribers, 0);
    gyre_topic_destroy(topic);
}
