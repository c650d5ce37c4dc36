/* Files over HTTP/1.1, and the core library. A contestant is {name, command, goal}. */
#include "bench/harness/row.h"

enum {
    /* After a pause, every cached file is due for its check at once. This is long enough to ask for them all. */
    CACHE_CHECKS_MS = 150
};

/* clang-format off */
#define GYRE(workload) {"gyre", "bench-gyre " workload}
#define LIBUV(workload, goal) {"libuv", "bench-libuv " workload, goal}
#define FLOOR(workload, goal) {"floor", "bench-bare " workload, goal}
#define GYRE_ECHO ON_SERVER_CPU "gyre-echo --port $PORT --threads 1"
#define HELLO ON_SERVER_CPU "hello-http --port $PORT --threads 1"

/* The same workload in gyre and in libuv. */
#define PAIR(workload, goal) {GYRE(workload), LIBUV(workload, goal)}
#define TRIO(workload, goal) {GYRE(workload), LIBUV(workload, goal), FLOOR(workload, 0)}
#define STYLE(style, workload) \
    {{style, "bench-gyre " workload " " style}, {"callback", "bench-gyre " workload}, LIBUV(workload, 0)}
#define STYLES(workload) {{"callback", "bench-gyre " workload}, {"promise", "bench-gyre " workload " promise"}, \
                          {"fiber", "bench-gyre " workload " fiber"}}
#define ON(mount, name, command) {name, "mounted.sh " mount " " command}
#define PAIR_ON(mount, workload) {ON(mount, "gyre", "bench-gyre " workload), ON(mount, "libuv", "bench-libuv " workload)}

#define WEB(name, goal) {name, "web.sh " name, goal}
#define SMALL_FILES(nginx_goal, goal) {WEB("gyre", 0), WEB("nginx", nginx_goal), WEB("nginx-copy", goal), \
                                       WEB("h2o", goal), WEB("lighttpd", goal), FLOOR("http", 0)}

#define PROXY {{"gyre", ON_SERVER_CPU "proxy 127.0.0.1:$PORT 127.0.0.1:$BACKEND_PORT"}, WEB("nginx-proxy", 0)}, \
    .backend = "bench-bare echo"
#define DIGEST {{"gyre", "bench-crypto digest"}, LIBUV("digest", 0)}

static const row core_rows[] = {
    {"serve-1k", "Serve 1 KiB, 64 connections", CPU, "http", "FILES=1 SIZE=1024 COUNT=64",
     SMALL_FILES(2.6, 1.45)},
    {"serve-16k", "Serve 16 KiB", CPU, "http", "FILES=1 SIZE=16384 COUNT=64", SMALL_FILES(2.2, 1.4)},
    {"serve-browser", "Serve 3 kB to a browser's requests", CPU, "http", "FILES=40 SIZE=3000 COUNT=48 BROWSER=1",
     {WEB("gyre", 0), WEB("nginx-copy", 0), WEB("lighttpd", 0), FLOOR("http", 0)}},
    {"serve-site", "Serve 2,000 files of 200 B to 100 KiB", CPU, "http", "FILES=2000 COUNT=64",
     {WEB("gyre", 0), WEB("nginx", 2), WEB("nginx-cache", 1.5), WEB("lighttpd", 1.5), FLOOR("http", ON_THE_FLOOR)},
     .stretch = 10, .lead_in_ms = CACHE_CHECKS_MS},
    {"serve-uncached", "Serve ten times the cache's size", CPU, "http", "FILES=40960 SIZE=32768 COUNT=64",
     {WEB("gyre", 0), WEB("nginx", 0), {"floor reading", "bench-bare http read", 0.9},
      {"floor splicing", "bench-bare http splice", 0.9}, {"floor checking", "bench-bare http check"}}},
    {"serve-1m", "Serve 1 MiB, 16 connections", CPU, "http", "FILES=1 SIZE=1048576 COUNT=16",
     {WEB("gyre", 0), WEB("nginx-cache", 0), WEB("lighttpd", 0), FLOOR("http splice", ON_THE_FLOOR),
      {"floor checking", "bench-bare http hold"}}},
    {"serve-1g", "Serve 1 GiB", CPU, "http", "FILES=1 SIZE=1073741824",
     {WEB("gyre", 0), WEB("lighttpd", 0), FLOOR("http splice", ON_THE_FLOOR)}},
    {"serve-pipelined", "Serve 1 KiB, 16 pipelined", CPU, "http", "FILES=1 SIZE=1024 COUNT=64 DEPTH=16",
     {WEB("gyre", 0), WEB("nginx-copy", 8), WEB("h2o", 8), WEB("lighttpd", 8)}},
    {"serve-tls", "Serve 1 KiB over TLS", CPU, "http", "FILES=1 SIZE=1024 COUNT=64 TLS=1",
     {WEB("gyre", 0), WEB("nginx-copy", 1.3), WEB("h2o", 1.3), WEB("lighttpd", 1.3), WEB("floor", 0)}},
    {"serve-tls-large", "Serve 700 kB over TLS", CPU, "http", "FILES=1 SIZE=700000 COUNT=5 TLS=1",
     {WEB("gyre", 0), WEB("nginx-copy", 0), WEB("h2o", 0), WEB("floor", 0), WEB("floor-read", 0)}},
    {"serve-tls-churn", "New TLS connections", CPU, "http-churn", "FILES=1 SIZE=1024 COUNT=4 TLS=1",
     {WEB("gyre", 0), WEB("h2o", 1.15), WEB("floor", 0), WEB("floor-ticket", 0)}},
    {"serve-tls-peer-ssl", "New TLS connections, on nginx's OpenSSL", CPU, "http-churn",
     "FILES=1 SIZE=1024 COUNT=4 TLS=1",
     {WEB("gyre-peer-ssl", 0), WEB("nginx-copy", 1.15), {"floor-ticket", "web.sh floor-ticket-peer-ssl"}}},
    {"serve-tls-busy", "TLS handshakes while another process wants the CPU", RATE, "http-churn",
     "FILES=1 SIZE=1024 COUNT=4 TLS=1 BUSY=1", {WEB("gyre", 0), WEB("nginx-copy", 0.9)}, .stretch = 1},
    {"serve-tls-flood", "Established TLS clients under a flood of handshakes", P99, "http-paced",
     "FILES=1 SIZE=1024 COUNT=128 TLS=1 PER_SECOND=2000 FLOOD=32", {WEB("gyre", 0), WEB("nginx-copy", 2)}, .stretch = 2},
    {"serve-tmpfs", "Serve 3 MB from tmpfs", CPU, "http", "FILES=4 SIZE=3000000 COUNT=5",
     {ON("tmpfs", "gyre", "web.sh gyre"), ON("tmpfs", "lighttpd", "web.sh lighttpd"),
      ON("tmpfs", "floor", "bench-bare http splice")}},
    {"hello-http", "hello-http with callbacks", CPU, "hello", "COUNT=64",
     {{"callback", HELLO}, {"fiber", HELLO " --fiber"}, WEB("node", 0)}},
    {"http-client", "HTTP client, 1 KiB, 16 in flight", CPU, 0, "FILES=1 SIZE=1024 COUNT=16",
     {{"gyre", "bench-http-client get"}, {"node", "node-client.sh"}}, .backend = "bench-bare http"},

    {"echo-1", "Echo 64 B, 1 connection", RATE, "echo", "SIZE=64",
     {GYRE("echo"), LIBUV("echo", 0), {"libuv spinning", "bench-libuv echo spin"}, FLOOR("echo spin", ON_THE_FLOOR)}},
    {"echo-steady", "Echo at 20,000 requests a second", CPU, "paced", "SIZE=64 COUNT=16 PER_SECOND=20000",
     PAIR("echo", 0)},
    {"echo-64", "Echo 64 B, 64 connections", CPU, "echo", "SIZE=64 COUNT=64", TRIO("echo", 1)},
    {"echo-60k", "Echo 60 kB, 7 connections", CPU, "echo", "SIZE=60000 COUNT=7", PAIR("echo", 0)},
    {"echo-stream", "Echo 16 MiB streams, 2 connections", CPU, "echo", "SIZE=16777216 COUNT=2", PAIR("echo", 0)},
    {"echo-churn", "Echo, a connection for each request", CPU, "churn", "SIZE=64 COUNT=16", PAIR("echo", 0)},
    {"echo-1000", "Echo 64 B, 1,000 connections", CPU, "echo", "SIZE=64 COUNT=1000", TRIO("echo", 1.1)},
    {"echo-10000", "Echo 64 B, 10,000 connections", CPU, "echo", "SIZE=64 COUNT=10000", PAIR("echo", 0)},
    {"echo-unix", "Echo 64 B on a Unix socket", CPU, "echo", "SIZE=64 COUNT=64 LOCAL=1", PAIR("echo", 0)},
    {"echo-tool", "gyre-echo, 64 B", CPU, "echo", "SIZE=64 COUNT=64", {{"gyre-echo", GYRE_ECHO}, LIBUV("echo", 0)}},
    {"echo-fiber", "Echo 64 B in fibers", CPU, "echo", "SIZE=64 COUNT=64", STYLE("fiber", "echo")},
    {"echo-promise", "Echo 64 B with promises", CPU, "echo", "SIZE=64 COUNT=64", STYLE("promise", "echo")},
    {"echo-hashing", "Echo while PBKDF2 fills the pool", P99, "paced", "SIZE=64 COUNT=64 PER_SECOND=10000",
     {{"gyre", ON_SERVER_CPU "bench-gyre hashing"}, {"libuv", ON_SERVER_CPU "bench-libuv hashing"}}},
    {"small-writes", "16 small writes for each request", CPU, "echo", "SIZE=512 DEPTH=16 COUNT=64",
     {GYRE("pieces"), LIBUV("echo pieces", 10), {"libuv merging", "bench-libuv echo merged"}}},
    {"udp-burst", "UDP, bursts of 32 x 1,200 B", CPU, 0, "SIZE=1200 DEPTH=32",
     {GYRE("udp"), LIBUV("udp", 8), {"libuv with GSO", "bench-libuv udp gso"}}},
    {"udp-single", "UDP, one datagram of 90 B at a time", CPU, 0, "SIZE=90", TRIO("udp", 0)},
    {"proxy", "Proxy 64 B, 64 connections", CPU, "echo", "SIZE=64 COUNT=64 CROWDED=1", PROXY},
    {"proxy-stream", "Proxy 16 MiB streams, 2 connections", CPU, "echo", "SIZE=16777216 COUNT=2 CROWDED=1", PROXY},
    {"dns-32", "DNS look-up, 32 in flight", CPU, 0, "COUNT=32",
     {{"gyre", "bench-dns gyre"}, {"c-ares", "bench-dns c-ares"}},
     .backend = ON_SERVER_CPU "dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces "
                "--listen-address=127.0.0.1 --port=$PORT --address=/bench.test/127.0.0.7"},

    {"read-1", "Cached 4 KiB read, 1 in flight", CPU, 0, "FILES=1 SIZE=4194304", PAIR("read", 0)},
    {"read-16", "Cached 4 KiB read, 16 in flight", CPU, 0, "FILES=1 SIZE=4194304 COUNT=16", TRIO("read", 3)},
    {"read-large", "Cached 1 MiB read, 3 in flight", CPU, 0, "FILES=1 SIZE=33554432 BLOCK=1048576 COUNT=3", PAIR("read", 0)},
    {"read-tmpfs", "4 KiB read on tmpfs, 7 in flight", RATE, 0, "FILES=1 SIZE=4194304 COUNT=7", PAIR_ON("tmpfs", "read")},
    {"read-overlay", "4 KiB read on overlayfs, 7 in flight", RATE, 0, "FILES=1 SIZE=4194304 COUNT=7",
     PAIR_ON("overlay", "read")},
    {"read-cold", "Cold 4 KiB read, 32 in flight", RATE, 0, "FILES=1 SIZE=536870912 COUNT=32",
     {GYRE("read cold"), LIBUV("read cold", 0), {"fio", "fio.sh cold"}}},
    {"read-direct", "O_DIRECT 4 KiB read, 32 in flight", RATE, 0, "FILES=1 SIZE=536870912 COUNT=32",
     {GYRE("read direct"), LIBUV("read direct", 0), {"fio", "fio.sh direct"}}},
    {"read-whole-1", "Read a whole 4 KiB file, 1 in flight", CPU, 0, "FILES=1 SIZE=4096", TRIO("read-whole", 0)},
    {"read-whole-16", "Read a whole 4 KiB file, 16 in flight", CPU, 0, "FILES=1 SIZE=4096 COUNT=16", TRIO("read-whole", 3)},
    {"read-whole-large", "Read a whole 700 kB file", CPU, 0, "FILES=1 SIZE=700000", PAIR("read-whole", 0)},
    {"stat-16", "stat, 16 in flight", CPU, 0, "FILES=1 SIZE=4096 COUNT=16", TRIO("stat", 2)},
    {"append", "Append 128 B records, 64 in flight", CPU, 0, "SIZE=128 COUNT=64",
     {GYRE("append"), LIBUV("append", 5), {"libuv merging", "bench-libuv append merged"}}},
    {"write-1", "Buffered 4 KiB write at an offset, 1 in flight", CPU, 0, "SIZE=4194304", PAIR("write", 2)},
    {"write-16", "Buffered 4 KiB write at an offset, 16 in flight", CPU, 0, "SIZE=4194304 COUNT=16", PAIR("write", 2)},
    {"create-1", "Create, write 3 kB, close and unlink, 1 in flight", CPU, 0, "SIZE=3000", PAIR("create", 1.5)},
    {"create-16", "Create, write 3 kB, close and unlink, 16 in flight", CPU, 0, "SIZE=3000 COUNT=16", TRIO("create", 1.5)},
    {"create-whole-1", "Write a whole 3 kB file and unlink it, 1 in flight", CPU, 0, "SIZE=3000",
     {GYRE("create-whole"), LIBUV("create", 2)}},
    {"create-whole-16", "Write a whole 3 kB file and unlink it, 16 in flight", CPU, 0, "SIZE=3000 COUNT=16",
     {GYRE("create-whole"), LIBUV("create", 2), FLOOR("create ring", 0), {"floor blocking", "bench-bare create"}}},
    {"slow-mount", "Longest gap of a 1 ms timer during calls on a slow mount", P99, 0, "FILES=1 SIZE=4096",
     {{"gyre", "bench-fuse bench-gyre stall"}, {"libuv", "bench-fuse bench-libuv stall", 1}}},
    {"list", "List a folder of 3,000 files", CPU, 0, "FILES=3000 SIZE=1", PAIR("list", 0)},
    {"rename", "Rename a file, 5 in flight", CPU, 0, "COUNT=5", PAIR("rename", 0)},
    {"chmod", "chmod, 5 in flight", CPU, 0, "COUNT=5", PAIR("chmod", 0)},
    {"replace", "Replace a 9 kB file durably, 5 in flight", RATE, 0, "SIZE=9000 COUNT=5", PAIR("replace", 0)},
    {"watch", "Change a file and hear of it", CPU, 0, "COUNT=1", TRIO("watch", 0)},
    {"signal", "Raise a signal and hear of it", CPU, 0, "COUNT=1", PAIR("signal", 0)},
    {"poll", "Wait for a foreign descriptor", CPU, 0, "COUNT=1", PAIR("poll", 0)},

    {"timer-start", "Start a timer, a million live", CPU, 0, "COUNT=1000000", TRIO("timers start", 4)},
    {"timer-start-at", "Start a timer from the time of the turn, as libuv does", CPU, 0, "COUNT=1000000",
     {GYRE("timers-from-turn start"), LIBUV("timers start", 0)}},
    {"timer-restart", "Restart a timer, a million live", CPU, 0, "COUNT=1000000", TRIO("timers restart", 3)},
    {"timer-fire", "Fire a timer, a million live", CPU, 0, "COUNT=1000000", PAIR("timers fire", 15)},
    {"pool-256", "Pool job, 256 in flight", RATE, 0, "COUNT=256", PAIR("pool", 2)},
    {"digest", "SHA-256 of 300 B, 19 in flight", RATE, 0, "SIZE=300 COUNT=19", DIGEST},
    {"digest-large", "SHA-256 of 250 kB, 19 in flight", RATE, 0, "SIZE=250000 COUNT=19", DIGEST},
    {"cross-loop", "Message to another loop and back", RATE, 0, "COUNT=1", PAIR("post", 4)},
    {"spawn", "Spawn a process and wait for it", RATE, 0, "COUNT=1", PAIR("spawn", 0)},
    {"channel", "An item through a channel, 23 in flight", CPU, 0, "COUNT=23", STYLES("channel")},
    {"batcher", "A key through the batcher, 300 in flight", CPU, 0, "COUNT=300", STYLES("batcher")},
    {"all", "Wait for all of 10 promises", CPU, 0, "DEPTH=10", STYLES("all")},
    {"race", "Race a promise against 9 long sleeps", CPU, 0, "DEPTH=10", STYLES("race")},
    {"styles-pool", "Pool job, 23 in flight", RATE, 0, "COUNT=23", STYLES("pool")},
    {"styles-read", "Cached 4 KiB read, 1 in flight", CPU, 0, "FILES=1 SIZE=4194304", STYLES("read")},
    {"styles-read-whole", "Read a whole 11 kB file, 5 in flight", CPU, 0, "FILES=1 SIZE=11000 COUNT=5", STYLES("read-whole")},
    {"styles-append", "Append 300 B records, 23 in flight", CPU, 0, "SIZE=300 COUNT=23", STYLES("append")},

    {"idle-memory", "Memory for an idle connection", FOOTPRINT, "idle", "SIZE=64 COUNT=10000", PAIR("echo", 0), .limit = 248},
    {"idle-serve", "Idle file server", WAKEUPS, "idle-http", "FILES=1 SIZE=1024 COUNT=64",
     {WEB("gyre", 0), WEB("nginx", 0), WEB("lighttpd", 0)}},
    {"idle-echo", "Idle echo server", WAKEUPS, "idle", "SIZE=64 COUNT=64", {{"gyre-echo", GYRE_ECHO}, LIBUV("echo", 0)}},
};
ADD_ROWS(core_rows)
/* clang-format on */
