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

static reply fetch_once_compared(const char *target, const char *coding)
{
    for (;;) {
        reply answer = fetch_with(target, coding);
        if (strcmp(header_of(&answer, "Content-Encoding"), coding) == 0)
            return answer;
    }
}

/* Files are compared in the order of their requests, so a later one shows that the others have had their turn. */
static void wait_for_comparisons(void)
{
    SHELL("rm -f www/last* && echo last >www/last && gzip -k www/last");
    fetch_once_compared("/last", "gzip");
}

static void expect_coding(const char *target, const char *accepted, const char *coding)
{
    fetch_with(target, accepted);
    wait_for_comparisons();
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
        fetch_once_compared("/link/a", coding);
        fetch_once_compared("/a", coding);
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
        fetch_once_compared("/empty", codings[i].name);
        fetch_once_compared("/zeros", codings[i].name);
    }
}

Test(precompressed, decompression_stops_at_the_end_of_the_source)
{
    serve_files(DEFAULTS);
    SHELL("cd www && truncate -s 200K a && head -c 30M /dev/zero | gzip -1 >a.gz");
    expect_coding("/a", "gzip", "");
    IS(jobs_done(), 2);
}

Test(precompressed, a_pair_is_compared_once_even_without_the_cache)
{
    serve_files((gyre_http_files_options){.no_cache = true});
    SHELL("cd www && gzip -k f && echo a >a && cp f.gz a.gz");
    for (int i = 0; i < 3; i++) {
        fetch_with("/a", "gzip");
        fetch_once_compared("/f", "gzip");
    }
    IS(jobs_done(), 2);
}

static sem_t released;

static gyre_result occupy_pool(void *arg)
{
    (void)arg;
    return (gyre_result){.status = sem_wait(&released)};
}

Test(precompressed, no_request_waits_and_a_change_during_the_comparison_is_not_missed)
{
    OK(sem_init(&released, 0, 0) | gyre_pool_start(1));
    outcome occupied = {0};
    OK(gyre_pool_run(loop, occupy_pool, NULL, NULL, record, &occupied));
    serve_files(DEFAULTS);
    SHELL("gzip -k www/f");
    GIVES(fetch(&site, "/f", GZIP), 200, "0123456789");
    write_text_file("www/f", "9876543210");
    GIVES(fetch(&site, "/f", GZIP), 200, "9876543210");
    OK(sem_post(&released));
    OK(wait_for(&occupied).status);
    expect_coding("/f", "gzip", "");
}

Test(precompressed, closing_the_handler_ends_a_comparison)
{
    OK(sem_init(&released, 0, 0) | gyre_pool_start(1));
    outcome occupied = {0};
    OK(gyre_pool_run(loop, occupy_pool, NULL, NULL, record, &occupied));
    serve_files(DEFAULTS);
    SHELL("cd www && truncate -s 2M a && gzip -k a");
    fetch_with("/a", "gzip");
    OK(gyre_http_files_close(files, NULL, NULL));
    files = NULL;
    OK(sem_post(&released));
    OK(wait_for(&occupied).status);
    run_for(100 * GYRE_MILLISECOND);
    cr_assert_leq(jobs_done(), 2);
}

Test(precompressed, a_client_that_has_the_uncompressed_file_can_resume_and_revalidate_it)
{
    serve_files(DEFAULTS);
    SHELL("gzip -k www/f");
    reply plain = fetch(&site, "/f", GZIP);
    reply gzip = fetch_once_compared("/f", "gzip");
    GIVES(fetch(&site, "/f", GZIP "Range: bytes=7-\r\n"), 206, "789");
    GIVES(fetch(&site, "/f", GZIP "Range: bytes=7-\r\nIf-Range: %s\r\n", header_of(&gzip, "ETag")), 200, "0123456789");
    IS(fetch(&site, "/f", GZIP "If-None-Match: %s\r\n", header_of(&plain, "ETag")).status, 304);
    IS(fetch(&site, "/f", GZIP "If-None-Match: %s\r\n", header_of(&gzip, "ETag")).status, 304);
}
