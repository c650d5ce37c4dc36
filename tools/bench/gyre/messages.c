/* Messages that stay inside the process: between loops, between UDP sockets, and through a queue of writes. */
#include "bench/gyre/workloads.h"

#include "bench/shared/files.h"

#include <semaphore.h>

static lane trip;
static gyre_mailbox *here, *there;
static sem_t partner_ready;

static void *run_partner(void *arg)
{
    gyre_loop *own;
    pin_thread(shape.load_cpu);
    MUST(gyre_loop_create(NULL, &own));
    MUST(gyre_loop_ref(own));
    there = gyre_loop_mailbox(own);
    sem_post(&partner_ready);
    MUST(gyre_loop_run(own));
    return arg;
}

void set_up_post(void)
{
    sem_init(&partner_ready, 0, 0);
    start_thread(run_partner);
    sem_wait(&partner_ready);
    start_loop();
    here = gyre_loop_mailbox(loop);
}

static void ping(void *arg);

static void pong(void *arg)
{
    MUST(gyre_mailbox_post(here, ping, arg));
}

static void ping(void *arg)
{
    MUST(lane_next(&trip) ? gyre_mailbox_post(there, pong, arg) : gyre_loop_unref(loop));
}

void run_post(void)
{
    MUST(gyre_loop_ref(loop));
    ping(NULL);
    MUST(gyre_loop_run(loop));
}

/* One loop of a group, which reads a block or posts to itself again and again. */
typedef struct worker {
    _Alignas(128) gyre_core *core;
    gyre_file *file;
    void *block;
    uint64_t done;
} worker;

static bool works_on(worker *self)
{
    if (++self->done % 64 != 0 || now_ns() < slice.deadline_ns)
        return true;
    gyre_group_stop(self->core->group);
    return false;
}

static void post_again(void *arg)
{
    worker *self = arg;
    if (works_on(self))
        MUST(gyre_mailbox_post(gyre_loop_mailbox(self->core->loop), post_again, self));
}

static void read_again(void *arg, const gyre_result *result)
{
    worker *self = arg;
    CHECK(result->count == shape.block && pattern_matches(self->block, shape.block, 0));
    if (works_on(self))
        MUST(gyre_file_read(self->file, self->block, shape.block, 0, NULL, read_again, self));
}

/* Each loop has a file of its own, so that they share no page. */
static int start_worker(void *workers, gyre_core *core)
{
    worker *self = (worker *)workers + core->index;
    self->core = core;
    if (variant_is("posts"))
        return gyre_mailbox_post(gyre_loop_mailbox(core->loop), post_again, self);
    if (!self->block)
        self->block = allocate_block();
    MUST(gyre_file_adopt(core->loop, open_private_block(), &self->file));
    return gyre_file_read(self->file, self->block, shape.block, 0, NULL, read_again, self);
}

void run_scale(void)
{
    static worker workers[2];
    gyre_group *group;
    clocks_pause();
    CHECK(shape.count <= 2);
    MUST(gyre_group_create(&(gyre_group_options){.threads = (unsigned)shape.count, .always_pin = true}, &group));
    clocks_resume();
    MUST(gyre_group_run(group, start_worker, NULL, workers));
    clocks_pause();
    MUST(gyre_group_destroy(group));
    slice.operations = workers[0].done + workers[1].done;
    workers[0].done = workers[1].done = 0;
    clocks_resume();
}

static gyre_udp *sender, *receiver;
static uint64_t arrived;

void set_up_udp(void)
{
    gyre_address address = loopback_address(0);
    start_loop();
    MUST(gyre_udp_open(loop, &address, NULL, &sender));
    MUST(gyre_udp_open(loop, &address, NULL, &receiver));
    MUST(gyre_udp_local_address(receiver, &address));
    MUST(gyre_udp_connect(sender, &address));
}

static bool send_burst(void)
{
    if (!lane_next(&trip))
        return false;
    for (uint64_t i = 0; i < shape.depth; i++)
        MUST(gyre_udp_send(sender, NULL, pattern_at(i * shape.size), shape.size, NULL, NULL, NULL));
    arrived = 0;
    return true;
}

static void on_datagram(void *arg, const gyre_result *in)
{
    CHECK(in->count == shape.size && pattern_matches(in->data, in->count, arrived * shape.size));
    if (++arrived < shape.depth || send_burst())
        MUST(gyre_udp_receive(receiver, NULL, NULL, on_datagram, arg));
}

void run_udp(void)
{
    send_burst();
    MUST(gyre_udp_receive(receiver, NULL, NULL, on_datagram, NULL));
    MUST(gyre_loop_run(loop));
    slice.operations *= shape.depth;
}

static gyre_stream *writer, *reader;
static uint64_t queued_bytes, drained_bytes;

static void drain(void *arg, const gyre_result *in)
{
    CHECK(in->status == 0 && pattern_matches(in->data, in->count, drained_bytes));
    drained_bytes += in->count;
    MUST(gyre_read(reader, NULL, drain, arg));
}

void set_up_queue(void)
{
    int ends[2];
    start_loop();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    MUST(gyre_stream_adopt(loop, ends[0], &writer));
    MUST(gyre_stream_adopt(loop, ends[1], &reader));
    MUST(gyre_stream_unref(reader));
    MUST(gyre_read(reader, NULL, drain, NULL));
}

static int start_write(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    self->offset = queued_bytes;
    queued_bytes += shape.size;
    return gyre_write(writer, pattern_at(self->offset), shape.size, cancel, cb, arg);
}

void run_queue(void)
{
    run_jobs((operation){start_write, NULL});
}
