/*
 * Shows a stall and its cure. A timer should beat every 10 ms while a long computation runs. Inside a callback, the
 * computation silences the timer, and the stall detector names it. On the pool, it disturbs nothing.
 */
#include <gyre.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BEAT_NS (10 * GYRE_MILLISECOND)
#define STALL_NS (200 * GYRE_MILLISECOND)
#define WORK_NS (600 * GYRE_MILLISECOND)

typedef struct demo {
    gyre_loop *loop;
    gyre_timer *heart;
    unsigned beats;
} demo;

static void check(int status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "blocked-loop: %s\n", status == -EAGAIN ? gyre_loop_explain(status) : strerror(-status));
    exit(1);
}

static bool is_prime(size_t number)
{
    for (size_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

/* Left to itself the compiler would merge this into its caller, and the backtrace would lack the name. */
__attribute__((noinline)) static gyre_result count_primes(void *data)
{
    (void)data;
    size_t primes = 0;
    uint64_t end_ns = gyre_now_ns() + WORK_NS;
    for (size_t number = 2; gyre_now_ns() < end_ns; number++)
        primes += is_prime(number);
    return (gyre_result){.count = primes};
}

static void on_beat(void *arg)
{
    demo *self = arg;
    self->beats++;
}

static void on_counted(void *arg, const gyre_result *result)
{
    demo *self = arg;
    check(result->status);
    printf("  %zu primes, and %u beats meanwhile\n", result->count, self->beats);
    gyre_timer_stop(self->heart);
}

static void count_on_the_loop(void *self)
{
    gyre_result result = count_primes(NULL);
    on_counted(self, &result);
}

static void count_on_the_pool(void *arg)
{
    demo *self = arg;
    check(gyre_pool_run(self->loop, count_primes, NULL, NULL, on_counted, self));
}

static void on_stall(void *arg, const gyre_stall *stall)
{
    (void)arg;
    printf("  the loop stalled for %.0f ms\n", (double)stall->duration_ns / GYRE_MILLISECOND);
    for (size_t i = 0; i < stall->frame_count; i++) {
        char name[128];
        printf("    in %s\n", gyre_code_name(stall->frames[i], name, sizeof name));
    }
}

/* This runs on the watchdog thread, so it would also report a callback that never returns. */
static void on_hang(void *arg, const gyre_stall *stall)
{
    (void)arg;
    printf("  a callback has not returned after %.0f ms\n", (double)stall->duration_ns / GYRE_MILLISECOND);
}

static void show(demo *self, const char *title, gyre_fn *count)
{
    puts(title);
    self->beats = 0;
    check(gyre_timer_start(self->heart, BEAT_NS, BEAT_NS));
    check(gyre_immediate(self->loop, count, self));
    check(gyre_loop_run(self->loop));
}

int main(void)
{
    demo self = {0};
    int status = gyre_loop_create(NULL, &self.loop);
    if (status < 0) {
        fprintf(stderr, "blocked-loop: %s\n", gyre_loop_explain(status));
        return 1;
    }
    check(gyre_timer_create(self.loop, on_beat, &self, &self.heart));
    check(gyre_loop_watch_stalls(self.loop, STALL_NS, on_stall, NULL));
    check(gyre_loop_watch_hangs(self.loop, STALL_NS, on_hang, NULL));
    show(&self, "On the loop:", count_on_the_loop);
    show(&self, "On the pool:", count_on_the_pool);
    check(gyre_loop_destroy(self.loop));
    return 0;
}
