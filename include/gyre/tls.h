/*
 * TLS 1.2 and 1.3 over any stream, from libgyre-crypto.
 *
 * A handshake turns a stream into a TLS stream, on which all of <gyre/stream.h> works. Closing it or shutting it down
 * sends close_notify, unless accepted bytes were dropped. A read ends with -ECONNRESET where the peer ends without
 * close_notify, and with -EPROTO at a damaged record.
 */
#ifndef GYRE_TLS_H
#define GYRE_TLS_H

#include <gyre/stream.h>

GYRE_BEGIN_DECLS

/** Certificates and settings for one side. Any number of loops may use it at once, also while it is renewed. */
typedef struct gyre_tls_context gyre_tls_context;

/** PEM files of at most 4 MiB. */
typedef struct gyre_tls_identity {
    const char *certificate_file; /**< The certificate and those of its intermediate authorities, in any order. */
    const char *key_file;         /**< Its key, with no passphrase. NULL if that is in `certificate_file`. */
} gyre_tls_identity;

typedef enum gyre_tls_version {
    GYRE_TLS_ANY,
    GYRE_TLS_1_2,
    GYRE_TLS_1_3,
} gyre_tls_version;

/** Zero means the default in every field. */
typedef struct gyre_tls_options {
    /** What this side presents. A server needs one, and a client only for servers that ask. */
    gyre_tls_identity identity;

    /** A server's further identities. Each is presented to the clients that ask (SNI) for a name in its certificate. */
    const gyre_tls_identity *more_identities;
    size_t more_identity_count;

    /**
     * A PEM file of authorities. A client trusts these in place of the system's. A server that has one sends their
     * names to clients, and accepts only clients whose certificate they have issued.
     */
    const char *trust_file;

    const char *protocols;         /**< For ALPN, the preferred first: "http/1.1,http/1.0". */
    gyre_tls_version version;      /**< The only version to speak. */
    uint64_t handshake_timeout_ns; /**< 10 s. UINT64_MAX has no bound. */
    bool trust_any_server; /**< Makes a client check nothing, so that anyone on the path can read the traffic. */
} gyre_tls_options;

/** One line that names the file or option at fault, and the cause. */
typedef struct gyre_tls_problem {
    char text[512];
} gyre_tls_problem;

/**
 * Creates a context. These two calls are meant for start-up: they read files, and may wait for a disk. `problem` may be
 * NULL, and so may a client's `options`.
 *
 * @return 0, the error from opening a file, or -EINVAL, as for a certificate that has expired.
 */
GYRE_MUST_USE int gyre_tls_server_create(const gyre_tls_options *options, gyre_tls_problem *problem,
                                         gyre_tls_context **context);
int gyre_tls_client_create(const gyre_tls_options *options, gyre_tls_problem *problem, gyre_tls_context **context);

/**
 * The same for a running program. The files are read on a short-lived thread, which a cancel does not interrupt. The
 * result owns the context at `data`. `options` is copied, and `problem` is borrowed until the callback runs.
 */
GYRE_MUST_USE int gyre_tls_server_load(gyre_loop *loop, const gyre_tls_options *options, gyre_tls_problem *problem,
                                       gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_tls_client_load(gyre_loop *loop, const gyre_tls_options *options, gyre_tls_problem *problem,
                                       gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Reads a context's identities and `trust_file` again, as gyre_tls_server_load() does. If they have changed, later
 * handshakes on every loop use them and the result counts 1. Open streams are not affected. After a failure the context
 * is as it was, and `problem` says why.
 */
GYRE_MUST_USE int gyre_tls_renew(gyre_loop *loop, gyre_tls_context *context, gyre_tls_problem *problem,
                                 gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Renews a context whenever its files change, until there is something to report. Start it again after each result,
 * on one of the loops. It keeps that loop running, and ends with the token's status or with:
 *   0             the context has been renewed
 *   -EKEYEXPIRED  a certificate in use has begun the last tenth of its lifetime, or has expired
 *   other errors  the files have changed, but cannot be used
 *
 * Each of those two failures is reported once. `problem` describes every failure, also a refused call.
 */
GYRE_MUST_USE int gyre_tls_watch(gyre_loop *loop, gyre_tls_context *context, gyre_tls_problem *problem,
                                 gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Releases a context, from any thread. It lasts until the handshakes and streams that use it have ended. */
void gyre_tls_context_destroy(gyre_tls_context *context);

/**
 * Performs the server's side of a handshake over `transport`. The result owns `stream`, the TLS stream.
 *
 * The call takes over `transport`: a failed handshake closes it, and so does closing the TLS stream. That also holds
 * if the token has already fired or `transport` has already failed, which the callback reports. So a fiber or a promise
 * never closes `transport`. Later calls on a socket's old pointer fail with -EBADF, so a write to it cannot leave as
 * clear text. A handshake fails with the error of `transport` or of the token, or else with:
 *   -EKEYREJECTED  the peer's certificate is not trusted, has expired, or is for another name
 *   -EPROTO        the peer does not speak TLS, shares no version or protocol, or refuses this side
 *   -ECONNRESET    the peer left
 *   -ETIMEDOUT     the context's `handshake_timeout_ns` passed
 *
 * @return 0, or an error that leaves `transport` with the caller. That happens only for a wrong argument, for a pending
 *   read on a server's `transport` (-EBUSY), and on a loop that is ending or has no memory for another operation.
 */
GYRE_MUST_USE int gyre_tls_accept(gyre_tls_context *context, gyre_stream *transport, gyre_cancel *cancel, gyre_cb *cb,
                                  void *arg);

/**
 * As gyre_tls_accept(), for the client's side. The server's certificate must be for `host`, a name or an IP address.
 * It may be written in any way that gyre_connect_name() takes, such as "example.org:443", and a port in it is ignored.
 * The context's last session with that host and the peer's port is resumed, if the server agrees.
 */
GYRE_MUST_USE int gyre_tls_connect(gyre_tls_context *context, gyre_stream *transport, const char *host,
                                   gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** The same as gyre_result_explain(), which says why a handshake failed, such as "certificate has expired". */
const char *gyre_tls_explain(const gyre_result *result);

/** What a handshake agreed on. A text is empty where there is none. */
typedef struct gyre_tls_info {
    gyre_tls_version version;
    bool resumed;
    const char *cipher;
    char protocol[256];    /**< From ALPN. */
    char server_name[256]; /**< From SNI. On a server, this is whatever the client sent. */
    /** Of the peer's certificate, cut to fit. RFC 2253's escapes apply, also outside ASCII: "O=Acme,CN=Jos\C3\A9". */
    char peer_subject[256];
} gyre_tls_info;

/** @return 0, or -EINVAL if `stream` is not a TLS stream. */
GYRE_MUST_USE int gyre_tls_stream_info(gyre_stream *stream, gyre_tls_info *info);

GYRE_END_DECLS

#endif
