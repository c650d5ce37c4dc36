/* A group's threads, and the order in which they pass through their stages. */
#include "cores/group.h"

#include "os/arenas.h"
#include "os/cpus.h"

#include <stdio.h>

enum {
    DEFAULT_GRACE_SECONDS = 10
};

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

/* The first thread lets the others through each stage, one at a time. */
static void *run_thread(void *arg)
{
    gyre__core *core = arg;
    gyre_group *group = core->public.group;
    char name[16];
    snprintf(name, sizeof name, "gyre-loop-%u", core->public.index % GYRE_GROUP_LIMIT);
    pthread_setname_np(pthread_self(), name);

    gyre__core_create(core);
    sem_post(&group->step_done);
    wait_for(&core->go_ahead);
    if (group->state == GYRE__GROUP_RUNNING) {
        gyre__core_start(core);
        sem_post(&group->step_done);
        wait_for(&core->go_ahead);
        gyre__core_run(core);
    }
    gyre__core_destroy(core);
    return NULL;
}

static void release_and_join_threads(gyre_group *group, void (*meanwhile)(gyre__core *core))
{
    for (unsigned i = 1; i <= group->threads_started; i++)
        sem_post(&group->cores[i].go_ahead);
    if (meanwhile)
        meanwhile(&group->cores[0]);
    for (unsigned i = 1; i <= group->threads_started; i++)
        pthread_join(group->cores[i].thread, NULL);
    group->threads_started = 0;
}

static int next_cpu(const cpu_set_t *cpus, int after)
{
    int cpu = after;
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET((size_t)cpu, cpus));
    return cpu;
}

static gyre_group *allocate_group(const gyre_group_options *options, const cpu_set_t *cpus)
{
    unsigned cpu_count = (unsigned)CPU_COUNT(cpus);
    unsigned size = options->threads;
    if (size == 0)
        size = options->cpus ? cpu_count : (unsigned)gyre__min(cpu_count, gyre__cpu_quota());
    gyre_group *group = calloc(1, sizeof *group + size * sizeof group->cores[0]);
    if (!group)
        return NULL;
    group->options = *options;
    group->options.grace_ns = options->grace_ns ? options->grace_ns : DEFAULT_GRACE_SECONDS * GYRE_SECOND;
    /* With default rings, the first loops could use up the locked-memory limit and leave none for a successor. */
    if (options->loop.ring_entries == 0)
        group->options.loop.ring_entries = gyre__ring_entries_to_share(size);
    group->size = size;
    group->cores_unready = size;
    pthread_mutex_init(&group->reports_lock, NULL);
    gyre__list_init(&group->ports);
    sem_init(&group->step_done, 0, 0);

    int cpu = -1;
    for (unsigned i = 0; i < size; i++) {
        if (options->always_pin || options->cpus || size == cpu_count)
            cpu = next_cpu(cpus, cpu);
        group->cores[i].public = (gyre_core){.group = group, .index = i, .cpu = cpu};
        sem_init(&group->cores[i].go_ahead, 0, 0);
    }
    return group;
}

/* The calling thread goes last, so that the others do not inherit its CPU affinity. */
static void create_cores(gyre_group *group)
{
    for (unsigned i = 1; i < group->size && group->status == 0; i++) {
        int error = pthread_create(&group->cores[i].thread, NULL, run_thread, &group->cores[i]);
        gyre__group_note(group, -error);
        if (error == 0) {
            group->threads_started++;
            wait_for(&group->step_done);
        }
    }
    if (group->status == 0)
        gyre__core_create(&group->cores[0]);
    if (group->status == 0 && group->options.stop_on_signals)
        gyre__group_note(group, gyre__stop_signals_watch(&group->cores[0]));
}

static void free_group(gyre_group *group)
{
    release_and_join_threads(group, NULL);
    gyre__core_destroy(&group->cores[0]);
    if (group->cores[0].public.cpu >= 0)
        gyre__cpu_unpin();
    gyre__ports_free(group);
    for (unsigned i = 0; i < group->size; i++)
        gyre_mailbox_release(group->cores[i].mailbox);
    free(group);
}

int gyre_group_create(const gyre_group_options *options, gyre_group **out)
{
    options = options ? options : &(gyre_group_options){0};
    if (!out || options->threads > GYRE_GROUP_LIMIT || options->balance > GYRE_BALANCE_LEAST_LOADED)
        return -EINVAL;
    cpu_set_t cpus;
    int status = gyre__cpus_allowed(&cpus);
    if (status == 0 && options->cpus)
        status = gyre__cpus_choose(options->cpus, &cpus);
    if (status < 0)
        return status;
    gyre_group *group = allocate_group(options, &cpus);
    if (!group)
        return -ENOMEM;
    gyre__arenas_fit_limit();
    create_cores(group);
    group->owner = gyre__thread;
    status = group->status;
    if (status < 0)
        free_group(group);
    else
        *out = group;
    return status;
}

static int check_owner(const gyre_group *group)
{
    if (!group)
        return -EINVAL;
    if (group->owner != gyre__thread)
        return -EPERM;
    return group->state == GYRE__GROUP_RUNNING ? -EBUSY : 0;
}

int gyre__group_check_new(const gyre_group *group)
{
    int status = check_owner(group);
    return status == 0 && group->state == GYRE__GROUP_DONE ? -ESHUTDOWN : status;
}

void gyre__group_note(gyre_group *group, int status)
{
    atomic_compare_exchange_strong(&group->status, &(int){0}, status);
}

void gyre__group_fail(gyre_group *group, int status)
{
    if (gyre_group_leaving(group))
        return;
    gyre__group_note(group, status);
    gyre_group_stop(group);
}

int gyre_group_run(gyre_group *group, gyre_core_start_fn *start, gyre_core_finish_fn *finish, void *arg)
{
    int status = gyre__group_check_new(group);
    if (status < 0)
        return status;
    group->state = GYRE__GROUP_RUNNING;
    group->start = start;
    group->finish = finish;
    group->arg = arg;
    gyre__core_start(&group->cores[0]);
    for (unsigned i = 1; i < group->size; i++) {
        sem_post(&group->cores[i].go_ahead);
        wait_for(&group->step_done);
    }
    release_and_join_threads(group, gyre__core_run);
    gyre__core_destroy(&group->cores[0]);
    group->state = GYRE__GROUP_DONE;
    return group->status;
}

void gyre_group_stop(gyre_group *group)
{
    if (!group)
        return;
    /* Draining comes last, because the group may end, and be freed, as soon as it has begun. */
    gyre__cores_order(group, GYRE__ORDER_STOP);
    gyre__cores_order(group, GYRE__ORDER_DRAIN);
}

void gyre_group_drain(gyre_group *group)
{
    if (!group || gyre_group_leaving(group))
        return;
    group->skips_notice = true;
    gyre__cores_order(group, GYRE__ORDER_DRAIN);
}

bool gyre_group_leaving(const gyre_group *group)
{
    return group && group->ordered[GYRE__ORDER_DRAIN];
}

int gyre_group_destroy(gyre_group *group)
{
    int status = check_owner(group);
    if (status == 0)
        free_group(group);
    return status;
}

unsigned gyre_group_size(const gyre_group *group)
{
    return group ? group->size : 0;
}

gyre_mailbox *gyre_group_mailbox(const gyre_group *group, unsigned index)
{
    return index < gyre_group_size(group) ? group->cores[index].mailbox : NULL;
}
