/* The floor over TLS: OpenSSL between the ring and one fixed reply. */
#include "bench/bare/ring.h"

#include <openssl/ssl.h>

static SSL_CTX *context;
static SSL *sessions[MAX_DESCRIPTORS];
static struct iovec reply;

static void start_session(int fd)
{
    SSL_free(sessions[fd]);
    sessions[fd] = SSL_new(context);
    SSL_set_bio(sessions[fd], BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(sessions[fd]);
}

/* What OpenSSL wrote stays where it is until the next request, which comes only after it has been sent. */
static void answer(tag sent, const char *data, size_t size)
{
    char request[1024], *records = NULL;
    SSL *session = sessions[sent.fd];
    (void)BIO_reset(SSL_get_wbio(session));
    BIO_write(SSL_get_rbio(session), data, (int)size);
    if (SSL_read(session, request, sizeof request) > 0)
        SSL_write(session, reply.iov_base, (int)reply.iov_len);
    long record_bytes = BIO_get_mem_data(SSL_get_wbio(session), &records);
    if (record_bytes > 0)
        io_uring_prep_send(next_request(sent), sent.fd, records, (size_t)record_bytes, MSG_WAITALL | MSG_NOSIGNAL);
    else
        io_uring_prep_nop(next_request(sent));
}

void serve_https_on_ring(void)
{
    reply = prepare_replies()[0];
    context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_num_tickets(context, 0);
    CHECK(SSL_CTX_use_certificate_chain_file(context, "cert.pem") == 1);
    CHECK(SSL_CTX_use_PrivateKey_file(context, "key.pem", SSL_FILETYPE_PEM) == 1);
    serve_on_ring((service){.buffer_bytes = 4096, .answer = answer, .on_accept = start_session});
}
