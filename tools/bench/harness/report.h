/* The results as a Markdown table on standard output, as JSON, and as a chart of that JSON. */
#ifndef GYRE_BENCH_REPORT_H
#define GYRE_BENCH_REPORT_H

#include "bench/harness/race.h"

#include <stdio.h>

typedef struct report {
    FILE *json; /* Or NULL. */
    size_t lines, goals, goals_met, failures;
    char *notes; /* Printed under the table, each once. */
    size_t notes_size;
    FILE *notes_stream;
} report;

/** `setting` says in one line what the figures were measured on. */
void report_begin(report *self, FILE *json, const char *setting, const race_options *options);
void report_row(report *self, const standings *result);
void report_end(report *self);

/** Draws the comparisons that have a goal. @return false if `json` holds none. */
bool chart_draw(const char *json, FILE *svg);

#endif
