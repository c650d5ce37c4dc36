#include "bench/harness/other_build.h"

#include <gyre/command.h>

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* This build is left off the search path. Otherwise a program that the other lacks would race against itself. */
void other_build_choose(const char *path)
{
    char build[PATH_MAX], program[PATH_MAX + 32], *search;
    if (!realpath(path, build) ||
        asprintf(&search, "%s/bench:%s/bin:%s/examples:%s", build, build, build, getenv("PATH")) < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "cannot find %s: %s", path, strerror(errno));
    snprintf(program, sizeof program, "%s/bench/bench-gyre", build);
    if (access(program, X_OK) < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "%s is not the build directory of a make bench-programs", path);
    setenv("OTHER_PATH", search, 1);
    free(search);
}

const row *other_build_row(const row *which)
{
    static row paired;
    static char command[256];
    paired = *which;
    paired.limit = 0;
    memset(paired.contestants + 1, 0, sizeof paired.contestants - sizeof paired.contestants[0]);
    snprintf(command, sizeof command, "env PATH=\"$OTHER_PATH\" %s", which->contestants[0].command);
    paired.contestants[1] = (contestant){"other build", command, HOLD, which->contestants[0].shape};
    return &paired;
}
