/* A bar for each goal, on a logarithmic axis that starts from a tie. */
#include "bench/harness/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BARS = 512,
    WIDTH = 1000,
    TOP = 76,
    LINE_HEIGHT = 20,
    LABEL_WIDTH = 44,
    TIE_X = 600,
    DOUBLING_WIDTH = 50,
    LOWEST_POWER = -2,
    HIGHEST_POWER = 6
};

typedef struct bar {
    char title[128], contestant[32], metric[16];
    double ratio, low, high, goal;
} bar;

/* The report's lines are flat objects whose strings hold no bare quote or brace, so a key is found by its text. */
static const char *value_of(const char *object, const char *key)
{
    char quoted[32];
    size_t size = (size_t)snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *at = memmem(object, strcspn(object, "}"), quoted, size);
    return at ? at + size + strspn(at + size, " \t\r\n\"") : "";
}

static void read_text(const char *object, const char *key, char *text, size_t size)
{
    const char *value = value_of(object, key);
    snprintf(text, size, "%.*s", (int)strcspn(value, "\""), value);
}

static bar read_bar(const char *object)
{
    bar self = {.ratio = strtod(value_of(object, "ratio"), NULL),
                .low = strtod(value_of(object, "ratio_low"), NULL),
                .high = strtod(value_of(object, "ratio_high"), NULL),
                .goal = strtod(value_of(object, "goal"), NULL)};
    read_text(object, "title", self.title, sizeof self.title);
    read_text(object, "contestant", self.contestant, sizeof self.contestant);
    read_text(object, "metric", self.metric, sizeof self.metric);
    return self;
}

/* Of the peers that share a goal in a row, only the best is drawn. */
static size_t read_bars(const char *json, bar *bars)
{
    size_t count = 0;
    const char *at = strstr(json, "\"lines\"");
    while (at && (at = strchr(at + 1, '{')) && count < MAX_BARS) {
        bar next = read_bar(at);
        bar *last = count ? &bars[count - 1] : NULL;
        if (!(next.ratio > 0 && next.goal > 0))
            continue;
        if (!last || last->goal != next.goal || strcmp(last->metric, next.metric) != 0 ||
            strcmp(last->title, next.title) != 0)
            bars[count++] = next;
        else if (next.ratio < last->ratio)
            *last = next;
    }
    return count;
}

static double x_of(double ratio)
{
    return TIE_X + DOUBLING_WIDTH * fmax(LOWEST_POWER, fmin(HIGHEST_POWER, log2(ratio)));
}

static void write_text(FILE *svg, const char *text)
{
    for (; *text; text++)
        fprintf(svg, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
}

static void draw_bar(FILE *svg, const bar *self, int y)
{
    double x = x_of(self->ratio);
    double label_x = x_of(fmax(1, self->high));
    if (x_of(self->goal) < label_x + LABEL_WIDTH)
        label_x = fmax(label_x, x_of(self->goal));
    fprintf(svg, "<text x='%.0f' y='%d' text-anchor='end'>", x_of(0) - 10, y + 4);
    write_text(svg, self->title);
    fprintf(svg, "<tspan fill='#667'>: ");
    write_text(svg, self->metric);
    fprintf(svg, " vs. ");
    write_text(svg, self->contestant);
    fprintf(svg, "</tspan></text>\n<rect x='%.1f' y='%d' width='%.1f' height='12' fill='%s'/>\n", fmin(x, TIE_X), y - 6,
            fmax(1, fabs(x - TIE_X)), self->ratio >= self->goal ? "#4c9be8" : "#f0953c");
    fprintf(svg, "<path d='M%.1f %dH%.1f' stroke='#223'/>\n", x_of(self->low), y, x_of(self->high));
    fprintf(svg, "<path d='M%.1f %dv16' stroke='#223' stroke-width='2'/>\n", x_of(self->goal), y - 8);
    fprintf(svg, "<text x='%.1f' y='%d'>%.3gx</text>\n", label_x + 6, y + 4, self->ratio);
}

static void draw_frame(FILE *svg, int height)
{
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' font-size='11' "
            "fill='#223'>\n<rect width='100%%' height='100%%' fill='#fff'/>\n"
            "<text x='16' y='24' font-size='16'>How many times better gyre does</text>\n"
            "<text x='16' y='42' fill='#667'>The upright mark is the goal: blue bars meet it and orange ones miss it. "
            "The thin line spans the quartiles. Left of 1x is a loss.</text>\n",
            WIDTH, height);
    for (int power = LOWEST_POWER; power <= HIGHEST_POWER; power++) {
        double x = x_of(exp2(power));
        fprintf(svg, "<path d='M%.0f %dV%d' stroke='%s'/>\n", x, TOP - 10, height - 10, power ? "#e4e4ea" : "#889");
        fprintf(svg, "<text x='%.0f' y='%d' text-anchor='middle'>%gx</text>\n", x, TOP - 14, exp2(power));
    }
}

bool chart_draw(const char *json, FILE *svg)
{
    static bar bars[MAX_BARS];
    int count = (int)read_bars(json, bars);
    if (count == 0)
        return false;
    draw_frame(svg, TOP + count * LINE_HEIGHT + 4);
    for (int i = 0; i < count; i++)
        draw_bar(svg, &bars[i], TOP + i * LINE_HEIGHT + 2);
    fprintf(svg, "</svg>\n");
    return true;
}
