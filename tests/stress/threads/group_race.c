#include "stress/threads/race.h"

#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CORES = 3,
    ROUNDS = 36,
    VISITS = 10,
};

static gyre_group *group;
static gyre_address address;
static int set_up; /* Cores start in turn, so they need no lock. */
static atomic_int served, finished;
static bool by_signal;

static void do_nothing(void *arg)
{
    (void)arg;
}

static void greet(void *arg, gyre_core *core, gyre_stream *client)
{
    IS(set_up, CORES);
    served++;
    gyre_mailbox_post(gyre_group_mailbox(group, (core->index + 1) % CORES), do_nothing, arg);
    gyre_write(client, "x", 1, NULL, NULL, NULL);
    OK(gyre_stream_close(client, NULL, NULL));
}

static void ignore_stall(void *arg, const gyre_stall *stall)
{
    (void)arg, (void)stall;
}

static int start(void *arg, gyre_core *core)
{
    IS(set_up++, core->index);
    return gyre_loop_watch_stalls(core->loop, GYRE_MILLISECOND, ignore_stall, arg);
}

static void finish(void *arg, gyre_core *core)
{
    (void)arg, (void)core;
    finished++;
}

/*
 * Linux can drop a handshake without a reset if the listener closes at that moment. A keep-alive probe brings the
 * reset. A connection that the group forgot would answer the probe, and still hang.
 */
static bool visit(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), one = 1;
    OK(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &one, sizeof one));
    OK(setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &one, sizeof one));
    char byte = 0;
    bool greeted = connect(fd, &address.any, address.size) == 0 && read(fd, &byte, 1) == 1;
    close(fd);
    return greeted;
}

static void *visit_and_stop(void *arg)
{
    for (int i = 0; i < VISITS; i++)
        IS(visit() || gyre_group_leaving(group), true);
    if (by_signal && arg)
        OK(raise(SIGTERM));
    else if (!by_signal)
        gyre_group_stop(group);
    return NULL;
}

static void *watch_statistics(void *arg)
{
    uint64_t turns[CORES] = {0};
    for (int running = CORES; running > 0; usleep(100)) {
        running = 0;
        for (unsigned i = 0; i < CORES; i++) {
            gyre_stats stats;
            running += gyre_mailbox_read_stats(gyre_group_mailbox(group, i), &stats) == 0;
            IS(stats.turns >= turns[i], true);
            turns[i] = stats.turns;
        }
    }
    return arg;
}

static void run_round(gyre_balance balance)
{
    set_up = 0;
    served = 0;
    finished = 0;
    OK(gyre_group_create(&(gyre_group_options){.threads = CORES, .balance = balance, .stop_on_signals = by_signal},
                         &group));
    OK(gyre_address_parse("127.0.0.1", 0, &address));
    OK(gyre_group_listen(group, &address, NULL, greet, NULL));
    pthread_t threads[] = {start_thread(visit_and_stop, "signals"), start_thread(visit_and_stop, NULL),
                           start_thread(watch_statistics, NULL)};
    OK(gyre_group_run(group, start, finish, NULL));
    for (size_t i = 0; i < sizeof threads / sizeof threads[0]; i++)
        OK(pthread_join(threads[i], NULL));
    OK(gyre_group_destroy(group));
    IS(finished, CORES);
    IS(served >= VISITS, true);
}

static void a_group_stops_under_load_while_its_statistics_are_read(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        by_signal = round % 2;
        run_round((gyre_balance)(round % 3));
    }
}

int main(void)
{
    RUN(a_group_stops_under_load_while_its_statistics_are_read);
    return 0;
}
