/*
 * A program's command line: flags from tables, --help, --version and one-line errors. Link with libgyre-web.
 *
 * These calls stand in for the start of main(). Unlike the rest of gyre, they print and exit.
 */
#ifndef GYRE_COMMAND_H
#define GYRE_COMMAND_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

/** Exit statuses. */
#define GYRE_EXIT_FAILED 1
#define GYRE_EXIT_BAD_ARGUMENT 2

/**
 * One flag. Exactly one of `on`, `text`, `texts` and `number` points to the variable that gets its value. If the flag
 * is not given, that variable is left unchanged. An array of flags ends with `{0}`.
 */
typedef struct gyre_flag {
    const char *name;  /**< Without the two dashes. */
    const char *value; /**< What --help calls the value, such as "FILE". */
    const char *help;
    bool *on;
    const char **text;
    const char **texts; /**< A zeroed array of `max` + 1 pointers, for a flag that may be given `max` times. */
    unsigned *number;   /**< A whole number from `min` to `max`. A `max` of 0 is UINT_MAX. */
    unsigned min, max;
    bool required;
} gyre_flag;

/** Every field may be NULL. */
typedef struct gyre_command {
    const char *summary;      /**< A sentence for --help. */
    const char *operand_name; /**< What --help calls the one optional argument that is not a flag. */
    const char **operand;
    const gyre_flag *flags;
    const struct gyre_command *next; /**< Its flags are accepted too, as are those of its own `next`. */
} gyre_command;

/**
 * Reads the arguments. It exits with 0 after --help and --version, with 2 after a bad argument, and with 1 if two flags
 * have one name or there are more than 128. A value that begins with two dashes must be written as `--flag=--value`.
 */
void gyre_command_parse(const gyre_command *command, int argc, char **argv);

/**
 * Writes one line to standard error, after the program's name and escaped as by gyre_log_printf(). It is cut at 1 KiB.
 *
 * On a core of gyre_web_main() or gyre_server_run() it never blocks. Elsewhere it waits up to a second for a reader.
 */
void gyre_command_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/** Writes such a line at once, and exits with `status`. */
void gyre_command_fail(int status, const char *format, ...) __attribute__((noreturn, format(printf, 2, 3)));

GYRE_END_DECLS

#endif
