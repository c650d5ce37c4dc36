/* The work that fills a thread pool. */
#ifndef GYRE_BENCH_HASHING_H
#define GYRE_BENCH_HASHING_H

#include "bench/shared/workload.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

enum {
    HASHES_IN_FLIGHT = 8 /* Twice the threads of either pool. */
};

static inline void hash_password(void)
{
    unsigned char key[32];
    CHECK(PKCS5_PBKDF2_HMAC("password", -1, (const unsigned char *)"salt", 4, 50000, EVP_sha256(), sizeof key, key));
}

/** Checks the SHA-256 of the pattern's first shape.size bytes, and wipes it. */
static inline void check_digest(void *digest)
{
    static unsigned char right[SHA256_DIGEST_LENGTH];
    static bool known;
    if (!known)
        known = SHA256((const unsigned char *)pattern_at(0), shape.size, right) != NULL;
    CHECK(memcmp(digest, right, sizeof right) == 0);
    memset(digest, 0, sizeof right);
}

#endif
