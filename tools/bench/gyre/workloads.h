/* bench-gyre: each workload as a user would write it, through the public headers and at default settings. */
#ifndef GYRE_BENCH_GYRE_H
#define GYRE_BENCH_GYRE_H

#include "bench/gyre/jobs.h"

/* servers.c */
void serve_echo(void), serve_pieces(void), serve_beside_hashing(void);

/* files.c */
void set_up_read(void), run_read(void), run_read_whole(void), run_stat(void), set_up_append(void), run_append(void);

/* writes.c */
void run_create(void), run_create_whole(void), set_up_write(void), run_write(void);

/* stall.c */
void run_stall(void);

/* paths.c */
void run_list(void), run_rename(void), run_chmod(void), run_replace(void);

/* events.c */
void set_up_signal(void), run_signal(void), set_up_watch(void), run_watch(void), set_up_poll(void), run_poll(void);

/* messages.c */
void set_up_post(void), run_post(void), set_up_udp(void), run_udp(void);

/* flow.c */
void set_up_channel(void), run_channel(void), set_up_batcher(void), run_batcher(void), run_all(void), run_race(void);

/* tasks.c */
void set_up_timers(void), set_up_timers_from_turn(void), run_pool(void), run_spawn(void), run_park(void);

#endif
