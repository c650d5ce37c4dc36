/* The spin controller, against simulated peers and a simulated clock. */
#include "support/fixture.h"
#include "time/spin.h"

SUITE(spin);

enum {
    WAITS = 100000,
    WAKE_UP_NS = 30000
};

/** `gap_ns` runs from the loop's reply to the next request if the peer waits for replies, else between requests. */
typedef struct peer {
    uint64_t gap_ns;
    uint64_t wake_up_ns; /* What the loop's sleeping costs the peer, which is 0 unless it waits for replies. */
    unsigned jitter_percent;
} peer;

static gyre__spin spin;
static uint64_t now_ns = GYRE_SECOND, work, seed = 1;

static uint64_t read_clock(void)
{
    return now_ns;
}

static bool decide_after(uint64_t delay_ns)
{
    now_ns += delay_ns;
    return gyre__spin_decide_by(&spin, work++, read_clock);
}

/* @return The share of the waits that spun, in percent. */
static unsigned serve(peer client)
{
    unsigned spins = 0;
    for (int i = 0; i < WAITS; i++) {
        bool spun = decide_after(0);
        uint64_t gap_ns = client.gap_ns + client.gap_ns * random_below(&seed, client.jitter_percent + 1) / 100;
        bool slept = !spun || gap_ns > GYRE__SPIN_LIMIT_NS;
        spin.misses += spun && slept;
        spins += spun;
        now_ns += gap_ns + (slept ? client.wake_up_ns : 0);
    }
    return spins * 100 / WAITS;
}

Test(spin, it_spins_for_a_quick_peer_that_waits_for_replies)
{
    cr_assert_geq(serve((peer){10000, WAKE_UP_NS, 100}), 97);
}

Test(spin, it_sleeps_under_steady_traffic_however_quick)
{
    cr_assert_lt(serve((peer){10000, 0, 100}), 2);
}

Test(spin, it_sleeps_when_requests_come_later_than_a_spin_lasts)
{
    cr_assert_lt(serve((peer){150000, WAKE_UP_NS, 0}), 1);
}

Test(spin, it_sleeps_when_spinning_gains_less_than_a_quarter)
{
    cr_assert_lt(serve((peer){50000, 10000, 0}), 2);
}

Test(spin, a_quiet_loop_does_not_even_try)
{
    for (int i = 0; i < WAITS; i++)
        cr_assert_not(decide_after(GYRE_MILLISECOND));
}

Test(spin, it_stops_within_eight_waits_once_the_peer_goes_quiet)
{
    serve((peer){10000, WAKE_UP_NS, 0});
    cr_assert(spin.spinning);
    while (spin.in_trial || spin.waits != 1)
        decide_after(10000 + (spin.in_trial ? WAKE_UP_NS : 0));
    for (int i = 0; i < 8; i++)
        spin.misses += decide_after(GYRE_MILLISECOND);
    cr_assert_not(decide_after(GYRE_MILLISECOND));
}

Test(spin, it_follows_the_traffic_as_that_changes)
{
    for (int i = 0; i < 2; i++) {
        cr_assert_geq(serve((peer){10000, WAKE_UP_NS, 50}), 80);
        cr_assert_lt(serve((peer){10000, 0, 50}), 20);
    }
}

Test(spin, never_spin_is_obeyed)
{
    spin.never = true;
    IS(serve((peer){10000, WAKE_UP_NS, 0}), 0);
}
