/* NAME.br and NAME.gz are sent only if they decompress to NAME. */
#include "support/site.h"

#include <semaphore.h>

SITE_SUITE(precompressed);

#define DEFAULTS ((gyre_http_files_options){0})
#define GZIP "Accept-Encoding: gzip\r\n"

static const struct {
    const char *name, *suffix, *command;
} codings[] = {{"gzip", "gz", "gzip -1"}, {"br", "br", "brotli -q 1"}};

static reply fetch_with(const char *target, const char *accepted)
{
    reply answer = fetch(&site, target, "Accept-Encoding: %s\r\n", accepted);
    IS(answer.status, 200);
    return answer;
}

static void expect_coding(const char *target, const char *accepted, const char *coding)
{
    reply answer = fetch_with(target, accepted);
    SAME(header_of(&answer, "Content-Encoding"), coding);
}

static uint64_t jobs_done(void)
{
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    return pool.done;
}

Test(precompressed, the_coding_is_chosen_by_weight)
{
    serve_files(DEFAULTS);
    write_text_file("www/a.css", "plain");
    expect_coding("/a.css", "gzip, br", "");
    SHELL("gzip -k www/a.css");
    expect_coding("/a.css", "gzip, br", "gzip");
    SHELL("brotli www/a.css");
    expect_coding("/a.css", "GZIP, deflate, BR", "br");
    expect_coding("/a.css", "gzip;q=0.9, br ; q=0.5", "gzip");
    expect_coding("/a.css", "*, br;q=0", "gzip");
    expect_coding("/a.css", "gzip;q=0.000", "");
    expect_coding("/a.css", "gzip;q=0.5, identity", "");
    expect_coding("/a.css", "", "");
    reply answer = fetch_with("/a.css", "br");
    SAME(header_of(&answer, "Content-Type"), "text/css; charset=utf-8");
    OK(unlink("www/a.css.br"));
    expect_coding("/a.css", "gzip, br", "gzip");
    OK(unlink("www/a.css"));
    IS(fetch(&site, "/a.css", GZIP).status, 404);
}

/* The two releases have one size, and differ in their last byte. A symlink bypasses the cache. */
Test(precompressed, a_rollback_shows_in_every_coding_and_at_every_size)
{
    static const int sizes[] = {0, 100000, 5 << 20};
    serve_files(DEFAULTS);
    OK(symlink(".", "www/link"));
    for (size_t i = 0; i < 6; i++) {
        const char *coding = codings[i % 2].name;
        SHELL("head -c %d /dev/urandom | tee old >www/a && printf 1 >>old && printf 2 >>www/a && "
              "touch -d @1600000000 old && %s <www/a >www/a.%s",
              sizes[i / 2], codings[i % 2].command, codings[i % 2].suffix);
        expect_coding("/link/a", coding, coding);
        expect_coding("/a", coding, coding);
        SHELL("cp -p old www/a");
        expect_coding("/link/a", coding, "");
        expect_coding("/a", coding, "");
    }
}

Test(precompressed, only_the_content_counts)
{
    static const char *const wrong[] = {
        "(cat a; echo more) | $C",
        "head -c -1 a | $C",
        "$C <a | head -c -1",
        "$C <a; echo more",
        "head -c 5 a | $C; tail -c +6 a | $C",
        "cat a",
        "true",
    };
    serve_files(DEFAULTS);
    SHELL("seq 9999 >www/a");
    for (size_t i = 0; i < 2; i++) {
        for (size_t j = 0; j < sizeof wrong / sizeof wrong[0]; j++) {
            SHELL("cd www && C='%s' && (%s) >a.%s", codings[i].command, wrong[j], codings[i].suffix);
            expect_coding("/a", codings[i].name, "");
        }
        SHELL("cd www && %s <a >a.%s && touch -d @1 a.*", codings[i].command, codings[i].suffix);
        expect_coding("/a", codings[i].name, codings[i].name);
    }
}

Test(precompressed, empty_and_highly_compressed_files_match)
{
    serve_files(DEFAULTS);
    SHELL("cd www && touch empty && truncate -s 2M zeros && gzip -k empty zeros && brotli -q 4 empty zeros");
    for (size_t i = 0; i < 2; i++) {
        expect_coding("/empty", codings[i].name, codings[i].name);
        expect_coding("/zeros", codings[i].name, codings[i].name);
    }
}

Test(precompressed, decompression_stops_at_the_end_of_the_source)
{
    serve_files(DEFAULTS);
    SHELL("cd www && truncate -s 200K a && head -c 30M /dev/zero | gzip -1 >a.gz");
    expect_coding("/a", "gzip", "");
    IS(jobs_done(), 1);
}

Test(precompressed, a_pair_is_compared_once_even_without_the_cache)
{
    serve_files((gyre_http_files_options){.no_cache = true});
    SHELL("cd www && gzip -k f && echo a >a && cp f.gz a.gz");
    for (int i = 0; i < 3; i++) {
        fetch_with("/a", "gzip");
        expect_coding("/f", "gzip", "gzip");
    }
    IS(jobs_done(), 2);
}

static sem_t released;

static gyre_result occupy_pool(void *arg)
{
    (void)arg;
    return (gyre_result){.status = sem_wait(&released)};
}

static outcome occupied;

static void serve_with_a_busy_pool(gyre_http_files_options options)
{
    OK(sem_init(&released, 0, 0) | gyre_pool_start(1));
    OK(gyre_pool_run(loop, occupy_pool, NULL, NULL, record, &occupied));
    serve_files(options);
    SHELL("cd www && truncate -s 2M a b && truncate -s 20M large && gzip -1k f a b large");
}

static void release_pool(void)
{
    OK(sem_post(&released));
    OK(wait_for(&occupied).status);
}

/* Sends a request, and runs the loop until this many pieces wait for the pool. */
static gyre_stream *ask(gyre_stream *client, const char *target, uint64_t queued)
{
    say(client, GET("%s") GZIP "\r\n", target);
    gyre_pool_stats pool;
    do {
        run_for(20 * GYRE_MILLISECOND);
        OK(gyre_pool_read_stats(&pool));
    } while (pool.queued < queued);
    IS(pool.queued, queued);
    return client;
}

static reply expect_reply(gyre_stream *client, const char *coding)
{
    reply answer = hear(client);
    IS(answer.status, 200);
    SAME(header_of(&answer, "Content-Encoding"), coding);
    return answer;
}

Test(precompressed, requests_share_a_comparison_and_others_do_not_wait_for_it)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *first = ask(new_client(), "/f", 1), *second = ask(new_client(), "/f", 1);
    GIVES(fetch(&site, "/f", ""), 200, "0123456789");
    release_pool();
    expect_reply(first, "gzip");
    expect_reply(second, "gzip");
    IS(jobs_done(), 2);
}

Test(precompressed, only_large_files_of_similar_size_take_turns)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *clients[] = {ask(new_client(), "/large", 1), NULL, NULL, NULL};
    clients[1] = ask(new_client(), "/a", 2);
    clients[2] = ask(new_client(), "/b", 2);
    clients[3] = ask(new_client(), "/f", 3);
    release_pool();
    for (size_t i = 0; i < 4; i++)
        expect_reply(clients[i], "gzip");
}

Test(precompressed, turns_go_in_the_order_of_the_requests_and_skip_a_client_that_has_left)
{
    serve_with_a_busy_pool(DEFAULTS);
    SHELL("cd www && for i in $(seq 0 7); do cp a $i && cp a.gz $i.gz; done");
    gyre_stream *clients[7];
    for (int i = 0; i < 7; i++)
        clients[i] = ask(new_client(), (char[]){'/', "0123456"[i], 0}, 1);
    gyre_stream *leaving = ask(dial(&site), "/7", 1);
    OK(gyre_stream_abort(leaving));
    OK(gyre_stream_close(leaving, NULL, NULL));
    gyre_stream *last = ask(new_client(), "/a", 1);
    release_pool();
    expect_reply(last, "gzip");
    uint64_t jobs = jobs_done();
    for (int i = 0; i < 7; i++)
        expect_reply(clients[i], "gzip");
    IS(jobs_done(), jobs);
    expect_coding("/7", "gzip", "gzip");
    cr_assert_gt(jobs_done(), jobs);
}

Test(precompressed, a_comparison_outlasts_the_clients_that_leave)
{
    serve_with_a_busy_pool((gyre_http_files_options){.no_cache = true});
    for (int i = 0; i < 3; i++)
        OK(gyre_stream_close(ask(dial(&site), "/f", 1), NULL, NULL));
    gyre_stream *client = ask(new_client(), "/f", 1);
    release_pool();
    expect_reply(client, "gzip");
    IS(jobs_done(), 2);
}

Test(precompressed, a_file_that_is_overwritten_during_the_comparison_is_sent_whole)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *first = ask(new_client(), "/a", 1), *second = ask(new_client(), "/a", 1);
    write_text_file("www/a", "new");
    release_pool();
    SAME(expect_reply(first, "").body, "new");
    SAME(expect_reply(second, "").body, "new");
    expect_coding("/a", "gzip", "");
}

Test(precompressed, a_server_that_stops_sends_the_source)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *first = ask(new_client(), "/f", 1), *second = ask(new_client(), "/f", 1);
    OK(gyre_http_server_close(server, NULL, NULL));
    server = NULL;
    SAME(expect_reply(first, "").body, "0123456789");
    SAME(expect_reply(second, "").body, "0123456789");
    release_pool();
}

Test(precompressed, a_server_that_stops_does_not_wait_for_the_turn_of_another_server)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *first = ask(new_client(), "/a", 1);
    gyre_http_server *other = server;
    serve((gyre_http_server_options){.handler = gyre_http_files_serve, .arg = files});
    gyre_stream *second = ask(new_client(), "/b", 1);
    OK(gyre_http_server_close(server, NULL, NULL));
    server = other;
    IS(expect_reply(second, "").size, 2 << 20);
    release_pool();
    expect_reply(first, "gzip");
}

Test(precompressed, a_handler_that_is_closed_sends_the_source)
{
    serve_with_a_busy_pool(DEFAULTS);
    gyre_stream *first = ask(new_client(), "/a", 1), *second = ask(new_client(), "/b", 1);
    OK(gyre_http_files_close(files, NULL, NULL));
    files = NULL;
    release_pool();
    IS(expect_reply(first, "").size, 2 << 20);
    IS(expect_reply(second, "").size, 2 << 20);
    IS(jobs_done(), 2);
}

Test(precompressed, the_source_is_sent_while_the_pool_refuses_jobs)
{
    OK(setenv("GYRE_POOL_SIZE", "0", 1));
    serve_files(DEFAULTS);
    SHELL("gzip -k www/f");
    GIVES(fetch(&site, "/f", GZIP), 200, "0123456789");
    OK(gyre_pool_start(1));
    expect_coding("/f", "gzip", "gzip");
}

Test(precompressed, one_range_is_of_the_compressed_file_and_several_give_all_of_it)
{
    serve_files(DEFAULTS);
    SHELL("gzip -k www/f");
    GIVES(fetch(&site, "/f", GZIP "Range: bytes=0-1\r\n"), 206, "\x1f\x8b");
    reply whole = fetch(&site, "/f", GZIP "Range: bytes=0-0,2-2\r\n");
    IS(whole.status, 200);
    SAME(header_of(&whole, "Content-Encoding"), "gzip");
    SAME(header_of(&whole, "Accept-Ranges"), "bytes");
    GIVES(fetch(&site, "/f", GZIP "Range: bytes=0-1\r\nIf-Range: %s\r\n", header_of(&whole, "ETag")), 206, "\x1f\x8b");
    IS(fetch(&site, "/f", GZIP "If-None-Match: %s\r\n", header_of(&whole, "ETag")).status, 304);
    reply plain = fetch(&site, "/f", "");
    IS(fetch(&site, "/f", GZIP "If-None-Match: %s\r\n", header_of(&plain, "ETag")).status, 200);
}
