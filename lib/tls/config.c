/* A context's options and files turned into OpenSSL's settings, and the choices that a server makes for each client. */
#include "crypto/openssl.h"
#include "tls/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

static const gyre__identity *identity_for(const gyre__tls_config *self, const char *name, unsigned flags)
{
    for (size_t i = 0; i < self->identity_count; i++)
        if (X509_check_host(self->identities[i].certificate, name, 0, flags, NULL) == 1)
            return &self->identities[i];
    return NULL;
}

static int choose_identity(SSL *ssl, int *alert, void *arg)
{
    const gyre__tls_config *self = arg;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (self->identity_count == 1)
        return SSL_TLSEXT_ERR_OK;
    const gyre__identity *chosen = name ? identity_for(self, name, X509_CHECK_FLAG_NO_WILDCARDS) : NULL;
    if (name && !chosen)
        chosen = identity_for(self, name, 0);
    chosen = chosen ? chosen : self->identities;
    SSL_certs_clear(ssl);
    if (SSL_use_cert_and_key(ssl, chosen->certificate, chosen->key, chosen->chain, 1))
        return SSL_TLSEXT_ERR_OK;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *size, const unsigned char *offered,
                           unsigned offered_bytes, void *arg)
{
    (void)ssl;
    const gyre__tls_config *self = arg;
    int outcome = SSL_select_next_proto((unsigned char **)chosen, size, self->protocols, self->protocols_bytes, offered,
                                        offered_bytes);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int parse_protocols(gyre__tls_config *self, const char *text, gyre_tls_problem *problem)
{
    static const char separators[] = ", \t";
    for (size_t size = 0; text && *(text += strspn(text, separators)); text += size) {
        size = strcspn(text, separators);
        if (size >= sizeof self->protocols - self->protocols_bytes)
            return gyre__tls_complain(problem, -EINVAL, "the list of protocols is longer than %zu bytes",
                                      sizeof self->protocols - 1);
        self->protocols[self->protocols_bytes] = (unsigned char)size;
        memcpy(self->protocols + self->protocols_bytes + 1, text, size);
        self->protocols_bytes += (unsigned)size + 1;
    }
    return 0;
}

static int set_up_server(gyre__tls_config *self, const gyre_tls_options *options)
{
    static const unsigned char session_context[] = "gyre";
    SSL_CTX *openssl = self->openssl;
    SSL_CTX_set_options(openssl, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_id_context(openssl, session_context, sizeof session_context);
    SSL_CTX_set_tlsext_servername_callback(openssl, choose_identity);
    SSL_CTX_set_tlsext_servername_arg(openssl, self);
    if (self->protocols_bytes > 0)
        SSL_CTX_set_alpn_select_cb(openssl, choose_protocol, self);
    if (options->trust_file)
        SSL_CTX_set_verify(openssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return gyre__tickets_start(self);
}

static int set_up_client(gyre__tls_config *self, const gyre_tls_options *options, gyre_tls_problem *problem)
{
    SSL_CTX *openssl = self->openssl;
    gyre__sessions_start(self);
    SSL_CTX_set_verify(openssl, options->trust_any_server ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    if (SSL_CTX_set_alpn_protos(openssl, self->protocols, self->protocols_bytes) != 0)
        return -ENOMEM;
    return options->trust_file || options->trust_any_server ? 0 : gyre__trust_load_system(self, problem);
}

/* The files are read in the order of the context's `paths`, on which the fingerprint depends. */
static int set_up(gyre__tls_config *self, const gyre_tls_context *context, const gyre__tls_config *previous,
                  gyre_tls_problem *problem)
{
    const gyre_tls_options *options = &context->options;
    self->openssl = SSL_CTX_new(context->is_server ? TLS_server_method() : TLS_client_method());
    self->bio_method = gyre__tls_bio_method_create();
    if (!self->openssl && ERR_GET_LIB(ERR_peek_last_error()) == ERR_LIB_SSL &&
        ERR_GET_REASON(ERR_peek_last_error()) != ERR_R_MALLOC_FAILURE)
        return gyre__tls_complain(problem, -EINVAL, "OpenSSL cannot be used; check the system's openssl.cnf (%s)",
                                  ERR_reason_error_string(ERR_peek_last_error()) ?: "no known cause");
    if (!self->openssl || !self->bio_method)
        return -ENOMEM;
    SSL_CTX_set_mode(self->openssl, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    int status = parse_protocols(self, options->protocols, problem);
    if (status == 0)
        status = gyre__tls_set_policy(self->openssl, options->version, problem);
    if (status == 0)
        status = context->is_server ? set_up_server(self, options) : set_up_client(self, options, problem);
    for (size_t i = 0; status == 0 && i < self->identity_count; i++)
        status = gyre__identity_load(self, i, context, previous, problem);
    if (status == 0 && options->trust_file)
        status = gyre__trust_load(self, options->trust_file, context->is_server, problem);
    return status;
}

static void free_config(gyre__tls_config *self)
{
    gyre__sessions_free(self);
    for (size_t i = 0; i < self->identity_count; i++)
        gyre__identity_free(&self->identities[i]);
    SSL_CTX_free(self->openssl);
    BIO_meth_free(self->bio_method);
    gyre__tickets_free(&self->tickets);
    free(self);
}

int gyre__tls_config_load(const gyre_tls_context *context, const gyre__tls_config *previous, gyre_tls_problem *problem,
                          gyre__tls_config **out)
{
    gyre__tls_config *self = calloc(1, sizeof *self + context->identity_count * sizeof(gyre__identity));
    if (!self)
        return -ENOMEM;
    self->references = 1;
    self->identity_count = context->identity_count;
    gyre__openssl_start();
    int status = set_up(self, context, previous, problem);
    ERR_clear_error();
    if (status < 0)
        free_config(self);
    else
        *out = self;
    return status;
}

void gyre__tls_config_release(gyre__tls_config *self)
{
    if (self && --self->references == 0)
        free_config(self);
}
