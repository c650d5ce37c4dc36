#include "common/handover.h"

#include "common/cli.h"

#include <gyre.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A successor finds this variable set, and a Unix socket to its predecessor at CHANNEL_FD. */
#define SUCCESSOR_VARIABLE "GYRE_SUCCESSOR"

/* What is said over that socket, a byte each. */
#define ONE_SOCKET "s"
#define NO_MORE "."
#define READY "r"

enum {
    CHANNEL_FD = 3,
    MAX_SOCKETS = 4096,
    READY_LIMIT_SECONDS = 30
};

/* The new process */

static bool is_successor;

/* @return The next socket, or -1 after the last. */
static int receive_socket(void)
{
    char word = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){&word, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    if (recvmsg(CHANNEL_FD, &message, MSG_CMSG_CLOEXEC) != 1 || (word != *NO_MORE && !CMSG_FIRSTHDR(&message)))
        cli_fail(CLI_FAILED, SUCCESSOR_VARIABLE " is set, but no server has handed over its sockets");
    int fd = -1;
    if (word != *NO_MORE)
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    return fd;
}

/* Until the first core watches for SIGUSR2, the signal has to wait: by default it kills. */
static void mask_replace_signal(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    pthread_sigmask(how, &set, NULL);
}

size_t handover_inherit(const int **fds)
{
    static int inherited[MAX_SOCKETS];
    *fds = inherited;
    mask_replace_signal(SIG_BLOCK);
    is_successor = getenv(SUCCESSOR_VARIABLE);
    unsetenv(SUCCESSOR_VARIABLE);

    int count = gyre_service_sockets();
    if (count < 0 || count >= MAX_SOCKETS)
        cli_fail(CLI_FAILED, "LISTEN_FDS announces sockets that are not open, or more than %d", MAX_SOCKETS - 1);
    for (int i = 0; i < count; i++)
        inherited[i] = GYRE_SERVICE_FIRST_FD + i;
    while (is_successor && count < MAX_SOCKETS && (inherited[count] = receive_socket()) >= 0)
        count++;
    return (size_t)count;
}

void handover_ready(void)
{
    if (!is_successor) {
        gyre_service_notify("READY=1");
        return;
    }
    send(CHANNEL_FD, READY, 1, MSG_NOSIGNAL);
    close(CHANNEL_FD);
}

/* The old process */

static struct {
    gyre_core *core;
    char **argv;
    gyre_signal *watcher;
    gyre_process *successor; /* While one is starting. */
    gyre_stream *channel;
    atomic_bool done;
} self;

bool handover_done(void)
{
    return self.done;
}

static void forget_successor(void)
{
    gyre_stream_close(self.channel, NULL, NULL);
    gyre_process_close(self.successor, NULL, NULL);
    self.successor = NULL;
}

/* Only the main process may name the next one, so the successor cannot do this itself. */
static void step_down(void)
{
    char notice[32];
    snprintf(notice, sizeof notice, "MAINPID=%d", gyre_process_id(self.successor));
    cli_warn("replaced by process %d", gyre_process_id(self.successor));
    self.done = true;
    gyre_service_notify(notice);
    gyre_group_stop(self.core->group);
    forget_successor();
}

static void on_successor_ended(void *arg, const gyre_result *result)
{
    (void)arg;
    if (result->status == 0 && !gyre_group_leaving(self.core->group))
        cli_warn("not replaced, serving on: the new process ended with status %zu", result->count);
    forget_successor();
}

/* Whoever stops a server in the middle of its replacement wants none left running. */
static void on_answer(void *arg, const gyre_result *result)
{
    (void)arg;
    bool leaving = gyre_group_leaving(self.core->group);
    if (result->status == 0 && result->count > 0 && !leaving) {
        step_down();
        return;
    }
    if (result->status == -ETIMEDOUT)
        cli_warn("the new process is not ready after %d s", READY_LIMIT_SECONDS);
    if (leaving || result->status == -ETIMEDOUT)
        gyre_process_kill(self.successor, leaving ? SIGTERM : SIGKILL);
    if (gyre_process_wait(self.successor, NULL, on_successor_ended, NULL) < 0)
        forget_successor();
}

static int spawn_successor(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    const char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        return -ENOMEM;
    environment[0] = SUCCESSOR_VARIABLE "=1";
    memcpy(environment + 1, environ, count * sizeof *environment);
    gyre_process_options options = {
        .environment = environment,
        .detached = true,
        .fds[CHANNEL_FD] = {GYRE_CHILD_SOCKET, .made = &self.channel},
    };
    int status = gyre_process_spawn(self.core->loop, (const char *const *)self.argv, &options, &self.successor);
    free(environment);
    return status;
}

static int send_sockets(void)
{
    int fds[MAX_SOCKETS];
    size_t count = gyre_group_sockets(self.core->group, fds, MAX_SOCKETS);
    int status = count < MAX_SOCKETS ? 0 : -EMFILE;
    for (size_t i = 0; i < count && status == 0; i++)
        status = gyre_write_fds(self.channel, ONE_SOCKET, 1, &fds[i], 1, NULL, NULL, NULL);
    return status < 0 ? status : gyre_write(self.channel, NO_MORE, 1, NULL, NULL, NULL);
}

static int await_answer(void)
{
    gyre_cancel *deadline = NULL;
    int status = gyre_cancel_create(self.core->loop, self.core->stopping, &deadline);
    if (status < 0)
        return status;
    gyre_cancel_after(deadline, READY_LIMIT_SECONDS * GYRE_SECOND);
    status = gyre_read(self.channel, deadline, on_answer, NULL);
    gyre_cancel_destroy(deadline);
    return status;
}

static int start_successor(void)
{
    int status = spawn_successor();
    if (status < 0)
        return status;
    status = send_sockets();
    if (status == 0)
        status = await_answer();
    if (status < 0) {
        gyre_process_kill(self.successor, SIGKILL);
        forget_successor();
    }
    return status;
}

static const char *find_obstacle(void)
{
    if (gyre_group_leaving(self.core->group))
        return "this process is stopping";
    if (self.successor)
        return "a new process is starting already";
    if (gyre_group_sockets(self.core->group, NULL, 0) == 0)
        return "only listening sockets can be handed over";
    return getpid() == 1 ? "a container ends with its first process" : NULL;
}

static void on_signal(void *arg, const gyre_result *result)
{
    (void)arg;
    if (result->status < 0)
        return;
    gyre_signal_wait(self.watcher, NULL, on_signal, NULL);
    const char *obstacle = find_obstacle();
    int status = obstacle ? 0 : start_successor();
    if (obstacle)
        cli_warn("SIGUSR2 is ignored: %s", obstacle);
    if (status < 0)
        cli_warn("not replaced, serving on: cannot run %s: %s", self.argv[0], strerror(-status));
}

static void on_stopping(void *arg, int status)
{
    (void)arg, (void)status;
    if (!self.done)
        gyre_service_notify("STOPPING=1");
}

int handover_watch(gyre_core *core, char **argv)
{
    self.core = core;
    self.argv = argv;
    gyre_subscription *subscription = NULL;
    int status = gyre_subscription_create(core->stopping, on_stopping, NULL, &subscription);
    if (status == 0)
        status = gyre_signal_open(core->loop, SIGUSR2, &self.watcher);
    if (status < 0)
        return status;
    mask_replace_signal(SIG_UNBLOCK);
    gyre_signal_unref(self.watcher);
    return gyre_signal_wait(self.watcher, NULL, on_signal, NULL);
}
