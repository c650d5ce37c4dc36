/*
 * The routes of a router, as a tree of path segments.
 *
 * Conflicts are refused, so the patterns that match one request are ordered by how specific they are. A search that
 * tries a literal, then a wildcard and then the rest of the path therefore finds the most specific one first.
 */
#ifndef GYRE_HTTP_ROUTES_TREE_H
#define GYRE_HTTP_ROUTES_TREE_H

#include "base/table.h"
#include "http/routes/pattern.h"

#include <gyre/http_router.h>

typedef struct gyre__http_route {
    struct gyre__http_route *next; /* With the same path and another method. */
    gyre__http_pattern pattern;
    const char *text;
    int index;
    uint64_t timeout_ns;
    gyre_http_wrapper steps[]; /* The wrappers, the handler, and then one that is zero. */
} gyre__http_route;

typedef struct gyre__http_node {
    gyre__entry entry;
    gyre__span literal;
    gyre__table literals;
    struct gyre__http_node *wildcard;
    struct gyre__http_node *children, *sibling; /* All of the literals and the wildcard. */
    gyre__http_route *ending;                   /* The routes whose path ends here. */
    gyre__http_route *rest;                     /* The routes that match every path below. */

    /*
     * NULL, or one subtree with copies of the routes below all the literals that a wildcard matches. A new pattern with
     * a wildcard here is compared with that, and not with each literal in turn.
     */
    struct gyre__http_node *merged;
} gyre__http_node;

/** A zeroed tree is empty. It borrows its routes. */
typedef struct gyre__http_tree {
    gyre__http_node hosts, any_host;
} gyre__http_tree;

typedef struct gyre__http_conflict {
    const gyre__http_route *other;
    bool is_equivalent; /* Both match the same requests. */
} gyre__http_conflict;

/** @return 0, -ENOMEM, or -EEXIST with `conflict` set. */
int gyre__http_tree_add(gyre__http_tree *tree, gyre__http_route *route, gyre__http_conflict *conflict);

/** Frees what only adding needs. */
void gyre__http_tree_finish(gyre__http_tree *tree);

void gyre__http_tree_free(gyre__http_tree *tree);

typedef struct gyre__http_search {
    gyre__span method;
    bool adds_slash; /* Searches as if the path had a slash at its end. */

    /** If this is set, no route is found, and each one whose path matches is passed to it. */
    void (*visit)(void *arg, const gyre__http_route *route);
    void *arg;

    bool is_exact; /* Set by the search: the route's path ends where the request's does. */
} gyre__http_search;

/** Finds the most specific route, or NULL. `path` is as gyre__http_decode_segments() gives it. */
const gyre__http_route *gyre__http_tree_find(const gyre__http_tree *tree, const char *host, gyre__span path,
                                             gyre__http_search *search);

#endif
