/* Timers, pool jobs and child processes. */
#include "bench/libuv/workloads.h"

#include "bench/shared/hashing.h"
#include "bench/shared/timers.h"

static uv_timer_t *timers;

static void on_timer(uv_timer_t *timer)
{
    (void)timer;
    timers_count_firing();
}

static void start_timer(uint64_t index, uint64_t delay_ms)
{
    MUST(uv_timer_start(&timers[index], on_timer, delay_ms, 0));
}

static void stop_timer(uint64_t index)
{
    MUST(uv_timer_stop(&timers[index]));
}

static void run_once(void)
{
    uv_run(loop, UV_RUN_NOWAIT);
}

void set_up_timers(void)
{
    start_loop();
    timers = allocate(shape.count, sizeof *timers);
    for (uint64_t i = 0; i < shape.count; i++)
        MUST(uv_timer_init(loop, &timers[i]));
    timers_set_up((timer_calls){start_timer, stop_timer, run_once});
}

static void add_one(uv_work_t *work)
{
    job *self = (job *)work;
    self->buffer.len = self->offset + 1;
}

static void on_worked(uv_work_t *work, int status)
{
    job *self = (job *)work;
    self->offset++;
    CHECK(status == 0 && self->buffer.len == self->offset);
    job_next(self);
}

static void start_work(job *self)
{
    MUST(uv_queue_work(loop, &self->work, add_one, on_worked));
}

void run_pool(void)
{
    run_jobs(start_work);
}

static EVP_MD *sha256;

void set_up_digest(void)
{
    start_loop();
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    pattern_at(0); /* Its first use fills it in. */
}

static void digest(uv_work_t *work)
{
    CHECK(EVP_Digest(pattern_at(0), shape.size, (void *)((job *)work)->buffer.base, NULL, sha256, NULL));
}

static void on_digested(uv_work_t *work, int status)
{
    MUST(status);
    check_digest(((job *)work)->buffer.base);
    job_next((job *)work);
}

static void start_digest(job *self)
{
    if (!self->buffer.base)
        self->buffer.base = allocate(1, EVP_MAX_MD_SIZE);
    MUST(uv_queue_work(loop, &self->work, digest, on_digested));
}

void run_digest(void)
{
    run_jobs(start_digest);
}

static void on_process_closed(uv_handle_t *process)
{
    job_next((job *)process);
}

static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    CHECK(status == 0 && signal == 0);
    uv_close((uv_handle_t *)process, on_process_closed);
}

static void start_process(job *self)
{
    static char program[] = "/bin/true";
    uv_stdio_container_t inherited[3];
    for (int fd = 0; fd < 3; fd++)
        inherited[fd] = (uv_stdio_container_t){UV_INHERIT_FD, .data.fd = fd};
    uv_process_options_t options = {on_ended, program, (char *[]){program, NULL}, .stdio_count = 3, .stdio = inherited};
    MUST(uv_spawn(loop, &self->process, &options));
}

void run_spawn(void)
{
    run_jobs(start_process);
}
