/* Catching signals for the library itself, alongside the program's watchers. */
#ifndef GYRE_OS_SIGNAL_H
#define GYRE_OS_SIGNAL_H

#include <stdbool.h>

/** A signal that reports a fault does not count, since returning from its handler would only repeat the fault. */
bool gyre__signal_can_be_caught(int number);

/** From now on, the signal's handler calls `fn`, whether or not the signal has watchers. */
int gyre__signal_catch(int number, void (*fn)(void));

#endif
