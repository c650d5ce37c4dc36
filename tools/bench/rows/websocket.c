/* WebSockets. An operation is one message that reaches one client. */
#include "bench/harness/row.h"

/*
 * After 200 ms of silence, TCP acknowledges its next 16 packets at once, which on loopback costs the sender a third
 * more. A fan-out to 1,000 takes this long to get past them. Otherwise a contestant that runs twice in a row would
 * gain.
 */
enum {
    QUICK_ACKS_MS = 150
};

/* clang-format off */
#define LOAD .load_program = "bench-websocket-load"
#define GYRE(workload) {"gyre", "bench-websocket " workload}
#define PEER(name, workload, goal) {name, "websocket.sh " name " " workload, goal}
#define ECHO(bun_goal, node_goal) \
    GYRE("echo"), PEER("bun", "echo", bun_goal), PEER("node", "echo", node_goal), \
    {"fiber", "bench-websocket echo fiber"}, {"promise", "bench-websocket echo promise"}
#define FLOOR(workload) {"floor", "bench-bare websocket-" workload}

static const row websocket_rows[] = {
    {"websocket-echo", "WebSocket echo of 64 B, 64 connections", CPU, "echo", "SIZE=64 COUNT=64",
     {ECHO(1.1, 3), FLOOR("echo")}, LOAD},
    {"websocket-echo-16", "WebSocket echo of 64 B, 16 in flight on each", CPU, "echo", "SIZE=64 COUNT=64 DEPTH=16",
     {ECHO(1.5, 3), FLOOR("echo")}, LOAD},
    {"websocket-echo-1m", "WebSocket echo of 1 MiB, 4 connections", CPU, "echo", "SIZE=1048576 COUNT=4", {ECHO(0, 0)}, LOAD},
    {"websocket-fan-out", "WebSocket fan-out to 1,000, 16 messages at a time", CPU, "room", "SIZE=64 COUNT=1000 DEPTH=16",
     {GYRE("room"), PEER("bun", "room", 1.15), PEER("node", "room", 0), FLOOR("room")}, LOAD,
     .lead_in_ms = QUICK_ACKS_MS},
    {"growth-subscribers", "Fan-out to 10,000 subscribers", CPU, "room", "SIZE=64 COUNT=10000 DEPTH=16",
     {GYRE("room"), A_TENTH("bench-websocket room", "COUNT=1000"),
      {"floor, a tenth", "bench-bare websocket-room", 0, "COUNT=1000"}, FLOOR("room")}, LOAD},
};
ADD_ROWS(websocket_rows)
/* clang-format on */
