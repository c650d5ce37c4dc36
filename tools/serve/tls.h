/* HTTPS for gyre-serve, where it was built with libgyre-crypto. */
#ifndef GYRE_SERVE_TLS_H
#define GYRE_SERVE_TLS_H

#include <gyre/group.h>
#include <gyre/http.h>

typedef struct tls_settings {
    const char *certificate_file, *key_file;
    struct gyre_tls_context *context; /* NULL for plain HTTP. */
} tls_settings;

/** Loads the files, if any are named. It exits if they will not do. */
void tls_load(tls_settings *settings);
void tls_unload(tls_settings *settings);

/** What one core makes handshakes with. All that it holds goes with the core's loop. */
typedef struct tls_acceptor {
    struct gyre_tls_context *context;
    gyre_http_server *http;
    gyre_cancel *handshakes;
} tls_acceptor;

int tls_start(tls_acceptor *self, const tls_settings *settings, gyre_core *core, gyre_http_server *http);

/** As gyre_http_server_adopt(), after a handshake. */
int tls_serve(tls_acceptor *self, gyre_stream *client, const gyre_address *peer);

#endif
