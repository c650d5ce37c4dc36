#include "bench/load/wire.h"

#include "bench/shared/workload.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

bool wire_offers_http2;

/* One cipher is offered, so that every server does the same work. */
static SSL *new_client(void)
{
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_client_method());
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
        SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
        SSL_CTX_set1_groups_list(context, "X25519:P-256");
        SSL_CTX_set_read_ahead(context, 1);
        if (wire_offers_http2)
            SSL_CTX_set_alpn_protos(context, (const unsigned char *)"\2h2", 3);
    }
    return SSL_new(context);
}

/* It waits without sleeping, so that the server does not pay for waking it. */
static SSL *shake_hands(int fd)
{
    SSL *tls = new_client();
    CHECK(tls && SSL_set_fd(tls, fd) && fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    for (int result; (result = SSL_connect(tls)) != 1;) {
        if (SSL_get_error(tls, result) != SSL_ERROR_WANT_READ)
            gyre_command_fail(GYRE_EXIT_FAILED, "the TLS handshake failed");
        while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, shape.crowded ? -1 : 0) == 0)
            continue;
    }
    return tls;
}

static int connect_to_server(void)
{
    gyre_address address = server_address();
    int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, &address.any, address.size) < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot connect: %s", strerror(errno));
    return fd;
}

int wire_begin_handshake(void)
{
    static char hello[4096];
    static int size;
    if (size == 0) {
        SSL *tls = new_client();
        SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_connect(tls);
        size = BIO_read(SSL_get_wbio(tls), hello, sizeof hello);
        CHECK(size > 0);
        SSL_free(tls);
    }
    int fd = connect_to_server();
    CHECK(send(fd, hello, (size_t)size, 0) == size);
    return fd;
}

void wire_abandon_handshake(int fd)
{
    unsigned char record_type = 0;
    CHECK(recv(fd, &record_type, 1, 0) == 1 && record_type == SSL3_RT_HANDSHAKE);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}

wire wire_open(void)
{
    wire self = {.fd = connect_to_server()};
    if (!shape.local)
        setsockopt(self.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (shape.tls)
        self.tls = shake_hands(self.fd);
    return self;
}

void wire_close(wire *self)
{
    SSL_free(self->tls);
    close(self->fd);
}

static size_t moved(const wire *self, ssize_t result)
{
    if (result > 0)
        return (size_t)result;
    int cause = self->tls ? SSL_get_error(self->tls, (int)result) : SSL_ERROR_SYSCALL;
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE || (!self->tls && result < 0 && errno == EAGAIN))
        return 0;
    gyre_command_fail(GYRE_EXIT_FAILED, "the connection ended: %s",
                      result == 0 ? "closed by the server" : strerror(errno));
}

size_t wire_send(wire *self, const void *data, size_t size)
{
    return moved(self, self->tls ? SSL_write(self->tls, data, (int)size) : send(self->fd, data, size, MSG_DONTWAIT));
}

size_t wire_receive(wire *self, void *data, size_t size)
{
    return moved(self, self->tls ? SSL_read(self->tls, data, (int)size) : recv(self->fd, data, size, MSG_DONTWAIT));
}

bool wire_holds_more(const wire *self)
{
    return self->tls && SSL_has_pending(self->tls);
}
