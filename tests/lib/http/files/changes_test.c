/* Files that change while they are served, and validators that tell every version apart. */
#include "http/files/peer.h"
#include "support/site.h"

#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/wait.h>

SITE_SUITE(changes);

#define DEFAULTS ((gyre_http_files_options){0})

enum {
    LARGE_BYTES = 32 << 20
};

static int read_and_compare(gyre_stream *client, uint64_t *size, bool *is_pattern)
{
    static char expected[GYRE_BUFFER_LIMIT_BYTES];
    for (;;) {
        gyre_result in = RUN(gyre_read, client);
        if (in.status < 0 || in.count == 0)
            return in.status;
        fill_pattern(expected, in.count, *size);
        *is_pattern &= memcmp(in.data, expected, in.count) == 0;
        *size += in.count;
    }
}

/* Runs `command` in the middle of a download of www/f. @return Whether the client got a whole response. */
static bool download_survives_at(const char *target, size_t file_bytes, const char *lines, const char *command)
{
    write_pattern_file("www/f", file_bytes);
    SHELL("touch -d @1700000000 www/f");
    gyre_stream *client = dial(&site);
    say(client, GET("%s") "Connection: close\r\n%s\r\n", target, lines);
    reply head = hear_head(client);
    run_for(20 * GYRE_MILLISECOND); /* The kernel may count a file's times in ticks. */
    SHELL("%s", command);
    uint64_t size = 0;
    bool is_old = true;
    int status = read_and_compare(client, &size, &is_old);
    cr_assert(status < 0 || *lines || is_old, "a whole response had other bytes after: %s", command);
    close_stream(client);
    IS(status == 0, size == strtoull(header_of(&head, "Content-Length"), NULL, 10));
    return status == 0;
}

static bool download_survives(const char *lines, const char *command)
{
    return download_survives_at("/f", LARGE_BYTES, lines, command);
}

/* A symlink bypasses the cache, and an uncached file of up to 4 MiB is checked by its hash. */
Test(changes, a_rename_is_told_from_an_overwrite_that_restores_the_size_and_time)
{
    static const struct {
        const char *target;
        size_t size;
    } cases[] = {{"/f", LARGE_BYTES}, {"/link", LARGE_BYTES}, {"/link", 4 << 20}};
    serve_files(DEFAULTS);
    OK(symlink("f", "www/link"));
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *target = cases[i].target;
        size_t size = cases[i].size;
        SHELL("truncate -s %zu same && touch -d @1700000000 same", size);
        IS(download_survives_at(target, size, "", "mv www/f www/old && echo new >www/f"), true);
        IS(download_survives_at(target, size, "", "ln www/f www/saved && echo new >new && mv new www/f && rm www/old"),
           true);
        IS(download_survives_at(target, size, "", "chmod 640 www/f && rm www/saved"), true);
        /* Where the file is copied, the sockets can hold all of the smaller one before it is overwritten. */
        bool is_whole = download_survives_at(target, size, "", "cp -p same www/f && chmod 600 www/f");
        cr_assert(!is_whole || size < LARGE_BYTES);
    }
}

Test(changes, a_client_that_knows_only_dates_sees_a_rollback)
{
    serve_files(DEFAULTS);
    SHELL("touch -d @1700000900 www/f && printf old >old && touch -d @1700000000 old");
    reply newer = fetch(&site, "/f", "");
    SHELL("mv old www/f");
    GIVES(fetch(&site, "/f", "If-Modified-Since: %s\r\n", header_of(&newer, "Last-Modified")), 200, "old");
}

Test(changes, a_download_fails_if_its_file_is_overwritten)
{
    serve_files(DEFAULTS);
    SHELL("truncate -s 32M same && truncate -s 33M larger && touch -d @1700000000 same");
    IS(download_survives("", "cp same www/f"), false);
    IS(download_survives("", "cp larger www/f"), false);
    IS(download_survives("", "cp -p same www/f"), false);
    IS(download_survives("", "printf x | dd of=www/f conv=notrunc"), false);
    IS(download_survives("", "truncate -s 31M www/f"), false);
    IS(download_survives("Range: bytes=5-\r\n", "cp same www/f"), false);
    IS(download_survives("Range: bytes=0-9,20-\r\n", "cp same www/f"), false);
}

/* All of the response fits in the client's receive buffer, which then refers to the file's own pages. */
static gyre_stream *request_without_reading(int fd, const char *lines)
{
    write_pattern_file("www/f", 70000);
    OK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){200000}, sizeof(int)));
    OK(connect(fd, &site.any, site.size));
    cr_assert_gt(dprintf(fd, GET("/f") "Connection: close\r\n%s\r\n", lines), 0);
    int queued_bytes = 0;
    RUN_UNTIL(ioctl(fd, FIONREAD, &queued_bytes) == 0 && queued_bytes > 60000);
    run_for(50 * GYRE_MILLISECOND);
    gyre_stream *client = NULL;
    OK(gyre_stream_adopt(loop, fd, &client));
    return client;
}

static void need_socket_queries(void)
{
    int queries = gyre__http_open_socket_queries();
    if (queries < 0)
        cr_skip_test("this kernel has no sock_diag for TCP");
    OK(close(queries));
}

static void expect_cut(gyre_stream *client)
{
    uint64_t size = 0;
    int status = read_to_end(client, &size);
    close_stream(client);
    IS(status, -ECONNRESET);
}

Test(changes, a_download_fails_if_it_is_overwritten_in_the_receive_buffer_of_a_local_client)
{
    need_socket_queries();
    serve_files((gyre_http_files_options){.no_cache = true});
    gyre_stream *client = request_without_reading(socket(AF_INET, SOCK_STREAM, 0), "");
    SHELL("dd if=/dev/zero of=www/f bs=1000 seek=30 count=1 conv=notrunc");
    expect_cut(client);
}

static void expect_old_bytes_after_overwrite(int fd, const char *lines)
{
    gyre_stream *client = request_without_reading(fd, lines);
    SHELL("dd if=/dev/zero of=www/f bs=1000 seek=30 count=1 conv=notrunc");
    char old[1000];
    fill_pattern(old, sizeof old, 30000);
    reply answer = hear(client);
    close_stream(client);
    cr_assert_not_null(memmem(answer.body + 29900, 1500, old, sizeof old), "a whole response mixed two versions");
}

Test(changes, an_overwrite_does_not_reach_ranges_that_wait_in_a_receive_buffer)
{
    serve_files((gyre_http_files_options){.no_cache = true});
    expect_old_bytes_after_overwrite(socket(AF_INET, SOCK_STREAM, 0), "Range: bytes=0-9,20-\r\n");
}

/* A veth pair joins two namespaces that this test makes. A socket stays in the namespace in which it was created. */
Test(changes, an_overwrite_does_not_reach_a_client_in_another_network_namespace)
{
    if (unshare(CLONE_NEWNET) < 0)
        cr_skip_test("a network namespace needs CAP_SYS_ADMIN");
    int home = open("/proc/thread-self/ns/net", O_RDONLY);
    OK(unshare(CLONE_NEWNET));
    transcript run =
        run_shell("PATH=$PATH:/usr/sbin:/sbin; ip link add far type veth peer name near netns /proc/%d/fd/%d"
                  " && ip address add 10.0.0.2/24 dev far && ip link set far up",
                  getpid(), home);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    OK(setns(home, CLONE_NEWNET) | close(home));
    if (run.status != 0) {
        OK(close(fd));
        cr_skip_test("this system cannot make a veth pair: %s", run.errors);
    }
    SHELL(
        "PATH=$PATH:/usr/sbin:/sbin; ip address add 10.0.0.1/24 dev near && ip link set near up && ip link set lo up");
    serve_files((gyre_http_files_options){.no_cache = true});
    gyre_listener *listener = NULL;
    OK(gyre_address_parse("10.0.0.1:8080", 0, &site));
    OK(gyre_listen(loop, &site, NULL, &listener));
    OK(gyre_http_server_accept(server, listener));
    expect_old_bytes_after_overwrite(fd, "");
}

Test(changes, a_local_client_that_never_reads_is_dropped_after_the_send_timeout)
{
    need_socket_queries();
    OK(mkdir("www", 0755));
    OK(gyre_http_files_create(loop, "www", &(gyre_http_files_options){.no_cache = true}, &files));
    serve((gyre_http_server_options){
        .handler = gyre_http_files_serve, .arg = files, .send_timeout_ns = 300 * GYRE_MILLISECOND});
    gyre_stream *client = request_without_reading(socket(AF_INET, SOCK_STREAM, 0), "");
    RUN_UNTIL(gyre_stream_check_peer(client) < 0);
    expect_cut(client);
}

Test(changes, a_download_survives_what_leaves_its_bytes_alone)
{
    serve_files(DEFAULTS);
    IS(download_survives("", "echo new >new && mv new www/f"), true);
    IS(download_survives("", "rm www/f"), true);
    IS(download_survives("", "ln www/f other"), true);
    IS(download_survives("", "echo line >>www/f"), true);
    IS(download_survives("Range: bytes=0-9,20-\r\n", "chmod 640 www/f"), true);
}

Test(changes, releases_with_a_placeholder_time_are_never_taken_for_each_other)
{
    static const char *const times[][2] = {{"0", "Thu, 01 Jan 1970 00:00:00 GMT"},
                                           {"1", "Thu, 01 Jan 1970 00:00:01 GMT"},
                                           {"315532801", "Tue, 01 Jan 1980 00:00:01 GMT"},
                                           {"499162500", "Sat, 26 Oct 1985 08:15:00 GMT"},
                                           {"946684800", "Sat, 01 Jan 2000 00:00:00 GMT"}};
    SHELL("mkdir 1 2 && printf old >1/f && printf new >2/f && ln -s 1 current");
    serve_folder("current", DEFAULTS);
    for (size_t i = 0; i < sizeof times / sizeof times[0]; i++) {
        SHELL("touch -d @%s 1/f 2/f && ln -sfn 1 current", times[i][0]);
        reply old = fetch(&site, "/f", "");
        SAME(header_of(&old, "Last-Modified"), "");
        IS(fetch(&site, "/f", "If-None-Match: %s\r\n", header_of(&old, "ETag")).status, 304);
        SHELL("ln -sfn 2 current");
        GIVES(fetch(&site, "/f", "If-Modified-Since: %s\r\n", times[i][1]), 200, "new");
        GIVES(fetch(&site, "/f", "Range: bytes=1-\r\nIf-Range: %s\r\n", times[i][1]), 200, "new");
        GIVES(fetch(&site, "/f", "If-None-Match: %s\r\n", header_of(&old, "ETag")), 200, "new");
    }
}

Test(changes, a_browser_is_told_to_revalidate_a_backdated_file)
{
    serve_files(DEFAULTS);
    reply answer = fetch(&site, "/f", "");
    SAME(header_of(&answer, "Cache-Control"), "");
    SHELL("touch -d @1700000000 www/f");
    answer = fetch(&site, "/f", "");
    SAME(header_of(&answer, "Cache-Control"), "no-cache");
    answer = fetch(&site, "/f", "If-Modified-Since: %s\r\n", header_of(&answer, "Last-Modified"));
    IS(answer.status, 304);
    SAME(header_of(&answer, "Cache-Control"), "no-cache");
}

Test(changes, the_callers_cache_control_is_the_only_one)
{
    const gyre_http_files_options choices[] = {
        {.list = true},
        {.list = true, .cache_control = "public"},
        {.list = true, .headers = (const char *[]){"Cache-Control: public", "X-A: b", NULL}},
    };
    SHELL("mkdir www && touch -d @1700000000 www/f");
    serve((gyre_http_server_options){0});
    gyre_stream *client = new_client();
    for (size_t i = 0; i < sizeof choices / sizeof choices[0]; i++) {
        if (files)
            OK(gyre_http_files_close(files, NULL, NULL));
        OK(gyre_http_files_create(loop, "www", &choices[i], &files));
        for (int is_listing = 0; is_listing < 2; is_listing++) {
            say(client, GET("%s") "\r\n", is_listing ? "/" : "/f");
            gyre_http_request *request = next_request();
            OK(gyre_http_add_header(request, "cache-control", "max-age=9"));
            gyre_http_files_serve(files, request);
            reply answer = hear(client);
            IS(answer.status, 200);
            cr_assert(strstr(answer.head, "max-age=9") && !strstr(answer.head, "no-cache") &&
                          !strstr(answer.head, "public"),
                      "%s", answer.head);
            SAME(header_of(&answer, "X-A"), choices[i].headers ? "b" : "");
        }
    }
}

/* Only the first write to a mapped page changes the file's times. A symlink bypasses the cache. */
Test(changes, the_tag_changes_with_the_body_even_if_the_times_do_not)
{
    static const struct {
        const char *target;
        size_t size;
        bool is_in_memory;
    } cases[] = {{"/a", 10, true},           {"/b", 200 << 10, true}, {"/c", 1 << 20, false},
                 {"/e", 5 << 20, false},     {"/link/g", 10, false},  {"/link/h", 200 << 10, false},
                 {"/link/i", 5 << 20, false}};
    serve_files(DEFAULTS);
    OK(symlink(".", "www/link"));
    struct statfs info;
    OK(statfs("www", &info));
    if (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC)
        cr_skip_test("this file system writes no pages back");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char name[32];
        snprintf(name, sizeof name, "www%s", cases[i].target);
        write_pattern_file(name, cases[i].size);
        int fd = open(name, O_RDWR);
        char *mapped = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
        OK(close(fd));
        mapped[0] = 'a';
        reply old = fetch(&site, cases[i].target, "");
        IS(old.body[0], 'a');
        run_for(20 * GYRE_MILLISECOND); /* The kernel may count a file's times in ticks. */
        mapped[0] = 'b';
        if (cases[i].is_in_memory)
            run_for(1050 * GYRE_MILLISECOND);
        reply new = fetch(&site, cases[i].target, "");
        IS(new.body[0], 'b');
        cr_assert_str_neq(header_of(&new, "ETag"), header_of(&old, "ETag"), "%s kept its tag", name);
        IS(fetch(&site, cases[i].target, "If-None-Match: %s\r\n", header_of(&old, "ETag")).status, 200);
        IS(fetch(&site, cases[i].target, "If-None-Match: %s\r\n", header_of(&new, "ETag")).status, 304);
        OK(munmap(mapped, 1));
    }
}

static char *map_cached_file(void)
{
    serve_files(DEFAULTS);
    int fd = open("www/f", O_RDWR);
    char *mapped = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
    OK(close(fd));
    mapped[0] = 'a';
    GIVES(fetch(&site, "/f", ""), 200, "a123456789");
    return mapped;
}

Test(changes, a_write_through_a_mapping_shows_as_soon_as_the_mapping_has_ended)
{
    char *mapped = map_cached_file();
    mapped[0] = 'b';
    OK(munmap(mapped, 1));
    GIVES(fetch(&site, "/f", ""), 200, "b123456789");
}

Test(changes, once_a_write_through_a_mapping_has_been_noticed_the_next_ones_show_at_once)
{
    char *mapped = map_cached_file();
    mapped[0] = 'b';
    run_for(1050 * GYRE_MILLISECOND);
    reply old = fetch(&site, "/f", "");
    for (int letter = 'c'; letter <= 'z'; letter++) {
        mapped[0] = (char)letter;
        old = fetch(&site, "/f", "If-None-Match: %s\r\n", header_of(&old, "ETag"));
        IS(old.status, 200);
        IS(old.body[0], letter);
    }
    OK(munmap(mapped, 1));
}

Test(changes, the_first_write_through_a_mapping_shows_at_once_in_a_file_of_over_256_kib)
{
    serve_files(DEFAULTS);
    write_pattern_file("www/f", (256 << 10) + 1);
    int fd = open("www/f", O_RDWR);
    char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert(mapped != MAP_FAILED);
    OK(close(fd));
    char next = (char)(fetch(&site, "/f", "").body[0] ^ 1);
    mapped[0] = next;
    IS(fetch(&site, "/f", "").body[0], next);
    OK(munmap(mapped, 1));
}

Test(changes, a_tag_is_the_same_with_and_without_the_cache_at_every_size)
{
    static const size_t sizes[] = {0, 1, 32 << 10, (32 << 10) + 1, 100000, 300000};
    serve_files(DEFAULTS);
    OK(symlink("f", "www/link"));
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        write_pattern_file("www/f", sizes[i]);
        reply cached = fetch(&site, "/f", "");
        IS(fetch(&site, "/link", "If-None-Match: %s\r\n", header_of(&cached, "ETag")).status, 304);
    }
}

/* The child holds a write lease, as Samba does, and gives it up a moment after the kernel has asked for it. */
Test(changes, a_request_waits_for_another_process_to_give_up_its_lease)
{
    serve_files(DEFAULTS);
    int ready[2];
    OK(pipe(ready));
    pid_t child = fork();
    if (child == 0) {
        sigset_t asked;
        sigemptyset(&asked);
        sigaddset(&asked, SIGIO);
        sigprocmask(SIG_BLOCK, &asked, NULL);
        bool is_held = fcntl(open("www/f", O_RDWR), F_SETLEASE, F_WRLCK) == 0;
        if (write(ready[1], &is_held, 1) == 1 && is_held && sigtimedwait(&asked, NULL, &(struct timespec){30, 0}) > 0)
            usleep(50000);
        _exit(0);
    }
    bool is_held = false;
    IS(read(ready[0], &is_held, 1), 1);
    OK(close(ready[0]) | close(ready[1]));
    reply answer = fetch(&site, "/f", "");
    IS(waitpid(child, NULL, 0), child);
    if (!is_held)
        cr_skip_test("this file system grants no leases");
    GIVES(answer, 200, "0123456789");
}
