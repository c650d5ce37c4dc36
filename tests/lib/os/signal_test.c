#include "support/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

SUITE(signal);

static gyre_signal *watch(int number)
{
    gyre_signal *watcher = NULL;
    OK(gyre_signal_open(loop, number, &watcher));
    return watcher;
}

static void close_watcher(gyre_signal *watcher)
{
    outcome closed = {0};
    OK(gyre_signal_close(watcher, record, &closed));
    OK(wait_for(&closed).status);
}

Test(signal, counts_deliveries_between_waits)
{
    gyre_signal *watcher = watch(SIGUSR1);
    for (int count = 1; count <= 5; count++) {
        for (int i = 0; i < count; i++)
            OK(raise(SIGUSR1));
        IS(RUN(gyre_signal_wait, watcher).count, count);
    }
    close_watcher(watcher);
}

Test(signal, from_another_process_wakes_a_sleeping_loop)
{
    gyre_signal *watcher = watch(SIGTERM);
    gyre_process *sender;
    OK(gyre_process_spawn(loop, (const char *[]){"sh", "-c", "sleep 0.02; kill $PPID", NULL}, NULL, &sender));
    IS(RUN(gyre_signal_wait, watcher).count, 1);
    OK(gyre_process_close(sender, NULL, NULL));
    close_watcher(watcher);
}

Test(signal, a_watcher_sees_only_its_own_and_none_from_before)
{
    gyre_signal *early = watch(SIGUSR1);
    OK(raise(SIGUSR1));
    gyre_signal *late = watch(SIGUSR1), *other = watch(SIGRTMIN + 1);
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_signal_wait, late).status, -ETIMEDOUT);
    OK(raise(SIGUSR1));
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_signal_wait, other).status, -ETIMEDOUT);
    IS(RUN(gyre_signal_wait, early).count, 2);
    IS(RUN(gyre_signal_wait, late).count, 1);
    close_watcher(early);
    close_watcher(late);
    close_watcher(other);
}

static pthread_barrier_t all_watching;

static void *watch_on_own_loop(void *seen)
{
    gyre_loop *own;
    gyre_signal *watcher;
    OK(gyre_loop_create(NULL, &own));
    OK(gyre_signal_open(own, SIGUSR2, &watcher));
    OK(gyre_signal_wait(watcher, NULL, record, seen));
    pthread_barrier_wait(&all_watching);
    OK(gyre_loop_run(own));
    OK(gyre_loop_destroy(own));
    return NULL;
}

Test(signal, sent_to_one_thread_reaches_every_loop)
{
    pthread_t threads[3];
    outcome seen[3] = {0};
    OK(pthread_barrier_init(&all_watching, NULL, 4));
    for (int i = 0; i < 3; i++)
        OK(pthread_create(&threads[i], NULL, watch_on_own_loop, &seen[i]));
    pthread_barrier_wait(&all_watching);
    OK(raise(SIGUSR2));
    for (int i = 0; i < 3; i++) {
        OK(pthread_join(threads[i], NULL));
        IS(seen[i].result.count, 1);
    }
}

static volatile sig_atomic_t handled;

static void handle(int number)
{
    handled = number;
}

Test(signal, the_earlier_handler_returns_with_the_last_close)
{
    signal(SIGHUP, handle);
    gyre_signal *first = watch(SIGHUP), *second = watch(SIGHUP);
    close_watcher(first);
    OK(raise(SIGHUP));
    IS(handled, 0);
    close_watcher(second);
    OK(raise(SIGHUP));
    IS(handled, SIGHUP);
}

Test(signal, close_finishes_with_a_delivery_pending)
{
    for (int round = 0; round < 400; round++) {
        gyre_signal *watcher = watch(SIGUSR1);
        outcome waited = {0};
        OK(gyre_signal_wait(watcher, NULL, record, &waited));
        if (round & 1)
            IS(gyre_loop_run_once(loop, 0), 1);
        OK(raise(SIGUSR1));
        if (round & 2)
            gyre_loop_run_once(loop, 0);
        close_watcher(watcher);
        IS(waited.calls, 1);
    }
}

Test(signal, none_is_missed_when_completions_overflow)
{
    use_loop((gyre_loop_options){.ring_entries = 8});
    enum {
        WATCHERS = 500
    };
    static gyre_signal *watchers[WATCHERS];
    static outcome seen[WATCHERS];
    for (int i = 0; i < WATCHERS; i++)
        watchers[i] = watch(SIGUSR1);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < WATCHERS; i++)
            OK(gyre_signal_wait(watchers[i], NULL, record, &seen[i]));
        OK(raise(SIGUSR1));
        for (int i = 0; i < WATCHERS; i++)
            IS(wait_for(&seen[i]).count, 1);
    }
    for (int i = 0; i < WATCHERS; i++)
        OK(gyre_signal_close(watchers[i], NULL, NULL));
}

Test(signal, an_unreferenced_wait_lets_the_loop_return)
{
    gyre_signal *watcher = watch(SIGUSR1);
    outcome waited = {0};
    OK(gyre_signal_wait(watcher, NULL, record, &waited));
    IS(gyre_signal_wait(watcher, NULL, NULL, NULL), -EBUSY);
    OK(gyre_signal_unref(watcher));
    OK(gyre_loop_run(loop));
    OK(gyre_signal_ref(watcher));
    IS(gyre_loop_run_once(loop, 0), 1);
    close_watcher(watcher);
    IS(wait_for(&waited).status, -ECANCELED);
}

Test(signal, refuses_those_that_cannot_be_caught)
{
    const int numbers[] = {-1, 0, SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGRTMIN - 1, NSIG};
    gyre_signal *watcher;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        IS(gyre_signal_open(loop, numbers[i], &watcher), -EINVAL);
}

Test(signal, sent_to_a_forked_child_is_not_the_parents)
{
    gyre_signal *watcher = watch(SIGUSR1);
    pid_t pid = fork();
    if (pid == 0)
        _exit(raise(SIGUSR1));
    IS(waitpid(pid, NULL, 0), pid);
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_signal_wait, watcher).status, -ETIMEDOUT);
    close_watcher(watcher);
}

/* Like a daemon, it closes what it has inherited, so that its files take the numbers of the parent's descriptors. */
static int watch_in_child(void)
{
    int file = close_range(3, ~0U, 0) ?: memfd_create("data", 0);
    for (int i = 0; i < 64; i++)
        fcntl(file, F_DUPFD, 0);
    gyre_loop *own = NULL;
    gyre_signal *watcher = NULL;
    outcome heard = {0};
    if (gyre_loop_create(NULL, &own) < 0 || gyre_signal_open(own, SIGUSR1, &watcher) < 0 ||
        gyre_signal_wait(watcher, NULL, record, &heard) < 0 || raise(SIGUSR1) != 0 || lseek(file, 0, SEEK_END) != 0)
        return 1;
    return gyre_loop_run(own) < 0 || heard.result.count != 1 || gyre_loop_destroy(own) < 0 ? 2 : raise(SIGUSR1);
}

Test(signal, a_forked_child_has_none_of_its_parents_watchers)
{
    gyre_signal *watcher = watch(SIGUSR1);
    for (int watches = 0; watches < 2; watches++) {
        int status = 0;
        pid_t pid = fork();
        if (pid == 0)
            _exit(watches ? watch_in_child() : raise(SIGUSR1));
        IS(waitpid(pid, &status, 0), pid);
        IS(status, SIGUSR1);
    }
    close_watcher(watcher);
}

static bool is_blocked(int number)
{
    sigset_t mask;
    OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, number);
}

Test(signal, is_caught_although_it_was_blocked_and_ignored)
{
    sigset_t all;
    sigfillset(&all);
    OK(pthread_sigmask(SIG_BLOCK, &all, NULL));
    signal(SIGINT, SIG_IGN);
    OK(raise(SIGTERM));
    gyre_signal *pending = watch(SIGTERM), *first = watch(SIGINT), *second = watch(SIGINT);
    IS(RUN_WITH(deadline_in(10 * GYRE_SECOND), gyre_signal_wait, pending).count, 1);
    close_watcher(first);
    OK(raise(SIGINT));
    IS(RUN_WITH(deadline_in(10 * GYRE_SECOND), gyre_signal_wait, second).count, 1);
    close_watcher(second);
    close_watcher(pending);
    cr_assert(is_blocked(SIGINT) && is_blocked(SIGTERM));
}
