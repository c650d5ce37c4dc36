#include "http/files/conditions.h"

#include "base/util.h"
#include "http/date.h"

static bool lists_tag(const gyre__http_fields *fields, const char *name, gyre__span tag, bool weakly)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, name, field));) {
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;) {
            gyre__span listed = gyre__span_cut(&rest, ',');
            if (weakly && strncmp(listed.data, "W/", 2) == 0)
                listed = (gyre__span){listed.data + 2, listed.size - 2};
            if (gyre__span_equals(listed, tag) || gyre__span_is(listed, "*"))
                return true;
        }
    }
    return false;
}

static inline bool find_date(const gyre__http_fields *fields, const char *name, int64_t *seconds)
{
    const gyre_http_field *field = gyre__http_find_single(fields, name);
    return field && gyre__http_parse_date(field->value, seconds);
}

bool gyre__http_names_tag(const gyre__http_fields *fields, gyre__span tag)
{
    return lists_tag(fields, "if-none-match", tag, true) || lists_tag(fields, "if-match", tag, false);
}

/* If-Modified-Since has to match exactly. A later date is that of a release that has been rolled back. */
int gyre__http_check_conditions(const gyre__http_fields *fields, const gyre__http_validators *validators)
{
    int64_t modified = validators->modified_seconds;
    int64_t date = 0;
    if (gyre__http_find(fields, "if-match", NULL)) {
        if (!lists_tag(fields, "if-match", validators->tag, false))
            return 412;
    } else if (modified && find_date(fields, "if-unmodified-since", &date) && modified > date) {
        return 412;
    }
    if (gyre__http_find(fields, "if-none-match", NULL))
        return lists_tag(fields, "if-none-match", validators->tag, true) ? 304 : 200;
    return modified && find_date(fields, "if-modified-since", &date) && modified == date ? 304 : 200;
}

static bool range_still_applies(const gyre__http_fields *fields, const gyre__http_validators *validators)
{
    if (!gyre__http_find(fields, "if-range", NULL))
        return true;
    const gyre_http_field *field = gyre__http_find_single(fields, "if-range");
    int64_t date = 0;
    if (field && gyre__http_parse_date(field->value, &date))
        return validators->date_is_strong && date == validators->modified_seconds;
    return field && gyre__span_equals(gyre__http_value(field), validators->tag);
}

/* A number too large for 64 bits is past the end of any file, as UINT64_MAX is. */
static bool parse_number(gyre__span text, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!gyre__is_digit(text.data[i]))
            return false;
        *number =
            *number > UINT64_MAX / 10 ? UINT64_MAX : gyre__add_clamped(*number * 10, (uint64_t)text.data[i] - '0');
    }
    return text.size > 0;
}

/* A range that is well formed but selects nothing gets a size of 0. */
static bool parse_range(gyre__span text, uint64_t size, gyre__http_range *range)
{
    if (!memchr(text.data, '-', text.size))
        return false;
    gyre__span first_text = gyre__span_cut(&text, '-');
    gyre__span last_text = gyre__span_trim(text);
    uint64_t first = 0;
    uint64_t last = UINT64_MAX;
    if (first_text.size == 0) {
        bool valid = parse_number(last_text, &last);
        *range = (gyre__http_range){size - gyre__min(last, size), gyre__min(last, size)};
        /* The end of an empty file exists, but no Content-Range can name it. */
        return valid && (size > 0 || last == 0);
    }
    if (!parse_number(first_text, &first) || (last_text.size > 0 && !parse_number(last_text, &last)) || last < first)
        return false;
    *range = (gyre__http_range){first, first < size ? gyre__min(last, size - 1) - first + 1 : 0};
    return true;
}

/* Ranges that are malformed, too many, or larger together than the file are ignored. */
int gyre__http_select_ranges(const gyre__http_fields *fields, const gyre__http_validators *validators, uint64_t size,
                             gyre__http_range ranges[GYRE__HTTP_RANGE_LIMIT])
{
    const gyre_http_field *field = gyre__http_find_single(fields, "range");
    if (!field || !range_still_applies(fields, validators))
        return 0;
    gyre__span rest = gyre__http_value(field);
    if (!gyre__span_is(gyre__span_cut(&rest, '='), "bytes"))
        return 0;
    int count = 0;
    bool asked = false;
    for (uint64_t left_bytes = size; rest.size > 0;) {
        gyre__span text = gyre__span_cut(&rest, ',');
        gyre__http_range range = {0};
        if (text.size == 0)
            continue;
        if (!parse_range(text, size, &range) || range.size > left_bytes || count == GYRE__HTTP_RANGE_LIMIT)
            return 0;
        asked = true;
        left_bytes -= range.size;
        if (range.size > 0)
            ranges[count++] = range;
    }
    return asked && count == 0 ? -ERANGE : count;
}
