/* A handler behind the router, and digests in pieces. */
#include "bench/harness/row.h"

/* clang-format off */
#define BUN(mode, goal) {"bun " mode, "router-bun.sh " mode, goal}
#define GO(workload, goal) {"go", ON_SERVER_CPU "peer-go " workload, goal}

static const row router_rows[] = {
    {"router", "A handler behind the router", CPU, "hello", "COUNT=64",
     {{"fiber", "bench-router wildcard fiber"}, {"callback", "bench-router wildcard"}, BUN("fetch", 2.4), BUN("route", 0),
      BUN("static", 1.6), GO("serve", 3), {"floor", "bench-bare http greeting"}}},
    {"growth-routes", "5,000 routes, all in use", CPU, "hello", "FILES=5000 SIZE=1 COUNT=64",
     {{"gyre", "bench-router many"}, A_TENTH("bench-router many", "FILES=500")}},
    {"digest-pieces", "SHA-256 of a piece of 16 KiB; and of a byte more, which goes to the pool", CPU, 0, "SIZE=16384",
     {{"on the loop", "bench-crypto pieces"}, {"on the pool", "bench-crypto pieces", 0, "SIZE=16385"}}},
};
ADD_ROWS(router_rows)
/* clang-format on */
