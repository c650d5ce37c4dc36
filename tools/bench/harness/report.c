#include "bench/harness/report.h"

#include <stdarg.h>
#include <stdlib.h>

typedef struct cell {
    char text[64];
} cell;

/* A negative width aligns to the left. A table's columns end in a zeroed one. */
typedef struct column {
    const char *name;
    int width;
} column;

__attribute__((format(printf, 1, 2))) static cell cell_of(const char *format, ...)
{
    cell out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

static void print_cells(const column *columns, const char *const *texts)
{
    for (; columns->name; columns++, texts++) {
        int width = columns->width;
        for (const char *at = *texts; (at = strstr(at, "µ")); at++)
            width++;
        printf("| %*s ", width, *texts);
    }
    printf("|\n");
}

static void print_head(const column *columns)
{
    for (const column *one = columns; one->name; one++)
        printf("| %*s ", one->width, one->name);
    printf("|\n");
    for (const column *one = columns; one->name; one++) {
        putchar('|');
        for (int i = 0; i <= abs(one->width); i++)
            putchar('-');
        putchar(one->width > 0 ? ':' : '-');
    }
    printf("|\n");
}

static const char *const counts[] = {"", " k", " M", " G"};
static const char *const durations[] = {" ns", " µs", " ms", " s"};
static const char *const sizes[] = {" B", " KiB", " MiB", " GiB"};

/* Three significant digits, in the largest unit that fits. */
static cell scaled(double value, const char *const units[4])
{
    int unit = 0;
    for (; unit < 3 && value >= 999.5; unit++)
        value /= units == sizes ? 1024 : 1000;
    return value > 0 ? cell_of("%.3g%s", value, units[unit]) : (cell){""};
}

static cell pair(double first, double other, const char *const units[4])
{
    return cell_of("%s%s%s", scaled(first, units).text, first > 0 && other > 0 ? ", " : "", scaled(other, units).text);
}

static cell value_in(double value, const char *unit)
{
    return strcmp(unit, "B") == 0 ? scaled(value, sizes) : cell_of("%.3g %s", value, unit);
}

static cell result_of(const line *self)
{
    if (*self->skipped || *self->failed)
        return cell_of("%s", *self->failed ? "FAILED" : "skipped");
    if (*self->unit)
        return value_in(self->value, self->unit);
    return self->ratio > 0 ? cell_of("%.*fx %s", self->ratio < 10 ? 2 : 1, self->ratio, self->metric) : (cell){""};
}

static cell goal_of(const line *self)
{
    if (!*self->met)
        return (cell){""};
    return *self->unit ? value_in(self->goal, self->unit) : cell_of("%.3gx", self->goal);
}

static bool in_row(const line *self, const char *name)
{
    return strcmp(self->row, name) == 0;
}

static void print_selection(const selection *chosen)
{
    static const column columns[] = {{"Work", -56}, {"Against", -15}, {"gyre's lead", 13},
                                     {"Goal", 10},  {"Met", 5},       {0}};
    print_head(columns);
    for (size_t i = 0; i < chosen->count; i++) {
        const line *one = chosen->lines[i];
        print_cells(columns, (const char *[]){one->title, *one->unit ? "a limit" : one->contestant, result_of(one).text,
                                              goal_of(one).text, one->met});
    }
}

static const line *find_headline(const results *run, const headline *wanted)
{
    const line *best = NULL;
    for (const line *one = run->lines; one < run->lines + run->count; one++) {
        bool fits = wanted->against ? strcmp(one->contestant, wanted->against) == 0 : one->goal > 0;
        if (in_row(one, wanted->row) && fits && one->ratio > 0 && (!best || one->ratio < best->ratio))
            best = one;
    }
    return best;
}

static selection select_headlines(const results *run)
{
    selection chosen = {0};
    for (const headline *wanted = headlines; wanted->row; wanted++) {
        chosen.lines[chosen.count] = find_headline(run, wanted);
        chosen.count += chosen.lines[chosen.count] != NULL;
    }
    return chosen;
}

static selection select_lines(const results *run, bool (*is_wanted)(const line *))
{
    selection chosen = {0};
    for (const line *one = run->lines; one < run->lines + run->count; one++) {
        if (is_wanted(one))
            chosen.lines[chosen.count++] = one;
    }
    return chosen;
}

static bool has_goal(const line *self)
{
    return *self->met;
}

static bool is_on_floor(const line *self)
{
    return strcmp(self->met, "floor") == 0;
}

static bool has_ratio_and_goal(const line *self)
{
    return has_goal(self) && self->ratio > 0;
}

static void print_headlines(const results *run)
{
    selection chosen = select_headlines(run);
    print_selection(&chosen);
}

static void print_misses(const results *run)
{
    selection chosen = select_lines(run, is_missed);
    print_selection(&chosen);
}

static void print_headline_chart(const results *run)
{
    selection chosen = select_headlines(run);
    print_chart(&chosen);
}

static void print_goal_chart(const results *run)
{
    selection chosen = select_lines(run, has_ratio_and_goal);
    print_chart(&chosen);
}

static const column table_columns[] = {
    {"Row", -20},   {"Against", -15}, {"Lead", 13}, {"Quartiles", 11}, {"Goal", 10}, {"Met", 5},
    {"Rate/s", 14}, {"CPU", 16},      {"p99", 16},  {"Memory", 18},    {"Work", -4}, {0},
};

/* `first` is zeroed where the line is that of the row's first contestant itself. */
static void print_line(const line *self, const line *first, bool opens_row)
{
    cell range = self->ratio > 0 ? cell_of("%.2f-%.2f", self->ratio_low, self->ratio_high) : (cell){""};
    print_cells(table_columns,
                (const char *[]){opens_row ? self->row : "", self->contestant, result_of(self).text, range.text,
                                 goal_of(self).text, self->met, pair(first->per_second, self->per_second, counts).text,
                                 pair(first->cpu_ns, self->cpu_ns, durations).text,
                                 pair(first->p99_ns, self->p99_ns, durations).text,
                                 pair(first->memory_bytes, self->memory_bytes, sizes).text,
                                 opens_row ? self->title : ""});
}

static void print_row(const line *first, const line *end)
{
    bool has_own_line = first + 1 == end || *result_of(first).text;
    for (const line *one = has_own_line ? first : first + 1, *opening = one; one < end; one++)
        print_line(one, has_own_line ? &(line){0} : first, one == opening);
}

static void print_note(const results *run, const line *self)
{
    if (*self->failed)
        printf("- FAILED: %s in %s: %s\n", self->contestant, self->row, self->failed);
    const line *earliest = run->lines;
    while (strcmp(earliest->skipped, self->skipped) != 0)
        earliest++;
    if (*self->skipped && earliest == self)
        printf("- Skipped: %s\n", self->skipped);
}

static void print_table(const results *run)
{
    const line *end = run->lines + run->count;
    printf("%s.\n\n", run->setting);
    print_head(table_columns);
    for (const line *first = run->lines, *next = first; first < end; first = next) {
        while (next < end && in_row(next, first->row))
            next++;
        print_row(first, next);
    }
    size_t goals = select_lines(run, has_goal).count;
    size_t missed = select_lines(run, is_missed).count, on_floor = select_lines(run, is_on_floor).count;
    printf("\nGoals met: %zu of %zu. Missed within 5%% of the floor: %zu. Missed otherwise: %zu.\n",
           goals - missed - on_floor, goals, on_floor, missed);
    for (const line *one = run->lines; one < end; one++)
        print_note(run, one);
}

void print_report(const results *run)
{
    if (select_headlines(run).count > 0) {
        print_headlines(run);
        printf("\n");
    }
    print_table(run);
}

const view views[] = {
    {"headlines", print_headlines},           {"table", print_table},      {"misses", print_misses},
    {"headline-chart", print_headline_chart}, {"chart", print_goal_chart}, {0},
};
