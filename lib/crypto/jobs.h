/* What the crypto jobs share with digesters. */
#ifndef GYRE_CRYPTO_JOBS_H
#define GYRE_CRYPTO_JOBS_H

#include <gyre/crypto.h>

/** @return OpenSSL's name for a hash that gyre_hash_bytes() knows. */
const char *gyre__hash_name(gyre_hash hash);

/** Turns this thread's OpenSSL error into a result, and clears it. Zero errno before the call that may fail. */
gyre_result gyre__crypto_failure(void);

#endif
