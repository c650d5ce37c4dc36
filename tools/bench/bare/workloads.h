/* bench-bare: what the kernel does with no library on top. */
#ifndef GYRE_BENCH_BARE_H
#define GYRE_BENCH_BARE_H

#include "bench/shared/workload.h"

#include <liburing.h>

int listen_plainly(void);

/** Pins this thread to the server's CPU, and opens a ring for it. */
void open_ring(struct io_uring *ring, unsigned entries);

/** Submits, and lets the kernel's workers on this CPU finish the batch, so that no completion preempts them. */
void yield_to_workers(struct io_uring *own);

void serve_echo_on_ring(void);
void serve_http_on_ring(void);
void serve_https_on_ring(void);
void serve_websocket_echo_on_ring(void);
void serve_websocket_room_on_ring(void);
void serve_relay_on_ring(void);
void serve_queries_on_ring(void);

void set_up_timers(void);

void set_up_udp(void);
void run_udp(void);
void set_up_watch(void);
void run_watch(void);

void set_up_files(void);
void run_read(void);
void run_read_whole(void);
void run_stat(void);

void set_up_create(void);
void run_create(void);

#endif
