/* PEM files as people save them, and the system's configuration. */
#include "lib/tls/certificates.h"
#include "support/program.h"

#include <stdlib.h>

TLS_SUITE(tls_files);

static void make_chain(void)
{
    make_certificate("upper", "ca", NULL, 1);
    make_certificate("lower", "upper", NULL, 1);
    make_certificate("leaf", "lower", "DNS:site.test", 1);
}

static void expect_handshake(const char *recipe)
{
    handshakes both = shake_hands("site.test");
    cr_expect_eq(both.client.status, 0, "%s: %s", recipe, gyre_tls_explain(&both.client));
    release_both(both);
}

/* Each is a filter for a clean file. */
static const char *const forms[] = {
    "sed '2,$s/^-----BEGIN/ &/'",
    "sed 's/^/\\t  /'",
    "sed 's/$/  \\r/'",
    "sed 's/^-----BEGIN/\\xef\\xbb\\xbf&/'",
    "sed 's/^-----BEGIN/Bag Attributes\\nsubject=CN = BEGIN here\\n\\n&/'",
    "sed -z 's/-----\\n-----/----------/g'",
    "sed -z 's/\\n/\\\\n/g'",
    "sed G",
    "sed '2,$s/^-----BEGIN/----BEGIN/'",
    "sed 's/-----/\\xe2\\x80\\x94\\xe2\\x80\\x93/g; s/ /\\xc2\\xa0/'",
    "tr '\\n' '\\r'",
    "tr '\\n' ' '",
    "tr -d '\\n'",
};

Test(tls_files, every_certificate_and_key_is_used_however_the_file_was_saved)
{
    make_chain();
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        OK(run_shell("cat leaf.pem lower.pem leaf.key upper.pem | %s >all && cat site.pem ca.pem | %s >bundle",
                     forms[i], forms[i])
               .status);
        use_server((gyre_tls_options){.identity.certificate_file = "all"});
        use_client((gyre_tls_options){.trust_file = "bundle"});
        expect_handshake(forms[i]);
    }
}

Test(tls_files, a_chain_may_be_in_any_order_and_is_sent_in_the_right_one)
{
    make_chain();
    OK(run_shell("cat upper.pem leaf.key leaf.pem lower.pem leaf.pem upper.pem >all").status);
    use_server((gyre_tls_options){.identity.certificate_file = "all"});
    cr_assert_not_null(strstr(ask_openssl("").output, " 1 s:CN"));
    cr_assert_str_eq(run_shell("sed -n 's/^ [0-9] s:CN *= *//p' said").output, "leaf\nlower\nupper\n");
}

Test(tls_files, a_block_that_cannot_be_used_is_named_by_its_line)
{
    static const char *const endings[] = {
        "head -4 ca.pem",
        "head -4 ca.pem; cat ca.pem",
        "sed 3d ca.pem",
        "sed '3s/^/!/' ca.pem",
        "tail -1 ca.pem",
        "iconv -t UTF-16 ca.pem",
        "openssl crl2pkcs7 -nocrl -certfile ca.pem",
    };
    char line[32];
    snprintf(line, sizeof line, "(line %ld)", strtol(run_shell("wc -l <site.pem").output, NULL, 10) + 1);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        OK(run_shell("{ cat site.pem; %s; } >bad", endings[i]).status);
        gyre_tls_problem problem = {""};
        gyre_tls_context *context = NULL;
        IS(gyre_tls_server_create(&(gyre_tls_options){.identity = {"bad", "site.key"}}, &problem, &context), -EINVAL);
        cr_expect_not_null(strstr(problem.text, line), "%s: %s", endings[i], problem.text);
    }
}

Test(tls_files, pem_text_in_place_of_a_path_is_named_as_the_cause_and_not_repeated)
{
    transcript key = run_shell("cat site.key");
    transcript certificate = run_shell("cat site.pem");
    const gyre_tls_options cases[] = {{.identity = {"site.pem", key.output}},
                                      {.identity = {certificate.output, key.output}},
                                      {SITE, .trust_file = certificate.output}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gyre_tls_problem problem = {""};
        gyre_tls_context *context = NULL;
        IS(gyre_tls_server_create(&cases[i], &problem, &context) < 0, true);
        cr_expect_not_null(strstr(problem.text, "PEM text"), "%s", problem.text);
        cr_expect_null(strstr(problem.text, "BEGIN"), "%s", problem.text);
    }
}

Test(tls_files, an_authority_that_is_commented_out_is_not_trusted)
{
    make_certificate("other", NULL, NULL, 1);
    for (int whole = 0; whole < 2; whole++) {
        OK(run_shell("{ sed '%ss/^/# /' ca.pem; cat other.pem; } >bundle", whole ? "" : "1").status);
        use_client((gyre_tls_options){.trust_file = "bundle"});
        IS(shake_hands("site.test").client.status, -EKEYREJECTED);
    }
}

Test(tls_files, a_handshake_reads_nothing_from_the_directory_of_authorities)
{
    OK(run_shell("mkdir roots && cp ca.pem roots && openssl rehash roots").status);
    OK(setenv("SSL_CERT_FILE", "/dev/null", 1));
    OK(setenv("SSL_CERT_DIR", "missing:roots", 1));
    use_client((gyre_tls_options){0});
    OK(rename("roots", "gone"));
    expect_handshake("SSL_CERT_DIR");
}

Test(tls_files, a_server_names_the_authorities_whose_clients_it_takes)
{
    make_certificate("other", NULL, NULL, 1);
    OK(run_shell("cat ca.pem other.pem >bundle").status);
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .trust_file = "bundle", .version = version});
        ask_openssl("-cert site.pem -key site.key");
        cr_assert_str_eq(run_shell("grep -A2 '^Acceptable client' said | sed -n 's/^CN *= *//p'").output,
                         "ca\nother\n");
    }
}

/* OpenSSL reads its configuration once, so these tests write it before they use anything of TLS. */
TestSuite(tls_policy, .fini = tls_end, .timeout = 120);

static void begin_with_policy(const char *settings)
{
    char path[] = "/tmp/gyre-openssl-XXXXXX";
    int fd = mkstemp(path);
    cr_assert_gt(dprintf(fd, "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n%s\n", settings), 0);
    OK(close(fd));
    OK(setenv("OPENSSL_CONF", path, 1));
    tls_begin();
    OK(unsetenv("OPENSSL_CONF"));
    OK(unlink(path));
}

static void expect_answer(const char *flags, const char *words)
{
    transcript said = ask_openssl(flags);
    cr_assert_not_null(strstr(said.output, words), "%s: %s", flags, said.output);
}

Test(tls_policy, the_systems_ciphers_and_groups_hold)
{
    begin_with_policy("CipherString=AES256+AESGCM\nCiphersuites=TLS_AES_256_GCM_SHA384\nGroups=P-384:P-256");
    expect_answer("-tls1_3", "Cipher is TLS_AES_256_GCM_SHA384");
    expect_answer("-tls1_2", "Cipher is ECDHE-ECDSA-AES256-GCM-SHA384");
    expect_answer("-tls1_3 -ciphersuites TLS_AES_128_GCM_SHA256", "Cipher is (NONE)");
    expect_answer("-tls1_3 -groups X25519", "Cipher is (NONE)");
}

Test(tls_policy, a_version_with_no_allowed_cipher_is_not_spoken)
{
    begin_with_policy("CipherString=AES256-SHA");
    expect_answer("-tls1_2", "Cipher is (NONE)");
    expect_answer("", "New, TLSv1.3");
}

Test(tls_policy, asking_for_a_version_that_the_system_forbids_is_an_error)
{
    begin_with_policy("MaxProtocol=TLSv1.2");
    expect_answer("", "New, TLSv1.2");
    gyre_tls_problem problem;
    gyre_tls_context *context = NULL;
    IS(gyre_tls_server_create(&(gyre_tls_options){SITE, .version = GYRE_TLS_1_3}, &problem, &context), -EINVAL);
    cr_assert_not_null(strstr(problem.text, "openssl.cnf"), "%s", problem.text);
}

Test(tls_policy, a_system_that_forbids_tickets_gets_no_resumption)
{
    begin_with_policy("NumTickets=0\nOptions=-SessionTicket");
    for (gyre_tls_version version = GYRE_TLS_1_2; version <= GYRE_TLS_1_3; version++) {
        use_server((gyre_tls_options){SITE, .version = version});
        agree("site.test");
        cr_assert_not(agree("site.test").server.resumed);
    }
}
