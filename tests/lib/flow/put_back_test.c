/* What a combinator's loser had taken goes back to where it came from. */
#include "lib/flow/shared.h"

#include <pthread.h>
#include <signal.h>

FLOW_SUITE(put_back);

#define RACE(...) combine(gyre_promise_race, (gyre_promise *[]){__VA_ARGS__, NULL})

static gyre_result combine(__typeof__(gyre_promise_race) *combinator, gyre_promise **members)
{
    size_t count = 0;
    while (members[count])
        count++;
    return RUN(gyre_promise_wait, combinator(loop, members, count, NULL));
}

static gyre_channel *channel_of(size_t capacity, size_t items)
{
    gyre_channel *channel;
    OK(gyre_channel_create(loop, capacity, &channel));
    for (size_t i = 1; i <= items; i++)
        OK(gyre_channel_send(channel, owned(i), NULL, NULL, NULL));
    return channel;
}

static gyre_promise *receive(gyre_channel *channel)
{
    return gyre_async(loop, gyre_channel_receive, channel);
}

static gyre_promise *time_out(gyre_promise *promise)
{
    OK(gyre_cancel_after(gyre_promise_token(promise), GYRE_MILLISECOND));
    return promise;
}

static void expect_items_and_close(gyre_channel *channel, size_t first, size_t last)
{
    IS(gyre_channel_count(channel), last + 1 - first);
    for (size_t i = first; i <= last; i++)
        IS(consume(RUN(gyre_channel_receive, channel)), i);
    OK(gyre_channel_close(channel, NULL, NULL));
}

Test(put_back, items_keep_their_order)
{
    gyre_channel *channel = channel_of(40, 40);
    for (size_t i = 1; i <= 20; i++)
        IS(consume(RACE(receive(channel), receive(channel), gyre_async(loop, gyre_channel_select, &channel, 1, NULL))),
           i);
    expect_items_and_close(channel, 21, 40);
}

Test(put_back, an_item_sent_in_the_winners_turn_stays_ahead_of_a_waiting_sender)
{
    gyre_channel *winning = channel_of(0, 0), *losing = channel_of(0, 0);
    gyre_promise *first = receive(winning), *second = receive(losing);
    outcome sent = {0};
    OK(gyre_channel_send(winning, owned(9), NULL, NULL, NULL));
    OK(gyre_channel_send(losing, (gyre_result){.status = -ECANCELED, .count = 1}, NULL, NULL, NULL));
    OK(gyre_channel_send(losing, owned(2), NULL, record, &sent));
    IS(consume(RACE(first, second)), 9);
    IS(RUN(gyre_channel_receive, losing).count, 1);
    IS(gyre_channel_count(losing), 0);
    IS(consume(RUN(gyre_channel_receive, losing)), 2);
    OK(wait_for(&sent).status);
    OK(gyre_channel_close(winning, NULL, NULL) | gyre_channel_close(losing, NULL, NULL));
}

Test(put_back, a_receive_that_took_nothing_adds_nothing)
{
    gyre_channel *channel = channel_of(1, 0);
    lose_race(time_out(receive(channel)));
    OK(RACE(receive(channel), gyre_async(loop, gyre_sleep, loop, 1)).status);
    expect_items_and_close(channel, 1, 0);
}

Test(put_back, an_item_goes_to_a_receiver_that_waits)
{
    gyre_channel *channel = channel_of(1, 1);
    gyre_promise *loser = receive(channel);
    outcome waiting = {0};
    OK(gyre_channel_receive(channel, NULL, record, &waiting));
    lose_race(loser);
    IS(consume(wait_for(&waiting)), 1);
    expect_items_and_close(channel, 1, 0);
}

Test(put_back, an_item_is_released_if_its_channel_has_ended)
{
    gyre_channel *channel = channel_of(1, 1);
    gyre_promise *loser = receive(channel);
    OK(gyre_channel_close(channel, NULL, NULL));
    OK(gyre_loop_run(loop));
    lose_race(loser);
    IS(owned_count, 0);
}

Test(put_back, a_shared_channel_takes_an_item_back_until_it_is_destroyed)
{
    gyre_shared_channel channel = {.capacity = 1};
    OK(gyre_shared_channel_send(NULL, &channel, owned(1), NULL, NULL, NULL));
    lose_race(gyre_async(loop, gyre_shared_channel_receive, loop, &channel));
    IS(gyre_shared_channel_count(&channel), 1);
    gyre_promise *loser = gyre_async(loop, gyre_shared_channel_receive, loop, &channel);
    OK(gyre_shared_channel_destroy(&channel));
    lose_race(loser);
    IS(owned_count, 0);
}

static gyre_promise *swallow(void *arg, gyre_result *result)
{
    (void)arg;
    gyre_result_release(result);
    *result = (gyre_result){0};
    return NULL;
}

Test(put_back, a_losing_chain_does_not_see_the_item)
{
    gyre_channel *channel = channel_of(3, 3);
    gyre_promise *winner = receive(channel);
    IS(consume(RACE(winner, gyre_promise_then(receive(channel), swallow, NULL))), 1);
    lose_race(gyre_promise_catch(receive(channel), swallow, NULL));
    expect_items_and_close(channel, 2, 3);
}

Test(put_back, an_item_that_a_reaction_has_seen_stays_taken)
{
    gyre_channel *channel = channel_of(2, 2);
    lose_race(gyre_promise_then(receive(channel), swallow, NULL));
    expect_items_and_close(channel, 2, 2);
}

Test(put_back, all_returns_what_it_had_collected_when_a_member_fails)
{
    gyre_channel *channel = channel_of(3, 3);
    gyre_promise *first = receive(channel), *second = receive(channel);
    gyre_promise *members[] = {first, gyre_promise_any(loop, &second, 1, NULL),
                               gyre_async(loop, gyre_sleep, loop, FOREVER_NS)};
    gyre_promise *all = gyre_promise_all(loop, members, 3);
    run_a_little();
    IS(gyre_channel_count(channel), 1);
    IS(RUN(gyre_promise_wait, time_out(all)).status, -ETIMEDOUT);
    expect_items_and_close(channel, 1, 3);
}

Test(put_back, a_loser_that_others_hold_keeps_its_result)
{
    gyre_channel *channel = channel_of(1, 1);
    gyre_promise *held = receive(channel);
    lose_race(gyre_promise_retain(held));
    IS(owned_count, 1);
    IS(consume(RUN(gyre_promise_wait, held)), 1);
    expect_items_and_close(channel, 1, 0);
}

Test(put_back, bytes_are_read_again)
{
    int peers[2];
    gyre_stream *streams[] = {stream_with_peer(&peers[0]), stream_with_peer(&peers[1])};
    for (int i = 0; i < 2; i++)
        IS(write(peers[i], "text", 4), 4);
    size_t winner;
    gyre_promise *reads[] = {gyre_async(loop, gyre_read, streams[0]), gyre_async(loop, gyre_read, streams[1])};
    IS(RUN(gyre_promise_wait, gyre_promise_race(loop, reads, 2, &winner)).count, 4);
    OK(close(peers[0]) | close(peers[1]));
    lose_race(gyre_async(loop, gyre_read, streams[!winner]));
    expect_text(streams[!winner], "text");
    for (int i = 0; i < 2; i++) {
        expect_end(streams[i]);
        OK(close_stream(streams[i]));
    }
}

Test(put_back, a_connection_waits_for_the_next_accept_or_closes_with_its_listener)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    int peer = connect_plainly(&address);
    IS(write(peer, "text", 4), 4);
    OK(close(peer));
    lose_race(gyre_async(loop, gyre_accept, listener));
    gyre_result accepted = RUN(gyre_accept, listener);
    OK(accepted.status);
    expect_text(accepted.stream, "text");
    OK(close_stream(accepted.stream));

    peer = connect_plainly(&address);
    lose_race(gyre_async(loop, gyre_accept, listener));
    OK(gyre_listener_close(listener, NULL, NULL));
    char byte;
    RUN_UNTIL(recv(peer, &byte, 1, MSG_DONTWAIT) == 0);
    OK(close(peer));
}

Test(put_back, a_signal_is_reported_to_the_next_wait)
{
    gyre_signal *signal;
    OK(gyre_signal_open(loop, SIGUSR1, &signal));
    OK(raise(SIGUSR1));
    lose_race(gyre_async(loop, gyre_signal_wait, signal));
    IS(RUN(gyre_signal_wait, signal).count, 1);
    OK(gyre_signal_close(signal, NULL, NULL));
}

Test(put_back, the_error_of_a_refused_chain_does_not_become_an_item)
{
    gyre_channel *channel = channel_of(1, 1);
    lose_race(gyre_promise_then(receive(channel), NULL, NULL));
    expect_items_and_close(channel, 1, 0);
}

Test(put_back, an_item_keeps_its_place_after_it_has_passed_through_another_loser)
{
    gyre_channel *channel = channel_of(2, 2);
    gyre_promise *members[] = {receive(channel), receive(channel), receive(channel), gyre_promise_create(loop, NULL)};
    gyre_promise *failing = gyre_promise_retain(members[3]), *all = gyre_promise_all(loop, members, 4);
    run_a_little();
    OK(gyre_promise_settle(failing, (gyre_result){.status = -EIO}) | gyre_promise_release(failing));
    IS(RUN(gyre_promise_wait, all).status, -EIO);
    expect_items_and_close(channel, 1, 2);
}

Test(put_back, items_keep_their_order_whichever_receives_lose_first)
{
    enum {
        ITEMS = 200,
        RECEIVES = 40
    };
    for (unsigned seed = 0; seed < 20; seed++) {
        unsigned state = seed;
        gyre_channel *channel = channel_of(rand_r(&state) % 2 ? ITEMS : 2 * ITEMS, ITEMS);
        gyre_promise *pending[RECEIVES] = {0};
        for (int step = 0; step < 300; step++) {
            gyre_promise **one = &pending[rand_r(&state) % RECEIVES];
            if (*one)
                lose_race(*one);
            *one = *one ? NULL : receive(channel);
        }
        for (int i = 0; i < RECEIVES; i++)
            if (pending[i])
                lose_race(pending[i]);
        expect_items_and_close(channel, 1, ITEMS);
    }
}

Test(put_back, an_item_comes_back_through_a_promise_of_a_wait)
{
    gyre_channel *channel = channel_of(1, 1);
    lose_race(gyre_async(loop, gyre_promise_wait, receive(channel)));
    expect_items_and_close(channel, 1, 1);
}

Test(put_back, a_read_that_another_has_followed_does_not_repeat_that_ones_bytes)
{
    int peer;
    gyre_stream *stream = stream_with_peer(&peer);
    IS(write(peer, "one", 3), 3);
    gyre_promise *stale = settled(gyre_async(loop, gyre_read, stream));
    IS(write(peer, "two", 3), 3);
    expect_text(stream, "two");
    lose_race(stale);
    OK(close(peer));
    expect_end(stream);
    OK(close_stream(stream));
}

static void lose_three_accepts(gyre_listener *listener, const gyre_address *address, int peers[3])
{
    gyre_promise *accepts[3];
    for (int i = 0; i < 3; i++) {
        peers[i] = connect_plainly(address);
        IS(write(peers[i], &"abc"[i], 1), 1);
        accepts[i] = settled(gyre_async(loop, gyre_accept, listener));
    }
    for (int i = 0; i < 3; i++)
        lose_race(accepts[(i + 1) % 3]);
}

Test(put_back, several_connections_wait_in_order_or_close_with_their_loop)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    int peers[3];
    lose_three_accepts(listener, &address, peers);
    for (int i = 0; i < 3; i++) {
        gyre_result accepted = RUN(gyre_promise_wait, time_out(gyre_async(loop, gyre_accept, listener)));
        OK(accepted.status);
        expect_text(accepted.stream, (char[]){"abc"[i], 0});
        OK(close(peers[i]));
        OK(close_stream(accepted.stream));
    }
    lose_three_accepts(listener, &address, peers);
    destroy_loop();
    for (int i = 0; i < 3; i++)
        OK(close(peers[i]));
}

Test(put_back, several_signals_are_all_reported)
{
    gyre_signal *signal;
    OK(gyre_signal_open(loop, SIGUSR1, &signal));
    gyre_promise *waits[2];
    for (int i = 0; i < 2; i++) {
        OK(raise(SIGUSR1));
        waits[i] = gyre_async(loop, gyre_signal_wait, signal);
    }
    for (int i = 0; i < 2; i++)
        lose_race(waits[i]);
    for (int i = 0; i < 2; i++)
        IS(RUN(gyre_promise_wait, time_out(gyre_async(loop, gyre_signal_wait, signal))).count, 1);
    OK(gyre_signal_close(signal, NULL, NULL));
}

enum {
    SHARED_ITEMS = 3000
};

static void *send_items(void *channel)
{
    for (size_t i = 1; i <= SHARED_ITEMS;
         i += gyre_shared_channel_send(NULL, channel, (gyre_result){.count = i}, NULL, NULL, NULL) == 0)
        sched_yield();
    return NULL;
}

Test(put_back, items_from_another_thread_arrive_once_and_in_order)
{
    gyre_shared_channel channel = {.capacity = 2};
    pthread_t sender;
    OK(pthread_create(&sender, NULL, send_items, &channel));
    unsigned seed = 1;
    for (size_t i = 1; i <= SHARED_ITEMS; i++) {
        gyre_promise *members[5] = {gyre_promise_of(loop, (gyre_result){0})};
        for (int more = rand_r(&seed) % 4; more > 0; more--)
            members[more] = gyre_async(loop, gyre_shared_channel_receive, loop, &channel);
        OK(combine(gyre_promise_race, members).status);
        IS(RUN(gyre_shared_channel_receive, loop, &channel).count, i);
    }
    OK(pthread_join(sender, NULL));
    OK(gyre_shared_channel_destroy(&channel));
}
