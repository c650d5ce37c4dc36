/* Creating and closing a client, and its origins, where requests wait for connections. */
#include "http/client/client.h"

#include <stdlib.h>

enum {
    DEFAULT_CONNECTION_LIMIT = 64,
    MAX_HEAD_LIMIT_BYTES = 300 << 10, /* As in curl. It is also the default. */
    DEFAULT_BODY_LIMIT_BYTES = 64 << 20,
};

static bool is_same_route(gyre__route a, gyre__route b)
{
    return a.port == b.port && a.secure == b.secure && a.protocol == b.protocol && a.tunnels == b.tunnels;
}

static gyre__origin *find_origin(gyre__client *client, const char *host, gyre__route route, uint64_t hash)
{
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&client->origin_table, hash, entry));) {
        gyre__origin *origin = GYRE__OWNER(entry, gyre__origin, entry);
        if (is_same_route(origin->route, route) && strcmp(origin->host, host) == 0)
            return origin;
    }
    return NULL;
}

static gyre__origin *add_origin(gyre__client *client, const char *host, gyre__route route, uint64_t hash)
{
    size_t host_bytes = strlen(host) + 1;
    gyre__origin *origin = gyre_memory_alloc(client->loop, sizeof *origin + host_bytes);
    if (!origin)
        return NULL;
    *origin = (gyre__origin){.client = client, .route = route, .dials_many = route.protocol == GYRE_HTTP_1};
    if (gyre__table_insert(&client->origin_table, &origin->entry, hash) < 0) {
        gyre_memory_free(client->loop, origin);
        return NULL;
    }
    memcpy(origin->host, host, host_bytes);
    gyre__list_init(&origin->waiting);
    gyre__list_init(&origin->idle);
    gyre__list_init(&origin->sessions);
    gyre__list_push(&client->origins, &origin->link);
    gyre_handle_retain(client);
    return origin;
}

static void free_origin_if_unused(gyre__origin *origin)
{
    if (origin->connection_count > 0 || !gyre__list_empty(&origin->waiting))
        return;
    gyre__client *client = origin->client;
    gyre__table_remove(&client->origin_table, &origin->entry);
    gyre__unlink(&origin->link);
    gyre_memory_free(client->loop, origin);
    gyre_handle_release(client);
}

static gyre__client_tls *own_tls_of(const gyre__origin *origin)
{
    return &origin->client->own_tls[origin->route.protocol != GYRE_HTTP_1];
}

gyre_tls_context *gyre__origin_tls(const gyre__origin *origin)
{
    return origin->client->options.tls ?: own_tls_of(origin)->context;
}

/* A load also fails for lack of memory, descriptors or threads, which its status explains. */
static void fail_waiting(gyre__origin *origin, int status)
{
    const char *cause = status == -EINVAL || status == -EFBIG
                            ? "the file that SSL_CERT_FILE names is damaged or too large, or openssl.cnf cannot be used"
                            : NULL;
    GYRE__EACH (link, &origin->waiting)
        gyre__exchange_detach(GYRE__OWNER(link, gyre__exchange, link), status, cause);
}

static void on_tls_loaded(void *arg, const gyre_result *result)
{
    gyre__client_tls *tls = arg;
    tls->loading = false;
    tls->context = result->status == 0 ? result->data : NULL;
    GYRE__EACH (link, &tls->client->origins) {
        gyre__origin *origin = GYRE__OWNER(link, gyre__origin, link);
        if (origin->route.secure && own_tls_of(origin) == tls && result->status < 0)
            fail_waiting(origin, result->status);
        gyre__origin_advance(origin);
    }
    gyre_handle_release(tls->client);
}

static void wait_for_tls(gyre__origin *origin)
{
    gyre__client_tls *tls = own_tls_of(origin);
    if (tls->loading || gyre__list_empty(&origin->waiting))
        return;
    tls->client = origin->client;
    gyre_tls_options options = {.protocols = origin->route.protocol == GYRE_HTTP_1 ? "http/1.1" : "h2,http/1.1"};
    int status = gyre_tls_client_load(tls->client->loop, &options, NULL, NULL, on_tls_loaded, tls);
    if (status < 0) {
        fail_waiting(origin, status);
        return;
    }
    tls->loading = true;
    gyre_handle_retain(tls->client);
}

/* A retried exchange has met a dead connection, and the other idle ones may be dead too. */
static bool reuse_connection(gyre__exchange *exchange)
{
    return gyre__client_h2_reuse(exchange) || (exchange->retry_count == 0 && gyre__client_h1_reuse(exchange));
}

static bool may_dial(const gyre__origin *origin)
{
    return origin->connection_count < origin->client->options.connection_limit &&
           (origin->dials_many || origin->dial_count == 0) && !gyre__client_h2_awaits_settings(origin);
}

static void serve_waiting(gyre__origin *origin)
{
    GYRE__EACH (link, &origin->waiting) {
        gyre__exchange *exchange = GYRE__OWNER(link, gyre__exchange, link);
        int status = gyre_cancel_status(gyre_op_token(exchange->op));
        if (status == 0 && !reuse_connection(exchange)) {
            if (exchange->retry_count > 0 && !may_dial(origin))
                gyre__client_h1_close_idle(origin);
            if (!may_dial(origin))
                return;
            status = gyre__client_dial(exchange);
        }
        gyre__unlink(link);
        if (status < 0)
            gyre__exchange_detach(exchange, status, NULL);
    }
}

void gyre__origin_advance(gyre__origin *origin)
{
    if (origin->route.secure && !gyre__origin_tls(origin))
        wait_for_tls(origin);
    else
        serve_waiting(origin);
    if (origin->client->closing) {
        gyre__client_h1_close_idle(origin);
        gyre__client_h2_close_idle(origin);
    }
    free_origin_if_unused(origin);
}

int gyre__client_submit(gyre__exchange *exchange, const char *host)
{
    uint64_t hash = gyre__hash_bytes(host, strlen(host)) ^ exchange->route.port;
    exchange->origin = find_origin(exchange->client, host, exchange->route, hash)
                           ?: add_origin(exchange->client, host, exchange->route, hash);
    if (!exchange->origin)
        return -ENOMEM;
    exchange->number = ++exchange->client->last_number;
    gyre__list_push(&exchange->origin->waiting, &exchange->link);
    gyre__origin_advance(exchange->origin);
    return 0;
}

/* Pending requests go on. When the loop ends, their tokens cancel them. */
static void begin_closing(void *state)
{
    gyre__client *client = state;
    client->closing = true;
    GYRE__EACH (link, &client->origins)
        gyre__origin_advance(GYRE__OWNER(link, gyre__origin, link));
}

static void free_state(void *state)
{
    gyre__client *client = state;
    gyre__table_free(&client->origin_table);
    if (client->own_resolver)
        gyre_resolver_destroy(client->own_resolver);
    for (size_t i = 0; i < GYRE__COUNT(client->own_tls); i++)
        if (client->own_tls[i].context)
            gyre_tls_context_destroy(client->own_tls[i].context);
    free((char *)client->options.proxy);
}

static const gyre_handle_type client_type = {
    .name = "HTTP client", .close = begin_closing, .abort = begin_closing, .destroy = free_state};

int gyre__client_of(const gyre_http_client *handle, gyre__client **client)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &client_type, &state);
    *client = state;
    return status;
}

static gyre_http_client_options with_defaults(gyre_http_client_options options)
{
    options.connection_limit = options.connection_limit ?: DEFAULT_CONNECTION_LIMIT;
    options.head_limit_bytes = options.head_limit_bytes ?: MAX_HEAD_LIMIT_BYTES;
    options.body_limit_bytes = options.body_limit_bytes ?: DEFAULT_BODY_LIMIT_BYTES;
    options.timeout_ns = options.timeout_ns ?: 300 * GYRE_SECOND;
    options.idle_timeout_ns = options.idle_timeout_ns ?: 4 * GYRE_SECOND;
    options.decompressed_limit_bytes = options.decompressed_limit_bytes ?: UINT64_C(4) << 30;
    return options;
}

/* An empty text means none, as it does in the environment variables that programs take a proxy from. */
static int set_proxy(gyre__client *client)
{
    const char *url = client->options.proxy;
    client->options.proxy = NULL;
    if (!url || !*url)
        return 0;
    client->options.proxy = strdup(url);
    int status = client->options.proxy ? gyre__url_parse(client->options.proxy, &client->proxy) : -ENOMEM;
    return status == 0 && client->proxy.secure ? -EPROTONOSUPPORT : status;
}

int gyre_http_client_create(gyre_loop *loop, const gyre_http_client_options *options, gyre_http_client **out)
{
    if (!out ||
        (options && (options->head_limit_bytes > MAX_HEAD_LIMIT_BYTES || (options->dial && options->unix_socket))))
        return -EINVAL;
    /* The resolver is made first, because a loop that ends closes its newest handles first. */
    gyre_resolver *own_resolver = NULL;
    void *state = NULL;
    int status = options && options->resolver ? 0 : gyre_resolver_create(loop, NULL, &own_resolver);
    status = status ?: gyre_handle_create(loop, &client_type, sizeof(gyre__client), &state);
    if (status != 0) {
        if (own_resolver)
            gyre_resolver_destroy(own_resolver);
        return status;
    }
    gyre__client *client = state;
    client->loop = loop;
    client->own_resolver = own_resolver;
    client->options = with_defaults(options ? *options : (gyre_http_client_options){0});
    client->options.resolver = client->options.resolver ?: own_resolver;
    gyre__list_init(&client->origins);
    status = set_proxy(client);
    if (status == 0 && client->options.unix_socket)
        status = gyre_address_unix(client->options.unix_socket, &client->unix_address);
    if (status < 0)
        gyre_handle_destroy(client);
    else
        *out = gyre_handle_of(client);
    return status;
}

int gyre_http_client_close(gyre_http_client *handle, gyre_cb *cb, void *arg)
{
    gyre__client *client = NULL;
    return gyre__client_of(handle, &client) ?: gyre_handle_close(client, cb, arg);
}
