#include "http/routes/tree.h"

#include "base/list.h"

typedef gyre__http_node node;
typedef gyre__http_route route;

/* NOLINTBEGIN(misc-no-recursion): the tree is no deeper than GYRE__HTTP_SEGMENT_LIMIT. */

static node *find_literal(const node *parent, gyre__span literal)
{
    if (parent->literals.count == 0)
        return NULL;
    uint64_t hash = gyre__hash_bytes(literal.data, literal.size);
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&parent->literals, hash, entry));)
        if (gyre__span_equals(GYRE__OWNER(entry, node, entry)->literal, literal))
            return GYRE__OWNER(entry, node, entry);
    return NULL;
}

/* Whether `general` matches all that `method` does, and more. */
static bool includes(gyre__span general, gyre__span method)
{
    if (general.size == 0)
        return method.size > 0;
    return gyre__span_equals(method, gyre__span_of("HEAD")) && gyre__span_equals(general, gyre__span_of("GET"));
}

/* Finding a request's route. */

static const route *choose_method(const route *routes, gyre__http_search *search, bool is_exact)
{
    const route *best = NULL;
    for (const route *each = routes; each; each = each->next) {
        gyre__span method = each->pattern.method;
        if (search->visit)
            search->visit(search->arg, each);
        else if (gyre__span_equals(method, search->method) ||
                 (includes(method, search->method) && (!best || includes(best->pattern.method, method))))
            best = each;
    }
    search->is_exact = is_exact;
    return best;
}

static const route *find_below(const node *at, gyre__span path, bool adds_slash, gyre__http_search *search)
{
    if (!at)
        return NULL;
    if (path.size == 0)
        return adds_slash ? find_below(at, gyre__span_of("/"), false, search) : choose_method(at->ending, search, true);
    gyre__span segment = gyre__http_cut_segment(&path);
    const route *found = find_below(find_literal(at, segment), path, adds_slash, search);
    if (!found && segment.size > 0)
        found = find_below(at->wildcard, path, adds_slash, search);
    return found ?: choose_method(at->rest, search, segment.size == 0);
}

const route *gyre__http_tree_find(const gyre__http_tree *tree, const char *host, gyre__span path,
                                  gyre__http_search *search)
{
    const route *found = NULL;
    if (tree->hosts.children) {
        char plain[GYRE__HTTP_HOST_LIMIT_BYTES];
        const node *root = find_literal(&tree->hosts, gyre__http_plain_host(gyre__span_of(host), plain));
        found = find_below(root, path, search->adds_slash, search);
    }
    return found ?: find_below(&tree->any_host, path, search->adds_slash, search);
}

/* Finding conflicts. Only the branches that share a request with the new pattern are visited. */

/* How the new pattern compares with the routes at a place in the tree. Both or neither is a conflict. */
enum {
    NARROWER = 1, /* They match a request that it does not. */
    WIDER = 2,    /* It matches a request that they do not. */
};

typedef struct comparison {
    const gyre__http_pattern *pattern;
    gyre__http_conflict *conflict;
} comparison;

static void compare_methods(const comparison *self, const route *routes, unsigned path_relation)
{
    for (const route *other = routes; other; other = other->next) {
        gyre__span own = self->pattern->method, theirs = other->pattern.method;
        unsigned relation = (includes(theirs, own) ? NARROWER : 0) | (includes(own, theirs) ? WIDER : 0);
        if (relation == 0 && !gyre__span_equals(own, theirs))
            continue;
        relation |= path_relation;
        if (relation != NARROWER && relation != WIDER)
            *self->conflict = (gyre__http_conflict){other, relation == 0};
    }
}

static void compare_descendants(const comparison *self, const node *at, unsigned relation)
{
    for (const node *child = at->children; child; child = child->sibling) {
        compare_methods(self, child->ending, relation);
        compare_methods(self, child->rest, relation);
        compare_descendants(self, child, relation);
    }
}

static void compare_below(const comparison *self, const node *at, size_t depth, unsigned relation)
{
    if (!at)
        return;
    if (depth == self->pattern->count) {
        compare_methods(self, at->ending, relation);
        return;
    }
    gyre__http_segment segment = self->pattern->segments[depth];
    compare_methods(self, at->rest, relation | (segment.kind == GYRE__HTTP_REST ? 0 : NARROWER));
    if (segment.kind == GYRE__HTTP_REST) {
        compare_descendants(self, at, relation | WIDER);
    } else if (segment.kind == GYRE__HTTP_WILDCARD) {
        bool continues = depth + 1 < self->pattern->count;
        for (const node *child = continues ? at->branches : at->children; child;
             child = continues ? child->next_branch : child->sibling)
            if (child == at->wildcard || child->literal.size > 0)
                compare_below(self, child, depth + 1, relation | (child == at->wildcard ? 0 : WIDER));
    } else {
        compare_below(self, find_literal(at, segment.text), depth + 1, relation);
        if (segment.text.size > 0)
            compare_below(self, at->wildcard, depth + 1, relation | NARROWER);
    }
}

/* Building. */

static node *child_for(node *parent, gyre__http_segment segment)
{
    bool is_literal = segment.kind == GYRE__HTTP_LITERAL;
    node *child = is_literal ? find_literal(parent, segment.text) : parent->wildcard;
    if (child || !(child = calloc(1, sizeof *child)))
        return child;
    child->sibling = parent->children;
    parent->children = child;
    if (!is_literal)
        return parent->wildcard = child;
    child->literal = segment.text;
    uint64_t hash = gyre__hash_bytes(segment.text.data, segment.text.size);
    return gyre__table_insert(&parent->literals, &child->entry, hash) == 0 ? child : NULL;
}

/* The caller then gives the child a child of its own, or a route for the rest of the path. */
static node *branch_for(node *parent, gyre__http_segment segment)
{
    node *child = child_for(parent, segment);
    if (child && !child->children && !child->rest) {
        child->next_branch = parent->branches;
        parent->branches = child;
    }
    return child;
}

int gyre__http_tree_add(gyre__http_tree *tree, route *added, gyre__http_conflict *conflict)
{
    const gyre__http_pattern *pattern = &added->pattern;
    node *at = &tree->any_host;
    if (pattern->host.size > 0)
        at = child_for(&tree->hosts, (gyre__http_segment){GYRE__HTTP_LITERAL, pattern->host});
    *conflict = (gyre__http_conflict){0};
    compare_below(&(comparison){pattern, conflict}, at, 0, 0);
    if (conflict->other)
        return -EEXIST;
    bool has_rest = pattern->segments[pattern->count - 1].kind == GYRE__HTTP_REST;
    for (size_t i = 0; at && i < pattern->count - has_rest; i++)
        at = i + 1 < pattern->count ? branch_for(at, pattern->segments[i]) : child_for(at, pattern->segments[i]);
    if (!at)
        return -ENOMEM;
    route **list = has_rest ? &at->rest : &at->ending;
    added->next = *list;
    *list = added;
    return 0;
}

static void free_descendants(node *at)
{
    for (node *child; (child = at->children);) {
        at->children = child->sibling;
        free_descendants(child);
        free(child);
    }
    gyre__table_free(&at->literals);
}

/* NOLINTEND(misc-no-recursion) */

void gyre__http_tree_free(gyre__http_tree *tree)
{
    free_descendants(&tree->hosts);
    free_descendants(&tree->any_host);
}
