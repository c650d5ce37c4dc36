/*
 * cluster [PORT [WORKERS]]: one port, served by a process per core.
 *
 * The primary accepts, and passes each connection to the next worker that is ready for one. A worker greets its clients
 * with its process ID and then echoes. One that dies is replaced, and a connection that it had not yet taken goes to
 * its successor. SIGINT or SIGTERM gives the workers five seconds to finish.
 */
#include <gyre.h>

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CHANNEL_FD = 3,
    MAX_WORKERS = 1024,
    RESTART_DELAY_MS = 100,
    GRACE_SECONDS = 5,
};

static gyre_loop *loop;

static void check(int status, const char *what)
{
    if (status >= 0)
        return;
    fprintf(stderr, "cluster: cannot %s: %s\n", what, strerror(-status));
    exit(1);
}

/*
 * A worker. It sends one byte at its start and one for each connection taken, and exits once its channel and its
 * clients have closed.
 */

static void close_client(void *client, const gyre_result *result)
{
    (void)result;
    gyre_stream_close(client, NULL, NULL);
}

static void serve(int fd)
{
    gyre_stream *client = NULL;
    check(gyre_stream_adopt(loop, fd, &client), "serve a connection");
    char greeting[32];
    size_t size = (size_t)snprintf(greeting, sizeof greeting, "worker %d\n", getpid());
    if (gyre_write(client, greeting, size, NULL, NULL, NULL) < 0 ||
        gyre_pipe(client, client, NULL, close_client, client) < 0)
        close_client(client, NULL);
}

/* The primary would wait for this byte for ever. Any other failure means that it has gone, which the read reports. */
static void say_ready(gyre_stream *channel)
{
    if (gyre_write(channel, "+", 1, NULL, NULL, NULL) == -ENOMEM)
        check(-ENOMEM, "reach the primary");
}

static void on_connections(void *channel, const gyre_result *result)
{
    for (int fd; (fd = gyre_stream_take_fd(channel)) >= 0;) {
        say_ready(channel);
        serve(fd);
    }
    if (result->count == 0 || gyre_read(channel, NULL, on_connections, channel) < 0)
        gyre_stream_close(channel, NULL, NULL);
}

static void start_as_worker(void)
{
    signal(SIGINT, SIG_IGN); /* Ctrl-C reaches every process, and stopping is up to the primary. */
    gyre_stream *channel = NULL;
    check(gyre_stream_adopt(loop, CHANNEL_FD, &channel), "reach the primary");
    check(gyre_stream_allow_fds(channel), "reach the primary");
    say_ready(channel);
    check(gyre_read(channel, NULL, on_connections, channel), "reach the primary");
}

/* The primary. */

typedef struct worker {
    gyre_process *process;
    gyre_stream *channel;
    gyre_stream *client; /* Kept until the worker says that it has taken it. */
    bool started;
} worker;

static worker workers[MAX_WORKERS];
static unsigned worker_count, started_count, turn;
static gyre_listener *listener;
static gyre_stream *next_client; /* While this one waits for a worker, the others wait in the backlog. */
static gyre_cancel *stopping;
static const char *program_name;

static void offer_client(worker *self)
{
    int fd = gyre_stream_share(self->client);
    /* A worker that cannot be written to is of no more use. It is replaced when it exits. */
    if (gyre_write_fds(self->channel, "c", 1, &fd, 1, NULL, NULL, NULL) < 0)
        gyre_process_kill(self->process, SIGKILL);
}

static void on_accepted(void *arg, const gyre_result *result);

static void hand_out(void)
{
    for (unsigned tried = 0; next_client && tried < worker_count; tried++) {
        worker *next = &workers[turn];
        turn = (turn + 1) % worker_count;
        if (!next->started || next->client)
            continue;
        next->client = next_client;
        next_client = NULL;
        offer_client(next);
        gyre_accept(listener, stopping, on_accepted, NULL);
    }
}

static void on_accepted(void *arg, const gyre_result *result)
{
    if (result->status < 0) {
        gyre_accept(listener, stopping, on_accepted, arg);
        return;
    }
    next_client = result->stream;
    hand_out();
}

static void open_for_business(void)
{
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_BYTES];
    gyre_listener_address(listener, &address);
    printf("%u workers on %s\n", worker_count, gyre_address_format(&address, text));
    fflush(stdout);
    check(gyre_accept(listener, stopping, on_accepted, NULL), "accept");
}

static void start_worker(worker *self);

static void on_restart_due(void *self, const gyre_result *result)
{
    if (result->status == 0)
        start_worker(self);
}

/* The delay keeps a worker that fails at its start from taking a whole core. */
static void restart_soon(worker *self)
{
    gyre_sleep(loop, RESTART_DELAY_MS * GYRE_MILLISECOND, stopping, on_restart_due, self);
}

static void on_worker_ended(void *arg, const gyre_result *result)
{
    worker *self = arg;
    if (result->status == 0)
        fprintf(stderr, "cluster: worker %d ended with status %zu\n", gyre_process_id(self->process), result->count);
    gyre_process_close(self->process, NULL, NULL);
    restart_soon(self);
}

static void dismiss(worker *self)
{
    self->started = false;
    gyre_stream_close(self->channel, NULL, NULL);
    if (gyre_process_wait(self->process, stopping, on_worker_ended, self) < 0)
        gyre_process_close(self->process, NULL, NULL);
}

static void on_word(void *arg, const gyre_result *result)
{
    worker *self = arg;
    if (result->count == 0 || gyre_read(self->channel, stopping, on_word, self) < 0) {
        dismiss(self);
        return;
    }
    if (self->started) {
        gyre_stream_close(self->client, NULL, NULL);
        self->client = NULL;
    } else if (self->client) {
        offer_client(self);
    } else if (started_count < worker_count && ++started_count == worker_count) {
        open_for_business();
    }
    self->started = true;
    hand_out();
}

static void start_worker(worker *self)
{
    gyre_process_options options = {
        .program = "/proc/self/exe",
        .fds[CHANNEL_FD] = {GYRE_CHILD_SOCKET, .made = &self->channel},
    };
    int status = gyre_process_spawn(loop, (const char *[]){program_name, "--worker", NULL}, &options, &self->process);
    if (status < 0) {
        fprintf(stderr, "cluster: cannot start a worker: %s\n", strerror(-status));
        restart_soon(self);
    } else if (gyre_read(self->channel, stopping, on_word, self) < 0) {
        dismiss(self);
    }
}

static void on_stop_signal(void *arg, const gyre_result *result)
{
    (void)arg;
    if (result->status < 0)
        return;
    gyre_cancel_fire(stopping);
    gyre_listener_close(listener, NULL, NULL);
    listener = NULL;
}

static void stop_on(int number)
{
    gyre_signal *watcher = NULL;
    check(gyre_signal_open(loop, number, &watcher), "watch signals");
    check(gyre_signal_wait(watcher, stopping, on_stop_signal, NULL), "watch signals");
}

static unsigned parse_number(const char *text, unsigned long min, unsigned long max)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (end > text && !*end && number >= min && number <= max)
        return (unsigned)number;
    fprintf(stderr, "usage: cluster [PORT [WORKERS]], with a port up to 65535 and 1 to %d workers\n", MAX_WORKERS);
    exit(2);
}

static unsigned count_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}

static void start_as_primary(int argc, char **argv)
{
    gyre_address address;
    gyre_address_parse("127.0.0.1", (uint16_t)(argc > 1 ? parse_number(argv[1], 0, UINT16_MAX) : 0), &address);
    worker_count = argc > 2 ? parse_number(argc == 3 ? argv[2] : "", 1, MAX_WORKERS) : count_cpus();
    program_name = argv[0];
    check(gyre_cancel_create(loop, NULL, &stopping), "start");
    check(gyre_listen(loop, &address, NULL, &listener), "listen");
    stop_on(SIGINT);
    stop_on(SIGTERM);
    for (unsigned i = 0; i < worker_count; i++)
        start_worker(&workers[i]);
}

int main(int argc, char **argv)
{
    int status = gyre_fiber_dump_on_signal(SIGQUIT);
    if (status == 0)
        status = gyre_loop_create(&(gyre_loop_options){.linger_ns = GRACE_SECONDS * GYRE_SECOND}, &loop);
    if (status < 0) {
        fprintf(stderr, "cluster: %s\n", gyre_loop_explain(status));
        return 1;
    }
    if (argc == 2 && strcmp(argv[1], "--worker") == 0)
        start_as_worker();
    else
        start_as_primary(argc, argv);
    check(gyre_loop_run(loop), "run");
    return gyre_loop_destroy(loop) < 0;
}
