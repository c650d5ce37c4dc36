/*
 * The keys that encrypt a server's tickets. Whoever steals one can decrypt its tickets, and under TLS 1.2 read those
 * sessions' traffic. So a key encrypts for one session lifetime, decrypts for one more, and is then erased.
 */
#include "tls/tls.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <string.h>

enum {
    IV_BYTES = 16,
    /* What the ticket callback returns to OpenSSL. */
    NO_TICKET = 0,
    USE_TICKET = 1,
    USE_AND_RENEW = 2,
};

static bool is_younger(const gyre__ticket_key *key, uint64_t age_ns)
{
    return key->made_ns != 0 && gyre_now_ns() - key->made_ns < age_ns;
}

/* Without random bytes there is no current key, and handshakes go without tickets. */
static void renew_keys(gyre__tickets *self)
{
    if (!is_younger(&self->current, GYRE__SESSION_SECONDS * GYRE_SECOND)) {
        self->previous = self->current;
        bool made = RAND_priv_bytes((unsigned char *)&self->current, sizeof self->current) == 1;
        self->current.made_ns = made ? gyre_now_ns() : 0;
    }
    if (!is_younger(&self->previous, GYRE_SECOND * 2 * GYRE__SESSION_SECONDS))
        OPENSSL_cleanse(&self->previous, sizeof self->previous);
}

static bool use_key(const gyre__tickets *self, gyre__ticket_key *key, const unsigned char *iv, EVP_CIPHER_CTX *cipher,
                    EVP_MAC_CTX *mac, int seals)
{
    OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key->mac, sizeof key->mac),
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    return key->made_ns != 0 && EVP_CipherInit_ex(cipher, self->cipher, NULL, key->cipher, iv, seals) &&
           EVP_MAC_CTX_set_params(mac, settings);
}

static int seal_ticket(gyre__tickets *self, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                       EVP_MAC_CTX *mac)
{
    memcpy(name, self->current.name, sizeof self->current.name);
    return RAND_bytes(iv, IV_BYTES) == 1 && use_key(self, &self->current, iv, cipher, mac, true) ? USE_TICKET
                                                                                                 : NO_TICKET;
}

static gyre__ticket_key *key_named(gyre__tickets *self, const unsigned char *name)
{
    if (memcmp(name, self->current.name, sizeof self->current.name) == 0)
        return &self->current;
    return memcmp(name, self->previous.name, sizeof self->previous.name) == 0 ? &self->previous : NULL;
}

/* A client of TLS 1.3 uses a ticket once, so it always gets another. */
static int open_ticket(gyre__tickets *self, const SSL *ssl, const unsigned char *name, const unsigned char *iv,
                       EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac)
{
    gyre__ticket_key *key = key_named(self, name);
    if (!key || !use_key(self, key, iv, cipher, mac, false))
        return NO_TICKET;
    return SSL_version(ssl) == TLS1_3_VERSION ? USE_AND_RENEW : USE_TICKET;
}

/* The keys are copied, so that no loop waits while another sets up its ciphers. */
static int on_ticket(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac,
                     int seals)
{
    gyre__tickets *self = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    pthread_mutex_lock(&self->lock);
    renew_keys(self);
    gyre__tickets keys = {.current = self->current, .previous = self->previous, .cipher = self->cipher};
    pthread_mutex_unlock(&self->lock);
    int outcome = seals ? seal_ticket(&keys, name, iv, cipher, mac) : open_ticket(&keys, ssl, name, iv, cipher, mac);
    OPENSSL_cleanse(&keys, sizeof keys);
    return outcome;
}

/*
 * OpenSSL restarts a session's timeout with each new ticket. The expiry time that is recorded here is carried from each
 * ticket to the next.
 */
static int record_end(SSL *ssl, void *arg)
{
    (void)arg;
    if (SSL_session_reused(ssl))
        return 1;
    time_t end = gyre__session_end(ssl);
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &end, sizeof end);
}

static SSL_TICKET_RETURN check_end(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name, size_t name_bytes,
                                   SSL_TICKET_STATUS status, void *arg)
{
    (void)ssl, (void)key_name, (void)name_bytes, (void)arg;
    void *recorded = NULL;
    size_t size = 0;
    time_t end = 0;
    if (status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW)
        SSL_SESSION_get0_ticket_appdata(session, &recorded, &size);
    if (size == sizeof end)
        memcpy(&end, recorded, size);
    if (time(NULL) >= end)
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

int gyre__tickets_start(gyre__tls_config *config)
{
    pthread_mutex_init(&config->tickets.lock, NULL);
    SSL_CTX_set_session_cache_mode(config->openssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(config->openssl, GYRE__SESSION_SECONDS);
    SSL_CTX_set_num_tickets(config->openssl, SSL_CTX_get_num_tickets(config->openssl) > 0);
    SSL_CTX_set_session_ticket_cb(config->openssl, record_end, check_end, NULL);
    SSL_CTX_set_tlsext_ticket_key_evp_cb(config->openssl, on_ticket);
    config->tickets.cipher = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL);
    return config->tickets.cipher && SSL_CTX_set_app_data(config->openssl, &config->tickets) ? 0 : -ENOMEM;
}

void gyre__tickets_free(gyre__tickets *self)
{
    EVP_CIPHER_free(self->cipher);
    OPENSSL_cleanse(self, sizeof *self);
}
