/* gyre_web_main(): the path from a connection to a handler, and the life of each core. */
#include "base/util.h"
#include "web/proxied.h"
#include "web/redirect.h"
#include "web/settings.h"

#include <gyre/log.h>
#include <gyre/metrics.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct web web;

typedef struct web_core {
    web *web;
    gyre_core *core;
    gyre_http_server *http, *redirects;
    bool started; /* The program's `start` has succeeded. */
} web_core;

/* What all cores share. */
struct web {
    gyre__web_settings settings;
    gyre_server *server;
    gyre_http_router *router;
    gyre_http_handler *handler;
    void *handler_arg;
    gyre_metrics *metrics;
    gyre_log *log;
    gyre_signal *hang_up;
    gyre_address redirect_address;
    web_core *cores;
};

/* Requests */

static bool asks_for(const gyre_http_request *request, const char *path)
{
    return path && strcmp(gyre_http_path(request), path) == 0;
}

/* A server that has been replaced still reports that it is healthy, since its successor serves the same sockets. */
static void serve_health(const web *self, gyre_http_request *request)
{
    bool leaving = gyre_group_leaving(gyre_server_group(self->server)) && !gyre_server_replaced();
    gyre_http_add_header(request, "Cache-Control", "no-store");
    gyre_http_respond_status(request, leaving ? 503 : 200);
}

static void run_handler(void *arg, gyre_http_request *request)
{
    const web *self = arg;
    if (asks_for(request, self->settings.options.health_path)) {
        serve_health(self, request);
    } else if (asks_for(request, self->settings.options.metrics_path)) {
        gyre_metrics_serve(self->metrics, request);
    } else {
        if (self->metrics)
            gyre_metrics_observe(self->metrics, request);
        self->handler(self->handler_arg, request);
    }
}

static void redirect(void *arg, gyre_http_request *request)
{
    const web *self = arg;
    gyre__web_redirect(request, gyre_address_port(gyre_server_address(self->server)));
}

static void log_request(void *arg, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    const web *self = arg;
    const gyre_http_server_options *http = &self->settings.options.http;
    if (self->log)
        gyre_log_request(self->log, request, status, body_bytes);
    if (http->log)
        http->log(http->log_arg, request, status, body_bytes);
}

/* Connections */

static int serve_client(void *arg, gyre_stream *client, const gyre_address *peer)
{
    const web_core *own = arg;
    const gyre__web_tls *tls = &own->web->settings.tls;
    return tls->context ? gyre__web_tls_serve(tls, own->http, client, peer)
                        : gyre_http_server_adopt(own->http, client, peer);
}

static int redirect_client(void *arg, gyre_stream *client, const gyre_address *peer)
{
    const web_core *own = arg;
    return gyre_http_server_adopt(own->redirects, client, peer);
}

static void accept_client(web_core *own, gyre_stream *client, gyre__proxied_fn *serve)
{
    uint64_t timeout_ns = own->web->settings.proxy_timeout_ns;
    if ((timeout_ns ? gyre__proxied_accept(client, timeout_ns, serve, own) : serve(own, client, NULL)) < 0)
        gyre_stream_close(client, NULL, NULL);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *client)
{
    accept_client(&((web *)arg)->cores[core->index], client, serve_client);
}

static void on_client_to_redirect(void *arg, gyre_core *core, gyre_stream *client)
{
    accept_client(&((web *)arg)->cores[core->index], client, redirect_client);
}

/* The first core writes the log, renews the certificate and handles SIGHUP for all cores. */

static void on_hang_up(void *arg, const gyre_result *result)
{
    web *self = arg;
    if (result->status < 0)
        return;
    if (self->log)
        gyre_log_reopen(self->log);
    int status = self->settings.tls.context ? gyre__web_tls_renew(&self->settings.tls, gyre_core_self(), false) : 0;
    if (status < 0 && status != -ECANCELED)
        gyre_command_warn("cannot read the certificate again: %s", strerror(-status));
    gyre_signal_wait(self->hang_up, NULL, on_hang_up, self);
}

static int start_shared_work(web *self, gyre_core *core)
{
    int status = self->log ? gyre_log_start(self->log, core->loop) : 0;
    if (status == 0 && self->settings.tls.context)
        status = gyre__web_tls_renew(&self->settings.tls, core, true);
    if (status == 0)
        status = gyre_signal_open(core->loop, SIGHUP, &self->hang_up);
    if (status == 0)
        status = gyre_signal_unref(self->hang_up);
    gyre_loop_keep(core->loop, self->hang_up);
    return status < 0 ? status : gyre_signal_wait(self->hang_up, NULL, on_hang_up, self);
}

/* Cores */

static void announce(const web *self)
{
    char address[GYRE_ADDRESS_TEXT_BYTES];
    char redirects[sizeof address + 32] = "";
    char prefix[sizeof redirects + 160];
    if (self->settings.redirects)
        snprintf(redirects, sizeof redirects, "redirects from %s and ",
                 gyre_address_format(&self->redirect_address, address));
    snprintf(prefix, sizeof prefix, "%.100s %sis listening on %s://", program_invocation_short_name, redirects,
             self->settings.tls.context ? "https" : "http");
    gyre_server_announce(self->server, prefix);
}

static void start_program(void *arg);

static void run_start(void *arg)
{
    web_core *own = arg;
    const gyre_web_options *options = &own->web->settings.options;
    int status = options->start ? options->start(options->arg, own->core) : 0;
    own->started = status == 0;
    if (status > 0)
        gyre_command_warn("the program's start function returned %d, which is neither 0 nor a negative errno", status);
    if (status < 0 && gyre_cancel_status(own->core->stopping) == 0)
        gyre_command_warn("the program's start function failed on core %u", own->core->index);
    gyre_fiber_set_result((gyre_result){.status = status > 0 ? -EINVAL : status});
}

/* A core is ready before the next one starts, so the group has checked its descriptors when the last one announces. */
static void on_started(void *arg, const gyre_result *result)
{
    web_core *own = arg;
    gyre_mailbox *next = gyre_group_mailbox(own->core->group, own->core->index + 1);
    gyre_core_ready(own->core, &(gyre_result){.status = result->status});
    int status = result->status == 0 && next ? gyre_mailbox_post(next, start_program, own + 1) : 0;
    if (status < 0)
        gyre_core_ready(own->core, &(gyre_result){.status = status});
    if (!next && !gyre_group_leaving(own->core->group))
        announce(own->web);
}

static void start_program(void *arg)
{
    web_core *own = arg;
    gyre_core *core = own->core;
    if (gyre_group_leaving(core->group))
        return;
    int status = gyre_fiber_spawn(core->loop, run_start, own, core->stopping, on_started, own);
    if (status < 0)
        gyre_core_ready(core, &(gyre_result){.status = status});
}

static int create_http_server(web_core *own, gyre_http_handler *handler, gyre_http_server **server)
{
    web *self = own->web;
    gyre_http_server_options options = self->settings.options.http;
    options.handler = handler;
    options.arg = self;
    options.in_fiber &= !self->router;
    options.keep_encoded_slashes |= self->router || handler == redirect;
    options.log = self->log || options.log ? log_request : NULL;
    options.log_arg = self;
    options.stop = own->core->stopping;
    int status = gyre_http_server_create(own->core->loop, &options, server);
    gyre_loop_keep(own->core->loop, *server);
    return status;
}

static int size_stacks(const web *self, const gyre_core *core)
{
    size_t stack_bytes = self->settings.options.fiber_stack_bytes;
    int status = stack_bytes ? gyre_fiber_set_stack_size(core->loop, stack_bytes) : 0;
    if (status == -EINVAL && core->index == 0)
        gyre_command_warn("fiber_stack_bytes is %zu, and must be from 32 KiB to 64 MiB", stack_bytes);
    return status;
}

/* The HTTP servers are freed with the loop. */
static int start_core(void *arg, gyre_core *core)
{
    web *self = arg;
    web_core *own = &self->cores[core->index];
    *own = (web_core){.web = self, .core = core};
    int status = size_stacks(self, core) ?: create_http_server(own, run_handler, &own->http);
    if (status == 0 && self->settings.redirects)
        status = create_http_server(own, redirect, &own->redirects);
    if (status == 0 && core->index == 0)
        status = start_shared_work(self, core) ?: gyre_mailbox_post(gyre_loop_mailbox(core->loop), start_program, own);
    return status < 0 ? status : GYRE_CORE_PENDING;
}

static void finish_core(void *arg, gyre_core *core)
{
    const web *self = arg;
    const gyre_web_options *options = &self->settings.options;
    if (self->cores[core->index].started && options->finish)
        options->finish(options->arg, core);
}

/* The process */

static void choose_handler(web *self)
{
    const gyre_web_options *options = &self->settings.options;
    char error[GYRE_HTTP_ROUTER_ERROR_BYTES];
    if (!options->routes == !options->handler || (options->wrappers && !options->routes))
        gyre_command_fail(GYRE_EXIT_FAILED, "gyre_web_main() needs either routes, with any wrappers, or a handler");
    if (options->routes && gyre_http_router_create(options->routes, options->wrappers, error, &self->router) < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "%s", error);
    self->handler = options->handler ?: gyre_http_router_serve;
    self->handler_arg = options->handler ? options->arg : self->router;
}

static void create_parts(web *self)
{
    gyre__web_settings *settings = &self->settings;
    gyre_group *group = gyre_server_group(self->server);
    choose_handler(self);
    gyre__web_tls_load(&settings->tls);
    int status = settings->log_path ? gyre_log_open(settings->log_path, &self->log) : 0;
    if (status < 0)
        gyre_command_fail(gyre__is_shortage(status) ? GYRE_EXIT_FAILED : GYRE_EXIT_BAD_ARGUMENT,
                          "cannot write the log '%s': %s", settings->log_path, strerror(-status));
    self->cores = calloc(gyre_group_size(group), sizeof *self->cores);
    if (!self->cores ||
        (settings->options.metrics_path && gyre_metrics_create(group, settings->options.routes, &self->metrics) < 0))
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot start: out of memory");
}

int gyre_web_main(int argc, char **argv, const gyre_web_options *options)
{
    web self = {.settings.options = options ? *options : (gyre_web_options){0}};
    /* SIGHUP must not kill the server before its watcher opens, or after it closes. */
    signal(SIGHUP, SIG_IGN);
    self.server = gyre__web_read_arguments(&self.settings, argc, argv);
    if (self.settings.options.prepare)
        self.settings.options.prepare(self.settings.options.arg);
    create_parts(&self);
    if (self.settings.redirects)
        self.redirect_address =
            gyre_server_listen_also(self.server, self.settings.redirect_port, on_client_to_redirect, &self);
    gyre_server_listen(self.server, on_client, &self);
    int status = gyre_server_run(self.server, start_core, finish_core, &self);
    gyre_log_destroy(self.log);
    gyre_metrics_destroy(self.metrics);
    gyre_http_router_destroy(self.router);
    gyre__web_tls_unload(&self.settings.tls);
    free(self.cores);
    return status;
}
