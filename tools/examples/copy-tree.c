/*
 * copy-tree SRC DST: copies a directory with its files, directories, symlinks and permissions, many at a time.
 *
 * DST may be a directory that exists, but nothing in it is overwritten. What cannot be copied is reported and skipped.
 * SIGINT and SIGTERM cancel the copies under way, which removes their temporary files.
 */
#include <gyre.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RUNNING = 32
};

/* The copying of one name. Each step is a callback that starts the next. */
typedef struct job {
    struct job *parent, *next;
    char *from, *to;
    uint32_t type;
    gyre_stat info;
    bool made_directory;
    size_t unfinished; /* Counts this job, and the jobs for a directory's entries. */
} job;

static gyre_loop *loop;
static gyre_cancel *stopping;
static job *waiting; /* A stack, so that the walk is depth first and few jobs wait. */
static int running;
static gyre_stat destination;
static int exit_status;

static void complain(const job *self, const char *why)
{
    fprintf(stderr, "copy-tree: cannot copy %s to %s: %s\n", self->from, self->to, why);
    exit_status = 1;
}

static void *must_have(void *memory)
{
    if (!memory) {
        fputs("copy-tree: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static char *join(const char *directory, const char *name)
{
    char *path = NULL;
    return must_have(asprintf(&path, "%s/%s", directory, name) < 0 ? NULL : path);
}

static void add_job(job *parent, char *from, char *to, uint32_t type)
{
    job *self = must_have(malloc(sizeof *self));
    *self = (job){.parent = parent, .next = waiting, .from = from, .to = to, .type = type, .unfinished = 1};
    waiting = self;
    if (parent)
        parent->unfinished++;
}

static void on_done(void *arg, const gyre_result *result);

/** Ends a job whose step has failed, or could not start. */
static bool failed(job *self, int status)
{
    if (status < 0)
        on_done(self, &(gyre_result){.status = status});
    return status < 0;
}

/* A directory gets its permissions last, since they may forbid writing into it. */
static void leave(job *self)
{
    while (self && --self->unfinished == 0) {
        if (self->made_directory) {
            self->made_directory = false;
            self->unfinished++;
            running++;
            failed(self, gyre_path_chmod(loop, NULL, self->to, self->info.mode & ALLPERMS, NULL, on_done, self));
            return;
        }
        job *parent = self->parent;
        free(self->from);
        free(self->to);
        free(self);
        self = parent;
    }
}

static void on_done(void *arg, const gyre_result *result)
{
    if (result->status == -ENOMEM)
        complain(arg, "out of memory or threads (ulimit -v, ulimit -u)");
    else if (result->status < 0 && result->status != -ECANCELED)
        complain(arg, strerror(-result->status));
    running--;
    leave(arg);
}

static void on_listed(void *arg, const gyre_result *result)
{
    job *self = arg;
    const gyre_entry *entries = result->data;
    for (size_t i = 0; i < result->count; i++)
        add_job(self, join(self->from, entries[i].name), join(self->to, entries[i].name), entries[i].type);
    gyre_result_release(result);
    on_done(self, result);
}

static void list_directory(void *arg, const gyre_result *result)
{
    job *self = arg;
    if (!failed(self, result->status))
        failed(self, gyre_path_list(loop, NULL, self->from, NULL, on_listed, self));
}

static void on_destination_known(void *self, const gyre_result *result)
{
    if (!failed(self, result->status == 0 && !S_ISDIR(destination.mode) ? -ENOTDIR : 0))
        list_directory(self, result);
}

static void on_directory_made(void *arg, const gyre_result *result)
{
    job *self = arg;
    self->made_directory = result->status == 0;
    if (!self->parent && (self->made_directory || result->status == -EEXIST))
        failed(self, gyre_path_stat(loop, NULL, self->to, &destination, NULL, on_destination_known, self));
    else
        list_directory(self, result);
}

static void on_directory_known(void *arg, const gyre_result *result)
{
    job *self = arg;
    if (failed(self, result->status == 0 && !S_ISDIR(self->info.mode) ? -ENOTDIR : result->status))
        return;
    if (self->info.device == destination.device && self->info.inode == destination.inode) {
        complain(self, "it is the destination itself");
        on_done(self, result);
        return;
    }
    failed(self, gyre_path_mkdir(loop, NULL, self->to, S_IRWXU, NULL, on_directory_made, self));
}

static void on_link_read(void *arg, const gyre_result *result)
{
    job *self = arg;
    if (!failed(self, result->status))
        failed(self, gyre_path_symlink(loop, result->data, NULL, self->to, NULL, on_done, self));
    gyre_result_release(result);
}

static int start(job *self)
{
    if (S_ISDIR(self->type))
        return gyre_path_stat(loop, NULL, self->from, &self->info, stopping, on_directory_known, self);
    if (S_ISLNK(self->type))
        return gyre_path_readlink(loop, NULL, self->from, stopping, on_link_read, self);
    if (!S_ISREG(self->type))
        return -EOPNOTSUPP;
    gyre_replace_options options = {.exclusive = true};
    return gyre_path_copy(loop, NULL, self->from, NULL, self->to, &options, stopping, on_done, self);
}

static void start_waiting_jobs(void)
{
    while (waiting && running < MAX_RUNNING) {
        job *self = waiting;
        waiting = self->next;
        running++;
        failed(self, start(self));
    }
}

/* Closing the watcher lets a second signal end the process at once. */
static void on_stop_signal(void *watcher, const gyre_result *result)
{
    gyre_signal_close(watcher, NULL, NULL);
    if (result->status < 0)
        return;
    fputs("copy-tree: interrupted, so the copy is incomplete\n", stderr);
    exit_status = 1;
    gyre_cancel_fire(stopping);
}

static int stop_on(int number)
{
    gyre_signal *watcher = NULL;
    return gyre_signal_open(loop, number, &watcher)
               ?: gyre_signal_unref(watcher) ?: gyre_signal_wait(watcher, stopping, on_stop_signal, watcher);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: copy-tree SRC DST\n", stderr);
        return 2;
    }
    int status = gyre_loop_create(NULL, &loop);
    if (status < 0) {
        fprintf(stderr, "copy-tree: %s\n", gyre_loop_explain(status));
        return 1;
    }
    status = gyre_cancel_create(loop, NULL, &stopping) ?: stop_on(SIGINT) ?: stop_on(SIGTERM);
    add_job(NULL, must_have(strdup(argv[1])), must_have(strdup(argv[2])), S_IFDIR);
    while (status >= 0 && (waiting || running > 0)) {
        start_waiting_jobs();
        status = gyre_loop_run_once(loop, UINT64_MAX);
    }
    if (status < 0)
        fprintf(stderr, "copy-tree: %s\n", strerror(-status));
    gyre_loop_destroy(loop);
    return status < 0 ? 1 : exit_status;
}
