#include "bench/harness/race.h"

#include "bench/harness/child.h"

#include <gyre/timer.h>

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    WARM_UP_MS = 100
};

volatile sig_atomic_t race_interrupted;

typedef struct runner {
    finisher *result;
    child program;
    child load; /* Each contestant has its own load generator, so that no process needs the descriptors of all. */
    int port_holder;
    double first_memory_bytes; /* Once it is set up. */
    double first_wakeups;      /* Once it is warm, */
    uint64_t warm_since_ns;    /* and when that was. */
} runner;

typedef struct race {
    const row *row;
    const race_options *options;
    unsigned backend_port;
    runner runners[MAX_CONTESTANTS];
} race;

static child *driver_of(const race *self, runner *one)
{
    return self->row->load ? &one->load : &one->program;
}

/* Servers are stopped between their slices: one that spins or works by itself would disturb the others. */
static bool pauses(const race *self)
{
    return self->row->load && self->row->metric != WAKEUPS && !self->options->only;
}

static void give_up(finisher *result, child *culprit)
{
    child_end(culprit, result->reason, sizeof result->reason);
    if (!*result->reason)
        snprintf(result->reason, sizeof result->reason, "it hung or ended, with status %d", culprit->status);
    result->end = culprit->status == CHILD_MISSING ? MISSING : FAILED;
    result->slices.count = 0;
}

static void retire(const race *self, runner *one)
{
    give_up(one->result, child_runs(&one->program) && one->load.talk ? driver_of(self, one) : &one->program);
    child_end(&one->load, NULL, 0);
    child_end(&one->program, NULL, 0);
}

static bool start_runner(const race *self, runner *one)
{
    const contestant *who = one->result->who;
    unsigned port;
    one->port_holder = reserve_port(&port);
    char path[32], variables[512], line[64];
    snprintf(path, sizeof path, "%u.sock", port);
    snprintf(variables, sizeof variables, "export PORT=%u BACKEND_PORT=%u %s %s", port, self->backend_port,
             self->row->shape, who->shape ? who->shape : "");
    one->program = child_start("%s; exec %s %s", variables, self->options->wrap, who->command);
    if (self->row->load) {
        if (!child_await_listener(&one->program, port, path))
            return false;
        one->load = child_start("%s; exec %s %s", variables, self->row->load_program ?: "bench-load", self->row->load);
    }
    if (!child_read_line(driver_of(self, one), line, sizeof line))
        return false;
    one->first_memory_bytes = child_memory_bytes(&one->program);
    if (pauses(self))
        child_pause(&one->program);
    return true;
}

typedef struct slice {
    double operations, wall_ns, cpu_ns, p99_ns;
} slice;

static bool ask_for_slice(child *driver, unsigned duration_ms, slice *did)
{
    char line[128];
    int size = snprintf(line, sizeof line, "%u\n", duration_ms);
    if (send(driver->talk, line, (size_t)size, MSG_NOSIGNAL) != size || !child_read_line(driver, line, sizeof line))
        return false;
    char *at = line;
    did->operations = strtod(at, &at);
    did->wall_ns = strtod(at, &at);
    did->cpu_ns = strtod(at, &at);
    did->p99_ns = strtod(at, &at);
    return did->operations > 0 && did->wall_ns > 0;
}

static void record(runner *one, const slice *did)
{
    double memory_bytes = child_memory_bytes(&one->program);
    const double values[METRICS] = {
        [RATE] = did->operations * 1e9 / did->wall_ns,
        [CPU] = did->cpu_ns / did->operations,
        [P99] = did->p99_ns,
        [MEMORY] = memory_bytes,
        [FOOTPRINT] = (memory_bytes - one->first_memory_bytes) / did->operations,
        [WAKEUPS] =
            (child_wakeups(&one->program) - one->first_wakeups) * 1e9 / (double)(gyre_now_ns() - one->warm_since_ns),
    };
    series *slices = &one->result->slices;
    for (int which = 0; which < METRICS; which++)
        slices->values[which][slices->count] = values[which];
    slices->count++;
}

static bool drive(const race *self, runner *one, unsigned duration_ms, slice *did)
{
    if (pauses(self))
        child_resume(&one->program);
    if (!ask_for_slice(driver_of(self, one), duration_ms, did))
        return false;
    if (pauses(self))
        child_pause(&one->program);
    return child_runs(&one->program);
}

static bool run_slice(const race *self, runner *one, bool warming_up)
{
    unsigned duration_ms = warming_up ? WARM_UP_MS : self->options->slice_ms * (self->row->stretch + 1);
    slice did;
    if (self->row->lead_in_ms > 0 && !drive(self, one, self->row->lead_in_ms, &did))
        return false;
    double cpu_ns = child_cpu_ns(&one->program);
    if (!drive(self, one, duration_ms, &did))
        return false;
    if (self->row->load)
        did.cpu_ns = child_cpu_ns(&one->program) - cpu_ns;
    if (warming_up) {
        one->first_wakeups = child_wakeups(&one->program);
        one->warm_since_ns = gyre_now_ns();
    } else {
        record(one, &did);
    }
    return true;
}

static unsigned slices_for(const race *self)
{
    for (int i = 0; i < MAX_CONTESTANTS; i++) {
        if (self->row->contestants[i].goal > 0)
            return self->options->slices;
    }
    return (self->options->slices + 2) / 3;
}

/* Round 0 warms up. Every other round goes backwards, so that no one always follows the same rival. */
static void run_rounds(race *self, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!start_runner(self, &self->runners[i]))
            retire(self, &self->runners[i]);
    }
    for (unsigned round = 0; round <= slices_for(self) && !race_interrupted; round++) {
        for (size_t i = 0; i < count; i++) {
            runner *one = &self->runners[round % 2 ? count - 1 - i : i];
            if (one->result->end == FINISHED && !run_slice(self, one, round == 0))
                retire(self, one);
        }
    }
    for (size_t i = 0; i < count; i++) {
        child_end(&self->runners[i].load, NULL, 0);
        child_end(&self->runners[i].program, NULL, 0);
        close(self->runners[i].port_holder);
    }
}

/* Makes the row's files, and starts its back end beside the load. After a failure, `helper` is the child that failed.
 */
static bool prepare_row(const race *self, child *helper)
{
    char line[64];
    *helper = child_start("export %s; exec bench-load files", self->row->shape);
    if (!child_read_line(helper, line, sizeof line))
        return false;
    if (!self->row->backend)
        return true;
    child_end(helper, NULL, 0);
    *helper = child_start("export PORT=%u SERVER_CPU=$LOAD_CPU %s; exec %s", self->backend_port, self->row->shape,
                          self->row->backend);
    return child_await_listener(helper, self->backend_port, "backend.sock");
}

void race_run(const row *which, const race_options *options, standings *result)
{
    race self = {.row = which, .options = options};
    *result = (standings){.row = which};
    for (const contestant *who = which->contestants; who < which->contestants + MAX_CONTESTANTS && who->name; who++) {
        if (options->only && strcasecmp(options->only, who->name) != 0)
            continue;
        result->finishers[result->count].who = who;
        self.runners[result->count].result = &result->finishers[result->count];
        result->count++;
    }
    if (result->count == 0)
        return;
    child helper;
    int port_holder = reserve_port(&self.backend_port);
    if (prepare_row(&self, &helper)) {
        run_rounds(&self, result->count);
    } else {
        give_up(&result->finishers[0], &helper);
        result->count = 1;
    }
    child_end(&helper, NULL, 0);
    close(port_holder);
}
