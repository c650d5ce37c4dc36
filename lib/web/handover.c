#include "web/handover.h"

#include "base/thread.h"

#include <gyre.h>
#include <gyre/server.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A successor finds this variable set, and a Unix socket to its predecessor at CHANNEL_FD. */
#define SUCCESSOR_VARIABLE "GYRE_SUCCESSOR"

/* The messages on that socket, of one byte each. */
#define ONE_SOCKET "s"
#define NO_MORE "."
#define READY "r"

enum {
    CHANNEL_FD = 3,
    MAX_SOCKETS = 4096,
    READY_LIMIT_SECONDS = 30,
    STOP_CHECK_MS = 20,
};

/* The new process */

static bool is_successor;
static cpu_set_t allowed_cpus; /* Read before any loop is pinned, so that a successor gets them all. */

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
        gyre_command_fail(GYRE_EXIT_FAILED, SUCCESSOR_VARIABLE " is set, but no server has handed over its sockets");
    int fd = -1;
    if (word != *NO_MORE)
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    return fd;
}

size_t gyre__handover_inherit(int **fds)
{
    static int inherited[MAX_SOCKETS];
    *fds = inherited;
    /* By default SIGUSR2 kills. So it is blocked, except while its watcher is open. */
    gyre__signal_set_blocked(SIGUSR2, true);
    sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus);
    is_successor = getenv(SUCCESSOR_VARIABLE);
    unsetenv(SUCCESSOR_VARIABLE);

    int count = gyre_service_sockets();
    if (count < 0 || count >= MAX_SOCKETS)
        gyre_command_fail(GYRE_EXIT_FAILED, "LISTEN_FDS announces sockets that are not open, or more than %d",
                          MAX_SOCKETS - 1);
    for (int i = 0; i < count; i++)
        inherited[i] = GYRE_SERVICE_FIRST_FD + i;
    while (is_successor && count < MAX_SOCKETS && (inherited[count] = receive_socket()) >= 0)
        count++;
    return (size_t)count;
}

void gyre__handover_ready(void)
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
    bool replacing;
    atomic_bool stopping, done;
} self;

/* Starting a program waits for its file system, so each attempt has a thread and a loop of its own. */
static struct {
    pthread_t thread;
    gyre_mailbox *server_mailbox;
    int fds[MAX_SOCKETS]; /* Copies, since the group closes its own if it stops meanwhile. */
    size_t fd_count;
    pid_t ready_process; /* 0 after a failure. */
    char failure[512];   /* Describes the failure. */

    gyre_loop *loop;
    gyre_process *process;
    gyre_stream *channel;
    gyre_cancel *deadline;
} attempt;

bool gyre_server_replaced(void)
{
    return self.done;
}

static void close_copies(void)
{
    while (attempt.fd_count > 0)
        close(attempt.fds[--attempt.fd_count]);
}

static void on_successor_ended(void *arg, const gyre_result *result)
{
    (void)arg;
    if (!*attempt.failure)
        snprintf(attempt.failure, sizeof attempt.failure, "the new process ended with status %zu", result->count);
}

/* If the server is stopped during its replacement, the successor is stopped too. */
static void on_answer(void *arg, const gyre_result *result)
{
    (void)arg;
    bool stopping = self.stopping;
    if (result->status == 0 && result->count > 0 && !stopping) {
        attempt.ready_process = gyre_process_id(attempt.process);
        return;
    }
    if (result->status == -ETIMEDOUT)
        snprintf(attempt.failure, sizeof attempt.failure, "the new process is not ready after %d s",
                 READY_LIMIT_SECONDS);
    if (stopping || result->status == -ETIMEDOUT)
        gyre_process_kill(attempt.process, stopping ? SIGTERM : SIGKILL);
    gyre_process_wait(attempt.process, NULL, on_successor_ended, NULL);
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
        .fds[CHANNEL_FD] = {GYRE_CHILD_SOCKET, .made = &attempt.channel},
    };
    int status = gyre_process_spawn(attempt.loop, (const char *const *)self.argv, &options, &attempt.process);
    free(environment);
    return status;
}

static int start_successor(void)
{
    int status = gyre_cancel_create(attempt.loop, NULL, &attempt.deadline);
    gyre_loop_keep(attempt.loop, attempt.deadline);
    if (status == 0)
        status = spawn_successor();
    if (status < 0)
        return status;
    gyre_loop_keep(attempt.loop, attempt.process);
    gyre_loop_keep(attempt.loop, attempt.channel);
    gyre_cancel_after(attempt.deadline, READY_LIMIT_SECONDS * GYRE_SECOND);
    for (size_t i = 0; i < attempt.fd_count && status == 0; i++)
        status = gyre_write_fds(attempt.channel, ONE_SOCKET, 1, &attempt.fds[i], 1, attempt.deadline, NULL, NULL);
    if (status == 0)
        status = gyre_write(attempt.channel, NO_MORE, 1, attempt.deadline, NULL, NULL);
    if (status == 0)
        status = gyre_read(attempt.channel, attempt.deadline, on_answer, NULL);
    if (status < 0)
        gyre_process_kill(attempt.process, SIGKILL);
    return status;
}

/* Only the main process may name the next one to the service manager, so the successor cannot do this itself. */
static void on_attempt_over(void *arg)
{
    (void)arg;
    pthread_join(attempt.thread, NULL);
    self.replacing = false;
    gyre_loop_unref(self.core->loop);
    if (gyre_group_leaving(self.core->group)) {
        if (attempt.ready_process)
            kill(attempt.ready_process, SIGTERM);
    } else if (!attempt.ready_process) {
        gyre_command_warn("not replaced, serving on: %s", attempt.failure);
    } else {
        char notice[32];
        snprintf(notice, sizeof notice, "MAINPID=%d", attempt.ready_process);
        gyre_command_warn("replaced by process %d", attempt.ready_process);
        self.done = true;
        gyre_service_notify(notice);
        gyre_group_drain(self.core->group);
    }
}

static void *run_attempt(void *arg)
{
    (void)arg;
    attempt.loop = NULL;
    attempt.ready_process = 0;
    *attempt.failure = '\0';
    int status = gyre_loop_create(&(gyre_loop_options){.ring_entries = 8, .never_spin = true}, &attempt.loop);
    if (status == 0)
        status = start_successor();
    while (status == 0 && gyre_loop_run_once(attempt.loop, STOP_CHECK_MS * GYRE_MILLISECOND) > 0)
        if (self.stopping)
            gyre_cancel_fire(attempt.deadline);
    if (status < 0)
        snprintf(attempt.failure, sizeof attempt.failure, "cannot run %s: %s", self.argv[0], strerror(-status));
    if (attempt.loop)
        gyre_loop_destroy(attempt.loop);
    close_copies();
    gyre_mailbox_post(attempt.server_mailbox, on_attempt_over, NULL);
    return NULL;
}

static int start_attempt(void)
{
    size_t count = gyre_group_sockets(self.core->group, attempt.fds, MAX_SOCKETS);
    int status = count < MAX_SOCKETS ? 0 : -EMFILE;
    while (status == 0 && attempt.fd_count < count) {
        int copy = fcntl(attempt.fds[attempt.fd_count], F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            status = -errno;
        else
            attempt.fds[attempt.fd_count++] = copy;
    }
    if (status == 0)
        status = gyre__thread_start(&attempt.thread, &allowed_cpus, run_attempt, NULL);
    if (status < 0) {
        close_copies();
        return status;
    }
    self.replacing = true;
    return gyre_loop_ref(self.core->loop);
}

static const char *find_obstacle(void)
{
    if (gyre_group_leaving(self.core->group))
        return "this process is stopping";
    if (self.replacing)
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
    int status = obstacle ? 0 : start_attempt();
    if (obstacle)
        gyre_command_warn("SIGUSR2 is ignored: %s", obstacle);
    if (status < 0)
        gyre_command_warn("not replaced, serving on: %s", strerror(-status));
}

static void on_stopping(void *arg, int status)
{
    (void)arg, (void)status;
    self.stopping = true;
    if (!self.done)
        gyre_service_notify("STOPPING=1");
}

int gyre__handover_watch(gyre_core *core, char **argv)
{
    self.core = core;
    self.argv = argv;
    attempt.server_mailbox = gyre_mailbox_retain(gyre_loop_mailbox(core->loop));
    gyre_subscription *subscription = NULL;
    int status = gyre_subscription_create(core->stopping, on_stopping, NULL, &subscription);
    if (status == 0)
        status = gyre_signal_open(core->loop, SIGUSR2, &self.watcher);
    if (status < 0)
        return status;
    gyre_loop_keep(core->loop, subscription);
    gyre_loop_keep(core->loop, self.watcher);
    gyre_signal_unref(self.watcher);
    return gyre_signal_wait(self.watcher, NULL, on_signal, NULL);
}
