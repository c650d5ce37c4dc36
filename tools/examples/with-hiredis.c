/*
 * with-hiredis ADDRESS PORT WORD...: sends one command to Redis with hiredis, and prints the reply.
 *
 * hiredis says when it wants to read and write, and a poller tells it when it can. The address is a number, because
 * hiredis would block the loop to look a name up.
 */
#include <gyre.h>

#include <err.h>
#include <hiredis/async.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

static gyre_poller *poller;
static unsigned wanted;
static int exit_status = 1;

/* Handling one event may free the context, so any other waits for the next turn. */
static void on_ready(void *redis, int events)
{
    if (events < 0)
        redisAsyncFree(redis);
    else if (events & GYRE_POLL_READABLE || !(wanted & GYRE_POLL_WRITABLE))
        redisAsyncHandleRead(redis);
    else
        redisAsyncHandleWrite(redis);
}

static void want(unsigned events)
{
    wanted = events;
    int status = gyre_poller_set(poller, events);
    if (status < 0)
        errx(1, "cannot watch the socket: error %d", status);
}

static void add_read(void *arg)
{
    (void)arg;
    want(wanted | GYRE_POLL_READABLE);
}

static void delete_read(void *arg)
{
    (void)arg;
    want(wanted & ~(unsigned)GYRE_POLL_READABLE);
}

static void add_write(void *arg)
{
    (void)arg;
    want(wanted | GYRE_POLL_WRITABLE);
}

static void delete_write(void *arg)
{
    (void)arg;
    want(wanted & ~(unsigned)GYRE_POLL_WRITABLE);
}

static void clean_up(void *arg)
{
    (void)arg;
    gyre_poller_destroy(poller);
}

static void print_reply(const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_INTEGER)
        printf("%lld", reply->integer);
    else if (reply->str)
        fwrite(reply->str, 1, reply->len, stdout);
    if (reply->type != REDIS_REPLY_ARRAY)
        putchar('\n');
    for (size_t i = 0; i < reply->elements; i++)
        print_reply(reply->element[i]);
}

static void on_reply(redisAsyncContext *redis, void *given, void *arg)
{
    (void)arg;
    const redisReply *reply = given;
    if (!reply) {
        warnx("no reply: %s", redis->err ? redis->errstr : "the connection ended");
        return;
    }
    print_reply(reply);
    exit_status = reply->type == REDIS_REPLY_ERROR;
    redisAsyncDisconnect(redis);
}

int main(int argc, char **argv)
{
    gyre_address address;
    char host[NI_MAXHOST];
    char *end = NULL;
    long port = argc > 3 ? strtol(argv[2], &end, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *end || gyre_address_parse(argv[1], (uint16_t)port, &address) < 0 ||
        getnameinfo(&address.any, address.size, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0)
        errx(2, "usage: with-hiredis ADDRESS PORT WORD..., as in: with-hiredis 127.0.0.1 6379 get greeting");
    gyre_loop *loop = NULL;
    int status = gyre_loop_create(NULL, &loop);
    if (status < 0)
        errx(1, "%s", gyre_loop_explain(status));
    redisAsyncContext *redis = redisAsyncConnect(host, gyre_address_port(&address));
    if (!redis || redis->err || gyre_poller_create(loop, redis->c.fd, on_ready, redis, &poller) < 0)
        errx(1, "cannot connect: %s", redis && redis->err ? redis->errstr : "out of memory");
    redis->ev.addRead = add_read;
    redis->ev.delRead = delete_read;
    redis->ev.addWrite = add_write;
    redis->ev.delWrite = delete_write;
    redis->ev.cleanup = clean_up;
    redisAsyncCommandArgv(redis, on_reply, NULL, argc - 3, (const char **)argv + 3, NULL);
    gyre_loop_run(loop);
    gyre_loop_destroy(loop);
    if (fflush(stdout) != 0 || ferror(stdout))
        errx(1, "cannot write to standard output");
    return exit_status;
}
