#include "support/program.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static pid_t spawn(const char *const *argv, int output, int errors)
{
    pid_t pid = fork();
    cr_assert_geq(pid, 0);
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    /* Criterion marks its workers in the environment, and leaves some descriptors open across exec. */
    unsetenv("BXFI_MAP");
    closefrom(STDERR_FILENO + 1);
    execvp(argv[0], (char *const *)argv);
    perror(argv[0]);
    _exit(127);
}

static int reap(pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, 0) < 0)
        IS(errno, EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

program start_program(const char *const *argv)
{
    int ends[2];
    OK(pipe2(ends, O_CLOEXEC));
    program child = {.pid = spawn(argv, ends[1], STDERR_FILENO), .output = fdopen(ends[0], "r")};
    close(ends[1]);
    return child;
}

program start_server(const char *const *argv)
{
    program child = start_program(argv);
    char line[1024];
    cr_assert_not_null(fgets(line, sizeof line, child.output), "%s printed nothing", argv[0]);
    line[strcspn(line, "\n")] = '\0';
    const char *last_word = strrchr(line, ' ') ? strrchr(line, ' ') + 1 : line;
    const char *scheme_end = strstr(last_word, "://");
    last_word = scheme_end ? scheme_end + 3 : last_word;
    if (gyre_address_parse(last_word, 0, &child.address) < 0)
        OK(gyre_address_unix(last_word, &child.address));
    return child;
}

int stop_program(program *child, int signal)
{
    OK(kill(child->pid, signal));
    int status = reap(child->pid);
    fclose(child->output);
    return status;
}

static void take_text(int fd, char *text, size_t size)
{
    ssize_t count = pread(fd, text, size - 1, 0);
    cr_assert_geq(count, 0);
    text[count] = '\0';
    close(fd);
}

transcript run_program(const char *const *argv)
{
    int output = memfd_create("output", MFD_CLOEXEC);
    int errors = memfd_create("errors", MFD_CLOEXEC);
    transcript run = {.status = reap(spawn(argv, output, errors))};
    take_text(output, run.output, sizeof run.output);
    take_text(errors, run.errors, sizeof run.errors);
    return run;
}

transcript run_shell(const char *format, ...)
{
    char command[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return run_program(ARGS("sh", "-c", command));
}
