/* The work that fills a thread pool. */
#ifndef GYRE_BENCH_PASSWORD_H
#define GYRE_BENCH_PASSWORD_H

#include "bench/shared/workload.h"

#include <openssl/evp.h>

enum {
    HASHES_IN_FLIGHT = 8 /* Twice the threads of either pool. */
};

static inline void hash_password(void)
{
    unsigned char key[32];
    CHECK(PKCS5_PBKDF2_HMAC("password", -1, (const unsigned char *)"salt", 4, 50000, EVP_sha256(), sizeof key, key));
}

#endif
