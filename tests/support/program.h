/* Running the built tools and examples, and other programs, as a user would. */
#ifndef GYRE_TESTS_PROGRAM_H
#define GYRE_TESTS_PROGRAM_H

#include "support/fixture.h"

#include <stdio.h>

#define TOOL(name) BUILD_FOLDER "/bin/" name
#define EXAMPLE(name) BUILD_FOLDER "/examples/" name
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/** A child process. It is killed if the test dies first. */
typedef struct program {
    pid_t pid;
    FILE *output;
    gyre_address address; /* Of a server. */
} program;

program start_program(const char *const *argv);

/** Starts a server and waits for its first line, which ends in its address. */
program start_server(const char *const *argv);

/** Sends `signal`, unless it is 0, and waits. @return The exit status, or 128 and the signal that killed it. */
int stop_program(program *child, int signal);

/** A finished run. The texts are cut at their size. */
typedef struct transcript {
    int status;
    char output[16384];
    char errors[4096];
} transcript;

transcript run_program(const char *const *argv);

/** Runs a command line with sh. */
transcript run_shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
