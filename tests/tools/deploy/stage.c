#include "tools/deploy/stage.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

const char *load_scheme = "http";

static int manager;
static int held_ports[8], held_count;
static pid_t successors[16];
static int successor_count;

void stage_begin(void)
{
    fixture_begin();
    OK(mkdir("site", 0755));
    write_text_file("site/index.html", PAGE);
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));

    char name[64];
    gyre_address address;
    snprintf(name, sizeof name, "@gyre-test-manager-%d", getpid());
    OK(gyre_address_unix(name, &address));
    manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    OK(bind(manager, &address.any, address.size));
    OK(setenv("NOTIFY_SOCKET", name, 1));
}

void stage_end(void)
{
    for (int i = 0; i < successor_count; i++)
        if (successors[i])
            kill(successors[i], SIGKILL);
    while (held_count > 0)
        close(held_ports[--held_count]);
    close(manager);
    fixture_end();
}

const char *next_notice(void)
{
    static char text[128];
    ssize_t size = recv(manager, text, sizeof text - 1, 0);
    cr_assert_gt(size, 0);
    text[size] = '\0';
    return text;
}

void expect_no_notice(void)
{
    IS(recv(manager, &(char){0}, 1, MSG_DONTWAIT), -1);
}

pid_t replace(pid_t server)
{
    OK(kill(server, SIGUSR2));
    const char *notice = next_notice();
    cr_assert(strncmp(notice, "MAINPID=", 8) == 0, "%s", notice);
    return successors[successor_count++] = (pid_t)strtol(notice + 8, NULL, 10);
}

int reap_successor(pid_t pid)
{
    int status = -1;
    IS(waitpid(pid, &status, 0), pid);
    for (int i = 0; i < successor_count; i++)
        successors[i] = successors[i] == pid ? 0 : successors[i];
    return status;
}

void reap_all(void)
{
    successor_count = 0;
    for (int status = 0; wait(&status) > 0;)
        OK(status);
}

port hold_port(void)
{
    port self;
    held_ports[held_count++] = reserve_port(SOCK_STREAM, &self.address);
    gyre_address_format(&self.address, self.text);
    return self;
}

void await_listener(const gyre_address *address)
{
    gyre_result connected;
    while ((connected = RUN(gyre_connect, loop, address)).status < 0)
        usleep(10000);
    close_stream(connected.stream);
}

void await_text(const char *path, const char *text)
{
    for (int tries = 0; run_program(ARGS("grep", "-qsF", "-e", text, path)).status != 0; tries++) {
        if (tries == 1000)
            cr_assert_fail("no '%s' in %s: %s", text, path, run_program(ARGS("tail", path)).output);
        usleep(20000);
    }
}

static off_t size_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : 0;
}

void await_traffic(const char *log)
{
    for (off_t goal = size_of(log) + 8192; size_of(log) < goal;)
        usleep(10000);
}

program start_load(const gyre_address *address, const char *header)
{
    char text[GYRE_ADDRESS_TEXT_BYTES], url[160];
    snprintf(url, sizeof url, "%s://%s/", load_scheme, gyre_address_format(address, text));
    return start_program(ARGS("wrk", "-t1", "-c8", "-d100s", "--timeout", "100s", "-H", header, url));
}

void end_load(program *load)
{
    char report[2048] = "";
    OK(kill(load->pid, SIGINT));
    cr_assert_gt(fread(report, 1, sizeof report - 1, load->output), 0);
    OK(stop_program(load, 0));
    HAS(report, " requests in ");
    cr_assert(!strstr(report, " 0 requests") && !strstr(report, "Socket errors") && !strstr(report, "Non-2xx"), "%s",
              report);
}
