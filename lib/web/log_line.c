/* The text of a log's lines: escaping, formatted lines, and requests. */
#include "web/log.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    FIELD_LIMIT_BYTES = 8256, /* The longest request line. */
    FRAME_BYTES = 256,        /* What a request's line has around its four fields. */
};

static char *put_hex(char *at, unsigned char c)
{
    static const char digits[] = "0123456789ABCDEF";
    return mempcpy(at, (const char[]){'\\', 'x', digits[c / 16], digits[c % 16]}, 4);
}

/* U+0080 to U+009F are control characters too. */
static bool starts_wide_control(const unsigned char *text)
{
    return text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0;
}

char *gyre__log_escape(char *at, const char *text, size_t limit, bool quoted)
{
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; bytes[i]; i++) {
        if (i >= limit)
            return stpcpy(at, "...");
        unsigned char c = bytes[i];
        if (c < ' ' || c == 0x7f || (quoted && (c > 0x7f || c == '"' || c == '\\')))
            at = put_hex(at, c);
        else if (starts_wide_control(bytes + i))
            at = put_hex(put_hex(at, c), bytes[++i]);
        else
            *at++ = (char)c;
    }
    return at;
}

void gyre_log_printf(gyre_log *log, const char *format, ...)
{
    char text[GYRE_LOG_LINE_LIMIT_BYTES + 2];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(text, sizeof text, format, arguments) < 0)
        snprintf(text, sizeof text, "%s", format);
    va_end(arguments);
    char *line = malloc(GYRE__LOG_SPACE(strlen(text)));
    char *end = line ? stpcpy(gyre__log_escape(line, text, GYRE_LOG_LINE_LIMIT_BYTES, false), "\n") : NULL;
    gyre__log_append(log, line, line ? (size_t)(end - line) : 0);
    free(line);
}

static size_t field_space(const char *text)
{
    return GYRE__LOG_SPACE(text ? strnlen(text, FIELD_LIMIT_BYTES) : 0);
}

static char *put_escaped(char *at, const char *text)
{
    return gyre__log_escape(at, text && *text ? text : "-", FIELD_LIMIT_BYTES, true);
}

static char *put_peer(char *at, const gyre_http_request *request)
{
    gyre_address peer;
    int family = gyre_http_peer(request, &peer) == 0 ? peer.any.sa_family : AF_UNSPEC;
    if (family == AF_INET)
        inet_ntop(AF_INET, &peer.ipv4.sin_addr, at, INET6_ADDRSTRLEN);
    else if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&peer.ipv6.sin6_addr))
        inet_ntop(AF_INET, &peer.ipv6.sin6_addr.s6_addr[12], at, INET6_ADDRSTRLEN);
    else if (family == AF_INET6)
        inet_ntop(AF_INET6, &peer.ipv6.sin6_addr, at, INET6_ADDRSTRLEN);
    else
        return stpcpy(at, "-");
    return at + strlen(at);
}

/* The month is English in every locale. glibc allocates nothing for the C locale, so that cannot fail. */
static const char *timestamp(void)
{
    static _Thread_local time_t seconds;
    static _Thread_local char text[40];
    time_t now = time(NULL);
    if (now == seconds)
        return text;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    strftime_l(text, sizeof text, "%d/%b/%Y:%H:%M:%S %z", localtime_r(&now, &(struct tm){0}), plain);
    freelocale(plain);
    seconds = now;
    return text;
}

void gyre_log_request(void *log, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    if (!gyre_http_loop(request))
        return;
    const char *referer = gyre_http_header(request, "Referer");
    const char *agent = gyre_http_header(request, "User-Agent");
    char *line = malloc(FRAME_BYTES + field_space(gyre_http_method(request)) + field_space(gyre_http_target(request)) +
                        field_space(referer) + field_space(agent));
    if (!line) {
        gyre__log_append(log, NULL, 0);
        return;
    }
    char *at = stpcpy(stpcpy(stpcpy(put_peer(line, request), " - - ["), timestamp()), "] \"");
    at = put_escaped(at, gyre_http_method(request));
    if (*gyre_http_method(request))
        at = stpcpy(stpcpy(put_escaped(stpcpy(at, " "), gyre_http_target(request)), " "), gyre_http_version(request));
    at += sprintf(at, "\" %d %" PRIu64 " \"", status, body_bytes);
    at = stpcpy(put_escaped(at, referer), "\" \"");
    at = stpcpy(put_escaped(at, agent), "\"\n");
    gyre__log_append(log, line, (size_t)(at - line));
    free(line);
}
