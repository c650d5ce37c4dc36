/* A process that is killed in the middle of its work: whatever it was told had succeeded is there. */
#include "stress/faults/inject.h"
#include "support/fixture.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

SUITE(kill);

enum {
    KILLS = 24,
    VERSIONS = 1000,
    RECORD_BYTES = 1000,
    MAX_BYTES = 8 << 20,
};

static atomic_size_t *acknowledged;
static char content[MAX_BYTES];
static int requests_left;

static int die_at_a_request(const gyre__sqe *entry)
{
    (void)entry;
    if (requests_left-- == 0)
        raise(SIGKILL);
    return 0;
}

static pid_t start_victim(gyre_fn *work, bool dies_by_itself)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    inject.request = dies_by_itself ? die_at_a_request : NULL;
    if (gyre_loop_create(NULL, &loop) == 0 && gyre_fiber_spawn(loop, work, NULL, NULL, NULL, NULL) == 0)
        gyre_loop_run(loop);
    _exit(1);
}

/* First between each two requests in turn, and then at random moments, which also fall inside requests. */
static void kill_repeatedly(gyre_fn *work, void (*check)(size_t size))
{
    acknowledged = mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1;
    for (int i = 0; i < 2 * KILLS; i++) {
        write_text_file("file", "");
        *acknowledged = 0;
        requests_left = i;
        pid_t pid = start_victim(work, i < KILLS);
        int status = 0;
        if (i >= KILLS) {
            RUN_UNTIL(*acknowledged > 0);
            usleep(random_below(&seed, 3000));
            OK(kill(pid, SIGKILL));
        }
        IS(waitpid(pid, &status, 0), pid);
        IS(status, SIGKILL);
        int fd = open("file", O_RDONLY | O_CLOEXEC);
        check(read(fd, content, sizeof content));
        OK(close(fd));
    }
    munmap(acknowledged, sizeof *acknowledged);
}

/* A version is told by its size, and its bytes begin at that offset of the pattern. */
static void replace_again_and_again(void *arg)
{
    (void)arg;
    for (size_t size = 100000; size < 100000 + VERSIONS; size++) {
        fill_pattern(content, size, size);
        if (gyre_await(gyre_path_replace, loop, NULL, "file", content, size, NULL).status < 0)
            return;
        *acknowledged = size;
    }
    gyre_fiber_sleep(60 * GYRE_SECOND);
}

static void expect_a_whole_version(size_t size)
{
    size_t next = *acknowledged ? *acknowledged + 1 : 100000;
    IS(size, size == next ? next : *acknowledged);
    expect_pattern(content, size, size);
}

Test(kill, a_replaced_file_is_the_last_acknowledged_version_or_the_next_and_whole)
{
    kill_repeatedly(replace_again_and_again, expect_a_whole_version);
}

static void acknowledge(void *size, const gyre_result *result)
{
    if (result->status == 0)
        *acknowledged = (uintptr_t)size;
}

/* Writes go on while earlier syncs are under way. */
static void append_and_sync(void *arg)
{
    (void)arg;
    gyre_open_options options = {.flags = O_WRONLY | O_APPEND};
    gyre_stream *log = gyre_await(gyre_file_open_stream, loop, NULL, "file", &options).stream;
    for (size_t size = RECORD_BYTES; size <= MAX_BYTES; size += RECORD_BYTES) {
        fill_pattern(content, RECORD_BYTES, size - RECORD_BYTES);
        gyre_write(log, content, RECORD_BYTES, NULL, NULL, NULL);
        if (gyre_sync(log, NULL, acknowledge, (void *)size) < 0)
            _exit(1);
        gyre_fiber_sleep(100 * GYRE_MICROSECOND);
    }
    gyre_fiber_sleep(60 * GYRE_SECOND);
}

static void expect_all_acknowledged_records(size_t size)
{
    cr_assert_geq(size, *acknowledged);
    expect_pattern(content, size, 0);
}

Test(kill, a_log_has_every_acknowledged_record_and_no_hole)
{
    kill_repeatedly(append_and_sync, expect_all_acknowledged_records);
}
