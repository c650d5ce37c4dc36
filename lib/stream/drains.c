/*
 * Drains that end before the last byte queued. Each caller chooses how many bytes to keep, so they arrive in any order.
 * They wait in a pairing heap, and join the sorted list of waiters when they are due.
 */
#include "stream/writer.h"

static gyre__drain *drain_at(gyre__link *link)
{
    return GYRE__OWNER(link, gyre__drain, waiter.link);
}

static bool comes_before(const gyre__drain *a, const gyre__drain *b)
{
    return a->waiter.end != b->waiter.end ? a->waiter.end < b->waiter.end : a->number < b->number;
}

/* Pairs the heap's roots until one is left. */
static gyre__drain *first_drain(gyre__list *roots)
{
    while (roots->next != roots->prev) {
        gyre__drain *a = drain_at(gyre__list_pop(roots)), *b = drain_at(gyre__list_pop(roots));
        gyre__drain *earlier = comes_before(a, b) ? a : b, *later = earlier == a ? b : a;
        gyre__link_after(&earlier->later, &later->waiter.link);
        gyre__list_push(roots, &earlier->waiter.link);
    }
    return gyre__list_empty(roots) ? NULL : drain_at(roots->next);
}

void gyre__drains_add(gyre__drain *drain)
{
    gyre__writer *writer = drain->waiter.writer;
    drain->number = writer->drain_count++;
    gyre__list_push(&writer->drains, &drain->waiter.link);
}

void gyre__drains_remove(gyre__drain *drain)
{
    gyre__unlink(&drain->waiter.link);
    gyre__list_append(&drain->waiter.writer->drains, &drain->later);
}

void gyre__drains_place(gyre__writer *writer, uint64_t end)
{
    gyre__link *place = &writer->waiters;
    for (gyre__drain *drain; (drain = first_drain(&writer->drains)) && drain->waiter.end <= end;) {
        gyre__drains_remove(drain);
        while (place->next != &writer->waiters && gyre__waiter_at(place->next)->end <= drain->waiter.end)
            place = place->next;
        gyre__link_after(place, &drain->waiter.link);
    }
}
