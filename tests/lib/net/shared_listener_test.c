/* Several listeners on one socket. The kernel wakes only the accept that has waited longest. */
#include "support/net.h"

#include <signal.h>
#include <sys/wait.h>

SUITE(shared_listener);

static gyre_address address;

static int listen_plainly(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    address = loopback(0);
    OK(bind(fd, &address.any, address.size));
    OK(listen(fd, 8));
    OK(getsockname(fd, &address.any, &address.size));
    return fd;
}

static void begin_accept(gyre_loop *on, gyre_listener *listener, outcome *accepted)
{
    OK(gyre_accept(listener, NULL, record, accepted));
    gyre_loop_run_once(on, 0);
}

static gyre_listener *wait_on_copy(gyre_loop *on, int fd, outcome *accepted)
{
    gyre_listener *listener = NULL;
    OK(gyre_listener_adopt(on, dup(fd), &listener));
    begin_accept(on, listener, accepted);
    return listener;
}

static void expect_client(outcome *accepted, int client)
{
    gyre_result result = wait_for(accepted);
    OK(result.status);
    close(client);
    gyre_result_release(&result);
}

Test(shared_listener, takes_a_client_whose_arrival_woke_a_listener_that_then_stopped_closed_or_stalled)
{
    for (int how = 0; how < 3; how++) {
        int fd = listen_plainly();
        gyre_loop *other = NULL;
        outcome missed = {0}, accepted = {0};
        OK(gyre_loop_create(NULL, &other));
        gyre_listener *first = wait_on_copy(other, fd, &missed);
        gyre_listener *second = wait_on_copy(loop, fd, &accepted);
        int client = connect_plainly(&address);
        if (how < 2) {
            OK(how == 0 ? gyre_listener_stop(first) : gyre_listener_close(first, NULL, NULL));
            OK(gyre_loop_run(other));
        }
        /* A kernel may complete the accept in spite of the cancel. */
        if (how == 0 && missed.result.status == 0)
            close(connect_plainly(&address));
        expect_client(&accepted, client);
        if (how != 1)
            OK(gyre_listener_close(first, NULL, NULL));
        OK(gyre_loop_run(other));
        gyre_result_release(&missed.result);
        OK(gyre_loop_destroy(other));
        OK(gyre_listener_close(second, NULL, NULL));
        close(fd);
    }
}

Test(shared_listener, takes_a_client_whose_arrival_woke_a_process_that_was_then_killed)
{
    gyre_listener *listener = listen_on_loopback(&address);
    int fd = gyre_listener_fd(listener);
    pid_t child = fork();
    if (child == 0) {
        gyre_loop *own = NULL;
        if (gyre_loop_create(NULL, &own) == 0 && gyre_listener_adopt(own, fd, &listener) == 0 &&
            gyre_accept(listener, NULL, NULL, NULL) == 0 && gyre_loop_run_once(own, 0) > 0)
            raise(SIGSTOP);
        _exit(1);
    }
    int status = 0;
    IS(waitpid(child, &status, WUNTRACED), child);
    cr_assert(WIFSTOPPED(status));
    outcome accepted = {0};
    begin_accept(loop, listener, &accepted);
    int client = connect_plainly(&address);
    OK(kill(child, SIGKILL));
    IS(waitpid(child, NULL, 0), child);
    expect_client(&accepted, client);
    OK(gyre_listener_close(listener, NULL, NULL));
}

/* A turn in virtual time advances the clock only as far as the next timer. */
Test(shared_listener, sleeps_while_nobody_connects)
{
    use_loop((gyre_loop_options){.virtual_time = true});
    int fd = listen_plainly();
    outcome accepted = {0}, unused = {0};
    gyre_listener *listener = wait_on_copy(loop, fd, &accepted);
    expect_client(&accepted, connect_plainly(&address));
    begin_accept(loop, listener, &unused);
    OK(RUN(gyre_sleep, loop, GYRE_SECOND).status);
    uint64_t start_ns = gyre_now_ns();
    gyre_loop_run_once(loop, 100 * GYRE_SECOND);
    IS(gyre_now_ns() - start_ns, 100 * GYRE_SECOND);
    OK(gyre_listener_close(listener, NULL, NULL));
    IS(wait_for(&unused).status, -ECANCELED);
    close(fd);
}
