/* Work on names: listing, renaming, changing permissions and replacing. */
#include "bench/libuv/workloads.h"

#include "bench/shared/files.h"

#include <unistd.h>

static void on_listed(uv_fs_t *request)
{
    uint64_t count = 0;
    for (uv_dirent_t entry; uv_fs_scandir_next(request, &entry) == 0;)
        count++;
    CHECK(count == shape.files);
    on_last_step(request);
}

static void start_list(job *self)
{
    MUST(uv_fs_scandir(loop, &self->fs, "site", 0, on_listed));
}

void run_list(void)
{
    run_jobs(start_list);
}

static const own_file *next_turn(job *self)
{
    self->own = own_file_turn(self->own);
    return self->own;
}

static void start_rename(job *self)
{
    const own_file *file = next_turn(self);
    MUST(uv_fs_rename(loop, &self->fs, file->names[!file->odd], file->names[file->odd], on_last_step));
}

void run_rename(void)
{
    run_jobs(start_rename);
}

static void start_chmod(job *self)
{
    const own_file *file = next_turn(self);
    MUST(uv_fs_chmod(loop, &self->fs, file->names[0], file->odd ? 0640 : 0600, on_last_step));
}

void run_chmod(void)
{
    run_jobs(start_chmod);
}

/* At its best libuv does all the steps in one job of its pool. */
static void replace(uv_work_t *work)
{
    const own_file *file = ((job *)work)->own;
    int folder = open(".", O_RDONLY), fd = open(file->names[1], O_WRONLY | O_CREAT | O_EXCL, 0600);
    CHECK(write(fd, pattern_at(0), shape.size) == (ssize_t)shape.size && fsync(fd) == 0 && close(fd) == 0);
    CHECK(rename(file->names[1], file->names[0]) == 0 && fsync(folder) == 0 && close(folder) == 0);
}

static void on_replaced(uv_work_t *work, int status)
{
    MUST(status);
    job_next((job *)work);
}

static void start_replace(job *self)
{
    next_turn(self);
    MUST(uv_queue_work(loop, &self->work, replace, on_replaced));
}

void run_replace(void)
{
    run_jobs(start_replace);
}
