#include "http/files/page.h"

#include "http/date.h"
#include "http/path.h"
#include "http/response.h"

#include <stdlib.h>

static const char page_start[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --link: #0b57d0; --dim: #5f6368; --rule: #8883 }\n"
    "@media (prefers-color-scheme: dark) { :root { --link: #8ab4f8; --dim: #a8adb4 } }\n"
    "body { font: 16px/1.4 system-ui, sans-serif; max-width: 56rem; margin: 0 auto; padding: 1rem }\n"
    "h1 { font-size: 1.3rem; font-weight: 600; margin: .5rem 0 1rem }\n"
    "h1, a { overflow-wrap: anywhere; white-space: pre-wrap }\n"
    "table { width: 100%; border-collapse: collapse }\n"
    "tr { border-bottom: 1px solid var(--rule) }\n"
    "tbody tr:hover { background: #8881 }\n"
    "th, td + td { color: var(--dim); font-size: .85rem; font-weight: 400; padding: .4rem 0 .4rem .9rem;\n"
    "  text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }\n"
    "th:first-child, td:first-child { width: 100%; padding: 0; text-align: left }\n"
    "a { display: block; padding: .65rem 0; color: var(--link); text-decoration: none }\n"
    "a:hover { text-decoration: underline }\n"
    "a[href$=\"/\"] { font-weight: 600 }\n"
    "@media (max-width: 30rem) { span { display: none } }\n"
    "</style>\n<title>Index of ";

static const char table_start[] =
    "</h1>\n<table>\n<thead><tr><th>Name<th>Size<th>Modified<span> (UTC)</span></thead>\n<tbody>\n";

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (gyre__is_digit(text[count]))
        count++;
    return count;
}

static int compare_names(const char *a, const char *b)
{
    while (*a && *b) {
        size_t size = 1;
        if (gyre__is_digit(*a) && gyre__is_digit(*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            size = count_digits(a);
            int order = size == count_digits(b) ? memcmp(a, b, size) : (int)size - (int)count_digits(b);
            if (order)
                return order;
        } else if (gyre__lower(*a) != gyre__lower(*b)) {
            break;
        }
        a += size;
        b += size;
    }
    return (unsigned char)gyre__lower(*a) - (unsigned char)gyre__lower(*b);
}

bool gyre__http_row_precedes(const gyre__http_row *first, const gyre__http_row *second)
{
    int order = S_ISDIR(second->mode) - S_ISDIR(first->mode);
    if (order == 0)
        order = compare_names(first->name, second->name);
    return (order ?: strcmp(first->name, second->name)) < 0;
}

/* Takes up to six times the size. */
static char *put_escaped(char *at, gyre__span text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        const char *entity = c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : c == '"' ? "&quot;" : NULL;
        entity = c == '\'' ? "&#39;" : gyre__is_control(c) ? "\xef\xbf\xbd" : entity;
        at = entity ? gyre__put(at, entity) : gyre__put_span(at, (gyre__span){&c, 1});
    }
    return at;
}

static char *put_size(char *at, uint64_t size)
{
    static const char *const units[] = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    if (size < 1024)
        return gyre__put(gyre__put_number(at, size), " B");
    size_t unit = 0;
    for (; size >= 1024 * 1024 - 51; size /= 1024)
        unit++;
    uint64_t tenths = (size * 10 + 512) / 1024;
    return gyre__put(gyre__put_number(gyre__put(gyre__put_number(at, tenths / 10), "."), tenths % 10), units[unit]);
}

/* Cuts "06 Nov 1994" and " 08:49" out of an HTTP date. A narrow screen shows only the first. */
static char *put_time(char *at, int64_t time_ns)
{
    char date[GYRE__HTTP_DATE_BYTES];
    gyre__http_put_date(date, time_ns / (int64_t)GYRE_SECOND);
    at = gyre__put(gyre__put_span(at, (gyre__span){date + 5, 11}), "<span>");
    return gyre__put(gyre__put_span(at, (gyre__span){date + 16, 6}), "</span>");
}

char *gyre__http_put_row(char *at, const gyre__http_row *row)
{
    const char *slash = S_ISDIR(row->mode) ? "/" : "";
    at = gyre__put(gyre__http_put_encoded(gyre__put(at, "<tr><td><a href=\""), row->name, ""), slash);
    at = gyre__put(put_escaped(gyre__put(at, "\">"), gyre__span_of(row->name)), slash);
    at = gyre__put(at, "</a><td>");
    at = S_ISDIR(row->mode) ? at : put_size(at, row->size);
    return gyre__put(put_time(gyre__put(at, "<td>"), row->modified_ns), "\n");
}

int gyre__http_begin_page(gyre_http_request *request, bool has_parent)
{
    gyre__span path = gyre__span_of(request->decoded_path);
    char *text = malloc(sizeof page_start + sizeof table_start + 2 * 6 * path.size + 128);
    if (!text)
        return -ENOMEM;
    char *at = gyre__put(put_escaped(gyre__put(text, page_start), path), "</title>\n<h1>Index of ");
    at = gyre__put(put_escaped(at, path), table_start);
    at = gyre__put(at, has_parent ? "<tr><td><a href=\"../\">../</a><td><td>\n" : "");
    if (!request->has_type)
        gyre_http_add_header(request, "Content-Type", "text/html; charset=utf-8");
    if (!gyre__http_response_has(request, "cache-control"))
        gyre_http_add_header(request, "Cache-Control", "no-cache");
    gyre_http_begin(request, 200, GYRE_HTTP_UNKNOWN_SIZE);
    int status = gyre_http_write(request, text, (size_t)(at - text), NULL, NULL, NULL);
    free(text);
    return status;
}

void gyre__http_end_page(gyre_http_request *request)
{
    static const char page_end[] = "</tbody>\n</table>\n</html>\n";
    gyre_http_write(request, page_end, sizeof page_end - 1, NULL, NULL, NULL);
    gyre_http_end(request);
}
