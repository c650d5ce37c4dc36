#include "loop/spin.h"

#include "base/util.h"

#include <gyre/timer.h>

enum {
    ROUND_WAITS = 64,
    ROUND_MISSES = 8,
    /* Rates are noisy, so one trial does not decide. */
    UPSETS_TO_SWITCH = 3,
    MAX_REST_ROUNDS = 256,
    /* Beside waits this long, the time to wake up is too small to be worth winning. */
    QUIET_WAIT_NS = 2 * GYRE__SPIN_LIMIT_NS,
};

static const double worthwhile_gain = 1.25;

static void switch_ways(gyre__spin *spin)
{
    spin->spinning = !spin->spinning;
    spin->upsets = 0;
    spin->rest = spin->rest_left = 4;
}

static void judge_trial(gyre__spin *spin, double rate)
{
    double spinning_rate = spin->spinning ? spin->usual_rate : rate;
    double sleeping_rate = spin->spinning ? rate : spin->usual_rate;
    bool spinning_pays = spin->misses < ROUND_MISSES && spinning_rate > sleeping_rate * worthwhile_gain;
    spin->on_trial = false;
    if (spinning_pays == spin->spinning) {
        spin->upsets = 0;
        spin->rest = spin->rest_left = (unsigned)gyre__min(2 * spin->rest + 1, MAX_REST_ROUNDS);
    } else if (++spin->upsets == UPSETS_TO_SWITCH) {
        switch_ways(spin);
    }
}

static void end_round(gyre__spin *spin, uint64_t work)
{
    uint64_t now_ns = gyre_now_ns();
    uint64_t round_ns = now_ns - spin->round_start_ns + 1;
    double rate = (double)(work - spin->round_start_work) / (double)round_ns;
    if (spin->on_trial) {
        judge_trial(spin, rate);
    } else if (spin->misses >= ROUND_MISSES) {
        switch_ways(spin);
    } else if (spin->rest_left > 0) {
        spin->rest_left--;
    } else if (round_ns < (uint64_t)ROUND_WAITS * QUIET_WAIT_NS) {
        spin->usual_rate = rate;
        spin->on_trial = true;
    }
    spin->waits = spin->misses = 0;
    spin->round_start_ns = now_ns;
    spin->round_start_work = work;
}

bool gyre__spin_decide(gyre__spin *spin, uint64_t work)
{
    if (spin->never)
        return false;
    if (++spin->waits > ROUND_WAITS || spin->misses >= ROUND_MISSES)
        end_round(spin, work);
    return spin->spinning != spin->on_trial;
}
