/* What all of libgyre-crypto does before it uses OpenSSL. */
#ifndef GYRE_CRYPTO_OPENSSL_H
#define GYRE_CRYPTO_OPENSSL_H

#include <openssl/crypto.h>

/** Keeps OpenSSL from freeing its state in exit(), when a job may still be using it. */
static inline void gyre__openssl_start(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

#endif
