/* What a running server tells of itself: health, metrics, and through them where connections go. */
#include "tools/deploy/stage.h"

#include <sched.h>
#include <stdlib.h>

STAGE(status);

static double value_of(const char *page, const char *series)
{
    char start[128];
    snprintf(start, sizeof start, "\n%s ", series);
    const char *line = strstr(page, start);
    if (!line)
        cr_assert_fail("no %s in: %s", series, page);
    return strtod(line + strlen(start), NULL);
}

static const char *scrape(gyre_stream *client)
{
    say(client, "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n");
    reply answer = hear(client);
    IS(answer.status, 200);
    return answer.body;
}

Test(status, promtool_accepts_the_metrics_of_every_loop_and_the_pool)
{
    program server = start_server(SERVE("--port", "0", "--metrics", "/metrics", "--balance", "round-robin"));
    for (int i = 0; i < 20; i++)
        IS(fetch(&server.address, "/metrics", "").status, 200);
    reply answer = fetch(&server.address, "/metrics?again", "");
    HAS(header_of(&answer, "Content-Type"), "text/plain; version=0.0.4");
    SAME(header_of(&answer, "Cache-Control"), "no-store");
    cr_assert_geq(value_of(answer.body, "gyre_loop_completions_total{loop=\"0\"}"), 10);
    cr_assert_geq(value_of(answer.body, "gyre_loop_completions_total{loop=\"1\"}"), 10);
    cr_assert_geq(value_of(answer.body, "gyre_loop_lag_seconds_bucket{loop=\"1\",le=\"+Inf\"}"), 10);
    double busy = value_of(answer.body, "gyre_loop_busy_seconds_total{loop=\"1\"}");
    cr_assert(busy > 0 && busy < 120);
    cr_assert_eq(value_of(answer.body, "gyre_pool_threads"), 0);

    write_text_file("metrics", answer.body);
    transcript check = run_shell("promtool check metrics <metrics");
    cr_assert_eq(check.status, 0, "%s%s", check.output, check.errors);
    GIVES(fetch(&server.address, "/", ""), 200, PAGE);
    OK(stop_program(&server, SIGTERM));
}

Test(status, there_are_no_such_pages_by_default)
{
    program server = start_server(SERVE("--port", "0"));
    IS(fetch(&server.address, "/metrics", "").status, 404);
    IS(fetch(&server.address, "/health", "").status, 404);
    OK(stop_program(&server, SIGTERM));
}

Test(status, a_path_that_no_request_could_match_is_refused)
{
    const char *const flags[] = {"--health health", "--metrics ''", "--metrics '/a?b'", "--health //a",
                                 "--health /a --metrics /a"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        transcript run = run_shell("exec %s --port 0 %s", TOOL("gyre-serve"), flags[i]);
        IS(run.status, 2);
        HAS(run.errors, "path");
    }
}

Test(status, health_fails_during_the_notice_while_files_are_still_served)
{
    program server = start_server(SERVE("--port", "0", "--health", "/health", "--notice", "100"));
    IS(fetch(&server.address, "/health", "").status, 200);
    IS(exchange(&server.address, "OPTIONS /health HTTP/1.0\r\n\r\n").status, 200);
    OK(kill(server.pid, SIGTERM));
    RUN_UNTIL(fetch(&server.address, "/health", "").status == 503);
    GIVES(fetch(&server.address, "/", ""), 200, PAGE);
    OK(stop_program(&server, SIGTERM));
}

/* Connections on each of two loops, as changes in their handles since the watcher's own connection. */
typedef struct spread {
    program server;
    gyre_stream *watcher;
    double base[2];
} spread;

static void read_handles(gyre_stream *watcher, double handles[2])
{
    const char *page = scrape(watcher);
    handles[0] = value_of(page, "gyre_loop_handles{loop=\"0\"}");
    handles[1] = value_of(page, "gyre_loop_handles{loop=\"1\"}");
}

static spread start_spread(const char *balance)
{
    spread self = {.server = start_server(SERVE("--port", "0", "--metrics", "/metrics", "--balance", balance))};
    self.watcher = dial(&self.server.address);
    /* A loop publishes its figures when it next looks for I/O. Once ready, it has a server and a file handler. */
    RUN_UNTIL(value_of(scrape(self.watcher), "gyre_loop_handles{loop=\"1\"}") >= 2);
    read_handles(self.watcher, self.base);
    return self;
}

/* Waits until the loops hold `total` connections. @return How many of them the second has. */
static int second_share(const spread *self, int total)
{
    double now[2];
    do
        read_handles(self->watcher, now);
    while (now[0] + now[1] - self->base[0] - self->base[1] != total);
    return (int)(now[1] - self->base[1]);
}

static void connect_some(const spread *self, gyre_stream **clients, int count)
{
    for (int i = 0; i < count; i++) {
        clients[i] = dial(&self->server.address);
        scrape(clients[i]);
    }
}

static void end_spread(spread *self, gyre_stream **clients, int count)
{
    for (int i = 0; i < count; i++)
        close_stream(clients[i]);
    close_stream(self->watcher);
    OK(stop_program(&self->server, SIGTERM));
}

Test(status, reuseport_gives_each_loop_some_connections)
{
    spread self = start_spread("reuseport");
    gyre_stream *clients[48];
    connect_some(&self, clients, 48);
    /* A listener may have opened since the first count, so the connections are counted as they close. */
    read_handles(self.watcher, self.base);
    for (int i = 0; i < 48; i++)
        close_stream(clients[i]);
    int second = -second_share(&self, -48);
    cr_assert(second > 0 && second < 48);
    end_spread(&self, clients, 0);
}

/* Both modes deal out the first twenty in turn. Those of the second loop then close, and ten more come. */
static int second_share_after_refill(const char *balance)
{
    spread self = start_spread(balance);
    gyre_stream *clients[20];
    connect_some(&self, clients, 20);
    IS(second_share(&self, 20), 10);
    for (size_t i = 0; i < 10; i++) {
        close_stream(clients[2 * i]);
        clients[i] = clients[2 * i + 1];
    }
    IS(second_share(&self, 10), 0);
    connect_some(&self, clients + 10, 10);
    int second = second_share(&self, 20);
    end_spread(&self, clients, 20);
    return second;
}

Test(status, round_robin_keeps_its_turn_whatever_the_load)
{
    IS(second_share_after_refill("round-robin"), 5);
}

Test(status, least_loaded_refills_the_emptier_loop)
{
    IS(second_share_after_refill("Least-Loaded"), 10);
}

Test(status, cpus_chooses_the_number_of_loops_and_their_place)
{
    char cpu[16], line[16];
    int number = sched_getcpu();
    snprintf(cpu, sizeof cpu, "%d", number);
    snprintf(line, sizeof line, "%d\n", number);
    program server = start_server(ARGS(TOOL("gyre-echo"), "--port", "0", "--cpus", cpu));
    /* The thread for fiber dumps is not pinned, and names itself once it runs. */
    while (run_shell("grep -qs gyre-dump /proc/%d/task/*/comm", server.pid).status != 0)
        usleep(1000);
    SAME(run_shell("grep -L gyre-dump /proc/%d/task/*/status | xargs sed -n 's/^Cpus_allowed_list:.//p'", server.pid)
             .output,
         line);
    OK(stop_program(&server, SIGTERM));
    transcript run = run_program(ARGS(TOOL("gyre-echo"), "--port", "0", "--cpus", "0-"));
    IS(run.status, 2);
    HAS(run.errors, "list of CPUs");
}

Test(status, a_port_is_shared_only_on_request)
{
    program first = start_server(SERVE("--port", "0", "--share-port", "--health", "/first"));
    char where[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address_format(&first.address, where);
    transcript refused = run_program(SERVE("--bind", where));
    IS(refused.status, 1);
    HAS(refused.errors, "Address already in use");

    program second = start_server(SERVE("--bind", where, "--share-port"));
    int by_first = 0;
    for (int i = 0; i < 48; i++)
        by_first += fetch(&first.address, "/first", "").status == 200;
    cr_assert(by_first > 0 && by_first < 48);
    OK(stop_program(&first, SIGTERM));
    OK(stop_program(&second, SIGTERM));
}
