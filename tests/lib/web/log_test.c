/* The log, used alone. */
#include "support/http.h"
#include "support/program.h"

#include <gyre/log.h>

#include <pthread.h>

SUITE(log);

static gyre_log *journal;
static gyre_loop *writer;

static void open_log(void)
{
    OK(gyre_log_open("log", &journal));
    OK(gyre_loop_create(NULL, &writer));
}

static void close_log(void)
{
    OK(gyre_loop_destroy(writer));
    gyre_log_destroy(journal);
}

Test(log, text_cannot_forge_a_line_or_command_a_terminal)
{
    open_log();
    gyre_log_printf(journal, "user %s", "a\r\nb\x1b[2J\xc2\x9b\x7f \xc3\xbc\xc2\xa9 \"%s\"");
    OK(gyre_log_start(journal, writer));
    IS(gyre_log_start(journal, writer), -EALREADY);
    OK(gyre_loop_run(writer));
    SAME(run_shell("cat log").output, "user a\\x0D\\x0Ab\\x1B[2J\\xC2\\x9B\\x7F \xc3\xbc\xc2\xa9 \"%s\"\n");
    close_log();
}

Test(log, only_a_line_past_the_limit_is_cut_and_it_shows)
{
    static char controls[GYRE_LOG_LINE_LIMIT_BYTES + 1];
    memset(controls, '\n', GYRE_LOG_LINE_LIMIT_BYTES);
    open_log();
    gyre_log_printf(journal, "%s", controls);
    gyre_log_printf(journal, "%s%0100000d", controls, 1);
    close_log();
    SAME(run_shell("sed 's/\\\\x0A//g' log; wc -c <log").output, "\n...\n65541\n");
}

enum {
    THREADS = 4,
    LINES = 20000
};

static _Atomic int finished;

static void *add_lines(void *name)
{
    for (int i = 0; i < LINES; i++)
        gyre_log_printf(journal, "%s %d %0*d", (const char *)name, i, i % 100 + 1, 0);
    finished++;
    return NULL;
}

Test(log, the_lines_of_many_threads_are_all_there_whole_and_in_each_threads_order)
{
    static char *const names[THREADS] = {"a", "b", "c", "d"};
    pthread_t threads[THREADS];
    open_log();
    OK(gyre_log_start(journal, writer));
    /* Thread-local memory comes out of a thread's stack, so a large buffer there would rule out small stacks. */
    pthread_attr_t small;
    OK(pthread_attr_init(&small));
    OK(pthread_attr_setstacksize(&small, 128 << 10));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], &small, add_lines, names[i]));
    OK(pthread_attr_destroy(&small));
    while (finished < THREADS)
        gyre_loop_run_once(writer, GYRE_MILLISECOND);
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
    OK(gyre_loop_run(writer));
    close_log();
    SAME(run_shell(
             "awk 'NF == 3 && $2 == seen[$1]++ && length($3) == $2 %% 100 + 1 { good++ } END { print good, NR }' log")
             .output,
         "80000 80000\n");
}

Test(log, reopens_the_path_that_it_was_given_after_that_text_has_changed)
{
    char path[] = "log";
    OK(gyre_log_open(path, &journal));
    OK(gyre_loop_create(NULL, &writer));
    OK(gyre_log_start(journal, writer));
    path[0] = 'f';
    gyre_log_reopen(journal);
    gyre_log_printf(journal, "one");
    OK(gyre_loop_run(writer));
    close_log();
    SAME(run_shell("grep one ?og /dev/null").output, "log:one\n");
}

static void *rotate(void *old_name)
{
    OK(rename("log", old_name));
    gyre_log_reopen(journal);
    gyre_log_printf(journal, "after %s", (const char *)old_name);
    return NULL;
}

Test(log, can_be_reopened_before_its_start_and_from_another_thread)
{
    open_log();
    rotate("first");
    OK(gyre_log_start(journal, writer));
    OK(gyre_loop_run(writer));
    pthread_t thread;
    OK(pthread_create(&thread, NULL, rotate, "second"));
    OK(pthread_join(thread, NULL));
    OK(gyre_loop_run(writer));
    close_log();
    SAME(run_shell("grep after first second log").output, "second:after first\nlog:after second\n");
}
