#include <gyre/command.h>

#include "web/log.h"

#include <gyre/group.h>

#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FLAGS = 128,
    FIRST_FLAG_CODE = 256,
    MESSAGE_LIMIT_BYTES = 1024,
    STALLED_READER_MS = 1000,
};

static gyre_log *cores_log;

void gyre__command_use_log(gyre_log *log)
{
    cores_log = log;
}

/* A reader of standard error that has stalled must hold up neither a loop nor the exit. `log` may be NULL. */
__attribute__((format(printf, 2, 0))) static void print_line(gyre_log *log, const char *format, va_list arguments)
{
    char text[MESSAGE_LIMIT_BYTES + 2];
    char line[GYRE__LOG_SPACE(MESSAGE_LIMIT_BYTES)];
    int name_bytes = snprintf(text, sizeof text, "%.100s: ", program_invocation_short_name);
    vsnprintf(text + name_bytes, sizeof text - (size_t)name_bytes, format, arguments);
    char *end = stpcpy(gyre__log_escape(line, text, MESSAGE_LIMIT_BYTES, false), "\n");
    if (log)
        gyre__log_append(log, line, (size_t)(end - line));
    else if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, STALLED_READER_MS) != 0)
        fputs(line, stderr);
}

void gyre_command_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(gyre_core_self() ? cores_log : NULL, format, arguments);
    va_end(arguments);
}

void gyre_command_fail(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(NULL, format, arguments);
    va_end(arguments);
    exit(status);
}

typedef struct flag_set {
    const gyre_flag *flags[MAX_FLAGS];
    unsigned uses[MAX_FLAGS];
    size_t count;
} flag_set;

static const char *value_name(const gyre_flag *flag)
{
    return flag->on ? "" : flag->value ?: "VALUE";
}

static _Noreturn void print_help(const gyre_command *command, const flag_set *set)
{
    printf("Usage: %s", program_invocation_short_name);
    for (size_t i = 0; i < set->count; i++)
        if (set->flags[i]->required)
            printf(" --%s %s", set->flags[i]->name, value_name(set->flags[i]));
    if (command->operand)
        printf(" [%s]", command->operand_name ?: "ARGUMENT");
    printf(" [OPTION]...\n%s%s\n", command->summary ?: "", command->summary ? "\n" : "");
    for (size_t i = 0; i < set->count; i++) {
        char usage[128];
        snprintf(usage, sizeof usage, "%s %s", set->flags[i]->name, value_name(set->flags[i]));
        printf("  --%-22s %s\n", usage, set->flags[i]->help ?: "");
    }
    exit(0);
}

static unsigned parse_number(const gyre_flag *flag, const char *text)
{
    char *end = NULL;
    unsigned max = flag->max ?: UINT_MAX;
    long long number = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] != '\0' || number < flag->min || number > max)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s takes a whole number from %u to %u, not '%s'", flag->name,
                          flag->min, max, text);
    return (unsigned)number;
}

static void set_flag(const gyre_flag *flag, unsigned earlier_uses, const char *value)
{
    if (flag->on)
        *flag->on = true;
    else if (flag->text)
        *flag->text = value;
    else if (flag->number)
        *flag->number = parse_number(flag, value);
    else if (earlier_uses < flag->max)
        flag->texts[earlier_uses] = value;
    else
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s can be given at most %u times", flag->name, flag->max);
}

static void add_flag(flag_set *set, const gyre_flag *flag)
{
    if (set->count == MAX_FLAGS)
        gyre_command_fail(GYRE_EXIT_FAILED, "a program can have at most %d flags", MAX_FLAGS);
    if (!!flag->on + !!flag->text + !!flag->texts + !!flag->number != 1)
        gyre_command_fail(GYRE_EXIT_FAILED, "the flag --%s needs exactly one place for its value", flag->name);
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->flags[i]->name, flag->name) == 0)
            gyre_command_fail(GYRE_EXIT_FAILED, "the flag --%s is defined twice", flag->name);
    set->flags[set->count++] = flag;
}

/* The end of the chain comes first, so that --help begins with the program's own flags. */
static void add_flags(flag_set *set, const gyre_command *command) /* NOLINT(misc-no-recursion) */
{
    if (command->next)
        add_flags(set, command->next);
    for (const gyre_flag *flag = command->flags; flag && flag->name; flag++)
        add_flag(set, flag);
}

static void read_flags(flag_set *set, int argc, char **argv, bool *help)
{
    const gyre_flag *const *flags = set->flags;
    struct option options[MAX_FLAGS + 1] = {0};
    for (size_t i = 0; i < set->count; i++)
        options[i] = (struct option){flags[i]->name, flags[i]->on ? no_argument : required_argument, NULL,
                                     FIRST_FLAG_CODE + (int)i};
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (code >= FIRST_FLAG_CODE && optarg == argv[optind - 1] && strncmp(argv[optind - 1], "--", 2) == 0)
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s needs a value before '%s'",
                              flags[code - FIRST_FLAG_CODE]->name, optarg);
        else if (code >= FIRST_FLAG_CODE)
            set_flag(flags[code - FIRST_FLAG_CODE], set->uses[code - FIRST_FLAG_CODE]++, optarg);
        else if (code == 'h')
            *help = true;
        else if (optopt >= FIRST_FLAG_CODE)
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s %s value", flags[optopt - FIRST_FLAG_CODE]->name,
                              code == ':' ? "needs a" : "takes no");
        else if (optopt)
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "unknown option '-%c'; see --help", optopt);
        else
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "unknown option '%s'; see --help", argv[optind - 1]);
    }
}

void gyre_command_parse(const gyre_command *command, int argc, char **argv)
{
    bool help = false;
    bool version = false;
    const gyre_flag standard[] = {
        {"help", NULL, "show this text", .on = &help},
        {"version", NULL, "show the version", .on = &version},
        {0},
    };
    flag_set set = {0};
    add_flags(&set, &(gyre_command){.flags = standard, .next = command});
    read_flags(&set, argc, argv, &help);
    if (help)
        print_help(command, &set);
    if (version) {
        printf("%s %s\n", program_invocation_short_name, gyre_version());
        exit(0);
    }
    if (optind < argc && command->operand)
        *command->operand = argv[optind++];
    if (optind < argc)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "unexpected argument '%s'; see --help", argv[optind]);
    for (size_t i = 0; i < set.count; i++)
        if (set.flags[i]->required && set.uses[i] == 0)
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--%s is required; see --help", set.flags[i]->name);
}
