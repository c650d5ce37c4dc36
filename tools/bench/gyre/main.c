#include "bench/gyre/workloads.h"

#include "bench/shared/timers.h"

const workload workloads[] = {
    {"echo", serve_echo, NULL},
    {"pieces", serve_pieces, NULL},
    {"slow", serve_slowly, NULL},
    {"hashing", serve_beside_hashing, NULL},
    {"read", set_up_read, run_read},
    {"read-whole", start_loop, run_read_whole},
    {"stat", start_loop, run_stat},
    {"append", set_up_append, run_append},
    {"post", set_up_post, run_post},
    {"scale", NULL, run_scale},
    {"udp", set_up_udp, run_udp},
    {"queue", set_up_queue, run_queue},
    {"channel", set_up_channel, run_channel},
    {"batcher", set_up_batcher, run_batcher},
    {"timers", set_up_timers, timers_run_slice},
    {"pool", start_loop, run_pool},
    {"spawn", start_loop, run_spawn},
    {"fibers", start_loop, run_fibers},
    {"yield", set_up_yield, run_yield},
    {"switch", set_up_switch, run_switch},
    {"park", start_loop, run_park},
    {0},
};
