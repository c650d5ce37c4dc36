/* Crypto jobs. Each is one call into OpenSSL, made on the pool with copies of its secrets. */
#include "crypto/jobs.h"

#include "base/util.h"
#include "crypto/openssl.h"

#include <gyre/op.h>
#include <gyre/pool.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

typedef struct job {
    gyre_op *op;
    bool (*compute)(const struct job *self);
    gyre_password secret; /* An HMAC's key goes in `text`. Both parts are copied to just after the job. */
    const void *data;
    size_t size;
    void *out;
    size_t out_bytes;
    gyre_hash hash;
    uint32_t iterations;
    gyre_scrypt_cost cost;
} job;

static const struct {
    const char *name;
    size_t bytes;
} hashes[] = {
    [GYRE_SHA256] = {"SHA256", 32},     [GYRE_SHA384] = {"SHA384", 48},     [GYRE_SHA512] = {"SHA512", 64},
    [GYRE_SHA3_256] = {"SHA3-256", 32}, [GYRE_SHA3_512] = {"SHA3-512", 64}, [GYRE_SHA1] = {"SHA1", 20},
    [GYRE_MD5] = {"MD5", 16},
};

size_t gyre_hash_bytes(gyre_hash hash)
{
    return (size_t)hash < GYRE__COUNT(hashes) ? hashes[hash].bytes : 0;
}

const char *gyre__hash_name(gyre_hash hash)
{
    return hashes[hash].name;
}

/* OpenSSL records no error for many of its failed allocations, but malloc has set errno. */
gyre_result gyre__crypto_failure(void)
{
    bool out_of_memory = errno == ENOMEM || ERR_GET_REASON(ERR_peek_error()) == ERR_R_MALLOC_FAILURE;
    ERR_clear_error();
    return (gyre_result){.status = out_of_memory ? -ENOMEM : -EIO};
}

static gyre_result run(void *arg)
{
    const job *self = arg;
    errno = 0;
    gyre__openssl_start();
    return self->compute(self) ? (gyre_result){.data = self->out, .count = self->out_bytes} : gyre__crypto_failure();
}

static void wipe(job *self)
{
    OPENSSL_cleanse(self + 1, self->secret.text_bytes + self->secret.salt_bytes);
}

static void on_done(void *arg, const gyre_result *result)
{
    job *self = arg;
    wipe(self);
    gyre_op_complete(self->op, *result);
}

static int check(const job *self, gyre_cb *cb)
{
    const gyre_password *secret = &self->secret;
    if (!cb || gyre_hash_bytes(self->hash) == 0 || (!self->out && self->out_bytes) || (!self->data && self->size) ||
        (!secret->text && secret->text_bytes) || (!secret->salt && secret->salt_bytes))
        return -EINVAL;
    return gyre__max(secret->text_bytes, secret->salt_bytes) > GYRE_SECRET_LIMIT_BYTES ? -ENOBUFS : 0;
}

static const void *copy_to(char *place, const void *data, size_t size)
{
    return data ? memcpy(place, data, size) : place;
}

static int begin(gyre_loop *loop, job model, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_password secret = model.secret;
    int status = check(&model, cb);
    if (status == 0)
        status =
            gyre_op_begin(loop, sizeof model + secret.text_bytes + secret.salt_bytes, NULL, cancel, cb, arg, &model.op);
    if (status != 0)
        return status;
    job *self = gyre_op_state(model.op);
    *self = model;
    self->secret.text = copy_to((char *)(self + 1), secret.text, secret.text_bytes);
    self->secret.salt = copy_to((char *)(self + 1) + secret.text_bytes, secret.salt, secret.salt_bytes);
    status = gyre_pool_run(loop, run, self, gyre_op_token(self->op), on_done, self);
    if (status < 0) {
        wipe(self);
        gyre_op_abandon(self->op);
    }
    return status;
}

static bool compute_digest(const job *self)
{
    return EVP_Q_digest(NULL, hashes[self->hash].name, NULL, self->data, self->size, self->out, NULL);
}

int gyre_digest(gyre_loop *loop, gyre_hash hash, const void *data, size_t size, void *out, gyre_cancel *cancel,
                gyre_cb *cb, void *arg)
{
    job model = {.compute = compute_digest, .hash = hash, .data = data, .size = size, .out = out};
    model.out_bytes = gyre_hash_bytes(hash);
    return begin(loop, model, cancel, cb, arg);
}

static bool compute_hmac(const job *self)
{
    return EVP_Q_mac(NULL, "HMAC", NULL, hashes[self->hash].name, NULL, self->secret.text, self->secret.text_bytes,
                     self->data, self->size, self->out, self->out_bytes, NULL);
}

int gyre_hmac(gyre_loop *loop, gyre_hash hash, const void *key, size_t key_bytes, const void *data, size_t size,
              void *out, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    job model = {.compute = compute_hmac, .hash = hash, .data = data, .size = size, .out = out};
    model.secret = (gyre_password){.text = key, .text_bytes = key_bytes};
    model.out_bytes = gyre_hash_bytes(hash);
    return begin(loop, model, cancel, cb, arg);
}

static bool compute_random(const job *self)
{
    return RAND_bytes_ex(NULL, self->out, self->out_bytes, 0) == 1;
}

int gyre_random(gyre_loop *loop, void *out, size_t out_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return begin(loop, (job){.compute = compute_random, .out = out, .out_bytes = out_bytes}, cancel, cb, arg);
}

static int derive(gyre_loop *loop, const gyre_password *password, job model, gyre_cancel *cancel, gyre_cb *cb,
                  void *arg)
{
    if (!password || model.out_bytes == 0)
        return -EINVAL;
    model.secret = *password;
    return model.out_bytes > GYRE_SECRET_LIMIT_BYTES ? -ENOBUFS : begin(loop, model, cancel, cb, arg);
}

static bool compute_pbkdf2(const job *self)
{
    const gyre_password *password = &self->secret;
    return PKCS5_PBKDF2_HMAC(password->text, (int)password->text_bytes, password->salt, (int)password->salt_bytes,
                             (int)self->iterations, EVP_get_digestbyname(hashes[self->hash].name), (int)self->out_bytes,
                             self->out);
}

int gyre_pbkdf2(gyre_loop *loop, const gyre_password *password, gyre_hash hash, uint32_t iterations, void *out,
                size_t out_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (iterations == 0 || iterations > INT_MAX)
        return -EINVAL;
    job model = {.compute = compute_pbkdf2, .hash = hash, .iterations = iterations, .out = out, .out_bytes = out_bytes};
    return derive(loop, password, model, cancel, cb, arg);
}

static bool compute_scrypt(const job *self)
{
    const gyre_password *password = &self->secret;
    return EVP_PBE_scrypt(password->text, password->text_bytes, password->salt, password->salt_bytes, self->cost.n,
                          self->cost.r, self->cost.p, GYRE_SCRYPT_LIMIT_BYTES, self->out, self->out_bytes);
}

static int check_cost(const gyre_scrypt_cost *cost)
{
    if (!cost || cost->n < 2 || (cost->n & (cost->n - 1)) || cost->r == 0 || cost->p == 0 ||
        gyre__log2_up(cost->n) >= UINT64_C(16) * cost->r)
        return -EINVAL;
    return cost->n + cost->p + 2 > GYRE_SCRYPT_LIMIT_BYTES / 128 / cost->r ? -ENOBUFS : 0;
}

int gyre_scrypt(gyre_loop *loop, const gyre_password *password, const gyre_scrypt_cost *cost, void *out,
                size_t out_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    int status = check_cost(cost);
    if (status != 0)
        return status;
    job model = {.compute = compute_scrypt, .cost = *cost, .out = out, .out_bytes = out_bytes};
    return derive(loop, password, model, cancel, cb, arg);
}

bool gyre_secrets_equal(const void *a, const void *b, size_t size)
{
    return CRYPTO_memcmp(a, b, size) == 0;
}
