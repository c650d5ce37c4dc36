/* Files that the handler compresses on demand. */
#include "support/site.h"

#include <semaphore.h>

SITE_SUITE(compressed);

#define COMPRESS ((gyre_http_files_options){.compress = true})
#define GZIP "Accept-Encoding: gzip\r\n"

static reply fetch_once_compressed(const char *target, const char *coding)
{
    for (;;) {
        reply answer = fetch(&site, target, "Accept-Encoding: %s\r\n", coding);
        IS(answer.status, 200);
        SAME(header_of(&answer, "Vary"), "Accept-Encoding");
        if (strcmp(header_of(&answer, "Content-Encoding"), coding) == 0)
            return answer;
    }
}

static void expect_decodes_to(const reply *answer, const char *path)
{
    FILE *file = fopen("got", "w");
    IS(fwrite(answer->body, 1, answer->size, file), answer->size);
    OK(fclose(file));
    SHELL("%s -dc <got | cmp - %s", strcmp(header_of(answer, "Content-Encoding"), "br") == 0 ? "brotli" : "gzip", path);
}

static uint64_t jobs_done(void)
{
    gyre_pool_stats pool;
    OK(gyre_pool_read_stats(&pool));
    return pool.done;
}

Test(compressed, each_coding_decodes_to_the_file_and_has_its_own_tag)
{
    static const int line_counts[] = {200, 20000, 200000, 700000};
    serve_files(COMPRESS);
    for (size_t i = 0; i < sizeof line_counts / sizeof line_counts[0]; i++) {
        SHELL("seq %d >www/a.js", line_counts[i]);
        reply gzip = fetch_once_compressed("/a.js", "gzip");
        expect_decodes_to(&gzip, "www/a.js");
        reply brotli = fetch_once_compressed("/a.js", "br");
        expect_decodes_to(&brotli, "www/a.js");
        reply plain = fetch(&site, "/a.js", "");
        SAME(header_of(&plain, "Content-Encoding"), "");
        SAME(header_of(&gzip, "Content-Type"), header_of(&plain, "Content-Type"));
        cr_assert_str_neq(header_of(&gzip, "ETag"), header_of(&plain, "ETag"));
        cr_assert_str_neq(header_of(&gzip, "ETag"), header_of(&brotli, "ETag"));
        IS(fetch(&site, "/a.js", GZIP "If-None-Match: %s\r\n", header_of(&gzip, "ETag")).status, 304);
        IS(fetch(&site, "/a.js", GZIP "If-None-Match: %s\r\n", header_of(&plain, "ETag")).status, 304);
        IS(fetch(&site, "/a.js", "If-None-Match: %s\r\n", header_of(&gzip, "ETag")).status, 200);
    }
    IS(jobs_done(), 8);
}

static sem_t released;

static gyre_result occupy_pool(void *arg)
{
    (void)arg;
    return (gyre_result){.status = sem_wait(&released)};
}

Test(compressed, no_request_waits_and_a_change_during_compression_is_not_missed)
{
    OK(sem_init(&released, 0, 0) | gyre_pool_start(1));
    outcome occupied = {0};
    OK(gyre_pool_run(loop, occupy_pool, NULL, NULL, record, &occupied));
    serve_files(COMPRESS);
    for (int first = 1; first <= 2; first++) {
        SHELL("seq %d 999 >www/a.js", first);
        reply answer = fetch(&site, "/a.js", GZIP);
        IS(answer.body[0], '0' + first);
    }
    OK(sem_post(&released));
    OK(wait_for(&occupied).status);
    reply answer = fetch_once_compressed("/a.js", "gzip");
    expect_decodes_to(&answer, "www/a.js");
}

Test(compressed, a_range_is_of_the_uncompressed_file)
{
    serve_files(COMPRESS);
    SHELL("seq 999 >www/a.js");
    reply gzip = fetch_once_compressed("/a.js", "gzip");
    GIVES(fetch(&site, "/a.js", GZIP "Range: bytes=2-4\r\n"), 206, "2\n3");
    IS(fetch(&site, "/a.js", GZIP "Range: bytes=2-4\r\nIf-Range: %s\r\n", header_of(&gzip, "ETag")).status, 200);
}

/* Files are compressed in the order of their requests, so the last one shows that the others have had their turn. */
Test(compressed, what_would_gain_nothing_is_sent_as_it_is_and_tried_at_most_once)
{
    static const char *const targets[] = {"/tiny.js", "/a.png", "/noise.txt"};
    serve_files(COMPRESS);
    SHELL("cd www && seq 9 >tiny.js && seq 999 | tee a.png 0.js >1.js && head -c 9999 /dev/urandom >noise.txt");
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof targets / sizeof targets[0]; i++) {
            reply answer = fetch(&site, targets[i], GZIP);
            SAME(header_of(&answer, "Content-Encoding"), "");
        }
        fetch_once_compressed(round == 0 ? "/0.js" : "/1.js", "gzip");
    }
    IS(jobs_done(), 3);
}

Test(compressed, a_precompressed_file_comes_first)
{
    serve_files(COMPRESS);
    SHELL("seq 999 >www/a.js && gzip -k www/a.js");
    reply answer = fetch(&site, "/a.js", "Accept-Encoding: gzip, br\r\n");
    SAME(header_of(&answer, "Content-Encoding"), "gzip");
}

Test(compressed, compressed_files_are_evicted_and_made_again_within_a_small_budget)
{
    serve_files((gyre_http_files_options){.compress = true, .cache_bytes = 128 << 10});
    SHELL("cd www && for i in $(seq 40); do seq $i 800 >$i.js; done");
    for (int i = 0; i < 80; i++) {
        char path[32];
        snprintf(path, sizeof path, "www/%d.js", i % 40 + 1);
        reply answer = fetch_once_compressed(path + strlen("www"), "gzip");
        if (i % 10 == 0)
            expect_decodes_to(&answer, path);
    }
    cr_assert_gt(jobs_done(), 40);
}
