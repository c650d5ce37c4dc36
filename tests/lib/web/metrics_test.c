/* The page of metrics, behind a handler of the program's own. */
#include "support/site.h"

#include <gyre/metrics.h>

SITE_SUITE(metrics);

Test(metrics, a_wrappers_cache_control_stays_and_its_type_is_replaced)
{
    gyre_group *group = NULL;
    gyre_metrics *metrics = NULL;
    OK(gyre_group_create(&(gyre_group_options){.threads = 1}, &group));
    OK(gyre_metrics_create(group, NULL, &metrics));
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    say(client, GET("/") "\r\n");
    gyre_http_request *request = next_request();
    OK(gyre_http_add_header(request, "Content-Type", "application/json"));
    OK(gyre_http_add_header(request, "Cache-Control", "private"));
    gyre_metrics_serve(metrics, request);
    reply answer = hear(client);
    SAME(header_of(&answer, "Content-Type"), "text/plain; version=0.0.4; charset=utf-8");
    SAME(header_of(&answer, "Cache-Control"), "private");
    cr_assert(!strstr(answer.head, "json") && !strstr(answer.head, "no-store"));
    gyre_metrics_destroy(metrics);
    gyre_group_destroy(group);
}

Test(metrics, a_handler_whose_argument_was_left_out_responds_with_500)
{
    serve((gyre_http_server_options){.handler = gyre_metrics_serve});
    IS(fetch(&site, "/", "").status, 500);
}
