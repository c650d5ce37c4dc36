/* A resolver: its life, keeping its files fresh, and the queues that its look-ups pass through. */
#include "dns/resolver.h"

#include <stdio.h>

enum {
    MAX_LOOKUPS = 65536,
    MAX_ASKING = 256, /* Each has a socket. */
    FILE_LIMIT_BYTES = 64 << 20,
};

static gyre__lookup *lookup_at(gyre__link *link)
{
    return GYRE__OWNER(link, gyre__lookup, link);
}

/* A token that ends one look-up may have others in the queue that are yet to hear of it. */
static void dispatch(gyre_resolver *self)
{
    if (self->dispatching)
        return;
    self->dispatching = true;
    while (self->asking_count < MAX_ASKING && !gyre__list_empty(&self->queued_lookups)) {
        gyre__lookup *next = lookup_at(gyre__list_pop(&self->queued_lookups));
        int status = gyre_cancel_status(gyre_op_token(next->op));
        gyre__list_push(&self->asking_lookups, &next->link);
        self->asking_count++;
        next->asking = true;
        if (status < 0)
            gyre__lookup_finish(next, (gyre_result){.status = status});
        else
            gyre__asker_start(next);
    }
    self->dispatching = false;
}

void gyre__lookup_finish(gyre__lookup *lookup, gyre_result result)
{
    gyre_resolver *self = lookup->resolver;
    if (lookup->asker)
        gyre__asker_release(lookup->asker);
    gyre__unlink(&lookup->link);
    self->asking_count -= lookup->asking;
    self->lookup_count--;
    gyre_op_complete(lookup->op, result);
    dispatch(self);
}

static void fail_all(gyre__list *lookups, int status)
{
    for (gyre__link *link; (link = gyre__list_pop(lookups));)
        gyre__lookup_finish(lookup_at(link), (gyre_result){.status = status});
}

static void admit_new_lookups(gyre_resolver *self)
{
    for (gyre__link *link; (link = gyre__list_pop(&self->new_lookups));) {
        gyre_result answer;
        if (gyre__lookup_answer_locally(lookup_at(link), &answer))
            gyre__lookup_finish(lookup_at(link), answer);
        else
            gyre__list_push(&self->queued_lookups, link);
    }
    dispatch(self);
}

/* A check of the files outlasts gyre_resolver_destroy() by its callbacks. */
static void free_if_unused(gyre_resolver *self)
{
    if (!self->destroyed || self->checks > 0)
        return;
    gyre_cancel_destroy(self->life);
    gyre_buffer_release(self->loop, self);
}

static void end_check(gyre_resolver *self, int status)
{
    if (status < 0)
        self->check_status = status;
    if (--self->checks > 0)
        return;
    if (self->check_status == 0) {
        self->fresh_until_ns = gyre_now_ns() + GYRE_SECOND;
        admit_new_lookups(self);
    }
    fail_all(&self->new_lookups, self->check_status);
    free_if_unused(self);
}

/* Takes over `text`. */
static int load(gyre__dns_file *file, char *text)
{
    gyre_resolver *self = file->resolver;
    if (file == &self->hosts_file) {
        gyre__hosts_free(&self->hosts);
        return gyre__hosts_parse(&self->hosts, text);
    }
    gyre__dns_settings_parse(&self->settings, text, &self->options);
    free(text);
    return 0;
}

static void on_file_read(void *arg, const gyre_result *result)
{
    gyre__dns_file *file = arg;
    bool absent = file->optional && (result->status == -ENOENT || result->status == -EACCES);
    int status = gyre_cancel_status(file->resolver->life);
    if (status < 0)
        gyre_result_release(result);
    else if (result->status == 0 || absent)
        status = load(file, absent ? NULL : result->data);
    else
        status = result->status;
    file->loaded = status == 0;
    file->read = file->seen;
    end_check(file->resolver, status);
}

static bool same_version(const gyre_stat *a, const gyre_stat *b)
{
    return a->device == b->device && a->inode == b->inode && a->size_bytes == b->size_bytes &&
           a->changed_ns == b->changed_ns;
}

static void on_file_seen(void *arg, const gyre_result *result)
{
    gyre__dns_file *file = arg;
    gyre_resolver *self = file->resolver;
    if (result->status < 0)
        file->seen = (gyre_stat){0};
    if (file->loaded && same_version(&file->seen, &file->read)) {
        end_check(self, 0);
        return;
    }
    int status = gyre_path_read(self->loop, NULL, file->path, FILE_LIMIT_BYTES, self->life, on_file_read, file);
    if (status < 0)
        end_check(self, status);
}

static void check_file(gyre_resolver *self, gyre__dns_file *file)
{
    int status = gyre_path_stat(self->loop, NULL, file->path, &file->seen, self->life, on_file_seen, file);
    if (status < 0)
        end_check(self, status);
}

static void check_files(gyre_resolver *self)
{
    self->checks = 2;
    self->check_status = 0;
    check_file(self, &self->settings_file);
    check_file(self, &self->hosts_file);
}

static void on_lookup_cancelled(gyre_op *op, int status)
{
    gyre__lookup_finish(gyre_op_state(op), (gyre_result){.status = status});
}

int gyre__lookup_begin(gyre_resolver *self, const gyre__lookup *question, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre_op_begin(self->loop, sizeof *question, on_lookup_cancelled, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    if (self->lookup_count == MAX_LOOKUPS) {
        gyre_op_abandon(op);
        return -ENOBUFS;
    }
    gyre__lookup *lookup = gyre_op_state(op);
    *lookup = *question;
    lookup->resolver = self;
    lookup->op = op;
    self->lookup_count++;
    gyre__list_push(&self->new_lookups, &lookup->link);
    if (gyre_now_ns() < self->fresh_until_ns)
        admit_new_lookups(self);
    else if (self->checks == 0)
        check_files(self);
    return 0;
}

static void on_end(void *arg, int status)
{
    gyre_resolver *self = arg;
    self->dispatching = true;
    fail_all(&self->asking_lookups, status);
    fail_all(&self->queued_lookups, status);
    fail_all(&self->new_lookups, status);
    gyre__askers_free(self);
    gyre__hosts_free(&self->hosts);
}

static int check_options(const gyre_resolver_options *options)
{
    if (options->server_count > GYRE_RESOLVER_SERVER_LIMIT || (options->server_count > 0 && !options->servers) ||
        options->attempts > GYRE__DNS_MAX_ATTEMPTS || options->timeout_ns > GYRE__DNS_MAX_TIMEOUT_SECONDS * GYRE_SECOND)
        return -EINVAL;
    for (size_t i = 0; i < options->server_count; i++)
        if (!gyre__dns_is_ip(&options->servers[i]))
            return -EINVAL;
    return 0;
}

static int name_file(gyre_resolver *self, gyre__dns_file *file, const char *path, const char *usual_path)
{
    file->resolver = self;
    file->optional = !path;
    return snprintf(file->path, sizeof file->path, "%s", path ? path : usual_path) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int set_up(gyre_resolver *self, gyre_loop *loop, const gyre_resolver_options *options)
{
    *self = (gyre_resolver){.loop = loop, .options = *options};
    self->options.servers = self->servers;
    for (size_t i = 0; i < options->server_count; i++) {
        self->servers[i] = options->servers[i];
        if (gyre_address_port(&self->servers[i]) == 0)
            gyre__dns_set_port(&self->servers[i], GYRE__DNS_PORT);
    }
    gyre__list_init(&self->new_lookups);
    gyre__list_init(&self->queued_lookups);
    gyre__list_init(&self->asking_lookups);
    for (size_t i = 0; i < GYRE_RESOLVER_SERVER_LIMIT; i++)
        gyre__list_init(&self->spare_askers[i]);
    int status = name_file(self, &self->settings_file, options->resolv_conf_path, "/etc/resolv.conf");
    if (status == 0)
        status = name_file(self, &self->hosts_file, options->hosts_path, "/etc/hosts");
    if (status == 0)
        status = gyre_cancel_create(loop, NULL, &self->life);
    return status < 0 ? status : gyre_subscription_create(self->life, on_end, self, &self->on_end);
}

int gyre_resolver_create(gyre_loop *loop, const gyre_resolver_options *options, gyre_resolver **out)
{
    const gyre_resolver_options defaults = {0};
    options = options ? options : &defaults;
    void *memory = NULL;
    int status = out ? check_options(options) : -EINVAL;
    if (status == 0)
        status = gyre_buffer_create(loop, sizeof(gyre_resolver), &memory);
    if (status != 0)
        return status;
    gyre_resolver *self = memory;
    status = set_up(self, loop, options);
    if (status == 0) {
        *out = self;
        return 0;
    }
    gyre_cancel_destroy(self->life);
    gyre_buffer_release(loop, self);
    return status;
}

/* In another subscriber of an ending loop, the token has already fired and on_end() may not have had its turn. */
int gyre_resolver_destroy(gyre_resolver *self)
{
    int status = self ? gyre_cancel_fire(self->life) : -EINVAL;
    if (status < 0)
        return status;
    gyre_subscription_destroy(self->on_end);
    on_end(self, -ECANCELED);
    self->destroyed = true;
    free_if_unused(self);
    return 0;
}
