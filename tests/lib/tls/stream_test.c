#include "lib/tls/certificates.h"

#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

TLS_SUITE(tls_stream);

enum {
    LARGE = 12 << 20,
    RECORD_OVERHEAD = 22 /* Of TLS 1.3: header, type and tag. */
};

static char large[LARGE];
static gyre_stream *a, *b, *under_a, *under_b;

static void close_both(void)
{
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

static void say(gyre_stream *from, gyre_stream *to, const char *text)
{
    OK(gyre_write(from, text, strlen(text), NULL, NULL, NULL));
    expect_text(to, text);
}

static void narrow_pair(void)
{
    tls_pair(&a, &b);
    OK(gyre_stream_set_buffer_sizes(a, 128 << 10, 128 << 10));
    OK(gyre_stream_set_buffer_sizes(b, 128 << 10, 128 << 10));
    fill_pattern(large, LARGE, 0);
}

/* A pair whose transports the test can reach past TLS, since a retained stream keeps its pointer. */
static void tapped_pair(void)
{
    stream_pair(&under_a, &under_b);
    OK(gyre_stream_retain(under_a));
    OK(gyre_stream_retain(under_b));
    handshakes both = shake_hands_over(under_a, under_b, "site.test");
    OK(gyre_stream_release(under_a));
    OK(gyre_stream_release(under_b));
    a = both.server.stream;
    b = both.client.stream;
    say(a, b, "past the ticket");
}

Test(tls_stream, a_write_to_the_socket_under_it_is_refused_and_sends_no_clear_text)
{
    stream_pair(&under_a, &under_b);
    handshakes both = shake_hands_over(under_a, under_b, "site.test");
    a = both.server.stream;
    b = both.client.stream;
    IS(gyre_write(under_a, "secret", 6, NULL, NULL, NULL), -EBADF);
    IS(gyre_write(under_b, "secret", 6, NULL, NULL, NULL), -EBADF);
    IS(gyre_stream_close(under_a, NULL, NULL), -EBADF);
    say(a, b, "response");
    say(b, a, "request");
    close_both();
}

Test(tls_stream, a_ticket_waits_for_the_servers_first_write)
{
    tls_pair(&a, &b);
    say(b, a, "request");
    IS(recv(gyre_stream_fd(b), &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT), -1);
    say(a, b, "response");
    close_both();
    cr_assert(agree("site.test").server.resumed);
}

static size_t intercept(char *records)
{
    OK(gyre_stream_ref(under_b));
    gyre_result in = RUN(gyre_read, under_b);
    memcpy(records, in.data, in.count);
    return in.count;
}

static void inject(const char *records, size_t size)
{
    OK(RUN(gyre_write, under_a, records, size).status);
}

Test(tls_stream, write_then_close_delivers_everything_in_both_versions)
{
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .version = version});
        narrow_pair();
        IS(info_of(b).version, version);
        outcome closed = {0};
        OK(gyre_write(a, large, LARGE, NULL, NULL, NULL));
        OK(gyre_stream_close(a, record, &closed));
        expect_pattern_from(b, LARGE, 0);
        expect_end(b);
        OK(close_stream(b));
        OK(wait_for(&closed).status);
    }
}

static void expect_success(void *arg, const gyre_result *result)
{
    (void)arg;
    OK(result->status);
}

Test(tls_stream, any_mix_of_writes_and_file_ranges_comes_back_from_an_echo)
{
    narrow_pair();
    write_pattern_file("file", LARGE);
    gyre_file *file = RUN(gyre_file_open, loop, NULL, "file", NULL).file;
    outcome piped = {0};
    OK(gyre_pipe(a, a, NULL, record, &piped));
    uint64_t seed = 1, sent = 0;
    for (int i = 0; i < 400; i++) {
        size_t size = i % 9 ? random_below(&seed, 2 << random_below(&seed, 16)) : 16383 + random_below(&seed, 3);
        uint64_t kind = random_below(&seed, 8);
        OK(kind ? gyre_write(b, large + sent, size, NULL, kind % 2 ? expect_success : NULL, NULL)
                : gyre_write_file(b, file, sent, size, NULL, NULL, NULL));
        sent += size;
    }
    OK(gyre_shutdown(b, NULL, NULL, NULL));
    expect_pattern_from(b, sent, 0);
    expect_end(b);
    IS(wait_for(&piped).count, sent);
    OK(gyre_file_close(file, NULL, NULL));
    close_both();
}

Test(tls_stream, writes_of_one_turn_share_a_record)
{
    tapped_pair();
    for (int i = 0; i < 100; i++)
        OK(gyre_write(a, large, i == 50 ? 5000 : 10, NULL, expect_success, NULL));
    IS(intercept(large), 5990 + RECORD_OVERHEAD);
    close_both();
}

Test(tls_stream, records_may_arrive_a_byte_at_a_time)
{
    char records[256];
    tapped_pair();
    OK(gyre_write(a, "slowly", 6, NULL, NULL, NULL));
    size_t size = intercept(records);
    outcome read = {0};
    OK(gyre_read(b, NULL, record, &read));
    for (size_t i = 0; i < size; i++) {
        OK(read.calls);
        inject(records + i, 1);
        run_a_little();
    }
    gyre_result in = wait_for(&read);
    IS(in.count, 6);
    OK(memcmp(in.data, "slowly", 6));
    close_both();
}

Test(tls_stream, a_damaged_record_ends_reads_and_writes_with_an_error)
{
    char records[256];
    tapped_pair();
    OK(gyre_write(a, "pay 10", 6, NULL, NULL, NULL));
    size_t size = intercept(records);
    records[9] ^= 1;
    inject(records, size);
    IS(RUN(gyre_read, b).status, -EPROTO);
    IS(RUN(gyre_write, b, "x", 1).status, -EPROTO);
    gyre_result alerted = RUN(gyre_read, a);
    IS(alerted.status, -EPROTO);
    cr_assert(strstr(gyre_result_explain(&alerted), "alert bad record mac"));
    close_both();
}

Test(tls_stream, an_end_without_close_notify_is_an_error)
{
    tls_pair(&a, &b);
    OK(RUN(gyre_write, a, "half", 4).status);
    OK(shutdown(gyre_stream_fd(a), SHUT_WR));
    expect_text(b, "half");
    IS(RUN(gyre_read, b).status, -ECONNRESET);
    close_both();
}

Test(tls_stream, close_after_a_refused_write_does_not_look_complete)
{
    tls_pair(&a, &b);
    OK(gyre_stream_set_write_limit(a, 10));
    OK(gyre_write(a, "half", 4, NULL, NULL, NULL));
    IS(gyre_write(a, large, 11, NULL, NULL, NULL), -ENOBUFS);
    IS(close_stream(a), -ENOBUFS);
    expect_text(b, "half");
    IS(RUN(gyre_read, b).status, -ECONNRESET);
    /* After a FIN the state would be TCP_CLOSE_WAIT. */
    struct tcp_info socket;
    OK(getsockopt(gyre_stream_fd(b), IPPROTO_TCP, TCP_INFO, &socket, &(socklen_t){sizeof socket}));
    IS(socket.tcpi_state, TCP_CLOSE);
    OK(close_stream(b));
}

Test(tls_stream, shutdown_leaves_the_other_direction_open)
{
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .version = version});
        tls_pair(&a, &b);
        OK(RUN(gyre_shutdown, b).status);
        expect_end(a);
        say(a, b, "the answer");
        OK(close_stream(a));
        expect_end(b);
        OK(close_stream(b));
    }
}

Test(tls_stream, a_peer_that_does_not_read_holds_back_the_writer)
{
    narrow_pair();
    outcome written = {0};
    OK(gyre_write(a, large, LARGE, NULL, record, &written));
    expect_pattern_from(b, 1, 0);
    run_for(200 * GYRE_MILLISECOND);
    OK(written.calls);
    cr_assert_gt(gyre_stream_queued_bytes(a), LARGE - (2 << 20));
    cr_assert_lt(stats().buffer_bytes, 1 << 20);
    expect_pattern_from(b, LARGE - 1, 1);
    IS(wait_for(&written).count, LARGE);
    close_both();
}

Test(tls_stream, a_stalled_write_meets_its_deadline_however_small_it_is)
{
    narrow_pair();
    gyre_result last = {0};
    size_t sent = 0;
    while (last.status == 0) {
        cr_assert_lt(sent, 2 << 20);
        last = RUN_WITH(deadline_in(100 * GYRE_MILLISECOND), gyre_write, a, large + sent, 8000);
        sent += last.count;
    }
    IS(last.status, -ETIMEDOUT);
    IS(gyre_write(a, "x", 1, NULL, NULL, NULL), -ETIMEDOUT);
    expect_pattern_from(b, sent, 0);
    close_both();
}

Test(tls_stream, a_cancelled_read_loses_nothing_and_lets_the_loop_end)
{
    tls_pair(&a, &b);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_read, b).status, -ETIMEDOUT);
    OK(RUN(gyre_write, a, "late", 4).status);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_read, a).status, -ETIMEDOUT);
    OK(gyre_loop_run(loop));
    expect_text(b, "late");
    close_both();
}

Test(tls_stream, abort_fails_what_is_pending)
{
    narrow_pair();
    outcome read = {0}, written = {0};
    OK(gyre_read(a, NULL, record, &read));
    OK(gyre_write(a, large, LARGE, NULL, record, &written));
    run_for(20 * GYRE_MILLISECOND);
    OK(gyre_stream_abort(a));
    IS(wait_for(&read).status, -ECONNABORTED);
    IS(wait_for(&written).status, -ECONNABORTED);
    IS(close_stream(a), -ECONNABORTED);
    gyre_result in;
    while ((in = RUN(gyre_read, b)).count > 0)
        continue;
    IS(in.status, -ECONNRESET);
    OK(close_stream(b));
}

Test(tls_stream, two_sides_that_write_and_close_without_reading_both_finish)
{
    narrow_pair();
    outcome closed = {0};
    OK(gyre_write(a, large, LARGE / 4, NULL, NULL, NULL));
    OK(gyre_write(b, large, LARGE / 4, NULL, NULL, NULL));
    OK(gyre_stream_close(a, record, &closed));
    cr_assert_neq(close_stream(b), -ETIMEDOUT);
    cr_assert_neq(wait_for(&closed).status, -ETIMEDOUT);
}

static void *write_close_and_destroy(void *address)
{
    gyre_loop *own = NULL;
    outcome step = {0};
    OK(gyre_loop_create(NULL, &own));
    OK(gyre_connect(own, address, NULL, record, &step));
    OK(gyre_loop_run(own));
    OK(gyre_tls_connect(client, step.result.stream, "site.test", NULL, record, &step));
    OK(gyre_loop_run(own));
    OK(gyre_write(step.result.stream, large, LARGE, NULL, NULL, NULL));
    OK(gyre_stream_close(step.result.stream, record, &step));
    OK(gyre_loop_destroy(own));
    OK(step.result.status);
    return NULL;
}

Test(tls_stream, destroying_loops_lets_their_closes_finish)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    fill_pattern(large, LARGE, 0);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        OK(pthread_create(&threads[i], NULL, write_close_and_destroy, &address));
    for (int i = 0; i < 3; i++) {
        gyre_stream *transport = RUN(gyre_accept, listener).stream;
        a = RUN(gyre_tls_accept, server, transport).stream;
        expect_pattern_from(a, LARGE, 0);
        expect_end(a);
        OK(close_stream(a));
    }
    for (int i = 0; i < 3; i++)
        OK(pthread_join(threads[i], NULL));
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(tls_stream, destroying_the_loop_ends_open_streams)
{
    narrow_pair();
    outcome read = {0}, written = {0};
    OK(gyre_read(a, NULL, record, &read));
    OK(gyre_write(a, large, LARGE, NULL, record, &written));
    run_a_little();
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(read.result.status, -ECANCELED);
    IS(written.result.status, -ECANCELED);
}

Test(tls_stream, runs_inside_another_and_outlives_its_contexts)
{
    tls_pair(&a, &b);
    handshakes inner = shake_hands_over(a, b, "site.test");
    gyre_tls_context_destroy(server);
    gyre_tls_context_destroy(client);
    server = client = NULL;
    say(inner.client.stream, inner.server.stream, "twice wrapped");
    OK(close_stream(inner.server.stream));
    expect_end(inner.client.stream);
    OK(close_stream(inner.client.stream));
}

Test(tls_stream, cancelling_a_later_write_leaves_earlier_ones_whole)
{
    narrow_pair();
    outcome earlier = {0};
    OK(gyre_write(a, large, LARGE - 100, NULL, record, &earlier));
    IS(RUN_WITH(deadline_in(20 * GYRE_MILLISECOND), gyre_write, a, large + LARGE - 100, 100).status, -ETIMEDOUT);
    expect_pattern_from(b, LARGE - 100, 0);
    OK(wait_for(&earlier).status);
    close_both();
}

Test(tls_stream, cancelling_an_empty_write_repeats_no_byte)
{
    narrow_pair();
    gyre_cancel *token = new_token();
    size_t size = 0;
    for (; gyre_stream_queued_bytes(a) == 0; size += 8000) {
        OK(gyre_write(a, large + size, 4000, NULL, NULL, NULL));
        OK(gyre_write(a, "", 0, token, NULL, NULL));
        OK(gyre_write(a, large + size + 4000, 4000, NULL, NULL, NULL));
        run_a_little();
        run_for(5 * GYRE_MILLISECOND);
    }
    OK(gyre_cancel_fire(token));
    OK(gyre_shutdown(a, NULL, NULL, NULL));
    expect_pattern_from(b, size, 0);
    expect_end(b);
    close_both();
}
