/* The relay example beside other reverse proxies. Their upstream shares the load's CPU. */
#include "bench/harness/row.h"

/* clang-format off */
#define GYRE {"gyre", ON_SERVER_CPU "relay --to http://127.0.0.1:$BACKEND_PORT --port $PORT --threads 1"}
#define RELAYS(goal) GYRE, {"nginx", "relay.sh nginx", goal}, {"haproxy", "relay.sh haproxy", goal}

static const row relay_rows[] = {
    {"relay-1k", "Relay 1 KiB, 64 connections", CPU, "http", "FILES=1 SIZE=1024 COUNT=64 CROWDED=1",
     {RELAYS(1.5), {"floor", "bench-bare relay"}}, .backend = "bench-bare http"},
    {"relay-1g", "Relay 1 GiB", CPU, "http", "FILES=1 SIZE=1073741824 CROWDED=1",
     {RELAYS(1), {"floor", "bench-bare relay stream"}}, .backend = "bench-bare http splice"},
    {"relay-memory", "Memory to relay 1 GiB", MEMORY, "http", "FILES=1 SIZE=1073741824 CROWDED=1", {GYRE},
     .backend = "bench-bare http splice", .limit = 32 << 20},
};
ADD_ROWS(relay_rows)
