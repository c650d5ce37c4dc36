/* Which route a request gets, and which tables of routes are refused. */
#include "routed.h"

ROUTED_SUITE(router);

static void expect_header(const char *line, int status, const char *name, const char *value)
{
    reply answer = ask(line);
    IS(answer.status, status);
    SAME(header_of(&answer, name), value);
}

Test(router, the_most_specific_pattern_wins)
{
    serve_routes(ROUTES(NAMED("/"), NAMED("/users/{a}"), NAMED("GET /users/me"), NAMED("/users/{a}/posts/{b}"),
                        NAMED("/files/{rest...}"), NAMED("/files/{$}"), NAMED("GET /{$}")),
                 NULL);
    GIVES(ask("GET /"), 200, "GET /{$}");
    GIVES(ask("PUT /"), 200, "/");
    GIVES(ask("GET /users/me?x=1"), 200, "GET /users/me");
    GIVES(ask("PUT /users/me"), 200, "/users/{a} a=me");
    GIVES(ask("GET /users/me/posts/7"), 200, "/users/{a}/posts/{b} a=me b=7");
    GIVES(ask("GET /users/"), 200, "/");
    GIVES(ask("GET /users/7/"), 200, "/");
    GIVES(ask("GET /files/"), 200, "/files/{$}");
    GIVES(ask("GET /files/a/b/"), 200, "/files/{rest...} rest=a/b/");
    GIVES(ask("GET /files/../users//7"), 200, "/users/{a} a=7");
}

Test(router, an_encoded_slash_stays_inside_its_segment)
{
    serve_routes(ROUTES(NAMED("/p/{a}"), NAMED("/p/x/y"), NAMED("/q/x%2Fy/{b}"), NAMED("/100%25"), NAMED("/café")),
                 NULL);
    GIVES(ask("GET /p/x%2Fy"), 200, "/p/{a} a=x/y");
    GIVES(ask("GET /p/x%252Fy"), 200, "/p/{a} a=x%2Fy");
    GIVES(ask("GET /p/%2f%252f%C3%A9+"), 200, "/p/{a} a=/%2fé+");
    GIVES(ask("GET /q/x%2fy/1"), 200, "/q/x%2Fy/{b} b=1");
    IS(ask("GET /q/x/y/1").status, 404);
    GIVES(ask("GET /100%25"), 200, "/100%25");
    GIVES(ask("GET /caf%C3%A9"), 200, "/café");
}

Test(router, another_method_gets_405_with_allow_and_another_path_404)
{
    serve_routes(ROUTES(NAMED("GET /a/b"), NAMED("DELETE /a/{a}"), NAMED("GET /a/")), NULL);
    expect_header("POST /a/b", 405, "Allow", "GET, HEAD, DELETE");
    expect_header("POST /a/b/c", 405, "Allow", "GET, HEAD");
    expect_header("POST /b", 404, "Allow", "");
    IS(ask("OPTIONS *").status, 404);
    IS(ask("CONNECT test:1").status, 404);
}

Test(router, head_takes_the_get_route_unless_it_has_its_own)
{
    serve_routes(ROUTES(NAMED("/a"), NAMED("GET /a"), NAMED("HEAD /b"), NAMED("GET /b"), NAMED("/b")), NULL);
    expect_header("HEAD /a", 200, "Route", "GET /a");
    expect_header("HEAD /a", 200, "Content-Length", "6");
    expect_header("HEAD /b", 200, "Route", "HEAD /b");
}

Test(router, a_path_that_lacks_only_its_slash_is_redirected_on_this_site)
{
    serve_routes(ROUTES(NAMED("/"), NAMED("/docs/"), NAMED("/u/{a}/{$}"), NAMED("/both"), NAMED("/both/")), NULL);
    expect_header("POST /docs?a=%20", 307, "Location", "/docs/?a=%20");
    expect_header("GET //docs", 307, "Location", "/docs/");
    expect_header("GET /u/a%2Fb%20%25%5C", 307, "Location", "/u/a%2Fb%20%25%5C/");
    GIVES(ask("GET /both"), 200, "/both");
    GIVES(ask("GET /docs/x"), 200, "/docs/");
}

Test(router, a_host_matches_in_any_case_and_on_any_port)
{
    serve_routes(ROUTES(NAMED("GET Example.com/"), NAMED("[::1]/"), NAMED("/a")), NULL);
    GIVES(ask("GET http://eXample.COM.:8080/a"), 200, "GET Example.com/");
    GIVES(ask("PUT http://example.com/a"), 200, "/a");
    GIVES(ask("GET http://[::1]:1/a"), 200, "[::1]/");
    GIVES(ask("GET /a"), 200, "/a");
    IS(ask("GET /b").status, 404);
}

static void expect_refused(const gyre_http_route *routes, int status, const char *words)
{
    char error[GYRE_HTTP_ROUTER_ERROR_BYTES];
    IS(gyre_http_router_create(routes, NULL, error, &router), status);
    cr_assert_not_null(strstr(error, words), "'%s' lacks '%s'", error, words);
}

Test(router, a_conflict_is_refused_with_both_patterns)
{
    expect_refused(ROUTES(NAMED("/posts/{id}"), NAMED("/{kind}/latest")), -EEXIST,
                   "\"/posts/{id}\" and \"/{kind}/latest\" conflict: some requests match both");
    expect_refused(ROUTES(NAMED("/a/"), NAMED("/a/{rest...}")), -EEXIST, "they match the same requests");
    expect_refused(ROUTES(NAMED("GET /"), NAMED("/index.html")), -EEXIST, "\"GET /\" and \"/index.html\"");
}

Test(router, a_wildcard_conflicts_with_a_route_below_one_that_came_earlier)
{
    expect_refused(ROUTES(NAMED("/a"), NAMED("/b/c"), NAMED("/a/{id}"), NAMED("/d"), NAMED("/{lang}/page")), -EEXIST,
                   "\"/a/{id}\" and \"/{lang}/page\"");
    expect_refused(ROUTES(NAMED("/a"), NAMED("/a/"), NAMED("/a/b"), NAMED("/b/c"), NAMED("/{lang}/page")), -EEXIST,
                   "\"/a/\" and \"/{lang}/page\"");
    expect_refused(ROUTES(NAMED("/a"), NAMED("/b/c"), NAMED("GET /{page}")), -EEXIST, "\"/a\" and \"GET /{page}\"");
}

static int status_of(const gyre_http_route *routes)
{
    gyre_http_router *made = NULL;
    int status = gyre_http_router_create(routes, NULL, NULL, &made);
    gyre_http_router_destroy(made);
    return status;
}

static void put_random_pattern(char *at, uint64_t *seed)
{
    static const char *const methods[] = {"", "GET ", "HEAD ", "PUT "}, *const ends[] = {"/", "/{$}", "", "", "", ""};
    at = stpcpy(at, methods[random_below(seed, 4)]);
    for (int depth = (int)random_below(seed, 3); depth >= 0; depth--)
        at += random_below(seed, 5) == 0 ? sprintf(at, "/{w%d}", depth)
                                         : sprintf(at, "/%c", 'a' + (int)random_below(seed, 16));
    stpcpy(at, ends[random_below(seed, 6)]);
}

/* A table of two is never large enough for its literals to be merged, so the pairs check the merging. */
Test(router, a_large_table_has_a_conflict_exactly_when_two_of_its_routes_have)
{
    enum {
        TRIES = 200
    };
    int refused = 0, accepted = 0;
    for (uint64_t round = 1; round <= 8; round++) {
        static char patterns[TRIES][32];
        gyre_http_route routes[TRIES + 1] = {0};
        uint64_t seed = round;
        for (int attempt = 0, count = 0; attempt < TRIES; attempt++) {
            put_random_pattern(patterns[count], &seed);
            routes[count] = (gyre_http_route)NAMED(patterns[count]);
            int expected = 0;
            for (int i = 0; i < count && expected == 0; i++)
                expected = status_of(ROUTES(routes[i], routes[count]));
            cr_assert_eq(status_of(routes), expected, "round %d, pattern %s", (int)round, patterns[count]);
            count += expected == 0;
            *(expected == 0 ? &accepted : &refused) += 1;
        }
    }
    cr_assert(accepted > 400 && refused > 400, "%d accepted and %d refused", accepted, refused);
}

Test(router, a_malformed_route_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"", "no path"},           {"GET", "no path"},        {"get /a", "capitals"}, {"/a b/c", "%20"},
        {"/users/:id", "{name}"},  {"/files/*", "{name...}"}, {"/a{b}", "whole"},     {"/{}", "needs a name"},
        {"/{a-b}", "letters"},     {"/{a}/{a}", "same name"}, {"/{a...}/b", "last"},  {"/{$}/a", "last"},
        {"/a//b", "two slashes"},  {"/a/%2e%2e", ".."},       {"/50%", "%25"},        {"/a?b=c", "query"},
        {"localhost:80/", "port"}, {"http://a.b/", "scheme"}, {"*.a.b/", "wildcard"}, {"{a}/b", "begin with a slash"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_refused(ROUTES(NAMED(cases[i][0])), -EINVAL, cases[i][1]);
    expect_refused(ROUTES({.pattern = "/a"}), -EINVAL, "\"/a\": it has no handler");
    expect_refused(ROUTES(NAMED("/"), {.handler = name_route}), -EINVAL, "index 1 has no pattern");
    serve_routes(ROUTES(NAMED("  GET \t /a ")), NULL);
    IS(ask("GET /a").status, 200);
}

Test(router, each_of_a_hundred_thousand_routes_can_be_found)
{
    enum {
        COUNT = 100000
    };
    static gyre_http_route routes[COUNT + 1];
    static char patterns[COUNT][32];
    for (int i = 0; i < COUNT; i++) {
        snprintf(patterns[i], sizeof patterns[i], "GET /r%d/{a}", i);
        routes[i] = (gyre_http_route)NAMED(patterns[i]);
    }
    serve_routes(routes, NULL);
    memset(patterns, 0, sizeof patterns);
    GIVES(ask("GET /r0/x"), 200, "GET /r0/{a} a=x");
    GIVES(ask("GET /r99999/x"), 200, "GET /r99999/{a} a=x");
    IS(ask("GET /r100000/x").status, 404);
}
