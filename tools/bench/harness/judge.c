/* From the standings of a row to its lines, and whether they meet their goals. */
#include "bench/harness/results.h"

#include <err.h>

#define SET_TEXT(field, text) snprintf(field, sizeof(field), "%s", text)

static const struct {
    const char *name, *unit;
} metrics[METRICS] = {
    [RATE] = {"rate", "/s"},
    [CPU] = {"CPU", "ns"},
    [P99] = {"p99", "ns"},
    [MEMORY] = {"memory", "B"},
    [FOOTPRINT] = {"footprint", "B each"},
    [WAKEUPS] = {"wake-ups", "wakes/s"},
};

static line *add_line(results *self, const row *where, const finisher *one, metric which)
{
    if (self->count == MAX_LINES)
        errx(1, "the results have more than %d lines", MAX_LINES);
    line *next = &self->lines[self->count++];
    *next = (line){.memory_bytes = figure_of(&one->slices, MEMORY), .slices = (double)one->slices.count};
    SET_TEXT(next->row, where->name);
    SET_TEXT(next->title, where->title);
    SET_TEXT(next->contestant, one->who->name);
    SET_TEXT(next->metric, metrics[which].name);
    SET_TEXT(next->skipped, one->end == MISSING ? one->reason : "");
    SET_TEXT(next->failed, one->end == FAILED ? one->reason : "");
    if (where->metric == RATE || where->metric == CPU || where->metric == P99) {
        next->per_second = figure_of(&one->slices, RATE);
        next->cpu_ns = figure_of(&one->slices, CPU);
        next->p99_ns = figure_of(&one->slices, P99);
    }
    return next;
}

static void judge_value(line *self, const row *where, const finisher *one)
{
    self->value = figure_of(&one->slices, where->metric);
    SET_TEXT(self->unit, metrics[where->metric].unit);
    if (one->who != where->contestants)
        return;
    self->goal = where->limit;
    SET_TEXT(self->met, self->value <= self->goal ? "yes" : "NO");
}

static double ratio_to(const standings *race, const finisher *one, metric which)
{
    return advantage(&race->finishers[0].slices, &one->slices, which).median;
}

static bool has_a_better_peer(const standings *race, const finisher *one, metric which)
{
    for (const finisher *other = race->finishers + 1; other < race->finishers + race->count; other++) {
        double ratio = ratio_to(race, other, which);
        if (other->who->goal == one->who->goal && ratio > 0 && ratio < ratio_to(race, one, which))
            return true;
    }
    return false;
}

static bool is_on_the_floor(const standings *race, metric which)
{
    for (const finisher *one = race->finishers; one < race->finishers + race->count; one++) {
        if (strcmp(one->who->name, "floor") == 0)
            return ratio_to(race, one, which) >= ON_THE_FLOOR;
    }
    return false;
}

static void judge_ratio(line *self, const standings *race, const finisher *one, metric which, double scale)
{
    spread ratio = advantage(&race->finishers[0].slices, &one->slices, which);
    self->ratio = ratio.median * scale;
    self->ratio_low = ratio.low * scale;
    self->ratio_high = ratio.high * scale;
    if (one->who->goal == 0 || self->ratio == 0 || has_a_better_peer(race, one, which))
        return;
    self->goal = one->who->goal;
    SET_TEXT(self->met, self->ratio >= self->goal ? "yes" : is_on_the_floor(race, which) ? "floor" : "NO");
}

void results_add(results *self, const standings *race)
{
    const row *where = race->row;
    for (const finisher *one = race->finishers; one < race->finishers + race->count; one++) {
        line *next = add_line(self, where, one, where->metric);
        if (one->end != FINISHED)
            continue;
        if (where->limit > 0 || where->metric == WAKEUPS) {
            judge_value(next, where, one);
        } else if (one != race->finishers) {
            judge_ratio(next, race, one, where->metric, 1);
            if (one->who->smaller_by > 0)
                judge_ratio(add_line(self, where, one, MEMORY), race, one, MEMORY, one->who->smaller_by);
        }
    }
}
