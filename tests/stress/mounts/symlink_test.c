/* Calls that reach a hung mount through a symlink that is not cached do not delay the file system of the symlink. */
#include "stress/mounts/held.h"
#include "support/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

static void symlinks_end(void)
{
    umount2("near", MNT_DETACH);
    mounts_end();
}

TestSuite(uncached_symlink, .init = mounts_begin, .fini = symlinks_end, .timeout = 120);

/* More than a file system's share of any kind. */
enum {
    CROWD = 80
};

typedef int start_fn(const char *path, outcome *pending);

static outcome crowd[CROWD];
static gyre_stat info;

/* Each call has a symlink of its own. A remount drops the unused names of that one file system from the cache. */
static void make_uncached_symlinks(const char *target)
{
    OK(mkdir("near/deep", 0755));
    for (int i = 0; i < CROWD; i++) {
        char path[32];
        snprintf(path, sizeof path, "near/deep/%d", i);
        OK(symlink(target, path));
    }
    OK(mount(NULL, "near", NULL, MS_REMOUNT, NULL));
}

static void mount_both(void)
{
    write_text_file("disk/f", "text");
    OK(mkdir("near", 0755));
    mount_ext4_at("near");
    mount_fuse(CACHE_NOTHING);
}

static void expect_success(outcome *pending, const char *what)
{
    RUN_UNTIL_OR_FAIL(pending->calls > 0, what);
    OK(pending->result.status);
    gyre_result_release(&pending->result);
}

static void expect_no_delay(start_fn *start, const char *rest)
{
    hang();
    for (int i = 0; i < CROWD; i++) {
        char path[64];
        snprintf(path, sizeof path, "near/deep/%d%s", i, rest);
        OK(start(path, &crowd[i]));
    }
    wait_until_held();
    turn_many_times();
    outcome near[3] = {0};
    OK(gyre_path_write(loop, NULL, "near/new", "text", 4, NULL, NULL, record, &near[0]));
    expect_success(&near[0], "a write");
    OK(gyre_path_read(loop, NULL, "near/new", 0, NULL, record, &near[1]));
    expect_success(&near[1], "a read");
    OK(gyre_path_chmod(loop, NULL, "near/new", 0600, NULL, record, &near[2]));
    expect_success(&near[2], "a chmod");
    for (int i = 0; i < CROWD; i++)
        OK(crowd[i].calls);
    stop_holding("hung");
    for (int i = 0; i < CROWD; i++)
        expect_success(&crowd[i], "a released call");
}

static void expect_no_delay_through(const char *target, start_fn *start, const char *rest)
{
    mount_both();
    make_uncached_symlinks(target);
    expect_no_delay(start, rest);
}

static int start_stat(const char *path, outcome *pending)
{
    return gyre_path_stat(loop, NULL, path, &info, NULL, record, pending);
}

static int start_read(const char *path, outcome *pending)
{
    return gyre_path_read(loop, NULL, path, 0, NULL, record, pending);
}

static int start_write(const char *path, outcome *pending)
{
    return gyre_path_write(loop, NULL, path, "text", 4, NULL, NULL, record, pending);
}

static int start_write_below_handle(const char *path, outcome *pending)
{
    gyre_file *near = NULL;
    OK(gyre_file_adopt(loop, open("near", O_RDONLY | O_CLOEXEC), &near));
    OK(gyre_path_write(loop, near, path + strlen("near/"), "text", 4, NULL, NULL, record, pending));
    return gyre_file_close(near, NULL, NULL);
}

static int start_list(const char *path, outcome *pending)
{
    return gyre_path_list(loop, NULL, path, NULL, record, pending);
}

static int start_chmod(const char *path, outcome *pending)
{
    return gyre_path_chmod(loop, NULL, path, 0644, NULL, record, pending);
}

static int start_rename(const char *path, outcome *pending)
{
    return gyre_path_rename(loop, NULL, path, NULL, path, 0, NULL, record, pending);
}

Test(uncached_symlink, stats)
{
    expect_no_delay_through("../../mnt", start_stat, "/f");
}

Test(uncached_symlink, stats_through_a_text_that_is_too_long_for_the_inode)
{
    expect_no_delay_through("./././././././././././././././././././././././././././././././././../../mnt", start_stat,
                            "/f");
}

Test(uncached_symlink, reads)
{
    expect_no_delay_through("../../mnt/f", start_read, "");
}

Test(uncached_symlink, writes_through_the_last_name)
{
    expect_no_delay_through("../../mnt/f", start_write, "");
}

Test(uncached_symlink, writes_below_a_handle)
{
    expect_no_delay_through("../../mnt/f", start_write_below_handle, "");
}

Test(uncached_symlink, listings)
{
    expect_no_delay_through("../../mnt", start_list, "");
}

Test(uncached_symlink, calls_with_no_opcode)
{
    expect_no_delay_through("../../mnt", start_chmod, "/f");
}

Test(uncached_symlink, renames)
{
    expect_no_delay_through("../../mnt", start_rename, "/f");
}

Test(uncached_symlink, stats_from_overlayfs)
{
    write_text_file("disk/f", "text");
    mount_fuse(CACHE_NOTHING);
    OK(run_shell("mkdir -p near lower/deep upper work && for i in $(seq 0 %d); do ln -s ../../mnt lower/deep/$i; done",
                 CROWD)
           .status);
    if (mount("overlay", "near", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work") < 0)
        cr_skip_test("cannot mount overlayfs here: %s", strerror(errno));
    expect_no_delay(start_stat, "/f");
    OK(rmdir("work/work"));
}

Test(uncached_symlink, a_cancel_ends_a_call_whose_names_are_being_looked_up)
{
    mount_both();
    make_uncached_symlinks("../../mnt");
    gyre_cancel *token = new_token();
    hang();
    for (int i = 0; i < CROWD; i++)
        OK(gyre_path_stat(loop, NULL, "near/deep/0/f", &info, token, record, &crowd[i]));
    OK(gyre_cancel_fire(token));
    for (int i = 0; i < CROWD; i++) {
        RUN_UNTIL_OR_FAIL(crowd[i].calls > 0, "a cancelled call");
        IS(crowd[i].result.status, -ECANCELED);
    }
    OK(stop_holding("hung"));
}
