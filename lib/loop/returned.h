/*
 * Results that promises have put back. They come back in any order, and leave in the order of their tickets, which is
 * the order in which they were first taken. An empty set is a NULL pointer.
 */
#ifndef GYRE_LOOP_RETURNED_H
#define GYRE_LOOP_RETURNED_H

#include <gyre/result.h>

typedef struct gyre__returned gyre__returned;

/** @return false if memory ran out. */
bool gyre__returned_add(gyre__returned **set, uint64_t ticket, const gyre_result *result);

/** Takes the earliest result out of a set that is not empty. @return Its ticket. */
uint64_t gyre__returned_take(gyre__returned **set, gyre_result *result);

/** Releases every result. */
void gyre__returned_clear(gyre__returned **set);

#endif
