/* Loading, renewing and watching certificates while a loop runs. */
#include "lib/tls/certificates.h"
#include "support/program.h"

TLS_SUITE(tls_renew);

static gyre_tls_problem problem;

static void expect_shown(const char *subject)
{
    cr_assert_str_eq(agree("site.test").client.peer_subject, subject);
}

static void expect_problem(gyre_result result, int status, const char *words)
{
    IS(result.status, status);
    cr_assert_not_null(strstr(problem.text, words), "%s", problem.text);
}

static void install(const char *name, int days)
{
    make_certificate(name, "ca", "DNS:site.test", days);
    OK(run_shell("ln -sf %s.pem site.pem && ln -sf %s.key site.key", name, name).status);
}

Test(tls_renew, loading_gives_a_context_or_a_problem_and_starts_no_pool)
{
    gyre_tls_context_destroy(client);
    client = RUN(gyre_tls_client_load, loop, &(gyre_tls_options){.trust_file = "ca.pem"}, NULL).data;
    expect_problem(RUN(gyre_tls_server_load, loop, &(gyre_tls_options){.identity = {"gone"}}, &problem), -ENOENT,
                   "gone");
    OK(gyre_tls_server_load(loop, &(gyre_tls_options){SITE}, NULL, NULL, NULL, NULL));
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.threads, 0);
    expect_shown("CN=site");
}

Test(tls_renew, destroying_the_loop_ends_what_is_being_read)
{
    outcome renewed = {0}, watched = {0};
    OK(gyre_tls_client_load(loop, NULL, NULL, NULL, NULL, NULL));
    OK(gyre_tls_renew(loop, server, NULL, NULL, record, &renewed));
    OK(gyre_tls_watch(loop, server, NULL, NULL, record, &watched));
    OK(gyre_loop_destroy(loop));
    OK(gyre_loop_create(NULL, &loop));
    IS(renewed.calls, 1);
    IS(watched.result.status, -ECANCELED);
}

Test(tls_renew, new_handshakes_get_the_new_certificate_and_open_streams_go_on)
{
    gyre_stream *a, *b;
    tls_pair(&a, &b);
    IS(RUN(gyre_tls_renew, loop, server, NULL).count, 0);
    install("second", 1);
    IS(RUN(gyre_tls_renew, loop, server, NULL).count, 1);
    expect_shown("CN=second");
    OK(gyre_write(a, "still here", 10, NULL, NULL, NULL));
    expect_text(b, "still here");
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

Test(tls_renew, a_bad_certificate_is_reported_and_the_old_one_stays)
{
    install("expired", -1);
    expect_problem(RUN(gyre_tls_renew, loop, server, &problem), -EINVAL, "site.pem: the certificate expired");
    clock_offset_seconds = 11L * 24 * 3600;
    install("early", 1);
    clock_offset_seconds = 0;
    expect_problem(RUN(gyre_tls_renew, loop, server, &problem), -EINVAL, "only becomes valid");
    OK(unlink("site.key"));
    expect_problem(RUN(gyre_tls_renew, loop, server, &problem), -ENOENT, "site.key");
    expect_shown("CN=site");
}

Test(tls_renew, a_chain_whose_intermediate_is_cut_off_or_expired_does_not_replace_a_whole_one)
{
    make_certificate("middle", "ca", NULL, 1);
    make_certificate("whole", "middle", "DNS:site.test", 1);
    make_certificate("cut", "middle", "DNS:site.test", 1);
    make_certificate("lapsed", "ca", NULL, -1);
    make_certificate("orphan", "lapsed", "DNS:site.test", 1);
    OK(run_shell("cat whole.pem middle.pem >site.pem && cp whole.key site.key").status);
    OK(RUN(gyre_tls_renew, loop, server, &problem).status);
    OK(run_shell("{ cat cut.pem; head -c 20 middle.pem; } >site.pem && cp cut.key site.key").status);
    expect_problem(RUN(gyre_tls_renew, loop, server, &problem), -EINVAL, "intermediate certificate is missing");
    OK(run_shell("cat orphan.pem lapsed.pem >site.pem && cp orphan.key site.key").status);
    expect_problem(RUN(gyre_tls_renew, loop, server, &problem), -EINVAL, "has an issuer that expired");
    expect_shown("CN=whole");
}

Test(tls_renew, a_client_of_an_authority_that_was_removed_cannot_resume)
{
    use_server((gyre_tls_options){SITE, .trust_file = "ca.pem"});
    use_client((gyre_tls_options){SITE, .trust_file = "ca.pem"});
    agree("site.test");
    make_certificate("ca", NULL, NULL, 1);
    IS(RUN(gyre_tls_renew, loop, server, NULL).count, 1);
    handshakes both = shake_hands("site.test");
    IS(both.server.status, -EKEYREJECTED);
    release_both(both);
}

Test(tls_renew, a_watch_reports_bad_files_and_takes_good_ones)
{
    install("first", 9);
    OK(RUN(gyre_tls_renew, loop, server, NULL).status);
    write_text_file("site.key", "");
    expect_problem(RUN(gyre_tls_watch, loop, server, &problem), -EINVAL, "site.key");
    install("second", 9);
    OK(RUN(gyre_tls_watch, loop, server, &problem).status);
    expect_shown("CN=second");
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_tls_watch, loop, server, &problem).status, -ETIMEDOUT);
}

Test(tls_renew, a_watch_reports_an_expiry_before_and_after_it)
{
    install("first", 9);
    OK(RUN(gyre_tls_renew, loop, server, NULL).status);
    clock_offset_seconds = 8L * 24 * 3600;
    expect_problem(RUN(gyre_tls_watch, loop, server, &problem), -EKEYEXPIRED, "site.pem: the certificate expires on");
    clock_offset_seconds = 10L * 24 * 3600;
    expect_problem(RUN(gyre_tls_watch, loop, server, &problem), -EKEYEXPIRED, "site.pem: the certificate expired on");
}

Test(tls_renew, a_watch_that_its_token_ends_or_refuses_describes_that)
{
    gyre_cancel *deadline = deadline_in(GYRE_MILLISECOND);
    expect_problem(RUN_WITH(deadline, gyre_tls_watch, loop, server, &problem), -ETIMEDOUT, "imed out");
    problem = (gyre_tls_problem){0};
    int status = gyre_tls_watch(loop, server, &problem, deadline, NULL, NULL);
    expect_problem((gyre_result){.status = status}, -ETIMEDOUT, "imed out");
}
