/* gyre-serve and nginx, on one folder, give the same answers. lib/docs/serve.md explains each difference listed here.
 */
#include "tools/serve/served.h"

#include <stdlib.h>

SERVE_SUITE(nginx);

#define MODIFIED "Sun, 06 Nov 1994 08:49:37 GMT"
#define EARLIER "Sun, 06 Nov 1994 08:49:36 GMT"
#define LATER "Sun, 06 Nov 1994 08:49:38 GMT"

typedef struct peer {
    gyre_address address;
    char tag[64];
} peer;

static program nginx;
static peer ours, theirs;

static void learn_tag(peer *server)
{
    reply answer = fetch(&server->address, "/f", "");
    snprintf(server->tag, sizeof server->tag, "%s", header_of(&answer, "ETag"));
}

static void start_both(void)
{
    SHELL("cd www && mkdir 'a b' site && echo index >site/index.html && touch empty && "
          "touch -d '" MODIFIED "' f large empty site/index.html");
    START();
    ours.address = served.address;
    int reserved = reserve_port(SOCK_STREAM, &theirs.address);
    SHELL("echo 'daemon off; master_process off; pid pid; events {} http { access_log off; absolute_redirect off; "
          "client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; "
          "server { listen 127.0.0.1:%u; root www; } }' >nginx.conf",
          gyre_address_port(&theirs.address));
    nginx = start_program(ARGS("sh", "-c", "PATH=$PATH:/usr/sbin exec nginx -p \"$PWD\" -c nginx.conf -e errors"));
    for (int tries = 0; access("pid", F_OK) < 0; usleep(10000))
        IS(++tries < 6000, true);
    OK(close(reserved));
    learn_tag(&ours);
    learn_tag(&theirs);
}

static void stop_nginx(void)
{
    stop_program(&nginx, SIGKILL);
}

/* The parts of a multipart body without their boundaries and types, or else a checksum. */
static void describe_body(FILE *out, const reply *answer)
{
    unsigned sum = 0;
    for (size_t i = 0; i < answer->size; i++)
        sum = sum * 31 + (unsigned char)answer->body[i];
    if (!strstr(header_of(answer, "Content-Type"), "multipart/byteranges")) {
        fprintf(out, " %s %x", header_of(answer, "Content-Length"), sum);
        return;
    }
    for (const char *at = answer->body; (at = strstr(at, "Content-Range")); at++)
        fprintf(out, " %.*s", (int)(strstr(at, "\r\n--") - at), at);
}

/* "%1$s" in `lines` is the server's own tag for /f. @return All that should be the same, starting with the status. */
static char *ask(const peer *server, const char *start, const char *lines)
{
    char filled[512];
    char request[1024];
    snprintf(filled, sizeof filled, lines, server->tag);
    snprintf(request, sizeof request, "%s HTTP/1.1\r\nHost: test\r\n%s%s\r\n", start, filled, *filled ? "\r\n" : "");
    reply answer = exchange(&server->address, request);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%d %s %s", answer.status, header_of(&answer, "Content-Range"), header_of(&answer, "Location"));
    if (answer.status < 300 || answer.status == 304)
        fprintf(out, " %s", header_of(&answer, "Last-Modified"));
    if (answer.status < 300)
        describe_body(out, &answer);
    fclose(out);
    return text;
}

static void expect_agreement(const char *start, const char *lines)
{
    char *our = ask(&ours, start, lines);
    char *their = ask(&theirs, start, lines);
    if (strcmp(our, their) != 0)
        cr_expect_fail("%s with '%s': '%s', but nginx '%s'", start, lines, our, their);
    free(our);
    free(their);
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name being declared. */
#define EACH(i, array) for (size_t i = 0; i < sizeof(array) / sizeof(array)[0]; i++)

Test(nginx, agrees_on_every_mix_of_these_conditions_and_ranges)
{
    static const char *const conditions[] = {
        "A: b",
        "If-Match: %1$s",
        "If-Match: \"a\", %1$s",
        "If-Match: W/%1$s",
        "If-Match: \"a\"",
        "If-Match: *",
        "If-None-Match: %1$s",
        "If-None-Match: \"a\", W/%1$s",
        "If-None-Match: \"a\"",
        "If-None-Match: *",
        "If-Modified-Since: " MODIFIED,
        "If-Modified-Since: Sunday, 06-Nov-94 08:49:37 GMT",
        "If-Modified-Since: Sun Nov  6 08:49:37 1994",
        "If-Modified-Since: " EARLIER,
        "If-Modified-Since: " LATER,
        "If-Modified-Since: soon",
        "If-Unmodified-Since: " MODIFIED,
        "If-Unmodified-Since: " EARLIER,
        "If-Unmodified-Since: " LATER,
        "If-Range: %1$s",
        "If-Range: W/%1$s",
        "If-Range: \"a\"",
        "If-Range: " MODIFIED,
        "If-Range: " LATER,
        "If-None-Match: \"a\"\r\nIf-Modified-Since: " MODIFIED,
        "If-None-Match: %1$s\r\nIf-Match: \"a\"",
    };
    static const char *const ranges[] = {"none",         "bytes=0-0",   "bytes=5-99",   "bytes=9-",
                                         "bytes=10-",    "bytes=-3",    "bytes=-99",    "bytes=-0",
                                         "bytes=0-1,-2", "bytes=0-,0-", "bytes=20-,2-3"};
    start_both();
    EACH(i, conditions)
    {
        EACH(j, ranges)
        {
            char lines[256];
            snprintf(lines, sizeof lines, "%s\r\nRange: %s", conditions[i], ranges[j]);
            expect_agreement("GET /f", lines);
        }
        expect_agreement("HEAD /f", conditions[i]);
        expect_agreement("GET /d", conditions[i]);
        expect_agreement("GET /none", conditions[i]);
    }
    stop_nginx();
}

Test(nginx, agrees_on_random_ranges_of_a_large_file)
{
    start_both();
    uint64_t seed = 5;
    for (int i = 0; i < 60; i++) {
        unsigned first = random_below(&seed, LARGE_BYTES + 200000);
        char lines[64];
        snprintf(lines, sizeof lines, "Range: bytes=%u-%u", first, first + (unsigned)random_below(&seed, 400000));
        expect_agreement("GET /large", lines);
    }
    stop_nginx();
}

Test(nginx, agrees_on_paths_and_redirects)
{
    static const char *const starts[] = {
        "GET /d",        "GET /d?a=%20&b",  "GET /d?",    "GET //d",        "GET //x.invalid/../d",
        "GET /a%20b",    "GET /site",       "GET /site/", "GET /site/.",    "GET /site/x/..",
        "GET /d/../f",   "GET /d/%2e%2e/f", "GET /../f",  "GET /%66",       "GET /f/",
        "GET /f%00.png", "GET /f%zz",       "GET /f?x",   "GET /empty",     "GET /none/",
        "HEAD /d",       "POST /f",         "OPTIONS /f", "GET http://a/d",
    };
    start_both();
    EACH(i, starts)
    expect_agreement(starts[i], "");
    stop_nginx();
}

Test(nginx, differs_where_the_manual_says)
{
    static const struct {
        const char *start, *lines;
        int our, their;
    } differences[] = {
        {"GET /f", "If-None-Match: %1$s\r\nIf-Modified-Since: " EARLIER, 304, 200},
        {"GET /f", "If-Match: %1$s\r\nIf-Unmodified-Since: " EARLIER, 200, 412},
        {"GET /f", "If-Unmodified-Since: soon", 200, 412},
        {"GET /f", "If-None-Match: \"a\"\r\nIf-None-Match: %1$s", 304, 400},
        {"GET /f", "Range: bytes=5-2", 200, 416},
        {"GET /f", "Range: bytes=x", 200, 416},
        {"GET /f", "Range: bytes=5-99999999999999999999", 206, 416},
        {"HEAD /f", "Range: bytes=0-0", 200, 206},
        {"GET /empty", "Range: bytes=0-", 416, 200},
        {"GET /site%2Findex.html", "", 400, 200},
        {"GET /d/", "", 404, 403},
        {"GET /.env", "", 404, 200},
        {"GET /link", "", 404, 200},
    };
    start_both();
    SHELL("touch outside www/.env && ln -s ../outside www/link");
    EACH(i, differences)
    {
        char *our = ask(&ours, differences[i].start, differences[i].lines);
        char *their = ask(&theirs, differences[i].start, differences[i].lines);
        cr_expect(strtol(our, NULL, 10) == differences[i].our && strtol(their, NULL, 10) == differences[i].their,
                  "%s with '%s': '%s', and nginx '%s'", differences[i].start, differences[i].lines, our, their);
        free(our);
        free(their);
    }
    stop_nginx();
}
