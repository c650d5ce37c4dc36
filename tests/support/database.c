#include "support/database.h"

#include "support/net.h"

#include <signal.h>

unsigned database_port;
static int port_holder;
static program server;
static char conninfo[100];

/* PostgreSQL refuses to run as root. Changing the user clears the parent death signal, so setpriv sets it again. */
static const char *as_server_user(void)
{
    return geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups --pdeathsig KILL" : "";
}

const char *start_database(void)
{
    if (database_port == 0) {
        gyre_address address;
        port_holder = reserve_port(SOCK_STREAM, &address);
        database_port = gyre_address_port(&address);
        transcript run =
            run_shell("chmod 777 . && %s tar -xp <'" BUILD_FOLDER "/tests/database.tar'", as_server_user());
        cr_assert_eq(run.status, 0, "%s", run.errors);
    }
    char command[400];
    snprintf(command, sizeof command,
             "exec %s \"$(pg_config --bindir)/postgres\" -D data -h 127.0.0.1 -p %u -F -B 128 2>>database.log",
             as_server_user(), database_port);
    server = start_program(ARGS("sh", "-c", command));
    snprintf(conninfo, sizeof conninfo, "host=127.0.0.1 port=%u user=test dbname=postgres", database_port);
    for (int i = 0; run_shell("\"$(pg_config --bindir)/pg_isready\" -d '%s'", conninfo).status != 0; i++) {
        cr_assert_lt(i, 1000, "%s", run_shell("cat database.log").output);
        usleep(20000);
    }
    return conninfo;
}

void stop_database(void)
{
    if (server.pid > 0)
        OK(stop_program(&server, SIGINT));
    server.pid = 0;
}

void end_database(void)
{
    stop_database();
    if (database_port != 0)
        OK(close(port_holder));
}

const char *ask_database(const char *sql)
{
    static transcript run;
    run = run_shell("\"$(pg_config --bindir)/psql\" -XAtq -d '%s' -c \"%s\"", conninfo, sql);
    cr_assert_eq(run.status, 0, "%s", run.errors);
    run.output[strcspn(run.output, "\n")] = '\0';
    return run.output;
}
