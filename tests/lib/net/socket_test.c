#include "support/net.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

SUITE(socket);

static int option(gyre_stream *stream, int level, int name)
{
    int value = -1;
    OK(getsockopt(gyre_stream_fd(stream), level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

static void expect_same(const gyre_address *a, const gyre_address *b)
{
    char a_text[GYRE_ADDRESS_TEXT_BYTES], b_text[GYRE_ADDRESS_TEXT_BYTES];
    cr_assert_str_eq(gyre_address_format(a, a_text), gyre_address_format(b, b_text));
}

static void connect_through(const char *host, const char *from)
{
    gyre_address address, local, seen;
    gyre_listener *listener = NULL;
    OK(gyre_address_parse(host, 0, &address));
    OK(gyre_address_parse(from, 0, &local));
    int status = gyre_listen(loop, &address, NULL, &listener);
    if (status == -EADDRNOTAVAIL || status == -EAFNOSUPPORT)
        cr_skip_test("this machine has no %s", host);
    OK(gyre_listener_address(listener, &address));
    gyre_stream *client = RUN(gyre_connect_using, loop, &address, &(gyre_connect_options){.local = &local}).stream;
    gyre_stream *served = RUN(gyre_accept, listener).stream;
    OK(gyre_stream_peer_address(client, &seen));
    expect_same(&seen, &address);
    OK(gyre_stream_peer_address(served, &seen));
    OK(gyre_address_parse(from, gyre_address_port(&seen), &local));
    expect_same(&seen, &local);
    OK(gyre_stream_local_address(client, &local));
    expect_same(&seen, &local);
    OK(gyre_stream_close(client, NULL, NULL));
    OK(gyre_stream_close(served, NULL, NULL));
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, both_ends_know_their_addresses_over_ipv4)
{
    connect_through("127.0.0.1", "127.0.0.2");
}

Test(socket, both_ends_know_their_addresses_over_ipv6)
{
    connect_through("::1", "::1");
}

Test(socket, options_reach_the_socket)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    IS(option(a, IPPROTO_TCP, TCP_NODELAY), 1);
    IS(option(b, IPPROTO_TCP, TCP_NODELAY), 1);
    OK(gyre_stream_set_no_delay(a, false));
    IS(option(a, IPPROTO_TCP, TCP_NODELAY), 0);
    OK(gyre_stream_set_keep_alive(a, 1500 * GYRE_MILLISECOND, 7 * GYRE_SECOND, 3));
    IS(gyre_stream_set_keep_alive(a, GYRE_SECOND, GYRE_SECOND, 128), -EINVAL);
    IS(option(a, IPPROTO_TCP, TCP_KEEPINTVL), 7);
    IS(option(a, IPPROTO_TCP, TCP_KEEPCNT), 3);
    IS(option(a, IPPROTO_TCP, TCP_KEEPIDLE), 2);
    IS(option(a, SOL_SOCKET, SO_KEEPALIVE), 1);
    OK(gyre_stream_set_keep_alive(a, 0, 0, 0));
    IS(option(a, SOL_SOCKET, SO_KEEPALIVE), 0);
    OK(gyre_stream_set_buffer_sizes(a, 10000, 20000));
    IS(option(a, SOL_SOCKET, SO_RCVBUF), 40000);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

static int set_segment_size(void *size, int fd)
{
    gyre_address bound = {.size = sizeof bound.ipv4};
    OK(getsockname(fd, &bound.any, &bound.size));
    IS(gyre_address_port(&bound), 0);
    return setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, size, sizeof(int)) < 0 ? -errno : 0;
}

/* The segment size is agreed in the handshake, so the other end sees whether it was set in time. */
Test(socket, a_hook_sets_options_before_the_bind_or_connect_and_can_fail_it)
{
    for (int on_listener = 0; on_listener < 2; on_listener++) {
        int size = -1;
        gyre_listen_options listening = {.configure = on_listener ? set_segment_size : NULL, .configure_arg = &size};
        gyre_connect_options connecting = {.configure = on_listener ? NULL : set_segment_size, .configure_arg = &size};
        gyre_address address = loopback(0);
        gyre_listener *listener = NULL;
        IS(on_listener ? gyre_listen(loop, &address, &listening, &listener)
                       : gyre_connect_using(loop, &address, &connecting, NULL, NULL, NULL),
           -EINVAL);
        size = 1000;
        OK(gyre_listen(loop, &address, &listening, &listener));
        OK(gyre_listener_address(listener, &address));
        gyre_stream *client = RUN(gyre_connect_using, loop, &address, &connecting).stream;
        gyre_stream *served = RUN(gyre_accept, listener).stream;
        cr_assert_leq(option(on_listener ? client : served, IPPROTO_TCP, TCP_MAXSEG), 1000);
        OK(gyre_stream_close(client, NULL, NULL));
        OK(gyre_stream_close(served, NULL, NULL));
        OK(gyre_listener_close(listener, NULL, NULL));
    }
}

Test(socket, a_port_is_taken_until_its_listener_has_closed_and_then_free_at_once)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    for (int i = 0; i < 100; i++) {
        outcome accepted = {0}, closed = {0};
        OK(gyre_accept(listener, NULL, record, &accepted));
        IS(gyre_accept(listener, NULL, record, &accepted), -EBUSY);
        gyre_loop_run_once(loop, 0);
        IS(gyre_listen(loop, &address, &(gyre_listen_options){.share_port = true}, &listener), -EADDRINUSE);
        OK(gyre_listener_close(listener, record, &closed));
        OK(wait_for(&closed).status);
        IS(accepted.result.status, -ECANCELED);
        OK(gyre_listen(loop, &address, NULL, &listener));
    }
    OK(gyre_listener_close(listener, NULL, NULL));
    IS(RUN(gyre_connect, loop, &address).status, -ECONNREFUSED);
}

static int bind_to(void *arg, int fd)
{
    const gyre_address *address = arg;
    return bind(fd, &address->any, address->size) < 0 ? -errno : 0;
}

/* The hook does what the kernel does by chance to a client that keeps retrying a port of the ephemeral range. */
Test(socket, a_socket_that_meets_itself_is_refused_and_leaves_the_port_to_the_server)
{
    for (int wildcard = 0; wildcard < 2; wildcard++) {
        gyre_address address, target;
        gyre_listener *listener = listen_on_loopback(&address);
        outcome closed = {0};
        OK(gyre_listener_close(listener, record, &closed));
        OK(wait_for(&closed).status);
        OK(gyre_address_parse(wildcard ? "0.0.0.0" : "127.0.0.1", gyre_address_port(&address), &target));
        gyre_connect_options options = {.configure = bind_to, .configure_arg = &address};
        IS(RUN(gyre_connect_using, loop, &target, &options).status, -ECONNREFUSED);
        OK(gyre_listen(loop, &address, NULL, &listener));

        /* The same port on another address is another socket. */
        OK(gyre_address_parse("127.0.0.2", gyre_address_port(&address), &target));
        gyre_result connected = RUN(gyre_connect_using, loop, &address, &(gyre_connect_options){.local = &target});
        OK(connected.status);
        gyre_result_release(&connected);
        OK(gyre_listener_close(listener, NULL, NULL));
    }
}

Test(socket, a_connect_that_gets_no_answer_meets_its_deadline)
{
    gyre_address address = loopback(0);
    gyre_listener *listener = NULL;
    OK(gyre_listen(loop, &address, &(gyre_listen_options){.backlog = 1}, &listener));
    OK(gyre_listener_address(listener, &address));
    int fillers[] = {connect_plainly(&address), connect_plainly(&address)};
    IS(RUN_WITH(deadline_in(20 * GYRE_MILLISECOND), gyre_connect, loop, &address).status, -ETIMEDOUT);
    close(fillers[0]);
    close(fillers[1]);
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, cancels_that_race_with_accepts_and_connects_leak_nothing)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    uint64_t seed = 11;
    int delivered = 0;
    for (int i = 0; i < 1000; i++) {
        gyre_cancel *token = new_token();
        outcome ends[2] = {0};
        OK(gyre_accept(listener, token, record, &ends[0]));
        OK(gyre_connect(loop, &address, token, record, &ends[1]));
        for (uint64_t turns = random_below(&seed, 3); turns > 0; turns--)
            gyre_loop_run_once(loop, 0);
        OK(gyre_cancel_fire(token));
        for (int end = 0; end < 2; end++) {
            gyre_result result = wait_for(&ends[end]);
            IS(result.status, result.stream ? 0 : -ECANCELED);
            delivered += result.status == 0;
            gyre_result_release(&result);
        }
    }
    cr_assert(delivered > 0 && delivered < 2000);
    OK(gyre_listener_close(listener, NULL, NULL));
}

static void limit_descriptors(rlim_t count)
{
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = count < limit.rlim_max ? count : limit.rlim_max;
    OK(setrlimit(RLIMIT_NOFILE, &limit));
}

Test(socket, a_burst_while_the_loop_is_held_up_is_accepted_once_each)
{
    enum {
        CLIENTS = 2000
    };
    limit_descriptors(3 * CLIENTS);
    use_loop((gyre_loop_options){.ring_entries = 8});
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_accept, listener).status, -ETIMEDOUT);
    for (int i = 0; i < CLIENTS; i++) {
        int fd = connect_plainly(&address);
        IS(write(fd, &i, sizeof i), sizeof i);
        close(fd);
    }
    static bool seen[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        gyre_stream *stream = RUN(gyre_accept, listener).stream;
        int number = *(int *)RUN(gyre_read, stream).data;
        IS(seen[number], false);
        seen[number] = true;
        OK(gyre_stream_close(stream, NULL, NULL));
    }
    close(connect_plainly(&address));
    OK(close_stream(RUN(gyre_accept, listener).stream));
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, listening_fails_if_no_descriptor_would_be_left_for_a_client)
{
    gyre_address address;
    OK(gyre_address_parse("127.0.0.1:0", 0, &address));
    gyre_listener *listener = NULL;
    int status = -EMFILE;
    for (rlim_t limit = 0; status == -EMFILE; limit++) {
        limit_descriptors(limit);
        status = gyre_listen(loop, &address, NULL, &listener);
    }
    OK(status);
    struct rlimit least;
    OK(getrlimit(RLIMIT_NOFILE, &least));
    OK(gyre_listener_address(listener, &address));
    limit_descriptors(1024);
    close(connect_plainly(&address));
    limit_descriptors(least.rlim_cur);
    gyre_result accepted = RUN(gyre_accept, listener);
    limit_descriptors(1024);
    OK(accepted.status);
    OK(close_stream(accepted.stream));
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, accept_reports_running_out_of_descriptors_backs_off_and_resumes)
{
    enum {
        CLIENTS = 100
    };
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    for (int i = 0; i < CLIENTS; i++)
        close(connect_plainly(&address));
    limit_descriptors(32);
    gyre_stream *held[CLIENTS];
    int count = 0;
    gyre_result accepted;
    while ((accepted = RUN(gyre_accept, listener)).status == 0)
        held[count++] = accepted.stream;
    IS(accepted.status, -EMFILE);

    uint64_t start_ns = gyre_now_ns();
    for (int i = 0; i < 4; i++)
        IS(RUN(gyre_accept, listener).status, -EMFILE);
    cr_assert_geq(gyre_now_ns() - start_ns, 70 * GYRE_MILLISECOND);

    for (int i = 0; i < count; i++)
        OK(close_stream(held[i]));
    while (count < CLIENTS) {
        accepted = RUN(gyre_accept, listener);
        count += accepted.status == 0;
        gyre_result_release(&accepted);
    }
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, addresses_parse_as_people_type_them_and_print_plainly)
{
    const char *cases[][2] = {
        {"192.0.2.1", "192.0.2.1:80"},
        {" 192.0.2.1:8080\r\n", "192.0.2.1:8080"},
        {"LocalHost:1", "127.0.0.1:1"},
        {"::", "[::]:80"},
        {"[::1]", "[::1]:80"},
        {"[2001:DB8:0::1]:65535", "[2001:db8::1]:65535"},
        {"fe80::1%lo", "[fe80::1%lo]:80"},
        {"[fe80::1%1]:5", "[fe80::1%lo]:5"},
    };
    char text[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address address;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        OK(gyre_address_parse(cases[i][0], 80, &address));
        cr_assert_str_eq(gyre_address_format(&address, text), cases[i][1]);
    }
    const char *bad[] = {"",     "example.com", "1.2.3",     "1.2.3.4:", "1.2.3.4:65536", "1.2.3.4:-1", "1.2.3.4:8 0",
                         "[::1", "[::1]80",     "[1.2.3.4]", ":80",      "::1%",          "::1%no-such"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        cr_assert_eq(gyre_address_parse(bad[i], 80, &address), -EINVAL, "accepted '%s'", bad[i]);
}

static void stop_after_taking(rlim_t descriptor_limit, int taken)
{
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit = (struct rlimit){descriptor_limit, limit.rlim_max > descriptor_limit ? limit.rlim_max : descriptor_limit};
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        cr_skip_test("needs %lu descriptors", descriptor_limit);
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    for (int i = 0; i < 5; i++)
        close(connect_plainly(&address));
    OK(close_stream(RUN(gyre_accept, listener).stream));
    OK(gyre_listener_stop(listener));
    for (int i = 1; i < taken; i++)
        OK(close_stream(RUN(gyre_accept, listener).stream));
    IS(RUN(gyre_accept, listener).status, -ESHUTDOWN);
    close(connect_plainly(&address));
    IS(RUN(gyre_accept, listener).status, -ESHUTDOWN);
    for (int i = taken; i < 6; i++)
        OK(close(accept(gyre_listener_fd(listener), NULL, NULL)));
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(socket, a_stopped_listener_gives_what_it_took_and_leaves_the_rest_in_the_backlog)
{
    /* With few descriptors a listener takes one connection at a time, and otherwise all that are waiting. */
    stop_after_taking(1024, 1);
    stop_after_taking(8192, 5);
}

Test(socket, a_host_and_its_port_are_split_as_people_type_them)
{
    const struct {
        const char *text, *name;
        uint16_t port;
    } good[] = {{"Example.org", "Example.org", 7}, {" a:80\r\n", "a", 80},
                {"[::1]:65535", "::1", 65535},     {"[::1]", "::1", 7},
                {"fe80::1%lo", "fe80::1%lo", 7},   {"a:0080", "a", 80}};
    gyre_host host;
    for (size_t i = 0; i < sizeof good / sizeof *good; i++) {
        OK(gyre_host_parse(good[i].text, strlen(good[i].text), 7, &host));
        cr_assert_str_eq(host.name, good[i].name);
        IS(host.port, good[i].port);
        IS(host.has_port, good[i].port != 7);
    }
    const char *bad[] = {"",      " ",   ":80",  "a:",      "a:65536", "a:-1",
                         "a:8 0", "a b", "[::1", "[::1]80", "[]",      "a:99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_assert_eq(gyre_host_parse(bad[i], strlen(bad[i]), 7, &host), -EINVAL, "%s", bad[i]);
    IS(gyre_host_parse("a\0b", 3, 7, &host), -EINVAL);
}

Test(socket, accepted_clients_leave_an_eighth_of_the_descriptors_and_none_is_lost)
{
    enum {
        LIMIT = 128,
        RESERVED = LIMIT / 8
    };
    struct rlimit usual;
    OK(getrlimit(RLIMIT_NOFILE, &usual));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}));
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    for (int i = 0; i < LIMIT; i++)
        close(connect_plainly(&address));

    gyre_stream *clients[LIMIT];
    int count = 0;
    gyre_result accepted;
    while ((accepted = RUN(gyre_accept, listener)).status == 0)
        clients[count++] = accepted.stream;
    IS(accepted.status, -EMFILE);
    int spare[RESERVED - 1]; /* The client that waits its turn has one. */
    for (int i = 0; i < RESERVED - 1; i++)
        cr_assert_geq(spare[i] = dup(0), 0);
    for (int i = 0; i < RESERVED - 1; i++)
        close(spare[i]);

    for (int i = 0; i < count; i++)
        OK(gyre_stream_close(clients[i], NULL, NULL));
    while (count < LIMIT)
        if ((accepted = RUN(gyre_accept, listener)).status == 0) {
            OK(close_stream(accepted.stream));
            count++;
        }
    OK(gyre_listener_close(listener, NULL, NULL));
    OK(setrlimit(RLIMIT_NOFILE, &usual));
}
