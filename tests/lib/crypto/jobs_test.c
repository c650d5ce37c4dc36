#include "base/util.h"
#include "support/program.h"

#include <gyre/crypto.h>

#include <stdlib.h>
#include <sys/resource.h>

SUITE(jobs);

#define TEXT(text) text, sizeof(text) - 1
#define PASSWORD(text, salt) (&(gyre_password){TEXT(text), TEXT(salt)})
#define COST(n, r, p) (&(gyre_scrypt_cost){n, r, p})

static unsigned char out[GYRE_DIGEST_MAX_BYTES];

static void expect_hex(gyre_result result, const char *expected)
{
    char hex[2 * sizeof out + 1] = "";
    OK(result.status);
    for (size_t i = 0; i < result.count; i++)
        snprintf(hex + 2 * i, 3, "%02x", ((unsigned char *)result.data)[i]);
    cr_assert_str_eq(hex, expected);
}

Test(jobs, digests_match_rfc_1321_rfc_6234_and_fips_202)
{
    static const char *const of_abc[] = {
        [GYRE_MD5] = "900150983cd24fb0d6963f7d28e17f72",
        [GYRE_SHA1] = "a9993e364706816aba3e25717850c26c9cd0d89d",
        [GYRE_SHA256] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        [GYRE_SHA384] = "cb00753f45a35e8bb5a03d699ac65007272c32ab0eded163"
                        "1a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7",
        [GYRE_SHA512] = "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"
                        "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
        [GYRE_SHA3_256] = "3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532",
        [GYRE_SHA3_512] = "b751850b1a57168a5693cd924b6b096e08f621827444f70d884f5d0240d2712e"
                          "10e116e9192af3c91a7ec57647e3934057340b4cf408d5a56592f8274eec53f0",
    };
    for (gyre_hash hash = 0; gyre_hash_bytes(hash) > 0; hash++)
        expect_hex(RUN(gyre_digest, loop, hash, TEXT("abc"), out), of_abc[hash]);
    expect_hex(RUN(gyre_digest, loop, GYRE_MD5, NULL, 0, out), "d41d8cd98f00b204e9800998ecf8427e");
}

Test(jobs, hmac_matches_rfc_2202_and_rfc_4231)
{
    static const char question[] = "what do ya want for nothing?";
    expect_hex(RUN(gyre_hmac, loop, GYRE_MD5, TEXT("Jefe"), TEXT(question), out), "750c783e6ab0b503eaa86e310a5db738");
    expect_hex(RUN(gyre_hmac, loop, GYRE_SHA1, TEXT("Jefe"), TEXT(question), out),
               "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
    expect_hex(RUN(gyre_hmac, loop, GYRE_SHA256, TEXT("Jefe"), TEXT(question), out),
               "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    expect_hex(RUN(gyre_hmac, loop, GYRE_SHA512, TEXT("Jefe"), TEXT(question), out),
               "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554"
               "9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737");
    char key[131];
    memset(key, 0xaa, sizeof key);
    expect_hex(RUN(gyre_hmac, loop, GYRE_SHA256, key, sizeof key,
                   TEXT("Test Using Larger Than Block-Size Key - Hash Key First"), out),
               "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

Test(jobs, hmac_takes_an_empty_key_and_message)
{
    expect_hex(RUN(gyre_hmac, loop, GYRE_SHA256, NULL, 0, NULL, 0, out),
               "b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad");
}

Test(jobs, pbkdf2_matches_rfc_6070_and_rfc_7914)
{
    expect_hex(RUN(gyre_pbkdf2, loop, PASSWORD("password", "salt"), GYRE_SHA1, 1, out, 20),
               "0c60c80f961f0e71f3a9b524af6012062fe037a6");
    expect_hex(RUN(gyre_pbkdf2, loop, PASSWORD("password", "salt"), GYRE_SHA1, 4096, out, 20),
               "4b007901b765489abead49d926f721d065a429c1");
    expect_hex(RUN(gyre_pbkdf2, loop, PASSWORD("pass\0word", "sa\0lt"), GYRE_SHA1, 4096, out, 16),
               "56fa6aa75548099dcc37d7f03425e0c3");
    expect_hex(RUN(gyre_pbkdf2, loop, PASSWORD("passwd", "salt"), GYRE_SHA256, 1, out, 64),
               "55ac046e56e3089fec1691c22544b605f94185216dde0465e68b9d57c20dacbc"
               "49ca9cccf179b645991664b39d77ef317c71b845b1e30bd509112041d3a19783");
}

Test(jobs, scrypt_matches_rfc_7914)
{
    expect_hex(RUN(gyre_scrypt, loop, &(gyre_password){0}, COST(16, 1, 1), out, 64),
               "77d6576238657b203b19ca42c18a0497f16b4844e3074ae8dfdffa3fede21442"
               "fcd0069ded0948f8326a753a0fc81f17e8d3e0fb2e0d3628cf35e20c38d18906");
    expect_hex(RUN(gyre_scrypt, loop, PASSWORD("password", "NaCl"), COST(1024, 8, 16), out, 64),
               "fdbabe1c9d3472007856e7190d01e9fe7c6ad7cbc8237830e77376634b373162"
               "2eaf30d92e22a3886ff109279d9830dac727afb94a83ee6d8360cbdfa2cc0640");
}

Test(jobs, scrypt_may_pass_openssls_own_limit_of_32_mib)
{
    IS(RUN(gyre_scrypt, loop, PASSWORD("a", "b"), COST(1 << 15, 8, 1), out, 32).count, 32);
}

Test(jobs, random_fills_all_of_its_buffer_and_never_repeats)
{
    static unsigned char first[100000], second[sizeof first];
    IS(RUN(gyre_random, loop, first, sizeof first).count, sizeof first);
    IS(RUN(gyre_random, loop, second, sizeof second).count, sizeof second);
    for (size_t i = 0; i < sizeof first; i += 16)
        IS(gyre_secrets_equal(first + i, second + i, 16), false);
    IS(gyre_secrets_equal(first, memcpy(second, first, sizeof first), sizeof first), true);
    OK(RUN(gyre_random, loop, NULL, 0).status);
}

Test(jobs, secrets_are_copied_and_a_queued_job_can_be_cancelled)
{
    OK(gyre_pool_start(1));
    unsigned char unused[64];
    char text[] = "password";
    outcome kept = {0}, dropped = {0}, ahead = {0};
    gyre_cancel *token = new_token();
    OK(gyre_pbkdf2(loop, PASSWORD("a", "b"), GYRE_SHA512, 200000, unused, 64, NULL, record, &ahead));
    OK(gyre_pbkdf2(loop, PASSWORD(text, "salt"), GYRE_SHA1, 1, out, 20, NULL, record, &kept));
    OK(gyre_random(loop, out, 20, token, record, &dropped));
    memset(text, 'x', sizeof text);
    OK(gyre_cancel_fire(token));
    IS(wait_for(&dropped).status, -ECANCELED);
    expect_hex(wait_for(&kept), "0c60c80f961f0e71f3a9b524af6012062fe037a6");
}

Test(jobs, bad_parameters_are_refused_at_once)
{
    const gyre_password *password = PASSWORD("a", "b");
    IS(gyre_digest(loop, 99, "", 0, out, NULL, record, NULL), -EINVAL);
    IS(gyre_digest(loop, GYRE_SHA256, NULL, 1, out, NULL, record, NULL), -EINVAL);
    IS(gyre_digest(loop, GYRE_SHA256, "", 0, NULL, NULL, record, NULL), -EINVAL);
    IS(gyre_random(loop, out, 1, NULL, NULL, NULL), -EINVAL);
    IS(gyre_hmac(loop, GYRE_SHA256, "", SIZE_MAX, "", 0, out, NULL, record, NULL), -ENOBUFS);
    IS(gyre_pbkdf2(loop, password, GYRE_SHA256, 0, out, 32, NULL, record, NULL), -EINVAL);
    IS(gyre_pbkdf2(loop, password, GYRE_SHA256, 1, out, 0, NULL, record, NULL), -EINVAL);
    IS(gyre_pbkdf2(loop, NULL, GYRE_SHA256, 1, out, 32, NULL, record, NULL), -EINVAL);
    IS(gyre_scrypt(loop, password, COST(1000, 8, 1), out, 32, NULL, record, NULL), -EINVAL);
    IS(gyre_scrypt(loop, password, COST(1 << 16, 1, 1), out, 32, NULL, record, NULL), -EINVAL);
    IS(gyre_scrypt(loop, password, COST(16, 0, 1), out, 32, NULL, record, NULL), -EINVAL);
    IS(gyre_scrypt(loop, password, COST(UINT64_C(1) << 63, 8, 1), out, 32, NULL, record, NULL), -ENOBUFS);
}

/* @return The numbers of the jobs in the order in which they ended, as the digits of one number. */
static int run_example(const char *pool_size)
{
    OK(setenv("GYRE_POOL_SIZE", pool_size, 1));
    transcript run = run_program(ARGS(EXAMPLE("pbkdf2")));
    OK(run.status);
    long order = 0, last_ms = 0;
    for (char *at = run.output; *at; at++) {
        order = 10 * order + strtol(at, &at, 10);
        OK(strncmp(at, ": ", 2));
        long ms = strtol(at + 2, &at, 10);
        IS(ms >= last_ms && *at == '\n', true);
        last_ms = ms;
    }
    return (int)order;
}

/* A job cannot start, let alone end, until enough of those ahead of it have made room. */
Test(jobs, the_example_ends_its_jobs_in_waves)
{
    for (int threads = 2; threads <= 4; threads += 2) {
        int seen = 0;
        for (int order = run_example(threads == 2 ? "2" : "4"), place = 5; order > 0; order /= 10, place--) {
            cr_assert_gt(place, order % 10 - threads);
            seen += 1 << order % 10;
        }
        IS(seen, 0x3e);
    }
}

Test(jobs, the_example_names_a_bad_pool_size)
{
    OK(setenv("GYRE_POOL_SIZE", "many", 1));
    transcript run = run_program(ARGS(EXAMPLE("pbkdf2")));
    IS(run.status, 1);
    cr_assert_not_null(strstr(run.errors, "GYRE_POOL_SIZE must be"));
}

static void **hoard;

static gyre_result take_all_memory(void *data)
{
    (void)data;
    for (size_t size = 256; size >= sizeof *hoard; size -= sizeof *hoard)
        for (void **block; (block = malloc(size)); hoard = block)
            *block = hoard;
    return (gyre_result){0};
}

static gyre_result give_back_a_block(void *data)
{
    (void)data;
    void **block = hoard;
    hoard = *block;
    free(block);
    return (gyre_result){0};
}

/* The pool has one thread, so the hash allocates where the blocks were freed. */
Test(jobs, a_hash_that_runs_out_of_memory_says_so)
{
#if defined(GYRE__ASAN) || defined(__SANITIZE_THREAD__)
    cr_skip_test("a sanitizer has its own malloc");
#endif
    OK(gyre_pool_start(1));
    OK(RUN(gyre_pbkdf2, loop, PASSWORD("text", "salt"), GYRE_SHA256, 3, out, 32).status);
    struct rlimit before;
    OK(getrlimit(RLIMIT_DATA, &before));
    OK(setrlimit(RLIMIT_DATA, &(struct rlimit){1, before.rlim_max}));
    RUN(gyre_pool_run, loop, take_all_memory, NULL);
    int status = -ENOMEM;
    while (status == -ENOMEM && hoard) {
        RUN(gyre_pool_run, loop, give_back_a_block, NULL);
        status = RUN(gyre_pbkdf2, loop, PASSWORD("text", "salt"), GYRE_SHA256, 3, out, 32).status;
    }
    OK(setrlimit(RLIMIT_DATA, &before));
    while (hoard)
        give_back_a_block(NULL);
    OK(status);
}
