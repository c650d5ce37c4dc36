#include "lib/fs/helpers.h"
#include "support/program.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

SUITE(whole);

static const size_t sizes[] = {0, 1, 4095, 4096, 4097, 512 << 10, 4 << 20, (4 << 20) + 1};

Test(whole, files_of_any_size_are_read_copied_and_replaced)
{
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        write_pattern_file("file", sizes[i]);
        gyre_result read = RUN(gyre_path_read, loop, NULL, "file", sizes[i]);
        OK(read.status);
        IS(read.count, sizes[i]);
        expect_pattern(read.data, read.count, 0);
        IS(((char *)read.data)[read.count], 0);
        OK(RUN(gyre_path_replace, loop, NULL, "replaced", read.data, read.count, NULL).status);
        expect_file_pattern("replaced", sizes[i]);
        IS(RUN(gyre_path_copy, loop, NULL, "file", NULL, "copied", NULL).count, sizes[i]);
        expect_file_pattern("copied", sizes[i]);
        gyre_result_release(&read);
    }
    IS(count_names("."), 3);
}

Test(whole, a_file_that_does_not_know_its_size_is_read_to_its_end)
{
    expect_string(RUN(gyre_path_read, loop, NULL, "/proc/sys/kernel/ostype", 6), "Linux\n");
    expect_string(RUN(gyre_path_read, loop, NULL, "/dev/null", 0), "");
    gyre_result maps = RUN(gyre_path_read, loop, NULL, "/proc/self/smaps", 0);
    OK(maps.status);
    cr_assert_gt(maps.count, 3 * 4096);
    IS(strstr(maps.data, "[stack]") != NULL, true);
    gyre_result_release(&maps);
    OK(RUN(gyre_path_copy, loop, NULL, "/proc/sys/kernel/ostype", NULL, "copy", NULL).status);
    expect_file_text("copy", "Linux\n");
}

Test(whole, a_file_that_overstates_its_size_is_read_and_copied_as_it_is)
{
    const char *path = "/sys/devices/system/cpu/possible";
    gyre_result read = RUN(gyre_path_read, loop, NULL, path, 100);
    OK(read.status);
    IS(((char *)read.data)[read.count - 1], '\n');
    IS(RUN(gyre_path_copy, loop, NULL, path, NULL, "copy", NULL).count, read.count);
    expect_file_text("copy", read.data);
    gyre_result_release(&read);
}

Test(whole, a_read_stops_at_its_limit)
{
    write_pattern_file("file", 5000);
    IS(RUN(gyre_path_read, loop, NULL, "file", 4999).status, -EFBIG);
    IS(RUN(gyre_path_read, loop, NULL, "/proc/sys/kernel/ostype", 5).status, -EFBIG);
    IS(RUN(gyre_path_read, loop, NULL, "/dev/zero", 1 << 20).status, -EFBIG);
    OK(truncate("file", (off_t)3 << 30));
    IS(RUN(gyre_path_read, loop, NULL, "file", 0).status, -EFBIG);
}

Test(whole, a_small_file_is_opened_and_read_with_a_request_each)
{
    write_pattern_file("file", 4096);
    uint64_t before = stats().completions;
    gyre_result read = RUN(gyre_path_read, loop, NULL, "file", 0);
    IS(read.count, 4096);
    IS(stats().completions - before, 2);
    gyre_result_release(&read);
}

Test(whole, a_reader_sees_the_old_file_or_the_new_in_every_turn)
{
    enum {
        SIZE = 2 << 20
    };
    static char data[SIZE];
    fill_pattern(data, SIZE, 0);
    write_text_file("file", "old");
    outcome replaced = {0};
    OK(gyre_path_replace(loop, NULL, "file", data, SIZE, NULL, NULL, record, &replaced));
    while (replaced.calls == 0) {
        off_t size = lstat_of("file").st_size;
        IS(size == 3 || size == SIZE, true);
        run_a_little();
    }
    OK(replaced.result.status);
    expect_file_pattern("file", SIZE);
}

Test(whole, permissions_come_from_the_options_the_source_the_old_file_or_the_umask)
{
    umask(027);
    OK(RUN(gyre_path_replace, loop, NULL, "file", "a", 1, NULL).status);
    IS(lstat_of("file").st_mode & ALLPERMS, 0640);
    OK(chmod("file", 0705));
    OK(RUN(gyre_path_replace, loop, NULL, "file", "b", 1, NULL).status);
    IS(lstat_of("file").st_mode & ALLPERMS, 0705);
    write_text_file("copy", "");
    OK(chmod("file", 04705));
    OK(RUN(gyre_path_copy, loop, NULL, "file", NULL, "copy", NULL).status);
    IS(lstat_of("copy").st_mode & ALLPERMS, 0705);
    OK(RUN(gyre_path_replace, loop, NULL, "file", "c", 1, &(gyre_replace_options){.mode = 0666}).status);
    IS(lstat_of("file").st_mode & ALLPERMS, 0666);
}

/* The owner and user 7 may read and write, and the group may do nothing, though the mode shows the mask of 6. */
static const char acl[] = "\2\0\0\0"
                          "\1\0\6\0\xff\xff\xff\xff"
                          "\2\0\6\0\7\0\0\0"
                          "\4\0\0\0\xff\xff\xff\xff"
                          "\x10\0\6\0\xff\xff\xff\xff"
                          "\x20\0\0\0\xff\xff\xff\xff";

static void make_file(const char *path, mode_t mode, bool with_acl)
{
    write_text_file(path, "old");
    OK(chmod(path, mode));
    if (with_acl && setxattr(path, "system.posix_acl_access", acl, sizeof acl - 1, 0) < 0)
        cr_skip_test("this file system has no ACLs");
}

static void give_default_acl(const char *directory)
{
    if (setxattr(directory, "system.posix_acl_default", acl, sizeof acl - 1, 0) < 0)
        cr_skip_test("this file system has no ACLs");
}

static void expect_permissions(const char *path, mode_t mode, bool with_acl)
{
    char found[sizeof acl] = "";
    IS(lstat_of(path).st_mode & ALLPERMS, mode);
    IS(getxattr(path, "system.posix_acl_access", found, sizeof found), with_acl ? (ssize_t)sizeof acl - 1 : -1);
    IS(memcmp(found, acl, sizeof acl) == 0, with_acl);
}

Test(whole, a_replaced_file_keeps_its_acl_and_only_a_new_one_gets_its_directorys)
{
    make_file("with", 0660, true);
    make_file("without", 0640, false);
    OK(RUN(gyre_path_replace, loop, NULL, "with", "new", 3, NULL).status);
    expect_permissions("with", 0660, true);

    give_default_acl(".");
    OK(RUN(gyre_path_replace, loop, NULL, "without", "new", 3, NULL).status);
    expect_permissions("without", 0640, false);
    OK(RUN(gyre_path_replace, loop, NULL, "new", "new", 3, NULL).status);
    expect_permissions("new", 0660, true);
}

Test(whole, a_copy_has_the_permissions_of_its_source_whatever_acl_is_at_the_destination)
{
    static const mode_t modes[] = {0600, 0640, 0755};
    OK(mkdir("shared", 0700));
    give_default_acl("shared");
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        make_file("source", modes[i], false);
        make_file("old", 0660, true);
        OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "old", NULL).status);
        expect_permissions("old", modes[i], false);
        OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "shared/new", NULL).status);
        expect_permissions("shared/new", modes[i], false);
        OK(unlink("shared/new"));
    }
}

Test(whole, a_copy_does_not_give_the_mask_of_an_acl_to_the_group)
{
    make_file("source", 0660, true);
    OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "copy", NULL).status);
    expect_permissions("copy", 0660, true);

    OK(mkdir("plain", 0700));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("none", "plain", "ramfs", 0, NULL) < 0)
        cr_skip_test("needs the right to mount");
    OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "plain/copy", NULL).status);
    expect_permissions("plain/copy", 0600, false);
    OK(umount2("plain", MNT_DETACH));
}

Test(whole, a_mode_in_the_options_leaves_no_acl)
{
    gyre_replace_options options = {.mode = 0640};
    make_file("source", 0660, true);
    make_file("old", 0660, true);
    give_default_acl(".");
    OK(RUN(gyre_path_replace, loop, NULL, "old", "new", 3, &options).status);
    expect_permissions("old", 0640, false);
    OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "copy", &options).status);
    expect_permissions("copy", 0640, false);
}

Test(whole, a_file_whose_group_cannot_be_kept_gives_the_new_group_no_more_than_others)
{
    static const struct {
        const char *path;
        mode_t before, after;
    } files[] = {{"acl", 0660, 0600}, {"secret", 0640, 0600}, {"public", 0664, 0644}};
    for (int i = 0; i < 3; i++) {
        make_file(files[i].path, files[i].before, i == 0);
        if (chown(files[i].path, NOBODY, 5678) < 0)
            cr_skip_test("only root can give a file away");
    }
    OK(chmod(".", 0777));
    OK(setresuid(NOBODY, NOBODY, 0));
    for (int i = 0; i < 3; i++) {
        OK(RUN(gyre_path_replace, loop, NULL, files[i].path, "new", 3, NULL).status);
        expect_permissions(files[i].path, files[i].after, false);
    }
    OK(setresuid(0, 0, 0));
}

Test(whole, a_replace_without_proc_never_widens_access)
{
    make_file("with", 0660, true);
    make_file("without", 0664, false);
    make_file("unreadable", 0660, true);
    OK(chmod("unreadable", 0260));
    OK(chmod(".", 0777));
    if (chown("unreadable", NOBODY, 0) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || mount("none", "/proc", "ramfs", 0, NULL) < 0)
        cr_skip_test("needs the right to mount");
    OK(RUN(gyre_path_replace, loop, NULL, "with", "new", 3, NULL).status);
    OK(RUN(gyre_path_replace, loop, NULL, "without", "new", 3, NULL).status);
    OK(setresuid(NOBODY, NOBODY, 0));
    OK(RUN(gyre_path_replace, loop, NULL, "unreadable", "new", 3, NULL).status);
    OK(setresuid(0, 0, 0));
    OK(umount2("/proc", MNT_DETACH));
    expect_permissions("with", 0660, true);
    expect_permissions("without", 0664, false);
    expect_permissions("unreadable", 0200, false);
}

Test(whole, a_replaced_file_keeps_its_owner)
{
    write_text_file("file", "old");
    if (chown("file", NOBODY, NOBODY) < 0)
        cr_skip_test("only root can give a file away");
    OK(RUN(gyre_path_replace, loop, NULL, "file", "new", 3, NULL).status);
    IS(lstat_of("file").st_uid, NOBODY);
    IS(lstat_of("file").st_gid, NOBODY);
}

Test(whole, replacing_goes_through_a_symbolic_link_also_many_at_once)
{
    OK(mkdir("directory", 0700));
    write_text_file("directory/file", "old");
    OK(symlink("directory/file", "link"));
    for (int i = 0; i < 60; i++)
        OK(gyre_path_replace(loop, NULL, "link", "new", 3, NULL, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    expect_file_text("directory/file", "new");
    IS(count_names("directory"), 1);
    IS(S_ISLNK(lstat_of("link").st_mode), true);
}

Test(whole, a_destination_that_cannot_be_a_file_is_refused)
{
    write_text_file("file", "old");
    OK(symlink("missing", "dangling"));
    gyre_replace_options exclusive = {.exclusive = true};
    IS(RUN(gyre_path_replace, loop, NULL, "file", "x", 1, &exclusive).status, -EEXIST);
    IS(RUN(gyre_path_replace, loop, NULL, ".", "x", 1, NULL).status, -EISDIR);
    IS(RUN(gyre_path_replace, loop, NULL, "new/", "x", 1, NULL).status, -EISDIR);
    IS(RUN(gyre_path_replace, loop, NULL, "", "x", 1, NULL).status, -ENOENT);
    IS(RUN(gyre_path_replace, loop, NULL, "missing/file", "x", 1, NULL).status, -ENOENT);
    IS(RUN(gyre_path_replace, loop, NULL, "dangling", "x", 1, NULL).status, -ENOENT);
    IS(RUN(gyre_path_copy, loop, NULL, ".", NULL, "file", NULL).status, -EISDIR);
    IS(RUN(gyre_path_copy, loop, NULL, "missing", NULL, "file", NULL).status, -ENOENT);
    expect_file_text("file", "old");
    IS(count_names("."), 2);
}

Test(whole, of_exclusive_writers_exactly_one_wins)
{
    outcome ends[10] = {0};
    for (int i = 0; i < 10; i++)
        OK(gyre_path_replace(
            loop, NULL, "file", &"0123456789" [i], 1, &(gyre_replace_options) { .exclusive = true }, NULL, record,
            &ends[i]));
    OK(gyre_loop_run(loop));
    gyre_result read = RUN(gyre_path_read, loop, NULL, "file", 0);
    for (int i = 0; i < 10; i++)
        IS(ends[i].result.status, *(char *)read.data == '0' + i ? 0 : -EEXIST);
    IS(count_names("."), 1);
    gyre_result_release(&read);
}

Test(whole, a_full_disk_leaves_the_old_file_and_no_temporary_file)
{
    static char data[10000];
    write_text_file("file", "old");
    write_pattern_file("source", sizeof data);
    set_limit(RLIMIT_FSIZE, 6000);
    int replaced = RUN(gyre_path_replace, loop, NULL, "file", data, sizeof data, NULL).status;
    int copied = RUN(gyre_path_copy, loop, NULL, "source", NULL, "file", NULL).status;
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    IS(replaced, -EFBIG);
    IS(copied, -EFBIG);
    expect_file_text("file", "old");
    IS(count_names("."), 2);
}

Test(whole, a_replace_cancelled_at_any_step_says_which_file_is_there)
{
    for (int turns = 0; turns < 12; turns++) {
        write_text_file("file", "old");
        gyre_cancel *token = new_token();
        outcome replaced = {0};
        OK(gyre_path_replace(loop, NULL, "file", "new", 3, NULL, token, record, &replaced));
        for (int turn = 0; turn < turns; turn++)
            gyre_loop_run_once(loop, UINT64_MAX);
        OK(gyre_cancel_fire(token));
        int status = wait_for(&replaced).status;
        IS(status, status < 0 || turns == 0 ? -ECANCELED : 0);
        expect_file_text("file", status == 0 ? "new" : "old");
        IS(count_names("."), 1);
    }
}

Test(whole, a_copy_keeps_holes)
{
    const off_t middle = (off_t)3 << 30, size = (off_t)8 << 30;
    int fd = open("file", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    IS(pwrite(fd, "middle", 6, middle), 6);
    OK(ftruncate(fd, size));
    close(fd);
    IS(RUN(gyre_path_copy, loop, NULL, "file", NULL, "copy", NULL).count, size);
    IS(lstat_of("copy").st_size, size);
    cr_assert_lt(lstat_of("copy").st_blocks, 10000);
    char text[8];
    gyre_file *copy = open_file("copy", O_RDONLY);
    IS(RUN(gyre_file_read, copy, text, 8, middle - 1).count, 8);
    OK(memcmp(text, "\0middle\0", 8));
    close_file(copy);
}

static uint64_t free_bytes(const char *path)
{
    struct statvfs info;
    OK(statvfs(path, &info));
    return info.f_bfree * info.f_frsize;
}

Test(whole, a_copy_shares_its_blocks_where_the_file_system_can)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        run_shell("mkdir xfs && truncate -s 320M disk && mkfs.xfs -q disk && mount -o loop disk xfs").status != 0)
        cr_skip_test("needs mkfs.xfs, and the right to mount");
    write_pattern_file("xfs/file", 8 << 20);
    OK(run_shell("truncate -s 70M xfs/file && echo odd >>xfs/file && truncate -s 140000001 xfs/file").status);
    uint64_t before = free_bytes("xfs");
    IS(RUN(gyre_path_copy, loop, NULL, "xfs/file", NULL, "xfs/copy", NULL).count, 140000001);
    cr_assert_gt(free_bytes("xfs"), before - (1 << 20));
    IS(RUN(gyre_path_copy, loop, NULL, "xfs/file", NULL, "elsewhere", NULL).count, 140000001);
    OK(run_shell("cmp xfs/file elsewhere && echo new 1<>xfs/file && cmp xfs/copy elsewhere").status);
    OK(umount2("xfs", MNT_DETACH));
}

Test(whole, writing_creates_or_truncates_a_file_in_place)
{
    static char data[(4 << 20) + 1];
    fill_pattern(data, sizeof data, 0);
    umask(022);
    IS(RUN(gyre_path_write, loop, NULL, "file", data, sizeof data, &(gyre_write_options){.mode = 0660}).count,
       sizeof data);
    expect_file_pattern("file", sizeof data);
    IS(lstat_of("file").st_mode & ALLPERMS, 0640);
    OK(link("file", "other"));
    char text[] = "short";
    OK(gyre_path_write(loop, NULL, "file", text, 5, NULL, NULL, NULL, NULL));
    text[0] = '?';
    OK(gyre_loop_run(loop));
    expect_file_text("other", "short");
    OK(RUN(gyre_path_write, loop, NULL, "file", NULL, 0, NULL).status);
    expect_file_text("file", "");
}

Test(whole, a_failed_write_says_why_and_how_much_was_written)
{
    static char data[10000];
    write_text_file("file", "old");
    IS(RUN(gyre_path_write, loop, NULL, "file", "x", 1, &(gyre_write_options){.exclusive = true}).status, -EEXIST);
    IS(RUN(gyre_path_write, loop, NULL, ".", "x", 1, NULL).status, -EISDIR);
    IS(RUN(gyre_path_write, loop, NULL, "/dev/full", "x", 1, NULL).status, -ENOSPC);
    IS(gyre_path_write(loop, NULL, "file", NULL, 1, NULL, NULL, NULL, NULL), -EINVAL);
    expect_file_text("file", "old");
    set_limit(RLIMIT_FSIZE, 6000);
    gyre_result cut = RUN(gyre_path_write, loop, NULL, "file", data, sizeof data, NULL);
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    IS(cut.status, -EFBIG);
    IS(cut.count, 6000);
}

Test(whole, many_small_files_that_are_read_together_each_keep_their_own_bytes)
{
    enum {
        COUNT = 300
    };
    static outcome reads[COUNT];
    char path[16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(path, sizeof path, "%d", i);
        if (i % 7 != 0)
            write_pattern_file(path, (size_t)i * 250);
        OK(gyre_path_read(loop, NULL, path, 0, NULL, record, &reads[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        gyre_result read = wait_for(&reads[i]);
        IS(read.status, i % 7 != 0 ? 0 : -ENOENT);
        IS(read.count, i % 7 != 0 ? i * 250 : 0);
        expect_pattern(read.data, read.count, 0);
        gyre_result_release(&read);
    }
}

Test(whole, a_small_file_that_is_not_cached_is_read_from_the_disk)
{
    write_pattern_file("file", 40000);
    int fd = open("file", O_RDONLY);
    OK(fsync(fd));
    OK(posix_fadvise(fd, 8192, 0, POSIX_FADV_DONTNEED));
    OK(close(fd));
    gyre_result read = RUN(gyre_path_read, loop, NULL, "file", 0);
    IS(read.count, 40000);
    expect_pattern(read.data, read.count, 0);
    gyre_result_release(&read);
}
