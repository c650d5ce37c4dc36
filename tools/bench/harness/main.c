/* gyre-bench: races gyre against its peers, row by row. README.md has the method. */
#include "bench/harness/child.h"
#include "bench/harness/other_build.h"
#include "bench/harness/report.h"

#include <gyre/command.h>

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static const char separators[] = ", \t\r\n";

static bool matches(const char *patterns, const row *which)
{
    char copy[1024];
    snprintf(copy, sizeof copy, "%s", patterns);
    char *rest = copy;
    for (const char *pattern; (pattern = strsep(&rest, separators));) {
        if (fnmatch(pattern, which->name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static void check_patterns(const char *patterns)
{
    char copy[1024];
    if ((size_t)snprintf(copy, sizeof copy, "%s", patterns) >= sizeof copy)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "the list of rows is longer than %zu bytes", sizeof copy - 1);
    char *rest = copy;
    for (const char *pattern; (pattern = strsep(&rest, separators));) {
        const row *which = rows;
        while (*pattern && which->name && !matches(pattern, which))
            which++;
        if (!which->name)
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "no row is called '%s'; see --list", pattern);
    }
}

static int list_rows(const char *patterns)
{
    for (const row *which = rows; which->name; which++) {
        if (!matches(patterns, which))
            continue;
        printf("%-24s %s (", which->name, which->title);
        for (int i = 0; i < MAX_CONTESTANTS && which->contestants[i].name; i++)
            printf("%s%s", i ? ", " : "", which->contestants[i].name);
        printf(")\n");
    }
    return 0;
}

static FILE *open_or_fail(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "cannot open %s: %s", path, strerror(errno));
    return file;
}

static results run;

static int print_view(const char *name, const char *path)
{
    const view *chosen = views;
    while (chosen->name && strcasecmp(chosen->name, name) != 0)
        chosen++;
    if (!chosen->name)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--print cannot print '%s'; see --help", name);
    if (!path)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--print needs --json");
    FILE *file = open_or_fail(path, "re");
    results_read(&run, file);
    fclose(file);
    if (run.count == 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "%s holds no results, as a run with --json writes them", path);
    chosen->print(&run);
    return 0;
}

/* Servers get the first CPU that we may use, as gyre would choose for one loop, and the load gets the second. */
static void choose_cpus(void)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    if (CPU_COUNT(&allowed) < 2)
        gyre_command_fail(GYRE_EXIT_FAILED, "two CPUs are needed: one for the server and one for the load");
    const char *names[] = {"SERVER_CPU", "LOAD_CPU"};
    for (size_t cpu = 0, found = 0; found < 2; cpu++) {
        char number[16];
        snprintf(number, sizeof number, "%zu", cpu);
        if (CPU_ISSET(cpu, &allowed))
            setenv(names[found++], number, 1);
    }
}

/* The programs of the rows are found beside this one, and their files go on the disk of the build, or in TMPDIR. */
static void enter_work_folder(void)
{
    char program[PATH_MAX], *path;
    if (!realpath("/proc/self/exe", program))
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot find the build folder: %s", strerror(errno));
    const char *build = dirname(dirname(program));
    const char *chosen = getenv("TMPDIR"), *work = chosen ? chosen : build;
    if (chdir(work) < 0 || asprintf(&path, "%s/bench:%s/bin:%s/examples:%s/peers/sbin:%s:/usr/sbin:%s/peers/bin", build,
                                    build, build, build, getenv("PATH"), build) < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot enter %s: %s", work, strerror(errno));
    setenv("PATH", path, 1);
    free(path);
}

/* On a disk mounted with `discard` each removal waits for the device, so many run at once. */
static void remove_folder(const char *name)
{
    char done[8];
    child remover =
        child_start("find %s -type f -print0 | xargs -0 -r -P 32 -n 256 rm -f; rm -rf %s; echo", name, name);
    child_read_line(&remover, done, sizeof done);
    child_end(&remover, NULL, 0);
}

static void run_row(const row *which, const race_options *options)
{
    static standings result;
    char folder[] = "bench-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot make a folder for the row (TMPDIR chooses where): %s",
                          strerror(errno));
    race_run(options->other_build ? other_build_row(which) : which, options, &result);
    if (chdir("..") == 0)
        remove_folder(folder);
    if (!race_interrupted)
        results_add(&run, &result);
}

static void on_interrupt(int number)
{
    race_interrupted = number;
}

static void prepare(char *setting, size_t size)
{
    choose_cpus();
    enter_work_folder();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    child describer = child_start("exec setting.sh");
    if (!child_read_line(&describer, setting, size))
        gyre_command_fail(GYRE_EXIT_FAILED, "the programs of the rows are not built: run make bench-programs");
    child_end(&describer, NULL, 0);
    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_interrupt);
}

static bool any_failed(void)
{
    for (size_t i = 0; i < run.count; i++) {
        if (*run.lines[i].failed)
            return true;
    }
    return false;
}

static int run_rows(const char *patterns, const race_options *options, const char *json_path)
{
    FILE *json = json_path ? open_or_fail(json_path, "we") : NULL;
    char machine[768];
    prepare(machine, sizeof machine);
    snprintf(run.setting, sizeof run.setting, "%s. Medians of %u slices of %u ms", machine, options->slices,
             options->slice_ms);
    time_t began = time(NULL);
    for (const row *which = rows; which->name && !race_interrupted; which++) {
        if (!matches(patterns, which))
            continue;
        fprintf(stderr, "%4.0f s  %s\n", difftime(time(NULL), began), which->name);
        run_row(which, options);
    }
    if (run.count == 0 && options->only && !race_interrupted)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "those rows have no contestant called '%s'; see --list",
                          options->only);
    print_report(&run);
    if (json) {
        results_write(&run, json);
        if (fclose(json) != 0)
            gyre_command_fail(GYRE_EXIT_FAILED, "cannot write %s: %s", json_path, strerror(errno));
    }
    return any_failed() || race_interrupted ? GYRE_EXIT_FAILED : 0;
}

int main(int argc, char **argv)
{
    race_options options = {.slices = 15, .slice_ms = 90, .wrap = ""};
    const char *patterns = "*", *json_path = NULL, *view_name = NULL;
    unsigned seconds = 0;
    bool list = false;
    const gyre_flag flags[] = {
        {"list", NULL, "show the rows and their contestants", .on = &list},
        {"slices", "N", "slices for each contestant (15)", .number = &options.slices, .min = 1, MAX_SLICES},
        {"slice-ms", "N", "length of a slice (90)", .number = &options.slice_ms, .min = 1, 60000},
        {"json", "FILE", "also write the results as JSON", .text = &json_path},
        {"print", "VIEW", "run nothing, and show that JSON as headlines, table, misses, headline-chart or chart",
         .text = &view_name},
        {"against", "BUILD", "race only against the same programs from another build directory",
         .text = &options.other_build},
        {"only", "NAME", "run just this contestant", .text = &options.only},
        {"seconds", "N", "run one slice of this length", .number = &seconds, .min = 1, 600},
        {"wrap", "COMMAND", "with --only: start it under a command, such as perf record", .text = &options.wrap},
        {0},
    };
    gyre_command_parse(&(gyre_command){"Races gyre against its peers. ROWS are names or globs, with commas between.",
                                       "ROWS", &patterns, .flags = flags},
                       argc, argv);
    if (*options.wrap && !options.only)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--wrap needs --only");
    if (options.other_build)
        other_build_choose(options.other_build);
    if (seconds) {
        options.slices = 1;
        options.slice_ms = seconds * 1000;
    }
    check_patterns(patterns);
    if (view_name)
        return print_view(view_name, json_path);
    return list ? list_rows(patterns) : run_rows(patterns, &options, json_path);
}
