#include "support/net.h"
#include "support/program.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

SUITE(balance);

enum {
    CORES = 3
};

static gyre_group *group;
static gyre_address address;
static pthread_t server_thread;
static sem_t listening;

typedef struct plan {
    gyre_group_options options;
    int inherited; /* A socket to adopt, unless 0. */
} plan;

static void close_client(void *client, const gyre_result *result)
{
    (void)result;
    gyre_stream_close(client, NULL, NULL);
}

static void tell_core_then_echo(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg;
    gyre_write(client, &core->index, sizeof core->index, NULL, NULL, NULL);
    if (gyre_pipe(client, client, core->stopping, close_client, client) < 0)
        close_client(client, NULL);
}

static void *serve(void *arg)
{
    const plan *self = arg;
    OK(gyre_group_create(&self->options, &group));
    address = loopback(0);
    if (self->inherited)
        OK(gyre_group_adopt(group, &self->inherited, 1, &address, tell_core_then_echo, NULL));
    else
        OK(gyre_group_listen(group, &address, NULL, tell_core_then_echo, NULL));
    sem_post(&listening);
    OK(gyre_group_run(group, NULL, NULL, NULL));
    OK(gyre_group_destroy(group));
    return NULL;
}

static void start(plan with)
{
    static plan self;
    self = with;
    self.options.threads = CORES;
    sem_init(&listening, 0, 0);
    OK(pthread_create(&server_thread, NULL, serve, &self));
    sem_wait(&listening);
}

static void stop(void)
{
    gyre_group_stop(group);
    pthread_join(server_thread, NULL);
}

/* @return The core that took the connection. */
static unsigned join(int *fd)
{
    unsigned index = CORES;
    *fd = connect_plainly(&address);
    IS(read(*fd, &index, sizeof index), sizeof index);
    return index;
}

static void expect_even_spread(void)
{
    int counts[CORES] = {0};
    for (int i = 0, fd; i < 100 * CORES; i++) {
        counts[join(&fd)]++;
        close(fd);
    }
    for (int i = 0; i < CORES; i++)
        cr_assert_geq(counts[i], 30, "core %d got %d of %d", i, counts[i], 100 * CORES);
}

Test(balance, reuseport_reaches_every_core)
{
    start((plan){0});
    IS(gyre_group_sockets(group, NULL, 0), CORES);
    expect_even_spread();
    stop();
}

static int open_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    address = loopback(0);
    OK(bind(fd, &address.any, address.size));
    OK(listen(fd, 100));
    return fd;
}

Test(balance, one_inherited_socket_is_shared_fairly)
{
    int fd = open_socket();
    start((plan){.inherited = fd});
    int listed = -1;
    IS(gyre_group_sockets(group, &listed, 1), 1);
    IS(listed, fd);
    expect_even_spread();
    stop();
}

static void post_semaphore(void *semaphore)
{
    sem_post(semaphore);
}

/* Each post takes a turn, so by the last one every core has submitted its next accept. */
static void await_accepts(void)
{
    for (unsigned i = 0; i < 3 * CORES; i++) {
        OK(gyre_mailbox_post(gyre_group_mailbox(group, i % CORES), post_semaphore, &listening));
        sem_wait(&listening);
    }
}

/* This thread's loop waits on the socket too, and does not run when its turn comes. */
static void expect_service_beside_a_stalled_listener(void)
{
    int fd = -1;
    gyre_listener *stalled = NULL;
    outcome unused = {0};
    await_accepts();
    gyre_group_sockets(group, &fd, 1);
    OK(gyre_listener_adopt(loop, dup(fd), &stalled));
    OK(gyre_accept(stalled, NULL, record, &unused));
    gyre_loop_run_once(loop, 0);
    for (int i = 0; i < 3 * CORES; i++) {
        join(&fd);
        close(fd);
        await_accepts();
    }
    OK(gyre_listener_close(stalled, NULL, NULL));
    gyre_result result = wait_for(&unused);
    gyre_result_release(&result);
    stop();
}

Test(balance, a_stalled_listener_on_an_inherited_socket_holds_up_no_client)
{
    start((plan){.inherited = open_socket()});
    expect_service_beside_a_stalled_listener();
}

/* With few descriptors, each accept takes one connection and the next one queues behind other listeners. */
Test(balance, a_stalled_listener_on_a_socket_that_was_passed_on_holds_up_no_client)
{
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
    start((plan){.options.balance = GYRE_BALANCE_ROUND_ROBIN});
    expect_service_beside_a_stalled_listener();
}

Test(balance, round_robin_takes_the_cores_in_turn)
{
    start((plan){.options.balance = GYRE_BALANCE_ROUND_ROBIN});
    for (int i = 0, fd; i < 10 * CORES; i++) {
        IS(join(&fd), i % CORES);
        close(fd);
    }
    stop();
}

static uint64_t handles_of(unsigned index)
{
    gyre_stats of_core;
    OK(gyre_mailbox_read_stats(gyre_group_mailbox(group, index), &of_core));
    return of_core.handles;
}

Test(balance, least_loaded_fills_the_core_whose_clients_left)
{
    enum {
        EACH = 5,
        CLIENTS = EACH * CORES
    };
    start((plan){.options.balance = GYRE_BALANCE_LEAST_LOADED});
    int fds[CLIENTS], counts[CORES] = {0};
    unsigned cores[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        counts[cores[i] = join(&fds[i])]++;
    for (int i = 0; i < CORES; i++)
        IS(counts[i], EACH);

    for (int i = 0; i < CLIENTS; i++)
        if (cores[i] == 1)
            close(fds[i]);
    RUN_UNTIL(handles_of(1) == 0);
    for (int i = 0; i < CLIENTS; i++)
        if (cores[i] == 1)
            IS(join(&fds[i]), 1);
    for (int i = 0; i < CLIENTS; i++)
        close(fds[i]);
    stop();
}

Test(balance, during_the_notice_a_leaving_group_still_serves)
{
    start((plan){.options = {.notice_ns = UINT64_MAX, .stop_on_signals = true}});
    cr_assert_not(gyre_group_leaving(group));
    gyre_group_stop(group);
    cr_assert(gyre_group_leaving(group));
    expect_even_spread();
    OK(raise(SIGTERM));
    pthread_join(server_thread, NULL);
}

Test(balance, a_list_of_cpus_is_followed_or_refused)
{
    char list[32];
    int cpu = sched_getcpu();
    snprintf(list, sizeof list, " %d - %d , %d\n", cpu, cpu, cpu);
    OK(gyre_group_create(&(gyre_group_options){.cpus = list}, &group));
    IS(gyre_group_size(group), 1);
    cpu_set_t mask;
    OK(sched_getaffinity(0, sizeof mask, &mask));
    cr_assert(CPU_COUNT(&mask) == 1 && CPU_ISSET(cpu, &mask));
    OK(gyre_group_destroy(group));
    const char *bad[] = {"", "0,", "1-0", "-1", "0 1", "one", "1023", "99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        cr_assert_eq(gyre_group_create(&(gyre_group_options){.cpus = bad[i]}, &group), -ENXIO, "took '%s'", bad[i]);
}

/* In a mount namespace of its own, plain files replace the cgroup tree, at both of its usual mount points. */
static void expect_threads_under(const char *quota_us, const char *expected)
{
    transcript run = run_shell("mkdir -p tree/unified; echo '%s 100000' | tee tree/cpu.max >tree/unified/cpu.max; "
                               "unshare -m sh -c 'mount --bind tree /sys/fs/cgroup && exec %s --port 0 >out' & "
                               "until grep -qs listening out; do sleep 0.01; done; "
                               "until grep -qs gyre-dump /proc/$!/task/*/comm; do sleep 0.01; done; "
                               "loops=$(grep -L gyre-dump /proc/$!/task/*/status); "
                               "cat $loops | grep -c 'Cpus_allowed_list:.[0-9]*$'; echo \"$loops\" | wc -l; "
                               "kill $!; wait; rm out",
                               quota_us, TOOL("gyre-echo"));
    cr_assert_str_eq(run.output, expected, "%s", run.output);
}

Test(balance, a_cgroup_quota_means_fewer_loops_and_no_pins)
{
    long cpus = strtol(run_shell("nproc").output, NULL, 10);
    if (cpus < 2 || run_shell("unshare -m true && grep -q ^0:: /proc/self/cgroup").status != 0)
        cr_skip_test("this needs two CPUs, cgroup v2 and the right to make a mount namespace");
    char pinned[64];
    snprintf(pinned, sizeof pinned, "%ld\n%ld\n", cpus, cpus);
    expect_threads_under("50000", "0\n1\n");
    expect_threads_under("max", pinned);
}
