/* Work on names: listing, renaming, changing permissions and replacing. */
#include "bench/gyre/workloads.h"

#include "bench/shared/files.h"

static int start_list(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    return gyre_path_list(loop, NULL, "site", cancel, cb, arg);
}

static void finish_list(job *self, const gyre_result *result)
{
    (void)self;
    CHECK(result->count == shape.files);
    gyre_result_release(result);
}

void run_list(void)
{
    run_jobs((operation){start_list, finish_list});
}

static const own_file *next_turn(job *self)
{
    self->data = own_file_turn(self->data);
    return self->data;
}

static int start_rename(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    const own_file *file = next_turn(self);
    return gyre_path_rename(loop, NULL, file->names[!file->odd], NULL, file->names[file->odd], 0, cancel, cb, arg);
}

void run_rename(void)
{
    run_jobs((operation){start_rename, NULL});
}

static int start_chmod(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    const own_file *file = next_turn(self);
    return gyre_path_chmod(loop, NULL, file->names[0], file->odd ? 0640 : 0600, cancel, cb, arg);
}

void run_chmod(void)
{
    run_jobs((operation){start_chmod, NULL});
}

static int start_replace(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_path_replace(loop, NULL, next_turn(self)->names[0], pattern_at(0), shape.size, NULL, cancel, cb, arg);
}

void run_replace(void)
{
    run_jobs((operation){start_replace, NULL});
}
