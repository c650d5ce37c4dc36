#include "http/files/admission.h"

#include <gyre/http_request.h>

/* This state exists while a connection has an admitted request. The end of that request admits the next one. */
typedef struct connection {
    gyre__entry entry;
    gyre__http_files *files;
    size_t admitted;
    gyre__list waiting;
} connection;

static connection *find_or_add(gyre__http_files *files, const gyre_http_request *request)
{
    uint64_t hash = gyre__hash_number((uintptr_t)request->transport->stream(request));
    gyre__entry *found = gyre__table_find(&files->connections, hash, NULL);
    if (found)
        return GYRE__OWNER(found, connection, entry);
    connection *self = gyre_memory_alloc(request->loop, sizeof *self);
    if (!self)
        return NULL;
    *self = (connection){.files = files};
    gyre__list_init(&self->waiting);
    if (gyre__table_insert(&files->connections, &self->entry, hash) < 0) {
        gyre_memory_free(request->loop, self);
        return NULL;
    }
    gyre_handle_retain(files);
    return self;
}

static void admit_waiting(connection *self)
{
    gyre__http_files *files = self->files;
    size_t limit = gyre__http_store_response_limit(files->cache.store);
    while (!gyre__list_empty(&self->waiting) && (self->admitted == 0 || files->admitted < limit)) {
        gyre__http_waiter *waiter = GYRE__OWNER(gyre__list_pop(&self->waiting), gyre__http_waiter, link);
        self->admitted++;
        files->admitted++;
        waiter->resume(waiter);
    }
    if (self->admitted > 0)
        return;
    gyre__table_remove(&files->connections, &self->entry);
    gyre_memory_free(files->cache.loop, self);
    gyre_handle_release(files);
}

/* Only the handler ends a request, so a request that is still waiting cannot get here. */
static void on_request_end(void *arg, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    (void)request, (void)status, (void)body_bytes;
    connection *self = arg;
    self->admitted--;
    self->files->admitted--;
    admit_waiting(self);
}

int gyre__http_admit(gyre__http_files *files, gyre_http_request *request, gyre__http_waiter *waiter)
{
    connection *self = find_or_add(files, request);
    if (!self)
        return -ENOMEM;
    int status = gyre_http_on_end(request, on_request_end, self);
    if (status == 0) {
        request->handler_state = self;
        gyre__list_push(&self->waiting, &waiter->link);
    }
    admit_waiting(self);
    return status;
}
