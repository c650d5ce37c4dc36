#include "lib/udp/sockets.h"

#include <poll.h>
#include <pthread.h>

static gyre_udp *sender, *receiver;
static gyre_address from, to;

static void open_pair(const char *host)
{
    sender = open_udp(host, &from);
    receiver = open_udp(host, &to);
}

static void close_pair(void)
{
    OK(close_udp(sender));
    OK(close_udp(receiver));
}

SUITE(datagram);

Test(datagram, every_size_arrives_whole_with_its_origin)
{
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        const char *host = ipv6 ? "::1" : "127.0.0.1";
        size_t largest = GYRE_UDP_LIMIT_BYTES - (ipv6 ? 0 : 20);
        open_pair(host);
        const size_t sizes[] = {0, 1, 1200, 2048, 2049, 32768, largest};
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            send_pattern(sender, &to, sizes[i], i);
            gyre_udp_origin origin = expect_datagram(receiver, sizes[i], i);
            expect_address(&origin.peer, host, gyre_address_port(&from));
            expect_address(&origin.local, host, gyre_address_port(&to));
        }
        static char too_much[GYRE_UDP_LIMIT_BYTES + 1];
        IS(gyre_udp_send(sender, &to, too_much, largest + 1, NULL, NULL, NULL), -EMSGSIZE);
        close_pair();
    }
}

static size_t next_size(uint64_t *seed, size_t last)
{
    static const size_t usual[] = {0, 0, 1, 64, 1199, 1200, 1201};
    uint64_t choice = random_below(seed, 20);
    if (choice < 12)
        return last;
    return choice < 19 ? usual[choice - 12] : random_below(seed, 1500);
}

/* The second receiver is a plain socket, which shows what is on the wire. */
static void check_random_bursts(uint64_t seed)
{
    open_pair("127.0.0.1");
    int plain = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    gyre_address targets[2] = {to, loopback(0)};
    OK(bind(plain, &targets[1].any, targets[1].size));
    OK(getsockname(plain, &targets[1].any, &targets[1].size));
    for (int burst = 0; burst < 150; burst++) {
        size_t sizes[80], count = 1 + random_below(&seed, 80), target[80];
        for (size_t i = 0; i < count; i++) {
            sizes[i] = next_size(&seed, i ? sizes[i - 1] : 1200);
            target[i] = i && random_below(&seed, 8) ? target[i - 1] : random_below(&seed, 2);
            send_pattern(sender, &targets[target[i]], sizes[i], i);
        }
        for (size_t i = 0; i < count; i++) {
            char data[2000];
            ssize_t size = 0;
            if (target[i] == 0) {
                expect_datagram(receiver, sizes[i], i);
                continue;
            }
            RUN_UNTIL((size = recv(plain, data, sizeof data, 0)) >= 0);
            IS(size, sizes[i]);
            expect_pattern(data, sizes[i], i);
        }
    }
    expect_silence(receiver);
    close(plain);
    close_pair();
}

Test(datagram, bursts_keep_their_boundaries_and_order)
{
    check_random_bursts(1);
}

Test(datagram, bursts_keep_them_on_the_smallest_ring)
{
    use_loop((gyre_loop_options){.ring_entries = 2, .receive_buffers = 1});
    check_random_bursts(2);
}

Test(datagram, a_burst_of_one_size_takes_one_request_each_way)
{
    if (!offload_is_on())
        cr_skip_test("GSO and GRO are off");
    open_pair("127.0.0.1");
    send_pattern(sender, &to, 1, 0);
    expect_datagram(receiver, 1, 0);
    expect_silence(receiver);
    uint64_t before = stats().completions;
    for (int i = 0; i < 32; i++)
        send_pattern(sender, &to, 1200, i);
    for (int i = 0; i < 32; i++)
        expect_datagram(receiver, 1200, i);
    IS(stats().completions - before, 2);
    close_pair();
}

Test(datagram, sends_that_cannot_merge_still_leave_in_one_turn)
{
    open_pair("127.0.0.1");
    for (int i = 0; i < 60; i++)
        send_pattern(sender, &to, 1 + i, i);
    uint64_t before = stats().system_calls;
    gyre_loop_run_once(loop, 0);
    IS(gyre_udp_queued_bytes(sender), 0);
    IS(stats().system_calls - before, 1);
    close_pair();
}

Test(datagram, a_run_longer_than_one_message_is_split)
{
    open_pair("127.0.0.1");
    for (size_t size = 10; size <= 30000; size *= 3000) {
        int count = size == 10 ? 150 : 3;
        for (int i = 0; i < count; i++)
            send_pattern(sender, &to, size, i);
        for (int i = 0; i < count; i++)
            expect_datagram(receiver, size, i);
    }
    close_pair();
}

/* The kernel does not cut up messages for a socket that sends no checksums. */
Test(datagram, a_refused_run_is_sent_again_singly_and_in_order)
{
    open_pair("127.0.0.1");
    OK(setsockopt(gyre_udp_fd(sender), SOL_SOCKET, SO_NO_CHECK, &(int){1}, sizeof(int)));
    for (int i = 0; i < 40; i++)
        send_pattern(sender, &to, 100 + i / 10, i);
    for (int i = 0; i < 40; i++)
        expect_datagram(receiver, 100 + i / 10, i);
    close_pair();
}

Test(datagram, a_failed_send_affects_no_other)
{
    open_pair("127.0.0.1");
    gyre_address no_port = loopback(0);
    outcome failed[2] = {0}, sent = {0};
    send_pattern(sender, &to, 5, 0);
    OK(gyre_udp_send(sender, &no_port, "abc", 3, NULL, record, &failed[0]));
    OK(gyre_udp_send(sender, &no_port, "abc", 3, NULL, record, &failed[1]));
    OK(gyre_udp_send(sender, &to, "\0\1", 2, NULL, record, &sent));
    IS(wait_for(&failed[0]).status, -EINVAL);
    IS(wait_for(&failed[1]).status, -EINVAL);
    IS(wait_for(&sent).count, 2);
    expect_datagram(receiver, 5, 0);
    expect_datagram(receiver, 2, 0);
    close_pair();
}

Test(datagram, close_sends_what_is_queued_and_reports_an_unheard_failure)
{
    open_pair("127.0.0.1");
    gyre_address no_port = loopback(0);
    send_pattern(sender, &no_port, 7, 0);
    for (int i = 0; i < 100; i++)
        send_pattern(sender, &to, 1 + i, i);
    IS(close_udp(sender), -EINVAL);
    for (int i = 0; i < 100; i++)
        expect_datagram(receiver, 1 + i, i);
    OK(close_udp(receiver));
}

Test(datagram, close_cancels_a_receive_and_frees_the_port)
{
    open_pair("127.0.0.1");
    outcome in = {0};
    OK(gyre_udp_receive(receiver, NULL, NULL, record, &in));
    IS(gyre_udp_receive(receiver, NULL, NULL, record, &in), -EBUSY);
    run_a_little();
    OK(close_udp(receiver));
    IS(in.calls, 1);
    IS(in.result.status, -ECANCELED);
    OK(gyre_udp_open(loop, &to, NULL, &receiver));
    close_pair();
}

Test(datagram, a_cancelled_receive_loses_nothing)
{
    open_pair("127.0.0.1");
    expect_silence(receiver);
    send_pattern(sender, &to, 9, 3);
    run_for(5 * GYRE_MILLISECOND);
    expect_datagram(receiver, 9, 3);
    close_pair();
}

Test(datagram, a_cancelled_send_is_left_out_of_its_run)
{
    open_pair("127.0.0.1");
    gyre_cancel *token = new_token();
    outcome cancelled = {0};
    send_pattern(sender, &to, 4, 0);
    OK(gyre_udp_send(sender, &to, "gone", 4, token, record, &cancelled));
    send_pattern(sender, &to, 4, 1);
    OK(gyre_cancel_fire(token));
    IS(gyre_udp_send(sender, &to, "late", 4, token, NULL, NULL), -ECANCELED);
    IS(wait_for(&cancelled).status, -ECANCELED);
    expect_datagram(receiver, 4, 0);
    expect_datagram(receiver, 4, 1);
    close_pair();
}

Test(datagram, a_loan_lasts_until_the_next_receive_and_can_be_retained)
{
    open_pair("127.0.0.1");
    send_pattern(sender, &to, 100, 0);
    send_pattern(sender, &to, 200, 1);
    outcome in = {0};
    gyre_result first = RUN(gyre_udp_receive, receiver, NULL);
    OK(gyre_buffer_retain(loop, first.data));
    run_for(5 * GYRE_MILLISECOND);
    OK(gyre_udp_receive(receiver, NULL, NULL, record, &in));
    IS(gyre_udp_receive(receiver, NULL, NULL, record, &in), -EBUSY);
    expect_pattern(wait_for(&in).data, 200, 1);
    close_pair();
    expect_pattern(first.data, 100, 0);
    OK(gyre_buffer_release(loop, first.data));
}

Test(datagram, an_empty_one_can_be_retained_like_any_other)
{
    open_pair("127.0.0.1");
    send_pattern(sender, &to, 0, 0);
    gyre_result empty = RUN(gyre_udp_receive, receiver, NULL);
    IS(empty.count, 0);
    OK(gyre_buffer_retain(loop, empty.data));
    close_pair();
    OK(gyre_buffer_release(loop, empty.data));
}

Test(datagram, read_ahead_is_bounded)
{
    open_pair("127.0.0.1");
    for (int i = 0; i < 150; i++)
        send_pattern(sender, &to, 1 + i, i);
    for (int i = 0; i < 150; i++) {
        expect_datagram(receiver, 1 + i, i);
        run_a_little();
        IS(stats().buffer_bytes <= 33 << 16, true);
    }
    close_pair();
}

Test(datagram, the_send_limit_refuses_and_then_recovers)
{
    open_pair("127.0.0.1");
    OK(gyre_udp_set_send_limit(sender, 1000));
    send_pattern(sender, &to, 500, 0);
    IS(gyre_udp_queued_bytes(sender), 756);
    IS(gyre_udp_send(sender, &to, "", 0, NULL, NULL, NULL), -ENOBUFS);
    expect_datagram(receiver, 500, 0);
    send_pattern(sender, &to, 500, 1);
    expect_datagram(receiver, 500, 1);
    close_pair();
}

Test(datagram, a_connected_socket_hears_only_its_peer_until_it_disconnects)
{
    open_pair("127.0.0.1");
    gyre_udp *stranger = open_udp("127.0.0.1", NULL);
    IS(gyre_udp_send(receiver, NULL, "", 0, NULL, NULL, NULL), -EDESTADDRREQ);
    OK(gyre_udp_connect(receiver, &from));
    gyre_address peer;
    OK(gyre_udp_peer_address(receiver, &peer));
    expect_address(&peer, "127.0.0.1", gyre_address_port(&from));
    send_pattern(stranger, &to, 1, 0);
    send_pattern(sender, &to, 2, 0);
    expect_datagram(receiver, 2, 0);
    send_pattern(receiver, NULL, 3, 0);
    IS(gyre_udp_connect(receiver, NULL), -EBUSY);
    expect_datagram(sender, 3, 0);

    OK(gyre_udp_connect(receiver, NULL));
    IS(gyre_udp_peer_address(receiver, &peer), -ENOTCONN);
    send_pattern(stranger, &to, 4, 0);
    expect_datagram(receiver, 4, 0);
    OK(close_udp(stranger));
    close_pair();
}

/* The receiver keeps its port, and turns the sender away by being connected to itself. */
Test(datagram, a_refusal_is_reported_once_and_the_socket_goes_on)
{
    open_pair("127.0.0.1");
    OK(gyre_udp_connect(receiver, &to));
    OK(gyre_udp_connect(sender, &to));
    send_pattern(sender, NULL, 1, 0);
    IS(RUN(gyre_udp_receive, sender, NULL).status, -ECONNREFUSED);
    send_pattern(receiver, &from, 2, 0);
    expect_datagram(sender, 2, 0);
    close_pair();
}

Test(datagram, a_port_is_shared_only_by_consent)
{
    open_pair("127.0.0.1");
    gyre_udp *second = NULL;
    gyre_udp_options share = {.share_port = true};
    IS(gyre_udp_open(loop, &to, &share, &second), -EADDRINUSE);
    OK(gyre_udp_share_port(receiver));
    IS(gyre_udp_open(loop, &to, NULL, &second), -EADDRINUSE);
    IS(gyre_udp_open(loop, &to, &(gyre_udp_options){.reuse_address = true}, &second), -EADDRINUSE);
    OK(gyre_udp_open(loop, &to, &share, &second));
    OK(close_udp(second));
    close_pair();
}

Test(datagram, only_a_bound_udp_socket_is_adopted)
{
    int tcp = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_DGRAM, 0);
    IS(gyre_udp_adopt(loop, tcp, &receiver), -EINVAL);
    IS(gyre_udp_adopt(loop, fd, &receiver), -EINVAL);
    close(tcp);
    to = loopback(0);
    OK(bind(fd, &to.any, to.size));
    OK(gyre_udp_adopt(loop, fd, &receiver));
    OK(gyre_udp_local_address(receiver, &to));
    expect_silence(receiver);
    send_pattern(receiver, &to, 8, 0);
    expect_datagram(receiver, 8, 0);
    OK(close_udp(receiver));
}

Test(datagram, an_unreferenced_receive_lets_the_loop_end)
{
    open_pair("127.0.0.1");
    outcome in = {0};
    OK(gyre_udp_unref(receiver));
    OK(gyre_udp_receive(receiver, NULL, NULL, record, &in));
    OK(gyre_loop_run(loop));
    IS(in.calls, 0);
    OK(gyre_udp_ref(receiver));
    send_pattern(sender, &to, 1, 0);
    OK(gyre_loop_run(loop));
    IS(in.calls, 1);
    close_pair();
}

static void *use_from_another_thread(void *unused)
{
    (void)unused;
    bool refused = gyre_udp_send(sender, &to, "", 0, NULL, NULL, NULL) == -EPERM &&
                   gyre_udp_receive(sender, NULL, NULL, record, NULL) == -EPERM &&
                   gyre_udp_set_broadcast(sender, true) == -EPERM && gyre_udp_close(sender, NULL, NULL) == -EPERM;
    return refused ? sender : NULL;
}

Test(datagram, misuse_is_refused)
{
    open_pair("127.0.0.1");
    gyre_address path;
    OK(gyre_address_unix("socket", &path));
    IS(gyre_udp_open(loop, &path, NULL, &(gyre_udp *){NULL}), -EINVAL);
    IS(gyre_udp_send(sender, &path, "", 0, NULL, NULL, NULL), -EINVAL);
    IS(gyre_udp_send(sender, &to, NULL, 1, NULL, NULL, NULL), -EINVAL);
    IS(gyre_udp_reply(sender, NULL, "", 0, NULL, NULL, NULL), -EINVAL);
    IS(gyre_udp_receive(sender, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_udp_set_hops(sender, 256), -EINVAL);
    IS(gyre_udp_set_multicast_interface(sender, "no-such-one"), -ENODEV);
    pthread_t thread;
    void *refused = NULL;
    OK(pthread_create(&thread, NULL, use_from_another_thread, NULL));
    OK(pthread_join(thread, &refused));
    cr_assert_not_null(refused);
    OK(gyre_udp_close(sender, NULL, NULL));
    IS(gyre_udp_send(sender, &to, "", 0, NULL, NULL, NULL), -EBADF);
    OK(close_udp(receiver));
}

Test(datagram, the_loop_can_be_destroyed_at_any_turn)
{
    for (int turns = 0; turns < 5; turns++) {
        open_pair("127.0.0.1");
        outcome in = {0}, out = {0};
        OK(gyre_udp_receive(receiver, NULL, NULL, record, &in));
        for (int i = 0; i < 150; i++)
            send_pattern(sender, &to, 1 + i, 0);
        OK(gyre_udp_send(sender, &to, "last", 4, NULL, record, &out));
        for (int i = 0; i < turns; i++)
            gyre_loop_run_once(loop, 0);
        OK(gyre_loop_destroy(loop));
        IS(in.calls, 1);
        IS(out.calls, 1);
        OK(gyre_loop_create(NULL, &loop));
    }
}

Test(datagram, a_backlog_that_follows_lone_datagrams_is_soon_taken_in_batches)
{
    open_pair("127.0.0.1");
    for (int i = 0; i < 40; i++) {
        send_pattern(sender, &to, 10, i);
        expect_datagram(receiver, 10, i);
    }
    for (int i = 0; i < 120; i++)
        send_pattern(sender, &to, 1 + i, i);
    RUN_UNTIL(gyre_udp_queued_bytes(sender) == 0);
    uint64_t before = stats().system_calls;
    for (int i = 0; i < 120; i++)
        expect_datagram(receiver, 1 + i, i);
    cr_assert_lt(stats().system_calls - before, 40);
    close_pair();
}

/* Leaves an error from an earlier datagram on the sender's socket, with the receiver listening again. */
static void leave_a_refusal(void)
{
    open_pair("127.0.0.1");
    OK(gyre_udp_connect(sender, &to));
    OK(gyre_udp_connect(receiver, &to));
    OK(RUN(gyre_udp_send, sender, NULL, "x", 1).status);
    IS(poll(&(struct pollfd){.fd = gyre_udp_fd(sender)}, 1, -1), 1);
    OK(gyre_udp_connect(receiver, NULL));
}

static void exchange_a_burst(void)
{
    for (int i = 0; i < 10; i++)
        send_pattern(sender, NULL, 100, i);
    for (int i = 0; i < 10; i++)
        expect_datagram(receiver, 100, i);
}

Test(datagram, an_earlier_refusal_costs_no_send_without_a_callback_and_the_next_receive_reports_it)
{
    leave_a_refusal();
    exchange_a_burst();
    IS(RUN(gyre_udp_receive, sender, NULL).status, -ECONNREFUSED);
    send_pattern(receiver, &from, 2, 0);
    expect_datagram(sender, 2, 0);
    close_pair();
}

Test(datagram, close_reports_a_refusal_that_no_receive_did)
{
    leave_a_refusal();
    exchange_a_burst();
    IS(close_udp(sender), -ECONNREFUSED);
    OK(close_udp(receiver));
}

Test(datagram, a_send_with_a_callback_reports_an_earlier_refusal)
{
    leave_a_refusal();
    IS(RUN(gyre_udp_send, sender, NULL, "x", 1).status, -ECONNREFUSED);
    exchange_a_burst();
    close_pair();
}

Test(datagram, lone_datagrams_are_mostly_received_with_one_request_each)
{
    open_pair("127.0.0.1");
    /* Looking for more resumes after a millisecond, so the best of many runs is what counts. */
    for (uint64_t requests = UINT64_MAX, runs = 0; requests > 2 * 8 + 1; runs++) {
        cr_assert_lt(runs, 1000);
        uint64_t before = stats().submissions;
        for (int i = 0; i < 8; i++) {
            outcome got = {0};
            OK(gyre_udp_receive(receiver, NULL, NULL, record, &got));
            IS(gyre_loop_run_once(loop, 0), 1);
            send_pattern(sender, &to, 10, i);
            IS(wait_for(&got).count, 10);
        }
        requests = stats().submissions - before;
    }
    close_pair();
}

Test(datagram, one_that_loses_a_race_is_received_again)
{
    open_pair("127.0.0.1");
    const size_t sizes[] = {0, 7, 1200, 1200, 1200};
    for (size_t i = 0; i < 5; i++)
        send_pattern(sender, &to, sizes[i], i);
    for (size_t i = 0; i < 5; i++) {
        lose_race(gyre_async(loop, gyre_udp_receive, receiver, NULL));
        gyre_udp_origin origin = expect_datagram(receiver, sizes[i], i);
        expect_address(&origin.peer, "127.0.0.1", gyre_address_port(&from));
    }
    expect_silence(receiver);
    close_pair();
}

Test(datagram, a_loser_that_another_receive_has_followed_does_not_repeat_that_ones_datagram)
{
    open_pair("127.0.0.1");
    /* Buffers are reused, so the last datagram arrives at the address of one of these. */
    gyre_promise *stale[100];
    for (size_t i = 0; i < 100; i++) {
        send_pattern(sender, &to, 7, i);
        stale[i] = settled(gyre_async(loop, gyre_udp_receive, receiver, NULL));
    }
    send_pattern(sender, &to, 7, 0);
    expect_datagram(receiver, 7, 0);
    for (size_t i = 0; i < 100; i++)
        lose_race(stale[i]);
    expect_silence(receiver);
    close_pair();
}
