#include "support/net.h"
#include "support/program.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

SUITE(dump);

static gyre_cancel *stop;
static volatile int returns; /* Counting after a call keeps it from becoming a jump, which leaves no frame. */
static int await_line;
static size_t parked;

__attribute__((noinline)) static void park(void)
{
    parked++;
    await_line = __LINE__ + 1;
    gyre_await(gyre_sleep, gyre_fiber_loop(), 3600 * GYRE_SECOND);
    returns++;
}

static void visitor(void *name)
{
    if (name)
        OK(gyre_fiber_set_name(name));
    park();
    returns++;
}

static void spawn(gyre_fn *fn, void *arg, size_t count)
{
    stop = stop ?: new_token();
    for (size_t i = 0; i < count; i++)
        OK(gyre_fiber_spawn(loop, fn, arg, stop, NULL, NULL));
}

static void expect_match(const char *text, const char *pattern)
{
    cr_assert_eq(fnmatch(pattern, text, FNM_NOESCAPE), 0, "This text:\n%s\ndoes not match:\n%s", text, pattern);
}

static void expect_dump(const char *pattern)
{
    gyre_result text = RUN(gyre_fiber_dump, loop);
    OK(text.status);
    IS(text.count, strlen(text.data));
    expect_match(text.data, pattern);
    gyre_result_release(&text);
}

static void napper(void *arg)
{
    (void)arg;
    gyre_fiber_sleep(3600 * GYRE_SECOND);
    returns++;
}

Test(dump, lists_names_awaits_times_and_frames_and_counts_equal_fibers_together)
{
    use_loop((gyre_loop_options){.virtual_time = true});
    expect_dump("Process * has 0 fibers on 0 loops\n");
    spawn(visitor, NULL, 2);
    spawn(visitor, "Zoë\n", 1);
    OK(RUN(gyre_sleep, loop, 2 * GYRE_SECOND).status);
    spawn(visitor, NULL, 1);
    spawn(napper, NULL, 1);
    OK(RUN(gyre_sleep, loop, 3 * GYRE_SECOND).status);
    char pattern[1024];
    snprintf(pattern, sizeof pattern,
             "Process %d has 5 fibers on 1 loop\n"
             "3 fibers \"visitor\" awaiting gyre_sleep at " __FILE__ ":%d for 3.000 to 5.000 s\n"
             "    in park\n    in visitor\n"
             "1 fiber \"Zoë[?]\" awaiting gyre_sleep at " __FILE__ ":%d for 5.000 s\n"
             "    in park\n    in visitor\n"
             "1 fiber \"napper\" awaiting gyre_fiber_sleep at " __FILE__ ":* for 3.000 s\n*    in napper\n",
             getpid(), await_line, await_line);
    expect_dump(pattern);
    OK(gyre_cancel_fire(stop));
    OK(gyre_loop_run(loop));
    expect_dump("Process * has 0 fibers on 1 loop\n");
}

Test(dump, times_have_a_decimal_point_in_every_locale)
{
    if (run_shell("localedef -i de_DE -f ISO-8859-1 ./de_DE").status != 0)
        cr_skip_test("localedef cannot make the locale de_DE");
    OK(setenv("LOCPATH", ".", true));
    cr_assert(setlocale(LC_NUMERIC, "de_DE"));
    use_loop((gyre_loop_options){.virtual_time = true});
    spawn(visitor, NULL, 1);
    OK(RUN(gyre_sleep, loop, 1500 * GYRE_MILLISECOND).status);
    spawn(visitor, NULL, 1);
    OK(RUN(gyre_sleep, loop, 7 * GYRE_MILLISECOND).status);
    expect_dump("* for 0.007 to 1.507 s\n*");
    OK(gyre_cancel_fire(stop));
    setlocale(LC_NUMERIC, "C");
}

static void try_long_names(void *arg)
{
    (void)arg;
    char name[GYRE_FIBER_NAME_LIMIT_BYTES + 2] = "";
    memset(name, 'n', sizeof name - 1);
    IS(gyre_fiber_set_name(name), -ENAMETOOLONG);
    IS(gyre_fiber_set_name(NULL), -EINVAL);
    OK(gyre_fiber_set_name("first"));
    visitor(name + 1);
}

Test(dump, a_name_needs_a_fiber_and_has_a_limit)
{
    IS(gyre_fiber_set_name("nobody"), -EPERM);
    spawn(try_long_names, NULL, 1);
    RUN_UNTIL(parked == 1);
    expect_dump("*1 fiber \"nnnn*nnnn\" awaiting*");
    OK(gyre_cancel_fire(stop));
}

static void describe_holder(void *text, const gyre_holder *holder)
{
    char name[64];
    snprintf(text, 256, "%s, for %s(%s)", holder->kind, gyre_code_name(holder->callback, name, sizeof name),
             (char *)holder->arg);
}

Test(dump, a_holder_names_the_await_and_the_function_of_its_fiber)
{
    spawn(visitor, "ann", 1);
    RUN_UNTIL(parked == 1);
    char text[256] = "";
    OK(gyre_loop_holders(loop, describe_holder, text));
    expect_match(text, "gyre_sleep at " __FILE__ ":*, for visitor(ann)");
    OK(gyre_cancel_fire(stop));
}

Test(dump, many_fibers_take_many_turns_and_may_end_meanwhile)
{
    spawn(visitor, NULL, 10000);
    RUN_UNTIL(parked == 10000);
    uint64_t turns = stats().turns;
    expect_dump("Process * has 10000 fibers on 1 loop\n10000 fibers \"visitor\"*");
    cr_assert_geq(stats().turns - turns, 10000 / 256);

    outcome dumps[2] = {0};
    for (size_t i = 0; i < 2; i++)
        OK(gyre_fiber_dump(loop, NULL, record, &dumps[i]));
    for (int i = 0; i < 5; i++)
        run_a_little();
    OK(gyre_cancel_fire(stop));
    for (size_t i = 0; i < 2; i++) {
        gyre_result text = wait_for(&dumps[i]);
        OK(text.status);
        gyre_result_release(&text);
    }
}

static sem_t arrived, released;

static void stick(void *arg)
{
    (void)arg;
    sem_post(&arrived);
    sem_wait(&released);
    returns++;
}

static void *run_stuck_loop(void *arg)
{
    gyre_loop *own = NULL;
    OK(gyre_loop_create(NULL, &own));
    OK(gyre_fiber_spawn(own, stick, arg, NULL, NULL, NULL));
    OK(gyre_loop_run(own));
    OK(gyre_loop_destroy(own));
    return NULL;
}

Test(dump, a_stuck_loop_is_shown_by_its_frames_beside_the_fibers_of_the_others)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run_stuck_loop, NULL));
    sem_wait(&arrived);
    spawn(visitor, NULL, 1);
    RUN_UNTIL(parked == 1);
    expect_dump("The loop on thread * does not answer*    in stick\n*has 1 fiber on 1 loop\n1 fiber \"visitor\"*");
    sem_post(&released);
    OK(pthread_join(thread, NULL));
    OK(gyre_cancel_fire(stop));
}

static void read_until(gyre_stream *stream, const char *pattern)
{
    char text[8192] = "";
    for (size_t used = 0; fnmatch(pattern, text, 0) != 0;) {
        gyre_result in = RUN(gyre_read, stream);
        cr_assert(in.status == 0 && in.count > 0 && used + in.count < sizeof text, "%s", text);
        memcpy(text + used, in.data, in.count);
        used += in.count;
    }
}

Test(dump, a_signal_writes_it_once_standard_error_has_room_and_the_loop_goes_on)
{
    int ends[2], saved = dup(STDERR_FILENO);
    OK(pipe2(ends, O_NONBLOCK));
    size_t filled = 0;
    for (char block[4096] = ""; write(ends[1], block, sizeof block) > 0;)
        filled += sizeof block;
    IS(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    IS(gyre_fiber_dump_on_signal(SIGKILL), -EINVAL);
    OK(gyre_fiber_dump_on_signal(SIGQUIT));
    spawn(visitor, NULL, 2);
    RUN_UNTIL(parked == 2);
    OK(raise(SIGQUIT));
    OK(RUN(gyre_sleep, loop, 50 * GYRE_MILLISECOND).status);
    for (char block[4096]; filled > 0; filled -= sizeof block)
        IS(read(ends[0], block, sizeof block), sizeof block);
    gyre_stream *errors = NULL;
    OK(gyre_stream_adopt(loop, ends[0], &errors));
    read_until(errors, "Process * has 2 fibers*    in visitor\n");
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);
    OK(close_stream(errors));
    OK(gyre_cancel_fire(stop));
}

static void expect_dump_on(int number, gyre_stream *errors, gyre_signal *watcher)
{
    OK(raise(number));
    if (watcher)
        IS(RUN_WITH(deadline_in(30 * GYRE_SECOND), gyre_signal_wait, watcher).count, 1);
    read_until(errors, "Process * has 0 fibers on 0 loops\n");
}

Test(dump, shares_its_signal_with_watchers_that_open_before_or_after)
{
    int ends[2], saved = dup(STDERR_FILENO);
    OK(pipe(ends));
    IS(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    gyre_stream *errors = NULL;
    OK(gyre_stream_adopt(loop, ends[0], &errors));
    IS(gyre_fiber_dump_on_signal(SIGSEGV), -EINVAL);
    for (int i = 0; i < 2; i++) {
        gyre_signal *watcher = NULL;
        OK(gyre_signal_open(loop, SIGUSR1, &watcher));
        if (i == 0)
            OK(gyre_fiber_dump_on_signal(SIGUSR1));
        expect_dump_on(SIGUSR1, errors, watcher);
        outcome closed = {0};
        OK(gyre_signal_close(watcher, record, &closed));
        OK(wait_for(&closed).status);
        expect_dump_on(SIGUSR1, errors, NULL);
    }
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);
    OK(close_stream(errors));
}

/* Its standard error is joined to its output. */
static program start_example(const char *command)
{
    char line[1024];
    snprintf(line, sizeof line, "exec '%s'%s 2>&1", EXAMPLE(""), command);
    return start_server(ARGS("sh", "-c", line));
}

/* @return chat, with three clients in its room. */
static program start_chat(gyre_stream *clients[3])
{
    program chat = start_example("chat");
    for (size_t i = 0; i < 3; i++)
        clients[i] = RUN(gyre_connect, loop, &chat.address).stream;
    OK(RUN(gyre_write, clients[2], "hello\n", 6).status);
    expect_text(clients[0], "hello\n");
    return chat;
}

static void stop_chat(program *chat, gyre_stream *clients[3])
{
    OK(RUN(gyre_write, clients[2], "bye\n", 4).status);
    expect_text(clients[0], "bye\n");
    for (size_t i = 0; i < 3; i++)
        OK(close_stream(clients[i]));
    OK(stop_program(chat, SIGTERM));
}

#define CHAT_FIBERS "3 fibers \"serve\" awaiting gyre_read_at_least at tools/examples/chat.c:* for * s\n"

Test(dump, chat_lists_its_clients_on_sigquit_and_goes_on)
{
    gyre_stream *clients[3];
    program chat = start_chat(clients);
    OK(kill(chat.pid, SIGQUIT));
    char line[256];
    expect_match(fgets(line, sizeof line, chat.output), "Process * has 3 fibers on 1 loop\n");
    expect_match(fgets(line, sizeof line, chat.output), CHAT_FIBERS);
    stop_chat(&chat, clients);
}

Test(dump, the_other_example_servers_answer_sigquit_too)
{
    if (access(EXAMPLE("proxy"), X_OK) != 0)
        cr_skip_test("the proxy example needs the DNS add-on");
    const char *commands[] = {"kv store 0 2", "cluster 0 1", "proxy 127.0.0.1:0 127.0.0.1:1"};
    for (size_t i = 0; i < 3; i++) {
        char line[256];
        program server = start_example(commands[i]);
        OK(kill(server.pid, SIGQUIT));
        expect_match(fgets(line, sizeof line, server.output), "Process * has * fiber* on * loop*");
        OK(stop_program(&server, SIGTERM));
    }
}

#define GDB "gdb -batch -nx -x " SOURCE_FOLDER "/lib/diag/gyre-gdb.py "

Test(dump, gdb_lists_them_in_a_live_process_and_in_a_core_file)
{
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("gdb would write the sanitizer's terabytes of shadow memory to the core file");
#endif
    if (run_shell("gdb -batch -nx -ex 'python import gdb'").status != 0)
        cr_skip_test("there is no gdb with Python");
    gyre_stream *clients[3];
    program chat = start_chat(clients);
    transcript live = run_shell(GDB "-p %d -ex gyre-fibers -ex 'gcore core' 2>&1", chat.pid);
    stop_chat(&chat, clients);
    if (strstr(live.output, "ptrace: "))
        cr_skip_test("gdb may not attach to a process here");
    const char *pattern =
        "*has 3 fibers on 1 loop\n" CHAT_FIBERS "    in relay_lines at tools/examples/chat.c:*\n    in serve at *";
    expect_match(live.output, pattern);
    expect_match(run_shell(GDB EXAMPLE("chat") " core -ex gyre-fibers 2>&1").output, pattern);
}

static void cloned(void) __asm__("cloned.constprop.0.isra.0");

static void cloned(void)
{
    returns += 2;
}

Test(dump, a_name_has_no_suffix_from_the_compiler)
{
    char name[64];
    cr_assert_str_eq(gyre_code_name((const void *)cloned, name, sizeof name), "cloned");
}
