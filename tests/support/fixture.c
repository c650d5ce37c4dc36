#include "support/fixture.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

gyre_loop *loop;

static char folder[] = "/tmp/gyre-test-XXXXXX";
static int descriptors_before;

void expect_value(long long actual, long long expected, const char *call, const char *file, int line)
{
    if (actual != expected)
        cr_assert_fail("%s:%d: %s gave %lld (%s), not %lld", file, line, call, actual,
                       actual < 0 ? strerror((int)-actual) : "no error", expected);
}

int count_descriptors(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    cr_assert_not_null(descriptors);
    int count = 0;
    while (readdir(descriptors))
        count++;
    closedir(descriptors);
    return count;
}

gyre_stats stats(void)
{
    gyre_stats now;
    OK(gyre_loop_read_stats(loop, &now));
    return now;
}

void fixture_begin(void)
{
    cr_assert_not_null(mkdtemp(folder));
    OK(chdir(folder));
    descriptors_before = count_descriptors();
    OK(gyre_loop_create(NULL, &loop));
}

/* A crash after the body of a test is what criterion is sure to turn into a failing exit status. */
static void expect_none(const char *what, long long count)
{
    if (count == 0)
        return;
    fprintf(stderr, "%s::%s left %lld %s\n", criterion_current_suite->name, criterion_current_test->name, count, what);
    abort();
}

static void end_loop(void)
{
    if (!loop)
        return;
    expect_none("as the loop's status", gyre_loop_run(loop));
    gyre_stats left = stats();
    expect_none("handles", (long long)left.handles);
    expect_none("operations", (long long)left.operations);
    expect_none("requests", (long long)left.requests);
    expect_none("bytes of buffers", (long long)left.buffer_bytes);
    expect_none("allocations", (long long)left.allocations);
    expect_none("as the loop's status", gyre_loop_destroy(loop));
    loop = NULL;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    return remove(path);
}

void fixture_end(void)
{
    end_loop();
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    /* A thread that has just rung the loop's bell holds its mailbox for a moment longer. */
    for (int i = 0; i < 5000 && count_descriptors() > descriptors_before; i++)
        usleep(1000);
    expect_none("descriptors", count_descriptors() - descriptors_before);
}

void use_loop(gyre_loop_options options)
{
    end_loop();
    OK(gyre_loop_create(&options, &loop));
}

void record(void *arg, const gyre_result *result)
{
    outcome *self = arg;
    self->calls++;
    self->result = *result;
}

void run_a_little(void)
{
    OK(gyre_loop_ref(loop));
    IS(gyre_loop_run_once(loop, GYRE_MILLISECOND), 1);
    OK(gyre_loop_unref(loop));
}

void run_for(uint64_t duration_ns)
{
    uint64_t end_ns = gyre_now_ns() + duration_ns;
    RUN_UNTIL(gyre_now_ns() >= end_ns);
}

/* The turn has no timeout, so a loop that sleeps on work that is ready hangs the test. */
gyre_result wait_for(outcome *pending)
{
    while (pending->calls == 0) {
        int alive = gyre_loop_run_once(loop, UINT64_MAX);
        if (alive <= 0 && pending->calls == 0)
            cr_assert_fail("the loop ended with %d before the callback came", alive);
    }
    IS(pending->calls--, 1);
    return pending->result;
}

gyre_cancel *new_token(void)
{
    gyre_cancel *token = NULL;
    OK(gyre_cancel_create(loop, NULL, &token));
    return token;
}

gyre_cancel *deadline_in(uint64_t timeout_ns)
{
    gyre_cancel *token = new_token();
    OK(gyre_cancel_after(token, timeout_ns));
    return token;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (*seed >> 24) % bound;
}

static unsigned char pattern_at(uint64_t offset)
{
    return (unsigned char)(offset + (offset >> 8) * 7 + (offset >> 16) * 13 + (offset >> 24));
}

void fill_pattern(void *data, size_t size, uint64_t offset)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)data)[i] = pattern_at(offset + i);
}

void expect_pattern(const void *data, size_t size, uint64_t offset)
{
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)data)[i] != pattern_at(offset + i))
            cr_assert_fail("the byte at offset %llu is wrong", (unsigned long long)(offset + i));
}

static void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    cr_assert_not_null(file, "cannot create %s", path);
    IS(fwrite(data, 1, size, file), size);
    OK(fclose(file));
}

void write_text_file(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

void write_pattern_file(const char *path, size_t size)
{
    void *data = malloc(size + 1);
    fill_pattern(data, size, 0);
    write_file(path, data, size);
    free(data);
}

gyre_promise *settled(gyre_promise *promise)
{
    RUN_UNTIL(gyre_promise_status(promise) != GYRE_PROMISE_PENDING);
    return promise;
}

void lose_race(gyre_promise *loser)
{
    gyre_promise *pair[] = {gyre_promise_of(loop, (gyre_result){0}), settled(loser)};
    size_t winner = 1;
    OK(RUN(gyre_promise_wait, gyre_promise_race(loop, pair, 2, &winner)).status);
    IS(winner, 0);
}
