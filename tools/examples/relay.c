/* relay --to URL: a streaming reverse proxy for HTTP/1.1, HTTP/2, WebSockets and gRPC. */
#include <gyre/http_client.h>
#include <gyre/web.h>

static gyre_http_relay_options upstream = {.allow_encoded_slashes = true};

/* A client that leaves or a tunnel that is cut gives a reset with no cause, which is too common to report. */
static void report_failure(void *unused, const gyre_result *result)
{
    (void)unused;
    bool has_left = !result->cause && (result->status == -ECONNRESET || result->status == -EPIPE);
    if (result->status < 0 && result->status != -ECANCELED && !has_left)
        gyre_command_warn("a request failed: %s", gyre_result_explain(result));
}

static void relay(void *unused, gyre_http_request *request)
{
    (void)unused;
    gyre_http_relay(gyre_core_self()->user, request, &upstream, NULL, report_failure, NULL);
}

static void check_url(void *unused)
{
    (void)unused;
    gyre_result checked = {.status = gyre_http_relay_check(&upstream)};
    if (checked.status < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--to %s: %s", upstream.to,
                          checked.status == -EINVAL ? "the URL may have no query" : gyre_http_explain(&checked));
}

/* A response may last for hours, so requests must not have to wait for each other's connections. */
static int create_client(void *unused, gyre_core *core)
{
    (void)unused;
    gyre_http_client *client = NULL;
    int status = gyre_http_client_create(core->loop, &(gyre_http_client_options){.connection_limit = 16384}, &client);
    core->user = client;
    return status;
}

static void close_client(void *unused, gyre_core *core)
{
    (void)unused;
    gyre_http_client_close(core->user, NULL, NULL);
}

int main(int argc, char **argv)
{
    const gyre_flag flags[] = {{"to", "URL", "The server to pass requests to", .text = &upstream.to, .required = true},
                               {0}};
    return gyre_web_main(
        argc, argv,
        &(gyre_web_options){
            .handler = relay,
            .prepare = check_url,
            .start = create_client,
            .finish = close_client,
            .command = {.summary = "Passes every request to another server, and its response back.", .flags = flags},
            .http = {.body_limit_bytes = UINT64_MAX, .keep_encoded_slashes = true},
        });
}
