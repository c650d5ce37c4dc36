/*
 * chat [PORT]: each line that a client sends goes to all the others. Each client is a fiber, and SIGQUIT (Ctrl-\)
 * lists them.
 *
 * A speaker waits for slow listeners, so memory is bounded and nobody misses a line. A listener that takes nothing for
 * two seconds is dropped, so it cannot hold up the others.
 */
#include <gyre.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define LINE_LIMIT_BYTES (64 << 10)
#define BACKLOG_LIMIT_BYTES (256 << 10)
#define PATIENCE_NS (2 * GYRE_SECOND)

typedef struct client {
    LIST_ENTRY(client) link;
    gyre_stream *stream;
    bool dropped;
} client;

static LIST_HEAD(, client) room;

static void drop(client *listener)
{
    listener->dropped = true;
    gyre_stream_abort(listener->stream);
}

static void broadcast(const client *speaker, const char *text, size_t size)
{
    for (client *other = LIST_FIRST(&room); other; other = LIST_NEXT(other, link))
        if (other != speaker && gyre_write_shared(other->stream, text, size, NULL, NULL, NULL) < 0)
            drop(other);
}

static client *find_laggard(void)
{
    client *other = LIST_FIRST(&room);
    while (other && (other->dropped || gyre_stream_queued_bytes(other->stream) <= BACKLOG_LIMIT_BYTES))
        other = LIST_NEXT(other, link);
    return other;
}

/* A slow client outlives this wait: its fiber awaits the close, whose callback is the last on its stream. */
static void wait_for_slow_clients(void)
{
    gyre_cancel *patience = NULL;
    for (client *slow_client;
         (slow_client = find_laggard()) && gyre_cancel_create(gyre_fiber_loop(), NULL, &patience) == 0;) {
        gyre_cancel_after(patience, PATIENCE_NS);
        if (gyre_await_with(patience, gyre_drain, slow_client->stream, BACKLOG_LIMIT_BYTES).status < 0)
            drop(slow_client);
        gyre_cancel_destroy(patience);
    }
}

static void relay_lines(client *self)
{
    static const char too_long[] = "chat: a line may have 64 KiB at most\n";
    for (size_t partial = 0; partial <= LINE_LIMIT_BYTES;) {
        gyre_result in = gyre_await(gyre_read_at_least, self->stream, partial + 1);
        if (in.status < 0 || in.count == 0)
            return;
        if (in.count == partial) { /* The last line had no newline. */
            broadcast(self, in.data, in.count);
            broadcast(self, "\n", 1);
            return;
        }
        size_t whole = in.count;
        while (whole > 0 && ((char *)in.data)[whole - 1] != '\n')
            whole--;
        partial = in.count - whole;
        broadcast(self, in.data, whole);
        gyre_stream_unread(self->stream, partial);
        wait_for_slow_clients();
    }
    gyre_write(self->stream, too_long, strlen(too_long), NULL, NULL, NULL);
}

static void serve(void *stream)
{
    client self = {.stream = stream};
    LIST_INSERT_HEAD(&room, &self, link);
    relay_lines(&self);
    LIST_REMOVE(&self, link);
    gyre_await_close(gyre_stream_close, stream);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *stream)
{
    (void)arg;
    int status = gyre_fiber_spawn(core->loop, serve, stream, core->stopping, NULL, NULL);
    if (status == -ENOMEM)
        fputs("chat: dropped a client: out of memory\n", stderr);
    if (status < 0)
        gyre_stream_close(stream, NULL, NULL);
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long port = argc > 1 ? strtol(argv[1], &end, 10) : 0;
    if (argc > 2 || (end && (end == argv[1] || *end)) || port < 0 || port > UINT16_MAX) {
        fputs("usage: chat [PORT], where PORT is a number up to 65535 and 0 picks a free one\n", stderr);
        return 2;
    }
    gyre_group *group = NULL;
    int status = gyre_fiber_dump_on_signal(SIGQUIT);
    if (status == 0)
        status = gyre_group_create(&(gyre_group_options){.threads = 1, .stop_on_signals = true}, &group);
    if (status < 0) {
        fprintf(stderr, "chat: %s\n", gyre_loop_explain(status));
        return 1;
    }
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address_parse("127.0.0.1", (uint16_t)port, &address);
    status = gyre_group_listen(group, &address, NULL, on_client, NULL);
    if (status == 0) {
        printf("chat on %s\n", gyre_address_format(&address, text));
        fflush(stdout);
        status = gyre_group_run(group, NULL, NULL, NULL);
    }
    gyre_group_destroy(group);
    if (status < 0)
        fprintf(stderr, "chat: %s: %s\n", gyre_address_format(&address, text), strerror(-status));
    return status < 0;
}
