/* A service on PostgreSQL. The database shares the load's CPU, so the row compares the servers' own CPU time. */
#include "bench/harness/row.h"

static const row postgres_rows[] = {
    {"postgres-query",
     "One PostgreSQL query a request, 256 connections",
     CPU,
     "hello",
     "COUNT=256",
     {{"gyre", "postgres.sh gyre"},
      {"bun", "postgres.sh bun", 2},
      {"node", "postgres.sh node", 2},
      {"floor", "postgres.sh floor"}},
     "postgres.sh database"},
    {"growth-queries",
     "2,000 PostgreSQL queries at once",
     CPU,
     "hello",
     "COUNT=2000",
     {{"gyre", "postgres.sh gyre"}, A_TENTH("postgres.sh gyre", "COUNT=200")},
     "postgres.sh database"},
};
ADD_ROWS(postgres_rows)
