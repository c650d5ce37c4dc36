/* Fibers against goroutines and Boost.Fiber. */
#include "bench/harness/row.h"

/* clang-format off */
#define PEERS(workload, goal) {"go", ON_SERVER_CPU "peer-go " workload, goal}, {"boost", "peer-boost " workload, goal}

static const row fiber_rows[] = {
    {"fibers-spawn", "Spawn and join 100 fibers at a time", CPU, 0, "COUNT=100",
     {{"gyre", "bench-fibers spawn"}, PEERS("spawn", 2)}},
    {"fibers-hand-over", "Hand an item to a fiber that waits for it", CPU, 0, "COUNT=1",
     {{"gyre", "bench-fibers hand-over"}, PEERS("hand-over", 2)}},
    {"fibers-waiting", "Memory for 100,000 sleeping fibers", MEMORY, 0, "COUNT=100000",
     {{"gyre", "bench-gyre park"}, PEERS("park", 1), {"floor", "bench-stacks park"}}},
};
ADD_ROWS(fiber_rows)
/* clang-format on */
