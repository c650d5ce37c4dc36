/* The page of metrics: the statistics of every loop and of the pool, and the counts of requests. */
#include <gyre/metrics.h>

#include "base/thread.h"
#include "http/own_headers.h"
#include "web/counts.h"

#include <gyre.h>

#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gyre_metrics {
    gyre_group *group;
    gyre__counts *counts;
    atomic_uint scrapes;
};

typedef struct sample {
    gyre_stats stats;
    uint64_t kernel_workers;
    unsigned loop;
} sample;

/* A uint64_t in a struct. As Prometheus names things, "_total" makes a counter, and "_seconds" marks a time. */
typedef struct metric {
    const char *name, *help;
    size_t offset;
} metric;

#define LOOP(field) offsetof(sample, field)
static const metric loop_metrics[] = {
    {"gyre_loop_age_seconds_total", "Time since the loop was created.", LOOP(stats.age_ns)},
    {"gyre_loop_busy_seconds_total", "CPU time without spinning. Its rate is the utilisation.", LOOP(stats.busy_ns)},
    {"gyre_loop_spin_seconds_total", "Time spent spinning before a wait.", LOOP(stats.spin_ns)},
    {"gyre_loop_spins_total", "Waits that began by spinning.", LOOP(stats.spins)},
    {"gyre_loop_turns_total", "Turns of the loop.", LOOP(stats.turns)},
    {"gyre_loop_callbacks_total", "Callbacks run.", LOOP(stats.callbacks)},
    {"gyre_loop_system_calls_total", "Entries into the ring.", LOOP(stats.system_calls)},
    {"gyre_loop_submissions_total", "Requests handed to the kernel.", LOOP(stats.submissions)},
    {"gyre_loop_completions_total", "Completions taken from the kernel.", LOOP(stats.completions)},
    {"gyre_loop_requests", "Requests in the kernel.", LOOP(stats.requests)},
    {"gyre_loop_operations", "Operations whose callback is still to come.", LOOP(stats.operations)},
    {"gyre_loop_handles", "Open handles, connections among them.", LOOP(stats.handles)},
    {"gyre_loop_buffer_bytes", "Memory in buffers that are in use.", LOOP(stats.buffer_bytes)},
    {"gyre_loop_kernel_workers", "Kernel threads that run requests for the loop.", LOOP(kernel_workers)},
    {"gyre_loop_stand_in_threads", "Threads for file calls that io_uring lacks.", LOOP(stats.stand_in_threads)},
    {"gyre_loop_stand_in_starts_total", "Stand-in threads started.", LOOP(stats.stand_in_starts)},
    {0},
};

#define POOL(field) offsetof(gyre_pool_stats, field)
static const metric pool_metrics[] = {
    {"gyre_pool_threads", "Threads started.", POOL(threads)},
    {"gyre_pool_queued_jobs", "Jobs that wait.", POOL(queued)},
    {"gyre_pool_running_jobs", "Jobs that run.", POOL(running)},
    {"gyre_pool_done_jobs_total", "Jobs that have run to their end.", POOL(done)},
    {"gyre_pool_cancelled_jobs_total", "Jobs that never started.", POOL(cancelled)},
    {"gyre_pool_wait_seconds_total", "Time that started jobs spent queued.", POOL(waited_ns)},
    {0},
};

static double seconds(uint64_t duration_ns)
{
    return (double)duration_ns / GYRE_SECOND;
}

static void print_heading(FILE *page, const metric *which)
{
    fprintf(page, "# HELP %s %s\n# TYPE %s %s\n", which->name, which->help, which->name,
            strstr(which->name, "_total") ? "counter" : "gauge");
}

static void print_value(FILE *page, const metric *which, const char *labels, const void *source)
{
    uint64_t value;
    memcpy(&value, (const char *)source + which->offset, sizeof value);
    if (strstr(which->name, "_seconds"))
        fprintf(page, "%s%s %.9f\n", which->name, labels, seconds(value));
    else
        fprintf(page, "%s%s %" PRIu64 "\n", which->name, labels, value);
}

static void print_lag(FILE *page, const sample *one)
{
    uint64_t turns = 0;
    for (int i = 0; i < GYRE_LAG_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i + 1 < GYRE_LAG_BUCKETS)
            snprintf(bound, sizeof bound, "%.9f", seconds(GYRE_LAG_BOUND_NS(i)));
        turns += one->stats.lag_counts[i];
        fprintf(page, "gyre_loop_lag_seconds_bucket{loop=\"%u\",le=\"%s\"} %" PRIu64 "\n", one->loop, bound, turns);
    }
    fprintf(page, "gyre_loop_lag_seconds_sum{loop=\"%u\"} %.9f\n", one->loop, seconds(one->stats.lag_total_ns));
    fprintf(page, "gyre_loop_lag_seconds_count{loop=\"%u\"} %" PRIu64 "\n", one->loop, turns);
}

static void print_loops(FILE *page, const sample *samples, size_t count)
{
    for (const metric *which = loop_metrics; which->name; which++) {
        print_heading(page, which);
        for (size_t i = 0; i < count; i++) {
            char labels[32];
            snprintf(labels, sizeof labels, "{loop=\"%u\"}", samples[i].loop);
            print_value(page, which, labels, &samples[i]);
        }
    }
    fputs("# HELP gyre_loop_lag_seconds Time between two checks for I/O.\n# TYPE gyre_loop_lag_seconds histogram\n",
          page);
    for (size_t i = 0; i < count; i++)
        print_lag(page, &samples[i]);
}

static void print_pool(FILE *page)
{
    gyre_pool_stats stats;
    gyre_pool_read_stats(&stats);
    for (const metric *which = pool_metrics; which->name; which++) {
        print_heading(page, which);
        print_value(page, which, "", &stats);
    }
}

/* A loop that has ended is left out. */
static size_t take_samples(const gyre_group *group, sample *samples)
{
    size_t count = 0;
    for (unsigned i = 0; i < gyre_group_size(group); i++) {
        sample *one = &samples[count];
        if (gyre_mailbox_read_stats(gyre_group_mailbox(group, i), &one->stats) < 0)
            continue;
        int workers = gyre_stats_kernel_workers(&one->stats);
        one->kernel_workers = workers > 0 ? (uint64_t)workers : 0;
        one->loop = i;
        count++;
    }
    return count;
}

static gyre_result render(const gyre_metrics *self)
{
    const gyre_group *group = self->group;
    char *text = NULL;
    size_t size = 0;
    sample *samples = calloc(gyre_group_size(group), sizeof *samples);
    FILE *page = samples ? open_memstream(&text, &size) : NULL;
    bool whole = false;
    if (page) {
        print_loops(page, samples, take_samples(group, samples));
        print_pool(page);
        gyre__counts_print(self->counts, page);
        whole = !ferror(page);
        whole &= fclose(page) == 0;
    }
    free(samples);
    if (whole)
        return gyre_result_of_memory(text, size);
    free(text);
    return (gyre_result){.status = -ENOMEM};
}

typedef struct scrape {
    gyre_metrics *metrics;
    gyre_op *op;
    gyre_mailbox *mailbox;
    pthread_t thread;
    gyre_result page;
} scrape;

static void on_rendered(void *arg)
{
    scrape *self = arg;
    pthread_join(self->thread, NULL);
    self->metrics->scrapes--;
    gyre_op_complete(self->op, self->page);
}

/* The program's locale may have a decimal comma. glibc allocates nothing for the C locale, so that cannot fail. */
static void *run_scrape(void *arg)
{
    scrape *self = arg;
    pthread_setname_np(pthread_self(), "gyre-metrics");
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t before = uselocale(plain);
    self->page = render(self->metrics);
    uselocale(before);
    freelocale(plain);
    while (gyre_mailbox_post(self->mailbox, on_rendered, self) == -ENOBUFS)
        sched_yield();
    return NULL;
}

/*
 * Counting kernel workers reads a file in /proc for every thread. That would hold up a loop, and on the CPU pool the
 * page would wait behind the very jobs that it is to report. Reading them through the ring would start workers.
 */
static int start_scrape(gyre_metrics *metrics, gyre_loop *loop, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre_op_begin(loop, sizeof(scrape), NULL, NULL, cb, arg, &op);
    if (status < 0)
        return status;
    scrape *self = gyre_op_state(op);
    *self = (scrape){.metrics = metrics, .op = op, .mailbox = gyre_loop_mailbox(loop)};
    status = metrics->scrapes++ < GYRE_METRICS_SCRAPE_LIMIT ? gyre__thread_start(&self->thread, NULL, run_scrape, self)
                                                            : -ENOBUFS;
    if (status < 0) {
        metrics->scrapes--;
        gyre_op_abandon(op);
    }
    return status;
}

static void send_page(void *request, const gyre_result *page)
{
    gyre__http_default_header(request, "Cache-Control", "no-store");
    if (page->status < 0) {
        gyre_http_respond_status(request, 503);
        return;
    }
    gyre__http_replace_header(request, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    gyre_http_respond(request, 200, page->data, page->count);
    gyre_result_release(page);
}

void gyre_metrics_serve(void *metrics, gyre_http_request *request)
{
    if (!metrics) {
        gyre_http_respond_status(request, 500);
        return;
    }
    gyre_loop *loop = gyre_http_loop(request);
    gyre_result page = {0};
    if (gyre_fiber_self())
        page = gyre_await_close(start_scrape, metrics, loop);
    else if ((page.status = start_scrape(metrics, loop, send_page, request)) == 0)
        return;
    send_page(request, &page);
}

void gyre_metrics_observe(gyre_metrics *self, gyre_http_request *request)
{
    const gyre_core *core = gyre_core_self();
    if (core && core->group == self->group)
        gyre__counts_observe(self->counts, core->index, request);
}

int gyre_metrics_create(gyre_group *group, const gyre_http_route *routes, gyre_metrics **out)
{
    if (!group || !out)
        return -EINVAL;
    gyre_metrics *self = malloc(sizeof *self);
    gyre__counts *counts = self ? gyre__counts_create(gyre_group_size(group), routes) : NULL;
    if (!counts) {
        free(self);
        return -ENOMEM;
    }
    *self = (gyre_metrics){.group = group, .counts = counts};
    *out = self;
    return 0;
}

void gyre_metrics_destroy(gyre_metrics *self)
{
    if (self)
        free(self->counts);
    free(self);
}
