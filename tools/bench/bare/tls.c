/* The floor over TLS: OpenSSL between the ring and one fixed reply. */
#include "bench/bare/ring.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <unistd.h>

static SSL_CTX *context;
static SSL *sessions[MAX_DESCRIPTORS];
static bool has_sent[MAX_DESCRIPTORS];
static struct iovec reply;
static int file;

static void start_session(int fd)
{
    SSL_free(sessions[fd]);
    sessions[fd] = SSL_new(context);
    SSL_set_bio(sessions[fd], BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(sessions[fd]);
}

/* The variant "read" takes the body from the file for each request, as a server must if it is too large to cache. */
static void write_reply(SSL *session)
{
    static char piece[4 * SSL3_RT_MAX_PLAIN_LENGTH];
    size_t head_bytes = file >= 0 ? reply.iov_len - shape.size : reply.iov_len;
    SSL_write(session, reply.iov_base, (int)head_bytes);
    for (ssize_t offset = 0, size = 0; head_bytes + (size_t)offset < reply.iov_len; offset += size) {
        CHECK((size = pread(file, piece, sizeof piece, offset)) > 0);
        SSL_write(session, piece, (int)size);
    }
}

/* Records gather until there is a reply or the handshake needs them sent. They stay in place until the next request. */
static void answer(tag sent, const char *data, size_t size)
{
    char request[1024], *records = NULL;
    SSL *session = sessions[sent.fd];
    if (has_sent[sent.fd])
        (void)BIO_reset(SSL_get_wbio(session));
    BIO_write(SSL_get_rbio(session), data, (int)size);
    bool is_asked = SSL_read(session, request, sizeof request) > 0;
    if (is_asked)
        write_reply(session);
    long record_bytes = BIO_get_mem_data(SSL_get_wbio(session), &records);
    has_sent[sent.fd] = record_bytes > 0 && (is_asked || !SSL_is_init_finished(session));
    if (has_sent[sent.fd])
        io_uring_prep_send(next_request(sent), sent.fd, records, (size_t)record_bytes, MSG_WAITALL | MSG_NOSIGNAL);
    else
        io_uring_prep_nop(next_request(sent));
}

/* The variant "ticket" lets clients resume, as gyre and its peers do. */
void serve_https_on_ring(void)
{
    char path[FILE_PATH_BYTES];
    reply = prepare_replies()[0];
    file = variant_is("read") ? (int)MUST(open(file_path(0, path), O_RDONLY)) : -1;
    context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_num_tickets(context, variant_is("ticket"));
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    CHECK(SSL_CTX_use_certificate_chain_file(context, "cert.pem") == 1);
    CHECK(SSL_CTX_use_PrivateKey_file(context, "key.pem", SSL_FILETYPE_PEM) == 1);
    serve_on_ring((service){.buffer_bytes = 4096, .answer = answer, .on_accept = start_session});
}
