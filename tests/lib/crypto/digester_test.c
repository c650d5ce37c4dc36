/* Digests and HMACs that are fed in pieces. */
#include "support/program.h"

#include <gyre/crypto.h>

#include <stdlib.h>

SUITE(digester);

static gyre_digester *digester;
static char data[1 << 20];
static unsigned char out[GYRE_DIGEST_MAX_BYTES];

static void feed_in_random_pieces(size_t size, uint64_t seed)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = random_below(&seed, random_below(&seed, 2) ? 200 : 100000);
        piece = piece < size - done ? piece : size - done;
        gyre_result fed = RUN(gyre_digester_update, digester, data + done, piece);
        OK(fed.status);
        IS(fed.count, piece);
    }
}

static void expect_digest(const char *hex)
{
    gyre_result digest = RUN(gyre_digester_finish, digester, out);
    OK(digest.status);
    char text[2 * GYRE_DIGEST_MAX_BYTES + 1] = "";
    for (size_t i = 0; i < digest.count; i++)
        snprintf(text + 2 * i, 3, "%02x", ((unsigned char *)digest.data)[i]);
    cr_assert_str_eq(text, hex);
    OK(gyre_digester_close(digester, NULL, NULL));
}

Test(digester, agrees_with_the_openssl_command_however_the_input_is_cut)
{
    static const char *const names[] = {"sha256", "sha384", "sha512", "sha3-256", "sha3-512", "sha1", "md5"};
    fill_pattern(data, sizeof data, 0);
    write_pattern_file("data", sizeof data);
    for (gyre_hash hash = GYRE_SHA256; hash <= GYRE_MD5; hash++) {
        OK(gyre_digester_create(loop, hash, &digester));
        feed_in_random_pieces(sizeof data, hash + 1);
        expect_digest(run_shell("printf %%s $(openssl dgst -%s -r data | cut -d' ' -f1)", names[hash]).output);
        char key[] = "secret";
        OK(gyre_digester_create_hmac(loop, hash, key, 6, &digester));
        key[0] = 'x';
        feed_in_random_pieces(sizeof data, hash + 10);
        expect_digest(
            run_shell("printf %%s $(openssl dgst -%s -hmac secret -r data | cut -d' ' -f1)", names[hash]).output);
    }
}

Test(digester, takes_no_input_and_an_empty_key)
{
    OK(gyre_digester_create(loop, GYRE_MD5, &digester));
    expect_digest("d41d8cd98f00b204e9800998ecf8427e");
    OK(gyre_digester_create_hmac(loop, GYRE_MD5, NULL, 0, &digester));
    expect_digest("74e6f7298a9c2d168935f58c001bad88");
}

/* A piece that was hashed inside the call would leave the digester free for the next. */
Test(digester, only_a_small_piece_is_hashed_on_the_loop)
{
    OK(gyre_digester_create(loop, GYRE_SHA256, &digester));
    feed_in_random_pieces(1, 1);
    outcome small = {0}, large = {0}, refused = {0};
    OK(gyre_digester_update(digester, data, 16384, NULL, record, &small));
    OK(gyre_digester_update(digester, data, 16385, NULL, record, &large));
    IS(small.calls, 0);
    IS(gyre_digester_finish(digester, out, NULL, record, &refused), -EBUSY);
    OK(gyre_digester_close(digester, NULL, NULL));
    OK(wait_for(&small).status);
    OK(wait_for(&large).status);
    IS(gyre_digester_finish(digester, out, NULL, record, &refused), -EBADF);
}

static void feed_until_done(void *pieces, const gyre_result *result)
{
    OK(result->status);
    IS(result->count, 16384);
    if (++*(int *)pieces < 200)
        OK(gyre_digester_update(digester, data, 16384, NULL, feed_until_done, pieces));
}

Test(digester, a_turn_hashes_a_bounded_run_of_small_pieces)
{
    OK(gyre_digester_create(loop, GYRE_SHA256, &digester));
    int pieces = 0;
    OK(gyre_digester_update(digester, data, 16384, NULL, feed_until_done, &pieces));
    while (pieces < 200) {
        int before = pieces;
        gyre_loop_run_once(loop, GYRE_SECOND);
        cr_assert_leq(pieces - before, 16);
    }
    expect_digest(run_shell("printf %%s $(head -c %d /dev/zero | sha256sum | cut -d' ' -f1)", 200 * 16384).output);
}

Test(digester, never_gives_a_digest_that_leaves_a_piece_out)
{
    outcome pending = {0};
    gyre_cancel *fired = new_token();
    OK(gyre_cancel_fire(fired));
    OK(gyre_digester_create(loop, GYRE_SHA256, &digester));
    IS(gyre_digester_update(digester, "a", 1, fired, record, &pending), -ECANCELED);
    IS(gyre_digester_update(digester, "b", 1, NULL, record, &pending), -ECANCELED);
    IS(gyre_digester_finish(digester, out, NULL, record, &pending), -ECANCELED);
    OK(gyre_digester_close(digester, NULL, NULL));

    OK(gyre_digester_create(loop, GYRE_SHA256, &digester));
    OK(RUN(gyre_digester_finish, digester, out).status);
    IS(gyre_digester_update(digester, "a", 1, NULL, record, &pending), -EALREADY);
    OK(gyre_digester_close(digester, NULL, NULL));
    IS(gyre_digester_create(loop, (gyre_hash)99, &digester), -EINVAL);
}
