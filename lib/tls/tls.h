/* The internal state of TLS, shared by the files of this directory. */
#ifndef GYRE_TLS_TLS_H
#define GYRE_TLS_TLS_H

#include <gyre/driver.h>
#include <gyre/pool.h>
#include <gyre/timer.h>
#include <gyre/tls.h>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    GYRE__PROTOCOLS_BYTES = 256,
    GYRE__SESSION_SLOTS = 1024,
    GYRE__SESSION_SECONDS = 2 * 3600,
    GYRE__PEM_LIMIT_BYTES = 4 << 20,
};

typedef struct gyre__identity {
    X509 *certificate;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    time_t starts, ends;
    atomic_int expiry_reports; /* 1 once it is reported to expire soon, and 2 once it is reported to have expired. */
} gyre__identity;

typedef struct gyre__ticket_key {
    unsigned char name[16], cipher[32], mac[32];
    uint64_t made_ns; /* 0 if there is no key. */
} gyre__ticket_key;

typedef struct gyre__tickets {
    pthread_mutex_t lock;
    gyre__ticket_key current, previous;
    EVP_CIPHER *cipher; /* It is fetched once, and not for each ticket. */
} gyre__tickets;

/**
 * The result of reading a context's files once. Renewal replaces it as a whole, sessions included, so that no session
 * outlives the trust that it was made under. Each stream keeps the one that it began with.
 */
typedef struct gyre__tls_config {
    atomic_size_t references;
    SSL_CTX *openssl;
    BIO_METHOD *bio_method;
    uint64_t fingerprint;       /* Of the files' contents. */
    bool from_pipe;             /* One of the files cannot be read a second time. */
    const char *distrust_cause; /* Explains an unknown issuer, if SSL_CERT_FILE gave no certificate. */
    unsigned char protocols[GYRE__PROTOCOLS_BYTES]; /* Each follows a byte with its length. */
    unsigned protocols_bytes;
    _Atomic(struct gyre__session *) sessions[GYRE__SESSION_SLOTS];
    gyre__tickets tickets;
    size_t identity_count;
    gyre__identity identities[]; /* The first is the default. */
} gyre__tls_config;

struct gyre_tls_context {
    atomic_size_t references;
    bool is_server;
    gyre_tls_options options; /* Its texts are in `paths` and `protocols`, and it has no identities. */
    char *protocols;
    atomic_uint_least64_t refused_fingerprint; /* Of the files that were last reported as bad. */

    pthread_mutex_t lock; /* Guards the next two fields. It is never held during I/O. */
    gyre__tls_config *config;
    uint64_t config_read_ns;

    size_t identity_count;
    char *paths[]; /* Each identity's certificate and key, then the trust file. Any of them may be NULL. */
};

static inline size_t gyre__tls_path_count(const gyre_tls_context *context)
{
    return 2 * context->identity_count + 1;
}

/** The state of a TLS stream. */
typedef struct gyre__tls {
    gyre_stream *stream, *transport;
    gyre__tls_config *config;
    SSL *ssl;
    char *session_key;   /* A client's host and port. */
    time_t session_ends; /* Of the session that a client offered. */

    const char *input; /* What OpenSSL has yet to read of the transport's loan. */
    size_t input_bytes;
    void *ticket; /* A record that waits until the server has something else to send. */
    size_t ticket_bytes;

    size_t sending_bytes;    /* The plain text of the step under way. */
    unsigned steps_given_up; /* Interrupted sends whose wait for the transport has yet to end. */
    bool reading, closing, may_hold_buffer;
    const char *cause; /* Why it is broken, or NULL. */
    bool broken;       /* A fatal alert was sent or received. */
} gyre__tls;

/** SSL_get_error() needs the thread's error queue to be empty. Checking it costs much less than clearing it. */
static inline void gyre__tls_clear_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

/* context.c */

/** Checks and copies the options. The context has no config until gyre__tls_context_read() succeeds. */
int gyre__tls_context_allocate(const gyre_tls_options *options, bool is_server, gyre_tls_problem *problem,
                               gyre_tls_context **context);

/** Reads the files, with blocking calls. @return 1 if the context has a new config, 0 if nothing changed, or an error.
 */
int gyre__tls_context_read(gyre_tls_context *context, gyre_tls_problem *problem);

/** @return The current config, which the caller releases, or NULL if there is none yet. */
gyre__tls_config *gyre__tls_config_retain(gyre_tls_context *context);

/* config.c */

/** `previous` is the config in use, or NULL. */
int gyre__tls_config_load(const gyre_tls_context *context, const gyre__tls_config *previous, gyre_tls_problem *problem,
                          gyre__tls_config **config);
void gyre__tls_config_release(gyre__tls_config *config);

/* pace.c */

/** As gyre_pool_run(), but `fn` runs on the loop, by turns with the loop's other work. */
int gyre__tls_pace(gyre_loop *loop, gyre_job_fn *fn, void *data, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/* policy.c */

/** Allows the versions and ciphers that both gyre and the system's configuration allow. */
int gyre__tls_set_policy(SSL_CTX *openssl, gyre_tls_version version, gyre_tls_problem *problem);

/* pem.c */

/** Writes the problem's text. @return `status` */
int gyre__tls_complain(gyre_tls_problem *problem, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/** Adds the certificates of a file's text to `certificates`, and takes its first key. Either may be NULL. */
int gyre__pem_parse(const char *path, const char *text, size_t size, gyre_tls_problem *problem,
                    STACK_OF(X509) * certificates, EVP_PKEY **key);

/* files.c */

/** Mixes one more file's text into a fingerprint, which starts as 0. */
uint64_t gyre__tls_fingerprint(uint64_t fingerprint, const void *text, size_t size);

time_t gyre__tls_time(const ASN1_TIME *time);

/** Writes "PATH: the certificate EVENT on DATE". @return `status` */
int gyre__tls_complain_of_date(gyre_tls_problem *problem, int status, const char *path, const char *event, time_t date);

/** Reads identity number `index` into `config`, which frees it also after a failure. */
int gyre__identity_load(gyre__tls_config *config, size_t index, const gyre_tls_context *context,
                        const gyre__tls_config *previous, gyre_tls_problem *problem);
void gyre__identity_free(gyre__identity *identity);

int gyre__trust_load(gyre__tls_config *config, const char *path, bool is_server, gyre_tls_problem *problem);
int gyre__trust_load_system(gyre__tls_config *config, gyre_tls_problem *problem);

/* sessions.c */

/** @return When the session of a full handshake that has just been made may no longer be resumed. */
time_t gyre__session_end(const SSL *ssl);

/** Makes a client keep the sessions that servers offer. */
void gyre__sessions_start(gyre__tls_config *config);
void gyre__sessions_free(gyre__tls_config *config);

/** Offers the server the last session with `host`, if there is one. */
int gyre__session_offer(gyre__tls *tls, const char *host, uint16_t port);

/* tickets.c */

/** Makes a server keep its sessions in tickets, so that loops share no cache. */
int gyre__tickets_start(gyre__tls_config *config);
void gyre__tickets_free(gyre__tickets *tickets);

/* stream.c */

BIO_METHOD *gyre__tls_bio_method_create(void);

/** Creates a TLS stream that has no transport yet. */
int gyre__tls_create(gyre_tls_context *context, gyre_loop *loop, gyre__tls **tls);

#endif
