/* The file handler on file systems that cannot be watched, or whose times miss a write through a mapping. */
#include "stress/mounts/held.h"

#include "support/site.h"

#include <sys/mman.h>
#include <sys/mount.h>

static void download_end(void)
{
    site_end();
    unmount();
}

TestSuite(download, .init = mounts_begin, .fini = download_end, .timeout = 120);

enum {
    LARGE_BYTES = 24 << 20
};

static gyre_stream *begin_download(const char *lines)
{
    gyre_stream *client = dial(&site);
    say(client, GET("/f") "Connection: close\r\n%s\r\n", lines);
    cr_assert_lt(hear_head(client).status, 300);
    run_for(50 * GYRE_MILLISECOND); /* The kernel may count a file's times in ticks. */
    return client;
}

static bool ends_whole(gyre_stream *client)
{
    uint64_t size = 0;
    int status = read_to_end(client, &size);
    close_stream(client);
    return status == 0;
}

static bool survives(const char *lines, const char *command)
{
    write_pattern_file("disk/f", LARGE_BYTES);
    SHELL("touch -d @1700000000 disk/f");
    gyre_stream *client = begin_download(lines);
    SHELL("%s", command);
    return ends_whole(client);
}

Test(download, a_large_file_that_cannot_be_watched_may_be_renamed_but_not_overwritten)
{
    static const char *const lines[] = {"", "Range: bytes=5-\r\n", "Range: bytes=0-9,20-\r\n"};
    mount_fuse(CACHE_NOTHING);
    serve_folder("mnt", (gyre_http_files_options){0});
    SHELL("truncate -s %d same && touch -d @1700000000 same", LARGE_BYTES);
    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++) {
        IS(survives(lines[i], "mv mnt/f mnt/old"), true);
        IS(survives(lines[i], "mv mnt/f mnt/old && mv mnt/old mnt/f && chown $(id -u) mnt/f"), true);
        IS(survives(lines[i], "dd if=same of=disk/f conv=notrunc && touch -r same disk/f"
                              " && ln disk/f disk/link$$"),
           false);
    }
}

/* A page that is read first is mapped writable at once, so no later write to it changes the file's times. */
static volatile char *map_new_file(size_t size)
{
    write_pattern_file("mnt/f", size);
    int fd = open("mnt/f", O_RDWR);
    volatile char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    OK(close(fd));
    mapped[0] = mapped[1];
    return mapped;
}

static void expect_new_tag_after_each_write(const char *target, size_t size)
{
    volatile char *mapped = map_new_file(size);
    reply old = fetch(&site, target, "");
    for (int letter = 'a'; letter <= 'c'; letter++) {
        mapped[0] = (char)letter;
        reply part = fetch(&site, target, "Range: bytes=1-\r\nIf-Range: %s\r\n", header_of(&old, "ETag"));
        cr_assert_eq(part.status, 200, "%s of %zu bytes kept its tag", target, size);
        IS(fetch(&site, target, "If-None-Match: %s\r\n", header_of(&old, "ETag")).status, 200);
        old = fetch(&site, target, "");
        IS(old.body[0], letter);
        IS(fetch(&site, target, "If-None-Match: %s\r\n", header_of(&old, "ETag")).status, 304);
    }
    OK(munmap((void *)mapped, 1));
    OK(unlink("mnt/f"));
}

/* A symlink bypasses the cache. */
static void expect_tags_to_follow_mappings(void)
{
    serve_folder("mnt", (gyre_http_files_options){0});
    OK(symlink("f", "mnt/link"));
    expect_new_tag_after_each_write("/link", 10);
    for (size_t size = 1 << 20; size <= 5 << 20; size += 4 << 20) {
        expect_new_tag_after_each_write("/f", size);
        expect_new_tag_after_each_write("/link", size);
    }
}

Test(download, a_write_through_a_mapping_on_tmpfs_never_gives_a_stale_304)
{
    mount_tmpfs();
    expect_tags_to_follow_mappings();
}

Test(download, a_write_through_a_mapping_on_ramfs_never_gives_a_stale_304)
{
    if (mount("none", "mnt", "ramfs", 0, NULL) < 0)
        cr_skip_test("ramfs cannot be mounted");
    expect_tags_to_follow_mappings();
}

Test(download, a_download_from_tmpfs_fails_if_a_mapping_has_overwritten_its_file)
{
    mount_tmpfs();
    serve_folder("mnt", (gyre_http_files_options){0});
    for (int writes = 0; writes < 2; writes++) {
        volatile char *mapped = map_new_file(LARGE_BYTES);
        gyre_stream *client = begin_download("");
        mapped[0] = (char)(mapped[0] + writes);
        OK(munmap((void *)mapped, 1));
        IS(ends_whole(client), !writes);
    }
}
