/*
 * kv DIRECTORY [PORT [CORES]]: a durable store that speaks Redis's protocol: PING, ECHO, GET, SET and DEL.
 *
 * Each core owns the keys that hash to it, and a log of their changes. A client is a fiber: it takes the commands that
 * have arrived, sends each core its share, and replies in order once all of them are on disk. The clients that reach a
 * core together share one write and one fdatasync. A DEL of several keys is not atomic, and logs are never compacted.
 *
 * This file is the server. store.c holds the keys, log.c describes what is in DIRECTORY, and protocol.c talks to
 * clients.
 */
#include "kv.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static gyre_group *group;
static atomic_int log_failure;

static void apply(unsigned shard, step *one)
{
    if (one->kind == GET) {
        one->found = store_get(shard, one->key);
    } else if (one->kind == SET) {
        store_put(shard, one->key, one->value);
        log_append(shard, one->key, one->value);
    } else {
        one->erased = store_erase(shard, one->key);
        if (one->erased)
            log_append(shard, one->key, (text){0});
    }
}

/* Runs on the shard's core. Even a GET waits for the log, since it may have seen a change that is not yet on disk. */
static void run_share(void *first)
{
    unsigned shard = gyre_core_self()->index;
    int status = gyre_cancel_status(gyre_fiber_token());
    if (status == 0)
        status = log_wait_for_room(shard);
    for (step *one = first; status == 0 && one; one = one->next)
        apply(shard, one);
    if (status == 0)
        status = log_sync(shard);
    if (status < 0 && gyre_cancel_status(gyre_fiber_token()) == 0) {
        log_failure = status;
        gyre_group_stop(group);
    }
    gyre_fiber_set_result((gyre_result){.status = status});
}

/* The other cores work on this fiber's stack. That is safe, since the await outlasts them even if it is cancelled. */
static int run_batch(batch *self)
{
    unsigned cores = gyre_group_size(group);
    step *shares[GYRE_GROUP_LIMIT];
    memset(shares, 0, cores * sizeof(step *));
    for (size_t i = self->count; i-- > 0;) {
        step *one = &self->steps[i];
        if (one->kind >= GET) {
            step **share = &shares[shard_of(one->key)];
            one->next = *share;
            *share = one;
        }
    }
    gyre_loop *loop = gyre_fiber_loop();
    gyre_promise *running[GYRE_GROUP_LIMIT];
    size_t count = 0;
    for (unsigned i = 0; i < cores; i++)
        if (shares[i])
            running[count++] =
                gyre_async(loop, gyre_fiber_spawn_on, loop, gyre_group_mailbox(group, i), run_share, shares[i]);
    gyre_result all = gyre_await(gyre_promise_wait, gyre_promise_all(loop, running, count));
    gyre_result_release(&all);
    return all.status;
}

static void dismiss(gyre_stream *client, int status)
{
    if (status == -ENOMEM && !log_failure)
        warnx("dropped a client: out of memory");
    gyre_stream_close(client, NULL, NULL);
}

/* Steps point into the read's loan, which lasts until the next read. */
static void serve(void *client)
{
    batch commands;
    commands.last = false;
    int status = gyre_stream_set_write_limit(client, 2 * (size_t)UNREAD_BYTES);
    for (size_t wanted = 1; status == 0 && !commands.last;) {
        gyre_result in = gyre_await_with(gyre_core_self()->stopping, gyre_read_at_least, client, wanted);
        status = in.status;
        if (status < 0 || in.count < wanted)
            break;
        size_t rest = batch_parse(&commands, (text){in.data, in.count});
        gyre_stream_unread(client, rest);
        wanted = commands.count > 0 ? 1 : rest + 1;
        status = run_batch(&commands);
        if (status == 0)
            status = batch_reply(&commands, client);
        for (size_t i = 0; i < commands.count; i++)
            pair_release(commands.steps[i].found);
    }
    dismiss(client, status);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg;
    int status = gyre_fiber_spawn(core->loop, serve, client, NULL, NULL, NULL);
    if (status < 0)
        dismiss(client, status);
}

static int start_core(void *arg, gyre_core *core)
{
    (void)arg;
    return log_start(core->index, core->loop);
}

static unsigned number_argument(const char *argument, long limit)
{
    char *end = NULL;
    long number = strtol(argument, &end, 10);
    if (end == argument || *end || number < 0 || number > limit)
        errx(2, "'%s' is not a number from 0 to %ld", argument, limit);
    return (unsigned)number;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4 || argv[1][0] == '-')
        errx(2, "usage: kv DIRECTORY [PORT [CORES]]. PORT is 6379 unless given, and 0 picks a free one");
    gyre_address address;
    char address_text[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address_parse("127.0.0.1", (uint16_t)(argc > 2 ? number_argument(argv[2], UINT16_MAX) : 6379), &address);
    unsigned threads = argc > 3 ? number_argument(argv[3], GYRE_GROUP_LIMIT) : 0;
    int status = gyre_fiber_dump_on_signal(SIGQUIT);
    if (status == 0)
        status = gyre_group_create(&(gyre_group_options){.threads = threads, .stop_on_signals = true}, &group);
    if (status < 0)
        errx(1, "%s", gyre_loop_explain(status));
    status = gyre_group_listen(group, &address, NULL, on_client, NULL);
    if (status < 0)
        errx(1, "%s: %s", gyre_address_format(&address, address_text), strerror(-status));
    store_init(gyre_group_size(group));
    log_open_directory(argv[1], gyre_group_size(group));
    printf("kv on %s\n", gyre_address_format(&address, address_text));
    fflush(stdout);

    status = gyre_group_run(group, start_core, NULL, NULL);
    gyre_group_destroy(group);
    store_free();
    if (log_failure == -ENOMEM)
        errx(1, "cannot write a log: out of memory or threads (ulimit -v, ulimit -u)");
    if (log_failure)
        errx(1, "cannot write a log: %s", strerror(-log_failure));
    if (status < 0)
        errx(1, "%s", strerror(-status));
    return 0;
}
