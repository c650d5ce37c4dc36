/* The cache, and what gyre does better than glibc with servers that misbehave. */
#include "lib/dns/scripted.h"
#include "lib/dns/servers.h"

static scripted_server server;

static void end(void)
{
    stop_scripted_server(&server);
    dns_fixture_end();
}

TestSuite(query, .init = fixture_begin, .fini = end, .timeout = 120);

static void serve(const char *settings, uint32_t ttl_seconds, const rule *rules, size_t rule_count)
{
    server = (scripted_server){1, rules, rule_count, ttl_seconds, loopback(0)};
    cr_assert(start_scripted_server(&server));
    char text[256];
    snprintf(text, sizeof text, "options timeout:30\n%s", settings);
    use_resolver(server.address, text, "", (gyre_resolver_options){0});
}

#define SERVE(settings, ttl_seconds, ...)      \
    static const rule rules[] = {__VA_ARGS__}; \
    serve(settings, ttl_seconds, rules, sizeof rules / sizeof *rules)

/* @return How many addresses the name has, or an error. */
static int look_up(const char *name, int family)
{
    gyre_result found = RUN(gyre_resolve, resolver, name, 80, family);
    gyre_result_release(&found);
    return found.status ?: (int)found.count;
}

Test(query, answers_and_missing_names_are_cached_and_failures_are_not)
{
    SERVE("options attempts:1", 3600, {"a.test", ANSWER}, {"bad.test", SERVER_FAILURE});
    for (int i = 1; i <= 3; i++) {
        IS(look_up("A.test", AF_UNSPEC), 2);
        IS(look_up("a.test.", AF_INET6), 1);
        IS(look_up("none.test.", AF_INET), -ENXIO);
        IS(look_up("bad.test.", AF_INET), -EAGAIN);
        IS(server.query_count, 3 + i);
    }
}

Test(query, an_answer_is_asked_for_again_after_its_ttl)
{
    SERVE("", 1, {NULL, ANSWER});
    IS(look_up("a.test", AF_INET), 1);
    run_for(GYRE_SECOND);
    IS(look_up("a.test", AF_INET), 1);
    IS(server.query_count, 2);
}

Test(query, look_ups_share_a_query_and_a_ttl_of_zero_is_not_cached)
{
    SERVE("", 0, {NULL, ANSWER});
    gyre_cancel *token = new_token();
    outcome first = {0}, second = {0};
    IS(look_up("a.test", AF_INET), 1);
    OK(gyre_resolve(resolver, "a.test", 1, AF_INET, token, record, &first));
    OK(gyre_resolve(resolver, "a.test", 2, AF_INET, NULL, record, &second));
    OK(gyre_cancel_fire(token));
    gyre_result found = wait_for(&second);
    IS(gyre_address_port(found.data), 2);
    gyre_result_release(&found);
    IS(wait_for(&first).status, -ECANCELED);
    IS(server.query_count, 2);
}

Test(query, a_change_of_settings_empties_the_cache_and_restarts_pending_queries)
{
    SERVE("", 3600, {NULL, ANSWER});
    IS(look_up("a.test", AF_INET), 1);
    write_resolv_conf(open_silent_server(), "options timeout:30\n");
    run_for(GYRE_SECOND);
    outcome stuck = {0};
    OK(gyre_resolve(resolver, "a.test", 80, AF_INET, NULL, record, &stuck));
    RUN_UNTIL(count_silent_queries() > 0);
    write_resolv_conf(server.address, "");
    run_for(GYRE_SECOND);
    IS(look_up("b.test", AF_INET), 1);
    gyre_result found = wait_for(&stuck);
    OK(found.status);
    gyre_result_release(&found);
}

Test(query, the_cache_drops_the_least_recently_used_names)
{
    SERVE("", 3600, {NULL, ANSWER});
    for (int i = 0; i < 6000; i++) {
        char name[32];
        sprintf(name, "n%d.test", i);
        IS(look_up(name, AF_INET), 1);
        IS(look_up("busy.test", AF_INET), 1);
    }
    IS(look_up("n5000.test", AF_INET), 1);
    IS(server.query_count, 6001);
    IS(look_up("n0.test", AF_INET), 1);
    IS(server.query_count, 6002);
}

Test(query, the_caches_of_a_process_share_one_limit)
{
    SERVE("", 3600, {NULL, ANSWER});
    gyre_resolver *all[20];
    int second_queries[20];
    for (int i = 0; i < 20; i++) {
        resolver = i == 0 ? resolver : NULL;
        use_resolver(server.address, "options timeout:30", "", (gyre_resolver_options){0});
        all[i] = resolver;
        for (int j = 0; j <= 1900; j++) {
            char name[256];
            sprintf(name, "%060d.%060d.%060d.%060d.test", 0, 0, 0, j % 1900);
            int before = server.query_count;
            IS(look_up(name, AF_INET), 1);
            second_queries[i] = server.query_count - before;
        }
    }
    IS(second_queries[0], 0);
    IS(second_queries[19], 1);
    for (int i = 0; i < 19; i++)
        OK(gyre_resolver_destroy(all[i]));
}

Test(query, names_that_cannot_or_must_not_be_sent_are_skipped)
{
    SERVE("search b\xc3\xbc.test a..test onion a.test", 60, {"w.a.test", ANSWER}, {NULL, SILENCE});
    IS(look_up("w", AF_INET), 1);
    IS(server.query_count, 1);
}

Test(query, a_late_response_from_an_earlier_server_counts)
{
    SERVE("", 60, {NULL, SLOW});
    gyre_address servers[8] = {server.address, open_silent_server()};
    for (int i = 2; i < 8; i++)
        servers[i] = servers[1];
    gyre_resolver_options options = {.servers = servers, .server_count = 8, .timeout_ns = GYRE_SECOND, .attempts = 5};
    use_resolver(server.address, "", "", options);
    IS(look_up("a.test", AF_INET), 1);
    IS(server.query_count, 1);
}

Test(query, cached_names_do_not_wait_behind_a_crowd_of_unanswered_ones)
{
    SERVE("", 3600, {"a.test", ANSWER}, {NULL, SILENCE});
    IS(look_up("a.test", AF_INET), 1);
    for (int i = 0; i < 2000; i++) {
        char name[32];
        sprintf(name, "n%d.test", i);
        OK(gyre_resolve(resolver, name, 80, AF_INET, NULL, NULL, NULL));
    }
    IS(look_up("a.test", AF_INET), 1);
    cr_assert_leq(server.query_count, 1 + 512);
}

Test(query, a_search_goes_on_past_a_domain_that_is_refused)
{
    SERVE("search a.test b.test\noptions ndots:5", 60, {"w.x.a.test", REFUSAL}, {"w.x.b.test", ANSWER});
    IS(look_up("w.x", AF_UNSPEC), 2);
}

Test(query, a_name_whose_addresses_cannot_be_fetched_over_tcp_is_not_taken_for_missing)
{
    SERVE("search a.test b.test", 60, {"four.a.test", NO_TCP, ns_t_a}, {"four.a.test", NO_RECORDS},
          {"six.a.test", NO_TCP, ns_t_aaaa}, {"six.a.test", NO_RECORDS}, {"four.b.test", ANSWER});
    IS(look_up("four.a.test.", AF_UNSPEC), -EAGAIN);
    IS(look_up("six.a.test.", AF_UNSPEC), -EAGAIN);
    IS(look_up("four", AF_UNSPEC), -EAGAIN);
    IS(look_up("four", AF_INET), -EAGAIN);
}

/* The server is given as an option, so a misread file sends nothing elsewhere. */
static void expect_files_to_be_understood(void)
{
    OK(gyre_resolver_destroy(resolver));
    OK(gyre_resolver_create(loop, &(gyre_resolver_options){"resolv.conf", "hosts", &server.address, 1}, &resolver));
    for (const char *const *name = ARGS("one", "two", "db", "web"); *name; name++)
        cr_assert_eq(look_up(*name, AF_INET), 1, "%s", *name);
}

Test(query, the_files_may_have_commas_no_break_spaces_and_zeros)
{
    SERVE("", 60, {"db.x.test", ANSWER}, {"web.y.test", ANSWER});
    write_text_file("resolv.conf", "search x.test, y.test\n");
    write_text_file("hosts", "192.0.2.1 one,two\n");
    expect_files_to_be_understood();
    write_text_file("resolv.conf", "search\u00a0x.test\u00a0y.test\n");
    write_text_file("hosts", "192.0.2.1\u00a0one\u00a0 two\n");
    expect_files_to_be_understood();
    OK(run_shell("printf '\\0\\0\\nsearch x.test y.test' >resolv.conf; printf '#\\0\\n192.0.2.1 one two\\0' >hosts")
           .status);
    expect_files_to_be_understood();
}

Test(query, a_file_in_utf16_is_refused_with_its_cause)
{
    SERVE("", 60, {"one", ANSWER});
    OK(run_shell("printf '\\357\\273\\277192.0.2.1 one\\r\\n' | iconv -f UTF-8 -t UTF-16LE >hosts").status);
    OK(gyre_resolver_destroy(resolver));
    OK(gyre_resolver_create(loop, &(gyre_resolver_options){"resolv.conf", "hosts", &server.address, 1}, &resolver));
    gyre_result refused = RUN(gyre_resolve, resolver, "one", 80, AF_INET);
    IS(refused.status, -EMEDIUMTYPE);
    cr_assert_not_null(strstr(gyre_result_explain(&refused), "UTF-16"));
}

Test(query, a_server_that_rejects_edns_is_asked_without_it)
{
    SERVE("options edns0 attempts:1", 60, {NULL, NO_EDNS});
    IS(look_up("a.test", AF_UNSPEC), 2);
}

Test(query, connecting_does_not_wait_for_an_ipv6_answer_that_never_comes)
{
    SERVE("search a.test b.test", 60, {NULL, SILENCE, ns_t_aaaa}, {"w.b.test", ANSWER});
    gyre_result found = RUN(gyre_resolve, resolver, "w.b.test", 0, AF_INET);
    gyre_address address = *(gyre_address *)found.data;
    gyre_result_release(&found);
    gyre_listener *listener = NULL;
    OK(gyre_listen(loop, &address, NULL, &listener));
    OK(gyre_listener_address(listener, &address));
    for (int cached = 1; cached >= 0; cached--) {
        gyre_cancel *deadline = deadline_in(20 * GYRE_SECOND);
        gyre_result connected = RUN_WITH(deadline, gyre_connect_name, resolver, "w", gyre_address_port(&address));
        OK(connected.status);
        gyre_result_release(&connected);
        use_resolver(server.address, "options timeout:30\nsearch a.test b.test", "", (gyre_resolver_options){0});
    }
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(query, a_large_hosts_file_is_parsed_off_the_loop_and_shared_until_it_changes)
{
    SERVE("", 60, {NULL, NO_NAME});
    FILE *hosts = fopen("hosts", "we");
    for (int i = 0; i < 20000; i++)
        fprintf(hosts, "0.0.0.0 ad%d.test\r", i);
    OK(fclose(hosts));
    IS(look_up("ad19999.test", AF_UNSPEC), 1);
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.done, 1);

    gyre_resolver *first = resolver;
    gyre_resolver_options options = {.resolv_conf_path = "resolv.conf", .hosts_path = "hosts"};
    OK(gyre_resolver_create(loop, &options, &resolver));
    IS(look_up("ad0.test", AF_UNSPEC), 1);
    OK(gyre_resolver_destroy(first));
    IS(look_up("ad1.test", AF_UNSPEC), 1);
    OK(gyre_pool_read_stats(&pool));
    IS(pool.done, 1);
    write_text_file("hosts", "");
    run_for(GYRE_SECOND);
    IS(look_up("ad1.test", AF_UNSPEC), -ENXIO);
}
