/* Rows for the file handler's compression, its shared cache, and files just too large for that. */
#include "bench/harness/row.h"

/* clang-format off */
#define SERVE_ON(loops) "gyre-serve site --port $PORT --threads " loops

static const row file_rows[] = {
    {"serve-compressed", "Serve a 100 KiB script, compressed on demand", CPU, "http-gzip", "COUNT=16",
     {{"gyre", "script.sh gyre"}, {"nginx", "script.sh nginx-gzip", 20}, {"caddy", "script.sh caddy", 20},
      {"nginx ready .gz", "script.sh nginx-gzip-static", 1}}},
    {"serve-300k", "Serve 100 files of 300 kB, 16 connections", CPU, "http", "FILES=100 SIZE=300000 COUNT=16",
     {{"gyre", "web.sh gyre"}, {"nginx-cache", "web.sh nginx-cache"}, {"floor", "bench-bare http splice"}}},
    {"serve-site-memory", "Memory to cache 2,000 files on 16 loops", MEMORY, "http", "FILES=2000 COUNT=128 CROWDED=1",
     {{"16 loops", SERVE_ON("16")}, {"one loop", SERVE_ON("1"), 1 / 1.5}}, .stretch = 2},
};
ADD_ROWS(file_rows)
/* clang-format on */
