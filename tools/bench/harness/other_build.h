/* Racing this build against another one, in place of the peers. */
#ifndef GYRE_BENCH_OTHER_BUILD_H
#define GYRE_BENCH_OTHER_BUILD_H

#include "bench/harness/row.h"

/** Exits unless `path` is a build directory. Call it before this build's directories join PATH. */
void other_build_choose(const char *path);

/** @return A row in which the first contestant meets its own command from the other build. It lasts until the next. */
const row *other_build_row(const row *which);

#endif
