#include "time/wheel.h"

#include "base/util.h"

void gyre__wheel_init(gyre__wheel *wheel)
{
    for (size_t i = 0; i < GYRE__COUNT(wheel->slots); i++) {
        gyre__list_init(&wheel->slots[i].timers);
        wheel->slots[i].earliest_ns = UINT64_MAX;
    }
}

static void place(gyre__wheel *wheel, gyre__timer *timer)
{
    unsigned highest_bit = 63 - (unsigned)__builtin_clzll((timer->deadline_ns ^ wheel->base_ns) | 1);
    unsigned level = highest_bit / GYRE__WHEEL_DIGIT_BITS;
    unsigned digit = (timer->deadline_ns >> level * GYRE__WHEEL_DIGIT_BITS) % GYRE__WHEEL_DIGITS;
    gyre__wheel_slot *slot = &wheel->slots[level * GYRE__WHEEL_DIGITS + digit];
    gyre__list_push(&slot->timers, &timer->link);
    slot->earliest_ns = gyre__min(slot->earliest_ns, timer->deadline_ns);
    wheel->slots_used[level] |= UINT64_C(1) << digit;
    wheel->levels_used |= 1U << level;
}

static void mark_empty(gyre__wheel *wheel, gyre__wheel_slot *slot)
{
    size_t index = (size_t)(slot - wheel->slots);
    size_t level = index / GYRE__WHEEL_DIGITS;
    slot->earliest_ns = UINT64_MAX;
    wheel->slots_used[level] &= ~(UINT64_C(1) << index % GYRE__WHEEL_DIGITS);
    if (wheel->slots_used[level] == 0)
        wheel->levels_used &= ~(1U << level);
}

static size_t earliest_slot(const gyre__wheel *wheel)
{
    size_t level = (size_t)__builtin_ctz(wheel->levels_used);
    return level * GYRE__WHEEL_DIGITS + (size_t)__builtin_ctzll(wheel->slots_used[level]);
}

void gyre__wheel_remove(gyre__wheel *wheel, gyre__timer *timer)
{
    if (!gyre__linked(&timer->link))
        return;
    if (timer->link.next == timer->link.prev)
        mark_empty(wheel, GYRE__OWNER(timer->link.next, gyre__wheel_slot, timers));
    gyre__unlink(&timer->link);
}

void gyre__wheel_insert(gyre__wheel *wheel, gyre__timer *timer, uint64_t deadline_ns)
{
    gyre__wheel_remove(wheel, timer);
    timer->deadline_ns = gyre__max(deadline_ns, wheel->floor_ns);
    place(wheel, timer);
}

static void spread(gyre__wheel *wheel, gyre__wheel_slot *slot)
{
    gyre__list timers;
    gyre__list_init(&timers);
    gyre__list_append(&timers, &slot->timers);
    wheel->base_ns = slot->earliest_ns;
    mark_empty(wheel, slot);
    /* Each step may miss the cache, so a second walk from the back of the list prefetches half of the timers. */
    const gyre__link *prefetched = timers.prev;
    GYRE__EACH (link, &timers) {
        prefetched = prefetched && prefetched != link && prefetched->prev != link ? prefetched->prev : NULL;
        __builtin_prefetch(prefetched);
        place(wheel, GYRE__OWNER(link, gyre__timer, link));
    }
}

gyre__timer *gyre__wheel_expire(gyre__wheel *wheel, uint64_t now_ns)
{
    wheel->floor_ns = now_ns + 1;
    while (!gyre__wheel_empty(wheel)) {
        gyre__wheel_slot *slot = &wheel->slots[earliest_slot(wheel)];
        if (slot->earliest_ns > now_ns)
            break;
        gyre__timer *first = GYRE__OWNER(slot->timers.next, gyre__timer, link);
        if (first->deadline_ns == slot->earliest_ns) {
            gyre__wheel_remove(wheel, first);
            return first;
        }
        spread(wheel, slot);
    }
    return NULL;
}

uint64_t gyre__wheel_next_ns(const gyre__wheel *wheel)
{
    return wheel->slots[earliest_slot(wheel)].earliest_ns;
}
