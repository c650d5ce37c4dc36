/* The set is a skew heap. Its nodes come from malloc, since threads share the set of a shared channel. */
#include "loop/returned.h"

#include <stdlib.h>

struct gyre__returned {
    gyre__returned *left, *right;
    uint64_t ticket;
    gyre_result result;
};

static void merge(gyre__returned **place, gyre__returned *one, gyre__returned *other)
{
    while (one && other) {
        gyre__returned *earlier = one;
        if (other->ticket < one->ticket) {
            earlier = other;
            other = one;
        }
        one = earlier->right;
        earlier->right = earlier->left;
        *place = earlier;
        place = &earlier->left;
    }
    *place = one ? one : other;
}

bool gyre__returned_add(gyre__returned **set, uint64_t ticket, const gyre_result *result)
{
    gyre__returned *added = malloc(sizeof *added);
    if (!added)
        return false;
    *added = (gyre__returned){.ticket = ticket, .result = *result};
    merge(set, *set, added);
    return true;
}

uint64_t gyre__returned_take(gyre__returned **set, gyre_result *result)
{
    gyre__returned earliest = **set;
    free(*set);
    merge(set, earliest.left, earliest.right);
    *result = earliest.result;
    return earliest.ticket;
}

void gyre__returned_clear(gyre__returned **set)
{
    while (*set) {
        gyre_result result;
        gyre__returned_take(set, &result);
        gyre_result_release(&result);
    }
}
