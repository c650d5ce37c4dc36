/* Creating and destroying a resolver, and keeping its copies of the two files fresh. */
#include "dns/resolver.h"

#include <pthread.h>
#include <stdio.h>

enum {
    HOSTS_LIMIT_BYTES = 64 << 20,
    SETTINGS_LIMIT_BYTES = 1 << 20, /* resolv.conf is parsed on the loop. */
    PARSE_ON_LOOP_BYTES = 64 << 10,
};

static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER; /* It guards `latest_hosts` and each copy's `users`. */
static gyre__shared_hosts *latest_hosts;

static void check_file(gyre__resolver *self, gyre__dns_file *file);

static bool same_version(const gyre_stat *a, const gyre_stat *b)
{
    return a->device == b->device && a->inode == b->inode && a->size_bytes == b->size_bytes &&
           a->changed_ns == b->changed_ns;
}

static void replace_hosts(gyre__resolver *self, gyre__shared_hosts *hosts)
{
    pthread_mutex_lock(&hosts_lock);
    gyre__shared_hosts *unused = self->hosts && --self->hosts->users == 0 ? self->hosts : NULL;
    if (latest_hosts == unused)
        latest_hosts = NULL;
    pthread_mutex_unlock(&hosts_lock);
    if (unused)
        gyre__hosts_free(&unused->parsed);
    free(unused);
    self->hosts = hosts;
}

/*
 * Uses another resolver's copy of a large hosts file. If there is none, and `own` is not NULL, `own` becomes the shared
 * copy. @return Whether another copy was found.
 */
static bool share_hosts(gyre__resolver *self, gyre__shared_hosts *own)
{
    pthread_mutex_lock(&hosts_lock);
    bool found = latest_hosts && same_version(&latest_hosts->version, &self->hosts_file.seen_version);
    gyre__shared_hosts *shared = found ? latest_hosts : NULL;
    if (shared)
        shared->users++;
    else if (own && own->version.size_bytes > 0)
        latest_hosts = own;
    pthread_mutex_unlock(&hosts_lock);
    if (shared)
        replace_hosts(self, shared);
    return found;
}

/* The check goes from resolv.conf to the hosts file, and stops at the first error. */
static void on_file_checked(gyre__resolver *self, int status)
{
    self->checking->loaded = status == 0;
    self->checking->loaded_version = self->checking->seen_version;
    if (status == 0 && self->checking == &self->settings_file) {
        check_file(self, &self->hosts_file);
        return;
    }
    self->checking = NULL;
    if (status == 0) {
        self->fresh_until_ns = gyre_now_ns() + GYRE_SECOND;
        gyre__lookups_start(self);
    } else {
        gyre__lookups_fail(&self->new_lookups, status);
    }
    gyre_handle_release(self);
}

static void on_hosts_parsed(void *arg, const gyre_result *result)
{
    gyre__resolver *self = arg;
    if (result->status == 0)
        share_hosts(self, self->hosts);
    on_file_checked(self, result->status);
}

/* No look-up reads the hosts during a check, so the pool can work on them in place. */
static void load_hosts(gyre__resolver *self, const gyre_result *text)
{
    replace_hosts(self, malloc(sizeof *self->hosts));
    if (!self->hosts) {
        gyre_result_release(text);
        on_file_checked(self, -ENOMEM);
        return;
    }
    *self->hosts = (gyre__shared_hosts){
        {.text = text->data, .text_bytes = text->count}, self->hosts_file.seen_version, .users = 1};
    gyre__hosts *hosts = &self->hosts->parsed;
    if (text->count <= PARSE_ON_LOOP_BYTES ||
        gyre_pool_run(self->loop, gyre__hosts_parse, hosts, self->cancel, on_hosts_parsed, self) < 0)
        on_file_checked(self, gyre_cancel_status(self->cancel) ?: gyre__hosts_parse(hosts).status);
}

/* Some DHCP clients rewrite the file often and change nothing, which should not empty the cache. */
static void load_settings(gyre__resolver *self, const gyre_result *text)
{
    gyre__dns_settings before = self->settings;
    gyre__dns_make_plain(text->data, text->count);
    gyre__dns_settings_parse(&self->settings, text->data, &self->options);
    gyre_result_release(text);
    if (memcmp((const char *)&before, (const char *)&self->settings, sizeof before) != 0)
        gyre__queries_reset(self);
    on_file_checked(self, 0);
}

static void on_file_read(void *arg, const gyre_result *result)
{
    gyre__resolver *self = arg;
    int status = result->status;
    bool absent = status == -ENOENT || status == -EACCES || status == -EPERM || status == -ENOTDIR || status == -EISDIR;
    if (status == 0 && (strncmp(result->data, "\xff\xfe", 2) == 0 || strncmp(result->data, "\xfe\xff", 2) == 0)) {
        gyre_result_release(result);
        status = -EMEDIUMTYPE;
    }
    if (status < 0 && !(absent && self->checking->optional))
        on_file_checked(self, status);
    else
        (self->checking == &self->hosts_file ? load_hosts : load_settings)(self, absent ? &(gyre_result){0} : result);
}

static void on_file_seen(void *arg, const gyre_result *result)
{
    gyre__resolver *self = arg;
    gyre__dns_file *file = self->checking;
    if (result->status < 0)
        file->seen_version = (gyre_stat){0};
    bool current = (file->loaded && same_version(&file->seen_version, &file->loaded_version)) ||
                   (file == &self->hosts_file && share_hosts(self, NULL));
    size_t limit_bytes = file == &self->hosts_file ? HOSTS_LIMIT_BYTES : SETTINGS_LIMIT_BYTES;
    int status =
        current ? 0 : gyre_path_read(self->loop, NULL, file->path, limit_bytes, self->cancel, on_file_read, self);
    if (current || status < 0)
        on_file_checked(self, status);
}

static void check_file(gyre__resolver *self, gyre__dns_file *file)
{
    self->checking = file;
    int status = gyre_path_stat(self->loop, NULL, file->path, &file->seen_version, self->cancel, on_file_seen, self);
    if (status < 0)
        on_file_checked(self, status);
}

void gyre__resolver_refresh(gyre__resolver *self)
{
    if (self->between_slices)
        return;
    if (gyre_now_ns() < self->fresh_until_ns) {
        gyre__lookups_start(self);
    } else if (!self->checking) {
        gyre_handle_retain(self);
        check_file(self, &self->settings_file);
    }
}

static void stop(void *state)
{
    gyre__resolver *self = state;
    gyre_cancel_fire(self->cancel);
    gyre__lookups_fail(&self->started_lookups, -ECANCELED);
    gyre__lookups_fail(&self->new_lookups, -ECANCELED);
    gyre__queries_reset(self);
    gyre_timer_destroy(self->socket_timer);
    self->socket_timer = NULL;
}

static void free_state(void *state)
{
    gyre__resolver *self = state;
    replace_hosts(self, NULL);
    gyre__table_free(&self->queries);
    gyre_cancel_destroy(self->cancel);
}

static const gyre_handle_type resolver_type = {.name = "resolver", .abort = stop, .destroy = free_state};

int gyre__resolver_of(const gyre_resolver *handle, gyre__resolver **resolver)
{
    void *state = NULL;
    int status = gyre_handle_state(handle, &resolver_type, &state);
    *resolver = state;
    return status;
}

static int name_file(gyre__dns_file *file, const char *path, const char *usual_path)
{
    file->optional = !path;
    return snprintf(file->path, sizeof file->path, "%s", path ?: usual_path) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int set_up(gyre__resolver *self, const gyre_resolver_options *options)
{
    gyre__list *lists[] = {&self->new_lookups, &self->started_lookups, &self->queued, &self->active, &self->cached};
    for (size_t i = 0; i < GYRE__COUNT(lists); i++)
        gyre__list_init(lists[i]);
    if (options->server_count > GYRE_RESOLVER_SERVER_LIMIT || (options->server_count > 0 && !options->servers) ||
        options->attempts > GYRE__DNS_MAX_ATTEMPTS || options->timeout_ns > GYRE__DNS_MAX_TIMEOUT_SECONDS * GYRE_SECOND)
        return -EINVAL;
    self->options = *options;
    self->options.servers = self->servers;
    for (size_t i = 0; i < options->server_count; i++) {
        if (!gyre__dns_is_ip(&options->servers[i]))
            return -EINVAL;
        self->servers[i] = options->servers[i];
        gyre__dns_set_port(&self->servers[i], gyre_address_port(&self->servers[i]) ?: GYRE__DNS_PORT);
    }
    int status = name_file(&self->settings_file, options->resolv_conf_path, "/etc/resolv.conf");
    status = status ?: name_file(&self->hosts_file, options->hosts_path, "/etc/hosts");
    status = status ?: gyre_cancel_create(self->loop, NULL, &self->cancel);
    status = status ?: gyre_timer_create(self->loop, gyre__dns_sockets_retire, self, &self->socket_timer);
    return status ?: gyre_timer_unref(self->socket_timer);
}

int gyre_resolver_create(gyre_loop *loop, const gyre_resolver_options *options, gyre_resolver **out)
{
    void *state = NULL;
    int status = out ? gyre_handle_create(loop, &resolver_type, sizeof(gyre__resolver), &state) : -EINVAL;
    if (status < 0)
        return status;
    gyre__resolver *self = state;
    self->loop = loop;
    status = set_up(self, options ?: &(gyre_resolver_options){0});
    if (status < 0)
        gyre_resolver_destroy(gyre_handle_of(self));
    else
        *out = gyre_handle_of(self);
    return status;
}

int gyre_resolver_destroy(gyre_resolver *handle)
{
    gyre__resolver *self = NULL;
    int status = gyre__resolver_of(handle, &self);
    if (status < 0)
        return status;
    stop(self);
    gyre_handle_destroy(self);
    return 0;
}
