#include "time/spin.h"

#include "base/util.h"

enum {
    ROUND_WAITS = 64,
    ROUND_MISSES = 8,
    /* Rates are noisy, so one trial does not decide. */
    LOSSES_TO_SWITCH = 3,
    MAX_TRIAL_INTERVAL = 256,
    /* When waits are this long, the time that waking up takes no longer matters. */
    QUIET_WAIT_NS = 2 * GYRE__SPIN_LIMIT_NS,
};

static const double worthwhile_gain = 1.25;

static void switch_mode(gyre__spin *spin)
{
    spin->spinning = !spin->spinning;
    spin->losses = 0;
    spin->interval = spin->until_trial = 4;
}

static void judge_trial(gyre__spin *spin, double rate)
{
    double spinning_rate = spin->spinning ? spin->usual_rate : rate;
    double sleeping_rate = spin->spinning ? rate : spin->usual_rate;
    bool spinning_pays = spin->misses < ROUND_MISSES && spinning_rate > sleeping_rate * worthwhile_gain;
    spin->in_trial = false;
    if (spinning_pays == spin->spinning) {
        spin->losses = 0;
        spin->interval = spin->until_trial = (unsigned)gyre__min(2 * spin->interval + 1, MAX_TRIAL_INTERVAL);
    } else if (++spin->losses == LOSSES_TO_SWITCH) {
        switch_mode(spin);
    }
}

static void end_round(gyre__spin *spin, uint64_t work, uint64_t now_ns)
{
    uint64_t round_ns = now_ns - spin->round_start_ns + 1;
    double rate = (double)(work - spin->round_start_work) / (double)round_ns;
    if (spin->in_trial) {
        judge_trial(spin, rate);
    } else if (spin->misses >= ROUND_MISSES) {
        switch_mode(spin);
    } else if (spin->until_trial > 0) {
        spin->until_trial--;
    } else if (round_ns < (uint64_t)ROUND_WAITS * QUIET_WAIT_NS) {
        spin->usual_rate = rate;
        spin->in_trial = true;
    }
    spin->waits = spin->misses = 0;
    spin->round_start_ns = now_ns;
    spin->round_start_work = work;
}

bool gyre__spin_decide_by(gyre__spin *spin, uint64_t work, uint64_t (*clock)(void))
{
    if (spin->never)
        return false;
    if (++spin->waits > ROUND_WAITS || spin->misses >= ROUND_MISSES)
        end_round(spin, work, clock());
    return spin->spinning != spin->in_trial;
}
