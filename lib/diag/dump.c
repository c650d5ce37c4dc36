/* The text of a fiber dump. It is written off the loops, since naming a function reads its file. */
#include "base/thread.h"
#include "diag/census.h"
#include "os/cpus.h"
#include "os/signal.h"

#include <gyre/pool.h>

#include <inttypes.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

typedef struct code_name {
    gyre__entry entry;
    gyre__link link;
    char text[256];
} code_name;

typedef struct dump {
    FILE *out;
    gyre__table names_by_address;
    gyre__list names;
    int status;
} dump;

static const char *name_of(dump *self, const void *code)
{
    uint64_t hash = gyre__hash_number((uintptr_t)code);
    gyre__entry *known = gyre__table_find(&self->names_by_address, hash, NULL);
    if (known)
        return GYRE__OWNER(known, code_name, entry)->text;
    code_name *name = malloc(sizeof *name);
    if (!name || gyre__table_insert(&self->names_by_address, &name->entry, hash) < 0) {
        free(name);
        self->status = -ENOMEM;
        return "";
    }
    gyre__list_push(&self->names, &name->link);
    return gyre_code_name(code, name->text, sizeof name->text);
}

static void print_frames(dump *self, void *const *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(self->out, "    in %s\n", name_of(self, (const char *)frames[i] - 1));
}

static void print_silent_loop(void *arg, int thread_id)
{
    dump *self = arg;
    gyre__backtrace trace = {0};
    int fd = gyre__backtrace_open_thread(thread_id);
    if (fd >= 0) {
        gyre__backtrace_sleeper(fd, &trace);
        close(fd);
    }
    fprintf(self->out, "The loop on thread %d does not answer, so its fibers are left out\n", thread_id);
    print_frames(self, trace.frames, trace.count);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* "%f" would follow the program's locale, which may have a decimal comma. */
static void print_seconds(dump *self, uint64_t time_ns, const char *after)
{
    uint64_t time_ms = (time_ns + GYRE_MILLISECOND / 2) / GYRE_MILLISECOND;
    fprintf(self->out, "%" PRIu64 ".%03" PRIu64 "%s", time_ms / 1000, time_ms % 1000, after);
}

static void print_count(dump *self, const gyre__fiber_count *count)
{
    const char *name = gyre__fiber_count_name(count);
    fprintf(self->out, "%zu fiber%s \"%s\" awaiting %s for ", count->fibers, plural(count->fibers),
            *name ? name : name_of(self, (const void *)count->fn), count->site);
    if (count->longest_ns - count->shortest_ns >= GYRE_MILLISECOND)
        print_seconds(self, count->shortest_ns, " to ");
    print_seconds(self, count->longest_ns, " s\n");
    print_frames(self, count->frames, count->frame_count);
}

static int most_fibers_then_longest_wait(const void *first, const void *second)
{
    const gyre__fiber_count *a = *(void *const *)first;
    const gyre__fiber_count *b = *(void *const *)second;
    if (a->fibers != b->fibers)
        return a->fibers > b->fibers ? -1 : 1;
    return (a->longest_ns < b->longest_ns) - (a->longest_ns > b->longest_ns);
}

static int print_census(dump *self, const gyre__census *census)
{
    void **sorted = calloc(census->table.count + 1, sizeof *sorted);
    if (!sorted)
        return -ENOMEM;
    size_t count = 0;
    GYRE__EACH (link, &census->counts)
        sorted[count++] = GYRE__OWNER(link, gyre__fiber_count, link);
    qsort(sorted, count, sizeof *sorted, most_fibers_then_longest_wait);
    fprintf(self->out, "Process %d has %zu fiber%s on %zu loop%s\n", getpid(), census->fibers, plural(census->fibers),
            census->loops, plural(census->loops));
    for (size_t i = 0; i < count; i++)
        print_count(self, sorted[i]);
    free(sorted);
    return self->status;
}

static gyre_result make_dump(void *unused)
{
    (void)unused;
    char *text = NULL;
    size_t size = 0;
    dump self = {.out = open_memstream(&text, &size)};
    if (!self.out)
        return (gyre_result){.status = -ENOMEM};
    gyre__list_init(&self.names);
    gyre__census census;
    int status = gyre__census_take(&census, print_silent_loop, &self) ?: print_census(&self, &census);
    gyre__census_free(&census);
    GYRE__EACH (link, &self.names)
        free(GYRE__OWNER(link, code_name, link));
    gyre__table_free(&self.names_by_address);
    bool whole = status == 0 && !ferror(self.out);
    if (fclose(self.out) == 0 && whole)
        return gyre_result_of_memory(text, size);
    free(text);
    return (gyre_result){.status = -ENOMEM};
}

int gyre_fiber_dump(gyre_loop *loop, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_pool_run(loop, make_dump, NULL, cancel, cb, arg);
}

/* Dumps on a signal. */

static sem_t signalled;

static void on_signal(void)
{
    sem_post(&signalled);
}

/* A line at a time, so that a pipe does not mix another writer's bytes into one. The descriptor may be non-blocking. */
static void write_lines(const char *text)
{
    while (*text) {
        ssize_t written = write(STDERR_FILENO, text, strcspn(text, "\n") + 1);
        if (written > 0)
            text += written;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else
            return;
    }
}

/* A process can start with the signal blocked in every thread, so this one accepts it. */
static void *run_dumper(void *number)
{
    pthread_setname_np(pthread_self(), "gyre-dump");
    gyre__signal_set_blocked((int)(intptr_t)number, false);
    for (;;) {
        if (sem_wait(&signalled) < 0)
            continue;
        while (sem_trywait(&signalled) == 0)
            continue;
        gyre_result text = make_dump(NULL);
        write_lines(text.status == 0 ? text.data : "There is not enough memory to list the fibers\n");
        gyre_result_release(&text);
    }
    return NULL;
}

static int start_dumper(int number)
{
    static pid_t process; /* The process in which the thread was started. */
    if (process == getpid())
        return 0;
    sem_init(&signalled, 0, 0);
    int status = gyre__thread_start_detached(run_dumper, (void *)(intptr_t)number);
    process = status == 0 ? getpid() : 0;
    return status;
}

int gyre_fiber_dump_on_signal(int number)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!gyre__signal_can_be_caught(number))
        return -EINVAL;
    pthread_mutex_lock(&lock);
    int status = start_dumper(number);
    pthread_mutex_unlock(&lock);
    return status ?: gyre__signal_catch(number, on_signal);
}
