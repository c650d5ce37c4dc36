#include "http/date.h"

#include "base/util.h"
#include "http/text.h"

#include <time.h>

static const char day_names[7][4] = {"Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"};
static const char month_names[12][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                        "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

enum {
    DAY_SECONDS = 86400,
    DAYS_FROM_MARCH_0000_TO_1970 = 719468,
};

/* Years start in March here, which puts the leap day last. gmtime_r() would take a lock that all loops share. */
static int64_t days_before_year(int64_t year)
{
    return year * 365 + year / 4 - year / 100 + year / 400;
}

static int64_t days_before_month(int64_t months_since_march)
{
    return (months_since_march * 153 + 2) / 5;
}

static char *put_pair(char *at, int64_t number, const char *after)
{
    *at++ = (char)('0' + number / 10);
    *at++ = (char)('0' + number % 10);
    return gyre__put(at, after);
}

char *gyre__http_put_date(char *at, int64_t seconds)
{
    int64_t since_year_0 = seconds + (int64_t)DAYS_FROM_MARCH_0000_TO_1970 * DAY_SECONDS;
    int64_t day = since_year_0 / DAY_SECONDS;
    int64_t clock = since_year_0 % DAY_SECONDS;
    at = gyre__put(gyre__put(at, day_names[(day + 6) % 7]), ", ");

    int64_t year = day / 365;
    while (days_before_year(year) > day)
        year--;
    day -= days_before_year(year);
    int64_t month = (day * 5 + 2) / 153;
    at = put_pair(at, day - days_before_month(month) + 1, " ");
    at = gyre__put(gyre__put(at, month_names[(month + 2) % 12]), " ");
    at = gyre__put(gyre__put_number(at, (uint64_t)(year + (month >= 10))), " ");
    return put_pair(put_pair(put_pair(at, clock / 3600, ":"), clock / 60 % 60, ":"), clock % 60, " GMT");
}

/* The letters of a pattern that each stand for a digit, in the order of `parts`. */
static const char digit_letters[] = "ydhis";

enum {
    YEAR,
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    MONTH,
    PART_COUNT
};

static bool match_month(const char **text, int64_t *month)
{
    while (*month < 12 && !gyre__starts_with(*text, month_names[*month]))
        ++*month;
    *text += *month < 12 ? 3 : 0;
    return *month < 12;
}

/* Beside the digits, `m` stands for a month's name, and a space for any number of them. */
static bool match(const char *text, const char *pattern, int64_t parts[PART_COUNT])
{
    for (; *pattern; pattern++) {
        const char *letter = strchr(digit_letters, *pattern);
        if (*pattern == 'm') {
            if (!match_month(&text, &parts[MONTH]))
                return false;
        } else if (letter && gyre__is_digit(*text)) {
            parts[letter - digit_letters] = parts[letter - digit_letters] * 10 + *text++ - '0';
        } else if (letter || *text++ != *pattern) {
            return false;
        } else if (*pattern == ' ') {
            text += strspn(text, " ");
        }
    }
    return *text == '\0';
}

static bool to_seconds(const int64_t parts[PART_COUNT], int64_t *seconds)
{
    int64_t year = parts[YEAR];
    if (year < 100) {
        int64_t this_year = 1970 + time(NULL) / DAY_SECONDS * 4 / 1461;
        year += (this_year + 50 - year) / 100 * 100;
    }
    year -= parts[MONTH] < 2;
    int64_t month = (parts[MONTH] + 10) % 12;
    int64_t day = days_before_year(year) + days_before_month(month) + parts[DAY] - 1;
    int64_t next_month =
        month == 11 ? days_before_year(year + 1) : days_before_year(year) + days_before_month(month + 1);
    *seconds =
        (day - DAYS_FROM_MARCH_0000_TO_1970) * DAY_SECONDS + parts[HOUR] * 3600 + parts[MINUTE] * 60 + parts[SECOND];
    return parts[DAY] >= 1 && day < next_month && parts[HOUR] < 24 && parts[MINUTE] < 60 && parts[SECOND] <= 60;
}

bool gyre__http_parse_date(const char *text, int64_t *seconds)
{
    static const char *const patterns[] = {", dd m yyyy hh:ii:ss GMT", ", dd-m-yy hh:ii:ss GMT", " m dd hh:ii:ss yyyy",
                                           " m d hh:ii:ss yyyy"};
    while (gyre__is_letter(*text))
        text++;
    for (size_t i = 0; i < GYRE__COUNT(patterns); i++) {
        int64_t parts[PART_COUNT] = {0};
        if (match(text, patterns[i], parts))
            return to_seconds(parts, seconds);
    }
    return false;
}
