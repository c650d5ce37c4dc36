#include <gyre/server.h>

#include "base/ascii.h"
#include "base/thread.h"
#include "base/util.h"
#include "web/handover.h"
#include "web/log.h"

#include <gyre.h>

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

struct gyre_server {
    gyre_group *group;
    gyre_address address;
    gyre_listen_options listen;
    char **command_line; /* For a successor. */
    int *inherited;      /* Sockets from a service manager or a predecessor, until they are listened on. */
    size_t inherited_count;
    unsigned stall_ms;

    gyre_log *errors;
    gyre_core_start_fn *start;
    gyre_core_finish_fn *finish;
    void *arg;
};

/* The soft limit is 1,024 on most systems, for the sake of programs that use select(). */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static gyre_balance parse_balance(const char *text)
{
    static const char *const modes[] = {"reuseport", "round-robin", "least-loaded"};
    for (gyre_balance mode = 0; mode <= GYRE_BALANCE_LEAST_LOADED; mode++)
        if (gyre__same_letters(text, modes[mode], SIZE_MAX))
            return mode;
    gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--balance takes reuseport, round-robin or least-loaded, not '%s'", text);
}

static gyre_group_options read_arguments(gyre_server *self, gyre_command command, unsigned default_port, int argc,
                                         char **argv)
{
    gyre_group_options options = {.stop_on_signals = true};
    const char *host = "127.0.0.1";
    unsigned port = default_port;
    const char *balance = "reuseport";
    unsigned notice_seconds = 0;
    unsigned grace_seconds = 10;
    char port_help[64];
    snprintf(port_help, sizeof port_help, "port to listen on; 0 picks a free one (%u)", default_port);
    gyre_command own = command;
    command.next = &own;
    command.flags = (const gyre_flag[]){
        {"bind", "ADDR", "IP address to listen on; 0.0.0.0 or :: for all (127.0.0.1)", .text = &host},
        {"port", "N", port_help, .number = &port, .max = UINT16_MAX},
        {"threads", "N", "number of loops (one per CPU)", .number = &options.threads, .min = 1, GYRE_GROUP_LIMIT},
        {"balance", "MODE", "reuseport, round-robin or least-loaded (reuseport)", .text = &balance},
        {"share-port", NULL, "share the port with other processes that also ask", .on = &self->listen.share_port},
        {"cpus", "LIST", "CPUs to run on, such as 0,2-3 (all allowed)", .text = &options.cpus},
        {"pin", NULL, "pin the loops even if some CPUs get none", .on = &options.always_pin},
        {"no-spin", NULL, "always sleep when idle", .on = &options.loop.never_spin},
        {"notice", "SECONDS", "time to go on serving after a signal (0)", .number = &notice_seconds, .max = 86400},
        {"grace", "SECONDS", "time to finish work after that (10)", .number = &grace_seconds, .min = 1, 86400},
        {"stalls", "MS", "report callbacks that hold a loop longer", .number = &self->stall_ms, .min = 1, 86400000},
        {0},
    };
    gyre_command_parse(&command, argc, argv);
    if (gyre_address_parse(host, (uint16_t)port, &self->address) < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--bind takes an IP address, such as 127.0.0.1 or ::1, not '%s'",
                          host);
    options.balance = parse_balance(balance);
    options.notice_ns = notice_seconds * GYRE_SECOND;
    options.grace_ns = grace_seconds * GYRE_SECOND;
    return options;
}

/* Parsing reorders the arguments, and the program may edit their text. The copy lasts as long as the process. */
static char **copy_arguments(int argc, char **argv)
{
    char **copy = calloc((size_t)argc + 1, sizeof *copy);
    bool copied = copy != NULL;
    for (int i = 0; i < argc && copied; i++) {
        copy[i] = strdup(argv[i]);
        copied = copy[i] != NULL;
    }
    if (!copied)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot start: %s", strerror(ENOMEM));
    return copy;
}

gyre_server *gyre_server_create(const gyre_command *command, unsigned default_port, int argc, char **argv)
{
    static gyre_server only;
    gyre_server *self = &only;
    if (self->command_line)
        gyre_command_fail(GYRE_EXIT_FAILED, "a process can have only one server");
    self->command_line = copy_arguments(argc, argv);
    gyre_group_options options = read_arguments(self, command ? *command : (gyre_command){0}, default_port, argc, argv);
    allow_all_descriptors();
    self->inherited_count = gyre__handover_inherit(&self->inherited);
    int status = gyre_fiber_dump_on_signal(SIGQUIT) ?: gyre_log_open(NULL, &self->errors);
    if (status == 0)
        status = gyre_group_create(&options, &self->group);
    if (status < 0)
        gyre_command_fail(status == -ENXIO ? GYRE_EXIT_BAD_ARGUMENT : GYRE_EXIT_FAILED, "cannot start: %s",
                          gyre_loop_explain(status));
    return self;
}

gyre_group *gyre_server_group(const gyre_server *self)
{
    return self->group;
}

gyre_address *gyre_server_address(gyre_server *self)
{
    return &self->address;
}

static gyre_address address_of(int fd)
{
    gyre_address address = {.size = sizeof address.local};
    return getsockname(fd, &address.any, &address.size) == 0 ? address : (gyre_address){0};
}

static bool same_address(int fd, int other_fd)
{
    gyre_address one = address_of(fd);
    gyre_address other = address_of(other_fd);
    return one.size == other.size && memcmp(&one.any, &other.any, one.size) == 0;
}

/* Takes the inherited sockets from `first` on that have one address. The loops divide them among themselves. */
static void adopt_port(gyre_server *self, size_t first, gyre_address *address, gyre_client_fn *on_client, void *arg)
{
    int *fds = self->inherited + first;
    size_t count = 1;
    while (first + count < self->inherited_count && same_address(fds[0], fds[count]))
        count++;
    int status = gyre_group_adopt(self->group, fds, count, address, on_client, arg);
    if (status < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot use inherited descriptor %d: %s", fds[0],
                          status == -EINVAL ? "it does not listen; use ListenStream= and Accept=no"
                                            : strerror(-status));
    self->inherited_count -= count;
    memmove(fds, fds + count, (self->inherited_count - first) * sizeof *fds);
}

static void open_port(gyre_server *self, gyre_address *address, gyre_client_fn *on_client, void *arg)
{
    char text[GYRE_ADDRESS_TEXT_BYTES];
    int status = gyre_group_listen(self->group, address, &self->listen, on_client, arg);
    if (status < 0) {
        gyre_group_destroy(self->group);
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot listen on %s: %s", gyre_address_format(address, text),
                          strerror(-status));
    }
}

void gyre_server_listen(gyre_server *self, gyre_client_fn *on_client, void *arg)
{
    if (self->inherited_count == 0)
        open_port(self, &self->address, on_client, arg);
    for (gyre_address *address = &self->address; self->inherited_count > 0; address = NULL)
        adopt_port(self, 0, address, on_client, arg);
}

gyre_address gyre_server_listen_also(gyre_server *self, unsigned port, gyre_client_fn *on_client, void *arg)
{
    gyre_address address = self->address;
    size_t inherited_count = self->inherited_count;
    if (port == 0 && inherited_count > 0)
        adopt_port(self, 0, &address, on_client, arg);
    for (size_t i = 0; port != 0 && i < self->inherited_count;) {
        gyre_address inherited = address_of(self->inherited[i]);
        if (gyre_address_port(&inherited) == port)
            adopt_port(self, i, &address, on_client, arg);
        else
            i++;
    }
    if (self->inherited_count == inherited_count) {
        *(address.any.sa_family == AF_INET6 ? &address.ipv6.sin6_port : &address.ipv4.sin_port) = htons((uint16_t)port);
        open_port(self, &address, on_client, arg);
    }
    return address;
}

/* Whoever started the first server may have read its line and closed the pipe, which must not kill a successor. */
void gyre_server_announce(const gyre_server *self, const char *prefix)
{
    gyre__signal_set_blocked(SIGPIPE, true);
    char text[GYRE_ADDRESS_TEXT_BYTES];
    printf("%s%s\n", prefix, gyre_address_format(&self->address, text));
    fflush(stdout);
    gyre__handover_ready();
}

static void report(const gyre_core *core, const char *verb, const gyre_stall *stall)
{
    char trace[900] = "";
    for (size_t i = 0, used = 0; i < stall->frame_count && used < sizeof trace; i++) {
        char name[128];
        used += (size_t)snprintf(trace + used, sizeof trace - used, "%s%s", i == 0 ? " in " : " < ",
                                 gyre_code_name(stall->frames[i], name, sizeof name));
    }
    gyre_command_warn("loop %u %s for %" PRIu64 " ms%s", core->index, verb, stall->duration_ns / GYRE_MILLISECOND,
                      trace);
}

static void report_stall(void *core, const gyre_stall *stall)
{
    report(core, "stalled", stall);
}

/* This runs on the watchdog's thread, so its line does not wait for the loop that writes the others. */
static void report_hang(void *core, const gyre_stall *stall)
{
    report(core, "has been stalled", stall);
}

static int watch_stalls(gyre_core *core, uint64_t threshold_ns)
{
    return gyre_loop_watch_stalls(core->loop, threshold_ns, report_stall, core)
               ?: gyre_loop_watch_hangs(core->loop, gyre__max(threshold_ns, GYRE_SECOND), report_hang, core);
}

static int start_core(void *arg, gyre_core *core)
{
    const gyre_server *self = arg;
    int status = 0;
    if (core->index == 0)
        status = gyre_log_start(self->errors, core->loop) ?: gyre__handover_watch(core, self->command_line);
    if (status == 0 && self->stall_ms)
        status = watch_stalls(core, self->stall_ms * GYRE_MILLISECOND);
    return status == 0 && self->start ? self->start(self->arg, core) : status;
}

static void finish_core(void *arg, gyre_core *core)
{
    const gyre_server *self = arg;
    if (self->finish)
        self->finish(self->arg, core);
}

int gyre_server_run(gyre_server *self, gyre_core_start_fn *start, gyre_core_finish_fn *finish, void *arg)
{
    if (self->inherited_count > 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "these options have no use for the inherited sockets");
    self->start = start;
    self->finish = finish;
    self->arg = arg;
    gyre__command_use_log(self->errors);
    int status = gyre_group_run(self->group, start_core, finish_core, self);
    gyre_group_destroy(self->group);
    gyre__command_use_log(NULL);
    gyre_log_destroy(self->errors);
    if (status < 0)
        gyre_command_warn("stopped: %s", status == -EMFILE ? gyre_loop_explain(status) : strerror(-status));
    return status < 0 ? GYRE_EXIT_FAILED : 0;
}
