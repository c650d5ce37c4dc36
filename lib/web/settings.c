#include "web/settings.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_PORT = 8080,
    PROXY_HEADER_SECONDS = 5,
    DAY_SECONDS = 86400,
    SECONDS_TEXT_BYTES = 16,
};

/* Requests are matched by their decoded path, from which these parts are gone. */
static void check_path(const char *flag, const char *path)
{
    if (path && (path[0] != '/' || strpbrk(path, "?#%\r\n") || strstr(path, "//") || strstr(path, "/./") ||
                 strstr(path, "/../")))
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s takes the plain path of a URL, such as /%s, not '%s'", flag,
                          flag, path);
}

static void check(const gyre__web_settings *self)
{
    const gyre_web_options *options = &self->options;
    check_path("health", options->health_path);
    check_path("metrics", options->metrics_path);
    if (options->health_path && options->metrics_path && strcmp(options->health_path, options->metrics_path) == 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--health and --metrics need different paths");
    if (self->redirects && !self->tls.certificate_file)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--redirect-port needs --tls-cert");
}

static void set_timeouts(gyre_http_server_options *http, unsigned idle_seconds, unsigned timeout_seconds)
{
    if (idle_seconds)
        http->idle_timeout_ns = idle_seconds * GYRE_SECOND;
    if (timeout_seconds)
        http->head_timeout_ns = http->body_timeout_ns = http->send_timeout_ns = timeout_seconds * GYRE_SECOND;
}

/* Describes a timeout of the program's options, in which 0 stands for the HTTP server's default. */
static const char *in_seconds(uint64_t timeout_ns, const char *usual, char text[SECONDS_TEXT_BYTES])
{
    snprintf(text, SECONDS_TEXT_BYTES, "%g", (double)timeout_ns / GYRE_SECOND);
    return timeout_ns == 0 ? usual : timeout_ns == UINT64_MAX ? "no limit" : text;
}

gyre_server *gyre__web_read_arguments(gyre__web_settings *self, int argc, char **argv)
{
    gyre_web_options *options = &self->options;
    unsigned idle_seconds = 0;
    unsigned timeout_seconds = 0;
    bool proxy_protocol = false;
    self->redirect_port = UINT_MAX;
    char idle_help[80], timeout_help[96], texts[2][SECONDS_TEXT_BYTES];
    snprintf(idle_help, sizeof idle_help, "time that an idle connection is kept (%s)",
             in_seconds(options->http.idle_timeout_ns, "75", texts[0]));
    snprintf(timeout_help, sizeof timeout_help, "time for a request's head (%s), or a stalled client (%s)",
             in_seconds(options->http.head_timeout_ns, "30", texts[0]),
             in_seconds(options->http.send_timeout_ns, "60", texts[1]));
    const gyre_flag flags[] = {
        {"idle", "SECONDS", idle_help, .number = &idle_seconds, .min = 1, DAY_SECONDS},
        {"timeout", "SECONDS", timeout_help, .number = &timeout_seconds, .min = 1, DAY_SECONDS},
        {"log", "FILE", "access log, reopened on SIGHUP; - for standard output", .text = &self->log_path},
        {"tls-cert", "FILE", "serve HTTPS with this PEM certificate chain", .text = &self->tls.certificate_file},
        {"tls-key", "FILE", "its PEM key, unless that is in the same file", .text = &self->tls.key_file},
        {"redirect-port", "N", "also listen here, and redirect to HTTPS", .number = &self->redirect_port,
         .max = UINT16_MAX},
        {"metrics", "PATH", "answer this URL path with Prometheus metrics", .text = &options->metrics_path},
        {"health", "PATH", "answer this URL path with 200, or 503 once stopping", .text = &options->health_path},
        {"proxy-protocol", NULL, "expect a balancer's PROXY header on every connection", .on = &proxy_protocol},
        {0},
    };
    gyre_command command = options->command;
    command.flags = flags;
    command.next = &options->command;
    gyre_server *server = gyre_server_create(&command, options->port ?: DEFAULT_PORT, argc, argv);
    self->redirects = self->redirect_port != UINT_MAX;
    if (proxy_protocol)
        self->proxy_timeout_ns = (timeout_seconds ?: PROXY_HEADER_SECONDS) * GYRE_SECOND;
    set_timeouts(&options->http, idle_seconds, timeout_seconds);
    check(self);
    return server;
}
