/*
 * A TCP proxy on every core: proxy LISTEN TARGET [CONNECT_SECONDS [IDLE_SECONDS]]
 *
 *     proxy 127.0.0.1:8080 example.org:80
 *
 * Each direction is a fiber, and ends by itself, so a client that has finished sending still gets its reply. One token
 * carries first the deadline for connecting and then the one for silence.
 */
#include <gyre.h>
#include <gyre/dns.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *target;
static uint64_t connect_ns = 5 * GYRE_SECOND;
static uint64_t idle_ns = 60 * GYRE_SECOND;
static _Thread_local gyre_resolver *resolver;

typedef struct direction {
    gyre_stream *from, *to;
    gyre_cancel *deadline;
} direction;

/* With SO_LINGER's timeout at zero, the kernel resets the connection even if the process is killed. */
static void reset_on_exit(gyre_stream *stream, bool on)
{
    setsockopt(gyre_stream_fd(stream), SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = on}, sizeof(struct linger));
}

static int forward(const direction *way)
{
    for (;;) {
        gyre_result in = gyre_await(gyre_read, way->from);
        gyre_cancel_after(way->deadline, idle_ns);
        if (in.status < 0)
            return in.status;
        if (in.count == 0)
            return gyre_await(gyre_shutdown, way->to).status;
        int status = gyre_await(gyre_write, way->to, in.data, in.count).status;
        gyre_cancel_after(way->deadline, idle_ns);
        if (status < 0)
            return status;
    }
}

/* A failure reaches both peers as a reset, so that neither mistakes partial data for complete. */
static void run_direction(void *arg)
{
    direction *way = arg;
    reset_on_exit(way->to, true);
    if (forward(way) == 0) {
        reset_on_exit(way->to, false);
        return;
    }
    gyre_stream_abort(way->from);
    gyre_stream_abort(way->to);
}

static int relay(gyre_stream *client, gyre_stream *upstream)
{
    gyre_cancel *deadline = gyre_fiber_token();
    gyre_cancel_after(deadline, idle_ns);
    gyre_fiber_group *other;
    int status = gyre_fiber_group_create(gyre_fiber_loop(), deadline, &other);
    if (status < 0)
        return status;
    direction up = {client, upstream, deadline};
    direction down = {upstream, client, deadline};
    status = gyre_fiber_group_spawn(other, run_direction, &down);
    if (status == 0) {
        run_direction(&up);
        gyre_await(gyre_fiber_group_join, other);
    }
    gyre_await_close(gyre_fiber_group_close, other);
    return status;
}

static void serve(void *client)
{
    gyre_cancel_after(gyre_fiber_token(), connect_ns);
    gyre_result upstream = gyre_await(gyre_connect_name, resolver, target, 0);
    int status = upstream.status < 0 ? upstream.status : relay(client, upstream.stream);
    if (status < 0) {
        fprintf(stderr, "proxy: cannot reach %s: %s\n", target, strerror(-status));
        gyre_stream_abort(client);
    }
    gyre_result_release(&upstream);
    gyre_stream_close(client, NULL, NULL);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg;
    int status = gyre_fiber_spawn(core->loop, serve, client, NULL, NULL, NULL);
    if (status == -ENOMEM)
        fputs("proxy: dropped a client: out of memory\n", stderr);
    if (status < 0)
        gyre_stream_close(client, NULL, NULL);
}

static int start_core(void *arg, gyre_core *core)
{
    (void)arg;
    return gyre_resolver_create(core->loop, NULL, &resolver);
}

static bool read_seconds(const char *text, uint64_t *duration_ns)
{
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds > 0 && seconds < 1e9))
        return false;
    *duration_ns = (uint64_t)(seconds * 1e9);
    return true;
}

int main(int argc, char **argv)
{
    gyre_address address;
    gyre_host host;
    if (argc < 3 || argc > 5 || gyre_address_parse(argv[1], 0, &address) < 0 ||
        gyre_host_parse(argv[2], strlen(argv[2]), 0, &host) < 0 || !host.has_port ||
        (argc > 3 && !read_seconds(argv[3], &connect_ns)) || (argc > 4 && !read_seconds(argv[4], &idle_ns))) {
        fprintf(stderr, "usage: proxy ADDRESS:PORT TARGET:PORT [CONNECT_SECONDS [IDLE_SECONDS]]\n");
        return 2;
    }
    target = argv[2];

    gyre_group *group = NULL;
    int status = gyre_fiber_dump_on_signal(SIGQUIT);
    if (status == 0)
        status = gyre_group_create(&(gyre_group_options){.stop_on_signals = true}, &group);
    if (status < 0) {
        fprintf(stderr, "proxy: %s\n", gyre_loop_explain(status));
        return 1;
    }
    status = gyre_group_listen(group, &address, NULL, on_client, NULL);
    if (status == 0) {
        printf("proxy is listening on %s\n", gyre_address_format(&address, (char[GYRE_ADDRESS_TEXT_BYTES]){0}));
        fflush(stdout);
        status = gyre_group_run(group, start_core, NULL, NULL);
    }
    gyre_group_destroy(group);
    if (status < 0)
        fprintf(stderr, "proxy: %s: %s\n", argv[1], strerror(-status));
    return status < 0;
}
