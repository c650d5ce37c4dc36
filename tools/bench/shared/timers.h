/* The timer workload, for any library: shape.count timers stay live while batches of them start, restart or fire. */
#ifndef GYRE_BENCH_TIMERS_H
#define GYRE_BENCH_TIMERS_H

#include <stdint.h>

typedef struct timer_calls {
    void (*start)(uint64_t index, uint64_t delay_ms);
    void (*stop)(uint64_t index);
    void (*run_once)(void);
} timer_calls;

void timers_set_up(timer_calls library);
void timers_run_slice(void);

/** Every timer's callback calls this. */
void timers_count_firing(void);

#endif
