/*
 * The timing wheel, exact to the nanosecond.
 *
 * A deadline is read as digits of six bits. A timer sits at the level of the highest digit in which it differs from the
 * wheel's base, in the slot for its own digit there. When the earliest slot falls due the base moves into it, and its
 * timers spread over the levels below. So starting and stopping take constant time, timers leave in order of deadline,
 * and those with equal deadlines always share a slot and keep their order.
 */
#ifndef GYRE_TIME_WHEEL_H
#define GYRE_TIME_WHEEL_H

#include "base/list.h"

#include <gyre/result.h>

enum {
    GYRE__WHEEL_DIGIT_BITS = 6,
    GYRE__WHEEL_DIGITS = 64,
    GYRE__WHEEL_LEVELS = 11
};

/** Zeroed, it is stopped. It never keeps the loop running by itself. */
typedef struct gyre__timer gyre__timer;
typedef void gyre__timer_fn(gyre_loop *loop, gyre__timer *timer);
struct gyre__timer {
    gyre__link link;
    uint64_t deadline_ns;
    union {
        gyre__timer_fn *fire;
        intptr_t inverted_fn; /* Negative, in a user's timer, which has no room for `fire`. See loop/timer.c. */
    };
};

typedef struct gyre__wheel_slot {
    gyre__list timers;
    uint64_t earliest_ns; /* The earliest deadline put in this slot since it was last empty. */
} gyre__wheel_slot;

typedef struct gyre__wheel {
    uint64_t base_ns;
    uint64_t floor_ns; /* Just past the last expiry. Earlier deadlines are raised to it, and fire in the next one. */
    unsigned levels_used;
    uint64_t slots_used[GYRE__WHEEL_LEVELS];
    gyre__wheel_slot slots[GYRE__WHEEL_LEVELS * GYRE__WHEEL_DIGITS];
} gyre__wheel;

void gyre__wheel_init(gyre__wheel *wheel);

/** Starts a timer, or moves one that is started. */
void gyre__wheel_insert(gyre__wheel *wheel, gyre__timer *timer, uint64_t deadline_ns);
void gyre__wheel_remove(gyre__wheel *wheel, gyre__timer *timer);

/** Removes and returns the earliest timer if it is due at `now_ns`. */
gyre__timer *gyre__wheel_expire(gyre__wheel *wheel, uint64_t now_ns);

/** @return A time no later than the earliest deadline, in a wheel that is not empty. */
uint64_t gyre__wheel_next_ns(const gyre__wheel *wheel);

static inline bool gyre__wheel_empty(const gyre__wheel *wheel)
{
    return wheel->levels_used == 0;
}

#endif
