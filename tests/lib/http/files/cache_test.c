/* The cache saves work, keeps within its bounds, and is never seen in an answer. */
#include "support/site.h"

#include "support/child.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

SITE_SUITE(cache);

#define DEFAULTS ((gyre_http_files_options){0})

static gyre_stream *client;

static reply get(const char *target)
{
    client = client ? client : new_client();
    say(client, GET("%s") "Accept-Encoding: gzip\r\n\r\n", target);
    return hear(client);
}

static void expect_twice(const char *target, const char *body)
{
    for (int i = 0; i < 2; i++)
        GIVES(get(target), body ? 200 : 404, body ? body : "404 Not Found\n");
}

/* Counts how often the file of `target` is opened during 200 requests for it, beyond the check of each second. */
static int count_opens(const char *target)
{
    char path[64];
    snprintf(path, sizeof path, "www%s", target);
    int fd = inotify_init1(IN_NONBLOCK);
    IS(inotify_add_watch(fd, path, IN_OPEN) > 0, true);
    int opens = 0;
    time_t start = time(NULL);
    for (int i = 0; i < 200; i++) {
        IS(get(target).status, 200);
        struct inotify_event event;
        opens += read(fd, &event, sizeof event) > 0;
    }
    OK(close(fd));
    return opens - (int)(time(NULL) - start);
}

Test(cache, a_file_in_demand_is_opened_once_and_without_the_cache_every_time)
{
    serve_files(DEFAULTS);
    write_pattern_file("www/d/large", 300 << 10);
    cr_assert_leq(count_opens("/f"), 1);
    cr_assert_leq(count_opens("/d/large"), 1);
    OK(gyre_http_files_close(files, NULL, NULL));
    OK(gyre_http_server_close(server, NULL, NULL));
    serve_folder("www", (gyre_http_files_options){.no_cache = true});
    client = NULL;
    cr_assert_geq(count_opens("/f"), 100);
}

/* Each step changes what /a/b/f names, in another way. */
static void expect_every_change_to_show(void)
{
    static const char *const steps[][2] = {
        {"mkdir -p a/b && printf 1 >a/b/f", "1"},
        {"printf 2 >a/b/f", "2"},
        {"printf 3 >new && mv new a/b/f", "3"},
        {"ln a/b/f ../../hard", "3"},
        {"printf 4 >../../hard", "4"},
        {"rm a/b/f", NULL},
        {"printf 5 >a/b/f", "5"},
        {"mv a/b a/old && mkdir a/b && printf 6 >a/b/f", "6"},
        {"mv a z", NULL},
        {"ln -s z a", "6"},
        {"mv z/b z/new && mv z/old z/b", "5"},
        {"mkdir -p y/b && printf 7 >y/b/f && ln -sfn y a", "7"},
        {"rm a && mv y a && mv a/b/f z/target && ln -s ../../z/target a/b/f", "7"},
        {"mv z x && mkdir z && printf 8 >z/target", "8"},
        {"rm a/b/f && printf 9 >a/b/f", "9"},
        {"cd .. && mv v1 old && mkdir -p v1/a/b && printf a >v1/a/b/f", "a"},
        {"cd .. && rm -r v1 && mkdir -p v1/a/b && printf b >v1/a/b/f", "b"},
        {"cd .. && mkdir -p v2/a/b && printf c >v2/a/b/f && ln -s v2 next && mv -T next current", "c"},
        {"cd ../.. && mv app was && mkdir -p app/current/a/b && printf d >app/current/a/b/f", "d"},
        {"cd .. && rm -r current", NULL},
        {"mkdir -p app/current/a/b && printf e >app/current/a/b/f", "e"},
    };
    SHELL("mkdir -p app/v1 && ln -s v1 app/current");
    serve_folder("app/current", DEFAULTS);
    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
        SHELL("cd -P app/current; %s", steps[i][0]);
        expect_twice("/a/b/f", steps[i][1]);
    }
}

Test(cache, every_kind_of_change_shows_in_the_next_answer)
{
    expect_every_change_to_show();
}

Test(cache, without_watches_every_change_still_shows)
{
    refuse_system_call(SYS_inotify_add_watch, ENOSPC);
    expect_every_change_to_show();
}

Test(cache, without_inotify_every_change_still_shows)
{
    refuse_system_call(SYS_inotify_init1, EMFILE);
    expect_every_change_to_show();
}

/* The loop does not run between a change and the request, so it learns of both in one batch. */
Test(cache, a_change_just_before_a_request_is_never_missed)
{
    ONLY_IN_HTTP1("text to write to the socket");
    serve_files(DEFAULTS);
    client = new_client();
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        char text[16];
        snprintf(text, sizeof text, "%010d", round);
        /* Another client's request puts a load under way, at any of its steps. */
        int other = connect_plainly(&site);
        dprintf(other, GET("/f") "\r\n");
        for (uint64_t turns = random_below(&seed, 6); turns > 0; turns--)
            gyre_loop_run_once(loop, 0);
        write_text_file(round % 2 ? "www/f" : "www/new", text);
        rename("www/new", "www/f");
        dprintf(gyre_stream_fd(client), GET("/f") "\r\n");
        GIVES(hear(client), 200, text);
        OK(close(other));
        if (round % 3 == 0)
            OK(utimensat(AT_FDCWD, "www/f", NULL, 0));
    }
}

static char *map_file(const char *path)
{
    int fd = open(path, O_RDWR);
    char *mapped = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
    OK(close(fd));
    return mapped;
}

Test(cache, a_change_that_inotify_does_not_report_shows_within_a_second)
{
    serve_files(DEFAULTS);
    SHELL("touch -d yesterday www/f");
    expect_twice("/f", "0123456789");
    char *mapped = map_file("www/f");
    mapped[0] = 'x';
    OK(msync(mapped, 1, MS_SYNC));
    run_for(1050 * GYRE_MILLISECOND);
    expect_twice("/f", "x123456789");
    OK(munmap(mapped, 1));
}

Test(cache, a_tag_is_the_same_from_any_cache_and_differs_after_a_change_that_keeps_size_and_time)
{
    serve_files(DEFAULTS);
    OK(symlink("f", "www/link"));
    reply cached = get("/f");
    reply uncached = get("/link");
    SAME(header_of(&cached, "ETag"), header_of(&uncached, "ETag"));
    run_for(20 * GYRE_MILLISECOND);
    SHELL("touch -r www/f time && printf abcdefghij >www/f && touch -r time www/f");
    IS(fetch(&site, "/f", "If-None-Match: %s\r\n", header_of(&cached, "ETag")).status, 200);
}

Test(cache, memory_and_descriptors_stay_within_their_limits_and_a_new_favourite_gets_in)
{
    serve_files((gyre_http_files_options){.cache_bytes = 256 << 10, .cache_open_files = 4});
    char path[32];
    for (int i = 0; i < 200; i++) {
        snprintf(path, sizeof path, "www/d/%d", i);
        write_pattern_file(path, i % 4 ? 100 * i : 200000 + i);
    }
    expect_twice("/f", "0123456789");
    int descriptors = count_descriptors();
    uint64_t seed = 4;
    for (int round = 0; round < 3000; round++) {
        int i = (int)random_below(&seed, 200);
        snprintf(path, sizeof path, "/d/%d", i);
        IS(get(path).size, i % 4 ? 100 * i : 200000 + i);
    }
    /* The client shares this loop, and goes back to small receive buffers only after some small answers. */
    for (int i = 0; i < 8; i++)
        IS(get("/f").status, 200);
    run_for(10 * GYRE_MILLISECOND);
    cr_assert_leq(stats().buffer_bytes, (256 + 80) << 10);
    cr_assert_leq(count_descriptors() - descriptors, 4 + 2, "four files and a pipe");
    write_text_file("www/favourite", "x");
    for (int i = 0; i < 2000; i++)
        IS(get("/favourite").status, 200);
    cr_assert_leq(count_opens("/favourite"), 1);
    cr_assert_leq(stats().buffer_bytes, (256 + 80) << 10);
}

/* @return The limit to restore. */
static struct rlimit forbid_descriptors(void)
{
    run_for(10 * GYRE_MILLISECOND);
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    return limit;
}

Test(cache, running_out_of_descriptors_is_503_and_is_not_remembered)
{
    serve_files(DEFAULTS);
    write_text_file("www/g", "g");
    expect_twice("/f", "0123456789");
    struct rlimit limit = forbid_descriptors();
    int status = get("/g").status;
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    IS(status, 503);
    expect_twice("/g", "g");
}

Test(cache, with_no_descriptor_left_cached_files_are_served_until_they_change)
{
    serve_files(DEFAULTS);
    expect_twice("/f", "0123456789");
    struct rlimit limit = forbid_descriptors();
    run_for(1050 * GYRE_MILLISECOND);
    expect_twice("/f", "0123456789");
    OK(truncate("www/f", 1));
    IS(get("/f").status, 503);
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    expect_twice("/f", "0");
}

Test(cache, gives_up_its_open_files_before_it_refuses_a_request)
{
    serve_files(DEFAULTS);
    write_pattern_file("www/large", 1 << 20);
    client = new_client();
    say(client, "HEAD /large HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(client).status, 200);
    struct rlimit limit = forbid_descriptors();
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}));
    int copies[64];
    size_t count = 0;
    while ((copies[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    reply answer = get("/f");
    while (count > 0)
        OK(close(copies[--count]));
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    GIVES(answer, 200, "0123456789");
}

Test(cache, a_deleted_file_is_closed_without_a_request)
{
    serve_files(DEFAULTS);
    expect_twice("/f", "0123456789");
    run_for(10 * GYRE_MILLISECOND);
    write_pattern_file("www/large", 1 << 20);
    int descriptors = count_descriptors();
    say(client, "HEAD /large HTTP/1.1\r\nHost: a\r\n\r\n");
    IS(hear_head(client).status, 200);
    RUN_UNTIL(count_descriptors() == descriptors + 1);
    OK(unlink("www/large"));
    RUN_UNTIL(count_descriptors() == descriptors);
}

/* Removing a watch is a system call, and each watch is a handle. */
Test(cache, a_large_tree_is_dropped_at_once_and_freed_over_many_turns)
{
    enum {
        NAMES = 2000
    };
    serve_files(DEFAULTS);
    SHELL("cd www/d && seq %d | xargs touch", NAMES);
    for (int i = 1; i <= NAMES; i++) {
        char target[32];
        snprintf(target, sizeof target, "/d/%d", i);
        IS(get(target).status, 200);
    }
    uint64_t handles = stats().handles;
    cr_assert_gt(handles, NAMES);
    OK(rename("www/d", "www/moved"));
    say(client, "HEAD /d/1999 HTTP/1.1\r\nHost: a\r\n\r\n");
    int turns = 0;
    for (; stats().handles > 100; turns++)
        gyre_loop_run_once(loop, GYRE_MILLISECOND);
    cr_assert_gt(turns, 5);
    IS(hear_head(client).status, 404);
}

Test(cache, serving_from_a_local_disk_starts_no_thread)
{
    serve_files(DEFAULTS);
    write_pattern_file("www/d/large.txt", 1 << 20);
    for (int round = 0; round < 2; round++) {
        expect_twice("/f", "0123456789");
        expect_twice("/none", NULL);
        IS(get("/d/large.txt").size, 1 << 20);
        SHELL("cp www/d/large.txt new && mv new www/d/large.txt");
    }
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    IS(pool.threads + stats().stand_in_starts, 0);
}

Test(cache, closing_the_handler_waits_for_its_requests)
{
    SHELL("mkdir www && printf x >www/f");
    OK(gyre_http_files_create(loop, "www", NULL, &files));
    serve((gyre_http_server_options){0});
    client = new_client();
    say(client, GET("/f") "\r\n");
    gyre_http_request *request = next_request();
    OK(gyre_http_add_header(request, "Content-Type", "mine/own"));
    gyre_http_files_serve(files, request);
    outcome closed = {0};
    OK(gyre_http_files_close(files, record, &closed));
    files = NULL;
    reply answer = hear(client);
    GIVES(answer, 200, "x");
    cr_assert_null(strstr(answer.head, "octet-stream"));
    OK(wait_for(&closed).status);
}

Test(cache, a_slow_reader_of_an_uncached_file_holds_one_chunk)
{
    enum {
        READERS = 50,
        CHUNK_BYTES = 64 << 10 /* The buffer that 63 KiB take. */
    };
    static const char request[] = GET("/large") "\r\n";
    OK(setenv("GYRE_DISABLE", "splice", 1)); /* What is spliced takes no buffer at all. */
    use_loop((gyre_loop_options){0});
    serve_files((gyre_http_files_options){.no_cache = true});
    write_pattern_file("www/large", 16 << 20);
    int readers[READERS];
    for (int i = 0; i < READERS; i++) {
        readers[i] = connect_plainly(&site);
        IS(write(readers[i], request, strlen(request)), strlen(request));
        RUN_UNTIL(recv(readers[i], (char[1024]){0}, 1024, MSG_PEEK | MSG_DONTWAIT) == 1024);
    }
    for (uint64_t last = 0; last != stats().submissions; run_for(50 * GYRE_MILLISECOND))
        last = stats().submissions;
    cr_assert_lt(stats().buffer_bytes, READERS * CHUNK_BYTES * 3 / 2);
    for (int i = 0; i < READERS; i++)
        close(readers[i]);
}
