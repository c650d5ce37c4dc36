/* Memory and descriptors are limited for the whole process, however many loops it has. */
#include "support/site.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

SITE_SUITE(budget);

enum {
    LOOPS = 4
};

/* A file server on a thread and a loop of its own. */
typedef struct worker {
    pthread_t thread;
    gyre_http_files_options options;
    gyre_address address;
    gyre_loop *loop;
    int status;
} worker;

static pthread_barrier_t started;

static void *run_worker(void *arg)
{
    worker *self = arg;
    gyre_listener *listener = NULL;
    gyre_http_files *handler = NULL;
    gyre_http_server *own = NULL;
    self->status = gyre_loop_create(NULL, &self->loop)
                       ?: gyre_address_parse("127.0.0.1:0", 0, &self->address)
                       ?: gyre_listen(self->loop, &self->address, NULL, &listener)
                       ?: gyre_listener_address(listener, &self->address)
                       ?: gyre_http_files_create(self->loop, "www", &self->options, &handler);
    gyre_http_server_options options = {.handler = gyre_http_files_serve, .arg = handler};
    self->status = self->status ?: gyre_http_server_create(self->loop, &options, &own) ?: gyre_http_server_accept(own, listener);
    pthread_barrier_wait(&started);
    if (self->status == 0)
        gyre_loop_run(self->loop);
    self->status = gyre_loop_destroy(self->loop);
    return NULL;
}

static worker workers[LOOPS];

static void start_workers(gyre_http_files_options options)
{
    OK(pthread_barrier_init(&started, NULL, 2));
    for (worker *self = workers; self < workers + LOOPS; self++) {
        self->options = options;
        OK(pthread_create(&self->thread, NULL, run_worker, self));
        pthread_barrier_wait(&started);
        OK(self->status);
        IS(fetch(&self->address, "/none", "").status, 404); /* The loop now has its own buffers. */
    }
}

static void stop_loop(void *own)
{
    gyre_loop_stop(own);
}

static void stop_workers(void)
{
    for (worker *self = workers; self < workers + LOOPS; self++) {
        OK(gyre_mailbox_post(gyre_loop_mailbox(self->loop), stop_loop, self->loop));
        OK(pthread_join(self->thread, NULL));
        OK(self->status);
    }
}

static void make_files(int count, off_t size)
{
    OK(mkdir("www", 0755));
    for (int i = 0; i < count; i++) {
        char path[32];
        snprintf(path, sizeof path, "www/%d", i);
        write_text_file(path, path);
        OK(truncate(path, size));
    }
}

static void request_files(const gyre_address *address, const char *method, int first, int end)
{
    gyre_stream *client = dial(address);
    for (int i = first; i < end; i++) {
        say(client, "%s /%d HTTP/1.1\r\nHost: a\r\n\r\n", method, i);
        IS((*method == 'H' ? hear_head(client) : hear(client)).status, 200);
    }
    OK(close_stream(client));
}

static size_t heap_bytes(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void need_heap_statistics(void)
{
    if (heap_bytes() == 0)
        cr_skip_test("the sanitizer's allocator keeps no statistics");
}

Test(budget, a_file_is_compressed_once_for_all_loops)
{
    SHELL("mkdir www && seq 50000 >www/a.js");
    start_workers((gyre_http_files_options){.compress = true});
    for (int compressed = 0; compressed < LOOPS;) {
        compressed = 0;
        for (worker *self = workers; self < workers + LOOPS; self++) {
            reply answer = fetch(&self->address, "/a.js", "Accept-Encoding: gzip\r\n");
            compressed += *header_of(&answer, "Content-Encoding") != '\0';
        }
    }
    stop_workers();
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.done, 1);
}

/* Files are compressed in order, so the large one would come before the small one. */
Test(budget, a_file_that_is_large_beside_the_cache_is_not_read_for_compression)
{
    serve_files((gyre_http_files_options){.compress = true, .cache_bytes = 4 << 20});
    SHELL("seq 500000 >www/large.js && seq 500 >www/small.js");
    IS(fetch(&site, "/large.js", "Accept-Encoding: gzip\r\n").status, 200);
    for (reply answer = {0}; !*header_of(&answer, "Content-Encoding");)
        answer = fetch(&site, "/small.js", "Accept-Encoding: gzip\r\n");
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.done, 1);
}

Test(budget, the_pool_keeps_none_of_the_memory_that_compression_took)
{
    need_heap_statistics();
    serve_files((gyre_http_files_options){.compress = true});
    SHELL("for i in $(seq 8); do seq 20000 >www/$i.js; done");
    size_t before = mallinfo2().arena;
    for (int i = 1; i <= 8; i++) {
        char target[16];
        snprintf(target, sizeof target, "/%d.js", i);
        for (reply answer = {0}; !*header_of(&answer, "Content-Encoding");)
            answer = fetch(&site, target, "Accept-Encoding: br, gzip\r\n");
    }
    cr_assert_lt(mallinfo2().arena, before + (8 << 20), "Brotli's hash table alone has 8 MiB");
}

Test(budget, all_loops_share_one_copy_of_each_body)
{
    need_heap_statistics();
    make_files(200, 100000);
    start_workers((gyre_http_files_options){0});
    size_t before = heap_bytes();
    request_files(&workers[0].address, "HEAD", 0, 200);
    size_t one_loop = heap_bytes() - before;
    for (int i = 1; i < LOOPS; i++)
        request_files(&workers[i].address, "HEAD", 0, 200);
    cr_assert_geq(one_loop, 200 * 100000);
    cr_assert_lt(heap_bytes() - before, one_loop * 3 / 2);
    stop_workers();
}

Test(budget, all_loops_together_stay_within_the_memory_limit)
{
    need_heap_statistics();
    make_files(LOOPS * 200, 100000);
    start_workers((gyre_http_files_options){.cache_bytes = 16 << 20});
    size_t before = heap_bytes();
    for (int i = 0; i < LOOPS; i++)
        request_files(&workers[i].address, "HEAD", 200 * i, 200 * (i + 1));
    cr_assert_gt(heap_bytes() - before, 8 << 20);
    cr_assert_lt(heap_bytes() - before, (16 + LOOPS * 3) << 20, "each loop also takes a block of I/O buffers");
    stop_workers();
}

static long count_open(const char *pattern)
{
    return strtol(run_shell("ls -l /proc/%d/fd | grep -c 'www/%s$'", getpid(), pattern).output, NULL, 10);
}

Test(budget, a_busy_loop_takes_open_files_from_an_idle_one_within_one_limit)
{
    make_files(8, 1 << 20);
    start_workers((gyre_http_files_options){.cache_open_files = 4});
    request_files(&workers[0].address, "HEAD", 0, 4);
    IS(count_open("[0-3]"), 4);
    for (int round = 0; round < 500; round++)
        request_files(&workers[1].address, "HEAD", 4, 8);
    for (int tries = 0; tries < 100 && count_open("[0-7]") > 4; tries++)
        run_for(20 * GYRE_MILLISECOND);
    IS(count_open("[0-3]"), 0);
    IS(count_open("[4-7]"), 4);
    stop_workers();
}

/*
 * Runs `client`, with the site's address in $URL, against gyre-serve in 64 MiB. The new group is a child of this
 * process's own, so it only lowers the limit.
 */
static void expect_in_small_group(const char *client, const char *output)
{
    if (heap_bytes() == 0)
        cr_skip_test("the sanitizer's own memory would not fit");
    transcript made = run_shell("g=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/gyre-%d && "
                                "mkdir $g $g/inner && echo 64M >$g/memory.limit_in_bytes && printf %%s $g",
                                getpid());
    if (made.status != 0)
        cr_skip_test("no memory cgroup of version 1 can be made here");
    char command[1024];
    snprintf(command, sizeof command, "echo $$ >%.400s/inner/cgroup.procs && exec %s www --port 0 --threads 2",
             made.output, TOOL("gyre-serve"));
    program child = start_server(ARGS("sh", "-c", command));
    transcript fetched = run_shell("URL=http://127.0.0.1:%d && %s", gyre_address_port(&child.address), client);
    int status = stop_program(&child, SIGTERM);
    SHELL("rmdir %s/inner %s", made.output, made.output);
    SAME(fetched.output, output);
    OK(status);
}

Test(budget, the_default_cache_fits_in_a_small_control_group)
{
    make_files(1000, 100000);
    expect_in_small_group("curl -sf $URL'/[0-999]' | wc -c", "100000000\n");
}

static void expect_many_streams_to_fit(int file_count, off_t file_bytes)
{
    make_files(file_count, file_bytes);
    expect_in_small_group("h2load -c16 -m100 -n1600 $(ls www | sed s,^,$URL/,) | grep -o '[0-9]* succeeded'",
                          "1600 succeeded\n");
}

Test(budget, many_http2_streams_of_uncached_files_fit_in_a_small_control_group)
{
    expect_many_streams_to_fit(100, 60000);
}

Test(budget, many_http2_streams_of_one_open_file_fit_in_a_small_control_group)
{
    expect_many_streams_to_fit(1, 300000);
}

Test(budget, accepted_clients_are_served_when_clients_outnumber_descriptors)
{
    enum {
        CLIENTS = 300,
        SERVED = 150
    };
    make_files(SERVED, 100);
    program child =
        start_server(ARGS("sh", "-c", "ulimit -n 256 && exec " TOOL("gyre-serve") " www --port 0 --threads 1"));
    gyre_stream *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = dial(&child.address);
    for (int i = 0; i < SERVED; i++)
        say(clients[i], GET("/%d") "\r\n", i);
    for (int i = 0; i < SERVED; i++)
        IS(hear(clients[i]).status, 200);
    for (int i = 0; i < CLIENTS; i++)
        OK(gyre_stream_abort(clients[i]) | gyre_stream_close(clients[i], NULL, NULL));
    OK(stop_program(&child, SIGTERM));
}

Test(budget, a_request_waits_for_the_descriptor_of_a_slow_download)
{
    serve_files((gyre_http_files_options){.no_cache = true});
    SHELL("truncate -s 32M www/large");
    gyre_stream *slow = new_client(), *waiting = new_client();
    say(waiting, GET("/none") "\r\n");
    IS(hear(waiting).status, 404);
    say(slow, GET("/large") "\r\n");
    IS(hear_head(slow).status, 200);
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    say(waiting, GET("/f") "\r\n");
    run_for(2300 * GYRE_MILLISECOND);
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    GIVES(hear(waiting), 200, "0123456789");
    OK(gyre_stream_abort(slow));
}

Test(budget, files_and_listings_wait_for_a_descriptor)
{
    static const char *const targets[] = {"/f", "/", "/link"};
    serve_files((gyre_http_files_options){.list = true});
    OK(symlink("f", "www/link"));
    gyre_stream *client = new_client();
    say(client, GET("/none") "\r\n");
    IS(hear(client).status, 404);
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    for (size_t i = 0; i < sizeof targets / sizeof targets[0]; i++) {
        OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
        say(client, GET("%s") "\r\n", targets[i]);
        for (int turn = 0; turn < 20; turn++)
            gyre_loop_run_once(loop, 0);
        OK(setrlimit(RLIMIT_NOFILE, &limit));
        IS(hear(client).status, 200);
    }
}
