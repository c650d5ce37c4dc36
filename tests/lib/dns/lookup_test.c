#include "lib/dns/servers.h"

#include <pthread.h>
#include <sys/resource.h>

DNS_SUITE(lookup);

static const gyre_resolver_options defaults;

static void expect_addresses(const char *name, int family, const char *expected)
{
    gyre_result found = RUN(gyre_resolve, resolver, name, 80, family);
    cr_assert_eq(found.status, 0, "%s: %s", name, strerror(-found.status));
    char text[1024] = "", one[GYRE_ADDRESS_TEXT_BYTES];
    for (size_t i = 0; i < found.count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i ? " " : "",
                 gyre_address_format((gyre_address *)found.data + i, one));
    gyre_result_release(&found);
    cr_assert_str_eq(text, expected);
}

static int status_of(const char *name, int family)
{
    gyre_result found = RUN(gyre_resolve, resolver, name, 80, family);
    gyre_result_release(&found);
    return found.status;
}

static gyre_result name_of(const char *text)
{
    gyre_address address;
    OK(gyre_address_parse(text, 0, &address));
    return RUN(gyre_resolve_address, resolver, &address);
}

static void expect_name(const char *address, const char *name)
{
    gyre_result found = name_of(address);
    OK(found.status);
    cr_assert_str_eq(found.data, name);
    IS(found.count, strlen(name));
    gyre_result_release(&found);
}

Test(lookup, a_server_gives_the_addresses_of_each_family)
{
    use_resolver(start_dnsmasq(), "", "", defaults);
    expect_addresses("both.test", AF_UNSPEC, "192.0.2.1:80 [2001:db8::1]:80");
    expect_addresses("both.test", AF_INET, "192.0.2.1:80");
    expect_addresses("both.test", AF_INET6, "[2001:db8::1]:80");
    expect_addresses("alias.test", AF_UNSPEC, "192.0.2.4:80");
    expect_addresses(" Four.TEST.:443\r\n", AF_UNSPEC, "192.0.2.4:443");
    IS(status_of("four.test", AF_INET6), -ENXIO);
    IS(status_of("missing.test", AF_UNSPEC), -ENXIO);
    IS(status_of("refused.invalid", AF_UNSPEC), -EAGAIN);
}

Test(lookup, a_server_gives_the_name_of_an_address)
{
    use_resolver(start_dnsmasq(), "", "", defaults);
    expect_name("192.0.2.4", "four.test");
    expect_name("::ffff:192.0.2.4", "four.test");
    expect_name("2001:db8::1", "both.test");
    IS(name_of("192.0.2.99").status, -ENXIO);
}

Test(lookup, an_answer_too_large_for_a_datagram_comes_over_tcp)
{
    gyre_address server = start_dnsmasq();
    use_resolver(server, "", "", defaults);
    gyre_result found = RUN(gyre_resolve, resolver, "many.test", 80, AF_UNSPEC);
    OK(found.status);
    IS(found.count, 200);
    gyre_result_release(&found);
    use_resolver(server, "options use-vc\n", "", defaults);
    expect_addresses("both.test", AF_UNSPEC, "192.0.2.1:80 [2001:db8::1]:80");
}

Test(lookup, search_domains_and_ndots_are_honoured)
{
    gyre_address server = start_dnsmasq();
    use_resolver(server, "; a comment\r\n  Search\thome.test office.test # another\r\n", "", defaults);
    expect_addresses("web", AF_UNSPEC, "192.0.2.5:80");
    expect_addresses("four.test", AF_UNSPEC, "192.0.2.4:80");
    use_resolver(server, "domain office.test\noptions edns0 ndots:5", "", defaults);
    expect_addresses("four.test", AF_UNSPEC, "192.0.2.6:80");
    expect_addresses("four.test.", AF_UNSPEC, "192.0.2.4:80");
}

Test(lookup, search_domains_past_the_limit_are_ignored)
{
    gyre_address server = start_dnsmasq();
    for (int before = 31; before <= 32; before++) {
        char settings[512];
        char *end = stpcpy(settings, "search");
        for (int i = 0; i < before; i++)
            end += sprintf(end, " %d.test", i);
        strcpy(end, " office.test\noptions ndots:5");
        use_resolver(server, settings, "", defaults);
        expect_addresses("four.test", AF_INET, before < 32 ? "192.0.2.6:80" : "192.0.2.4:80");
    }
}

Test(lookup, the_hosts_file_and_literals_need_no_server)
{
    use_resolver(open_silent_server(), "",
                 "\xef\xbb\xbf"
                 "2001:db8::9 Box.Test\r\n"
                 "# 192.0.2.66 box.test\r\n"
                 "nonsense box.test\n\n192.0.2.77\n"
                 "\t192.0.2.9  box.test box # comment\r\n"
                 "192.0.2.9 later.test. b\xc3\xbc"
                 "cher.test\n"
                 "192.0.2.10 box.test",
                 defaults);
    expect_addresses("BOX.test.", AF_UNSPEC, "192.0.2.9:80 192.0.2.10:80 [2001:db8::9]:80");
    expect_addresses("box.test", AF_INET6, "[2001:db8::9]:80");
    expect_addresses("box", AF_UNSPEC, "192.0.2.9:80");
    expect_addresses("later.test", AF_UNSPEC, "192.0.2.9:80");
    expect_addresses("b\xc3\xbc"
                     "cher.test",
                     AF_UNSPEC, "192.0.2.9:80");
    expect_name("192.0.2.9", "box.test");
    expect_name("2001:db8::9", "box.test");
    expect_addresses("localhost", AF_UNSPEC, "127.0.0.1:80 [::1]:80");
    expect_addresses("app.localhost:81", AF_INET6, "[::1]:81");
    expect_addresses("192.0.2.3", AF_UNSPEC, "192.0.2.3:80");
    expect_addresses(" [2001:DB8::3]:53", AF_INET6, "[2001:db8::3]:53");
    expect_addresses("fe80::1%lo", AF_UNSPEC, "[fe80::1%lo]:80");
    IS(status_of("192.0.2.3", AF_INET6), -ENXIO);
    IS(status_of("m\xc3\xbcller.test", AF_UNSPEC), -EILSEQ);
    IS(count_silent_queries(), 0);
}

Test(lookup, an_address_has_the_first_name_of_its_first_line)
{
    static char hosts[200000];
    char *end = hosts, address[32], name[32];
    for (int line = 0; line < 4000; line++)
        end += sprintf(end, "192.0.2.%d n%d.test alias.test\n", line / 2 * 37 % 100 * 2, 9999 - line);
    use_resolver(open_silent_server(), "", hosts, (gyre_resolver_options){.timeout_ns = GYRE_MILLISECOND});
    for (int line = 0; line < 200; line += 2) {
        sprintf(address, "192.0.2.%d", line / 2 * 37 % 100 * 2);
        sprintf(name, "n%d.test", 9999 - line);
        expect_name(address, name);
    }
    IS(name_of("192.0.1.255").status, -ETIMEDOUT);
    IS(name_of("192.0.2.1").status, -ETIMEDOUT);
    IS(name_of("192.0.2.199").status, -ETIMEDOUT);
}

Test(lookup, text_that_is_no_name_is_refused)
{
    use_resolver(open_silent_server(), "", "", defaults);
    char long_label[65] = "", long_name[300] = "";
    memset(long_label, 'a', 64);
    for (int i = 0; i < 255; i++)
        long_name[i] = i % 2 ? '.' : 'a';
    const char *texts[] = {"",         " ",       ".",     "a..test",   "a b",       "http://a.test",
                           "a.test:",  "a:70000", "a:80x", "010.0.0.1", "1.2.3.999", "a\\046test",
                           long_label, long_name, NULL};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        cr_assert_eq(gyre_resolve(resolver, texts[i], 80, AF_UNSPEC, NULL, NULL, NULL), -EINVAL, "%s", texts[i]);
    IS(gyre_resolve(resolver, "a.test", 80, AF_UNIX, NULL, NULL, NULL), -EINVAL);
    IS(gyre_resolve_address(resolver, &(gyre_address){0}, NULL, NULL, NULL), -EINVAL);
    IS(gyre_resolver_create(loop, &(gyre_resolver_options){.server_count = 1}, &(gyre_resolver *){NULL}), -EINVAL);
}

Test(lookup, changed_files_are_read_again_and_a_missing_one_is_an_error)
{
    gyre_address server = start_dnsmasq();
    use_resolver(open_silent_server(), "", "192.0.2.1 box.test\n", defaults);
    expect_addresses("box.test", AF_UNSPEC, "192.0.2.1:80");
    OK(unlink("hosts"));
    write_resolv_conf(server, "# changed\n");
    run_for(GYRE_SECOND);
    gyre_result missing = RUN(gyre_resolve, resolver, "box.test", 80, AF_UNSPEC);
    IS(missing.status, -ENOENT);
    cr_assert_not_null(strstr(gyre_result_explain(&missing), "hosts_path"));
    write_text_file("hosts", "192.0.2.22 box.test\n");
    expect_addresses("box.test", AF_UNSPEC, "192.0.2.22:80");
    expect_addresses("four.test", AF_UNSPEC, "192.0.2.4:80");
    IS(count_silent_queries(), 0);
}

Test(lookup, resolv_conf_has_a_lower_limit_than_the_hosts_file)
{
    use_resolver(open_silent_server(), "", "192.0.2.1 box.test\n", defaults);
    OK(truncate("hosts", 2 << 20));
    OK(truncate("resolv.conf", (1 << 20) + 1));
    gyre_result refused = RUN(gyre_resolve, resolver, "box.test", 80, AF_INET);
    IS(refused.status, -EFBIG);
    cr_assert_not_null(strstr(gyre_result_explain(&refused), "resolv.conf is over 1 MiB"));
    OK(truncate("resolv.conf", 1 << 20));
    expect_addresses("box.test", AF_INET, "192.0.2.1:80");
}

Test(lookup, a_silent_server_times_out_after_its_attempts)
{
    use_resolver(open_silent_server(), "options attempts:3", "",
                 (gyre_resolver_options){.timeout_ns = 20 * GYRE_MILLISECOND});
    IS(status_of("a.test", AF_INET), -ETIMEDOUT);
    IS(count_silent_queries(), 3);
    IS(name_of("192.0.2.1").status, -ETIMEDOUT);
}

Test(lookup, the_next_server_is_asked_after_one_that_is_silent_or_turns_queries_away)
{
    gyre_address servers[] = {open_silent_server(), start_dnsmasq()};
    gyre_resolver_options options = {
        .servers = servers, .server_count = 2, .timeout_ns = 200 * GYRE_MILLISECOND, .attempts = 5};
    use_resolver(servers[0], "", "", options);
    expect_addresses("four.test", AF_INET, "192.0.2.4:80");
    cr_assert_geq(count_silent_queries(), 1);

    OK(connect(silent_socket, &servers[0].any, servers[0].size));
    options.timeout_ns = 30 * GYRE_SECOND;
    use_resolver(servers[0], "", "", options);
    gyre_result found = RUN_WITH(deadline_in(20 * GYRE_SECOND), gyre_resolve, resolver, "both.test", 80, AF_UNSPEC);
    IS(found.count, 2);
    gyre_result_release(&found);
    use_resolver(servers[0], "", "", defaults);
    IS(status_of("four.test", AF_UNSPEC), -EAGAIN);
}

Test(lookup, rotation_spreads_the_first_attempt)
{
    gyre_address servers[] = {start_dnsmasq(), open_silent_server()};
    use_resolver(servers[0], "options rotate", "", (gyre_resolver_options){.servers = servers, .server_count = 2});
    expect_addresses("four.test", AF_INET, "192.0.2.4:80");
    IS(count_silent_queries(), 0);
    OK(gyre_resolve(resolver, "both.test", 80, AF_INET, NULL, NULL, NULL));
    RUN_UNTIL(count_silent_queries() > 0);
}

Test(lookup, a_token_ends_one_look_up_and_destroying_the_resolver_ends_the_rest)
{
    use_resolver(open_silent_server(), "options timeout:30", "", defaults);
    static outcome others[600];
    for (int i = 0; i < 600; i++)
        OK(gyre_resolve(resolver, "a.test", 80, AF_INET, i == 0 ? deadline_in(50 * GYRE_MILLISECOND) : NULL, record,
                        &others[i]));
    IS(wait_for(&others[0]).status, -ETIMEDOUT);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_resolve, resolver, "b.test", 80, AF_INET).status, -ETIMEDOUT);
    IS(others[1].calls, 0);
    cr_assert_lt(count_descriptors(), 600);
    OK(gyre_resolver_destroy(resolver));
    IS(gyre_resolve(resolver, "a.test", 80, AF_INET, NULL, NULL, NULL), -EBADF);
    resolver = NULL;
    for (int i = 1; i < 600; i++)
        IS(wait_for(&others[i]).status, -ECANCELED);
}

static void count_answer(void *answers, const gyre_result *result)
{
    OK(result->status);
    ++*(int *)answers;
    gyre_result_release(result);
}

Test(lookup, a_crowd_of_look_ups_waits_its_turn)
{
    use_resolver(start_dnsmasq(), "options timeout:1 attempts:5", "", defaults);
    int answers = 0;
    for (int i = 0; i < 1000; i++) {
        char name[32];
        sprintf(name, "n%d.any.test", i);
        OK(gyre_resolve(resolver, name, 80, AF_INET, NULL, count_answer, &answers));
    }
    OK(gyre_loop_run(loop));
    IS(answers, 1000);
}

/* A look-up that has started has its answer from the hosts file, so only the others can still be cancelled. */
Test(lookup, look_ups_that_waited_for_the_files_start_a_slice_in_each_turn)
{
    use_resolver(open_silent_server(), "", "192.0.2.1 box.test\n", defaults);
    static outcome found[5000];
    for (int i = 0; i < 4990; i++)
        OK(gyre_resolve(resolver, "box.test", 80, AF_INET, NULL, record, &found[i]));
    while (!found[0].calls)
        gyre_loop_run_once(loop, GYRE_SECOND);
    for (int i = 4990; i < 5000; i++)
        OK(gyre_resolve(resolver, "box.test", 80, AF_INET, NULL, record, &found[i]));
    OK(gyre_resolver_destroy(resolver));
    resolver = NULL;
    int answers = 0;
    for (int i = 0; i < 5000; i++) {
        gyre_result result = wait_for(&found[i]);
        IS(result.status == 0 || result.status == -ECANCELED, true);
        answers += result.status == 0;
        gyre_result_release(&result);
    }
    cr_assert(answers >= 512 && answers <= 1024, "%d", answers);
}

Test(lookup, past_the_limit_a_look_up_is_refused)
{
    use_resolver(open_silent_server(), "", "", defaults);
    for (int i = 0; i < 65536; i++)
        OK(gyre_resolve(resolver, "a.test", 80, AF_INET, NULL, NULL, NULL));
    IS(gyre_resolve(resolver, "a.test", 80, AF_INET, NULL, NULL, NULL), -ENOBUFS);
}

Test(lookup, running_out_of_descriptors_is_named)
{
    use_resolver(open_silent_server(), "", "", defaults);
    OK(status_of("localhost", AF_INET));
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}));
    int status = status_of("a.test", AF_UNSPEC);
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    IS(status, -EMFILE);
}

static void *use_from_another_thread(void *unused)
{
    (void)unused;
    bool refused = gyre_resolve(resolver, "a.test", 80, AF_INET, NULL, NULL, NULL) == -EPERM &&
                   gyre_connect_name(resolver, "a.test", 80, NULL, NULL, NULL) == -EPERM &&
                   gyre_resolver_destroy(resolver) == -EPERM;
    return refused ? resolver : NULL;
}

Test(lookup, another_thread_is_refused)
{
    use_resolver(open_silent_server(), "", "", defaults);
    pthread_t thread;
    void *refused = NULL;
    OK(pthread_create(&thread, NULL, use_from_another_thread, NULL));
    OK(pthread_join(thread, &refused));
    cr_assert_not_null(refused);
}

Test(lookup, the_loop_can_be_destroyed_at_any_turn)
{
    gyre_address server = start_dnsmasq();
    for (int turns = 0, finished = 0; !finished; turns++) {
        use_resolver(server, "", "192.0.2.1 box.test\n", defaults);
        outcome found = {0};
        OK(gyre_resolve(resolver, "many.test", 80, AF_UNSPEC, NULL, record, &found));
        for (int i = 0; i < turns; i++)
            gyre_loop_run_once(loop, GYRE_SECOND);
        finished = found.calls;
        OK(gyre_loop_destroy(loop));
        IS(found.calls, 1);
        IS(found.result.status == 0 || found.result.status == -ECANCELED, true);
        gyre_result_release(&found.result);
        resolver = NULL;
        OK(gyre_loop_create(NULL, &loop));
    }
}

static void destroy_resolver(void *unused, int status)
{
    (void)unused, (void)status;
    OK(gyre_resolver_destroy(resolver));
    resolver = NULL;
}

Test(lookup, a_subscriber_can_destroy_the_resolver_while_the_loop_ends)
{
    gyre_cancel *older;
    gyre_subscription *subscription;
    OK(gyre_cancel_create(loop, NULL, &older));
    OK(gyre_subscription_create(older, destroy_resolver, NULL, &subscription));
    use_resolver(open_silent_server(), "", "192.0.2.1 box.test\n", defaults);
    OK(status_of("box.test", AF_INET));
    outcome found = {0};
    OK(gyre_resolve(resolver, "a.test", 80, AF_INET, older, record, &found));
    OK(gyre_loop_destroy(loop));
    IS(found.calls, 1);
    IS(found.result.status, -ECANCELED);
    OK(gyre_loop_create(NULL, &loop));
}

Test(lookup, a_subscriber_can_destroy_the_resolver_between_the_look_ups_that_its_token_ends)
{
    use_resolver(open_silent_server(), "", "", defaults);
    OK(status_of("localhost", AF_INET));
    gyre_cancel *token = new_token();
    gyre_subscription *subscription = NULL;
    static outcome found[300];
    for (int i = 0; i < 300; i++) {
        OK(gyre_resolve(resolver, "a.test", 80, AF_INET, token, record, &found[i]));
        if (i == 0)
            OK(gyre_subscription_create(token, destroy_resolver, NULL, &subscription));
    }
    OK(gyre_cancel_fire(token));
    OK(gyre_subscription_destroy(subscription));
    for (int i = 0; i < 300; i++)
        IS(wait_for(&found[i]).status, -ECANCELED);
}

/* Makes a look-up, and answers it in the silent server's place: there is no such name. @return Its source port. */
static uint16_t port_of_a_look_up(void)
{
    outcome found = {0};
    unsigned char query[512];
    gyre_address from = {.size = sizeof from.ipv4};
    ssize_t size = 0;
    OK(gyre_resolve(resolver, "a.test.", 80, AF_INET, NULL, record, &found));
    while ((size = recvfrom(silent_socket, query, sizeof query, MSG_DONTWAIT, &from.any, &from.size)) < 0)
        gyre_loop_run_once(loop, 0);
    query[2] |= 0x80;
    query[3] = 3;
    IS(sendto(silent_socket, query, (size_t)size, 0, &from.any, from.size), size);
    IS(wait_for(&found).status, -ENXIO);
    return gyre_address_port(&from);
}

Test(lookup, a_source_port_serves_a_bounded_run_of_look_ups_and_is_soon_closed)
{
    use_resolver(open_silent_server(), "options timeout:30", "", defaults);
    int descriptors = count_descriptors(), changes = 0;
    uint16_t port = port_of_a_look_up();
    for (int i = 0; i < 4 * 256; i++) {
        uint16_t next = port_of_a_look_up();
        changes += next != port;
        port = next;
    }
    cr_assert(changes >= 3 && changes < 256, "%d", changes);
    port_of_a_look_up();
    OK(gyre_loop_run(loop));
    run_for(GYRE_SECOND);
    OK(gyre_loop_run(loop));
    IS(count_descriptors(), descriptors);
}
