#include "http/routes/tree.h"

#include "base/list.h"

enum {
    UNMERGED_LIMIT = 8 /* Up to this many literals are compared one by one. */
};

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

static int insert_copy(node *at, const route *original, size_t depth);

/* `at` is where the route's first `depth` segments lead. The route is linked in last, so a failure leaves it out. */
static int insert(node *at, route *added, size_t depth)
{
    for (; at && depth < added->pattern.count; depth++) {
        gyre__http_segment segment = added->pattern.segments[depth];
        if (segment.kind == GYRE__HTTP_REST)
            break;
        bool is_merged = at->merged && segment.kind == GYRE__HTTP_LITERAL && segment.text.size > 0;
        if (is_merged && insert_copy(at->merged, added, depth + 1) < 0)
            return -ENOMEM;
        at = child_for(at, segment);
    }
    if (!at)
        return -ENOMEM;
    route **list = depth < added->pattern.count ? &at->rest : &at->ending;
    added->next = *list;
    *list = added;
    return 0;
}

static int insert_copy(node *at, const route *original, size_t depth)
{
    route *copy = malloc(sizeof *copy);
    int status = copy ? insert(at, memcpy(copy, original, sizeof *copy), depth) : -ENOMEM;
    if (status < 0)
        free(copy);
    return status;
}

static int copy_subtree(node *to, const node *from, size_t depth)
{
    int status = 0;
    for (const route *each = from->ending; each && status == 0; each = each->next)
        status = insert_copy(to, each, depth);
    for (const route *each = from->rest; each && status == 0; each = each->next)
        status = insert_copy(to, each, depth);
    for (const node *child = from->children; child && status == 0; child = child->sibling)
        status = copy_subtree(to, child, depth);
    return status;
}

static int merge_literals(node *at, size_t depth)
{
    at->merged = calloc(1, sizeof *at->merged);
    int status = at->merged ? 0 : -ENOMEM;
    for (const node *child = at->children; child && status == 0; child = child->sibling)
        status = child->literal.size > 0 ? copy_subtree(at->merged, child, depth + 1) : 0;
    return status;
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
    int status;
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

static void compare_below(comparison *self, node *at, size_t depth, unsigned relation);

/* The new pattern has a wildcard at `depth`. */
static void compare_literals(comparison *self, node *at, size_t depth, unsigned relation)
{
    if (!at->merged && at->literals.count > UNMERGED_LIMIT && self->status == 0)
        self->status = merge_literals(at, depth);
    compare_below(self, at->merged, depth + 1, relation);
    for (node *child = at->merged ? NULL : at->children; child; child = child->sibling)
        if (child->literal.size > 0)
            compare_below(self, child, depth + 1, relation);
}

static void compare_below(comparison *self, node *at, size_t depth, unsigned relation)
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
        compare_literals(self, at, depth, relation | WIDER);
        compare_below(self, at->wildcard, depth + 1, relation);
    } else {
        compare_below(self, find_literal(at, segment.text), depth + 1, relation);
        if (segment.text.size > 0)
            compare_below(self, at->wildcard, depth + 1, relation | NARROWER);
    }
}

int gyre__http_tree_add(gyre__http_tree *tree, route *added, gyre__http_conflict *conflict)
{
    const gyre__http_pattern *pattern = &added->pattern;
    node *at = &tree->any_host;
    if (pattern->host.size > 0)
        at = child_for(&tree->hosts, (gyre__http_segment){GYRE__HTTP_LITERAL, pattern->host});
    *conflict = (gyre__http_conflict){0};
    comparison compared = {.pattern = pattern, .conflict = conflict};
    compare_below(&compared, at, 0, 0);
    return compared.status ?: conflict->other ? -EEXIST : insert(at, added, 0);
}

/* Freeing. */

static void free_copies(route *copies)
{
    for (route *copy; (copy = copies); free(copy))
        copies = copy->next;
}

static void free_node(node *at, bool has_copies);

static void free_below(node *at, bool has_copies)
{
    for (node *child; (child = at->children); free_node(child, has_copies))
        at->children = child->sibling;
    free_node(at->merged, true);
    gyre__table_free(&at->literals);
}

static void free_node(node *at, bool has_copies)
{
    if (!at)
        return;
    free_below(at, has_copies);
    if (has_copies) {
        free_copies(at->ending);
        free_copies(at->rest);
    }
    free(at);
}

static void free_merged(node *at)
{
    free_node(at->merged, true);
    at->merged = NULL;
    for (node *child = at->children; child; child = child->sibling)
        free_merged(child);
}

/* NOLINTEND(misc-no-recursion) */

void gyre__http_tree_finish(gyre__http_tree *tree)
{
    free_merged(&tree->hosts);
    free_merged(&tree->any_host);
}

void gyre__http_tree_free(gyre__http_tree *tree)
{
    free_below(&tree->hosts, false);
    free_below(&tree->any_host, false);
}
