#include "bench/gyre/workloads.h"

#include "bench/shared/files.h"

static gyre_file *file;
static gyre_stream *log_stream;
static char path[FILE_PATH_BYTES];

void set_up_read(void)
{
    start_loop();
    MUST(gyre_file_adopt(loop, open_first_file(), &file));
}

static int start_read(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (!self->data)
        self->data = allocate_block();
    self->offset = next_block_offset();
    return gyre_file_read(file, self->data, shape.block, self->offset, cancel, cb, arg);
}

static void finish_read(job *self, const gyre_result *result)
{
    CHECK(result->count == shape.block && pattern_matches(self->data, shape.block, self->offset));
}

void run_read(void)
{
    cool_file(gyre_file_fd(file));
    run_jobs((operation){start_read, finish_read});
}

static int start_read_whole(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    return gyre_path_read(loop, NULL, path, 0, cancel, cb, arg);
}

static void finish_read_whole(job *self, const gyre_result *result)
{
    (void)self;
    CHECK(result->count == shape.size && pattern_matches(result->data, shape.size, 0));
    gyre_result_release(result);
}

void run_read_whole(void)
{
    file_path(0, path);
    run_jobs((operation){start_read_whole, finish_read_whole});
}

static int start_stat(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (!self->data)
        self->data = allocate(1, sizeof(gyre_stat));
    return gyre_path_stat(loop, NULL, path, self->data, cancel, cb, arg);
}

static void finish_stat(job *self, const gyre_result *result)
{
    (void)result;
    gyre_stat *info = self->data;
    CHECK(info->size_bytes == shape.size);
    info->size_bytes = 0;
}

void run_stat(void)
{
    file_path(0, path);
    run_jobs((operation){start_stat, finish_stat});
}

void set_up_append(void)
{
    start_loop();
    MUST(gyre_stream_adopt(loop, open_log(), &log_stream));
}

static int start_append(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    return gyre_write(log_stream, next_record(), shape.size, cancel, cb, arg);
}

void run_append(void)
{
    run_jobs((operation){start_append, NULL});
    check_log(gyre_stream_fd(log_stream));
}
