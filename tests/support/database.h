/* A real PostgreSQL server on loopback, with its files in the test's directory. */
#ifndef GYRE_TESTS_DATABASE_H
#define GYRE_TESTS_DATABASE_H

#include "support/program.h"

/** Starts the server, on the same port if it ran before. @return Its connection string. */
const char *start_database(void);

/** Stops the server as an administrator would, ending its sessions. It does nothing if none runs. */
void stop_database(void);

/** Stops the server, and gives up its port, which is held so that no other test takes it. */
void end_database(void);

/** Runs a statement, which may hold no double quote or dollar sign, with psql. @return Its output's first line. */
const char *ask_database(const char *sql);

extern unsigned database_port;

#endif
