#include "stress/mounts/held.h"

#include "bench/fuse/passthrough.h"
#include "support/program.h"

#include <limits.h>
#include <linux/fuse.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <time.h>

/* From <linux/fs.h>, which clashes with <sys/mount.h> in some versions of glibc. */
#ifndef FIFREEZE
#define FIFREEZE _IOWR('X', 119, int)
#define FITHAW _IOWR('X', 120, int)
#endif

enum {
    TICK_NS = 100000,
    PATIENCE_SECONDS = 5,
};

typedef enum holding {
    ANSWER,
    ANSWER_SLOWLY,
    HOLD,
    HANG,
} holding;

/* Shared with the process that holds the requests. */
static struct {
    _Atomic holding mode;
    atomic_uint ticks, requests;
    atomic_bool waiting, blocked;
    atomic_uint blocked_opcode;
    sem_t release;
} * shared;

static gyre_timer *ticker;
static pid_t fuse_server, freezer;
static char mount_point[PATH_MAX];
static int namespace_status;

/* Criterion's processes have threads by the time that a test runs. */
__attribute__((constructor)) static void allow_mounting(void)
{
    namespace_status = become_root_in_namespace();
}

/* Runs in the child that holds the requests. It also gives up if the test has crashed, so that nothing stays held or
 * frozen. */
static void wait_for_release(unsigned opcode)
{
    shared->requests++;
    shared->waiting = true;
    for (unsigned ticks = shared->ticks, still = 0; still < PATIENCE_SECONDS;) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec++;
        if (sem_clockwait(&shared->release, CLOCK_MONOTONIC, &deadline) == 0)
            return;
        if (shared->mode < HOLD && atomic_exchange(&shared->waiting, false))
            return;
        still = ticks == shared->ticks ? still + 1 : 0;
        ticks = shared->ticks;
    }
    shared->blocked_opcode = opcode;
    shared->blocked = true;
}

static void before_request(void *arg, unsigned opcode)
{
    (void)arg;
    if (shared->mode == ANSWER_SLOWLY)
        usleep(10000);
    else if (shared->mode >= HOLD && !shared->blocked && opcode != FUSE_INIT)
        wait_for_release(opcode);
}

static void release(void)
{
    if (atomic_exchange(&shared->waiting, false))
        sem_post(&shared->release);
}

static void on_tick(void *arg)
{
    (void)arg;
    static unsigned requests_seen;
    shared->ticks++;
    if (shared->mode == HOLD && requests_seen == shared->requests)
        release();
    requests_seen = shared->requests;
}

static void start_holding(holding mode)
{
    if (!ticker) {
        OK(gyre_timer_create(loop, on_tick, NULL, &ticker));
        OK(gyre_timer_unref(ticker));
        OK(gyre_timer_start(ticker, TICK_NS, TICK_NS));
    }
    shared->mode = mode;
}

static void end_holding(holding mode)
{
    shared->mode = mode;
    release();
    if (freezer > 0)
        waitpid(freezer, NULL, 0);
    freezer = 0;
    if (ticker)
        gyre_timer_destroy(ticker);
    ticker = NULL;
}

void hold(void)
{
    start_holding(HOLD);
}

void hang(void)
{
    start_holding(HANG);
}

void release_without_loop(void)
{
    end_holding(ANSWER_SLOWLY);
}

void wait_until_held(void)
{
    RUN_UNTIL_OR_FAIL(shared->waiting || shared->blocked, "no request");
}

unsigned requests_held(void)
{
    return shared->requests;
}

void turn_many_times(void)
{
    for (int i = 0; i < 50; i++)
        run_a_little();
}

unsigned stop_holding(const char *situation)
{
    end_holding(ANSWER);
    cr_assert_not(shared->blocked, "the loop was blocked (%s); the FUSE opcode, if any, was %u", situation,
                  shared->blocked_opcode);
    return atomic_exchange(&shared->requests, 0);
}

void expect_loop_stayed_free(void)
{
    hold();
    OK(gyre_loop_run(loop));
    cr_assert_gt(stop_holding(criterion_current_test->name), 0, "no request reached the file system");
}

static void need_namespace(void)
{
    if (namespace_status < 0)
        cr_skip_test("mounting needs root or a user namespace: %s", strerror(-namespace_status));
}

void mount_fuse(caching cached)
{
    need_namespace();
    pid_t server = passthrough_mount(&(passthrough_options){
        .source = "disk",
        .mount_point = "mnt",
        .cache_names = cached >= CACHE_NAMES,
        .cache_attributes = cached == CACHE_EVERYTHING,
        .before_request = before_request,
    });
    if (server == -EACCES || server == -EPERM || server == -ENOENT || server == -ENODEV)
        cr_skip_test("this user cannot mount FUSE through /dev/fuse: %s", strerror(-server));
    cr_assert_gt(server, 0, "cannot mount FUSE: %s", strerror(-server));
    fuse_server = server;
    OK(access("mnt", F_OK));
}

void mount_tmpfs(void)
{
    need_namespace();
    OK(mount("tmpfs", "mnt", "tmpfs", 0, NULL));
}

void mount_ext4_at(const char *directory)
{
    need_namespace();
    if (access("/dev/loop-control", W_OK) < 0)
        cr_skip_test("a file system of the test's own needs a loop device, and so root");
    transcript made = run_shell("PATH=$PATH:/sbin; mke2fs -q -t ext4 %s.image 16M && mount -n -o loop %s.image %s",
                                directory, directory, directory);
    cr_assert_eq(made.status, 0, "%s", made.errors);
}

void mount_ext4(void)
{
    mount_ext4_at("mnt");
}

/* The child does the freezing, so that it can thaw the file system even if the test crashes. */
void freeze(void)
{
    hang();
    freezer = fork();
    if (freezer == 0) {
        setsid();
        closefrom(3);
        int root = open(mount_point, O_RDONLY | O_DIRECTORY);
        if (ioctl(root, FIFREEZE, 0) < 0)
            _exit(1);
        wait_for_release(0);
        _exit(ioctl(root, FITHAW, 0) < 0);
    }
    cr_assert_gt(freezer, 0);
    wait_until_held();
}

void unmount(void)
{
    if (namespace_status == 0)
        umount2(mount_point, MNT_DETACH);
    if (fuse_server > 0 && kill(fuse_server, SIGKILL) == 0)
        waitpid(fuse_server, NULL, 0);
    fuse_server = 0;
}

void mounts_begin(void)
{
    if (namespace_status == 0)
        namespace_status = make_mounts_private();
    fixture_begin();
    OK(mkdir("disk", 0755));
    OK(mkdir("mnt", 0755));
    cr_assert_not_null(realpath("mnt", mount_point));
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(shared, MAP_FAILED);
    OK(sem_init(&shared->release, true, 0));
}

void mounts_end(void)
{
    end_holding(ANSWER);
    unmount();
    /* Such a test has failed already, and left its handles open. */
    if (shared->blocked && loop && gyre_loop_destroy(loop) == 0)
        loop = NULL;
    fixture_end();
}
