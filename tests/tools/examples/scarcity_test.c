/* The examples under a limit on address space. */
#include "base/util.h"
#include "support/net.h"
#include "support/program.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

SUITE(scarcity);

/* The output includes standard error. */
static program start_limited(unsigned limit_kib, const char *example, const char *arguments)
{
#if defined(GYRE__ASAN) || defined(__SANITIZE_THREAD__)
    cr_skip_test("a sanitizer reserves terabytes of address space");
#endif
    char command[PATH_MAX];
    snprintf(command, sizeof command, "ulimit -s 8192; ulimit -v %u; exec '%s' %s 2>&1", limit_kib, example, arguments);
    program child = start_program(ARGS("/bin/sh", "-c", command));
    setvbuf(child.output, NULL, _IONBF, 0);
    return child;
}

static const char *next_line(const program *child)
{
    static char line[256];
    cr_assert(poll(&(struct pollfd){fileno(child->output), POLLIN, 0}, 1, 10000) == 1, "it says nothing");
    cr_assert_not_null(fgets(line, sizeof line, child->output));
    return line;
}

static void expect_cause(const char *line)
{
    cr_assert(strstr(line, "ulimit -v") || strstr(line, "memory"), "%s", line);
}

Test(scarcity, cluster_starts_or_names_the_cause)
{
    bool started = false;
    for (unsigned kib = 48 << 10; !started; kib += 512) {
        program cluster = start_limited(kib, EXAMPLE("cluster"), "0 1");
        const char *line = next_line(&cluster);
        started = strstr(line, "workers on");
        if (!started)
            expect_cause(line);
        stop_program(&cluster, SIGTERM);
    }
}

Test(scarcity, kv_serves_or_names_the_cause)
{
    bool served = false;
    for (unsigned kib = 48 << 10; !served; kib += 2048) {
        program kv = start_limited(kib, EXAMPLE("kv"), "store 0 1");
        char address[64], reply[8];
        const char *line = next_line(&kv);
        if (sscanf(line, "kv on %63s", address) == 1) {
            OK(gyre_address_parse(address, 0, &kv.address));
            int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
            served = connect(client, &kv.address.any, kv.address.size) == 0 &&
                     send(client, "SET a b\r\n", 9, MSG_NOSIGNAL) == 9 && recv(client, reply, 5, MSG_WAITALL) == 5;
            OK(close(client));
            line = served ? NULL : next_line(&kv);
        }
        if (line)
            expect_cause(line);
        stop_program(&kv, SIGTERM);
    }
}

Test(scarcity, kv_drops_a_client_whose_replies_do_not_fit_in_memory)
{
    static char bytes[1 << 20];
    char address[64];
    program kv = start_limited(1 << 20, EXAMPLE("kv"), "store 0 1");
    IS(sscanf(next_line(&kv), "kv on %63s", address), 1);
    OK(gyre_address_parse(address, 0, &kv.address));
    int client = connect_plainly(&kv.address);
    IS(dprintf(client, "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$500000\r\n%0500000d\r\n", 0) > 0, true);
    IS(recv(client, bytes, 5, MSG_WAITALL), 5);
    OK(prlimit(kv.pid, RLIMIT_AS, &(struct rlimit){1, 1}, NULL));
    char *end = bytes;
    for (int i = 0; i < 100; i++)
        end = stpcpy(end, "GET a\r\n");
    IS(write(client, bytes, end - bytes), end - bytes);
    expect_cause(next_line(&kv));
    while (recv(client, bytes, sizeof bytes, 0) > 0)
        continue;
    OK(close(client));
    stop_program(&kv, SIGTERM);
}
