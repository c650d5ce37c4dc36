/* Static files over HTTP/2. lighttpd allows 8 streams on a connection, and gets no more than that. */
#include "bench/harness/row.h"

/* clang-format off */
#define PEERS(nginx_goal, goal, ...) {{"gyre", "web.sh gyre"}, {"nginx-copy", "web.sh nginx-copy", nginx_goal}, \
                                      {"h2o", "web.sh h2o", goal}, {"lighttpd", "web.sh lighttpd", goal}, __VA_ARGS__}
#define FLOOR {"floor", "bench-bare http2"}

static const row http2_rows[] = {
    {"http2-32", "HTTP/2, 1 KiB, 16 connections of 32 streams", CPU, "http2",
     "HTTP2=1 FILES=1 SIZE=1024 COUNT=16 DEPTH=32", PEERS(5, 1.4, FLOOR)},
    {"http2-6", "HTTP/2, 1 KiB, 6 streams", CPU, "http2", "HTTP2=1 FILES=1 SIZE=1024 COUNT=16 DEPTH=6",
     PEERS(1.15, 1.15, FLOOR)},
    {"http2-1", "HTTP/2, 1 KiB, 1 stream", CPU, "http2", "HTTP2=1 FILES=1 SIZE=1024 COUNT=16", PEERS(1.15, 1.15, FLOOR)},
    {"http2-tls", "HTTP/2, 1 KiB, 32 streams over TLS", CPU, "http2",
     "HTTP2=1 FILES=1 SIZE=1024 COUNT=16 DEPTH=32 TLS=1", PEERS(1.15, 1.15)},
    {"http2-site", "HTTP/2, 2,000 files of 200 B to 100 KiB, 32 streams", CPU, "http2",
     "HTTP2=1 FILES=2000 COUNT=16 DEPTH=32", PEERS(1.15, 1.15), .stretch = 2},
    {"growth-streams", "HTTP/2, 100 streams on each of 50 connections", CPU, "http2",
     "HTTP2=1 FILES=1 SIZE=1024 COUNT=50 DEPTH=100", {{"gyre", "web.sh gyre"}, A_TENTH("web.sh gyre", "DEPTH=10")}},
};
ADD_ROWS(http2_rows)
