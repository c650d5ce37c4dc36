#include "serve/status.h"

#include "common/cli.h"
#include "common/handover.h"
#include "serve/metrics.h"

#include <gyre/pool.h>

#include <string.h>

/* Requests are matched by their decoded path, from which these parts are gone. */
static void check_path(const char *flag, const char *path)
{
    if (path && (path[0] != '/' || strpbrk(path, "?#%\r\n") || strstr(path, "//") || strstr(path, "/./") ||
                 strstr(path, "/../")))
        cli_fail(CLI_BAD_ARGUMENT, "--%s takes the plain path of a URL, such as /%s, not '%s'", flag, flag, path);
}

void status_check(const status_pages *self)
{
    check_path("health", self->health_path);
    check_path("metrics", self->metrics_path);
    if (self->health_path && self->metrics_path && strcmp(self->health_path, self->metrics_path) == 0)
        cli_fail(CLI_BAD_ARGUMENT, "--health and --metrics need different paths");
    int status = self->metrics_path ? gyre_pool_start(0) : 0;
    if (status < 0)
        cli_fail(CLI_FAILED, "--metrics needs the pool: %s", gyre_pool_explain(status));
}

/* A server that has a successor on the same sockets is no reason for a balancer to turn away from them. */
static void serve_health(const status_pages *self, gyre_http_request *request)
{
    gyre_http_respond_status(request, gyre_group_leaving(self->group) && !handover_done() ? 503 : 200);
}

static void on_metrics(void *request, const gyre_result *page)
{
    if (page->status < 0) {
        gyre_http_respond_status(request, 500);
        return;
    }
    gyre_http_add_header(request, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    gyre_http_respond(request, 200, page->data, page->count);
    gyre_result_release(page);
}

/* Counting kernel workers reads a file for every thread, which would hold up the loop on a large machine. */
static void serve_metrics(const status_pages *self, gyre_http_request *request)
{
    if (gyre_pool_run(gyre_http_loop(request), metrics_render, self->group, NULL, on_metrics, request) < 0)
        gyre_http_respond_status(request, 503);
}

static bool asks_for(const gyre_http_request *request, const char *path)
{
    return path && strcmp(gyre_http_path(request), path) == 0;
}

bool status_serve(const status_pages *self, gyre_http_request *request)
{
    bool health = asks_for(request, self->health_path);
    if (!health && !asks_for(request, self->metrics_path))
        return false;
    gyre_http_add_header(request, "Cache-Control", "no-store");
    (health ? serve_health : serve_metrics)(self, request);
    return true;
}
