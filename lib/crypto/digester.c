/* Digests and HMACs that are fed in pieces. */
#include "crypto/jobs.h"
#include "crypto/openssl.h"

#include <gyre/handle.h>
#include <gyre/loop.h>
#include <gyre/op.h>
#include <gyre/pool.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <string.h>

enum {
    INLINE_LIMIT_BYTES = 16 << 10,
    TURN_LIMIT_BYTES = 256 << 10,
};

/* What this thread's digesters have hashed on the loop since one of them last waited for the end of a turn. */
static _Thread_local size_t inline_bytes;

/* While a job is on the pool, the loop's thread touches only `op` and `status`. */
typedef struct digester {
    gyre_op *op;
    int status; /* What later calls return. */
    gyre_hash hash;
    bool is_hmac, started;
    EVP_MD_CTX *digest;
    EVP_MAC_CTX *mac;
    const void *data; /* The operation under way: a piece, or `out` to finish. */
    size_t size;
    void *out;
    size_t key_bytes;
    unsigned char key[];
} digester;

static void destroy(void *state)
{
    digester *self = state;
    EVP_MD_CTX_free(self->digest);
    EVP_MAC_CTX_free(self->mac);
    OPENSSL_cleanse(self->key, self->key_bytes);
}

static const gyre_handle_type digester_type = {.name = "digester", .destroy = destroy};

/* OpenSSL may read its configuration and load providers here, so this runs on the pool. */
static bool start(digester *self)
{
    gyre__openssl_start();
    const char *name = gyre__hash_name(self->hash);
    if (!self->is_hmac)
        return (self->digest = EVP_MD_CTX_new()) && EVP_DigestInit_ex(self->digest, EVP_get_digestbyname(name), NULL);
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    self->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)name, 0),
                               OSSL_PARAM_construct_end()};
    return self->mac && EVP_MAC_init(self->mac, self->key, self->key_bytes, parameters);
}

static bool update(digester *self)
{
    return self->is_hmac ? EVP_MAC_update(self->mac, self->data, self->size)
                         : EVP_DigestUpdate(self->digest, self->data, self->size);
}

static bool finish(digester *self)
{
    size_t written = 0;
    return self->is_hmac ? EVP_MAC_final(self->mac, self->out, &written, gyre_hash_bytes(self->hash))
                         : EVP_DigestFinal_ex(self->digest, self->out, NULL);
}

static gyre_result compute(void *arg)
{
    digester *self = arg;
    errno = 0;
    self->started = self->started || start(self);
    if (!self->started || !(self->out ? finish(self) : update(self)))
        return gyre__crypto_failure();
    return (gyre_result){.data = self->out, .count = self->out ? gyre_hash_bytes(self->hash) : self->size};
}

static void on_computed(void *arg, const gyre_result *result)
{
    digester *self = arg;
    self->status = self->status ?: result->status ?: self->out ? -EALREADY : 0;
    gyre_op_complete(self->op, *result);
    self->op = NULL;
    gyre_handle_release(self);
}

static void complete_piece(void *op)
{
    inline_bytes = 0;
    gyre_op_complete(op, (gyre_result){.count = *(size_t *)gyre_op_state(op)});
}

/* Past the limit, the callback waits for the next turn, so that feeding piece after piece does not hold the loop. */
static void compute_inline(digester *self, gyre_loop *loop)
{
    gyre_result result = compute(self);
    inline_bytes += self->size;
    if (inline_bytes >= TURN_LIMIT_BYTES && result.status == 0 && !self->out &&
        gyre_immediate(loop, complete_piece, self->op) == 0) {
        *(size_t *)gyre_op_state(self->op) = self->size;
        self->op = NULL;
        gyre_handle_release(self);
    } else {
        on_computed(self, &result);
    }
}

static int begin(digester *self, const void *data, size_t size, void *out, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_loop *loop = gyre_handle_loop(self);
    int status = self->op ? -EBUSY : self->status ?: gyre_op_begin(loop, sizeof size, NULL, cancel, cb, arg, &self->op);
    if (status != 0)
        return status;
    self->data = data;
    self->size = size;
    self->out = out;
    gyre_handle_retain(self);
    if (self->started && size <= INLINE_LIMIT_BYTES) {
        compute_inline(self, loop);
        return 0;
    }
    status = gyre_pool_run(loop, compute, self, gyre_op_token(self->op), on_computed, self);
    if (status != 0) {
        gyre_op_abandon(self->op);
        self->op = NULL;
        gyre_handle_release(self);
    }
    return status;
}

static int create(gyre_loop *loop, gyre_hash hash, bool is_hmac, const void *key, size_t key_bytes, gyre_digester **out)
{
    if (!out || gyre_hash_bytes(hash) == 0 || (!key && key_bytes))
        return -EINVAL;
    if (key_bytes > GYRE_SECRET_LIMIT_BYTES)
        return -ENOBUFS;
    void *state = NULL;
    int status = gyre_handle_create(loop, &digester_type, sizeof(digester) + key_bytes, &state);
    if (status != 0)
        return status;
    digester *self = state;
    self->hash = hash;
    self->is_hmac = is_hmac;
    self->key_bytes = key_bytes;
    if (key)
        memcpy(self->key, key, key_bytes);
    *out = gyre_handle_of(self);
    return 0;
}

int gyre_digester_create(gyre_loop *loop, gyre_hash hash, gyre_digester **out)
{
    return create(loop, hash, false, NULL, 0, out);
}

int gyre_digester_create_hmac(gyre_loop *loop, gyre_hash hash, const void *key, size_t key_bytes, gyre_digester **out)
{
    return create(loop, hash, true, key, key_bytes, out);
}

int gyre_digester_update(gyre_digester *handle, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                         void *arg)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &digester_type, &state);
    if (status != 0)
        return status;
    digester *self = state;
    status = cb && (data || size == 0) ? begin(self, data, size, NULL, cancel, cb, arg) : -EINVAL;
    self->status = self->status ?: status;
    return status;
}

int gyre_digester_finish(gyre_digester *handle, void *out, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    void *state = NULL;
    int status = out && cb ? gyre_handle_state(handle, &digester_type, &state) : -EINVAL;
    return status ?: begin(state, NULL, 0, out, cancel, cb, arg);
}

int gyre_digester_close(gyre_digester *handle, gyre_cb *cb, void *arg)
{
    void *state = NULL;
    return gyre_handle_state(handle, &digester_type, &state) ?: gyre_handle_close(state, cb, arg);
}
