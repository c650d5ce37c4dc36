#include "support/net.h"
#include "support/program.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

SUITE(group);

static gyre_group *group;
static atomic_int started, finished;

static int cpu_count(void)
{
    cpu_set_t cpus;
    OK(sched_getaffinity(0, sizeof cpus, &cpus));
    return CPU_COUNT(&cpus);
}

static void count_finish(void *arg, gyre_core *core)
{
    (void)arg;
    IS(gyre_core_self(), core);
    finished++;
}

static int check_pin(void *cpus, gyre_core *core)
{
    IS(core->index, started++);
    IS(gyre_core_self(), core);
    IS(cpu_count(), 1);
    IS(sched_getcpu(), core->cpu);
    CPU_SET(core->cpu, (cpu_set_t *)cpus);
    cr_assert_not_null(gyre_group_mailbox(group, gyre_group_size(group) - 1));
    gyre_group_stop(group);
    return 0;
}

Test(group, pins_a_loop_to_each_cpu_starts_them_in_turn_and_gives_the_cpus_back)
{
    int before = cpu_count();
    cpu_set_t used = {0};
    OK(gyre_group_create(&(gyre_group_options){.threads = before}, &group));
    OK(gyre_group_run(group, check_pin, count_finish, &used));
    IS(gyre_group_run(group, NULL, NULL, NULL), -ESHUTDOWN);
    IS(gyre_mailbox_post(gyre_group_mailbox(group, 0), (gyre_fn *)free, NULL), -ESHUTDOWN);
    OK(gyre_group_destroy(group));
    IS(CPU_COUNT(&used), before);
    IS(finished, before);
    IS(gyre_core_self(), NULL);
    IS(cpu_count(), before);
}

Test(group, follows_the_affinity_mask)
{
    cpu_set_t one = {0}, used = {0};
    CPU_SET(sched_getcpu(), &one);
    OK(sched_setaffinity(0, sizeof one, &one));
    OK(gyre_group_create(NULL, &group));
    IS(gyre_group_size(group), 1);
    OK(gyre_group_run(group, check_pin, NULL, &used));
    cr_assert(CPU_EQUAL(&one, &used));
    OK(gyre_group_destroy(group));
}

static int fail_on_third(void *arg, gyre_core *core)
{
    (void)arg;
    started++;
    return core->index == 2 ? -ENOSPC : 0;
}

Test(group, a_failed_start_stops_it_and_finishes_only_what_started)
{
    OK(gyre_group_create(&(gyre_group_options){.threads = 5}, &group));
    IS(gyre_group_run(group, fail_on_third, count_finish, NULL), -ENOSPC);
    OK(gyre_group_destroy(group));
    IS(started, 3);
    IS(finished, 2);
}

static void ignore_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg, (void)core;
    gyre_stream_close(client, NULL, NULL);
}

Test(group, shares_its_port_with_nobody_unless_both_ask_and_frees_it_without_running)
{
    for (int share = 0; share < 2; share++) {
        gyre_group *second = NULL;
        gyre_address address = loopback(0);
        gyre_listen_options options = {.share_port = share};
        OK(gyre_group_create(&(gyre_group_options){.threads = 3}, &group));
        OK(gyre_group_create(&(gyre_group_options){.threads = 3}, &second));
        OK(gyre_group_listen(group, &address, &options, ignore_client, NULL));
        IS(gyre_group_listen(second, &address, &options, ignore_client, NULL), share ? 0 : -EADDRINUSE);
        OK(gyre_group_destroy(second));
        OK(gyre_group_destroy(group));
        IS(RUN(gyre_connect, loop, &address).status, -ECONNREFUSED);
    }
}

static uint64_t set_up_ns;
static int set_up_status;

static void set_up(void *core)
{
    IS(gyre_core_self(), core);
    int status = gyre_fiber_sleep(set_up_ns * gyre_core_self()->index);
    started++;
    gyre_fiber_set_result((gyre_result){.status = status < 0 ? status : set_up_status});
}

static int start_setting_up(void *stops, gyre_core *core)
{
    if (stops)
        gyre_group_stop(group);
    OK(gyre_fiber_spawn(core->loop, set_up, core, core->stopping, gyre_core_ready, core));
    return GYRE_CORE_PENDING;
}

static void expect_all_set_up(void *clients_left, gyre_core *core, gyre_stream *client)
{
    IS(started, 3);
    ignore_client(NULL, core, client);
    if (--*(atomic_int *)clients_left == 0)
        gyre_group_stop(group);
}

/* Clients wait at the port before the group runs. @return The group's status. */
static int set_up_and_serve(gyre_balance balance, void *stops, int expected_clients)
{
    gyre_address address = loopback(0);
    atomic_int clients_left = 8;
    int clients[8];
    started = finished = 0;
    OK(gyre_group_create(&(gyre_group_options){.threads = 3, .balance = balance, .grace_ns = UINT64_MAX}, &group));
    OK(gyre_group_listen(group, &address, NULL, expect_all_set_up, &clients_left));
    for (int i = 0; i < 8; i++)
        clients[i] = connect_plainly(&address);
    int status = gyre_group_run(group, start_setting_up, count_finish, stops);
    OK(gyre_group_destroy(group));
    for (int i = 0; i < 8; i++)
        close(clients[i]);
    IS(8 - clients_left, expected_clients);
    IS(finished, 3);
    return status;
}

Test(group, accepts_only_once_every_core_has_finished_its_set_up)
{
    set_up_ns = 20 * GYRE_MILLISECOND;
    for (gyre_balance balance = 0; balance <= GYRE_BALANCE_LEAST_LOADED; balance++)
        OK(set_up_and_serve(balance, NULL, 8));
}

Test(group, a_set_up_that_fails_or_is_stopped_serves_nobody_and_only_a_failure_is_an_error)
{
    set_up_ns = 1000 * GYRE_SECOND;
    OK(set_up_and_serve(GYRE_BALANCE_REUSEPORT, "stops", 0));
    set_up_status = -EIO;
    IS(set_up_and_serve(GYRE_BALANCE_REUSEPORT, NULL, 0), -EIO);
}

static void count_post(void *arg)
{
    (void)arg;
    started++;
}

static void post_to_second(void *arg, const gyre_result *result)
{
    OK(result->status);
    OK(gyre_mailbox_post(gyre_group_mailbox(group, 1), count_post, arg));
}

static int work_on_first(void *arg, gyre_core *core)
{
    gyre_group_stop(group);
    return core->index == 0 ? gyre_sleep(core->loop, 50 * GYRE_MILLISECOND, NULL, post_to_second, arg) : 0;
}

Test(group, work_under_way_finishes_and_can_still_post_to_idle_cores)
{
    OK(gyre_group_create(&(gyre_group_options){.threads = 3, .grace_ns = UINT64_MAX}, &group));
    OK(gyre_group_run(group, work_on_first, NULL, NULL));
    OK(gyre_group_destroy(group));
    IS(started, 1);
}

enum {
    HOPS = 300
};

static void hop(void *arg);

static void hop_after_sleep(void *arg, const gyre_result *result)
{
    OK(result->status);
    hop(arg);
}

/* The work passes from core to core. Mostly it is only a post, so that no loop has anything pending. */
static void hop(void *arg)
{
    gyre_core *core = gyre_core_self();
    if (++started % 50 == 0)
        OK(gyre_sleep(core->loop, GYRE_MILLISECOND, NULL, hop_after_sleep, arg));
    else if (started < HOPS)
        OK(gyre_mailbox_post(gyre_group_mailbox(group, (core->index + 1) % gyre_group_size(group)), hop, arg));
}

static int hop_from_first(void *arg, gyre_core *core)
{
    gyre_group_stop(group);
    return core->index == 0 ? gyre_sleep(core->loop, GYRE_MILLISECOND, NULL, hop_after_sleep, arg) : 0;
}

Test(group, an_idle_core_that_is_given_work_keeps_the_others_running)
{
    for (unsigned threads = 1; threads <= 4; threads++) {
        started = 0;
        OK(gyre_group_create(&(gyre_group_options){.threads = threads, .grace_ns = UINT64_MAX}, &group));
        OK(gyre_group_run(group, hop_from_first, NULL, NULL));
        OK(gyre_group_destroy(group));
        cr_assert_geq(started, HOPS);
    }
}

static void do_nothing(void *arg)
{
    (void)arg;
}

static void sleep_a_little(void *loop_of_core)
{
    gyre_sleep(loop_of_core, 7 * GYRE_MILLISECOND, NULL, NULL, NULL);
}

/* One core or the other always has a sleep pending, and each works in every round. */
static int take_turns_to_work(void *arg, gyre_core *core)
{
    gyre_timer *timer = NULL;
    gyre_group_drain(group);
    OK(gyre_timer_create(core->loop, sleep_a_little, core->loop, &timer));
    gyre_loop_keep(core->loop, timer);
    OK(gyre_timer_unref(timer));
    if (core->index == 0)
        sleep_a_little(core->loop);
    return gyre_timer_start_at(timer, *(uint64_t *)arg + (2 - core->index) * 5 * GYRE_MILLISECOND,
                               10 * GYRE_MILLISECOND);
}

Test(group, periodic_jobs_that_post_nothing_do_not_keep_a_draining_group_running)
{
    OK(gyre_group_create(&(gyre_group_options){.threads = 2}, &group));
    OK(gyre_group_run(group, take_turns_to_work, count_finish, &(uint64_t){gyre_now_ns()}));
    OK(gyre_group_destroy(group));
    IS(finished, 2);
}

static int tick_in_every_turn(void *arg, gyre_core *core)
{
    gyre_timer *timer = NULL;
    gyre_group_drain(group);
    OK(gyre_timer_create(core->loop, do_nothing, arg, &timer));
    gyre_loop_keep(core->loop, timer);
    OK(gyre_timer_unref(timer));
    return gyre_timer_start(timer, 1, 1);
}

Test(group, unreferenced_timers_do_not_keep_it_running)
{
    OK(gyre_group_create(&(gyre_group_options){.threads = 3}, &group));
    OK(gyre_group_run(group, tick_in_every_turn, NULL, NULL));
    OK(gyre_group_destroy(group));
}

static outcome endless[2];

static int work_for_ever(void *signals, gyre_core *core)
{
    if (!signals)
        gyre_group_stop(group);
    return gyre_sleep(core->loop, UINT64_MAX, NULL, record, &endless[core->index]);
}

static void expect_cancelled(void *arg, gyre_core *core)
{
    IS(endless[core->index].result.status, -ECANCELED);
    count_finish(arg, core);
}

Test(group, what_outlasts_the_grace_period_is_cancelled_before_finish)
{
    OK(gyre_group_create(&(gyre_group_options){.threads = 2, .grace_ns = 10 * GYRE_MILLISECOND}, &group));
    OK(gyre_group_run(group, work_for_ever, expect_cancelled, NULL));
    OK(gyre_group_destroy(group));
    IS(finished, 2);
}

static void on_slept(void *status, const gyre_result *result)
{
    *(int *)status = result->status;
}

static int drain_while_sleeping(void *status, gyre_core *core)
{
    gyre_group_drain(group);
    cr_assert(gyre_group_leaving(group));
    return gyre_sleep(core->loop, 50 * GYRE_MILLISECOND, NULL, on_slept, status);
}

Test(group, draining_lets_work_outlast_the_grace_period)
{
    int status = -1;
    OK(gyre_group_create(&(gyre_group_options){.threads = 1, .grace_ns = GYRE_MILLISECOND}, &group));
    OK(gyre_group_run(group, drain_while_sleeping, NULL, &status));
    OK(gyre_group_destroy(group));
    OK(status);
}

static int drain_then_stop(void *arg, gyre_core *core)
{
    gyre_group_drain(group);
    return work_for_ever(arg, core);
}

Test(group, draining_gives_no_notice_and_nor_does_a_later_stop)
{
    gyre_group_options options = {.threads = 2, .notice_ns = UINT64_MAX, .grace_ns = GYRE_MILLISECOND};
    OK(gyre_group_create(&options, &group));
    gyre_group_drain(group);
    OK(gyre_group_run(group, NULL, NULL, NULL));
    OK(gyre_group_destroy(group));

    OK(gyre_group_create(&options, &group));
    OK(gyre_group_run(group, drain_then_stop, expect_cancelled, NULL));
    OK(gyre_group_destroy(group));
}

Test(group, a_second_signal_ends_the_grace_period)
{
    for (int same = 0; same < 2; same++) {
        gyre_group_options options = {.threads = 2, .stop_on_signals = true, .grace_ns = UINT64_MAX};
        OK(gyre_group_create(&options, &group));
        OK(raise(SIGINT));
        OK(raise(same ? SIGINT : SIGTERM));
        OK(gyre_group_run(group, work_for_ever, expect_cancelled, "signals"));
        OK(gyre_group_destroy(group));
    }
    IS(finished, 4);
}

Test(group, a_server_gets_its_port_back_at_once_however_its_predecessor_ended)
{
    program server = start_server(ARGS(TOOL("gyre-echo"), "--port", "0"));
    char port[8];
    snprintf(port, sizeof port, "%u", gyre_address_port(&server.address));
    for (int i = 0; i < 6; i++) {
        int fd = connect_plainly(&server.address);
        char byte = 0;
        IS(write(fd, "x", 1), 1);
        IS(read(fd, &byte, 1), 1);
        IS(stop_program(&server, i % 2 ? SIGKILL : SIGTERM), i % 2 ? 128 + SIGKILL : 0);
        close(fd);
        server = start_server(ARGS(TOOL("gyre-echo"), "--port", port));
    }
    OK(stop_program(&server, SIGINT));
}
