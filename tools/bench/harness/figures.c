#include "bench/harness/figures.h"

#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

static double quantile(const double *sorted, size_t count, double share)
{
    double place = share * (double)(count - 1);
    size_t below = (size_t)place;
    size_t above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (sorted[above] - sorted[below]) * (place - (double)below);
}

spread spread_of(const double *values, size_t count)
{
    if (count == 0)
        return (spread){0};
    double sorted[MAX_SLICES];
    memcpy(sorted, values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, ascending);
    return (spread){quantile(sorted, count, 0.25), quantile(sorted, count, 0.5), quantile(sorted, count, 0.75)};
}

double figure_of(const series *slices, metric which)
{
    if (which == WAKEUPS && slices->count > 0)
        return slices->values[which][slices->count - 1];
    return spread_of(slices->values[which], slices->count).median;
}

spread advantage(const series *ours, const series *theirs, metric which)
{
    const double *above = (which == RATE ? ours : theirs)->values[which];
    const double *below = (which == RATE ? theirs : ours)->values[which];
    double ratios[MAX_SLICES];
    size_t count = 0;
    for (size_t i = 0; i < ours->count && i < theirs->count; i++) {
        if (above[i] > 0 && below[i] > 0)
            ratios[count++] = above[i] / below[i];
    }
    return spread_of(ratios, count);
}
