#include "web/tls.h"

#include "base/util.h"

#include <gyre.h>
#include <gyre/command.h>

#ifdef WITH_TLS

#include <gyre/tls.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct handshake {
    gyre_http_server *http;
    gyre_address peer; /* Its size is 0 where none was given. */
} handshake;

void gyre__web_tls_load(gyre__web_tls *settings)
{
    if (settings->key_file && !settings->certificate_file)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--tls-key needs --tls-cert");
    gyre_tls_options options = {.identity = {settings->certificate_file, settings->key_file},
                                .protocols = gyre_http_protocols()};
    gyre_tls_problem problem;
    int status = settings->certificate_file ? gyre_tls_server_create(&options, &problem, &settings->context) : 0;
    if (status < 0)
        gyre_command_fail(gyre__is_shortage(status) ? GYRE_EXIT_FAILED : GYRE_EXIT_BAD_ARGUMENT, "%s", problem.text);
}

void gyre__web_tls_unload(gyre__web_tls *settings)
{
    if (settings->context)
        gyre_tls_context_destroy(settings->context);
}

static void report(const gyre__web_tls *settings, const gyre_result *result, const gyre_tls_problem *problem)
{
    if (result->status == 0 && result->count > 0)
        gyre_command_warn("%s: now serving the renewed certificate", settings->certificate_file);
    else if (result->status == -EKEYEXPIRED)
        gyre_command_warn("%s", problem->text);
    else if (result->status < 0 && result->status != -ECANCELED)
        gyre_command_warn("the old certificate stays in use: %s", problem->text);
}

typedef struct renewal {
    const gyre__web_tls *settings;
    gyre_core *core;
    bool repeats;
    gyre_tls_problem problem;
} renewal;

static int start_renewal(renewal *self);

static void on_renewal(void *arg, const gyre_result *result)
{
    renewal *self = arg;
    report(self->settings, result, &self->problem);
    if (!self->repeats || result->status == -ECANCELED || start_renewal(self) < 0)
        free(self);
}

static int start_renewal(renewal *self)
{
    snprintf(self->problem.text, sizeof self->problem.text, "out of memory");
    return (self->repeats ? gyre_tls_watch : gyre_tls_renew)(self->core->loop, self->settings->context, &self->problem,
                                                             self->core->stopping, on_renewal, self);
}

int gyre__web_tls_renew(const gyre__web_tls *settings, gyre_core *core, bool repeats)
{
    renewal *self = malloc(sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (renewal){.settings = settings, .core = core, .repeats = repeats};
    int status = start_renewal(self);
    if (status < 0)
        free(self);
    return status;
}

static void on_handshake(void *arg, const gyre_result *result)
{
    handshake *self = arg;
    if (result->status == 0 && gyre_http_server_adopt(self->http, result->stream, self->peer.size ? &self->peer : NULL))
        gyre_result_release(result);
    free(self);
}

int gyre__web_tls_serve(const gyre__web_tls *settings, gyre_http_server *http, gyre_stream *client,
                        const gyre_address *peer)
{
    handshake *started = malloc(sizeof *started);
    if (!started)
        return -ENOMEM;
    *started = (handshake){.http = http, .peer = peer ? *peer : (gyre_address){0}};
    int status = gyre_tls_accept(settings->context, client, NULL, on_handshake, started);
    if (status < 0)
        free(started);
    return status;
}

#else

void gyre__web_tls_load(gyre__web_tls *settings)
{
    if (settings->certificate_file || settings->key_file)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT,
                          "this build has no TLS: install OpenSSL 3 (libssl-dev) and build again");
}

void gyre__web_tls_unload(gyre__web_tls *settings)
{
    (void)settings;
}

int gyre__web_tls_renew(const gyre__web_tls *settings, gyre_core *core, bool repeats)
{
    (void)settings, (void)core, (void)repeats;
    return -EOPNOTSUPP;
}

int gyre__web_tls_serve(const gyre__web_tls *settings, gyre_http_server *http, gyre_stream *client,
                        const gyre_address *peer)
{
    (void)settings, (void)http, (void)client, (void)peer;
    return -EOPNOTSUPP;
}

#endif
