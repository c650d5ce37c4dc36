/* What every test starts with and ends with: a loop, a folder of its own, and a check that nothing has leaked. */
#ifndef GYRE_TESTS_FIXTURE_H
#define GYRE_TESTS_FIXTURE_H

#include <gyre.h>

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

/** Declares a suite whose tests each get `loop` and run in an empty temporary folder. */
#define SUITE(name) TestSuite(name, .init = fixture_begin, .fini = fixture_end, .timeout = 120)

/** Asserts that a call returns `expected`, and shows both values otherwise. */
#define IS(call, expected) expect_value((long long)(call), (long long)(expected), #call, __FILE__, __LINE__)
#define OK(call) IS(call, 0)

extern gyre_loop *loop;

void fixture_begin(void);

/** Runs `loop` dry, then fails the test if a handle, request, operation, buffer or descriptor is left. */
void fixture_end(void);

/** Replaces `loop`, which must hold nothing, with one that has these options. */
void use_loop(gyre_loop_options options);

void expect_value(long long actual, long long expected, const char *call, const char *file, int line);

gyre_stats stats(void);
int count_descriptors(void);

/** What an operation reported. Pass `record` and a zeroed outcome as its callback and argument. */
typedef struct outcome {
    int calls;
    gyre_result result;
} outcome;

void record(void *outcome, const gyre_result *result);

/** Runs `loop` until the operation has called back, exactly once. The outcome can then be used again. */
gyre_result wait_for(outcome *pending);

/** Starts an operation with no token, asserts that it started, and gives its result. */
#define RUN(operation, ...) RUN_WITH(NULL, operation, __VA_ARGS__)
#define RUN_WITH(cancel, operation, ...)                       \
    ({                                                         \
        outcome pending_ = {0};                                \
        OK(operation(__VA_ARGS__, cancel, record, &pending_)); \
        wait_for(&pending_);                                   \
    })

/** Runs `loop` until `condition` holds. */
#define RUN_UNTIL(condition) \
    while (!(condition))     \
    run_a_little()

void run_a_little(void);
void run_for(uint64_t duration_ns);

/** Waits until `loser` has settled, and then has it lose a race. */
void lose_race(gyre_promise *loser);

/** Runs the loop until `promise` has settled. @return `promise`. */
gyre_promise *settled(gyre_promise *promise);

/** A token that the test need not destroy. */
gyre_cancel *new_token(void);
gyre_cancel *deadline_in(uint64_t timeout_ns);

/** Seeded numbers: the same on every run. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

/** Bytes that depend on their offset, so that any loss, repeat or swap shows. */
void fill_pattern(void *data, size_t size, uint64_t offset);
void expect_pattern(const void *data, size_t size, uint64_t offset);

void write_text_file(const char *path, const char *text);
void write_pattern_file(const char *path, size_t size);

#endif
