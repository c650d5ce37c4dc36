/* Keeping malloc usable on many threads under a limit on address space. */
#ifndef GYRE_OS_ARENAS_H
#define GYRE_OS_ARENAS_H

/** Makes threads share malloc's arenas if RLIMIT_AS has no room for one each. Call it before starting threads. */
void gyre__arenas_fit_limit(void);

#endif
