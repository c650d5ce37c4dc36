#include "lib/tls/certificates.h"
#include "support/program.h"
#include "tls/tls.h"

#include <stdlib.h>

TLS_SUITE(tls_handshake);

static void expect_failure(gyre_result result, int status, const char *words)
{
    IS(result.status, status);
    cr_assert_not_null(strstr(gyre_tls_explain(&result), words), "%s", gyre_tls_explain(&result));
}

static void expect_rejected(const char *host, const char *words)
{
    handshakes both = shake_hands(host);
    expect_failure(both.client, -EKEYREJECTED, words);
    IS(both.server.status, -EPROTO);
}

Test(tls_handshake, a_host_may_be_written_as_in_a_url)
{
    cr_assert_str_eq(agree("Site.TEST.").server.server_name, "Site.TEST");
    cr_assert_str_eq(agree("127.0.0.1").server.server_name, "");
    cr_assert_str_eq(agree("[::1]").client.peer_subject, "CN=site");
}

Test(tls_handshake, a_host_may_have_a_port_a_zone_and_white_space)
{
    static const char *const names[] = {"site.test:443", "site.test.:443", "site.test\r", " site.test:1\r\n"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        cr_assert_str_eq(agree(names[i]).server.server_name, "site.test");
    static const char *const addresses[] = {"127.0.0.1:443", "127.0.0.1 ", "::1", "[::1]:443", "::1%lo", "[::1%1]:443"};
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++)
        cr_assert_str_eq(agree(addresses[i]).server.server_name, "");
    expect_rejected("other.test:443", "hostname mismatch");
}

Test(tls_handshake, a_client_checks_the_name_even_when_it_has_a_session)
{
    agree("site.test");
    expect_rejected("other.test", "hostname mismatch");
    expect_rejected("sub.site.test", "hostname mismatch");
    expect_rejected("127.0.0.2", "IP address mismatch");
}

Test(tls_handshake, a_client_checks_the_chain_and_the_dates)
{
    make_certificate("old", "ca", NULL, -1);
    make_certificate("leaf", "old", "DNS:site.test", 1);
    OK(run_shell("cat old.pem >>leaf.pem").status);
    use_server((gyre_tls_options){.identity = {"leaf.pem", "leaf.key"}});
    expect_rejected("site.test", "expired");
    make_certificate("own", NULL, "DNS:site.test", 1);
    use_server((gyre_tls_options){.identity = {"own.pem", "own.key"}});
    expect_rejected("site.test", "self");
    use_client((gyre_tls_options){.trust_any_server = true});
    agree("other.test");
}

Test(tls_handshake, a_trust_file_may_hold_an_intermediate_authority_and_trusts_nothing_beside_it)
{
    make_certificate("middle", "ca", NULL, 1);
    make_certificate("leaf", "middle", "DNS:site.test", 1);
    use_client((gyre_tls_options){.trust_file = "middle.pem"});
    expect_rejected("site.test", "issuer");
    use_server((gyre_tls_options){.identity = {"leaf.pem", "leaf.key"}});
    agree("site.test");
}

Test(tls_handshake, by_default_a_client_trusts_the_systems_authorities_alone)
{
    use_client((gyre_tls_options){0});
    expect_rejected("site.test", "issuer");
    OK(setenv("SSL_CERT_FILE", "ca.pem", 1));
    use_client((gyre_tls_options){0});
    agree("site.test");
}

Test(tls_handshake, a_rejection_names_an_ssl_cert_file_that_gave_no_certificate)
{
    OK(run_shell("openssl x509 -in ca.pem -outform der -out ca.der").status);
    OK(setenv("SSL_CERT_FILE", "ca.der", 1));
    use_client((gyre_tls_options){0});
    expect_rejected("site.test", "SSL_CERT_FILE names holds no PEM certificate");
    OK(setenv("SSL_CERT_FILE", "missing.pem", 1));
    use_client((gyre_tls_options){0});
    expect_rejected("site.test", "SSL_CERT_FILE names is missing");
    OK(run_shell("mkdir roots && cp ca.pem roots && openssl rehash roots").status);
    OK(setenv("SSL_CERT_DIR", "roots", 1));
    use_client((gyre_tls_options){0});
    agree("site.test");
    expect_rejected("other.test", "hostname mismatch");
}

Test(tls_handshake, one_file_may_hold_key_and_chain_as_an_editor_saves_them)
{
    make_certificate("middle", "ca", NULL, 1);
    make_certificate("leaf", "middle", "DNS:site.test", 1);
    OK(run_shell(
           "{ printf '\\357\\273\\277'; cat leaf.pem leaf.key; echo note; cat middle.pem; } | sed 's/$/\\r/' >all")
           .status);
    use_server((gyre_tls_options){.identity.certificate_file = "all"});
    agree("site.test");
}

Test(tls_handshake, the_name_asked_for_chooses_the_certificate)
{
    make_certificate("wild", "ca", "DNS:*.shop.test", 1);
    make_certificate("exact", "ca", "DNS:pay.shop.test", 1);
    gyre_tls_identity more[] = {{"wild.pem", "wild.key"}, {"exact.pem", "exact.key"}};
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .more_identities = more, .more_identity_count = 2, .version = version});
        cr_assert_str_eq(agree("www.shop.test").client.peer_subject, "CN=wild");
        cr_assert_str_eq(agree("PAY.shop.test").client.peer_subject, "CN=exact");
        cr_assert_str_eq(agree("127.0.0.1").client.peer_subject, "CN=site");
    }
}

Test(tls_handshake, the_server_picks_its_favourite_of_the_shared_protocols)
{
    use_server((gyre_tls_options){SITE, .protocols = " h2, http/1.1 "});
    cr_assert_str_eq(agree("site.test").server.protocol, "");
    use_client((gyre_tls_options){.trust_file = "ca.pem", .protocols = "http/1.1,h2"});
    agreement agreed = agree("site.test");
    cr_assert_str_eq(agreed.server.protocol, "h2");
    cr_assert_str_eq(agreed.client.protocol, "h2");
    use_client((gyre_tls_options){.trust_file = "ca.pem", .protocols = "imap"});
    expect_failure(shake_hands("site.test").client, -EPROTO, "no application protocol");
}

Test(tls_handshake, sides_that_share_no_version_both_say_so)
{
    use_server((gyre_tls_options){SITE, .version = GYRE_TLS_1_3});
    use_client((gyre_tls_options){.trust_file = "ca.pem", .version = GYRE_TLS_1_2});
    handshakes both = shake_hands("site.test");
    expect_failure(both.server, -EPROTO, "protocol");
    expect_failure(both.client, -EPROTO, "protocol version");
}

Test(tls_handshake, sessions_resume_until_the_server_starts_anew)
{
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .version = version});
        for (int i = 0; i < 4; i++) {
            agreement agreed = agree("site.test");
            IS(agreed.client.resumed, i > 0);
            IS(agreed.server.resumed, i > 0);
        }
    }
}

/* Keys are aged by unsigned difference, so this may go back past the machine's start. */
static void age_ticket_keys(unsigned minutes)
{
    gyre__ticket_key *keys[] = {&server->config->tickets.current, &server->config->tickets.previous};
    for (int i = 0; i < 2; i++)
        if (keys[i]->made_ns != 0)
            keys[i]->made_ns -= GYRE_SECOND * 60 * minutes;
}

Test(tls_handshake, a_ticket_outlives_the_change_of_its_key_but_no_key_outlives_four_hours)
{
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .version = version});
        cr_assert_not(agree("site.test").server.resumed);
        gyre__ticket_key first = server->config->tickets.current;
        age_ticket_keys(121);
        cr_assert(agree("site.test").server.resumed);
        cr_assert_arr_neq(server->config->tickets.current.cipher, first.cipher, sizeof first.cipher);
        age_ticket_keys(241);
        cr_assert_not(agree("site.test").server.resumed);
        cr_assert_arr_eq(&server->config->tickets.previous, &(gyre__ticket_key){0}, sizeof first);
        cr_assert(agree("site.test").server.resumed);
    }
}

Test(tls_handshake, a_server_with_a_trust_file_takes_only_certified_clients)
{
    make_certificate("alice", "ca", "DNS:alice.test", 1);
    make_certificate("stranger", NULL, "DNS:alice.test", 1);
    use_server((gyre_tls_options){SITE, .trust_file = "ca.pem"});
    handshakes both = shake_hands("site.test");
    expect_failure(both.server, -EPROTO, "certificate");
    release_both(both);
    use_client((gyre_tls_options){.identity = {"stranger.pem", "stranger.key"}, .trust_file = "ca.pem"});
    both = shake_hands("site.test");
    IS(both.server.status, -EKEYREJECTED);
    release_both(both);
    use_client((gyre_tls_options){.identity = {"alice.pem", "alice.key"}, .trust_file = "ca.pem"});
    for (int i = 0; i < 2; i++)
        cr_assert_str_eq(agree("site.test").server.peer_subject, "CN=alice");
}

Test(tls_handshake, bytes_that_come_with_the_last_flight_are_not_lost)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    outcome accepted = {0};
    OK(gyre_tls_accept(server, a, NULL, record, &accepted));
    b = RUN(gyre_tls_connect, client, b, "site.test").stream;
    OK(gyre_write(b, "early", 5, NULL, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
    a = wait_for(&accepted).stream;
    expect_text(a, "early");
    expect_end(a);
    OK(close_stream(a));
}

Test(tls_handshake, a_peer_that_leaves_or_speaks_http_is_dropped)
{
    gyre_stream *a, *b;
    use_server((gyre_tls_options){SITE});
    stream_pair(&a, &b);
    OK(gyre_write(b, "\x16\x03\x01", 3, NULL, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
    IS(RUN(gyre_tls_accept, server, a).status, -ECONNRESET);

    stream_pair(&a, &b);
    OK(gyre_write(b, "GET / HTTP/1.1\r\n\r\n", 18, NULL, NULL, NULL));
    expect_failure(RUN(gyre_tls_accept, server, a), -EPROTO, "http request");
    OK(close_stream(b));
}

Test(tls_handshake, a_refused_call_leaves_the_transport_to_the_caller)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    static const char *const no_hosts[] = {NULL, "", ".", ".test", "[]", " .test:1", "[%:]", "site.test:x", "a b"};
    for (size_t i = 0; i < sizeof no_hosts / sizeof *no_hosts; i++)
        IS(gyre_tls_connect(client, b, no_hosts[i], NULL, NULL, NULL), -EINVAL);
    IS(gyre_tls_connect(server, b, "site.test", NULL, NULL, NULL), -EINVAL);
    IS(gyre_tls_accept(client, a, NULL, NULL, NULL), -EINVAL);
    IS(gyre_tls_stream_info(a, &(gyre_tls_info){0}), -EINVAL);
    outcome read = {0};
    OK(gyre_read(a, NULL, record, &read));
    IS(gyre_tls_accept(server, a, NULL, NULL, NULL), -EBUSY);
    OK(gyre_write(b, "x", 1, NULL, NULL, NULL));
    IS(wait_for(&read).count, 1);
    release_both(shake_hands_over(a, b, "site.test"));
}

static int shake(gyre_stream *transport, bool serves, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return serves ? gyre_tls_accept(server, transport, cancel, cb, arg)
                  : gyre_tls_connect(client, transport, "site.test", cancel, cb, arg);
}

Test(tls_handshake, a_token_that_has_fired_fails_it_through_the_callback_and_closes_the_transport)
{
    use_server((gyre_tls_options){SITE});
    gyre_cancel *deadline = deadline_in(0);
    RUN_UNTIL(gyre_cancel_status(deadline) < 0);
    for (int serves = 0; serves < 2; serves++) {
        gyre_stream *a, *b;
        stream_pair(&a, &b);
        IS(RUN_WITH(deadline, shake, a, serves).status, -ETIMEDOUT);
        expect_end(b);
        OK(close_stream(b));
    }
}

Test(tls_handshake, a_transport_that_has_failed_fails_it_through_the_callback_and_is_closed)
{
    use_server((gyre_tls_options){SITE});
    for (int serves = 0; serves < 2; serves++) {
        gyre_stream *a, *b;
        stream_pair(&a, &b);
        OK(gyre_stream_abort(a));
        IS(RUN(shake, a, serves).status, -ECONNABORTED);
        OK(gyre_stream_close(b, NULL, NULL));
        OK(gyre_loop_run(loop));
        IS(stats().handles, 0);
    }
}

enum {
    FLOOD = 100
};

static outcome flood[2 * FLOOD];

static void start_flood(gyre_cancel *token)
{
    gyre_stream *sides[2 * FLOOD];
    for (int i = 0; i < 2 * FLOOD; i += 2)
        stream_pair(&sides[i], &sides[i + 1]);
    for (int i = 0; i < 2 * FLOOD; i += 2) {
        OK(gyre_tls_accept(server, sides[i], token, record, &flood[i]));
        OK(gyre_tls_connect(client, sides[i + 1], "site.test", token, record, &flood[i + 1]));
    }
}

Test(tls_handshake, established_streams_go_on_during_a_flood_and_share_no_lock_with_the_pool)
{
    gyre_stream *a, *b;
    tls_pair(&a, &b);
    start_flood(NULL);
    RUN_UNTIL(flood[1].calls > 0);
    OK(gyre_write(a, "still here", 10, NULL, NULL, NULL));
    expect_text(b, "still here");
    IS(flood[2 * FLOOD - 1].calls, 0);
    for (int i = 0; i < 2 * FLOOD; i++)
        OK(wait_for(&flood[i]).status);
    for (int i = 0; i < 2 * FLOOD; i++)
        gyre_result_release(&flood[i].result);
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.threads, 0);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

Test(tls_handshake, a_cancel_or_the_loops_end_at_any_moment_leaks_nothing)
{
    for (int round = 0; round < 12; round++) {
        gyre_cancel *token = new_token();
        memset(flood, 0, sizeof flood);
        start_flood(token);
        run_for(round * round * GYRE_MILLISECOND / 2);
        if (round % 2) {
            OK(gyre_cancel_fire(token));
            OK(gyre_loop_run(loop));
        }
        OK(gyre_loop_destroy(loop));
        OK(gyre_loop_create(NULL, &loop));
        for (int i = 0; i < 2 * FLOOD; i++)
            IS(flood[i].calls, 1);
    }
}

static void expect_problem(gyre_tls_options options, int status, const char *words)
{
    gyre_tls_problem problem = {""};
    gyre_tls_context *context = NULL;
    IS(gyre_tls_server_create(&options, &problem, &context), status);
    cr_assert_not_null(strstr(problem.text, words), "%s", problem.text);
}

static void expect_bad_files(const char *certificate, const char *key, int status, const char *words)
{
    expect_problem((gyre_tls_options){.identity = {certificate, key}}, status, words);
}

Test(tls_handshake, a_bad_certificate_or_key_is_named_with_its_cause)
{
    OK(run_shell(
           "mkdir folder && openssl pkey -in site.key -aes128 -passout pass:word -out locked.key && "
           "openssl x509 -in site.pem -outform DER -out site.der && { cat site.pem; head -4 ca.pem; } >cut.pem && "
           "openssl req -x509 -newkey rsa:1024 -nodes -subj /CN=weak -keyout weak.key -out weak.pem")
           .status);
    expect_bad_files(NULL, NULL, -EINVAL, "no certificate file");
    expect_bad_files("", NULL, -ENOENT, "the path of a certificate or key file is empty");
    expect_bad_files("site.pem", "", -ENOENT, "the path of a certificate or key file is empty");
    expect_bad_files("gone.pem", "site.key", -ENOENT, "gone.pem: No such file");
    expect_bad_files("site.pem", "folder", -EISDIR, "folder: Is a directory");
    expect_bad_files("site.key", "site.pem", -EINVAL, "site.key: holds no PEM certificate");
    expect_bad_files("site.der", "site.key", -EINVAL, "site.der: holds no PEM certificate");
    expect_bad_files("cut.pem", "site.key", -EINVAL, "cut.pem: certificate 2 in it is damaged");
    expect_bad_files("site.pem", NULL, -EINVAL, "(BEGIN PRIVATE KEY), and no key file is named");
    expect_bad_files("site.pem", "site.der", -EINVAL, "site.der: holds no whole PEM private key");
    expect_bad_files("site.pem", "locked.key", -EINVAL, "locked.key: the key has a passphrase");
    expect_bad_files("site.pem", "ca.key", -EINVAL, "ca.key: is not the key of the first certificate in site.pem");
    expect_bad_files("weak.pem", "weak.key", -EINVAL, "weak.pem: cannot be used (ee key too small)");
    make_certificate("old", "ca", "DNS:site.test", -1);
    expect_bad_files("old.pem", "old.key", -EINVAL, "old.pem: the certificate expired on 2");
    gyre_tls_identity old = {"old.pem", "old.key"};
    expect_problem((gyre_tls_options){SITE, .more_identities = &old, .more_identity_count = 1}, -EINVAL, "expired");
    expect_problem((gyre_tls_options){SITE, .trust_file = "ca.key"}, -EINVAL, "ca.key: holds no PEM certificate");
    char protocols[257] = "";
    expect_problem((gyre_tls_options){SITE, .protocols = memset(protocols, 'a', 256)}, -EINVAL, "protocols");
}

Test(tls_handshake, protocols_and_identities_are_refused_past_their_limits)
{
    char protocols[257] = {0};
    gyre_tls_options options = {SITE, .protocols = memset(protocols, 'p', 255)};
    use_server(options);
    use_client((gyre_tls_options){.trust_file = "ca.pem", .protocols = protocols});
    cr_assert_str_eq(agree("site.test").client.protocol, protocols);
    gyre_tls_problem problem;
    protocols[255] = 'p';
    IS(gyre_tls_server_create(&options, &problem, &(gyre_tls_context *){NULL}), -EINVAL);
    cr_assert_not_null(strstr(problem.text, "255 bytes"), "%s", problem.text);

    /* Loading so many takes seconds. At the limit it is the first file, and not their number, that is at fault. */
    static gyre_tls_identity more[4097] = {{.certificate_file = "missing.pem"}};
    options = (gyre_tls_options){SITE, .more_identities = more, .more_identity_count = 4096};
    IS(gyre_tls_server_create(&options, &problem, &(gyre_tls_context *){NULL}), -ENOENT);
    options.more_identity_count++;
    IS(gyre_tls_server_create(&options, &problem, &(gyre_tls_context *){NULL}), -EINVAL);
    cr_assert_not_null(strstr(problem.text, "4,096"), "%s", problem.text);
}
