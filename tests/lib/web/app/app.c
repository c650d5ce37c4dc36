/* A program on gyre_web_main(), for the tests to run. It reports its life on standard error. */
#include <gyre/web.h>

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *words[3], *locale;
static unsigned failing_core = GYRE_GROUP_LIMIT, start_ms = 5;
static bool conflict, positive_failure;
static unsigned started;
static gyre_http_router *inner;

static void say_core(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_respond(request, 200, gyre_core_self()->user, strlen(gyre_core_self()->user));
}

static void sleep_and_fail(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_fiber_sleep(30 * GYRE_MILLISECOND);
    gyre_http_respond_status(request, 500);
}

static void warn(void *arg, gyre_http_request *request)
{
    (void)arg;
    for (int i = 0; i < 500; i++)
        gyre_command_warn("%s %0800d", gyre_http_param(request, "text"), i);
    gyre_http_respond_status(request, 200);
}

static void wait_for_ever(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_command_warn("waiting");
    gyre_fiber_sleep(1000 * GYRE_SECOND);
    gyre_http_end(request);
}

static void hold_the_loop(void *arg, gyre_http_request *request)
{
    (void)arg;
    while (access("release", F_OK) < 0)
        usleep(10000);
    gyre_http_respond_status(request, 200);
}

static void use_a_large_frame(void *arg, gyre_http_request *request)
{
    (void)arg;
    char text[1 << 20];
    memset(text, 'x', sizeof text);
    gyre_http_respond(request, 200, text, 3);
}

static void pass_inwards(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_router_serve(inner, request);
}

static void guard(void *arg, gyre_http_request *request)
{
    (void)arg;
    if (gyre_http_header(request, "Stranger"))
        gyre_http_respond_status(request, 403);
    else
        gyre_http_next(request);
}

static gyre_http_route routes[] = {
    {"GET /{name}", .handler = say_core},
    {"GET /slow/\"a\\b\"", .handler = sleep_and_fail},
    {"GET /warn/{text}", .handler = warn},
    {"GET /wait", .handler = wait_for_ever},
    {"GET /hold", .handler = hold_the_loop},
    {"GET /large-frame", .handler = use_a_large_frame},
    {"GET /inner/{rest...}", .handler = pass_inwards},
    {0},
};

static void prepare(void *arg)
{
    (void)arg;
    if (locale && !setlocale(LC_ALL, locale))
        gyre_command_fail(GYRE_EXIT_FAILED, "no locale %s", locale);
    if (conflict)
        routes[1].pattern = "GET /{other}";
}

static int start(void *arg, gyre_core *core)
{
    unsigned before = started;
    gyre_command_warn("start %u", core->index);
    int status = gyre_fiber_sleep(start_ms * GYRE_MILLISECOND);
    if (status < 0 || core->index == failing_core)
        return status ?: positive_failure ? EXDEV : -EXDEV;
    started = before + 1;
    char *text = NULL;
    if (asprintf(&text, "%s %u %s %s", (const char *)arg, before, words[0] ?: "-", words[1] ?: "-") < 0)
        return -ENOMEM;
    core->user = text;
    return 0;
}

static void finish(void *arg, gyre_core *core)
{
    (void)arg;
    gyre_command_warn("finish %u", core->index);
    free(core->user);
}

int main(int argc, char **argv)
{
    const gyre_flag flags[] = {
        {"word", .texts = words, .max = 2},
        {"locale", .text = &locale},
        {"failing-core", .number = &failing_core},
        {"positive-failure", .on = &positive_failure},
        {"start-ms", .number = &start_ms},
        {getenv("FLAG") ?: "conflict", .on = &conflict},
        {0},
    };
    gyre_web_options options = {
        .routes = routes,
        .wrappers = (const gyre_http_wrapper[]){{.handler = guard}, {0}},
        .arg = "core",
        .prepare = prepare,
        .start = start,
        .finish = finish,
        .command.flags = flags,
        .health_path = "/health",
        .fiber_stack_bytes = strtoul(getenv("STACK_BYTES") ?: "0", NULL, 10),
        .http = {.idle_timeout_ns = UINT64_MAX, .head_timeout_ns = 90500 * GYRE_MILLISECOND},
    };
    const gyre_http_route inner_routes[] = {{"/inner/a", .handler = say_core}, {0}};
    if (gyre_http_router_create(inner_routes, NULL, NULL, &inner) < 0)
        return 1;
    int status = gyre_web_main(argc, argv, &options);
    gyre_http_router_destroy(inner);
    return status;
}
