/* bench-http-client: requests to the row's back end, on connections that the client keeps. */
#include "bench/gyre/jobs.h"

#include <gyre/http_client.h>

#include <inttypes.h>
#include <stdio.h>

static gyre_http_client *client;
static char url[64];

static void set_up(void)
{
    snprintf(url, sizeof url, "http://127.0.0.1:%" PRIu64 "/0.bin", shape.backend_port);
    start_loop();
    MUST(gyre_http_client_create(loop, NULL, &client));
}

static int start_get(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    return gyre_http_get(client, url, cancel, cb, arg);
}

static void finish_get(job *self, const gyre_result *result)
{
    (void)self;
    const gyre_http_response *reply = result->data;
    CHECK(reply->status == 200 && reply->body_bytes == shape.size && pattern_matches(reply->body, shape.size, 0));
    gyre_result_release(result);
}

static void run_get(void)
{
    run_jobs((operation){start_get, finish_get});
}

const workload workloads[] = {
    {"get", set_up, run_get},
    {0},
};
