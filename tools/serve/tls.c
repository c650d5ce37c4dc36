#include "serve/tls.h"

#include "common/cli.h"

#include <gyre.h>

#ifdef WITH_TLS

#include <gyre/tls.h>

#include <stdlib.h>

typedef struct handshake {
    gyre_http_server *http;
    gyre_address peer; /* Its size is 0 where none was given. */
} handshake;

void tls_load(tls_settings *settings)
{
    if (settings->key_file && !settings->certificate_file)
        cli_fail(CLI_BAD_ARGUMENT, "--tls-key needs --tls-cert");
    gyre_tls_options options = {.identity = {settings->certificate_file, settings->key_file},
                                .protocols = "http/1.1,http/1.0"};
    gyre_tls_problem problem;
    if (settings->certificate_file && gyre_tls_server_create(&options, &problem, &settings->context) < 0)
        cli_fail(CLI_BAD_ARGUMENT, "%s", problem.text);
}

void tls_unload(tls_settings *settings)
{
    if (settings->context)
        gyre_tls_context_destroy(settings->context);
}

/* A handshake under way may finish, but a client that sends nothing must not hold up the stop. */
static void on_stop(void *handshakes, int status)
{
    (void)status;
    gyre_cancel_after(handshakes, GYRE_SECOND);
}

int tls_start(tls_acceptor *self, const tls_settings *settings, gyre_core *core, gyre_http_server *http)
{
    *self = (tls_acceptor){.context = settings->context, .http = http};
    gyre_subscription *subscription = NULL;
    int status = gyre_cancel_create(core->loop, NULL, &self->handshakes);
    return status < 0 ? status : gyre_subscription_create(core->stopping, on_stop, self->handshakes, &subscription);
}

static void on_handshake(void *arg, const gyre_result *result)
{
    handshake *self = arg;
    if (result->status == 0 && gyre_http_server_adopt(self->http, result->stream, self->peer.size ? &self->peer : NULL))
        gyre_result_release(result);
    free(self);
}

int tls_serve(tls_acceptor *self, gyre_stream *client, const gyre_address *peer)
{
    handshake *started = malloc(sizeof *started);
    if (!started)
        return -ENOMEM;
    *started = (handshake){.http = self->http, .peer = peer ? *peer : (gyre_address){0}};
    int status = gyre_tls_accept(self->context, client, self->handshakes, on_handshake, started);
    if (status < 0)
        free(started);
    return status;
}

#else

void tls_load(tls_settings *settings)
{
    if (settings->certificate_file || settings->key_file)
        cli_fail(CLI_BAD_ARGUMENT, "this build has no TLS: install OpenSSL 3 (libssl-dev) and build again");
}

void tls_unload(tls_settings *settings)
{
    (void)settings;
}

int tls_start(tls_acceptor *self, const tls_settings *settings, gyre_core *core, gyre_http_server *http)
{
    (void)self, (void)settings, (void)core, (void)http;
    return -EOPNOTSUPP;
}

int tls_serve(tls_acceptor *self, gyre_stream *client, const gyre_address *peer)
{
    (void)self, (void)client, (void)peer;
    return -EOPNOTSUPP;
}

#endif
